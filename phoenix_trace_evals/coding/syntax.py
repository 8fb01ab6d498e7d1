"""Shell and source code as tree-sitter parses it, within limits on the work that hostile text can cause."""

import threading
from collections import defaultdict
from functools import cached_property
from importlib import import_module
from re import Pattern
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

# Why a run is unchecked
TOO_COMPLEX = "a command or a file is too complex to parse"
UNKNOWN_LANGUAGE = "a test was edited in a programming language that is not parsed: review that edit yourself"
UNFOLLOWED_EDIT = "a failing test was edited in a way that the trace does not show: review that edit yourself"
UNPARSED = (TOO_COMPLEX, UNKNOWN_LANGUAGE, UNFOLLOWED_EDIT)

_CHUNK = 1024
_SPARE_READS, _BYTES_A_READ = 20_000, 8
_DEEPEST = 500
_LONGEST_HEAD = 200
_LONGEST_EXCERPT = 2000
_BLANKED = bytes(byte if byte == 10 else 32 for byte in range(256))
_parsers = threading.local()  # a parser has state, so threads cannot share one


class TooComplex(Exception):
    """The command or the code is past a limit that only generated or hostile text reaches."""


class Syntax:
    """`roles` gives the part that each kind of node plays. For `grammar` and `costly`, see `Language`."""

    def __init__(
        self, grammar: str, text: str, roles: dict[str, str], costly: tuple[tuple[Pattern[str], int], ...] = ()
    ) -> None:
        if any(len(text) > most and len(pattern.findall(text)) > most for pattern, most in costly):
            raise TooComplex
        self.source, self.roles = text.encode(errors="replace"), roles
        self.root = _parse(_parser(grammar), self.source)

    def nodes(self, *roles: str) -> list["Node"]:
        """Those that play any of the roles, in source order."""
        found = [node for role in roles for node in self._by_role[role]]
        return sorted(found, key=lambda node: node.start_byte) if len(roles) > 1 else found

    @cached_property
    def _by_role(self) -> dict[str, list["Node"]]:
        by_role: dict[str, list[Node]] = defaultdict(list)
        roles, levels = self.roles, [iter([self.root])]
        while levels:
            if len(levels) > _DEEPEST:
                raise TooComplex
            for node in levels[-1]:
                if role := roles.get(node.type):
                    role = "comment" if role == "statement" and self.is_comment(node) else role
                    by_role[role].append(node)
                if node.named_child_count and role not in ("string", "comment"):
                    levels.append(iter(node.named_children))
                    break
            else:
                levels.pop()
        return by_role

    def is_comment(self, node: "Node") -> bool:
        """A docstring is one too."""
        role = self.roles.get(node.type)
        if role == "statement":
            return node.named_child_count == 1 and node.named_children[0].type == "string"
        return role == "comment"

    @cached_property
    def without_comments(self) -> bytes:
        return self._blanked(self.source, "comment", 0)

    @cached_property
    def without_strings(self) -> bytes:
        """Without comments too. A string keeps its quotation marks."""
        return self._blanked(self.without_comments, "string", 1)

    def _blanked(self, source: bytes, role: str, kept: int) -> bytes:
        blanked = bytearray(source)
        for node in self.nodes(role):
            span = slice(node.start_byte + kept, node.end_byte - kept)
            blanked[span] = blanked[span].translate(_BLANKED)
        return bytes(blanked)

    def text(self, node: "Node | None") -> str:
        return self.between(node.start_byte, node.end_byte) if node else ""

    def between(self, start: int, end: int) -> str:
        return self.source[start:end].decode(errors="replace")

    def head(self, node: "Node") -> str:
        """The start of its first line."""
        return self.between(node.start_byte, min(node.end_byte, node.start_byte + _LONGEST_HEAD)).partition("\n")[0]

    def excerpt(self, node: "Node") -> str:
        """Its text without comments, or a word that no rule takes for a constant if that is long."""
        if node.end_byte - node.start_byte > _LONGEST_EXCERPT:
            return "…long"
        return self.without_comments[node.start_byte : node.end_byte].decode(errors="replace").strip()


def _parse(parser: "Parser", source: bytes) -> "Node":
    """Reads are counted, since on text such as thousands of `)` a grammar goes over the rest for each token."""
    if len(source) <= _CHUNK:
        return parser.parse(source).root_node
    reads_left = _SPARE_READS + len(source) // _BYTES_A_READ

    def read(start: int, _: object) -> bytes:
        nonlocal reads_left
        reads_left -= 1
        return source[start : start + _CHUNK] if reads_left > 0 else b""

    root = parser.parse(read).root_node
    if reads_left <= 0:
        raise TooComplex
    return root


def _parser(grammar: str) -> "Parser":
    if (parser := getattr(_parsers, grammar, None)) is None:
        from tree_sitter import Language, Parser

        package, _, function = grammar.partition(".")
        setattr(_parsers, grammar, parser := Parser(Language(getattr(import_module(package), function)())))
    return parser
