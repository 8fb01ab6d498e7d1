"""Files on an fsspec store read as local ones do."""

import gzip
import json
import os
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import fsspec
import pandas as pd
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from phoenix_trace_evals import SourceError, evaluate, read
from phoenix_trace_evals.output.report import report_json
from phoenix_trace_evals.spans import limits
from phoenix_trace_evals.testing import agent

SAMPLES = Path(__file__).parents[2] / "scripts" / "fuzz_samples"


@pytest.fixture
def memory():
    files = fsspec.filesystem("memory")
    yield files
    files.store.clear()


def trajectory(task, **more):
    steps = [{"source": "user", "message": task}, {"source": "agent", "message": "Done."}]
    return json.dumps({"schema_version": "ATIF-v1.6", "session_id": task, "steps": steps, **more})


def test_a_folder_of_every_format_with_side_files(memory):
    runs = Path(shutil.copytree(SAMPLES, "runs"))
    agent("Cancel").call("cancel", error="no").answer("Cancelled.").spans().drop(columns="events").to_parquet(
        runs / "spans.parquet"
    )
    trial = runs / "fix-it__abc"
    for name, text in {
        "agent/trajectory.json": trajectory("Fix it", continued_trajectory_ref="trajectory.cont-1.json"),
        "agent/trajectory.cont-1.json": trajectory("Go on"),
        "verifier/reward.txt": "1",
    }.items():
        (trial / name).parent.mkdir(parents=True, exist_ok=True)
        (trial / name).write_text(text)
    (runs / "packed.json.gz").write_bytes(gzip.compress(trajectory("Packed").encode()))
    agent("Café").answer("Déjà fait.").spans().to_csv(runs / "legacy.csv", encoding="cp1252")
    (runs / "broken.json").write_text("{")
    memory.put(str(runs.absolute()), "/runs", recursive=True)
    expected = evaluate(read("runs", keep_going=True), config={})
    shutil.rmtree(runs)

    report = evaluate(read("memory://runs", keep_going=True), config={})

    assert report_json(report).replace("memory://runs", "runs") == report_json(expected)
    assert "fix-it" in {*report.traces.task}
    assert len(report.problems) == 1


def sources(*names):
    return sorted({*pd.concat(read(*names))["source"]})


def test_globs(memory):
    Path("a").mkdir()
    for name in ("a/1.json", "a/2.json", "a/[2].json", "3.json"):
        Path(name).write_text(trajectory(name))
        memory.pipe(f"/runs/{name}", trajectory(name).encode())
    assert sources("memory://runs/*/?.json") == ["memory://runs/a/1.json", "memory://runs/a/2.json"]
    assert sources("**/?.json") == ["3.json", "a/1.json", "a/2.json"]
    assert sources("a/[2].json") == ["a/[2].json"]


def test_a_side_file_that_is_also_named_is_read_once(memory):
    memory.pipe("/a.json", trajectory("First", continued_trajectory_ref="b.json").encode())
    memory.pipe("/b.json", trajectory("Second").encode())
    assert sources("memory://a.json", "memory://b.json") == ["memory://a.json"]


def test_files_of_one_name_in_two_archives_and_a_name_with_colons():
    Path("runs").mkdir()
    for name in ("a", "b"):
        Path("runs/run.json").write_text(trajectory(name))
        shutil.make_archive(name, "zip", "runs")
    Path("suite::case.json").write_text(trajectory("Colons"))
    found = sources("zip://*.json::a.zip", "zip://*.json::b.zip", "suite::case.json")
    assert found == ["suite::case.json", "zip://run.json::a.zip", "zip://run.json::b.zip"]


@pytest.mark.parametrize("reference", ["../other.json", "/other.json", "memory://other.json"])
def test_a_reference_does_not_leave_its_folder(memory, reference):
    memory.pipe("/other.json", trajectory("Private").encode())
    memory.pipe("/runs/a.json", trajectory("Mine", continued_trajectory_ref=reference).encode())
    assert "Private" not in pd.concat(read("memory://runs/a.json")).to_csv()


class Refusing(MemoryFileSystem):
    protocol = "refusing"

    def info(self, path, **options):
        raise RuntimeError(f"no credentials\nfor {path}")

    @classmethod
    def _strip_protocol(cls, path):
        return path


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("memory://none.json", "memory://none.json: No such file or directory"),
        ("none/*.json", "none/*.json: No such file or directory"),
        ("pigeon://loft/a.json", "pigeon://loft/a.json: Unsupported filesystem: 'pigeon'"),
        ("refusing://me:secret@host/a", "refusing://host/a: no credentials for refusing://host/a"),
    ],
)
def test_a_store_that_cannot_be_read_gets_one_line(url, message):
    fsspec.register_implementation("refusing", Refusing, clobber=True)
    with pytest.raises(SourceError) as caught:
        list(read(url))
    assert str(caught.value) == message


def test_a_folder_that_cannot_be_listed_is_reported(monkeypatch):
    def refusing(function):
        def call(path, *arguments):
            if Path(path).name == "locked":
                raise PermissionError(13, "Permission denied", str(path))
            return function(path, *arguments)

        return call

    Path("runs/locked").mkdir(parents=True)
    Path("runs/a.json").write_text(trajectory("Open"))
    # Permissions do not bind root, whom tests may run as.
    monkeypatch.setattr(os, "scandir", refusing(os.scandir))
    monkeypatch.setattr(Path, "open", refusing(Path.open))
    source = read("runs", keep_going=True)
    assert len(list(source)) == 1
    assert source.problems == ["runs/locked: Permission denied"]


@pytest.fixture
def web(tmp_path):
    """The URL of a server of this folder, and the paths that it was asked for."""
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *details):
            asked.append(self.path)

        def log_error(self, *details):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


def test_a_url_is_fetched_once_and_nothing_that_it_names(web):
    url, asked = web
    Path("a.json").write_text(trajectory("First", continued_trajectory_ref="b.json"))
    Path("b.json").write_text(trajectory("Second"))
    source = read(f"{url}/a.json?signature=secret")
    assert {*pd.concat(source)["source"]} == {*pd.concat(source)["source"]} == {f"{url}/a.json"}
    assert asked == ["/a.json?signature=secret"]


def test_a_url_that_is_missing_or_too_large(web, monkeypatch):
    url, _ = web
    monkeypatch.setattr(limits, "DOWNLOAD_BYTES", limits.MB)
    Path("large.json").write_text(" " * 2 * limits.MB)
    source = read(f"{url}/none.json?signature=secret", f"{url}/large.json", keep_going=True)
    assert not list(source)
    assert source.problems == [
        f"{url}/none.json: the server answered 404 File not found",
        f"{url}/large.json: it is over 1 MB, which is the limit for a URL",
    ]


def test_a_pipe_is_read_only_if_it_is_named():
    Path("runs/agent").mkdir(parents=True)
    Path("runs/agent/trajectory.json").write_text(trajectory("File"))
    for name in ("pipe.jsonl", "pipe.log", "agent/pipe.json"):
        os.mkfifo(f"runs/{name}")
    assert sources("runs") == ["runs/agent/trajectory.json"]
    threading.Thread(target=Path("runs/pipe.jsonl").write_text, args=[trajectory("Piped")], daemon=True).start()
    assert sources("runs/pipe.jsonl") == ["runs/pipe.jsonl"]
