"""What stands out in the counts: spikes, rates that pass the config's limits, and a project that has gone silent."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import ClassVar, Literal

import numpy as np
import pandas as pd

from ...engine.config_tables import AlertsSettings
from ...engine.verdict import VERDICT
from ...spans.times import duration
from .counts import DAY, EXAMPLES, HOUR, Buckets, ConfigChange, Counts, Floats, Series
from .scan import LEAST_HITS, raised
from .traits import Groups, Lead, leads

# For a whole project, however many of its rules fire, and for any one rule. The test allows for drift, so steady
# rates use about half of this.
_FALSE_ALARMS_A_DAY, _MOST_FOR_A_RULE = 0.012, 0.006
MOST_EXPLAINED = 5
_MOST_WITH_EXAMPLES = 20

LOOK_BACK = timedelta(days=28)
_LEAST_MISSING, _LEAST_BUSY_HOURS, _LEAST_DAYS = 15, 3, 3
_TIMES_A_USUAL_GAP = 2
# Hours from Monday 00:00 UTC: when it is the weekend somewhere, and when it is everywhere.
_WEEKEND_FROM, _WEEKEND_UNTIL = 4 * 24 + 20, 4
_MID_WEEKEND = range(5 * 24 + 8, 6 * 24 + 18)


@dataclass
class Spike:
    """From the start of the bucket at `time`, a rule hit far more traces than it usually does."""

    kind: ClassVar[Literal["spike"]] = "spike"
    rule: str
    time: datetime
    until: datetime
    checked: int
    hits: int
    rate: float
    usual_rate: float
    chance: float  # of so many hits, if nothing had changed
    decides: bool  # false for record-only and info rules, which never alert
    shared: list[Lead] = field(default_factory=list)
    examples: list[str] = field(default_factory=list)  # trace ids


@dataclass
class Breach:
    """From `time` to `until`, the rate over the last day was above the limit. The counts are those of its worst day."""

    kind: ClassVar[Literal["limit"]] = "limit"
    rule: str
    time: datetime
    until: datetime
    checked: int
    hits: int
    rate: float
    limit: float
    examples: list[str]


@dataclass(frozen=True)
class Silence:
    kind: ClassVar[Literal["silence"]] = "silence"
    rule: ClassVar[str] = ""
    examples: ClassVar[list[str]] = []
    time: datetime  # the end of the last hour that had a trace
    until: datetime
    expected: int  # traces that the same hours usually have


@dataclass
class Onset:
    """A problem that is new, or has returned."""

    kind: ClassVar[Literal["problem"]] = "problem"
    rule: str  # the problem's id
    time: datetime
    until: datetime
    status: str
    sentence: str  # with no text from traces but names and codes
    examples: list[str]
    leads: Callable[[], list[Lead]]  # it reads traces
    hits: dict[str, pd.Series]  # by rule, the starts of its traces


Anomaly = Spike | Breach | Silence


def find_spikes(counts: Counts) -> tuple[list[Spike], list[ConfigChange]]:
    """The spikes that reach into the window, those that matter most first, and the changes of config."""
    buckets = counts.buckets
    spikes = list(_spikes(counts, []))
    ends = {buckets.index_at(spike.time) for spike in spikes}
    ends |= {buckets.index_from(spike.until) - 1 for spike in spikes}
    if changes := counts.sampler.changes(near=sorted(ends)):
        spikes = list(_spikes(counts, changes))
    of_rules = [spike for spike in spikes if spike.rule != VERDICT and spike.decides]

    def repeats_a_rules(spike: Spike) -> bool:
        return spike.rule == VERDICT and any(one.time < spike.until and spike.time < one.until for one in of_rules)

    spikes.sort(key=lambda spike: (not spike.decides, buckets.until - spike.until > DAY, spike.chance))
    return [spike for spike in spikes if spike.until > buckets.since and not repeats_a_rules(spike)], changes


def _spikes(counts: Counts, changes: Sequence[ConfigChange]) -> Iterator[Spike]:
    buckets = counts.buckets
    firing = [series for series in counts.series if series.hits.sum().round() >= LEAST_HITS]
    rule_count = sum(series.rule != VERDICT for series in firing)
    alarms_a_day = min(_FALSE_ALARMS_A_DAY / max(rule_count, 1), _MOST_FOR_A_RULE)
    for series in firing:
        for is_inside in _periods_of_one_config(series.rule, changes, buckets):
            checked = np.where(is_inside, series.checked, 0).round()
            for stretch in raised(series.hits.round(), checked, buckets.step / DAY, alarms_a_day):
                hits = series.hits[stretch.start : stretch.stop].sum()
                among = series.checked[stretch.start : stretch.stop].sum()
                times = buckets.start_of(stretch.start), buckets.start_of(stretch.stop)
                rates = float(hits / among), stretch.usual_rate
                yield Spike(series.rule, *times, int(among), round(hits), *rates, stretch.chance, series.decides)


def _periods_of_one_config(rule: str, changes: Sequence[ConfigChange], buckets: Buckets) -> Iterator[np.ndarray]:
    """Masks over the buckets. Rates under one config say nothing of what is usual under another."""
    since = buckets.start
    for change in changes:
        if rule in change.rules:
            yield (buckets.times >= since) & (buckets.times < change.time)
            since = change.until
    yield buckets.times >= since


def explain(spikes: Sequence[Spike], counts: Counts) -> None:
    """Fill in the examples, and for the first few spikes what their hits share."""
    sample, size = counts.sampler.sample, counts.sample_size or int(counts.traces.sum())
    compared = []
    for spike in spikes[:MOST_EXPLAINED]:
        hits = sample(spike.rule, spike.time, spike.until, size, hit=True)
        clean = sample(spike.rule, spike.time, spike.until, size, hit=False)
        earlier = sample(spike.rule, _week_before(spike, counts), spike.time, size, hit=False)
        compared.append(Groups(hits, clean, earlier))
    traits = counts.sampler.traits(compared)
    for spike, groups in zip(spikes, compared, strict=False):
        spike.examples = groups.hits[:EXAMPLES]
        spike.shared = leads(groups, traits, is_sample=bool(counts.sample_size))
    for spike in spikes[MOST_EXPLAINED:_MOST_WITH_EXAMPLES]:
        spike.examples = sample(spike.rule, spike.time, spike.until, EXAMPLES, hit=True)


def _week_before(spike: Spike, counts: Counts) -> datetime:
    """The start of the last week or so of traces before the spike."""
    buckets = counts.buckets
    busy = np.flatnonzero(counts.traces[: buckets.index_at(spike.time)])
    return buckets.start_of(busy[busy >= busy[-1] - 7 * DAY // buckets.step][0]) if len(busy) else spike.time


def find_breaches(series: Series, counts: Counts, settings: AlertsSettings) -> Iterator[Breach]:
    if (limit := settings.limits.get(series.rule)) is None or series.record_only:
        return
    buckets = counts.buckets
    day = max(DAY // buckets.step, 1)
    hits = np.convolve(series.hits.round(), np.ones(day))[: len(buckets)]  # over the day up to each bucket
    checked = np.convolve(series.checked.round(), np.ones(day))[: len(buckets)]
    daily_rate = hits / np.maximum(checked, settings.min_traces)
    over = np.flatnonzero((daily_rate > limit) & (series.hits > 0))
    if not len(over):
        return
    # Only a whole day of traces under the limit ends a breach, so a weekend or a wavering rate starts no new one.
    under_so_far = np.cumsum((daily_rate <= limit) & (series.checked > 0))
    for run in np.split(over, np.flatnonzero(np.diff(under_so_far[over]) >= day) + 1):
        time, until = buckets.start_of(run[0]), buckets.start_of(run[-1] + 1)
        if until > buckets.since:
            worst = run[np.argmax(daily_rate[run])]
            examples = counts.sampler.sample(series.rule, time, until, EXAMPLES, hit=True)
            rate = float(hits[worst] / checked[worst])
            yield Breach(series.rule, time, until, int(checked[worst]), int(hits[worst]), rate, limit, examples)


def find_silence(hourly: pd.Series, until: datetime, setting: bool | str) -> Silence | None:
    """`hourly` counts the traces of each hour up to `until`. `setting` is true, false, or the longest gap allowed."""
    if setting is False or not hourly.any():
        return None
    hourly = hourly.iloc[np.flatnonzero(hourly)[0] :]
    busy = np.flatnonzero(hourly)
    began = hourly.index[busy[-1]].to_pydatetime() + HOUR
    usual = _usual(hourly, busy[-1] + 1)
    missing = usual[busy[-1] + 1 :][: max((until - began) // HOUR, 0)]
    silence = Silence(began, until, round(missing.sum()))
    if isinstance(setting, str):
        return silence if until - began >= (duration(setting) or HOUR) else None
    # The worst earlier gap may have been an outage or a holiday, so the next is the measure.
    gaps = np.sort(np.cumsum(usual)[busy[1:] - 1] - np.cumsum(usual)[busy[:-1]])
    least = max(_LEAST_MISSING, _TIMES_A_USUAL_GAP * gaps[-2:-1].sum())
    is_regular = hourly.index[busy].normalize().nunique() >= _LEAST_DAYS
    return silence if is_regular and missing.sum() >= least and (missing > 0).sum() >= _LEAST_BUSY_HOURS else None


def _usual(hourly: pd.Series, known: int) -> Floats:
    """For each hour, the mean of that hour in other weeks, or else on other days, among the first `known` hours."""
    times = hourly.index.tz_convert(UTC)
    of_day = times.hour.to_numpy()
    of_week = times.day_of_week.to_numpy() * 24 + of_day
    counts = hourly.to_numpy(dtype=float)
    is_known = np.arange(len(counts)) < known

    def among_others(slots: np.ndarray) -> Floats:
        others = np.bincount(slots, is_known)[slots] - is_known
        return (np.bincount(slots, counts)[slots] - counts) / np.where(others, others, np.nan)  # type: ignore[no-any-return]

    by_day = np.nan_to_num(among_others(of_day))
    if not counts[np.isin(of_week, _MID_WEEKEND)].any():  # nothing says yet that it works at weekends
        by_day[(of_week >= _WEEKEND_FROM) | (of_week < _WEEKEND_UNTIL)] = 0
    by_week = among_others(of_week)
    return np.where(np.isnan(by_week), by_day, by_week)
