"""Faults at seeded random points. TRACE_EVALS_TEST_TRIALS=50 runs that many, some with a restart of Phoenix."""

import itertools
import json
import os
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
from server.faulty_proxy import FAULTS

from phoenix_trace_evals import PhoenixError, annotate
from phoenix_trace_evals.features.annotate import run, upload
from phoenix_trace_evals.server import annotations, connection, reader

TRIALS = int(os.environ.get("TRACE_EVALS_TEST_TRIALS", 4))
# The same rules fire under both limits, on different traces, so a change of limit withdraws and revises rows.
LIMITS = (60, 100)


class Killed(BaseException):
    pass


def limited(seconds):
    return {"rules": {"slow_span": {"max_seconds": seconds}}}


def stored(project):
    sessions = {session: (row["result"], row["metadata"]) for session, row in project.sessions().items()}
    return project.content(), project.charted(), sessions


@pytest.fixture(scope="module")
def prepared(server, project_on, runs):
    """A project, and what a clean run stores in it under each limit."""
    project = project_on(server.client())
    traces = [
        runs.begin(6).answer("Which order?"),
        runs.slow(5, seconds=90),
        runs.lying(4),
        runs.good(3),
        runs.slow(2, seconds=200),
    ]
    sessions = [project.name + name for name in "aabcb"]
    project.put(
        *(one.spans().assign(**{"attributes.session.id": key}) for one, key in zip(traces, sessions, strict=True))
    )
    clean = {}
    for limit in LIMITS:
        project.remove()
        project.annotate(config=limited(limit))
        clean[limit] = stored(project)
    assert clean[60][2] != clean[100][2]
    return project, clean


def vary_the_paths(chance, monkeypatch):
    """Take the ways of a large project at random. Says whether rows go through Phoenix's queue."""
    for module, name in ((reader, "_FIRST_WEIGHT"), (annotations, "_FEW_SPANS"), (run, "_TRACES_A_WRITE")):
        if chance.random() < 0.5:
            monkeypatch.setattr(module, name, 1)
    if queued := chance.random() < 0.5:
        monkeypatch.setattr(annotations, "_FEW_ROWS", 0)
    return queued


@pytest.mark.parametrize("seed", range(TRIALS))
def test_the_next_run_stores_what_a_clean_run_does(prepared, server, proxy, restart, monkeypatch, tmp_path, seed):
    project, clean = prepared
    chance = random.Random(seed)
    ending = "restart" if seed % 16 == 15 else "SIGKILL" if seed % 8 == 3 else "none" if seed % 8 == 0 else "kill"
    before, limit = chance.sample(LIMITS, 2)
    if is_first := chance.random() < 0.5:
        project.remove()
    else:
        project.annotate(config=limited(before))
    queued = vary_the_paths(chance, monkeypatch)
    writes, last_write = itertools.count(), chance.randrange(1, 15 if is_first else 6)
    reached, process = threading.Event(), None

    def decide(request):
        is_write = request.command != "GET" and ("annotation" in request.path or b"mutation" in request.body)
        if is_write and next(writes) == last_write and ending != "none":
            reached.set()
            if ending == "SIGKILL":
                process.kill()
            return chance.choice(["reset", None])
        if ending == "restart" and reached.is_set() and not restarted:
            restarted.append(True)
            restart()
        faults = [fault for fault in FAULTS if fault != "time-out" or ending != "SIGKILL"]
        return chance.choice(faults) if len(proxy.answers) > 1 and chance.random() < 0.15 else None

    def die(_):
        if ending == "kill" and reached.is_set():
            raise Killed

    proxy.decide, restarted = decide, []
    if ending == "SIGKILL":
        (tmp_path / "trace-evals.toml").write_text(f"rules.slow_span.max_seconds = {limit}")
        command = [Path(sys.executable).with_name("trace-evals"), "annotate", "--project", project.name]
        process = subprocess.Popen(command, env=os.environ | {"PHOENIX_ENDPOINT": proxy.url})
        assert process.wait(300) == -9
    else:
        with monkeypatch.context() as patched, suppress(Killed):
            if ending == "restart":
                patched.setattr(connection, "_TRIES", 60)  # a busy machine takes its time
            else:
                patched.setattr(connection, "_BACKOFF", lambda state: 0)
            patched.setattr(connection, "_TIMEOUT", httpx.Timeout(1))
            annotate(project.name, config=limited(limit), client=proxy.client(event_hooks={"request": [die]}))
            assert stored(project) == clean[limit], "the faults passed, so this run had to do it all"
    assert reached.is_set() == (ending != "none")

    # Rows that a killed run left in the queue arrive later, so only the same config is sure to agree with them.
    limit = limit if queued else chance.choice(LIMITS)
    project.annotate(config=limited(limit))
    assert stored(project) == clean[limit]


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_on_each_kind_of_read_changes_nothing(prepared, proxy, monkeypatch, fault):
    project, _ = prepared
    expected = project.annotate(config=limited(30), dry_run=True)
    faulted = set()

    def decide(request):
        kind = request.path.partition("?")[0], request.headers["accept"], b"attributes" in request.body
        if kind not in faulted and (fault != "time-out" or kind[2]):
            faulted.add(kind)
            return fault
        return None

    proxy.decide = decide
    monkeypatch.setattr(connection, "_BACKOFF", lambda state: 0)
    monkeypatch.setattr(connection, "_TIMEOUT", httpx.Timeout(1 if fault == "time-out" else 300))
    done = annotate(project.name, config=limited(30), client=proxy.client(), dry_run=True)
    assert done.written == expected.written
    assert done.report.findings.equals(expected.report.findings)
    assert len(done.report.traces) == 5


