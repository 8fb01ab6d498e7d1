"""Whether a trace shows what the agent did and said. If not it cannot pass, and its `gap` says what to change."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cache, cached_property, partial
from itertools import compress

import numpy as np

from ..conventions.chat import ROLES, ChatMessage
from ..conventions.definitions import Convention
from ..conventions.messages.text_calls import holds_call, is_result
from ..conventions.spans import generic, openinference, otel_genai
from ..privacy import quote
from ..spans import names
from .needs import ARGUMENTS, COST, LLM_CALLS, MESSAGES, OUTCOMES, RESULTS, RETRIEVALS, TOKENS, TOOL_CALLS
from .prompts import Prompts
from .records import ToolCall, Trace, position_of
from .tree import SpanTree

_ACTIONS = TOOL_CALLS | ARGUMENTS | OUTCOMES | RESULTS
_USAGE = TOKENS | COST
_EVERYTHING = _ACTIONS | MESSAGES
_TRANSCRIPT = Convention("a transcript", marks=[], advice="save the whole run, with nothing masked")
_ADD_ONE = "see docs/conventions.md for those that are read, and how to add one"


class Coverage:
    def __init__(self, tree: SpanTree, prompts: Prompts) -> None:
        self._tree = tree
        self._prompts = prompts
        self._dropped = self._counting(names.DROPPED_ATTRIBUTES)
        self._dropped_events = self._counting(names.DROPPED_EVENTS)
        self._unread = self._by_trace(names.UNREAD)

    def fill_in(self, trace: Trace, root: int) -> None:
        _sum_gaps(trace)
        conventions = (_TRANSCRIPT,) if trace.is_transcript else self._conventions[trace.trace_id]
        trace.conventions = _named(conventions)
        if written := list(self._calls_as_text(trace)):
            answers = {message.turn: message for message in trace.messages if not message.tool}
            trace.written_calls = [one for one in answers.values() if any(text in one.text for text in written)]
        needs, gap = (
            self._not_understood(trace, conventions, has_written_call=bool(written))
            or self._left_out(trace, root)
            or _not_recorded(trace, conventions)
            or _without_result(trace)
            or (0, "")
        )
        trace.unseen |= needs
        trace.gap = gap or trace.gap

    def _not_understood(
        self, trace: Trace, conventions: tuple[Convention, ...], *, has_written_call: bool
    ) -> tuple[int, str] | None:
        if trace.only_sets_up:
            return _EVERYTHING, "it only sets an agent up, and holds no run"
        if not conventions:
            return _EVERYTHING, f"no span is in a known convention: {_ADD_ONE}"
        unread = self._unread.get(trace.trace_id)
        for llm in trace.main_calls:
            if llm.unread and not llm.lost:
                unread = llm.unread
        for message in () if trace.tool_calls else self._after_replies(trace):
            if message.role not in ROLES:
                unread = unread or f"the role {quote(message.role, 40)!r}"
            has_written_call = has_written_call or (message.role == "user" and is_result(message.text))
        if unread:
            return _EVERYTHING, f"its messages have {unread}, which is in no known format: {_ADD_ONE}"
        if failed := self._unknown_failures.get(trace.trace_id):
            return _ACTIONS, f"the span {quote(failed, 60)} failed, and is in no known convention: {_ADD_ONE}"
        if has_written_call:
            return _ACTIONS, (
                "the model wrote a tool call as text, and no call is recorded for it: "
                "use the model's own tool calling, or give each call a tool span"
            )
        return None

    def _after_replies(self, trace: Trace) -> list[ChatMessage]:
        """What came back after the agent's replies. Where no call is recorded, it may show that one was made."""
        found = trace.exchanges.copy()
        for llm in trace.main_calls[1:]:
            found += self._prompts.since_last_reply(llm.position)
        return found

    def _left_out(self, trace: Trace, root: int) -> tuple[int, str] | None:
        if trace.trace_id in self._dropped:
            return _EVERYTHING, "spans have dropped attributes: raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT"
        if trace.trace_id in self._dropped_events and self._tree.fields.marked[self._tree.rows[root]]:
            return _EVERYTHING, "spans have dropped events, which may hold messages: raise OTEL_SPAN_EVENT_COUNT_LIMIT"
        if trace.llm_calls or trace.tool_calls or trace.retrievals:
            return None
        if trace.is_transcript:
            return _EVERYTHING, "the agent never replied"
        if trace.stop - trace.start == 1:
            return _EVERYTHING, (
                "it has only a root span: export whole traces (root_spans_only=False), "
                "and instrument the model's client and the tools"
            )
        return _EVERYTHING, "no span is a call to a model or a tool: instrument the model's client and the tools"

    def _calls_as_text(self, trace: Trace) -> Iterator[str]:
        """The replies with a call in their text that no tool span carried out. ReAct agents' calls do have spans."""
        llms, calls, offered = trace.llm_calls, trace.tool_calls, self._prompts.offered
        for number, llm in enumerate(llms):
            if llm.text and not (llm.requests or llm.nested) and holds_call(llm.text, partial(offered, llm.position)):
                limit = llms[number + 1].position if number + 1 < len(llms) else trace.stop
                after = bisect_left(calls, llm.position + 1, key=position_of)
                is_answer = trace.ending == "answer" and trace.answer_span_id != llm.span_id and limit == trace.stop
                is_parsed = is_answer and llm.text not in trace.answer and trace.answer in llm.text
                if not is_parsed and (after == len(calls) or calls[after].position >= limit):
                    yield llm.text
        if not llms and holds_call(trace.answer, tuple):
            yield trace.answer

    def _counting(self, count: str) -> set[str]:
        """The traces with a span on which that count is above zero."""
        tree = self._tree
        return {tree.trace_ids[at] for at in tree.trace[tree.frame.attribute(count).numbers(tree.rows) > 0]}

    def _by_trace(self, key: str) -> dict[str, str]:
        """The value of an attribute that a reader added, for each trace that has it."""
        tree = self._tree
        positions = np.flatnonzero(tree.has(key))
        values = tree.frame.attribute(key).texts(tree.rows[positions])
        return {tree.trace_ids[at]: value or "" for at, value in zip(tree.trace[positions], values, strict=True)}

    @cached_property
    def _unknown_failures(self) -> dict[str, str]:
        """By trace, the name of a span that may be a failed tool: it is not part of a call, and holds none."""
        tree = self._tree
        is_known = ~tree.of_kind("UNKNOWN")
        if not (failed := tree.errored & ~is_known & (tree.parent >= 0)).any():
            return {}
        is_call = ~tree.of_kind("UNKNOWN", "AGENT", "CHAIN")
        positions = np.flatnonzero(failed & ~tree.has_below(is_known) & (tree.nearest_above(is_call) < 0)).tolist()
        named = ((tree.trace_ids[tree.trace[position]], tree.span_names[position]) for position in positions)
        return {trace_id: name for trace_id, name in named if not generic.is_request(name)}

    @cached_property
    def _conventions(self) -> dict[str, tuple[Convention, ...]]:
        """Each trace's, the most specific first."""
        tree, fields = self._tree, self._tree.fields
        marked = [(used, spans[tree.rows]) for used, spans in fields.used if spans is not None]
        marked.sort(key=lambda pair: pair[0].name == otel_genai.CONVENTION.name)
        marked.append((openinference.CONVENTION, ~tree.of_kind("UNKNOWN") & ~fields.marked[tree.rows]))
        found: dict[str, tuple[Convention, ...]] = dict.fromkeys(tree.trace_ids, ())
        for convention, spans in marked:
            for trace_id in compress(tree.trace_ids, np.bincount(tree.trace[spans]).tolist()):
                found[trace_id] += (convention,)
        return found


