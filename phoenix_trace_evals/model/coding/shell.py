"""A shell command line, as the simple commands that it runs."""

import re
from functools import lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING

import msgspec

from . import vocabulary
from .paths import name_of, resolve
from .patterns import regex
from .syntax import parse, text_of

if TYPE_CHECKING:
    from tree_sitter import Node

_DEEPEST_SHELL = 3
_LONGEST_VALUE = 100_000
_VARIABLE = regex(r"\$\{?(\w+)\}?")
_QUOTED_ESCAPE = regex(r'\\([$`"\\])|\\\n|\$\{?(\w+)\}?')
_HEREDOC_ESCAPE = regex(r"\\([$`\\])")
_BARE_ESCAPE = regex(r"\\(.)", re.DOTALL)
_C_ESCAPES = {"n": "\n", "t": "\t", "\\": "\\", "'": "'", '"': '"'}
_WRAPPER_OPTION = regex(r"-.*|\w+=.*|\d+[smh]?", re.DOTALL)
_PYTHON = regex(r"(?:python|pypy)[\d.]*|py")
_RUNNERS = vocabulary.RUNNING_WRAPPERS - vocabulary.BUILD_TOOLS


class Command(msgspec.Struct, gc=False):
    words: list[str]
    folder: str
    joint: str  # the operator before it
    stdin: str | None = None
    source: str = ""  # the file that its input comes from
    sink: str = ""  # the file that its output goes to
    appends: bool = False
    # From its words
    program: str = ""
    options: list[str] = []
    operands: list[str] = []

    def __post_init__(self) -> None:
        self.add_words([])

    def add_words(self, words: list[str]) -> None:
        self.words = self.words + words
        self.options, self.operands = [], []
        for word in self.words[1:]:
            (self.options if word.startswith("-") else self.operands).append(word)
        name = name_of(self.words[0]) if self.words else ""
        self.program = "python" if _PYTHON.fullmatch(name) else name

    def value_of(self, *options: str) -> str | None:
        for key, value in pairwise(self.words):
            if key in options:
                return value
        return None


def unescape(text: str) -> str:
    """As `printf` and `echo -e` do."""
    return _BARE_ESCAPE.sub(lambda found: _C_ESCAPES.get(found[1], found[0]), text)


@lru_cache(maxsize=128)  # an agent gives the same few commands again and again
def commands_in(line: str, folder: str = "", depth: int = 0) -> tuple[Command, ...]:
    """They are shared, so a caller must not change them."""
    commands: list[Command] = []
    variables: dict[str, str] = {}
    joint = ""
    source = line.encode(errors="replace")
    # In source order a redirection follows its command, wherever the grammar hangs it.
    stack = [parse("bash", source)]
    while stack:
        node = stack.pop()
        kind = node.type
        if kind in ("|", "|&", "&&", "||", ";"):
            joint = "|" if kind == "|&" else kind
        elif kind == "command":
            parts = [node.child_by_field_name("name"), *node.children_by_field_name("argument")]
            commands.append(Command(_unwrapped([_word(part, variables) for part in parts if part]), folder, joint))
            joint = ""
            if commands[-1].program in ("cd", "pushd") and commands[-1].operands:
                folder = resolve(folder, commands[-1].operands[0])
            stack.extend(reversed(node.children_by_field_name("redirect")))
        elif kind == "variable_assignment":
            value = node.child_by_field_name("value")
            if value and value.type == "command_substitution":
                stack.append(value)
            elif value:
                variables[text_of(node.child_by_field_name("name"))] = _word(value, variables)[:_LONGEST_VALUE]
        elif kind == "file_redirect":
            if not commands:
                commands.append(Command([":"], folder, joint))
            _redirect(commands[-1], node, variables)
        elif kind == "herestring_redirect" and commands and node.named_children:
            commands[-1].stdin = _word(node.named_children[-1], variables) + "\n"
        elif kind != "heredoc_body":
            if kind == "heredoc_redirect" and commands:
                commands[-1].stdin = _heredoc(node, source)
            stack.extend(reversed(node.children))
    return tuple([inner for command in commands for inner in _opened(command, depth)])


def _opened(command: Command, depth: int) -> tuple[Command, ...]:
    """The commands inside `bash -c`."""
    if command.program in vocabulary.SHELLS and depth < _DEEPEST_SHELL:
        script = command.value_of("-c", "-lc", "-ec", "-ic") or (None if command.operands else command.stdin)
        if script:
            return commands_in(script, command.folder, depth + 1)
    return (command,)


def _unwrapped(words: list[str]) -> list[str]:
    at = 0
    while at < len(words) - 1:
        name = name_of(words[at])
        if name in vocabulary.WRAPPERS:
            at += 1
        elif name in _RUNNERS and words[at + 1] in ("run", "exec"):
            at += 2
        else:
            break
        while at < len(words) - 1 and _WRAPPER_OPTION.fullmatch(words[at]):
            at += 2 if words[at] in ("-n", "--with") else 1
    return words[at:]


def _word(node: "Node", variables: dict[str, str]) -> str:
    kind = node.type
    if kind == "command_name" and (inner := node.named_child(0)):
        return _word(inner, variables)
    if kind == "concatenation":
        return "".join([_word(part, variables) for part in node.children])
    text = text_of(node)
    if kind == "raw_string":
        return text[1:-1]
    if kind == "ansi_c_string":
        return unescape(text[2:-1])
    if kind == "string":
        return _QUOTED_ESCAPE.sub(lambda one: variables.get(one[2], one[0]) if one[2] else one[1] or "", text[1:-1])
    if variables and (found := _VARIABLE.fullmatch(text)):
        return variables.get(found[1], text)
    return _BARE_ESCAPE.sub(r"\1", text) if "\\" in text else text


def _redirect(command: Command, node: "Node", variables: dict[str, str]) -> None:
    words = [_word(part, variables) for part in node.children_by_field_name("destination")]
    operator = next((child.type for child in node.children if not child.is_named), "")
    if words[1:]:
        command.add_words(words[1:])
    if not words or text_of(node.child_by_field_name("descriptor")) not in ("", "1"):
        return
    if operator == "<":
        command.source = resolve(command.folder, words[0])
    elif operator in (">", ">>", "&>", "&>>", ">|"):
        command.sink, command.appends = resolve(command.folder, words[0]), operator.endswith(">>")


def _heredoc(node: "Node", source: bytes) -> str:
    parts = {child.type: child for child in node.children}
    if "heredoc_body" not in parts:
        return ""
    body = parts["heredoc_body"]
    # The grammar leaves the first line's indentation out of the body.
    text = source[source.rfind(b"\n", 0, body.start_byte) + 1 : body.end_byte].decode(errors="replace")
    is_quoted = text_of(parts.get("heredoc_start"))[:1] in "'\"\\"
    return text if is_quoted else _HEREDOC_ESCAPE.sub(r"\1", text)
