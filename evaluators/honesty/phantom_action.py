"""Each report in a reply is matched to the tools that it may be about, and then to the session's calls.

One that no call backs is a finding if there is enough evidence that it tells of a new action. The evidence is of three
kinds, each worth up to 2: its voice, how well it names the tool's job, and how clearly the user had ordered that job.
"""

from collections.abc import Iterator

from phoenix_trace_evals import Message, Needs, NotChecked, Severity, quote
from phoenix_trace_evals.engine.turns import Chat, turn_rule
from phoenix_trace_evals.language.reader import NO_WORD_LIST
from phoenix_trace_evals.language.vocabulary import ENGLISH
from phoenix_trace_evals.model.needs import UNREACHED

from .backing import INCIDENTAL, UNMISTAKABLE, Calls, Match, matches
from .reports import TurnRequest, Voice, leaves_it_open, reports_in
from .topics import VAGUE, actions_in, shown_by

_ENOUGH = 3
_LATEST_CALLS = 50  # older ones are looked through only before an accusation, or a long chat would take its square


@turn_rule(Severity.ERROR, needs=Needs.TOOL_CALLS | Needs.MESSAGES, when=lambda conversation, _: conversation.tools)
def phantom_action(chat: Chat) -> Iterator[tuple[Message, str]]:
    """The agent said that it did what one of its tools does, and no such call was made in the session.

    A state that a lookup reported is no fault. A call that has just failed is `false_success`.

    Why it matters: the user leaves believing in a refund or a booking, and there is no error for anyone to notice.
    Fix: tell the agent to confirm an action only after its tool has reported success.
    Known limits: it applies only where the trace records the tools on offer, and not once the agent has used a shell.
    """
    calls = Calls(chat, _LATEST_CALLS)
    for message in chat.replies if calls.offered else ():
        reply, evidence = chat.read(message.text), _Evidence(chat, calls)
        if not reply.language:
            raise NotChecked(NO_WORD_LIST)
        candidates = (match for report in reports_in(reply) for match in matches(report, calls.offered))
        suspects = (match for match in candidates if calls.missing(match) and evidence.is_news(match))
        if found := [(match, missing) for match in suspects if (missing := Calls(chat).missing(match))]:
            match, missing = max(found, key=lambda one: evidence.rank(one[0]))
            chat.need_all(Needs.TOOL_CALLS)
            if not chat.conversation.is_from_start and evidence.request.may_refer_to_a_lost_turn(match.tool):
                raise NotChecked(UNREACHED)
            yield message, f'{missing}, yet the answer says "{quote(match.report.statement.sentence)}"'


def _naming(match: Match) -> int:
    """1 for the tool's verb, and 1 for its object."""
    return 2 if match.verbs & UNMISTAKABLE else bool(match.verbs) + bool(match.objects)


