"""Trends from what `annotate` stored. No rule runs, and spans are read only for a sample of each spike's traces."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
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
from .counts import HOUR, Buckets, ConfigChange, Counts, Series
from .traits import Groups, Traits, traits_of
from .view import Trends

_TIMES_SAMPLED = 3
_TRACES_SEARCHED = 400
_MOST_PROBES, _TRACES_A_PROBE = 80, 3
_PAGE, _MOST_PAGES = 100, 20
_SPANS_A_GROUP, _LEAST_TRACES_A_GROUP = 600, 8


def stored_trends(project: Project, buckets: Buckets, plan: Plan, *, exact: bool, trim: bool) -> Trends:
    """The rates in Phoenix's charts. With `trim`, the window starts no earlier than the project's traces."""
    _refuse_limits_with_no_series(plan)
    # The scheduled job may have rules of its own, which this machine's config does not name.
    latest = Results.stored_in(next(Annotations(project).newest_first(VERDICT, page=1), None))
    wanted = {rule.name for rule in plan.rules}
    if not plan.narrowed:
        wanted |= {VERDICT, *latest.rules - plan.known.keys()}
    with closing(ChartData(project, buckets, {VERDICT, *wanted})) as data:
        stored = data.series(exact=exact)
        traces, hourly = data.traces_in(buckets), data.hourly_traces.result()
    if trim and traces[buckets.shown].any():
        buckets = replace(buckets, since=max(buckets.since, buckets.start_of(np.flatnonzero(traces)[0])))
    sampler = _StoredSampler(project, buckets, plan, stored, hourly)
    newest = sampler.newest_verdict() or Results()
    series = [one.configured(plan) for one in stored if one.rule in wanted]
    for one in series:
        if one.rule in newest.silent:
            one.record_only |= one.severity not in (None, "info")
            one.decides = False
    trends = Trends(Counts(buckets, traces, series, sampler), plan, project.name, project.phoenix.url)
    trends.silence = find_silence(hourly, min(buckets.until, datetime.now(UTC)), plan.config.alerts.silence)
    trends.notes += _notes(trends, plan, wanted - {one.rule for one in series})
    return trends


class _StoredSampler:
    """The `TraceSampler` for a Phoenix project.

    It finds changes of config by probes. Probe 2n reads the first verdict of the nth evaluated bucket, and probe 2n + 1
    its last one. A verdict has a fingerprint of each rule's setup.
    """

    def __init__(self, project: Project, buckets: Buckets, plan: Plan, series: list[Series], hourly: pd.Series) -> None:
        self._project = project
        self._buckets = buckets
        self._config = plan.config
        self._hourly = hourly
        ours = [one.checked for one in series if one.rule == VERDICT or one.rule in plan.known]
        self._evaluated: list[int] = np.flatnonzero(np.sum(ours, axis=0)).tolist()
        self._last_probe = 2 * len(self._evaluated) - 1
        self._probed: dict[int, Results | None] = {}

    def newest_verdict(self) -> Results | None:
        return self._probe(self._last_probe) if self._evaluated else None

    def _probe(self, number: int) -> Results | None:
        if number not in self._probed:
            bucket = self._evaluated[number // 2]
            times = self._buckets.start_of(bucket), self._buckets.start_of(bucket + 1)
            condition = f"trace_annotations[{VERDICT!r}].label is not None"
            listed = listed_traces(self._project, *times, condition, page=_TRACES_A_PROBE, newest_first=number % 2 == 1)
            ids = [trace_id for trace_id, _ in itertools.islice(listed, _TRACES_A_PROBE)]
            rows = Annotations(self._project).verdicts(ids)
            self._probed[number] = next((Results.stored_in(rows[key]) for key in ids if key in rows), None)
        return self._probed[number]

    def _changed_between(self, before: int, after: int) -> set[str]:
        return _changed_rules(self._probe(before), self._probe(after))

    def changes(self, near: Sequence[int]) -> list[ConfigChange]:
        """Probe the ends of the window and of those buckets, and halve each range whose fingerprints differ."""
        if not self._evaluated:
            return []
        suspects = np.searchsorted(self._evaluated, near).tolist()[-_MOST_PROBES // 8 :]
        probes = sorted({0, self._last_probe, *(2 * nth + end for nth in suspects for end in (0, 1))})
        ranges = list(itertools.pairwise(probes))
        changed: dict[tuple[datetime, datetime], set[str]] = {}
        while ranges:
            before, after = ranges.pop()  # the newest first, since alerts come from there, and probes may run out
            if not (rules := self._changed_between(before, after)):
                continue
            middle = (before + after) // 2
            can_halve = middle > before and len(self._probed) < _MOST_PROBES
            # A verdict in the middle that has no fingerprints hides the change from both halves.
            if can_halve and rules <= self._changed_between(before, middle) | self._changed_between(middle, after):
                ranges += [(before, middle), (middle, after)]
                continue
            may_be_new = self._buckets.start_of(self._evaluated[(before + 1) // 2])
            is_all_new = self._buckets.start_of(self._evaluated[after // 2] + after % 2)
            changed.setdefault((may_be_new, is_all_new), set()).update(rules)
        return [ConfigChange(*times, sorted(changed[times])) for times in sorted(changed)]

    def sample(self, rule: str, since: datetime, until: datetime, count: int, *, hit: bool) -> list[str]:
        """It draws from several parts of the period, since neighbouring traces are often one user's or one batch's."""
        if since >= until:
            return []
        parts = _TIMES_SAMPLED if count > _TIMES_SAMPLED else 1
        cuts = [until - (until - since) * part / parts for part in range(parts + 1)]

        def newest_between(start: datetime, end: datetime) -> list[str]:
            if hit:
                return _newest_scored(self._project, start, end, rule, score=1, count=count)
            return _newest_scored(self._project, self._later_start(start, end), end, rule, score=0, count=count)

        with ThreadPoolExecutor(parts) as pool:
            by_part = list(pool.map(newest_between, cuts[1:], cuts))
        in_turn = itertools.chain.from_iterable(itertools.zip_longest(*by_part))
        return [trace_id for trace_id in in_turn if trace_id][:count]

    def _later_start(self, start: datetime, end: datetime) -> datetime:
        """The latest start that leaves enough traces to search: a filter costs Phoenix every trace in its range."""
        later = self._hourly[self._hourly.index <= end - HOUR].iloc[::-1].cumsum()
        enough = later.index[later >= _TRACES_SEARCHED]
        return max(start, enough[0].to_pydatetime()) if len(enough) else start

    def traits(self, compared: Iterable[Groups]) -> Mapping[str, Traits]:
        source = PhoenixSource(self._project, Window(self._buckets.start, self._buckets.until))
        return stored_traits(source, self._config, compared)


def stored_traits(source: PhoenixSource, config: Config, compared: Iterable[Groups]) -> dict[str, Traits]:
    """By trace id, the traits of as many of each group's first traces as can be read quickly."""
    groups = list(itertools.chain.from_iterable(compared))
    sizes = {trace_id: trace.spans for trace_id, trace in census(source.query, set().union(*groups)).items()}
    wanted: dict[str, int] = {}
    for group in groups:
        known = [trace_id for trace_id in group if trace_id in sizes]
        fitting = int((np.cumsum([sizes[trace_id] for trace_id in known]) <= _SPANS_A_GROUP).sum())
        wanted |= {trace_id: sizes[trace_id] for trace_id in known[: max(fitting, _LEAST_TRACES_A_GROUP)]}
    traits: dict[str, Traits] = {}
    for spans in source.read(wanted, config.attributes):
        traits |= traits_of(Traces(spans, config))
    return traits


