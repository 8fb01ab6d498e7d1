"""How much the readers take. docs/formats.md states each of these."""

from ..errors import SourceError

MB = 2**20

# One JSON document, one line of any file, or one row of Parquet, is held whole.
DOCUMENT_BYTES = 512 * MB
# Parsed, a value takes up to about 60 bytes, however short its text is.
DOCUMENT_VALUES = 40_000_000
# jiter's own.
NESTING = 200

# Real traces shrink 5 to 50 times in gzip, and one repeated byte 1,030 times. Parquet's codecs see much further back.
GZIP_RATIO, PARQUET_RATIO = 250, 2_000
ANY_RATIO_BYTES = 64 * MB
# Parquet also stores a repeated value once, and every LLM span repeats its prompt, tools and history.
REPEATS_RATIO, ANY_REPEATS_BYTES = 10_000, 1024 * MB

FILE_SPANS = 100_000_000
TRACE_SPANS, TRACE_BYTES = 200_000, 2048 * MB
# Messages or lines of one run, which is held whole before its spans can be counted.
RUN_EVENTS = 500_000


def check_file_spans(count: int) -> None:
    if count > FILE_SPANS:
        raise SourceError(f"it has over {FILE_SPANS:,} spans, which is the limit for one file")


def check_run_events(count: int) -> None:
    if count > RUN_EVENTS:
        raise SourceError(f"a run has over {RUN_EVENTS:,} messages or events, which is the limit")
