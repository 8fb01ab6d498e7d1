"""`stats`: latency, errors, tokens and cost, by tool, model and span kind."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ...engine.config import ConfigLike
from ...engine.plan import make_plan
from ...engine.report import Report
from ...engine.tally import Progress, Tally
from ...engine.traces import Traces
from ...output.document import Block, Cell, Document, Link, Medium, Section, Text, titled_table
from ...output.result import Result
from ...output.text import dollars, number, percent, phoenix_link, plural, seconds
from ...privacy import quote
from ..evaluation import Spans, as_source
from .calls import COMPONENT_RULES, FAULTS, GAPS, NUMBERS, TOTALS, calls_of
from .timelines import SpanName, Timelines

_LEAST_TAIL_SECONDS = 0.5
_FEWEST_FOR_A_TAIL = 20
_QUANTILES = {"p50": 0.5, "p95": 0.95, "p99": 0.99, "max": 1}
_PER_TRACE = ["seconds", "tokens", "cost", "llm_calls", "tool_calls"]
_SPENDING = ["tokens", "cost", *GAPS]
_USAGE = ["calls", "errors", "error_rate", "timed", *_QUANTILES, "seconds", *_SPENDING]
_SCORE = ["calls", "scored", "score", "error_rate"]

_LONG_TAIL = 5  # P99 over P50
_MEASURES = {"seconds": ("time", seconds), "cost": ("cost", dollars)}
_LONGEST_LIST = 10


@dataclass(kw_only=True, repr=False, eq=False)
class Stats(Result):
    """`docs/tuning.md` lists the columns. Times are in seconds, and what the traces do not tell is NaN."""

    traces: int
    per_trace: pd.DataFrame
    tools: pd.DataFrame
    models: pd.DataFrame
    kinds: pd.DataFrame
    long_tails: pd.DataFrame
    critical_paths: pd.DataFrame
    first_failures: pd.DataFrame
    recoveries: pd.DataFrame
    tool_scores: pd.DataFrame
    retrieval_scores: pd.DataFrame
    phoenix_url: str | None = None

    def document(self, medium: Medium) -> Document:
        return Document(blocks=_blocks(self) if self.traces else ["No traces."])


def stats(spans: Spans, *, config: ConfigLike = None, progress: Progress = iter) -> Stats:
    """Where time, tokens and money go and where runs fail, as `trace-evals stats` prints it.

    `spans` is a span dataframe, a path or what `read` gives. The config supplies prices and says what a failure is.
    """
    plan = make_plan(config).showing_costs()
    plan = replace(plan, rules=[one for one in plan.rules if one.name in COMPONENT_RULES])
    tally, totals = Tally(plan, as_source(spans), progress), _Totals()
    for traces, report in tally:
        totals.add(traces, report)
    found = totals.stats(tally.source.phoenix_url)
    found.add_caveats(tally)
    return found


class _Totals:
    """Keeps each call's time and each trace's totals, so that percentiles are exact, and only sums of the rest."""

    def __init__(self) -> None:
        self._codes: dict[SpanName, int] = {}  # a number for each kind and name, by which the others are indexed
        self._sums = pd.DataFrame(index=pd.Index([], dtype=int), columns=NUMBERS, dtype=float)
        self._known = self._sums.copy()  # how many calls each sum is of
        self._times = [self._sums.seconds]
        self._slowest: dict[int, tuple[float, str, str]] = {}  # seconds, trace id and span id
        self._runs = [pd.DataFrame(columns=_PER_TRACE, dtype=float)]
        self._timelines = Timelines()

    def add(self, traces: Traces, report: Report) -> None:
        calls = calls_of(traces, report)
        pieces = zip(calls.kind.tolist(), calls.name.tolist(), strict=True)
        calls["code"] = np.array([self._codes.setdefault(piece, len(self._codes)) for piece in pieces], dtype=int)
        groups = calls.groupby("code")[NUMBERS]
        self._sums = self._sums.add(groups.sum(), fill_value=0)
        self._known = self._known.add(groups.count(), fill_value=0)
        timed = calls[["code", "seconds", "trace_id", "span_id"]].dropna()
        self._times.append(timed.set_index("code").seconds)
        for code, time, trace_id, span_id in timed.loc[timed.groupby("code").seconds.idxmax()].to_numpy().tolist():
            self._slowest[code] = max((time, trace_id, span_id), self._slowest.get(code, (-1, "", "")))
        self._runs.append(_trace_totals(traces, calls))
        self._timelines.add(traces)

    def stats(self, phoenix_url: str | None) -> Stats:
        times, runs = pd.concat(self._times), pd.concat(self._runs, ignore_index=True)
        pieces = pd.DataFrame([(kind, quote(name)) for kind, name in self._codes], columns=["kind", "name"])
        named = pieces.join(_figures(self._sums, self._known, times))
        named = named.sort_values(["calls", "kind", "name"], ascending=[False, True, True])

        def of_kind(kind: str, label: str, columns: list[str]) -> pd.DataFrame:
            rows = named.loc[named.kind == kind, ["name", *columns]]
            return rows.rename(columns={"name": label}).reset_index(drop=True)

        return Stats(
            traces=len(runs),
            per_trace=_quantiles_of(runs),
            tools=of_kind("TOOL", "tool", _USAGE),
            models=of_kind("LLM", "model", [*_USAGE, "prompt_tokens", "completion_tokens"]),
            kinds=self._kinds(pieces.kind, times),
            long_tails=self._long_tails(named),
            critical_paths=self._timelines.critical_paths(),
            first_failures=self._timelines.first_failures(),
            recoveries=self._timelines.recoveries(),
            tool_scores=of_kind("TOOL", "tool", [*_SCORE, "bad_arguments", "repeated"]),
            retrieval_scores=of_kind("RETRIEVER", "retriever", [*_SCORE, "empty", "weak", "documents"]),
            phoenix_url=phoenix_url,
        )

    def _kinds(self, kind_of: pd.Series, times: pd.Series) -> pd.DataFrame:
        sums, known = (table.groupby(kind_of).sum() for table in (self._sums, self._known))
        for table in (sums, known):
            # A tool's tokens are those of LLM calls, which must not count twice here.
            table.loc[table.index != "LLM", _SPENDING] = 0
        kinds = _figures(sums, known, times.set_axis(kind_of.take(times.index)))[_USAGE].reset_index(names="kind")
        return kinds.sort_values(["calls", "kind"], ascending=[False, True], ignore_index=True)

    def _long_tails(self, named: pd.DataFrame) -> pd.DataFrame:
        is_long = (named.p99 >= _LONG_TAIL * named.p50) & (named.p99 - named.p50 >= _LEAST_TAIL_SECONDS)
        is_work = (named.name != "") | (named.kind == "LLM")
        tails = named.loc[
            is_long & is_work & (named.timed >= _FEWEST_FOR_A_TAIL), ["kind", "name", "timed", "p50", "p99", "max"]
        ]
        tails = tails.assign(
            ratio=tails.p99 / tails.p50.where(tails.p50 > 0),
            trace_id=[self._slowest[code][1] for code in tails.index],
            span_id=[self._slowest[code][2] for code in tails.index],
        )
        return tails.sort_values("p99", ascending=False, kind="stable", ignore_index=True)


def _figures(sums: pd.DataFrame, known: pd.DataFrame, times: pd.Series) -> pd.DataFrame:
    """The columns of every table, for calls that are grouped by the index which the arguments share."""
    means = sums / known
    counts = sums[["calls", *GAPS]].assign(errors=sums.failed, timed=known.seconds, scored=known.sound).astype(int)
    rates = means[[*FAULTS, "documents"]].assign(error_rate=means.failed, score=means.sound)
    quantiles = {name: times.groupby(level=0).quantile(share) for name, share in _QUANTILES.items()}
    return pd.concat([counts, sums[TOTALS].where(known[TOTALS] > 0), rates], axis=1).assign(**quantiles)


def _trace_totals(traces: Traces, calls: pd.DataFrame) -> pd.DataFrame:
    runs = traces.runs
    totals = runs[_PER_TRACE].astype(float)
    # The sum of only some calls is not the trace's.
    for total, gap in (("tokens", "uncounted"), ("cost", "unpriced")):
        partial = calls.trace_id[(calls.kind == "LLM") & (calls[gap] > 0)]
        totals[total] = totals[total].mask(runs.trace_id.isin(partial.unique()))
    return totals.assign(seconds=totals.seconds.where(totals.seconds >= 0))


def _quantiles_of(runs: pd.DataFrame) -> pd.DataFrame:
    quantiles = {name: runs.quantile(share) for name, share in _QUANTILES.items()}
    return pd.DataFrame({"traces": runs.count(), **quantiles}).reset_index(names="measure")


def _blocks(stats: Stats) -> Iterator[Block]:
    yield from _per_trace(stats)
    usage = _usage()
    asked = "Tokens and cost are those of the LLM calls that asked for the tool, or ran in it."
    yield from titled_table(
        "Tools", stats.tools, {"tool": lambda row: row.tool, **usage}, asked * int(stats.tools.tokens.notna().any())
    )
    yield from titled_table("Models", stats.models, {"model": lambda row: row.model or "(unnamed)", **usage})
    yield from titled_table("Span kinds", stats.kinds, {"kind": lambda row: row.kind, **usage}, *_unknowns(stats))
    yield from _time(stats)
    yield from _failures(stats)
    yield from _components(stats)


def _per_trace(stats: Stats) -> Iterator[Block]:
    def figure(column: str) -> Cell:
        return lambda row: _MEASURES.get(row.measure, ("", number))[1](getattr(row, column))

    cells = {
        "a trace's": lambda row: _MEASURES.get(row.measure, (row.measure.replace("llm", "LLM").replace("_", " "),))[0],
        "known in": lambda row: number(row.traces),
        **{heading: figure(heading.lower()) for heading in ("P50", "P95", "P99", "max")},
    }
    yield from titled_table(plural(stats.traces, "trace"), stats.per_trace, cells)


def _usage() -> dict[str, Cell]:
    def at_least(text: str, total: float, gaps: int) -> str:
        return f"{text}+" if gaps and pd.notna(total) else text

    return {
        "calls": lambda row: number(row.calls),
        "errors": lambda row: percent(row.error_rate),
        "P50": lambda row: seconds(row.p50),
        "P95": lambda row: seconds(row.p95),
        "P99": lambda row: seconds(row.p99),
        "tokens": lambda row: at_least(number(row.tokens), row.tokens, row.uncounted),
        "cost": lambda row: at_least(dollars(row.cost), row.cost, row.unpriced),
    }


def _unknowns(stats: Stats) -> Iterator[str]:
    models = stats.models
    if untimed := int((stats.kinds.calls - stats.kinds.timed).sum()):
        yield f"Not in the percentiles, for want of real times: {plural(untimed, 'call')}."
    if uncounted := int(models.uncounted.sum()):
        yield f"No token counts: {plural(uncounted, 'LLM call')}."
    if unpriced := int(models.unpriced.sum()):
        yield f"No cost: {plural(unpriced, 'LLM call')}. [prices] in the config gives one to calls with token counts."
    if any(
        (rows.tokens.notna() & (rows.uncounted > 0) | rows.cost.notna() & (rows.unpriced > 0)).any()
        for rows in (models, stats.tools, stats.kinds)
    ):
        yield "A total with a + lacks some calls."


def _time(stats: Stats) -> Iterator[Block]:
    def slowest(row: Any) -> Text:
        name = f"trace {row.trace_id}"
        return Link(phoenix_link(stats.phoenix_url, "spans", row.span_id), name) if stats.phoenix_url else name

    tails = {
        "P50": lambda row: seconds(row.p50),
        "P99": lambda row: seconds(row.p99),
        "max": lambda row: seconds(row.max),
        "slowest": slowest,
    }
    title = f"Long tails: P99 is {_LONG_TAIL} times P50 or more"
    yield from titled_table(title, stats.long_tails, {"what": _what, **tails}, most=_LONGEST_LIST)
    paths = {
        "share": lambda row: percent(row.share),
        "time": lambda row: seconds(row.seconds),
        "traces": lambda row: number(row.traces),
    }
    title = "Where critical paths spend their time"
    yield from titled_table(title, stats.critical_paths, {"what": _what, **paths}, most=_LONGEST_LIST)


def _failures(stats: Stats) -> Iterator[Block]:
    first = stats.first_failures
    if first.empty:
        yield Section("First failures", ["No trace shows a failure."])
        return
    cells = {"what": _what, "traces": lambda row: number(row.traces), "median step": lambda row: number(row.step)}
    ever = stats.recoveries[["failures", "recovered", "not_recovered", "unknown"]].sum()
    title = f"First failures: {first.traces.sum():,} of {plural(stats.traces, 'trace')} had one"
    total = f"Recovered from all failures, first or later: {_recovered(ever)}."
    yield from titled_table(title, first, {**cells, "recovered": _recovered}, total, most=_LONGEST_LIST)


def _components(stats: Stats) -> Iterator[Block]:
    scored = {
        "calls": lambda row: number(row.calls),
        "score": lambda row: percent(row.score),
        "failed": lambda row: percent(row.error_rate),
    }
    tools = {"bad arguments": lambda row: percent(row.bad_arguments), "repeated": lambda row: percent(row.repeated)}
    searches = {
        "empty": lambda row: percent(row.empty),
        "weak": lambda row: percent(row.weak),
        "mean documents": lambda row: number(row.documents),
    }
    for title, label, scores, faults in (
        ("Tool calls", "tool", stats.tool_scores, tools),
        ("Retrieval", "retriever", stats.retrieval_scores, searches),
    ):
        cells = {label: lambda row: row[1], **scored, **faults}
        yield from titled_table(
            f"{title}: the score is the share with no fault", scores.sort_values("score", kind="stable"), cells
        )


def _what(row: Any) -> str:
    return f"{row.name or '(unnamed)'} [{row.kind.lower()}]" if row.kind else str(row.name)


def _recovered(row: Any) -> str:
    known = int(row.recovered + row.not_recovered)
    parts = [f"{percent(row.recovered / known)} ({int(row.recovered):,} of {known:,})"] if known else []
    return ", ".join(parts + [f"{int(row.unknown):,} unknown"] * bool(row.unknown))
