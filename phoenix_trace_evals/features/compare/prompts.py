"""System prompts, told apart by their text but not by what was filled into a template."""

import re
from collections import defaultdict
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from rapidfuzz.distance import Indel

from ...patterns import regex
from ...privacy import redact
from .differences import MOST_PAIRS, stretches

UNKNOWN = -1
TOO_MANY = -2
MOST_TEMPLATES = 50

_SLOT = "…"
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_FILLED = regex(
    rf"""(?<![0-9A-Za-z])(?:
        (?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{{0,6}},?\ )?
        (?: \d{{4}}[-/年]\d\d?[-/月]\d\d?日? | \d\d?[/.]\d\d?[/.]\d{{4}}
          | {_MONTH}\ {_DAY},?\ \d{{4}} | {_DAY}\ {_MONTH},?\ \d{{4}} )
        (?:(?:T|,?\ |\ at\ )\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d|\ ?[AP]M)?)?
      | \d\d:\d\d:\d\d | [0-9a-fA-F]{{8}}(?:-[0-9a-fA-F]{{4}}){{3}}-[0-9a-fA-F]{{12}}
      | (?=[a-f]{{0,30}}\d)[0-9a-f]{{10,}}
    )""",
    re.VERBOSE,
)
_TOKEN = regex(r"\s*(?:\w+(?:[-.@'/]\w+)*|\S)")
_BETWEEN_SENTENCES = regex(r"(?<=[.!?])(?= [^\d\s])|(?<=。)")  # not within "Mar. 3"
_INTRODUCES = regex(
    r"(?:\b(?:name|user|username|customer|client|id|account|email|session|today|date)(?: is| ?[:=])"
    r"|\b(?:helping|assisting|serving|named|(?:talking|speaking|chatting) (?:to|with)))[\s\"'#]*$",
    re.IGNORECASE,
)
_LONGEST_FILL = 5
_LEAST_IN_COMMON = 0.5
# A place that holds so many different words is filled in, and not edited. Fewer will do if they look like names.
_FILLS = 5
_NAME_FILLS = 3


class _Edit(NamedTuple):
    start: int
    stop: int
    text: str


class Templates:
    """Prompts that differ in a few words share a form, which is the first of them. A variant is a form with edits."""

    def __init__(self) -> None:
        self._forms: list[list[str]] = []
        self._variants: dict[tuple[int, tuple[_Edit, ...]], int] = {}
        self._seen: dict[int, int] = {}  # by hash, so as not to keep every prompt
        self._reused: set[int] = set()  # the forms that a second prompt has had

    def add(self, prompt: str | None) -> int:
        """The number of the prompt's variant, for `versions`."""
        if prompt is None:
            return UNKNOWN
        if (key := hash(prompt)) not in self._seen:
            self._seen[key] = self._variant(list(chain.from_iterable(map(_words_in, prompt.strip().splitlines()))))
        return self._seen[key]

    def versions(self) -> list[str]:
        """Each variant's template, with `…` for what is filled in.

        Two names in one place may be an edit ("in French", "in German"), unless there are more than two prompts.
        """
        texts = self._versions(_NAME_FILLS)
        if len(set(texts)) > 2 and len(set(merged := self._versions(2))) == 2:
            return merged
        return texts

    def _variant(self, words: list[str]) -> int:
        is_full = len(self._forms) == MOST_TEMPLATES
        # Among so many forms, one that has not come again holds a retrieved passage, and is slow to compare with.
        for number in sorted(self._reused) if is_full else range(len(self._forms)):
            if (edits := _short_edits(self._forms[number], words)) is not None:
                self._reused.add(number)
                return self._variants.setdefault((number, edits), len(self._variants))
        if is_full:
            return TOO_MANY
        self._forms.append(words)
        return self._variants.setdefault((len(self._forms) - 1, ()), len(self._variants))

    def _versions(self, name_fills: int) -> list[str]:
        fills: defaultdict[tuple[int, int], set[str]] = defaultdict(set)
        for number, edits in self._variants:
            for edit in edits:
                for at in range(edit.start, edit.stop):
                    fills[number, at].add(edit.text)
        slots: list[set[int]] = [set() for _ in self._forms]
        for (number, at), texts in sorted(fills.items()):
            if _is_slot(self._forms[number], at, texts, name_fills, slots[number]):
                slots[number].add(at)
        written: dict[tuple[int, tuple[_Edit, ...]], str] = {}
        versions = []
        for number, edits in self._variants:
            kept = tuple(edit for edit in edits if not slots[number].issuperset(range(edit.start, edit.stop)))
            if (number, kept) not in written:
                written[number, kept] = _written(self._forms[number], slots[number], kept)
            versions.append(written[number, kept])
        return versions


@lru_cache(maxsize=4096)
def _words_in(line: str) -> list[str]:
    """A line's words, each with the space before it. Most lines recur in every run, as do most sentences."""
    sentences = _BETWEEN_SENTENCES.split("\n" + redact(line.rstrip()))
    return list(chain.from_iterable(map(_words_in_sentence, sentences)))


@lru_cache(maxsize=4096)
def _words_in_sentence(sentence: str) -> list[str]:
    return _TOKEN.findall(_FILLED.sub(_SLOT, sentence))


def _short_edits(form: list[str], words: list[str]) -> tuple[_Edit, ...] | None:
    """The edits that turn the form into these words. None unless each only replaces a few words."""
    is_short = len(form) * len(words) <= MOST_PAIRS
    if is_short and not Indel.normalized_similarity(form, words, score_cutoff=_LEAST_IN_COMMON):
        return None
    edits: list[_Edit] = []
    for is_equal, old, new in stretches(form, words):
        if is_equal:
            continue
        start, stop, fill = old.start, old.stop, words[new]
        if (start == stop or not fill) and start and all(map(_is_name, [form[start - 1], *form[old], *fill])):
            start, fill = start - 1, [form[start - 1], *fill]  # a longer or shorter name that begins alike
        if not (0 < stop - start <= _LONGEST_FILL and 0 < len(fill) <= _LONGEST_FILL):
            return None
        if stop - start == len(fill):  # word by word, so that an edit next to a name is not taken for part of it
            edits += [_Edit(at, at + 1, word) for at, word in enumerate(fill, start)]
        else:
            edits.append(_Edit(start, stop, "".join(fill)))
    return tuple(edits)


def _is_slot(form: list[str], at: int, fills: set[str], name_fills: int, slots: set[int]) -> bool:
    """The word at that place is filled in for each run, and is no edit of the prompt."""
    texts = {form[at], *fills}
    before = "".join(form[max(at - 4, 0) : at])
    are_names = all(map(_is_name, texts))
    opens_sentence = not before or before.endswith((".", "!", "?", "-", "*")) or "\n" in form[at]
    if len(texts) >= _FILLS or _INTRODUCES.search(before) or (are_names and at - 1 in slots):
        return True
    return are_names and not opens_sentence and len(texts) >= name_fills


def _is_name(word: str) -> bool:
    """It looks like a name, an id or an email address."""
    word = word.strip()
    return (word[:1].isupper() and not word.isupper()) or "@" in word or bool(re.search(r"[^\W\d][-_]?\d{3}", word))


def _written(form: list[str], slots: set[int], edits: tuple[_Edit, ...]) -> str:
    words = list(form)
    for at in slots:
        words[at] = "" if at - 1 in slots else form[at].removesuffix(form[at].lstrip()) + _SLOT
    for edit in edits:
        words[edit.start : edit.stop] = [edit.text] + [""] * (edit.stop - edit.start - 1)
    return "".join(words).strip()
