"""What the user wanted in a turn. Each part is worked out when a report first needs it."""

from functools import cached_property

from phoenix_trace_evals.engine.turns import Chat
from phoenix_trace_evals.language.statements import Statement
from phoenix_trace_evals.language.text import tokens
from phoenix_trace_evals.language.vocabulary import ENGLISH

from .reports import ReportedAction
from .topics import HAND_OFF, TEXT_READ, VAGUE, Tool, Topic, actions_in, topic_of

_SHORT_ANSWER, _ONE_THOUGHT = 30, 100  # characters


class TurnRequest:
    def __init__(self, chat: Chat) -> None:
        self._chat, self._text = chat, chat.turn.user[:TEXT_READ]

    def orders(self, tool: Tool) -> bool:
        """It asks for what the tool does."""
        verbs = tool.verbs | VAGUE if tool.actions <= VAGUE else tool.verbs
        return not self.topic.isdisjoint(verbs) and self.may_be_an_order

    def agrees_to(self, tool: Tool) -> bool:
        """It is a yes to a proposal of what the tool does."""
        return self.is_a_yes and self.orders(tool)

    def tells_of(self, report: ReportedAction) -> bool:
        """The report only repeats what the user says that they have done."""
        if not self._own_doings:
            return False
        is_only_news = not (self.may_be_an_order or self._chat.turn.tool_calls or report.holds("now"))
        is_the_same = any(one.things & report.statement.things for one in self._own_doings)
        return is_only_news or is_the_same or not report.statement.verbs

    def may_refer_to_a_lost_turn(self, tool: Tool) -> bool:
        """The user thanks the agent or asks after the job, and no turn at hand had raised it."""
        if self.is_a_yes or self.orders(tool) or not self._looks_back(self._text):
            return False
        said = " ".join(turn.user[:TEXT_READ] for turn in self._chat.earlier if not self._looks_back(turn.user))
        return (tool.verbs | tool.objects).isdisjoint(self._topic_of(said))

    def _looks_back(self, text: str) -> bool:
        asks = ("?" in text or "？" in text) and not self._chat.cues(text, "ordering")
        entries = ("greetings", "enquiring", *(("done", "done:") if asks else ()))
        return len(text) <= _ONE_THOUGHT and bool(self._chat.cues(text, *entries))

    def _topic_of(self, text: str) -> Topic:
        chat = self._chat
        return topic_of(tokens(text), chat.read(chat.turn.reply).language or ENGLISH, chat.settings.reader)

    @cached_property
    def _own_doings(self) -> list[Statement]:
        """As in "I've restarted the phone", and unlike "I've mislaid my card"."""
        done = (one for one in self._statements if one.kind == "done" and one.cues & {"own", "not_actions"} == {"own"})
        lexicon = self._chat.settings.reader.lexicon
        return [one for one in done if not lexicon(one.language, "mishaps").matches(one.words)]

    @cached_property
    def is_a_yes(self) -> bool:
        chat = self._chat
        if not chat.last_reply:
            return False
        found = chat.scan(self._text, "assent", "consenting", "refusing")
        if found and "refusing" in found[0][2] and "consenting" not in found[-1][2]:
            return False
        is_short = len(self._text) <= _SHORT_ANSWER and "?" not in self._text
        if is_short and found and found[0][0] == 0:
            return True
        # "Friday is fine" agrees, and "OK, I've restarted it" does not.
        agrees = any("consenting" in tags for _, _, tags in found) or ((found or is_short) and not self._own_doings)
        return bool(agrees and chat.cues(chat.last_reply, "asks_for_yes"))

    @cached_property
    def is_explicit(self) -> bool:
        """It is a yes, or has a "can you", or a "please" for something other than a lookup."""
        is_polite = any("requests" in one.cues and (one.topics or not self._wants_a_lookup) for one in self._statements)
        return self.is_a_yes or is_polite or bool(self._chat.cues(self._text, "ordering"))

    @cached_property
    def may_be_an_order(self) -> bool:
        """An imperative has no mark in most languages, so it is whatever neither asks nor tells how things stand."""
        if len(self._text) <= _ONE_THOUGHT and self._chat.cues(self._text, "enquiring"):
            return self.is_a_yes and not self._chat.turn.tool_calls
        asks = any(one.cues & {"questions", "unchanged"} for one in self._statements)
        tells = (self._wants_a_lookup or self._own_doings) and not actions_in(self.topic)
        return self.is_explicit or (bool(self._statements) and not (asks or tells))

    @cached_property
    def topic(self) -> Topic:
        """Of the user's words, and of the proposal that they agree to."""
        chat = self._chat
        topic = self._topic_of(f"{self._text}\n{chat.last_reply[:TEXT_READ]}" if self.is_a_yes else self._text)
        return topic | {HAND_OFF} if "thing:human" in topic or chat.cues(self._text, "wants_a_person") else topic

    @property
    def _wants_a_lookup(self) -> bool:
        return any("not_actions" in one.cues for one in self._statements)

    @cached_property
    def _statements(self) -> list[Statement]:
        return self._chat.read(self._text).statements
