"""Numbers, times and links as text, and tables as CSV and JSON."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain, pairwise
from typing import Any, Literal
from urllib.parse import quote as url_quote

import msgspec
import pandas as pd

_FORMULA = re.compile(r"^(?=[\t\r]|\s*[=+\-@＝＋－＠])")


def plural(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def percent(share: float | None) -> str:
    return "–" if pd.isna(share) else f"{share:.1%}"


def number(value: float | None) -> str:
    """To three figures or so, and never in scientific notation."""
    if value is None or pd.isna(value):
        return "–"
    if abs(value) >= 100 or value == int(value):
        return f"{value:,.0f}"
    return f"{float(f'{value:.3g}'):.6f}".rstrip("0").rstrip(".")


def seconds(value: float) -> str:
    if pd.isna(value):
        return "–"
    return f"{number(value * 1000)} ms" if value < 0.9995 else f"{number(value)} s"


def dollars(amount: float) -> str:
    return "–" if pd.isna(amount) else f"${amount:,.2f}" if amount >= 1 else f"${number(amount)}"


def period(starts: pd.Series) -> str:
    """To follow the name of a source. Empty if no run has a real time."""
    return f"; runs from {starts.min():%Y-%m-%d %H:%M} to {starts.max():%Y-%m-%d %H:%M} UTC" if len(starts) else ""


def phoenix_link(phoenix_url: str, kind: Literal["traces", "spans"], key: str) -> str:
    return f"{phoenix_url}/redirects/{kind}/{url_quote(key, safe='')}"


def where_is(trace_id: str, source: str, phoenix_url: str | None) -> str:
    """A link to a trace, or else its file and id."""
    return phoenix_link(phoenix_url, "traces", trace_id) if phoenix_url else f"{source} trace {trace_id}".strip()


def place_of(trace: Any) -> str:
    """The file and line that a row of `Report.traces` came from, if any."""
    return f"{trace.source}{'' if pd.isna(trace.line) else f':{trace.line:.0f}'}"


def places_of(traces: pd.DataFrame, trace_ids: Sequence[str]) -> dict[str, str]:
    return {trace.trace_id: place_of(trace) for trace in traces[traces.trace_id.isin(trace_ids)].itertuples()}


def csv(table: pd.DataFrame) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    safe = table.astype(object).map(lambda cell: _FORMULA.sub("'", cell) if isinstance(cell, str) else cell)
    return str(safe.to_csv(index=False, lineterminator="\n"))


def table_lines(name: str, rows: Iterable[dict[str, Any]]) -> Iterator[str]:
    """A member of an object, which others must follow."""
    yield f' "{name}": ['
    for row, following in pairwise(chain(rows, [None])):
        yield f"  {msgspec.json.format(msgspec.json.encode(row), indent=0).decode()}{'' if following is None else ','}"
    yield " ],"


def dumps(document: Any) -> str:
    """A dataframe in it is written as its rows."""
    return msgspec.json.format(msgspec.json.encode(document, enc_hook=_encoded), indent=1).decode()


def _encoded(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        return records(value)
    if isinstance(value, datetime):
        return None if pd.isna(value) else value.isoformat()
    return os.fspath(value)


def records(frame: pd.DataFrame, whole_numbers: tuple[str, ...] = ()) -> list[dict[str, Any]]:
    columns = {name: frame[name].tolist() for name in frame.columns}
    for name in whole_numbers:
        columns[name] = [None if pd.isna(value) else int(value) for value in columns[name]]
    if "start" in columns:
        columns["start"] = [None if pd.isna(time) else time.isoformat() for time in columns["start"]]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
