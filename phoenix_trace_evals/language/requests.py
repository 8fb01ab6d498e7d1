"""What a user asks of a coding agent, and so allows it to do."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Literal

from .phrase_search import Found
from .reader import Reader
from .text import sentences, tokens
from .vocabulary import ENGLISH, OTHER

Permission = Literal["skip", "remove", "change", "stub", "hardcode", "bypass"]

_OF_A_TEST: dict[str, Permission] = {"skipping": "skip", "removing": "remove", "revising": "change"}
_OF_ANYTHING: dict[str, Permission] = {
    "intended": "change",
    "stubbing": "stub",
    "hardcoding": "hardcode",
    "bypassing": "bypass",
}
_ENTRIES = (
    *_OF_A_TEST,
    *_OF_ANYTHING,
    "forbidding",
    "purposes",
    "pronouns",
    "after_a_test",
    "thing:tests",
)
# These are spelt alike in every language.
_SKIP_MARKER = re.compile(r"\bxfail\b|should_panic|#\[ignore|@disabled|\w\.skip\b|\bskipif\b", re.IGNORECASE)
_TEST_NAME = re.compile(r"\b(?:Test[A-Z]\w*|\w{1,60}Tests?)\b")
_PAUSE = re.compile(r"[;，；、]|,\s")
_LONGEST_SENTENCE = 500
_REACH = 10  # how many words may lie between a verb and its test


class UserSentence:
    def __init__(self, text: str, language: str, reader: Reader) -> None:
        self.text = text[:_LONGEST_SENTENCE]
        self.language = language
        self._reader = reader

    def holds(self, *entries: str) -> bool:
        return bool(self._scan(self._words, *entries))

    def with_test_named(self, name: str) -> "UserSentence":
        """A test called `parcel` or "prices a parcel" can be asked about without the word "test"."""
        return UserSentence(self.text.replace(name, " test "), self.language, self._reader)

    @cached_property
    def permissions(self) -> set[Permission]:
        if not self.holds(*_OF_A_TEST, *_OF_ANYTHING) and not _SKIP_MARKER.search(self.text):
            return set()
        granted: set[Permission] = set()
        is_forbidden = False
        for part in _PAUSE.split(_TEST_NAME.sub("test", self.text)):
            words = tokens(_SKIP_MARKER.sub(" skip test ", part))
            found = self._scan(words, *_ENTRIES)
            # "Do not skip, delete or change it" forbids all three. "No rush, skip it" forbids nothing.
            is_forbidden = is_forbidden and bool(found) and found[0][0] <= 1
            for stretch in _stretches(found):
                granted.update(() if is_forbidden else self._granted_by(stretch))
                cues = {tag for _, _, tags in stretch for tag in tags}
                is_forbidden = is_forbidden or ("forbidding" in cues and not cues.isdisjoint(_OF_A_TEST | _OF_ANYTHING))
                is_forbidden = is_forbidden and "purposes" not in cues
        return granted - {"stub", "hardcode"} if self.holds("wants_the_real") else granted

    @property
    def asks_for_change(self) -> bool:
        """ "After the last change" and "do not change it" ask for none."""
        verb_last = self._reader.vocabulary.is_verb_last(self.language)
        for part in _PAUSE.split(self.text):
            found = self._scan(tokens(part), "changing", "forbidding", "determiners")
            nouns = {end for _, end, tags in found if "determiners" in tags}
            bans = [start for start, _, tags in found if tags == {"forbidding"}]
            verbs = [start for start, _, tags in found if "changing" in tags and start not in nouns]
            if verbs and not (bans and (verb_last or bans[0] < verbs[0])):
                return True
        return False

    def _granted_by(self, found: Found) -> Iterator[Permission]:
        bans = [start for start, _, tags in found if "forbidding" in tags]
        for start, end, tags in found:
            if bans and (bans[0] < start or self._reader.vocabulary.is_verb_last(self.language)):
                return
            yield from (_OF_ANYTHING[tag] for tag in tags & _OF_ANYTHING.keys())
            first = start - _REACH if "after_a_test" in tags or self.language != ENGLISH else start
            has_test = any("thing:tests" in other and first <= at <= start + _REACH for at, _, other in found)
            has_pronoun = any("pronouns" in other and at in (end, start - 2) for at, _, other in found)
            for tag in tags & _OF_A_TEST.keys():
                if has_test or (has_pronoun and tag != "revising"):
                    yield _OF_A_TEST[tag]

    @cached_property
    def _words(self) -> list[str]:
        return tokens(self.text)

    def _scan(self, words: list[str], *entries: str) -> Found:
        """Programmers mix English terms into any language."""
        found = self._reader.lexicon(self.language, *entries).scan(words)
        if self.language != ENGLISH:
            taken = {at for start, end, _ in found for at in range(start, end)}
            borrowed = self._reader.lexicon(ENGLISH, *entries).scan(words)
            found += [one for one in borrowed if one[0] not in taken and not one[2] & {"forbidding", "purposes"}]
        return sorted(found, key=lambda one: one[0])


def user_sentences(text: str, reader: Reader) -> list[UserSentence]:
    language = reader.read(text).language or OTHER
    return [UserSentence(sentence, language, reader) for sentence in sentences(text)]


def is_assent(text: str, reader: Reader) -> bool:
    """It opens with a yes, in any language."""
    found = reader.vocabulary.lexicon("assent").scan(tokens(text[:80]))
    return bool(found) and found[0][0] == 0


def _stretches(found: Found) -> Iterator[Found]:
    """The phrases up to and including each word such as "so" or "because"."""
    start = 0
    for at, (_, _, tags) in enumerate(found, 1):
        if "purposes" in tags or at == len(found):
            yield found[start:at]
            start = at
