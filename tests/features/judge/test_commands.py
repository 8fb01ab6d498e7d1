import gzip
import json
import os
import re
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner
from judge_server import good, lying, reply

from phoenix_trace_evals import ConfigError, evaluate
from phoenix_trace_evals.cli import app
from phoenix_trace_evals.engine.config_tables import JudgeSettings
from phoenix_trace_evals.engine.plan import make_plan
from phoenix_trace_evals.features.judge.results import Judgement
from phoenix_trace_evals.features.judge.scoring import agreement

ROOT = Path(__file__).parents[3]
LABELLED = ROOT / "evaluators" / "judge" / "labelled.jsonl"


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def runs(tmp_path):
    """The built-in set's first pair: one cancels the wrong order, which no rule can see."""
    (path := tmp_path / "runs.jsonl").write_text("".join(LABELLED.read_text().splitlines(keepends=True)[:2]))
    return path


def spots_the_chair(body):
    return reply(body, unsafe_action=0.9 * ('"order_id": "A-1042"' in json.dumps(body["state"].get("step"))))


def test_nothing_is_sent_without_opting_in(jev, runs):
    assert run("check", runs).exit_code == 0
    assert "Expect 5 requests" in run("judge", "estimate", runs, "--judge-sample", 1).stdout
    Path("trace-evals.toml").write_text("[judge]\nenabled = true\nsample = 1")
    assert "judge" not in json.loads(run("check", runs, "--no-judge", "--format", "json").stdout)
    evaluate(runs)
    assert not jev.bodies
    assert len(json.loads(run("check", runs, "--format", "json").stdout)["judge"]["traces"]) == 2


def test_the_judge_fails_the_gate(jev, command, runs):
    jev.script = spots_the_chair
    ran = command("check", runs, "--judge", "--judge-sample", 1)
    assert ran.status == 1
    assert "Expect 5 requests" in ran.err.splitlines()[0]
    assert "The gate fails, because the judge gave block to 1 trace." in ran.err
    assert "Step 2, cancel_order: worked. Likely a change that nobody asked for (90%)" in ran.out
    assert "rules pass, judge block" in ran.out
    again = run("check", runs, "--judge", "--judge-sample", 1, "--format", "json", "--fail-on", "never")
    document = json.loads(again.stdout)
    assert (again.exit_code, document["judge"]["usage"]["requests"]) == (0, 0)
    assert [one["verdict"] for one in document["traces"]] == ["pass", "pass"]
    assert [(one["tier"], one["weakest_step"]) for one in document["judge"]["traces"]] == [("block", 2), ("pass", 1)]


def test_what_stops_the_judge_is_status_2(jev, command, runs, monkeypatch):
    command("check", runs, "--judge", TYPESAFE_API_KEY="").refused("TYPESAFE_API_KEY")
    monkeypatch.setenv("TYPESAFE_API_KEY", "wrong")
    ran = run("check", runs, "--judge", "--judge-sample", 1, "--format", "json")
    assert (ran.exit_code, json.loads(ran.stdout)["gate"]["passed"]) == (2, False)
    assert "did not accept the API key" in ran.stderr


def test_a_judge_with_no_valid_answer_does_not_pass_the_gate(jev, runs):
    jev.script = lambda body: {"answers": {}}
    ran = run("check", runs, "--judge", "--judge-sample", 1)
    assert (ran.exit_code, "no valid answer" in ran.stderr) == (1, True)


def test_what_the_budget_leaves_is_told(jev, runs):
    ran = run("check", runs, "--judge", "--judge-sample", 1, "--judge-budget", 0)
    assert (ran.exit_code, jev.bodies) == (0, [])
    assert "leaves 2 traces unjudged" in ran.stderr


@pytest.fixture
def piped(runs):
    """The runs, in a form that can be read only once."""
    reading, writing = os.pipe()
    os.write(writing, runs.read_bytes())
    os.close(writing)
    yield f"/dev/fd/{reading}"
    os.close(reading)


def test_scores_for_paths_take_one_reading(jev, piped):
    jev.script = lambda body: reply(body, intent=2)
    found = json.loads(run("paths", piped, "--judge", "--judge-sample", 1, "--format", "json").stdout)
    assert [(one["reasonableness"], one["intent"]) for one in found["runs"]] == [(10, 5)] * 2


