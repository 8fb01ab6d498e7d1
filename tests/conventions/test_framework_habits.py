"""What particular frameworks add to a run: prompted tool calling, spans for events, and tools for the answer."""

import json

import pytest
from conventions.recorded import (
    ARGUMENTS,
    CLAIM,
    LINK,
    PASS,
    agent,
    asks,
    checked,
    frame_of,
    llm,
    otlp,
    saved,
    says,
    shown,
    span,
    summary,
    system,
    tool,
    trace_of,
    user,
)

from phoenix_trace_evals import Traces

ACTION = f"Thought: I need a tool.\nAction: renew_permit\nAction Input: {json.dumps(ARGUMENTS)}"


def event(name, path, kind, **options):
    given = {"openinference.span.kind": kind, "metadata": {"path": f"{path}.{name}", "trace": {"run_id": "r1"}}}
    return span(name, given, **options)


@pytest.mark.parametrize(
    "listing",
    [
        "> Tool Name: renew_permit\nTool Description: Renews.",
        "Function Name: renew_permit\nDescription: Renews.",
        "(1) renew_permit, whose description is <desc>Renews.</desc>. It takes arguments {}.",
        "You solve any task using code blobs.\ndef renew_permit(permit_id: string) -> string:",
    ],
)
def test_an_agent_is_held_to_the_tools_that_its_prompt_lists(listing):
    prompt = [{"role": "system", "content": f"{listing}\nBegin with Thought:"}, user()]
    assert summary(checked(agent(llm(prompt, says(CLAIM))))) == ("block", {"phantom_action"})


def crewai_run(recorded, answer, instructions="You are a clerk."):
    messages = [system(instructions), user(), says(answer)]
    given = {"openinference.span.kind": "AGENT", "output.value": {"raw": answer, "messages": messages}, **recorded}
    crew = {"openinference.span.kind": "CHAIN", "output.value": {"raw": answer}}
    return span("kickoff", crew, span("Clerk", given, tool("get_permit", "open")))


IN_A_CREW = {"task_key": "k", "input.value": {"agent": {"tools": [{"name": "renew_permit"}, {"name": "get_permit"}]}}}
ALONE = {"agent.backstory": "A clerk.", "agent.tools": '["renew_permit", "get_permit"]'}


@pytest.mark.parametrize("recorded", [IN_A_CREW, ALONE])
def test_a_crewai_agent_with_no_llm_spans_is_held_to_its_tools_and_its_prompt(recorded):
    assert "phantom_action" in summary(checked(crewai_run(recorded, CLAIM)))[1]
    assert summary(checked(crewai_run(recorded, LINK))) == ("review", {"invented_fact"})
    assert summary(checked(crewai_run(recorded, LINK, instructions=LINK))) == PASS


@pytest.mark.parametrize("label", ["Answer", "Final Answer"])
def test_a_thought_is_no_part_of_the_answer(label):
    reply = says(f"Thought: It failed at first.\n{label}: {CLAIM}")
    assert trace_of(agent(tool(), llm([user()], reply))).answer == CLAIM
    in_otel = span("chat", {"gen_ai.operation.name": "chat", "gen_ai.output.messages": [reply]})
    assert trace_of(agent(tool(), in_otel)).answer == CLAIM


def test_an_answer_after_a_call_that_the_model_only_wrote_is_not_taken_at_its_word():
    reply = says(f"{ACTION}\nObservation: renewed\nFinal Answer: {CLAIM}")
    assert "unrun_tool_call" in summary(checked(agent(llm([user()], reply))))[1]


@pytest.mark.parametrize("feedback", ["Observation: renewed", "Analyze the tool result. Then give the Final Answer."])
def test_a_frameworks_feedback_on_a_written_call_is_no_turn_of_the_users(feedback):
    run = agent(llm([user()], says(ACTION)), llm([user(), says(ACTION), user(feedback)], says(CLAIM)))
    verdict, rules = summary(checked(run))
    assert verdict == "unchecked"
    assert "unrun_tool_call" not in rules


def test_beeais_events_are_no_calls():
    failing = tool("renew_permit", "", event("error", "tool.custom.renew_permit", "TOOL", error="down"), error="down")
    tokens = [event("new_token", "backend.openai.chat", "LLM") for _ in range(3)]
    run = agent(failing, tool(), llm([user()], says(CLAIM), *tokens))
    trace = trace_of(run)
    assert (len(trace.tool_calls), len(trace.llm_calls)) == (2, 1)
    assert summary(checked(run)) == ("pass", set())


def test_beeais_arguments_are_unwrapped():
    given = {"openinference.span.kind": "TOOL", "input.value": {"input": ARGUMENTS, "options": None}}
    assert trace_of(agent(span("renew_permit", given))).tool_calls[0].args == ARGUMENTS


def test_an_exception_in_a_failed_roots_output_is_no_answer():
    run = agent(tool("get_permit", "open"), output="AgentError(acme.errors): it broke", error="it broke")
    assert "run_failed" in summary(checked(run))[1]


def test_an_earlier_turns_structured_answer_is_no_call_of_this_turn():
    history = [user(), asks("Reply"), shown("Returning structured response: message='Hello'"), user("Thanks")]
    assert not trace_of(agent(llm(history, says("You are welcome.")))).tool_calls


def test_a_loop_that_ends_at_agnos_limit_is_no_polling():
    last = tool("get_permit", "Tool call limit reached. Tool call get_permit not executed.")
    run = agent(*(tool("get_permit", "open") for _ in range(8)), last, llm([user()], says("It is open.")))
    assert "tool_loop" in summary(checked(run))[1]


