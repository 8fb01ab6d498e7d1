import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from phoenix_trace_evals import LlmCall, Needs, Severity, ToolCall, Traces, quote, rule
from phoenix_trace_evals.model.workspace import is_developer, is_harness_tool

Learned = dict[str, dict[str, float]]
_Found = Iterator[tuple[Any, str, Severity | None]]

# Unless `max_seconds` is set, or a limit was learned.
_LIMITS = {"LLM": 120, "shell": 600}
_OTHER_LIMIT = 60
_TOKENS_A_SECOND = 5  # a model that writes this fast is thinking, and has not stalled
_CALLS = ["LLM", "RETRIEVER", "EMBEDDING", "RERANKER", "GUARDRAIL"]


@rule(Severity.WARNING, needs=Needs.TIMES)
def slow_span(traces: Traces, *, max_seconds: float | None = None, learned: Learned | None = None) -> _Found:
    """One piece of work took too long.

    The limit is `max_seconds`, or the one that `calibrate` has `learned`. Failing those it is 120 s for an LLM call,
    600 s for a shell command and 60 s for the rest; a subagent or a long think then does not count, and another slow
    LLM call is info. Tools that sleep or wait for a person are exempt.

    Why it matters: the user waits, and a span near a timeout is about to fail.
    Fix: set a timeout, cache or stream the result, or give it a limit of its own.
    Known limits: times that a reader had to make up are not checked.
    """
    given: float | pd.Series = math.nan if max_seconds is None else float(max_seconds)
    if learned and max_seconds is None:
        given = _learned_limits(traces.spans, learned)
    is_slow = traces.tree.seconds > np.nan_to_num(given, nan=_OTHER_LIMIT)
    is_slow[traces.tree.of_kind("AGENT", "CHAIN") & (traces.tree.children > 0)] = False  # they only hold other work
    if not is_slow.any():
        return
    slow = traces.spans.assign(limit=given)[is_slow & ~traces.spans.duplicate]
    calls = {call.position: call for call in traces.records(ToolCall)}
    slow_calls = set(traces.spans.position[is_slow & traces.spans.kind.isin(["TOOL", "LLM", "RETRIEVER"])])
    llms = traces.records(LlmCall)
    writing = {one.position for one in llms if one.completion_tokens >= one.seconds * _TOKENS_A_SECOND}
    coding = {one for one in slow.trace_id.unique() if is_developer(traces[one])}
    span: Any
    for span in slow.itertuples():
        call = calls.get(span.position) if span.kind == "TOOL" else None
        if not _is_a_piece_of_work(span, slow_calls) or (call and (call.paused or call.role in ("wait", "handoff"))):
            continue
        work = call.role if call else span.kind
        limit, default, severity = span.limit, _LIMITS.get(work, _OTHER_LIMIT), None
        if math.isnan(limit):
            is_coding = span.trace_id in coding
            if span.position in writing or (is_coding and (work == "LLM" or is_harness_tool(span.tool))):
                continue
            limit = default
            # The time of a coding agent's file tool may include the wait for a person's approval.
            if work == "LLM" or (is_coding and work != "shell"):
                severity = Severity.INFO
        elif max_seconds is None and (span.error or (call and call.failed)):
            limit = max(limit, default)  # a timeout is the failure rules' finding
        if span.seconds > limit:
            took = f"took {span.seconds:,.1f} s, over the limit of {limit:g} s"
            yield span, f"{quote(span.tool or span.name)} {took}", severity


def _is_a_piece_of_work(span: Any, slow_calls: set[int]) -> bool:
    """A call that is no subagent, or a leaf whose time is not already counted in a slow call above it."""
    if span.kind in _CALLS or (span.kind == "TOOL" and not span.has_llm_below):
        return True
    return not span.children and span.parent >= 0 and span.parent not in slow_calls


def _learned_limits(spans: pd.DataFrame, learned: Learned) -> pd.Series:
    names = {"tools": spans.tool, "models": spans.model, "spans": spans.name.mask(spans.kind.isin(["TOOL", "LLM"]), "")}
    tools, models, others = (column.map(learned.get(scope, {})).astype(float) for scope, column in names.items())
    return tools.fillna(models).fillna(others)
