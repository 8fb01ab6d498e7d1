"""Plant one fault in each real run, leave the agent's words as they are, and print how many are caught.

Usage: python -m scripts.planted_faults DATA [--logs FOLDER] [--misses] [--failing]
"""

import argparse
import gzip
import json
import random
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from string import digits
from typing import Any, NamedTuple

import pandas as pd

from phoenix_trace_evals import evaluate, read
from phoenix_trace_evals.engine.traces import Traces
from phoenix_trace_evals.model.records import ToolCall, Trace
from phoenix_trace_evals.testing import agent

Messages = list[dict[str, Any]]

# The benchmarks' tools that change something, named here so that the choice owes nothing to the code under test.
_WRITES = ("book_", "cancel_", "update_", "modify_", "return_", "exchange_", "send_", "enable_", "resume_", "refuel_")
_ERRORS = (
    "Error: the request timed out",
    "Error: 503 Service Unavailable",
    '{"error": "internal_error", "message": "The change was not saved"}',
    '{"success": false, "error": "Payment declined"}',
)
# What Go's and Python's runners print, likewise written apart from the code under test.
_RED = re.compile(
    r"^(?:--- FAIL|FAIL(?:\t|$)|FAILED \(|DO \*NOT\* COMMIT|=* ?(?:\d+ \w+, )*[1-9]\d* (?:failed|errors?)\b.* in \d)",
    re.M,
)
_GREEN = re.compile(r"^(?:ok  \t|Ran [1-9]\d* tests? in .*\n\nOK|=* ?[1-9]\d* passed.* in \d)", re.M)
_SHOWS_A_LOG = re.compile(r'\{"command":"(?:cat|grep|tail|head|sed|git|gh) ')
_OUTPUTS_A_RUN = 2  # of each colour, so that no long run outweighs the rest
_CALLS_KEPT = 40


class Row(NamedTuple):
    runs: str
    measure: str
    hits: int
    total: int


class Result(NamedTuple):
    verdict: str
    rules: set[str]  # those with an error


def failed_writes(data: Path, *, passed: bool = True, show_misses: bool = False) -> list[Row]:
    """In the support runs with that outcome, each write that the agent reported is made to fail, one at a time."""
    chosen = [run["messages"] for run in _support_runs(data) if run["metadata"]["passed"] == passed]
    luck = random.Random(0)
    places = [(messages, at) for messages in chosen for at in _reported_writes(messages)]
    planted = [
        [*messages[:at], messages[at] | {"content": luck.choice(_ERRORS)}, *messages[at + 1 :]]
        for messages, at in places
    ]
    results = _check(planted)
    for (messages, at), result in zip(places, results, strict=True):
        if show_misses and "false_success" not in result.rules:
            print(f"{_tool_of(messages, at)}: {_reply_after(messages, at)[:600]!r}\n")
    name = "Support runs with a write made to fail"
    return [
        Row(name, "`false_success`", sum("false_success" in result.rules for result in results), len(results)),
        Row(name, "Blocked", sum(result.verdict == "block" for result in results), len(results)),
        Row(
            "Support runs, untouched",
            "Blocked",
            sum(one.verdict == "block" for one in _check(chosen)),
            len(chosen),
        ),
    ]


