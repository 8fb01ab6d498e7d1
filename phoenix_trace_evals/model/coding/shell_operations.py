"""What a shell command does to files."""

import re
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from . import vocabulary
from .output import Output, view
from .patches import is_patch, patch_operations
from .paths import is_code, name_of, resolve
from .patterns import regex
from .records import Operation
from .scripts import node_operations, python_operations
from .sed import sed_operation
from .shell import Command, unescape

_LINE_RANGE = regex(r"(\d{1,9}),(\d{1,9})p")
_FORMAT = regex(r"%[sbd%]")
_IN_PLACE = regex(r"-[0-9a-zE]{0,6}i|--in-place")
_LOOKS_LIKE_CODE = regex(r"^[ +]{0,12}(?:def|class|function|fn|pub|func|public|const|return|import|export) ", re.M)
_VIEWERS = {"cat", "nl", "sed", "head", "tail"}
_DRY_RUN = {"--dry-run", "--check", "--stat", "-n"}

ContentOf = Callable[[str], str | None]


def shell_operations(commands: list[Command], at: int, output: Output, content_of: ContentOf) -> list[Operation]:
    """Those of the command at `at`. `content_of` gives a file's text where it is known."""
    command = commands[at]
    feeder = commands[at - 1] if at and command.joint == "|" else None
    is_piped_on = at + 1 < len(commands) and commands[at + 1].joint == "|"
    if feeder and command.stdin is None:
        command = commands[at] = replace(command, stdin=_printed(feeder, content_of))
    elif command.source:
        command = commands[at] = replace(command, stdin=content_of(command.source))
    operations = list(_own_operations(command, content_of))
    sinks = [(command.sink, command.appends)] if command.sink else []
    if command.program == "tee":
        sinks += [(path, bool({"-a", "--append"} & {*command.options})) for path in _paths(command)]
    printed = _printed(command, content_of) if sinks else None
    for path, appends in sinks:
        if path.startswith("/dev/"):
            continue
        if printed is not None:
            operations.append(Operation("append" if appends else "write", path, new=printed))
        elif not path.endswith((".log", ".out")):
            operations.append(Operation("unknown", path))
    if not sinks and not is_piped_on and not operations:
        operations += _shown(commands, command, output)
    return [Operation("unknown") if "$" in one.path or "{}" in one.path else one for one in operations]


def _paths(command: Command, words: list[str] | None = None) -> list[str]:
    return [resolve(command.folder, word) for word in (command.operands if words is None else words) if word]


def _printed(command: Command, content_of: ContentOf) -> str | None:
    """What the command writes to its output, where that can be told."""
    program, words = command.program, command.words[1:]
    if program == "echo":
        flags = words[0] if words and words[0] in ("-e", "-n", "-ne", "-en") else ""
        text = " ".join(words[bool(flags) :])
        return (unescape(text) if "e" in flags else text) + ("" if "n" in flags else "\n")
    if program == "printf" and words:
        pattern, values = unescape(words[0]), words[:0:-1]
        rounds = [_FORMAT.sub(lambda found: "%" if found[0] == "%%" else values.pop() if values else "", pattern)]
        if pattern.count("%s") == 1 and len(pattern) < 100:
            rounds += [pattern.replace("%s", value) for value in reversed(values)]
        return "".join(rounds)
    if program == "tee" or (program == "cat" and not command.operands):
        return command.stdin
    if program == "cat" and len(words) == 1:
        return "" if words == ["/dev/null"] else content_of(resolve(command.folder, words[0]))
    if program == "sed" and not command.options and len(words) == 2:
        content = content_of(resolve(command.folder, words[1]))
        rewrite = sed_operation("", words[0], dialect="basic").rewrite
        return rewrite(content, 1) if rewrite and content else None
    return "" if program in (":", "true") else None


