import random
import uuid

import pytest

from phoenix_trace_evals import Traces
from phoenix_trace_evals.engine.config import load_config
from phoenix_trace_evals.engine.runs import effects_of
from phoenix_trace_evals.model.effects import comparable
from phoenix_trace_evals.testing import agent

ONE, OTHER = (str(uuid.UUID(int=random.Random(seed).getrandbits(128))) for seed in (1, 2))


def effects(run, config=None):
    traces = Traces(run.answer("Done.").spans(), load_config(config or {}))
    return effects_of(traces, next(iter(traces)))


def named(run, config=None):
    return sorted((one.tool, one.args) for one in effects(run, config))


def test_only_calls_that_changed_something_count():
    run = agent("Refund it").call("get_order", order="A-1").call("issue_refund", order="A-2", error="declined")
    run.call("issue_refund", order="A-1").call("issue_refund", order="A-1").call("transfer_to_human", team="billing")
    assert named(run) == [("issue_refund", {"order": "A-1"})]


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ({"reason": "late"}, {"reason": "lost"}, True),
        ({"extra": "it never came at all"}, {"extra": "the parcel went missing"}, True),
        ({"extra": "お客様の荷物が届かなかったため"}, {}, True),
        ({"idempotency_key": "k1"}, {"idempotency_key": "k2"}, True),
        ({"reference": ONE}, {"reference": OTHER}, True),
        ({"at": "2026-03-02T10:15:07Z"}, {"at": "2026-03-04T08:01:44Z"}, True),
        ({"amount": 5, "coupon": None}, {"amount": 5.0}, True),
        ({"items": ["a1", "b2"]}, {"items": ["b2", "a1"]}, True),
        ({"amount": 5}, {"amount": 50}, False),
        ({"at": "2026-03-02T10:15:00Z"}, {"at": "2026-03-02T10:30:00Z"}, False),
        ({"address": "12 rue de la paix"}, {"address": "14 rue de la paix"}, False),
        ({"reason_code": "late"}, {"reason_code": "lost"}, False),
        ({"to": "ana@example.com"}, {"to": "bo@example.com"}, False),
        ({"lines": [{"sku": "a1", "count": 1}]}, {"lines": [{"sku": "a1", "count": 2}]}, False),
    ],
)
def test_which_arguments_say_what_was_changed(one, other, is_same):
    a, b = (effects(agent("Refund it").call("issue_refund", {"order": "A-1", **given})) for given in (one, other))
    assert (a == b) is is_same


@pytest.mark.parametrize("key", ["ticket_id", "ticket_no", "ticket_key"])
def test_an_id_counts_if_it_was_given_and_not_if_the_run_made_it(key):
    def assigning(ticket, *, is_new):
        run = agent("Hand it to Bo").call("create_ticket" if is_new else "find_ticket", result={key: ticket})
        return effects(run.call("assign_ticket", owner="bo", **{key: ticket}))

    for tickets in (("T-1", "T-2"), (7, 8), (ONE, OTHER)):
        assert len({assigning(ticket, is_new=True) for ticket in tickets}) == 1
        assert len({assigning(ticket, is_new=False) for ticket in tickets}) == 2


def test_the_config_says_which_arguments_count():
    def run():
        return agent("Refund it").call("issue_refund", order="A-1", amount=5, reason="late")

    for arguments, kept in ((["reason", "order"], {"order": "A-1", "reason": "late"}), ([], {})):
        assert named(run(), {"tools": {"issue_*": {"effect_arguments": arguments}}}) == [("issue_refund", kept)]
    assert named(run(), {"tools": {"issue_refund": {"side_effect": False}}}) == []


def test_a_tool_with_an_unknown_verb_counts_if_its_result_says_that_it_acted():
    run = agent("Help").call("waive_fee", fee=3, result="Fee waived").call("weather", city="Oslo", result="Rain")
    assert named(run) == [("waive_fee", {"fee": 3})]
    run = agent("Help").call("dim_lights", to=3, result={"success": True}).call("health", result={"status": "ok"})
    assert named(run.call("weather", city="Oslo", result={"ok": True, "sky": "rain"})) == [("dim_lights", {"to": 3})]


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [(10, "10", True), (10, "10.00", True), (2.5, "2.5", True), (7, "007", False), ("1.1", "1.10", False)],
)
def test_quotes_around_a_number_are_no_change(one, other, is_same):
    a, b = comparable([effects(agent("Refund it").call("issue_refund", amount=given)) for given in (one, other)])
    assert (a == b) is is_same


def test_masked_calls_leave_effects_unknown():
    assert effects(agent("Go").call("issue_refund", "__REDACTED__")) is None
    assert effects(agent("Go").call("issue_refund", order="A-1", result="__REDACTED__")) is None
    assert effects(agent("Go").call("get_order", "__REDACTED__", result="__REDACTED__")) == frozenset()


def test_a_coding_runs_effects_are_the_files_that_it_leaves_changed():
    tidy = agent("Fix it").read("src/app.py", "x = 1").edit("src/app.py", "x = 1", "x = 2")
    busy = agent("Fix it").write("/tmp/try.py", "print(1)").run("python /tmp/try.py")
    busy.read("/repo/src/db.py", "y = 1").edit("/repo/src/db.py", "y = 1", "y = 2").run("git checkout /repo/src/db.py")
    busy.run("sed -i 's/1/3/' /repo/src/app.py")
    elsewhere = agent("Fix it").read("lib/app.py", "x = 1").edit("lib/app.py", "x = 1", "x = 2")
    a, b, c = comparable([effects(run) for run in (tidy, busy, elsewhere)])
    assert a == b != c
    assert [one.args for one in a] == [{"path": "src/app.py"}]
