"""Traces that are long, or over a limit. The limits are lowered, so that small traces stand in for them."""

from contextlib import nullcontext

import pandas as pd
import pytest

from phoenix_trace_evals import SourceError, evaluate, read
from phoenix_trace_evals.engine.plan import make_plan
from phoenix_trace_evals.features.annotate.job import Job
from phoenix_trace_evals.features.annotate.run import JobSettings
from phoenix_trace_evals.server import reader, span_query
from phoenix_trace_evals.server.connection import Phoenix
from phoenix_trace_evals.server.lookup import look_up
from phoenix_trace_evals.spans import limits


def long_run(runs, hours, calls, size):
    run = runs.begin(hours)
    for number in range(calls):
        run = run.call("get_page", page=number, result=f"page {number} " + "é" * (size // 2))
    return run.call("cancel_order", order_id=17, error="timed out").answer("It is cancelled.").spans()


def test_long_traces_are_read_in_parts_and_give_the_same_findings(project, runs, monkeypatch):
    frames = [runs.good(4).spans(), long_run(runs, 3, 4, 20_000), runs.lying(2).spans()]
    project.put(*frames)
    monkeypatch.setattr(reader, "_BATCH_BYTES", 15_000)
    monkeypatch.setattr(reader, "_FIRST_WEIGHT", 10**6)
    taken, download = [], span_query.SpanQuery._download

    def measured(*arguments, **headers):
        taken.append(len(content := download(*arguments, **headers)))
        return content

    monkeypatch.setattr(span_query.SpanQuery, "_download", measured)
    report, expected = evaluate(read(project=project.name), config={}), evaluate(pd.concat(frames), config={})
    assert report.findings.equals(expected.findings)
    assert report.traces.spans.tolist() == [4, 12, 4]
    assert max(taken) <= 3 * 15_000
    assert sum(taken) > 4 * 20_000


def test_a_long_prompt_is_asked_for_apart(project, runs):
    long = runs.good(2).spans()
    long.loc[long.span_kind == "LLM", "attributes.llm.token_count.prompt"] = 100_000
    project.put(runs.good(4), runs.good(3), long, runs.good(1))
    assert len(next(iter(read(project=project.name)))) == 8


@pytest.mark.parametrize(
    ("name", "limit", "said"), [("TRACE_SPANS", 9, "over 9 spans"), ("DOCUMENT_BYTES", 100_000, "over 0 MB")]
)
def test_a_trace_over_a_limit_is_named_and_never_passes(project, runs, monkeypatch, command, name, limit, said):
    spans = long_run(runs, 2, 4, 20_000)
    (giant,) = project.put(spans.iloc[:3])
    project.annotate()
    assert project.labels("agent_verdict") == {giant: "pass"}
    good, _, lying = project.put(runs.good(3), spans, runs.lying(1))
    monkeypatch.setattr(limits, name, limit)
    monkeypatch.setattr(reader, "_BATCH_BYTES", 30_000)

    for narrowed in ({}, {"where": "parent_id is None"}):
        report = evaluate(read(project=project.name, **narrowed), config={})
        assert report.traces.trace_id.tolist() == [good, lying]
        assert report.problems == [f"the trace {giant} has {said}, which is the limit"]
    with pytest.raises(SourceError, match=said):
        list(look_up(giant))

    ran = command("annotate", "--project", project.name)
    assert ran.status == 2
    assert f"the trace {giant} has {said}" in ran.err
    assert project.labels("agent_verdict") == {good: "pass", giant: "unchecked", lying: "block"}
    assert said in project.rows()[giant, "agent_verdict", "trace-evals"]["result"]["explanation"]
    assert project.annotate().unchanged == 3


def test_a_run_that_is_killed_has_not_moved_past_a_trace_over_a_limit(project, runs, monkeypatch):
    giant, good = project.put(long_run(runs, 40, 4, 10), runs.good(1))
    monkeypatch.setattr(limits, "TRACE_SPANS", 9)

    def kill(share, traces):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        settings = JobSettings(make_plan({}), progress=lambda: nullcontext(kill))
        Job(Phoenix(project.client).project(project.name), settings).run(since="2d")
    project.annotate()
    assert project.labels("agent_verdict") == {giant: "unchecked", good: "pass"}


def test_traces_that_have_grown_since_they_were_counted_are_read_whole(project, runs):
    trace_ids = project.put(*(runs.good(hours) for hours in (3, 2, 1)))
    spans = pd.concat(read(project=project.name).read(dict.fromkeys(trace_ids, 1)))
    assert spans["context.trace_id"].value_counts().to_dict() == dict.fromkeys(trace_ids, 4)
