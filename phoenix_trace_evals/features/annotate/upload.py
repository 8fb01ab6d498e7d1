"""Put exported runs into Phoenix as OTLP, once, and make sure that they are stored."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd
from openinference.semconv.resource import ResourceAttributes
from openinference.semconv.trace import SpanAttributes
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from ...errors import PhoenixError, SourceError
from ...privacy import quote
from ...server.connection import Phoenix, Project
from ...server.span_query import SpanQuery, among, traces_with
from ...spans import names
from ...spans.bulk import chunks
from ...spans.formats.entries import mapping
from ...spans.frame import SpanFrame
from ...spans.rows import grouped
from ...spans.source import Source
from ...spans.times import timestamps
from ...values import as_text, dig, flatten, hex_digest, items_of, structured, without_nulls
from .snapshots import are_from_logs, replace, snapshots

# Phoenix stores about 125 spans a second, and loses its queue when it stops.
_SPANS_IN_FLIGHT = 400
_BYTES_IN_FLIGHT = 8 * 2**20
_STALLED_AFTER = 90
_LOOKUPS_AT_ONCE = 25  # Phoenix allows fifty aliases in a query
_HEX_DIGITS = {names.TRACE_ID: 32, names.SPAN_ID: 16, names.PARENT_ID: 16}
_NEW_IDS = "Add --new-ids to upload copies under new ids"

_STATUSES = {"OK": Status.STATUS_CODE_OK, "ERROR": Status.STATUS_CODE_ERROR}
# Phoenix takes these as JSON text, and parses them itself.
_JSON_KEYS = (SpanAttributes.METADATA, SpanAttributes.TOOL_PARAMETERS)
# A CSV holds these lists as text.
_LISTS = {
    SpanAttributes.LLM_INPUT_MESSAGES,
    SpanAttributes.LLM_OUTPUT_MESSAGES,
    SpanAttributes.LLM_TOOLS,
    SpanAttributes.RETRIEVAL_DOCUMENTS,
    SpanAttributes.EMBEDDING_EMBEDDINGS,
}
_COUNTS = SpanAttributes.LLM_TOKEN_COUNT_TOTAL.rpartition(".")[0]


@dataclass
class Uploaded:
    project: Project | None = None
    trace_ids: set[str] = field(default_factory=set)
    spans: int = 0
    sent: int = 0  # the others were there already
    first: datetime | None = None
    last: datetime | None = None


def upload(
    phoenix: Phoenix,
    source: Source,
    project_name: str,
    *,
    new_ids: bool = False,
    progress: Callable[[float, int], None] = lambda share, spans: None,
) -> Uploaded:
    """Every file is read and checked before anything is sent."""
    phoenix.check_right_to_write()
    project = phoenix.find_project(project_name)

    def frames() -> Iterator[pd.DataFrame]:
        return (_prepared(frame, project_name if new_ids else None) for frame in source)

    done = _checked(phoenix, project_name, project, frames())
    if not done.spans:
        return done

    done.project = project = project or create_project(phoenix, project_name)
    handled = replaced = stale = 0
    for frame in frames():
        others = snapshots(project, frame[frame.is_log], done.trace_ids)
        missing = _unstored(project, frame[~frame[names.TRACE_ID].isin(others.stale)])
        handled += len(frame) - len(missing)
        sized = ((span, 1, span.ByteSize()) for span in encode(missing))
        for spans, _ in grouped(sized, _SPANS_IN_FLIGHT, _BYTES_IN_FLIGHT):
            send_spans(project, spans)
            done.sent += len(spans)
            handled += len(spans)
            progress(handled / done.spans, handled)
        for old_id, new_id in others.earlier.items():
            replace(project, old_id, new_id)
        replaced, stale = replaced + len(others.earlier), stale + len(others.stale)
    if replaced:
        source.notes.append(f"runs whose logs have grown took the place of their earlier uploads: {replaced}")
    if stale:
        source.notes.append(f"runs of which Phoenix has a longer log were not sent: {stale}")
    return done


def _checked(phoenix: Phoenix, name: str, project: Project | None, frames: Iterable[pd.DataFrame]) -> Uploaded:
    """What there is to upload, if Phoenix would store all of it in that project."""
    found = Uploaded()
    span_ids: set[str] = set()
    for frame in frames:
        found.trace_ids.update(frame[names.TRACE_ID])
        found.spans += len(frame)
        first, last = frame[names.START].min(), frame[names.START].max()
        found.first, found.last = min(found.first or first, first), max(found.last or last, last)
        span_ids.update(frame[names.SPAN_ID])
        if len(span_ids) < found.spans:
            raise SourceError(f"different traces use the same span ids, and Phoenix would drop those spans. {_NEW_IDS}")
        _refuse_taken(phoenix, name, _unstored(project, frame))
    return found


def create_project(phoenix: Phoenix, name: str) -> Project:
    return Project(phoenix, name, phoenix.data("POST", "v1/projects", json={"name": name})["data"]["id"])


def _prepared(frame: pd.DataFrame, salt: str | None) -> pd.DataFrame:
    """Each span once, with hex ids, and each root after its children, since a root tells `annotate` to begin."""
    ids = _hex_ids(SpanFrame(frame), salt)
    if names.START not in frame or frame[names.START].isna().any():
        raise SourceError("some spans have no start time, which Phoenix needs")
    frame = frame.reset_index(drop=True).assign(is_log=are_from_logs(SpanFrame(frame)), **ids)
    frame = frame.assign(is_root=frame[names.PARENT_ID] == "", **{names.END: frame.get(names.END, frame[names.START])})
    once = frame.sort_values(names.END).drop_duplicates([names.TRACE_ID, names.SPAN_ID], keep="last")
    return once.sort_values([names.TRACE_ID, "is_root", names.START])


def _hex_ids(spans: SpanFrame, salt: str | None) -> dict[str, pd.Series]:
    """With a salt they are new ones, which are the same each time."""
    trace_ids = spans.text(names.TRACE_ID).tolist()
    ids = {}
    for name, digits in _HEX_DIGITS.items():
        column = spans.text(name)
        if salt is not None:
            pairs = zip(trace_ids, column, strict=True)
            column = pd.Series([old and hex_digest(repr((salt, trace_id, old)))[:digits] for trace_id, old in pairs])
        odd = column[~column.str.fullmatch(f"([0-9a-fA-F]{{{digits}}})?")]
        if len(odd):
            raise SourceError(f"{name} {quote(odd.iloc[0], 40)!r} is not an OpenTelemetry id. {_NEW_IDS}")
        ids[name] = column.str.lower()
    return ids


def _unstored(project: Project | None, frame: pd.DataFrame) -> pd.DataFrame:
    if project is None:
        return frame
    frames = SpanQuery(project).of_traces([], frame[names.TRACE_ID].unique())
    stored = [span_id for spans in frames for span_id in spans[names.SPAN_ID].tolist()]
    return frame[~frame[names.SPAN_ID].isin(stored)]


def _refuse_taken(phoenix: Phoenix, project_name: str, frame: pd.DataFrame) -> None:
    """Ids are global. Phoenix would put the spans of a trace that it knows in that trace's project, and say nothing."""
    firsts = frame.drop_duplicates(names.TRACE_ID)
    for pairs in chunks(list(zip(firsts[names.TRACE_ID], firsts[names.SPAN_ID], strict=True)), _LOOKUPS_AT_ONCE):
        fields = " ".join(
            f't{at}: getTraceByOtelId(traceId: "{trace_id}") {{ project {{ name }} }} '
            f's{at}: getSpanByOtelId(spanId: "{span_id}") {{ project {{ name }} }}'
            for at, (trace_id, span_id) in enumerate(pairs)
        )
        found = phoenix.graphql(f"{{ {fields} }}")
        for at, (trace_id, span_id) in enumerate(pairs):
            trace, span = found[f"t{at}"], found[f"s{at}"]
            if trace and trace["project"]["name"] != project_name:
                raise PhoenixError(f"trace {trace_id} is already in the project {trace['project']['name']}. {_NEW_IDS}")
            if span and not trace:
                raise PhoenixError(
                    f"span {span_id} is already in another trace of {span['project']['name']}. {_NEW_IDS}"
                )


