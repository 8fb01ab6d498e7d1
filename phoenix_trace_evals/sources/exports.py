"""Phoenix's span dataframe, saved as Parquet, CSV, JSON or JSON Lines."""

import csv
import itertools
import sys
from collections.abc import Iterable, Iterator
from typing import IO, Any

import pandas as pd

from ..errors import SourceError
from ..frame import names
from ..frame.spanframe import SpanFrame
from ..frame.times import timestamps
from ..frame.values import fold

PARQUET_MAGIC = b"PAR1"

_ROWS_AT_ONCE = 5_000
_ID_COLUMNS = (names.SPAN_ID, "span_id")
_SEPARATORS = ",;\t|"
# How a spreadsheet writes back an id that it took for a number.
_MANGLED_ID = r"[0-9]+([.,][0-9]+)?[eE][+-][0-9]+|[0-9]+[.,][0-9]+"


def is_record(document: Any) -> bool:
    if not isinstance(document, dict):
        return False
    if isinstance(document.get("context"), dict):
        return "span_id" in document["context"]
    return names.START in document and any(isinstance(document.get(key), str | int) for key in _ID_COLUMNS)


def records(document: Any) -> list[dict[str, Any]] | None:
    """The rows of a whole table, in any of the orientations of `DataFrame.to_json`, or None if it is not one."""
    if not isinstance(document, dict) or not document:
        return None
    if isinstance(document.get("columns"), list) and names.TRACE_ID in document["columns"]:
        rows = [dict(zip(document["columns"], row, strict=True)) for row in document["data"]]
        return [{names.SPAN_ID: key} | row for key, row in zip(document.get("index") or rows, rows, strict=True)]
    if isinstance(document.get("data"), list) and document["data"] and is_record(document["data"][0]):
        return list(document["data"])
    if isinstance(document.get(names.TRACE_ID), dict):
        keys = document[names.TRACE_ID]
        return [{names.SPAN_ID: key} | {name: cells.get(key) for name, cells in document.items()} for key in keys]
    first = next(iter(document.values()))
    if isinstance(first, dict) and names.TRACE_ID in first:
        return [{names.SPAN_ID: key} | row for key, row in document.items()]
    return None


def from_records(rows: Iterable[dict[str, Any]]) -> Iterator[pd.DataFrame]:
    remaining = iter(rows)
    while chunk := [_spread(row) for row in itertools.islice(remaining, _ROWS_AT_ONCE)]:
        yield tidy(pd.DataFrame(chunk, dtype=object))


def from_parquet(stream: IO[bytes]) -> Iterator[pd.DataFrame]:
    from pyarrow import parquet

    for batch in parquet.ParquetFile(stream).iter_batches(_ROWS_AT_ONCE):
        yield tidy(batch.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True))


def is_csv_header(line: str) -> bool:
    return "span_id" in line.lower() and "trace_id" in line.lower()


def from_csv(header: str, lines: Iterable[str]) -> Iterator[pd.DataFrame]:
    csv.field_size_limit(min(sys.maxsize, 2**31 - 1))
    separator = max(_SEPARATORS, key=header.count)
    reader = csv.reader(itertools.chain([header], lines), delimiter=separator, skipinitialspace=True, strict=True)
    labels = [_label(label) for label in next(reader)]

    def rows() -> Iterator[dict[str, Any]]:
        for cells in reader:
            if not any(cell.strip() for cell in cells):
                continue
            if any(cells[len(labels) :]) or len(cells) < len(labels):
                raise SourceError(f"line {reader.line_num} has {len(cells)} fields, and the header {len(labels)}")
            yield {label: cell for label, cell in zip(labels, cells, strict=False) if cell and label}

    return from_records(rows())


def tidy(frame: pd.DataFrame) -> pd.DataFrame:
    """Give ids and times one spelling, and refuse a table whose ids or times cannot be trusted."""
    spans = SpanFrame(frame)
    plain = {name: spans.ids(name).str.strip() for name in (names.TRACE_ID, names.SPAN_ID)}
    plain[names.PARENT_ID] = spans.text(names.PARENT_ID).str.strip()
    for name, ids in plain.items():
        if len(mangled := ids[ids.str.fullmatch(_MANGLED_ID)]):
            raise SourceError(
                f"{name} has {mangled.iloc[0]!r}: a spreadsheet has turned ids into numbers and lost their digits. "
                "Use the export as Phoenix wrote it"
            )
    for name in (names.START, names.END):
        if (column := spans.series(name)) is not None:
            plain[name] = timestamps(column)
    return frame.loc[:, ~frame.columns.duplicated()].reset_index(drop=True).assign(**plain)


def _label(label: str) -> str:
    label = label.strip()
    return label if label.startswith(names.PREFIX) else label.lower()


def _spread(row: dict[str, Any]) -> dict[str, Any]:
    """The REST API and `client.spans.get_spans` nest the ids and the attributes."""
    if not isinstance(row.get("context"), dict) and not isinstance(row.get(names.ATTRIBUTES), dict):
        return row
    spread = {key: value for key, value in row.items() if key not in ("context", names.ATTRIBUTES, "status")}
    spread |= {f"context.{key}": value for key, value in (row.get("context") or {}).items()}
    if isinstance(status := row.get("status"), dict):
        spread |= {names.STATUS: status.get("status_code"), names.STATUS_MESSAGE: status.get("description")}
    return spread | {names.PREFIX + key: value for key, value in fold(row.get(names.ATTRIBUTES) or {}).items()}
