"""Hit rates over time: those that Phoenix stores, or those of traces that are evaluated here."""

from collections.abc import Sequence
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
from ...engine.verdict import BLOCK, CLEAN, HIT, PASS, REVIEW, VERDICT
from ...errors import ConfigError, SourceError
from ...server.connection import Phoenix, Project
from ...server.source import PhoenixSource, Window
from ...spans.files import FileSource
from ...spans.source import Source
from ...spans.times import Moment, moment
from ...spans.transcript import MADE_UP_EPOCH
from ..evaluation import Spans, as_source, warn_of, with_outcomes
from .counts import Buckets, ConfigChange, Counts, Floats, Series, Traits, in_zone, step_of
from .stored import stored_trends
from .traits import traits_of
from .view import Trends

Every = str | timedelta | None

_UNDATED_YEAR = datetime.fromtimestamp(MADE_UP_EPOCH / 1e6, UTC).year
_KEPT = ["trace_id", "start", "seconds", "source"]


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
    found = find_trends(target, plan, every, since, until, where, exact=exact, timezone=timezone)
    found.explain()
    warn_of(found.errors)
    return found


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
    """Its spikes are not yet explained."""
    place = f" of {plan.config.file}" if plan.config.file else ""
    refuse_unknown(plan.config.alerts.limits, [*plan.known, VERDICT], f"rule in alerts.limits{place}:")
    if isinstance(target, PhoenixSource):
        window, target = target.window, target.project
        since, until, where = since or window.since, until or window.until, where or window.where
    now, step = in_zone(datetime.now(UTC), timezone), None if every is None else step_of(every)
    start, end = (None if time is None else moment(time, now) for time in (since, until))

    def evaluate(source: Source) -> _Scored:
        return _Scored(Tally(replace(plan, config=with_outcomes(plan.config, source)), source, progress))

    if isinstance(target, Source):
        evaluated = evaluate(target)
        first, last = evaluated.period or (now - timedelta(days=1), now)
        end = end or (now if start and start >= last else last)
        buckets = Buckets.of(start or (first if first < end else None), in_zone(end, timezone), step)
        return evaluated.trends(buckets, str(target) if isinstance(target, FileSource) else "Traces")
    buckets = Buckets.of(start, in_zone(end or now, timezone), step)
    if not where:
        return stored_trends(target, buckets, plan, exact=exact, trim=since is None)
    evaluated = evaluate(PhoenixSource(target, Window(buckets.start, buckets.until, where)))
    found = evaluated.trends(buckets, f"{target.name} where {where}")
    found.notes.append("Phoenix cannot filter its charts' data, so the matching traces were evaluated with this config")
    return found


class _Scored:
    """Keeps each trace's scores and traits, and none of its spans or findings. It is its own `TraceSampler`."""

    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self._traits: dict[str, Traits] = {}
        nothing = RuleResults.joined(tally.plan, [])
        tables, scores = [nothing.traces[_KEPT]], [_scores(nothing)]
        for traces, report in tally:
            self._traits |= traits_of(traces)
            tables.append(report.traces[_KEPT].copy())
            scores.append(_scores(report))
        rows = pd.concat(tables, ignore_index=True).sort_values(["start", "trace_id"])
        self._rows = rows[~is_undated(rows)]
        self._undated = len(rows) - len(self._rows)
        self._scores = pd.concat(scores, ignore_index=True).loc[self._rows.index]

    @property
    def period(self) -> tuple[datetime, datetime] | None:
        if self._rows.empty and self._undated:
            raise SourceError(
                "these traces record no times, so they have no trend: trace-evals check gives their rates"
            )
        if self._rows.empty:
            return None
        first, last = (time.to_pydatetime() for time in self._rows.start.iloc[[0, -1]])
        return first, last + timedelta(seconds=1)

    def trends(self, buckets: Buckets, title: str) -> Trends:
        tally = self._tally
        found = Trends(self._counts(buckets), tally.plan, title, tally.source.phoenix_url)
        found.sources = dict(zip(self._rows.trace_id.tolist(), self._rows.source.tolist(), strict=True))
        found.add_caveats(tally)
        if self._undated:
            found.notes.append(f"left out {self._undated:,} of {tally.traces:,} traces, which record no time")
        return found

    def _counts(self, buckets: Buckets) -> Counts:
        starts = self._rows.start
        is_inside = (starts >= buckets.start) & (starts < buckets.until)
        places = buckets.place(starts[is_inside]).to_numpy(dtype=int)

        def count(wanted: pd.Series) -> Floats:
            return np.bincount(places, wanted[is_inside], len(buckets)).astype(float)

        never = np.zeros(len(buckets), dtype=bool)
        series = (Series(rule, count(one == 1), count(one.notna()), never) for rule, one in self._scores.items())
        checked = [one.described_by(self._tally.plan) for one in series if one.checked.any()]
        return Counts(buckets, count(is_inside), checked, self, sample_size=None)

    def changes(self, near: Sequence[int]) -> list[ConfigChange]:
        return []

    def sample(self, rule: str, since: datetime, until: datetime, count: int, *, hit: bool) -> list[str]:
        starts = self._rows.start
        ids = self._rows.trace_id[(self._scores[rule] == int(hit)) & (starts >= since) & (starts < until)]
        return list(ids.sample(min(count, len(ids)), random_state=0))

    def traits(self, groups: Sequence[Sequence[str]]) -> list[list[Traits]]:
        return [[self._traits[trace_id] for trace_id in group] for group in groups]


def is_undated(traces: pd.DataFrame) -> pd.Series:
    """A transcript that records no time is given a made-up one."""
    return traces.seconds.isna() & (traces.start.dt.year == _UNDATED_YEAR)


def _scores(report: RuleResults) -> pd.DataFrame:
    """A column for each series, as Phoenix would store it: 1 for a hit, 0 if clean, and NaN if not checked."""
    numbers = np.select([report.outcomes == HIT, report.outcomes == CLEAN], [1, 0], np.nan)
    scores = pd.DataFrame(numbers, columns=[one.name for one in report.plan.rules])
    if not report.plan.narrowed:
        scores[VERDICT] = report.traces.verdict.map({BLOCK: 1, REVIEW: 1, PASS: 0}).to_numpy(float, na_value=np.nan)
    return scores.astype(np.float32)
