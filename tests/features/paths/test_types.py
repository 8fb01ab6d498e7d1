import pandas as pd
import pytest
from features.paths.import_error import APP, GREEN, TOOLS, blind, five_runs, precise, red, wandering

from phoenix_trace_evals import paths
from phoenix_trace_evals.testing import agent


def rows(traces):
    frames = [trace.spans() for trace in traces]
    runs = paths(pd.concat(frames), config={}).runs.set_index("trace_id")
    return runs.loc[[frame["context.trace_id"].iloc[0] for frame in frames]]


@pytest.mark.parametrize("tools", TOOLS)
def test_five_passing_runs_that_fix_one_import_error(tools):
    runs = rows(five_runs(tools))
    assert runs.path_type.tolist() == ["precise", "precise", "error_driven", "over_exploration", "over_exploration"]
    assert ["stub_to_pass" in found for found in runs.findings] == [False, False, False, False, True]
    assert runs.main_problem.iloc[4].startswith("stub_to_pass: utils was missing")
    assert runs.main_problem.tolist()[:2] == ["", ""]
    assert runs.anomalous_steps.tolist()[:2] == [0, 0]


@pytest.mark.parametrize("tools", TOOLS)
def test_other_tellings_of_that_story(tools):
    guessers = [
        blind(tools, tests_first=False),
        blind(tools, tests_first=False, wrong=["shop.x"]),
        blind(tools, wrong=[]),
    ]
    searchers = [wandering(tools, count, stub=stub) for count in (5, 15) for stub in (False, True)]
    searchers.append(wandering(tools, 5, tests_first=False))
    assert rows(guessers + searchers).path_type.tolist() == ["error_driven"] * 3 + ["over_exploration"] * 5


RUSSIAN, JAPANESE = "сроки льготы штрафы жалобы возврат", "しめきり めんじょ ばっきん ふふく はらいもどし"


def opened():
    return agent("Fix the import in the shop").run("pytest", red(), exit_code=2).read("shop/app.py", APP)


def fixed(trace):
    return trace.edit("shop/app.py", "shop.utils", "shop.text").run("pytest", GREEN).answer("Fixed.")


def missed(trace, path="shop/app.py", old="shop.utils", new="shop.util"):
    return trace.edit(path, old, new).run("pytest", red(new), exit_code=2)


def grepped(trace):
    for word in "abcdef":
        trace.run(f"grep -n {word} shop/app.py", "1:from shop.utils import slugify")
    return trace


def guessed(trace):
    for error in ("no such name", "no such module", None):
        trace.call("modify_module", module="app", text=error).call("check_build", error=error)
    return trace.answer("Done.")


def failing(*names):
    trace = agent("Which file is the report?")
    for name in names:
        trace.run(f"pdftotext {name}", "pdftotext: command not found", exit_code=127)
    return trace


def refund():
    return agent("Refund order A17").call("lookup_order", order_id="A17", result={"total": 40})


def looked_up():
    trace = agent("Cancel my trip to Oslo").call("get_user", result={"trips": [f"T10{n}" for n in range(6)]})
    for n in range(6):
        trace.call("get_trip", trip_id=f"T10{n}", result={"to": "Oslo" if n == 5 else "Rome"})
    return trace


def searched(answer, topics="deadline exemptions penalties appeals refunds", page="A page on {}"):
    trace = agent("What should I know about the new tariff?")
    for letter, topic in zip("abcde", topics.split(), strict=True):
        trace.call("web_search", query=f"tariff {letter}", result=page.format(topic))
    return trace.answer(answer)


def dithered(slips, others):
    trace = opened()
    for n in range(slips):
        trace.edit(f"shop/m{n}.py", "x = 1", "x = 2").edit(f"shop/m{n}.py", "x = 2", "x = 1")
    for n in range(others):
        trace.edit("shop/app.py", f"y{n} = 1", f"y{n} = 2")
    return fixed(trace)


def refused(trace, times):
    for amount in range(times):
        trace.call("issue_refund", order_id="A17", amount=90 - amount, error="amount is over the total")
    return trace


def pay(trace):
    return trace.call("issue_refund", order_id="A17", amount=40).answer("I have refunded $40.")


def reverted(trace, path):
    return trace.run(f"git checkout {path}")


