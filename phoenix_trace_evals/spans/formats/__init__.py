"""Recognise a file's format from its content, and read it.

To add a format, write a module beside this one with the two functions of one of the three kinds below, list it there,
and name it in `KNOWN` and docs/formats.md. Formats of other packages come through `third_party`.
What needs pandas is imported only when a file does, for the sake of `head_start`.
"""

import itertools
from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import Any

from ...errors import SourceError
from ...values import json_bytes
from .. import limits, names, transcript
from ..rows import Piece, grouped_rows
from ..text import HEAD, Line, as_text_stream, lines, non_blank_lines, open_bytes
from ..transcript import TraceIds, Transcript
from . import (
    atif,
    claude_code,
    cline,
    codex,
    exports,
    gemini_cli,
    jaeger,
    messages,
    mini_swe_agent,
    openhands,
    otlp,
    spreadsheets,
    swe_agent,
    third_party,
)
from .json_text import (
    JsonDocument,
    documents,
    events,
    has_printed_span,
    is_stream,
    printed_spans,
    refuse_javascript_output,
)
from .run_file import RunFile

KNOWN = (
    "Phoenix span exports (Parquet, CSV, JSON, JSON Lines), OTLP JSON, Jaeger and Tempo exports, the console "
    "exporter's output, message lists, ATIF, and the logs of Claude Code, Cline, Codex CLI, Gemini CLI, OpenHands, "
    "SWE-agent and mini-swe-agent"
)
UNKNOWN_FORMAT = f"not a known trace format. Known formats are {KNOWN}"

# One JSON document holds spans: `recognises(document)`, and `spans(document)`, which yields rows.
_SPANS = (otlp, jaeger)
# One JSON document is a run: `recognises(document)`, and `transcript(document, file)`.
_RUNS = (atif, swe_agent, mini_swe_agent, cline, openhands, messages)
# A file's documents are events: `is_first_event(event)`, and `transcripts(events, file)`, which yields runs.
_LOGS = (gemini_cli, claude_code, codex, cline, openhands)

# A spreadsheet may put a title or a `sep=` line above a CSV's header.
_LINES_BEFORE_HEADER = 10


def is_printed_trace(head: str) -> bool:
    """A program's saved output, which may have any name, holds an agent's stream or spans."""
    return is_stream(head) or has_printed_span(head)


def read_file(file: RunFile, ids: TraceIds) -> Iterator[Piece]:
    with open_bytes(file.path) as stream:
        head = stream.peek(HEAD)[:HEAD]
        if (converted := third_party.documents(head, stream)) is not None:
            yield from _read_json((JsonDocument(value, None) for value in converted), file, ids)
            return
        if head.startswith(b"PAR1"):
            from . import parquet

            yield from parquet.read(stream)
            return
        text = as_text_stream(stream, spreadsheets.legacy_encoding(stream, file.notes))
        filled = non_blank_lines(text)
        # In UTF-16 too, which is what PowerShell saves, the text that is looked for is ASCII.
        opening = head.replace(b"\0", b"").decode("latin-1")
        refuse_javascript_output(opening)
        is_console = has_printed_span(opening)
        top: list[Line] = []
        for line in () if is_console else itertools.islice(filled, _LINES_BEFORE_HEADER + 1):
            if (not top and line.text.lstrip().startswith(("{", "["))) or is_stream(line.text):
                yield from _read_json(documents(line, text, file.notes), file, ids)
                return
            if spreadsheets.is_header(line.text):
                yield from spreadsheets.read(line, lines(text), file.notes)
                return
            top.append(line)
        if not (top or is_console):
            raise SourceError("the file is empty")
        # A program may print any amount before its first span.
        printed = printed_spans(itertools.chain(top, filled), file.notes)
        if (first := next(printed, None)) is None:
            start = next((line.number for line in top if line.text.startswith(("{", "["))), None)
            cause = f"text stands above the JSON on line {start}, so it is " if start else ""
            raise SourceError(cause + UNKNOWN_FORMAT)
        yield from exports.from_records(itertools.chain([first], printed))


def _read_json(found: Iterator[JsonDocument], file: RunFile, ids: TraceIds) -> Iterator[Piece]:
    found = _list_items(found)
    first = next(found, None)
    if first is None:
        return
    found = itertools.chain([first], found)
    third_party.refuse(first.value[0] if isinstance(first.value, list) and first.value else first.value)
    log = next((log for log in _LOGS if isinstance(first.value, dict) and log.is_first_event(first.value)), None)
    if exports.is_record(first.value):
        yield from exports.from_records(document.value for document in found)
    elif log:
        for place, run in enumerate(filter(_has_conversation, log.transcripts(events(found), file))):
            yield _spans_of_run(run, file, ids, place, None)
    elif messages.recognises([first.value]):  # a message a line
        yield from _read_documents([JsonDocument(list(events(found)), None)], file, ids)
    else:
        yield from _read_documents(found, file, ids)


def _has_conversation(run: Transcript) -> bool:
    return any(entry.message.role != "system" for entry in run.said)


def _read_documents(found: Iterable[JsonDocument], file: RunFile, ids: TraceIds) -> Iterator[Piece]:
    """Each holds spans, a table of them, or runs. Neighbours of a kind share a piece, since each has a fixed cost."""
    kinds = itertools.groupby(enumerate(found), lambda numbered: _kind_of(numbered[1].value))
    for kind, numbered in kinds:
        if kind == "table":
            yield from exports.from_records(row for _, one in numbered for row in exports.records(one.value) or ())
        elif not isinstance(kind, str):
            for rows, size in grouped_rows(row for _, one in numbered for row in kind.spans(one.value)):
                # Some SDKs count in milliseconds, but none in seconds.
                if not any((row[names.START] or 0) % 10**6 for row in rows):
                    from ..tables import frame_of
                    from .saved_tables import check_order

                    check_order(frame_of(rows))
                yield rows, size
        else:
            for place, (value, line) in numbered:
                if (runs := _runs(value, file)) is None:
                    where = f"line {line}" if line else f"item {place + 1}"
                    raise SourceError(f"{where} is not a trace like those before it" if place else UNKNOWN_FORMAT)
                yield from (_spans_of_run(run, file, ids, place, line) for run in runs)


def _kind_of(document: Any) -> ModuleType | str:
    reader = next((reader for reader in _SPANS if reader.recognises(document)), None)
    return reader or ("runs" if exports.records(document) is None else "table")


def _runs(document: Any, file: RunFile) -> list[Transcript] | None:
    for reader in _RUNS:
        if reader.recognises(document):
            return [reader.transcript(document, file)]
    return atif.bundled(document, file)


def _spans_of_run(run: Transcript, file: RunFile, ids: TraceIds, place: int, line: int | None) -> Piece:
    limits.check_run_events(len(run.entries))
    run.metadata = file.harbor_outcome | run.metadata
    content = json_bytes(run)
    rows = transcript.spans(run, ids.of(content), place)
    rows[0][names.LINE] = line
    return rows, len(content)


def _list_items(found: Iterator[JsonDocument]) -> Iterator[JsonDocument]:
    """A JSON list of spans, exports or runs reads like the same items one a line."""
    for value, line in found:
        if isinstance(value, list) and not messages.recognises(value):
            yield from (JsonDocument(item, line) for item in value)
        else:
            yield JsonDocument(value, line)
