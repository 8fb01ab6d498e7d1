import itertools
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from phoenix_trace_evals import evaluate, read
from phoenix_trace_evals.features.annotate import run
from phoenix_trace_evals.server import reader, source
from phoenix_trace_evals.server.connection import Phoenix

OURS = "trace-evals"


def changed(before, after):
    return {key for key in before.keys() | after.keys() if before.get(key) != after.get(key)}


def true_chart(project, rule, since="30d"):
    rates = evaluate(read(project=project.name, since=since), config={}).hit_rates("1d")
    return {row.time: (row.rate, row.checked) for row in rates[rates.rule == rule].itertuples()}


def test_what_is_written(project, runs):
    lying = runs.lying().spans()
    bad, good = project.put(lying, runs.good())
    project.annotate()
    rows = project.rows()

    tool = lying[lying.span_kind == "TOOL"]["context.span_id"].item()
    finding = rows[tool, "finding", "trace-evals:unrecovered_error"]["result"]
    assert finding["label"] == "unrecovered_error"
    assert finding["score"] is None
    assert "cancel_order failed (timed out)" in finding["explanation"]
    verdict = rows[bad, "agent_verdict", OURS]
    assert (verdict["result"]["label"], verdict["result"]["score"]) == ("block", 1)
    assert "First failure: cancel_order (timed out)" in verdict["result"]["explanation"]
    assert "Recovered: no" in verdict["result"]["explanation"]
    assert verdict["metadata"]["format"] == 1
    assert rows[good, "agent_verdict", OURS]["result"]["score"] == 0
    assert project.labels("false_success") == {bad: "hit", good: "clean"}
    assert project.charted() == {"false_success", "unrecovered_error"}
    assert max(rows.values(), key=lambda row: row["updated_at"])["name"] == "agent_verdict"


def test_a_rerun_writes_no_row(project, runs):
    project.put(runs.lying(), runs.good())
    project.annotate()
    before = project.rows()
    again = project.annotate()
    assert (again.unchanged, again.written.rows, len(again.report.traces)) == (2, 0, 0)
    assert project.annotate(select=["false_success"]).written.rows == 0
    assert evaluate(read(project=project.name), config={}).log(project.name).rows == 0
    assert project.rows() == before


def test_a_dry_run_writes_nothing(project, runs):
    project.put(runs.lying(), runs.good())
    planned = project.annotate(dry_run=True).written
    assert project.rows() == {}
    assert project.get("annotation_configs") == []
    assert project.annotate().written == planned
    assert planned.rows == len(project.rows())


def test_a_dry_run_counts_the_rows_that_fill_in_a_new_chart(project, runs, monkeypatch):
    monkeypatch.setattr(reader, "_MOST_SPANS", 4)  # a batch a trace
    monkeypatch.setattr(run, "_TRACES_A_WRITE", 1)
    project.put(runs.good(9), runs.good(8), runs.slow(7, seconds=50), runs.good(6))
    project.annotate()
    project.put(runs.good(5), runs.lying(4), runs.good(3))
    stricter = {"rules": {"slow_span": {"max_seconds": 40}}}
    planned = project.annotate(config=stricter, dry_run=True).written
    assert planned.charts == ["false_success", "slow_span", "unrecovered_error"]
    assert project.annotate(config=stricter).written == planned


def test_a_late_retry_withdraws_its_finding(project, runs):
    retried = runs.begin(1).call("cancel_order", order_id=17, error="timed out").call("cancel_order", order_id=17)
    spans = retried.answer("It is cancelled.").spans()
    late = spans.index.isin(spans.index[3:5])
    (trace,) = project.put(spans[~late])
    project.annotate()
    assert project.findings() == ["false_success", "unrecovered_error"]

    project.put(spans[late])
    assert project.annotate().written.deleted == 2
    assert project.findings() == []
    assert project.labels("agent_verdict") == {trace: "pass"}
    assert project.labels("false_success") == {trace: "clean"}


