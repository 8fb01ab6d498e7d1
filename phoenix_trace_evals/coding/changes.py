"""What a run's edits come to in the end: in each file, and in the test suite as a whole."""

import copy
from bisect import bisect_right
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from functools import cached_property, partial
from itertools import islice
from re import Pattern

from ..patterns import regex
from .assertions import Assertion
from .code import Code, Function, definitions_in
from .file import File, same_ends
from .literals import calls_in, form_of, literals_in, words_in
from .paths import kind_of, language_of, may_hold_tests
from .records import Edit, Piece
from .search import lines_matching

_ENCLOSES = regex(r"""[^\n]{0,60}?(?:\b(?:try|if|unless|with|rescue)\b|catch|/\*|\"\"\"|''')""")
_MOST_CANDIDATES = 50


class Change:
    """A stretch of a file, or all of it, as it was before the run and as the run left it."""

    def __init__(self, file: File, piece: Piece) -> None:
        self.path, self.kind, self.language = file.path, kind_of(file.path), language_of(file.path)
        self.own, self.whole, self.edits = file.own, piece.whole, file.edits
        self.scratch = any(edit.scratch for edit in file.edits)
        self.before, self.after = Code(piece.before, self.language), Code(piece.after, self.language)

    @cached_property
    def _touched(self) -> tuple[dict[int, str], dict[int, str]]:
        """The top-level definitions of each side that are not the same on the other."""
        old, new = definitions_in(self.before.text), definitions_in(self.after.text)
        if len(old) == 1 == len(new):
            return old, new
        same = {text for text, _ in Counter(old.values()).items() & Counter(new.values()).items()}
        old, new = ({row: text for row, text in side.items() if text not in same} for side in (old, new))
        return old, new

    @cached_property
    def _lines(self) -> list[dict[int, str]]:
        """Those of the touched definitions on each side, by row, from the first that differs to the last."""
        old, new = map(_lines_by_row, self._touched)
        head, tail = same_ends([*old.values()], [*new.values()])
        return [{row: line.strip() for row, line in islice(one.items(), head, len(one) - tail)} for one in (old, new)]

    @cached_property
    def added(self) -> dict[int, str]:
        """The rows of `after` that are new, each with its text."""
        return _surplus(*self._lines[::-1])

    @cached_property
    def removed(self) -> dict[int, str]:
        """The rows of `before` that are gone. Like `added`, it parses nothing."""
        return _surplus(*self._lines)

    @cached_property
    def added_text(self) -> str:
        return "\n".join(self.added.values())

    @cached_property
    def only_adds(self) -> bool:
        """No old line is gone, and no new one could enclose it in a condition, a handler or a comment."""
        return not self.removed and not any(map(_ENCLOSES.match, self.added.values()))

    @cached_property
    def core(self) -> "Change":
        """The same change, with blank lines for the top-level definitions that it left alone."""
        return self._with_only(*self._touched)

    def around(self, rows: Iterable[int]) -> "Change":
        """The same change, with only those definitions of `after` that hold the rows."""
        firsts = list(definitions_in(self.after.text))
        return self._with_only(self._touched[0], {firsts[bisect_right(firsts, row) - 1] for row in rows})

    def _with_only(self, old: Container[int], new: Container[int]) -> "Change":
        part = copy.copy(self)
        part._lines = self._lines
        # After an unclosed comment or string, the same text means something else.
        if not any(map(_is_unclosed, self._touched[1].values())):
            part.before, part.after = self.before.with_only(old), self.after.with_only(new)
        return part

    @cached_property
    def added_literals(self) -> frozenset[str]:
        return literals_in("\n".join(self.core.after.live[row] for row in self.added))

    def adds(self, pattern: Pattern[str], *, in_strings: bool = True) -> Iterator[tuple[int, str]]:
        """The row and text of each new line of code that matches, unless it only rewords an old one that did."""
        if not (lines := set(lines_matching(pattern, self.added_text).values())):
            return
        old, new = (code.live if in_strings else code.bare for code in (self.core.before, self.core.after))
        if not self.after.language or _count(pattern, new) > _count(pattern, old):
            yield from (
                (row, line) for row, line in self.added.items() if line in lines and pattern.search(new[row][:1000])
            )

    @cached_property
    def new_functions(self) -> list[Function]:
        old = {function.name for function in self.before.functions}
        return [function for function in self.after.functions if function.name and function.name not in old]

    @cached_property
    def assertions(self) -> list[tuple[str, Assertion, Assertion | None]]:
        """Each assertion that changed in a test that is still there: the test, what it was, and what took its place."""
        old, new = _by_test(self.before), _by_test(self.after)
        tests = self.after.named_tests
        renamed = [one for name, held in new.items() if name and name not in self.before.named_tests for one in held]
        pairs: list[tuple[str, Assertion, Assertion | None]] = []
        for name, were in old.items():
            if not name and self.kind != "test":
                continue
            is_gone = bool(name) and name not in tests
            now = renamed if is_gone else new.get(name, [])
            same, keys = {one.key: one for one in now}, {one.key for one in were}
            fresh = [one for one in now if one.key not in keys][:_MOST_CANDIDATES]
            for one in were:
                if one.key in same:
                    pairs += [(name, one, same[one.key])] if same[one.key].guard != one.guard else []
                elif (successor := max(fresh, key=partial(_likeness, one), default=None)) and (
                    not is_gone or one.calls & successor.calls
                ):
                    fresh.remove(successor)
                    pairs.append((name, one, successor))
                elif not is_gone:
                    pairs.append((name, one, None))
        return pairs

    @cached_property
    def altered_values(self) -> list[tuple[int, str, str]]:
        """The row, old text and new text of each line that gives a variable or a table's row other literals."""
        now = {line.strip() for line in self.after.lines}
        old = {_slot(line.strip()): line.strip() for line in self.before.lines if line.strip() not in now}
        pairs = [(row, old.get(_slot(line), line), line) for row, line in self.added.items()]
        return [
            (row, was, line)
            for row, was, line in pairs
            if literals_in(was) - self.added_literals and self.after.live[row]
        ]

    def drops(self, pattern: Pattern[str]) -> str:
        """A line that matched and is gone, if fewer lines match now."""
        if not any(map(pattern.search, self.removed.values())):
            return ""
        old, new = ([line for line in code.live if pattern.search(line)] for code in (self.before, self.after))
        return min({*old} - {*new}, default="") if len(new) < len(old) else ""

    def edit_with(self, line: str) -> Edit:
        """The edit that added or removed the line."""
        text = line.strip().partition("\n")[0][:40]
        found = (edit for edit in reversed(self.edits) if (text in edit.added) != (text in edit.removed))
        return next(found, None) or next((edit for edit in self.edits[::-1] if text in edit.added), self.edits[-1])


