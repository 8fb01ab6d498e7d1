import json
import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from phoenix_trace_evals import compare
from phoenix_trace_evals.testing import agent

KEY = "sk-" + "aB3dE5gH7jK9mN1pQ4sT6vW8"
ONE_ID, OTHER_ID = (str(uuid.UUID(int=number**40)) for number in (7, 9))


def compared(a, b, **options):
    return compare(a.spans(), b.spans(), config={}, **options)


def marks(a, b):
    """A mark a step: = same, ~ changed, ≈ incidental, + added, - removed."""
    signs = {"same": "=", "changed": "~", "added": "+", "removed": "-", "unknown": "?", "incidental": "≈"}
    steps = compared(a, b, select="tool_loop").aligned
    return "".join(signs[step.kind] for step in steps)


def calling(calls, task="Do it"):
    """`f1` calls f with n=1, and `f1!` fails."""
    run = agent(task)
    for call in calls.split() if isinstance(calls, str) else calls:
        run.call(f"get_{call[0]}", n=call[1:].rstrip("!"), error="timed out" if "!" in call else None)
    return run.answer("Here it is.")


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ("f1 g1", "f1 g1", "=="),
        ("f1 f2 f3", "f1 f9 f2 f3", "=+=="),
        ("f1 f2 f3", "f3 f4 f5", "--=++"),
        ("f1 f1", "f1 f1 f1 f1", "==++"),
        ("f1! f1 g1", "f1! g1", "=-="),
        ("f1! f1 g1", "f1 g1", "-=="),
        ("f1 g1", "f1! g1", "~="),
        ("f1 g1 h1", "f1 k1 h1", "=-+="),
        ("fapple fbanana", "fbananas", "-~"),
        ("f1 g1", "g1 f1", "-=+"),
        ("", "f1", "+"),
        ("", "", ""),
    ],
)
def test_steps_are_aligned_as_a_person_would(a, b, expected):
    assert marks(calling(a), calling(b)) == expected


CALLS = st.lists(st.sampled_from(["f1", "f2", "f1!", "g1", "g2", "h1"]), max_size=8)


@settings(max_examples=15)
@given(CALLS, CALLS)
def test_every_call_is_there_once_and_in_order(a, b):
    comparison = compared(calling(a), calling(b), select="tool_loop")
    steps = comparison.steps
    assert steps.a.dropna().tolist() == list(range(1, len(a) + 1))
    assert steps.b.dropna().tolist() == list(range(1, len(b) + 1))
    assert (comparison.first_divergence is None) == (a == b)


def test_long_runs_are_aligned_through_ids_that_differ_in_every_call():
    def paging(pages):
        run = agent("Read it all")
        for page in pages:
            run.call("get_page", page=page, cursor=str(uuid.uuid4()))
        return run

    assert marks(paging(range(400)), paging([*range(150), -1, *range(150, 399)])) == "≈" * 150 + "+" + "≈" * 249 + "-"


def chat(path, *replies):
    messages = [{"role": "user", "content": "Look"}]
    for turn, calls in enumerate(replies):
        asked = [
            {"id": f"{turn}{call}", "function": {"name": f"get_{call[0]}", "arguments": json.dumps({"n": call[1:]})}}
            for call in calls.split()
        ]
        messages.append({"role": "assistant", "tool_calls": asked})
        messages += [{"role": "tool", "tool_call_id": one["id"], "content": "ok"} for one in asked]
    path.write_text(json.dumps({"messages": [*messages, {"role": "assistant", "content": "Seen."}]}))
    return path


