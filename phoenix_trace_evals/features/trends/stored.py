"""Trends from what `annotate` stored. No rule runs, and spans are read only for a sample of each spike's traces."""

import itertools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pandas as pd

from ...engine.config import Config
from ...engine.plan import Plan
from ...engine.traces import Traces
from ...engine.verdict import VERDICT
from ...errors import ConfigError
from ...server.annotations import Annotations
from ...server.connection import Project
from ...server.schema import Results, setup_in
from ...server.source import PhoenixSource, Window, census, listed_traces
from .anomalies import find_silence
from .chart_series import ChartData
from .counts import HOUR, Buckets, ConfigChange, Counts, Series, Traits
from .traits import traits_of
from .view import Trends

_TIMES_SAMPLED = 3
_TRACES_SEARCHED = 400
_MOST_PROBES, _TRACES_A_PROBE = 80, 3
_PAGE, _MOST_PAGES = 100, 20
_SPANS_A_GROUP, _LEAST_TRACES_A_GROUP = 600, 8


def stored_trends(project: Project, buckets: Buckets, plan: Plan, *, exact: bool, trim: bool) -> Trends:
    """With `trim`, the window starts no earlier than the project's traces."""
    _refuse_limits_with_no_series(plan)
    # The scheduled job may have rules of its own, which this machine's config does not name.
    latest = Results.stored_in(next(Annotations(project).newest_first(VERDICT, page=1), None))
    theirs = set() if plan.narrowed else {VERDICT, *latest.rules - plan.known.keys()}
    wanted = theirs | {one.name for one in plan.rules}
    with closing(ChartData(project, buckets, {VERDICT, *wanted})) as data:
        stored = data.series(exact=exact)
        traces, hourly = data.traces(), data.hourly_traces()
    if trim and traces[buckets.shown].any():
        buckets = replace(buckets, since=max(buckets.since, buckets.time(np.flatnonzero(traces)[0])))
    sampler = _StoredSampler(project, buckets, plan, stored, hourly)
    newest = sampler.probe(sampler.last_probe) or Results()
    series = [one.described_by(plan) for one in stored if one.rule in wanted]
    for one in series:
        if one.rule in newest.silent:
            one.record_only |= one.severity not in (None, "info")
            one.decides = False
    trends = Trends(Counts(buckets, traces, series, sampler), plan, project.name, project.phoenix.url)
    trends.silence = find_silence(hourly, min(buckets.until, datetime.now(UTC)), plan.config.alerts.silence)
    trends.notes += _notes(trends, plan, wanted - {one.rule for one in series})
    return trends


