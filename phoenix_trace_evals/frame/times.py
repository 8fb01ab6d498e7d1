"""Timestamps, as exports spell them and as people type them."""

import re
from datetime import UTC, datetime, timedelta

import pandas as pd
from dateutil import parser

from ..errors import ConfigError, SourceError

Moment = str | datetime | timedelta

_AGO = re.compile(r"\d+(\.\d+)? ?(w|d|h|m|s|weeks?|days?|hours?|hrs?|min|mins|minutes?|secs?|seconds?)", re.IGNORECASE)
_UNITS = {"w": "weeks", "d": "days", "h": "hours", "m": "minutes", "s": "seconds"}
# An epoch number's size gives its unit: each of these is early 1973 in that unit.
_EPOCH_UNITS = ((1e17, "ns"), (1e14, "us"), (1e11, "ms"), (1e8, "s"))


def duration(text: str) -> timedelta | None:
    """`90m`, `24h`, `7d` and the like."""
    found = _AGO.fullmatch(text.strip())
    if found is None or found[2] == "M":  # which may mean a month
        return None
    amount = float(text.strip()[: found.start(2)])
    return timedelta(**{_UNITS[found[2][0].lower()]: amount})


def moment(value: Moment, now: datetime) -> datetime:
    """A time ago, or an ISO date. One with no zone is local time, as on the clock of whoever typed it."""
    try:
        ago = value if isinstance(value, timedelta) else duration(str(value))
        return parser.isoparse(str(value).strip()).astimezone(UTC) if ago is None else now - ago
    except (ValueError, OverflowError):
        raise ConfigError(f"{value!r} is not a time: write 24h, 7d, 2026-03-01 or 2026-03-01T12:00Z") from None


def timestamps(column: pd.Series) -> pd.Series:
    """A time column in UTC and microseconds, which is what Phoenix keeps. Its exports with no zone are UTC."""
    if column.dtype.kind != "M":
        column = _parsed(column)
    return pd.to_datetime(column, utc=True).dt.as_unit("us")


def _parsed(column: pd.Series) -> pd.Series:
    given = column.dropna()
    if given.empty:
        return pd.Series(pd.NaT, index=column.index, dtype="datetime64[us, UTC]")
    if re.fullmatch(r"[\d.]{9,}", str(given.iloc[0])):
        numbers = pd.to_numeric(column, errors="coerce")
        unit = next((unit for least, unit in _EPOCH_UNITS if numbers.max() >= least), "s")
        parsed = pd.to_datetime(numbers, unit=unit, utc=True, errors="coerce")
    else:
        parsed = pd.to_datetime(column, utc=True, format="ISO8601", errors="coerce")
    unread = column[parsed.isna() & column.notna()]
    if len(unread):
        raise SourceError(
            f"{column.name} has {str(unread.iloc[0])[:40]!r}, which is not an ISO 8601 time. A spreadsheet drops "
            "the fractions of a second that put spans in order: use the export as Phoenix wrote it"
        )
    return parsed