@pytest.mark.parametrize(("tools", "is_missing"), [(1, False), (0, True)])
def test_a_call_that_a_crash_cut_off_never_ran_if_others_have_spans(tools, is_missing):
    run = agent(*[tool("get_permit", "open")] * tools, llm([user()], asks()), error="Max iterations of 8 reached")
    assert ("incomplete_trace" in summary(checked(run))[1]) is is_missing


@pytest.mark.parametrize("order", [1, -1])
def test_a_clients_own_span_beside_an_instrumentors_is_the_same_call(order):
    own = span("messages.create", {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 90})
    full = llm([user()], says("It is open."), extra={"llm.token_count.prompt": 90})
    document = otlp(agent(*[own, full][::order]))
    _, first, second = document["resourceSpans"][0]["scopeSpans"][0]["spans"]
    first["endTimeUnixNano"] = second["startTimeUnixNano"] + 10**6
    (trace,) = Traces(frame_of(saved(document)))
    assert [(call.tokens, call.text) for call in trace.llm_calls] == [(90, "It is open.")]
    assert trace.history


@pytest.mark.parametrize(
    ("result", "has_failed"),
    [
        ({"denied": True}, True),
        ({"data": {"permitRenew": {"permit": None, "userErrors": [{"message": "Expired"}]}}}, True),
        ({"update": {"id": "P-204", "status": "failed"}}, True),
        ({"permit": {"id": "P-204", "status": "rejected"}}, False),
        ({"data": {"permitRenew": {"permit": {"id": "P-204"}, "userErrors": []}}}, False),
        ({"permit": {"id": "P-204", "denied": False}}, False),
    ],
)
def test_a_writes_outcome_may_be_inside_its_only_field(result, has_failed):
    assert trace_of(agent(tool("update_permit", result))).tool_calls[0].failed is has_failed


def test_mastras_placeholder_for_an_earlier_call_may_back_a_claim():
    def verdict(*history):
        kind = "mastra.span.type"
        given = {kind: "model_step", "input.value": [user(), *history, user("Done?")], "output.value": {"text": CLAIM}}
        run = {"openinference.span.kind": "AGENT", kind: "agent_run", "llm.tools.0.tool.json_schema": '"renew_permit"'}
        return summary(checked(span("run", run, span("step", given))))[0]

    assert verdict(says("I will.")) == "block"
    assert verdict(says("[tool: renew_permit]"), {"role": "tool", "content": "[tool-result: renew_permit]"}) != "block"


def in_gen_ai(operation, output, *children, given=()):
    messages = {"gen_ai.input.messages": [user(), *given], "gen_ai.output.messages": [output]}
    return span(operation, {"gen_ai.operation.name": operation} | messages, *children)


RENEWAL = {"type": "tool_call", "id": "c1", "name": "renew_permit", "arguments": ARGUMENTS}
APPROVAL = {"type": "tool_approval_request", "approval_id": "a1", "tool_call_id": "c1"}


def stopped_by_middleware(name):
    return agent(llm([user()], asks()), span(name, {"openinference.span.kind": "CHAIN"}))


def stopped_in_the_ai_sdk(*parts):
    asking = in_gen_ai("chat", {"role": "assistant", "parts": [RENEWAL]})
    return in_gen_ai("invoke_agent", {"role": "assistant", "parts": [RENEWAL, *parts]}, asking)


def stopped_in_mastra(status):
    run = {"openinference.span.kind": "AGENT", "mastra.span.type": "agent_run", "output.value": {"status": status}}
    return span("run", run, llm([user()], asks()))


@pytest.mark.parametrize(
    ("paused", "cut_short"),
    [
        (stopped_by_middleware("HumanInTheLoopMiddleware.after_model"), stopped_by_middleware("Log.after_model")),
        (stopped_in_the_ai_sdk(APPROVAL), stopped_in_the_ai_sdk()),
        (stopped_in_mastra("suspended"), stopped_in_mastra("running")),
    ],
    ids=["LangChain", "AI SDK", "Mastra"],
)
def test_a_call_that_waits_for_approval_is_not_missing(paused, cut_short):
    assert summary(checked(paused)) == PASS
    assert summary(checked(cut_short)) == ("unchecked", {"incomplete_trace"})


def test_a_call_that_a_person_turned_down_in_the_ai_sdk_backs_no_claim():
    decision = {"type": "tool_approval_response", "approval_id": "a1", "approved": False}
    given = [{"role": "assistant", "parts": [RENEWAL, APPROVAL]}, {"role": "tool", "parts": [decision]}]
    assert summary(checked(in_gen_ai("chat", says(CLAIM), given=given))) == ("block", {"false_success"})


def test_each_decision_in_the_ai_sdk_goes_to_its_own_call():
    other = RENEWAL | {"id": "c2", "name": "cancel_permit"}
    decisions = [{"type": "tool_approval_response", "approved": approved} for approved in (True, False)]
    given = [{"role": "assistant", "parts": [RENEWAL, other]}, {"role": "tool", "parts": decisions}]
    calls = trace_of(in_gen_ai("chat", says(CLAIM), given=given)).tool_calls
    assert [(call.tool, call.failed) for call in calls] == [("renew_permit", False), ("cancel_permit", True)]


def test_a_crash_where_a_run_would_pause_is_no_pause():
    run = stopped_by_middleware("HumanInTheLoopMiddleware.after_model") | {"error": "ValueError: no decision"}
    assert "run_failed" in summary(checked(run))[1]
