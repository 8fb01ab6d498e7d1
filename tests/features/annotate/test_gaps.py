"""Whatever came before, a default run leaves no trace of the last 14 days that the job covers unevaluated."""

import json
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import phoenix_trace_evals
from phoenix_trace_evals import annotate, evaluate, read
from phoenix_trace_evals.features.annotate.upload import encode, send_spans
from phoenix_trace_evals.server import annotations, watermark
from phoenix_trace_evals.server.connection import Phoenix

NIGHTS = (80, 56, 32, 1)
FAILED = "status_code == 'ERROR'"


def checked_by(project, rule):
    verdicts = (row for key, row in project.rows().items() if key[1] == "agent_verdict")
    return {row["trace_id"] for row in verdicts if rule in row["metadata"]["checked"]}


def hours_back(done):
    return round((datetime.now(UTC) - done.window.since) / timedelta(hours=1))


@pytest.mark.parametrize("arrived", ["before", "since"])
def test_each_of_two_configs_resumes_from_its_own_last_run(project, runs, arrived):
    daily, absent = {"select": ["false_success"]}, {"select": ["slow_span"]}
    traces = project.put(runs.good(110))
    traces += project.put(*map(runs.good, NIGHTS)) if arrived == "before" else []
    for config in (daily, absent):
        project.annotate(config=config, since="5d", until="4d")
    traces += project.put(*map(runs.good, NIGHTS)) if arrived == "since" else []
    project.annotate(config=daily)
    project.annotate(config=absent)
    assert checked_by(project, "false_success") == checked_by(project, "slow_span") == set(traces)
    assert [hours_back(project.annotate(config=config)) for config in (daily, absent)] == [24, 24]


def test_a_job_with_a_filter_catches_up(project, runs):
    lying = project.put(runs.lying(110))
    project.annotate(where=FAILED, until="4d")
    lying += project.put(*map(runs.lying, NIGHTS))
    project.put(runs.good(50))
    project.annotate(where=FAILED)
    assert project.labels("agent_verdict").keys() == set(lying)
    assert hours_back(project.annotate(where=FAILED)) == 24


def test_a_job_with_a_filter_sees_a_trace_grow_by_spans_that_do_not_meet_it(project, runs):
    run = runs.begin(60).call("cancel_order", order_id=17, error="timed out", seconds=58 * 3600)
    spans = run.call("cancel_order", order_id=17).answer("It is cancelled.").spans()
    late = spans.index.isin(spans.index[3:5])
    project.put(spans[~late])
    project.annotate(where=FAILED, since="3d")
    assert "false_success" in project.findings()
    project.put(spans[late])
    project.annotate(where=FAILED)
    assert "false_success" not in project.findings()


def test_a_filter_on_annotations_finds_an_old_trace_that_has_just_come_to_meet_it(project, runs):
    spans, where = runs.lying(100).spans(), "annotations['thumbs'].label == 'down'"
    (trace, _) = project.put(spans, runs.good(1))
    project.annotate()
    project.annotate(where=where)
    row = {"span_id": spans["context.span_id"].iloc[0], "name": "thumbs", "annotator_kind": "HUMAN"}
    project.http.post("v1/span_annotations?sync=true", json={"data": [row | {"result": {"label": "down"}}]})
    project.annotate(where=where)
    assert project.labels("agent_verdict")[trace] == "block"


def test_traces_that_arrive_days_after_they_began_are_evaluated(project, runs, monkeypatch):
    monkeypatch.setattr(watermark, "_PAGE", 3)
    traces = project.put(runs.good(2))
    project.annotate()
    for hours in ([30], [50, 90, 40], [13 * 24]):
        traces += project.put(*map(runs.good, hours))
        assert hours_back(project.annotate()) == max(hours)
    project.put(runs.good(15 * 24))
    assert hours_back(project.annotate()) == 24
    assert project.labels("agent_verdict").keys() == set(traces)


def test_a_first_run_that_found_nothing_is_still_resumed_from(project, runs):
    project.put(runs.good(200))
    project.annotate()
    late = project.put(runs.good(90))
    project.annotate()
    assert list(project.labels("agent_verdict")) == late


