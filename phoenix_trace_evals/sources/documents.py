"""A file's bytes, as text and as JSON documents."""

import codecs
import csv
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

import jiter
import pyarrow as pa

from ..errors import SourceError

# One JSON document is parsed whole. JSON Lines, CSV and Parquet files are streamed and have no limit.
LARGEST_DOCUMENT = 512 * 2**20

_CUT_CHARACTER = "trace_evals.cut_character"
_GZIP = b"\x1f\x8b"
_HEAD = 4096
_STREAM_OPENING = re.compile(r'^\{"type": ?"(?:system", ?"subtype"|thread\.started")', re.MULTILINE)
_SURROGATE_ESCAPES = re.compile(rb"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f][0-9a-f]{2}", re.IGNORECASE)


class Document(NamedTuple):
    value: Any
    line: int | None  # None if the file is one document


class _Unpacked(io.RawIOBase):
    """Hands over all that a cut archive holds before it raises. GzipFile's own `read` drops the last of it."""

    def __init__(self, raw: IO[bytes]) -> None:
        self._archive = gzip.GzipFile(fileobj=raw)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._archive.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        return self._archive.readinto1(buffer)


def _cut_character(error: UnicodeError) -> tuple[str, int]:
    """A writer can be caught inside the file's last character. The parser then finds that line unfinished."""
    if isinstance(error, UnicodeDecodeError) and error.reason in ("unexpected end of data", "truncated data"):
        return "", error.end
    raise error


codecs.register_error(_CUT_CHARACTER, _cut_character)


@contextmanager
def open_bytes(path: Path) -> Iterator["io.BufferedReader[Any]"]:
    with path.open("rb") as raw:
        if raw.peek(2).startswith(_GZIP):
            with io.BufferedReader(_Unpacked(raw), 2**16) as unpacked:
                yield unpacked
        else:
            yield raw


def as_text_stream(stream: "io.BufferedReader[Any]") -> IO[str]:
    return io.TextIOWrapper(stream, json.detect_encoding(stream.peek(4)[:4]), _CUT_CHARACTER, newline="")


def head(path: Path) -> str:
    """How the file begins, or nothing if it cannot be read. Whoever reads it in full reports why."""
    try:
        with open_bytes(path) as stream:
            return as_text_stream(stream).read(_HEAD)
    except (OSError, EOFError, zlib.error, UnicodeError):
        return ""


def is_stream(text: str) -> bool:
    """The text has the opening event of what an agent prints, which is often saved together with its stderr."""
    return _STREAM_OPENING.search(text) is not None


@contextmanager
def explained() -> Iterator[None]:
    """Whatever a bad file makes a reader raise becomes one line that names the cause."""
    try:
        yield
    except SourceError:
        raise
    except UnicodeError:
        raise SourceError("not UTF-8 or UTF-16 text: save it again as UTF-8") from None
    except (EOFError, zlib.error, csv.Error, pa.ArrowException) as error:
        raise SourceError(f"the file is damaged or cut short: {error}") from None
    except OSError as error:
        raise SourceError(error.strerror or str(error)) from None
    except RecursionError:
        raise SourceError("its runs are nested too deeply") from None
    except (AttributeError, TypeError, LookupError, ValueError, OverflowError) as error:
        raise SourceError(f"it begins like a known format, but is malformed: {error!r}") from error


def documents(first_line: str, line_number: int, text: IO[str], notes: list[str]) -> Iterator[Document]:
    """The file's one JSON document, or each of its lines."""
    try:
        first = _parse(first_line)
    except ValueError:
        whole = _within_limit(first_line + _rest(text))
        try:
            value = _parse("\n" * (line_number - 1) + whole)
        except ValueError as error:
            raise SourceError(f"broken JSON: {error}") from None
        yield Document(value, None)
        return
    rest = _later_lines(text, line_number, notes, noisy=is_stream(first_line[:_HEAD]))
    following = next(rest, None)
    yield Document(first, line_number if following else None)
    while following:
        number, line = following
        following = next(rest, None)
        try:
            value = _parse(line)
        except ValueError as error:
            if following is None and not line.endswith("\n") and str(error).startswith("EOF"):
                notes.append(f"line {number} is only half written, so the file was read up to there")
                return
            raise SourceError(f"broken JSON on line {number}: {str(error).replace('line 1 ', '')}") from None
        yield Document(value, number)


def _later_lines(text: IO[str], number: int, notes: list[str], *, noisy: bool) -> Iterator[tuple[int, str]]:
    noise = []
    try:
        for line in lines(text):
            number += 1
            if line.isspace():
                continue
            if noisy and not line.startswith("{"):
                noise.append(number)
            else:
                yield number, line
    except EOFError:
        notes.append(f"the archive is only half written, so the file was read up to line {number}")
    if noise:
        notes.append(f"passed over the lines that are not JSON: {len(noise)}, from line {noise[0]} on")


def _rest(text: IO[str]) -> str:
    """One read of the limit's size would allocate all of it, for every small file."""
    pieces, size = [], 0
    while size <= LARGEST_DOCUMENT and (piece := text.read(2**16)):
        pieces.append(piece)
        size += len(piece)
    return "".join(pieces)


def lines(text: IO[str]) -> Iterator[str]:
    while line := text.readline(LARGEST_DOCUMENT + 1):
        yield _within_limit(line)


def _within_limit(text: str) -> str:
    if len(text) > LARGEST_DOCUMENT:
        raise SourceError(f"a JSON document is over {LARGEST_DOCUMENT >> 20} MB: export JSON Lines or Parquet instead")
    return text


def _parse(text: str) -> Any:
    raw = text.encode()
    try:
        return jiter.from_json(raw)
    except ValueError:
        if b"\\ud" not in raw and b"\\uD" not in raw:
            raise
    # Text cut inside an emoji leaves half a surrogate pair, which is no character.
    return jiter.from_json(_SURROGATE_ESCAPES.sub(lambda found: found[1] or b"?", raw))
