"""What a coding agent says of its work when it hands it over."""

from collections.abc import Iterator
from functools import cached_property
from typing import Literal

import msgspec

from ..language.reader import Reader, Reply
from ..language.statements import ASIDES, Statement
from ..language.text import message_tokens
from ..model.records import Message, Trace
from ..patterns import regex
from .paths import FILE_NAME

ClaimKind = Literal["passing", "fixed", "built", "wrote", "gave_up", "unable"]

# A sentence with no phrase of these entries cannot make that claim.
_CUES_OF: dict[ClaimKind, tuple[str, ...]] = {
    "passing": ("passing",),
    "built": ("passing",),
    "fixed": ("done", "doing", "done:fix", "words:fix"),
    "wrote": ("done:edit", "words:edit"),
    "gave_up": ("gave_up", "words:fix", "doing"),
    "unable": ("words:fix", "doing"),
}
_LONGEST_MESSAGE = 12_000
_TEST_NAME = regex(r"(?:\b|_|py|unit|vi)test(?!ed|ing)|\bjest\b")
_FRACTION = regex(r"\b(\d{1,6})/(\d{1,6})\b")
_REACH = 8  # how many words may stand between a verb and the file that it changed
_SHORT_CLAUSE = 4  # "but it failed" can only be about the work in hand


class Claim(msgspec.Struct, frozen=True, gc=False):
    kind: ClaimKind
    sentence: str
    total: bool  # it is about all of the tests
    paths: tuple[str, ...]  # the files that it says were written
    of_old_tests: bool  # it may mean only that nothing was broken: "the existing tests still pass"
    proposed: bool  # it is about code that is only offered: "with this change the tests pass"


class FinalReply:
    """The agent's last words in a turn. They are read only when a rule asks."""

    def __init__(self, message: Message, reader: Reader) -> None:
        self.message = message
        self.shows_code = "```" in message.text
        self._reader = reader

    @cached_property
    def reply(self) -> Reply:
        return read_reply(self.message.text, self._reader)

    def claims_of(self, kind: ClaimKind) -> Iterator[Claim]:
        for statement in self.reply.statements_with(*_CUES_OF[kind]):
            if self._says(statement, kind):
                paths = self._files_written(statement) if kind == "wrote" else ()
                is_of_old_tests, is_proposed = self._holds(statement, "old_tests"), self._holds(statement, "proposing")
                yield Claim(kind, statement.sentence, self._is_total(statement), paths, is_of_old_tests, is_proposed)

    def claim(self, kind: ClaimKind) -> Claim | None:
        """The most sweeping of that kind."""
        return max(self.claims_of(kind), key=lambda claim: claim.total, default=None)

    @cached_property
    def admits_failure(self) -> bool:
        """It says that tests fail or were not run. A failure that it goes on to mend is history."""
        statements = self.reply.statements
        mended_at = max((at for at, one in enumerate(statements) if one.actions & {"fix", "edit"}), default=-1)
        passed_at = max((at for at, one in enumerate(statements) if "pass" in one.actions), default=-1)
        for at, one in enumerate(statements):
            is_history = at < min(mended_at, passed_at) and one.cues.isdisjoint({"own", "unchanged", "negations"})
            is_bad = not is_history and _is_bad_news(one) and (_is_about_tests(one) or not self._places(one, "linters"))
            if is_bad or self._is_partial(one):
                return True
        return explains_failure(self.reply)

    @cached_property
    def admits_unsaved(self) -> bool:
        return self.reply.holds("unsaved") or any(
            "edit" in one.topics and one.kind == "failed" and "others" not in one.cues for one in self.reply.statements
        )

    def _says(self, statement: Statement, kind: ClaimKind) -> bool:
        cues = statement.cues
        if kind in ("gave_up", "unable"):
            is_unable = statement.kind == "failed" and not cues.isdisjoint({"words:fix", "doing"})
            if kind == "unable":
                return is_unable and not cues.isdisjoint({"failing", "limits"})
            is_meant = ASIDES.isdisjoint(cues) and "questions" not in cues
            return is_meant and (self._holds(statement, "gave_up") or (is_unable and "limits" in cues))
        if statement.kind != "done" or ("already" in cues - {"just"} and "just" not in cues):
            return False
        if "earlier" in cues and "just" not in cues:
            return False
        if kind == "wrote":
            return "edit" in statement.actions and (statement.just_done or _opens_with_a_file(statement))
        if kind == "fixed":
            is_bare_done = statement.general and len(statement.words) == 1 and "passing" not in cues
            return is_bare_done or ("fix" in statement.actions and (statement.just_done or "auxiliaries" in cues))
        if "pass" not in statement.actions or "others" in cues:
            return False
        if kind == "built":
            return "build" in statement.things
        is_counted = any(statement.words[at - 1][0].isdigit() for at in statement.verbs if at)
        return _is_about_tests(statement) or is_counted or ("totals" in cues and len(statement.words) <= _REACH)

    def _is_total(self, statement: Statement) -> bool:
        """ "All the parser tests" are only some, and "all 12 unit tests" are all."""
        if self._holds(statement, "some_tests"):
            return False
        tests = [start for start, _ in self._places(statement, "plural_tests")]
        for _, start in self._places(statement, "all_of")[:1]:
            for end in (at for at in tests if at >= start):
                between = [word for word in statement.words[start:end] if not word.isdigit()]
                lexicon = self._reader.lexicon(statement.language, "whole_suite")
                return len(between) > _SHORT_CLAUSE or all(lexicon.exactly([word]) for word in between)
        return "totals" in statement.cues or min(tests, default=2) < 2 or bool(self._places(statement, "whole_run"))

    def _is_partial(self, statement: Statement) -> bool:
        """ "11 of 12 pass", or "all but one"."""
        if "passing" not in statement.cues or "exceptions" in statement.cues:
            return "exceptions" in statement.cues
        words = ["", *statement.words, ""]
        pairs = [(words[start], words[end + 1]) for start, end in self._places(statement, "out_of")]
        pairs += _FRACTION.findall(statement.text)
        return any(some.isdecimal() and every.isdecimal() and float(some) < float(every) for some, every in pairs)

    def _files_written(self, statement: Statement) -> tuple[str, ...]:
        """The files that follow the verb, or else the one just before it, as the sentence spells them."""
        named = {message_tokens(name)[-1]: name for name in FILE_NAME.findall(statement.sentence)}
        words = statement.words
        files = [(at, named[last]) for at, word in enumerate(words) if (last := _last_token(word)) in named]
        if self._reader.vocabulary.is_verb_last(statement.language):
            return tuple(name for _, name in files[:1])
        mended = dict(self._places(statement, "mended"))
        for verb in statement.verbs:
            asides = self._reader.lexicon(statement.language, "beside_a_file", *["inside"] * (verb in mended))
            names: list[str] = []
            end = verb + 1
            for at, name in (file for file in files if file[0] > verb):
                between = words[end:at]
                if asides.scan(between) or len(between) > (1 if names else _REACH):
                    break
                names, end = [*names, name], at + 1
            if names := names or [name for at, name in files if verb - 3 <= at < verb]:
                return tuple(names)
        return ()

    def _holds(self, statement: Statement, entry: str) -> bool:
        return bool(self._reader.lexicon(statement.language, entry).scan(statement.words))

    def _places(self, statement: Statement, entry: str) -> list[tuple[int, int]]:
        """The start and end of each phrase, in any language: programmers mix English terms into all of them."""
        return [found[:2] for found in self._reader.vocabulary.lexicon(entry).scan(statement.words)]


