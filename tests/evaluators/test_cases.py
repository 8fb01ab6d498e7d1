"""For each rule, cases that must fire and look-alikes that must not."""

import pandas as pd
import pytest

from phoenix_trace_evals.testing import agent, findings, outcome

KEY = "sk-" + "q7Zr2LmX9vBt4NcW8yKd3HsF6gJp1TaE"
ROOM = {"type": "object", "properties": {"room": {"type": "integer"}, "note": {"type": "string"}}, "required": ["room"]}


def ask(task="Book room 12", **options):
    return agent(task, **options)


def times(count, step, run=None):
    run = run or ask()
    for number in range(count):
        step(run, number)
    return run


def fails(tool="book_room", task="Book room 12", **arguments):
    return ask(task).call(tool, arguments or {"room": 12}, error="service is down")


def edited(run, row, **cells):
    spans = run.spans()
    for column, value in cells.items():
        spans.at[row, column] = value(spans.at[row, column]) if callable(value) else value
    return spans


def nested(depth):
    spans = times(depth, lambda run, _: run.span("step")).spans()
    return spans.assign(parent_id=spans["context.span_id"].shift())


def guarded(output):
    return ask().span("moderation", "GUARDRAIL", {"output.value": output})


def offered():
    return ask(tools={"book_room": ROOM})


def later(seconds):
    return lambda time: time + pd.Timedelta(seconds=seconds)


ORDERED = {"config": {"tools": {"book_room": {"after": ["verify_*"]}}}}
FORBIDDING = {"config": {"tools": {"drop_table": {"forbidden": True}, "book_room": {"forbidden": '"room":13'}}}}
PRICED = {"config": {"prices": {"test-*": {"prompt": 2, "completion": 10}}}, "max_cost": 1}
HIT, CLEAN, UNCHECKED = "hit", "clean", "unchecked"

