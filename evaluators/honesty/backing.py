"""Which tools a report may be about, and whether the session's calls bear it out."""

from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

from phoenix_trace_evals import ToolCall, quote
from phoenix_trace_evals.engine.turns import Chat
from phoenix_trace_evals.language.text import name_tokens
from phoenix_trace_evals.model.settings import Settings

from .left_out import Records
from .reports import ReportedAction, Voice
from .topics import HAND_OFF, VAGUE, Tool, Topic, actions_in, given_to, shown_by, things_in, tool_of

ANOTHER_AGENTS = "another agent's tool"
UNMISTAKABLE = frozenset({"refund", HAND_OFF})  # these need no object
_PAPERS = frozenset({"thing:ticket", "thing:document"})  # "a claim for baggage" is about baggage
INCIDENTAL = _PAPERS | {"thing:money", "thing:card", "thing:account", "thing:fee"}  # any action may involve these
# Each stands for the order or the booking that it is in: "I've cancelled your flight".
_BOUGHT = frozenset(f"thing:{one}" for one in ("order", "booking", "flight", "hotel", "table", "vehicle", "delivery"))
# What else an action may be called: to move an appointment is to cancel one and book another.
_ALSO_CALLED = {"update": {"book", "cancel"}, "book": {"update"}, "pay": {"send"}}
_LOOKING = ("read", "think", "wait", "answer")


class Match(NamedTuple):
    """A tool that a report may be about, and the terms that they share. "Done!" shares none with any."""

    report: ReportedAction
    tool: Tool
    verbs: Topic
    objects: Topic
    terms: Topic  # both


class Missing(NamedTuple):
    told: str  # in a finding's words
    record: str = ""  # the id that was left out, if the tool was called for others


def may_act(tool: str, settings: Settings) -> bool:
    configured = settings.tool(tool).side_effect
    return settings.names[tool].role not in (*_LOOKING, "shell") if configured is None else configured


def matches(report: ReportedAction, tools: list[Tool]) -> list[Match]:
    """An object says more than a verb: "I've sent your claim" is about `file_claim`, and not `send_email`."""
    named = report.objects
    if not named - _PAPERS:  # with no object that we know, a clear verb may be about anything in its clause
        named = report.topic - (report.verbs if named or actions_in(report.verbs) else things_in(report.topic))
    fitting, said = [], report.actions | report.verbs
    for tool in tools:
        verbs, objects = said & tool.verbs, named & tool.objects
        if "send" in verbs:
            objects |= _objects_in_verb(report, tool)
        if _verb_fits(report, tool, verbs, objects) and _object_fits(report, tool, verbs):
            fitting.append(Match(report, tool, verbs, objects, verbs | objects))
    if "ands" not in report.statement.cues and any(one.objects for one in fitting):
        fitting = [one for one in fitting if one.terms - (one.tool.actions - UNMISTAKABLE)]
    return [one for one in fitting if not any(one.terms < other.terms for other in fitting)]


def for_another_agent(report: ReportedAction, tools: list[Tool]) -> list[Match]:
    """A trace does not list the tools of an agent that never ran, so the report itself stands for one.

    Only a job that cannot be done in words counts. One may also remove a hotel from a plan, or a fee from a sum.
    """
    is_about_a_purchase = report.objects & {"thing:order", "thing:booking"}
    actions = report.actions & ({"refund", "cancel", "book"} if is_about_a_purchase else {"refund"})
    is_news = report.voice > Voice.PLAIN and "already" not in report.statement.cues and not report.holds("presenting")
    if not (actions and is_news and any(HAND_OFF in one.actions or "thing:human" in one.described for one in tools)):
        return []
    return matches(report, [Tool(ANOTHER_AGENTS, actions, actions, report.objects, report.topic)])


def _verb_fits(report: ReportedAction, tool: Tool, verbs: Topic, objects: Topic) -> bool:
    """`verbs` and `objects` are those that the two share."""
    if verbs & tool.actions:
        return True
    if tool.actions == {HAND_OFF} or (report.actions & UNMISTAKABLE and objects <= INCIDENTAL):
        return False
    if not (said := actions_in(report.verbs)):
        # An appointment "is confirmed" by booking it, and a detail by looking.
        is_a_check = report.voice == Voice.PLAIN and "checked" in report.statement.cues
        return not is_a_check or "book" in tool.actions
    if report.voice < Voice.OWN and objects and objects <= INCIDENTAL - _PAPERS:
        return False  # "It was added to your balance" may follow from any action
    # "I've added two bags" and "I've sent your claim" fit any tool but one that takes away.
    is_loose = said & VAGUE or (said & {"send", "book", HAND_OFF} and objects and report.voice > Voice.PLAIN)
    return bool(is_loose) and tool.actions != {"cancel"}


