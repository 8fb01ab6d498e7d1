"""The findings that are stored on a project's spans."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from ..frame import names
from .annotations import Stored, stored_row
from .connection import Project
from .scheme import FINDING, finding_identifier
from .span_query import SpanQuery, among

_CLOCK_SKEW = timedelta(days=1)


@dataclass
class _Listing:
    rows: Iterator[dict[str, Any]]
    reached: datetime


class StoredFindings:
    """Asked by span id or by a filter, Phoenix scans the whole project each time.

    So findings are listed once, newest first, and only as far back as the oldest trace that is asked about.
    """

    def __init__(self, project: Project) -> None:
        self._project = project
        self._query = SpanQuery(project)
        self._rules: set[str] = set()
        self._listings: list[_Listing] = []
        self._by_span: dict[str, list[Stored]] = {}

    def of(self, trace_ids: Sequence[str], rules: Iterable[str], began: datetime) -> dict[str, list[Stored]]:
        """By trace. It covers at least `rules`, and none of the traces started before `began`."""
        if fresh := sorted(set(rules) - self._rules):
            self._rules.update(fresh)
            identifiers = [finding_identifier(rule) for rule in fresh]
            path = self._project.path("span_annotations")
            rows = self._project.phoenix.pages(
                path, identifier=identifiers, include_annotation_names=FINDING, limit=5000
            )
            self._listings.append(_Listing(rows, datetime.max.replace(tzinfo=UTC)))
        horizon = min(began, datetime.now(UTC)) - _CLOCK_SKEW
        for listing in self._listings:
            while listing.reached >= horizon and (raw := next(listing.rows, None)):
                listing.reached = datetime.fromisoformat(raw["created_at"])
                self._by_span.setdefault(raw["span_id"], []).append(stored_row("span", raw))
        found: dict[str, list[Stored]] = {}
        if self._by_span:
            spans = self._query.select([names.TRACE_ID], among("trace_id", trace_ids))
            for span_id, trace_id in zip(spans[names.SPAN_ID].tolist(), spans[names.TRACE_ID].tolist(), strict=True):
                if span_id in self._by_span:
                    found.setdefault(trace_id, []).extend(self._by_span.pop(span_id))
        return found