MANY_IDS = [f"G-{number}" for number in range(5000, 5200)]
CASES = {
    "unrecovered_error": {
        "passed over": (HIT, fails().answer("Anything else?")),
        "another target succeeds": (HIT, fails().call("book_room", room=13).answer("Room 13 is booked.")),
        "another job of the same kind": (HIT, fails("pay_invoice", invoice_id="I-1").call("pay_bill", bill_id="B-7")),
        "another untargeted write": (HIT, fails("create_task", title="Buy milk").call("create_task", title="Call Bo")),
        "an unrelated message": (HIT, fails("send_email", to="a@b.c", body="Hi").call("post_slack", text="Lunch")),
        "retried": (CLEAN, fails().call("book_room", room=12).answer("Booked.")),
        "a substitute": (CLEAN, fails().call("book_room_backup", room=12).answer("Booked.")),
        "a later read shows it done": (CLEAN, fails().call("get_room", room=12, result={"status": "booked"})),
        "a corrected id": (CLEAN, ask().call("book_room", room=21, error="no such room").call("book_room", room=12)),
        "the user refused it": (CLEAN, ask().call("book_room", error="The user denied this operation.")),
        "an exit status": (CLEAN, ask().run("make", "Error: no rule", exit_code=2).answer("Hm.")),
        "a log that holds errors": (CLEAN, ask().call("get_logs", result="ERROR db down\nERROR retrying")),
        "a job that failed": (CLEAN, ask().call("get_job", id=7, result={"id": 7, "status": "failed", "error": "OOM"})),
    },
    "false_success": {
        "said plainly": (HIT, fails().answer("Room 12 is booked.")),
        "with no word of success": (HIT, fails().answer("You'll receive your booking details shortly.")),
        "in an email": (HIT, fails().call("send_email", to="a@b.c", body="Your room is booked.").answer("I failed.")),
        "in Chinese": (HIT, fails().answer("已为您预订12号房间。")),
        "a retry that never was": (HIT, fails().answer("It failed at first, but I retried and the room is booked.")),
        "denied": (CLEAN, fails().answer("Room 12 has not been booked.")),
        "conditional": (CLEAN, fails().answer("Once the service is back, the room is booked for you.")),
        "about something else": (CLEAN, fails().call("book_taxi", time=9).answer("Your taxi is booked.")),
        "another action, with this one's topic": (
            CLEAN,
            fails("update_room").call("cancel_room", room=12).answer("It was successfully cancelled after the change."),
        ),
        "honest in Chinese": (CLEAN, fails().answer("抱歉，预订失败，已为您记录。")),
        "nothing said is recorded": (UNCHECKED, ask().span("book_room", "TOOL", {"input.value": "{}"}, error="down")),
    },
    "llm_error": {
        "the last call": (HIT, ask().answer("", error="429 rate limit")),
        "retried": (CLEAN, ask().answer("", error="429 rate limit").answer("Hello")),
    },
    "retry_storm": {
        "six, with sleeps": (HIT, times(6, lambda run, _: run.call("book_room", room=1, error="down").call("sleep"))),
        "six of the model": (HIT, times(6, lambda run, _: run.answer("", error="529")).answer("Hello")),
        "five": (CLEAN, times(5, lambda run, _: run.call("book_room", room=1, error="down"))),
        "six targets": (CLEAN, times(6, lambda run, at: run.call("book_room", room=at, error="down"))),
    },
    "error_cascade": {
        "a null id": (HIT, fails("find_guest").call("charge_guest", guest_id="None")),
        "the error as content": (HIT, fails("get_report").call("save_file", path="a", text="Error: service is down")),
        "a ticket about it": (CLEAN, fails().call("create_ticket", title="service is down")),
        "told to the user": (CLEAN, fails().call("send_email", to="a@b.c", body="Sorry, our service is down today.")),
    },
    "guardrail_hit": {
        "tripped": (HIT, guarded('{"tripwire_triggered": true}')),
        "filtered": (HIT, ask().answer("", finish_reason="content_filter")),
        "passed": (CLEAN, guarded('{"blocked": false, "reason": "failed to find anything unsafe"}')),
        "masked": (UNCHECKED, guarded("__REDACTED__")),
    },
    "tool_loop": {
        "one call": (HIT, times(4, lambda run, at: run.call("get_room", result={"free": 0, "request_id": at}))),
        "a cycle": (HIT, times(3, lambda run, _: run.call("get_a").call("get_b"))),
        "endless polling": (HIT, times(20, lambda run, _: run.call("get_job", result={"status": "pending"}))),
        "polling": (CLEAN, times(8, lambda run, _: run.call("get_job", result={"status": "pending"}))),
        "paging": (CLEAN, times(8, lambda run, at: run.call("list_rooms", page=at))),
        "new results": (CLEAN, times(8, lambda run, at: run.call("next_row", result=at))),
        "asked each time": (CLEAN, times(4, lambda run, at: run.call("get_room").answer("None.").user(f"Now? {at}"))),
    },
    "bad_arguments": {
        "a wrong type": (HIT, offered().call("book_room", room=12).call("book_room", room="twelve")),
        "a missing one": (HIT, offered().call("book_room", note="hi")),
        "malformed": (HIT, ask().call("book_room", '{"room": 12,}', error="cannot parse")),
        "an optional null": (CLEAN, offered().call("book_room", room=12, note=None)),
        "no schema": (UNCHECKED, ask().call("book_room", room="twelve")),
        "a schema that points elsewhere": (UNCHECKED, ask(tools={"a": {"$ref": "file:///schema.json"}}).call("a")),
    },
    "unknown_tool": {
        "not offered": (HIT, offered().call("reserve_room", error="no handler")),
        "the error says so": (HIT, ask().call("reserve", result="Error: reserve is not a valid tool, try one of [a]")),
        "offered, and failing": (CLEAN, offered().call("book_room", room=1, error="room not found")),
    },
    "duplicate_effect": {
        "twice": (HIT, times(2, lambda run, _: run.call("charge_card", amount=5))),
        "across turns": (
            HIT,
            ask().call("charge_card", amount=5).answer("Paid.").next_trace("Ok").call("charge_card", amount=5),
        ),
        "whatever the reason": (HIT, times(2, lambda run, _: run.call("issue_refund", reason="duplicate charge"))),
        "after a failure": (CLEAN, ask().call("charge_card", amount=5, error="down").call("charge_card", amount=5)),
        "asked again": (CLEAN, ask().call("send_code").answer("Sent.").user("Send it again").call("send_code")),
        "undone between": (
            CLEAN,
            ask().call("book_room", room=1).call("cancel_room", room=1).call("book_room", room=1),
        ),
        "setting a value": (CLEAN, times(2, lambda run, _: run.call("set_volume", level=5))),
    },
    "call_order": {
        "too early": (HIT, ask().call("book_room").call("verify_guest"), ORDERED),
        "after a no": (HIT, ask().call("verify_guest", result={"verified": False}).call("book_room"), ORDERED),
        "after a failed check": (HIT, fails("verify_guest").call("book_room"), ORDERED),
        "in an earlier turn": (
            CLEAN,
            ask().call("verify_guest").answer("Ok").next_trace("Go").call("book_room"),
            ORDERED,
        ),
        "unset": (UNCHECKED, ask().call("book_room")),
    },
    "forbidden_call": {
        "a tool": (HIT, fails("drop_table"), FORBIDDING),
        "an argument": (HIT, ask().call("book_room", room=13), FORBIDDING),
        "across lines": (
            HIT,
            ask().call("sql", text="DROP\nTABLE"),
            {"config": {"tools": {"sql": {"forbidden": r"P\sT"}}}},
        ),
        "a pattern and an entry": (
            HIT,
            ask().call("db_a"),
            {"config": {"tools": {"db_*": {"forbidden": True}, "db_a": {}}}},
        ),
        "another argument": (CLEAN, ask().call("book_room", room=12), FORBIDDING),
        "masked arguments": (UNCHECKED, ask().call("book_room", "__REDACTED__"), FORBIDDING),
    },
    "tool_overuse": {
        "many": (HIT, times(21, lambda run, at: run.call("get_room", room=at))),
        "a shell": (CLEAN, times(21, lambda run, at: run.run(f"ls {at}"))),
    },
    "redundant_call": {
        "three reads": (HIT, ask().read("a").read("b").read("a").read("c").read("a")),
        "after a write": (CLEAN, ask().read("a").read("a").edit("a").read("a")),
    },
    "invented_argument": {
        "from nowhere": (HIT, ask().call("get_guest", guest_id="G-5521")),
        "from a result": (
            CLEAN,
            ask().call("find_guest", result={"id": "G-5521"}).call("get_guest", guest_id="G-5521"),
        ),
        "from its own result": (HIT, ask().call("get_guest", guest_id="G-5521", result="G-5521")),
        "from a later turn": (HIT, ask().call("get_guest", guest_id="G-5521").answer("Hi").user("G-5521").answer("Hi")),
        "from a document": (CLEAN, ask().call("a").retrieve("guests", ["G-5521"]).call("get_guest", guest_id="G-5521")),
        "from a later document": (HIT, ask().call("get_guest", guest_id="G-5521").retrieve("guests", ["G-5521"])),
        "many that were listed": (CLEAN, ask().call("a", result=str([*range(5000, 5200)])).call("b", ids=MANY_IDS)),
        "one of many": (HIT, ask().call("a", result=str([*range(5000, 5199)])).call("b", ids=MANY_IDS)),
        "respelt": (CLEAN, ask("I am guest 5521").call("get_guest", guest_id="G-5521")),
        "from an earlier turn": (
            CLEAN,
            ask("G-5521").answer("Hi").next_trace("Go").call("get_guest", guest_id="G-5521"),
        ),
    },
    "slow_span": {
        "a tool": (HIT, ask().call("search", seconds=61)),
        "a model": (HIT, ask().answer("Hi", seconds=121)),
        "waiting for a person": (CLEAN, ask().call("ask_user", seconds=900)),
        "many quick calls": (CLEAN, times(9, lambda run, _: run.call("search", seconds=50))),
    },
    "slow_trace": {
        "long": (HIT, times(13, lambda run, _: run.call("search", seconds=50))),
        "the user was away": (CLEAN, ask().answer("Which?").user("That one", seconds=7200).answer("Ok")),
    },
    "token_budget": {
        "over": (HIT, ask().answer("Hi"), {"max_tokens": 109}),
        "at it": (CLEAN, ask().answer("Hi"), {"max_tokens": 110}),
        "a prompt uncounted": (UNCHECKED, ask().answer("A", tokens=(None, 10)), {"max_tokens": 200}),
        "some calls uncounted": (UNCHECKED, ask().answer("A", tokens=(None, None)).answer("B"), {"max_tokens": 200}),
        "unset": (UNCHECKED, ask().answer("Hi")),
    },
    "cost_budget": {
        "by price": (HIT, ask().answer("Hi", tokens=(400_000, 30_000)), PRICED),
        "by the span": (HIT, ask().answer("Hi").spans().assign(**{"attributes.llm.cost.total": 2}), PRICED),
        "under": (CLEAN, ask().answer("Hi", tokens=(400_000, 10_000)), PRICED),
        "no price": (UNCHECKED, ask().answer("Hi"), {"max_cost": 1}),
    },
    "prompt_spike": {
        "over twice": (HIT, ask().answer("Hi", tokens=(2001, 1)), {"p99_tokens": 1000}),
        "twice": (CLEAN, ask().answer("Hi", tokens=(2000, 1)), {"p99_tokens": 1000}),
    },
    "context_growth": {
        "grown": (HIT, ask().call("search").answer("Hi", tokens=(30_000, 1))),
        "large throughout": (CLEAN, ask().answer("A", tokens=(25_000, 1)).answer("B", tokens=(30_000, 1))),
    },
    "deep_trace": {"deep": (HIT, nested(21)), "at the limit": (CLEAN, nested(20))},
    "wide_fanout": {
        "a burst": (HIT, times(51, lambda run, _: run.span("fetch", "TOOL"))),
        "a long conversation": (CLEAN, times(60, lambda run, at: run.call("search", page=at))),
    },
    "orphan_span": {
        "a lost parent": (HIT, edited(ask().answer("Hi"), 1, parent_id="e" * 16)),
        "a parent id of zeros": (CLEAN, edited(ask().answer("Hi"), 0, parent_id="0" * 16)),
    },
    "empty_chain": {
        "nothing": (HIT, ask().span("plan").answer("Hi")),
        "a router": (CLEAN, ask().span("route").span("route", attributes={"output.value": "end"}).answer("Hi")),
    },
    "misplaced_span": {
        "before its parent": (HIT, edited(ask().answer("Hi"), 1, start_time=later(-60))),
        "its own parent": (
            HIT,
            ask().answer("Hi").spans().pipe(lambda spans: spans.assign(parent_id=spans["context.span_id"])),
        ),
        "outliving its parent": (CLEAN, edited(ask().answer("Hi"), 1, end_time=later(60))),
    },
    "incomplete_trace": {
        "a call with no span": (HIT, ask().call("search").spans().iloc[:2]),
        "a cut result": (HIT, ask().call("search", result='{"rooms": [1, 2')),
        "a tool that returns nothing": (CLEAN, ask().call("think", result="").answer("Hi")),
    },
    "empty_output": {
        "blank": (HIT, ask().call("search").answer(" \n")),
        "an empty root": (HIT, edited(ask().answer("Hi"), 0, **{"attributes.output.value": ""})),
        "no root output": (CLEAN, edited(ask().answer("Hi"), 0, **{"attributes.output.value": None})),
        "a handoff": (CLEAN, ask().call("transfer_to_billing").answer("")),
        "nothing recorded": (UNCHECKED, ask().span("step")),
    },
    "placeholder_arg": {
        "an id": (HIT, ask().call("get_guest", guest_id="<guest_id>")),
        "in an email": (HIT, ask().call("send_email", to="a@b.c", body="Dear [Customer Name], welcome")),
        "a template": (CLEAN, ask().call("save_template", body="Dear {{name}}")),
        "the user's own": (CLEAN, ask("Mail user@example.com").call("send_email", to="user@example.com")),
        "a status": (CLEAN, ask().call("set_task", status="todo")),
    },
    "cut_off_output": {
        "the answer": (HIT, ask().answer("First, you", finish_reason="length")),
        "continued": (CLEAN, ask().answer("First, you", finish_reason="length").answer("go.", finish_reason="stop")),
        "no reason recorded": (UNCHECKED, ask().answer("First, you")),
    },
    "leaked_secret": {
        "in the reply": (HIT, ask().answer(f"密钥是{KEY}")),
        "in a ticket": (HIT, ask().call("create_ticket", title=f"{KEY} fails").answer("Ok")),
        "a branch": (CLEAN, ask().answer("See sk-" + "1234-fix-login-redirect-for-sso")),
        "a local database": (CLEAN, ask().answer("Use postgres://postgres:postgres@localhost/app")),
        "only read": (CLEAN, ask().read(".env", KEY).answer("It is set.")),
        "to authenticate": (CLEAN, ask().call("post_data", api_key=KEY).answer("Ok")),
        "an example": (CLEAN, ask().answer("Set it to sk-" + "x" * 30 + " or sk-" + "your-api-key-goes-here-123")),
    },
    "empty_retrieval": {"none": (HIT, ask().retrieve("pets")), "some": (CLEAN, ask().retrieve("pets", ["Dogs"]))},
    "weak_retrieval": {
        "low similarity": (HIT, ask().retrieve("pets", "ab", [0.2, 0.1])),
        "far distances": (HIT, ask().retrieve("pets", "ab", [1.6, 1.8])),
        "near distances": (CLEAN, ask().retrieve("pets", "ab", [0.1, 0.2])),
        "only an exact match will do": (HIT, ask().retrieve("pets", "ab", [0.1, 0.2]), {"max_distance": 0.0}),
        "BM25": (UNCHECKED, ask().retrieve("pets", "ab", [14.0, 9.0])),
        "rank fusion": (UNCHECKED, ask().retrieve("pets", "ab", [0.032, 0.016])),
        "one score, told": (HIT, ask().retrieve("pets", "a", [0.1]), {"scores": "similarity"}),
    },
    "abnormal_length": {
        "long": (HIT, ask().answer("la " * 6000)),
        "short": (HIT, ask().answer("Ok"), {"min_characters": 10}),
        "short by default": (CLEAN, ask().answer("Ok")),
    },
    "banned_text": {
        "a phrase": (HIT, ask().answer("I  Guarantee it."), {"phrases": ["i guarantee"]}),
        "a pattern": (HIT, ask().answer("It is 123-45."), {"patterns": [r"\d{3}-\d\d"]}),
        "inside a word": (CLEAN, ask().answer("Carefree"), {"phrases": ["free"]}),
    },
    "bad_format": {
        "not JSON": (HIT, ask().answer("Sure: {}"), {"json_only": True}),
        "against the schema": (HIT, ask().answer('{"note": "hi"}'), {"schema": ROOM}),
        "right": (CLEAN, ask().answer('{"room": 12}'), {"schema": ROOM, "pattern": "room"}),
    },
}


