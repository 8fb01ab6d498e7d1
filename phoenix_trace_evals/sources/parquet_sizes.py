"""How much memory a Parquet file's rows will take, found before they are read.

The footer counts a repeated value once. So text columns are first read as dictionaries, which do not write repeats out.
"""

from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import SourceError
from . import limits

# Nothing shows where a file's large rows lie, so even rows that seem small are read a few at a time.
_MOST_ROWS = 512
_USUAL_BYTES, _WORST_BYTES = 8 * limits.MB, 128 * limits.MB
_SHORT_TEXT = 1024
# Even a null takes this much, in levels and offsets.
_VALUE_BYTES = 8


def opened(stream: IO[bytes], **options: Any) -> Any:
    from pyarrow import parquet

    # By default a whole row group is fetched at once, and pandas puts a million rows in one.
    return parquet.ParquetFile(stream, buffer_size=limits.MB, pre_buffer=False, **options)


def rows_at_once(stream: IO[bytes], footer: Any) -> dict[int, int]:
    """How many rows can be read together, for each row group that has any. A file past a limit is refused."""
    groups = {number: footer.row_group(number) for number in range(footer.num_row_groups)}
    limits.check_file_spans(sum(group.num_rows for group in groups.values()))
    packed = sum(column.total_compressed_size for group in groups.values() for column in _columns(group))
    unpacked = {number: _unpacked(group, footer.schema) for number, group in groups.items()}
    if sum(unpacked.values()) > max(limits.ANY_RATIO_BYTES, packed * limits.PARQUET_RATIO):
        raise SourceError(f"it unpacks to over {limits.PARQUET_RATIO:,} times its size, which is the limit")
    repeats = _Repeats(stream, footer, max(limits.ANY_REPEATS_BYTES, packed * limits.REPEATS_RATIO))
    counts = {}
    for number, group in groups.items():
        if group.num_rows > 0:
            usual = _checked(unpacked[number] // group.num_rows)
            worst = sum(repeats.largest_cell(number, place) for place in range(group.num_columns))
            counts[number] = max(min(_MOST_ROWS, _USUAL_BYTES // (usual + 1), _WORST_BYTES // (_checked(worst) + 1)), 1)
    return counts


def _columns(group: Any) -> Iterator[Any]:
    return map(group.column, range(group.num_columns))


def _unpacked(group: Any, schema: Any) -> int:
    return sum(
        max(column.total_uncompressed_size, column.num_values * max(_VALUE_BYTES, schema.column(place).length))
        for place, column in enumerate(_columns(group))
    )


def _checked(row_bytes: int) -> int:
    if row_bytes > limits.DOCUMENT_BYTES:
        raise SourceError(f"a span is over {limits.DOCUMENT_BYTES // limits.MB} MB, which is the limit")
    return row_bytes


class _Repeats:
    """What the values that a file stores once come to, when they are written out."""

    def __init__(self, stream: IO[bytes], footer: Any, allowed_bytes: int) -> None:
        self._footer = footer
        self._allowed_bytes = allowed_bytes
        self._reader = opened(stream, metadata=footer, read_dictionary=range(footer.num_columns)).reader

    def largest_cell(self, group: int, place: int) -> int:
        column, kind = self._footer.row_group(group).column(place), self._footer.schema.column(place)
        encodings = " ".join(column.encodings)
        if kind.physical_type != "BYTE_ARRAY" or not ("DICTIONARY" in encodings or "DELTA_BYTE" in encodings):
            return 0
        if "DELTA" in encodings or kind.logical_type.type not in ("STRING", "NONE"):
            # Arrow cannot read these as dictionaries, so their rows are taken to be large.
            return int(min(column.total_uncompressed_size, _USUAL_BYTES))
        rows = _USUAL_BYTES * self._footer.row_group(group).num_rows // max(column.total_uncompressed_size, 1)
        batches = self._reader.iter_batches(min(rows + 1, 4 * _MOST_ROWS), [group], [place], use_threads=False)
        largest, lengths = 0, None
        for batch in batches:
            values, owners = _leaves(batch.column(0))
            earlier, lengths = lengths, pc.binary_length(values.dictionary).to_numpy()
            cells = np.bincount(owners, pc.take(lengths, values.indices).fill_null(0).to_numpy(), 1)
            largest = max(largest, int(cells.max()))
            self._spend(int(cells.sum()))
            if not kind.max_repetition_level and lengths.max(initial=0) <= _SHORT_TEXT:
                return _SHORT_TEXT
            if earlier is not None and len(lengths) > len(earlier):
                break  # the writer's dictionary was full, and the footer counts the rest of the column
        return largest

    def _spend(self, size: int) -> None:
        self._allowed_bytes -= size
        if self._allowed_bytes < 0:
            raise SourceError(
                f"its repeated values come to over {limits.REPEATS_RATIO:,} times its size, which is the limit"
            )


def _leaves(array: Any) -> tuple[Any, np.ndarray]:
    """The values at the bottom of a column of lists and structs that has one leaf, and the row that each is in."""
    rows = np.arange(len(array))
    while not pa.types.is_dictionary(array.type):
        if pa.types.is_struct(array.type):
            array = array.field(0)
        else:
            array, rows = array.flatten(), rows.repeat(pc.list_value_length(array).fill_null(0).to_numpy())
    return array, rows
