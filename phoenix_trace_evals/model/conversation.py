"""A trace's spans put together as a conversation: who asked, what was called, what was said."""

import itertools
from bisect import bisect_left, bisect_right
from collections import defaultdict, deque
from collections.abc import Iterable
from typing import TypeVar

import numpy as np
from openinference.semconv.trace import SpanAttributes

from ..frame import names
from ..frame.chat import ChatMessage, Request, Unanswered
from ..frame.values import canonical, structured
from .endings import Endings
from .llm_calls import llm_calls
from .needs import (
    ARGUMENTS,
    COST,
    LLM_CALLS,
    MESSAGES,
    OUTCOMES,
    PROMPTS,
    RESULTS,
    RETRIEVALS,
    TIMES,
    TOKENS,
    TOOL_CALLS,
)
from .prompts import Prompts
from .records import LlmCall, Retrieval, ToolCall, Trace, position_of
from .results import is_masked
from .retrievals import retrievals
from .root_values import task_in
from .settings import Settings
from .span_errors import SpanErrors
from .tool_calls import CallReader, ToolSpans
from .tree import SpanTree

_Placed = TypeVar("_Placed", ToolCall, LlmCall, Retrieval)


class Conversations:
    def __init__(self, tree: SpanTree, errors: SpanErrors, prompts: Prompts, settings: Settings) -> None:
        self._tree = tree
        self._errors = errors
        self._prompts = prompts
        self._settings = settings
        self._reader = CallReader(settings)
        self._spans = ToolSpans(tree, errors, self._reader)
        self._compactions = np.flatnonzero(tree.frame.attribute(names.COMPACTION).present()[tree.rows]).tolist()

    def traces(self) -> list[Trace]:
        tree = self._tree
        bounds = tree.bounds.tolist()
        root_rows = tree.rows[tree.roots]
        attribute = tree.frame.attribute
        inputs = attribute(SpanAttributes.INPUT_VALUE)
        endings = Endings(tree, self._errors, self._settings)
        timed = np.logical_and.reduceat(tree.timed, tree.bounds[:-1]) if tree.size else tree.timed
        traces = []
        for number, (root, row, name, tools, llms, searches, closing, is_timed) in enumerate(
            zip(
                tree.roots.tolist(),
                root_rows.tolist(),
                tree.name.take(tree.roots).tolist(),
                _by_trace(list(self._spans.calls.values()), bounds),
                _by_trace(llm_calls(tree, self._errors, self._settings), bounds),
                _by_trace(retrievals(tree, self._errors), bounds),
                attribute(names.CLOSING_MESSAGE).take(root_rows),
                timed.tolist(),
                strict=True,
            )
        ):
            start, stop = bounds[number : number + 2]
            trace = Trace(tree.trace_ids[number], tree.span_ids[root], name, start, stop, tools, llms, searches)
            trace.absent = 0 if is_timed else TIMES
            self._pair(trace)
            self._open(trace)
            if not trace.user_messages:
                trace.user_messages.append(task_in(inputs.at(row)) if tree.kind[root] != "TOOL" else "")
            _number_calls(trace, self._turns(trace))
            endings.settle(trace, root, user_spoke_last=closing is not None)
            trace.tool_calls = [call for call in trace.tool_calls if not self._settings.names[call.tool].carries_answer]
            for step, call in enumerate(trace.tool_calls):
                call.step = step
            _sum_gaps(trace)
            traces.append(trace)
        return traces

    def _pair(self, trace: Trace) -> None:
        """Match each request to its span. One with no span is still a call if a later prompt has its result."""
        spans = trace.tool_calls
        by_id: defaultdict[str, deque[ToolCall]] = defaultdict(deque)
        by_tool: defaultdict[str, deque[ToolCall]] = defaultdict(deque)
        for call in spans:
            by_tool[call.tool].append(call)
            if call.call_id:
                by_id[call.call_id].append(call)
        spanless: list[ToolCall] = []
        echoes: dict[int, str] = {}
        llms = trace.llm_calls
        for number, llm in enumerate(llms):
            if not llm.requests:
                continue
            following = _next_of_its_agent(llms, number)
            limit = following.position if following else trace.stop
            calls = [
                (by_id and _first_free(by_id.get(request.id), llm))
                or _first_free(by_tool.get(request.tool), llm, request, limit)
                for request in llm.requests
            ]
            if not all(calls):  # a span may spell the tool's name another way, as those of handoffs do
                at = bisect_left(spans, llm.position, key=position_of)
                gap = spans[at : bisect_left(spans, limit, key=position_of)]
                renamed = deque(call for call in gap if call.nested == llm.nested)
                calls = [call or _first_free(renamed, llm) for call in calls]
            results = None
            for place, span in enumerate(calls):
                request, result = llm.requests[place], None
                if following and not (span and self._spans.has_outcome(span)):
                    results = self._results(llm, following) if results is None else results
                    result = results.get(place)
                if span:
                    self._adopt(span, request, llm)
                    if result and not span.unanswered:
                        echoes[span.position] = result.text
                elif result or self._settings.names[request.tool].role == "answer":
                    spanless.append(self._from_messages(trace, llm.span_id, llm.position, request, result))
                    spanless[-1].nested = llm.nested
                else:
                    trace.unanswered.append((llm, request))
        for call in spans:
            self._spans.finish(call, echoes.get(call.position))
        if spanless:
            trace.tool_calls = sorted(spans + spanless, key=position_of)

    def _results(self, llm: LlmCall, following: LlmCall) -> dict[int, ChatMessage]:
        waiting = Unanswered()
        waiting.ask(enumerate(llm.requests))
        results = [message for message in self._prompts.since_last_reply(following.position) if message.role == "tool"]
        return {place: result for result in results if (place := waiting.answered_by(result)) is not None}

    def _adopt(self, call: ToolCall, request: Request, llm: LlmCall) -> None:
        """The model's own words name the arguments, where a span has them bare, cut or not at all."""
        call.call_id = call.call_id or request.id
        if request.arguments is not None and not is_masked(request.arguments):
            call.requested = request.arguments
            if (call.absent | call.lost) & ARGUMENTS or not isinstance(call.args, dict) or "0" in call.args:
                self._reader.arguments(call, request.arguments)
        elif request.arguments is None and call.absent & ARGUMENTS:
            # Where content is recorded at all, a call that shows no arguments had none.
            given = self._prompts.since_last_reply(llm.position)
            if self._spans.has_result(call) or any(one.text and not is_masked(one.text) for one in given):
                self._reader.arguments(call, "{}")

    def _from_messages(
        self, trace: Trace, span_id: str, position: int, request: Request, result: ChatMessage | None
    ) -> ToolCall:
        call = ToolCall(trace.trace_id, span_id, position, request.tool, request.id)
        call.requested, call.asked_at, call.unanswered = request.arguments, position, result is None
        self._reader.arguments(call, request.arguments)
        self._reader.result(call, result.text if result else None, "" if result and result.is_error else None)
        return call

    def _open(self, trace: Trace) -> None:
        """The first prompt holds the task and, in a chat, the earlier turns."""
        first = next((llm for llm in trace.llm_calls if not llm.nested), None)
        messages = self._prompts.whole(first.position) if first else []
        if not messages:
            trace.absent |= PROMPTS
        asked = len(messages) - 1
        while asked >= 0 and messages[asked].role != "user":
            asked -= 1
        resumed = {call.tool for call in trace.tool_calls if first and call.position < first.position}
        requests: list[Request] = []
        waiting = Unanswered()
        for place, message in enumerate(messages):
            if is_masked(message.text):
                trace.lost |= PROMPTS
            elif place == asked:
                trace.user_messages.append(message.text)
            else:
                trace.context.append(message.text)
            if message.requests:
                waiting.ask(enumerate(message.requests, len(requests)))
                requests += message.requests
            elif message.role == "tool" and (number := waiting.answered_by(message)) is not None:
                call = self._from_messages(trace, "", -1, requests[number], message)
                # A resumed run executes the call first, and then shows it to the model.
                if place > asked and call.tool in resumed:
                    continue
                trace.earlier_calls.append(call)
                if place > asked and not call.succeeded:
                    trace.lost |= OUTCOMES  # this turn's failure belongs to another trace

    def _turns(self, trace: Trace) -> list[int]:
        """The positions at which the user spoke again, after an answer that called nothing, or a compaction."""
        turns = []
        previous = None
        for llm in trace.llm_calls:
            if llm.nested:
                continue
            if previous and self._user_may_speak(trace, previous, llm):
                said = [one.text for one in self._prompts.since_last_reply(llm.position) if one.role == "user"]
                if said and said[-1] != trace.task:
                    turns.append(llm.position)
                    trace.user_messages.append("\n".join(said))
                    tree = self._tree
                    trace.waited += max(int(tree.start[llm.position]) - int(tree.end[previous.position]), 0) / 1e6
            previous = llm
        return turns

    def _user_may_speak(self, trace: Trace, previous: LlmCall, llm: LlmCall) -> bool:
        if previous.text and not previous.requests and not _called_between(trace, previous, llm):
            return True
        return bisect_left(self._compactions, previous.position) < bisect_left(self._compactions, llm.position)


