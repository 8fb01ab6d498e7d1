"""`check` on several cores, or on a Dask cluster, gives what one process gives."""

import json
import multiprocessing
import os
import re
import shutil
import socket
import sys
from functools import partial
from pathlib import Path

import fsspec
import pandas as pd
import psutil
import pytest

from phoenix_trace_evals import ConfigError, SourceError, TraceEvalsError, read, trace_rule
from phoenix_trace_evals.engine.plan import make_plan
from phoenix_trace_evals.engine.runner import run
from phoenix_trace_evals.engine.workers import cluster as dask_cluster
from phoenix_trace_evals.engine.workers.evaluating import cluster, in_pool, on_cluster, reports_of_batches
from phoenix_trace_evals.features.evaluation import Evaluation
from phoenix_trace_evals.output.report import report_json, report_lines
from phoenix_trace_evals.spans import files, limits
from phoenix_trace_evals.testing import agent

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

FEW = ["false_success", "orphan_span"]
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
OWN_RULE = """
from phoenix_trace_evals import trace_rule

@trace_rule("warning")
def odd_task(trace):
    if trace.task[-1] in "13579":
        yield "the task is odd"
"""
KILLING_RULE = """
import os, signal
from phoenix_trace_evals import trace_rule

@trace_rule("warning")
def deadly(trace, *, mark: str = ""):
    if trace.task.endswith(" 13") and not os.path.exists(mark):
        open(mark, "w").close()
        os.kill(os.getpid(), signal.SIGKILL)
"""
RULE_WITH_FILES = """
from pathlib import Path
from phoenix_trace_evals import trace_rule
from wording import said

@trace_rule("warning")
def listed(trace, *, words: Path | None = None):
    if trace.task.endswith("2"):
        raise ValueError("two")
    if trace.task in words.read_text():
        yield said()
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
    monkeypatch.setattr(files, "PART_BYTES", 30_000)
    monkeypatch.setattr(files, "_FILES_KEPT_TOGETHER", 1)
    (folder := Path("runs")).mkdir()
    for number in range(20):
        (folder / f"{number:02}.json").write_text(trajectory(number))
    return folder


@pytest.fixture(scope="module")
def spans():
    tasks = (agent(f"Cancel {number}").call("cancel_order", error="no" if number % 2 else None) for number in range(40))
    return pd.concat([task.answer("It is cancelled.").spans() for task in tasks], ignore_index=True)


@pytest.fixture(params=sorted({"fork", "spawn"} & {*multiprocessing.get_all_start_methods()}))
def start_method(request):
    before = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method(request.param, force=True)
    yield
    multiprocessing.set_start_method(before, force=True)


def alone(plan, *paths):
    source = read(*paths, keep_going=True)
    return run(plan, source.batches(plan.attributes), source)


def pooled(*paths, select=FEW):
    """The report of a pool, which must be that of one process."""
    planner = partial(make_plan, None, select)
    report, expected = in_pool(planner(), planner, read(*paths, keep_going=True), 2), alone(planner(), *paths)
    assert report_json(report) == report_json(expected)
    assert list(report_lines(report, None)) == list(report_lines(expected, None))
    return report


def test_the_result_is_that_of_one_process(runs, start_method):
    Path("own.py").write_text(OWN_RULE)
    Path("trace-evals.toml").write_text('evaluators = ["own.py"]')
    (runs / "07_broken.json").write_text('{"schema_version": ')
    (runs / "15_other.json").write_text('{"name": "not a trace"}')
    report = pooled(runs, select=None)
    assert {"odd_task", "false_success"} <= {*report.findings.rule}
    assert len(report.problems) == len(report.notes) == 1
    assert not multiprocessing.active_children()


def continued(number, later):
    return trajectory(number, continued_trajectory_ref=f"{later:02}.json")


@pytest.mark.parametrize(
    ("changed", "traces"),
    [
        ({7: trajectory(0), 12: trajectory(0), 19: trajectory(0)}, 20),
        ({19: continued(19, 0)}, 19),
        ({0: continued(0, 19)}, 19),
        ({0: continued(0, 10), 10: continued(10, 19)}, 18),
        ({0: continued(0, 19), 19: continued(19, 0)}, 19),
        ({0: continued(0, 10), 10: trajectory(19)}, 19),
    ],
    ids=["copies", "an earlier side file", "a later one", "a chain", "a circle", "a side file that is a copy"],
)
def test_runs_that_depend_on_another_parts_files(runs, changed, traces):
    for number, text in changed.items():
        (runs / f"{number:02}.json").write_text(text)
    assert len(pooled(runs).traces) == traces


@pytest.mark.parametrize("shuffled", [False, True])
def test_traces_split_across_files_are_put_together(runs, spans, shuffled):
    rows = spans.sample(frac=1, random_state=1) if shuffled else spans
    for number in range(6):
        rows.iloc[number * 27 : number * 27 + 27].to_csv(runs / f"{number * 3:02}.csv")
    report = pooled(runs)
    assert report.traces.spans.value_counts().to_dict() == {4: 60}
    assert "orphan_span" not in {*report.findings.rule}


def test_a_trace_that_is_too_large_only_once_it_is_put_together(runs, monkeypatch):
    monkeypatch.setattr(limits, "TRACE_SPANS", 4)
    long = agent("Look").call("a").call("b").answer("Done.").spans()
    long.iloc[:3].to_csv(runs / "00.csv")
    long.iloc[3:].to_csv(runs / "19.csv")
    report = pooled(runs)
    assert (len(report.traces), len(report.problems)) == (20, 1)


def test_few_files_are_not_divided_and_many_tiny_ones_are(tmp_path):
    for number in range(1100):
        (tmp_path / f"{number}.json").write_text("{}")
    assert read(tmp_path / "10?.json").parts(2) == []
    assert len(read(tmp_path).parts(2)) == 2


def killing_plan():
    Path("deadly.py").write_text(KILLING_RULE)
    mark = Path("killed").absolute()
    return make_plan({"evaluators": ["deadly.py"], "rules": {"deadly": {"mark": str(mark)}}}, [*FEW, "deadly"]), mark


@pytest.mark.parametrize(
    "how", [{"jobs": 2}, pytest.param({"workers": 1}, marks=pytest.mark.server)], ids=["pool", "dask"]
)
def test_a_killed_worker_loses_nothing(runs, how):
    plan, mark = killing_plan()
    report = Evaluation(runs, plan.config, [*FEW, "deadly"]).report(**how)
    assert mark.exists()
    assert report_json(report) == report_json(alone(plan, runs))


@pytest.mark.server
def test_a_local_cluster_is_closed_to_others():
    def listening():
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        return {one.laddr for process in family for one in process.net_connections() if one.status == "LISTEN"}

    before = listening()
    with cluster(make_plan(), workers=1) as workers:
        assert {address.ip for address in listening() - before} == {"127.0.0.1"}
        assert workers._address.startswith("tls://")
        assert not workers._client.cluster.scheduler.http_application.applications
    assert listening() <= before


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    """A cluster that was started elsewhere, and knows nothing of any test's folder."""
    from distributed import LocalCluster

    home, here = tmp_path_factory.mktemp("cluster"), Path.cwd()
    os.chdir(home)
    with LocalCluster(n_workers=1, threads_per_worker=2, local_directory=home, **LOOPBACK) as running:
        os.chdir(here)
        yield running.scheduler_address


