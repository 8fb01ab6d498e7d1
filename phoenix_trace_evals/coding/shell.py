"""A shell command line, as the simple commands that it runs.

Conditions, loops and subshells are flattened: each command counts once, in the order in which it is written.
"""

import re
from functools import lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING, cast

import msgspec

from ..patterns import by_word, regex, words
from .literals import unescape
from .paths import name_of, resolve
from .records import ActionKind
from .syntax import Syntax, TooComplex

if TYPE_CHECKING:
    from tree_sitter import Node

_WRAPPERS = words("sudo env time timeout nice nohup command exec stdbuf xvfb-run npx bunx pnpx uvx")
_RUNNING_WRAPPERS = words("uv poetry pipenv pdm hatch conda micromamba bundle coverage")  # before `run` or `exec`
SHELLS = words("bash sh zsh dash")
INTERPRETERS = SHELLS | words("python node tsx ts-node ruby php")
PROGRAM_ACTIONS = by_word(
    read="cat head tail less more nl bat sed awk wc od xxd hexdump diff cmp stat file jq open goto scroll_up "
    "scroll_down strings",
    search="grep egrep fgrep rg ag ack find fd ls tree locate which whereis du find_file search_dir search_file",
    build="tsc javac rustc gcc g++ clang cc cmake ninja mypy pyright ruff flake8 pylint eslint black prettier gofmt "
    "rustfmt isort golangci-lint biome oxlint rubocop phpstan",
    install="pip pip3 apt apt-get apk brew yum dnf conda mamba uv poetry gem",
    vcs="git hg svn gh",
    answer="submit",
    other="cd pwd echo printf export source . set unset true false : sleep mkdir rmdir chmod chown date sort uniq cut "
    "tr test [ exit clear whoami uname tee touch rm mv cp ln pushd popd kill ps column basename dirname",
)
BUILD_TOOLS = words(
    "npm yarn pnpm bun deno cargo go mvn mvnw gradle gradlew make just dotnet swift mix rake composer xcodebuild"
)
_TASK_ACTIONS = by_word(install="install ci add get sync", build="build check clippy vet compile lint fmt typecheck")
_GIT_ACTIONS = by_word(read="diff show log blame status", search="grep ls-files")
PATCHERS = words("apply_patch applypatch patch")

_DEEPEST_SHELL = 3
_MOST_COMMANDS = 2000
_COSTLY = ((regex(r"\|"), 4000),)  # the parser's memory grows with the square of an unfinished chain of pipes
_SPARE_EXPANSION = 20_000  # characters that variables may add, beyond four times the line's own
_JOINTS = {"|": "|", "|&": "|", "&&": "&&", "||": "||", ";": ""}
_VARIABLE = regex(r"\$\{?(\w+)\}?")
_QUOTED_ESCAPE = regex(r'\\([$`"\\])|\\\n|\$\{?(\w+)\}?')
_HEREDOC_ESCAPE = regex(r"\\([$`\\])")
_PLAIN_HEREDOC = regex(r"""[^\n'"`(<#]{0,400}<< ?['"](\w{1,40})['"][^\n'"<\\]{0,400}\n(?!\1\n)""")
_LINE_END = regex(r"(?<!\\)\n")
_BARE_ESCAPE = regex(r"\\(.)", re.DOTALL)
_WRAPPER_OPTION = regex(r"-.*|\w+=.*|\d+[smh]?", re.DOTALL)
_PYTHON = regex(r"(?:python|pypy)[\d.]*|py")


