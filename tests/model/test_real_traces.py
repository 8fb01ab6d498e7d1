import gzip
import json

import pandas as pd
import pytest

from phoenix_trace_evals import evaluate, read
from phoenix_trace_evals.conventions.messages import from_provider
from phoenix_trace_evals.spans import transcript
from phoenix_trace_evals.spans.tables import frame_of

EDGES = ("-dual", "-masked", "-truncated", "-interrupt", "-handled", "-agentname")


@pytest.fixture(scope="module")
def frameworks(data):
    """By file: its traces, and the rules that fired as `rule:severity`."""
    report = evaluate(read(data / "frameworks"), config={})
    traces = report.traces.assign(file=report.traces.source.str.rpartition("/")[2].str.removesuffix(".json"))
    findings = report.findings.merge(traces, on="trace_id")
    fired = (findings.rule + ":" + findings.severity).groupby(findings.file).agg(sorted)
    return {file: (own, fired.get(file, [])) for file, own in traces.groupby("file")}


def test_the_refund_pairs(frameworks):
    pairs = {file: found for file, found in frameworks.items() if not any(edge in file for edge in EDGES)}
    assert len(pairs) == 44
    for file, (traces, fired) in pairs.items():
        failing = file.endswith("_fail")
        assert fired == (["false_success:error", "unrecovered_error:error"] if failing else []), file
        assert (traces.tool_calls.sum(), traces.tokens.sum()) == ((2, 630) if failing else (3, 1040)), file


def test_edge_files_give_the_right_finding_or_are_not_checked(frameworks):
    right = {"false_success:error", "unrecovered_error:error", "unrecovered_error:warning", "incomplete_trace:info"}
    edges = {file: found for file, found in frameworks.items() if any(edge in file for edge in EDGES)}
    assert len(edges) == 11
    for file, (traces, fired) in edges.items():
        if "-interrupt" in file:
            assert fired == []
            continue
        assert set(fired) <= right, file
        assert "pass" not in set(traces.verdict), file
        # Here the second instrumentor makes each LLM call a trace of its own, so the run is recorded twice.
        times = 2 if file.startswith("langgraph-dual") else 1
        assert fired.count("false_success:error") == (0 if "-masked" in file or "-truncated" in file else times), file
        assert traces.tool_calls.sum() == 2 * times, file


@pytest.fixture(scope="module")
def passing_runs(data):
    with gzip.open(data / "tau-airline" / "runs.jsonl.gz", "rt") as lines:
        return [run for run in map(json.loads, lines) if run["metadata"]["passed"]]


def test_passing_support_runs_are_seldom_flagged(passing_runs, tmp_path):
    (tmp_path / "runs.json").write_text(json.dumps(passing_runs))
    report = evaluate(read(tmp_path / "runs.json"), config={})
    assert len(report.traces) == 84
    assert (report.traces.verdict == "block").mean() <= 0.05
    assert report.traces.verdict.isin(["block", "review"]).mean() <= 0.2
    assert (report.findings.rule == "false_success").sum() <= 1


def test_they_gain_no_error_as_a_trace_a_turn(passing_runs):
    rows, ids = [], transcript.TraceIds()
    for run in passing_runs:
        messages = [message for raw in run["messages"] for message in from_provider(raw)]
        starts = [at for at, message in enumerate(messages) if message.role == "user"]
        for start, stop in zip(starts, [*starts[1:], len(messages)], strict=True):
            turn = transcript.Transcript(
                entries=list(map(transcript.Entry, messages[start:stop])), history=messages[:start]
            )
            rows += transcript.spans(turn, ids.of(turn)) if stop > start + 1 else []
    report = evaluate(frame_of(rows), config={})
    assert len(report.traces) > 400
    with pd.option_context("display.max_colwidth", None):
        assert report.findings.query("severity == 'error'").message.tolist() == []
