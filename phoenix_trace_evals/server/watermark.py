"""How far each job has got in a project, so that its next run leaves no gap.

A job is a filter, a sample and the fingerprints of its rules and judge. Its watermark says that it has dealt with
every trace before `since`, as the project stood when its newest span was the one at `position`. So a run starts from
`since`, or from the earliest span that has arrived after `position`. Whenever a job has no watermark that holds, it
looks at the last 14 days, which costs time and nothing else.
"""

import itertools
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec
import pandas as pd

from ..engine.verdict import VERDICT
from ..spans.times import Moment, moment
from .charts import BACKFILL
from .connection import Project, unless_refused
from .schema import FORMAT, IDENTIFIER
from .source import Window

# Each run looks again at the day before the last one, for what changes with no new span, such as a deleted verdict.
LOOK_BACK = timedelta(hours=24)

_WORTH_SAVING = timedelta(hours=1)
_PAGE = 1000
_SPANS_AFTER = """query($id: ID!, $first: Int!, $after: String, $range: TimeRange) { node(id: $id) { ... on Project {
    spans(first: $first, after: $after, timeRange: $range) { edges { node { id startTime context { traceId } } } }
} } }"""


class Position(NamedTuple):
    """A span's row in Phoenix, which numbers spans as they arrive, whenever they began. Row 0 is before any."""

    row: int = 0
    trace_id: str = ""


class Watermark(msgspec.Struct, frozen=True):
    since: datetime
    position: Position


class _Record(msgspec.Struct):
    about: str = "Where trace-evals annotate resumes. Not for annotating, and safe to delete."
    format: int = FORMAT
    jobs: dict[str, Watermark] = {}


class Resumption:
    """The window of one job's run, and the watermark that it may leave."""

    def __init__(
        self, project: Project, job: str | None, since: Moment | None, until: Moment | None, where: str | None
    ) -> None:
        """A `job` of None keeps no watermark."""
        self._project, self._job = project, job
        now = datetime.now(UTC)
        self.position = newest_position(project)  # before any listing, so that no span falls between the two
        self._seen = _load(project)[1]
        start, end = self._first_due(now), now if until is None else moment(until, now)
        default = min(start or end, min(end, now) - LOOK_BACK)
        self.window = Window.of(default if since is None else moment(since, now), end, where)
        self._start = start or self.window.since
        self._limit = datetime.max.replace(tzinfo=UTC)
        self.has_arrivals = job in self._seen and self._seen[job].position != self.position

    def save(
        self, until: datetime, position: Position, unfinished: Iterable[datetime], written: Iterable[datetime]
    ) -> None:
        """Call it once everything up to that time and position is dealt with. A run that skipped traces saves nothing.

        `unfinished` are the starts of the traces that the next run must see again, and `written` of those just done.
        """
        if self._job is None or self.window.since > self._start:
            return
        now = datetime.now(UTC)
        config_id, stored = _load(self._project)
        jobs = dict(stored)
        old = jobs.get(self._job)
        if old and (seen := self._seen.get(self._job)) and old.since < seen.since:  # another job has sent this one back
            self._limit = min(self._limit, old.since)
        since = pd.Timestamp(
            min(max(self._start, until - LOOK_BACK), now - LOOK_BACK, self._limit, *unfinished)
        ).to_pydatetime()
        if not (old and old.position == position and timedelta(0) <= since - old.since < _WORTH_SAVING):
            jobs[self._job] = Watermark(since, position)
        # Another run ended during this one, which may have overwritten its verdicts. Both must look at those again.
        if others := [job for job in stored if _has_advanced(stored[job], self._seen.get(job))]:
            earliest = min(written, default=now)
            for job in (self._job, *others):
                jobs[job] = Watermark(min(jobs[job].since, earliest), jobs[job].position)
        self._seen = {job: one for job, one in jobs.items() if one.since > now - BACKFILL}
        if self._seen != stored:
            _store(self._project, config_id, self._seen)

    def _first_due(self, now: datetime) -> datetime | None:
        """No trace that began before then needs this job. None on a project's first run."""
        own = self._seen.get(self._job or "")
        if own and own.position == self.position:
            return own.since
        if own and _is_still_there(self._project, own.position):
            return _earliest_arrival(self._project, own.position, now - BACKFILL, own.since)
        path, ours = self._project.path("trace_annotations"), {"identifier": IDENTIFIER}
        if verdict := next(self._project.phoenix.pages(path, **ours, include_annotation_names=VERDICT, limit=1), None):
            return min(now - BACKFILL, datetime.fromisoformat(verdict["created_at"]) - LOOK_BACK)
        return now - BACKFILL if self._seen else None


