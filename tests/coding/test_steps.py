import json

from hypothesis import given
from hypothesis import strategies as st

from phoenix_trace_evals import Traces
from phoenix_trace_evals.spans import names
from phoenix_trace_evals.testing import agent


def steps(builder):
    traces = Traces(builder.spans())
    return traces.steps(next(iter(traces)))


def shape(builder):
    return [(step.action, len(step.calls), step.opening, step.status) for step in steps(builder)]


def test_neighbours_with_one_action_merge_whatever_their_tools():
    run = agent("Fix it").read("a.py").run("cat b.py").edit("a.py").run("pytest", "1 failed", exit_code=1)
    assert shape(run) == [("read", 2, "start", "ok"), ("edit", 1, "action", "ok"), ("test", 1, "action", "failed")]


def test_different_actions_do_not_merge():
    run = agent("Go").call("cancel_order", id=1).call("cancel_order", id=2).call("issue_refund", id=1)
    assert [len(step.calls) for step in steps(run)] == [2, 1]


def test_a_corrected_call_recovers_its_step():
    run = agent("Go").call("issue_refund", amount=9, error="too much").call("issue_refund", amount=5)
    assert shape(run) == [("write", 2, "start", "recovered")]


def test_a_search_that_matches_nothing_has_not_failed():
    assert shape(agent("Go").run("grep -r x .", exit_code=1)) == [("search", 1, "start", "ok")]
    assert shape(agent("Go").run("grep -r x no", "No such file", exit_code=2)) == [("search", 1, "start", "failed")]


def test_a_change_of_strategy_splits():
    said = agent("Go").read("a.py").call("read_file", path="b.py", saying="Let me try a different approach.")
    shown = agent("Go").call("get_rate", error="down").call("get_backup_rate")
    assert [[step.opening for step in steps(run)] for run in (said, shown)] == [["start", "strategy"]] * 2


def test_a_compaction_and_a_user_split():
    run = agent("Go").read("a.py").span("compact", attributes={names.COMPACTION: True}).read("b.py")
    chat = agent("Go").read("a.py").answer("Read.").user("And b").read("b.py")
    assert [steps(one)[1].opening for one in (run, chat)] == ["compaction", "user"]


def test_a_masked_outcome_is_unknown():
    assert shape(agent("Go").call("get_order", result="__REDACTED__")) == [("read", 1, "start", "unknown")]


@given(st.lists(st.tuples(st.sampled_from(["get_a", "get_b", "send_c", "think"]), st.booleans()), max_size=8))
def test_steps_hold_every_call_once_and_in_order(calls):
    run = agent("Go")
    for number, (tool, fails) in enumerate(calls):
        run.call(tool, n=number, error="broke" if fails else None)
    found = steps(run)
    assert [json.loads(call.arguments)["n"] for step in found for call in step.calls] == list(range(len(calls)))
    assert [step.number for step in found] == list(range(1, len(found) + 1))