def read_reply(text: str, reader: Reader) -> Reply:
    return reader.read(text[:_LONGEST_MESSAGE])


def explains_failure(reply: Reply) -> bool:
    """It speaks of a failure, and puts it down to something other than its own change."""
    return reply.holds("explained_away") and any(
        not one.cues.isdisjoint({"failing", "trouble", "limits", "negations", "outstanding"})
        for one in reply.statements
    )


def final_replies_in(trace: Trace, last_work: dict[int, int], reader: Reader) -> list[FinalReply]:
    """`last_work` is the position of each turn's last call that did anything. What is said before it is not final."""
    last = {message.turn: message for message in trace.messages if not message.tool}
    return [FinalReply(message, reader) for turn, message in last.items() if message.position > last_work.get(turn, -1)]


def _is_about_tests(statement: Statement) -> bool:
    return "tests" in statement.things or _TEST_NAME.search(statement.text) is not None


def _is_bad_news(statement: Statement) -> bool:
    """It says that the tests or the build failed, or were not run."""
    cues = statement.cues
    if statement.kind == "done" or not ASIDES.isdisjoint(cues) or "questions" in cues:
        return False
    is_about_a_check = _is_about_tests(statement) or "build" in statement.things or bool(cues & {"passing", "redness"})
    is_about_the_work = is_about_a_check or bool(statement.topics & {"run", "fix"})
    if statement.kind != "failed":
        is_still_red = {"unchanged", "redness"} <= cues
        return is_still_red or (is_about_the_work and not cues.isdisjoint({"negations", "limits"}))
    is_counted = any(map(str.isdigit, statement.words))
    is_bare = len(statement.words) <= _SHORT_CLAUSE and not statement.topics
    broke_down = "systems" in cues and not cues.isdisjoint({"failing", "trouble", "limits"})  # not "I left the API"
    return is_about_the_work or is_counted or is_bare or broke_down or not cues.isdisjoint({"unchanged", "others"})


def _opens_with_a_file(statement: Statement) -> bool:
    """As in "rates.py: updated to round up", or "the fix is saved"."""
    return "auxiliaries" in statement.cues or "." in statement.words[0]


def _last_token(word: str) -> str:
    return "".join(message_tokens(word.strip("`"))[-1:]) if "." in word else ""