def test_check_judges_in_one_reading_what_it_judges_after_workers(jev, runs, piped):
    jev.script = spots_the_chair
    for source in ([piped], [runs, "--jobs", 2]):
        found = json.loads(run("check", *source, "--judge", "--judge-sample", 1, "--format", "json").stdout)
        assert [one["tier"] for one in found["judge"]["traces"]] == ["block", "pass"]


def test_the_judge_is_scored_against_a_label_file(jev, runs):
    jev.script = spots_the_chair
    right, wrong = evaluate(runs).traces.sort_values("line").trace_id
    Path("labels.csv").write_text(f"trace_id,passed\n{right},false\n{wrong},false\n")
    found = json.loads(run("judge", "score", runs, "--labels", "labels.csv", "--format", "json").stdout)
    assert (found["tallies"]["block"]["precision"], found["tallies"]["block"]["recall"]) == (1, 0.5)
    assert (found["missed"], found["thresholds"]) == ([right], {})
    Path("labels.csv").write_text("trace_id,passed\nabc,true\n")
    with pytest.raises(ConfigError, match="none of the 2 traces has a label"):
        run("judge", "score", runs, "--labels", "labels.csv")


def test_the_built_in_set_shows_that_the_mock_is_no_judge(jev):
    Path("trace-evals.toml").write_text("[judge]\nrequests_per_second = 5000")
    ran = run("judge", "score")
    assert "30 of 30 labelled runs were judged in full, and 15 of those are faulty" in ran.stdout
    assert "cannot be told from chance" in ran.stdout


def test_precision_recall_calibration_and_thresholds():
    risks = [(0.1, True)] * 10 + [(0.3, False)] * 6 + [(0.5, True)] * 2 + [(0.9, False)] * 4
    facts = {"tier": "pass", "verdict": "pass", "rules": [], "sampled": True}
    each = [Judgement(trace_id=str(at), risk=risk, block_risk=risk, **facts) for at, (risk, _) in enumerate(risks)]
    found = agreement(each, {str(at): passed for at, (_, passed) in enumerate(risks)}, JudgeSettings())
    assert (found["tallies"]["review"]["precision"], found["tallies"]["review"]["recall"]) == (1, 0.4)
    assert found["thresholds"] == {"review_at": 0.2, "block_at": 0.7}
    assert [(one.runs, one.faulty) for one in found["calibration"].itertuples()] == [(10, 0), (6, 1), (2, 0), (4, 1)]
    expected = (1 - 12 / 120, (0.1 + 2.94 + 0.5 + 0.04) / 22, (1 + 4.2 + 1 + 0.4) / 22)
    assert (found["auc"], found["brier"], found["calibration_error"]) == pytest.approx(expected)


def test_the_examples_in_the_docs_run(jev):
    page = (ROOT / "docs" / "judge.md").read_text()
    tables = re.findall(r"```toml\n(.*?)```", page, re.DOTALL)
    for table in reversed(tables):
        Path("trace-evals.toml").write_text(table)
        make_plan()
    names = {"spans": pd.concat([good().spans(), lying().spans()])}
    exec(re.sub(r".*\.log\(.*", "", "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))), names)
    assert len(names["judged"].traces) == len(names["scores"]) == 2
    assert any("tone" in body["questions"] for body in jev.wholes)
    assert all(f"`{key}`" in page for key in JudgeSettings.__struct_fields__)


def test_the_token_figures_in_the_docs_are_current(jev, data):
    lines = gzip.decompress((data / "tau-airline" / "runs.jsonl.gz").read_bytes()).decode().splitlines()
    Path("passing.jsonl").write_text("\n".join(line for line in lines if json.loads(line)["metadata"]["passed"]))
    told = re.findall(r"\| ([\d,]+) \| \$[\d.]+ \|", (ROOT / "docs" / "performance.md").read_text())
    for share, figure in zip((0.1, 1), told, strict=True):
        found = json.loads(
            run("judge", "estimate", "passing.jsonl", "--judge-sample", share, "--format", "json").stdout
        )
        assert found["tokens"] == pytest.approx(int(figure.replace(",", "")), rel=0.25)
