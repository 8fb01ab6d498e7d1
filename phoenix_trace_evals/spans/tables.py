"""Rows of spans, joined into dataframes."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from ..values import fold
from . import names
from .rows import CHUNK_BYTES, CHUNK_SPANS, Piece, Row, grouped

_MOST_COLUMNS = 1_000
_OWN = {
    *(names.TRACE_ID, names.SPAN_ID, names.PARENT_ID, names.NAME, names.KIND, names.START, names.END),
    *(names.STATUS, names.STATUS_MESSAGE, names.EVENTS, names.SOURCE, names.LINE),
}


def frame_of(rows: Sequence[Row]) -> pd.DataFrame:
    """Of rows whose times are microseconds since the epoch."""
    frame = table_of(rows)
    for column in (names.START, names.END):
        micros = np.array([row[column] for row in rows], dtype="datetime64[us]")
        frame[column] = pd.Series(micros).dt.tz_localize("UTC")
    return frame


def table_of(rows: Sequence[Row]) -> pd.DataFrame:
    """Cells stay Python objects: the model reads few of them, and a column's values may differ in type."""
    keys: Row = {}
    for row in rows:  # pandas finds the same, but more slowly
        keys |= row
    if len(keys) > _MOST_COLUMNS:
        return pd.DataFrame(_with_capped_columns(rows), dtype=object)
    return pd.DataFrame(rows, columns=list(keys), dtype=object)


def _with_capped_columns(rows: Sequence[Row]) -> list[Row]:
    """If each span had a key of its own, the table would grow with the square of their number.

    So the rarest attributes share one column of dicts, where the model finds them as well.
    """
    rows = [fold(row) for row in rows]
    common = {key for key, _ in Counter(itertools.chain.from_iterable(rows)).most_common(_MOST_COLUMNS)}
    for row in rows:
        rare = {key: row.pop(key) for key in row.keys() - common - _OWN}
        if rare:
            row[names.ATTRIBUTES] = {key.removeprefix(names.PREFIX): rare[key] for key in sorted(rare)}
    return rows


def stacked(frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Where a column's Arrow types differ, pandas alone turns its lists into arrays and its integers into floats."""
    frames = list(frames)
    types = defaultdict(set)
    for frame in frames:
        for label, dtype in frame.dtypes.items():
            types[label].add(dtype)
    mixed = {label for label, own in types.items() if len(own) > 1}
    return pd.concat([_with_python_cells(frame, mixed) for frame in frames] if mixed else frames)


def _with_python_cells(frame: pd.DataFrame, labels: set[str]) -> pd.DataFrame:
    frame = frame.copy(deep=False)
    for place, (label, dtype) in enumerate(frame.dtypes.items()):
        if label in labels and isinstance(dtype, pd.ArrowDtype):
            cells = pa.array(frame.iloc[:, place].array).to_pylist()
            frame.isetitem(place, pd.Series(cells, frame.index, dtype=object))
    return frame


def as_frames(pieces: Iterable[Piece]) -> Iterator[pd.DataFrame]:
    """Many small files share a frame, since each frame costs some milliseconds whatever its size."""
    for group, _ in grouped(((spans, len(spans), size) for spans, size in pieces), CHUNK_SPANS, CHUNK_BYTES):
        yield _drained_into_frame(group)


def _drained_into_frame(group: list[list[Row] | pd.DataFrame]) -> pd.DataFrame:
    frames = [spans for spans in group if not isinstance(spans, list)]
    if rows := [row for spans in group if isinstance(spans, list) for row in spans]:
        frames.append(frame_of(rows))
    group.clear()
    return stacked(frames).reset_index(drop=True)
