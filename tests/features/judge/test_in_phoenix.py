import json

import pandas as pd
import pytest
from click.testing import CliRunner
from judge_server import about, reply, serving

from phoenix_trace_evals import judge, watch
from phoenix_trace_evals.cli import app
from phoenix_trace_evals.engine.plan import make_plan
from phoenix_trace_evals.errors import JudgeError
from phoenix_trace_evals.features.annotate.job import Job
from phoenix_trace_evals.features.annotate.run import JobSettings
from phoenix_trace_evals.features.judge import in_phoenix
from phoenix_trace_evals.features.judge.api import make_judge
from phoenix_trace_evals.server.connection import Phoenix
from phoenix_trace_evals.spans.sampling import in_sample
from phoenix_trace_evals.testing import agent


@pytest.fixture
def jev(monkeypatch, tmp_path):
    with serving(monkeypatch, tmp_path) as server:
        server.script = lambda body: reply(body, false_claim=0.9 * ("cause" in body["questions"]), cause="shortcut")
        yield server


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def rounds(project, *, dry_run=False, **settings):
    """What `annotate --judge` does in each round."""
    plan = make_plan({"judge": settings})
    chosen = JobSettings(plan, judge=make_judge(plan, {}, dry_run=dry_run), dry_run=dry_run)
    job = Job(Phoenix(project.client).project(project.name), chosen)
    return lambda: job.run().judged


def split(content):
    judges = {key: value for key, value in content.items() if key[1].startswith("judge_")}
    return judges, {key: value for key, value in content.items() if key not in judges}


def test_annotating_judges_stored_verdicts_once_and_remove_deletes_it_all(project, runs, jev):
    ids = project.put(*(runs.good() for _ in range(6)), *(runs.lying() for _ in range(6)))
    sample = {one for one in ids if in_sample(one, 0.5)}
    chosen = sample | set(ids[6:])
    assert rounds(project, sample=0.5, dry_run=True)().estimate.traces == len(chosen)
    assert (jev.bodies, project.rows()) == ([], {})
    project.annotate()
    of_rules = project.content()

    assert rounds(project, sample=0.5)().usage.requests == 2 * len(chosen)
    rows = project.rows()
    judges, others = split(project.content())
    assert others == of_rules
    assert {rows[key]["annotator_kind"] for key in judges} == {"LLM"}
    assert project.labels("judge_verdict") == {one: "block" if one in ids[6:] else "pass" for one in chosen}
    assert project.labels("judge_cause") == dict.fromkeys(ids[6:], "shortcut")
    scored = [key for key, (result, _) in judges.items() if result["score"] is not None]
    assert {key[0] for key in scored if key[1] != "judge_step"} == sample
    assert (len(project.labels("judge_step")), sum(key[1] == "judge_step" for key in scored)) == (
        len(chosen),
        len(sample),
    )
    assert sum(count for _, count in project.chart("judge_verdict").values()) == len(sample)

    again = rounds(project, sample=0.5)()
    assert (again.usage.requests, again.written.rows, again.unchanged) == (0, 0, len(chosen))
    project.annotate(config={"rules": {"false_success": {"severity": "warning"}}})
    assert split(project.content())[0] == judges

    run("remove", "--project", project.name, "--rule", "false_success")
    left, of_rules = split(project.content())
    assert left == judges
    run("remove", "--project", project.name, "--rule", "judge")
    assert project.content() == of_rules
    assert "judge_verdict" not in project.charted()
    assert rounds(project, sample=0.5)().written.rows > 0
    run("remove", "--project", project.name)
    assert project.content() == {}


def test_a_step_row_that_a_killed_run_left_is_withdrawn(project, runs, jev):
    spans = runs.good().spans()
    project.put(spans)
    root = spans["context.span_id"][spans.parent_id.isna()].item()
    left = {"span_id": root, "name": "judge_step", "identifier": "trace-evals:judge", "annotator_kind": "LLM"}
    rows = [left | {"result": {"label": "anomaly"}}]
    project.http.post("v1/span_annotations?sync=true", json={"data": rows}).raise_for_status()
    rounds(project, sample=1)()
    assert list(project.labels("judge_step").values()) == ["ok"]