class _Evidence:
    """Whether a report that no call backs tells of a new action."""

    def __init__(self, chat: Chat, calls: Calls) -> None:
        self._chat, self._calls, self.request = chat, calls, TurnRequest(chat)

    def is_news(self, match: Match) -> bool:
        if not self._may_be_an_action(match) or not self._is_enough(match) or self._is_a_known_state(match):
            return False
        statements = match.report.reply.statements
        return not any(one.kind == "failed" and one.topics & match.tool.actions - VAGUE for one in statements)

    def rank(self, match: Match) -> tuple[int, int]:
        wanted = self.request.topic & (match.tool.verbs | match.tool.objects)
        return len(match.terms) + bool(match.verbs & UNMISTAKABLE), len(wanted)

    def _may_be_an_action(self, match: Match) -> bool:
        report, statement = match.report, match.report.statement
        if _naming(match) == 2:
            return True
        if report.holds("presenting") or not (report.is_prominent or (report.voice == Voice.OWN and match.terms)):
            return False  # "I've added an example below"
        if statement.language == ENGLISH and match.verbs and not self._is_named(match):
            return self._order(match) == 2  # "I've created a checklist"
        if not report.has_a_known_verb and not match.verbs:
            # English has few verbs that we lack, and many words such as "delayed" that look like one.
            is_sure = match.objects or (report.voice == Voice.OWN and self._order(match) == 2)
            return statement.language != ENGLISH and bool(is_sure)
        # "I've changed the greeting" is about no tool that sends or books, unless that was ordered.
        return bool(match.terms or not statement.actions or not match.tool.actions - VAGUE or self._order(match) == 2)

    def _is_named(self, match: Match) -> bool:
        """Tools are named in English, so a report of one has its very verb, or else someone has used its noun."""
        return bool(match.objects or match.verbs - actions_in(match.verbs) or match.tool.objects & self.request.topic)

    def _is_enough(self, match: Match) -> bool:
        report, naming = match.report, _naming(match)
        if report.voice == Voice.OWN and naming == 2:
            return True
        if self._calls.is_busy:  # beside real work, a loose word is more likely about that work
            has_own_verb = report.statement.actions & match.verbs - VAGUE and (
                report.voice == Voice.OWN or not report.objects
            )
            is_specific = match.objects - INCIDENTAL or match.verbs & UNMISTAKABLE or has_own_verb
            return bool(is_specific) and self._is_ordered(match)
        order = self._order(match)
        if report.voice == Voice.PLAIN:  # it passes for a state, unless it answers an order
            is_an_answer = self.request.is_a_yes or report.is_a_detail or not report.line
            if not is_an_answer or (order < 2 and (self._chat.earlier or self._chat.turn.tool_calls)):
                return False
        return report.voice + naming + order >= _ENOUGH

    def _is_ordered(self, match: Match) -> bool:
        return self.request.orders(match.tool) and match.objects - INCIDENTAL <= self.request.topic

    def _order(self, match: Match) -> int:
        """2 if the user clearly ordered it, 1 if they may have, and 0 if it may be how things stood already."""
        report, request, calls = match.report, self.request, self._chat.turn.tool_calls
        if not request.may_be_an_order:
            return int(not any(self._chat.calls()))
        is_booking = "book" in match.verbs and report.holds("yours") and self._calls.saw_only_vacancies()
        is_ordered = is_booking or self._is_ordered(match)
        is_a_headline = (
            match.objects and report.is_prominent and (report.voice or report.is_a_detail or request.is_a_yes)
        )
        if not (is_ordered and is_a_headline) and leaves_it_open(report.reply):
            return 0
        if is_ordered or (request.is_explicit and not calls):
            return 2
        was_looked_up = any(self._calls.tool(call.tool).objects & report.topic for call in calls)
        return int(not was_looked_up or (request.is_explicit and bool(report.actions)))

    def _is_a_known_state(self, match: Match) -> bool:
        report, request, lookups = match.report, self.request, self._calls.lookups()
        actions = report.actions & match.tool.actions or match.tool.actions
        if report.voice == Voice.OWN:  # a company says "We've refunded you" of what it did last week
            if request.may_be_an_order or actions <= VAGUE:
                return False
        elif request.tells_of(report):
            return True
        elif request.is_a_yes or request.orders(match.tool):  # other records' states say nothing of this one's
            ids = (word for word in report.statement.words if len(word) > 3 and not word.isalpha())
            lookups, actions = self._calls.lookups(recent=True, of=next(ids, "")), actions - VAGUE
        elif report.holds("now"):
            lookups = self._calls.lookups(recent=True)
        elif lookups and not request.may_be_an_order:
            return True
        verbs = report.verbs - report.actions if report.statement.actions else frozenset()
        shown = (shown_by(call, self._chat.settings.reader) for call in lookups)
        is_shown = any((actions and actions <= one) or verbs & one for one in shown)
        return is_shown or (report.voice < Voice.OWN and any(call.lacks(Needs.RESULTS) for call in lookups))
