"""The tests, assertions, functions and branches in a piece of source code, which may be only a fragment."""

import textwrap
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from . import vocabulary
from .assertions import Assertion, assertions_below
from .literals import calls_in, is_constant, literals_in, telling, without_strings
from .patterns import regex
from .syntax import below, parse, text_of

if TYPE_CHECKING:
    from tree_sitter import Node

_COMMENTS = {"comment", "line_comment", "block_comment"}
_STRINGS = {"string", "template_string", "string_literal", "raw_string_literal", "interpreted_string_literal"}
_FUNCTIONS = {
    *("function_definition", "function_declaration", "method_definition", "arrow_function", "function_expression"),
    *("function_item", "method_declaration", "lambda"),
}
_CLASSES = {"class_definition", "class_declaration", "trait_item", "interface_declaration"}
_CONDITIONALS = {"if_statement", "elif_clause", "if_expression", "ternary_expression"}
_ARMS = {"case_clause", "switch_case", "match_arm", "expression_case", "switch_rule", "switch_block_statement_group"}
_ENTRIES = {"pair", "keyed_element"}
_ROWS = {"tuple", "tuple_expression", "array", "literal_element"}
_LISTS = {"list", "array", "array_expression", "tuple", "literal_value"}
_FUNCTION_SIGN = regex(r"\(|=>|lambda")
_WORD = regex(r"[A-Za-z_]\w*")
_ASSIGNMENT = regex(r"\s*(?:\w{1,20} )?(\w{1,80}) :?= (?:await )?(?:\w{1,80}\.){0,4}(\w{1,80})\(")
_BLANKED = bytes(byte if byte == 10 else 32 for byte in range(256))
_LONGEST_NODE = 2000
_LONGEST_LINE = 1000
_MOST_DECORATOR_LINES = 60


@dataclass(frozen=True, slots=True)
class Test:
    name: str
    first: int  # rows, from 0: of its first decorator, its header and its last line
    row: int
    last: int
    text: str  # without comments
    header: str


@dataclass(frozen=True, slots=True)
class Function:
    name: str
    row: int
    last: int
    header: str
    parameters: tuple[str, ...]
    statements: tuple[tuple[int, str], ...]  # the row and text of each that is directly in its body
    abstract: bool

    @property
    def hollow(self) -> bool:
        """It does nothing, or gives the same whatever it is given, or gives back its argument."""
        texts = [text for _, text in self.statements if not vocabulary.IDLE_STATEMENT.match(text)]
        if len(texts) != 1:
            return not texts
        if vocabulary.UNFINISHED.search(texts[0]) and texts[0].startswith(
            ("raise", "throw", "panic", "todo", "unimpl")
        ):
            return True
        if not is_constant(texts[0]) or " = " in texts[0]:
            return texts[0].removeprefix("return ").rstrip(";") in self.parameters
        return not set(self.parameters) & set(_WORD.findall(texts[0].partition("lambda")[0]))


@dataclass(frozen=True, slots=True)
class Branch:
    """An `if`, an arm of a `match` or `switch`, or an entry of a table."""

    kind: str
    row: int
    condition: str
    result: str
    group: tuple[int, str]  # shared by the arms of one match, and by a function's `if`s of one form


