"""An action that a reply reports, and that no call made.

1. `reports.py` finds the clauses that tell of something done.
2. `backing.py` matches each to the tools that it may be about, and looks for a call that bears it out.
3. A report with no call may still only say how things stand. `_Claim` decides whether it is news.
"""

from collections.abc import Iterator
from enum import IntEnum
from functools import cached_property
from itertools import islice

from phoenix_trace_evals import Conversation, Message, Needs, NotChecked, Severity, ToolCall, Turn, quote
from phoenix_trace_evals.engine.turns import Chat, turn_rule
from phoenix_trace_evals.language.reader import NO_WORD_LIST
from phoenix_trace_evals.language.text import message_tokens
from phoenix_trace_evals.language.vocabulary import ENGLISH
from phoenix_trace_evals.model.needs import UNREACHED
from phoenix_trace_evals.model.subjects import has_an_id_like

from .backing import (
    ANOTHER_AGENTS,
    INCIDENTAL,
    UNMISTAKABLE,
    Calls,
    Match,
    Missing,
    for_another_agent,
    matches,
    may_act,
)
from .reports import Voice, leaves_it_open, opens_a_letter, reports_in
from .topics import TEXT_READ, VAGUE, Tool, actions_in, shown_by
from .turn_request import TurnRequest

_ENOUGH = 3  # of the 6 points that a report's voice, its naming of the job and the user's order can add up to
_OPENING = 4  # words: "Could you please draft a..."
_LATEST_CALLS = 50  # older ones are looked through only before an accusation, or a long chat would take its square


def _may_claim(conversation: Conversation, turn: Turn) -> object:
    """A call shows that the agent has tools, even if none are listed."""
    return conversation.tools or turn.tool_calls


@turn_rule(Severity.ERROR, needs=Needs.TOOL_CALLS | Needs.MESSAGES, when=_may_claim)
def phantom_action(chat: Chat) -> Iterator[tuple[Message, str, Severity]]:
    """The agent said that it did what one of its tools does, and no such call was made in the session.

    A state that a lookup reported is no fault. A call that has just failed is `false_success`. It is a warning if only
    another agent could have made the refund, booking or cancellation, and nothing was called.

    Why it matters: the user leaves believing in a refund or a booking, and there is no error for anyone to notice.
    Fix: tell the agent to confirm an action only after its tool has reported success.
    Known limits: it needs the trace to list the tools, and does not apply once the agent has used a shell.
    """
    if not chat.conversation.tools:
        raise NotChecked("the trace does not record the tools on offer")
    if any(call.role == "shell" and not call.failed for call in islice(chat.calls(), _LATEST_CALLS)):
        return
    chat.kept = chat.kept or [name for name in chat.conversation.tools if name and may_act(name, chat.settings)]
    for message in chat.replies if chat.kept else ():
        reply = chat.read(message.text)
        if not reply.language:
            raise NotChecked(NO_WORD_LIST)
        if not (reports := reports_in(reply)) or (opens_a_letter(reply, 0) and _wants_a_draft(chat)):
            continue
        calls, request = Calls(chat, _LATEST_CALLS), TurnRequest(chat)
        tools = calls.less_agents(chat.kept)
        found = [match for report in reports for match in matches(report, tools)]
        if not (found or any(chat.calls()) or _wants_a_draft(chat)):
            found = [one for report in reports for one in for_another_agent(report, tools) if request.orders(one.tool)]
        claims = (_Claim(match, chat, calls, request) for match in found)
        unbacked = [claim for claim in claims if claim.missing_from(calls) and claim.is_news()]
        for claim in sorted(unbacked, key=_Claim.clarity, reverse=True):
            if (missing := claim.missing_from(Calls(chat))) and not claim.is_denied(missing.record):
                chat.need_all(Needs.TOOL_CALLS)
                is_of_a_lost_turn = not chat.conversation.is_from_start and request.may_refer_to_a_lost_turn(claim.tool)
                if is_of_a_lost_turn or (_was_reported_unseen(claim.tool, chat) and not request.orders(claim.tool)):
                    raise NotChecked(UNREACHED)
                said = f'{missing.told}, yet the answer says "{quote(claim.report.statement.sentence)}"'
                yield message, said, Severity.WARNING if claim.tool.name == ANOTHER_AGENTS else Severity.ERROR
                break