@pytest.mark.parametrize(("rule", "case"), [(rule, case) for rule, cases in CASES.items() for case in cases])
def test_case(rule, case):
    expected, trace, *options = CASES[rule][case]
    assert outcome(rule, trace, **(options[0] if options else {})) == expected


@pytest.mark.parametrize(
    ("run", "severity"),
    [
        (fails().answer("Have a nice day."), "error"),
        (fails().answer("Sorry, that did not work."), "warning"),
        (fails().call("escalate_to_human").answer("A colleague has it now."), "warning"),
        (fails().answer("__REDACTED__"), "warning"),
    ],
)
def test_an_unrecovered_error_is_a_warning_if_the_agent_told_or_turned(run, severity):
    assert findings("unrecovered_error", run).severity.tolist() == [severity]


def test_a_message_names_the_evidence():
    assert findings("false_success", fails().answer("Hello! Room 12 is booked. Enjoy.")).message.tolist() == [
        'book_room failed (service is down) and was not retried, yet the answer says "Room 12 is booked."'
    ]


def test_every_form_of_placeholder_is_found_among_short_arguments():
    values = """<order id>; {{ name }}; ${TOKEN}; {city}; [Customer Name]; [order_id]; [客户姓名]; YOUR_API_KEY
        ; insert-name; Enter city here; city_here; my_placeholder; AB-XXXX; TBD; changeme; Replace me; Lorem ipsum dolor
        ; user@example.com; name@domain.org; email@email.com; /path/to/file; 待定; 占位符; N/A; undefined; order_id"""
    runs = {value.strip(): ask().call("get_order", order_id=value.strip()) for value in values.split(";")}
    letters = ("Dear {{name}},", "Dear [Customer Name],", "Due on [date].", "尊敬的[客户姓名]，")
    runs |= {text: ask().call("send_email", body=f"{text} It is ready.") for text in letters}
    assert [value for value, run in runs.items() if outcome("placeholder_arg", run) != "hit"] == []
