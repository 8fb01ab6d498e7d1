import re

import pandas as pd
import pytest

from phoenix_trace_evals import Traces, evaluate, golden, paths
from phoenix_trace_evals.testing import agent


def refund(take, amount, task="refund", **metadata):
    run = agent(f"Refund order A-1, take {take}", metadata={"task_id": task, **metadata})
    return run.call("issue_refund", order="A-1", amount=amount).answer("It is refunded.").spans()


def chat(session, *later, first=("get_order",)):
    run = agent("Refund order A-1", system=session)
    for tool in first:
        run.call(tool, order="A-1")
    turns = [run.answer("Shall I?").spans()]
    run.next_trace("yes please")
    for tool in later:
        run.call(tool, order="A-1", reason=session)
    return pd.concat([*turns, run.answer("Bye.").spans()]).assign(**{"attributes.session.id": session})


def test_the_odd_run_out_comes_first_and_is_not_precise():
    masked = agent("Refund it", metadata={"task_id": "refund"}).call("issue_refund", "__REDACTED__").spans()
    runs = [refund(take, amount, trial=take) for take, amount in enumerate([5, 5, 50, 5])]
    found = paths(pd.concat([*runs, masked, refund(8, 5, "pair"), refund(9, 6, "pair")]), config={})
    odd = found.runs.iloc[0]
    assert odd.agreement == 0
    assert odd.doubt == "unlike 3 of 3 other runs, it calls issue_refund with other arguments (amount)"
    assert sorted(found.runs.agreement.fillna(-1)) == pytest.approx([-1, -1, -1, 0, 2 / 3, 2 / 3, 2 / 3])
    assert str(found).index(odd.doubt) < str(found).index("precise")
    assert found.to_html().count('<span class="warn">doubtful</span>') == 1
    assert found.types.iloc[0][["path_type", "runs", "doubtful"]].tolist() == ["precise", 6, 1]
    assert re.search(r"\nprecise +5 .*\ndoubtful +1 ", str(found), re.DOTALL)


def test_runs_that_each_act_on_something_else_are_compared_by_their_tools():
    def run(number):
        begun = agent(f"Refund order A-{number}", metadata={"task_id": "refund"})
        return (begun.call("issue_refund", order=f"A-{number}") if number else begun).answer("Bye.").spans()

    found = paths(pd.concat(map(run, range(9))), config={})
    assert found.runs.doubt.tolist() == ["unlike 8 of 8 other runs, it does not call issue_refund", *[""] * 8]


def test_a_session_is_one_run():
    found = paths(pd.concat([chat("a", "issue_refund"), chat("b", "issue_refund"), chat("c")]), config={})
    assert found.tasks[["task", "runs"]].to_numpy().tolist() == [["Refund order A-1", 3]]
    assert found.runs.description.tolist() == ["get_order", *["get_order → issue_refund"] * 2]
    assert found.runs.agreement.tolist() == [0, 0.5, 0.5]


def test_saved_effects_survive_another_route_and_catch_a_lost_write(command):
    chat("good", "issue_refund").to_json("good.jsonl", orient="records", lines=True, date_format="iso")
    assert command("golden", "save", "good.jsonl", "--on", "effects").status == 0
    assert 'Call `issue_refund` with order = "A-1"' in golden.outline(golden.load("golden.toml"))
    for later, messages in [
        (chat("route", "get_policy", "issue_refund", first=()), []),
        (chat("lost"), ['off the golden path: the run lacks issue_refund {"order":"A-1"}']),
        (chat("more", "issue_refund", "cancel_order"), ["off the golden path: the run has an extra cancel_order"]),
    ]:
        report = evaluate(later, config={"golden": "golden.toml"}, select="golden_drift")
        assert report.findings.message.tolist() == messages


def test_a_path_covers_a_session_only_if_it_says_so():
    traces = Traces(chat("a", "issue_refund"))
    (last,) = (trace for trace in traces if trace.task == "yes please")
    steps = ["get_order", "issue_refund"]
    assert golden.mismatch(golden.expected(steps, scope="session"), traces, last) is None
    assert golden.mismatch(golden.expected(steps), traces, last) == "the run skipped get_order (step 1 of 2)"
