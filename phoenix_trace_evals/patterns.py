"""Tables of words, and searches that are compiled when first used, so that no run pays for all of them."""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import Any, cast

from ahocorasick_rs import AhoCorasick, MatchKind


class Deferred:
    def __init__(self, source: str, flags: int) -> None:
        self.pattern, self.flags = source, flags

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, method := getattr(re.compile(self.pattern, self.flags), name))
        return method


def regex(source: str, flags: int = 0) -> re.Pattern[str]:
    return cast(re.Pattern[str], Deferred(source, flags))


class Literals:
    """Many strings, looked for in one pass. A pattern with as many branches takes ten to a hundred times as long."""

    def __init__(self, strings: Iterable[str]) -> None:
        self._strings = [one.encode(errors="replace").decode() for one in strings]

    def found_in(self, text: str) -> list[str]:
        """From left to right. Of those that overlap, only the first and longest."""
        try:
            return self._longest.find_matches_as_strings(text)
        except UnicodeEncodeError:  # half a surrogate pair
            return self.found_in(text.encode(errors="replace").decode())

    def places_in(self, text: str) -> list[tuple[int, int, int]]:
        """The number, start and end of each, in the order of their ends, even where they overlap."""
        try:
            return self._every.find_matches_as_indexes(text, True)
        except UnicodeEncodeError:
            return self.places_in(text.encode(errors="replace").decode())

    @cached_property
    def _longest(self) -> AhoCorasick:
        return AhoCorasick(self._strings, MatchKind.LeftmostLongest)

    @cached_property
    def _every(self) -> AhoCorasick:
        return AhoCorasick(self._strings)


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def by_word(**groups: str) -> dict[str, str]:
    """The group that each word is in. A group that is named for a keyword ends in `_`, which is dropped."""
    return {word: group.rstrip("_") for group, text in groups.items() for word in text.split()}
