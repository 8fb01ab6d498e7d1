"""One `ToolCall` for each real call: the tool spans, and the request of the model's that each carried out."""

import itertools
import math
import re
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Iterator
from operator import attrgetter

import numpy as np

from ..conventions.chat import ChatMessage, Request, Unanswered, is_masked
from ..conventions.spans.generic import tool_in_name
from ..spans import names
from ..spans.frame import Rows
from ..values import as_text, canonical, structured
from .call_reader import CallReader
from .delegation import MOST_CALLS_BETWEEN, agents_as_tools, is_taken_over
from .needs import ARGUMENTS
from .prompts import Prompts
from .records import LlmCall, ToolCall, Trace, is_nested, position_of
from .settings import Settings
from .tree import SpanErrors, SpanTree

_SEPARATORS = re.compile(r"[\W_]+")
_requests_of = attrgetter("requests")


class ToolCalls:
    """A span's result is read once its request has supplied the arguments."""

    def __init__(self, tree: SpanTree, errors: SpanErrors, prompts: Prompts, settings: Settings) -> None:
        self.reader = CallReader(settings)
        self.with_spans: list[ToolCall] = []
        self._prompts = prompts
        self._names = settings.names
        self._recorded: dict[int, tuple[str | None, str | None]] = {}  # each one's output and error, by position
        self._by_position: dict[int, ToolCall] = {}  # the call that each span records, first or again
        self._read_spans(tree, errors)

    def _read_spans(self, tree: SpanTree, errors: SpanErrors) -> None:
        is_tool = tree.of_kind("TOOL")
        positions = np.flatnonzero(is_tool)
        rows, above = tree.rows[positions], tree.nearest_above(is_tool)
        raised_at = _raised_below(tree, errors, above) | errors.raised
        self._tool_above: list[int] = above.tolist()
        by_position = self._by_position
        by_id: dict[tuple[str, str], ToolCall] = {}
        for position, tool, call_id, given, output, unanswered, code, shortened, outer, trace, seconds in zip(
            positions.tolist(),
            *(tree.fields[name].texts(rows) for name in ("tool", "call_id", "input", "output")),
            tree.frame.attribute(names.NO_RESULT).take(rows),
            tree.frame.attribute(names.EXIT_CODE).numbers(rows).tolist(),
            tree.frame.attribute(names.CUT_RESULT).has_content(rows).tolist(),
            *(column[positions].tolist() for column in (above, tree.trace, tree.seconds)),
            strict=True,
        ):
            tool = tool or tool_in_name(tree.span_names[position])
            call = ToolCall(tree.trace_ids[trace], tree.span_ids[position], position, tool, call_id or "")
            call.seconds, call.nested, call.unanswered = seconds, outer >= 0, unanswered is not None
            call.paused, call.shortened = position in errors.paused, shortened
            call.exit_code = None if math.isnan(code) else int(code)
            self.reader.arguments(call, given)
            raised = raised_at.get(position)
            twin = by_position.get(outer) or (call_id and by_id.get((call.trace_id, call_id)))
            if twin and _same_call(tree, twin, call, outer):
                kept_output, kept_raised = self._recorded[twin.position]
                call, output, raised = twin, kept_output or output, raised if kept_raised is None else kept_raised
            else:
                self.with_spans.append(call)
                if call_id:
                    by_id[call.trace_id, call_id] = call
            by_position[position], self._recorded[call.position] = call, (output, raised)

    def fill_in(self, traces: list[Trace]) -> None:
        spanless = list(map(self._match, traces))
        self.reader.results(self.with_spans, [self._recorded[call.position] for call in self.with_spans])
        for trace, calls in zip(traces, spanless, strict=True):
            self._complete(trace, calls)

    def _match(self, trace: Trace) -> list[ToolCall]:
        """Match each request to its span. Returns those that have none, and whose result is in a later prompt."""
        spanless: list[ToolCall] = []
        for llm, following, spans in _matches(trace) if any(map(_requests_of, trace.llm_calls)) else ():
            results = None
            for place, span in enumerate(spans):
                request, result = llm.requests[place], None
                if following and (span is None or self._recorded[span.position] == (None, None)):
                    if results is None:
                        results = self._results(llm, trace.llm_calls[following : following + MOST_CALLS_BETWEEN + 1])
                    result = results.get(place)
                if span:
                    self._adopt(span, request, llm)
                    if result and not span.unanswered:  # the next prompt repeats what the span did not record
                        self._recorded[span.position] = result.text, None
                elif result or self._needs_no_result(llm.asking_for(request), trace):
                    spanless.append(self.spanless(llm, request, result))
                else:
                    trace.unanswered.append((llm, request))
        if any(map(is_nested, trace.llm_calls)):
            found = agents_as_tools(trace, self._tool_above, self._output_of, self._prompts, self._names)
            for position, is_all_of_it in found:
                call = self._by_position[position]
                # A tool that sends may have a model draft the text, and return that among its fields.
                call.delegated = is_all_of_it or self._names[call.tool].role not in ("write", "message")
        return spanless

    def _complete(self, trace: Trace, spanless: list[ToolCall]) -> None:
        for llm in trace.llm_calls:
            for request, result in llm.hosted:
                spanless.append(call := self.spanless(llm, request, result))
                call.hosted, llm.replied_at = True, max(llm.replied_at, llm.position + 1)
        if spanless:
            trace.tool_calls = sorted(trace.tool_calls + spanless, key=position_of)
        for call in trace.tool_calls:
            if call.asked_at == call.position or (call.role == "handoff" and call.asked_at >= 0):
                call.delegated = call.delegated or is_taken_over(call, trace.llm_calls, self._prompts)

    def _needs_no_result(self, call: ToolCall, trace: Trace) -> bool:
        call.role = self._names[call.tool].role
        return call.role == "answer" or (call.role == "handoff" and is_taken_over(call, trace.llm_calls, self._prompts))

    def _output_of(self, position: int) -> str:
        return self._recorded[self._by_position[position].position][0] or ""

    def spanless(self, llm: LlmCall, request: Request, result: ChatMessage | None) -> ToolCall:
        call = self.reader.from_messages(llm.trace_id, llm.span_id, llm.position, request, result)
        call.nested = llm.nested
        return call

    def _results(self, llm: LlmCall, following: list[LlmCall]) -> dict[int, ChatMessage]:
        for later in (one for one in following if one.nested == llm.nested):
            waiting = Unanswered()
            waiting.ask(enumerate(llm.requests))
            shown = [message for message in self._prompts.since_last_reply(later.position) if message.role == "tool"]
            results = {place: result for result in shown if (place := waiting.answered_by(result)) is not None}
            if results or (later.requests and not self._prompts.is_another_agents(later, llm.position)):
                return results
        return {}

    def _adopt(self, call: ToolCall, request: Request, llm: LlmCall) -> None:
        """The model's own words name the arguments, where a span has them bare, cut or not at all."""
        call.call_id = call.call_id or request.id
        if call.tool != request.tool and _same_tool(call.tool, request.tool):
            call.tool = request.tool
        if request.arguments is not None and not is_masked(request.arguments):
            call.requested = request.arguments
            if (call.absent | call.lost) & ARGUMENTS or not isinstance(call.args, dict) or "0" in call.args:
                self._read_again(call, request.arguments)
        elif request.arguments is None and call.absent & ARGUMENTS:
            # Where content is recorded at all, a call that shows no arguments had none.
            given = self._prompts.since_last_reply(llm.position)
            output, _ = self._recorded[call.position]
            if output is not None or any(one.text and not is_masked(one.text) for one in given):
                self._read_again(call, "{}")

    def _read_again(self, call: ToolCall, arguments: str) -> None:
        call.absent &= ~ARGUMENTS
        call.lost &= ~ARGUMENTS
        self.reader.arguments(call, arguments)


