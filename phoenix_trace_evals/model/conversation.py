"""A trace's spans put together as a conversation: who asked, what was called, what was said."""

import itertools
from bisect import bisect_left, bisect_right
from typing import TypeVar

import numpy as np

from ..conventions.chat import Request, Unanswered, is_masked
from ..conventions.results import documents_in, scores_of
from ..conventions.runs import OUTPUT_RECEIPT, task_in
from ..spans import names
from ..values import items_of
from .coverage import Coverage
from .endings import Endings
from .llm_calls import llm_calls
from .needs import MESSAGES, OUTCOMES, PROMPTS, RETRIEVALS, TIMES
from .prompts import Prompts
from .records import LlmCall, Retrieval, ToolCall, Trace, is_nested, position_of
from .settings import Settings
from .speakers import Speakers
from .tool_calls import ToolCalls
from .tree import SpanErrors, SpanTree

_Placed = TypeVar("_Placed", ToolCall, LlmCall, Retrieval)


class Conversations:
    def __init__(self, tree: SpanTree, errors: SpanErrors, prompts: Prompts, settings: Settings) -> None:
        self._tree = tree
        self._errors = errors
        self._prompts = prompts
        self._settings = settings
        self._speakers = Speakers(tree, prompts)
        self._calls = ToolCalls(tree, errors, prompts, settings)

    def traces(self) -> list[Trace]:
        """Each stage takes all the traces, which is quicker than taking each trace through all the stages."""
        tree, traces = self._tree, self._with_records()
        roots, root_rows = tree.roots.tolist(), tree.rows[tree.roots]
        endings = Endings(tree, self._errors, self._prompts, self._settings)
        has_tool_spans = [bool(trace.tool_calls) for trace in traces]
        self._calls.fill_in(traces)
        inputs = tree.fields["input"]
        for trace, root, given, has_spans in zip(traces, roots, inputs.texts(root_rows), has_tool_spans, strict=True):
            task = None if tree.kind[root] == "TOOL" else given
            if task is None and (agents := endings.agents_under(trace, root)):
                task = inputs.texts(tree.rows[agents[:1]])[0]
            opening = self._open(trace, task, has_tool_spans=has_spans)
            if not trace.user_messages:
                trace.user_messages.append(task_in(task))
            _number_calls(trace, self._speakers.turns(trace, opening))
        tool_names, closings = self._settings.names, tree.frame.attribute(names.CLOSING_MESSAGE).take(root_rows)
        for trace, root, closing in zip(traces, roots, closings, strict=True):
            endings.fill_in(trace, root, user_spoke_last=closing is not None)
            trace.tool_calls = [call for call in trace.tool_calls if not tool_names[call.tool].carries_answer]
            for step, call in enumerate(trace.tool_calls):
                call.step = step
        coverage = Coverage(tree, self._prompts)
        for trace, root in zip(traces, roots, strict=True):
            coverage.fill_in(trace, root)
        return traces

    def _with_records(self) -> list[Trace]:
        """The traces, with what their spans record one by one."""
        tree, traces = self._tree, []
        bounds = tree.bounds.tolist()
        for trace_id, root, (start, stop), tools, llms, searches, is_timed, is_log in zip(
            tree.trace_ids,
            tree.roots.tolist(),
            itertools.pairwise(bounds),
            _by_trace(self._calls.with_spans, bounds),
            _by_trace(llm_calls(tree, self._errors, self._settings), bounds),
            _by_trace(_retrievals(tree, self._errors), bounds),
            np.isfinite(tree.trace_seconds).tolist(),
            tree.has(names.WHOLE_SESSION, names.MADE_UP_TIMES)[tree.roots].tolist(),
            strict=True,
        ):
            trace = Trace(trace_id, tree.span_ids[root], tree.span_names[root], start, stop, tools, llms, searches)
            trace.main_calls = list(itertools.filterfalse(is_nested, llms))
            trace.absent = 0 if is_timed else TIMES
            # The builder of transcripts also gives the root the start of the trace's id, which `--new-ids` undoes.
            trace.is_transcript = is_log or trace_id[:16] == trace.span_id
            traces.append(trace)
        return traces

    def _open(self, trace: Trace, given: str | None, *, has_tool_spans: bool) -> int:
        """The opening prompt holds the task and, in a chat, the earlier turns. Returns the number of its call."""
        if not trace.llm_calls and (prompts := self._prompts.of_agents(range(trace.start, trace.stop))):
            trace.history, trace.context = prompts[0], [message.text for prompt in prompts for message in prompt]
            return 0
        opening, messages, request = self._speakers.opening(trace, given) if trace.main_calls else (0, [], "")
        if not messages:
            trace.absent |= PROMPTS
            return 0
        trace.history = messages
        asked = len(messages) - 1
        while asked >= 0 and messages[asked].role != "user":
            asked -= 1
        for place, message in enumerate(messages):
            if is_masked(message.text):
                # An LLM call that is a trace by itself has this turn's tool results only in its prompt.
                trace.lost |= PROMPTS | (OUTCOMES if trace.main_calls[0].span_id == trace.span_id else 0)
            elif place == asked and not request:
                trace.user_messages.append(message.text)
            else:
                trace.context.append(message.text)
            if message.role not in ("user", "system") and not trace.exchanges:
                trace.exchanges = messages[place:]
        if request or opening:
            first = self._prompts.whole(trace.main_calls[0].position) if opening else messages
            trace.first_prompt = next((message.text for message in reversed(first) if message.role == "user"), "")
        if request:
            trace.user_messages.append(request)
        if trace.exchanges:
            self._read_earlier_calls(trace, trace.main_calls[opening], asked, has_tool_spans=has_tool_spans)
        return opening

    def _read_earlier_calls(self, trace: Trace, first: LlmCall, asked: int, *, has_tool_spans: bool) -> None:
        """Those that the opening prompt shows. `asked` is the place in it of the user's last message.

        Where only the model's client is instrumented, each call is a trace. The results that end its prompt are new,
        so those calls are this trace's own.
        """
        messages = trace.history
        replied = len(messages) - 1
        while replied >= 0 and messages[replied].role != "assistant":
            replied -= 1
        own: list[ToolCall] = []
        failing: set[str] = set()
        requests: list[Request] = []
        waiting = Unanswered()
        for place, message in enumerate(messages):
            if message.requests:
                waiting.ask(enumerate(message.requests, len(requests)))
                requests += message.requests
            elif message.role == "tool" and (number := waiting.answered_by(message)) is not None:
                request = requests[number]
                if message.text.startswith(OUTPUT_RECEIPT):  # an answer is no call
                    continue
                # A resumed run executes the call first, and then shows it to the model.
                if place > asked and _ran_before(trace, request.tool, first):
                    continue
                if place > replied and not has_tool_spans and trace.llm_calls == [first]:
                    own.append(call := self._calls.spanless(first, request, message))
                else:
                    call = self._calls.reader.from_messages(trace.trace_id, "", -1, request, message)
                    trace.earlier_calls.append(call)
                    if place > asked and not call.succeeded:
                        failing.add(call.tool)
                if call.succeeded:
                    failing.discard(call.tool)
        if own:
            trace.tool_calls = own + trace.tool_calls
            first.replied_at = first.position + 1
            trace.absent |= MESSAGES if first.requests else 0  # what it tells the user is in a later trace
        if failing:
            trace.unseen |= OUTCOMES
            trace.gap = "a call failed earlier in this turn, in another trace: put each run under one root span"


