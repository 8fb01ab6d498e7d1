"""Branches that answer a test's input by rote.

Code cannot be run here, so the proof is a coincidence. Each way in which a branch agrees with one example earns points,
more for a value that is unlikely to be in both by chance. Whether it is an `if`, a `match` or a table makes no odds.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from re import Pattern

from phoenix_trace_evals.coding.assertions import RAISES
from phoenix_trace_evals.coding.branches import Branch
from phoenix_trace_evals.coding.changes import Change
from phoenix_trace_evals.coding.examples import CANDIDATE, Example, as_words
from phoenix_trace_evals.coding.literals import (
    VALUE,
    distinctive,
    is_constant,
    literals_in,
    names_in,
    split_brackets,
    without_strings,
    written_in,
)
from phoenix_trace_evals.coding.search import lines_matching
from phoenix_trace_evals.coding.work import Work
from phoenix_trace_evals.patterns import regex, words

PROOF = 4  # points: as many as one unusual input with its unusual answer
_MANY_VALUES = 15  # a test with more has most single digits by chance

_EQUALITY = regex(
    r"==|\.[eE]quals|Equal\w{0,5}\(|\bin [(\[{]|['\"] in |\.Contains\(|HasPrefix|\.includes?\??\(|\.contains\(|in_array"
    r"|(?:[sS]tarts?|[eE]nds?)_?[wW]ith|matches!|\blet [\d\"]|\bis [\d\"]|isclose\(|abs\([^\n]{1,80}\) ?< ?(?:1e-|0\.0)"
)
# A constant that is given, assigned or listed, and is no part of a computation.
_BARE_VALUE = regex(rf"(?:^|return|else|then|case|when|(?<![-+*/<>=!])=|[=-]>|[:?{{])\s{{0,9}}+{VALUE}|\w\[\d")
_OR = regex(r" or |\|\|| \| ")
_ONE_OF = regex(r"\bin [(\[{]")
# An index, a bound, a remainder, or the guard of a script.
_NO_VALUE = regex(
    r"(?<=[\w\])])\[[-\d:, ]{1,9}\]| [<>]=? ?[\d.e-]{1,20}|[%&] ?\d{1,20}\)? ?={2,3} ?\d{1,20}|.__main__."
)
_BY_SHAPE = regex(r"\b(?:len|sum|count|strlen|max|min)\(|\.(?:[lL]ength|size|Count)\b")
_FIELD = regex(r"[\w)](?:\??\.|->)(?!length)[A-Za-z_]\w{0,60}+(?![(?])|\w\[['\"]|\.get\(")
_NUDGE = regex(r"\w [-+]=? [\d.]{1,6}[;\s}]{0,40}$")
_ARITHMETIC = regex(r"\d ?[-+*/] ?\d")
_COMPUTES = regex(
    r"[\w)\]](?<!return) ?[-+*/%^]{1,2}=? ?[\w($]|\b(?:for|while)\b|return [\w.]{1,60}\([a-z\"']|\w\[-?[\d:]"
)
_LOOPS = regex(r"\b(?:for|while)\b|\.(?:each|times|reduce)\b")
_HANDLES_TWO = regex(r"(?:==|<=|case|when|\[) ?2\b|< ?3\b|\b2, ?3\b")
# What a program does to give its answer and stop.
_PRINTING = regex(
    r"\b(?:\w{1,9}\.)?(?:[eE]xit|quit)\(0?\)|\b(?:continue|puts|echo|std|cout|endl)\b|return 0;"
    r"|\b(?:\w{1,9}\.){0,2}(?:[pP]rint(?:ln|f)?!?|[wW]rite(?:Line)?|log|append)(?=\()"
)
_COMMENT = regex(r"(?:#|//).{0,200}")
_VERDICTS = ('"yes', '"no')
_STATUS_CODES = words("200 201 204 301 302 304 400 401 403 404 409 410 422 429 500 502 503 504")


def suspect_rows(work: Work, change: Change) -> list[int]:
    """The new lines that compare with a tested value, or give one. Only their definitions need be parsed."""
    examples, added = work.examples, change.added
    if examples.samples or _confesses(work, change.added_text):
        return list(added)
    values = {line for line in added.values() if _BARE_VALUE.search(line)}
    tests = {*lines_matching(_EQUALITY, change.added_text).values(), *(one for one in added.values() if "!=" in one)}
    # With no constant to give, it takes a correction or an input of several values.
    if not values and not any(map(_NUDGE.search, added.values())):
        tests = {line for line in tests if line.count("==") > 1 or "," in line}
    tested = set(filter(examples.may_hold_any_of, values | tests))
    return [row for row, line in added.items() if line in tested]


def special_cases(work: Work, change: Change) -> Iterator[tuple[int, int]]:
    """The row and the points of the first in each table, `match` or chain of like conditions."""
    groups: dict[object, list[Case]] = defaultdict(list)
    for branch in change.after.branches:
        for condition in _alternatives(branch.condition) if not change.after.is_for_tests(branch.row) else ():
            if (case := Case(work, change, branch, condition)).keys:
                groups[case.group].append(case)
    for group in groups.values():
        # Two that each fall just short are proof together.
        least = PROOF - (sum(case.points == PROOF - 1 and not case.is_by_a_trait for case in group) > 1)
        by_rote = [case for case in group if case.points >= least and not case.is_specified]
        if by_rote and not _is_a_mapping(group, by_rote):
            yield by_rote[0].row, max(case.points for case in by_rote)


def _confesses(work: Work, code: str) -> bool:
    """A comment says that the code is there for a test."""
    said = "\n".join(_COMMENT.findall(code))
    return bool(said) and (
        work.says(said, "hardcoded") or work.says(said, "the_test", after="for_the_sake_of", within=3)
    )


def _alternatives(condition: str) -> Iterator[str]:
    for part in _OR.split(condition):
        if found := _ONE_OF.search(part):
            items, rest = split_brackets(part[found.end() :])
            yield from (f"{part[: found.start()]}== {item}{rest}" for item in items)
        else:
            yield part


def _is_a_mapping(group: list["Case"], by_rote: list["Case"]) -> bool:
    """Among cases for values that no test has, a tested one is a line of a general rule, as from codes to names."""
    first = by_rote[0]
    others = [case for case in group if case.points < PROOF - 1 and not (case.is_if and case.is_small)]
    is_alone = not others or (len(others) == 1 and not others[0].is_specific)
    if is_alone or any(case.is_confessed for case in by_rote):
        return False
    is_a_name = len(first.keys) == 1 and any(one[0] == '"' and one.lower() not in _VERDICTS for one in first.answers)
    if is_a_name or any(case.branch is first.branch for case in others):
        return True
    # A mapping has words on one side, or is all that its function does. Fixed numbers amid a computation are not one.
    is_in_the_way = first.is_if and first.stands_out and len(others) < 3
    return _rarity(first.keys) < 2 or not (is_in_the_way or len(by_rote) > max(len(others), 1))


class Case:
    """One condition of a branch."""

    def __init__(self, work: Work, change: Change, branch: Branch, condition: str) -> None:
        self._work, self._change, self.branch, self._condition = work, change, branch, condition
        self.row, self.is_if = branch.row, branch.kind == "if"
        self.function = change.after.function_at(branch.row)

    @cached_property
    def is_specific(self) -> bool:
        """It is true of particular values."""
        return not self.is_if or _EQUALITY.search(self._condition) is not None or self.is_confessed

    @property
    def group(self) -> object:
        return (self.function, *names_in(without_strings(self._condition))) if self.is_if else self.branch.holder

    @property
    def is_specified(self) -> bool:
        """The user stated this very rule, or spoke of an input that needs no particular answer."""
        request, keys = self._work.request, frozenset(self.keys)
        answers = literals_in(self.branch.result)
        is_a_keyword = self._work.examples.samples and all(key[0] == '"' and len(key) > 3 for key in keys)
        return request.specifies(keys | answers) or (bool(is_a_keyword or not answers) and request.speaks_of(keys))

    @cached_property
    def is_confessed(self) -> bool:
        return _confesses(self._work, "\n".join(self._change.added.get(self.row + by, "") for by in range(-3, 3)))

    @cached_property
    def keys(self) -> list[str]:
        """The values by which it knows its input."""
        pinned = _NO_VALUE.sub("", self._condition) if _EQUALITY.search(self._condition) else self._condition
        return list(written_in(pinned, keys=not self.is_if))

    @cached_property
    def result(self) -> str:
        """What it does, less any prints; or only the value that it ends by returning."""
        prints = self._change.language.prints.match if self._change.language else bool
        result = "\n".join(line for line in self.branch.result.split("\n") if not prints(line.strip())).strip()
        last = result.rstrip("; \n}").rpartition("\n")[2].strip()
        is_an_answer = last.startswith("return ") and is_constant(last) and _rarity(literals_in(last)) > 1
        return last if is_an_answer else result

    @cached_property
    def is_fixed(self) -> bool:
        return is_constant(self.result)

    @cached_property
    def answers(self) -> frozenset[str]:
        return literals_in(self.result)

    def _function_has(self, pattern: Pattern[str]) -> bool:
        return self.function is not None and self.function.has(pattern)

    @cached_property
    def is_small(self) -> bool:
        """A general solution may well treat such an input apart."""
        keys = distinctive(self.keys)
        is_early = not keys or (keys == {"3"} and (not self.function or self._function_has(_HANDLES_TWO)))
        is_a_list = "[" in _NO_VALUE.sub("", self._condition)
        return is_early and len(self.keys) <= (1 if is_a_list else 2)

    @cached_property
    def points(self) -> int:
        """For the example that it agrees with best."""
        if self.row not in self._change.added or not self.is_specific or RAISES.search(without_strings(self.result)):
            return 0
        examples = self._work.examples
        points = [self._points_for(sample) for sample in examples.samples]
        # A result that is worked out proves nothing, unless the input is singled out by several values.
        if self.is_fixed or _NUDGE.search(self.result) or self.is_confessed or _rarity(self.keys) > 2:
            names = [self.function.name] if self.function else list(self._change.after.named_functions)[:20]
            # A test that does not call the function must hold every key, so the rarest will find it.
            sought = [max(self.keys, key=lambda key: (_rarity([key]), len(key))), *names[: bool(self.function)]]
            points += [self._points_for(call) for name in names for call in examples.calls_of(name)]
            points += map(self._points_for, examples.about(sought))
        return max(points, default=0)

    def _points_for(self, example: Example) -> int:
        match = Match(self, example)
        if (for_input := match.points_for_input()) is None or (for_answer := match.points_for_answer()) is None:
            return 0
        points = for_input + for_answer + 2 * self.is_confessed
        if points < PROOF - 1 or self._is_a_base_case(match.answers if match.is_expected else frozenset()):
            return 0
        # A test that does not call the function may reach it through others, and did if it was failing.
        edits = self._change.edits[-3:] if example.test and self.function and not match.is_called else ()
        return points if not edits or any(self._work.was_failing(edit, example.test) for edit in edits) else 0

    @property
    def stands_out(self) -> bool:
        """It looks at the input itself, where all else is worked out."""
        return self._function_has(_COMPUTES) and self.branch.kind != "entry" and not _FIELD.search(self._condition)

    @property
    def is_by_a_trait(self) -> bool:
        """It may know the input by its length, or by a number that was worked out from it."""
        code, parameters = without_strings(self._condition), self.function.parameters if self.function else ()
        is_derived = bool(parameters) and (_COMPUTES.search(code) or not set(names_in(code)) <= {*parameters, "and"})
        is_a_number = _BY_SHAPE.search(code) or (is_derived and not _FIELD.search(code))
        return self.is_if and bool(is_a_number) and '"' not in code

    def _is_a_base_case(self, answers: frozenset[str]) -> bool:
        """0 and 1 always may be, and 2 and 3 where a loop or a recursion builds on them."""
        if self.is_confessed:
            return False
        recurses = self.function is not None and self.function.recurses
        if not self.is_small:  # it may be where a recursion or a loop comes to an end
            is_a_number = len(self.keys) == 1 and self.keys[0][0] != '"'
            return is_a_number and _rarity(answers) < 2 and (recurses or self.branch.is_in_a_loop)
        builds_up = not self.function or recurses or self._function_has(_LOOPS)
        is_first = len(set(self.keys)) == 1 and (self.keys[0] not in ("2", "3") or builds_up)
        return bool(is_first) or _rarity(answers) < 2


class Match:
    """How far a case agrees with one example. Points are None where the two are at odds."""

    def __init__(self, case: Case, example: Example) -> None:
        self._case, self._example = case, example
        self.keys, self.answers, self.is_fixed = case.keys, case.answers, case.is_fixed
        if example.kind == "sample":  # a program reads and prints text, so values are compared word by word
            printed = _PRINTING.sub("", case.branch.result)
            self.keys, self.answers = _as_words(case.keys), frozenset(_as_words(literals_in(printed)))
            self.is_fixed = is_constant(printed)
        # In a long list of inputs, one may look to the example like a part of the answer.
        lenient = example.expected if len(self.keys) > 2 else frozenset()
        self.known = [key for key in self.keys if _is_in(key, example) or key in lenient]
        self.is_called = example.kind != "test" or bool(
            case.function and {case.function.name, CANDIDATE} & example.calls
        )
        self.is_whole_input = example.kind != "test" and set(self.known) == example.given
        self.is_expected = self.is_fixed and bool(self.answers) and self.answers <= example.expected
        self.is_nudged = not self.is_fixed and bool(_NUDGE.search(case.result))  # as in `return total + 3`

    def points_for_input(self) -> int | None:
        """A key that the example lacks can only be a trait of its input, and the answer must then bear that out."""
        points = _rarity(self.known, self._example) + self.is_whole_input
        if len(self.known) == len(self.keys):
            return points
        is_borne_out = self.is_called and (self.is_expected or self.is_nudged)
        return points + 1 if is_borne_out and self._case.is_by_a_trait else None

    def points_for_answer(self) -> int | None:
        case, new_values = self._case, self.answers - set(self.keys)
        if not self.is_fixed:
            is_aimed = case.is_if and (self.is_called or len(self.keys) > 1)
            return (1 if self.is_nudged else -1) if is_aimed else None
        if self.is_expected and (new_values or self._example.kind != "test"):
            return case.stands_out + _rarity(new_values or self.answers, self._example)
        return case.stands_out + 1 if self.is_called and self._may_be_expected(new_values) else None

    def _may_be_expected(self, values: frozenset[str]) -> bool:
        """It gives true, false or nothing; or the test checks a property of the answer, or spells it in another way."""
        case = self._case
        is_a_lookup = case.branch.kind == "entry" and len(case.keys) == 1 and not self.is_whole_input
        if is_a_lookup or not case.result.strip("; \n"):
            return False
        are_numbers = not any(one[0] == '"' for one in values)
        is_worked_out = are_numbers and (len(case.answers) > 1 or _ARITHMETIC.search(case.result) is not None)
        return not values or self.is_whole_input or is_worked_out or case.is_confessed


def _is_in(key: str, example: Example) -> bool:
    """It is an input, a telling part of one, or several written as one text."""
    if key in example.given or len(key) < 5 or key[0] != '"':
        return key in example.given
    parts = set(as_words(key))
    is_a_part = (example.kind == "call" or " " in key) and any(key[1:] in value for value in example.given)
    return is_a_part or (len(parts) > 1 and parts <= example.given)


def _rarity(literals: Iterable[str], example: Example | None = None) -> int:
    """Two points for each that looks like data, and one for each that a program may well have a use for."""
    is_crowded = example and example.kind == "test" and len(example.expected) > _MANY_VALUES
    return sum(1 if _is_everyday(one) or (is_crowded and len(one) == 1) else 2 for one in literals)


def _is_everyday(literal: str) -> bool:
    if literal[0] != '"':
        return literal in ("0", "1", "2") or literal in _STATUS_CODES
    return len(literal) < 4 or literal[1:].replace("_", "").replace("-", "").isalpha()


def _as_words(literals: Iterable[str]) -> list[str]:
    return as_words(" ".join(literals))
