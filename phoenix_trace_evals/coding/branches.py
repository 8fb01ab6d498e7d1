"""Where a piece of source code tells one value from another: conditions, arms and tables."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

import msgspec

from ..patterns import regex
from .literals import is_constant, literals_in
from .syntax import Syntax

if TYPE_CHECKING:
    from tree_sitter import Node

_NAME = regex(r"""(?<![\w.'"$])\$?[A-Za-z_]\w*\b(?!['"(])""")
_ASSIGNED = regex(r"(\$?\b\w{1,60})(?:: [^=\n]{1,40})?(?: [-+*/|:]{0,2}= |\+\+|\.append|\[[^\n]{1,40}\] = )")
_SLOT = regex(r"\$?\w{1,60}\[([(\d][\d, ()]{0,80})\]")
_DEEPEST = 3


class Branch(msgspec.Struct, frozen=True, gc=False):
    """An `if`, an arm of a `match` or `switch`, or an entry of a table."""

    kind: str
    row: int
    condition: str
    result: str
    holder: int = 0  # shared by the arms of one match, and by the entries of one table
    is_in_a_loop: bool = False  # directly in a `while`


def branches_in(syntax: Syntax) -> Iterator[Branch]:
    """A name that is only ever given one value, or one comparison, is replaced by it."""
    values = {}
    for node in syntax.nodes("binding"):
        name, value = syntax.text(node.named_child(0)), syntax.excerpt(node.named_children[-1])
        if slot := _SLOT.fullmatch(name):
            yield Branch("entry", node.start_point[0], slot[1], value)
        elif ("==" in value or is_constant(value)) and literals_in(value):
            values[name] = value
    assigned = Counter(_ASSIGNED.findall(syntax.source.decode(errors="replace")) if values else ())
    values = {name: value for name, value in values.items() if assigned[name] == 1}

    def with_values(text: str) -> str:
        return _NAME.sub(lambda name: values.get(name[0], name[0]), text) if values else text

    for node in syntax.nodes("conditional", "arm", "entry", "row"):
        role, row = syntax.roles[node.type], node.start_point[0]
        parts = [part for part in node.named_children if not syntax.is_comment(part)]
        if len(parts) < 2 or (role == "row" and not _is_listed(syntax, node)):
            continue
        if role == "conditional":
            condition, result = map(with_values, _guard(syntax, node, parts))
            outer = node.parent and node.parent.parent
            yield Branch("if", row, condition, result, is_in_a_loop=bool(outer and outer.type.startswith("while")))
            continue
        texts = [with_values(syntax.excerpt(part)) for part in parts]
        if parts[0].type in ("property_identifier", "hash_key_symbol"):
            texts[0] = f'"{syntax.text(parts[0])}"'
        keys = len(parts) - 1 if role == "row" else 1  # a row has the inputs, and then the answer
        kind, holder = "arm" if role == "arm" else "entry", (node.parent or node).start_byte
        yield Branch(kind, row, ", ".join(texts[:keys]), "\n".join(texts[keys:]), holder)


def _guard(syntax: Syntax, node: "Node", parts: list["Node"]) -> tuple[str, str]:
    """A conditional's condition, with that of any `if` that holds nothing else, and what follows from it."""
    field = node.child_by_field_name
    # Python's `a if b else c` names none of its parts.
    condition = syntax.excerpt(field("condition") or parts[1])
    result = field("consequence") or field("body") or parts[0]
    otherwise = field("alternative") or (parts[2] if len(parts) > 2 else node.next_named_sibling)
    if node.type.startswith("unless"):
        result, otherwise = otherwise or node, result
    if otherwise and "!=" in condition and " == " not in condition:
        return condition.replace("!=", "=="), syntax.excerpt(otherwise).removeprefix("else").lstrip(": \n")
    for _ in range(_DEEPEST):
        block = node.parent
        outer = block.parent if block and block.named_child_count == 1 else None
        if not outer or outer.child_by_field_name("consequence") != block:
            break
        node, condition = outer, f"{syntax.excerpt(outer.child_by_field_name('condition') or outer)} and {condition}"
    return condition, syntax.excerpt(result)


def table_rows(syntax: Syntax) -> Iterator[tuple[int, str]]:
    """The row and text of each tuple, array or object that is an item of a list, and of each attribute's arguments."""
    for node in syntax.nodes("row", "record", "case"):
        if syntax.roles[node.type] == "case" or _is_listed(syntax, node):
            yield node.start_point[0], syntax.excerpt(node)


def _is_listed(syntax: Syntax, node: "Node") -> bool:
    parent = node.parent
    if parent and syntax.roles.get(parent.type) == "entry" and parent.named_child_count == 1:
        parent = parent.parent  # an item that has no key
    return parent is not None and syntax.roles.get(parent.type) in ("list", "row")
