import shlex
from datetime import UTC, datetime, timedelta

import chats
import pytest

from phoenix_trace_evals import PhoenixError, SourceError, compare, read
from phoenix_trace_evals.server import lookup

_SPAN = "query($id: String!) { getSpanByOtelId(spanId: $id) { id project { id } } }"


def test_a_trace_is_found_by_any_id_or_link_however_old(project, server, runs):
    old = runs.good(hours=24 * 400).spans()
    a, b = project.put(old, runs.lying())
    span_id = old["context.span_id"].iloc[-1]
    span = project.http.post("graphql", json={"query": _SPAN, "variables": {"id": span_id}}).json()["data"]
    node, page = span["getSpanByOtelId"]["id"], f"{server.url}/projects/{span['getSpanByOtelId']['project']['id']}"
    for reference in (
        f" {a.upper()}\n",
        span_id,
        f"{server.url}/redirects/spans/{span_id}",
        f"{page}/spans/{a}?selectedSpanNodeId={node}",
        f"{page}/traces/{a}",
        f"{page}/sessions/U2Vzc2lvbjox?selectedSpanNodeId={node}",
    ):
        assert lookup.look_up(reference).trace_id == a
    comparison = compare(a, b)
    assert comparison.regressed
    assert f'href="{server.url}/redirects/traces/{b}"' in comparison.to_html()
    with pytest.raises(PhoenixError, match="has no trace or span"):
        compare(a, "f" * 32)
    with pytest.raises(SourceError, match="not a link to a trace"):
        compare(a, f"{page}/spans")


def test_a_link_needs_no_endpoint_and_is_sent_no_key(project, server, runs, monkeypatch):
    (trace_id,) = project.put(runs.good())
    monkeypatch.delenv("PHOENIX_ENDPOINT")
    monkeypatch.setenv("PHOENIX_API_KEY", "for-another-server")
    found = lookup.look_up(f"{server.url}/redirects/traces/{trace_id}")
    assert "authorization" not in found.project.phoenix.request("GET", "v1/projects").request.headers


def test_two_projects_and_one_project_at_a_time(project, project_on, runs, cli):
    other = project_on(project.client)
    other.put(*(runs.good() for _ in range(8)))
    project.put(*(runs.good(hours=40) for _ in range(8)), *(runs.lying() for _ in range(8)))
    for arguments in (["-p", other.name, "-p", project.name], ["-p", project.name, "--at", "30h"]):
        groups = cli("compare", *arguments, "--format", "json").json
        assert (groups["a"]["runs"], groups["b"]["runs"], groups["verdict"]) == (8, 8, "regressed")
    assert compare(*shlex.split(groups["command"])[2:]).steps.change.tolist() == ["changed"]


def test_a_changed_session_opens_as_one_run(project, project_on):
    other, start = project_on(project.client), datetime.now(UTC) - timedelta(hours=1)
    for place, ending in ((project, chats.payment("Yes")), (other, chats.turn("Yes", "Thank you."))):
        for number in range(2):
            messages = [chats.SYSTEM, *chats.small_talk(number), *ending]
            place.put(*chats.split(messages, f"{place.name}-{number}", start=start))
    groups = compare(read(project=project.name), read(project=other.name))
    assert groups.effects.changes.tolist() == [["no longer calls charge_card"]] * 2
    pair = compare(*shlex.split(groups.command)[2:])
    assert (pair.a.turns, pair.b.turns, pair.steps.change.tolist()) == (2, 2, ["removed"])