def test_a_finding_that_is_marked_wrong_is_in_no_total_when_its_trace_is_evaluated_again(project, runs, command):
    marked, other = project.put(runs.slow(2), runs.slow(1))
    (span_id, _) = project.annotate(select=["slow_span"]).report.findings.span_id
    mark = {"span_id": span_id, "name": "finding_review", "annotator_kind": "HUMAN", "result": {"label": "wrong"}}
    project.http.post("v1/span_annotations?sync=true", json={"data": [mark]}).raise_for_status()
    assert "2 traces: 1 review, 1 pass; 1 finding, 1 suppressed" in command("annotate", "-p", project.name).out
    report = project.annotate(config={"rules": {"slow_span": {"max_seconds": 61}}}).report
    assert dict(report.traces[["trace_id", "verdict"]].values) == project.labels("agent_verdict")
    assert report.findings.trace_id.tolist() == [other]
    assert report.suppressed[["trace_id", "reason"]].values.tolist() == [[marked, "marked wrong in Phoenix"]]
    assert report.rules.set_index("rule").rate["slow_span"] == 0.5


def test_a_running_trace_waits_for_its_root_or_for_silence(project, runs):
    running, abandoned = runs.lying(hours=0.01).spans(), runs.lying(hours=0.5).spans()
    young, old = project.put(running.iloc[1:], abandoned.iloc[1:])
    assert project.annotate().running == 1
    assert project.labels("agent_verdict") == {old: "block"}
    assert evaluate(read(project=project.name), config={}).notes == ["left out 1 trace still running"]

    project.put(running.iloc[:1])
    project.annotate()
    assert project.labels("agent_verdict") == {old: "block", young: "block"}


class Killed(BaseException):
    pass


def test_a_run_stopped_at_any_write_is_completed_by_the_next(project, runs, monkeypatch):
    project.put(runs.good(5), runs.lying(4), runs.good(3), runs.slow(2))
    project.annotate(since="1d")
    clean = project.content()
    monkeypatch.setattr(reader, "_FIRST_WEIGHT", 1)
    monkeypatch.setattr(run, "_TRACES_A_WRITE", 1)
    send = Phoenix.request_once
    for last in itertools.count(2, 4):
        project.remove()
        writes = itertools.count()

        def dying(self, method, path, last=last, writes=writes, **options):
            if method != "GET" and "annotation" in path and next(writes) == last:
                raise Killed
            return send(self, method, path, **options)

        with monkeypatch.context() as patched:
            patched.setattr(Phoenix, "request_once", dying)
            try:
                project.annotate(since="1d")
                break
            except Killed:
                pass
        project.annotate()
        assert project.content() == clean, f"stopped at write {last}"
        assert project.charted() == {"false_success", "unrecovered_error", "slow_span"}
    assert last > 10


def test_three_missed_nights_are_caught_up_from_a_fresh_machine(project, runs, command, tmp_path):
    traces = project.put(runs.good(24 * 4.5))
    project.annotate(since="5d", until="4d")
    traces += project.put(*(runs.lying(hours) for hours in (80, 56, 32, 0.5)))
    # Runs narrowed by hand leave the watermark where it is.
    project.annotate(since="1h")
    project.annotate(since="2d", where="span_kind == 'TOOL'")
    assert len(project.labels("agent_verdict")) == 3

    script = Path(__file__).parents[3] / "scripts" / "annotate_last_day.py"
    fresh = {"HOME": str(tmp_path), "PHOENIX_ENDPOINT": str(project.http.base_url)}
    subprocess.run([sys.executable, script, "--project", project.name], env=fresh, check=True, capture_output=True)
    assert project.labels("agent_verdict").keys() == set(traces)
    since = datetime.fromisoformat(command("annotate", "--project", project.name, "--format", "json").json["since"])
    assert datetime.now(UTC) - since < timedelta(hours=25)


def test_the_first_run_takes_one_day(project, runs):
    _, recent = project.put(runs.good(30), runs.good(20))
    project.annotate()
    assert list(project.labels("agent_verdict")) == [recent]


def test_a_changed_option_revises_its_rows_and_no_others(project, runs):
    slow, slower, _ = project.put(runs.slow(seconds=90), runs.slow(seconds=200), runs.lying())
    project.annotate()
    before = project.rows()
    project.annotate(config={"rules": {"slow_span": {"max_seconds": 100}}})
    touched = {key for key in changed(before, project.rows()) if key[1] != "agent_verdict"}
    assert {key[1:] for key in touched} == {("slow_span", OURS), ("finding", "trace-evals:slow_span")}
    assert {key[0] for key in touched if key[1] == "slow_span"} == {slow}
    assert project.labels("agent_verdict")[slow] == "pass"
    assert project.labels("agent_verdict")[slower] == "review"