@pytest.mark.parametrize("place", ["runs", "file://{}", "memory://runs", "zip://runs::file://{}.zip"])
def test_a_running_cluster_checks_files_wherever_they_are(scheduler, runs, spans, place):
    spans.iloc[::2].to_csv(runs / "00.csv")
    spans.iloc[1::2].to_csv(runs / "19.csv")
    fsspec.filesystem("memory").put(str(runs.absolute()), "/runs", recursive=True)
    shutil.make_archive("runs", "zip", base_dir="runs")
    url, plan = place.format(runs.absolute()), make_plan({}, FEW)
    report = on_cluster(plan, read(url), None, scheduler)
    assert len(report.traces) == 60
    assert report_json(report) == report_json(alone(plan, url))
    fsspec.filesystem("memory").rm("/runs", recursive=True)


def test_rules_and_their_files_reach_workers_with_no_disk_in_common(scheduler, runs, monkeypatch):
    @trace_rule("info")
    def from_a_notebook(trace):
        return "seen" if trace.task.endswith("5") else None

    for wording in ("it is listed", "it is on the list"):  # the second run must not get the first one's module
        (own := Path("own").absolute()).mkdir()
        (own / "rules.py").write_text(RULE_WITH_FILES)
        (own / "wording.py").write_text(f"import functools\n@functools.cache\ndef said(): return {wording!r}")
        (own / "words.txt").write_text("Fix bug 7")
        monkeypatch.delitem(sys.modules, "wording", raising=False)
        config = {"evaluators": ["own/rules.py"], "rules": {"listed": {"words": "own/words.txt"}}}
        plan = make_plan(config, ["listed", from_a_notebook])
        expected = alone(plan, runs)
        with cluster(plan, scheduler=scheduler) as workers:
            shutil.rmtree(own)
            (report,) = reports_of_batches(workers, read(runs))
            home = Path(*workers._client.run(lambda dask_worker: dask_worker.local_directory).values())
            assert len(list(home.glob("*.zip"))) == 1
        assert list(home.glob("*.zip")) == []
        assert sorted(report.findings.message) == [wording, "seen", "seen"]
        assert report.errors == expected.errors != {}