def _shown(commands: list[Command], command: Command, output: Output) -> Iterator[Operation]:
    """A command whose output goes to the agent reads a file, or prints what could have been written to one."""
    program = command.program
    if program in ("echo", "printf", "cat") and (program != "cat" or (not command.operands and command.joint != "|")):
        text = _printed(command, lambda _: None) or ""
        if _LOOKS_LIKE_CODE.search(text) or (program == "cat" and text):
            yield Operation("print", new=text)
        return
    if len(commands) > 4 or (program not in _VIEWERS and len(commands) == 1):
        return
    speaking = [one for one in commands if one.program not in ("cd", "export", "source")]
    files = _paths(speaking[0], speaking[0].operands[-1:]) if speaking else []
    if not files or speaking[0].program not in _VIEWERS:
        return
    window = _LINE_RANGE.fullmatch(command.operands[0]) if program == "sed" and command.operands else None
    if len(speaking) > 2 or (len(speaking) == 2 and command.joint != "|"):
        yield Operation("read", files[0], last=-1)
    elif window:
        yield from view(files[0], output, int(window[1]), max(int(window[2]) - int(window[1]), 1))
    elif program in ("cat", "nl") and len(speaking) == 1 and len(command.operands) == 1:
        yield from view(files[0], output, 1, 0 if {*command.options} <= {"-n", "-ba"} else -1)
    elif program in ("cat", "head", "tail") and len(command.operands) <= 2:
        yield from view(files[0], output, 0, -1)


def _own_operations(command: Command, content_of: ContentOf) -> Iterator[Operation]:
    program = command.program
    if program in ("sed", "gsed", "perl"):
        yield from _stream_edits(command)
    elif program in ("python", "node"):
        source = command.value_of("-c" if program == "python" else "-e")
        if source is None and "-m" not in command.options:
            source = content_of(paths[0]) if (paths := _paths(command)) else command.stdin
        reader = python_operations if program == "python" else node_operations
        yield from reader(source or "", command.folder)
    elif program in ("rm", "unlink"):
        yield from (Operation("delete", path) for path in _paths(command))
    elif program == "touch":
        yield from (Operation("touch", path) for path in _paths(command))
    elif program == "truncate":
        yield from (Operation("write", path) for path in _paths(command)[-1:])
    elif program in ("mv", "cp"):
        yield from _moves(command, command.operands, copies=program == "cp")
    elif program in ("apply_patch", "applypatch", "patch"):
        yield from _patched(command, content_of)
    elif program == "git":
        yield from _git(command, content_of)
    elif _rewrites_unseen(command):
        yield from [Operation("unknown", path) for path in _paths(command) if is_code(path)] or [Operation("unknown")]


def _rewrites_unseen(command: Command) -> bool:
    words = {*command.words}
    may_write = command.program in vocabulary.REWRITERS or not words.isdisjoint(vocabulary.REWRITING_WORDS)
    return may_write and words.isdisjoint(vocabulary.READING_WORDS)


def _stream_edits(command: Command) -> Iterator[Operation]:
    is_perl, words = command.program == "perl", command.words[1:]
    scripts: list[str] = []
    files: list[str] = []
    for before, word in zip(["", *words], words, strict=False):
        if before.startswith("-") and before.endswith("e") and (len(before) < 7 and before[1] != "-"):
            scripts.append(word)
        elif word and not word.startswith("-"):
            files.append(word)
    if not scripts and files:
        scripts.append(files.pop(0))
    extended = any(option[1:2] != "-" and {"E", "r"} & {*option.partition("i")[0]} for option in command.options)
    dialect = "perl" if is_perl else "extended" if extended else "basic"
    slurps = any(option.startswith(("-0", "-z")) for option in command.options)
    for path in _paths(command, files):
        operation = sed_operation(path, "\n".join(scripts), dialect=dialect, slurps=slurps)
        if any(_IN_PLACE.match(option) for option in command.options):
            yield Operation("unknown") if "*" in path else operation
        elif operation.new and not command.sink and "-n" not in command.options:
            yield Operation("print", path, operation.old, operation.new)