RULE = """
from phoenix_trace_evals import hits, rule

@rule("warning")
def cancels(traces):
    calls = traces.tool_calls
    return hits(calls[calls.failed == {failed}], "{{tool}} was called")
"""


def test_a_users_rule_is_charted_and_revised_when_its_source_changes(project, runs, tmp_path):
    good, bad = project.put(runs.good(), runs.lying())
    config = {"evaluators": ["mine.py"]}
    (tmp_path / "mine.py").write_text(RULE.format(failed=0))
    project.annotate(config=config)
    assert project.labels("cancels") == {good: "hit", bad: "clean"}
    before = project.rows()

    (tmp_path / "mine.py").write_text(RULE.format(failed=1))
    project.annotate(config=config)
    assert project.labels("cancels") == {good: "clean", bad: "hit"}
    names = {key[1:] for key in changed(before, project.rows())}
    assert names == {("cancels", OURS), ("agent_verdict", OURS), ("finding", "trace-evals:cancels")}


def test_a_run_of_some_rules_keeps_the_others_in_the_verdict(project, runs):
    (trace,) = project.put(runs.lying())
    project.annotate()
    project.annotate(select=["token_budget"], config={"rules": {"token_budget": {"max_tokens": 10}}})
    assert project.findings() == ["false_success", "token_budget", "unrecovered_error"]
    verdict = project.rows()[trace, "agent_verdict", OURS]["result"]
    assert verdict["label"] == "block"
    assert "false_success" in verdict["explanation"]

    project.annotate()  # with no budget the rule no longer applies
    row = project.rows()[trace, "token_budget", OURS]["result"]
    assert (row["label"], row["score"]) == ("unchecked", None)
    assert project.findings() == ["false_success", "unrecovered_error"]


def test_a_rule_that_first_fires_in_the_last_slice_has_the_true_rate(project, runs, monkeypatch):
    project.put(*(runs.good(hours) for hours in range(5, 120, 16)), runs.lying(1))
    for day in range(5, 0, -1):
        project.annotate(since=f"{day}d", until=f"{day - 1}d")
    assert len(project.chart("false_success")) >= 5
    assert project.chart("false_success") == true_chart(project, "false_success")
    in_five_runs = project.content()

    project.remove()
    monkeypatch.setattr(source, "_IDS_A_QUERY", 9)
    project.annotate(since="5d")
    assert project.content() == in_five_runs


def test_a_new_chart_has_the_traces_that_began_after_the_run_did(project, runs):
    """Such as those that a watch annotates beside a long run, or those of an agent whose clock is ahead."""
    (later,) = project.put(runs.good(-1))
    project.annotate(until=datetime.now(UTC) + timedelta(hours=2))
    (lying,) = project.put(runs.lying(1))
    project.annotate()
    assert project.labels("false_success") == {later: "clean", lying: "hit"}


def test_config_can_chart_rules_that_never_fired(project, runs):
    (trace,) = project.put(runs.good())
    project.annotate()
    assert project.charted() == set()
    project.annotate(config={"charts": ["tool_loop"]})
    assert project.labels("tool_loop") == {trace: "clean"}


def test_a_record_only_rule_is_charted_and_decides_nothing(project, runs):
    (trace,) = project.put(runs.slow())
    project.annotate(config={"record_only": ["slow_span"]})
    assert project.labels("slow_span") == {trace: "hit"}
    assert project.labels("agent_verdict") == {trace: "pass"}


def test_a_rule_that_raises_is_tried_again_by_the_next_run(project, runs, tmp_path, command):
    (trace,) = project.put(runs.good())
    (tmp_path / "trace-evals.toml").write_text('evaluators = ["mine.py"]')
    (tmp_path / "mine.py").write_text(RULE.format(failed="1 / 0").replace("warning", "error"))
    for _ in range(2):
        command("annotate", "--project", project.name).refused("cancels raised ZeroDivisionError")
    assert project.labels("agent_verdict") == {trace: "unchecked"}


