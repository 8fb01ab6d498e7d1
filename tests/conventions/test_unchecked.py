"""A pass means that we saw what the agent did and said."""

import json

import pytest
from conventions.recorded import (
    ARGUMENTS,
    CLAIM,
    agent,
    asks,
    checked,
    llm,
    otlp,
    saved,
    says,
    shown,
    span,
    summary,
    tool,
    user,
)

from phoenix_trace_evals import Traces, evaluate
from phoenix_trace_evals.features.evaluation import read

CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m"}
CALL = json.dumps({"name": "renew_permit", "arguments": ARGUMENTS})
OFFER = {"llm.tools.0.tool.json_schema": {"name": "renew_permit"}}


def reason(report):
    assert summary(report)[0] == "unchecked"
    return report.traces.reason[0]


@pytest.mark.parametrize(
    ("root", "words"),
    [
        (span("GET /", {"http.route": "/"}, span("step", {"acme.tool": "renew"}, error="no")), "known convention"),
        (agent(output=CLAIM), "whole traces"),
        (agent(span("step", {"acme.tool": "renew"}), output=CLAIM), "instrument the model's client and the tools"),
        (agent(span("chat", CHAT), output=CLAIM), "CAPTURE_MESSAGE_CONTENT"),
        (span("chat", CHAT | {"gen_ai.output.messages": [{"role": "assistant", "parts": [{"type": "text"}]}]}), "set "),
        (span("x", {"ai.operationId": "ai.streamText.doStream"}), "recordOutputs"),
        (span("chat", CHAT | {"llm.request.type": "chat"}), "TRACELOOP_TRACE_CONTENT"),
        (agent(llm([user()], says("__REDACTED__"))), "OPENINFERENCE_HIDE_OUTPUTS"),
        (agent(llm([user()], says(CLAIM), dropped=3), output=CLAIM), "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT"),
        (agent(span("renew", {"acme.tool": 1}, error="no"), llm([user()], says(CLAIM))), "the span renew failed"),
        (agent(span("renew", CHAT | {"gen_ai.operation.name": "act"}, error="no"), tool()), "the span renew failed"),
        (llm([user(), says("On it."), {"role": "world", "content": "closed"}], says(CLAIM)), "the role 'world'"),
        (llm([user(), says("RUN renew"), user("Observation: closed")], says(CLAIM)), "as text"),
        (agent(tool()), "no reply is recorded"),
        (agent(llm([user()], asks())), "instrument the tools"),
        (span("chat", CHAT | {"gen_ai.output.messages": [{"role": "assistant", "parts": [{"type": "act"}]}]}), "'act'"),
    ],
)
def test_a_trace_that_hides_what_happened_is_unchecked_and_says_what_to_change(root, words):
    assert words in reason(checked(root))


@pytest.mark.parametrize(
    ("message", "words"),
    [
        ({"role": "robot", "content": CLAIM}, "the role 'robot'"),
        ({"role": "assistant", "content": [{"type": "action", "do": "renew"}]}, "a part of type 'action'"),
        ({"role": "assistant", "content": [{"act": {"do": "renew"}}]}, "the keys ['act']"),
        ({"role": "assistant", "content": "On it.", "ToolRequests": [{"do": "renew"}]}, "the key 'ToolRequests'"),
        ({"type": "plugin_run", "plugin": "renew"}, "'plugin_run'"),
        (says("On it.") | {"trail": {"steps": [{"tool": "renew", "input": {}, "ok": False}]}}, "the key 'trail'"),
        (says([{"kind": "action", "content": "closed"}]), "a part of type 'action'"),
        ("renewed it", "not an object"),
    ],
)
def test_a_message_list_with_something_unknown_is_unchecked(message, words):
    assert words in reason(evaluate(saved([user(), message, says(CLAIM)]), config={}))