def send_spans(project: Project, spans: Sequence[Span]) -> None:
    """Returns when they can be read: Phoenix's 200 means only that it has queued them."""
    body = otlp_request(project.name, spans)
    project.phoenix.request("POST", "v1/traces", content=body, headers={"content-type": "application/x-protobuf"})
    query = SpanQuery(project)
    waiting = {span.span_id.hex() for span in spans}
    trace_ids = sorted({span.trace_id.hex() for span in spans})
    moved = time.monotonic()
    pause = 0.05
    while waiting:
        time.sleep(pause)
        pause = min(pause * 1.5, 0.5)
        stored = query.select([names.TRACE_ID], traces_with(among("span_id", waiting), trace_ids))[names.SPAN_ID]
        waiting.difference_update(stored)
        if len(stored):
            moved = time.monotonic()
        elif time.monotonic() - moved > _STALLED_AFTER:
            raise PhoenixError(
                f"Phoenix accepted {len(waiting)} spans, such as {min(waiting)}, and has not stored them. Run the same "
                f"command again if it was busy or restarted. If other traces have these ids: {_NEW_IDS.lower()}"
            )


def encode(frame: pd.DataFrame) -> Iterator[Span]:
    """The frame's ids must be hex."""
    spans = SpanFrame(frame)
    rows = np.arange(len(frame))
    attributes: list[dict[str, Any]] = [{} for _ in rows]
    # Attributes may share one column of dicts, as the rarest of a very wide file do.
    for flat, rare in zip(attributes, spans.cells(names.ATTRIBUTES).take(rows), strict=True):
        for key, value in mapping(without_nulls(structured(rare))).items():
            _put(flat, key, value)
    for label in map(str, frame.columns):
        if label.startswith(names.PREFIX):
            for flat, value in zip(attributes, spans.cells(label).take(rows), strict=True):
                if value is not None:
                    _put(flat, label.removeprefix(names.PREFIX), value)
    plain = (names.TRACE_ID, names.SPAN_ID, names.PARENT_ID, names.NAME, names.KIND, names.STATUS, names.STATUS_MESSAGE)
    for trace_id, span_id, parent_id, name, kind, status, message, start, end, events, flat in zip(
        *(spans.text(label).tolist() for label in plain),
        _nanos(frame[names.START]),
        _nanos(frame[names.END].fillna(frame[names.START])),
        spans.cells(names.EVENTS).take(rows),
        attributes,
        strict=True,
    ):
        if kind.upper() not in ("", "UNKNOWN"):
            flat[SpanAttributes.OPENINFERENCE_SPAN_KIND] = kind.upper()
        yield Span(
            trace_id=bytes.fromhex(trace_id),
            span_id=bytes.fromhex(span_id),
            parent_span_id=bytes.fromhex(parent_id),
            name=name,
            start_time_unix_nano=start,
            end_time_unix_nano=end,
            status=Status(code=_STATUSES.get(status.upper(), Status.STATUS_CODE_UNSET), message=message),
            attributes=_pairs(flat),
            events=[_event(event, end) for event in items_of(events)],
        )


