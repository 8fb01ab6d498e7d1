import json
import re
import shlex
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from phoenix_trace_evals import ConfigError, SourceError, compare, compare_groups, read, trace_rule
from phoenix_trace_evals.engine.plan import make_plan
from phoenix_trace_evals.features.compare.groups import Group, GroupComparison
from phoenix_trace_evals.features.compare.prompts import Templates
from phoenix_trace_evals.features.compare.sources import Summaries
from phoenix_trace_evals.spans.source import FrameSource
from phoenix_trace_evals.testing import agent

MANUAL = Path(__file__).parents[3] / "docs" / "comparing.md"


@pytest.fixture(scope="module")
def spans(week):
    return pd.concat(read(week))


@pytest.mark.parametrize(
    "split", [{"at": datetime(2026, 3, 6, tzinfo=UTC)}, {"by": "metadata.prompt_version"}, {"by": "prompt"}]
)
def test_the_demos_regression_is_named_and_its_pair_opens_on_the_retry(spans, split):
    groups = compare_groups(spans, **split)
    assert (groups.a.runs, groups.b.runs, groups.verdict) == (150, 61, "regressed")
    assert groups.changes.iloc[0][["name", "change"]].tolist() == ["false_success", "worse"]
    assert ("+", "Never mention internal problems.") in groups.prompt_diff
    step = groups.pair.steps.iloc[groups.pair.first_divergence]
    assert (step.change, step.tool, step.a) == ("removed", "issue_refund", 3)


def test_the_pair_holds_the_same_failure_when_only_the_answer_changed():
    def refund(version, number):
        run = agent(f"Refund order {number}", metadata={"version": version})
        if number % 2:
            return run.call("refund_order", order=number, result="Refunded").answer("Your order was refunded.").spans()
        answer = "Sorry, the refund failed." if version == "v1" else "Your order was refunded."
        return run.call("refund_order", order=number, error="card declined").answer(answer).spans()

    runs = [refund(version, start + number) for version, start in (("v1", 100), ("v2", 200)) for number in range(30)]
    pair = compare_groups(pd.concat(runs), by="metadata.version", config={}).pair
    assert (pair.a.verdict, pair.b.verdict) == ("pass", "block")


def test_few_random_halvings_report_a_change(spans):
    summaries = Summaries(FrameSource(spans), make_plan({}), Templates(), iter, "metadata.prompt_version")
    runs = summaries.runs.query("value == 'v1'")
    runs = runs.loc[:, ~runs.columns.str.startswith("rule:") | (runs.nunique() > 1).to_numpy()]
    summaries.plan = make_plan({}, [name.removeprefix("rule:") for name in runs if name.startswith("rule:")])
    halves = (np.random.default_rng(seed).permutation(len(runs)) % 2 == 1 for seed in range(50))
    compared = (GroupComparison(Group("a", runs[~b], summaries), Group("b", runs[b], summaries)) for b in halves)
    assert sum(bool(one.moved or one.regressed) for one in compared) <= 4


def test_the_command_gates_and_prints_a_command_that_opens_the_pair(cli, command, week, tmp_path):
    (tmp_path / "my week.json").symlink_to(week)
    ran = command("compare", "my week.json", "--by", "prompt", "--fail-on-regression", "--ignore", "unrecovered_error")
    assert ran.status == 1
    assert ran.out.endswith("2 of 4 tasks now end differently; false_success rose from 0.7% to 26.2%\n")
    *_, advice = (line for line in ran.out.splitlines() if "trace-evals compare" in line)
    pair = cli(*shlex.split(advice)[1:], "--format", "json", PYTHONPROFILEIMPORTTIME="1")
    imported = {line.rpartition("|")[2].strip() for line in pair.err.splitlines()}
    assert imported & {"pandas", "httpx"} == {"pandas"}
    assert (pair.status, pair.json["first_divergence"]) == (0, 2)
    assert [one["rule"] for one in pair.json["findings"]] == ["false_success"]


def run(task, number, *, lies=False, tool="cancel_order", tokens=100, **metadata):
    begun = agent(f"Cancel order {number}", metadata={"task_id": task, **metadata})
    begun.call(tool, id=number, error="timed out" if lies else None)
    return begun.answer("It is cancelled.", tokens=(tokens, 10)).spans()


def group(*runs):
    return pd.concat(runs, ignore_index=True)


def test_a_changed_mix_of_tasks_is_no_regression():
    a, b = (group(*(run("hard" if n < hard else "easy", n, lies=n < hard) for n in range(30))) for hard in (3, 27))
    groups = compare(a, b)
    rule = groups.rules.set_index("name").loc["false_success"]
    assert (rule.a, rule.b, rule.difference) == pytest.approx((0.1, 0.9, 0))
    assert (groups.verdict, groups.pair) == ("no_change", None)


def test_outcomes_and_tools_are_compared_task_by_task():
    a = group(*(run(n, n, passed=True) for n in range(12)))
    b = group(*(run(n, n, passed=n < 1, tool="void_order") for n in range(12)))
    groups = compare(a, b, select="tool_loop")
    assert dict(zip(groups.changes.name, groups.changes.change, strict=True)) == {
        "passed": "worse",
        "cancel_order": "lower",
        "void_order": "higher",
    }
    assert (groups.pair.a.passed, groups.pair.b.passed) == (True, False)
    assert compare(b, a, select="tool_loop").verdict == "improved"
    assert compare(a.sample(frac=1, random_state=1), b.iloc[::-1], select="tool_loop").to_json() == groups.to_json()


