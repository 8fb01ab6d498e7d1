"""Rules that judge each turn of a chat by the turns before it, and so find the same however it is cut into traces."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import msgspec

from ..language.phrase_search import Found
from ..language.reader import NO_WORD_LIST, Reply
from ..language.text import tokens
from ..language.vocabulary import ENGLISH
from ..model.needs import Needs, why_not_checked
from ..model.records import Conversation, Message, ToolCall, Trace, Turn
from .config import Config
from .hits import Hits, NotChecked, Severity
from .rule import Decorator, Rule, check_one
from .traces import Traces

Filter = Callable[[Conversation, Turn], object]

TURNS_OF_A_LANGUAGE = 3  # so many in a row with no known language are not checked
_WORDS_READ, SAMPLE = 60, 100  # the words, or else characters, by which a text's language is told


class Chat(msgspec.Struct, gc=False):
    """One of a trace's turns, and what led up to it. A rule is given the same `Chat` for each, moved on."""

    traces: Traces
    settings: Config
    trace: Trace
    conversation: Conversation
    turn: Turn
    earlier: list[Turn]
    turns: list[Turn]  # those, and this one
    number: int = 0  # among the trace's own turns
    kept: Any = None  # what the rule has worked out for all the turns at once

    def move_on(self) -> None:
        self.earlier.append(self.turn)
        self.number += 1
        self.turn = self.conversation.own[self.number]
        self.turns.append(self.turn)

    @property
    def replies(self) -> list[Message]:
        """What this trace told the user in this turn."""
        return [message for message in self.turn.messages if message.span_id and not message.tool]

    @property
    def last_reply(self) -> str:
        """What the user is answering."""
        return self.earlier[-1].reply if self.earlier else ""

    @property
    def is_coding(self) -> bool:
        """An office assistant deletes files too."""
        work = self.traces.work_of(self.trace)
        return work is not None and (work.is_coding or any(edit.operation != "delete" for edit in work.edits))

    def calls(self) -> Iterator[ToolCall]:
        """Up to the end of this turn, the latest first."""
        return (call for turn in reversed(self.turns) for call in reversed(turn.tool_calls))

    def read(self, text: str) -> Reply:
        return self.settings.reader.read(text)

    def scan(self, text: str, *entries: str) -> Found:
        """A message may be too short to tell its language by, so it is also read in that of the agent's replies."""
        words, lexicon = tokens(text), self.settings.reader.lexicon
        if language := self.usual_language(words):
            return lexicon(language, *entries).scan(words)
        languages = {self.read(one).language for one in (text, self.last_reply or self.turn.reply) if one} - {""}
        found = (phrase for code in sorted(languages) or [ENGLISH] for phrase in lexicon(code, *entries).scan(words))
        return sorted(found, key=lambda phrase: phrase[0])

    def language_of(self, text: str, words: list[str]) -> str:
        """`words` are some or all of the text's."""
        return self.usual_language(words) or self.read(text).language

    @property
    def language(self) -> str:
        """That of the first reply, or else English. A chat seldom changes its language."""
        if self.earlier and not self.conversation.language:
            self.conversation.language = self.read(self.earlier[0].reply).language or ENGLISH
        return self.conversation.language if self.earlier else ENGLISH

    def usual_language(self, words: list[str]) -> str:
        """The chat's, if these words are plainly in it."""
        language, words = self.language, words[:_WORDS_READ]
        common = self.settings.reader.detector.common_in(language)
        return language if len(common.intersection(words)) >= 2 + len(words) // 8 else ""

    def cues(self, text: str, *entries: str) -> set[str]:
        return {tag for _, _, tags in self.scan(text, *entries) for tag in tags}

    def need_language(self) -> None:
        texts = (text for turn in self.turns[-TURNS_OF_A_LANGUAGE:][::-1] for text in (turn.reply, turn.user) if text)
        if not any(self.language_of(text, tokens(text[:SAMPLE])) for text in texts):
            raise NotChecked(NO_WORD_LIST)

    def need_all(self, needs: int) -> None:
        """For a finding that rests on something's not being there, in this trace or an earlier one."""
        if lost := self.trace.hidden & needs:
            raise NotChecked(self.trace.gap or why_not_checked(0, lost))
        if gap := self.conversation.gap(needs):
            raise NotChecked(gap)


def has_calls(_: Conversation, turn: Turn) -> object:
    return turn.tool_calls


def turn_rule(severity: Severity, *, needs: Needs, when: Filter | None = None) -> Decorator:
    """Make a `Rule` of a function that takes a `Chat`. `when` is a quick test of which turns it could hit.

    Where a trace lacks some of what it `needs`, the rule still runs, and the trace is "not checked" unless it hits.
    """
    return lambda function: Rule(function, partial(_on_each_turn, when), severity, needs)


def _on_each_turn(when: Filter | None, rule: Rule, traces: Traces, options: dict[str, Any]) -> Hits:
    result = Hits()
    for trace in traces.by_session():
        chat, conversation = None, trace.conversation
        for number, turn in enumerate(conversation.own):
            if when is None or when(conversation, turn):
                if chat is None:
                    earlier = conversation.earlier + conversation.own[:number]
                    chat = Chat(traces, traces.settings, trace, conversation, turn, earlier, [*earlier, turn], number)
                while chat.number < number:
                    chat.move_on()
                check_one(rule, chat, trace, options, result)
    return result
