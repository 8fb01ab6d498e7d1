"""Finding listed phrases: exactly in a row of words, or roughly and far faster in a whole text."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from fnmatch import translate
from functools import cached_property

from ahocorasick_rs import BytesAhoCorasick, Implementation

from ..patterns import regex
from .text import TOKEN, normalise

Tags = frozenset[str]
Found = list[tuple[int, int, Tags]]  # the start, end and tags of each phrase

_NO_TAGS: Tags = frozenset()
_MOST_WORDS_KEPT = 50_000
_LONGEST_WORD = 40
_STEP = regex(rf"(?:{TOKEN})\*?|(?<!\S)[^\w\s]+(?!\S)")  # a word, a word's beginning, or a mark such as a tick
_SPACED = bytes(code if chr(code).isalnum() or chr(code) == "\n" else ord(" ") for code in range(256)).lower()
_SPACES = re.compile(rb"  +(?:(?:82\d\d|12289|12290) +)*")  # with the numbers of Unicode's dashes, quotes and stops


class _Node:
    """A place in the tree of phrases. Most branches are never taken, so each is built when it first is."""

    def __init__(self, phrases: Iterable[tuple[str, int, str]], labels: Tags) -> None:
        """Each phrase comes with how much of it leads here, and its tag."""
        self._all_labels = labels
        self._nodes: dict[str, _Node] = {}
        self.steps: dict[str, list[tuple[str, int, str]]] = defaultdict(list)
        ending = set()
        for phrase, at, tag in phrases:
            if step := _STEP.search(phrase, at):
                self.steps[step[0]].append((phrase, step.end(), tag))
            else:
                ending.add(tag)
        self.tags, self.labels = frozenset(ending - labels), labels & ending
        self._initials = {step[:2] for step in self.steps if step.endswith("*")}

    def after(self, word: str) -> list["_Node"]:
        """The closest match first."""
        nodes = [self._at(word)] if word in self.steps else []
        if self._initials and word[:2] in self._initials and len(word) <= _LONGEST_WORD:
            nodes += [self._at(step) for end in range(len(word), 1, -1) if (step := f"{word[:end]}*") in self.steps]
        return nodes

    def _at(self, step: str) -> "_Node":
        return self._nodes.get(step) or self._nodes.setdefault(step, _Node(self.steps[step], self._all_labels))


_Opening = tuple[Tags, Tags, list[_Node]] | None  # a word's tags and labels, and the longer phrases that it may begin


class _Openings(dict[str, _Opening]):
    """Every word of every text is looked up, and a dict does that in half the time of `lru_cache`."""

    def __init__(self, opened_by: Callable[[str], _Opening]) -> None:
        self._opened_by = opened_by

    def __missing__(self, word: str) -> _Opening:
        if len(self) >= _MOST_WORDS_KEPT:
            self.clear()
        self[word] = opening = self._opened_by(word)
        return opening


class TextIndex:
    """Many lines, such as a long reply's sentences, to be searched in one pass."""

    def __init__(self, lines: Iterable[str]) -> None:
        joined = " \n ".join([line if line.isascii() else normalise(line) for line in lines])
        self.spelt = _spelt(f" {joined} ")

    def with_beginning(self, words: str) -> set[int]:
        """The numbers of those in which these words stand, or begin longer ones."""
        sought, places = _spelt(f" {words}"), [-1]
        while (place := self.spelt.find(sought, places[-1] + 1)) >= 0:
            places.append(place)
        return self.numbers_at(places[1:])

    def numbers_at(self, places: Iterable[int]) -> set[int]:
        numbers, number, last = set(), 0, 0
        for place in sorted(places):
            number, last = number + self.spelt.count(b"\n", last, place), place
            numbers.add(number)
        return numbers


