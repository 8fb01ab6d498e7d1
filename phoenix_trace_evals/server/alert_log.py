"""What earlier alerts told, kept in Phoenix so that any machine can run the next job.

A record is an annotation on the trace that was newest at the time. With no label and no score, it is in no chart.
"""

from collections.abc import Iterable
from datetime import UTC, datetime

import msgspec

from ..analysis.trends.incidents import Incident
from ..errors import PhoenixError
from .annotations import Annotations
from .connection import Project
from .scheme import FORMAT, IDENTIFIER, Annotation
from .trace_list import trace_ids

ALERT = "trace_evals_alert"
EVER = datetime(1970, 1, 1, tzinfo=UTC)


class _Record(msgspec.Struct):
    format: int = FORMAT
    incidents: list[Incident] = []


class AlertLog:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._annotations = Annotations(project)
        self._stored = {row.target_id: row for row in self._annotations.newest_first(ALERT)}
        self._records = {trace_id: _record_in(row) for trace_id, row in self._stored.items()}

    @property
    def told(self) -> list[Incident]:
        return [incident for record in self._records.values() for incident in record.incidents]

    def add(self, incidents: Iterable[Incident], until: datetime) -> None:
        for trace_id in trace_ids(self._project, EVER, until, "", 1):
            self._records.setdefault(trace_id, _Record()).incidents.extend(incidents)

    def save(self) -> None:
        """Store what was added, and what has changed in `told`."""
        rows = [_row(trace_id, record) for trace_id, record in self._records.items() if record.incidents]
        self._annotations.write([row for row in rows if row != self._stored.get(row.target_id)])


def _record_in(row: Annotation) -> _Record:
    metadata = row.metadata or {}
    if isinstance(metadata.get("format"), int) and metadata["format"] > FORMAT:
        raise PhoenixError("this project's alerts were sent by a newer phoenix-trace-evals: upgrade this one")
    try:
        return msgspec.convert(metadata, _Record)
    except msgspec.ValidationError:  # edited by hand; the alert is sent again
        return _Record()


def _row(trace_id: str, record: _Record) -> Annotation:
    told = sorted({f"{one.rule} {one.kind}".strip() for one in record.incidents if one.kind != "alongside"})
    explanation = f"Not about this trace: it was the newest when an alert was sent ({', '.join(told)})."
    return Annotation("trace", trace_id, ALERT, IDENTIFIER, None, None, explanation, msgspec.to_builtins(record))