class _StoredSampler:
    def __init__(
        self, project: Project, buckets: Buckets, plan: Plan, series: Sequence[Series], hourly: pd.Series
    ) -> None:
        self._hourly = hourly
        self._project = project
        self._plan = plan
        self._source = PhoenixSource(project, Window(buckets.start, buckets.until))
        self._buckets = buckets
        self._probed: dict[int, Results | None] = {}
        ours = [one.checked for one in series if one.rule == VERDICT or one.rule in plan.known]
        self._evaluated: list[int] = np.flatnonzero(np.sum(ours, axis=0)).tolist()
        self.last_probe = 2 * len(self._evaluated) - 1

    def probe(self, number: int) -> Results | None:
        """The first or the last verdict of an evaluated bucket. Probes are numbered in order of time, two a bucket."""
        if number not in self._probed and self._evaluated:
            place, is_last = self._evaluated[number // 2], bool(number % 2)
            times = self._buckets.time(place), self._buckets.time(place + 1)
            condition = f"trace_annotations[{VERDICT!r}].label is not None"
            listed = listed_traces(self._project, *times, condition, page=_TRACES_A_PROBE, newest_first=is_last)
            ids = [trace_id for trace_id, _ in itertools.islice(listed, _TRACES_A_PROBE)]
            rows = Annotations(self._project).verdicts(ids)
            self._probed[number] = next((Results.stored_in(rows[key]) for key in ids if key in rows), None)
        return self._probed.get(number)

    def changes(self, near: Sequence[int]) -> list[ConfigChange]:
        """Probe the ends of the window and of those buckets, and halve each range whose fingerprints differ."""
        if not (evaluated := self._evaluated):
            return []

        def touched(before: int, after: int) -> list[str]:
            return _touched(self.probe(before), self.probe(after))

        suspects = np.searchsorted(evaluated, near).tolist()[-_MOST_PROBES // 8 :]
        probes = sorted({0, self.last_probe, *(2 * place + end for place in suspects for end in (0, 1))})
        # The newest first, since that is where alerts come from, should the probes run out.
        waiting = list(itertools.pairwise(probes))
        found: dict[tuple[int, int], set[str]] = {}
        while waiting:
            before, after = waiting.pop()
            if not (rules := touched(before, after)):
                continue
            if after - before > 1 and len(self._probed) < _MOST_PROBES:
                middle = (before + after) // 2
                halves = [(before, middle), (middle, after)]
                # A verdict in the middle that has no fingerprints hides the change from both halves.
                if {rule for half in halves for rule in touched(*half)} >= set(rules):
                    waiting += halves
                    continue
            # The first bucket that may have the new setup, and the first that has only that.
            first_new, first_pure = evaluated[(before + 1) // 2], evaluated[after // 2] + after % 2
            found.setdefault((first_new, first_pure), set()).update(rules)
        time = self._buckets.time
        return [ConfigChange(time(start), time(end), sorted(rules)) for (start, end), rules in sorted(found.items())]

    def sample(self, rule: str, since: datetime, until: datetime, count: int, *, hit: bool) -> list[str]:
        """From before each of several times, since neighbouring traces are often one user's or one batch's."""
        if since >= until:
            return []
        parts = _TIMES_SAMPLED if count > _TIMES_SAMPLED else 1
        cuts = [until - (until - since) * part / parts for part in range(parts + 1)]
        ranges = [(start if hit else self._narrowed(start, end), end) for end, start in itertools.pairwise(cuts)]
        with ThreadPoolExecutor(parts) as pool:
            asked = [pool.submit(_newest_scored, self._project, *times, rule, int(hit), count) for times in ranges]
        found = [one.result() for one in asked]
        in_turn = itertools.chain.from_iterable(itertools.zip_longest(*found))
        return [trace_id for trace_id in in_turn if trace_id][:count]

    def _narrowed(self, start: datetime, end: datetime) -> datetime:
        """A filter costs Phoenix every trace in its range, and clean traces are plentiful."""
        later = self._hourly[self._hourly.index <= end - HOUR].iloc[::-1].cumsum()
        enough = later.index[later >= _TRACES_SEARCHED]
        return max(start, enough[0].to_pydatetime()) if len(enough) else start

    def traits(self, groups: Sequence[Sequence[str]]) -> list[list[Traits]]:
        return stored_traits(self._source, self._plan.config, groups)


def stored_traits(source: PhoenixSource, config: Config, groups: Sequence[Sequence[str]]) -> list[list[Traits]]:
    """For each group of trace ids, the traits of as many of its first traces as can be read quickly."""
    sizes = {key: one.spans for key, one in census(source.query, set().union(*groups)).items()}
    wanted: dict[str, int] = {}
    for group in groups:
        known = [key for key in group if key in sizes]
        fitting = int((np.cumsum([sizes[key] for key in known]) <= _SPANS_A_GROUP).sum())
        wanted |= {key: sizes[key] for key in known[: max(fitting, _LEAST_TRACES_A_GROUP)]}
    found: dict[str, Traits] = {}
    for spans in source.read(wanted, config.attributes):
        found |= traits_of(Traces(spans, config))
    return [[found[key] for key in group if key in found] for group in groups]


def _newest_scored(project: Project, since: datetime, until: datetime, rule: str, score: int, count: int) -> list[str]:
    """The newest traces on which our row of that rule has that score."""
    size = max(count, _PAGE)
    listed = listed_traces(project, since, until, f"trace_annotations[{rule!r}].score == {score}", page=size)
    found: list[str] = []
    for _ in range(_MOST_PAGES):
        page = [trace_id for trace_id, _ in itertools.islice(listed, size)]
        scored = {
            row.target_id for row, _ in Annotations(project).on_traces(page, [rule]).values() if row.score == score
        }
        found += [trace_id for trace_id in page if trace_id in scored]
        if len(found) >= count or not page:
            break
    return found[:count]


def _touched(before: Results | None, after: Results | None) -> list[str]:
    """The rules whose setup differs, and the verdict if what it is made from does."""
    if before is None or after is None:
        return []
    old, new = (
        {rule: setup_in(fingerprint) for rule, fingerprint in (one.checked | one.unchecked).items()}
        for one in (before, after)
    )
    changed = {rule for rule in old.keys() & new.keys() if old[rule] and new[rule] and old[rule] != new[rule]}
    counting = {rule for one in (before, after) for rule in one.rules if rule not in one.silent}
    came_or_went = old.keys() ^ new.keys()
    return [*changed, VERDICT] if counting & (changed | came_or_went) else list(changed)


def _refuse_limits_with_no_series(plan: Plan) -> None:
    for one in plan.rules:
        is_charted = one.name in plan.always_charted or (plan.config.charts == "fired" and one.severity != "info")
        if one.name in plan.config.alerts.limits and not is_charted:
            raise ConfigError(
                f"alerts.limits: no rate is stored for {one.name}. Name it in `charts`, or drop its limit"
            )


def _notes(trends: Trends, plan: Plan, unstored: set[str]) -> list[str]:
    if trends.traces and not trends.rules.checked.any() and not plan.narrowed:
        return ["no trace in this window has been evaluated: run trace-evals annotate, with --since for older ones"]
    notes = []
    if trends.traces and (unstored := unstored - {VERDICT}):
        named = ", ".join(sorted(unstored)) if plan.narrowed else f"{len(unstored)} rules"
        notes.append(
            f"no series is stored for {named}: only error and warning rules that have fired have one, "
            "unless `charts` in the config names others"
        )
    if trends.rules.estimated.any():
        notes.append("the rates are Phoenix's, and counts marked ~ are worked out from them: --exact waits for its own")
    return notes
