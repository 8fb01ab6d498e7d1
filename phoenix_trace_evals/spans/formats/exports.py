"""Spans as plain JSON objects.

That covers Phoenix's dataframe, REST API, JSON Lines download and `px`, and the OpenTelemetry SDK's `to_json`.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from ...values import fold
from .. import names
from ..rows import Piece, grouped_rows
from .entries import mapping

_ID_COLUMNS = (names.SPAN_ID, "span_id", "spanId")
_NESTED = ("context", "parent", "status", names.ATTRIBUTES)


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
    from ..tables import table_of
    from .saved_tables import normalised

    for group, size in grouped_rows(map(_flat, rows)):
        yield normalised(table_of(group)), size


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
