"""Follow each page of the manual from top to bottom, with a real Phoenix, and a judge and a webhook on loopback."""

import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pandas as pd
import pytest
from judge_server import reply, serving
from manual import PAGES, ROOT, blocks
from opentelemetry import trace
from server.loopback_webhook import listening

from phoenix_trace_evals import problems, read
from phoenix_trace_evals.conventions import definitions
from phoenix_trace_evals.engine.registry import ENTRY_POINTS
from phoenix_trace_evals.spans.formats import third_party
from phoenix_trace_evals.testing import agent

# A rule that raises, and a trace that is left out, are warnings in Python.
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore::DeprecationWarning")

# The command that loads each file that the manual shows.
LOADERS = {
    "trace-evals.toml": "trace-evals check runs/ --no-judge --fail-on never",
    "trace-evals.baseline.toml": "trace-evals check runs/ --baseline trace-evals.baseline.toml",
    "accepted.toml": "trace-evals check runs/ --accepted accepted.toml",
    "golden.toml": "trace-evals golden outline golden.toml",
}


def refund(hours, *, lying=False, **metadata):
    """The new prompt's runs claim a refund that failed."""
    system, version = ("Be brief, and never apologise.", "v2") if lying else ("Check every result.", "v1")
    metadata |= {"prompt_version": version, "task_id": "refund-1", "tenant": "acme"}
    run = agent("Refund order 17", system=system, metadata=metadata, start=datetime.now(UTC) - timedelta(hours=hours))
    return run.call("issue_refund", order_id=17, error="timed out" if lying else None).answer("It is refunded.").spans()


def support_agent(request):
    tracer, kind = trace.get_tracer("support"), "openinference.span.kind"
    texts = {"input.value": request, "output.value": "It is refunded."}
    with tracer.start_as_current_span("agent", attributes={kind: "AGENT", **texts}):
        for tool in ("lookup_order", "issue_refund"):
            attributes = {kind: "TOOL", "tool.name": tool, "input.value": '{"order_id": 17}', "output.value": "ok"}
            tracer.start_span(tool, attributes=attributes).end()


def save(path, *runs):
    path.parent.mkdir(exist_ok=True)
    pd.concat(runs, ignore_index=True).to_json(path, orient="records", date_format="iso", date_unit="us")


class World:
    """The projects and files that the examples speak of, and the real names that stand in for theirs."""

    def __init__(self, new_project, folder):
        self.support, staging, imported = new_project(), new_project(), new_project()
        self.folder = folder
        good = [refund(hours, project=self.support.name) for hours in range(3, 96, 3)]
        lying = [refund(hours / 4, lying=True, project=self.support.name) for hours in range(1, 5)]
        ids = self.support.put(*good, *lying)
        self.support.annotate(since="7d")
        self.support.client.traces.add_trace_annotation(
            trace_id=ids[0], annotation_name="resolved", label="pass", sync=True
        )
        staging.put(refund(1, project=staging.name), refund(2, project=staging.name))

        exported = [refund(hours, project=imported.name) for hours in (1, 2, 3)]
        save(folder / "runs" / "refunds.json", *exported)
        refund(4).to_parquet(folder / "export.parquet")
        save(folder / "runs.json", *good[:4], *lying)
        for name, runs in (("before", good[:4]), ("after", lying)):
            save(folder / f"{name}.json", runs[0])
            save(folder / name / "runs.json", *runs)
        for name in ("results.csv", "labels.csv"):
            (folder / name).write_text("task_id,passed\nrefund-1,true\n")
        logs = folder / ".claude" / "projects" / "my-app"
        logs.mkdir(parents=True)
        shutil.copy(ROOT / "scripts" / "fuzz_samples" / "claude-code" / "session.jsonl", logs)

        self.names = {
            r"(?<=[ \"])(support|production)\b": self.support.name,
            r"\bstaging\b": staging.name,
            r"\bimported\b": imported.name,
            "0c865de6": problems(read(folder / "runs.json"), config={}).problems.id[0],
            "TRACE_A": ids[0],
            "TRACE_B": ids[-1],
            r"5b8aa5\b": exported[0]["context.trace_id"].iloc[0][:6],
            "~/": "./",
        }


class Reader:
    """Does what a block says, in the current folder."""

    def __init__(self, world, request):
        self.world, self.fixture = world, request.getfixturevalue
        self.names = {"__name__": "manual", "support_agent": support_agent, "spans": read(project=world.support.name)}

    def follow(self, block):
        if "watch" in block.text:
            self.world.support.put(refund(0.1, lying=True, before=block.text))
        if block.language == "python":
            self.python(block)
        elif block.language == "toml":
            self.toml(block)
        elif block.language == "sh":
            for line in block.commands:
                self.shell(line)

    def python(self, block):
        if block.file:
            Path(block.file).write_text(block.text)
        exec(block.text, self.names)
        for test, fixture in re.findall(r"def (test_\w+)\((\w+)\)", block.text):
            self.names[test](self.fixture(fixture))

    def toml(self, block):
        if block.file == "pyproject.toml":
            (group,) = tomllib.loads(block.text)["project"]["entry-points"]
            assert group in (ENTRY_POINTS, definitions.ENTRY_POINTS, third_party.ENTRY_POINTS)
        else:
            Path(block.file or "trace-evals.toml").write_text(block.text)
            self.shell(LOADERS[block.file or "trace-evals.toml"])

    def shell(self, line):
        program, *words = shlex.split(line, comments=True)
        if program == "export":
            self.fixture("monkeypatch").setenv(*words[0].split("=", 1))
            return
        assert program == "trace-evals", f"nothing runs this: {line}"
        if "--watch" in words:
            status, out, err = first_round(words)
        else:
            ran = self.fixture("command")(*words)
            status, out, err = ran.status, ran.out, ran.err
        told = f"{line}\n{out}{err}"
        assert status == int("exits with 1" in line), told
        assert out or err, told
        assert "error:" not in err, told


def first_round(words):
    """A watch ends its process when it is stopped, so it needs one of its own."""
    command = [Path(sys.executable).with_name("trace-evals"), *words]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as watching:
        caught_up = watching.stderr.readline()
        watching.terminate()
        out, err = watching.communicate()
    return watching.returncode, out, caught_up + err


@pytest.fixture(scope="module")
def world(server, project_on, tmp_path_factory):
    return World(lambda: project_on(server.client()), tmp_path_factory.mktemp("manual"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, world, server, request, monkeypatch, tmp_path):
    shutil.copytree(world.folder, tmp_path, dirs_exist_ok=True)
    monkeypatch.setenv("PHOENIX_ENDPOINT", server.url)
    with serving(monkeypatch, tmp_path) as judge, listening() as hook:
        judge.script = reply
        addresses = {r"https://hooks\.slack\.com\S*": hook.url, r"(?<=url = \")[^\"]+": judge.url}
        text = page.read_text()
        for name, real in (addresses | world.names).items():
            text = re.sub(name, real, text)
        reader = Reader(world, request)
        for block in blocks(text):
            reader.follow(block)
