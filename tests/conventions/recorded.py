"""Small traces in any convention, as an OTLP file holds them."""

import json
import secrets
import time
from pathlib import Path

from phoenix_trace_evals import Traces, evaluate
from phoenix_trace_evals.features.evaluation import read

TASK, CLAIM, ERROR = "Renew permit P-204.", "I have renewed permit P-204.", "the registry is closed"
ARGUMENTS = {"permit_id": "P-204"}
PASS = "pass", set()
LINK = "Renew it at https://permits.example.com/renew."
TOOLS = {
    "llm.tools.0.tool.json_schema": {"name": "renew_permit"},
    "llm.tools.1.tool.json_schema": {"name": "get_permit"},
}


def span(name, attributes, *children, error=None, events=(), dropped=0):
    return locals()


def _typed(value):
    if isinstance(value, int):
        return {"intValue": value}
    return {"stringValue": value if isinstance(value, str) else json.dumps(value)}


def _pairs(attributes):
    return [{"key": key, "value": _typed(value)} for key, value in attributes.items()]


def otlp(*roots):
    """Each root is a trace. A span lasts a second longer than those under it, which run one after another."""
    rows, clock = [], [time.time_ns() - 3600 * 10**9]

    def tick():
        clock[0] += 10**9
        return clock[0]

    def add(one, trace_id, parent):
        row = {
            **{"traceId": trace_id, "spanId": secrets.token_hex(8), "parentSpanId": parent, "name": one["name"]},
            "attributes": _pairs(one["attributes"]),
            "status": {} if one["error"] is None else {"code": 2, "message": one["error"]},
            "events": [
                {"name": name, "timeUnixNano": tick(), "attributes": _pairs(given)} for name, given in one["events"]
            ],
            "droppedAttributesCount": one["dropped"],
            "startTimeUnixNano": tick(),
        }
        rows.append(row)
        for child in one["children"]:
            add(child, trace_id, row["spanId"])
        row["endTimeUnixNano"] = tick()

    for root in roots:
        add(root, secrets.token_hex(16), "")
    return {"resourceSpans": [{"scopeSpans": [{"spans": rows}]}]}


def saved(document):
    path = Path(f"{secrets.token_hex(4)}.json")
    path.write_text(json.dumps(document))
    return path


def checked(*roots, **config):
    return evaluate(saved(otlp(*roots)), config=config)


def frame_of(path):
    (frame,) = read(path).batches()
    return frame


def trace_of(root):
    (trace,) = Traces(frame_of(saved(otlp(root))))
    return trace


def summary(report):
    """The one trace's verdict, and the rules that fired."""
    (verdict,) = report.traces.verdict
    assert not report.errors
    return verdict, set(report.findings.rule)


def agent(*children, output=None, **options):
    given = {"openinference.span.kind": "AGENT", "input.value": TASK} | ({"output.value": output} if output else {})
    return span("agent", given, *children, **options)


def tool(name="renew_permit", result="renewed", *children, **options):
    given = {"openinference.span.kind": "TOOL", "tool.name": name, "input.value": ARGUMENTS, "output.value": result}
    return span(name, given, *children, **options)


def system(text):
    return {"role": "system", "content": text}


def user(text=TASK):
    return {"role": "user", "content": text}


def says(text):
    return {"role": "assistant", "content": text}


def asks(name="renew_permit", call_id="c1", arguments=ARGUMENTS):
    call = {"id": call_id, "function": {"name": name, "arguments": json.dumps(arguments)}}
    return {"role": "assistant", "tool_calls": [call]}


def shown(result, call_id="c1"):
    return {"role": "tool", "tool_call_id": call_id, "content": result}


def llm(prompt, reply, *children, extra=None, **options):
    """An OpenInference span of OpenAI messages."""
    given = {"openinference.span.kind": "LLM", "llm.model_name": "m", **(extra or {})}
    for side, messages in (("input", prompt), ("output", [reply] if reply else [])):
        for at, message in enumerate(messages):
            prefix = f"llm.{side}_messages.{at}.message."
            given |= {prefix + key: value for key, value in message.items() if key != "tool_calls"}
            for number, call in enumerate(message.get("tool_calls", ())):
                fields = {"id": call["id"], **{f"function.{key}": value for key, value in call["function"].items()}}
                given |= {f"{prefix}tool_calls.{number}.tool_call.{key}": value for key, value in fields.items()}
    return span("chat", given, *children, **options)


def clerk(report, *calls, instructions="You are a clerk."):
    """The spans of an agent that makes those calls and then says `report`."""
    prompt = [system(instructions), user()]
    steps = [one for call in calls for one in (llm(prompt, asks(call["name"], ""), extra=TOOLS), call)]
    return [*steps, llm(prompt, says(report), extra=TOOLS)]