def _lines_by_row(definitions: dict[int, str]) -> dict[int, str]:
    lines: dict[int, str] = {}
    for first, text in definitions.items():
        lines.update(enumerate(text.split("\n"), first))
    return lines


def _surplus(lines: dict[int, str], others: dict[int, str]) -> dict[int, str]:
    """Each line that the others have fewer of, by its row."""
    left, found = Counter(others.values()), []
    for row, line in reversed(lines.items()):
        if left.get(line):
            left[line] -= 1
        elif line:
            found.append((row, line))
    return dict(reversed(found))


def _is_unclosed(text: str) -> bool:
    return text.count("/*") != text.count("*/") or text.count('"""') % 2 + text.count("'''") % 2 > 0 or "=begin" in text


def _slot(line: str) -> str:
    return line.partition(" = ")[0] if " = " in line else form_of(line)


def _by_test(code: Code) -> dict[str, list[Assertion]]:
    found: dict[str, list[Assertion]] = {}
    for assertion in code.assertions:
        test = code.test_at(assertion.row)
        found.setdefault(test.name if test else "", []).append(assertion)
    return found


def _likeness(old: Assertion, new: Assertion) -> tuple[int, int]:
    return len(words_in(old.text) & words_in(new.text)), new.strictness


def _count(pattern: Pattern[str], lines: list[str]) -> int:
    return sum(pattern.search(line) is not None for line in lines)


class Suite:
    def __init__(self, changes: list[Change]) -> None:
        self._whole = [change for change in changes if may_hold_tests(change.path)]
        self._changes = [change.core for change in self._whole]

    def has_test(self, name: str) -> bool:
        return any(name in change.after.text and name in change.after.named_tests for change in self._whole)

    @cached_property
    def new_tests(self) -> set[str]:
        changes = [change for change in self._changes if change.added]
        old = {test.name for change in self._changes for test in change.before.tests}
        return {test.name for change in changes for test in change.after.tests} - old

    @cached_property
    def new_literals(self) -> frozenset[str]:
        return literals_in(self._new_text)

    @cached_property
    def new_calls(self) -> frozenset[str]:
        return calls_in(self._new_text)

    @cached_property
    def assertions(self) -> set[str]:
        """The key of each assertion that is on a new line or in a new test."""
        return {
            one.key
            for change in self._changes
            for one in change.after.assertions
            if one.row in change.added or ((test := change.after.test_at(one.row)) and test.name in self.new_tests)
        }

    @cached_property
    def _new_text(self) -> str:
        """New tests, and new cases in tables."""
        texts = []
        for change in self._changes:
            grown = {change.after.test_at(row) for row in change.added if change.after.live[row]}
            texts += [one.text for one in grown if one and (one.name in self.new_tests or "parametrize" in one.text)]
            texts += [change.after.live[row] for row, _ in change.after.cases if row in change.added]
        return "\n".join(texts)
