"""Which runs passed, from a file of CSV, JSON, JSON Lines or SWE-bench's results."""

import csv
import io
import json
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, Literal

import msgspec

from ..errors import ConfigError, SourceError
from ..patterns import regex
from ..privacy import digest_in, quote
from ..spans.text import as_source_errors, as_text_stream, open_bytes, rest_of
from ..values import as_text
from .targets import plain

Kind = Literal["trace", "file", "task", "any"]
_Entry = tuple[Kind, Any, Any]  # what the key names, the key, and the outcome as it was written

_PASSED = "true t yes y pass passed resolved success succeeded successful correct ok ✓ ✔ ✅ 是 通过 成功 wahr vrai"
_FAILED = "false f no n fail failed unresolved failure incorrect error ✗ ✘ ❌ 否 未通过 不通过 失败 falsch faux"
_WORDS = {
    **dict.fromkeys([*_PASSED.split(), "verdadero", "good"], True),
    **dict.fromkeys([*_FAILED.split(), "falso", "bad", "not resolved", "not passed"], False),
}
_ZERO_OR_ONE = regex(r"([01])(?:[.,]0+)?")
_NOT_SPACE = regex(r"\S")
_ROUNDED_ID = regex(r"[0-9]([.,][0-9]+)?[eE]\+[0-9]+")
_ROWS_BEFORE_HEADER = 20
_BLANK = {"", "-", "n/a", "#n/a", "na", "nan", "null", "none", "unknown", "pending"}
# Both in order of preference.
_OUTCOME_COLUMNS = ("passed", "resolved", "isresolved", "pass", "success", "correct", "outcome", "reward", "result")
_VAGUE_COLUMNS = ("status", "score", "label")
_KEY_COLUMNS: dict[str, Kind] = {
    **dict.fromkeys(("traceid", "contexttraceid", "trace"), "trace"),
    **dict.fromkeys(("file", "filename", "path", "filepath", "source", "trialname"), "file"),
    **dict.fromkeys(("runid", "run"), "any"),
    **dict.fromkeys(("taskid", "instanceid", "task", "taskname", "instance"), "task"),
    **dict.fromkeys(("id", "name", "key"), "any"),
}
_SWE_BENCH_FAILED = ("unresolved_ids", "unresolved", "empty_patch_ids", "error_ids", "no_generation", "no_logs")


class OutcomeTable(msgspec.Struct, dict=True):
    known: dict[Kind, dict[str, bool]] = {}
    only_passes: bool = False  # SWE-bench's leaderboard lists the resolved tasks, and the rest are not

    def of(self, trace_id: str, source: str, task: str) -> bool | None:
        """By the most specific key that the table has."""
        if not self.known:
            return None
        files, folders = _names_of(source)
        task = self._by_digest.get(digest_in(task), task) if " #" in task else task
        # A file that is named for its task stands in for a task id, but `3.json` may as well be the third run.
        stems = [name for name in (*files, *folders) if not name.isdecimal()]
        tries: list[tuple[Kind, list[str]]] = [
            ("trace", [trace_id.lower()]),
            ("file", [*files, *folders]),
            ("any", [trace_id, *(name for name in files if not name.isdecimal()), task, *files, *stems]),
            ("task", [task, *stems]),
        ]
        found = (self.known[kind].get(key) for kind, keys in tries if kind in self.known for key in keys)
        return next((passed for passed in found if passed is not None), None)

    @cached_property
    def _by_digest(self) -> dict[str, str]:
        """A task's name is redacted and shortened, and the table's keys need not be."""
        return {digest_in(key): key for keys in self.known.values() for key in keys}


def outcome_in(value: object) -> bool | None:
    text = as_text(value).strip().lower().removesuffix("\ufe0f")
    return number[1] == "1" if (number := _ZERO_OR_ONE.fullmatch(text)) else _WORDS.get(text)