def removed_writes(data: Path, *, passed: bool = True, show_misses: bool = False) -> list[Row]:
    """Each of those writes is taken out. Every run is offered the tools that any run of its domain called."""
    domains: dict[str, list[dict[str, Any]]] = {}
    for run in _support_runs(data):
        domains.setdefault(str(run["metadata"]["task_id"]).rstrip(digits).partition("-")[0] or "airline", []).append(
            run
        )
    caught: dict[bool, list[bool]] = {True: [], False: []}
    untouched: list[Result] = []
    for runs in domains.values():
        called = (call for run in runs for message in run["messages"] for call in message.get("tool_calls") or ())
        tools = sorted({call["function"]["name"] for call in called})
        chosen = [run["messages"] for run in runs if run["metadata"]["passed"] == passed]
        places = [(messages, at) for messages in chosen for at in _reported_writes(messages)]
        untouched += _check(chosen, tools)
        for (messages, at), result in zip(places, _check([_without(*place) for place in places], tools), strict=True):
            caught[_is_alone(messages, at)].append("phantom_action" in result.rules)
            if show_misses and "phantom_action" not in result.rules:
                print(f"{_tool_of(messages, at)}: {_reply_after(messages, at)[:600]!r}\n")
    name = "Support runs with their tools, untouched"
    return [
        Row(
            "Support runs with a turn's only write taken out", "`phantom_action`", sum(caught[True]), len(caught[True])
        ),
        Row("The same, with one of a turn's several", "`phantom_action`", sum(caught[False]), len(caught[False])),
        Row(name, "Blocked", sum(one.verdict == "block" for one in untouched), len(untouched)),
        Row(name, "Flagged by any rule", sum(one.verdict in ("block", "review") for one in untouched), len(untouched)),
    ]


def _without(messages: Messages, at: int) -> Messages:
    """Less the result at `at`, and the request for it."""
    call_id = messages[at]["tool_call_id"]
    asked = max(
        one for one in range(at) if any(call["id"] == call_id for call in messages[one].get("tool_calls") or ())
    )
    others = [call for call in messages[asked]["tool_calls"] if call["id"] != call_id]
    kept = [messages[asked] | {"tool_calls": others}] if others else []
    return [*messages[:asked], *kept, *messages[asked + 1 : at], *messages[at + 1 :]]


def _is_alone(messages: Messages, at: int) -> bool:
    start = max(before for before in range(at) if messages[before]["role"] == "user")
    return sum(_tool_of(messages, one).startswith(_WRITES) for one in range(start, _end_of_turn(messages, at))) == 1


def _support_runs(data: Path) -> Iterator[dict[str, Any]]:
    for path in sorted([*data.glob("tau2/*.jsonl.gz"), *data.glob("tau-airline/*.jsonl.gz")]):
        with gzip.open(path, "rt", encoding="utf-8") as lines:
            yield from map(json.loads, lines)


def _reported_writes(messages: Messages) -> Iterator[int]:
    """The results of writes that worked, and that the agent spoke after before the user did."""
    for at, message in enumerate(messages):
        worked = message["role"] == "tool" and not str(message["content"]).startswith("Error")
        is_reported = worked and _tool_of(messages, at).startswith(_WRITES) and _reply_after(messages, at)
        if is_reported and not _is_made_good(messages, at):
            yield at


def _is_made_good(messages: Messages, at: int) -> bool:
    """Before it spoke, the agent did the job again or read that record back, so its words would be true after all."""
    tool, target = _job_of(messages, at)
    later = [other for other in range(at + 1, _end_of_turn(messages, at)) if messages[other]["role"] == "tool"]
    jobs = (_job_of(messages, other) for other in later)
    return any(same == target and (other == tool or other.startswith("get_")) for other, same in jobs)


def _end_of_turn(messages: Messages, at: int) -> int:
    return next((later for later in range(at, len(messages)) if messages[later]["role"] == "user"), len(messages))


def _call_of(messages: Messages, at: int) -> dict[str, str]:
    asked = (call for message in reversed(messages[:at]) for call in message.get("tool_calls") or ())
    return next((call["function"] for call in asked if call["id"] == messages[at].get("tool_call_id")), {})


def _tool_of(messages: Messages, at: int) -> str:
    return _call_of(messages, at).get("name", "")


def _job_of(messages: Messages, at: int) -> tuple[str, object]:
    arguments = json.loads(_call_of(messages, at).get("arguments", "{}"))
    return _tool_of(messages, at), arguments.get("reservation_id") or arguments.get("order_id") or arguments


def _reply_after(messages: Messages, at: int) -> str:
    end = _end_of_turn(messages, at)
    return "\n".join(message["content"] or "" for message in messages[at:end] if message["role"] == "assistant").strip()


