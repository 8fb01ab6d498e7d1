"""A file's bytes, as text and as JSON documents."""

import gzip
import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

import jiter

from ..errors import SourceError

# One JSON document is parsed whole. JSON Lines, CSV and Parquet files are streamed and have no limit.
LARGEST_DOCUMENT = 512 * 2**20

_GZIP = b"\x1f\x8b"
_SURROGATE_ESCAPES = re.compile(rb"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f][0-9a-f]{2}", re.IGNORECASE)


class Document(NamedTuple):
    value: Any
    line: int | None  # None if the file is one document


@contextmanager
def open_bytes(path: Path) -> Iterator["io.BufferedReader[Any]"]:
    with path.open("rb") as raw:
        if raw.peek(2).startswith(_GZIP):
            with io.BufferedReader(gzip.GzipFile(fileobj=raw), 2**16) as unpacked:
                yield unpacked
        else:
            yield raw


def as_text_stream(stream: "io.BufferedReader[Any]") -> IO[str]:
    return io.TextIOWrapper(stream, encoding=json.detect_encoding(stream.peek(4)[:4]), newline="")


def documents(first_line: str, line_number: int, text: IO[str], notes: list[str]) -> Iterator[Document]:
    """The file's one JSON document, or each of its lines."""
    try:
        first = _parse(first_line)
    except ValueError:
        whole = _within_limit(first_line + text.read(LARGEST_DOCUMENT))
        try:
            value = _parse("\n" * (line_number - 1) + whole)
        except ValueError as error:
            raise SourceError(f"broken JSON: {error}") from None
        yield Document(value, None)
        return
    rest = ((number, line) for number, line in enumerate(lines(text), line_number + 1) if line.strip())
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


def lines(text: IO[str]) -> Iterator[str]:
    while line := text.readline(LARGEST_DOCUMENT + 1):
        yield _within_limit(line)


def _within_limit(text: str) -> str:
    if len(text) > LARGEST_DOCUMENT:
        raise SourceError(f"a JSON document is over {LARGEST_DOCUMENT >> 20} MB: export JSON Lines or Parquet instead")
    return text


def _parse(text: str) -> Any:
    raw = text.encode()
    if b"\\ud" in raw or b"\\uD" in raw:
        # Text cut inside an emoji leaves half a surrogate pair, which is no character.
        raw = _SURROGATE_ESCAPES.sub(lambda found: found[1] or b"?", raw)
    return jiter.from_json(raw)
