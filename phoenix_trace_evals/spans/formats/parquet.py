"""Phoenix's span dataframe, saved as Parquet.

It takes about six times its largest page in memory. pandas puts at least 1,024 rows in a page, so prompts of 200 KB
take 1.5 GB, unless the file was saved with a small `row_group_size`.
"""

import io
import shutil
import tempfile
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

import pandas as pd
import pyarrow as pa

from ...errors import SourceError
from .. import limits, rows
from ..text import damaged
from .saved_tables import normalised

# Nothing shows where a file's large rows lie, so even rows that seem small are read a few at a time.
_MOST_ROWS = 256
# Even a null takes this much while it is read, in levels and offsets.
_VALUE_BYTES = 16


def read(stream: "io.BufferedReader[Any]") -> Iterator[rows.Piece]:
    try:
        if isinstance(stream.raw, io.FileIO) and stream.seekable():
            yield from _pieces(stream)
            return
        # Reading jumps between columns, which a pipe cannot do. A store would fetch again, and gzip would start over.
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(stream, copy, limits.MB)
            yield from _pieces(copy)
    except pa.ArrowException as error:
        raise error if isinstance(error, MemoryError) else damaged(error) from None


def _pieces(stream: IO[bytes]) -> Iterator[rows.Piece]:
    sized = ((batch, batch.num_rows, batch.get_total_buffer_size()) for batch in _batches(stream))
    for batches, size in rows.grouped(sized, rows.PIECE_SPANS, rows.PIECE_BYTES):
        table = pa.Table.from_batches(batches).combine_chunks()
        batches.clear()
        table.validate(full=True)  # damaged text would otherwise fail much later, inside a rule
        yield normalised(table.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)), size


def _batches(stream: IO[bytes]) -> Iterator[Any]:
    from pyarrow import parquet

    packed = stream.seek(0, io.SEEK_END)
    # By default a whole row group is fetched at once, and pandas puts a million rows in one.
    file = parquet.ParquetFile(stream, buffer_size=limits.MB, pre_buffer=False)
    limits.check_file_spans(file.metadata.num_rows)
    sizes = {group: _unpacked_size(file, group) for group in range(file.num_row_groups)}
    if sum(sizes.values()) > max(limits.ANY_RATIO_BYTES, packed * limits.PARQUET_RATIO):
        raise SourceError(f"it unpacks to over {limits.PARQUET_RATIO:,} times its size, which is the limit")
    # A categorical column would look small, whatever the rules later make of it.
    plain = pa.schema([_uncategorised(field) for field in file.schema_arrow])
    is_plain = plain.equals(file.schema_arrow)
    allowed = max(limits.ANY_REPEATS_BYTES, packed * limits.PARQUET_RATIO)
    for group, size in sizes.items():
        if not size:
            continue
        # The footer counts a repeated value once, so the first row is measured too.
        limits.check_span_bytes(usual := size // file.metadata.row_group(group).num_rows)
        first = sum(batch.cast(plain).nbytes for batch in islice(file.iter_batches(1, [group], use_threads=False), 1))
        at_once = min(_MOST_ROWS, rows.PIECE_BYTES // max(usual, first, 1) + 1)
        for stored in file.iter_batches(at_once, [group], use_threads=False):
            batch = stored if is_plain else stored.cast(plain)
            if (size := batch.get_total_buffer_size()) > limits.DOCUMENT_BYTES:
                limits.check_span_bytes(max(batch.slice(row, 1).nbytes for row in range(batch.num_rows)))
            if (allowed := allowed - size) < 0:
                raise SourceError(
                    f"its repeated values come to over {limits.PARQUET_RATIO:,} times its size, which is the limit"
                )
            yield batch


def _unpacked_size(file: Any, group: int) -> int:
    """As the footer gives it, and 0 for a group with no rows."""
    footer = file.metadata.row_group(group)
    if footer.num_rows <= 0:
        return 0
    # Arrow ends the process if it is asked about a damaged column. Asked to read no rows of it, it only raises.
    next(file.reader.iter_batches(0, [group], use_threads=False), None)
    columns = map(footer.column, range(footer.num_columns))
    return sum(max(column.total_uncompressed_size, column.num_values * _VALUE_BYTES, 1) for column in columns)


def _uncategorised(field: Any) -> Any:
    kind = field.type
    if pa.types.is_struct(kind):
        return field.with_type(pa.struct(map(_uncategorised, kind)))
    if pa.types.is_list(kind):
        return field.with_type(pa.list_(_uncategorised(kind.value_field)))
    return field.with_type(kind.value_type) if pa.types.is_dictionary(kind) else field