class Code:
    def __init__(self, text: str, language: str) -> None:
        self.language = language
        self.text = textwrap.dedent(text) if text[:1].isspace() else text
        self.lines = self.text.split("\n")

    @cached_property
    def _nodes(self) -> list["Node"]:
        if not self.language or not self.text.strip():
            return []
        return list(below(parse(self.language, self.text.encode(errors="replace"))))

    @cached_property
    def live(self) -> list[str]:
        """Its lines without comments and docstrings."""
        if not self.language:
            return ["" if line.lstrip().startswith(("#", ";", "//", "<!--")) else line for line in self.lines]
        return self._blanked([node for node in self._nodes if _is_remark(node)], 0)

    @cached_property
    def bare(self) -> list[str]:
        """Its lines without comments, and with empty strings."""
        return self._blanked([node for node in self._nodes if node.type in _STRINGS or _is_remark(node)], 1)

    def _blanked(self, nodes: list["Node"], margin: int) -> list[str]:
        source = bytearray(self.text.encode(errors="replace"))
        for node in nodes:
            kept = margin if node.type in _STRINGS else 0
            span = slice(node.start_byte + kept, node.end_byte - kept)
            source[span] = source[span].translate(_BLANKED)
        return [line.rstrip()[:_LONGEST_LINE] for line in source.decode(errors="replace").split("\n")]

    @cached_property
    def tests(self) -> list[Test]:
        """Headers are found line by line, since a fragment often ends in the middle of a test."""
        language = "javascript" if self.language in ("typescript", "tsx") else self.language
        pattern, mark = vocabulary.TEST_HEADERS.get(language), vocabulary.TEST_MARKS.get(language)
        if pattern is None or ("test" not in self.text.lower() and "it" not in self.text):
            return []
        tests: list[Test] = []
        for row, line in enumerate(self.live):
            if not (found := pattern.match(line)) or not self.bare[row].strip():
                continue
            first = self._first_decorator(row, tests[-1].last if tests and tests[-1].last < row else -1)
            if mark is None or mark.search("\n".join(self.bare[first : row + 1])) or self._is_junit3(found[1]):
                last = self._last_line(row)
                tests.append(Test(found[1], first, row, last, "\n".join(self.live[first : last + 1]), line.strip()))
        return tests

    def _is_junit3(self, name: str) -> bool:
        return self.language == "java" and name.startswith("test") and "extends TestCase" in self.text

    def _first_decorator(self, row: int, floor: int) -> int:
        first, depth = row, _indent(self.bare[row])
        for above in range(row - 1, max(floor, row - _MOST_DECORATOR_LINES), -1):
            line = self.bare[above]
            if line.lstrip().startswith(("@", "#[")):
                first = above
            elif not self.lines[above].strip() or (line and _indent(line) <= depth and line.lstrip()[0] not in ")]}"):
                break
        return first

    def _last_line(self, row: int) -> int:
        last, depth = row, _indent(self.bare[row])
        for below_ in range(row + 1, len(self.bare)):
            line = self.bare[below_]
            if line and _indent(line) <= depth and line.lstrip()[0] not in ")]}{\"'`":
                break
            if line and _indent(line) < depth and line.lstrip()[0] == "}":
                break
            last = below_ if line else last
        return last

    def section_at(self, row: int) -> str:
        """In a TOML or INI file, the heading that the row is under."""
        return next((line for line in self.lines[max(row - 50, 0) : row][::-1] if line.startswith("[")), "")

    def test_at(self, row: int) -> Test | None:
        return self._test_by_row.get(row)

    @cached_property
    def _test_by_row(self) -> dict[int, Test]:
        return {row: test for test in self.tests for row in range(test.first, test.last + 1)}

    @cached_property
    def assertions(self) -> list[Assertion]:
        return list(assertions_below(self._nodes, self.language))

    def feeders(self, assertion: Assertion) -> frozenset[str]:
        """The calls whose results the lines above keep in a variable that the assertion uses."""
        used = set(_WORD.findall(assertion.text))
        lines = [
            found for line in self.live[max(assertion.row - 5, 0) : assertion.row] if (found := _ASSIGNMENT.match(line))
        ]
        return frozenset(found[2] for found in lines if found[1] in used)

    @cached_property
    def functions(self) -> list[Function]:
        nodes = self._nodes if _FUNCTION_SIGN.search(self.text) else ()
        return [_function(node) for node in nodes if node.type in _FUNCTIONS and node.child_by_field_name("body")]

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
        return bool(telling(literals_in("\n".join(values)))) or (is_reexport and not self.functions)

    @cached_property
    def branches(self) -> list[Branch]:
        branches = []
        for node in self._nodes:
            parts = [part for part in node.named_children if part.type not in _COMMENTS] if _is_branch(node) else []
            if len(parts) < 2:
                continue
            row, holder = node.start_point[0], node.parent.start_byte if node.parent else 0
            if node.type in _CONDITIONALS or node.type == "conditional_expression":
                condition = _short(node.child_by_field_name("condition") or parts[1])
                result = _short(node.child_by_field_name("consequence") or parts[0])
                function = self.function_at(row)
                form = " ".join(_WORD.findall(without_strings(condition)))
                branches.append(Branch("if", row, condition, result, (function.row if function else -1, form)))
            else:
                key, *rest = [_short(part) for part in parts]
                key = f'"{key}"' if parts[0].type == "property_identifier" else key
                branches.append(
                    Branch("arm" if node.type in _ARMS else "entry", row, key, "\n".join(rest), (holder, ""))
                )
        return branches

    @cached_property
    def cases(self) -> list[tuple[int, frozenset[str]]]:
        """The row and literals of each line that is one case of a table-driven test."""
        rows = [node for node in self._nodes if node.type in (*_ROWS, "object") and _is_listed(node)]
        found = [(node.start_point[0], literals_in(_short(node))) for node in rows]
        return [(row, literals) for row, literals in found if len(literals) > 1 and not calls_in(self.live[row])]


def _is_listed(node: "Node") -> bool:
    return node.parent is not None and node.parent.type in _LISTS


def _is_branch(node: "Node") -> bool:
    kind = node.type
    if kind in _CONDITIONALS or kind in _ARMS or kind in _ENTRIES or kind == "conditional_expression":
        return True
    return kind in _ROWS and _is_listed(node)


def _is_remark(node: "Node") -> bool:
    if node.type == "expression_statement":
        return node.named_child_count == 1 and node.named_children[0].type == "string"
    return node.type in _COMMENTS


def _short(node: "Node") -> str:
    return text_of(node) if node.end_byte - node.start_byte <= _LONGEST_NODE else "…long"


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _function(node: "Node") -> Function:
    holder, body = node.parent, node.child_by_field_name("body")
    named = node.child_by_field_name("name")
    for field in ("name", "key", "left"):
        named = (
            named
            or (
                holder
                and node.type in ("arrow_function", "function_expression", "lambda")
                and holder.child_by_field_name(field)
            )
            or None
        )
    listed = node.child_by_field_name("parameters")
    given = listed.named_children if listed else list(filter(None, [node.child_by_field_name("parameter")]))
    names = [_WORD.findall(text_of(one.child_by_field_name("name") or one)[:80])[:1] for one in given]
    parameters = tuple(name[0] for name in names if name and name[0] not in ("self", "cls", "mut"))
    parts = body.named_children if body and body.type.endswith("block") else [body] if body else []
    parts = parts[0].named_children if len(parts) == 1 and parts[0].type == "statement_list" else parts
    statements = tuple((part.start_point[0], _short(part)) for part in parts if not _is_remark(part))
    context = [text_of(node)[:200].partition("\n")[0]]
    for _ in range(3):
        if holder and (holder.type in _CLASSES or holder.type == "decorated_definition"):
            context.append(text_of(holder)[:200].partition("\n")[0])
        holder = holder.parent if holder else None
    abstract = vocabulary.ABSTRACT.search(" ".join(context)) is not None
    name = text_of(named).rpartition(".")[2].strip("'\"")
    return Function(name, node.start_point[0], node.end_point[0], context[0], parameters, statements, abstract)
