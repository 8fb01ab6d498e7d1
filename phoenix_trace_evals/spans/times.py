"""Timestamps, as exports spell them and as people type them."""

import re
import warnings
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
from dateutil import parser

from ..errors import ConfigError, SourceError
from ..privacy import quote

Moment = str | datetime | timedelta

_UTC_MICROS = pd.DatetimeTZDtype("us", UTC)
_AGO = re.compile(r"\d+(\.\d+)? ?(w|d|h|m|s|weeks?|days?|hours?|hrs?|min|mins|minutes?|secs?|seconds?)", re.IGNORECASE)
_UNITS = {"w": "weeks", "d": "days", "h": "hours", "m": "minutes", "s": "seconds"}
# An epoch number's size gives its unit: each of these is early 1973 in that unit.
_EPOCH_UNITS = ((1e17, "ns"), (1e14, "us"), (1e11, "ms"), (1e8, "s"))
# A spreadsheet counts days from 1900, and shows too few of the digits to keep spans in order.
_SPREADSHEET_DAYS = 30_000, 80_000
_CLOCK, _YEAR = r"\d:\d\d:\d\d", r"(?:^|[^\d.,:+]|[.,] |\.\d\d?\.)(?:19|2\d)\d\d(?:\D|$)"
# Such names are ambiguous, and pandas 2 would read the time as UTC.
_NAMED_ZONE = re.compile(r":\d\d[\d.]{0,10} ?(?:[AP]M )?(?!UTC|GMT)[A-Z]{3,5}\b")
_YEAR_LAST = r"^(\d\d?)([./-]) ?(\d\d?)[./-] ?(\d{4})"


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
    elif isinstance(column.dtype, pd.ArrowDtype):  # which pandas would convert one cell at a time
        column = pa.array(column.array).to_pandas(date_as_object=False).set_axis(column.index).rename(column.name)
    if column.dtype == _UTC_MICROS:
        return column
    return pd.to_datetime(column, utc=True, cache=False).dt.as_unit("us")


def _parsed(column: pd.Series) -> pd.Series:
    given = column.dropna()
    if given.empty:
        return pd.Series(pd.NaT, index=column.index, dtype=_UTC_MICROS)
    is_number = re.fullmatch(r"[\d.]{9,30}", str(given.iloc[0]))
    parsed = _from_epoch(column) if is_number else _in_range(column, "ISO8601")
    if parsed.count() == len(given):
        return parsed
    unread = column[parsed.isna() & column.notna()].astype(object).map(str).str.strip()
    unread = unread[unread != ""]
    return parsed.fillna(_from_local_formats(unread)) if len(unread) else parsed


def _from_epoch(column: pd.Series) -> pd.Series:
    numbers = pd.to_numeric(column, errors="coerce")
    least, unit = next((pair for pair in _EPOCH_UNITS if numbers.median() >= pair[0]), _EPOCH_UNITS[-1])
    # 90 times early 1973 is about as late as pandas can hold.
    usable = numbers[numbers.between(0, 90 * least) & ~numbers.between(*_SPREADSHEET_DAYS)]
    return pd.to_datetime(usable, unit=unit, utc=True).dt.as_unit("us").reindex(column.index)


def _in_range(column: pd.Series, form: str) -> pd.Series:
    with warnings.catch_warnings(action="ignore"):
        times = pd.to_datetime(column, utc=True, format=form, errors="coerce").dt.as_unit("us")
    return times.where(times.dt.year.between(1, 9998))


def _from_local_formats(texts: pd.Series) -> pd.Series:
    """Dates as a person or a spreadsheet writes them. All of a column's have day and month in the same order."""

    def refuse(these: pd.Series, why: str) -> None:
        if len(these):
            raise SourceError(f"{texts.name} has {quote(these.iloc[0], 40)!r}, which {why}")

    is_whole = (texts.str.len() < 80) & texts.str.contains(_CLOCK) & texts.str.contains(_YEAR)
    refuse(
        texts[~is_whole],
        "is not an ISO 8601 time, or another with a full year and seconds. A spreadsheet drops the seconds that put "
        "spans in order: use the export as Phoenix wrote it",
    )
    texts = texts.str.replace(r"(:\d\d),(\d)", r"\1.\2", regex=True)
    texts = texts.str.replace(r"^(\d{4}) ?[年년.] ?(\d\d?) ?[月월.] ?(\d\d?)[日일.]?", r"\1-\2-\3 ", regex=True)
    day_first = _in_range(texts.str.replace(_YEAR_LAST, r"\4-\3-\1", regex=True), "mixed")
    if not texts.str.match(r"\d\d?[/-]").any():  # with dots, the day always comes first
        readings = [day_first]
    else:
        readings = [day_first, _in_range(texts.str.replace(_YEAR_LAST, r"\4-\1-\3", regex=True), "mixed")]
    readings.sort(key=lambda times: times.isna().sum())
    refuse(
        texts[readings[0].isna() | texts.map(_NAMED_ZONE.search).notna()],
        "is not a time that can be read. Write it as 2026-03-01T12:00:00Z",
    )
    if readings[-1].notna().all():
        refuse(texts[readings[0] != readings[-1]], "may have the day or the month first. Write it as 2026-03-01")
    return readings[0]


NO_TIME = np.iinfo(np.int64).min


def micros(column: pd.Series | None, size: int) -> np.ndarray:
    if column is None:
        return np.full(size, NO_TIME)
    times = column if isinstance(column.array, pd.arrays.DatetimeArray) else timestamps(column)
    return times.to_numpy(dtype="datetime64[us]").view(np.int64)  # type: ignore[no-any-return]
