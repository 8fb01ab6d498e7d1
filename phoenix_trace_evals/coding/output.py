"""What a call printed, out of the wrapping that each agent puts around it, and whether that is a refusal."""

import re
from functools import partial
from typing import Any

import msgspec

from ..model.needs import RESULTS
from ..model.records import ToolCall
from ..patterns import regex
from .paths import name_of
from .records import Operation, Piece
from .search import lines_matching, search
from .shell import PATCHERS, SHELLS, Command

_EXIT_CODE_FIRST = regex(
    r"(?:<returncode>|(?:Error: )?Exit code:? |Process exited with code |Command failed with exit code )(-?\d{1,4})"
)
_EXIT_CODE_LAST = regex(r"(?:exit(?:ed with)? (?:code|status)|return ?code)[:=]? ?(-?\d{1,4})\W{0,4}$")
_EXIT_CODE_KEYS = ("exit_code", "exitCode", "returncode", "return_code", "exit_status")
_OUTPUT_KEYS = ("output", "stdout", "stderr", "content", "result", "text", "error")
_HARNESS_HEADER = regex(
    r"(?:<returncode>-?\d+</returncode>\n(?:<output>\n)?|\[\w+ for [^\n]{0,2000}\] Result:\n|Command executed\.\n?"
    r"|(?:Chunk ID|Wall time|Original token count|Total output lines): [^\n]*\n|Process exited with code -?\d+\n"
    r"|Output:\n|Exit code:? -?\d+(?:\n|$)|Here's the result of running `cat -n`[^\n]*\n|OBSERVATION:\n)+"
)
_HARNESS_FOOTER = regex(
    r"\n(?:</output>|\[The command completed|\[Current working dir|\[Command finished|Exit code: -?\d+$"
    r"|\[Python [iI]nterpreter: "
    r"|<system-reminder>|<environment_details>)",
    re.M,
)
_ELIDED = regex(r"<elided_chars|response clipped>|truncated(?:\]|…| ?\.\.\.| \d| due)|lines omitted")
_NOT_EXECUTED = regex(r"is NOT executed\. The previous command|Cannot execute multiple commands at once")
_NUMBERED_LINE = regex(r"(?m)^ {0,8}(\d{1,7})(?:\t|→|:| \| ?|\||$)(.*)")
# In lower case
_REFUSED_EDIT = regex(
    r"tool_use_error|tool execution failed|^\W{0,3}error\b|no replacement was performed|did not appear verbatim"
    r"|(?:string|text|block|pattern|context)[^\n]{0,30}(?:not found|n[o']t match)|file already exists|has not been read"
    r"|proposed edit has introduced|verification failed|failed to (?:find|apply|write|edit|read)"
    r"|invalid (?:patch|context)"
    r"|user (?:denied|rejected|doesn't want)|patch rejected|permission denied|read-only file|was not executed"
    r"|no changes (?:to make|were made)|could not find"
)
_REFUSED_PATCH = regex(
    r"patch failed|does not apply|corrupt patch|malformed patch|hunks? (?:#\d+ )?FAILED|can't find file to patch"
    r"|No valid patches|Only garbage|verification failed|Failed to find|Invalid (?:patch|context)|unrecognized input"
    r"|command not found",
    re.I,
)
_SHELL_COMPLAINT = regex(
    "No such file or directory|Permission denied|Read-only file system|Operation not permitted|did not match any file"
    "|-e expression #|Is a directory|Directory nonexistent|syntax error near|unexpected EOF"
)
_ESCAPES = regex(r"\x1b\[[0-9;?]{0,20}[A-Za-z]|\r")

_EDGE = 400
_MOST_UNNUMBERED = 6
# Several agents' file readers stop at this many lines without saying so.
_USUAL_LIMIT = 2000
_REFUSED_READ = ("The tool execution failed", "<tool_use_error>", "ERROR:\n")
_LONGEST_REFUSAL = 400
_COMPLAINT_EDGE = 3000


class Output(msgspec.Struct, frozen=True, gc=False):
    text: str
    exit_code: int | None
    cut: bool  # the trace records that it was

    @property
    def whole(self) -> bool:
        """Neither the harness nor an exporter cut it."""
        return not (self.cut or search(_ELIDED, self.text))


