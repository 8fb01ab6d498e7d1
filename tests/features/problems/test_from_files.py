import csv
import tomllib
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pandas as pd
import pytest
from features.problems.fortnight import STATUSES, fortnight, trace

from phoenix_trace_evals import evaluate, problems, review
from phoenix_trace_evals.testing import agent

END = datetime(2026, 3, 16, 8, tzinfo=UTC)


def by_tool(found, column):
    return found.problems.set_index("tool")[column].to_dict()


@pytest.fixture(scope="module")
def spans():
    return fortnight(END)


@pytest.fixture
def file(spans):
    spans.to_parquet("runs.parquet")
    return "runs.parquet"


@pytest.mark.parametrize("seed", range(3))
def test_each_planted_problem_gets_its_status(seed):
    found = problems(fortnight(END, seed), config={})
    assert by_tool(found, "status") == STATUSES
    assert by_tool(found, "traces") == {"issue_refund": 3, "send_invoice": 42, "book_slot": 12, "update_address": 15}
    assert found.problems.users.is_monotonic_decreasing
    assert [
        (one.attribute, one.value) for one in by_tool(found, "leads")["issue_refund"] if one.attribute != "error"
    ] == [("metadata.prompt_version", "v2")]


@pytest.mark.parametrize("quiet_days", [(0, 1, 2, 3), (4, 5, 6, 7)])
def test_a_long_quiet_weekend_ends_no_problem(quiet_days):
    statuses = by_tool(problems(fortnight(END, quiet_days=quiet_days), config={}), "status")
    assert (statuses["send_invoice"], statuses["book_slot"]) == ("ongoing", "gone")


def test_a_rule_that_fired_in_only_some_of_a_problems_traces_is_counted():
    replies = ("Sorry, the refund failed.", "I couldn't refund it.", "I've refunded it.")
    runs = [agent("Refund it").call("issue_refund", error="timed out").answer(reply).spans() for reply in replies]
    assert "false_success in 1, unrecovered_error" in str(problems(pd.concat(runs), config={}))


def test_a_rare_problem_does_not_come_and_go():
    times = [END - timedelta(hours=6 * number) for number in range(80)]
    spans = pd.concat(trace(time, error="down" if at % 16 == 14 else None) for at, time in enumerate(times))
    assert problems(spans, config={}).problems.status.tolist() == ["ongoing"]


def test_the_command_lists_them_and_shows_one_in_full(file, spans, command):
    listed = command("problems", file, "--format", "json").json["problems"]
    (new,) = (one for one in listed if one["status"] == "new")
    findings = evaluate(spans, config={}).findings.query("tool == 'issue_refund'")
    assert (new["title"], new["examples"][0]) == tuple(findings.iloc[-2][["message", "trace_id"]])
    assert (new["rules"], new["severity"], new["sessions"]) == (["false_success", "unrecovered_error"], "error", 3)
    assert sum(point["traces"] for point in new["course"]) == 3
    shown = command("problems", new["id"], file).out
    assert all(one in shown for one in [*new["examples"], new["fix"]]) and "send_invoice" not in shown
    assert set(review(spans, config={}).faults.problem) == {one["id"] for one in listed}
    command("problems", "00000000", file).refused("no problem here has the id")
    command("problems", new["id"], file, "--mute").refused("--reason")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("trace-evals.toml", None),
        ("trace-evals.toml", '# Ours\r\nignore = ["deep_trace"]  # why\r\n\r\n[gate]\r\nfail_on = "error"\r\n'),
        ("trace-evals.toml", '# Ours\nsuppress = [{rule = "slow_span", reason = "Slow"}]\n'),
        ("trace-evals.toml", '[[suppress]]  # Ours\nrule = "slow_span"\nreason = "Slow"\n[gate]\n'),
        ("pyproject.toml", "# Ours\n[tool.trace-evals]\nignore = []\n\n[tool.ruff]\n[tool.trace-evals.gate]\n"),
        ("pyproject.toml", '# Ours\n[tool.trace-evals.gate]\nfail_on = "error"\n'),
    ],
)
def test_muting_takes_one_problem_and_keeps_the_config(name, text, command):
    def write(*errors):
        pd.concat(trace(END + timedelta(hours=at), "pay", one) for at, one in enumerate(errors)).to_parquet("a.parquet")
        return command("problems", "a.parquet", "--format", "json").json["problems"]

    if text:
        Path(name).write_bytes(text.encode())
        Path(name).chmod(0o600)
    (muted,) = write("HTTP 502 for order 17")
    assert command("problems", muted["id"], "a.parquet", "--mute", "--reason", 'A "known" one').status == 0
    (left,) = write("HTTP 502 for order 9001", "HTTP 404 for order 17")
    assert "404" in left["title"] and left["traces"] == 1
    written = Path(name).read_bytes().decode()
    assert 'A "known" one' in str(tomllib.loads(written))
    if text:
        assert all(line.rstrip("]\n") in written for line in text.splitlines(keepends=True))
        assert Path(name).stat().st_mode & 0o777 == 0o600


def test_a_failed_run_that_passed_is_listed_as_missed():
    runs = [trace(END + timedelta(hours=at), error=error) for at, error in enumerate([None, None, "down"])]
    ids = [one["context.trace_id"][0] for one in runs]
    Path("outcomes.csv").write_text(f"trace_id,passed\n{ids[0]},false\n{ids[1]},true\n{ids[2]},false\n")
    found = problems(pd.concat(runs), config={"tasks": {"outcomes": "outcomes.csv"}})
    assert found.missed.trace_id.tolist() == ids[:1] and ids[0] in str(found)


def test_runs_with_no_times_and_no_runs(command):
    Path("run.json").write_text('[{"role": "user", "content": "Hi"}, {"role": "assistant", "content": ""}]')
    (found,) = command("problems", "run.json", "--format", "json", "--html", "page.html").json["problems"]
    assert (found["status"], found["first_seen"], found["users"]) == ("ongoing", None, 0)
    assert "No evaluated traces" in str(problems([], config={}))


def test_the_weeks_outage_is_one_problem_on_the_first_screen(data):
    with (data / "chat-week" / "labels.csv").open() as file:
        users = {row["trace_id"]: row["user_id"] for row in csv.DictReader(file)}
    report = evaluate(data / "chat-week" / "week.json.gz", config={})
    hit = set(report.findings.trace_id[report.findings.message.str.contains("502")])
    found = problems(data / "chat-week" / "week.json.gz", config={}).problems
    (outage,) = found[found.title.str.contains("502")].itertuples()
    assert outage.Index < 5 and (outage.traces, outage.users) == (8, len({users[one] for one in hit}))
    starts = report.traces.start[report.traces.trace_id.isin(hit)]
    assert (outage.first_seen, outage.last_seen) == (starts.min().isoformat(), starts.max().isoformat())
    assert found.severity.map(["error", "warning", "info"].index).is_monotonic_increasing