def _has_advanced(now: Watermark, before: Watermark | None) -> bool:
    return before is None or now.position != before.position or now.since > before.since


def send_back(project: Project, job: str | None, start: datetime) -> None:
    """Before a job overwrites results of other code or options. The others may need theirs again, as after a revert."""
    config_id, stored = _load(project)
    since = max(pd.Timestamp(start).to_pydatetime(), datetime.now(UTC) - BACKFILL)
    jobs = {key: one if key == job else Watermark(min(one.since, since), one.position) for key, one in stored.items()}
    if jobs != stored:
        _store(project, config_id, jobs)


def forget_watermarks(project: Project) -> None:
    if config_id := _load(project)[0]:
        project.phoenix.request("DELETE", _config_path(config_id))


def newest_position(project: Project) -> Position:
    spans = project.phoenix.data("GET", project.path("spans"), params={"limit": 1})["data"]
    return _position(spans[0]["id"], spans[0]["context"]["trace_id"]) if spans else Position()


def _is_still_there(project: Project, position: Position) -> bool:
    """When the newest spans are deleted, SQLite gives their numbers out again, so what follows one is not all."""
    return not position.row or next(arrivals(project, position.row - 1, page=1), (None,))[0] == position


def arrivals(
    project: Project, after: int, within: tuple[datetime, datetime] | None = None, page: int = 0
) -> Iterator[tuple[Position, datetime]]:
    """The spans after that row, in the order that they arrived, each with its start. It costs only what it gives."""
    size, times = page or _PAGE, within and dict(zip(("start", "end"), map(datetime.isoformat, within), strict=True))
    while True:
        cursor = b64encode(str(after).encode()).decode()
        reply = project.phoenix.graphql(_SPANS_AFTER, id=project.id, first=size, after=cursor, range=times)
        spans = [edge["node"] for edge in reply["node"]["spans"]["edges"]]
        for span in spans:
            position = _position(span["id"], span["context"]["traceId"])
            after = position.row
            yield position, datetime.fromisoformat(span["startTime"])
        if len(spans) < size:
            return


class Growth:
    """Tells which traces have gained a span since it was made, at a cost that follows those spans."""

    def __init__(self, project: Project) -> None:
        self._project, self._row = project, newest_position(project).row
        self._trace_ids: set[str] = set()

    def among(self, trace_ids: Iterable[str]) -> set[str]:
        for position, _ in arrivals(self._project, self._row):
            self._row = position.row
            self._trace_ids.add(position.trace_id)
        return self._trace_ids.intersection(trace_ids)


def _earliest_arrival(project: Project, position: Position, since: datetime, until: datetime) -> datetime:
    """The earliest start in that time of a span that arrived after the position, or else `until`."""
    after = position.row
    while since < until and (late := list(itertools.islice(arrivals(project, after, (since, until)), _PAGE))):
        after, until = late[-1][0].row, min(start for _, start in late)
    return until


def _position(global_id: str, trace_id: str) -> Position:
    return Position(int(b64decode(global_id).partition(b":")[2]), trace_id)


# Phoenix has no place for a tool's own state. An annotation config that is linked to no project is on no trace and in
# no chart, and any member's key can write it.


def _config_name(project: Project) -> str:
    return f"trace_evals_watermarks_{project.id.rstrip('=')}"


def _config_path(name_or_id: str) -> str:
    return f"v1/annotation_configs/{quote(name_or_id, safe='')}"


def _load(project: Project) -> tuple[str | None, dict[str, Watermark]]:
    """The config's id, and the watermarks in it. One that was edited by hand, or by a later release, has none."""
    config: dict[str, Any] = {}
    with unless_refused(404):
        config = project.phoenix.data("GET", _config_path(_config_name(project)))["data"]
    with suppress(msgspec.DecodeError):
        record = msgspec.json.decode(config.get("description") or "", type=_Record)
        if record.format == FORMAT and all(one.since.tzinfo for one in record.jobs.values()):
            return config["id"], record.jobs
    return config.get("id"), {}


def _store(project: Project, config_id: str | None, jobs: dict[str, Watermark]) -> None:
    description = msgspec.json.encode(_Record(jobs=jobs)).decode()
    config = {"name": _config_name(project), "type": "FREEFORM", "description": description}
    method, path = ("PUT", _config_path(config_id)) if config_id else ("POST", "v1/annotation_configs")
    with unless_refused(404, 409):  # another run has just deleted or made it. The next run starts earlier
        project.phoenix.request(method, path, json=config)
