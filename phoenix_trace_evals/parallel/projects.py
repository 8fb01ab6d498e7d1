"""A Phoenix project's traces, which the workers fetch themselves."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import httpx

from ..engine.plan import Plan
from ..engine.report import Report
from ..server.connection import Phoenix, Project
from ..server.source import PhoenixSource, Window, census
from .workers import Workers, report_to_send

_SPANS_A_TASK = 8_000
# Phoenix answers one query at a time, and stores no spans meanwhile. More readers would only queue up.
_MOST_TASKS = 6


@dataclass(frozen=True, repr=False)
class _Fetch:
    http: dict[str, Any]  # with the key
    name: str
    id: str
    sizes: dict[str, int]
    outline_all: bool


def reports_of_traces(
    workers: Workers, project: Project, batches: Iterable[Mapping[str, int]], *, outline_all: bool
) -> Iterator[Report]:
    """Fetch and evaluate traces, given by id with their span counts. A batch gives one or more reports, in order.

    `batches` is drawn in the caller's thread, and only a few tasks ahead of the reports that it has taken.
    """
    client = project.phoenix._http
    http = {"base_url": str(client.base_url), "headers": client.headers.raw, "auth": client.auth}
    fetches = (_Fetch(http, project.name, project.id, task, outline_all) for one in batches for task in _tasks(one))
    for reports in workers.map(_evaluate, fetches, min(workers.count + 1, _MOST_TASKS)):
        yield from map(workers.received, reports)


def evaluating_on(workers: Workers) -> Callable[[PhoenixSource, Plan, Iterable[dict[str, int]]], Iterator[Report]]:
    """The step of `annotate` that reads and evaluates. The workers must have been given the same plan."""
    return lambda source, plan, batches: reports_of_traces(workers, source.project, batches, outline_all=True)


def reports_of_window(workers: Workers, source: PhoenixSource) -> Iterator[Report]:
    """Traces that are still running are left out, with a note."""
    source.notes = []
    running = 0

    def ready() -> Iterator[dict[str, int]]:
        nonlocal running
        for sizes in source.slices():
            traces = census(source.query, sizes)
            running += sum(not trace.ready for trace in traces.values())
            yield {key: traces[key].spans for key in sizes if key in traces and traces[key].ready}

    yield from reports_of_traces(workers, source.project, ready(), outline_all=False)
    source.note_running(running)


def _tasks(sizes: Mapping[str, int]) -> Iterator[dict[str, int]]:
    task: dict[str, int] = {}
    spans = 0
    for trace_id, size in sizes.items():
        task[trace_id] = size
        if (spans := spans + size) >= _SPANS_A_TASK:
            yield task
            task, spans = {}, 0
    if task:
        yield task


def _evaluate(plan: Plan, fetch: _Fetch) -> list[Report]:
    # Phoenix's own client would import its whole server, where that is installed.
    with httpx.Client(**fetch.http) as http:
        project = Project(Phoenix(SimpleNamespace(_client=http)), fetch.name, fetch.id)
        project.phoenix._has_answered = True  # the client, so a restart is worth waiting for
        batches = PhoenixSource(project, Window.of("1h")).read(fetch.sizes, plan.attributes)  # by id, in any window
        return [report_to_send(plan, spans, outline_all=fetch.outline_all) for spans in batches]