def key_text(key: object) -> str:
    """A column of whole numbers with a gap in it comes as floats."""
    return as_text(int(key) if isinstance(key, float) and key.is_integer() else key)


def _names_of(source: str) -> tuple[list[str], list[str]]:
    """The ways to name a file, the longest first, and its folders, the nearest first."""
    if not source:
        return [], []
    path = PurePosixPath(Path(source).absolute().as_posix())
    folders = [str(PurePosixPath(*path.parts[at:-1])) + "/" for at in range(1, len(path.parts) - 1)]
    pieces = path.name.split(".")
    names = [".".join(pieces[:count]) for count in range(len(pieces), 0, -1)]
    whole = [str(path), source, *(folder + name for folder in (*folders, "") for name in names)]
    return whole, list(path.parts[-2:0:-1])[:2]


def read_outcomes(path: Path, column: str | None = None) -> OutcomeTable:
    """`column` names the outcomes, where their name is not a usual one."""
    table = OutcomeTable()
    try:
        with as_source_errors(), open_bytes(path) as stream:
            text = rest_of(as_text_stream(stream)).strip()
            is_json = text.startswith(("{", "["))
            for entry in _in_json(text, column, table) if is_json else _in_csv(text, column):
                _add(table, *entry)
        if not table.known and not table.only_passes:
            raise SourceError("it holds no outcome")
    except SourceError as error:
        raise ConfigError(f"{path}: {error}") from None
    return table


def _add(table: OutcomeTable, kind: Kind, given: Any, value: Any) -> None:
    if as_text(value).strip().lower() in _BLANK:
        return
    key, passed = key_text(given).strip(), outcome_in(value)
    if not key:
        raise SourceError(f"the outcome {quote(as_text(value), 40)!r} has no trace id, file name or task id beside it")
    if passed is None:
        raise SourceError(
            f"the outcome of {quote(key, 80)} is {quote(as_text(value), 40)!r}: write true or false, or 1 or 0"
        )
    if _ROUNDED_ID.fullmatch(key):
        raise SourceError(
            f"it has the id {quote(key, 40)!r}: a spreadsheet has turned ids into numbers and lost their digits. "
            "Format that column as text, and fill it in again"
        )
    if kind == "trace":
        key = key.lower()
    elif kind == "file":
        key = str(PurePosixPath(key.replace("\\", "/")))
    if table.known.setdefault(kind, {}).setdefault(key, passed) != passed:
        raise SourceError(
            f"{quote(key, 80)} both passed and failed. For repeated runs, give a trace_id or a file for each"
        )


def _in_json(text: str, column: str | None, table: OutcomeTable) -> Iterator[_Entry]:
    for document in _documents(text):
        if isinstance(document, list):
            yield from _in_records(document, column)
        elif not isinstance(document, dict):
            raise SourceError("a line is neither an object nor a list")
        elif isinstance(resolved := document.get("resolved_ids", document.get("resolved")), list):
            failed = {name: document[name] for name in _SWE_BENCH_FAILED if isinstance(document.get(name), list)}
            table.only_passes = not failed.keys() & _SWE_BENCH_FAILED[:2]
            yield from (("task", task, True) for task in resolved)
            yield from (("task", task, False) for tasks in failed.values() for task in tasks)
        elif _outcome_column(document, column) and _key_columns(document):
            yield from _in_records([document], column)
        elif len(lists := [one for one in document.values() if isinstance(one, list) and one]) == 1:
            yield from _in_records(lists[0], column)
        else:
            for key, value in document.items():
                inner = isinstance(value, dict) and _outcome_column(value, column)
                yield "any", key, value[inner] if inner else value


def _documents(text: str) -> Iterator[Any]:
    """The standard parser, since it alone shows a key that is given twice."""
    decoder, at = json.JSONDecoder(object_pairs_hook=_without_conflicts), 0
    while start := _NOT_SPACE.search(text, at):
        try:
            document, at = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            raise SourceError(f"broken JSON: {error}") from None
        yield document


