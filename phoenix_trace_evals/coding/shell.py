"""A shell command line, as the simple commands that it runs.

Conditions, loops and subshells are flattened: each command counts once, in the order in which it is written.
Only words and redirections are needed, so there is no syntax tree. tree-sitter-bash takes twice as long, and drops the
blank lines that open a heredoc.
"""

import re
from functools import lru_cache
from itertools import pairwise
from typing import cast

import msgspec

from ..patterns import by_word, regex, words
from .literals import unescape
from .paths import name_of, resolve
from .records import ActionKind
from .syntax import TooComplex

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

_KEYWORDS = words("if then elif else fi while until do done esac { } ! export local declare readonly")
_NO_PROGRAMS = words("for select case function [ unset")
_BLOCK_ENDS, _BRACKETS = ("done", "fi", "}"), {"(": 1, ")": -1}
_JOINTS = {"|": "|", "|&": "|", "&&": "&&", "||": "||"}

_PLAIN = r"""[^\s'"\\`$;&|<>()]"""
_IGNORED = r"(?:[^\S\n]|\\\n|#[^\n]*+|\[\[ .{0,400}? \]\]|\(\([^()\n]{0,400}\)\))*+"  # blanks, comments and conditions
# Any plain words, and then a redirection or an operator. If neither comes, a word with quotes or expansions does.
_TOKENS = regex(
    rf"{_IGNORED}((?:(?!#|\[\[ ){_PLAIN}++(?:[ \t]++|(?![^;&|\n)])))*+){_IGNORED}"
    r"(?:(\d?(?:<<[<-]?|>[>|]|[<>](?!\()&?)|&>>?)[ \t]*+|(&&|\|[|&]?|[;&\n()]|\Z))?"
)
_EXPANSION = r'(?P<quote>")|\$(?P<variable>\w++|\{\w++\})|(`[^`]*+`?|\$\{[^}\n]{0,200}\}|\$\(\([^()\n]{0,400}\)\))'
# The pieces of a word, outside double quotes and inside them
_PIECE = regex(
    rf"'([^']*+)'?|\$'(?P<c_string>(?:[^'\\]|\\.)*+)'?|{_EXPANSION}|(?P<inner>[$<>]?\()"
    rf"|\\\n?+((?<!\n).|)|({_PLAIN}++|\$)",
    re.DOTALL,
)
_QUOTED_PIECE = regex(rf'(?P<quoted>(?:[^"\\`$]++|\\.?)++)|{_EXPANSION}|(?P<inner>\$\()|(\$)', re.DOTALL)
_ASSIGNMENT = regex(r"\w+=")
_HEREDOC_ESCAPE = regex(r"\\([$`\\])")
_QUOTED_ESCAPE = regex(r'\\(?:\n|([$`"\\]))')
_WRAPPER_OPTION = regex(r"-.*|\w+=.*|\d+[smh]?", re.DOTALL)
_PYTHON = regex(r"(?:python|pypy)[\d.]*|py")

_DEEPEST_SHELL = 3
_DEEPEST_SUBSTITUTION = 100
_MOST_COMMANDS = 2000
_SPARE_EXPANSION = 20_000  # characters that variables may add, beyond four times the line's own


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
        self.words, name = words, name_of(words[0])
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
    return tuple(_Reader(_SPARE_EXPANSION + 4 * len(line)).read(line, folder, 0))