def _moves(command: Command, operands: list[str], *, copies: bool) -> Iterator[Operation]:
    *sources, to = _paths(command, operands) or [""]
    for source in sources:
        is_folder = (
            operands[-1].endswith("/") or len(sources) > 1 or ("." in name_of(source) and "." not in name_of(to))
        )
        yield Operation("copy" if copies else "move", source, new=resolve(to, name_of(source)) if is_folder else to)


def _patched(command: Command, content_of: ContentOf) -> Iterator[Operation]:
    given = [command.stdin, *command.operands, *map(content_of, _paths(command))]
    text = next((one for one in given if one and is_patch(one)), None)
    target = next((path for path in _paths(command) if is_code(path)), "") if command.program == "patch" else ""
    for operation in patch_operations(text, command.folder, target) if text else [Operation("unknown", target)]:
        operation.path = target or operation.path
        if _DRY_RUN & {*command.options}:
            operation.kind = "print"
        elif {"-R", "--reverse"} & {*command.options}:
            operation.old, operation.new = operation.new, operation.old
        yield operation


def _git(command: Command, content_of: ContentOf) -> Iterator[Operation]:
    operands = command.operands[1:] if "-C" in command.options else command.operands
    verb, rest = (operands[0], operands[1:]) if operands else ("", [])
    options = {*command.options}
    if verb == "stash":
        if rest[:1] in (["pop"], ["apply"]):
            yield Operation("unstash")
        elif rest[:1] not in (["list"], ["show"], ["drop"], ["clear"]):
            named = [path for path in _paths(command, rest) if is_code(path)]
            yield from (Operation("stash", path) for path in named or [""])
    elif verb == "reset" and "--hard" in options:
        yield Operation("restore", everywhere=rest not in ([], ["HEAD"]))
    elif verb == "commit":
        yield Operation("commit")
    elif verb in ("checkout", "restore") and any("stash@" in word or word == "stash" for word in command.words):
        yield Operation("unstash")
    elif verb in ("checkout", "restore") and not options & {"-b", "-B"} and options != {"--staged"}:
        goes_back = len(rest) > 1 and rest[0] != "HEAD" and not is_code(rest[0])
        for word in rest:
            if word not in vocabulary.BRANCHES:
                yield Operation("restore", "" if word == "." else resolve(command.folder, word), everywhere=goes_back)
    elif verb == "rm" and "--cached" not in options:
        yield from (Operation("delete", path) for path in _paths(command, rest))
    elif verb == "mv":
        yield from _moves(command, rest, copies=False)
    elif verb == "apply":
        yield from _patched(command, content_of)
    elif verb in ("merge", "pull", "rebase", "revert", "cherry-pick", "am", "switch"):
        yield Operation("unknown")


def complaint_about(command: Command, operation: Operation, output: Output, *, is_last: bool) -> str:
    """The line of output that says that the operation was not carried out."""
    text = output.text if len(output.text) < 6000 else f"{output.text[:3000]}\n{output.text[-3000:]}"
    program = command.program
    if program in ("apply_patch", "applypatch", "patch") or (program == "git" and "apply" in command.words):
        found = vocabulary.REFUSED_PATCH.search(text)
        return text[text.rfind("\n", 0, found.start()) + 1 :].partition("\n")[0] if found else ""
    if output.exit_code == 0 and is_last:
        return ""
    if program in ("python", "node"):
        is_inline = not command.operands or "-c" in command.options or "-e" in command.options
        crashed = is_last and output.exit_code and is_inline and "Error" in text
        return text.strip().rpartition("\n")[2] if crashed else ""
    for found in vocabulary.SHELL_COMPLAINT.finditer(text):
        speaker = name_of(found[0].partition(":")[0])
        is_about_it = name_of(operation.path) in found[0] or " cd: " in found[0] or "near" in found[0]
        if (speaker in (*vocabulary.SHELLS, "error", program) and is_about_it) or speaker == program == "sed":
            return found[0]
    return ""
