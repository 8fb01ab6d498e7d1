import itertools
import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import pytest

from phoenix_trace_evals import ConfigError, PhoenixError
from phoenix_trace_evals.features.annotate import watch as watching
from phoenix_trace_evals.features.annotate.watch import watch
from phoenix_trace_evals.server import connection, watermark


def rounds_of(project, client=None, **options):
    return watch(project.name, client=client or project.client, **{"config": {}, "every": "0.01s"} | options)


def evaluated(rounds):
    return next(rounds).report.traces.trace_id.tolist()


def test_watching_stores_what_one_run_and_ten_slices_do(project, runs, monkeypatch):
    monkeypatch.setattr(watermark, "_PAGE", 3)
    retried = runs.begin(7.5).call("cancel_order", order_id=17, error="timed out").call("cancel_order", order_id=17)
    spans = retried.answer("It is cancelled.").spans()
    late = spans.index.isin(spans.index[3:5])
    first = project.put(runs.good(9.5), runs.good(8.5))
    rounds = rounds_of(project, since="10h")
    assert evaluated(rounds) == first
    for arriving in ([runs.slow(0.5), runs.good(2.5)], [spans[~late]], [runs.lying(5.5)], [spans[late]]):
        trace_ids = project.put(*arriving)
        assert sorted(evaluated(rounds)) == sorted(trace_ids)
    assert evaluated(rounds) == []
    watched = project.content(), project.charted()

    project.remove()
    project.annotate()
    assert (project.content(), project.charted()) == watched
    project.remove()
    for hour in range(10, 0, -1):
        project.annotate(since=f"{hour}h", until=f"{hour - 1}h")
    assert (project.content(), project.charted()) == watched


def test_a_trace_that_began_days_ago_is_evaluated_when_its_root_arrives(project, runs):
    project.put(runs.good())
    rounds = rounds_of(project)
    next(rounds)
    spans = runs.begin(72).call("cancel_order", order_id=17, seconds=72 * 3600 - 60).answer("It is cancelled.").spans()
    (trace,) = project.put(spans.iloc[1:])
    assert (next(rounds).running, next(rounds).running) == (1, 1)
    project.put(spans.iloc[:1])
    assert evaluated(rounds) == [trace]
    assert next(rounds).running == 0


def test_a_trace_with_no_root_is_evaluated_once_it_is_quiet(project, runs, monkeypatch):
    (trace,) = project.put(runs.lying(0.1).spans().iloc[1:])
    rounds = rounds_of(project)
    assert next(rounds).running == 1
    monkeypatch.setattr("phoenix_trace_evals.server.source.QUIET", timedelta(minutes=1))
    assert evaluated(rounds) == [trace]


def test_a_round_asks_only_about_what_arrived(project, runs, proxy):
    (old,) = project.put(runs.lying())
    rounds = rounds_of(project, proxy.client())
    next(rounds)
    proxy.answers.clear()
    next(rounds)
    assert len(proxy.answers) == 1

    (new,) = project.put(runs.lying())
    assert evaluated(rounds) == [new]
    asked = [request.path + request.body.decode() for request, _ in proxy.answers]
    assert all(new in one for one in asked if one.startswith("/v1/spans"))
    assert not any(old in one or "/span_annotations?identifier" in one for one in asked)


def test_a_filter_and_a_sample_apply_to_what_arrives(project, runs):
    project.put(runs.good())
    filtered = rounds_of(project, where="status_code == 'ERROR' or name == 'none' # a comment")
    sampled = rounds_of(project, sample=1e-9)
    flagged = rounds_of(project, where="annotations['finding'].label == 'slow_span'")
    assert evaluated(filtered) == evaluated(sampled) == evaluated(flagged) == []
    _, slow, lying = project.put(runs.good(), runs.slow(), runs.lying())
    assert evaluated(filtered) == [lying]
    assert evaluated(sampled) == [slow]
    assert evaluated(flagged) == [slow]


def test_it_goes_on_when_traces_or_the_project_are_deleted(project, runs):
    _, newest = project.put(runs.good(3)) + project.put(runs.good(2))
    rounds = rounds_of(project)
    next(rounds)
    project.http.delete(f"v1/traces/{newest}").raise_for_status()
    assert project.put(runs.lying()) == evaluated(rounds)

    project.http.delete(f"v1/projects/{project.name}").raise_for_status()
    assert project.put(runs.lying()) == evaluated(rounds)
    assert project.put(runs.good()) == evaluated(rounds)


def test_a_sweep_finds_what_the_arrivals_did_not_show(project, runs, monkeypatch):
    project.put(runs.good())
    rounds = rounds_of(project)
    next(rounds)
    monkeypatch.setattr(
        watching, "arrivals", lambda project, row: itertools.islice(watermark.arrivals(project, row), 1)
    )
    missed = project.put(runs.lying(0.01))
    assert evaluated(rounds) == []
    monkeypatch.setattr(watching, "_SWEEP_EVERY", timedelta(0))
    assert evaluated(rounds) == missed


