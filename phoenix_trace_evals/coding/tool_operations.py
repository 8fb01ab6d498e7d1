"""What a file tool asks for, judged by the shape of its arguments and the words of its name."""

import shlex
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from ..language.tool_names import ToolName, ToolNames
from ..model.records import ToolCall
from ..model.workspace import COMMAND_KEYS, CONTENT_KEYS, PATH_KEYS, text_under
from ..patterns import regex, words
from .output import Output, view
from .paths import resolve
from .records import Operation
from .shell import commands_in

PROGRAM_KEYS = ("code", "source")
FOLDER_KEYS = ("workdir", "cwd", "working_directory", "directory", "dir_path")
_OLD_KEYS = ("old_string", "old_str", "old_text", "oldString", "oldText", "old", "search", "find", "old_content")
_NEW_KEYS = (
    *("new_string", "new_str", "new_text", "newString", "newText", "new", "replace", "replacement", "new_content"),
    *("replacement_text", "new_source", "code_edit", "insert_text"),
)
_PATCH_KEYS = ("patch", "diff", "input", "patchText", "patch_text")
_FIRST_LINE_KEYS = ("start_line", "start", "line_start", "from_line")
_LAST_LINE_KEYS = ("end_line", "end", "line_end", "to_line")
_RANGE_KEYS = words("offset limit view_range start_line end_line line_number line_range start end")
_DESTINATION_KEYS = ("destination", "new_path", "dest", "dst", "to")
_START_KEYS = ("source", "src", "old_path", "from")
_CODING_KEYS = frozenset((*COMMAND_KEYS, *PATH_KEYS, *_PATCH_KEYS[:2], *_PATCH_KEYS[3:], "files", "paths"))
# SWE-agent's tools act on the file that is open, and name no path.
_OPEN_FILE_TOOLS = words("edit insert")

_TYPED_TOOLS = ("edit", "insert", "create", "open", "str_replace_editor")

# Patches: Codex's envelope, unified diffs and search-and-replace blocks
_HEADER = regex(r"\n(?:--- (.*)\n\+\+\+ (.*)|\*\*\* (Add File|Update File|Delete File|Move to): (.+))")
_HUNK = regex(r"(?:\n(?:[ +-].*|\\ No newline.*|(?=\n)))++")
_OLD_LINE, _NEW_LINE = regex(r"\n(?:[ -]|(?!.))(.*)"), regex(r"\n(?:[ +]|(?!.))(.*)")
_SEARCH = regex(r"[-<]{3,} SEARCH>?")
_DIVIDER = regex(r"={3,}")
_REPLACE = regex(r"[+>]{3,} REPLACE>?")
_NOTHING = "/dev/null"


def may_touch_code(call: ToolCall) -> bool:
    if call.role == "shell" or "patch" in call.tool:
        return True
    args = call.args if isinstance(call.args, dict) else {}
    return not _CODING_KEYS.isdisjoint(args) or ("destination" in args and bool(text_under(args, _START_KEYS)))


def command_line(call: ToolCall, name: ToolName) -> str | None:
    """What the call gives to a shell, if it does."""
    if call.role != "shell" and "command_tools" not in name.kinds:
        # A tool of any name that takes a command and no file is a shell.
        is_one = call.role == "other" and text_under(call.args, PATH_KEYS) is None
        return (is_one and text_under(call.args, COMMAND_KEYS[:2])) or None
    if not isinstance(call.args, dict):
        return call.args if isinstance(call.args, str) and call.role == "shell" else None
    for key in COMMAND_KEYS:
        value = call.args.get(key)
        if isinstance(value, str):
            return value
        if isinstance(value, list) and all(isinstance(word, str) for word in value):
            return "\n".join(value) if key == "commands" else shlex.join(value)
    return None


def tool_operations(
    names: ToolNames, tool: str, args: Any, output: Output, folder: str, open_file: str
) -> list[Operation]:
    patch = args if isinstance(args, str) else text_under(args, _PATCH_KEYS)
    named = text_under(args, PATH_KEYS) or _only_file(args)
    path = resolve(folder, named) if named else open_file if tool in _OPEN_FILE_TOOLS else ""
    if patch and is_patch(patch):
        return patch_operations(patch, folder, path) or [Operation("unknown", path)]
    if not isinstance(args, dict):
        return []
    if "patch" in tool and isinstance(changes := args.get("changes"), list):
        return list(_listed_changes(changes, folder))
    verb = text_under(args, ("command", "operation", "action", "mode")) or ""
    purpose = (verb and names[verb[:40]].file_verb) or names[tool].file_verb
    if purpose == "move" and (to := text_under(args, _DESTINATION_KEYS)):
        start = named or text_under(args, _START_KEYS)
        if not start or "file_tools" not in names[tool].kinds:
            return []
        return [Operation("move", resolve(folder, start), new=resolve(folder, to))]
    return _on_one_file(path, args, output, verb or tool, purpose) if path else []


def _listed_changes(changes: list[Any], folder: str) -> Iterator[Operation]:
    """`codex exec` logs which files a patch changed, and not its text."""
    for change in changes:
        if path := text_under(change, ("path",)):
            yield Operation("delete" if change.get("kind") == "delete" else "unknown", resolve(folder, path))


