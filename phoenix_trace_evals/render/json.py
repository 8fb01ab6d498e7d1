"""A report as one JSON document."""

from collections import Counter
from collections.abc import Mapping
from itertools import compress
from typing import Any

import msgspec
import pandas as pd

from ..engine.gate import Gate
from ..engine.report import Report
from ..engine.verdict import CLEAN, HIT


def report_json(report: Report, extra: Mapping[str, Any] | None = None, gate: Gate | None = None) -> str:
    names = report.rules.rule.tolist()
    skipped = (report.outcomes != HIT) & (report.outcomes != CLEAN)
    reasons = {name: Counter(report.outcomes[skipped[:, at], at].tolist()) for at, name in enumerate(names)}
    traces = records(report.traces, whole_numbers=("tokens", "line"))
    for trace, row in zip(traces, skipped, strict=True):
        trace["not_checked"] = list(compress(names, row.tolist()))
    document: dict[str, Any] = {
        "traces": traces,
        "findings": records(report.findings),
        "rules": [rule | {"reasons": dict(reasons[rule["rule"]])} for rule in records(report.rules)],
        "suppressed": records(report.suppressed),
        "errors": report.troubles,
        "notes": report.notes,
    }
    if gate is not None:
        document["gate"] = gate.document()
    return dumps(document | dict(extra or {}))


def dumps(document: Any) -> str:
    return msgspec.json.format(msgspec.json.encode(document), indent=1).decode()


def records(frame: pd.DataFrame, whole_numbers: tuple[str, ...] = ()) -> list[dict[str, Any]]:
    columns = {name: frame[name].tolist() for name in frame.columns}
    for name in whole_numbers:
        columns[name] = [None if pd.isna(value) else int(value) for value in columns[name]]
    if "start" in columns:
        columns["start"] = [None if pd.isna(time) else time.isoformat() for time in columns["start"]]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
