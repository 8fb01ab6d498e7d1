"""The JSON in a file's text: one document, one a line, several end to end, or spans among a program's own output."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple

from ... import values
from ...errors import SourceError
from .. import limits
from ..text import HEAD, Line, is_cut_character, lines, rest_of

_STREAM_OPENING = re.compile(r'^\{"type": ?"(?:system", ?"subtype"|thread\.started")', re.MULTILINE)
_NOT_SPACE, _NOT_LINE_END = re.compile(r"[^\s\ufeff]"), re.compile(r"[^\n]")
# A progress bar or a streamed reply may leave text before the brace.
_SPAN_OPENING = re.compile(r'^(?! ).*\{\r?\n {4}"name": .*\n {4}"context": \{\r?\n {8}"trace_id": "0x', re.MULTILINE)
_SPAN_OPENING_LINES = 4
_JAVASCRIPT = re.compile(r"\n\{\r?\n  (?:resource: \{|traceId: ')")


class JsonDocument(NamedTuple):
    value: Any
    line: int | None  # None if the file is one document


def is_stream(text: str) -> bool:
    """The text has the opening event of what an agent prints, which is often saved together with its stderr."""
    return _STREAM_OPENING.search(text) is not None


def documents(opening: Line, text: IO[str], notes: list[str]) -> Iterator[JsonDocument]:
    """`opening` is the line where the JSON begins, and `text` is what follows it."""
    try:
        first = _values(opening.text)
    except ValueError as flaw:
        if not _stops_early(flaw):
            raise _broken(flaw, opening.number) from None
        yield from (JsonDocument(value, None) for value in _whole_text(opening, text))
        return
    later = _later_lines(text, opening.number, notes, noisy=is_stream(opening.text[:HEAD]))
    following = next(later, None)
    yield from (JsonDocument(value, opening.number if following else None) for value in first)
    while following:
        line, following = following, next(later, None)
        try:
            found = _values(line.text)
        except ValueError as error:
            if following is None and not line.text.endswith("\n") and _stops_early(error):
                notes.append(f"line {line.number} is only half written, so the file was read up to there")
                return
            raise _broken(error, line.number) from None
        for value in found:
            yield JsonDocument(value, line.number)


def events(found: Iterable[JsonDocument]) -> Iterator[Any]:
    """The documents as those of one run, which may have only so many."""
    for count, document in enumerate(found, 1):
        limits.check_run_events(count)
        yield document.value


def _whole_text(opening: Line, text: IO[str]) -> list[Any]:
    # The blank lines keep the parser's line numbers true.
    whole = rest_of(text, "\n" * (opening.number - 1) + opening.text)
    try:
        return _values(whole)
    except SourceError:
        raise
    except ValueError as error:
        raise SourceError(f"broken JSON: {error}") from None


def _stops_early(error: ValueError) -> bool:
    return str(error).startswith("EOF")


def _broken(error: ValueError, line: int) -> SourceError:
    if isinstance(error, SourceError):
        return SourceError(f"line {line}: {error}")
    return SourceError(f"broken JSON on line {line}: {str(error).replace('line 1 ', '')}")


def _later_lines(text: IO[str], number: int, notes: list[str], *, noisy: bool) -> Iterator[Line]:
    noise = []
    try:
        for line in lines(text):
            number += 1
            line = line.removeprefix("\ufeff")  # joined files each keep their byte-order mark
            if not line or line.isspace():
                continue
            if noisy and not line.startswith("{"):
                noise.append(number)
            else:
                yield Line(number, line)
    except EOFError:
        notes.append(f"the archive is only half written, so the file was read up to line {number}")
    except UnicodeDecodeError as error:
        if not is_cut_character(error):
            raise
        notes.append(f"line {number + 1} is only half written, so the file was read up to there")
    if noise:
        notes.append(f"passed over the lines that are not JSON: {len(noise)}, from line {noise[0]} on")


def _values(text: str) -> list[Any]:
    """Usually one. Writers that append to a file without a line break, or that indent, put several end to end."""
    try:
        return [parse(text)]
    except ValueError as error:
        if not str(error).startswith("trailing characters"):
            raise
    found, at, decoder = [], 0, json.JSONDecoder()
    while start := _NOT_SPACE.search(text, at):
        try:
            at = decoder.raw_decode(text, start.start())[1]  # jiter cannot say where a value ends
        except json.JSONDecodeError as error:
            # The same fault in jiter's words, with the line and column that it has in the whole text.
            parse(_NOT_LINE_END.sub(" ", text[: start.start()]) + text[start.start() :])
            raise ValueError(error.msg) from None
        found.append(parse(text[start.start() : at]))
    return found


def parse(text: str) -> Any:
    if values.has_too_many(text):
        raise SourceError(f"a JSON document has over {values.MOST_VALUES:,} values, which is the limit")
    try:
        return values.from_json(text)
    except ValueError as error:
        if str(error).startswith("recursion limit"):
            raise SourceError(
                f"JSON is nested over {limits.NESTING} levels deep, which is the recursion limit"
            ) from None
        raise


def has_printed_span(text: str) -> bool:
    return '"trace_id": "0x' in text and _SPAN_OPENING.search(text) is not None


def refuse_javascript_output(text: str) -> None:
    if _JAVASCRIPT.search("\n" + text):
        raise SourceError("JavaScript's console exporter prints objects that are not JSON: export OTLP JSON instead")


def printed_spans(lines: Iterable[Line], notes: list[str]) -> Iterator[dict[str, Any]]:
    """Python's `ConsoleSpanExporter` writes each span at once, and only its last line is a lone closing brace."""
    held: list[str] = []
    start = size = 0
    for number, line in lines:
        if line.rstrip().endswith("{") and not line.startswith(" "):
            if has_printed_span("".join(held[:_SPAN_OPENING_LINES])):
                raise SourceError(f"the span on line {start} is cut short")
            held, start, size = ["{\n"], number, 0
        elif held:
            held.append(line)
            limits.check_span_bytes(size := size + len(line))
            if len(held) == _SPAN_OPENING_LINES and not has_printed_span("".join(held)):
                held = []
            elif len(held) > _SPAN_OPENING_LINES and line.rstrip() == "}":
                try:
                    yield parse("".join(held))
                except ValueError as error:
                    raise SourceError(f"broken JSON in the span that begins on line {start}: {error}") from None
                held = []
    if len(held) >= _SPAN_OPENING_LINES:
        notes.append(f"the span on line {start} is only half written, so the file was read up to there")
