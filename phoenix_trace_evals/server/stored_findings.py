"""The findings that are stored on a project's spans."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from ..frame import names
from .annotations import Stored, stored_row
from .connection import Project
from .scheme import FINDING, Annotation, finding_identifier
from .span_query import SpanQuery, among

_CLOCK_SKEW = timedelta(days=1)
_FEW_TRACES = 250
_ON_SPANS = """query($id: ID!, $traces: String!, $after: String) { node(id: $id) { ... on Project {
    spans(first: 1000, filterCondition: $traces, after: $after) {
        pageInfo { hasNextPage endCursor }
        edges { node { context { traceId spanId }
            spanAnnotations { id name identifier label score explanation metadata annotatorKind } } } } } } }"""


@dataclass
class _Listing:
    rows: Iterator[dict[str, Any]]
    reached: datetime


class StoredFindings:
    """Asked for annotations by span id or by a filter, Phoenix scans the whole project each time.

    Asked for some traces' spans with their annotations, it is slow for each span. That serves for a few traces. For
    more, findings are listed once, newest first, and only as far back as the oldest trace that is asked about.
    """

    def __init__(self, project: Project) -> None:
        self._project = project
        self._query = SpanQuery(project)
        self._traces_asked = 0
        self._rules: set[str] = set()
        self._listings: list[_Listing] = []
        self._by_span: dict[str, list[Stored]] = {}

    def of(self, trace_ids: Sequence[str], rules: Iterable[str], began: datetime) -> dict[str, list[Stored]]:
        """By trace. It covers at least `rules`, and none of the traces started before `began`."""
        self._traces_asked += len(trace_ids)
        if self._traces_asked > _FEW_TRACES:
            return self._from_listings(trace_ids, rules, began)
        return self._from_spans(trace_ids, rules)

    def _from_spans(self, trace_ids: Sequence[str], rules: Iterable[str]) -> dict[str, list[Stored]]:
        identifiers = set(map(finding_identifier, rules))
        found: dict[str, list[Stored]] = {}
        for span in self._spans(trace_ids):
            for raw in span["spanAnnotations"]:
                if raw["name"] == FINDING and raw["identifier"] in identifiers:
                    content = raw["label"], raw["score"], raw["explanation"], raw["metadata"] or None
                    place = span["context"]["spanId"], FINDING, raw["identifier"]
                    row = Annotation("span", *place, *content, raw["annotatorKind"])
                    found.setdefault(span["context"]["traceId"], []).append((row, raw["id"]))
        return found

    def _spans(self, trace_ids: Sequence[str]) -> Iterator[dict[str, Any]]:
        asked = {"id": self._project.id, "traces": among("trace_id", trace_ids)}
        while True:
            page = self._project.phoenix.graphql(_ON_SPANS, **asked)["node"]["spans"]
            yield from (edge["node"] for edge in page["edges"])
            if not page["pageInfo"]["hasNextPage"]:
                return
            asked["after"] = page["pageInfo"]["endCursor"]

    def _from_listings(
        self, trace_ids: Sequence[str], rules: Iterable[str], began: datetime
    ) -> dict[str, list[Stored]]:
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