class Lexicon:
    """Tagged phrases. `cancel*` stands for every word that begins so, and `*ed` or `ge*t` for every word of that shape.

    Where phrases overlap the longest wins, so `no problem` hides `problem`, and a whole word wins over a beginning.
    A shape adds its tag to any word that is not listed whole. The phrases of `labels` hide nothing: they only add their
    tag to whatever their first word is.
    """

    def __init__(self, tagged: Mapping[str, Iterable[str]], labels: Tags = _NO_TAGS) -> None:
        self._tagged = tagged
        self._labels = labels
        self._look_up = _Openings(self._opened_by).__getitem__

    def scan(self, words: Sequence[str]) -> Found:
        found = []
        end, count = 0, len(words)
        for start, opening in enumerate(map(self._look_up, words)):
            if opening is None or start < end:
                continue
            tags, labels, nodes = opening
            stop = at = start + 1
            while nodes and at < count:
                word, at = words[at], at + 1
                nodes = nodes[0].after(word) if len(nodes) == 1 else [one for node in nodes for one in node.after(word)]
                for node in nodes[::-1] if nodes else ():
                    labels = labels | node.labels if node.labels else labels
                    if node.tags:
                        tags, stop = node.tags, at
            if tags or labels:
                found.append((start, end := stop, tags | labels if labels else tags))
        return found

    def matches(self, words: Sequence[str]) -> bool:
        return any(map(self._look_up, words)) and bool(self.scan(words))

    def tags(self, words: Sequence[str]) -> set[str]:
        return {tag for _, _, tags in self.scan(words) for tag in tags}

    def exactly(self, words: Sequence[str]) -> Tags:
        found = self.scan(words)
        return found[0][2] if found and found[0][:2] == (0, len(words)) else _NO_TAGS

    def may_be_in(self, text: str) -> bool:
        """True if the text holds one of the phrases, and seldom otherwise. It is not cut into words."""
        return bool(self._automaton.find_matches_as_indexes(_spelt(f" {normalise(text)} ".replace("\n", " "))))

    def may_be_among(self, index: TextIndex) -> set[int]:
        """The numbers of the lines for which `may_be_in` is true."""
        found = self._automaton.find_matches_as_indexes(index.spelt, overlapping=True)
        return index.numbers_at([start for _, start, _ in found])

    @cached_property
    def _automaton(self) -> BytesAhoCorasick:
        """It seeks the longest part of each phrase that has no star."""
        parts = {max(f" {phrase} ".replace("\n", " ").split("*"), key=len) for phrase, _ in self._phrases}
        keys = _spelt("\n".join(parts)).splitlines()
        return BytesAhoCorasick(keys, implementation=Implementation.ContiguousNFA)

    @cached_property
    def _phrases(self) -> list[tuple[str, str]]:
        listed = {tag: normalise("\0".join(phrases)).split("\0") for tag, phrases in self._tagged.items()}
        return [(phrase, tag) for tag, phrases in listed.items() for phrase in phrases if phrase]

    @cached_property
    def _root(self) -> _Node:
        return _Node([(phrase, 0, tag) for phrase, tag in self._phrases if not _is_a_shape(phrase)], self._labels)

    @cached_property
    def _shapes(self) -> dict[str, re.Pattern[str]]:
        shapes = defaultdict(list)
        for phrase, tag in self._phrases:
            if _is_a_shape(phrase):  # At least two letters stand before an ending: "red" is no past tense.
                shapes[tag].append(translate("??" * phrase.startswith("*") + phrase))
        return {tag: re.compile("|".join(patterns)) for tag, patterns in shapes.items()}

    def _opened_by(self, word: str) -> _Opening:
        nodes = self._root.after(word) or (self._root.after(word[:-2]) if word.endswith("'s") else [])
        if not (nodes or self._shapes):
            return None
        tags = labels = _NO_TAGS
        for node in nodes:
            tags, labels = tags or node.tags, labels | node.labels
        is_listed = word in self._root.steps and nodes[0].tags
        if not is_listed and word.isalpha() and len(word) <= _LONGEST_WORD:
            tags |= {tag for tag, shape in self._shapes.items() if shape.match(word)}
        nodes = [node for node in nodes if node.steps]
        return (tags, labels, nodes) if tags or labels or nodes else None


def _is_a_shape(phrase: str) -> bool:
    return "*" in phrase[:-1] and " " not in phrase


def _spelt(text: str) -> bytes:
    """In lower case, with one space for any punctuation, and a number for each character beyond ASCII."""
    return _SPACES.sub(b" ", text.encode("ascii", "xmlcharrefreplace").translate(_SPACED))
