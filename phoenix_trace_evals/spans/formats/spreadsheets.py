"""Phoenix's span dataframe as CSV, also after a spreadsheet has saved it."""

import csv
import io
import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any

from openinference.semconv.trace import SpanAttributes

from ...conventions.chat import MASKED
from ...errors import SourceError
from ...patterns import regex
from ...values import structured
from .. import limits, names
from ..rows import Piece
from ..text import HEAD, Line
from . import exports

_SEPARATORS = ",;\t|"
_EXCEL_CELL = 32_767
# What "CSV" means to Excel in western Europe and the Americas, Russia, China, Japan, Korea and Taiwan.
_CODE_PAGES = ["cp1252", "cp1251", "gb18030", "cp932", "cp949", "big5"]

_COUNTS = names.PREFIX + SpanAttributes.LLM_TOKEN_COUNT_TOTAL.rpartition(".")[0]
_COSTS = names.PREFIX + SpanAttributes.LLM_COST_TOTAL.rpartition(".")[0]
_FREE_TEXT = {names.PREFIX + SpanAttributes.INPUT_VALUE, names.PREFIX + SpanAttributes.OUTPUT_VALUE}
# What R, databases and spreadsheets write in place of an empty cell.
_BLANKS = {"NA", "<NA>", "#N/A", "NaN", "nan", "NULL", "\\N"}
_GROUPED = regex(r"[1-9]\d{0,2}(?:[,.'\s]\d{3})+")
_NUMBER = regex(r"[$€£]?\s?(-?[\d.,'\s]{1,30}(?:[eE][+-]?\d{1,3})?)\s?[$€£]?")


def is_header(line: str) -> bool:
    return not line.lstrip().startswith(("{", "[")) and "span_id" in _folded(line) and "trace_id" in _folded(line)


def legacy_encoding(stream: "io.BufferedReader[Any]", notes: list[str]) -> str | None:
    """The code page of a CSV that is not Unicode. None for any other file."""
    if not (stream.seekable() and is_header(stream.peek(HEAD)[:HEAD].decode("latin-1"))):
        return None
    blocks = iter(lambda: stream.read(limits.MB) + stream.readline(limits.MB), b"")
    foreign = next(filter(_is_not_utf8, blocks), None)
    stream.seek(0)
    if foreign is None:
        return None
    import chardet

    encoding = chardet.detect(foreign, max_bytes=len(foreign), include_encodings=_CODE_PAGES)["encoding"]
    notes.append(f"it is not UTF-8, and was read as {encoding}. If its text looks wrong, save it as UTF-8")
    return encoding


def read(header: Line, lines: Iterable[str], notes: list[str]) -> Iterator[Piece]:
    table = _table(header, lines)
    heading = next(table)[1]
    labels = [_label(label) for label in heading]
    numeric = [label for label in labels if label.startswith((_COUNTS, _COSTS))]

    def rows() -> Iterator[dict[str, Any]]:
        cut, unreadable = [], []
        for line, cells in table:
            if not any(cell.strip() for cell in cells) or cells == heading:  # joined files repeat their header
                continue
            if any(cells[len(labels) :]) or len(cells) < len(labels):
                raise SourceError(f"line {line} has {len(cells)} fields, and the header {len(labels)}")
            row = _without_blanks({label: cell for label, cell in zip(labels, cells, strict=False) if cell and label})
            for label in row.keys() & numeric:
                row[label] = _number(row[label], is_count=label.startswith(_COUNTS))
            if max(map(len, cells)) > _EXCEL_CELL // 2:
                for label in [label for label, cell in row.items() if _is_cut(cell)]:
                    row[label] = MASKED
                    cut.append(line)
            for label in [label for label, cell in row.items() if label not in _FREE_TEXT and _is_unreadable(cell)]:
                row[label] = MASKED
                unreadable.append(line)
            yield row
        if cut:
            notes.append(
                f"cells that a spreadsheet cut at {_EXCEL_CELL:,} characters were not checked: {len(cut)}, "
                f"from line {cut[0]} on"
            )
        if unreadable:
            notes.append(
                "cells with lists that NumPy printed, or that are too long to parse, were not checked: "
                f"{len(unreadable)}, from line {unreadable[0]} on. Export Parquet or JSON Lines instead"
            )

    return exports.from_records(rows())


def _without_blanks(row: dict[str, str]) -> dict[str, str]:
    """A tool may really return `NaN`, so such a word is a blank only if the row has it in another column too."""
    blanks = _BLANKS.intersection(cell for label, cell in row.items() if label not in _FREE_TEXT)
    return {label: cell for label, cell in row.items() if cell not in blanks} if blanks else row


def _table(header: Line, lines: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
    """The cells of each row, with the line on which it ends. Quotes let a row run on over any number of lines."""
    size, ended = 0, header.number - 1

    def measured(line: str) -> str:
        nonlocal size
        size += len(line)
        if size > limits.CSV_ROW_BYTES:
            raise SourceError(
                f"the row on line {ended + 1} is over {limits.CSV_ROW_BYTES // limits.MB} MB, which is the limit"
            )
        return line.removeprefix("\ufeff")  # joined files each keep their byte-order mark

    csv.field_size_limit(limits.CSV_ROW_BYTES)
    separator = max(_SEPARATORS, key=header.text.count)
    text = map(measured, itertools.chain([header.text], lines))
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
    for cells in reader:
        size, ended = 0, reader.line_num + header.number - 1
        yield ended, cells


def _folded(text: str) -> str:
    return text.lower().replace(" ", "_")


def _label(label: str) -> str:
    """An attribute's own key may have capitals that matter."""
    label = label.strip()
    return label if label.startswith(names.PREFIX) else _folded(label)


def _is_not_utf8(content: bytes) -> bool:
    """Most of what is not ASCII does not decode. A few such bytes are damage, which the reader reports."""
    text = content.decode(errors="replace")
    undecoded = text.count("\ufffd") - content.count("\ufffd".encode())
    return undecoded > 0 and 2 * undecoded > len(text) - len(text.encode("ascii", "ignore"))


def _is_cut(cell: str) -> bool:
    """Excel counts in UTF-16."""
    return len(cell) <= _EXCEL_CELL and len(cell.encode("utf-16-le")) == 2 * _EXCEL_CELL


def _is_unreadable(cell: str) -> bool:
    """pandas reads Parquet's lists as arrays, and prints those with line breaks for commas. Parsing all is slow."""
    if not cell.startswith(("[{'", "{'")):
        return False
    is_doubtful = "\n" in cell or "dtype=object" in cell or len(cell) > limits.MB
    return is_doubtful and isinstance(structured(cell), str)


def _number(cell: str, *, is_count: bool) -> str:
    """A count of tokens is whole and a call's cost is small, so `1,234` is ambiguous in neither."""
    found = _NUMBER.fullmatch(unicodedata.normalize("NFKC", cell.strip()[:80]))
    if found is None:
        return cell
    digits = found[1].strip()
    if is_count and _GROUPED.fullmatch(digits):
        return re.sub(r"\D", "", digits)
    whole, point, fraction = digits.replace(",", ".").rpartition(".")
    return re.sub(r"[.'\s]", "", whole) + point + fraction
