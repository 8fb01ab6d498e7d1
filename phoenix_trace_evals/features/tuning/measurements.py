"""What `stats` keeps of each batch: numbers for its calls, its critical paths, and what came of its failures.

A flag is 1, 0, or NaN where the trace does not tell, so that a mean is a rate among the calls that could be checked.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...engine.report import RuleResults
from ...engine.story import Outline, Story
from ...engine.traces import Traces
from ...model.needs import Needs
from ...model.records import Trace

_ARGUMENT_RULES = {"bad_arguments", "placeholder_arg", "unknown_tool"}
_REPEAT_RULES = {"tool_loop", "duplicate_effect"}
COMPONENT_RULES = {*_ARGUMENT_RULES, *_REPEAT_RULES, "weak_retrieval"}
NAMED_KINDS = ["RETRIEVER", "EMBEDDING", "RERANKER", "GUARDRAIL"]  # work that goes by its span's name

WHAT = ["kind", "name"]  # a span kind, and a tool's, model's or span's name
TOTALS = ["seconds", "tokens", "cost", "prompt_tokens", "completion_tokens"]
GAPS = ["uncounted", "unpriced"]
FAULTS = ["bad_arguments", "repeated", "empty", "weak"]
ENDINGS = ["recovered", "not_recovered", "unknown"]
_NUMBERS = ["calls", "failed", "documents", "sound", *TOTALS, *GAPS, *FAULTS]
_PLACE = ["trace_id", "span_id"]


class Measurements(NamedTuple):
    """Each call's time and each trace's totals are kept, so that percentiles are exact, and only sums of the rest.

    All but `runs` are indexed by `WHAT`.
    """

    runs: pd.DataFrame
    sums: pd.DataFrame
    known: pd.DataFrame  # how many calls each sum is of
    times: pd.Series
    slowest: pd.DataFrame  # seconds, trace_id, span_id
    paths: pd.DataFrame  # traces, calls and seconds on critical paths
    failures: pd.DataFrame  # ending, and for a trace's first the step


def measure(traces: Traces, report: RuleResults) -> Measurements:
    """`report` has the findings of `COMPONENT_RULES`."""
    calls, outline = _calls(traces, report), Outline(traces, None)
    paths: list[tuple[str, str, str, int, float]] = []
    failures: list[tuple[str, str, str, float]] = []
    for trace in traces:
        story = outline.story(trace.trace_id)
        paths += _critical_path(trace, story)
        for number, (place, kind, name, ending) in enumerate(sorted(_failures(traces, trace, story)) or _crash(story)):
            step = math.nan if number else 1 + sum(call.position < trace.start + place for call in trace.tool_calls)
            failures.append((kind, name, ending, step))
    on_paths = pd.DataFrame(paths, columns=[*WHAT, "traces", "calls", "seconds"]).groupby(WHAT)
    groups, timed = calls.groupby(WHAT)[_NUMBERS], calls[[*WHAT, "seconds", *_PLACE]].dropna()
    return Measurements(
        runs=_trace_totals(traces, calls),
        sums=groups.sum(),
        known=groups.count(),
        times=timed.set_index(WHAT).seconds,
        slowest=timed.loc[timed.groupby(WHAT).seconds.idxmax()].set_index(WHAT),
        paths=on_paths.agg({"traces": "nunique", "calls": "sum", "seconds": "sum"}).astype({"seconds": float}),
        failures=pd.DataFrame(failures, columns=[*WHAT, "ending", "step"]).astype({"step": float}).set_index(WHAT),
    )


def _trace_totals(traces: Traces, calls: pd.DataFrame) -> pd.DataFrame:
    totals = traces.runs[["seconds", "tokens", "cost", "llm_calls", "tool_calls"]].astype(float)
    # The sum of only some calls is not the trace's.
    for total, gap in (("tokens", "uncounted"), ("cost", "unpriced")):
        partial = calls.trace_id[(calls.kind == "LLM") & (calls[gap] > 0)]
        totals[total] = totals[total].mask(traces.runs.trace_id.isin(partial.unique()))
    return totals.assign(seconds=totals.seconds.where(totals.seconds >= 0))


def _critical_path(trace: Trace, story: Story) -> Iterator[tuple[str, str, str, int, float]]:
    """Kind, name, trace id, calls and seconds. Time in which no call ran has no kind."""
    if trace.absent & Needs.TIMES.value:
        return
    path = [node for node in story.critical_path() if node.seconds >= 0]
    yield from ((node.kind, node.label, trace.trace_id, 1, node.seconds) for node in path)
    whole = (max(node.end for node in story.nodes) - story.nodes[0].start) / 1e6
    rest = whole - sum(node.seconds for node in path)
    waited = min(trace.waited, rest)
    for name, seconds in (("waiting for the user", waited), ("between calls", rest - waited)):
        if seconds > 1e-6:
            yield "", name, trace.trace_id, 0, seconds


def _failures(traces: Traces, trace: Trace, story: Story) -> Iterator[tuple[int, str, str, str]]:
    """Place among the trace's spans, kind, name and ending. Failing several times before it works is one failure."""
    for failure in traces.failures_of(trace):
        if failure.failed and not failure.declined:
            ending = {"none": "not_recovered", "unknown": "unknown"}.get(failure.recovery, "recovered")
            yield failure.calls[0].position - trace.start, "TOOL", failure.tool, ending
    failing: dict[str, tuple[int, str, str]] = {}
    for place, node in enumerate(story.nodes):
        if node.kind in ("LLM", "RETRIEVER", "EMBEDDING", "RERANKER") and not node.duplicate:
            if node.error:
                failing.setdefault(node.kind, (place, node.kind, node.label))
            elif node.kind in failing:
                yield *failing.pop(node.kind), "recovered"
    yield from ((*first, "not_recovered") for first in failing.values())


