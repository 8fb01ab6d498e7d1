"""Runs' outcomes, from an annotation on each trace or on its root span."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from ..errors import PhoenixError
from ..frame import names
from ..model.secrets import quote
from ..sources.outcome_table import outcome_in
from .annotations import Annotations
from .connection import Project
from .scheme import Annotation, Target
from .source import Window
from .span_query import SpanQuery

# A window selects a trace by any of its spans, and its root may have started before.
_LONGEST_RUN = timedelta(days=1)


def annotated_outcomes(project: Project, name: str, window: Window | None = None) -> dict[str, bool]:
    """By trace id, whoever wrote the annotation. With no window, for the whole project."""
    found: dict[str, bool] = {}
    for trace_id, row in _rows(project, name, window):
        passed = outcome_in(row.label)
        passed = outcome_in(row.score) if passed is None else passed
        where = f"the annotation {quote(name)} of the trace {trace_id}"
        if passed is None and (row.label or row.score is not None):
            given = quote(row.label or row.score, 40)
            raise PhoenixError(
                f"{where} is {given!r}: an outcome is a label such as pass or fail, or a score of 1 or 0"
            )
        if passed is not None and found.setdefault(trace_id, passed) != passed:
            raise PhoenixError(f"{where} says both that it passed and that it failed")
    return found


def _rows(project: Project, name: str, window: Window | None) -> Iterator[tuple[str, Annotation]]:
    times: dict[str, Any] = {"start": window.since - _LONGEST_RUN, "end": window.until} if window else {}
    places: list[tuple[Target, str, str]] = [
        ("trace", "trace_annotations", ""),
        ("span", "annotations", " and parent_span is None"),
    ]
    for target, table, among in places:
        condition = f"({table}[{name!r}].label is not None or {table}[{name!r}].score is not None){among}"
        spans = SpanQuery(project).select([names.TRACE_ID], condition, **times)
        key = names.TRACE_ID if target == "trace" else names.SPAN_ID
        trace_of = dict(zip(spans[key].tolist(), spans[names.TRACE_ID].tolist(), strict=True))
        for row, _ in Annotations(project).stored(target, list(trace_of), include_annotation_names=name).values():
            yield trace_of[row.target_id], row
