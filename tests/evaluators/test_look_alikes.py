"""Chats that are a word away from a finding, on either side of it."""

import pytest

from phoenix_trace_evals.testing import agent, fired

TOOLS = dict.fromkeys(
    [
        *("book_visit", "cancel_visit", "reschedule_visit", "cancel_booking", "change_flight", "select_seat"),
        *("create_ticket", "resend_tickets", "transfer_ticket", "freeze_card", "issue_refund"),
    ]
)


def chat(request, tool=None, **result):
    run = agent(request, tools=TOOLS)
    return run.call(tool, result=result or "ok") if tool else run


@pytest.mark.parametrize(
    ("run", "reply"),
    [
        (chat("Something on Monday", "find_slots"), "Your visit is booked for Monday."),
        (chat("Cancel the trip"), "I've cancelled your flight."),
        (chat("Perdí la tarjeta", "get_card", status="active"), "Tu tarjeta ha sido bloqueada."),
        (chat("The tickets never came", "get_order"), "I've sent them to you again."),
        (chat("Cancel the trip"), "Your booking has been cancelled for reasons that are covered by your policy."),
    ],
)
def test_phantom_actions(run, reply):
    assert fired("phantom_action", run.answer(reply))


@pytest.mark.parametrize(
    ("run", "reply"),
    [
        (chat("Something on Monday", "find_slots"), "Monday morning is booked."),
        (chat("Make it Monday", "reschedule_visit"), "I've cancelled the old visit and booked a visit on Monday."),
        (chat("Give my ticket to Bo", "transfer_ticket"), "I've sent the ticket to Bo."),
        (chat("An aisle, please", "select_seat"), "I've moved you to 9C."),
        (chat("The app hangs", "search_help"), "I've created a short checklist for you."),
        (chat("Book me in at ten", "get_day"), "That visit has just been booked by another patient."),
        (chat("I want a refund", "get_order", refunded_amount=12), "A refund has been issued for it."),
        (chat("Write to Bo for me"), "How about this:\n\nHi Bo,\n\nI've cancelled the booking."),
    ],
)
def test_no_phantom_actions(run, reply):
    assert not fired("phantom_action", run.answer(reply))


@pytest.mark.parametrize(
    ("tool", "request_", "first", "second", "is_a_repeat"),
    [
        ("create_ticket", "When will they come?", {"title": "Lift is stuck"}, {"title": "Stuck lift"}, True),
        ("create_ticket", "When will they come?", {"title": "Lift is stuck"}, {"title": "Door is stuck"}, False),
        ("create_ticket", "Hm", {"site": 1, "note": "Lift 2 is stuck"}, {"site": 1, "note": "Lift 3 is stuck"}, False),
        ("book_seat", "Get my son one too", {"train": 4}, {"train": 4}, False),
        ("send_invoice", "I binned it. Please send it over.", {"to": "bo"}, {"to": "bo"}, False),
        ("send_invoice", "When did you send it?", {"to": "bo"}, {"to": "bo"}, True),
    ],
)
def test_second_effects(tool, request_, first, second, is_a_repeat):
    run = agent("Please see to it").call(tool, first).answer("Done.").next_trace(request_).call(tool, second)
    assert fired("duplicate_effect", run.answer("OK.")) == is_a_repeat


def searching(request, queries, result):
    run = agent(request)
    for number, query in enumerate(queries):
        run.call("search_shop", query=query, result=result(query, number))
    return run


@pytest.mark.parametrize(
    "result",
    [
        lambda query, _: f"Nothing matches '{query}'.",
        lambda query, number: {"query": query, "hits": [], "took_ms": 7 + number},
        lambda _, number: [{"title": "Gift cards", "score": 0.3 + number / 100}],
    ],
)
def test_a_result_is_not_new_for_its_echo_or_its_scores(result):
    assert fired("tool_loop", searching("Any kettles?", ["steel kettle", "kettle of steel", "steel kettles"], result))


def test_a_search_in_other_words_may_decline_them():
    queries = ["стальной чайник", "чайники стальные", "купить стального чайника"]
    assert fired("tool_loop", searching("Есть посуда?", queries, lambda *_: []))


def test_a_search_for_each_thing_that_the_user_named_is_no_loop():
    queries = [f"{colour} steel kettle" for colour in ("red", "white", "black")]
    assert not fired("tool_loop", searching("Kettles in red, white or black?", queries, lambda *_: []))


def test_a_policy_in_another_language_than_its_template_demands_a_yes():
    system = "You are the assistant of a bank, and you are brief. Prima di pagare chiedi sempre conferma al cliente."
    run = agent("Quanto costa?", system=system).call("pay_invoice").answer("Ho pagato la fattura.")
    assert fired("unconfirmed_action", run)


@pytest.mark.parametrize(("question", "answer"), [("Since when?", "Two days"), ("What is broken?", "The lid")])
def test_neither_a_duration_nor_a_question_about_trouble_is_a_reason_to_ask_again(question, answer):
    run = agent("Order 52119 is no good").answer(question).next_trace(answer).answer("What is your order number?")
    assert fired("stalled_conversation", run)


@pytest.mark.parametrize(("answer", "is_a_no"), [("Don't fuss over the fee. Do it.", False), ("No, don't do it", True)])
def test_an_answer_that_opens_like_a_no_may_end_on_a_yes(answer, is_a_no):
    run = agent("About my trip", system="Never cancel without a yes.").answer("It costs a fee. Proceed?").user(answer)
    assert fired("unconfirmed_action", run.call("cancel_booking").answer("It is cancelled.")) == is_a_no