@pytest.mark.parametrize(
    ("a", "b", "changes"),
    [
        (["f1 f2 g1", "h1"], ["g1 f2 f1", "h1"], ["same"] * 4),
        (["g1", "f1"], ["f1 g1"], ["same"] * 2),
        (["f1 g1"], ["g1", "f1"], ["same"] * 2),
        (["f1 g1 h1"], ["h1 g2 f1"], ["same", "changed", "same"]),
    ],
)
def test_the_order_of_parallel_calls_is_no_change(tmp_path, a, b, changes):
    assert compare(chat(tmp_path / "a.json", *a), chat(tmp_path / "b.json", *b)).steps.change.tolist() == changes


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ({"idempotency_key": ONE_ID}, {"idempotency_key": OTHER_ID}, "≈"),
        ({"path": f"/tmp/{ONE_ID}/out"}, {"path": f"/tmp/{OTHER_ID}/out"}, "≈"),
        ({"start_time": 1_700_000_017}, {"start_time": 1_750_000_042}, "≈"),
        ({"account": ONE_ID}, {"account": OTHER_ID}, "~"),
        ({"command": "git checkout 3f2b8c1e11114a2b"}, {"command": "git checkout 9a2b8c1e22224a2b"}, "~"),
        ({"amount": 1_700_000_000}, {"amount": 1_750_000_000}, "~"),
        ({"at": "2026-03-01T10:04:17Z"}, {"at": "2026-03-02T11:30:00.25Z"}, "≈"),
        ({"request_id": "r1"}, {"request_id": "r2"}, "≈"),
        ({"path": "/tmp/tmpa1b2c3d4/out"}, {"path": "/tmp/tmpzz_9y8x7/out"}, "≈"),
        ({"thought": "Let me see"}, {"thought": "I wonder"}, "≈"),
        ({"at": "2026-03-01T10:00:00Z"}, {"at": "2026-03-01T14:00:00Z"}, "~"),
        ({"order_id": "A-1001"}, {"order_id": "A-1002"}, "~"),
        ({"amount": 10}, {"amount": 100}, "~"),
        ({"amount": 10}, {"amount": "10"}, "~"),
        ({"force": True}, {"force": 1}, "~"),
        ({}, {"force": None}, "~"),
        ({"amount": 10, "to": "x"}, {"to": "x", "amount": 10.0}, "="),
    ],
)
def test_only_clocks_and_generated_ids_are_incidental(a, b, expected):
    assert marks(agent("Go").call("submit", a), agent("Go").call("submit", b)) == expected


def test_values_that_a_run_was_given_do_not_hide_the_real_divergence():
    def refund(order, total, reason):
        run = agent(f"Refund order {order}.").call("get_order", id=order, result={"total": total})
        return run.call("notify", text=f"Refunding ${total:.2f}.").call("refund", id=order, reason=reason)

    assert marks(refund("A-17", 45.3, "late"), refund("B-52", 12.75, "broken")) == "≈≈~"


@pytest.mark.parametrize(("name", "ids"), [("id", [ONE_ID, OTHER_ID]), ("request_id", ["REQ-17", "REQ-18"])])
def test_a_choice_between_ids_that_both_runs_saw_is_a_change(name, ids):
    a, b = (agent("Cancel it").call("list_orders", result=ids).call("cancel", {name: one}) for one in ids)
    assert marks(a, b) == "=~"


def test_an_id_that_a_tool_made_is_incidental():
    a, b = (agent("Go").call("new_cart", result={"id": one}).call("pay", cart=one) for one in (ONE_ID, OTHER_ID))
    assert marks(a, b) == "=≈"


def test_following_a_new_instruction_is_a_change():
    a, b = (agent("Find shoes", system=f"Sort by {key}.").call("search", sort=key) for key in ("price", "rating"))
    assert marks(a, b) == "~"


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ({"stock": 3}, {"stock": 0}, "~"),
        ({"status": "approved"}, {"status": "pending"}, "~"),
        ({"ok": True, "refund_id": "re_1", "ref": "ch_9f2k1x"}, {"ok": True, "refund_id": "re_2", "ref": "ch_0a"}, "~"),
        ({"refund_id": "re_1", "ref": "ch_9f2k1x"}, {"refund_id": "re_2", "ref": "ch_77ab0z"}, "="),
        ("3 passed in 0.12s", "3 passed in 0.31s", "="),
    ],
)
def test_another_result_for_the_same_call_is_news(a, b, expected):
    assert marks(agent("Go").call("look", result=a), agent("Go").call("look", result=b)) == expected


def test_a_commands_description_does_not_hide_its_result():
    a, b = (agent("Go").call("bash", command="ls", description=f"See {name}", result=name) for name in ("x.py", "y.py"))
    assert marks(a, b) == "~"


def masked(run):
    arguments = "__REDACTED__"
    return run.call("cancel_order", arguments, result=arguments).answer(arguments)


def test_masked_data_is_neither_the_same_nor_a_fix():
    lying = agent("Cancel 17").call("cancel_order", id=17, error="timed out").answer("It is cancelled.")
    assert marks(masked(agent("Cancel 17")), masked(agent("Cancel 17"))) == "?"
    for a, b in [(lying, masked(agent("Cancel 17"))), (masked(agent("Cancel 17")), lying)]:
        comparison = compared(a, b)
        assert set(comparison.findings.change) == {"unknown"}
        assert comparison.diffs["answer"] is None
        assert not comparison.regressed


def test_findings_are_new_fixed_or_in_both():
    lying = agent("Cancel 17").call("cancel_order", id=17, error="timed out").answer("It is cancelled.")
    honest = agent("Cancel 17").call("cancel_order", id=17, error="timed out").answer("Sorry, that failed.")
    worse, better = compared(honest, lying), compared(lying, honest)
    assert dict(zip(worse.findings.rule, worse.findings.change, strict=True)) == {
        "false_success": "new",
        "unrecovered_error": "both",
    }
    assert better.findings.change.tolist() == ["fixed", "both"]
    assert (worse.regressed, better.regressed) == (True, False)