def test_a_workers_refusal_is_the_clients(scheduler, runs):
    (runs / "07.json").write_text("{")
    with pytest.raises(SourceError, match=r"07\.json: broken JSON"):
        on_cluster(make_plan({}, FEW), read(f"file://{runs.absolute()}"), None, scheduler)


def test_work_in_flight_is_bounded(scheduler, spans):
    drawn = []
    with cluster(make_plan({}, FEW), scheduler=scheduler) as workers:
        next(reports_of_batches(workers, (drawn.append(number) or spans.iloc[:4] for number in range(100))))
    assert len(drawn) == 5


@pytest.mark.parametrize("fault", ["has no workers", "lost the Dask scheduler"])
def test_a_scheduler_with_no_workers_or_one_that_goes_away(monkeypatch, fault):
    from distributed import LocalCluster

    monkeypatch.setattr(dask_cluster, "_POLL_SECONDS", 0.1)
    with LocalCluster(n_workers=0, **LOOPBACK) as empty:
        if fault == "has no workers":
            monkeypatch.setattr(dask_cluster, "_SECONDS_WITHOUT_WORKERS", 0.2)
        else:
            submit = dask_cluster._Cluster.submit
            monkeypatch.setattr(dask_cluster._Cluster, "submit", lambda *given: (submit(*given), empty.close())[0])
        with pytest.raises(TraceEvalsError, match=fault), cluster(make_plan(), scheduler=empty.scheduler_address):
            pass


def test_what_stands_in_the_way_gets_one_line(monkeypatch):
    def refusal(**how):
        with pytest.raises(TraceEvalsError) as caught, cluster(make_plan(), **how):
            pass
        return str(caught.value)

    monkeypatch.setattr(dask_cluster, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for address in (f"tcp://127.0.0.1:{closed.getsockname()[1]}", "pigeon://127.0.0.1:1", "tcp://127.0.0.1:port"):
            assert refusal(scheduler=address).startswith(f"cannot reach a Dask scheduler at {address}")
    assert "give one of them" in refusal(workers=2, scheduler="tcp://127.0.0.1:1")
    monkeypatch.delitem(sys.modules, dask_cluster.__name__)
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ConfigError, match=re.escape("pip install 'phoenix-trace-evals[dask]'")):
        Evaluation("runs").report(workers=2)