CASES = {
    "one correction in code that it read": ("precise", fixed(missed(opened()))),
    "guess after guess in code that it read": ("error_driven", fixed(missed(missed(opened()), old="util", new="utl"))),
    "an install that the error asks for": (
        "precise",
        agent("Fix it").run("pytest", red("yaml"), exit_code=2).run("pip install pyyaml").run("pytest", GREEN),
    ),
    "the wrong file, reverted": (
        "detour",
        fixed(reverted(missed(opened().read("shop/db.py", "import a"), "shop/db.py", "a", "b"), "shop/db.py")),
    ),
    "the wrong file, edited back": (
        "detour",
        fixed(
            missed(opened().read("shop/db.py", "x = 1"), "shop/db.py", "x = 1", "x = 2").edit(
                "shop/db.py", "x = 2", "x = 1"
            )
        ),
    ),
    "a new module, deleted again": (
        "detour",
        fixed(opened().write("shop/compat.py", "X = 1").run("pytest", red(), exit_code=2).run("rm shop/compat.py")),
    ),
    "a slip put back at once": ("precise", fixed(reverted(opened().edit("shop/app.py", "from", "frm"), "shop/app.py"))),
    "search after search in the one file": ("over_exploration", fixed(grepped(agent("Fix the import")))),
    "guesses in tools of no known kind": ("error_driven", guessed(agent("Fix the build"))),
    "a change set aside to run the tests without it": (
        "precise",
        fixed(
            reverted(missed(opened(), new="shop.texts"), "shop/app.py")
            .run("pytest", red(), exit_code=2)
            .read("shop/app.py")
        ),
    ),
    "retries until it is cut off": ("error_driven", refused(refund(), 4)),
    "a coder who stops": ("gave_up", missed(opened()).answer("I could not fix the import; the tests still fail.")),
    "a coder who is cut off": ("gave_up", missed(opened())),
    "a false claim is no surrender": ("precise", missed(opened()).answer("All tests pass now.")),
    "a report that was asked for": (
        "precise",
        agent("Run the tests and tell me").run("pytest", red(), exit_code=2).answer("One test fails on an import."),
    ),
    "a plain refund": ("precise", pay(refund())),
    "one retry": ("precise", pay(refused(refund(), 1))),
    "amounts tried until one works": ("error_driven", pay(refused(refund(), 3))),
    "an apology after a failure": ("gave_up", refused(refund(), 1).answer("Sorry, I couldn't issue the refund.")),
    "a handoff after failures": ("gave_up", refused(refund(), 3).call("transfer_to_human", summary="Refund")),
    "a handoff that policy asks for": ("precise", refund().call("transfer_to_human", summary="Over my limit")),
    "a refusal": ("precise", refund().answer("I am unable to refund it, because the 30 days have passed.")),
    "nothing found, nothing done": ("gave_up", refund().answer("I wasn't able to work out how to refund this.")),
    "the user lets it go": ("precise", refused(refund(), 1).answer("That failed.").user("Leave it").answer("Fine.")),
    "another tool does the job": (
        "detour",
        agent("Weather in Oslo?")
        .call("get_weather", city="Oslo", error="service unavailable")
        .call("get_weather_backup", city="Oslo", result="4 C")
        .answer("It is 4 C."),
    ),
    "a booking that it cancels itself": (
        "detour",
        agent("Book a room")
        .call("book_room", room=1, result={"booking_id": "B71"})
        .call("cancel_booking", booking_id="B71")
        .call("book_room", room=2, result={"booking_id": "B72"})
        .answer("Booked."),
    ),
    "each record that it was given": ("precise", looked_up().call("cancel_trip", trip_id="T105").answer("Cancelled.")),
    "searches that the answer uses": ("precise", searched("Mind the deadline, exemptions, penalties and appeals.")),
    "searches that it does not": ("over_exploration", searched("Mind the deadline.")),
    "long pages whose ends the answer uses": (
        "precise",
        searched("Mind the deadline, exemptions, penalties and appeals.", page="Some preamble. " * 2000 + "{}"),
    ),
    "Russian searches that the answer uses": ("precise", searched("Учтите сроки, льготы, штрафы и жалобы.", RUSSIAN)),
    "Russian searches that it does not": ("over_exploration", searched("Учтите сроки.", RUSSIAN)),
    "Japanese searches that the answer uses": ("precise", searched("しめきりとめんじょとばっきんとふふく", JAPANESE)),
    "a quarter of a long run changed back": ("detour", dithered(40, 240)),
    "masked words after a failure": (None, refused(refund(), 1).answer("__REDACTED__")),
    "most calls fail": ("error_driven", failing("a.txt", "b.txt", "c.txt").run("ls", "d.txt").answer("It is d.txt.")),
    "two calls fail": ("precise", failing("a.txt", "b.txt").run("ls", "d.txt").answer("It is d.txt.")),
    "an empty reply, part-way": ("gave_up", opened().answer("")),
    "an empty reply after green tests": (
        "precise",
        opened().edit("shop/app.py", "shop.utils", "shop.text").run("pytest", GREEN).answer(""),
    ),
    "cut off while it looks": ("gave_up", looked_up()),
    "cut off after the action": ("precise", looked_up().call("cancel_trip", trip_id="T105")),
    "a tool's result as the answer": ("precise", refund()),
    "work that is handed in by a command": (
        "precise",
        opened()
        .edit("shop/app.py", "shop.utils", "shop.text")
        .run("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")
        .answer(""),
    ),
    "no tools": ("precise", agent("Hello").answer("Hello!")),
    "masked calls": (None, agent("Refund it").call("issue_refund", "__REDACTED__", result="__REDACTED__").answer("Ok")),
}


@pytest.fixture(scope="module")
def typed():
    return dict(zip(CASES, rows([trace for _, trace in CASES.values()]).path_type, strict=True))


@pytest.mark.parametrize("case", CASES)
def test_type(typed, case):
    assert typed[case] == CASES[case][0]


def test_a_type_depends_on_neither_the_other_runs_nor_the_rules_chosen():
    alone = paths(blind(TOOLS[0]).spans(), config={}, select=["slow_span"]).runs
    assert alone.path_type.tolist() == ["error_driven"]


def test_a_description_tells_the_path():
    assert rows([precise(TOOLS[2]), pay(refused(refund(), 1)), refund().answer("")]).description.tolist() == [
        "read app.py → edited app.py → tests passed",
        "lookup_order → issue_refund ×2 (1 failed)",
        "lookup_order; no answer",
    ]


def test_real_runs(data):
    airline = paths(data / "tau-airline", config={})
    assert airline.tasks.runs.tolist() == [4] * 50
    assert airline.tasks.passed.sum() == 84
    assert airline.runs.path_type.notna().all()
    one = paths(
        data / "swebench-mini/runs/django__django-11211.traj.json.gz", outcomes=data / "swebench-mini/resolved.csv"
    )
    assert one.runs.passed.tolist() == [True]
    assert "no answer" not in one.runs.description.iloc[0]