def otlp_request(project: str, spans: Sequence[Span]) -> bytes:
    message = ExportTraceServiceRequest()
    resource = message.resource_spans.add()
    resource.resource.attributes.extend(_pairs({ResourceAttributes.PROJECT_NAME: project}))
    resource.scope_spans.add().spans.extend(spans)
    return bytes(message.SerializeToString())


def _put(flat: dict[str, Any], key: str, value: Any) -> None:
    if isinstance(value, str) and (key in _LISTS or key in _JSON_KEYS or ("." not in key and value.startswith("{'"))):
        value = structured(value)
    if key in _JSON_KEYS:
        flat[key] = as_text(without_nulls(value))
    elif key.startswith(_COUNTS) and isinstance(value, str | float):
        count = pd.to_numeric(value, errors="coerce")
        flat[key] = int(count) if math.isfinite(count) else value
    else:
        flatten(value, key, flat)


def _event(event: Any, default_time: int) -> Span.Event:
    flat: dict[str, Any] = {}
    flatten(dig(event, "attributes"), "", flat)
    time = dig(event, "timestamp")
    nanos = default_time if time is None else _nanos(pd.Series([time], name="an event's timestamp"))[0]
    return Span.Event(name=as_text(dig(event, "name")), time_unix_nano=nanos, attributes=_pairs(flat))


def _nanos(times: pd.Series) -> list[int]:
    return [micros * 1000 for micros in timestamps(times).to_numpy(dtype="datetime64[us]").view(np.int64).tolist()]


def _pairs(flat: Mapping[str, Any]) -> list[KeyValue]:
    return [KeyValue(key=key, value=_value(value)) for key, value in flat.items()]


def _value(value: Any) -> AnyValue:
    if isinstance(value, bool):
        return AnyValue(bool_value=value)
    if isinstance(value, int) and -(2**63) <= value < 2**63:
        return AnyValue(int_value=value)
    if isinstance(value, float):
        return AnyValue(double_value=value)
    if isinstance(value, list):
        return AnyValue(array_value=ArrayValue(values=map(_value, value)))
    return AnyValue(string_value=as_text(value))
