"""`stats`: latency, errors, tokens and cost, by tool, model and span kind."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from ...engine.config import ConfigLike
from ...engine.plan import make_plan
from ...engine.report import RuleResults
from ...engine.runner import Progress, Tally
from ...engine.traces import Traces
from ...output.document import Block, Cell, Document, Link, Medium, Section, Text, titled_table
from ...output.result import Result
from ...output.text import dollars, number, percent, phoenix_link, plural, seconds
from ...privacy import quote
from ...spans.tables import frame_of
from ..evaluation import Spans, as_source
from .measurements import COMPONENT_RULES, ENDINGS, FAULTS, GAPS, TOTALS, WHAT, Measurements, measure

_LONG_TAIL = 5  # P99 over P50
_LEAST_TAIL_SECONDS = 0.5
_FEWEST_FOR_A_TAIL = 20
_QUANTILES = {"p50": 0.5, "p95": 0.95, "p99": 0.99, "max": 1}
_SPENDING = ["tokens", "cost", *GAPS]
_USAGE = ["calls", "errors", "error_rate", "timed", *_QUANTILES, "seconds", *_SPENDING]
_SCORE = ["calls", "scored", "score", "error_rate"]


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
    tally = Tally(plan, as_source(spans), progress)
    batches = [measure(*batch) for batch in tally] or [measure(Traces(frame_of([])), RuleResults.joined(plan, []))]
    runs, sums, known, times, slowest, paths, failures = Measurements(*map(pd.concat, zip(*batches, strict=True)))

    slowest = slowest.sort_values(["seconds", "trace_id", "span_id"]).groupby(WHAT)[["trace_id", "span_id"]].last()
    named = _ranked(_figures(sums, known, times, WHAT).join(slowest), "calls")
    for table in (sums, known):
        # A tool's tokens are those of LLM calls, which must not count twice among the kinds.
        table.loc[table.index.get_level_values("kind") != "LLM", _SPENDING] = 0
    kinds = _figures(sums, known, times, ["kind"])[_USAGE].reset_index()
    paths, first = paths.groupby(WHAT).sum(), failures.dropna()
    per_trace = {"traces": runs.count()} | {name: runs.quantile(share) for name, share in _QUANTILES.items()}

    def of_kind(kind: str, label: str, columns: list[str]) -> pd.DataFrame:
        return named.loc[named.kind == kind, ["name", *columns]].rename(columns={"name": label}).reset_index(drop=True)

    result = Stats(
        traces=len(runs),
        per_trace=pd.DataFrame(per_trace).reset_index(names="measure"),
        tools=of_kind("TOOL", "tool", _USAGE),
        models=of_kind("LLM", "model", [*_USAGE, "prompt_tokens", "completion_tokens"]),
        kinds=kinds.sort_values(["calls", "kind"], ascending=[False, True], ignore_index=True),
        long_tails=_long_tails(named),
        critical_paths=_ranked(paths.assign(share=paths.seconds / (paths.seconds.sum() or math.nan)), "seconds"),
        first_failures=_ranked(_recoveries(first, "traces").join(first.groupby(WHAT).step.median()), "traces"),
        recoveries=_ranked(_recoveries(failures, "failures"), "failures"),
        tool_scores=of_kind("TOOL", "tool", [*_SCORE, "bad_arguments", "repeated"]),
        retrieval_scores=of_kind("RETRIEVER", "retriever", [*_SCORE, "empty", "weak", "documents"]),
        phoenix_url=tally.source.phoenix_url,
    )
    result.add_caveats(tally)
    return result


def _figures(sums: pd.DataFrame, known: pd.DataFrame, times: pd.Series, by: list[str]) -> pd.DataFrame:
    sums, known, timed = sums.groupby(by).sum(), known.groupby(by).sum(), times.groupby(by)
    means = sums / known
    counts = sums[["calls", *GAPS]].assign(errors=sums.failed, timed=known.seconds, scored=known.sound).astype(int)
    rates = means[[*FAULTS, "documents"]].assign(error_rate=means.failed, score=means.sound)
    quantiles = {name: timed.quantile(share) for name, share in _QUANTILES.items()}
    return pd.concat([counts, sums[TOTALS].where(known[TOTALS] > 0), rates], axis=1).assign(**quantiles)


def _ranked(table: pd.DataFrame, by: str) -> pd.DataFrame:
    """Largest first, with the kind and the redacted name as columns."""
    table = table.rename(index=quote, level="name").reset_index()
    return table.sort_values([by, *WHAT], ascending=[False, True, True], ignore_index=True)


def _long_tails(named: pd.DataFrame) -> pd.DataFrame:
    is_long = (named.p99 >= _LONG_TAIL * named.p50) & (named.p99 - named.p50 >= _LEAST_TAIL_SECONDS)
    is_work = (named.name != "") | (named.kind == "LLM")
    named = named.assign(ratio=named.p99 / named.p50.where(named.p50 > 0))
    columns = [*WHAT, "timed", "p50", "p99", "max", "ratio", "trace_id", "span_id"]
    tails = named.loc[is_long & is_work & (named.timed >= _FEWEST_FOR_A_TAIL), columns]
    return tails.sort_values("p99", ascending=False, kind="stable", ignore_index=True)


def _recoveries(failures: pd.DataFrame, counted: str) -> pd.DataFrame:
    flags = pd.DataFrame({counted: 1} | {ending: failures.ending == ending for ending in ENDINGS})
    table = flags.groupby(WHAT).sum()
    return table.assign(recovery_rate=table.recovered / (table.recovered + table.not_recovered))


def _blocks(stats: Stats) -> Iterator[Block]:
    def slowest(row: Any) -> Text:
        name = f"trace {row.trace_id}"
        return Link(phoenix_link(stats.phoenix_url, "spans", row.span_id), name) if stats.phoenix_url else name

    def table(title: str, rows: pd.DataFrame, headings: list[str], *remarks: str, most: int = 25) -> Iterator[Block]:
        cells = _CELLS | {"slowest": slowest}
        return titled_table(title, rows, {heading: cells[heading] for heading in headings}, *remarks, most=most)

    traces = plural(stats.traces, "trace")
    yield from titled_table(traces, stats.per_trace, _PER_TRACE_CELLS)

    usage = ["calls", "errors", "P50", "P95", "P99", "tokens", "cost"]
    shared = "Tokens and cost are those of the LLM calls that asked for the tool, or ran in it."
    yield from table("Tools", stats.tools, ["tool", *usage], shared if stats.tools.tokens.notna().any() else "")
    yield from table("Models", stats.models, ["model", *usage])
    yield from table("Span kinds", stats.kinds, ["kind", *usage], *_unknowns(stats))

    title = f"Long tails: P99 is {_LONG_TAIL} times P50 or more"
    yield from table(title, stats.long_tails, ["what", "P50", "P99", "max", "slowest"], most=10)
    title = "Where critical paths spend their time"
    yield from table(title, stats.critical_paths, ["what", "share", "time", "traces"], most=10)

    title = f"First failures: {stats.first_failures.traces.sum():,} of {traces} had one"
    total = f"Recovered from all failures, first or later: {_recovered(stats.recoveries[ENDINGS].sum())}."
    yield from table(title, stats.first_failures, ["what", "traces", "median step", "recovered"], total, most=10)
    if stats.first_failures.empty:
        yield Section("First failures", ["No trace shows a failure."])

    for title, rows, label, faults in (
        ("Tool calls", stats.tool_scores, "tool", ["bad arguments", "repeated"]),
        ("Retrieval", stats.retrieval_scores, "retriever", ["empty", "weak", "mean documents"]),
    ):
        worst_first, headings = rows.sort_values("score", kind="stable"), [label, "calls", "score", "failed", *faults]
        yield from table(f"{title}: the score is the share with no fault", worst_first, headings)


def _unknowns(stats: Stats) -> Iterator[str]:
    if untimed := int((stats.kinds.calls - stats.kinds.timed).sum()):
        yield f"Not in the percentiles, for want of real times: {plural(untimed, 'call')}."
    if uncounted := int(stats.models.uncounted.sum()):
        yield f"No token counts: {plural(uncounted, 'LLM call')}."
    if unpriced := int(stats.models.unpriced.sum()):
        yield f"No cost: {plural(unpriced, 'LLM call')}. [prices] in the config gives one to calls with token counts."
    rows = [row for table in (stats.models, stats.tools, stats.kinds) for row in table.itertuples()]
    if any(_plus(row.tokens, row.uncounted) or _plus(row.cost, row.unpriced) for row in rows):
        yield "A total with a + lacks some calls."


def _plus(total: float, calls_lacking: int) -> str:
    return "+" if calls_lacking and pd.notna(total) else ""


def _recovered(row: Any) -> str:
    known = int(row.recovered + row.not_recovered)
    parts = [f"{percent(row.recovered / known)} ({int(row.recovered):,} of {known:,})"] if known else []
    return ", ".join(parts + [f"{int(row.unknown):,} unknown"] * bool(row.unknown))


def _in_its_unit(column: str) -> Cell:
    return lambda row: {"seconds": seconds, "cost": dollars}.get(row.measure, number)(getattr(row, column))


_MEASURES = {"seconds": "time", "llm_calls": "LLM calls", "tool_calls": "tool calls"}
_PER_TRACE_CELLS: dict[str, Cell] = {
    "a trace's": lambda row: _MEASURES.get(row.measure, row.measure),
    "known in": lambda row: number(row.traces),
    **{heading: _in_its_unit(heading.lower()) for heading in ("P50", "P95", "P99", "max")},
}
_CELLS: dict[str, Cell] = {
    "tool": lambda row: row.tool,
    "model": lambda row: row.model or "(unnamed)",
    "kind": lambda row: row.kind,
    "retriever": lambda row: row.retriever,
    "what": lambda row: f"{row.name or '(unnamed)'} [{row.kind.lower()}]" if row.kind else row.name,
    "calls": lambda row: number(row.calls),
    "traces": lambda row: number(row.traces),
    "errors": lambda row: percent(row.error_rate),
    "failed": lambda row: percent(row.error_rate),
    "P50": lambda row: seconds(row.p50),
    "P95": lambda row: seconds(row.p95),
    "P99": lambda row: seconds(row.p99),
    "max": lambda row: seconds(row.max),
    "time": lambda row: seconds(row.seconds),
    "share": lambda row: percent(row.share),
    "tokens": lambda row: number(row.tokens) + _plus(row.tokens, row.uncounted),
    "cost": lambda row: dollars(row.cost) + _plus(row.cost, row.unpriced),
    "median step": lambda row: number(row.step),
    "recovered": _recovered,
    "score": lambda row: percent(row.score),
    "bad arguments": lambda row: percent(row.bad_arguments),
    "repeated": lambda row: percent(row.repeated),
    "empty": lambda row: percent(row.empty),
    "weak": lambda row: percent(row.weak),
    "mean documents": lambda row: number(row.documents),
}
