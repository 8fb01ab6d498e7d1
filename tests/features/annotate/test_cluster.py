"""A project that Dask workers read."""

from datetime import UTC, datetime

from phoenix_trace_evals import evaluate, read
from phoenix_trace_evals.engine.plan import make_plan
from phoenix_trace_evals.engine.report import RuleResults
from phoenix_trace_evals.engine.workers.evaluating import cluster
from phoenix_trace_evals.output.report import report_json
from phoenix_trace_evals.server import evaluating as projects
from phoenix_trace_evals.testing import agent


def test_workers_give_what_one_process_gives(project, runs, monkeypatch):
    monkeypatch.setattr(projects, "_SPANS_A_TASK", 8)
    unfinished = agent("Wait", start=datetime.now(UTC)).call("get_order").answer("Here.").spans()
    trace_ids = project.put(*(run(hours) for hours in (5, 4, 3) for run in (runs.good, runs.lying)))
    project.put(unfinished[unfinished.parent_id.notna()])
    plan, source = make_plan({}), read(project=project.name, until="2099-01-01")
    with cluster(plan, workers=1) as workers:
        report = RuleResults.joined(plan, list(projects.reports_of_window(workers, source)))
        report.notes = source.notes
        sizes = dict.fromkeys(trace_ids[4:] + trace_ids[:4], 4)
        each = list(projects.reports_to_store(workers, source, plan, sizes))

    assert report.notes == ["left out 1 trace still running"]
    assert report_json(report) == report_json(evaluate(source, config={}))
    assert [{*one.traces.trace_id} for one in each] == [{*trace_ids[at : at + 2]} for at in (4, 0, 2)]
    assert all(one.story(trace_id) for one in each for trace_id in one.traces.trace_id)


def test_the_command_does_not_show_the_key(project, runs, cli):
    project.put(runs.lying())
    ran = cli("check", "--project", project.name, "--workers", 1, PHOENIX_API_KEY="not-to-be-seen")
    assert (ran.status, ran.err) == (1, "")
    assert "false_success" in ran.out
    assert "not-to-be-seen" not in ran.out