def _raised_below(tree: SpanTree, errors: SpanErrors, above: Rows) -> dict[int, str]:
    """Over MCP the tool span is OK, and only the protocol's span under it says that the call failed."""
    return {
        int(above[position]): error
        for position, error in errors.raised.items()
        if above[position] >= 0 and tree.kind[position] == "UNKNOWN" and "tools/call" in tree.span_names[position]
    }


def _same_call(tree: SpanTree, first: ToolCall, second: ToolCall, outer: int) -> bool:
    """Two instrumentors, or a client and a server, each recorded it. `outer` is the tool span above the second."""
    inside = outer >= first.position or (
        tree.timed[second.position] and tree.start[second.position] < tree.end[first.position]
    )
    alike = first.arguments == second.arguments or first.lacks(ARGUMENTS) or second.lacks(ARGUMENTS)
    bare = isinstance(first.args, str) != isinstance(second.args, str)
    return bool(inside) and (alike or bare) and _same_tool(first.tool, second.tool)


def _same_tool(first: str, second: str) -> bool:
    """Frameworks change a name's separators, put a server's name before it, or a word such as `tool` after it."""
    if first == second:
        return True
    short, long = sorted((f"_{_SEPARATORS.sub('_', name.lower())}_" for name in (first, second)), key=len)
    return long.endswith(short) or long in (f"{short}tool_", f"{short}use_", f"{short}run_")


def _matches(trace: Trace) -> Iterator[tuple[LlmCall, int, list[ToolCall | None]]]:
    """Each LLM call that asked for tools, the number of its agent's next one or 0, and each request's span, if any."""
    spans, llms = trace.tool_calls, trace.llm_calls
    by_id: defaultdict[str, deque[ToolCall]] = defaultdict(deque)
    by_tool: defaultdict[str, deque[ToolCall]] = defaultdict(deque)
    for call in spans:
        by_tool[call.tool].append(call)
        if call.call_id:
            by_id[call.call_id].append(call)
    for number, llm in enumerate(llms):
        if not llm.requests:
            continue
        following = number + 1
        while following < len(llms) and llms[following].nested != llm.nested:
            following += 1
        limit = llms[following].position if following < len(llms) else trace.stop
        calls = []
        for request in llm.requests:
            with_its_id = _first_free(by_id[request.id], llm) if request.id in by_id else None
            calls.append(with_its_id or _first_free(by_tool.get(request.tool), llm, request, limit))
        if not all(calls):  # a span may spell the tool's name another way, as those of handoffs do
            gap = spans[bisect_left(spans, llm.position, key=position_of) : bisect_left(spans, limit, key=position_of)]
            renamed = deque(call for call in gap if call.nested == llm.nested)
            calls = [call or _first_free(renamed, llm) for call in calls]
        yield llm, following % len(llms), calls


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
        wanted = canonical(asked := structured(request.arguments))
        bare = [as_text(value) for value in asked.values()] if isinstance(asked, dict) and len(asked) == 1 else []
        free = (other for other in itertools.islice(calls, 2 * len(llm.requests) + 8) if other.asked_at < 0)
        fitting = next((other for other in free if other.arguments == wanted or other.args in bare), None)
        if fitting is None and call.position > limit:
            return None
        call = fitting or call
    call.asked_at = llm.position
    return call
