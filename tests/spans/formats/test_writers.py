"""The same spans read the same, whichever program wrote them to a file."""

import json
from pathlib import Path

import pandas as pd
import pytest
from google.protobuf.json_format import MessageToDict
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode

from phoenix_trace_evals import SourceError, read
from phoenix_trace_evals.features.check.capture import frame_of_spans

START = 1_772_366_400 * 10**9
VALUE_KINDS = ("array_value", "bool_value", "double_value", "int_value", "kvlist_value", "string_value")


@pytest.fixture(scope="module")
def sdk_spans():
    provider, memory = TracerProvider(span_limits=SpanLimits(max_span_attributes=3)), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(memory))
    tracer = provider.get_tracer("shop")
    with tracer.start_as_current_span("agent", start_time=START + 1000):
        attributes = {"lost": 1, "tool.name": "cancel", "input.value": "{\n}", "attempt": 0}
        tool = tracer.start_span("cancel", attributes=attributes, start_time=START + 2000)
        tool.add_event("exception", {"exception.message": "desk closed"})
        tool.set_status(StatusCode.ERROR, "it failed")
        tool.end()
    return memory.get_finished_spans()


def printed(spans):
    return "".join(span.to_json() + "\n" for span in spans)


def flat(span):
    return {
        "trace_id": f"{span.context.trace_id:032x}",
        "span_id": f"{span.context.span_id:016x}",
        "parent_span_id": span.parent and f"{span.parent.span_id:016x}",
        "name": span.name,
        "start_time": span.start_time,
        "end_time": span.end_time,
        "status": {"code": span.status.status_code.value, "message": span.status.description},
        "attributes": dict(span.attributes),
        "span_events": [{"event_name": one.name, "attributes": dict(one.attributes)} for one in span.events],
        "dropped_attributes_count": span.dropped_attributes,
    }


def from_rest_api(span):
    raw, ids = json.loads(span.to_json()), flat(span)
    return {key: raw[key] for key in ("name", "start_time", "end_time", "attributes", "events")} | {
        "context": {"trace_id": ids["trace_id"], "span_id": ids["span_id"]},
        "parent_id": ids["parent_span_id"],
        "status_code": raw["status"]["status_code"],
        "status_message": span.status.description or "",
    }


def with_whole_ids(span):
    context = {"trace_id": span.context.trace_id, "span_id": span.context.span_id}
    raw = json.loads(span.to_json())
    del raw["parent_id"]
    return raw | {"context": context, "parent": {"span_id": span.parent and span.parent.span_id}}


def with_nulls(value):
    if isinstance(value, list):
        return [with_nulls(item) for item in value]
    if not isinstance(value, dict):
        return value
    unused = dict.fromkeys(VALUE_KINDS if value.keys() & VALUE_KINDS else ())
    return unused | {key: with_nulls(inner) for key, inner in value.items()}


def phoenix_otlp(spans):
    return with_nulls(MessageToDict(encode_spans(spans), preserving_proto_field_name=True))


def one_a_line(documents):
    return "".join(json.dumps(document) + "\n" for document in documents)


def px(spans):
    listed = [from_rest_api(span) for span in spans]
    return {"traceId": listed[0]["context"]["trace_id"], "spans": listed, "rootSpan": listed[-1], "status": "ERROR"}


