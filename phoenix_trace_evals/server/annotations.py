"""This tool's annotation rows in a project: reading, writing and deleting them."""

import itertools
import threading
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, KeysView, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

from ..engine.verdict import VERDICT
from ..errors import PhoenixError
from ..spans import names
from ..spans.bulk import chunks
from .connection import Project, Refused, unless_refused
from .schema import IDENTIFIER, Annotation, Target, finding_identifier
from .span_query import SpanQuery, among, trace_of

Key = tuple[str, str, str]
Stored = tuple[Annotation, str]  # a row, and its id in Phoenix

# An annotation is made after its spans began, but by Phoenix's clock and not the agent's.
CLOCK_SKEW = timedelta(days=1)

_PAGE = 10_000
# Phoenix queues writes with no back-pressure, and a long queue blocks span ingest.
_ROWS_IN_FLIGHT = 1_000
_QUEUED_REQUESTS = 2
# Phoenix stores this many at once in less time than it takes to queue them and read them back.
_FEW_ROWS = 40
_STORE_WITHIN = 120
_SLOW_POLL = 0.3
_DELETES_AT_ONCE = 500
_FEW_SPANS = 1_000
_PAGE_OF_OLD, _PAGE_OF_NEW = 5_000, 500
_SESSION = "query($id: String!) { getProjectSessionById(sessionId: $id) { id } }"
_DELETE_ON_SESSION = "mutation($ids: ID!) { deleteProjectSessionAnnotation(id: $ids) { __typename } }"


class Revision(NamedTuple):
    """What the rules, or the judge, now say of one trace, and what they said before."""

    verdict: Annotation
    rows: Sequence[Annotation]  # all the others
    old_verdict: Annotation | None
    stored: Sequence[Stored]  # the rows that `rows` replace
    void: dict[str, Any]  # metadata for the old verdict, with which the next run does this trace again


class NotAuthor(PhoenixError):
    """Only a row's author, or an admin, may delete it."""