def test_a_lasting_outage_ends_a_run_with_its_cause(prepared, proxy, monkeypatch):
    proxy.decide = lambda request: "503" if proxy.answers else None
    monkeypatch.setattr(connection, "_BACKOFF", lambda state: 0)
    with pytest.raises(PhoenixError, match="answered 503"):
        annotate(prepared[0].name, config={}, client=proxy.client())


def test_two_runs_that_make_every_request_together_do_no_harm(project, runs, proxy, tmp_path):
    """The rule is new to the server, so both create its config."""
    name = project.name.replace("-", "_")
    (tmp_path / "mine.py").write_text(
        "from phoenix_trace_evals import hits, rule\n"
        f"@rule('warning')\ndef {name}(traces):\n    return hits(traces.tool_calls.query('failed'), 'it failed')"
    )
    config = {"evaluators": ["mine.py"]}
    project.put(runs.good(3), runs.lying(2), runs.slow(1))
    together, created = threading.Barrier(2), []

    def decide(request):
        if request.path == "/v1/annotation_configs":
            created.append(json.loads(request.body)["name"])
        with suppress(threading.BrokenBarrierError):
            together.wait(5)

    def one_run(_):
        try:
            annotate(project.name, config=config, client=proxy.client())
        finally:
            together.abort()

    proxy.decide = decide
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(one_run, range(2)))
    assert created.count(name) == 2
    both = stored(project)
    project.remove()
    project.annotate(config=config)
    assert both == stored(project)


@pytest.mark.parametrize("overtaken", ["the run that charts", "the other run"])
def test_a_chart_that_is_made_while_another_run_writes_has_every_row(project, runs, proxy, overtaken):
    good, lying = project.put(runs.good(5), runs.lying(1))
    charting, other = {"since": "2h"}, {"since": "6h", "until": "4h"}
    slow, quick = (charting, other) if overtaken == "the run that charts" else (other, charting)
    pending = [quick]

    def decide(request):
        is_linking = request.command == "PUT" and "false_success" in request.path
        is_writing = request.path.startswith("/v1/trace_annotations") and b"agent_verdict" in request.body
        if pending and (is_linking or is_writing):
            project.annotate(**pending.pop())

    proxy.decide = decide
    annotate(project.name, config={}, client=proxy.client(), **slow)
    assert not pending
    assert project.labels("false_success") == {good: "clean", lying: "hit"}


def test_a_chart_that_one_writer_makes_while_the_other_writes_has_every_row(project, runs, proxy, monkeypatch):
    good, lying = project.put(runs.good(5), runs.lying(1))
    monkeypatch.setattr(reader, "_FIRST_WEIGHT", 1)
    monkeypatch.setattr(run, "_TRACES_A_WRITE", 1)
    charted = threading.Event()

    def decide(request):
        if request.path.startswith("/v1/span_annotations"):
            charted.set()
        elif b"agent_verdict" in request.body and good.encode() in request.body:
            waits.append(charted.wait(60))

    proxy.decide, waits = decide, []
    annotate(project.name, config={}, client=proxy.client())
    assert waits == [True]
    assert project.labels("false_success") == {good: "clean", lying: "hit"}


def test_a_span_that_arrives_between_two_runs_reads_leaves_no_stale_finding(project, runs, proxy, monkeypatch):
    monkeypatch.setattr(annotations, "_FEW_SPANS", 1)
    retried = runs.begin(1).call("cancel_order", order_id=17, error="timed out").call("cancel_order", order_id=17)
    spans = retried.answer("It is cancelled.").spans()
    late = spans.index.isin(spans.index[3:5])
    project.put(runs.lying(2))
    project.annotate()
    before = project.findings()
    (trace,) = project.put(spans[~late])

    def overtake(request):
        """The second run sees no finding to withdraw, and its verdict lands on top of the first run's."""
        if request.path.startswith("/v1/span_annotations") and not verdicts:
            project.put(spans[late])
            project.annotate()
            row = project.rows()[trace, "agent_verdict", "trace-evals"]
            verdicts.append(row)

    proxy.decide, verdicts = overtake, []
    done = annotate(project.name, config={}, client=proxy.client())
    project.http.post("v1/trace_annotations?sync=true", json={"data": verdicts}).raise_for_status()
    project.annotate()
    assert project.findings() == before
    assert project.labels("agent_verdict")[trace] == "pass"
    assert project.labels("false_success")[trace] == "clean"
    assert done.report.traces.verdict.tolist() == ["pass"]


def test_spans_are_stored_while_we_write(project, project_on, server, runs, proxy, monkeypatch):
    project.put(*(runs.good() for _ in range(5)))
    live = project_on(server.client())
    live.put(runs.good())
    monkeypatch.setattr(annotations, "_FEW_ROWS", 0)
    monkeypatch.setattr(annotations, "_ROWS_IN_FLIGHT", 20)
    posted, queued_rows, queued_traces = [], [], []

    def decide(request):
        if request.path == "/v1/trace_annotations?sync=false":
            queued_rows.append(sum(posted) - len(project.get("trace_annotations", identifier="trace-evals", limit=999)))
            queued_traces.append(1 + len(posted) - len(live.get("traces")))
            posted.append(len(json.loads(request.body)["data"]))
            body = upload.otlp_request(live.name, list(upload.encode(runs.good().spans())))
            live.http.post("v1/traces", content=body, headers={"content-type": "application/x-protobuf"})

    proxy.decide = decide
    annotate(project.name, config={"charts": "all"}, client=proxy.client())
    assert len(posted) > 4
    assert max(posted) == 20
    assert set(queued_rows) == {0}
    assert max(queued_traces) <= 1