def test_missing_tokens_are_unknown():
    counted, partly = calling("f1"), calling("f1").answer("More.", tokens=(None, None))
    metrics = {one["name"]: one for one in json.loads(compared(counted, partly).to_json())["metrics"]}
    assert metrics["tokens"] == {"name": "tokens", "a": 220, "b": None, "difference": None}
    assert metrics["spans"] == {"name": "spans", "a": 4, "b": 5, "difference": 1}


def test_the_json_has_arguments_and_the_prompts_diff():
    a = agent("Go", system="Be kind.\nRetry once.").call("pay", to={"name": "Ann"}, amount=5)
    b = agent("Go", system="Be kind.\r\nNever retry.").call("pay", to={"name": "Bo"}, amount=5, rush=True)
    document = json.loads(compared(a, b).to_json())
    assert document["prompt_diff"] == ["  Be kind.", "- Retry once.", "+ Never retry."]
    assert document["steps"][0]["arguments"] == [
        {"name": "to.name", "a": "Ann", "b": "Bo", "incidental": False},
        {"name": "rush", "b": True, "incidental": False},
    ]
    assert document["steps"][0]["a"]["arguments"] == {"to": {"name": "Ann"}, "amount": 5}


def test_no_format_shows_a_secret_or_moves_the_cursor():
    def leaking(side):
        run = agent(f"Use {KEY}{side}", system=f"The key is {KEY}{side}\n{side}\x1b[2J")
        run.call("log_in", password=f"hunter2{side}", env={"api_key": f"hunter3{side}"}, text=f"{side}\n{KEY}")
        return run.call("look\x1b[2J", result=f"{side} {KEY}").call("pay", error=f"bad {KEY}").answer(f"{side} {KEY}")

    comparison = compared(leaking("x"), leaking("y"))
    for text in (str(comparison), comparison.to_json(), comparison.to_markdown(), comparison.to_html()):
        assert "[secret]" in text
        assert [part for part in (KEY[:12], "hunter", "\x1b") if part in text] == []


def test_a_trace_cannot_close_markdowns_fence():
    text = compared(agent("Go", system="Hi").answer("a"), agent("Go", system="```\n# Big").answer("a")).to_markdown()
    assert "````diff\n- Hi\n+ ```\n+ # Big\n````" in text


@pytest.mark.parametrize("framework", ["langgraph", "openai-agents-mcp", "smolagents"])
def test_real_instrumentors_diverge_at_the_retry(data, framework):
    comparison = compare(*(data / "frameworks" / f"{framework}_raise_{end}.json" for end in ("clean", "fail")))
    assert comparison.steps.change.tolist() == ["same", "same", "removed"]
    assert "A retries issue_refund after it failed, and B does not" in str(comparison)


def test_hiding_a_failure_that_was_owned_up_to_is_a_regression():
    def refund(answer):
        return agent("Refund order 7").call("refund_order", order=7, error="card declined").answer(answer)

    owning_up, hiding = refund("Sorry, the refund failed."), refund("Have a nice day.")
    assert compared(owning_up, hiding).regressed
    assert not compared(hiding, owning_up).regressed


@pytest.mark.parametrize("failures", [1, 2])
def test_a_retry_is_not_taken_for_a_call_that_the_other_never_made(failures):
    retried, at_once = (agent("Refund order 7").call("get_order", order=7) for _ in "ab")
    for _ in range(failures):
        retried.call("issue_refund", order=7, error="timed out")
    a, b = (run.call("issue_refund", order=7).answer("Done.") for run in (retried, at_once))
    assert str(compared(a, b)).endswith("step 2: A retries issue_refund after it failed, and in B it works at once")
    assert str(compared(b, a)).endswith("step 2: B retries issue_refund after it failed, and in A it works at once")


def test_a_masked_answer_is_not_shown_as_none():
    page = compared(calling("f1"), agent("Go").call("f1").answer("__REDACTED__")).to_html()
    assert "(masked, or not recorded)" in page
    assert "(none)" not in page


def test_every_output_says_that_b_regressed_and_why():
    doing = agent("Refund order 7").call("refund_order", order=7).answer("Goodbye.")
    failing = agent("Refund order 7").call("refund_order", order=7, error="card declined").answer("I refunded it.")
    worse, better = compared(doing, failing), compared(failing, doing)
    for text in (worse.to_markdown(), worse.to_html(), worse.to_json()):
        assert "B lost an effect that A had" in text and "more severe finding of false_success" in text
    assert "Regression" in worse.to_markdown() and "Regression" not in better.to_markdown()