def test_log_leaves_out_and_names_traces_that_a_dataframe_cut(project, runs):
    cut, whole = project.put(runs.lying(2), runs.lying(1))
    spans = project.client.spans.get_spans_dataframe(project_identifier=project.name, limit=6)
    with pytest.warns(UserWarning, match=f"{cut} .2 spans were evaluated, and Phoenix has 4"):
        written = evaluate(spans, config={}).log(project=project.name)
    assert list(written.left_out) == [cut]
    assert project.labels("agent_verdict") == {whole: "block"}


def test_peoples_annotations_survive_annotate_and_remove(project, runs, command):
    spans = runs.lying().spans()
    (trace,) = project.put(spans)
    theirs = {"annotator_kind": "HUMAN", "result": {"label": "mine", "score": 0.5}}
    rows = {
        "trace": [{"trace_id": trace, "name": name} for name in ("agent_verdict", "false_success")],
        "span": [{"span_id": span, "name": "finding"} for span in spans["context.span_id"]],
    }
    for target, listed in rows.items():
        data = [row | theirs for row in listed]
        project.http.post(f"v1/{target}_annotations?sync=true", json={"data": data}).raise_for_status()
    before = project.rows()

    project.annotate()
    assert len(project.rows()) > len(before) == 6
    assert before.items() <= project.rows().items()
    assert command("remove", "--project", project.name).status == 0
    assert project.rows() == before
    assert project.get("annotation_configs") == []


def test_remove_by_rule_by_time_and_as_a_dry_run(project, runs, command):
    old, slow, lying = project.put(runs.lying(20), runs.slow(2), runs.lying(1))
    project.annotate()
    before = project.rows()
    planned = command("remove", "--project", project.name, "--dry-run", "--format", "json").json
    assert planned["deleted"] == len(before)
    assert project.rows() == before
    command("remove", "--project", project.name, "--rule", "slow_spam").refused("Did you mean 'slow_span'")

    command("remove", "--project", project.name, "--rule", "slow_span")
    assert project.labels("slow_span") == {}
    assert "slow_span" not in [*project.findings(), *project.charted()]
    assert project.labels("agent_verdict") == {old: "block", slow: "pass", lying: "block"}

    command("remove", "--project", project.name, "--since", "5h")
    assert project.labels("agent_verdict") == {old: "block"}
    assert project.findings() == ["false_success", "unrecovered_error"]

    project.annotate()
    assert project.labels("slow_span") == {old: "clean", slow: "hit", lying: "clean"}


def test_a_dataframe_without_attributes_neither_erases_nor_hides_findings(project, runs):
    (trace,) = project.put(runs.lying())
    spans = project.client.spans.get_spans_dataframe(project_identifier=project.name)
    bare = evaluate(spans.loc[:, ~spans.columns.str.startswith("attributes.")], config={})
    bare.log(project.name)
    project.annotate()
    assert project.labels("agent_verdict") == {trace: "block"}
    with pytest.warns(UserWarning, match="lack attributes"):
        assert bare.log(project.name).rows == 0


def test_a_config_linked_by_hand_gets_its_history(project, runs, project_on, server):
    other = project_on(server.client())
    other.put(runs.lying())
    other.annotate()
    project.put(runs.good(3), runs.good(2))
    project.annotate()
    project.http.put(f"v1/projects/{project.name}/annotation_configs/false_success").raise_for_status()
    project.put(runs.lying())
    project.annotate()
    assert sorted(project.labels("false_success").values()) == ["clean", "clean", "hit"]


def test_old_windows_and_broken_rules_do_not_move_the_next_runs_start(project, runs, tmp_path):
    project.put(runs.good(24 * 100), *(runs.good(hours) for hours in (100, 50, 1)))
    project.annotate(since="101d", until="99d")
    assert datetime.now(UTC) - project.annotate(dry_run=True).window.since < timedelta(days=14.1)

    (tmp_path / "mine.py").write_text(RULE.format(failed="1 / 0"))
    with pytest.warns(RuntimeWarning):
        project.annotate(since="5d", config={"evaluators": ["mine.py"]})
    (tmp_path / "mine.py").write_text(RULE.format(failed=0))
    assert len(project.annotate(config={"evaluators": ["mine.py"]}).report.traces) == 3
    assert "--rule cancels" in project.annotate().report.notes[0]