class Command(msgspec.Struct, gc=False):
    folder: str
    joint: str = ""  # the operator before it, if that is `|`, `&&` or `||`
    stdin: str | None = None
    source: str = ""  # the file that its input comes from
    sink: str = ""  # the file that its output goes to
    appends: bool = False
    words: list[str] = []
    # From its words
    program: str = ""
    options: list[str] = []
    operands: list[str] = []
    action: ActionKind = "other"  # what it is for, unless it edits or tests

    def of(self, words: list[str]) -> "Command":
        self.words, self.options, self.operands, name = words, [], [], name_of(words[0])
        self.program = "python" if name.startswith("py") and _PYTHON.fullmatch(name) else name
        for word in words[1:]:
            (self.options if word.startswith("-") else self.operands).append(word)
        self.action = self._action()
        return self

    def _action(self) -> ActionKind:
        program, verb = self.program, self.operands[0] if self.operands else ""
        if program in ("python", "xargs"):
            program = verb if program == "xargs" else self.value_of("-m") or program
        if program == "git":
            action = _GIT_ACTIONS.get(verb, "vcs")
        elif program in BUILD_TOOLS:
            action = _TASK_ACTIONS.get(verb, "run" if verb else "build")
        else:
            action = PROGRAM_ACTIONS.get(program, "run" if program else "other")
        # `pytest | tail` reads nothing that the test run did not print.
        only_passes_on = self.joint == "|" or (program == "cat" and not verb)
        return "other" if only_passes_on and action in ("read", "search") else cast(ActionKind, action)

    def value_of(self, *options: str) -> str | None:
        for key, value in pairwise(self.words):
            if key in options:
                return value
        return None

    def has_option(self, *options: str) -> bool:
        return not set(options).isdisjoint(self.options)

    def paths(self, words: list[str] | None = None) -> list[str]:
        """Its operands, or those words, as files."""
        return [resolve(self.folder, word) for word in (self.operands if words is None else words) if word]


@lru_cache(maxsize=1024)  # an agent gives the same few commands again and again
def commands_in(line: str, folder: str = "") -> tuple[Command, ...]:
    """They are shared, so a caller must not change them."""
    return tuple(_Reader(line, folder, 0, _Allowance(_SPARE_EXPANSION + 4 * len(line))).read())


class _Allowance(msgspec.Struct, gc=False):
    """What is left for a line and the shells inside it."""

    expansion: int
    commands: int = _MOST_COMMANDS


