"""What a rule returns."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cache
from string import Formatter
from typing import Any, NamedTuple

import pandas as pd

from ..privacy import quote


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    INFO = "info"

    @property
    def rank(self) -> int:
        """0 for the worst."""
        return RANKS[self]


RANKS = {level.value: rank for rank, level in enumerate(Severity)}


class NotChecked(Exception):
    """Raised by a rule that cannot judge what it was given, as when nobody set its budget. Its text is the reason."""


class Hit(NamedTuple):
    trace_id: str
    span_id: str
    message: str
    severity: Severity | None = None  # None for the rule's own
    tool: str = ""
    model: str = ""


@dataclass(slots=True)
class Hits:
    """Findings, and traces that the rule could not decide. Add them with `+`."""

    found: list[Hit] = field(default_factory=list)
    undecided: dict[str, str] = field(default_factory=dict)
    crashed: dict[str, str] = field(default_factory=dict)

    def __add__(self, other: "Hits") -> "Hits":
        return Hits(self.found + other.found, self.undecided | other.undecided, self.crashed | other.crashed)


def hits(rows: pd.DataFrame, message: str, *, severity: Severity | str | None = None, **values: object) -> Hits:
    """A finding on each row's span.

    `message` is a format string over the rows' columns and `values`. Text from a column is put on one line, rid of
    secrets and shortened, with a sign that it was.
    """
    if rows.empty:
        return Hits()
    level = Severity(severity) if severity else None
    used = [name for name in _fields(message) if name not in values]
    blank = [""] * len(rows)
    places = [rows[name].tolist() if name in rows else blank for name in ("trace_id", "span_id", "tool", "model")]
    found = []
    for trace_id, span_id, tool, model, *cells in zip(*places, *(rows[name].tolist() for name in used), strict=True):
        for name, cell in zip(used, cells, strict=True):
            values[name] = cell if isinstance(cell, int | float) else quote(cell)
        found.append(Hit(trace_id, span_id, message.format_map(values), level, tool, model))
    return Hits(found)


def undecided(rows: pd.DataFrame | Iterable[Any], reason: str) -> Hits:
    """The traces of these rows or records are "not checked", unless the rule has a finding in them."""
    trace_ids = rows["trace_id"].unique() if isinstance(rows, pd.DataFrame) else (one.trace_id for one in rows)
    return Hits(undecided=dict.fromkeys(trace_ids, reason))


@cache
def _fields(message: str) -> list[str]:
    return list(dict.fromkeys(name for _, name, _, _ in Formatter().parse(message) if name))
