"""Recognise a file's format from its content, and read it."""

import itertools
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import pandas as pd

from ..errors import SourceError
from ..frame import names
from . import exports, jaeger, limits, messages, otlp, parquet, spreadsheets, transcript, trials
from .agents import atif, claude_code, cline, cline_sdk, codex, codex_exec, mini_swe_agent, openhands, swe_agent
from .documents import Document, as_text_stream, documents, head, is_stream, lines, open_bytes
from .rows import Row
from .run_file import RunFile
from .stored_path import StoredPath

KNOWN = (
    "Phoenix span exports (Parquet, CSV, JSON, JSON Lines), OTLP JSON, Jaeger and Tempo exports, OpenAI or Anthropic "
    "message lists, ATIF, and the logs of Claude Code, Cline, Codex CLI, OpenHands, SWE-agent and mini-swe-agent"
)


class _RunReader(Protocol):
    """A format in which one JSON document is a run."""

    def recognises(self, document: Any) -> bool: ...
    def transcript(self, document: Any, file: RunFile) -> transcript.Transcript: ...


class _LogReader(Protocol):
    """A format in which a file's documents are events, known by the first of them."""

    def opens(self, event: dict[str, Any]) -> bool: ...
    def transcripts(self, events: Iterable[Any], file: RunFile) -> Iterator[transcript.Transcript]: ...


_RUNS: tuple[_RunReader, ...] = (atif, swe_agent, mini_swe_agent, cline_sdk, cline, openhands)
_LOGS: tuple[_LogReader, ...] = (claude_code, codex, codex_exec, cline, openhands)

# A spreadsheet may put a title or a `sep=` line above a CSV's header.
_LINES_BEFORE_HEADER = 10
_TRIAL_FILES = ("config.json", "trial.log", "verifier/reward.txt", "verifier/reward.json")

Piece: TypeAlias = list[Row] | pd.DataFrame


class UnknownFormat(SourceError):
    def __init__(self, what: str = "not a known trace format") -> None:
        super().__init__(f"{what}. Known formats are {KNOWN}")


def read_file(file: RunFile, ids: transcript.TraceIds) -> Iterator[Piece]:
    with open_bytes(file.path) as stream:
        if stream.peek(4).startswith(parquet.MAGIC):
            yield from parquet.frames(stream)
            return
        text = as_text_stream(stream, spreadsheets.legacy_encoding(stream, file.notes))
        filled = ((number, line) for number, line in enumerate(lines(text), 1) if line.strip())
        first = next(filled, None)
        if first is None:
            raise SourceError("the file is empty")
        if first[1].lstrip().startswith(("{", "[")):
            yield from _read_json(documents(first[1], first[0], text, file.notes), file, ids)
            return
        for number, line in itertools.chain([first], itertools.islice(filled, _LINES_BEFORE_HEADER)):
            if is_stream(line):
                yield from _read_json(documents(line, number, text, file.notes), file, ids)
                return
            if spreadsheets.is_header(line):
                yield from spreadsheets.frames(line, number, lines(text), file.notes)
                return
    raise UnknownFormat


def _read_json(found: Iterator[Document], file: RunFile, ids: transcript.TraceIds) -> Iterator[Piece]:
    found = _unlisted(found)
    first = next(found, None)
    if first is None:
        return
    found = itertools.chain([first], found)
    if exports.is_record(first.value):
        yield from exports.from_records(document.value for document in found)
        return
    if isinstance(first.value, dict):
        for log in _LOGS:
            if log.opens(first.value):
                for place, run in enumerate(log.transcripts(_events(found), file)):
                    yield _spans(run, file, ids, place, None)
                return
    if messages.recognises([first.value]):
        found = iter([Document(list(_events(found)), None)])
    for place, (value, line) in enumerate(found):
        if otlp.recognises(value):
            yield list(otlp.spans(value))
        elif jaeger.recognises(value):
            yield list(jaeger.spans(value))
        elif (runs := _runs(value, file)) is not None:
            yield from (_spans(run, file, ids, place, line) for run in runs)
        elif (table := exports.records(value)) is not None:
            yield from exports.from_records(table)
        elif place == 0:
            raise UnknownFormat
        else:
            raise SourceError(f"{f'line {line}' if line else f'item {place + 1}'} is not a trace like those before it")


def _events(found: Iterator[Document]) -> Iterator[Any]:
    for count, document in enumerate(found, 1):
        _check_length(count)
        yield document.value


def _check_length(events: int) -> None:
    if events > limits.RUN_EVENTS:
        raise SourceError(f"a run has over {limits.RUN_EVENTS:,} messages or events, which is the limit")


def _runs(document: Any, file: RunFile) -> list[transcript.Transcript] | None:
    for reader in _RUNS:
        if reader.recognises(document):
            return [reader.transcript(document, file)]
    if messages.recognises(document):
        return [messages.transcript(document)]
    return atif.bundled(document, file)


def _spans(
    run: transcript.Transcript, file: RunFile, ids: transcript.TraceIds, place: int, line: int | None
) -> list[Row]:
    _check_length(len(run.entries))
    run.metadata = _outcome(file.path) | run.metadata
    rows = transcript.spans(run, ids.of(run), place)
    rows[0][names.LINE] = line
    return rows


def _outcome(path: Any) -> dict[str, Any]:
    """A trial's outcome is looked up on the local disk, so one on a store has its few small files copied there."""
    if not isinstance(path, StoredPath):
        return trials.outcome(path)
    if "agent" not in path.parts[:-1]:
        return {}
    while (path := path.parent).name != "agent":
        pass
    with tempfile.TemporaryDirectory() as folder:
        trial = Path(folder, path.parent.name)
        for name in _TRIAL_FILES:
            if (path.parent / name).is_file():
                (trial / name).parent.mkdir(parents=True, exist_ok=True)
                (trial / name).write_text(head(path.parent / name), "utf-8")
        return trials.outcome(trial / "agent" / "run")


def _unlisted(found: Iterator[Document]) -> Iterator[Document]:
    """A JSON list of spans, exports or runs reads like the same items one a line."""
    for value, line in found:
        if isinstance(value, list) and not messages.recognises(value):
            yield from (Document(item, line) for item in value)
        else:
            yield Document(value, line)
