import math

import numpy as np
import pandas as pd

from phoenix_trace_evals import Hits, LlmCall, Needs, Severity, ToolCall, Traces, hits, rule
from phoenix_trace_evals.model.workspace import is_developer, is_harness_tool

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
    given: float | pd.Series = math.nan if max_seconds is None else float(max_seconds)
    if learned and max_seconds is None:
        given = _learned_limits(traces.spans, learned)
    is_slow = traces.tree.seconds > np.nan_to_num(given, nan=_OTHER_LIMIT)
    is_slow[traces.tree.of_kind("AGENT", "CHAIN") & (traces.tree.children > 0)] = False  # they only hold other work
    if not is_slow.any():
        return Hits()
    slow = traces.spans.assign(limit=given)[is_slow]
    calls = traces.records(ToolCall)
    role = slow.position.map({call.position: "wait" if call.paused else call.role for call in calls})
    is_tool = slow.kind == "TOOL"
    is_call = slow.kind.isin(_CALLS) | (is_tool & ~slow.has_llm_below)
    above = slow.parent.map(slow.kind.set_axis(slow.position)).isin(["TOOL", "LLM", "RETRIEVER"])
    is_leaf = (slow.children == 0) & (slow.parent >= 0) & ~above
    default = role.where(is_tool, slow.kind).map(_LIMITS).fillna(_OTHER_LIMIT).astype(float)
    limit, by_default = slow.limit.fillna(default), slow.index[slow.limit.isna()]
    if max_seconds is None:  # a timeout is the failure rules' finding, so a learned limit is not tighter for one
        failed = (slow.error != "") | slow.position.isin([call.position for call in calls if call.failed])
        limit = limit.mask(failed & (limit < default), default)
    slow = slow.assign(limit=limit, what=slow.tool.mask(slow.tool == "", slow.name))
    waits = is_tool & role.isin(["wait", "handoff"])
    slow = slow[(is_call | is_leaf) & ~slow.duplicate & ~waits & (slow.seconds > slow.limit)]
    took = "{what} took {seconds:,.1f} s, over the limit of {limit:g} s"
    is_default = slow.index.isin(by_default)
    if not is_default.any():
        return hits(slow, took)
    is_normal, is_unclear = _excuses(traces, slow[is_default], role)
    rest = slow[is_default][~is_normal]
    return (
        hits(slow[~is_default], took)
        + hits(rest[~is_unclear[~is_normal]], took)
        + hits(rest[is_unclear[~is_normal]], took, severity=Severity.INFO)
    )


def _excuses(traces: Traces, slow: pd.DataFrame, role: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Which spans are long by their nature, and which may be."""
    writing = [
        one.position for one in traces.records(LlmCall) if one.completion_tokens >= one.seconds * _TOKENS_A_SECOND
    ]
    is_llm = slow.kind == "LLM"
    codes = slow.trace_id.isin([one for one in slow.trace_id.unique() if is_developer(traces[one])])
    is_normal = (is_llm & (codes | slow.position.isin(writing))) | (codes & slow.tool.map(is_harness_tool))
    # The time of a coding agent's file tool may include the wait for a person's approval.
    return is_normal, is_llm | (codes & (role[slow.index] != "shell"))


def _learned_limits(spans: pd.DataFrame, learned: Learned) -> pd.Series:
    names = {"tools": spans.tool, "models": spans.model, "spans": spans.name.mask(spans.kind.isin(["TOOL", "LLM"]), "")}
    tools, models, others = (column.map(learned.get(scope, {})).astype(float) for scope, column in names.items())
    return tools.fillna(models).fillna(others)