class _Reader:
    """Of a line and the shells inside it, which share its limits."""

    def __init__(self, most_expansion: int) -> None:
        self._expansion_left, self._commands_left = most_expansion, _MOST_COMMANDS
        self._variables: dict[str, str] = {}
        self._heredocs: list[tuple[Command, str, bool, bool]] = []  # those whose text begins on the next line

    def read(self, line: str, folder: str, depth: int) -> list[Command]:
        self._commands: list[Command] = []
        self._line, self._at, self._folder = line, 0, folder
        self._read_list(0)
        commands = []
        for command in self._commands:
            script = command.program in SHELLS and depth < _DEEPEST_SHELL and _script_of(command)
            commands += self.read(script, command.folder, depth + 1) if script else [command]
        return commands

    def _read_list(self, level: int) -> None:
        """To the end of the line, or else to the bracket that closes the `$(` at that level."""
        if level > _DEEPEST_SUBSTITUTION:
            raise TooComplex
        words: list[str] = []
        command, brackets = Command(self._folder), 0
        while found := _TOKENS.match(self._line, self._at):
            self._at, (plain, redirection, operator) = found.end(), found.groups()
            words += plain.split()
            if redirection:
                # One that follows a block is given to the block's last command.
                follows_a_block = self._commands and words and words[-1] in _BLOCK_ENDS
                self._redirect(self._commands[-1] if follows_a_block else command, redirection, level)
                continue
            if operator is None:
                words.append(self._word(level))
                continue
            brackets += _BRACKETS.get(operator, 0)
            self._commands_left -= bool(words) or operator != "\n"
            if self._commands_left < 0:
                raise TooComplex
            # Only a pattern of `case` comes before a `)` that closes nothing.
            if (words or command.sink) and (brackets >= 0 or level):
                self._add(command, words or [":"])
                command = Command(self._folder)
            if operator == "\n" and self._heredocs:
                self._read_heredocs()
            if not operator or (level and brackets < 0):
                return
            command.joint = _JOINTS.get(operator, command.joint)
            words, brackets = ["}"] if operator == ")" else [], brackets if brackets > 0 else 0

    def _add(self, command: Command, words: list[str]) -> None:
        for at, word in enumerate(words):
            if word in ("cd", "pushd") and not words[-1].startswith("-") and at + 1 < len(words):
                self._folder = resolve(self._folder, words[-1])
                if not self._commands and self._at < len(self._line):
                    return  # many lines open with one, and it only says where the rest is done
            if "=" in word and _ASSIGNMENT.match(word):
                name, _, value = word.partition("=")
                self._variables[name] = f"${name}" if "$(" in value else value
            elif word in _NO_PROGRAMS:
                return
            elif word not in _KEYWORDS and not word.endswith("()"):
                self._commands.append(command.of(_unwrapped(words[at:])))
                return

    def _word(self, level: int) -> str:
        word, pieces = "", _PIECE
        while found := pieces.match(self._line, self._at):
            self._at, kind, text = found.end(), found.lastgroup, found[found.lastindex or 0]
            if kind is None:
                word += text
            elif kind == "quote":
                pieces = _QUOTED_PIECE if pieces is _PIECE else _PIECE
            elif kind == "variable":
                word += (value := self._variables.get(text.strip("{}"), found[0]))
                self._expansion_left -= len(value)
                if self._expansion_left < 0:
                    raise TooComplex
            elif kind == "inner":
                folder, known = self._folder, len(self._commands)
                self._read_list(level + 1)
                # The commands of a `$(` count only if they are all that an assignment does.
                if not (text == "$(" and pieces is _PIECE and _ASSIGNMENT.fullmatch(word)):
                    del self._commands[known:]
                self._folder, word = folder, word + self._line[found.start() : self._at]
            else:
                word += unescape(text, _QUOTED_ESCAPE) if kind == "quoted" else unescape(text)
        return word

    def _redirect(self, command: Command, operator: str, level: int) -> None:
        start, word = self._at, self._word(level)
        if operator == "<<<":
            command.stdin = word + "\n"
        elif operator in ("<<", "<<-"):
            self._heredocs.append((command, word, word != self._line[start : self._at], operator == "<<-"))
        elif operator == "<":
            command.source = resolve(command.folder, word)
        elif word and operator.removeprefix("1") in (">", ">>", "&>", "&>>", ">|"):
            command.sink, command.appends = resolve(command.folder, word), operator.endswith(">>")

    def _read_heredocs(self) -> None:
        for command, delimiter, is_quoted, drops_tabs in self._heredocs:
            text = self._text_until(delimiter, margin="\t" * drops_tabs)
            if drops_tabs:
                text = "\n".join(line.lstrip("\t") for line in text.split("\n"))
            command.stdin = text if is_quoted else unescape(text, _HEREDOC_ESCAPE)
        self._heredocs = []

    def _text_until(self, delimiter: str, margin: str) -> str:
        line, start = self._line, self._at
        while (found := line.find(delimiter, self._at)) >= 0 and self._at < len(line):
            first, self._at = line.rfind("\n", 0, found) + 1, line.find("\n", found) + 1 or len(line)
            if line[first : self._at].lstrip(margin).removesuffix("\n") == delimiter:
                return line[start:first]
        self._at = len(line)
        return line[start:]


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
