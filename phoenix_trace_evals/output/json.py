"""A report as one JSON document."""

import os
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from itertools import chain, compress, pairwise
from typing import Any

import msgspec
import pandas as pd

from ..engine.gate import Gate
from ..engine.report import Report
from ..values import printable

_ROWS_AT_A_TIME = 5000


def report_json(report: Report, extra: Mapping[str, Any] | None = None, gate: Gate | None = None) -> str:
    return "\n".join(json_lines(report, extra, gate))


def json_lines(report: Report, extra: Mapping[str, Any] | None = None, gate: Gate | None = None) -> Iterator[str]:
    """Each trace and each finding is a line, which is made when it is asked for."""
    rest = {
        "rules": [rule | {"reasons": report.reasons[rule["rule"]]} for rule in records(report.rules)],
        "suppressed": records(report.suppressed),
        "errors": list(map(printable, report.troubles)),
        "notes": list(map(printable, report.notes)),
        **({} if gate is None else {"gate": gate.document()}),
        **(extra or {}),
    }
    yield "{"
    yield from table_lines("traces", _traces(report))
    yield from table_lines("findings", map(msgspec.structs.asdict, report.ordered_findings))
    yield dumps(rest).removeprefix("{\n")


def _traces(report: Report) -> Iterator[dict[str, Any]]:
    names = report.rules.rule.tolist()
    for start in range(0, len(report.traces), _ROWS_AT_A_TIME):
        rows = slice(start, start + _ROWS_AT_A_TIME)
        traces = records(report.traces.iloc[rows], whole_numbers=("tokens", "line"))
        for trace, skipped in zip(traces, (~report.is_checked[rows]).tolist(), strict=True):
            yield trace | {"not_checked": list(compress(names, skipped))}


def table_lines(name: str, rows: Iterable[dict[str, Any]]) -> Iterator[str]:
    """A member of an object, which others must follow."""
    yield f' "{name}": ['
    for row, following in pairwise(chain(rows, [None])):
        yield f"  {msgspec.json.format(msgspec.json.encode(row), indent=0).decode()}{'' if following is None else ','}"
    yield " ],"


def dumps(document: Any) -> str:
    """A dataframe in it is written as its rows."""
    return msgspec.json.format(msgspec.json.encode(document, enc_hook=_encoded), indent=1).decode()


def _encoded(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        return records(value)
    if isinstance(value, datetime):
        return None if pd.isna(value) else value.isoformat()
    return os.fspath(value)


def records(frame: pd.DataFrame, whole_numbers: tuple[str, ...] = ()) -> list[dict[str, Any]]:
    columns = {name: frame[name].tolist() for name in frame.columns}
    for name in whole_numbers:
        columns[name] = [None if pd.isna(value) else int(value) for value in columns[name]]
    if "start" in columns:
        columns["start"] = [None if pd.isna(time) else time.isoformat() for time in columns["start"]]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
