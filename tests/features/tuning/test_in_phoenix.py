import json
import re
import runpy
import shlex
from pathlib import Path

import pandas as pd
import pytest

from phoenix_trace_evals import ConfigError, PhoenixError, dataset, evaluate, read, review, trends
from phoenix_trace_evals.server.connection import Phoenix

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

ROOT = Path(__file__).parents[3]
PAGE = (ROOT / "docs" / "tuning.md").read_text()


def mark(project, *marks):
    data = [
        {
            "span_id": span,
            "name": "finding_review",
            "identifier": who,
            "annotator_kind": kind,
            "result": {"label": label},
        }
        for span, label, who, kind in marks
    ]
    project.http.post("v1/span_annotations", params={"sync": True}, json={"data": data}).raise_for_status()


def spans_of(project, rule):
    return evaluate(read(project=project.name), config={}, select=rule).findings.span_id.tolist()


def examples(project):
    (found,) = project.http.get("v1/datasets", params={"name": project.name}).json()["data"]
    return project.http.get(f"v1/datasets/{found['id']}/examples").json()["data"]["examples"]


def collect(project, **options):
    return dataset(project.name, **{"name": project.name, "config": {}} | options)


def test_review_reads_what_is_stored_and_what_people_marked(project, runs):
    traces = [runs.good().spans(), runs.lying().spans(), *(runs.slow(2 + n).spans() for n in range(5))]
    project.put(*traces)
    project.annotate()
    project.put(runs.lying())
    slow = spans_of(project, "slow_span")
    mark(
        project,
        *[(slow[0], "right", who, "HUMAN") for who in ("", "px-app:1")],
        *[(span, "wrong", "px-app:2", "HUMAN") for span in slow[:4]],
        (slow[3], "Right", "px-app:1", "HUMAN"),
        (slow[4], "wrong", "a judge", "LLM"),
        (traces[0]["context.span_id"].iloc[0], "wrong", "", "HUMAN"),
    )
    # Stored results stand, whatever this config would find.
    found = review(read(project=project.name), config={"rules": {"slow_span": {"max_seconds": 500}}})
    rule = found.rules.set_index("rule").loc["slow_span"]
    assert rule[["status", "hits", "checked", "right", "wrong", "disputed"]].tolist() == ["noisy", 5, 7, 1, 2, 1]
    assert rule[["precision", "precision_low", "precision_high"]].tolist() == pytest.approx(
        [1 / 3, 0.0615, 0.7923], 1e-3
    )
    assert found.faults.set_index("rule").traces.to_dict() == {
        "slow_span": 3,
        "false_success": 1,
        "unrecovered_error": 1,
    }
    assert [re.search(r": (\d+)", note)[1] for note in found.notes] == ["1", "1", "1"]

    fresh = review(pd.concat(traces), config={})
    columns = ["rule", "status", "checked", "hits"]
    pd.testing.assert_frame_equal(found.rules[columns], fresh.rules[columns])

    done = collect(project, rules="slow_span")
    assert (done.added, done.marked_wrong) == (3, 2)


def test_examples_are_redacted_linked_and_added_once(project, runs):
    private = ["sam.lee@mail.org", "415-555-0134", "4111 1111 1111 1111", "sk-" + "aB3dE6gH9jK2mN5pQ8sT1vW4", "ACME-77"]
    said = " and ".join(private)
    leaky = runs.begin(3).user(said).call("cancel_order", note=said, big=2**63, error=f"refused for {said}")
    # Messages cut these errors inside the address, and inside the card's number.
    leaky.call("pay", error=f"{'x' * 105} sam.lee@mail.org").call("ship", error=f"{'x' * 103} 4111 1111 1111 1111")
    first = leaky.answer(f"It is cancelled for {said}.").spans()
    (trace, *_) = project.put(first, runs.slow(2), runs.good())

    assert collect(project, dry_run=True).added == 2
    assert project.http.get("v1/datasets", params={"name": project.name}).json()["data"] == []
    assert collect(project, severity="error", redact=r"ACME-\d+").added == 1
    (example,) = examples(project)
    stored = json.dumps(example)
    assert [word for word in [*private, "sam.lee", "4111 1111"] if word in stored] == []
    assert "[email 1]" in example["output"]["flagged_answer"]
    assert example["source"]["span_id"] == first["context.span_id"][first.parent_id.isna()].item()
    assert example["id"] == example["metadata"]["trace_id"] == trace
    assert "unrecovered_error" in example["metadata"]["rules"]

    project.annotate()
    assert [(done.added, done.present) for done in (collect(project), collect(project))] == [(1, 1), (0, 2)]
    assert examples(project)[0] == example
    # A stored pass does not hide a trace from a stricter config.
    assert collect(project, config={"rules": {"slow_span": {"max_seconds": 0.5}}}).added == 1


