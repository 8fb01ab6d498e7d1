"""The tests, assertions, functions and branches in a piece of source code, which may be only a fragment."""

import re
import textwrap
from collections.abc import Container
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import TYPE_CHECKING

import msgspec

from ..patterns import regex
from .assertions import Assertion, assertions_in
from .branches import Branch, branches_in, table_rows
from .languages import Language
from .literals import calls_in, distinctive, is_constant, literals_in, names_in
from .syntax import Syntax

if TYPE_CHECKING:
    from tree_sitter import Node

_FUNCTION_SIGN = regex(r"\(|=>|lambda|def ")
_ASSIGNMENT = regex(r"\s*(?:\w{1,20} )?(\w{1,80}) :?= (?:await )?(?:\w{1,80}\.){0,4}(\w{1,80})\(")
_TOP_LEVEL = regex(r"\n\n(?=[^\s)\]}])")  # between two definitions
_LONGEST_LINE = 1000
_MOST_DECORATOR_LINES = 60

_ABSTRACT = regex(r"abstract|\bABC|Protocol|overload|\binterface\b|\btrait\b")
_UNFINISHED = regex(r"NotImplemented|todo!|unimplemented|not (?:yet )?implemented|UnsupportedOperation|TODO", re.I)
_IDLE_STATEMENT = regex(r"(?:let )?_ = |del |void |print\(|console\.\w+\(|log(?:ger|ging)?\.\w+\(")

_HOLDERS = {"class_definition", "class_declaration", "trait_item", "interface_declaration", "decorated_definition"}
_BODIES = ("block", "compound_statement", "body_statement", "arrow_expression_clause")
_GIVING_UP = ("raise", "throw", "panic", "todo", "unimpl")


class Test(msgspec.Struct, frozen=True, gc=False):
    name: str
    first: int  # rows, from 0: of its first decorator, its header and its last line
    row: int
    last: int
    text: str  # without comments
    header: str


class Function:
    def __init__(self, syntax: Syntax, node: "Node", body: "Node") -> None:
        self._syntax, self._node, self._body = syntax, node, body
        self.row, self.last = node.start_point[0], node.end_point[0]
        name = syntax.text(_name_of(node, is_anonymous=syntax.roles[node.type] == "lambda"))
        self.name = name.rpartition(".")[2].strip("'\"")
        self._matches: dict[re.Pattern[str], bool] = {}

    @cached_property
    def _code(self) -> str:
        return self._syntax.without_strings[self._body.start_byte : self._body.end_byte].decode(errors="replace")

    def has(self, pattern: re.Pattern[str]) -> bool:
        """In its body, outside comments and strings."""
        if pattern not in self._matches:
            self._matches[pattern] = pattern.search(self._code) is not None
        return self._matches[pattern]

    @cached_property
    def recurses(self) -> bool:
        return f"{self.name}(" in self._code

    @property
    def header(self) -> str:
        return self._syntax.head(self._node)

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        listed, only = self._node.child_by_field_name("parameters"), self._node.child_by_field_name("parameter")
        given = listed.named_children if listed else [only] if only else []
        names = [names_in(self._syntax.text(one.child_by_field_name("name") or one)[:80]) for one in given]
        return tuple(name[0] for name in names if name and name[0] not in ("self", "cls", "mut"))

    @cached_property
    def statements(self) -> tuple[tuple[int, str], ...]:
        """The row and text of each that is directly in its body."""
        parts = self._body.named_children if self._body.type.endswith(_BODIES) else [self._body]
        parts = parts[0].named_children if len(parts) == 1 and parts[0].type == "statement_list" else parts
        return tuple(
            (part.start_point[0], self._syntax.excerpt(part)) for part in parts if not self._syntax.is_comment(part)
        )

    @cached_property
    def abstract(self) -> bool:
        """Its header, its decorator or its class says so."""
        heads, holder = [self.header], self._node.parent
        for _ in range(3):
            if holder and holder.type in _HOLDERS:
                heads.append(self._syntax.head(holder))
            holder = holder.parent if holder else None
        return any(map(_ABSTRACT.search, heads))

    @cached_property
    def is_stub(self) -> bool:
        """It does nothing, or gives the same whatever it is given, or gives back its argument."""
        texts = [text for _, text in self.statements if not _IDLE_STATEMENT.match(text)]
        if len(texts) != 1:
            return not texts
        (text,) = texts
        if text.startswith(_GIVING_UP) and _UNFINISHED.search(text):
            return True
        if not is_constant(text) or " = " in text:
            return text.removeprefix("return ").strip("$;") in self.parameters
        return set(self.parameters).isdisjoint(names_in(text.partition("lambda")[0]))


def _name_of(node: "Node", *, is_anonymous: bool) -> "Node | None":
    """One that has no name goes by that of the variable or the key that holds it."""
    name = node.child_by_field_name("name")
    if name or not is_anonymous or not (holder := node.parent):
        return name
    return next(filter(None, map(holder.child_by_field_name, ("name", "key", "left"))), None)