def output_of(call: ToolCall) -> Output:
    text, code = call.result or call.error, call.exit_code
    record = call.value[0] if isinstance(call.value, list) and len(call.value) == 1 else call.value
    if isinstance(record, dict):
        parts = [record[key] for key in _OUTPUT_KEYS if isinstance(record.get(key), str)]
        text = "\n".join(parts) if parts else text
        code = _recorded_code(record) if code is None else code
    header = _HARNESS_HEADER.match(text)
    start = header.end() if header else 0
    code = _printed_code(text, start) if code is None else code
    end = max(len(text) - _EDGE, start)
    footer = _HARNESS_FOOTER.search(f"\n{text[end:]}" if end == start else text[end - 1 :])
    body = text[start : end + footer.start() if footer else None]
    if "\x1b" in body or "\r" in body:
        body = _ESCAPES.sub("", body)
    return Output(body, code, call.shortened or bool((call.absent | call.lost) & RESULTS))


def _printed_code(text: str, header_end: int) -> int | None:
    first = _EXIT_CODE_FIRST.search(text, 0, header_end) or _EXIT_CODE_FIRST.match(text)
    end = text[-60:].lower()
    found = first or (("code" in end or "status" in end) and _EXIT_CODE_LAST.search(end))
    return int(found[1]) if found else None


def _recorded_code(record: dict[str, Any]) -> int | None:
    for fields in (record, record.get("metadata")):
        for key in _EXIT_CODE_KEYS if isinstance(fields, dict) else ():
            if fields and type(fields.get(key)) is int:
                return int(fields[key])
    return None


def view(path: str, output: Output, first: int = 1, most: int = 0) -> list[Operation]:
    """The reading of a file from its line `first` (0 if unknown), of at `most` that many lines (-1 if unknown)."""
    return [Operation("read", path, view=partial(_shown, output, first, most))]


def _shown(output: Output, first: int, most: int) -> Piece | None:
    if output.exit_code or not output.whole:
        return None
    text = output.text.rstrip("\n")
    count = text.count("\n") + 1
    may_be_numbered = any(map(_NUMBERED_LINE.match, text.split("\n", _MOST_UNNUMBERED + 1)[: _MOST_UNNUMBERED + 1]))
    numbered = _NUMBERED_LINE.findall(text) if may_be_numbered else []
    is_in_order = numbered and int(numbered[-1][0]) - int(numbered[0][0]) == len(numbered) - 1
    is_most = len(numbered) * 2 > count or text.startswith("[File:")
    if is_in_order and is_most and len(numbered) >= count - _MOST_UNNUMBERED:
        is_window = "more lines" in "".join(text.rsplit("\n", 4)[-4:])
        first, most, count = int(numbered[0][0]), -1 if is_window else most, len(numbered)
        text = "\n".join([line for _, line in numbered])
    is_to_the_end = count != _USUAL_LIMIT if most == 0 else count < most
    return Piece(text + "\n", text + "\n", first, first == 1 and is_to_the_end) if text.strip() else None


def was_not_executed(output: Output) -> bool:
    """The harness did not pass the command on."""
    return output.exit_code in (None, -1) and search(_NOT_EXECUTED, output.text) is not None


def tool_refusal(call: ToolCall, operation: Operation, output: Output) -> str:
    if call.failed:
        return call.error
    head = output.text.lstrip()[:_LONGEST_REFUSAL]
    first_line = head.partition("\n")[0]
    if operation.kind == "read":
        return first_line if head.startswith(_REFUSED_READ) else ""
    return " ".join(head.split()) if output.exit_code or _REFUSED_EDIT.search(first_line.lower()) else ""


def shell_refusal(command: Command, operation: Operation, output: Output, *, is_last: bool) -> str:
    """Only the last of a line's commands can be judged by the exit status."""
    text, edge = output.text, _COMPLAINT_EDGE
    text = text if len(text) < 2 * edge else f"{text[:edge]}\n{text[-edge:]}"
    program = command.program
    if program in PATCHERS or (program == "git" and "apply" in command.words):
        found = _REFUSED_PATCH.search(text)
        return text[text.rfind("\n", 0, found.start()) + 1 :].partition("\n")[0] if found else ""
    if output.exit_code == 0 and is_last:
        return ""
    if program in ("python", "node"):
        is_inline = not command.operands or command.has_option("-c", "-e")
        crashed = is_last and output.exit_code and is_inline and "Error" in text
        return text.strip().rpartition("\n")[2] if crashed else ""
    for line in lines_matching(_SHELL_COMPLAINT, text).values():
        speaker = name_of(line.partition(":")[0])
        is_about_it = name_of(operation.path) in line or " cd: " in line or "near" in line
        if (speaker in (*SHELLS, "error", program) and is_about_it) or speaker == program == "sed":
            return line
    return ""
