"""Run a plan's rules over one batch of whole traces."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache

import numpy as np
import pandas as pd

from ..frame.bulk import uncollected
from ..model.coding.paths import name_of
from ..model.coding.work import Work
from ..model.needs import why_not_checked
from ..model.secrets import redact
from ..model.settings import by_name
from ..model.tables import text_column
from ..model.traces import Traces
from .config import Suppression
from .hits import Hit, Hits, NotChecked, Severity
from .plan import ConfiguredRule, Options, Plan
from .report import CRASHED, Finding, Report
from .rule import Rule, describe_crash
from .story import Outline
from .verdict import CLEAN, HIT, verdict

_TRACE_COLUMNS = [
    *("trace_id", "span_id", "name", "start", "seconds", "spans", "tool_calls", "llm_calls", "tokens", "cost"),
    *("source", "line"),
]
_MOST_MESSAGES_A_SPAN = 5
# Enough to isolate a few traces among thousands, and to give up soon on a rule that is simply broken.
_MOST_SPLITS = 40


def run(plan: Plan, batches: Iterable[pd.DataFrame]) -> Report:
    """Only traces with something to tell keep their span outline, so that memory follows the findings."""
    return Report.joined(plan, [evaluate_frame(plan, batch, outline_all=False) for batch in batches if len(batch)])


def each_batch(plan: Plan, batches: Iterable[pd.DataFrame]) -> Iterator[tuple[Traces, Report]]:
    """For work that needs the model as well as the findings. It should keep only what it needs of each batch."""
    for spans in filter(len, batches):
        with uncollected():
            traces = Traces(spans, plan.config)
            report = run_batch(plan, traces, outline_all=False)
        yield traces, report


def evaluate_frame(plan: Plan, spans: pd.DataFrame, *, outline_all: bool) -> Report:
    with uncollected():
        return run_batch(plan, Traces(spans, plan.config), outline_all=outline_all)


def run_batch(plan: Plan, traces: Traces, *, outline_all: bool) -> Report:
    runs = traces.runs
    place = {trace.trace_id: number for number, trace in enumerate(traces)}
    gaps = runs["absent"].to_numpy(), runs["lost"].to_numpy()
    outcomes = np.empty((len(runs), len(plan.rules)), dtype=object)
    blind = np.zeros(outcomes.shape, dtype=bool)
    findings: list[Finding] = []
    suppressed: list[tuple[Finding, str]] = []
    errors: dict[str, str] = {}
    unset: set[str] = set()
    for column, configured in enumerate(plan.rules):
        outcome = outcomes[:, column]
        outcome[:] = CLEAN
        absent, lost = (gap & int(configured.rule.needs) for gap in gaps)
        lacking = absent << 32 | lost
        for both in np.unique(lacking[lacking > 0]).tolist():
            outcome[lacking == both] = why_not_checked(*divmod(both, 1 << 32))
        result = _checked(configured, traces)
        for trace_id, reason in result.undecided.items():
            outcome[place[trace_id]] = reason
        if result.unset is not None:
            outcome[~result.covered] = result.unset
            unset.update(() if result.covered.any() else [configured.name])
        for trace_id, error in result.crashed.items():
            outcome[place[trace_id]] = CRASHED
            errors.setdefault(configured.name, error)
        for finding, suppression in _findings(configured, result, traces):
            if suppression:
                suppressed.append((finding, suppression.reason))
            else:
                findings.append(finding)
                outcome[place[finding.trace_id]] = HIT
        if configured.severity is Severity.ERROR and not configured.record_only:
            is_set = result.covered if result.unset is not None else True
            blind[:, column] = ((lost != 0) & (outcome != HIT) & is_set) | (outcome == CRASHED)

    severities: dict[str, set[str]] = {}
    for finding in findings:
        if not finding.record_only:
            severities.setdefault(finding.trace_id, set()).add(finding.severity)
    deciding = outcomes[:, [not one.record_only and one.severity is not Severity.INFO for one in plan.rules]]
    verdicts = [
        verdict(severities.get(trace_id, ()), checked=checked, blind=is_blind)
        for trace_id, checked, is_blind in zip(
            place, ((deciding == HIT) | (deciding == CLEAN)).sum(axis=1) > 0, blind.sum(axis=1) > 0, strict=True
        )
    ]
    table = runs[_TRACE_COLUMNS].assign(name=text_column(list(map(cache(redact), (trace.name for trace in traces)))))
    table["task"] = text_column([traces.attempt(trace).task for trace in traces])
    table.insert(1, "verdict", text_column(verdicts))
    outline = Outline(traces, None if outline_all or len(traces) == 1 else {one.trace_id for one in findings})
    return Report(plan, table, outcomes, blind, findings, suppressed, errors, unset, [outline])


@dataclass(slots=True)
class _Result:
    found: list[Hit]
    undecided: dict[str, str]
    crashed: dict[str, str]
    unset: str | None  # why the rule did not run with its own options
    covered: np.ndarray  # the traces for which some tool's or model's options ran all the same


def _checked(configured: ConfiguredRule, traces: Traces) -> _Result:
    """The rule runs once for each set of options, and each finding is kept from the set that applies to it."""
    result = _Result([], {}, {}, None, np.zeros(len(traces), dtype=bool))
    variants = [({}, "", ""), *_variants(configured.by_tool, "tool"), *_variants(configured.by_model, "model")]
    ran: dict[str, Hits] = {}  # a baseline gives many tools equal options
    for options, scope, pattern in variants:
        try:
            if (key := repr(options)) not in ran:
                ran[key] = _isolating_crashes(configured.rule, traces, configured.options | options)
            found = ran[key]
        except NotChecked as reason:
            result.unset = result.unset if scope else str(reason)
            continue
        result.found += [hit for hit in found.found if _options_for(configured, hit) is (options if scope else None)]
        result.undecided |= found.undecided
        result.crashed |= found.crashed
        if scope and result.unset is not None:
            rows = _rows_with(scope, configured.rule, traces)
            matching = [name for name in rows[scope].unique() if fnmatchcase(name, pattern) or name == pattern]
            result.covered |= traces.runs.trace_id.isin(rows.trace_id[rows[scope].isin(matching)]).to_numpy(dtype=bool)
    return result


def _isolating_crashes(rule: Rule, traces: Traces, options: Options) -> Hits:
    """One odd trace must not cost the others their result, so a batch on which the rule raises is halved."""
    result = Hits()
    waiting, splits = [traces], 0
    while waiting:
        part = waiting.pop()
        try:
            found = rule(part, **options)
            _refuse_strays(found, part)
        except NotChecked:
            raise
        except Exception as error:
            found = Hits()
            if len(part) > 1 and (splits := splits + 1) <= _MOST_SPLITS:
                waiting += part.halves()
            else:
                found.crashed = dict.fromkeys((trace.trace_id for trace in part), describe_crash(error, rule.function))
        result += found
    return result


def _rows_with(scope: str, rule: Rule, traces: Traces) -> pd.DataFrame:
    """The table whose `tool` or `model` column says which traces an option applies to."""
    if scope == "tool":
        return traces.tool_calls
    return traces.runs if rule.whole_trace else traces.llm_calls


def _variants(table: dict[str, Options], scope: str) -> list[tuple[Options, str, str]]:
    return [(options, scope, pattern) for pattern, options in table.items()]


def _options_for(configured: ConfiguredRule, hit: Hit) -> Options | None:
    options = by_name(configured.by_tool, hit.tool) if hit.tool else None
    return by_name(configured.by_model, hit.model) if options is None and hit.model else options


def _refuse_strays(found: object, traces: Traces) -> None:
    if not isinstance(found, Hits):
        raise TypeError(f"a rule returns hits(rows, message), not {type(found).__name__}")
    for trace_id in (*(hit.trace_id for hit in found.found), *found.undecided):
        if trace_id not in traces:
            raise ValueError("a hit's row needs the trace_id and span_id columns of its table")
    if not all(hit.span_id for hit in found.found):
        raise ValueError("a hit's row needs a span_id column")


def _findings(
    configured: ConfiguredRule, result: _Result, traces: Traces
) -> Iterator[tuple[Finding, Suppression | None]]:
    """One finding for each span, since Phoenix keeps one row for each span and rule."""
    by_span: dict[tuple[str, str, Suppression | None], list[Hit]] = {}
    for hit in result.found:
        if hit.trace_id not in result.crashed:
            suppression = next((one for one in configured.suppressions if _suppresses(one, hit)), None)
            by_span.setdefault((hit.trace_id, hit.span_id, suppression), []).append(hit)
    for (trace_id, span_id, suppression), found in by_span.items():
        message, severity = found[0].message, found[0].severity or configured.severity
        if len(found) > 1:
            messages = list(dict.fromkeys(hit.message for hit in found))
            more = len(messages) - _MOST_MESSAGES_A_SPAN
            message = "; ".join(messages[:_MOST_MESSAGES_A_SPAN]) + (f"; and {more} more" if more > 0 else "")
            severity = min((hit.severity or configured.severity for hit in found), key=lambda level: level.rank)
        level = (configured.severity_set or severity).value
        tool, record_only = found[0].tool, configured.record_only
        path = _path_named(traces.work_of(traces[trace_id]), span_id, message) if tool else ""
        yield Finding(configured.name, level, trace_id, span_id, message, tool, record_only, path), suppression


def _path_named(work: Work | None, span_id: str, message: str) -> str:
    """Of the files that the span changed, the one that the message names."""
    paths = [edit.path for edit in work.edits if edit.span_id == span_id] if work else []
    return redact(next((path for path in paths if name_of(path) in message), ""))


def _suppresses(suppression: Suppression, hit: Hit) -> bool:
    pairs = ((suppression.tool, hit.tool), (suppression.model, hit.model), (suppression.trace_id, hit.trace_id))
    matches = all(pattern is None or fnmatchcase(value, pattern) for pattern, value in pairs)
    return matches and (suppression.message is None or re.search(suppression.message, hit.message) is not None)
