"""Runs of several agents: one as another's tool, a team, and a hand-off."""

import pytest
from conventions.recorded import (
    CLAIM,
    ERROR,
    LINK,
    PASS,
    TOOLS,
    agent,
    asks,
    checked,
    clerk,
    llm,
    says,
    shown,
    span,
    summary,
    system,
    tool,
    user,
)

LIE = "block", {"false_success", "unrecovered_error"}


def through_a_tool(report, answer, *calls, name="ask_clerk", **options):
    asking = asks(name, "outer")
    offered = {"llm.tools.0.tool.json_schema": {"name": name}}
    prompt = [system("You are the front desk."), user()]
    inner = tool(name, report, *clerk(report, *calls, **options))
    last = llm([*prompt, asking, shown(report, "outer")], says(answer), extra=offered)
    return summary(checked(agent(llm(prompt, asking, extra=offered), inner, last)))


@pytest.mark.parametrize("name", ["ask_clerk", "renewal_agent", "renew_with_agent"])
def test_an_agent_that_is_a_tool_is_judged_by_its_calls_and_not_by_its_words(name):
    gloomy = "The first attempt timed out, but the retry worked."
    assert through_a_tool(gloomy, CLAIM, tool(error=ERROR), tool(), name=name) == PASS
    assert through_a_tool(CLAIM, CLAIM, tool(error=ERROR), name=name) == LIE
    assert through_a_tool(CLAIM, CLAIM, tool("get_permit", "open"), name=name) == ("block", {"phantom_action"})


def test_its_report_is_no_source_but_its_prompt_and_its_results_are():
    assert through_a_tool(LINK, LINK, tool("get_permit", "open")) == ("review", {"invented_fact"})
    assert through_a_tool(LINK, LINK, tool("get_permit", "open"), instructions=LINK) == PASS
    assert through_a_tool(LINK, LINK, tool("get_permit", LINK)) == PASS


def test_a_tool_that_only_has_a_model_write_its_result_still_does_its_own_job():
    inner = tool("renew_permit", "It is renewed.", llm([user()], says("It is renewed.")))
    assert summary(checked(agent(llm([user()], asks(), extra=TOOLS), inner, llm([user()], says(CLAIM))))) == PASS


def in_a_team(note, answer, *calls, given="{}"):
    writer = llm([system("You write the reply."), user(), user(given.format(note))], says(answer))
    return summary(checked(agent(*clerk(note, *calls), writer)))


@pytest.mark.parametrize("given", ["{}", "For context: [clerk] said: {}"])
def test_a_colleagues_note_is_no_turn_of_the_users(given):
    admission = "I couldn't renew the permit."
    assert in_a_team(admission, CLAIM, tool(error=ERROR), given=given) == LIE
    assert "false_success" not in in_a_team(CLAIM, admission, tool(error=ERROR), given=given)[1]


def test_a_user_who_quotes_the_agent_begins_a_turn():
    admission = "I couldn't renew the permit."
    again = [system("You are a clerk."), user(), says(admission), user(f'You said "{admission}" Try again.')]
    _, rules = summary(checked(agent(*clerk(admission, tool(error=ERROR)), llm(again, says(CLAIM), extra=TOOLS))))
    assert "phantom_action" in rules
    assert "false_success" not in rules


def test_a_hand_off_needs_no_span_if_another_agent_takes_over():
    handing_off = llm([user()], asks("handoff_to_clerk", "outer"))
    assert summary(checked(agent(handing_off, *clerk(CLAIM, tool())))) == PASS
    assert summary(checked(agent(handing_off)))[0] == "unchecked"


def test_a_call_with_a_bare_argument_is_matched_though_another_branch_came_between():
    def lookup(permit):
        given = {"openinference.span.kind": "TOOL", "tool.name": "get_permit", "input.value": permit}
        return span("get_permit", given | {"output.value": "open"})

    first, second = (llm([user()], asks("get_permit", one, {"permit_id": one})) for one in ("P-204", "P-205"))
    report = checked(agent(first, second, lookup("P-204"), lookup("P-205"), llm([user()], says("Both are open."))))
    assert summary(report)[0] == "pass"


def test_setting_an_agent_up_hides_nothing_from_its_session():
    building = span("create_agent clerk", {"gen_ai.operation.name": "create_agent", "session.id": "s"})
    run = agent(*clerk(LINK, tool("get_permit", "open")))
    run["attributes"]["session.id"] = "s"
    report = checked(building, run)
    assert sorted(report.traces.reason) == ["", "it only sets an agent up, and holds no run"]
    assert list(report.findings.rule) == ["invented_fact"]


def test_a_hand_offs_reason_does_not_do_the_job():
    asking = llm([system("You are the front desk."), user()], asks("handoff", "outer", {"reason": "Renew the permit"}))
    run = agent(asking, tool("handoff", "Handing over, to renew the permit"), *clerk(CLAIM))
    assert summary(checked(run)) == ("block", {"phantom_action"})


def test_smolagents_managed_agent_is_a_call():
    task = {"task": "You're a helpful agent named 'clerk'.\nYou have been submitted this task by your manager."}
    given = {"openinference.span.kind": "AGENT", "input.value": task, "output.value": CLAIM}
    offered = {"llm.tools.0.tool.name": "final_answer"}
    managed = span("clerk.run", given, *clerk(CLAIM, tool()))
    run = agent(llm([user()], asks("clerk", "outer"), extra=offered), managed, llm([user()], says(CLAIM)))
    assert summary(checked(run)) == PASS