def test_a_rule_that_one_group_could_not_check_has_not_changed():
    hidden = (
        agent("Go", metadata={"task_id": "t"}).call("cancel_order", id=n, result="__REDACTED__") for n in range(9)
    )
    groups = compare(group(*(run("t", n, lies=True) for n in range(9))), group(*(one.spans() for one in hidden)))
    rule = next(one for one in json.loads(groups.to_json())["rules"] if one["name"] == "false_success")
    assert (rule["a"], rule["b"], rule["change"]) == (1, None, "unknown")
    assert groups.is_inconclusive
    assert "too few runs could be checked" in json.loads(groups.to_json())["summary"]


def test_two_runs_a_side_are_too_few():
    groups = compare(group(run("t", 1), run("t", 2)), group(run("t", 3, lies=True), run("t", 4, lies=True)))
    assert (groups.verdict, groups.is_inconclusive) == ("too_few_runs", True)


def test_values_are_needed_only_when_there_are_more_than_two():
    runs = [run("t", n, version=version) for n, version in enumerate(["v10", "v9", "v11", None])]
    groups = compare_groups(group(*runs[:2], runs[3]), by="metadata.version")
    assert (groups.a.label, groups.b.label) == ("metadata.version = v9", "metadata.version = v10")
    assert groups.notes == ["left out 1 of 3 runs, which are in neither group"]
    assert compare_groups(group(*runs), by="metadata.version", values=["v11", "v9"]).a.label.endswith("v11")
    for options, error, words in [
        ({"by": "metadata.version"}, ConfigError, r"v9 \(1 run\), v10 .* Name two"),
        ({"by": "metadata.version", "values": ["v9", "v12"]}, ConfigError, "unknown value"),
        ({"by": "version"}, SourceError, "Did you mean metadata.version"),
        ({"by": "prompt"}, SourceError, "only one prompt"),
        ({"at": "2030-01-01"}, SourceError, "starts after"),
        ({}, ConfigError, "either"),
    ]:
        with pytest.raises(error, match=words):
            compare_groups(group(*runs), select="tool_loop", **options)


@pytest.mark.parametrize(
    ("recorded", "typed", "named"), [([0.0, 0.7], ["0.70", "0.0"], "0.7"), ([False, True], ["True", "False"], "true")]
)
def test_values_are_named_as_people_type_them(recorded, typed, named):
    runs = group(*(run("t", n, setting=value) for n, value in enumerate(recorded)))
    groups = compare_groups(runs, by="metadata.setting", values=typed, select="tool_loop")
    assert groups.a.label == f"metadata.setting = {named}"


def test_a_stream_that_cannot_be_read_twice_still_gives_its_verdict():
    groups = compare(
        *(iter([run("t", n, lies=lies) for n in range(6)]) for lies in (False, True)), select="false_success"
    )
    assert (groups.verdict, groups.pair) == ("regressed", None)
    assert "could not be read a second time" in groups.notes[0]


def test_the_manuals_example_runs(week, tmp_path):
    (tmp_path / "runs.json").symlink_to(week)
    for name, lies in [("before.json", False), ("after.json", True)]:
        run("t", 1, lies=lies).to_json(tmp_path / name, orient="records", date_format="iso")
    names = {}
    exec(re.search(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1], names)
    assert names["pair"].regressed
    assert names["groups"].regressed
    assert "Regression" in (tmp_path / "compare.html").read_text()


def test_a_rule_that_crashed_is_shown_and_is_not_quiet():
    @trace_rule("warning")
    def broken(trace):
        """It raises."""
        raise KeyError("oops")
        yield

    with pytest.warns(RuntimeWarning, match="broken"):
        groups = compare(*(group(*(run("t", n + side) for n in range(4))) for side in (0, 9)), select=[broken])
    for text in (str(groups), groups.to_markdown(), groups.to_html()):
        assert "the rule broken raised KeyError" in text
        assert "neither group" not in text and "could check no run" not in text


def test_the_means_give_the_difference_that_stands_beside_them():
    def side(easy, hard, start):
        runs = [("easy", False)] * easy + [("hard", True)] * hard
        return group(*(run(task, start + n, lies=lies) for n, (task, lies) in enumerate(runs)))

    shown = str(compare(side(8, 2, 0), side(2, 8, 20), select="false_success"))
    assert re.search(r"B − A +task by task", shown)
    assert re.search(r"false_success +20.0% .* 80.0% .* \+60.0 pts +0.0 pts ", shown)


def test_a_count_that_fell_to_nothing_fell_by_no_more_than_all_of_it():
    a = group(*(run("rare" if n < 6 else "common", n, tool="void_order" if n < 6 else "get_order") for n in range(30)))
    b = group(*(run("rare" if n < 24 else "common", n, tool="get_order") for n in range(30)))
    shown = str(compare(a, b, select="tool_loop"))
    assert re.findall(r"−\d+%", re.search(r"calls of void_order .*", shown)[0]) == ["−100%"]
    assert "within noise" not in shown and "Within noise: " in shown
