"""OTLP JSON, as collectors, SDKs, Tempo and Phoenix write it."""

import base64
import re
from collections.abc import Iterator
from typing import Any

from openinference.semconv.trace import SpanAttributes

from ...errors import SourceError
from ...privacy import quote
from ...values import fold
from .. import names
from ..rows import Row, check_times, status_of

DROPPED = {
    names.PREFIX + names.DROPPED_ATTRIBUTES: ("dropped_attributes_count", "droppedAttributesCount"),
    names.PREFIX + names.DROPPED_EVENTS: ("dropped_events_count", "droppedEventsCount"),
}
_HEX = re.compile(r"[0-9a-fA-F]{16}([0-9a-fA-F]{16})?")


def _field(raw: dict[str, Any], camel: str, snake: str) -> Any:
    return raw.get(camel) or raw.get(snake)


def _resources(document: dict[str, Any]) -> Any:
    """Tempo's API wraps the export in `trace`, and Jaeger's in `result`."""
    inner = document.get("trace") or document.get("result")
    document = inner if isinstance(inner, dict) else document
    return next((document[key] for key in ("resourceSpans", "resource_spans", "batches") if key in document), None)


def _bare_spans(document: dict[str, Any]) -> list[Any]:
    """Phoenix's API lists spans with no resource around them, and CloudWatch has one a line."""
    listed = document.get("data") or document.get("spans") or [document]
    first = listed[0] if isinstance(listed, list) else None
    return listed if isinstance(first, dict) and _field(first, "startTimeUnixNano", "start_time_unix_nano") else []


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and (isinstance(_resources(document), list) or bool(_bare_spans(document)))


def spans(document: dict[str, Any]) -> Iterator[Row]:
    resources = _resources(document)
    if resources is None:
        yield from map(span_row, _bare_spans(document))
    for resource in resources or ():
        scopes = _field(resource, "scopeSpans", "scope_spans") or resource.get("instrumentationLibrarySpans")
        for scope in scopes or ():
            yield from map(span_row, scope.get("spans") or ())


def span_row(span: dict[str, Any]) -> Row:
    """`attributes` may also be a plain dict."""
    attributes, status, name = _attributes(span), span.get("status") or {}, span.get("name") or ""
    trace_id, span_id = _id(_field(span, "traceId", "trace_id")), _id(_field(span, "spanId", "span_id"))
    if not (trace_id and span_id):
        raise SourceError(f"the span {quote(name, 40)!r} has no {'span' if trace_id else 'trace'} id")
    parent_id = _id(_field(span, "parentSpanId", "parent_span_id"))
    row = {
        names.TRACE_ID: trace_id,
        names.SPAN_ID: span_id,
        names.PARENT_ID: parent_id if parent_id.strip("0") else None,
        names.NAME: name,
        names.KIND: attributes.get(SpanAttributes.OPENINFERENCE_SPAN_KIND) or "UNKNOWN",
        names.START: _micros(span, "startTimeUnixNano", "start_time_unix_nano"),
        names.END: _micros(span, "endTimeUnixNano", "end_time_unix_nano"),
        names.STATUS: status_of(status.get("code")),
        names.STATUS_MESSAGE: status.get("message") or "",
        names.EVENTS: list(map(_event, span.get("events") or ())),
    }
    check_times(row)
    for key, value in fold(attributes).items():
        row[names.PREFIX + key] = value
    for column, keys in DROPPED.items():
        if count := whole_number(span, *keys):
            row[column] = count
    return row


def _event(event: dict[str, Any]) -> dict[str, Any]:
    time = _micros(event, "timeUnixNano", "time_unix_nano")
    return {"name": event.get("name") or "", "timestamp": time, "attributes": _attributes(event)}


def whole_number(owner: dict[str, Any], *keys: str) -> int | None:
    """Under the first of the keys that has one. JavaScript cannot hold 64 bits, so many writers make it text."""
    for key in keys:
        if value := owner.get(key):
            try:
                return int(value)
            except (ValueError, TypeError, OverflowError):
                raise SourceError(f"{key} is {quote(str(value), 40)!r}, which is not a whole number") from None
    return None


def _micros(owner: dict[str, Any], camel: str, snake: str) -> int | None:
    return (whole_number(owner, camel, snake) or 0) // 1000 or None


def _id(text: str | None) -> str:
    """OTLP's JSON encoding says hex; protobuf's own JSON printer writes base64."""
    if not text or _HEX.fullmatch(text):
        return (text or "").lower()
    try:
        raw = base64.b64decode(text, altchars=b"-_", validate=False)
    except ValueError:
        raw = b""
    if len(raw) not in (8, 16):
        raise SourceError(f"{quote(text, 40)!r} is not a trace or span id in hex or base64")
    return raw.hex()


def _attributes(owner: dict[str, Any]) -> dict[str, Any]:
    pairs = owner.get("attributes") or ()
    return pairs if isinstance(pairs, dict) else {str(pair["key"]): _value(pair.get("value")) for pair in pairs}


def _value(typed: dict[str, Any] | None) -> Any:
    for kind, value in (typed or {}).items():
        if kind == "stringValue" and value is not None:
            return value
        if value is None:  # Phoenix writes every kind, and null for those that the value is not
            continue
        if kind in ("intValue", "int_value"):
            return int(value)
        if kind in ("arrayValue", "array_value"):
            return [_value(item) for item in value.get("values") or ()]
        if kind in ("kvlistValue", "kvlist_value"):
            return _attributes({"attributes": value.get("values")})
        return value
    return None
