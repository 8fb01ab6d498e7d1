"""What a shell command does to files, and which files it shows."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise

from msgspec.structs import replace

from ..patterns import regex, words
from .literals import unescape
from .output import Output, view
from .paths import is_code, name_of, resolve
from .records import Operation
from .scripts import script_operations
from .sed import Dialect, sed_operation
from .shell import PATCHERS, Command
from .tool_operations import is_patch, patch_operations

# These rewrite files without saying how.
FORMATTERS = words("black prettier gofmt rustfmt isort ruff eslint")
_REWRITERS = FORMATTERS | words("ed ex vi vim nano patch xargs dd rsync tar unzip 2to3")
_REWRITING_WORDS = words("-exec -delete inplace --fix")
_READING_WORDS = words("grep cat wc ls head --check")
_BRANCHES = words("main master develop HEAD")

_IN_PLACE = regex(r"-[0-9a-zE]{0,6}i|--in-place")
_BEFORE_A_SCRIPT = regex(r"-(?!-).{0,4}e")
_EXTENDED = regex(r"-(?!-)[^i]*[Er]")
_LINE_RANGE = regex(r"(\d{1,9}),(\d{1,9})p")
_FORMAT = regex(r"%[sbd%]")
_LOOKS_LIKE_CODE = regex(r"^[ +]{0,12}(?:def|class|function|fn|pub|func|public|const|return|import|export) ", re.M)
_VIEWERS = {"cat", "nl", "sed", "head", "tail"}
_MOST_COMMANDS_OF_A_VIEW = 4

# Gives a file's text, where that is known.
ContentOf = Callable[[str], str | None]


def shell_operations(commands: list[Command], at: int, output: Output, content_of: ContentOf) -> list[Operation]:
    """Those of the command at `at`, which is replaced in the list by one that knows its input."""
    command = commands[at]
    if at and command.joint == "|" and command.stdin is None:
        command = commands[at] = replace(command, stdin=_printed_by(commands[at - 1], content_of))
    elif command.source:
        command = commands[at] = replace(command, stdin=content_of(command.source))
    operations = list(_of_program(command, content_of))
    is_piped_on = at + 1 < len(commands) and commands[at + 1].joint == "|"
    if command.sink or (command.program == "tee" and command.operands):
        operations += _writes(command, _printed_by(command, content_of))
    elif not is_piped_on and not operations:
        operations = _shown_by(command, commands, output)
    return [Operation("unknown") if "$" in one.path or "{}" in one.path else one for one in operations]


def _writes(command: Command, text: str | None) -> Iterator[Operation]:
    sinks = [(command.sink, command.appends)] if command.sink else []
    if command.program == "tee":
        sinks += [(path, command.has_option("-a", "--append")) for path in command.paths()]
    for path, appends in sinks:
        if path.startswith("/dev/"):
            continue
        if text is not None:
            yield Operation("append" if appends else "write", path, new=text)
        elif not path.endswith((".log", ".out")):
            yield Operation("unknown", path)


def _of_program(command: Command, content_of: ContentOf) -> Iterator[Operation]:
    program = command.program
    if program in ("sed", "gsed", "perl"):
        yield from _stream_edits(command)
    elif program in ("python", "node"):
        source = command.value_of("-c" if program == "python" else "-e")
        if source is None and "-m" not in command.options:
            source = content_of(paths[0]) if (paths := command.paths()) else command.stdin
        yield from script_operations(source or "", command.folder, program)
    elif program in ("rm", "unlink", "touch"):
        yield from (Operation("touch" if program == "touch" else "delete", path) for path in command.paths())
    elif program == "truncate":
        yield from (Operation("write", path) for path in command.paths()[-1:])
    elif program in ("mv", "cp"):
        yield from _moves(command, command.operands, copies=program == "cp")
    elif program in PATCHERS:
        yield from _patched(command, content_of)
    elif program == "git":
        yield from _git(command, content_of)
    elif (program in _REWRITERS or _REWRITING_WORDS & {*command.words}) and _READING_WORDS.isdisjoint(command.words):
        yield from [Operation("unknown", path) for path in command.paths() if is_code(path)] or [Operation("unknown")]


def _stream_edits(command: Command) -> Iterator[Operation]:
    is_in_place = any(map(_IN_PLACE.match, command.options))
    if not is_in_place and (command.sink or "-n" in command.options):
        return
    scripts: list[str] = []
    files: list[str] = []
    for before, word in pairwise(command.words):
        if _BEFORE_A_SCRIPT.fullmatch(before):
            scripts.append(word)
        elif word and not word.startswith("-"):
            files.append(word)
    if not scripts and files:
        scripts.append(files.pop(0))
    is_extended = any(map(_EXTENDED.match, command.options))
    dialect: Dialect = "perl" if command.program == "perl" else "extended" if is_extended else "basic"
    slurps = any(option.startswith(("-0", "-z")) for option in command.options)
    operation = sed_operation("\n".join(scripts), dialect, slurps=slurps)
    for path in command.paths(files):
        if is_in_place:
            yield Operation("unknown") if "*" in path else replace(operation, path=path)
        elif operation.new:
            yield Operation("print", path, operation.old, operation.new)


def _moves(command: Command, operands: list[str], *, copies: bool) -> Iterator[Operation]:
    *sources, to = command.paths(operands) or [""]
    for source in sources:
        loses_its_extension = "." in name_of(source) and "." not in name_of(to)
        is_folder = operands[-1].endswith("/") or len(sources) > 1 or loses_its_extension
        yield Operation("copy" if copies else "move", source, new=resolve(to, name_of(source)) if is_folder else to)


def _patched(command: Command, content_of: ContentOf) -> Iterator[Operation]:
    given = [command.stdin, *command.operands, *map(content_of, command.paths())]
    text = next((one for one in given if one and is_patch(one)), None)
    target = next(filter(is_code, command.paths()), "") if command.program == "patch" else ""
    is_dry, reverses = command.has_option("--dry-run", "--check", "--stat", "-n"), command.has_option("-R", "--reverse")
    for operation in patch_operations(text, command.folder, target) if text else [Operation("unknown", target)]:
        operation.path = target or operation.path
        if is_dry:
            operation.kind = "print"
        elif reverses:
            operation.old, operation.new = operation.new, operation.old
        yield operation


def _git(command: Command, content_of: ContentOf) -> Iterator[Operation]:
    verb, *rest = (command.operands[1:] if "-C" in command.options else command.operands) or [""]
    if verb == "stash":
        yield from _stash(command, rest)
    elif verb in ("checkout", "restore"):
        yield from _checkout(command, rest)
    elif verb == "reset" and "--hard" in command.options:
        yield Operation("restore", everywhere=rest not in ([], ["HEAD"]))
    elif verb == "commit":
        yield Operation("commit")
    elif verb == "rm" and "--cached" not in command.options:
        yield from (Operation("delete", path) for path in command.paths(rest))
    elif verb == "mv":
        yield from _moves(command, rest, copies=False)
    elif verb == "apply":
        yield from _patched(command, content_of)
    elif verb in ("merge", "pull", "rebase", "revert", "cherry-pick", "am", "switch"):
        yield Operation("unknown")


def _stash(command: Command, words: list[str]) -> Iterator[Operation]:
    verb = words[0] if words else "push"
    if verb in ("pop", "apply"):
        yield Operation("unstash")
    elif verb not in ("list", "show", "drop", "clear"):
        yield from (Operation("stash", path) for path in [*filter(is_code, command.paths(words))] or [""])


def _checkout(command: Command, words: list[str]) -> Iterator[Operation]:
    if any("stash@" in word or word == "stash" for word in command.words):
        yield Operation("unstash")
    elif not command.has_option("-b", "-B") and {*command.options} != {"--staged"}:
        names_a_commit = len(words) > 1 and words[0] != "HEAD" and not is_code(words[0])
        for word in words:
            if word not in _BRANCHES:
                path = "" if word == "." else resolve(command.folder, word)
                yield Operation("restore", path, everywhere=names_a_commit)


def _printed_by(command: Command, content_of: ContentOf) -> str | None:
    """What the command writes to its output, where that can be told."""
    program, words = command.program, command.words[1:]
    if program == "echo":
        flags = words[0] if words and words[0] in ("-e", "-n", "-ne", "-en") else ""
        text = " ".join(words[bool(flags) :])
        return (unescape(text) if "e" in flags else text) + ("" if "n" in flags else "\n")
    if program == "printf" and words:
        return _formatted(unescape(words[0]), words[1:])
    if program == "tee" or (program == "cat" and not command.operands):
        return command.stdin
    if program == "cat" and len(words) == 1:
        return "" if words == ["/dev/null"] else content_of(resolve(command.folder, words[0]))
    if program == "sed" and not command.options and len(words) == 2:
        content = content_of(resolve(command.folder, words[1]))
        rewrite = sed_operation(words[0], "basic").rewrite
        return rewrite(content, 1) if rewrite and content else None
    return "" if program in (":", "true") else None


def _formatted(pattern: str, values: list[str]) -> str:
    """`printf` uses its pattern again for the values that are left over."""
    left = iter(values)
    text = _FORMAT.sub(lambda found: "%" if found[0] == "%%" else next(left, ""), pattern)
    repeats = pattern.count("%s") == 1 and len(pattern) < 100
    return text + "".join(pattern.replace("%s", value) for value in left) if repeats else text


def _shown_by(command: Command, line: list[Command], output: Output) -> list[Operation]:
    """A command whose output goes to the agent reads a file, or prints what could have been written to one."""
    program = command.program
    if program in ("echo", "printf") or (program == "cat" and not command.operands and command.joint != "|"):
        text = _printed_by(command, lambda _: None)
        return [Operation("print", new=text)] if text and (program == "cat" or _LOOKS_LIKE_CODE.search(text)) else []
    speaking = [one for one in line[: _MOST_COMMANDS_OF_A_VIEW + 1] if one.program not in ("cd", "source")]
    if command not in speaking or len(line) > _MOST_COMMANDS_OF_A_VIEW or speaking[0].program not in _VIEWERS:
        return []
    if not (files := speaking[0].paths(speaking[0].operands[-1:])):
        return []
    if len(speaking) > 2 or (len(speaking) == 2 and command.joint != "|"):
        return [Operation("read", files[0])]
    if program == "sed" and command.operands and (window := _LINE_RANGE.fullmatch(command.operands[0])):
        return view(files[0], output, int(window[1]), max(int(window[2]) - int(window[1]), 1))
    if program in ("cat", "nl") and len(speaking) == 1 and len(command.operands) == 1:
        return view(files[0], output, 1, 0 if {*command.options} <= {"-n", "-ba"} else -1)
    return view(files[0], output, 0, -1) if program in ("cat", "head", "tail") and len(command.operands) <= 2 else []
