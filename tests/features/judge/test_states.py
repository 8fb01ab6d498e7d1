import itertools
import json

from hypothesis import given, settings
from hypothesis import strategies as st
from judge_server import about, reply

from phoenix_trace_evals.features.judge.requests import cut, parts, size
from phoenix_trace_evals.privacy import Redactor
from phoenix_trace_evals.testing import agent

KEY = "sk-proj-" + "Zq8Lm2Xv7Rt4Yp1Nc6Wd3Hs9"
DETAILS = ["ana@example.org", "+1 415 555 0132", "4111 1111 1111 1111", KEY, "EMP-20417"]


def long_run(calls=40):
    run = agent("Audit the ledger")
    for number in range(calls):
        run.call(("get_page", "update_page")[number % 2], page=number, result=f"row {number} " + "word " * 100)
    return run.answer("All is well.")


def test_nothing_private_leaves_from_any_field(jev, judged, tmp_path):
    text = " and ".join(DETAILS)
    run = agent(f"Earlier {text}", system=f"System {text}").answer(f"Said {text}").next_trace(f"Task {text}")
    run.call("mail:ana@example.org", {text: text, "card": 4111111111111111}, result={"rows": [text]}, saying=text)
    run.retrieve(text, [text]).call("issue_refund", note=text, error=f"{text} " * 3).answer(text).user(text)
    found = judged(run.answer(f"Your refund went through. {text}"), redact=[r"EMP-\d+"], select=None)
    stored = "".join(path.read_text() for path in (tmp_path / "cache").rglob("*.json"))
    for kept in (jev.sent, stored, found.traces.to_csv(), found.steps.to_csv()):
        assert [part for part in ("ana@", "555 0132", "4111 ", "41111111111", "Zq8Lm", "20417") if part in kept] == []
    assert "[email 1] and [phone 1] and [card 1] and [secret] and [private 1]" in jev.sent
    assert "[email 2]" not in jev.sent


def test_a_value_that_only_its_label_gives_away_is_hidden_everywhere(jev, judged):
    run = agent("Log in, my password is tulip77x. Ask bo@example.org or cy@example.org")
    run.call("get_user", result={"mobile": 5550132987, "ssn": "078-05-1120", "id": "U-1234567"})
    run.run("mysql -ptulip77x -e 'select 5550132987'").call("notify", to="cy@example.org", user="U-1234567")
    judged(run.answer("Done"), redact=[r'"ssn": "[^"]+"'])
    assert [part for part in ("tulip77x", "5550132987", "078-05") if part in jev.sent] == []
    assert jev.wholes[0]["state"]["path"][-1]["arguments"] == {"to": "[email 2]", "user": "U-1234567"}


def test_text_is_redacted_before_it_is_cut(jev, judged):
    run = agent("Read them").call("read_contacts", result="someone.long@example.org " * 3000)
    (trace,) = judged(run.span("send", "TOOL", error="to " + "someone.long@example.org " * 90).answer("Done")).each
    assert "characters cut" in jev.sent
    assert "someone" not in jev.sent
    assert [step.cut for step in trace.steps] == [True, False]


def test_a_long_trace_is_judged_in_overlapping_parts(jev, judged):
    def script(body):
        path = json.dumps(body["state"]["path"]) if "answer" in body["state"] else ""
        return reply(body, support=4 * ("row 20 " in path), meets_request=4 * ("row 39 " in path))

    jev.script = script
    (trace,) = judged(long_run(), part_tokens=2000).each
    paths = sorted([event["step"] for event in body["state"]["path"]] for body in jev.wholes)
    assert trace.parts == len(paths) > 3
    assert {step for path in paths for step in path} == set(range(1, 41))
    assert all(0 < len(set(one) & set(following)) <= 2 for one, following in itertools.pairwise(paths))
    assert max(size(body["state"]) for body in jev.bodies) < 2000 * 3.5 * 1.15
    assert (trace.tier, trace.scores["support"], trace.scores["meets_request"]) == ("pass", 10, 10)
    assert "more steps" in trace.path


def test_a_fault_in_any_part_counts_but_unseen_support_does_not_block(jev, judged):
    jev.script = lambda body: reply(body, false_claim=0.9 * ("row 3 " in json.dumps(body["state"]["path"])))
    assert judged(long_run(9), part_tokens=1000).tiers == {"block": 1}
    jev.script = lambda body: reply(body, support=0)
    assert judged(long_run(9), part_tokens=1000, model="mock").tiers == {"review": 1}


def test_an_overflow_is_split_and_a_rerun_remembers_it(jev, judged):
    overflow = 400, {"detail": {"error_type": "max_tokens_exceeded", "message": "Too much"}}, {}
    jev.script = lambda body: overflow if size(body["state"]) > 4000 else reply(body)
    (trace,) = judged(long_run(12)).each
    assert (trace.tier, trace.parts > 1) == ("pass", True)
    assert judged(long_run(12)).usage.requests == 0


def test_a_step_that_always_overflows_is_unjudged(jev, judged):
    jev.script = lambda body: (413, {}, {}) if about(body, "update_page") else reply(body)
    (trace,) = judged(long_run(3)).each
    assert (trace.tier, [step.label for step in trace.steps]) == ("review", ["ok", "unjudged", "ok"])
    assert "too long" in trace.explanation


def test_labelled_values_that_begin_alike_are_each_hidden_whole_elsewhere():
    known = [{"password": value} for value in ("hunter22", "hunter22.x", "hunter33", "a1" * 20, "a1" * 21)]
    text = f"hunter22.x hunter22 hunter33 hunter44 {'a1' * 21}"
    assert Redactor([], known).text(text) == "[secret] [secret] [secret] hunter44 [secret]"


def test_every_call_of_a_huge_step_is_shown(jev, judged):
    run = agent("Read them all")
    for number in range(30):
        run.read(f"file-{number}.py", "text " * 200)
    (trace,) = judged(run.answer("Read."), part_tokens=2000).each
    assert (len(trace.steps), sum(len(state["step"]) for state in jev.steps)) == (1, 30)


@settings(max_examples=40)
@given(st.text('a "\\\n\x00é密😀', max_size=400), st.integers(1, 30), st.integers(100, 2000))
def test_cut_text_is_marked_and_near_its_limit(piece, times, most):
    shown = cut(text := piece * times, most)
    assert shown == text if size(text) <= most else "characters cut" in shown
    assert len(shown.encode()) <= most


@given(st.lists(st.integers(0, 300), max_size=40))
def test_parts_hold_every_event_once(sizes):
    events = ["x" * length for length in sizes]
    found = list(parts(events, 1000))
    assert [index for part in found for index in range(part.start, part.stop)] == list(range(len(events)))
    assert all(sum(map(size, events[part])) <= 1000 for part in found)
