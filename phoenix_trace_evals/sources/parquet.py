"""Phoenix's span dataframe, saved as Parquet."""

from collections.abc import Iterator
from typing import IO, Any

import pandas as pd

from ..errors import SourceError
from . import exports, limits

MAGIC = b"PAR1"

_BYTES_AT_ONCE = 24 * limits.MB
_ROWS_SAMPLED = 16


def frames(stream: IO[bytes]) -> Iterator[pd.DataFrame]:
    from pyarrow import parquet

    # By default a whole row group is fetched at once, and pandas puts a million rows in one.
    file = parquet.ParquetFile(stream, buffer_size=limits.MB, pre_buffer=False)
    groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
    _check_limits(groups)
    if not (rows := sum(group.num_rows for group in groups)):
        return
    # The metadata counts a repeated value once, and the first rows may be the small ones, so the larger guess holds.
    sample = next(file.iter_batches(_ROWS_SAMPLED, use_threads=False))
    row_bytes = max(sample.nbytes // sample.num_rows, sum(group.total_byte_size for group in groups) // rows, 1)
    for batch in file.iter_batches(min(_BYTES_AT_ONCE // row_bytes + 1, exports.ROWS_AT_ONCE), use_threads=False):
        batch.validate(full=True)  # damaged text would otherwise fail much later, inside a rule
        yield exports.tidy(batch.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True))


def _check_limits(groups: list[Any]) -> None:
    if sum(group.num_rows for group in groups) > limits.FILE_SPANS:
        raise SourceError(f"it has over {limits.FILE_SPANS:,} spans, which is the limit for one file")
    columns = [group.column(number) for group in groups for number in range(group.num_columns)]
    packed = sum(column.total_compressed_size for column in columns)
    unpacked = sum(column.total_uncompressed_size for column in columns)
    if unpacked > max(limits.ANY_RATIO_BYTES, packed * limits.PARQUET_RATIO):
        raise SourceError(f"it unpacks to over {limits.PARQUET_RATIO:,} times its size, which is the limit")
