"""Which language a text is in, told by the everyday words that each language's file lists."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import cache, cached_property

from ..patterns import regex
from .phrase_search import Lexicon
from .text import tokens
from .vocabulary import ENGLISH, OTHER, Vocabulary

_WORDS_READ = 120
_MANY_WORDS = 10  # more of the common English words than any other language shares
_CLEAR_LEAD = 2  # in common words
_SURE_LEAD = 4
# Shares of a text's words that a language's file lists.
_SURELY_ENGLISH = 0.6
_LEAST_KNOWN = 0.24
_BY_ENDING = frozenset({"past", "own", "promises"})  # entries that list shapes of words
_BEYOND_LATIN = regex(r"[^\0-\u036f](?<=\w)")


class Detector:
    def __init__(self, vocabulary: Vocabulary, cues_of: Callable[[str], Lexicon]) -> None:
        self._vocabulary = vocabulary
        self._cues_of = cues_of
        self.common_in = cache(lambda code: frozenset(tokens(" ".join(self._listed(code, "common")))))

    def of_text(self, words: list[str]) -> str:
        """Common words settle most texts. Where they do not, as in "Refund issued", all that each file lists counts."""
        if self.is_surely_english(words):
            return ENGLISH
        votes = self._votes(words[:_WORDS_READ])
        *_, second, most = sorted(votes.values())
        if most >= second + _SURE_LEAD:
            return max(votes, key=votes.__getitem__)
        words = [word for word in words[:_WORDS_READ] if word.isalpha() or "'" in word]
        is_clear = votes[ENGLISH] >= second + _CLEAR_LEAD and votes[ENGLISH] > _LEAST_KNOWN * len(words)
        if is_clear or self._known(words, ENGLISH) >= _SURELY_ENGLISH * len(words):
            return ENGLISH
        close = {code: self._known(words, code) for code, count in votes.items() if count > most - _CLEAR_LEAD}
        best = max(close, key=lambda code: close[code] + votes[code])
        is_known = close[best] > _LEAST_KNOWN * len(words) or votes[best] > _SURE_LEAD
        return best if is_known and self._is_spelt_as(words, best) else self._by_script(words)

    def is_surely_english(self, words: list[str]) -> bool:
        """The words may still have punctuation on them."""
        words = words[:_WORDS_READ]
        if len(words) < _MANY_WORDS or len(self.common_in(ENGLISH).intersection(words)) < _MANY_WORDS:
            return False
        return (text := "".join(words)).isascii() or not _BEYOND_LATIN.search(text)

    def is_likely_english(self, words: list[str]) -> bool:
        """Quicker than `of_text`, and less sure."""
        distinct = set(words[:_WORDS_READ])
        return len(distinct & self.common_in(ENGLISH)) >= max(2, len(distinct) / 6)

    def of_sentence(self, words: list[str], usual: str) -> str:
        """A sentence is in its message's language, unless it is clearly in another."""
        own = len(self.common_in(usual).intersection(words))
        if own > 1 or len(words) < 3:
            return usual
        if usual == ENGLISH and "".join(words).isascii() and (own or not "".join(words[:4]).isalpha()):
            return usual  # a label and its value, most likely
        votes = self._votes(words)
        best = max(votes, key=votes.__getitem__)
        leads = votes[best] >= votes[usual] + _CLEAR_LEAD
        # A Japanese heading may be all kanji, which are common words of Chinese.
        return best if leads and self._known(words, best) > self._known(words, usual) else usual

    def of_name(self, words: tuple[str, ...]) -> str:
        """A tool's name is English, unless it is in another script."""
        return ENGLISH if "".join(words).isascii() else self.of_text(list(words))

    def _listed(self, code: str, entry: str) -> list[str]:
        return self._vocabulary.of_language(code, entry).get(entry, [])

    def _is_spelt_as(self, words: list[str], code: str) -> bool:
        """Czech shares "se" with Spanish, but not its letters. A name may have any."""
        letters = set("".join(self._listed(code, "letters")))
        foreign = sum(any(not (one.isascii() or one in letters) for one in word) for word in words)
        return not letters or foreign < max(2, len(words) / 5)

    def _by_script(self, words: list[str]) -> str:
        """Some scripts have only one language, which settles a text with no common word."""
        used = Counter(unicodedata.name(word[0], "?").split()[0] for word in words)
        scripts = {code: self._listed(code, "scripts") for code in self._vocabulary.languages}
        return next((code for code in scripts if sum(map(used.__getitem__, scripts[code])) * 3 > len(words)), OTHER)

    def _votes(self, words: list[str]) -> dict[str, int]:
        """How many of each language's common words there are."""
        votes = dict.fromkeys(self._vocabulary.languages, 0)
        for word in self._languages_of.keys() & words:
            for code in self._languages_of[word]:
                votes[code] += 1
        return votes

    @cached_property
    def _languages_of(self) -> dict[str, list[str]]:
        languages = defaultdict(list)
        for code in self._vocabulary.languages:
            for word in self.common_in(code):
                languages[word].append(code)
        return languages

    def _known(self, words: list[str], code: str) -> int:
        """A word counts if it is listed, or in English if it has a past ending."""
        common = self.common_in(code)
        known = {at for at, word in enumerate(words) if word in common}
        for start, end, tags in self._cues_of(code).scan(words):
            if not tags <= _BY_ENDING or (code == ENGLISH and "past" in tags):
                known.update(range(start, end))
        return len(known)
