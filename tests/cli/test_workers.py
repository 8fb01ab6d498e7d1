"""`check` on several cores gives what one process gives."""

import json
import multiprocessing
from functools import partial
from pathlib import Path

import pytest

from phoenix_trace_evals.cli.workers import run_in_parts
from phoenix_trace_evals.engine.plan import make_plan
from phoenix_trace_evals.engine.runner import run
from phoenix_trace_evals.render.json import report_json
from phoenix_trace_evals.render.terminal import report_lines
from phoenix_trace_evals.sources import files

OWN_RULE = """
from phoenix_trace_evals import trace_rule

@trace_rule("warning")
def odd_task(trace):
    if trace.task[-1] in "13579":
        yield "the task is odd"
"""


def trajectory(number, **more):
    call = {"tool_call_id": "c", "function_name": "bash", "arguments": {"command": "pytest"}}
    result = {"source_call_id": "c", "content": "1 failed in 0.1s" if number % 3 else "1 passed in 0.1s"}
    steps = [
        {"source": "user", "message": f"Fix bug {number}"},
        {"source": "agent", "message": "", "tool_calls": [call], "observation": {"results": [result]}},
        {"source": "agent", "message": "All tests pass."},
    ]
    return json.dumps({"schema_version": "ATIF-v1.6", "session_id": f"s{number}", "steps": steps, **more})


@pytest.fixture
def runs(monkeypatch):
    monkeypatch.setattr(files, "PART_BYTES", 4000)
    monkeypatch.setattr(files, "_FILES_KEPT_TOGETHER", 1)
    (folder := Path("runs")).mkdir()
    for number in range(20):
        (folder / f"{number:02}.json").write_text(trajectory(number))
    return folder


@pytest.fixture(params=sorted({"fork", "spawn"} & {*multiprocessing.get_all_start_methods()}))
def start_method(request):
    before = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method(request.param, force=True)
    yield
    multiprocessing.set_start_method(before, force=True)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_result_is_that_of_one_process(runs, start_method):
    Path("own.py").write_text(OWN_RULE)
    Path("trace-evals.toml").write_text('evaluators = ["own.py"]')
    (runs / "07_broken.json").write_text('{"schema_version": ')
    (runs / "15_other.json").write_text('{"name": "not a trace"}')
    plan = make_plan()
    alone, shared = (files.FileSource([runs], keep_going=True) for _ in range(2))

    expected = run(plan, alone.batches())
    report = run_in_parts(plan, partial(make_plan, None), shared, 2)

    assert {"odd_task", "false_success"} <= {*report.findings.rule}
    assert report_json(report) == report_json(expected)
    assert list(report_lines(report, None)) == list(report_lines(expected, None))
    assert (shared.problems, shared.notes) == (alone.problems, alone.notes)
    assert len(shared.problems) == len(shared.notes) == 1
    assert not multiprocessing.active_children()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("19.json", trajectory(0)),
        ("19.json", trajectory(19, continued_trajectory_ref="00.json")),
        ("00.json", trajectory(0, continued_trajectory_ref="19.json")),
    ],
    ids=["a run twice", "an earlier side file", "a later side file"],
)
def test_files_that_depend_on_each_other_are_left_to_one_process(runs, name, text):
    (runs / name).write_text(text)
    source = files.FileSource([runs], keep_going=True)
    assert len(source.parts(2)) > 1
    assert run_in_parts(make_plan(), make_plan, source, 2) is None


def test_a_small_input_is_not_divided(runs):
    assert files.FileSource([runs / "00.json", runs / "01.json"]).parts(2) == []