@pytest.mark.parametrize(
    "text",
    [
        f"<tool_call>\n{CALL}\n</tool_call>",
        f"One moment. {CALL}",
        f"```json\n{CALL}\n```",
        f"[TOOL_CALLS] [{CALL}]",
        f"<|python_tag|>{CALL}",
        '<function=renew_permit>{"permit_id": "P-204"}</function>',
        '<function_calls>\n<invoke name="renew_permit">',
        "<renew_permit>\n<permit_id>P-204</permit_id>\n</renew_permit>",
        'Thought: renew it\nAction: renew_permit\nAction Input: {"permit_id": "P-204"}',
        'renew_permit(permit_id="P-204")',
        "Action 1: Renew[P-204]",
        '<tool name="other">{}</tool>',
    ],
)
def test_a_call_written_as_text_is_unchecked(text):
    path = saved(otlp(agent(llm([user()], says(text), extra=OFFER))))
    assert "as text" in reason(evaluate(path, config={}, ignore=["unrun_tool_call"]))
    assert list(evaluate(path, config={}).findings.rule) == ["unrun_tool_call"]
    assert [len(trace.written_calls) for frame in read(path).batches() for trace in Traces(frame)] == [1]


@pytest.mark.parametrize(
    "text",
    [
        "Qwen wraps each call in `<tool_call>{...}</tool_call>`.",
        f"The parser gets this:\n```\n<tool_call>{CALL.replace('renew', 'other')}</tool_call>\n```",
        '{"name": "Ada", "input": "a form"}',
        "I can use renew_permit (if you want).",
    ],
)
def test_talk_of_calls_is_no_call(text):
    assert summary(checked(agent(llm([user()], says(text), extra=OFFER))))[0] == "pass"


def test_a_call_in_text_that_a_span_carried_out_is_checked():
    action = says('Action: renew_permit\nAction Input: {"permit_id": "P-204"}')
    assert summary(checked(agent(llm([user()], action), tool(), llm([user()], says(CLAIM))))) == ("pass", set())


def test_a_failed_http_request_beside_the_agents_calls_is_no_unknown_tool():
    assert summary(checked(agent(span("GET", {}, error="404"), llm([user()], says("Which permit?")))))[0] == "pass"


def test_what_a_trace_does_show_is_still_judged():
    verdict, rules = summary(checked(agent(tool(error="closed"), llm([user()], says(CLAIM), dropped=3))))
    assert (verdict, "false_success" in rules) == ("block", True)


def test_a_logs_last_call_may_have_no_result():
    report = evaluate(saved([user(), asks(), shown("renewed"), asks("get_permit", "c2")]), config={})
    assert summary(report) == ("pass", {"incomplete_trace"})
    assert "unrecovered_error" not in set(report.not_checked.rule)


def test_check_says_what_it_understood_and_what_to_change(command):
    out = command("check", saved(otlp(span("chat", CHAT)))).out
    assert "read as: OpenTelemetry GenAI" in out
    assert "unchecked: no messages are recorded: set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT" in out


@pytest.mark.parametrize("result", ["Observation: no", "<tool_response>no", "[Tool result for renew] no"])
def test_a_result_in_the_users_name_gives_away_a_call_in_any_syntax(result):
    assert "as text" in reason(evaluate(saved([user(), says("RUN renew"), user(result), says(CLAIM)]), config={}))
    assert summary(evaluate(saved([user(result), says("Noted.")]), config={}))[0] == "pass"


def test_an_agent_that_crashed_after_an_empty_reply_has_failed():
    crashed = agent(llm([user()], says("")), error="KeyError: 'permit'")
    assert "run_failed" in summary(checked(span("POST /chat", {"http.route": "/chat"}, crashed)))[1]


def test_a_response_that_python_printed_in_an_unknown_shape_is_not_the_agents_words():
    printed = {"openinference.span.kind": "LLM", "output.value": "AcmeResponse(id='ab_48213', said='Renewed')"}
    assert "unknown shape" in reason(checked(agent(span("chat", printed))))