class Annotations:
    """Counts what it changes. With `dry_run` it changes nothing."""

    def __init__(self, project: Project, *, dry_run: bool = False) -> None:
        self.project = project
        self.dry_run = dry_run
        self.written = 0
        self.deleted = 0
        self._phoenix = project.phoenix
        self._counting = threading.Lock()
        self._queueing = threading.Semaphore(_QUEUED_REQUESTS)

    def count(self, written: int = 0, deleted: int = 0) -> None:
        with self._counting:
            self.written += written
            self.deleted += deleted

    def on_traces(self, trace_ids: Sequence[str], wanted: Iterable[str] = ()) -> dict[Key, Stored]:
        """Our rows on those traces. `wanted` narrows them to some names."""
        return self.stored("trace", trace_ids, identifier=IDENTIFIER, include_annotation_names=sorted(wanted))

    def verdicts(self, trace_ids: Sequence[str]) -> dict[str, Annotation]:
        return {row.target_id: row for row, _ in self.on_traces(trace_ids, [VERDICT]).values()}

    def on_spans(self, spans: Mapping[str, str], name: str) -> list[tuple[str, Annotation]]:
        """Anyone's rows of that name on those spans. Both spans and rows come with their traces' ids."""
        stored = self.stored("span", list(spans), include_annotation_names=name)
        return [(spans[row.target_id], row) for row, _ in stored.values()]

    def newest_first(self, name: str, page: int = 1000, since: datetime | None = None) -> Iterator[Annotation]:
        """Our trace rows of that name, from the one that was created last, back to those created at `since`."""
        path = self.project.path("trace_annotations")
        for raw in self._phoenix.pages(path, identifier=IDENTIFIER, include_annotation_names=name, limit=page):
            if since and datetime.fromisoformat(raw["created_at"]) < since:
                return
            yield stored_row("trace", raw)[0]

    def revise(self, revisions: Iterable[Revision]) -> None:
        """Write only what differs. A verdict vouches for the other rows, so it is voided first and written last."""
        voided, withdrawn, changed, verdicts = [], [], [], []
        for one in revisions:
            before, keys = [row for row, _ in one.stored], {row.key for row in one.rows}
            stale = [stored for stored in one.stored if stored[0].key not in keys]
            fresh = [row for row in one.rows if row not in before]
            withdrawn += stale
            changed += fresh
            if one.old_verdict and (stale or fresh):
                voided.append(one.old_verdict._replace(metadata=one.void))
            if stale or fresh or one.verdict != one.old_verdict:
                verdicts.append(one.verdict)
        Annotations(self.project, dry_run=self.dry_run).write(voided)  # not counted, since they are written again
        self.withdraw(withdrawn)
        self.write([row for row in changed if row.target == "span"])
        self.write([row for row in changed if row.target == "trace"])
        self.write(verdicts)

    def write(self, rows: Sequence[Annotation]) -> None:
        """Returns when the rows can be read back, or their traces are gone. They all have one kind of target."""
        self.count(written=len(rows))
        for chunk in () if self.dry_run else chunks(rows, _ROWS_IN_FLIGHT):
            # The queue drops a row that it cannot store. Sent at once, the row is stored or refused with a reason.
            with self._queueing:
                rest = self._left_by_queue(chunk) if len(chunk) > _FEW_ROWS else chunk
            if rest:  # in one order, or two runs' transactions could deadlock
                self._store(sorted(rest, key=lambda row: row.key))

    def _store(self, rows: Sequence[Annotation]) -> None:
        """One row of a deleted trace fails a whole request."""
        try:
            self._post(rows, sync=True)
        except Refused as error:
            if error.status != 404 or len(left := self._with_targets(rows)) == len(rows):
                raise
            self.count(written=len(left) - len(rows))
            if left:
                self._store(left)

    def _with_targets(self, rows: Sequence[Annotation]) -> list[Annotation]:
        """Those whose trace, span or session is still there."""
        if rows[0].target == "session":
            return [row for row in rows if self._phoenix.graphql(_SESSION, id=row.target_id)["getProjectSessionById"]]
        field = f"{rows[0].target}_id"
        spans = SpanQuery(self.project).select([names.TRACE_ID], among(field, {row.target_id for row in rows}))
        present = set(spans[f"context.{field}"].tolist())
        return [row for row in rows if row.target_id in present]

    def _left_by_queue(self, rows: Sequence[Annotation]) -> list[Annotation]:
        """Queue the rows and wait. Gives those that were not stored.

        The queue stores a request in one transaction. It drops a row of it only for a character that the database
        cannot hold, so the last row tells of all the others.
        """
        self._post(rows, sync=False)
        deadline, pause = time.monotonic() + _STORE_WITHIN, 0.05
        retries = self._phoenix.retries  # one more may mean a restart, which empties the queue
        while time.monotonic() < deadline and (pause < _SLOW_POLL or self._with_targets(rows[-1:])):
            time.sleep(pause)
            pause = min(pause * 1.1, 1)
            is_waiting = self._unstored(rows[-1:])
            if self._phoenix.retries != retries:
                break
            if not is_waiting:
                return [row for row in rows if "\0" in (row.explanation or "")]
        return self._unstored(rows)

    def withdraw(self, stored: Sequence[Stored]) -> None:
        """Delete our rows that no longer hold, whichever key ran the job before."""
        for target in ("span", "trace", "session"):
            some = {row_id: row for row, row_id in stored if row.target == target}
            try:
                self.delete(target, list(some))
            except NotAuthor:  # a row's author is whoever wrote it last
                again = Annotations(self.project)
                again.write(rows := list(some.values()))
                found = self.stored(
                    target, [row.target_id for row in rows], identifier=sorted({row.identifier for row in rows})
                )
                again.delete(target, [found[row.key][1] for row in rows if row.key in found])

    def delete(self, target: Target, row_ids: Sequence[str]) -> None:
        self.count(deleted=len(row_ids))
        # REST can delete only by name across a whole project.
        field = f"delete{target.title()}Annotations"
        mutation = f"mutation($ids: [ID!]!) {{ {field}(input: {{annotationIds: $ids}}) {{ __typename }} }}"
        for chunk in () if self.dry_run else chunks(row_ids, 1 if target == "session" else _DELETES_AT_ONCE):
            self._delete(_DELETE_ON_SESSION if target == "session" else mutation, chunk)

    def delete_all_on_sessions(self) -> None:
        path = self.project.path("session_annotations")
        listed = partial(
            self._phoenix.pages, path, identifier=IDENTIFIER, include_annotation_names=VERDICT, limit=_PAGE
        )
        self.count(deleted=(count := sum(1 for _ in listed())))
        if count and not self.dry_run:
            self._phoenix.request(
                "DELETE", path, params={"name": VERDICT, "identifier": IDENTIFIER, "delete_all": True}
            )
            # That passes over another key's rows in silence. This says why.
            Annotations(self.project).delete("session", [row["id"] for row in listed()])

    def _delete(self, mutation: str, row_ids: Sequence[str]) -> None:
        try:
            self._phoenix.graphql(mutation, ids=row_ids[0] if mutation == _DELETE_ON_SESSION else row_ids)
        except PhoenixError as error:
            if "not associated with the current user" in str(error):
                raise NotAuthor(f"{error} Use the key that wrote these annotations, or an admin's") from None
            if "Could not find" not in str(error):
                raise
            # Another run, or a retried request, has deleted some already, and that fails the whole call.
            for row_id in row_ids if len(row_ids) > 1 else ():
                self._delete(mutation, [row_id])

    def _post(self, rows: Sequence[Annotation], *, sync: bool) -> None:
        target = rows[0].target
        data = [
            {
                f"{target}_id": row.target_id,
                "name": row.name,
                "identifier": row.identifier,
                "annotator_kind": row.kind,
                "result": {"label": row.label, "score": row.score, "explanation": row.explanation},
                "metadata": row.metadata or {},
            }
            for row in rows
        ]
        self._phoenix.request("POST", f"v1/{target}_annotations", params={"sync": sync}, json={"data": data})

    def _unstored(self, rows: Sequence[Annotation]) -> list[Annotation]:
        stored = self.stored(
            rows[0].target,
            list(dict.fromkeys(row.target_id for row in rows)),
            identifier=sorted({row.identifier for row in rows}),
            include_annotation_names=sorted({row.name for row in rows}),
        )
        return [row for row in rows if row.key not in stored or stored[row.key][0] != row]

    def stored(self, target: Target, ids: Sequence[str], **filters: Any) -> dict[Key, Stored]:
        path = self.project.path(f"{target}_annotations")
        found = {}
        for chunk in self._phoenix.for_urls(f"{target}_ids", ids):
            with unless_refused(404, saying="None of the supplied"):  # deleted since they were listed
                for raw in self._phoenix.pages(path, **{f"{target}_ids": chunk}, **filters, limit=_PAGE):
                    stored = stored_row(target, raw)
                    found[stored[0].key] = stored
        return found