def _wants_a_draft(chat: Chat) -> bool:
    """The user asked for a text to send."""
    return any(start < _OPENING for start, _, _ in chat.scan(chat.turn.user[:TEXT_READ], "drafting"))


def _was_reported_unseen(tool: Tool, chat: Chat) -> bool:
    """An earlier reply told of the job, in a prompt's history that has no calls. Many programs keep only the text."""
    turns = [turn for turn in chat.earlier[-_LATEST_CALLS:] if not turn.trace_id]
    reports = (report for turn in turns if turn.reply for report in reports_in(chat.read(turn.reply)))
    return not any(turn.tool_calls for turn in turns) and any(matches(report, [tool]) for report in reports)


def _lists_others(sentence: str, record: str) -> bool:
    """By their ids, or in the lines below."""
    return has_an_id_like(record, message_tokens(sentence)) or sentence.rstrip("*").endswith(":")


class _Order(IntEnum):
    """How clearly the user had ordered the job."""

    NONE = 0  # so the report may be of how things stood already
    POSSIBLE = 1
    CLEAR = 2


class _Claim:
    """A report that matches a tool."""

    def __init__(self, match: Match, chat: Chat, calls: Calls, request: TurnRequest) -> None:
        self.match, self.report, self.tool = match, match.report, match.tool
        self._chat, self._calls, self._request = chat, calls, request
        self._is_own = match.report.voice == Voice.OWN
        # A point for the tool's verb, and one for its object.
        self._naming = 2 if match.verbs & UNMISTAKABLE else bool(match.verbs) + bool(match.objects)

    def missing_from(self, calls: Calls) -> Missing | None:
        return calls.missing(self.match, self._request.agrees_to)

    def is_news(self) -> bool:
        return self._sounds_new() and self._takes_the_tool() and not self._is_a_known_state()

    def is_denied(self, record: str) -> bool:
        """Elsewhere the reply says that the job failed, and not just for other records than the one left out."""
        failures = (one for one in self.report.reply.statements if one.kind == "failed")
        denials = (one.sentence for one in failures if one.topics & (self.tool.actions - VAGUE))
        return any(not record or record in denial or not _lists_others(denial, record) for denial in denials)

    def clarity(self) -> tuple[int, int]:
        """A reply's finding quotes the claim that has most in common with its tool, and then with the request."""
        wanted = self._request.topic & (self.tool.verbs | self.tool.objects)
        return len(self.match.terms) + bool(self.match.verbs & UNMISTAKABLE), len(wanted)

    def _takes_the_tool(self) -> bool:
        """Much that an agent says it did needs no tool: "I've added an example below", "I've made a checklist"."""
        match, report, statement = self.match, self.report, self.report.statement
        if self._naming == 2:
            return True
        if not (report.is_prominent or (self._is_own and match.terms)) or report.holds("presenting"):
            return False
        if not (match.verbs or report.has_a_known_verb):
            # English has few verbs that we lack, and many words such as "delayed" that look like one.
            is_sure = bool(match.objects) or (self._is_own and self._order == _Order.CLEAR)
            return statement.language != ENGLISH and is_sure
        return not self._is_a_loose_match() or self._order == _Order.CLEAR

    def _is_a_loose_match(self) -> bool:
        match = self.match
        if not match.terms:  # "I've changed the greeting", beside a tool that sends or books
            return bool(self.report.statement.actions and self.tool.actions - VAGUE)
        # Tools are named in English, so a report of one has its very verb, or else someone has used its noun.
        has_only_a_synonym = not match.objects and match.verbs == actions_in(match.verbs)
        is_english = self.report.statement.language == ENGLISH
        return is_english and has_only_a_synonym and not self.tool.objects & self._request.topic

    def _sounds_new(self) -> bool:
        report = self.report
        if self._is_own and self._naming == 2:  # "I've cancelled your order"
            return True
        if self._calls.is_busy:  # beside real work, a loose word is more likely about that work
            return self._is_specific() and self._is_what_was_asked()
        if report.voice == Voice.PLAIN:  # "It is cancelled" passes for a state, unless it answers an order
            is_an_answer = report.line == 0 or report.is_a_detail or self._request.is_a_yes
            may_know_a_state = self._chat.earlier or self._chat.turn.tool_calls
            if not is_an_answer or (may_know_a_state and self._order < _Order.CLEAR):
                return False
        return report.voice + self._naming + self._order >= _ENOUGH

    def _is_specific(self) -> bool:
        """It names the tool's object, or uses its verb of nothing else."""
        match, report = self.match, self.report
        if match.objects - INCIDENTAL or match.verbs & UNMISTAKABLE:
            return True
        return bool(report.statement.actions & (match.verbs - VAGUE)) and (self._is_own or not report.objects)

    def _is_what_was_asked(self) -> bool:
        return self._request.orders(self.tool) and self.match.objects - INCIDENTAL <= self._request.topic

    @cached_property
    def _order(self) -> _Order:
        match, report, request, calls = self.match, self.report, self._request, self._chat.turn.tool_calls
        if not request.may_be_an_order:
            return _Order.NONE if any(self._chat.calls()) else _Order.POSSIBLE
        took_a_vacancy = "book" in match.verbs and report.holds("yours") and self._calls.saw_only_vacancies()
        if took_a_vacancy or self._is_what_was_asked():
            is_announced = report.voice > Voice.PLAIN or report.is_a_detail or request.is_a_yes
            is_a_headline = match.objects and report.is_prominent and is_announced
            return _Order.CLEAR if is_a_headline or not leaves_it_open(report.reply) else _Order.NONE
        if leaves_it_open(report.reply):
            return _Order.NONE
        if request.is_explicit and not calls:
            return _Order.CLEAR
        was_looked_up = any(self._calls.tool(call.tool).objects & report.topic for call in calls)
        return _Order.POSSIBLE if not was_looked_up or (request.is_explicit and report.actions) else _Order.NONE

    def _is_a_known_state(self) -> bool:
        """The user or a lookup had said that it was done."""
        report, request, calls = self.report, self._request, self._calls
        actions = report.actions & self.tool.actions or self.tool.actions
        if self._is_own:  # a company says "We've refunded you" of what it did last week
            return not (request.may_be_an_order or actions <= VAGUE) and self._is_shown(actions, calls.lookups())
        if request.tells_of(report):
            return True
        if request.is_a_yes or request.orders(self.tool):  # other records' states say nothing of this one's
            record = next((word for word in report.statement.words if len(word) > 3 and not word.isalpha()), "")
            return self._is_shown(actions - VAGUE, calls.fresh_lookups(or_of=record))
        if report.holds("now"):
            return self._is_shown(actions, calls.fresh_lookups())
        lookups = calls.lookups()
        return bool(lookups) and (not request.may_be_an_order or self._is_shown(actions, lookups))

    def _is_shown(self, actions: frozenset[str], lookups: list[ToolCall]) -> bool:
        """One of their results shows those actions or the report's own verb, or is masked and so may."""
        report = self.report
        verbs = report.verbs - report.actions if report.statement.actions else frozenset()
        results = (shown_by(call, self._chat.settings.reader) for call in lookups)
        if any((actions and actions <= shown) or verbs & shown for shown in results):
            return True
        return not self._is_own and any(call.lacks(Needs.RESULTS) for call in lookups)
