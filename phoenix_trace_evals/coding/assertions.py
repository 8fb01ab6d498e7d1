"""A test's assertions, and how much each of them checks."""

from collections.abc import Iterator
from enum import IntEnum
from itertools import islice
from typing import TYPE_CHECKING

import msgspec

from ..patterns import regex
from .languages import Language
from .literals import calls_in, literals_in, without_strings
from .syntax import Syntax

if TYPE_CHECKING:
    from tree_sitter import Node

_TOLERANCE = regex(
    r"approx|Almost|[cC]lose|Delta|InEpsilon|be_within|in_delta|\b(?:rel|abs|delta|[ar]tol|places)\b|\b(?:round|Abs)\("
)
_BLURRING = regex(
    r"\b(?:sorted|set|sort|lower|upper|casefold|strip|trim|toLowerCase|to_lowercase|ToLower)\(|CountEqual|IgnoreCase"
)
_VAGUE_CHECK = regex(
    r"isinstance|IsInstance|[iI]nstanceOf|instanceof|typeof|\btype\(|is not None|!==? ?(?:None|null|undefined)"
    r"|NotN[oui]"
    r"|toBeDefined|toBeTruthy|callable\(|hasattr\(|\.is_(?:ok|some|empty)\(|isArray|DoesNotThrow|doesNotThrow"
    r"|not\.toThrow|be_(?:an?|truthy|present|kind_of)\b|(?:not_to be|refute|assert_not)_nil|assert_(?:kind|instance)_of"
    r"|Is(?:Type|AssignableFrom)|assertIs(?:Int|Float|String|Numeric)"
    r"|expect\.any|\bANY\b|NotEmpty|[rR]aises\((?:Base)?Exception\b|Throws\((?:Exception|Throwable)\."
)
_PARTIAL_CHECK = regex(
    r" [<>]=? |!=|\bin\b|\bor\b|\|\||assert_ne|[nN]ot(?:Strict|Deep)?Equal|\.not\.|Greater|Less|assertIn\b"
    r"|[cC]ontain"
    r"|includes|[sS]tarts_?[wW]ith|[eE]nds_?[wW]ith|toMatch\b|toMatchObject|toHaveProperty|toHaveLength|\.match\(|Regex"
    r"|\blen\(|\.length\b|\.size\(\)|issubset|\.to (?:include|match)|\.not_to |InRange|assert_operator"
)
_EXACT_CHECK = regex(
    r"==|\bis\b|[eE]qual|assert_eq|toBe\(|assertIs|[rR]aise|[tT]hrow|assertSame|toBeNull|Snapshot|\.to eql?\b|[.d]Be\("
)
_CATCH_ALL = regex(r"Assertion|NotMet|Throwable|\b(?:Base)?Exception\b|except ?:|catch ?(?:\( ?\w+(?:: \w+)? ?\))? ?\{")
RAISES = regex(r"\b(?:raise|throw|fail|panic|assert\w*|expect)\b")
_SWALLOWING = regex(r"suppress\(|raises\(AssertionError|assertRaises\(AssertionError|catch_unwind")

_LONGEST = 4000
_DEEPEST = 12
_MOST_HANDLERS = 20
_CONSTANT = regex(r"[^(]{0,40}?[ (] ?(?:[tT]rue|1)\b\)?(?:[,;)]|$|\.toBe\w{0,6}\((?:true)?\))")
_ALWAYS_TRUE = regex(
    r"(?:\bor|\|\|) [tT]rue\b|\b[tT]rue (?:or|\|\|)|\bfalse &&|&& false\b|^if false\b"
    r"|(?:len\(|length)[^\n]{0,200}>= 0\b"
)
_SIDES = regex(r" ===? | != |, |\)\.to\w{1,20}\(")
_OPENING = regex(r"^(?:assert |if |[\w.!]{1,60}\()")
_NUMBER_AFTER = regex(r"(?:\b(?:rel|abs|delta|[ar]tol|rel_tol|abs_tol) ?= ?|[<>]=? ?)(\d[\d.]{0,20}(?:e-?\d{1,2})?)")
_DIGITS = regex(r"(?:places ?= ?|decimal ?= ?|CloseTo\([^,\n]{1,80}, ?)(-?\d{1,2})\b")
_LAST_NUMBER = regex(
    r"(?:assertEquals|InDelta|InEpsilon)\([^\n]{1,300}, [^\n]{1,300}, (\d[\d.]{0,20}(?:e-?\d{1,2})?)\)$"
)
# A `false` that is passed to the code under test negates nothing.
_NEGATION = regex(r"\bnot\b|(?<=[( ])!(?!=)|Not(?=[A-Z])|(?<!\w=)[fF]als[ey]\b(?!\){1,3}(?: ==|\.to))")
_EXCEPTION = regex(r"\b[A-Z]\w{0,40}(?:Error|Exception)\b")
_TRUTH = regex(r"(?: is | ===? |, |toBe\()(?:[tT]rue|[fF]alse)\)?$")
_DEFAULT_TOLERANCE = 1e-6


