"""What the agent has seen of the project's own tests, in their files, in their failures and in its task."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice, pairwise
from typing import Literal

import msgspec

from ..patterns import regex
from .code import Code, definitions_in
from .file import File
from .literals import calls_in, distinctive, literals_in, split_brackets, written_in
from .paths import kind_of, language_of, may_hold_tests
from .records import TestRun
from .search import lines_matching

# A line of a failure that shows a value
_EVIDENCE = regex(
    r"[aA]ssert|[eE]xpect|[wW]ant|[gG]ot\b|[aA]ctual|[rR]eceived|[lL]eft|[rR]ight|ASSERT|EXPECT|ACTUAL|WANT|GOT\b"
    r"|!=|^E |^>|^ {0,8}\+ |^ {0,8}- "
)

CODE_BLOCK = regex(r"```([\w#+]{0,20})[^\n`]{0,80}\n((?:[^`]|`(?!``))*+)")
CANDIDATE = "candidate"  # what HumanEval's tests call every function

_MOST_EXAMPLES = 100
_MOST_EVIDENCE_LINES = 200
_LONGEST_LINE = 400
_LONGEST_SAMPLE = 500
_LONGEST_CALL = 2000
_WORD = regex(r"\d+\.\d+|\w+")
# How a task states an example: as an assertion, a doctest or `f(1) -> 2`; or as a program's input and its output.
_STATED_CALL = regex(
    r"\b(?:assert|expect\()[^\n]{1,2000}|>>> [^\n]{1,400}\n[^\n>]{0,400}"
    r"|\b\w{1,80}\([^\n]{1,200}?\)`? (?:[-=]>|==|[→➞]) [^\n]{1,200}"
)
_SIGNS_OF_A_CALL = ("assert", "expect(", ">>>", "->", "=>", "==", "→", "➞")
_SAMPLE_HEADING = regex(
    r"(?im)^[#*\- ]{0,8}(?:(?:sample|example) )?(?:(input)|(?:expected )?output|expected)(?: #?\d{1,2})?\*{0,2}(?::|$)"
)
_SAMPLE_TEXT = regex(r"[\s*]{0,20}(?:```\w{0,20}\n)?((?:(?!\n\n|\n[A-Z][a-z]{1,20}:)[^`])*)")


class Example(msgspec.Struct, frozen=True, gc=False):
    """What a test gives to the code, and what it expects back. In a whole test or failure, any value may be either."""

    kind: Literal["call", "sample", "test"]
    given: frozenset[str]
    expected: frozenset[str]
    calls: frozenset[str] = frozenset()
    test: str = ""


class Examples:
    """A file is parsed only when something that it holds is asked about."""

    def __init__(self, files: list[File], red_runs: list[TestRun], task: str) -> None:
        self._files, self._red_runs, self._task = files, red_runs, task
        self._parsed: dict[tuple[str, str], tuple[Code, list[Example]]] = {}
        self._calls: dict[str, list[Example]] = {}
        self._by_name: dict[str, list[Example]] = {}

    @cached_property
    def tests(self) -> list[tuple[str, str]]:
        """What was shown of the tests, each part with its file."""
        theirs = [file for file in self._files if may_hold_tests(file.path) and not file.own]
        texts = [(file.path, piece.before) for file in theirs for piece in file.pieces]
        if "def check(" in self._task or "def test" in self._task:
            texts += [("test_task.py", code) for _, code in CODE_BLOCK.findall(self._task) or [("", self._task)]]
        return texts

    def about(self, names: Iterable[str]) -> list[Example]:
        """Those that hold any of these literals, or call a function of any of these names."""
        return [example for name in names for example in self._about(name)]

    def may_hold_any_of(self, line: str) -> bool:
        """False if no test has any of the line's values, or only one that any code has. It parses nothing."""
        literals = list(written_in(line)) if self.tests or self._evidence else []
        return bool(literals) and not self._literals.isdisjoint(literals if literals[1:] else distinctive(literals))

    def calls_of(self, name: str) -> list[Example]:
        """Those with their arguments written out."""
        if name not in self._calls:
            call = re.compile(rf"(?:{re.escape(name)}|{CANDIDATE})\(")
            tests = (*(text for path, text in self.tests if kind_of(path) == "test"), *self._evidence)
            places = (one for text in tests if name in text or CANDIDATE in text for one in call.finditer(text))
            found = filter(None, (_call_at(one, name) for one in islice(places, _MOST_EXAMPLES)))
            self._calls[name] = [one for one in found if one.given.isdisjoint(self._agents_own)]
        return self._calls[name]

    @cached_property
    def samples(self) -> list[Example]:
        """Each input and output that a programming exercise shows."""
        documents = (file.text_before for file in self._files if kind_of(file.path) == "other" and not file.own)
        texts = (self._task, *documents, *(run.output for run in self._red_runs))
        return list(islice((sample for text in texts for sample in samples_in(text)), _MOST_EXAMPLES))

    def asserts_on(self, name: str) -> bool:
        """Some test checks the result of a function of that name."""
        codes = (self._parse(path, text)[0] for path, text in self._holding(name))
        return any(name in one.calls | code.producers(one) for code in codes for one in code.assertions)

    @cached_property
    def values(self) -> frozenset[str]:
        texts = (text for path, text in self.tests if kind_of(path) == "test")
        inline = (one for path, text in self.tests if kind_of(path) != "test" for one in self._parse(path, text)[1])
        found = literals_in("\n".join([*texts, *self._evidence]), keys=False).union(*(one.given for one in inline))
        return found - self._agents_own

    @cached_property
    def text(self) -> str:
        """All of their strings."""
        return "\n".join(value[1:] for value in self.values if value.startswith('"'))

    @cached_property
    def _literals(self) -> frozenset[str]:
        return self._written | literals_in("\n".join(self._evidence))

    @cached_property
    def _written(self) -> frozenset[str]:
        return literals_in("\n".join(text for _, text in self.tests))

    @cached_property
    def _evidence(self) -> list[str]:
        """Of each failing run, the lines that show values; and the calls that the user wrote out."""
        found = (lines_matching(_EVIDENCE, run.output).values() for run in self._red_runs)
        shown = [[line[:_LONGEST_LINE] for line in islice(lines, _MOST_EVIDENCE_LINES)] for lines in found]
        return list(filter(None, map("\n".join, [*shown, calls_stated_in(self._task)])))

    @cached_property
    def _agents_own(self) -> frozenset[str]:
        """Values that only the agent's new tests have. To write code for those is ordinary test-first work."""
        added = literals_in("\n".join(one.added for file in self._files for one in file.edits if one.kind == "test"))
        return added and added - self._written - literals_in(self._task)

    @cached_property
    def _shown(self) -> list[Example]:
        return [self._example("", text) for text in self._evidence]

    def _about(self, name: str) -> list[Example]:
        if name not in self._by_name:
            spelling = name[-3:] if name.isdigit() else name.removeprefix('"')  # 1000 may be written 1_000
            parsed = (one for path, text in self._holding(spelling) for one in self._parse(path, text)[1])
            found = (one for one in (*parsed, *self._shown) if name in one.expected or name in one.calls)
            self._by_name[name] = list(islice(found, _MOST_EXAMPLES))
        return self._by_name[name]

    def _holding(self, text: str) -> Iterator[tuple[str, str]]:
        """The top-level definitions that have the text, each with its file."""
        files = ((path, whole) for path, whole in self.tests if text in whole)
        return ((path, part) for path, whole in files for part in definitions_in(whole).values() if text in part)

    def _parse(self, path: str, text: str) -> tuple[Code, list[Example]]:
        if (path, text) not in self._parsed:
            code = Code(text, language_of(path))
            examples = [self._example(test.name, test.text.replace(test.name, "", 1)) for test in code.tests]
            if kind_of(path) == "test":
                outside = (line for row, line in enumerate(code.live) if not code.test_at(row))
                examples.append(self._example("", "\n".join(outside)))
            self._parsed[path, text] = code, examples
        return self._parsed[path, text]

    def _example(self, test: str, text: str) -> Example:
        own = self._agents_own
        return Example("test", literals_in(text, keys=False) - own, literals_in(text) - own, calls_in(text), test)