def _crash(story: Story) -> Iterator[tuple[int, str, str, str]]:
    """A run that raised with no call at fault. The error began in the span that ended first."""
    if any(node.error and node.parent < 0 for node in story.nodes):
        raised = [(node.end, -place) for place, node in enumerate(story.nodes) if node.error]
        node = story.nodes[place := -min(raised)[1]]
        yield place, node.kind, node.label, "not_recovered"


def _calls(traces: Traces, report: RuleResults) -> pd.DataFrame:
    """A row for each call and other span. A call that two instrumentors recorded has one."""
    parts = [_tool_calls(traces, report), _llm_calls(traces), _other_spans(traces, report)]
    calls = pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)
    numbers = calls.reindex(columns=_NUMBERS).astype(float)
    # A span that ends before it starts was timed by two clocks.
    seconds = numbers.seconds.where(numbers.seconds >= 0)
    return calls[[*WHAT, *_PLACE]].join(numbers.assign(calls=1.0, seconds=seconds, sound=_sound(numbers)))


def _sound(numbers: pd.DataFrame) -> pd.Series:
    """Whether a call has no fault. That is known if it has one, or if its outcome and its content could be checked."""
    is_faulty = numbers[["failed", *FAULTS]].sum(axis=1) > 0
    is_checked = numbers.failed.notna() & numbers[["bad_arguments", "repeated", "empty"]].notna().any(axis=1)
    return 1 - _known(is_faulty, ~is_checked)


def _llm_calls(traces: Traces) -> pd.DataFrame:
    calls = traces.llm_calls
    gaps = {"uncounted": _lacks(calls, Needs.TOKENS), "unpriced": _lacks(calls, Needs.COST)}
    return calls[[*_PLACE, "failed", *TOTALS]].assign(kind="LLM", name=calls.model, **gaps)


def _tool_calls(traces: Traces, report: RuleResults) -> pd.DataFrame:
    calls = traces.tool_calls
    is_checked = any(one.name == "bad_arguments" for one in report.plan.rules)
    no_schema = np.array([not (is_checked and traces.schema(call)) for call in calls.record], dtype=bool)
    is_bad = _flagged(calls, report, _ARGUMENT_RULES)
    is_repeat = _flagged(calls, report, _REPEAT_RULES) | calls.index.isin(_refetches(traces))
    return calls[[*_PLACE, "seconds"]].assign(
        kind="TOOL",
        name=calls.tool,
        failed=_known(calls.failed, _lacks(calls, Needs.OUTCOMES) | calls.paused),
        bad_arguments=_known(is_bad, _lacks(calls, Needs.ARGUMENTS) | no_schema),
        repeated=_known(is_repeat, _lacks(calls, Needs.ARGUMENTS | Needs.RESULTS)),
        **_spent_on_tools(traces),
    )


