"""Files that a second process has read early give what they give when they are read in turn."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from phoenix_trace_evals import evaluate, read
from phoenix_trace_evals.output.report import report_json
from phoenix_trace_evals.spans import files, head_start
from phoenix_trace_evals.testing import agent

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux reads early"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]

SAMPLES = Path(__file__).parents[2] / "scripts" / "fuzz_samples"


def trajectory(task, **more):
    steps = [{"source": "user", "message": task}, {"source": "agent", "message": ""}]
    return json.dumps({"schema_version": "ATIF-v1.6", "session_id": task, "steps": steps, **more})


@pytest.fixture
def runs():
    folder = Path(shutil.copytree(SAMPLES, "runs"))
    for name, text in {
        "a-side.json": trajectory("Go on"),
        "b-main.json": trajectory("Begin", continued_trajectory_ref="a-side.json"),
        "c-alone.json": trajectory("Lost", continued_trajectory_ref="none.json"),
        "copy-1.json": trajectory("Twice"),
        "copy-2.json": trajectory("Twice"),
        "broken.json": "{",
        "other.json": '{"name": "no trace"}',
        "table.csv": agent("Look").answer("").spans().to_csv(),
    }.items():
        (folder / name).write_text(text)


def checked():
    return report_json(evaluate(read("runs", keep_going=True), config={}, select=["empty_output", "tool_loop"]))


def read_early(share=1):
    """As if the process had been stopped once it had written that share of its work."""
    reader = head_start._running["runs",] = head_start._Reader(["runs"])
    reader._process.join()
    reader._done.truncate(int(share * reader._done.seek(0, os.SEEK_END)))


def test_wherever_it_is_stopped_the_report_is_the_same(runs):
    expected, shares = checked(), random.Random(1)
    for share in (0, 0.001, shares.random(), shares.random(), 1):
        read_early(share)
        assert checked() == expected
        assert not head_start._running


def test_only_files_that_depend_on_others_or_have_trouble_are_read_again(runs, monkeypatch, command):
    read_early()
    opened, read_file = [], files.read_file
    monkeypatch.setattr(files, "read_file", lambda file, ids: opened.append(file.name) or read_file(file, ids))
    command("check", "runs", "--jobs", 2)
    assert {"b-main.json", "c-alone.json", "copy-2.json", "broken.json"} <= {*opened}
    assert not {"a-side.json", "copy-1.json", "table.csv"} & {*opened}


def test_the_readers_import_no_pandas():
    code = (
        "import sys, phoenix_trace_evals.cli; from phoenix_trace_evals.spans import head_start as early;"
        "assert list(early._contents(early.Listing(['run.json'], {}).files));"
        "assert not {'pandas', 'numpy', 'pyarrow'} & sys.modules.keys()"
    )
    Path("run.json").write_text(trajectory("Look"))
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_command_gives_what_one_process_gives(runs, cli, command):
    arguments = "check", "runs", "--format", "json"
    assert cli(*arguments).json == command(*arguments, "--jobs", 1).json


def test_ctrl_c_ends_every_process_with_no_traceback(runs):
    Path("slow.py").write_text("import time\nprint(flush=True)\ntime.sleep(60)")
    Path("trace-evals.toml").write_text('evaluators = ["slow.py"]')
    line = [Path(sys.executable).with_name("trace-evals"), "check", "runs"]
    with psutil.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True) as process:
        process.stdout.readline()
        children = process.children()
        os.killpg(process.pid, signal.SIGINT)
        assert process.communicate(timeout=30)[1] == b""
    assert process.returncode == 130
    assert not any(child.is_running() for child in children)
