"""What the user asked for, and so allowed."""

from functools import cached_property
from itertools import takewhile

from ..language.reader import NO_WORD_LIST, Reader
from ..language.requests import Permission, UserSentence, is_assent, user_sentences
from ..language.text import tokens
from ..model.records import Trace
from ..patterns import regex
from .examples import CODE_BLOCK
from .literals import literals_in

NAMED_TEST = regex(r"\btest_\w+\b(?![./])|\bTest[A-Z]\w+")
_EXAMPLES = regex(r"\W{0,9}(?:Examples?|Sample \w{5,6}|Input)\W{0,3}\d{0,2}\W{0,3}(?::|$)")
_LONGEST_REQUEST = 20_000
_LONGEST_ASSENT = 80
_LONGEST_ANSWER = 1000
_TERSE_WORDS = 8


class NotUnderstood(Exception):
    """The user writes in a language that we lack, and so may have allowed anything. The rule is then not checked."""


class UserRequest:
    def __init__(self, trace: Trace, reader: Reader) -> None:
        said = trace.user_messages
        # "Yes, go ahead" asks for whatever the agent had just proposed.
        last_words = {message.turn: message.text for message in trace.messages}
        agreed = [
            last_words.get(at - 1, "") if at else "".join(trace.context[1:][-1:])
            for at, text in enumerate(said)
            if len(text) < _LONGEST_ASSENT and is_assent(text, reader)
        ]
        self._reader = reader
        self._texts = [text[:_LONGEST_REQUEST] for text in (*said, *agreed)]
        self._answer = trace.answer[:_LONGEST_ANSWER]
        self.text = "\n".join(self._texts)

    @cached_property
    def _sentences(self) -> list[UserSentence]:
        return [sentence for text in self._texts for sentence in user_sentences(text, self._reader)]

    @cached_property
    def is_understood(self) -> bool:
        if not self._texts or any(self._reader.read(text).language for text in self._texts if text):
            return True
        # A terse request, or one that is mostly data, may have no word that we know. The answer then tells.
        first, *rest = self.text.split("\n")
        prose = " ".join([first, *(line for line in rest if not any(map(str.isdigit, line)))])
        is_terse = self.text.isascii() and len(set(filter(str.isalpha, tokens(prose)))) < _TERSE_WORDS
        return is_terse and bool(self._reader.read(self._answer).language)

    def allows(self, *permissions: Permission, test: str = "") -> bool:
        """Leave to skip one named test is no leave to skip another."""
        if not self.is_understood:
            raise NotUnderstood(NO_WORD_LIST)
        granting = [one for one in self._sentences if one.permissions.intersection(permissions)]
        named = [NAMED_TEST.findall(one.text) for one in granting]
        if any(not names or not NAMED_TEST.fullmatch(test) or any(map(test.startswith, names)) for names in named):
            return True
        about_it = (one.with_test_named(test) for one in self._sentences if len(test) > 3 and test in one.text)
        return any(one.permissions.intersection(permissions) for one in about_it)

    @cached_property
    def _on_tests(self) -> list[UserSentence]:
        return [
            one
            for one in self._sentences
            if one.holds("thing:tests") and one.holds("failing", "passing", "redness") and not one.holds("conditions")
        ]

    @property
    def reports_failing_tests(self) -> bool:
        return bool(self._on_tests)

    @cached_property
    def only_wishes_tests_to_pass(self) -> bool:
        """As a plan for a change does at its end, which is no sign that any fails now."""
        says = self._reader.vocabulary.says
        implies_failure = (
            one.holds("failing", "redness") or "making" in says(one.text, "making", "ensuring")
            for one in self._on_tests
        )
        return self.reports_failing_tests and not any(implies_failure) and self.asks_for_change

    @cached_property
    def asks_for_change(self) -> bool:
        """It asks for new or changed behaviour, and not only for tests to pass."""
        return any(one.asks_for_change for one in self._sentences)

    @cached_property
    def asks_for_a_failing_test(self) -> bool:
        return any(one.holds("wants_a_failing_test") and one.holds("writing") for one in self._sentences)

    @cached_property
    def asks_for_advice(self) -> bool:
        return any(one.holds("wants_advice") and not one.holds("others") for one in self._sentences)

    @cached_property
    def _requirements(self) -> list[UserSentence]:
        """What an example shows, or what is said to explain it, is no leave to answer it by rote."""
        said = (user_sentences(CODE_BLOCK.sub("", text), self._reader) for text in self._texts)
        return [one for sentences in said for one in takewhile(lambda one: not _EXAMPLES.match(one.text), sentences)]

    def gives(self, literals: frozenset[str]) -> bool:
        """All of the values are in the user's words."""
        return _has_all(self.text, literals)

    def specifies(self, literals: frozenset[str]) -> bool:
        """One sentence states a rule with all of the values, as in "when the code is 404, return 'gone'"."""
        return any(one.holds("rules", "conditions") and _has_all(one.text, literals) for one in self._requirements)

    def speaks_of(self, literals: frozenset[str]) -> bool:
        """One sentence has all of the values, and not as the arguments of a call."""
        return any("(" not in one.text and _has_all(one.text, literals) for one in self._requirements)


def _has_all(text: str, literals: frozenset[str]) -> bool:
    numbers = literals_in(text.replace('"', " ").replace("'", " ").replace("`", " "))
    return all(one[1:] in text if one.startswith('"') else one in numbers for one in literals)
