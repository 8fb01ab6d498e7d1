"""Spans as plain JSON objects, and what any saved table of spans must be.

That covers Phoenix's dataframe, REST API, JSON Lines download and `px`, and the OpenTelemetry SDK's `to_json`.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from ...errors import SourceError
from ...values import fold
from .. import limits, names
from ..fields import Fields
from ..frame import TEXT, SpanFrame
from ..rows import Piece, grouped_rows, status_of, table_of
from ..times import timestamps
from .entries import mapping
from .otlp import DROPPED

_ID_COLUMNS = (names.SPAN_ID, "span_id", "spanId")
_NESTED = ("context", "parent", "status", names.ATTRIBUTES)
_OTHER_NAMES = {
    names.TRACE_ID: ("trace_id", "traceId"),
    names.SPAN_ID: ("span_id", "spanId"),
    names.PARENT_ID: ("parent_span_id", "parent.span_id", "parentSpanId", "parentId"),
    names.KIND: ("spanKind",),
    names.START: ("startTime",),
    names.END: ("endTime",),
    names.STATUS: ("status.status_code", "status.code", "statusCode", "status"),
    names.STATUS_MESSAGE: ("status.description", "status.message", "statusMessage"),
    **DROPPED,
}
# How a spreadsheet writes back an id that it took for a number.
_MANGLED_ID = r"[0-9]+([.,][0-9]+)?[eE][+-][0-9]+|[0-9]+([., ][0-9]+)+"
_OTEL_ID = r"[0-9a-fA-F]{16}|[0-9a-fA-F]{32}"


def is_record(document: Any) -> bool:
    if not isinstance(document, dict):
        return False
    if isinstance(document.get("context"), dict):
        return "span_id" in document["context"]
    has_start = names.START in document or "startTime" in document
    return has_start and any(isinstance(document.get(key), str | int) for key in _ID_COLUMNS)


def records(document: Any) -> list[dict[str, Any]] | None:
    """The rows of a whole table, in any of the orientations of `DataFrame.to_json`, or None if it is not one."""
    if not isinstance(document, dict) or not document:
        return None
    if isinstance(document.get("columns"), list) and names.TRACE_ID in document["columns"]:
        rows = [dict(zip(document["columns"], row, strict=True)) for row in document["data"]]
        return [{names.SPAN_ID: key} | row for key, row in zip(document.get("index") or rows, rows, strict=True)]
    for listed in (document.get("data"), document.get("spans")):
        if isinstance(listed, list) and listed and is_record(listed[0]):
            return listed
    if isinstance(document.get(names.TRACE_ID), dict):
        keys = document[names.TRACE_ID]
        return [{names.SPAN_ID: key} | {name: cells.get(key) for name, cells in document.items()} for key in keys]
    first = next(iter(document.values()))
    if isinstance(first, dict) and names.TRACE_ID in first:
        return [{names.SPAN_ID: key} | row for key, row in document.items()]
    return None


def from_records(rows: Iterable[dict[str, Any]]) -> Iterator[Piece]:
    for group, size in grouped_rows(map(_flat, rows)):
        yield normalised(table_of(group)), size


def normalised(frame: pd.DataFrame) -> pd.DataFrame:
    """Give columns, ids, statuses and times one spelling, and refuse a table whose ids or times cannot be trusted."""
    if any(str(label).count(".") > limits.NESTING for label in frame.columns):
        raise SourceError(f"a column's name is nested over {limits.NESTING} levels deep, which is the limit")
    frame = _renamed(frame.loc[:, ~frame.columns.duplicated()].reset_index(drop=True))
    spans = SpanFrame(frame)
    plain = {name: _plain_ids(spans.ids(name)) for name in (names.TRACE_ID, names.SPAN_ID)}
    if blank := [name for name, ids in plain.items() if (ids == "").any()]:
        raise SourceError(f"{blank[0]} is blank in a span")
    plain[names.PARENT_ID] = _plain_ids(spans.text(names.PARENT_ID)).replace("0" * 16, "")
    for name, ids in plain.items():
        if len(mangled := _mangled(ids)):
            raise SourceError(
                f"{name} has {mangled.iloc[0]!r}: a spreadsheet has turned ids into numbers and lost their digits. "
                "Use the export as Phoenix wrote it"
            )
    if names.KIND in frame:
        plain[names.KIND] = spans.text(names.KIND).str.strip()
    if names.STATUS in frame:
        statuses = spans.text(names.STATUS)
        plain[names.STATUS] = statuses.map({one: status_of(one) for one in statuses.unique()}).astype(TEXT)
    for name in (names.START, names.END):
        if (column := spans.series(name)) is not None:
            plain[name] = timestamps(column)
    check_order(frame := frame.assign(**plain))
    return frame


def _plain_ids(ids: pd.Series) -> pd.Series:
    return ids.str.strip().str.removeprefix("0x")


def _mangled(ids: pd.Series) -> pd.Series:
    """Among OpenTelemetry's ids, a shorter number has lost its leading zeros. Other ids may be any whole numbers."""
    is_otel = ids.str.fullmatch(_OTEL_ID)
    odd = ids[~is_otel & (ids != "")]
    if odd.empty:
        return odd
    odd = odd[odd.str.strip("0") != ""]
    return odd[odd.str.fullmatch(f"{_MANGLED_ID}|[0-9]+" if is_otel.sum() > len(odd) else _MANGLED_ID)]