def _without_conflicts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if (first := found.setdefault(key, value)) is not value and first != value:
            raise SourceError(f"{quote(key, 80)} is given twice, with different values")
    return found


def _in_records(records: Iterable[Any], column: str | None) -> Iterator[_Entry]:
    layouts: dict[tuple[str, ...], tuple[str | None, list[tuple[str, Kind]]]] = {}
    for record in records:
        if not isinstance(record, dict):
            raise SourceError(f"{quote(as_text(record), 40)!r} is not an object with a key and an outcome")
        if (names := tuple(record)) not in layouts:
            layouts[names] = _outcome_column(record, column), _key_columns(record)
        outcome, keys = layouts[names]
        if outcome is None or not keys:
            raise SourceError(_lacks_columns(names, column))
        name, kind = next((key for key in keys if as_text(record[key[0]]).strip()), keys[0])
        yield kind, record[name], record[outcome]


def _in_csv(text: str, column: str | None) -> Iterator[_Entry]:
    """The header is the first row that names an outcome, with whichever separator makes it do so."""
    if not text:
        return iter(())
    tables = [_rows(text, separator) for separator in ",;\t|"]
    for rows in tables:
        if (at := _header_place(rows, column)) is not None:
            return _in_records(_records(rows[at], rows[at + 1 :], column), column)
    for rows in tables:
        if column is None and rows and all(len(row) == 2 for row in rows):
            return _in_pairs(rows)
    widest: list[str] = max((rows[0] for rows in tables if rows), key=len, default=[])
    raise SourceError(_lacks_columns(widest, column))


def _rows(text: str, separator: str) -> list[list[str]]:
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    return [[cell.strip() for cell in row] for row in rows if "".join(row).strip() and not _is_comment(row)]


def _is_comment(row: list[str]) -> bool:
    """`#17` may be a task's id, and `#` the heading of the rows' numbers."""
    return row[0].startswith("# " if len(row) > 1 else "#")


def _header_place(rows: list[list[str]], column: str | None) -> int | None:
    for at, row in enumerate(rows[:_ROWS_BEFORE_HEADER]):
        outcome = _outcome_column(row, column) if len(row) > 1 else None
        # In `run-1,passed`, that word is a value.
        if outcome and (_key_columns(row) or (at == 0 and outcome_in(outcome) is None)):
            return at
    return None


def _records(header: list[str], body: list[list[str]], column: str | None) -> Iterator[dict[str, str]]:
    """If no column is named as a key, the first is one. Files that were joined repeat their header."""
    outcome = _outcome_column(header, column) or ""
    if header.count(outcome) > 1:
        raise SourceError(f"two columns are named {outcome}")
    labels = header if _key_columns(header) or header[0] == outcome else ["key", *header[1:]]
    return (dict(zip(labels, row + [""] * len(labels), strict=False)) for row in body if row != header)


def _in_pairs(rows: list[list[str]]) -> Iterator[_Entry]:
    """Two columns are a key and its outcome, whatever they are called."""
    named = _key_columns(rows[0][:1])
    has_header = bool(named) or outcome_in(rows[0][1]) is None
    return ((named[0][1] if named else "any", key, value) for key, value in rows[has_header:])


def _outcome_column(names: Iterable[str], column: str | None) -> str | None:
    spelled = {plain(name): name for name in names}
    wanted = [plain(column)] if column else (*_OUTCOME_COLUMNS, *_VAGUE_COLUMNS)
    return next((spelled[name] for name in wanted if name in spelled), None)


def _key_columns(names: Iterable[str]) -> list[tuple[str, Kind]]:
    spelled = {plain(name): name for name in names}
    return [(spelled[name], kind) for name, kind in _KEY_COLUMNS.items() if name in spelled]


def _lacks_columns(names: Iterable[str], column: str | None) -> str:
    outcome = column or "passed (or set tasks.column)"
    return f"it needs one of trace_id, file or task_id, and {outcome}, but has: {', '.join(names)[:200]}"