def _refetches(traces: Traces) -> list[int]:
    """The rows of the calls that only brought again what the agent had."""
    calls = traces.tool_calls
    key = ["trace_id", "signature", "writes_before"]
    twins = calls[calls.duplicated(key, keep=False) & ~calls.failed & ~_lacks(calls, Needs.ARGUMENTS | Needs.RESULTS)]
    is_again = twins[key].assign(state=[traces.state_after(call) for call in twins.record]).duplicated()
    return [row for row, call in twins.record[is_again].items() if not traces.is_polling(call)]


def _spent_on_tools(traces: Traces) -> dict[str, pd.Series]:
    """An LLM call's tokens and cost go in equal shares to the tools that it asked for, or to the tool it ran in."""
    calls, parents = traces.tool_calls, traces.spans.parent.tolist()
    asked_for: defaultdict[int, list[int]] = defaultdict(list)
    row_at = {}
    for row, call in enumerate(calls.record):
        asked_for[call.asked_at].append(row)
        row_at[call.position] = row
    shares = []
    for llm in traces.llm_calls.record:
        rows = asked_for.get(llm.position, [])
        above = parents[llm.position] if llm.nested and not rows else -1
        while above >= 0 and above not in row_at:
            above = parents[above]
        rows = [row_at[above]] if above >= 0 else rows
        gaps = bool(llm.absent & Needs.TOKENS.value), bool(llm.absent & Needs.COST.value)
        shares += [(row, llm.tokens / len(rows), llm.cost / len(rows), *gaps) for row in rows]
    table = pd.DataFrame(shares, columns=["row", "tokens", "cost", *GAPS], dtype=float)
    spent = table.groupby(table.pop("row").astype(int)).sum(min_count=1).reindex(calls.index)
    # A call to which no LLM call leads has no known spending either.
    return {"tokens": spent.tokens, "cost": spent.cost, **{gap: spent[gap].fillna(1).clip(upper=1) for gap in GAPS}}


def _other_spans(traces: Traces, report: RuleResults) -> pd.DataFrame:
    spans, searches = traces.spans, traces.retrievals.set_index("position")
    is_inner_search = (spans.kind == "RETRIEVER") & ~spans.position.isin(searches.index)
    spans = spans[~spans.kind.isin(["TOOL", "LLM"]) & ~is_inner_search].set_index("position")
    rows = spans[[*_PLACE, "kind", "seconds"]].assign(
        name=spans.name.where(spans.kind.isin(NAMED_KINDS), ""), failed=(spans.error != "").astype(float)
    )
    documents = searches.documents.mask(_lacks(searches, Needs.RETRIEVALS))
    is_checked = report.is_checked[:, [one.name == "weak_retrieval" for one in report.plan.rules]].any(axis=1)
    is_scored = searches.trace_id.isin(report.traces.trace_id[is_checked].tolist())
    is_scored &= np.array([bool(search.scores) for search in searches.record], dtype=bool)
    weak = _known(_flagged(searches, report, {"weak_retrieval"}), ~is_scored)
    found = pd.DataFrame({"documents": documents, "empty": _known(documents == 0, documents.isna()), "weak": weak})
    return rows.join(found)


def _flagged(rows: pd.DataFrame, report: RuleResults, rules: set[str]) -> pd.Series:
    """Calls with no span of their own share the span that asked for them, so the tool tells them apart."""
    found = {(one.trace_id, one.span_id, one.tool) for one in report.ordered_findings if one.rule in rules}
    flags = [(one.trace_id, one.span_id, getattr(one, "tool", "")) in found for one in rows.record]
    return pd.Series(flags, index=rows.index, dtype=bool)


def _lacks(rows: pd.DataFrame, needs: Needs) -> pd.Series:
    return (rows["absent"] | rows["lost"]) & int(needs) != 0


def _known(flags: pd.Series, unknown: pd.Series) -> pd.Series:
    """A fault that was seen stands, whatever else is missing."""
    return flags.astype(float).mask(unknown & ~flags, math.nan)
