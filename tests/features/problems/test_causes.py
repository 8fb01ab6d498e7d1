import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from phoenix_trace_evals import problems
from phoenix_trace_evals.engine.report import Finding
from phoenix_trace_evals.features.problems.causes import cause_of, causes
from phoenix_trace_evals.testing import agent


def finding(rule, message, span="s"):
    return Finding(rule, "error", "t", span, message, "", False)


def failed(error, tool="pay"):
    return finding("unrecovered_error", f"{tool} failed ({error}) and never succeeded")


KINDS = [
    ["HTTP 502 Bad Gateway (request 9f3a1c)", "payments-api returned 502", "Error code: 502 - {'id': 'r_1'}"],
    ["HTTP 404 for order 502", "HTTP 404 for order 17"],
    ["upstream returned 404", "upstream returned 404"],
    ["upstream returned 403"],
    ["upstream 500 after 3 tries", "upstream 500 after 12 tries"],
    ["upstream 401 after 3 tries"],
    ["Order 404 not found", "Order A-17 not found", "order 502 not found", "Order QWERTY not found"],
    ["User jane_doe not found", "User [email] not found", "User 'Jo Li' not found", "User Ana Ruiz not found"],
    ["user bob is locked", "user anna_k is locked", "User 17 is locked"],
    ["passenger bob has no seat", "passenger Jean-Luc O'Neil has no seat", "Passenger McAdam has no seat"],
    ["Ana Ruiz has no booking", "Jo Li has no booking"],
    ["Account Locked"],
    ["Account Closed"],
    ["payment method is unknown"],
    ["payment intent is unknown"],
    ["customer cus_NffrFeUfNV is deleted", "customer cus_Ab3dE9 is deleted"],
    ["invalid token xKqPzLmWv", "invalid token QQbnRtyUe", "invalid token tok_visaDebitab"],
    ["rejected: AccessDeniedException"],
    ["rejected: ResourceNotFoundException"],
    ["sold out on Monday 3 March", "sold out on Friday 14 June"],
    ["TimeoutError: timed out after 500 ms", "timed out after 30.5 ms", "Timed out after 1,200 ms"],
    ["no results for falcon in cabin", "no results for fares"],
    ["cannot open /srv/a/b.txt", "cannot open C:\\data\\x.csv", "cannot open https://shop.example/a?b=c"],
    ["connect ECONNREFUSED 10.0.0.1:443", "connect ECONNREFUSED 10.0.0.27:80"],
    ["connect ETIMEDOUT 10.0.0.1:443"],
    ["lock 3f2b8c1e-77aa-4c1d-9e0f-aabbccddeeff is held", "lock deadbeefcafe is held", "lock 7 is held"],
    ["Card Declined"],
    ["Card Expired"],
    ["failed with CARD_DECLINED"],
    ["failed with RATE_LIMITED"],
    ["exit code 1"],
    ["exit code 137"],
    ['{"error": "no seats", "id": "a1"}', '{"error": "no seats", "id": "b22"}'],
    ['{"error": "bad date", "id": "a1"}'],
    ["订单12345不存在", "订单9不存在"],
    ["余额不足"],
]


def test_errors_group_by_their_kind_and_a_suppression_takes_only_its_own():
    ids = [{cause_of(failed(error)).id for error in kind} for kind in KINDS]
    assert [kind for kind, own in zip(KINDS, ids, strict=True) if len(own) > 1] == []
    assert len(set().union(*ids)) == len(KINDS)
    for kind in KINDS:
        regex = cause_of(failed(kind[0])).regex
        matched = [other[0] for other in KINDS if re.search(regex, failed(other[0]).message)]
        assert matched == [kind[0]]


def test_an_error_that_ends_in_a_secret_is_still_a_failure():
    cut = finding("unrecovered_error", "pay failed (bad key=[secret] and never succeeded")
    assert cause_of(cut).id == cause_of(failed("bad key=[secret]")).id


def test_an_id_never_changes():
    """People keep ids in tickets, and alert records hold them."""
    assert cause_of(failed("ConnectionError: payments-api returned 502 Bad Gateway", "issue_refund")).id == "0c865de6"


def test_tools_stay_apart_and_rules_do_not():
    messages = {
        "false_success": 'pay failed 2 times (down (again)), yet the answer says "Paid (in full), and done"',
        "retry_storm": "pay failed 6 times in a row (down (again))",
        "error_cascade": 'pay failed (down (again)), and ship was then given "null" and acted on it',
        "unrecovered_error": "pay refused (down (again)); the agent told the user",
    }
    (only,) = {cause_of(finding(*pair)).id for pair in messages.items()}
    assert only == cause_of(failed("down (again)")).id != cause_of(failed("down (again)", "pay_v2")).id


@pytest.mark.parametrize(
    ("together", "apart"),
    [
        (
            {
                "llm_error": "the call to small-1 failed (TimeoutError: timed out after 60s)",
                "run_failed": "the run ended with no answer (TimeoutError: timed out after 60s)",
            },
            {"leaked_secret": "the answer holds a key"},
        ),
        (
            {
                "tool_loop": "find → open ran 30 times in a row with the same arguments and results",
                "tool_overuse": "open was called 30 times, over the limit of 20",
                "run_failed": "the run ended with no answer (it reached its limit of 60 turns)",
            },
            {"redundant_call": "price was called 3 times with the same arguments and result"},
        ),
        (
            {
                "unrecovered_error": "find found nothing (no user 7)",
                "invented_argument": "find was given user_id 7, which appears nowhere earlier in the trace",
            },
            {"run_failed": "the run ended with no answer (KeyError: 'x')"},
        ),
    ],
)
def test_what_one_incident_sets_off_is_one_problem(together, apart):
    *own, other = causes([finding(*pair) for pair in (together | apart).items()])
    assert set(own) == {cause_of(finding(*next(iter(together.items()))))} != {other}


@given(st.text(" ab1Z_-.:;()[]{}\"'…/\\$502", max_size=60), st.booleans())
def test_a_finding_matches_its_own_suppression(text, is_error):
    one = failed(text) if is_error else finding("own_rule", text)
    assert re.search(cause_of(one).regex, one.message)


@pytest.mark.parametrize("opening", ["", "Error: ", "The tool raised:\n"])
def test_a_traceback_is_known_by_its_exception(opening):
    stack = f'{opening}Traceback (most recent call last):\n  File "app.py", line 3, in run\n'
    for error in ("ValueError: bad amount", "ZeroDivisionError: division by zero"):
        run = agent("Pay it").call("pay_bill", error=stack + error).answer("Goodbye.")
        assert [f"({error})" in title for title in problems(run.spans(), config={}).problems.title] == [True]


def test_the_rules_word_a_failure_in_the_way_that_causes_are_read():
    """Phoenix stores only a finding's message, so a rule that is reworded must not leave its failure's problem."""
    error = "ConnectionError: payments-api returned 502 Bad Gateway"

    def failing(times):
        run = agent("Refund order A-1")
        for _ in range(times):
            run.call("issue_refund", order="A-1", error=error)
        return run

    runs = [failing(1).answer("I have refunded it."), failing(6).answer("Sorry, that failed.")]
    runs.append(failing(1).call("send_receipt", refund_id="null").answer("Goodbye."))
    rules = ["error_cascade", "false_success", "retry_storm", "unrecovered_error"]
    found = problems((run.spans() for run in runs), config={}, select=rules).problems
    assert [(one.id, sorted(one.rules)) for one in found.itertuples()] == [("0c865de6", rules)]