def test_it_outlasts_an_outage_and_stops_on_a_bad_key(project, runs, proxy, monkeypatch, caplog):
    monkeypatch.setattr(connection, "_BACKOFF", lambda state: 0)
    project.put(runs.good())
    rounds = rounds_of(project, proxy.client())
    next(rounds)
    during = project.put(runs.lying())
    page = (200, {}, b"<html>Back soon</html>")
    faults = iter([None, None, *["503"] * 60, *["reset"] * 20, *[page] * 20, (404, {}, b""), *[(500, {}, b"")] * 3])
    proxy.decide = lambda request: next(faults, None)
    assert evaluated(rounds) == during
    assert caplog.messages[0].startswith("will keep trying")
    assert caplog.messages[-1].endswith("answers again")

    proxy.decide = lambda request: (401, {}, b"Invalid token")
    with pytest.raises(PhoenixError, match="API key"):
        next(rounds)


def test_it_ends_when_told_to_and_refuses_what_cannot_work(project, runs, command):
    project.put(runs.good())
    stop = threading.Event()
    assert len([stop.set() for _ in rounds_of(project, stop=stop, every="1h")]) == 1
    for wrong in ({"every": "soon"}, {"every": "0s"}, {"where": "status_code =="}, {"since": "lately"}):
        with pytest.raises(ConfigError):
            next(rounds_of(project, **wrong))
    command("annotate", "--watch", "--until", "1h").refused("--until", "--watch")
    command("annotate", "--every", "1m").refused("add --watch")


def test_the_manuals_example_runs(project, runs, capsys):
    project.put(runs.lying())
    page = (Path(__file__).parents[3] / "docs" / "annotating.md").read_text()
    example = page.partition("```python\n")[2].partition("```")[0]
    exec(example.replace('"support"', repr(project.name)), {})
    assert "false_success" in capsys.readouterr().out


@contextmanager
def watcher(project, *arguments, **environment):
    command = [Path(sys.executable).with_name("trace-evals"), "annotate", "--project", project.name, "--watch"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, "--every", "0.1s", *arguments], env=os.environ | environment, **pipes) as process:
        hung = threading.Timer(400, process.kill)
        hung.start()
        try:
            yield process
        finally:
            hung.cancel()
            process.kill()


def test_the_command_survives_a_restart_and_prints_a_line_a_round(project, runs, restart):
    (first,) = project.put(runs.good())
    with watcher(project, "--format", "json") as process:
        assert [trace["trace_id"] for trace in json.loads(process.stdout.readline())["traces"]] == [first]
        restart()
        (second,) = project.put(runs.lying())
        assert {finding["trace_id"] for finding in json.loads(process.stdout.readline())["findings"]} == {second}
        process.send_signal(signal.SIGINT)
        out, err = process.communicate()
    assert (process.returncode, out) == (0, ""), err
    assert project.labels("agent_verdict") == {first: "pass", second: "block"}


def test_a_signal_that_comes_during_a_finalizer_still_stops_it(project, runs, tmp_path):
    (tmp_path / "trace-evals.toml").write_text('evaluators = ["mine.py"]')
    (tmp_path / "mine.py").write_text(
        "import signal, weakref\nfrom phoenix_trace_evals import trace_rule\n"
        "@trace_rule('info')\ndef signalling(trace):\n"
        "    weakref.finalize(set(), signal.raise_signal, signal.SIGTERM)\n    yield from ()"
    )
    project.put(runs.good())
    with watcher(project) as process:
        _, err = process.communicate()
    assert "KeyboardInterrupt" in err
    assert (process.returncode, err.splitlines()[-1]) == (0, "Stopped.")


def test_the_command_watches_several_projects(project, project_on, server, runs):
    other = project_on(server.client())
    project.put(runs.good())
    other.put(runs.good())
    with watcher(project, "-p", other.name) as process:
        assert [process.stdout.readline().split()[1] for _ in range(2)] == [f"{project.name}:", f"{other.name}:"]
        other.put(runs.lying())
        assert f"{other.name}: 1 trace: 1 block" in process.stdout.readline()


def test_a_nightly_run_resumes_from_a_watchs_last_sweep(project, runs, monkeypatch):
    project.put(runs.good())
    rounds = rounds_of(project)
    next(rounds)
    project.put(runs.good(90))
    monkeypatch.setattr(watching, "_SWEEP_EVERY", timedelta(0))
    next(rounds)
    assert project.annotate().unchanged == 1


def test_sigterm_ends_a_round_that_waits_to_retry(project, runs, proxy):
    project.put(runs.lying())
    with watcher(project, PHOENIX_ENDPOINT=proxy.url) as process:
        line = process.stdout.readline()
        assert "1 trace: 1 block; false_success, unrecovered_error; wrote 5 annotations" in line
        refused = threading.Event()

        def decide(request):
            if b"attributes" in request.body:  # asked by the thread that reads ahead
                refused.set()
                return 429, {"retry-after": "120"}, b""
            return None

        proxy.decide = decide
        project.put(runs.good())
        assert refused.wait(100)
        process.terminate()
        _, err = process.communicate(timeout=60)
    assert process.returncode == 0
    assert err.splitlines()[1:] == ["Stopped."]