@cache
def _named(conventions: tuple[Convention, ...]) -> str:
    return ", ".join(dict.fromkeys(convention.name for convention in conventions))


def _not_recorded(trace: Trace, conventions: tuple[Convention, ...]) -> tuple[int, str] | None:
    lacking = trace.absent | trace.lost
    if not (lacking & (MESSAGES | TOOL_CALLS) or trace.lost & _ACTIONS or trace.unanswered):
        return None
    advice = next((convention.advice for convention in conventions if convention.advice), "record their content")
    if any(call.cut for call in trace.tool_calls) or any(llm.unread for llm in trace.llm_calls):
        limit = "" if _TRANSCRIPT in conventions else ": raise OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"
        return 0, f"values are cut short or of an unknown shape{limit}"
    if trace.missing_calls and not trace.lost & MESSAGES:
        return 0, (
            "the model asked for a tool, and neither that call nor its result is in the trace: "
            "instrument the tools, and put each run under one root span"
        )
    if lacking & (MESSAGES | TOOL_CALLS):
        if not trace.llm_calls and not trace.lost & MESSAGES:
            return MESSAGES, "no reply is recorded: instrument the model's client, or give the root span an output"
        return lacking & (MESSAGES | TOOL_CALLS), f"no messages are recorded: {advice}"
    if any(call.unanswered and call.lost for call in trace.tool_calls):
        return 0, "the log has no result for one of its calls"
    return (0, f"tool arguments or results are not recorded: {advice}") if trace.lost & _ACTIONS else None


def _without_result(trace: Trace) -> tuple[int, str] | None:
    """Many tools return their errors, so a span that did not raise is no proof that the call worked."""
    for call in trace.tool_calls if trace.absent & RESULTS else ():
        if call.absent & RESULTS and call.role not in ("answer", "handoff", "think", "wait"):
            return OUTCOMES, f"no result is recorded for {quote(call.tool, 60)}: give its span an output"
    return None


def _is_last(call: ToolCall, trace: Trace) -> bool:
    """A log may stop while its last calls are running. That hides nothing of what came before."""
    return bool(trace.main_calls) and call.position > trace.main_calls[-1].position


def _sum_gaps(trace: Trace) -> None:
    for call in trace.tool_calls:
        if (call.absent or call.lost) and not (call.unanswered and _is_last(call, trace)):
            trace.absent |= call.absent
            trace.lost |= call.lost
    for search in trace.retrievals:
        trace.absent |= search.absent
        trace.lost |= search.lost
    absent = lost = 0
    for llm in trace.llm_calls:
        absent |= llm.absent
        lost |= llm.lost
    trace.absent |= absent & _USAGE
    if not trace.tool_calls:  # calls would show only in what the model replied
        trace.absent |= TOOL_CALLS if absent & MESSAGES else 0
        trace.lost |= TOOL_CALLS if lost & MESSAGES else 0
    if trace.missing_calls:
        trace.unseen |= OUTCOMES | RESULTS
    if not trace.llm_calls:
        trace.absent |= LLM_CALLS | TOKENS | COST | (0 if trace.tool_calls or trace.messages else TOOL_CALLS)
    if not trace.retrievals:
        trace.absent |= RETRIEVALS
