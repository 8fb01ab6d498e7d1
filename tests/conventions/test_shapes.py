"""The sample traces of many conventions, from their files and after a trip through Phoenix."""

import base64
import csv
import hashlib
import json
import secrets
import time
from pathlib import Path

import pytest
from conventions import recorded
from conventions.recorded import otlp, saved
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from phoenix_trace_evals import evaluate, read


@pytest.fixture
def cases(data):
    with (data / "shapes" / "expected.csv").open() as file:
        return {data / "shapes" / row["file"]: row for row in csv.DictReader(file)}


def holds(row, report):
    fired = set(report.findings.rule)
    return (
        not report.errors
        and set(row["must"].split()) <= fired
        and fired.isdisjoint(row["must_not"].split())
        and (not row["verdict"] or set(report.traces.verdict) <= set(row["verdict"].split()))
        and (not row["tool_calls"] or report.traces.tool_calls.sum() == int(row["tool_calls"]))
    )


def test_every_case_holds_from_its_file(cases):
    assert [path.name for path, row in cases.items() if not holds(row, evaluate(path, config={}))] == []


def exported(client, project, path):
    """Send a file's spans as the SDK that made them would, which adds none of the attributes that `upload` may."""
    document = json.loads(path.read_text())
    salt = secrets.token_bytes(8)  # ids are global in Phoenix
    spans = [span for one in document["resourceSpans"] for scope in one["scopeSpans"] for span in scope["spans"]]
    for span in spans:
        for key, size in (("traceId", 16), ("spanId", 8), ("parentSpanId", 8)):
            if span.get(key):
                span[key] = base64.b64encode(hashlib.sha256(salt + span[key].encode()).digest()[:size]).decode()
        span.pop("links", None)
    name = {"key": "openinference.project.name", "value": {"stringValue": project}}
    whole = {"resourceSpans": [{"resource": {"attributes": [name]}, "scopeSpans": [{"spans": spans}]}]}
    body = ParseDict(whole, ExportTraceServiceRequest(), ignore_unknown_fields=True).SerializeToString()
    client._client.post(
        "v1/traces", content=body, headers={"content-type": "application/x-protobuf"}
    ).raise_for_status()
    sent = {base64.b64decode(span["spanId"]).hex() for span in spans}
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        stored = client._client.get(f"v1/projects/{project}/spans", params={"limit": 1000})
        if stored.is_success and sent <= {span["context"]["span_id"] for span in stored.json()["data"]}:
            return
        time.sleep(0.05)
    pytest.fail("Phoenix did not store the spans")


def is_otlp(path):
    return path.read_text().lstrip("{ \n").startswith('"resourceSpans"')


def from_phoenix(project):
    return evaluate(read(project=project.name, since="2019-01-01", until="2100-01-01"), config={})


def told(report):
    traces = report.traces[["verdict", "tool_calls", "llm_calls", "tokens", "task"]].fillna(0)
    findings = report.findings[["rule", "severity", "message"]]
    return [sorted(table.itertuples(index=False, name=None)) for table in (traces, findings)]


def test_every_case_gives_the_same_after_a_trip_through_phoenix(cases, project, project_on, command):
    wrong = []
    for path, row in cases.items():
        target = project_on(project.client)
        if is_otlp(path):
            exported(target.client, target.name, path)
        else:
            assert command("upload", path, "-p", target.name, "--new-ids").status == 0
        report = from_phoenix(target)
        if not holds(row, report) or told(report) != told(evaluate(path, config={})):
            wrong.append((path.name, told(report)))
    assert wrong == []


def test_real_sdks_give_the_same_findings_through_phoenix(project, project_on):
    paths = [path for path in sorted(Path(__file__).with_name("recordings").glob("*_fail.json")) if is_otlp(path)]
    assert len(paths) > 10
    uploaded = project_on(project.client)
    uploaded.put(*read(*paths).batches())
    for path in paths:
        exported(project.client, project.name, path)
    assert told(from_phoenix(project)) == told(from_phoenix(uploaded)) == told(evaluate(read(*paths), config={}))


def test_mastra_is_known_in_a_project_of_its_own(project):
    exported(project.client, project.name, path := Path(__file__).with_name("recordings") / "mastra_clean.json")
    assert told(from_phoenix(project)) == told(evaluate(path, config={}))


def test_the_stored_verdict_and_annotate_say_what_to_change(project, command):
    exported(project.client, project.name, saved(otlp(recorded.span("chat", {"gen_ai.operation.name": "chat"}))))
    out = command("annotate", "-p", project.name).out
    assert "read as: OpenTelemetry GenAI" in out
    (verdict,) = (row["result"] for key, row in project.rows().items() if key[1] == "agent_verdict")
    assert verdict["label"] == "unchecked"
    for text in (out, verdict["explanation"]):
        assert "no messages are recorded: set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT" in text