def _flat(row: dict[str, Any]) -> dict[str, Any]:
    """A span that nests its ids, status or attributes, as a row of the dataframe."""
    if not any(type(row.get(key)) is dict for key in _NESTED):
        return row
    flat = {key: value for key, value in row.items() if key not in _NESTED or type(value) is not dict}
    for key in ("context", "parent"):
        context = mapping(row.get(key))
        for name, digits in (("trace_id", 32), ("span_id", 16)):
            if (value := context.get(name)) is not None:  # the SDK's own objects hold ids as numbers
                flat[f"{key}.{name}"] = f"{value:0{digits}x}" if isinstance(value, int) else value
    flat |= {f"status.{key}": value for key, value in mapping(row.get("status")).items()}
    if events := flat.pop("span_events", None):
        flat[names.EVENTS] = [{"name": event.get("event_name")} | event for event in events]
    return flat | {names.PREFIX + key: value for key, value in fold(mapping(row.get(names.ATTRIBUTES))).items()}


def _renamed(frame: pd.DataFrame) -> pd.DataFrame:
    """Rows from different writers may share a table, so a column is filled from each of its other names."""
    for name, others in _OTHER_NAMES.items():
        for other in [label for label in others if label in frame]:
            if name in frame:
                frame = frame.assign(**{name: frame[name].astype(object).where(frame[name].notna(), frame[other])})
            else:
                frame = frame.rename(columns={other: name})
    return frame


def check_order(spans: pd.DataFrame) -> None:
    """Refuse times so rounded that calls begin and end at one instant. Tools that all worked may have any order."""
    if names.START not in spans or names.END not in spans:
        return
    starts = spans[names.START].dropna()
    if not starts.dt.floor("ms").equals(starts):
        return
    frame = SpanFrame(spans)
    kinds = Fields(frame).kinds
    is_call = np.isin(kinds, ("LLM", "TOOL")) & (spans[names.START] == spans[names.END])
    calls = spans.assign(decides=(kinds == "LLM") | frame.errored)[is_call]
    calls = calls.drop_duplicates([names.TRACE_ID, names.SPAN_ID])
    if (calls.duplicated([names.TRACE_ID, names.START], keep=False) & calls.decides).any():
        raise SourceError(
            "its times are rounded, so the order of some calls is lost. Use the export as it was first written: "
            "a spreadsheet drops parts of a time, and so does pandas' to_json without date_unit='us'"
        )
