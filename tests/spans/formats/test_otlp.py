import base64
import json

import pytest

from phoenix_trace_evals import evaluate, read

TRACE = "0af7651916cd43dd8448eb211c80319c"


def span(number, name, attributes, status=1, spell=str):
    return {
        "traceId": spell(TRACE),
        "spanId": spell(f"{number:016x}"),
        "parentSpanId": spell(f"{int(number > 1):016x}"),
        "name": name,
        "startTimeUnixNano": str((1_700_000_000 + number) * 10**9),
        "endTimeUnixNano": (1_700_000_000 + (number if number > 1 else 9)) * 10**9 + 5,
        "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()],
        "status": {"code": status},
    }


def spans(error=2, spell=str):
    """In OTel GenAI attributes alone."""
    tool = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "book_room",
        "gen_ai.tool.call.arguments": "{}",
    }
    reply = json.dumps([{"role": "assistant", "parts": [{"type": "text", "content": "The room is booked."}]}])
    chat = {"gen_ai.operation.name": "chat", "gen_ai.output.messages": reply, "gen_ai.usage.input_tokens": "70"}
    return [
        span(1, "invoke_agent", {"gen_ai.operation.name": "invoke_agent"}, 0, spell),
        span(2, "execute_tool book_room", tool, error, spell),
        span(3, "chat", chat, 0, spell),
    ]


def export(listed, key="resourceSpans"):
    return {key: [{"scopeSpans": [{"spans": listed}]}]}


def in_base64(text):
    return base64.b64encode(bytes.fromhex(text)).decode()


TEXTS = {
    "one object": json.dumps(export(spans()), indent=2),
    "a list": json.dumps([export([one]) for one in spans()]),
    "lines": "\r\n\r\n".join(json.dumps(export([one])) for one in reversed(spans())),
    "base64 ids and enum names": json.dumps(export(spans("STATUS_CODE_ERROR", in_base64))),
    "upper-case ids": json.dumps(export(spans(spell=str.upper))),
    "Tempo's batches": json.dumps(export(spans(), "batches")),
    "every span twice": json.dumps(export(spans() * 2)),
    "half an emoji": json.dumps(export(spans())).replace('"chat", "start', '"chat \\ud83d", "start'),
}


@pytest.mark.parametrize("way", TEXTS)
def test_every_spelling_gives_the_same_trace(tmp_path, way):
    (tmp_path / "spans").write_text(TEXTS[way])
    report = evaluate(read(tmp_path / "spans"), config={})
    assert report.traces[["trace_id", "spans", "tool_calls", "tokens"]].values.tolist() == [[TRACE, 3, 1, 70]]
    assert report.findings[["rule", "span_id"]].values.tolist() == [
        ["false_success", f"{3:016x}"],
        ["unrecovered_error", f"{2:016x}"],
    ]


def test_an_events_key_that_is_not_text_is_read_as_text(write, spans_of):
    event = {"name": "gen_ai.choice", "attributes": [{"key": 7, "value": {"stringValue": "Hello"}}]}
    path = write("spans.json", export([span(1, "chat", {"gen_ai.operation.name": "chat"}) | {"events": [event]}]))
    assert spans_of(path).root["events"][0]["attributes"] == {"7": "Hello"}
    assert len(evaluate(path, config={}).traces) == 1