def test_outcomes_in_an_annotation_flag_what_they_do_in_annotate(project, runs, tmp_path):
    (trace,) = project.put(runs.good())
    row = {"trace_id": trace, "name": "resolved", "annotator_kind": "HUMAN", "result": {"score": 1}}
    project.http.post("v1/trace_annotations", params={"sync": True}, json={"data": [row]}).raise_for_status()
    (tmp_path / "golden.toml").write_text('format = 1\n[[path]]\nsteps = ["verify", "cancel_order"]')
    config = {"golden": "golden.toml", "tasks": {"annotation": "resolved"}}
    assert collect(project, config=config, rules="unexpected_path", dry_run=True).added == 1
    matching = trends(project=project.name, where="span_kind == 'TOOL'", config=config, select="unexpected_path")
    assert matching.rules.hits.tolist() == [1]
    with pytest.raises(ConfigError, match="slow_span"):
        collect(project, rules=["slow_spam"])


def test_a_run_that_dies_or_repeats_a_request_leaves_no_duplicates(project, runs, monkeypatch):
    traces = project.put(*(runs.lying(hours) for hours in (3, 2, 1)))
    request = Phoenix.request_once

    def twice_and_die(self, method, path, **options):
        reply = request(self, method, path, **options)
        if path.endswith("upload"):
            request(self, method, path, **options)
            raise PhoenixError("killed")
        return reply

    with monkeypatch.context() as patch, pytest.raises(PhoenixError, match="killed"):
        patch.setattr("phoenix_trace_evals.features.tuning.dataset._EXAMPLES_AT_ONCE", 2)
        patch.setattr(Phoenix, "request_once", twice_and_die)
        collect(project)
    assert collect(project).added == 1
    assert [example["id"] for example in examples(project)] == traces


@pytest.mark.parametrize("options", [{"name": " "}, {"severity": "bad"}, {"redact": "("}])
def test_bad_options_are_refused(project, options):
    with pytest.raises(ConfigError):
        collect(project, **options)


def test_the_pages_commands_and_python_run(project, runs, command, tmp_path):
    project.put(*(runs.good(hours) for hours in range(2, 35)), runs.lying(), runs.slow(seconds=20))
    page = PAGE.replace('"support"', f'"{project.name}"').replace("--project support", f"--project {project.name}")
    commands = re.search(r"```sh\n(.*?)```", page, re.DOTALL)[1].splitlines()
    ran = {words[1]: command(*words[1:]) for words in map(shlex.split, commands)}
    assert {name: one.status for name, one in ran.items()} == dict.fromkeys(ran, 0)
    assert "cancel_order" in ran["stats"].out
    assert "Wrote trace-evals.baseline.toml. From now on" in ran["calibrate"].out
    assert "took 20.0 s, over the limit of 1.2 s" in ran["review"].out
    assert "Added 2 examples" in ran["dataset"].out
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
    assert (tmp_path / "trial.toml").read_text() == (tmp_path / "trace-evals.baseline.toml").read_text()


def test_the_worked_example_shows_the_fix(project, capsys):
    runpy.run_path(ROOT / "examples" / "fix_and_retest.py")["main"](project.name)
    assert capsys.readouterr().out.endswith(re.findall(r"```text\n(.*?)```", PAGE, re.DOTALL)[-1])