class Code:
    def __init__(self, text: str, language: Language | None) -> None:
        self.language = language
        self.text = textwrap.dedent(text) if text.lstrip("\n")[:1].isspace() else text

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    def with_only(self, rows: Container[int]) -> "Code":
        """With blank lines for the definitions that do not begin at those rows."""
        parts = (text if row in rows else "\n" * text.count("\n") for row, text in definitions_in(self.text).items())
        return Code("\n\n".join(parts), self.language)

    @cached_property
    def _syntax(self) -> Syntax | None:
        language = self.language
        return Syntax(language.grammar, self.text, language.roles, language.costly) if language else None

    @cached_property
    def live(self) -> list[str]:
        """Its lines without comments and docstrings."""
        if not self._syntax:
            return ["" if line.lstrip().startswith(("#", ";", "//", "<!--")) else line for line in self.lines]
        return _lines_of(self._syntax.without_comments)

    @cached_property
    def bare(self) -> list[str]:
        """Its lines without comments, and with empty strings."""
        return _lines_of(self._syntax.without_strings) if self._syntax else self.lines

    @cached_property
    def tests(self) -> list[Test]:
        """Headers are found line by line, since a fragment often ends in the middle of a test."""
        if not self.language or not any(map(self.language.test_header.match, self.lines)):
            return []
        tests: list[Test] = []
        for row, found in enumerate(map(self.language.test_header.match, self.live)):
            if not found or not self.bare[row].strip():
                continue
            floor = tests[-1].last if tests and tests[-1].last < row else -1
            first, marker = self._first_decorator(row, floor, self.language.decorators), self.language.test_marker
            # A marker in a comment is a marker taken away, unless that is where the language puts it.
            marked = self.lines if "/**" in self.language.decorators else self.bare
            if marker is None or marker.search("\n".join(marked[first : row + 1])):
                name, last = found[found.lastindex or 1], self._last_line(row)
                text = "\n".join(self.live[first : last + 1])
                tests.append(Test(name, first, row, last, text, found.string.strip()))
        return tests

    def _first_decorator(self, row: int, floor: int, openings: tuple[str, ...]) -> int:
        first, depth = row, _indent(self.bare[row])
        for above in range(row - 1, max(floor, row - _MOST_DECORATOR_LINES), -1):
            line, written = self.bare[above], self.lines[above].lstrip()
            if written.startswith(openings):
                first = above
            elif not written or (line and _indent(line) <= depth and line.lstrip()[0] not in ")]}"):
                break
        return first

    def _last_line(self, row: int) -> int:
        last, depth = row, _indent(self.bare[row])
        for below in range(row + 1, len(self.bare)):
            line = self.bare[below]
            if line and _indent(line) <= depth and line.lstrip()[0] not in ")]}{\"'`":
                break
            if line and _indent(line) < depth and line.lstrip()[0] == "}":
                break
            last = below if line else last
        return last

    @cached_property
    def named_tests(self) -> dict[str, Test]:
        """The first of each name."""
        return {test.name: test for test in reversed(self.tests)}

    def is_for_tests(self, row: int) -> bool:
        """The row is in a test, or in the module of tests that ends a Rust file."""
        return bool(self.test_at(row)) or 0 <= self._tests_begin < row

    @cached_property
    def _tests_begin(self) -> int:
        return self.text.count("\n", 0, at) if (at := self.text.find("mod tests {")) >= 0 else -1

    def test_at(self, row: int) -> Test | None:
        return self._test_by_row.get(row)

    @cached_property
    def _test_by_row(self) -> dict[int, Test]:
        return {row: test for test in self.tests for row in range(test.first, test.last + 1)}

    @cached_property
    def assertions(self) -> list[Assertion]:
        return list(assertions_in(self._syntax, self.language)) if self._syntax and self.language else []

    def producers(self, assertion: Assertion) -> frozenset[str]:
        """The calls whose results the lines above keep in a variable that the assertion uses."""
        used = set(names_in(assertion.text))
        lines = [
            found for line in self.live[max(assertion.row - 5, 0) : assertion.row] if (found := _ASSIGNMENT.match(line))
        ]
        return frozenset(found[2] for found in lines if found[1] in used)

    @cached_property
    def functions(self) -> list[Function]:
        if not _FUNCTION_SIGN.search(self.text) or not (syntax := self._syntax):
            return []
        nodes = syntax.nodes("function", "lambda")
        return [Function(syntax, node, body) for node in nodes if (body := node.child_by_field_name("body"))]

    @cached_property
    def named_functions(self) -> dict[str, Function]:
        return {one.name: one for one in self.functions}

    def function_at(self, row: int) -> Function | None:
        """The innermost one that has a name."""
        return self._function_by_row.get(row)

    @cached_property
    def _function_by_row(self) -> dict[int, Function]:
        return {row: one for one in self.functions if one.name for row in range(one.row, one.last + 1)}

    @cached_property
    def has_data(self) -> bool:
        """It defines or imports something outside its functions."""
        outside = [line for row, line in enumerate(self.live) if row not in self._function_by_row]
        values = [line for line in outside if not line.startswith(("__", "'use ", '"use ', "import "))]
        is_reexport = any(
            line.startswith(("from ", "export *", "pub use", "pub mod")) or "require(" in line for line in outside
        )
        return bool(distinctive(literals_in("\n".join(values)))) or (is_reexport and not self.functions)

    @cached_property
    def branches(self) -> list[Branch]:
        return list(branches_in(self._syntax)) if self._syntax else []

    @cached_property
    def cases(self) -> list[tuple[int, frozenset[str]]]:
        """The row and literals of each line that is one case of a table-driven test."""
        found = [(row, literals_in(text)) for row, text in table_rows(self._syntax)] if self._syntax else []
        return [(row, literals) for row, literals in found if len(literals) > 1 and not calls_in(self.live[row])]


@lru_cache(maxsize=32)
def definitions_in(text: str) -> dict[int, str]:
    """Its top-level ones, by their first rows. Parsing is slow, so rules parse only those that matter."""
    parts = _TOP_LEVEL.split(text)
    return dict(zip(accumulate([part.count("\n") + 2 for part in parts], initial=0), parts, strict=False))


def _lines_of(source: bytes) -> list[str]:
    return [line.rstrip()[:_LONGEST_LINE] for line in source.decode(errors="replace").split("\n")]


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
