"""Time cut into equal buckets, and the counts in them, wherever they came from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone
from functools import cached_property
from typing import Any, Protocol, Self
from zoneinfo import ZoneInfo

import numpy as np
import numpy.typing as npt
import pandas as pd

from ...engine.hits import Severity
from ...engine.plan import Plan
from ...errors import ConfigError
from ...spans.times import duration
from .traits import Groups, Traits

MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)

_HISTORY = timedelta(days=14)
_LEAST_HISTORY_BUCKETS, _MOST_HISTORY_BUCKETS = 14, 1_440
_MOST_BUCKETS = 20_000
_SHOWN_BY_DEFAULT = 30
_HOURS_SHOWN_BY_DEFAULT = 48
_HOURLY_UP_TO = timedelta(days=3)

EXAMPLES = 3  # traces that are named for a spike or a breach

Floats = npt.NDArray[np.float64]


@dataclass(frozen=True)
class Buckets:
    """Equal periods, in the time zone of `until`. Those before `since` are not shown, but tell what is usual."""

    start: datetime
    since: datetime
    until: datetime
    step: timedelta

    @classmethod
    def of(cls, since: datetime | None, until: datetime, every: timedelta | None) -> "Buckets":
        if since and since >= until:
            period = f"from {since:%Y-%m-%d %H:%M} to {until:%Y-%m-%d %H:%M}"
            raise ConfigError(f"the window ends before it starts: {period}")
        step = every or (HOUR if since and until - since <= _HOURLY_UP_TO else DAY)
        history = min(max(_HISTORY, step * _LEAST_HISTORY_BUCKETS), step * _MOST_HISTORY_BUCKETS)
        shown = _HOURS_SHOWN_BY_DEFAULT if step < DAY else _SHOWN_BY_DEFAULT
        since = since.astimezone(until.tzinfo) if since else until - step * shown
        if (count := (until - since) // step) > _MOST_BUCKETS:
            advice = "ask for longer ones, or a shorter window"
            raise ConfigError(f"that is {count:,} buckets of {step_text(step)}: {advice}")
        return cls(floor(min(since, until - history), step), floor(since, step), until, step)

    def __len__(self) -> int:
        return self.index_from(self.until)

    @cached_property
    def times(self) -> pd.DatetimeIndex:
        return pd.date_range(self.start, periods=len(self), freq=self.step, name="time")

    @property
    def shown(self) -> slice:
        return slice(self.index_at(self.since), None)

    def index_at(self, time: Any) -> Any:
        """The bucket that holds a time, or each of a column of times."""
        return (time - self.start) // self.step

    def index_from(self, time: datetime) -> int:
        """The first bucket that starts at or after that time."""
        return -((self.start - time) // self.step)

    def start_of(self, index: int) -> datetime:
        """Past the last bucket, it is `until`."""
        return min(self.start + self.step * int(index), self.until)

    def count(self, times: Any, weights: Any = None) -> Floats:
        """How many of the times fall in each bucket, or the sum of their weights."""
        return np.bincount(np.asarray(self.index_at(times), dtype=int), weights, len(self)).astype(float)


def step_of(every: str | timedelta) -> timedelta:
    try:
        step = every if isinstance(every, timedelta) else duration(str(every))
    except OverflowError:
        step = None
    if not step or step % MINUTE or not MINUTE <= step <= 366 * DAY:
        raise ConfigError(f"{every!r} is not a length of bucket: write whole minutes up to a year, as in 15m, 1h or 1d")
    return step


def in_zone(time: datetime, zone: str | None) -> datetime:
    """In the named zone, or the machine's own. As in Phoenix's charts, its offset at that time holds for all others."""
    try:
        offset = time.astimezone(None if zone is None else ZoneInfo(zone)).utcoffset()
    except (KeyError, ValueError, OSError):
        raise ConfigError(f"{zone!r} is not a time zone: write UTC, or a name such as Asia/Tokyo") from None
    return time.astimezone(timezone(offset or timedelta()))


def floor(time: datetime, step: timedelta) -> datetime:
    """The start of the step that holds that time. Weeks start on Monday, as in Phoenix."""
    return time - (time - datetime(1970, 1, 5, tzinfo=time.tzinfo)) % step


def step_text(step: timedelta) -> str:
    if not step % DAY:
        return f"{step // DAY}d"
    return f"{step // MINUTE}m" if step % HOUR else f"{step // HOUR}h"


@dataclass
class Series:
    """One rule's counts, one for each bucket."""

    rule: str
    hits: Floats
    checked: Floats
    estimated: npt.NDArray[np.bool_]  # the rate is exact, and the counts were worked out from it
    severity: str | None = None
    record_only: bool = False
    decides: bool = True  # it counts in verdicts, and so its spikes alert

    def configured(self, plan: Plan) -> Self:
        """A copy with the severity and the record-only setting that the plan gives its rule."""
        for rule in plan.rules:
            if rule.name == self.rule:
                decides = not rule.record_only and rule.severity is not Severity.INFO
                return replace(self, severity=rule.severity.value, record_only=rule.record_only, decides=decides)
        return self


@dataclass(frozen=True)
class ConfigChange:
    """The rules' code, options or baseline differ before `time` and after `until`. The buckets between are mixed."""

    time: datetime
    until: datetime
    rules: list[str]


class TraceSampler(Protocol):
    """The traces behind the counts."""

    def changes(self, near: Sequence[int]) -> list[ConfigChange]:
        """The changes of config. One that was soon undone may be missed, unless it is in a bucket of `near`."""

    def sample(self, rule: str, since: datetime, until: datetime, count: int, *, hit: bool) -> list[str]:
        """The ids of up to `count` traces of that time which the rule hit, or found clean."""

    def traits(self, compared: Iterable[Groups]) -> Mapping[str, Traits]:
        """By trace id, the traits of those traces, or of as many of each group as can be read quickly."""


@dataclass
class Counts:
    buckets: Buckets
    traces: Floats
    series: list[Series]
    sampler: TraceSampler
    sample_size: int | None = 24  # of each group that explains a spike; None where all its traces are at hand
