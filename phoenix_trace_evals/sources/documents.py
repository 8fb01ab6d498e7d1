"""A file's bytes, as text and as JSON documents."""

import codecs
import csv
import io
import itertools
import json
import re
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

import jiter
import pyarrow as pa

from ..errors import SourceError
from . import limits
from .archives import Unpacked

_CUT_CHARACTER = "trace_evals.cut_character"
_GZIP = b"\x1f\x8b"
_HEAD = 4096
_PIECE = 2**16
_LONG = 16 * limits.MB
_STREAM_OPENING = re.compile(r'^\{"type": ?"(?:system", ?"subtype"|thread\.started")', re.MULTILINE)
_SURROGATE_ESCAPES = re.compile(rb"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f][0-9a-f]{2}", re.IGNORECASE)


class Document(NamedTuple):
    value: Any
    line: int | None  # None if the file is one document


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
            with io.BufferedReader(Unpacked(raw), 2**16) as unpacked:
                yield unpacked
        else:
            yield raw


def as_text_stream(stream: "io.BufferedReader[Any]", encoding: str | None = None) -> IO[str]:
    return io.TextIOWrapper(stream, encoding or json.detect_encoding(stream.peek(4)[:4]), _CUT_CHARACTER, newline="")


def head(path: Path) -> str:
    """How the file begins, or nothing if it cannot be read. Whoever reads it in full reports why."""
    try:
        with open_bytes(path) as stream, as_text_stream(stream) as text:
            return text.read(_HEAD)
    except (OSError, EOFError, zlib.error, ValueError):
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
    except MemoryError:
        raise SourceError("it does not fit in the memory that this process may use") from None
    except (EOFError, zlib.error, csv.Error, pa.ArrowException, OSError) as error:
        damage = f"the file is damaged or cut short: {' '.join(str(error)[:200].split())}"
        raise SourceError(getattr(error, "strerror", None) or damage) from None
    except RecursionError:
        raise SourceError("its runs are nested too deeply") from None
    except (AttributeError, TypeError, LookupError, ValueError, OverflowError) as error:
        cause = f"a field {error} is missing" if type(error) is KeyError else f"a value is not of its kind ({error})"
        raise SourceError(f"it begins like a known format, but is malformed: {cause[:200]}") from error


def documents(first_line: str, line_number: int, text: IO[str], notes: list[str]) -> Iterator[Document]:
    """The file's one JSON document, or each of its lines."""
    try:
        first = _parse(first_line)
    except ValueError as flaw:
        if not str(flaw).startswith("EOF"):  # no later line can mend it
            raise _broken(flaw, line_number) from None
        whole = _gathered(itertools.chain(["\n" * (line_number - 1), first_line], iter(lambda: text.read(_PIECE), "")))
        try:
            value = _parse(whole)
        except SourceError:
            raise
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
            raise _broken(error, number) from None
        yield Document(value, number)


def _broken(error: ValueError, line: int) -> SourceError:
    if isinstance(error, SourceError):
        return SourceError(f"line {line}: {error}")
    return SourceError(f"broken JSON on line {line}: {str(error).replace('line 1 ', '')}")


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


def lines(text: IO[str]) -> Iterator[str]:
    def rest_of(piece: str) -> Iterator[str]:
        yield piece
        while not piece.endswith(("\n", "\r")) and (piece := text.readline(_LONG)):
            yield piece

    while line := text.readline(_LONG):
        yield line if len(line) < _LONG else _gathered(rest_of(line))


def _gathered(pieces: Iterable[str]) -> str:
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


def _parse(text: str) -> Any:
    if len(text) > limits.DOCUMENT_VALUES and sum(map(text.count, ",[{")) > limits.DOCUMENT_VALUES:
        raise SourceError(f"a JSON document has over {limits.DOCUMENT_VALUES:,} values, which is the limit")
    raw = text.encode()
    try:
        return jiter.from_json(raw)
    except ValueError as error:
        if str(error).startswith("recursion limit"):
            raise SourceError(
                f"JSON is nested over {limits.NESTING} levels deep, which is the recursion limit"
            ) from None
        if b"\\ud" not in raw and b"\\uD" not in raw:
            raise
    # Text cut inside an emoji leaves half a surrogate pair, which is no character.
    return jiter.from_json(_SURROGATE_ESCAPES.sub(lambda found: found[1] or b"?", raw))
