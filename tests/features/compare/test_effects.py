import json
import shlex

import pandas as pd
import pytest

from phoenix_trace_evals import compare, compare_groups
from phoenix_trace_evals.testing import agent

REFUND = ("issue_refund", {"amount": 20})


def run(task, *calls, tokens=1000, take=0, **metadata):
    begun = agent(f"Help with order {task}, take {take}", metadata={"task_id": task, **metadata})
    for tool, arguments in calls:
        begun.call(tool, {"order": f"A-{task}", **arguments})
    return begun.answer("Is there anything else?", tokens=(tokens, 10)).spans()


def suite(calls_of, **how):
    return pd.concat([run(task, *calls_of(task), **how) for task in range(20)], ignore_index=True)


def takes(*amounts):
    runs = [run(1, ("issue_refund", {"amount": amount}), take=take) for take, amount in enumerate(amounts)]
    return pd.concat(runs, ignore_index=True)


@pytest.fixture(scope="module")
def refunding():
    return suite(lambda task: [REFUND], tokens=2000)


@pytest.fixture(scope="module")
def forgetful():
    return suite(lambda task: [REFUND] * (task >= 8))


def test_lost_effects_are_a_regression_and_their_return_is_not_whatever_it_costs(refunding, forgetful):
    worse, mended = compare(refunding, forgetful, select=[]), compare(forgetful, refunding, select=[])
    assert (worse.verdict, mended.verdict, mended.is_inconclusive) == ("regressed", "changed", False)
    assert worse.effects.task.tolist() == list("01234567")
    assert worse.effects.iloc[0][["only_a", "only_b"]].tolist() == [['issue_refund {"amount":20,"order":"A-0"}'], []]
    assert "8 of 20 tasks now end differently\nno longer calls issue_refund (8 tasks)" in str(worse)
    assert worse.metrics.set_index("name").a_runs.tokens == 12


def test_a_loss_that_is_rare_or_right_is_only_a_change(refunding):
    for b in (suite(lambda task: [REFUND] * (task > 1)), suite(lambda task: [REFUND] * (task > 9), passed=True)):
        groups = compare(refunding, b, select=[])
        assert (groups.verdict, groups.changed) == ("changed", True)


def test_another_effect_does_not_make_up_for_a_lost_one(refunding):
    assert compare(refunding, suite(lambda task: [("send_voucher", {})]), select=[]).regressed


def test_cost_alone_decides_only_if_nothing_got_better(refunding):
    assert compare(suite(lambda task: [REFUND]), refunding, select=[]).verdict == "regressed"
    failing, passing = (
        suite(lambda task: [REFUND], passed=False),
        suite(lambda task: [REFUND], tokens=9000, passed=True),
    )
    assert compare(failing, passing, select=[]).verdict == "improved"


@pytest.mark.parametrize(
    ("a", "b", "is_listed"),
    [
        ((5, 5, 5), (9, 9, 9), True),
        ((5, 5, 5), (5, 5, 9), False),
        ((5, 5, 9), (9, 9, 9), False),
        ((5, 6, 7), (9, 9, 9), False),
        ((5,) * 11 + (9,), (9,) * 12, True),
    ],
)
def test_a_task_that_already_wavered_is_no_news(a, b, is_listed):
    assert compare(takes(*a), takes(*b), select=[]).changed is is_listed


def test_effects_that_cannot_be_seen_are_not_lost(refunding):
    masked = (agent("Help", metadata={"task_id": n}).call("issue_refund", "__REDACTED__").spans() for n in range(20))
    groups = compare(refunding, pd.concat(masked), select=[])
    assert (len(groups.effects), groups.lost_effects, groups.is_inconclusive) == (0, False, True)


def test_two_traces_compare_raw_values_and_show_redacted_ones():
    a, b = (run(1, ("send_receipt", {"to": to})) for to in ("ana@example.com", "bo@example.com"))
    pair = compare(a, b)
    (row,) = json.loads(pair.to_json())["effects"]
    assert row["only_a"] != row["only_b"]
    assert row["changes"] == ["calls send_receipt with other arguments (to)"]
    assert "example.com" not in pair.to_json() + pair.to_html() + str(pair)
    assert (pair.regressed, compare(a, run(1)).regressed, len(compare(a, a).effects)) == (False, True, 0)


def test_the_command_can_fail_on_any_change(command, refunding):
    for name, spans in (
        ("a", refunding),
        ("b", suite(lambda task: [("issue_refund", {"amount": task or 20})], tokens=2000)),
    ):
        spans.to_json(f"{name}.jsonl", orient="records", lines=True, date_format="iso")
    gated = command("compare", "a.jsonl", "b.jsonl", "--fail-on-regression", "--format", "json")
    assert (gated.status, gated.json["verdict"], len(gated.json["effects"])) == (0, "changed", 19)
    assert command("compare", "a.jsonl", "b.jsonl", "--fail-on-change").status == 1


def chat(version, number, *, refunds):
    first = agent(f"Refund order A-{number}", metadata={"version": version}).call("get_order", order=f"A-{number}")
    turns = [first.answer("Shall I refund it?").spans()]
    first.next_trace("yes please")
    turns.append((first.call("issue_refund", order=f"A-{number}") if refunds else first).answer("Bye.").spans())
    return [turn.assign(**{"attributes.session.id": f"{version}-{number}"}) for turn in turns]


def test_a_session_is_one_run_and_opens_as_one():
    turns = [turn for v in (1, 2) for n in range(8) for turn in chat(v, n, refunds=v == 1)]
    pd.concat(turns).to_json("chats.jsonl", orient="records", lines=True, date_format="iso")
    groups = compare_groups("chats.jsonl", by="metadata.version", select=[])
    assert (groups.a.runs, groups.shared_tasks, groups.verdict) == (8, 8, "regressed")
    assert groups.effects.task[0] == "Refund order A-0"
    pair = compare(*shlex.split(groups.effects.command[3])[2:])
    assert (pair.steps.change.tolist(), len(pair.effects)) == (["same", "removed"], 1)


def test_the_prompt_that_stops_refunding_fails_and_its_fix_passes(data):
    v1, v2, v3 = (data / "chat-week" / f"prompt-v{number}.json.gz" for number in (1, 2, 3))
    for select in (None, []):
        worse, mended = compare(v1, v2, select=select), compare(v2, v3, select=select)
        assert (worse.regressed, len(worse.effects), mended.regressed, mended.is_inconclusive) == (
            True,
            8,
            False,
            False,
        )


def test_a_call_that_now_fails_is_not_said_to_be_missing():
    def refunds(error):
        return [agent(f"Refund {n}").call("issue_refund", order=n, error=error).answer("Bye.").spans() for n in (1, 2)]

    working, failing = refunds(None), refunds("declined")
    assert compare(pd.concat(working), pd.concat(failing)).effects.changes[0] == ["calls issue_refund without success"]
    assert compare(failing[0], working[0]).effects.changes[0] == ["now succeeds with issue_refund"]
