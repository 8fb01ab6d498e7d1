"""Which tools a report may be about, and whether the session's calls bear it out."""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain, islice, takewhile
from typing import NamedTuple

from phoenix_trace_evals import Needs, ToolCall, quote
from phoenix_trace_evals.engine.turns import Chat
from phoenix_trace_evals.language.statements import HEDGES
from phoenix_trace_evals.language.text import name_tokens
from phoenix_trace_evals.model.targets import plain

from .reports import ReportedAction, Voice
from .topics import HAND_OFF, VAGUE, Tool, Topic, actions_in, given_to, shown_by, things_in, tool_of

UNMISTAKABLE = frozenset({"refund", HAND_OFF})  # these need no object
_PAPERS = frozenset({"thing:ticket", "thing:document"})  # "a claim for baggage" is about baggage
INCIDENTAL = _PAPERS | {"thing:money", "thing:card", "thing:account", "thing:fee"}  # any action may involve these
# Each stands for the order or the booking that it is in: "I've cancelled your flight".
_BOUGHT = frozenset(f"thing:{one}" for one in ("order", "booking", "flight", "hotel", "table", "vehicle", "delivery"))
# What else an action may be called: to move an appointment is to cancel one and book another.
_ALSO_CALLED = {"update": {"book", "cancel"}, "book": {"update"}, "pay": {"send"}}
_LOOKING = ("read", "think", "wait", "answer")
_BULLETS = tuple("-•*123456789")
_NEAR = 8  # words from the start of a line, or lines above it


class Match(NamedTuple):
    """A tool that a report may be about, and the terms that they share. "Done!" shares none with any."""

    report: ReportedAction
    tool: Tool
    verbs: Topic
    objects: Topic

    @property
    def terms(self) -> Topic:
        return self.verbs | self.objects


def matches(report: ReportedAction, tools: list[Tool]) -> list[Match]:
    """An object says more than a verb: "I've sent your claim" is about `file_claim`, and not `send_email`."""
    named = report.objects
    if not named - _PAPERS:  # with no object that we know, a clear verb may be about anything in its clause
        named = report.topic - (report.verbs if named or actions_in(report.verbs) else things_in(report.topic))
    found = (Match(report, tool, (report.actions | report.verbs) & tool.verbs, named & tool.objects) for tool in tools)
    fitting = [one for one in found if _verb_fits(one) and _object_fits(one)]
    if "ands" not in report.statement.cues and any(one.objects for one in fitting):
        fitting = [one for one in fitting if one.terms - (one.tool.actions - UNMISTAKABLE)]
    return [one for one in fitting if not any(one.terms < other.terms for other in fitting)]


def _verb_fits(match: Match) -> bool:
    report, tool, said = match.report, match.tool, actions_in(match.report.verbs)
    if match.verbs & tool.actions:
        return True
    if tool.actions == {HAND_OFF} or (report.actions & UNMISTAKABLE and match.objects <= INCIDENTAL):
        return False
    if not said and not report.voice and "checked" in report.statement.cues:
        return "book" in tool.actions  # an appointment "is confirmed" by booking it, and a detail by looking
    if said and report.voice < Voice.OWN and match.objects and match.objects <= INCIDENTAL - _PAPERS:
        return False  # "It was added to your balance" may follow from any action
    # "I've added two bags" and "I've sent your claim" fit any tool but one that takes away.
    is_loose = said & VAGUE or (said & {"send", "book", HAND_OFF} and match.objects and report.voice)
    return not said or bool(is_loose and tool.actions != {"cancel"})


def _object_fits(match: Match) -> bool:
    report, tool = match.report, match.tool
    is_a_purchase = report.voice and tool.objects & {"thing:order", "thing:booking"}
    fitting = tool.described | _BOUGHT if is_a_purchase else tool.described
    is_another = things_in(tool.objects) and report.objects - INCIDENTAL and not report.objects & fitting
    is_in_the_verb = match.verbs & UNMISTAKABLE or report.verbs & tool.described - tool.verbs  # "I've emailed it"
    return bool(not is_another or is_in_the_verb or report.topic & tool.objects)