def _by_trace(records: list[_Placed], bounds: list[int]) -> Iterable[list[_Placed]]:
    cuts = np.searchsorted([record.position for record in records], bounds).tolist()
    return (records[start:stop] for start, stop in itertools.pairwise(cuts))


def _next_of_its_agent(llms: list[LlmCall], number: int) -> LlmCall | None:
    for later in range(number + 1, len(llms)):
        if llms[later].nested == llms[number].nested:
            return llms[later]
    return None


def _first_free(
    calls: deque[ToolCall] | None, llm: LlmCall, request: Request | None = None, limit: int = 0
) -> ToolCall | None:
    """Take the first span after `llm` that no request has claimed. Of parallel calls, take the one that fits."""
    while calls and (calls[0].asked_at >= 0 or calls[0].position < llm.position):
        calls.popleft()
    if not calls:
        return None
    call = calls[0]
    if request and (len(llm.requests) > 1 or call.position > limit):
        wanted = canonical(structured(request.arguments))
        free = (other for other in itertools.islice(calls, 2 * len(llm.requests) + 8) if other.asked_at < 0)
        fitting = next((other for other in free if other.arguments == wanted), None)
        if fitting is None and call.position > limit:
            return None
        call = fitting or call
    call.asked_at = llm.position
    return call


