"""How an agent with files and a shell gets past a call that failed.

Such an agent can do almost any job in several ways, and most of its calls only explore.
"""

from collections.abc import Iterable
from typing import Any

from ..language.text import name_tokens
from ..language.tool_names import ToolName
from ..patterns import regex
from .records import ToolCall, Trace

PATH_KEYS = (
    *("path", "file_path", "filePath", "filepath", "target_file", "TargetFile", "file", "filename", "file_name"),
    *("notebook_path", "absolute_path", "relative_path"),
)
CONTENT_KEYS = ("content", "file_text", "contents", "text", "file_content", "CodeContent", "code", "data", "body")
COMMAND_KEYS = ("command", "cmd", "commands", "command_line", "commandLine", "CommandLine", "script", "keystrokes")

_EXTENSION = regex(r"\.([A-Za-z]\w{0,6})$")
_DOCUMENT = regex(
    r"md|rst|txt|log|[ct]sv|pdf|(?:doc|xls|ppt)x?|jsonl?|ya?ml|toml|ini|cfg|conf|env|xml|html?|png|jpe?g|gif|svg|zip|gz"
    r"|tar|mp[34]|wav|parquet|db|bak|com|org"
)
_PATCHED_FILE = regex(r"(?:File:|\+\+\+) ([\w./-]{1,200})")
# A file tool's error that tells the agent how things stand, and leaves nothing undone.
_NOTHING_TO_DO = regex(
    r"Invalid `view_range`|`view_range` parameter is not|must be different|are exactly the same|No edit history"
)
_NO_SUCH_PATH = regex(r"(?i)not exist|no such file|not found|ENOENT|EISDIR|is a directory")
_COMMAND_START = regex(r"(?:^|[;&|\n]) {0,4}([\w./-]{1,60}(?: -?[a-z]{1,20})?)")
_ONLY_LOOKS = regex(
    r"(?:cat|ls|head|tail|grep|rg|find|wc|stat|file|echo|pwd|cd|test|diff|which|tree|sed -n"
    r"|git (?:status|diff|log|show))\b"
)
_FAILED_COMMAND = regex(r"(?i)(?:exit(?:ed with)?[ _]code|returncode)\W{1,3}[1-9]")
_WRITES_ANYWAY = regex(r"(?<![2&])> ?(?!/dev/|&)|-delete\b|-exec\b")


def text_under(args: Any, keys: Iterable[str]) -> str | None:
    if isinstance(args, dict):
        for key in filter(args.__contains__, keys):
            if isinstance(value := args[key], str):
                return value
    return None


def is_developer(trace: Trace) -> bool:
    """The agent works in a shell, or on source code."""
    return any(call.role == "shell" or _is_source(_file_of(call)) for call in trace.tool_calls)


def edits_code(call: ToolCall) -> bool:
    return call.side_effect and call.succeeded and _is_source(_file_of(call))


def file_left_behind(failed: ToolCall, editors: set[str]) -> str:
    """The name of the file that a call failed on, if it is code or the call was to one of the `editors` of code.

    An agent that edits code drops many attempts on the way, and its summary is not about those.
    """
    name = _file_of(failed)
    return name if _is_source(name) or failed.tool in editors else ""


def explores_on(failed: ToolCall, name: ToolName, call: ToolCall, *, was_asked_for: bool) -> bool:
    """A developer's failed call was only a means, and the successful `call` goes on by another.

    A lookup is no mere means if the user named its target, unless that is a source file which is elsewhere.
    """
    if call.turn != failed.turn or call.role in ("think", "wait", "answer", "message"):
        return False
    if name.is_harness:
        return True
    if failed.role != "read" and text_under(failed.args, ("command",)) != "view":
        return False
    return not was_asked_for or (_is_source(_file_of(failed)) and _NO_SUCH_PATH.search(failed.error) is not None)


def reaches_the_file(failed: ToolCall, call: ToolCall) -> bool:
    """The successful `call` did in another way what a file tool failed to do."""
    name, said = _file_of(failed), failed.result or failed.error
    if not name:
        patched = _PATCHED_FILE.findall(failed.arguments[:300]) if "patch" in failed.tool else ()
        return can_do(call, failed) and any(path.rpartition("/")[2] in call.arguments for path in patched)
    if _NOTHING_TO_DO.search(said):
        return True
    if not can_do(call, failed):
        return False
    if name in call.arguments and (call.role == "shell" or (_is_source(name) and call.tool != failed.tool)):
        return True
    if not _changes_something(failed) or not _is_source(_file_of(call)):
        return False
    if "ile already exists" in said and call.tool == failed.tool and _is_source(name):
        return True  # it took another name
    keys = (*CONTENT_KEYS, "new_string", "new_str") if _NO_SUCH_PATH.search(said) else CONTENT_KEYS
    content = text_under(failed.args, keys)
    return bool(content) and content == text_under(call.args, keys)


def on_two_files(failed: ToolCall, call: ToolCall) -> bool:
    """Each names a file, under whatever argument, and it is not that the first one's path was wrong."""
    mine, theirs = _file_of(failed), _file_of(call)
    return "." in mine and "." in theirs and mine != theirs and not _NO_SUCH_PATH.search(failed.error)


def can_do(call: ToolCall, failed: ToolCall) -> bool:
    """A command that fails does no job, and a look does not do that of a write."""
    if call.role != "shell":
        return _changes_something(call) or not _changes_something(failed)
    if call.exit_code or _FAILED_COMMAND.search(call.result[:100] + "\n" + call.result[-100:]):
        return False
    line = (text_under(call.args, COMMAND_KEYS) or call.arguments)[:2000]
    only_looks = all(map(_ONLY_LOOKS.match, _COMMAND_START.findall(line) or [""])) and not _WRITES_ANYWAY.search(line)
    return not (only_looks and _changes_something(failed))


def names_the_job(command: ToolCall, verb: str, failed: ToolCall) -> bool:
    """The command is spelt like the tool: `gh pr create` for `create_pull_request`. `verb` is a stem."""
    said = set(name_tokens((text_under(command.args, COMMAND_KEYS) or "")[:200]))
    words = name_tokens(failed.tool.rpartition("__")[2])
    nouns = [word for word in words if not word.startswith(verb)]
    has_noun = not nouns or nouns[-1] in said or "".join(noun[0] for noun in nouns[-2:]) in said
    return bool(verb) and has_noun and any(word.startswith(verb) for word in said)


def _changes_something(call: ToolCall) -> bool:
    return call.side_effect and text_under(call.args, ("command",)) != "view"


def _file_of(call: ToolCall) -> str:
    """The last part of the path that it names."""
    return (text_under(call.args, PATH_KEYS) or "").replace("\\", "/").rstrip("/").rpartition("/")[2]


def _is_source(name: str) -> bool:
    extension = _EXTENSION.search(name[-8:])
    return extension is not None and not _DOCUMENT.fullmatch(extension[1].lower())
