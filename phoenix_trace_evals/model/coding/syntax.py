"""tree-sitter's parsers, each loaded when it is first needed."""

import threading
from collections.abc import Iterator
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Language, Node

_parsers = threading.local()  # a parser has state, so threads cannot share one


def parse(language: str, source: bytes) -> "Node":
    if (parser := getattr(_parsers, language, None)) is None:
        from tree_sitter import Parser

        setattr(_parsers, language, parser := Parser(_grammar(language)))
    return parser.parse(source).root_node


def _grammar(language: str) -> "Language":
    from tree_sitter import Language

    if language in ("typescript", "tsx"):
        return Language(getattr(import_module("tree_sitter_typescript"), f"language_{language}")())
    return Language(import_module(f"tree_sitter_{language}").language())


def text_of(node: "Node | None") -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def below(root: "Node") -> Iterator["Node"]:
    """The named nodes in source order. A trace's code can nest deeper than Python can recurse."""
    stack = [root]
    while stack:
        node = stack.pop()
        yield node
        stack.extend(reversed(node.named_children))
