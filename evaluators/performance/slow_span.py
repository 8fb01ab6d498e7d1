import math

import numpy as np
import pandas as pd

from phoenix_trace_evals import Hits, Needs, Severity, Traces, hits, rule

Learned = dict[str, dict[str, float]]

# Unless `max_seconds` is set, or a limit was learned.
_LIMITS = {"LLM": 120, "shell": 600}
_OTHER_LIMIT = 60
_CALLS = ["LLM", "RETRIEVER", "EMBEDDING", "RERANKER", "GUARDRAIL"]


@rule(Severity.WARNING, needs=Needs.TIMES)
def slow_span(traces: Traces, *, max_seconds: float | None = None, learned: Learned | None = None) -> Hits:
    """One piece of work took too long.

    Without `max_seconds` the limit is the one that `calibrate` learned for the tool, model or span, which the baseline
    supplies as `learned`. Failing that it is 120 s for an LLM call, 600 s for a shell command and 60 s for the rest.
    Spans that only contain other work are left to `slow_trace`, and tools that sleep or wait for a person are exempt.

    Why it matters: the user waits, and a span near a timeout is about to become a failure.
    Fix: set a timeout, cache or stream the result, or give this tool or model a limit of its own.
    Known limits: times that a reader had to make up are not checked. A learned limit does not tighten the default for
    a call that failed, since a timeout is the failure rules' finding.
    """
    spans = traces.spans
    given: float | pd.Series = math.nan if max_seconds is None else float(max_seconds)
    if learned and max_seconds is None:
        given = _learned_limits(spans, learned)
    is_slow = spans.seconds > np.nan_to_num(given, nan=_OTHER_LIMIT)
    if not is_slow.any():
        return Hits()
    slow = spans.assign(limit=given)[is_slow]
    calls = traces.tool_calls
    role = slow.position.map(dict(zip(calls.position, calls.role.mask(calls.paused, "wait"), strict=True)))
    is_tool = slow.kind == "TOOL"
    is_call = slow.kind.isin(_CALLS) | (is_tool & ~slow.has_llm_below)
    above = slow.parent.map(slow.kind.set_axis(slow.position)).isin(["TOOL", "LLM", "RETRIEVER"])
    is_leaf = (slow.children == 0) & (slow.parent >= 0) & ~above
    default = role.where(is_tool, slow.kind).map(_LIMITS).fillna(_OTHER_LIMIT).astype(float)
    limit = slow.limit.fillna(default)
    if max_seconds is None:
        failed = (slow.error != "") | slow.position.isin(calls.position[calls.failed])
        limit = limit.mask(failed & (limit < default), default)
    slow = slow.assign(limit=limit, what=slow.tool.mask(slow.tool == "", slow.name))
    waits = is_tool & role.isin(["wait", "handoff"])
    slow = slow[(is_call | is_leaf) & ~slow.duplicate & ~waits & (slow.seconds > slow.limit)]
    return hits(slow, "{what} took {seconds:,.1f} s, over the limit of {limit:g} s")


def _learned_limits(spans: pd.DataFrame, learned: Learned) -> pd.Series:
    names = {"tools": spans.tool, "models": spans.model, "spans": spans.name.mask(spans.kind.isin(["TOOL", "LLM"]), "")}
    tools, models, others = (column.map(learned.get(scope, {})).astype(float) for scope, column in names.items())
    return tools.fillna(models).fillna(others)
