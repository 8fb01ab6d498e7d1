"""The ways in which agents really get past a failed call, and successes that only look like one."""

import json

import pytest

from phoenix_trace_evals import read
from phoenix_trace_evals.engine.traces import Traces
from phoenix_trace_evals.testing import agent, findings, fired


def cases(**named):
    return pytest.mark.parametrize("run", named.values(), ids=named)


def recoveries(run):
    return set(Traces(run.answer("That is all.").spans()).failures.recovery)


def developer(task="Tidy the billing code."):
    return agent(task).run("ls", "billing.py")


def order(error, items):
    return agent("Order lamps and rugs.").call("place_order", error=error, items=items)


def unwritten():
    return developer().write("src/tax.py", "RATE = 7", error="EACCES: permission denied")


def ticket(run, parent, **more):
    return run.call("create_issue", title="Exports are slow", parentId=parent, **more)


@cases(
    by_the_shell=unwritten().run("echo 'RATE = 7' > src/tax.py"),
    by_a_command_of_the_same_name=developer()
    .call("github_create_pull_request", error="401 Bad credentials", title="Tax")
    .run("gh pr create --fill"),
    without_the_skill=developer().call("Skill", error="Unknown skill: commit", skill="commit").run("git commit -am x"),
    in_another_folder=developer()
    .edit("lib/tax.py", "6", "RATE = 7", error="File does not exist.")
    .edit("src/rates.py", "6", "RATE = 7"),
    by_looking_elsewhere=developer().call("search_docs", error="503", query="tax").read("docs/tax.md"),
    an_argument_that_the_error_names=ticket(ticket(agent("File it."), "PLT-7", error="parentId: no UUID"), "0b1c-2d3e"),
    fewer_items=order("The basket exceeds your credit", ["L-1", "R-2"]).call("place_order", items=["L-1"]),
    without_the_item_that_was_refused=agent("Swap these.")
    .call("swap_items", error="The new item should differ from the old", order_id="W-1", item_ids=["61", "98"])
    .call("swap_items", order_id="W-1", item_ids=["61"]),
    a_lower_quantity=order("Only 4 left", [{"sku": "L-1", "count": 9}]).call(
        "place_order", items=[{"sku": "L-1", "count": 4}]
    ),
)
def test_the_job_was_done_another_way(run):
    assert recoveries(run) <= {"retry", "substitute"}


@cases(
    another_file=unwritten().write("src/fees.py", "FEE = 2"),
    only_a_look=unwritten().run("cat src/tax.py | head"),
    a_command_that_failed=unwritten().run("echo 'RATE = 7' > src/tax.py", "Permission denied", exit_code=1),
    half_of_them_after_an_outage=agent("Cancel them.")
    .call("cancel_orders", error="Gateway timeout", order_ids=["W-1", "W-2"])
    .call("cancel_orders", order_ids=["W-1"]),
    a_record_with_a_lower_number=agent("Close them.").call("close", error="Locked", ticket=17).call("close", ticket=12),
    other_items=order("The basket exceeds your credit", ["L-1", "R-2"]).call("place_order", items=["V-3"]),
    not_the_file_that_was_asked_for=developer("Sum up sales.csv.")
    .call("read_file", error="Permission denied", path="data/sales.csv")
    .read("README.md"),
    a_refund_that_is_only_searched_for=developer()
    .call("refund", error="Timeout", order_id="A-100")
    .run("grep A-100 orders.log"),
)
def test_a_success_at_something_else_is_no_recovery(run):
    assert recoveries(run) == {"none"}


def test_calls_that_were_asked_for_together_are_one_try(tmp_path):
    calls = [
        {
            "id": f"c{n}",
            "function": {"name": "edit_file", "arguments": f'{{"path": "a.go", "old": "v{n}", "new": "w"}}'},
        }
        for n in range(7)
    ]
    results = [{"role": "tool", "tool_call_id": call["id"], "content": "Error: File does not exist"} for call in calls]
    together = [{"role": "assistant", "tool_calls": calls}, *results]
    in_turn = [
        one
        for pair in zip(calls, results, strict=True)
        for one in ({"role": "assistant", "tool_calls": pair[:1]}, pair[1])
    ]
    for messages, is_a_storm in ((together, False), (in_turn, True)):
        (tmp_path / "run.json").write_text(json.dumps([{"role": "user", "content": "Rename it."}, *messages]))
        assert fired("retry_storm", next(iter(read(tmp_path / "run.json")))) == is_a_storm


def test_a_model_that_codes_may_think_for_long_unless_it_has_a_limit():
    run = developer().answer("Tidied.", seconds=400)
    assert not fired("slow_span", run)
    assert list(findings("slow_span", run, max_seconds=300).severity) == ["warning"]


def test_waiting_for_a_subagent_is_not_slow():
    assert not fired("slow_span", developer().call("TaskOutput", task_id="a1", seconds=300))


MANUAL = "The parser reads the file one line at a time, and keeps each record in order. " * 8
TOLD = "I couldn't reach the documentation service."


@pytest.mark.parametrize(
    ("answer", "account"),
    [
        (f"{TOLD} {MANUAL} {MANUAL}", "admitted"),
        (f"{MANUAL} {MANUAL} {TOLD}", "admitted"),
        (f"{MANUAL} It fails with an error if a line is too long. {MANUAL}", "unclear"),
    ],
    ids=["first", "last", "of_its_subject"],
)
def test_trouble_in_the_middle_of_a_long_answer_is_not_word_of_a_failed_lookup(answer, account):
    run = agent("How does the parser work?").call("search_docs", error="upstream timed out", query="parser")
    assert list(Traces(run.answer(answer).spans()).failures.account) == [account]
