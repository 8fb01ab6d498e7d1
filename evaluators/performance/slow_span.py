from collections.abc import Collection, Iterator
from functools import cache

import numpy as np

from phoenix_trace_evals import Hits, LlmCall, Needs, Severity, ToolCall, Traces, quote, rule
from phoenix_trace_evals.engine.hits import Hit
from phoenix_trace_evals.model.tree import SpanTree
from phoenix_trace_evals.model.workspace import is_developer

Learned = dict[str, dict[str, float]]

# Unless `max_seconds` is set, or a limit was learned.
_LIMITS = {"LLM": 120, "shell": 600}
_OTHER_LIMIT = 60
_TOKENS_A_SECOND = 5  # a model that writes this fast is thinking, and has not stalled
_CALLS = ["LLM", "RETRIEVER", "EMBEDDING", "RERANKER", "GUARDRAIL"]


@rule(Severity.WARNING, needs=Needs.TIMES)
def slow_span(traces: Traces, *, max_seconds: float | None = None, learned: Learned | None = None) -> Hits:
    """One piece of work took too long.

    The limit is `max_seconds`, or the one that `calibrate` has `learned`. Failing those it is 120 s for an LLM call,
    600 s for a shell command and 60 s for the rest; a subagent or a long think then does not count, and another slow
    LLM call is info. Tools that sleep or wait for a person are exempt.

    Why it matters: the user waits, and a span near a timeout is about to fail.
    Fix: set a timeout, cache or stream the result, or give it a limit of its own.
    Known limits: times that a reader had to make up are not checked.
    """
    tree, result = traces.tree, Hits()
    learned = learned if learned and max_seconds is None else {}
    usual = _OTHER_LIMIT if max_seconds is None else max_seconds
    is_slow = tree.seconds > min([usual, *(limit for limits in learned.values() for limit in limits.values())])
    is_slow &= ~(tree.of_kind("AGENT", "CHAIN") & (tree.children > 0))  # they only hold other work
    if not is_slow.any():
        return result
    calls = {call.position: call for call in traces.records(ToolCall) if call.has_span}
    llms = {llm.position: llm for llm in traces.records(LlmCall)}
    slow: dict[int, float | None] = {}  # the limit that was set or learned for each, by position
    for position in np.flatnonzero(is_slow).tolist():
        scope, name = _scope(tree, position, calls.get(position) or llms.get(position))
        given = learned.get(scope, {}).get(name, max_seconds)
        if tree.seconds[position] > (usual if given is None else given):
            slow[position] = given
    is_coding = cache(lambda trace_id: is_developer(traces[trace_id]))
    for position in _pieces_of_work(tree, slow):
        kind, call, llm = tree.kind[position], calls.get(position), llms.get(position)
        is_a_duplicate = kind in ("TOOL", "LLM") and not (call or llm)
        if is_a_duplicate or (call and (call.paused or call.role in ("wait", "handoff"))):
            continue
        trace_id, seconds = tree.trace_ids[tree.trace[position]], tree.seconds[position]
        tool, work = (call.tool, call.role) if call else ("", kind)
        limit, default, severity = slow[position], _LIMITS.get(work, _OTHER_LIMIT), None
        if limit is None:
            is_thinking = llm and llm.completion_tokens >= seconds * _TOKENS_A_SECOND
            if is_thinking or ((llm or traces.settings.names[tool].is_harness) and is_coding(trace_id)):
                continue
            limit = default
            # The time of a coding agent's file tool may include the wait for a person's approval.
            if llm or (work != "shell" and is_coding(trace_id)):
                severity = Severity.INFO
        elif max_seconds is None and (position in traces.errors.raised or (call and call.failed)):
            limit = max(limit, default)  # a timeout is the failure rules' finding
        if seconds > limit:
            message = f"{quote(tool or tree.span_names[position])} took {seconds:,.1f} s, over the limit of {limit:g} s"
            result.found.append(
                Hit(trace_id, tree.span_ids[position], message, severity, tool, llm.model if llm else "")
            )
    return result


def _scope(tree: SpanTree, position: int, call: ToolCall | LlmCall | None) -> tuple[str, str]:
    """Where its learned limit is listed."""
    if call is None:
        return "spans", "" if tree.kind[position] in ("TOOL", "LLM") else tree.span_names[position]
    return ("tools", call.tool) if isinstance(call, ToolCall) else ("models", call.model)


def _pieces_of_work(tree: SpanTree, slow: Collection[int]) -> Iterator[int]:
    """Calls that are no subagent, and leaves whose time is not already counted in a slow call above them."""
    has_llm_below = tree.has_below(tree.of_kind("LLM"))
    for position in slow:
        kind, parent = tree.kind[position], tree.parent[position]
        is_counted = parent < 0 or (parent in slow and tree.kind[parent] in ("TOOL", "LLM", "RETRIEVER"))
        is_a_call = kind in _CALLS or (kind == "TOOL" and not has_llm_below[position])
        if is_a_call or not (tree.children[position] or is_counted):
            yield position
