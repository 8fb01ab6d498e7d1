"""Recognise a file's format from its content, and read it."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from ..errors import SourceError
from ..frame import names
from . import exports, messages, otlp, transcript
from .agents import mini_swe_agent
from .documents import Document, as_text_stream, documents, lines, open_bytes
from .rows import Row

KNOWN = "Phoenix span exports (Parquet, CSV, JSON, JSON Lines), OTLP JSON, and OpenAI or Anthropic message lists"

# A spreadsheet may put a title or a `sep=` line above a CSV's header.
_LINES_BEFORE_HEADER = 10

Piece: TypeAlias = list[Row] | pd.DataFrame


class UnknownFormat(SourceError):
    def __init__(self, what: str = "not a known trace format") -> None:
        super().__init__(f"{what}. Known formats are {KNOWN}")


def read_file(path: Path, ids: transcript.TraceIds, notes: list[str]) -> Iterator[Piece]:
    with open_bytes(path) as stream:
        if stream.peek(4).startswith(exports.PARQUET_MAGIC):
            yield from exports.from_parquet(stream)
            return
        text = as_text_stream(stream)
        filled = ((number, line) for number, line in enumerate(lines(text), 1) if line.strip())
        first = next(filled, None)
        if first is None:
            raise SourceError("the file is empty")
        if first[1].lstrip().startswith(("{", "[")):
            yield from _read_json(documents(first[1], first[0], text, notes), ids)
            return
        for _, line in itertools.chain([first], itertools.islice(filled, _LINES_BEFORE_HEADER)):
            if exports.is_csv_header(line):
                yield from exports.from_csv(line, lines(text))
                return
    raise UnknownFormat


def _read_json(found: Iterator[Document], ids: transcript.TraceIds) -> Iterator[Piece]:
    found = _unlisted(found)
    first = next(found, None)
    if first is None:
        return
    found = itertools.chain([first], found)
    if exports.is_record(first.value):
        yield from exports.from_records(document.value for document in found)
        return
    if messages.recognises([first.value]):
        found = iter([Document([document.value for document in found], None)])
    for place, (value, line) in enumerate(found):
        if otlp.recognises(value):
            yield list(otlp.spans(value))
        elif messages.recognises(value):
            run = (mini_swe_agent if mini_swe_agent.recognises(value) else messages).transcript(value)
            rows = transcript.spans(run, ids.of(run), place)
            rows[0][names.LINE] = line
            yield rows
        elif (table := exports.records(value)) is not None:
            yield from exports.from_records(table)
        elif place == 0:
            raise UnknownFormat
        else:
            raise SourceError(f"{f'line {line}' if line else f'item {place + 1}'} is not a trace like those before it")


def _unlisted(found: Iterator[Document]) -> Iterator[Document]:
    """A JSON list of spans, exports or runs reads like the same items one a line."""
    for value, line in found:
        if isinstance(value, list) and not messages.recognises(value):
            yield from (Document(item, line) for item in value)
        else:
            yield Document(value, line)
