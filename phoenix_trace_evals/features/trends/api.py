"""Hit rates over time: those that Phoenix stores, or those of traces that are evaluated here."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd

from ...engine.config import ConfigLike, refuse_unknown
from ...engine.plan import Plan, make_plan
from ...engine.report import RuleResults
from ...engine.rule import Rule
from ...engine.runner import Progress, Tally
from ...engine.verdict import BLOCK, PASS, REVIEW, VERDICT
from ...errors import ConfigError, SourceError
from ...server.connection import Phoenix, Project
from ...server.source import PhoenixSource, Window
from ...spans.files import FileSource
from ...spans.source import Source
from ...spans.times import Moment, moment
from ...spans.transcript import MADE_UP_EPOCH
from ..evaluation import Spans, as_source, warn_of, with_outcomes
from .counts import DAY, Buckets, ConfigChange, Counts, Series, in_zone, step_of
from .stored import stored_trends
from .traits import Groups, Traits, traits_of
from .view import Trends

Every = str | timedelta | None

_UNDATED_YEAR = datetime.fromtimestamp(MADE_UP_EPOCH / 1e6, UTC).year
_NO_TIMES = "these traces record no times, so they have no trend: trace-evals check gives their rates"
_NOT_FILTERED = "Phoenix cannot filter its charts' data, so the matching traces were evaluated with this config"


def trends(
    spans: Spans | None = None,
    *,
    project: str | None = None,
    every: Every = None,
    since: Moment | None = None,
    until: Moment | None = None,
    where: str | None = None,
    config: ConfigLike = None,
    select: Sequence[str | Rule] | None = None,
    ignore: Sequence[str] = (),
    exact: bool = False,
    timezone: str | None = None,
    client: Any = None,
) -> Trends:
    """Each rule's hit rate in buckets of `every`, such as `"1h"` or `"1d"`, and its spikes. It sends no alert.

    A Phoenix project gives what `annotate` stored, and `exact` waits for a large one's counts. Files, dataframes and
    the traces that meet `where` are evaluated. Days begin at midnight in `timezone`, by default the machine's.
    """
    if spans is not None and (project or where) and not isinstance(spans, PhoenixSource):
        raise ConfigError("project and where are for reading Phoenix: give them or files, not both")
    plan = make_plan(config, select, ignore)
    target = Phoenix(client).project(project) if spans is None else as_source(spans)
    result = find_trends(target, plan, every, since, until, where, exact=exact, timezone=timezone)
    result.explain()
    warn_of(result.errors)
    return result


def find_trends(
    target: Source | Project,
    plan: Plan,
    every: Every,
    since: Moment | None = None,
    until: Moment | None = None,
    where: str | None = None,
    *,
    exact: bool = False,
    timezone: str | None = None,
    progress: Progress = iter,
) -> Trends:
    """The rates and their spikes, whose examples and leads `Trends.explain` then fills in."""
    in_file = f" of {plan.config.file}" if plan.config.file else ""
    refuse_unknown(plan.config.alerts.limits, [*plan.known, VERDICT], f"rule in alerts.limits{in_file}:")
    if isinstance(target, PhoenixSource):
        since, until, where = since or target.window.since, until or target.window.until, where or target.window.where
        target = target.project
    now = in_zone(datetime.now(UTC), timezone)
    step = None if every is None else step_of(every)
    start = None if since is None else moment(since, now)
    end = None if until is None else moment(until, now)

    if isinstance(target, Source):
        evaluated = _EvaluatedSampler(target, plan, progress)
        first, last = evaluated.period() or (now - DAY, now)
        end = end or (now if start and start >= last else last)
        buckets = Buckets.of(start or (first if first < end else None), in_zone(end, timezone), step)
        return evaluated.trends(buckets, title_of(target))
    buckets = Buckets.of(start, in_zone(end or now, timezone), step)
    if not where:
        return stored_trends(target, buckets, plan, exact=exact, trim=since is None)
    matching = PhoenixSource(target, Window(buckets.start, buckets.until, where))
    result = _EvaluatedSampler(matching, plan, progress).trends(buckets, f"{target.name} where {where}")
    result.notes.append(_NOT_FILTERED)
    return result


class _EvaluatedSampler:
    """The `TraceSampler` for traces that are evaluated here. It keeps their scores and traits, and no spans."""

    def __init__(self, source: Source, plan: Plan, progress: Progress) -> None:
        self._tally = Tally(replace(plan, config=with_outcomes(plan.config, source)), source, progress)
        self._traits: dict[str, Traits] = {}
        nothing = RuleResults.joined(plan, [])
        rows, scores = [trace_rows(nothing)], [_scores(nothing)]
        for traces, report in self._tally:
            self._traits |= traits_of(traces)
            rows.append(trace_rows(report))
            scores.append(_scores(report))
        self._rows = pd.concat(rows, ignore_index=True).dropna(subset="start").sort_values(["start", "trace_id"])
        self._scores = pd.concat(scores, ignore_index=True).loc[self._rows.index]

    def period(self) -> tuple[datetime, datetime] | None:
        if not self._tally.traces:
            return None
        if self._rows.empty:
            raise SourceError(_NO_TIMES)
        return self._rows.start.min().to_pydatetime(), self._rows.start.max().to_pydatetime() + timedelta(seconds=1)

    def trends(self, buckets: Buckets, title: str) -> Trends:
        tally = self._tally
        result = Trends(self._counts(buckets), tally.plan, title, tally.source.phoenix_url)
        result.sources = dict(zip(self._rows.trace_id.tolist(), self._rows.source.tolist(), strict=True))
        result.add_caveats(tally)
        if undated := tally.traces - len(self._rows):
            result.notes.append(f"left out {undated:,} of {tally.traces:,} traces, which record no time")
        return result

    def _counts(self, buckets: Buckets) -> Counts:
        is_inside = self._rows.start.between(buckets.start, buckets.until, "left")
        starts = self._rows.start[is_inside]
        never_estimated = np.zeros(len(buckets), dtype=bool)
        series = [
            Series(rule, buckets.count(starts, scores == 1), buckets.count(starts, scores.notna()), never_estimated)
            for rule, scores in self._scores[is_inside].dropna(axis="columns", how="all").items()
        ]
        configured = [one.configured(self._tally.plan) for one in series]
        return Counts(buckets, buckets.count(starts), configured, sampler=self, sample_size=None)

    def changes(self, near: Sequence[int]) -> list[ConfigChange]:
        return []

    def sample(self, rule: str, since: datetime, until: datetime, count: int, *, hit: bool) -> list[str]:
        is_wanted = (self._scores[rule] == (1 if hit else 0)) & self._rows.start.between(since, until, "left")
        trace_ids = self._rows.trace_id[is_wanted]
        return list(trace_ids.sample(min(count, len(trace_ids)), random_state=0).tolist())

    def traits(self, compared: Iterable[Groups]) -> Mapping[str, Traits]:
        return self._traits


def title_of(source: Source) -> str:
    return str(source) if isinstance(source, FileSource) else "Traces"


def trace_rows(report: RuleResults) -> pd.DataFrame:
    """The little that is kept of each trace. `start` is NaT where a transcript's reader had to make it up."""
    traces = report.traces
    is_undated = traces.seconds.isna() & (traces.start.dt.year == _UNDATED_YEAR)
    return traces[["trace_id", "source", "session", "user"]].assign(start=traces.start.mask(is_undated))


def _scores(report: RuleResults) -> pd.DataFrame:
    """A column for each series, as Phoenix would store it: 1 for a hit, 0 if clean, and NaN if not checked."""
    names = [rule.name for rule in report.plan.rules]
    scores = pd.DataFrame(np.where(report.is_checked, report.is_hit, np.nan), columns=names)
    if not report.plan.narrowed:
        scores[VERDICT] = report.traces.verdict.map({BLOCK: 1, REVIEW: 1, PASS: 0}).to_numpy(float, na_value=np.nan)
    return scores.astype(np.float32)