def stored_row(target: Target, raw: dict[str, Any]) -> Stored:
    result = raw.get("result") or {}
    content = result.get("label"), result.get("score"), result.get("explanation"), raw.get("metadata") or None
    return Annotation(
        target, raw[f"{target}_id"], raw["name"], raw["identifier"], *content, raw["annotator_kind"]
    ), raw["id"]


class SpanRows:
    """Phoenix gives annotations for a few hundred span ids a request, and few spans have a row of ours.

    So the project's rows of that name are listed once, newest first, to learn which spans to ask about.
    """

    def __init__(self, project: Project, name: str) -> None:
        self._project, self._name = project, name
        self._identifiers: set[str] = set()
        self._listed = defaultdict[str, set[str]](set)  # row ids by span, as SQLite gives a deleted row's id out again
        self._older: Iterator[dict[str, Any]] | None = None
        self._reached = datetime.max.replace(tzinfo=UTC)

    def of(self, trace_ids: Sequence[str], rules: Collection[str]) -> dict[str, list[Stored]]:
        """By trace, those of some rules, or of the judge."""
        found: dict[str, list[Stored]] = {}
        for spans in SpanQuery(self._project).of_traces([names.START], trace_ids):
            found |= self.on(trace_of(spans), spans[names.START].min(), rules)
        return found

    def on(self, spans: Mapping[str, str], since: datetime, rules: Collection[str]) -> dict[str, list[Stored]]:
        """The same, given the traces' span ids, each with its trace's id, and when the first began."""
        identifiers = set(map(finding_identifier, rules))
        if not identifiers <= self._identifiers:
            self._identifiers |= identifiers
            self._older = None
        asked = spans.keys() if len(spans) <= _FEW_SPANS else spans.keys() & self._with_rows(since)
        stored = Annotations(self._project).stored("span", sorted(asked), include_annotation_names=self._name)
        found: dict[str, list[Stored]] = {}
        for row, row_id in stored.values():
            if row.identifier in identifiers:
                found.setdefault(spans[row.target_id], []).append((row, row_id))
        return found

    def _with_rows(self, since: datetime) -> KeysView[str]:
        if self._older is None:
            self._older, self._reached = self._newest_first(_PAGE_OF_OLD), datetime.max.replace(tzinfo=UTC)
        else:  # another run may have added some
            for row in itertools.takewhile(self._is_new, self._newest_first(_PAGE_OF_NEW)):
                self._listed[row["span_id"]].add(row["id"])
        horizon = min(since, datetime.now(UTC)) - CLOCK_SKEW
        while self._reached >= horizon and (older := next(self._older, None)):
            self._reached = datetime.fromisoformat(older["created_at"])
            self._listed[older["span_id"]].add(older["id"])
        return self._listed.keys()

    def _is_new(self, row: dict[str, Any]) -> bool:
        return row["id"] not in self._listed.get(row["span_id"], ())

    def _newest_first(self, page: int) -> Iterator[dict[str, Any]]:
        wanted = {"identifier": sorted(self._identifiers), "include_annotation_names": self._name}
        return self._project.phoenix.pages(self._project.path("span_annotations"), **wanted, limit=page)