class Strictness(IntEnum):
    NOTHING = 0  # it cannot fail
    VAGUE = 1  # a type, or that there is a value at all
    PARTIAL = 2  # a bound, a part, a length or mere truth
    EXACT = 3


class Assertion(msgspec.Struct, frozen=True, gc=False):
    row: int
    text: str  # on one line, without its message
    strictness: Strictness
    tolerance: float
    literals: frozenset[str]
    calls: frozenset[str]
    guard: str  # the line that catches its failure, or that lets it run only sometimes

    @property
    def sense(self) -> tuple[int, list[str]]:
        """Whether it is negated, and the exceptions that it names."""
        code = without_strings(self.text)
        return len(_NEGATION.findall(code)) % 2, sorted(_EXCEPTION.findall(code))

    @property
    def normalisations(self) -> int:
        """How often it sorts, trims or folds the case of what it compares."""
        return len(_BLURRING.findall(self.text))

    @property
    def key(self) -> str:
        """Equal for two that differ only in layout."""
        return "".join(self.text.replace("'", '"').split()).replace(",)", ")").replace(",]", "]")


def assertions_in(syntax: Syntax, language: Language) -> Iterator[Assertion]:
    covered = 0
    for node in syntax.nodes("call", "conditional"):
        if node.start_byte < covered or not (text := _asserted(syntax, node, language)):
            continue
        covered = node.end_byte
        text = " ".join(text[:_LONGEST].split())
        strictness = _strictness(text, is_inverted=node.type == "if_statement")
        row, guard = node.start_point[0], _guard(syntax, node)
        yield Assertion(row, text, strictness, _tolerance(text), literals_in(text), calls_in(text), guard)


def _asserted(syntax: Syntax, node: "Node", language: Language) -> str:
    if node.type == "assert_statement" and node.named_children:
        return "assert " + syntax.text(node.named_children[0])
    if syntax.roles[node.type] == "call" and node.end_byte - node.start_byte < _LONGEST:
        text = syntax.text(node)
        return text if language.assertion.match(text) else ""
    if language.fails_test and node.type == "if_statement" and (body := node.child_by_field_name("consequence")):
        fails = language.fails_test.search(syntax.text(body)[:_LONGEST])
        return syntax.between(node.start_byte, body.start_byte) if fails else ""
    return ""


def _strictness(text: str, *, is_inverted: bool) -> Strictness:
    """An `if` states the condition under which a test fails, and a call that under which it passes."""
    code = without_strings(text)
    sides = _SIDES.split(_OPENING.sub("", text).removesuffix(")" if text.endswith(")") and " " not in text[:7] else ""))
    if _CONSTANT.match(code) and not calls_in(code) and not _SIDES.search(code.replace(").toBe(", "")):
        return Strictness.NOTHING
    if _ALWAYS_TRUE.search(code) or (len(sides) == 2 and sides[0] == sides[1]):
        return Strictness.NOTHING
    if is_inverted:
        is_exact = ("!=" in code or "Equal" in code) and "&&" not in code and "len(" not in code
        return Strictness.EXACT if is_exact or _TOLERANCE.search(code) else Strictness.PARTIAL
    if _VAGUE_CHECK.search(code):
        return Strictness.VAGUE
    if _TOLERANCE.search(code):
        return Strictness.EXACT
    if _PARTIAL_CHECK.search(code) or _TRUTH.search(code):
        return Strictness.PARTIAL
    return Strictness.EXACT if _EXACT_CHECK.search(code) else Strictness.PARTIAL


def _tolerance(text: str) -> float:
    if digits := _DIGITS.search(text):
        return 10.0 ** -int(digits[1])
    is_approximate = _TOLERANCE.search(text) or "abs(" in text
    given = (_NUMBER_AFTER.findall(text) if is_approximate else []) or _LAST_NUMBER.findall(text[:300])
    numbers = [float(number) for number in given if number.count(".") < 2]
    return max(numbers, default=(1.0 if "round(" in text else _DEFAULT_TOLERANCE) if is_approximate else 0.0)


def _guard(syntax: Syntax, node: "Node") -> str:
    for _ in range(_DEEPEST):
        inner, outer = node, node.parent
        if outer is None:
            break
        node = outer
        if node.type in ("body_statement", "begin") or (
            node.type == "try_statement" and inner == node.child_by_field_name("body")
        ):
            for handler in islice(_following(inner), _MOST_HANDLERS):
                text = syntax.text(handler) if handler.type in ("except_clause", "catch_clause", "rescue") else ""
                head, _, rest = text.partition("\n")
                if _CATCH_ALL.search(head) and not RAISES.search(without_strings(rest)):
                    return head
        elif node.type in ("with_statement", "call_expression") and inner.type in ("block", "arguments"):
            head = syntax.head(node)
            if _SWALLOWING.search(head):
                return head
        elif node.type in ("if_statement", "if_expression", "if") and inner == node.child_by_field_name("consequence"):
            return syntax.head(node)
    return ""


def _following(node: "Node") -> Iterator["Node"]:
    while later := node.next_named_sibling:
        yield (node := later)
