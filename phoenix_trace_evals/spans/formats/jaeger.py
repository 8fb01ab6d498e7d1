"""Jaeger's JSON, as its UI downloads it and its query API returns it."""

from collections.abc import Iterator
from typing import Any

from openinference.semconv.trace import SpanAttributes

from ...values import structured
from ..rows import Row
from .entries import as_int
from .otlp import span_row, whole_number


def _traces(document: dict[str, Any]) -> list[Any]:
    return document["data"] if isinstance(document.get("data"), list) else [document]


def recognises(document: Any) -> bool:
    first = next(iter(_traces(document)), None) if isinstance(document, dict) else None
    return isinstance(first, dict) and "traceID" in first and isinstance(first.get("spans"), list)


def spans(document: dict[str, Any]) -> Iterator[Row]:
    for trace in _traces(document):
        for span in trace["spans"]:
            yield span_row(_as_otlp(span, span.get("traceID") or trace["traceID"]))


def _as_otlp(span: dict[str, Any], trace_id: str) -> dict[str, Any]:
    tags = _pairs(span.get("tags"))
    status = tags.pop("otel.status_code", None)
    if tags.pop("error", None) in (True, "true"):
        status = "ERROR"
    links = [link for link in span.get("references") or () if link.get("traceID", trace_id) == trace_id]
    links.sort(key=lambda link: link.get("refType") != "CHILD_OF")
    start = _nanos(span, "startTime")
    return {
        "traceId": _id(trace_id, 32),
        "spanId": _id(span.get("spanID"), 16),
        "parentSpanId": _id(links[0]["spanID"] if links else span.get("parentSpanID"), 16),
        "name": span.get("operationName"),
        "startTimeUnixNano": start,
        "endTimeUnixNano": start and start + _nanos(span, "duration"),
        "status": {"code": status, "message": tags.pop("otel.status_description", "")},
        "attributes": tags,
        "events": list(map(_event, span.get("logs") or ())),
        "droppedAttributesCount": as_int(tags.get("otel.dropped_attributes_count")),
        "droppedEventsCount": as_int(tags.get("otel.dropped_events_count")),
    }


def _nanos(owner: dict[str, Any], key: str) -> int:
    return 1000 * (whole_number(owner, key) or 0)


def _event(log: dict[str, Any]) -> dict[str, Any]:
    fields = _pairs(log.get("fields"))
    return {"name": fields.pop("event", ""), "timeUnixNano": _nanos(log, "timestamp"), "attributes": fields}


def _id(text: str | None, digits: int) -> str:
    """Jaeger drops leading zeros."""
    return text.lower().zfill(digits) if text else ""


def _pairs(pairs: Any) -> dict[str, Any]:
    found = {str(pair["key"]): pair.get("value") for pair in pairs or ()}
    if SpanAttributes.TAG_TAGS in found:  # Jaeger has no lists, and stores them as JSON
        found[SpanAttributes.TAG_TAGS] = structured(found[SpanAttributes.TAG_TAGS])
    return found