# What each writes, and whether that has the count of dropped attributes.
WRITERS = {
    "OTLP": (lambda spans: MessageToDict(encode_spans(spans)), True),
    "Phoenix's OTLP download": (phoenix_otlp, True),
    "Phoenix's OTLP API": (lambda s: {"data": phoenix_otlp(s)["resource_spans"][0]["scope_spans"][0]["spans"]}, True),
    "Phoenix's JSON Lines download": (lambda spans: one_a_line(map(from_rest_api, spans)), False),
    "px trace get": (px, False),
    "px trace list": (lambda spans: [px(spans)], False),
    "px span list": (lambda spans: [from_rest_api(span) for span in spans], False),
    "flat": (lambda spans: [flat(span) for span in spans], True),
    "flat, indented end to end": (lambda spans: "".join(json.dumps(flat(span), indent=1) for span in spans), True),
    "whole numbers as ids": (lambda spans: {"spans": [with_whole_ids(span) for span in spans]}, False),
    "console": (printed, False),
    "console, a span a line": (lambda spans: "\n".join(span.to_json(indent=None) for span in spans), False),
    "console among output": (
        lambda s: "Wait\n" * 900 + f"{printed(s[:1])}{{\n  1\n}}\n50%{printed(s[1:])}.",
        False,
    ),
    "console after JSON": (lambda spans: '{"level": "info"}\n' + printed(spans), False),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_ids_statuses_events_and_dropped_attributes(sdk_spans, spans_of, writer):
    write, counts_dropped = WRITERS[writer]
    content = write(sdk_spans)
    Path("spans").write_text(content if isinstance(content, str) else json.dumps(content, indent=2))
    found = spans_of("spans")
    assert found.problems == found.notes == []
    root, tool = found.spans
    ids = flat(sdk_spans[0])
    assert (tool["context.trace_id"], tool["context.span_id"]) == (ids["trace_id"], ids["span_id"])
    assert tool["parent_id"] == root["context.span_id"]
    assert not root["parent_id"]
    assert (root["status_code"], tool["status_code"], tool["status_message"]) == ("UNSET", "ERROR", "it failed")
    assert (tool["tool.name"], tool["input.value"], tool["attempt"]) == ("cancel", "{\n}", 0)
    assert tool["start_time"] == pd.Timestamp(START + 2000, tz="UTC")
    assert [(one["name"], one["attributes"]) for one in tool["events"]] == [
        ("exception", {"exception.message": "desk closed"})
    ]
    assert tool["trace_evals.dropped_attributes"] == (1 if counts_dropped else None)


def test_spans_in_memory_keep_the_count_of_dropped_attributes(sdk_spans):
    assert list(frame_of_spans(sdk_spans)["attributes.trace_evals.dropped_attributes"].dropna()) == [1]


def test_saved_output_is_found_in_a_folder_and_may_be_half_written(sdk_spans, spans_of):
    Path("runs").mkdir()
    Path("runs/out.txt").write_text("Starting\n" + printed(sdk_spans)[:-50], "utf-16")
    found = spans_of("runs")
    assert [span["name"] for span in found.spans] == ["cancel"]
    assert "is only half written" in found.notes[0]


def test_a_span_that_other_output_broke_into_is_refused(sdk_spans, spans_of):
    Path("out.txt").write_text(printed(sdk_spans).replace('    "kind"', 'Retrying\n    "kind"', 1))
    assert "broken JSON in the span that begins on line 1" in spans_of("out.txt").problems[0]


@pytest.mark.parametrize("keys", [("start_time", "end_time"), ("start_time_unix_nano", "end_time_unix_nano")])
def test_times_too_rounded_to_order_the_calls_are_refused_in_any_format(sdk_spans, keys):
    rounded = [
        {key: flat(span)[key] for key in ("trace_id", "span_id")}
        | dict.fromkeys(keys, START)
        | {"attributes": {"openinference.span.kind": kind}}
        for span, kind in zip(sdk_spans, ("TOOL", "LLM"), strict=True)
    ]
    Path("spans.json").write_text(json.dumps(rounded))
    with pytest.raises(SourceError, match="its times are rounded"):
        list(read("spans.json"))


def test_parallel_calls_within_one_millisecond_are_read():
    def row(number, kind, start, end, status="OK"):
        times = {"start_time": f"2027-01-04T10:00:00.{start:03}Z", "end_time": f"2027-01-04T10:00:00.{end:03}Z"}
        return {"trace_id": "a" * 32, "span_id": f"{number:016}", "span_kind": kind, "status_code": status, **times}

    rows = [row(1, "LLM", 0, 400), row(2, "TOOL", 401, 401), row(3, "TOOL", 401, 401, "ERROR")]
    Path("spans.json").write_text(json.dumps(rows))
    assert sum(map(len, read("spans.json"))) == 3
    Path("spans.json").write_text(json.dumps(rows[1:]))
    with pytest.raises(SourceError, match="its times are rounded"):
        list(read("spans.json"))


def test_javascripts_console_exporter_is_refused_by_name(spans_of):
    Path("out.txt").write_text("{\n  resource: {\n    attributes: {}\n  },\n  traceId: 'a1',\n}\n")
    assert "JavaScript's console exporter" in spans_of("out.txt").problems[0]


def test_pandas_rounds_to_milliseconds_unless_it_is_told_not_to(write):
    call = {"id": "1", "function": {"name": "cancel", "arguments": "{}"}}
    (spans,) = read(write("run.json", [{"role": "user", "content": "Hi"}, {"role": "assistant", "tool_calls": [call]}]))
    spans.to_json("exact.json", orient="records", date_format="iso", date_unit="us")
    spans.to_json("rounded.json", orient="records", date_format="iso")
    assert list(pd.concat(read("exact.json")).start_time) == list(spans.start_time)
    with pytest.raises(SourceError, match="its times are rounded"):
        list(read("rounded.json"))
