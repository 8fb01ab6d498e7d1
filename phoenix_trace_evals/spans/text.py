"""A file's bytes, packed or not, as text."""

import csv
import gzip
import io
import itertools
import json
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

from ..errors import SourceError, TraceEvalsError
from ..privacy import quote
from . import limits
from .locations import StoredFile

_GZIP = b"\x1f\x8b"
_NOT_READ = {
    b"PK\x03\x04": "a ZIP archive or a workbook: unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook: save it as CSV",
    b"\x28\xb5\x2f\xfd": "packed with Zstandard: unpack it, or use gzip",
    b"\xfd7zXZ": "packed with xz: unpack it, or use gzip",
    b"BZh9": "packed with bzip2: unpack it, or use gzip",
}
HEAD = 4096
_PIECE = 2**16
_LONG = 16 * limits.MB


class Line(NamedTuple):
    number: int
    text: str


@contextmanager
def open_bytes(path: Path) -> Iterator["io.BufferedReader[Any]"]:
    with path.open("rb") if isinstance(path, Path) else io.BufferedReader(StoredFile(path), _PIECE) as raw:
        if raw.peek(2).startswith(_GZIP):
            with io.BufferedReader(_Gunzipped(raw), _PIECE) as unpacked:
                yield unpacked
        else:
            yield raw


def as_text_stream(stream: "io.BufferedReader[Any]", encoding: str | None = None) -> IO[str]:
    opening = stream.peek(8)[:8]
    for magic, what in _NOT_READ.items():
        if opening.startswith(magic):
            raise SourceError(f"it is {what}")
    return io.TextIOWrapper(stream, encoding or json.detect_encoding(opening), newline="")


def head(path: Path) -> str:
    """How the file begins, or nothing if it cannot be read. Whoever reads it in full reports why."""
    try:
        if not path.is_file():  # opening a pipe would wait for a writer
            return ""
        with open_bytes(path) as stream, as_text_stream(stream) as text:
            return text.read(HEAD)
    except (OSError, EOFError, zlib.error, ValueError):
        return ""


@contextmanager
def as_source_errors() -> Iterator[None]:
    """Whatever a bad file makes a reader raise becomes one line that names the cause."""
    try:
        yield
    except TraceEvalsError:
        raise
    except UnicodeError as error:
        if is_cut_character(error):
            raise SourceError("the file is cut short, in the middle of a character") from None
        raise SourceError("not UTF-8 or UTF-16 text: save it again as UTF-8") from None
    except MemoryError:
        raise SourceError("it does not fit in the memory that this process may use") from None
    except (EOFError, zlib.error, csv.Error, OSError) as error:
        raise damaged(error) from None
    except RecursionError:
        raise SourceError("its runs are nested too deeply") from None
    except (AttributeError, TypeError, LookupError, ValueError, OverflowError) as error:
        cause = f"a field {error} is missing" if type(error) is KeyError else f"a value is not of its kind ({error})"
        raise SourceError(f"it begins like a known format, but is malformed: {quote(cause, 200)}") from error


def is_cut_character(error: UnicodeError) -> bool:
    """A writer can be caught inside the file's last character."""
    return isinstance(error, UnicodeDecodeError) and error.reason in ("unexpected end of data", "truncated data")


def damaged(error: Exception) -> SourceError:
    damage = f"the file is damaged or cut short: {' '.join(str(error)[:200].split())}"
    return SourceError(getattr(error, "strerror", None) or damage)


def lines(text: IO[str]) -> Iterator[str]:
    def up_to_line_end(piece: str) -> Iterator[str]:
        yield piece
        while not piece.endswith(("\n", "\r")) and (piece := text.readline(_LONG)):
            yield piece

    while line := text.readline(_LONG):
        yield line if len(line) < _LONG else _within_limit(up_to_line_end(line))


def non_blank_lines(text: IO[str]) -> Iterator[Line]:
    return (Line(number, line) for number, line in enumerate(lines(text), 1) if not line.isspace())


def rest_of(text: IO[str], already_read: str = "") -> str:
    piece = text.read(_PIECE)
    if len(piece) < _PIECE:
        return already_read + piece
    return _within_limit(itertools.chain([already_read, piece], iter(lambda: text.read(_PIECE), "")))


def _within_limit(pieces: Iterable[str]) -> str:
    """Long text waits on disk until it is known to be within the limit, so that a refusal takes little memory."""
    with tempfile.SpooledTemporaryFile(_LONG) as spool:
        for piece in pieces:
            spool.write(piece.encode())
            if spool.tell() > limits.DOCUMENT_BYTES:
                raise SourceError(
                    f"a line or JSON document is over {limits.DOCUMENT_BYTES // limits.MB} MB, which is the limit: "
                    "export JSON Lines or Parquet instead"
                )
        spool.seek(0)
        return spool.read().decode()


class _CountingReader:
    """A pipe cannot tell how much of it has been read."""

    def __init__(self, raw: IO[bytes]) -> None:
        self.raw = raw
        self.given = 0

    def read(self, size: int) -> bytes:
        content = self.raw.read(size)
        self.given += len(content)
        return content

    def seek(self, offset: int) -> int:
        self.given = offset
        return self.raw.seek(offset)


class _Gunzipped(gzip.GzipFile):
    """Hands over all that a cut archive holds before it raises. GzipFile's own `read` drops the last of it."""

    def __init__(self, raw: IO[bytes]) -> None:
        self._packed = _CountingReader(raw)
        super().__init__(fileobj=self._packed, mode="rb")

    def seekable(self) -> bool:
        return self._packed.raw.seekable()

    def readinto(self, buffer: Any) -> int:
        count = self.readinto1(buffer)
        if self.tell() > max(limits.ANY_RATIO_BYTES, self._packed.given * limits.GZIP_RATIO):
            raise SourceError(
                f"it unpacks to over {limits.GZIP_RATIO} times its size, which is the limit: "
                "if you trust it, unpack it first"
            )
        return count