def _called_between(trace: Trace, first: LlmCall, second: LlmCall) -> bool:
    at = bisect_left(trace.tool_calls, first.position, key=position_of)
    return at < len(trace.tool_calls) and trace.tool_calls[at].position < second.position


def _number_calls(trace: Trace, turns: list[int]) -> None:
    for llm in trace.llm_calls if turns else ():
        llm.turn = bisect_right(turns, llm.position)
    writes = 0
    seen: dict[str, int] = {}
    for call in trace.tool_calls:
        call.turn = bisect_right(turns, call.position) if turns else 0
        call.repeat = seen[call.signature] = seen.get(call.signature, -1) + 1
        call.writes_before = writes + call.turn
        writes += call.role not in ("read", "think")


def _sum_gaps(trace: Trace) -> None:
    records: list[ToolCall | Retrieval] = [*trace.tool_calls, *trace.retrievals]
    for record in records:
        trace.absent |= record.absent
        trace.lost |= record.lost
    for llm in trace.llm_calls:
        trace.absent |= llm.absent & (TOKENS | COST)
        if not trace.tool_calls:  # calls would show only in what the model replied
            trace.absent |= TOOL_CALLS if llm.absent & MESSAGES else 0
            trace.lost |= TOOL_CALLS if llm.lost & MESSAGES else 0
    if trace.unanswered and trace.ending != "paused":
        trace.lost |= OUTCOMES | RESULTS
    if not trace.llm_calls:
        trace.absent |= LLM_CALLS | TOKENS | COST | (0 if trace.tool_calls or trace.messages else TOOL_CALLS)
    if not trace.retrievals:
        trace.absent |= RETRIEVALS
