import gzip
from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest

from phoenix_trace_evals import as_evaluator, by_trace, evaluate, hits, read, rule
from phoenix_trace_evals.server import reader, source
from phoenix_trace_evals.testing import agent


def from_phoenix(project, **options):
    return evaluate(read(project=project.name, **options), config={})


@pytest.mark.parametrize("most", [3, 9])
def test_batches_give_each_trace_once_and_whole(project, runs, monkeypatch, most):
    project.put(*(runs.good(9 - at / 50) for at in range(12)))
    monkeypatch.setattr(source, "_IDS_A_QUERY", most)
    monkeypatch.setattr(reader, "_MOST_SPANS", 8)
    batches = list(read(project=project.name))
    assert len(batches) > 4
    assert pd.concat(batches)["context.span_id"].is_unique
    assert all(batch.groupby("context.trace_id").size().eq(4).all() for batch in batches)
    assert sum(map(len, batches)) == 48
    assert pd.Series([batch.start_time.min() for batch in batches]).is_monotonic_increasing


def test_a_filter_on_annotations_lists_each_trace_once(project, runs, monkeypatch):
    *flagged, _ = project.put(runs.lying(3), runs.lying(2), runs.good(1))
    project.annotate()
    monkeypatch.setattr(source, "_IDS_A_QUERY", 2)
    where = "annotations['finding'].label == 'unrecovered_error'"
    assert read(project=project.name, where=where).trace_ids() == flagged


def test_a_census_has_the_spans_beyond_either_end_of_a_recent_window(project, runs):
    def lasting(hours):
        return runs.begin(hours).call("export", seconds=3600).answer("Here it is.")

    *inside, _, _ = project.put(lasting(3), runs.good(1), lasting(0.75), runs.good(4), runs.good(0.25))
    found = read(project=project.name, since="150m", until="30m").census()
    assert {key: (trace.spans, trace.ready) for key, trace in found.items()} == dict.fromkeys(inside, (4, True))


def test_a_trace_across_either_edge_is_read_whole(project, runs):
    project.put(runs.begin(3).call("cancel_order", order_id=1, error="down", seconds=3600).answer("It is cancelled."))
    for window in ({"since": "150m"}, {"since": "4h", "until": "150m"}):
        report = from_phoenix(project, **window)
        assert report.traces.spans.tolist() == [4]
        assert "false_success" in set(report.findings.rule)


def test_a_time_with_no_zone_is_local(project, runs):
    project.put(runs.good(2))
    local = datetime.now(UTC).astimezone().replace(tzinfo=None)
    assert len(from_phoenix(project, since=(local - timedelta(hours=3)).isoformat()).traces) == 1
    assert len(from_phoenix(project, since=(local - timedelta(hours=1)).isoformat()).traces) == 0


def test_where_selects_whole_traces(project, runs, command):
    lying, _ = project.put(runs.lying(), runs.good())
    report = from_phoenix(project, where="status_code == 'ERROR'")
    assert report.traces[["trace_id", "spans"]].values.tolist() == [[lying, 4]]
    command("check", "--project", project.name, "--where", "status_code ==").refused("filter")


def test_a_column_of_mixed_types_is_read(project, runs, proxy):
    frames = [runs.lying().spans() for _ in range(3)]
    for frame, value in zip(frames, (1, "one", {"nested": [1]}), strict=True):
        frame["attributes.metadata"] = [{"k": value}] * len(frame)
    project.put(*frames)
    from_files = evaluate(pd.concat(frames), config={})
    assert len(from_files.findings) == 6
    assert from_phoenix(project).findings.equals(from_files.findings)

    # Phoenix closes the connection after Arrow fails, so whatever is asked next may be reset.
    def decide(request):
        last = asked[-1]
        asked.append(request)
        return "reset" if last and b"attributes" in last.body and last.headers["accept"] != "application/json" else None

    proxy.decide, asked = decide, [None]
    assert from_phoenix(project, client=proxy.client()).findings.equals(from_files.findings)


def test_events_are_fetched_where_they_decide(project, runs):
    def with_event(kind):
        spans = runs.good().spans()
        tool = spans.index[spans.span_kind == "TOOL"][0]
        spans.at[tool, "events"] = [{"name": "exception", "attributes": {"exception.type": kind}}]
        spans.at[tool, "attributes.output.value"] = None
        return spans

    raised, _paused = project.put(with_event("TimeoutError"), with_event("langgraph.errors.GraphInterrupt"))
    assert set(from_phoenix(project).findings.trace_id) == {raised}


def test_the_events_of_a_root_with_no_output_are_fetched(project):
    spans = agent("Cancel order 17", start=datetime.now(UTC) - timedelta(hours=1)).call("cancel_order").spans()
    root = spans.index[spans.span_kind == "AGENT"][0]
    spans.at[root, "events"] = [{"name": "exception", "attributes": {"exception.type": "KeyError"}}]
    project.put(spans)
    assert from_phoenix(project).findings.rule.tolist() == ["run_failed"]


def test_a_rules_own_attributes_are_fetched(project, runs):
    @rule("warning", attributes=["shop.tier"])
    def gold(traces):
        spans = traces.spans
        return hits(spans[traces.attribute("shop.tier", spans) == "gold"], "a gold customer")

    project.put(runs.good().spans().assign(**{"attributes.shop.tier": "gold"}))
    assert len(evaluate(read(project=project.name), select=[gold], config={}).findings) == 4
    row = by_trace(read(project=project.name)).iloc[0].to_dict()
    assert as_evaluator(gold, config={}).evaluate(row)[0].label == "hit"


@pytest.mark.parametrize("name", ["a/b?c#d", "客服 bot", "it's 100%"])
def test_any_project_name_works(project, runs, name):
    project.name += name
    project.put(runs.lying())
    assert project.annotate().written.rows == 5
    assert project.annotate().unchanged == 1


def test_real_traces_give_the_same_findings_from_phoenix_as_from_files(project, data, command, tmp_path):
    chats = gzip.decompress((data / "tau-airline" / "runs.jsonl.gz").read_bytes()).splitlines()
    (tmp_path / "chats.jsonl").write_bytes(b"\n".join(chats[::16]))
    folders = [data / "frameworks", tmp_path / "chats.jsonl"]
    uploaded = command("upload", *folders, "--project", project.name, "--format", "json").json
    annotated = command(*uploaded["annotate"].split()[1:], "--format", "json").json
    from_files = command("check", *folders, "--format", "json").json
    assert len(annotated["traces"]) == 79
    assert sum(trace["spans"] for trace in annotated["traces"]) > 1000, "where Phoenix's client stops by default"
    assert annotated["findings"] == from_files["findings"]
    assert annotated["rules"] == from_files["rules"]

    stock = project.client.spans.get_spans_dataframe(project_identifier=project.name, limit=10_000, timeout=300)
    assert evaluate(stock, config={}).findings.to_dict("records") == from_files["findings"]
    stored = project.get("span_annotations", identifier="trace-evals:false_success", limit=1000)
    claimed = {finding["span_id"] for finding in from_files["findings"] if finding["rule"] == "false_success"}
    assert {row["span_id"] for row in stored} == claimed