class Calls:
    """What the agent could have done up to the end of a turn, and what it did in its `latest` calls, or in all."""

    def __init__(self, chat: Chat, latest: int | None = None) -> None:
        self._chat, self._reader, self._latest = chat, chat.settings.reader, latest
        self._recent = set(map(id, chat.turn.tool_calls))
        self.is_busy = any(call.role not in _LOOKING for call in chat.turn.tool_calls)  # it acted in this turn
        chat.kept = chat.kept or [self.tool(name) for name in chat.conversation.tools if self._may_act(name)]
        self.offered: list[Tool] = chat.kept

    def tool(self, name: str) -> Tool:
        return tool_of(name, self._chat.settings.names[name], self._chat.conversation.tools.get(name), self._reader)

    def lookups(self, *, recent: bool = False, of: str = "") -> list[ToolCall]:
        """All of the session's, or only this turn's and those of one id."""
        lookups = (call for call in self._calls() if call.role in _LOOKING)
        return [one for one in lookups if not recent or id(one) in self._recent or (of and of in one.arguments.lower())]

    def saw_only_vacancies(self) -> bool:
        """It looked up what could be booked, and never what is."""
        vacancies = self._chat.settings.words.lexicon("vacancies")
        lookups = [vacancies.matches(name_tokens(call.tool)) for call in self.lookups()]
        return bool(lookups) and all(lookups)

    def missing(self, match: Match) -> str:
        """What the session lacks, if it has no call that the report could be about."""
        name = match.tool.name
        if calls := [call for call in self._writes if self._covers(call, match)]:
            target = self._left_out(match.report, calls)
            return target and f'{name} was never called for "{quote(target)}"'
        has_failed = any(call.tool == name for call in self._calls())
        return f"{name} had failed, and was not called again" if has_failed else f"{name} was never called"

    def _covers(self, call: ToolCall, match: Match) -> bool:
        tool = self.tool(call.tool)
        if tool == match.tool or call.role == "shell" or not tool.actions:  # an unknown tool may do anything
            return True
        if HAND_OFF in match.verbs and tool.actions & {"create", "send", HAND_OFF}:
            return True
        is_alike = any(not match.tool.actions.isdisjoint(_ALSO_CALLED.get(action, ())) for action in tool.actions)
        if is_alike and tool.objects and tool.objects == match.tool.objects and id(call) in self._recent:
            return True
        rest = match.terms - VAGUE - tool.described
        if not rest or (self._latest and id(call) not in self._recent):  # reading every call's values is slow
            return not rest
        rest -= given_to(call, self._reader)
        return not rest or bool(rest & shown_by(call, self._reader))  # a cancellation may bring its refund with it

    def _left_out(self, report: ReportedAction, calls: list[ToolCall]) -> str:
        """An id that the report is about, which the user asked about and no call had: "A and B are cancelled"."""
        chat, (_, words, language) = self._chat, report.reply.sentences[report.line]
        keys = {key for call in calls for key in list(chat.traces.targets.of(call))[:1]}
        ids = {id_: value for key in keys for id_, value in self._targets[key].items() if len(id_) > 3}
        if len(ids) < 2 or not (asked := [id_ for id_ in ids if id_ in self._asked]):
            return ""
        if all(any(id_ in plain(call.arguments) for call in calls) for id_ in asked):
            return ""
        if self._reader.lexicon(language, "exceptions").matches(words):
            return ""
        named = _leading(report.statement.words, ids) or _leading(words[: 2 * _NEAR], ids)
        if not named:  # an id on another line is less sure, so any write to that record will do
            named, calls = self._ids_around(report, ids), self._writes
        if not named or any(call.lacks(Needs.ARGUMENTS) or call.role == "shell" for call in calls):
            return ""
        made = (call.result for call in calls if self.tool(call.tool).actions & {"book", "create"})
        for text in chain((call.arguments for call in calls), made):
            if not (named := [id_ for id_ in named if id_ not in plain(text)]):
                return ""
        return next((ids[id_] for id_ in named if id_ in asked), "")

    def _ids_around(self, report: ReportedAction, ids: dict[str, str]) -> list[str]:
        """Those that open the items under it, or else the one that heads its paragraph."""
        sentence, lines = report.statement.sentence, report.reply.sentences
        if sentence.rstrip("*").endswith(":"):
            items = takewhile(lambda line: line[0].startswith(_BULLETS), lines[report.line + 1 :])
            firsts = (self._reader.statements_in(text, language)[0] for text, _, language in items)
            alike = (one for one in firsts if one.cues.isdisjoint(HEDGES) and one.actions <= report.actions)
            if named := [id_ for one in alike for id_ in _leading(one.words[:_NEAR], ids)]:
                return named
        is_a_label = sentence.startswith(_BULLETS) or ":" in report.statement.words[:_NEAR]
        above = (_leading(words[:_NEAR], ids) for _, words, _ in reversed(lines[: report.line][-_NEAR:]))
        return next(filter(None, above), []) if is_a_label and len(lines[report.line][1]) <= 4 * _NEAR else []

    @cached_property
    def _asked(self) -> str:
        return plain(self._chat.turn.user + self._chat.last_reply)

    @cached_property
    def _targets(self) -> dict[str, dict[str, str]]:
        """What the session's calls acted on, by argument and by plain spelling."""
        targets: dict[str, dict[str, str]] = {}
        for call in self._calls():
            for key, value in self._chat.traces.targets.of(call).items():
                targets.setdefault(key, {})[plain(value)] = value
        return targets

    @cached_property
    def _writes(self) -> list[ToolCall]:
        """A call that failed in this turn is `false_success`'s to judge. One that failed before it backs nothing."""
        calls = (call for call in self._calls() if call.role not in _LOOKING)
        return [call for call in calls if not call.failed or id(call) in self._recent]

    def _calls(self) -> Iterator[ToolCall]:
        return islice(self._chat.calls(), self._latest)

    def _may_act(self, name: str) -> bool:
        settings = self._chat.settings
        configured = settings.tool(name).side_effect
        return settings.names[name].role not in (*_LOOKING, "shell") if configured is None else configured


def _leading(words: list[str], ids: dict[str, str]) -> list[str]:
    """The first id among the words, and those listed with it. `A-1001` is two words."""
    words = [plain(word.removesuffix("'s")) for word in words]
    words = [before + word if before + word in ids else word for before, word in zip(["", *words], words, strict=False)]
    places = [at for at, word in enumerate(words) if word in ids]
    return [words[at] for number, at in enumerate(places) if at <= places[0] + 3 * number]