def test_a_late_trace_that_is_still_running_is_not_forgotten(project, runs, monkeypatch):
    project.put(runs.good())
    project.annotate()
    spans = runs.begin(72).call("cancel_order", order_id=17, seconds=72 * 3600 - 60).spans()
    (trace,) = project.put(spans[spans.parent_id.notna()])
    assert project.annotate().running == 1
    monkeypatch.setattr("phoenix_trace_evals.server.source.QUIET", timedelta(0))
    project.annotate()
    assert trace in project.labels("agent_verdict")


def test_a_late_trace_is_found_after_the_newest_spans_were_deleted(project, runs):
    """SQLite gives their row numbers to the next spans."""
    traces, (deleted,) = project.put(runs.good(3)), project.put(runs.good(2))
    project.annotate()
    project.http.delete(f"v1/traces/{deleted}").raise_for_status()
    traces += project.put(runs.good(90))
    project.annotate()
    assert project.labels("agent_verdict").keys() == set(traces)


def test_a_trace_that_is_nested_too_deeply_is_named_and_passed(project, runs, command):
    good, lying = project.put(runs.good(3), runs.lying(1))
    spans = list(encode(runs.good(2).spans()))
    spans[-1].attributes.add(key="metadata").value.string_value = '{"a":' * 220 + "1" + "}" * 220
    send_spans(Phoenix(project.client).project(project.name), spans)
    deep = spans[0].trace_id.hex()
    ran = command("annotate", "-p", project.name)
    assert f"the trace {deep} has over 190 levels" in ran.err
    assert project.labels("agent_verdict") == {good: "pass", deep: "unchecked", lying: "block"}
    again = command("annotate", "-p", project.name)
    assert (again.status, again.err) == (0, "")


@pytest.mark.parametrize("queued", [False, True])
@pytest.mark.parametrize("before", [b"attributes", b'"span_id":', b"agent_verdict"])
def test_a_run_goes_on_when_traces_are_deleted_under_it(project, runs, proxy, monkeypatch, before, queued):
    good, lying, doomed = project.put(runs.good(3), runs.lying(2), runs.lying(1))
    monkeypatch.setattr(annotations, "_FEW_ROWS", 0 if queued else 100)
    monkeypatch.setattr(annotations, "_SLOW_POLL", 0)
    pending = [doomed]

    def decide(request):
        if pending and before in request.body and "configs" not in request.path:
            project.http.delete(f"v1/traces/{pending.pop()}").raise_for_status()

    proxy.decide = decide
    done = annotate(project.name, config={}, client=proxy.client())
    assert not pending
    assert not done.report.troubles
    assert project.labels("agent_verdict") == {good: "pass", lying: "block"}
    assert project.findings() == ["false_success", "unrecovered_error"]


def test_a_future_until_and_a_future_trace_hide_nothing(project, runs):
    traces = project.put(runs.good(2), runs.good(-24 * 30))
    project.annotate(since="1d", until=datetime.now(UTC) + timedelta(days=60))
    traces += project.put(runs.good(40), runs.good(0.5))
    project.annotate()
    assert project.labels("agent_verdict").keys() == set(traces)
    assert hours_back(project.annotate(until=datetime.now(UTC) + timedelta(days=60))) == 24


RULE = """
from limits_of_ours import WANTED
from phoenix_trace_evals import hits, rule

@rule("warning")
def cancels(traces):
    calls = traces.tool_calls
    return hits(calls[calls.failed == WANTED], "{tool} was called")
"""


def test_a_change_in_a_module_that_a_rule_imports_reaches_back_14_days(project, runs, cli, tmp_path):
    good, lying = project.put(runs.good(13 * 24), runs.lying(100))
    (tmp_path / "trace-evals.toml").write_text('evaluators = ["mine.py"]')
    (tmp_path / "mine.py").write_text(RULE)
    for wanted, window, hit in ((False, ["--since", "14d"], good), (True, [], lying)):
        (tmp_path / "limits_of_ours.py").write_text(f"WANTED = {wanted}")
        ran = cli("annotate", "-p", project.name, *window, PYTHONPATH=str(tmp_path))
        assert ran.status == 0, ran.err
        assert [trace for trace, label in project.labels("cancels").items() if label == "hit"] == [hit]