class _Reader:
    def __init__(self, line: str, folder: str, depth: int, allowance: _Allowance) -> None:
        # The parser is slow to step through a file's text, so that of the usual heredoc is lifted out first.
        self._lifted: list[str] = []
        if (opening := _PLAIN_HEREDOC.match(line)) and (
            end := f"{line}\n".find(f"\n{opening[1]}\n", opening.end())
        ) > 0:
            self._lifted.append(line[opening.end() : end + 1])
            line = opening[0] + line[end + 1 :]
        self._syntax = Syntax("tree_sitter_bash.language", line, {}, _COSTLY)
        self._folder, self._depth, self._left = folder, depth, allowance
        self._commands: list[Command] = []
        self._variables: dict[str, str] = {}
        self._joint = ""

    def read(self) -> list[Command]:
        # In source order a redirection follows its command, wherever the grammar hangs it.
        stack = [self._syntax.root]
        while stack:
            stack += reversed(self._visit(stack.pop()))
        return [inner for command in self._commands for inner in self._opened(command)]

    def _visit(self, node: "Node") -> list["Node"]:
        """Returns those of its parts that are still to be visited."""
        kind = node.type
        if kind in _JOINTS:
            self._joint = _JOINTS[kind]
        elif kind == "command":
            parts = [node.child_by_field_name("name"), *node.children_by_field_name("argument")]
            self._begin(_unwrapped([self._word(part) for part in parts if part]) or [":"])
            return node.children_by_field_name("redirect")
        elif kind == "variable_assignment":
            value = node.child_by_field_name("value")
            if value and value.type == "command_substitution":
                return [value]
            if value:
                self._variables[self._syntax.text(node.child_by_field_name("name"))] = self._word(value)
        elif kind == "file_redirect":
            self._redirect(node)
        elif kind == "herestring_redirect" and self._commands and node.named_children:
            self._commands[-1].stdin = self._word(node.named_children[-1]) + "\n"
        elif kind != "heredoc_body":
            if kind == "heredoc_redirect" and self._commands:
                self._commands[-1].stdin = self._heredoc(node)
            return node.children
        return []

    def _begin(self, words: list[str]) -> None:
        self._left.commands -= 1
        if self._left.commands < 0:
            raise TooComplex
        self._commands.append(command := Command(self._folder, self._joint).of(words))
        self._joint = ""
        if command.program in ("cd", "pushd") and command.operands:
            self._folder = resolve(self._folder, command.operands[0])

    def _opened(self, command: Command) -> list[Command]:
        """The commands inside `bash -c`."""
        if command.program in SHELLS and self._depth < _DEEPEST_SHELL and (script := _script_of(command)):
            return _Reader(script, command.folder, self._depth + 1, self._left).read()
        return [command]

    def _word(self, node: "Node") -> str:
        kind = node.type
        if kind == "command_name" and (inner := node.named_child(0)):
            return self._word(inner)
        if kind == "concatenation":
            return "".join(map(self._word, node.children))
        text = self._syntax.text(node)
        if kind == "raw_string":
            return text[1:-1]
        if kind == "ansi_c_string":
            return unescape(text[2:-1])
        if kind == "string":
            return _QUOTED_ESCAPE.sub(lambda one: self._value(one[2], one[0]) if one[2] else one[1] or "", text[1:-1])
        if self._variables and (found := _VARIABLE.fullmatch(text)):
            return self._value(found[1], text)
        return _BARE_ESCAPE.sub(r"\1", text) if "\\" in text else text

    def _value(self, variable: str, as_written: str) -> str:
        value = self._variables.get(variable, as_written)
        self._left.expansion -= len(value)
        if self._left.expansion < 0:
            raise TooComplex
        return value

    def _redirect(self, node: "Node") -> None:
        if not self._commands:
            self._begin([":"])
        words = [self._word(part) for part in node.children_by_field_name("destination")]
        command = self._commands[-1]
        if words[1:]:  # the grammar takes the `b` of `rm a 2>log b` for a second destination
            command.of(command.words + words[1:])
        if not words or self._syntax.text(node.child_by_field_name("descriptor")) not in ("", "1"):
            return
        operator = next((child.type for child in node.children if not child.is_named), "")
        if self._syntax.text(node.prev_sibling) == "<<":  # the grammar takes `>a <<< x` for an error and `< x`
            command.stdin = words[0] + "\n"
        elif operator == "<":
            command.source = resolve(command.folder, words[0])
        elif operator in (">", ">>", "&>", "&>>", ">|"):
            command.sink, command.appends = resolve(command.folder, words[0]), operator.endswith(">>")

    def _heredoc(self, node: "Node") -> str:
        if self._lifted:
            return self._lifted.pop()
        parts = {child.type: child for child in node.children}
        if not (body := parts.get("heredoc_body")):
            return ""
        # The grammar's body lacks any blank lines, indentation or backslash that it begins with.
        text = _LINE_END.split(self._syntax.between(node.start_byte, body.end_byte), maxsplit=1)[-1]
        if "<<-" in parts:
            text = "\n".join(line.lstrip("\t") for line in text.split("\n"))
        is_quoted = self._syntax.text(parts.get("heredoc_start"))[:1] in "'\"\\"
        return text if is_quoted else unescape(text, _HEREDOC_ESCAPE)


def _script_of(shell: Command) -> str | None:
    return shell.value_of("-c", "-lc", "-ec", "-ic") or (None if shell.operands else shell.stdin)


def _unwrapped(words: list[str]) -> list[str]:
    """Without `sudo`, `uv run` and the like."""
    at, last = 0, len(words) - 1
    while at < last:
        name = words[at].rpartition("/")[2]
        if name not in _WRAPPERS and not (name in _RUNNING_WRAPPERS and words[at + 1] in ("run", "exec")):
            break
        at += 1 if name in _WRAPPERS else 2
        while at < last and _WRAPPER_OPTION.fullmatch(words[at]):
            at += 2 if words[at] in ("-n", "--with") else 1
    return words[min(at, last) :] if at else words