def _newest_scored(project: Project, since: datetime, until: datetime, rule: str, score: int, count: int) -> list[str]:
    """The newest traces on which our row of that rule has that score. Phoenix's filter matches anyone's row."""
    size = max(count, _PAGE)
    listed = listed_traces(project, since, until, f"trace_annotations[{rule!r}].score == {score}", page=size)
    newest: list[str] = []
    for _ in range(_MOST_PAGES):
        page = [trace_id for trace_id, _ in itertools.islice(listed, size)]
        rows = Annotations(project).on_traces(page, [rule]).values()
        ours = {row.target_id for row, _ in rows if row.score == score}
        newest += [trace_id for trace_id in page if trace_id in ours]
        if len(newest) >= count or not page:
            break
    return newest[:count]


def _changed_rules(before: Results | None, after: Results | None) -> set[str]:
    """The rules whose setup differs, and the verdict if a rule that counts in it was changed, added or removed."""
    if before is None or after is None:
        return set()
    old, new = before.checked | before.unchecked, after.checked | after.unchecked
    setups = {rule: {setup_in(old[rule]), setup_in(new[rule])} for rule in old.keys() & new.keys()}
    changed = {rule for rule, both in setups.items() if len(both) > 1 and all(both)}
    counting = before.rules.difference(before.silent) | after.rules.difference(after.silent)
    added_or_removed = old.keys() ^ new.keys()
    return changed | {VERDICT} if counting & (changed | added_or_removed) else changed


def _refuse_limits_with_no_series(plan: Plan) -> None:
    for rule in plan.rules:
        is_charted = rule.name in plan.always_charted or (plan.config.charts == "fired" and rule.severity != "info")
        if rule.name in plan.config.alerts.limits and not is_charted:
            advice = "Name it in `charts`, or drop its limit"
            raise ConfigError(f"alerts.limits: no rate is stored for {rule.name}. {advice}")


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