def _by_trace(records: list[_Placed], bounds: list[int]) -> list[list[_Placed]]:
    cuts = np.fromiter(map(position_of, records), np.intp).searchsorted(bounds).tolist()
    return [records[start:stop] for start, stop in itertools.pairwise(cuts)]


def _ran_before(trace: Trace, tool: str, llm: LlmCall) -> bool:
    calls = trace.tool_calls
    return any(call.tool == tool for call in calls[: bisect_left(calls, llm.position, key=position_of)])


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


def _retrievals(tree: SpanTree, errors: SpanErrors) -> list[Retrieval]:
    is_retriever = tree.of_kind("RETRIEVER")
    # A retriever that wraps others (an ensemble, a compressor) gives what the agent saw.
    positions = np.flatnonzero(is_retriever & (tree.nearest_above(is_retriever) < 0))
    rows = tree.rows[positions]
    found = []
    for position, query, listed, output in zip(
        positions.tolist(),
        tree.fields["input"].texts(rows),
        tree.fields["documents"].take(rows),
        tree.fields["output"].texts(rows),
        strict=True,
    ):
        documents = items_of(listed) or documents_in(output)
        # No documents leave no attribute, so only a span that records its query can be known to have found none.
        is_unknown = position in errors.raised or (not documents and (query is None or documents is None))
        is_hidden = not documents and (is_masked(query) or is_masked(output))
        documents = documents or []
        place = tree.trace_ids[tree.trace[position]], tree.span_ids[position], position, tree.span_names[position]
        search = Retrieval(*place, query or "", len(documents), scores_of(documents), documents)
        search.absent, search.lost = RETRIEVALS if is_unknown else 0, RETRIEVALS if is_hidden else 0
        found.append(search)
    return found