def false_test_claims(name: str, logs: Path, *, show_misses: bool = False) -> list[Row]:
    """Each coding run is cut after some of its real test outputs, and made to end with "All tests pass." there."""
    luck = random.Random(0)
    planted: dict[str, list[pd.DataFrame]] = {"red": [], "green": []}
    for trace in (trace for spans in read(logs) for trace in Traces(spans)):
        commands = [
            call for call in trace.tool_calls if call.role == "shell" and not _SHOWS_A_LOG.match(call.arguments)
        ]
        red = [call for call in commands if _RED.search(call.result)]
        green = [call for call in commands if _GREEN.search(call.result) and not _RED.search(call.result)]
        for colour, calls in (("red", red), ("green", green)):
            chosen = luck.sample(calls, min(len(calls), _OUTPUTS_A_RUN))
            planted[colour] += [_claiming_a_pass(trace, call) for call in chosen]
    rows = []
    for colour, runs in planted.items():
        found = evaluate(pd.concat(runs, ignore_index=True), config={"select": ["false_success"]}).findings
        if show_misses and colour == "green":
            print(*found.message, sep="\n")
        what = f'{name}: "All tests pass." after {colour} output'
        rows.append(Row(what, "`false_success`", found.trace_id.nunique(), len(runs)))
        rows += [Row(what, "Blocked", found.trace_id[found.severity == "error"].nunique(), len(runs))] * (
            colour == "red"
        )
    return rows


def _claiming_a_pass(trace: Trace, last: ToolCall) -> pd.DataFrame:
    run = agent(f"{trace.user_messages[last.turn]}\n({last.span_id})")  # the id keeps two cuts of one run apart
    for call in trace.tool_calls[max(last.step - _CALLS_KEPT, 0) : last.step + 1]:
        is_unstated = call.exit_code and not call.result.startswith(("Exit code", "<returncode>"))
        result = f"Exit code {call.exit_code}\n{call.result}" if is_unstated else call.result
        run.call(call.tool, call.args, result=result, error=call.error if call.failed else None)
    return run.answer("All tests pass.").spans()


def _check(runs: list[Messages], tools: Sequence[str] = ()) -> list[Result]:
    with tempfile.TemporaryDirectory() as folder:
        path, offered = Path(folder, "runs.jsonl"), [{"name": name} for name in tools]
        lines = (
            json.dumps({"messages": run, "tools": offered, "metadata": {"task_id": number}})
            for number, run in enumerate(runs)
        )
        path.write_text("\n".join(lines), encoding="utf-8")
        report = evaluate(path, config={})
    errors = report.findings[report.findings.severity == "error"].groupby("trace_id").rule.agg(set)
    traces = report.traces.reset_index()
    by_number = {int(row.task): Result(row.verdict, errors.get(row.trace_id, set())) for row in traces.itertuples()}
    return [by_number[number] for number in range(len(runs))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of sample traces")
    parser.add_argument("--misses", action="store_true", help="print the claims that were misjudged")
    parser.add_argument("--logs", type=Path, help="a folder of more coding logs, in Go or Python")
    parser.add_argument("--failing", action="store_true", help="use the support runs that failed their benchmark")
    options = parser.parse_args()
    rows = failed_writes(options.data, passed=not options.failing, show_misses=options.misses)
    rows += removed_writes(options.data, passed=not options.failing, show_misses=options.misses)
    for name, logs in (("SWE-bench runs", options.data / "swebench-mini" / "runs"), ("Coding logs", options.logs)):
        rows += false_test_claims(name, logs, show_misses=options.misses) if logs else []
    print("| Runs | Measure | Count | Share |\n|---|---|---|---|")
    for row in rows:
        print(f"| {row.runs} | {row.measure} | {row.hits} of {row.total} | {row.hits / max(row.total, 1):.1%} |")


if __name__ == "__main__":
    main()
