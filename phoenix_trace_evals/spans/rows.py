"""Spans as plain rows. Readers hand them over in pieces of a known size, which `tables` joins into dataframes."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from ..errors import SourceError
from ..values import json_bytes
from . import limits, names

if TYPE_CHECKING:
    import pandas as pd

Row = dict[str, Any]
Piece = tuple["list[Row] | pd.DataFrame", int]  # spans, and about how many bytes they hold

_STATUSES = {"1": "OK", "2": "ERROR", "OK": "OK", "ERROR": "ERROR", "FAILED": "ERROR"}

PIECE_SPANS, PIECE_BYTES = 5_000, 16 * limits.MB
# Rules pay a fixed price for each chunk, and take memory in proportion to it.
CHUNK_SPANS, CHUNK_BYTES = 20_000, 32 * limits.MB

_T = TypeVar("_T")


def status_of(code: Any) -> str:
    """OpenTelemetry's status, from its number or any spelling of its name."""
    word = str(code).strip().upper().removeprefix("STATUS_CODE_").removeprefix("STATUSCODE.").removesuffix(".0")
    return _STATUSES.get(word, "UNSET")


def check_times(row: Row) -> None:
    if not (0 <= (row[names.START] or 0) < 2**53 and 0 <= (row[names.END] or 0) < 2**53):
        raise SourceError(f"the span {row[names.SPAN_ID]} has a time that is out of range")


def grouped(items: Iterable[tuple[_T, int, int]], most_spans: int, most_bytes: int) -> Iterator[tuple[list[_T], int]]:
    """Each item comes with its numbers of spans and bytes, and each group with its bytes. A group ends once full."""
    group: list[_T] = []
    spans = size = 0
    for item, own_spans, own_size in items:
        group.append(item)
        spans, size = spans + own_spans, size + own_size
        if spans >= most_spans or size >= most_bytes:
            yield group, size
            group, spans, size = [], 0, 0
    if spans:
        yield group, size


def grouped_rows(rows: Iterable[Row]) -> Iterator[tuple[list[Row], int]]:
    return grouped(((row, 1, len(json_bytes(row))) for row in rows), PIECE_SPANS, PIECE_BYTES)