def test_a_change_in_our_own_source_reaches_back_14_days(project, runs, cli, tmp_path):
    traces = project.put(runs.good(13 * 24), runs.lying(100))
    copy = shutil.copytree(Path(phoenix_trace_evals.__file__).parent, tmp_path / "copy" / "phoenix_trace_evals")
    project.annotate(since="14d")
    with (copy / "model" / "__init__.py").open("a") as source:
        source.write("CHANGED = True\n")
    ran = cli("annotate", "-p", project.name, "--format", "json", PYTHONPATH=str(copy.parent))
    assert [one["trace_id"] for one in ran.json["traces"]] == traces


def test_a_change_that_is_reverted_reaches_back_as_far_as_it_did(project, runs):
    (slow,) = project.put(runs.slow(100, seconds=90))
    project.annotate(since="14d")
    for limit, label in ((100, "pass"), (None, "review"), (100, "pass")):
        config = {"rules": {"slow_span": {"max_seconds": limit}}} if limit else {}
        project.annotate(config=config)
        assert project.labels("agent_verdict") == {slow: label}
        assert hours_back(project.annotate(config=config)) == 24


def test_two_configs_that_overwrite_each_others_verdicts_both_look_again(project, runs, proxy):
    first, second = {"select": ["false_success"]}, {"select": ["slow_span"]}
    project.put(runs.good(1))
    for config in (first, second):
        project.annotate(config=config)
    (late,) = project.put(runs.good(90))
    pending = [first]

    def decide(request):
        if pending and request.path.startswith("/v1/trace_annotations") and b"agent_verdict" in request.body:
            project.annotate(config=pending.pop())

    proxy.decide = decide
    annotate(project.name, config=second, client=proxy.client())
    assert late not in checked_by(project, "false_success")
    project.annotate(config=first)
    assert late in checked_by(project, "false_success") & checked_by(project, "slow_span")


def test_results_that_a_logged_report_overwrote_are_made_again(project, runs):
    (slow,) = project.put(runs.slow(100))
    project.annotate(since="14d")
    lenient = {"rules": {"slow_span": {"max_seconds": 100}}}
    evaluate(read(project=project.name, since="14d"), config=lenient).log(project.name)
    assert project.labels("agent_verdict") == {slow: "pass"}
    project.annotate()
    assert project.labels("agent_verdict") == {slow: "review"}


def test_what_was_removed_is_written_again(project, runs, command):
    project.put(runs.lying(100), runs.good(1))
    project.annotate(since="14d")
    before = project.content()
    assert command("remove", "-p", project.name, "--rule", "false_success").status == 0
    project.annotate()
    assert project.content() == before


def test_a_rerun_reads_one_day_and_writes_nothing(project, runs, proxy):
    old, _ = project.put(runs.lying(100), runs.lying(1))
    project.annotate(since="14d")
    assert annotate(project.name, config={}, client=proxy.client()).unchanged == 1
    asked = [request for request, _ in proxy.answers]
    assert not any(old in one.path + one.body.decode() for one in asked)
    writes = [one for one in asked if one.command != "GET" and "annotation" in one.path]
    assert [json.loads(one.body) for one in writes] == [{"data": []}]


def test_watermarks_that_were_edited_by_hand_cost_only_time(project, runs):
    project.put(runs.good(1))
    project.annotate()
    name = f"trace_evals_watermarks_{Phoenix(project.client).project(project.name).id.rstrip('=')}"
    config = project.http.get(f"v1/annotation_configs/{name}").json()["data"]
    project.http.put(f"v1/annotation_configs/{config['id']}", json=config | {"description": "Whose is this?"})
    assert [hours_back(project.annotate()) for _ in range(2)] == [14 * 24, 24]
    project.remove()
    assert project.http.get(f"v1/annotation_configs/{name}").status_code == 404


def test_remove_deletes_only_the_configs_that_no_other_project_has(project, project_on, runs):
    @phoenix_trace_evals.trace_rule(phoenix_trace_evals.Severity.WARNING)
    def always_at_fault(trace):
        """Fires on every trace."""
        yield "at fault"

    other, path = project_on(project.client), "v1/annotation_configs/always_at_fault"
    for one in (project, other):
        one.put(runs.good(1))
        one.annotate(select=[always_at_fault])
    project.remove()
    assert other.charted() == {"always_at_fault"}
    other.remove()
    assert project.http.get(path).status_code == 404