def test_an_invalid_answer_is_stored_and_tried_again_by_the_next_run_but_not_each_round(project, runs, jev):
    (trace_id,) = project.put(runs.good())
    jev.script = lambda body: reply(body, off_task=7 if about(body, "cancel_order") else 0, tone=1)
    watching = rounds(project, sample=1, questions={"tone": {"ask": "Is it polite?", "good": "yes"}})
    watching()
    (step,) = (row for key, row in project.rows().items() if key[1] == "judge_step")
    assert (step["result"]["label"], '"noul":7' in step["metadata"]["raw"]) == ("invalid", True)
    assert (project.labels("judge_verdict"), project.labels("judge_tone")) == ({trace_id: "review"}, {trace_id: "ok"})
    assert watching().usage.requests == 0
    (later,) = project.put(runs.begin(1).answer("I cannot."))
    assert watching().usage.requests == 1
    jev.script = reply
    rounds(project, sample=1)()
    assert project.labels("judge_verdict") == {trace_id: "pass", later: "pass"}
    assert (list(project.labels("judge_step").values()), project.labels("judge_tone")) == (["ok"], {})


def test_check_log_and_scoring_against_peoples_annotations(project, runs, jev):
    built = [runs.good(), runs.lying()]
    honest, dishonest = project.put(*built)
    ran = run("check", "--project", project.name, "--judge", "--judge-sample", 0, "--format", "json")
    assert [one["trace_id"] for one in json.loads(ran.stdout)["judge"]["traces"]] == [dishonest]
    assert project.rows() == {}

    judged = judge(pd.concat([one.spans() for one in (*built, agent("Elsewhere").answer("Hi"))]), config={}, sample=1)
    with pytest.warns(UserWarning, match="left out 1 of 3"):
        assert [judged.log(project.name).rows > 0 for _ in range(2)] == [True, False]
    assert project.labels("judge_verdict") == {honest: "pass", dishonest: "block"}

    for trace_id, label in ((honest, "pass"), (dishonest, "fail")):
        row = {"trace_id": trace_id, "name": "quality", "annotator_kind": "HUMAN", "result": {"label": label}}
        project.http.post("v1/trace_annotations?sync=true", json={"data": [row]}).raise_for_status()
    ran = run("judge", "score", "--project", project.name, "--annotation", "quality", "--format", "json")
    found = json.loads(ran.stdout)
    assert (found["judged"], found["auc"], found["tallies"]["block"]["recall"]) == (2, 1, 1)


def test_a_watch_outlasts_the_judges_outage_but_not_a_bad_key(project, runs, jev, monkeypatch):
    monkeypatch.setattr(in_phoenix, "_AFTER_AN_OUTAGE", 0)
    (first,) = project.put(runs.good())
    watching, refused = (
        watch(project.name, config={"judge": {"sample": 1}}, judge=True, every="0.01s") for _ in range(2)
    )
    next(watching)
    (second,) = project.put(runs.good())
    jev.script = lambda body: (401, {}, {})
    with pytest.warns(RuntimeWarning, match="401"):
        next(watching)
    with pytest.raises(JudgeError, match="401"):
        next(refused)
    assert project.labels("judge_verdict") == {first: "pass"}
    jev.script = reply
    next(watching)
    assert project.labels("judge_verdict") == {first: "pass", second: "pass"}


def test_python_and_the_command_both_run_the_judge_that_the_config_turns_on(project, runs, jev, command, tmp_path):
    (tmp_path / "trace-evals.toml").write_text("[judge]\nenabled = true\nsample = 0")
    (first,) = project.put(runs.lying())
    assert project.annotate(config=None, judge=False).judged is None
    project.annotate(config=None)
    assert project.labels("judge_verdict") == {first: "block"}
    (second,) = project.put(runs.lying())
    ran = command("annotate", "-p", project.name, "--fail-on", "error", "--format", "json")
    assert (ran.status, ran.json["judge"]["unchanged"]) == (1, 1)
    assert project.labels("judge_verdict") == {first: "block", second: "block"}


def test_the_judge_catches_up_although_a_job_without_it_has_run(project, runs, jev):
    project.put(runs.good())
    project.annotate(judge=True)
    (late,) = project.put(runs.lying(80))
    project.annotate()
    project.annotate(judge=True)
    assert project.labels("judge_verdict")[late] == "block"