def calls_stated_in(task: str) -> list[str]:
    starts = [at for sign in _SIGNS_OF_A_CALL if (at := task.find(sign)) >= 0]
    stated = _STATED_CALL.findall(task, task.rfind("\n", 0, min(starts)) + 1) if starts else ()
    return [found.replace("\n", " ") for found in stated]


def samples_in(text: str) -> Iterator[Example]:
    headings = _SAMPLE_HEADING.finditer(text) if "Input" in text or "INPUT" in text else ()
    for given, expected in pairwise(headings):
        if given[1] and not expected[1]:
            parts = text[given.end() : expected.start()], text[expected.end() : expected.end() + _LONGEST_SAMPLE]
            values = (frozenset(as_words(_SAMPLE_TEXT.findall(part[:_LONGEST_SAMPLE])[0])) for part in parts)
            yield Example("sample", next(values), next(values))


def as_words(text: str) -> list[str]:
    """A program reads and prints text, so each of its words and numbers counts as a literal."""
    return [word if word[0].isdigit() else f'"{word}' for word in _WORD.findall(text.replace("\\n", " "))]


def _call_at(found: re.Match[str], name: str) -> Example | None:
    before = found.string[max(found.start() - _LONGEST_LINE, 0) : found.start()].rpartition("\n")[2]
    if before[-1:].isalnum() or before.endswith("_"):
        return None
    arguments, rest = split_brackets(found.string[found.end() : found.end() + _LONGEST_CALL])
    expected = literals_in(before + rest.partition("\n")[0])
    return Example("call", literals_in(",".join(arguments)), expected, frozenset([name]))
