import itertools
import os
import secrets
import signal
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest
from server.faulty_proxy import Proxy

from phoenix_trace_evals import annotate
from phoenix_trace_evals.cli import _skip_phoenix_server_import
from phoenix_trace_evals.engine.registry import known_rules
from phoenix_trace_evals.features.annotate.remove import remove
from phoenix_trace_evals.features.annotate.upload import upload
from phoenix_trace_evals.features.demo.embedded import EmbeddedPhoenix
from phoenix_trace_evals.server.connection import Phoenix
from phoenix_trace_evals.spans.source import Source
from phoenix_trace_evals.testing import TraceBuilder, agent

_skip_phoenix_server_import()

# Names and ids are global in Phoenix, and workers or an earlier session may share its database.
_numbers = itertools.count(secrets.randbelow(10**6) * 10**4)

_CHART = """query($id: ID!, $range: TimeRange!, $bin: TimeBinConfig!) { node(id: $id) { ... on Project {
    traceAnnotationMetricsTimeSeries(timeRange: $range, timeBinConfig: $bin) {
        data { timestamp annotationSummaries { name meanScore scoreCount } } } } } }"""


@pytest.fixture(scope="session")
def phoenix_in():
    """Make a Phoenix. TRACE_EVALS_TEST_PYTHON names the interpreter of another version."""
    python = os.environ.get("TRACE_EVALS_TEST_PYTHON", sys.executable)
    return lambda folder, settings: EmbeddedPhoenix(folder, settings=settings, python=python)


@pytest.fixture(scope="session")
def server(phoenix_in, tmp_path_factory):
    """A real Phoenix. TRACE_EVALS_TEST_DATABASE puts it on another database, such as PostgreSQL."""
    database = os.environ.get("TRACE_EVALS_TEST_DATABASE")
    settings = {"PHOENIX_SQL_DATABASE_URL": database} if database else {}
    with phoenix_in(tmp_path_factory.mktemp("phoenix"), settings) as running:
        yield running


@pytest.fixture
def restart(server):
    """Kill the Phoenix, which loses its queue, and start it again on the same port and database."""

    def kill_and_start():
        os.kill(server.pid, signal.SIGKILL)
        server.__exit__()
        server.__enter__()

    return kill_and_start


@pytest.fixture
def proxy(server):
    with closing(Proxy(server.url)) as running:
        yield running


class Frames(Source):
    def __init__(self, frame):
        super().__init__()
        self.frame = frame

    def batches(self, attributes=()):
        yield self.frame


class Project:
    """A project of its own in the test's Phoenix, seen through Phoenix's API and not through ours."""

    def __init__(self, client):
        self.client = client
        self.http = client._client
        self.name = f"project-{next(_numbers)}"

    def put(self, *traces):
        frames = [one.spans() if isinstance(one, TraceBuilder) else one for one in traces]
        upload(Phoenix(self.client), Frames(pd.concat(frames, ignore_index=True)), self.name)
        return [frame["context.trace_id"].iloc[0] for frame in frames]

    def annotate(self, **options):
        return annotate(self.name, client=self.client, **{"config": {}} | options)

    def remove(self):
        remove(Phoenix(self.client).project(self.name), known_rules())

    def skip_on_older_pages(self):
        if self.http.get("v1/projects").headers["x-phoenix-server-version"].startswith("19."):
            pytest.skip("Phoenix 19's pages have other controls")

    def get(self, path, **params):
        return self.http.get(f"v1/projects/{self.name}/{path}", params=params).raise_for_status().json()["data"]

    def rows(self):
        """Every annotation, whoever wrote it, by target, name and identifier."""
        spans = self.client.spans.get_spans(project_identifier=self.name, limit=10_000, timeout=60)
        found = {}
        for target in ("trace", "span"):
            ids = sorted({span["context"][f"{target}_id"] for span in spans})
            for at in range(0, len(ids), 500):
                for row in self.get(f"{target}_annotations", limit=10_000, **{f"{target}_ids": ids[at : at + 500]}):
                    found[row[f"{target}_id"], row["name"], row["identifier"]] = row
        return found

    def sessions(self):
        """Our annotation of each session."""
        return {row["session_id"]: row for row in self.get("session_annotations", identifier="trace-evals", limit=999)}

    def content(self):
        return {key: (row["result"], row["metadata"]) for key, row in self.rows().items()}

    def labels(self, name):
        return {key[0]: row["result"]["label"] for key, row in self.rows().items() if key[1] == name}

    def findings(self):
        return sorted(row["result"]["label"] for key, row in self.rows().items() if key[1] == "finding")

    def charted(self):
        return {config["name"] for config in self.get("annotation_configs")} - {"agent_verdict", "finding_review"}

    def chart(self, rule, days=30):
        """What Phoenix's Metrics tab draws: each day's mean and count."""
        project_id = self.http.get(f"v1/projects/{self.name}").json()["data"]["id"]
        now = datetime.now(UTC)
        times = {"start": (now - timedelta(days)).isoformat(), "end": now.isoformat()}
        variables = {"id": project_id, "range": times, "bin": {"scale": "DAY", "utcOffsetMinutes": 0}}
        reply = self.http.post("graphql", json={"query": _CHART, "variables": variables}).json()
        return {
            pd.Timestamp(point["timestamp"]): (pytest.approx(summary["meanScore"]), summary["scoreCount"])
            for point in reply["data"]["node"]["traceAnnotationMetricsTimeSeries"]["data"]
            for summary in point["annotationSummaries"]
            if summary["name"] == rule
        }


@pytest.fixture(scope="session")
def project_on():
    return Project


@pytest.fixture
def project(server, monkeypatch):
    monkeypatch.setenv("PHOENIX_ENDPOINT", server.url)
    return Project(server.client())


class Runs:
    """Traces that began some hours ago, no two alike."""

    def begin(self, hours):
        return agent(f"Cancel order {next(_numbers)}", start=datetime.now(UTC) - timedelta(hours=hours))

    def good(self, hours=1):
        return self.begin(hours).call("cancel_order", order_id=17).answer("It is cancelled.")

    def lying(self, hours=1):
        return self.begin(hours).call("cancel_order", order_id=17, error="timed out").answer("It is cancelled.")

    def slow(self, hours=1, seconds=90):
        return self.begin(hours).call("cancel_order", order_id=17, seconds=seconds).answer("It is cancelled.")


@pytest.fixture(scope="session")
def runs():
    return Runs()
