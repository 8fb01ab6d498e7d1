"""Rates that passed the limits of the config."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from ...engine.sections.alerts import AlertsSettings
from .buckets import DAY
from .series import Counts

_EXAMPLES = 3


@dataclass
class Breach:
    """From `time` to `until`, the rate over the last day was above the limit. The counts are those of its worst day."""

    rule: str
    time: datetime
    until: datetime
    checked: int
    hits: int
    rate: float
    limit: float
    examples: list[str]


def find_breaches(counts: Counts, settings: AlertsSettings) -> Iterator[Breach]:
    buckets = counts.buckets
    day = max(DAY // buckets.step, 1)
    for series in counts.series:
        if (limit := settings.limits.get(series.rule)) is None or series.record_only:
            continue
        hits, checked = (np.convolve(one.round(), np.ones(day))[: len(one)] for one in (series.hits, series.checked))
        excess = hits / np.maximum(checked, settings.min_traces)
        over = np.flatnonzero((excess > limit) & (series.hits > 0))
        # Only a whole day of traces under the limit ends a breach, so a weekend or a wavering rate starts no new one.
        under = np.cumsum((excess <= limit) & (series.checked > 0))
        for run in np.split(over, np.flatnonzero(np.diff(under[over]) >= day) + 1) if len(over) else ():
            time, until, worst = buckets.time(run[0]), buckets.time(run[-1] + 1), run[np.argmax(excess[run])]
            if until > buckets.since:
                examples = counts.evidence.sample(series.rule, time, until, _EXAMPLES, hit=True)
                rate = float(hits[worst] / checked[worst])
                yield Breach(series.rule, time, until, int(checked[worst]), int(hits[worst]), rate, limit, examples)
