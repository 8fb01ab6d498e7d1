import json
import pickle

import pytest

from phoenix_trace_evals import ConfigError, Traces, paths, read
from phoenix_trace_evals.engine.plan import make_plan
from phoenix_trace_evals.features.evaluation import with_outcomes
from phoenix_trace_evals.model.task_outcomes import read_outcomes

RUNS = [("aa11", "runs/first.traj.json.gz", "t-1"), ("bb22", "runs/second.json", "t-2"), ("cc33", "runs/3.json", "t-3")]


def outcomes(tmp_path, text, encoding="utf-8", column=None):
    (tmp_path / "o").write_bytes(text.encode(encoding))
    table = read_outcomes(tmp_path / "o", column)
    return [table.of(*run) for run in RUNS]


@pytest.mark.parametrize(
    "text",
    [
        "instance_id,resolved\nt-1,True\nt-2,False\n",
        "sep=;\r\nResults, March\r\n\r\nTask ID;Passed;Note\r\nt-1;WAHR;a, b\r\n;;\r\n t-2 ;0,0;\r\nt-3;;\r\n",
        "trace_id\ttask_id\treward\nAA11\tt-1\t1.0\nbb22\tt-1\t0.0",
        "file, status\nruns\\first.traj.json.gz, PASS\n./second.json, fail",
        "first,passed\nsecond,failed",
        "case,verdict\nt-1,Good\nt-2,bad",
        "case,verdict\nt-1,yes\nt-2,no\nt-2,no",
        ",task_id,passed\n0,t-1,✓\n1,t-2,✗\n2,3,✓",
        '{"aa11": true, "second.json": "fail", "t-3": null}',
        '{\n "t-1": {"resolved": true},\n "t-2": {"resolved": false}\n}',
        '[{"task_id": "t-1", "passed": true}, {"file": "second", "success": 0}]',
        '{"task_id": "t-1", "passed": true}\n\n{"task_id": "t-2", "passed": false}',
        '{"model": "m", "results": [{"id": "t-1", "passed": 1}, {"id": "t-2", "passed": 0}]}',
        '{"total_instances": 3, "resolved_ids": ["t-1"], "unresolved_ids": [], "error_ids": ["t-2"]}',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_spelling_gives_the_same(tmp_path, text, encoding):
    assert outcomes(tmp_path, text, encoding) == [True, False, None]


def test_a_column_of_another_name(tmp_path):
    assert outcomes(tmp_path, "id,passed,Hidden tests\nt-1,0,1", column="hidden_tests")[0] is True


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("task_id,passed\nt-1,1\nt-1,0", "t-1 both passed and failed"),
        ('{"t-1": true, "t-1": false}', "t-1 is given twice"),
        ("task_id,passed\nt-1,maybe", "t-1 is 'maybe'"),
        ("task_id,reward\nt-1,0.5", "t-1 is '0.5'"),
        ("task_id,passed\n,1", "no trace id"),
        ("a,b,c\n1,2,3", "but has: a, b, c"),
        ('[{"passed": true}]', "needs one of trace_id"),
        ('{"t-1": tru', "broken JSON"),
        ("", "holds no outcome"),
    ],
)
def test_a_bad_file(tmp_path, text, words):
    with pytest.raises(ConfigError, match=words):
        outcomes(tmp_path, text)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "runs").mkdir()
    for name, metadata in (("a", {"task_id": 1, "passed": False}), ("b", {"task_id": 2}), ("c", {})):
        messages = [{"role": "user", "content": f"Do  {name}"}, {"role": "assistant", "content": "Done"}]
        (tmp_path / "runs" / f"{name}.json").write_text(json.dumps({"messages": messages, "metadata": metadata}))
    return tmp_path / "runs"


def test_the_file_wins_and_unmatched_runs_are_counted(folder, tmp_path):
    (tmp_path / "o.csv").write_text("task_id,passed\n1,true")
    with pytest.warns(RuntimeWarning, match="2 of 3 runs matched no outcome"):
        runs = paths(folder, outcomes="o.csv").runs
    assert dict(zip(runs.task, runs.passed, strict=True)) == {"1": True, "2": None, "Do c": None}


def test_a_list_of_only_the_resolved(folder, tmp_path):
    (tmp_path / "o.json").write_text('{"no_logs": [], "resolved": ["2"]}')
    with pytest.warns(RuntimeWarning, match="count as unresolved"):
        assert paths(folder, outcomes="o.json").runs.passed.tolist() == [False, True, False]


def test_outcomes_reach_rules_in_another_process_and_outdate_only_the_rules_that_read_them(folder, tmp_path):
    prints = []
    for value in (True, False):
        (tmp_path / "o.csv").write_text(f"file,passed\nb,{value}")
        config = pickle.loads(pickle.dumps(with_outcomes({}, file="o.csv")))
        traces = Traces(next(iter(read(folder / "b.json"))), config)
        assert [traces.attempt(trace).passed for trace in traces] == [value]
        prints.append({one.name: one.digest for one in make_plan(config).rules})
    assert {name for name in prints[0] if prints[0][name] != prints[1][name]} == {"golden_drift", "unexpected_path"}


def test_an_annotation_needs_phoenix(folder):
    with pytest.raises(ConfigError, match="need a Phoenix project"):
        paths(folder, annotation="resolved")
