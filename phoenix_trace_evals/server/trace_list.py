"""A few of a project's traces, from Phoenix's list, which reads no further than it must."""

import itertools
from collections.abc import Iterator
from datetime import datetime

from .annotations import Annotations
from .connection import Project

_PAGE, _MOST_PAGES = 100, 20


def trace_ids(
    project: Project, since: datetime, until: datetime, condition: str, count: int, *, newest_first: bool = True
) -> list[str]:
    """`condition` is a Phoenix trace filter, which older servers ignore: the caller must check what comes."""
    return list(itertools.islice(_listed(project, since, until, condition, count, newest_first=newest_first), count))


def scored_trace_ids(
    project: Project, since: datetime, until: datetime, name: str, score: int, count: int
) -> list[str]:
    """The newest whose annotation of that name has that score."""
    size = max(count, _PAGE)
    listed = _listed(project, since, until, f"trace_annotations[{name!r}].score == {score}", size, newest_first=True)
    found: list[str] = []
    for _ in range(_MOST_PAGES):
        page = list(itertools.islice(listed, size))
        rows = Annotations(project).stored("trace", page, include_annotation_names=name).values()
        scored = {row.target_id for row, _ in rows if row.score == score}
        found += [trace_id for trace_id in page if trace_id in scored]
        if len(found) >= count or not page:
            break
    return found[:count]


def _listed(
    project: Project, since: datetime, until: datetime, condition: str, page: int, *, newest_first: bool
) -> Iterator[str]:
    times = {"start_time": since.isoformat(), "end_time": until.isoformat()}
    params = times | {"filter": condition, "limit": page, "order": "desc" if newest_first else "asc"}
    return (trace["trace_id"] for trace in project.phoenix.pages(project.path("traces"), **params))
