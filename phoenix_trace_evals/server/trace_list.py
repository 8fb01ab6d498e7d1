"""A few of a project's traces, from Phoenix's list, which reads no further than it must."""

from datetime import datetime

from .connection import Project


def trace_ids(
    project: Project, since: datetime, until: datetime, condition: str, count: int, *, newest_first: bool = True
) -> list[str]:
    """`condition` is a Phoenix trace filter."""
    times = {"start_time": since.isoformat(), "end_time": until.isoformat()}
    params = times | {"filter": condition, "limit": count, "order": "desc" if newest_first else "asc"}
    return [trace["trace_id"] for trace in project.phoenix.data("GET", project.path("traces"), params=params)["data"]]