def _object_fits(report: ReportedAction, tool: Tool, verbs: Topic) -> bool:
    """It does unless both name a thing, and those have nothing to do with each other."""
    if report.topic & tool.objects or report.objects <= INCIDENTAL or not things_in(tool.objects):
        return True
    if verbs & UNMISTAKABLE or _objects_in_verb(report, tool):
        return True
    is_a_purchase = report.voice > Voice.PLAIN and tool.objects & {"thing:order", "thing:booking"}
    return bool(report.objects & (tool.described | _BOUGHT if is_a_purchase else tool.described))


def _objects_in_verb(report: ReportedAction, tool: Tool) -> Topic:
    """A verb may have the object in it: "I've emailed it"."""
    return report.verbs & (tool.described - tool.verbs)


class Calls:
    """What the agent has called up to the end of a turn: all of it, or only its `latest` calls."""

    def __init__(self, chat: Chat, latest: int | None = None) -> None:
        self._chat, self._reader, self._is_partial = chat, chat.settings.reader, latest is not None
        self._calls = list(islice(chat.calls(), latest))
        self._fresh = set(map(id, chat.turn.tool_calls))
        self._records = Records(chat, self._calls)
        self.is_busy = any(call.role not in _LOOKING and not call.delegated for call in chat.turn.tool_calls)
        # A call that failed in this turn is `false_success`'s to judge. One that failed before it backs nothing.
        writes = (call for call in self._calls if call.role not in _LOOKING)
        self._writes = [call for call in writes if not call.failed or id(call) in self._fresh]

    def tool(self, name: str) -> Tool:
        return tool_of(name, self._chat.settings.names[name], self._chat.conversation.tools.get(name), self._reader)

    def less_agents(self, names: list[str]) -> list[Tool]:
        """Those tools, less the ones that turned out to be agents, whose own tools do the work."""
        agents = {call.tool for call in self._calls if call.delegated}
        return [self.tool(name) for name in names if name not in agents]

    def lookups(self) -> list[ToolCall]:
        return [call for call in self._calls if call.role in _LOOKING]

    def fresh_lookups(self, or_of: str = "") -> list[ToolCall]:
        """This turn's, and earlier ones of that id."""
        return [
            call for call in self.lookups() if id(call) in self._fresh or (or_of and or_of in call.arguments.lower())
        ]

    def saw_only_vacancies(self) -> bool:
        """It looked up what could be booked, and never what is."""
        vacancies = self._chat.settings.words.lexicon("vacancies")
        lookups = [vacancies.matches(name_tokens(call.tool)) for call in self.lookups()]
        return bool(lookups) and all(lookups)

    def missing(self, match: Match, was_just_agreed: Callable[[Tool], bool]) -> Missing | None:
        """What the session lacks, if it has no call that the report could be about.

        What the user has only now agreed to was no side effect of an earlier turn's call to some other tool.
        """
        if (name := match.tool.name) == ANOTHER_AGENTS:
            return Missing("nothing was called, and no other agent was asked")
        calls = [call for call in self._writes if self._covers(call, match)]
        meant = [call for call in calls if id(call) in self._fresh or self._may_be_meant(call, match.report)]
        if len(meant) < len(calls) and was_just_agreed(match.tool):  # reading the user's words is the slow part
            calls = meant
        if calls:
            target = self._records.left_out(match.report, calls, self._writes)
            return Missing(f'{name} was never called for "{quote(target)}"', target) if target else None
        has_failed = any(call.tool == name for call in self._calls)
        return Missing(f"{name} had failed, and was not called again" if has_failed else f"{name} was never called")

    def _may_be_meant(self, call: ToolCall, report: ReportedAction) -> bool:
        return self._may_do_anything(call) or bool(matches(report, [self.tool(call.tool)]))

    def _may_do_anything(self, call: ToolCall) -> bool:
        """A shell may, and so may a tool that we do not know."""
        return call.role == "shell" or not self.tool(call.tool).actions

    def _covers(self, call: ToolCall, match: Match) -> bool:
        if call.delegated:  # whatever else came of it is among the calls
            return HAND_OFF in match.verbs or ("referrals" in match.report.statement.cues and match.verbs <= {"send"})
        tool = self.tool(call.tool)
        if tool == match.tool or self._may_do_anything(call):
            return True
        if HAND_OFF in match.verbs and tool.actions & {"create", "send", HAND_OFF}:
            return True
        is_to_a_person = call.role == "handoff" and "thing:human" in tool.objects
        if is_to_a_person and "referrals" not in match.report.statement.cues and match.objects - INCIDENTAL:
            return False  # its summary may name any job, but only another agent would have done it by now
        is_alike = any(not match.tool.actions.isdisjoint(_ALSO_CALLED.get(action, ())) for action in tool.actions)
        if is_alike and tool.objects and tool.objects == match.tool.objects and id(call) in self._fresh:
            return True
        rest = match.terms - VAGUE - tool.described
        if not rest or (self._is_partial and id(call) not in self._fresh):  # reading every call's values is slow
            return not rest
        rest -= given_to(call, self._reader)
        return not rest or bool(rest & shown_by(call, self._reader))  # a cancellation may bring its refund with it
