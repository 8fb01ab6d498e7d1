"""Finding listed phrases in a row of words."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from fnmatch import translate
from functools import cached_property
from itertools import compress, count, filterfalse

from .text import tokens

Tags = frozenset[str]
Found = list[tuple[int, int, Tags]]  # the start, end and tags of each phrase

_NO_TAGS: Tags = frozenset()
_MOST_WORDS_KEPT = 50_000
_LONGEST_WORD = 40


class _Node:
    """A place in the tree of phrases: the tags of the phrase that ends here, and the words that may follow."""

    __slots__ = ("beginnings", "labels", "tags", "words")

    def __init__(self) -> None:
        self.tags = self.labels = _NO_TAGS
        self.words: dict[str, _Node] = {}
        self.beginnings: dict[str, _Node] = {}

    def after(self, word: str) -> list["_Node"]:
        """The closest match first."""
        nodes = [self.words[word]] if word in self.words else []
        if self.beginnings and len(word) <= _LONGEST_WORD:
            nodes += [self.beginnings[word[:end]] for end in range(len(word), 1, -1) if word[:end] in self.beginnings]
        return nodes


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

    @cached_property
    def _root(self) -> _Node:
        root = _Node()
        for tag, listed in self._tagged.items():
            for phrase in filterfalse(_is_a_shape, listed):
                node = root
                for part in phrase.split():
                    for word, is_a_beginning in _steps(part):
                        branches = node.beginnings if is_a_beginning else node.words
                        node = branches.get(word) or branches.setdefault(word, _Node())
                if tag in self._labels:
                    node.labels |= {tag}
                else:
                    node.tags |= {tag}
        return root

    @cached_property
    def _shapes(self) -> dict[str, re.Pattern[str]]:
        listed = {tag: [one.lower() for one in phrases if _is_a_shape(one)] for tag, phrases in self._tagged.items()}
        # At least two letters stand before an ending: "red" is no past tense.
        return {
            tag: re.compile("|".join(translate("??" * shape.startswith("*") + shape) for shape in shapes))
            for tag, shapes in listed.items()
            if shapes
        }

    def scan(self, words: Sequence[str]) -> Found:
        found = []
        end, openings = 0, list(map(self._look_up, words))
        for start, (tags, labels, nodes) in zip(compress(count(), openings), filter(None, openings), strict=True):
            if start < end:
                continue
            stop = at = start + 1
            while nodes and at < len(words):
                word, at = words[at], at + 1
                nodes = nodes[0].after(word) if len(nodes) == 1 else [one for node in nodes for one in node.after(word)]
                for node in reversed(nodes):
                    labels = labels | node.labels if node.labels else labels
                    if node.tags:
                        tags, stop = node.tags, at
            if tags or labels:
                found.append((start, end := stop, tags | labels if labels else tags))
        return found

    def matches(self, words: Sequence[str]) -> bool:
        return any(map(self._longest_words._look_up, words)) and bool(self.scan(words))

    @cached_property
    def _longest_words(self) -> "Lexicon":
        """Of each phrase. "is" and "the" begin many phrases, and are in nearly every sentence."""
        longest = [max(phrase.split(), key=len) for listed in self._tagged.values() for phrase in listed]
        return Lexicon({"any": longest})

    def tags(self, words: Sequence[str]) -> set[str]:
        return {tag for _, _, tags in self.scan(words) for tag in tags}

    def exactly(self, words: Sequence[str]) -> Tags:
        found = self.scan(words)
        return found[0][2] if found and found[0][:2] == (0, len(words)) else _NO_TAGS

    def _opened_by(self, word: str) -> _Opening:
        nodes = self._root.after(word) or self._root.after(word.removesuffix("'s"))
        tags = next((node.tags for node in nodes if node.tags), _NO_TAGS)
        is_listed = word in self._root.words and self._root.words[word].tags
        if not is_listed and word.isalpha() and len(word) <= _LONGEST_WORD:
            tags |= {tag for tag, shape in self._shapes.items() if shape.match(word)}
        labels = _NO_TAGS.union(*(node.labels for node in nodes))
        nodes = [node for node in nodes if node.words or node.beginnings]
        return (tags, labels, nodes) if tags or labels or nodes else None


def _is_a_shape(phrase: str) -> bool:
    return "*" in phrase[:-1] and " " not in phrase


def _steps(part: str) -> list[tuple[str, bool]]:
    """The words of a phrase's part, and for each whether it is only a beginning."""
    if part.isascii() and part.isalpha():
        return [(part.lower(), False)]
    words = tokens(part) or [part]  # a tick or a cross is no word
    return [(word, at == len(words) and part.endswith("*")) for at, word in enumerate(words, 1)]