def _on_one_file(path: str, args: dict[str, Any], output: Output, verb: str, purpose: str) -> list[Operation]:
    if purpose in ("search", "test"):
        return []
    if verb == "undo_edit":
        return [Operation("undo", path)]
    if purpose == "read":
        is_part = any(map(args.get, _RANGE_KEYS))
        return view(path, output, 0, -1) if is_part else view(path, output)
    if purpose == "delete":
        return [Operation("delete", path)]
    several = args.get("edits") or args.get("replacements")
    parts = several if isinstance(several, list) else [args]
    return [found for part in parts if isinstance(part, dict) and (found := _change(path, part, verb, purpose))]


def _only_file(args: Any) -> str | None:
    listed = (args.get("files") or args.get("paths")) if isinstance(args, dict) else None
    if not isinstance(listed, list) or len(listed) != 1:
        return None
    return listed[0] if isinstance(listed[0], str) else text_under(listed[0], PATH_KEYS)


def _change(path: str, args: dict[str, Any], verb: str, purpose: str) -> Operation | None:
    old, new = text_under(args, _OLD_KEYS), text_under(args, _NEW_KEYS)
    if old:
        return Operation("replace", path, old, new or "", everywhere=bool(args.get("replace_all")))
    content = text_under(args, CONTENT_KEYS)
    text = content or new or ""
    first, last = (
        next((args[key] for key in keys if type(args.get(key)) is int), 0)
        for keys in (_FIRST_LINE_KEYS, _LAST_LINE_KEYS)
    )
    if type(after := args.get("insert_line", args.get("line"))) is int and text:
        return Operation("lines", path, new=text, first=after + 1, last=after)
    if first > 0 and last >= first and purpose:
        return Operation("lines", path, new=text, first=first, last=last)
    if purpose in ("append", "insert"):
        return Operation("append", path, new=text)
    if purpose != "edit" and (content is None or "file_text" not in args):
        return Operation("unknown", path) if text else None
    if verb == "create":
        return Operation("create", path, new=text)
    is_whole = content is not None or (new is not None and not {"code_edit", "new_source"} & args.keys())
    return Operation("write" if is_whole else "unknown", path, new=text)


def typed_tool(line: str) -> tuple[str, dict[str, Any]] | None:
    """SWE-agent types its tools as commands. This is the tool call that such a command stands for."""
    if not line.lstrip().startswith(_TYPED_TOOLS):
        return None
    head, _, body = line.partition("\n")
    name, _, rest = head.strip().partition(" ")
    first, _, last = rest.partition(":")
    if name == "edit" and first.isdecimal() and last.isdecimal() and len(rest) < 20:
        text = body.rstrip().removesuffix("end_of_edit")
        return name, {"start_line": int(first), "end_line": int(last), "replacement_text": text}
    if name not in _TYPED_TOOLS:
        return None
    words = [word for command in commands_in(line)[:1] for word in command.words[1:]]
    if name != "str_replace_editor":
        keys = {"edit": ("search", "replace"), "insert": ("text",)}.get(name, ("path",))
        return name, dict(zip(keys, words, strict=False))
    args: dict[str, Any] = dict(zip(("command", "path"), words, strict=False))
    for key, value in pairwise(words[2:]):
        if key.startswith("--"):
            args[key[2:]] = int(value[:9]) if key == "--insert_line" and value.isdecimal() else value
    return name, args


def is_patch(text: str) -> bool:
    return "*** Begin Patch" in text or ("\n+++ " in text and "\n@@" in text) or " SEARCH\n" in text


def patch_operations(text: str, folder: str, path: str = "") -> list[Operation]:
    """`path` is the file for a patch that names none."""
    has_blocks = " SEARCH\n" in text and "*** Begin Patch" not in text
    return list(_blocks(text, path) if has_blocks else _files(text, folder, path))


def _blocks(text: str, path: str) -> Iterator[Operation]:
    sides: list[list[str]] = []
    for line in text.split("\n"):
        if _SEARCH.fullmatch(line.strip()):
            sides = [[]]
        elif len(sides) == 1 and _DIVIDER.fullmatch(line.strip()):
            sides.append([])
        elif len(sides) == 2 and _REPLACE.fullmatch(line.strip()):
            yield Operation("replace" if sides[0] else "write", path, "\n".join(sides[0]), "\n".join(sides[1]))
            sides = []
        elif sides and not line.startswith(":start_line:") and line != "-------":
            sides[-1].append(line)


def _files(text: str, folder: str, path: str) -> Iterator[Operation]:
    opening, *parts = _HEADER.split("\n" + text.rstrip("\n"))
    yield from _hunks(opening, path)
    for at in range(0, len(parts), 5):
        before, after, verb, name, body = parts[at : at + 5]
        if not verb:  # a unified diff says the same by naming no file on one side
            before, after = _named(before), _named(after)
            verb = "Add File" if before == _NOTHING else "Delete File" if after == _NOTHING else "Update File"
            name = before if after == _NOTHING else after
        previous, path = path, resolve(folder, name.strip())
        if verb == "Move to":
            yield Operation("move", previous, new=path)
        if verb == "Add File":
            lines = _NEW_LINE.findall("".join(_HUNK.findall(body)[:1]))
            yield Operation("create", path, new="".join(f"{line}\n" for line in lines))
        else:
            yield from [Operation("delete", path)] if verb == "Delete File" else _hunks(body, path)


def _hunks(text: str, path: str) -> Iterator[Operation]:
    for hunk in _HUNK.findall(text) if path else ():
        if (old := _OLD_LINE.findall(hunk)) != (new := _NEW_LINE.findall(hunk)):
            yield Operation("replace", path, "\n".join(old), "\n".join(new))


def _named(header: str) -> str:
    name = header.partition("\t")[0].strip()
    return name[2:] if name.startswith(("a/", "b/")) else name
