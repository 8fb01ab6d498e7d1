"""How much the readers take. docs/formats.md states each of these."""

MB = 2**20

# One JSON document, or one line of any file, is held whole.
DOCUMENT_BYTES = 512 * MB
# Parsed, a value takes up to about 60 bytes, however short its text is.
DOCUMENT_VALUES = 40_000_000
# jiter's own.
NESTING = 200

# Real traces shrink 5 to 50 times in gzip, and one repeated byte 1,030 times. Parquet's codecs see much further back.
GZIP_RATIO, PARQUET_RATIO = 250, 2_000
ANY_RATIO_BYTES = 64 * MB

FILE_SPANS = 100_000_000
TRACE_SPANS = 200_000
# Messages or lines of one run, which is held whole before its spans can be counted.
RUN_EVENTS = 500_000
