"""Sessions in a real Phoenix."""

import re
import secrets
from datetime import UTC, datetime, timedelta

import pytest
from chats import SYSTEM, joined, paid_twice, payment, small_talk, split, trace_id, turn
from conftest import SHOTS
from playwright.sync_api import expect

from phoenix_trace_evals import annotate, as_evaluator, by_trace, dataset, evaluate, read, watch
from phoenix_trace_evals.server import annotations
from phoenix_trace_evals.server.connection import Phoenix
from phoenix_trace_evals.server.sessions import SessionIndex


class Killed(BaseException):
    pass


def chat(messages=None, *, hours=3, session=None, **options):
    """Its session's id, and its turns, which have no history."""
    session = session or f"chat {secrets.token_hex(4)}/&é"
    start = datetime.now(UTC) - timedelta(hours=hours)
    return session, split(messages or paid_twice(), session, kept=0, start=start, **options)


def labels(project):
    return {session: row["result"]["label"] for session, row in project.sessions().items()}


def test_a_payment_repeated_two_days_later_shows_in_the_sessions_tab(project, server, command, browser):
    session, turns = chat(hours=51, apart=timedelta(hours=25))
    calm, others = chat([SYSTEM, *payment(), *small_talk()])
    project.put(*turns, *others)
    assert command("annotate", "--project", project.name).status == 0
    assert project.findings() == ["duplicate_effect"]
    assert trace_id(turns[0]) not in project.labels("agent_verdict")
    assert labels(project) == {session: "review", calm: "pass"}
    result = project.sessions()[session]["result"]
    assert result["score"] == 1
    assert result["explanation"].startswith("Turn 3 of 3: duplicate_effect (warning): charge_card")
    assert result["explanation"].endswith("Turns evaluated: 1 of 3.")
    again = project.annotate()
    assert (len(again.report.traces), again.written.rows) == (0, 0)

    project_id = project.http.get(f"v1/projects/{project.name}").json()["data"]["id"]
    with browser.new_page(viewport={"width": 1700, "height": 750}) as page:
        page.route(lambda url: not url.startswith(server.url), lambda route: route.abort())
        page.goto(f"{server.url}/projects/{project_id}/sessions?timeRangeKey=7d")
        rows = {name: page.get_by_role("row").filter(has_text=name) for name in (session, calm)}
        expect(rows[session]).to_contain_text(re.compile(r"agent_verdict.*1\.00"), timeout=60_000)
        expect(rows[calm]).to_contain_text(re.compile(r"agent_verdict.*0\.00"))
        project.skip_on_older_pages()
        rows[session].get_by_role("button", name="agent_verdict").click()
        expect(page.get_by_text("Turn 3 of 3: duplicate_effect").first).to_be_visible(timeout=60_000)
        page.screenshot(path=SHOTS / "phoenix-sessions.png", animations="disabled")
        page.keyboard.press("Escape")
        page.locator(".cm-content").click()
        page.keyboard.insert_text("session_annotations['agent_verdict'].label == 'review'")
        expect(rows[calm]).to_have_count(0, timeout=60_000)
        expect(rows[session]).to_have_count(1, timeout=60_000)


def test_other_reads_see_the_turns_before_the_window(project):
    _, turns = chat(hours=51, apart=timedelta(hours=25))
    project.put(*turns)
    report = evaluate(read(project=project.name), config={})
    assert (len(report.traces), report.findings.rule.tolist()) == (1, ["duplicate_effect"])
    (score,) = as_evaluator("agent_verdict", config={}).evaluate({"trace_id": trace_id(turns[2])})
    assert score.label == "review"
    (row,) = by_trace(read(project=project.name)).to_dict("records")
    assert as_evaluator("duplicate_effect", config={}).evaluate(row)[0].label == "hit"


def test_a_source_that_is_read_again_sees_a_turn_that_came_late(project):
    _, (first, *later) = chat(hours=51, apart=timedelta(hours=25))
    project.put(*later)
    source = read(project=project.name)
    assert "duplicate_effect" not in set(evaluate(source, config={}).findings.rule)
    project.put(first)
    assert evaluate(source, config={}).findings.rule.tolist() == ["duplicate_effect"]


def test_a_new_sessions_traces_are_listed_once(project, proxy):
    session, turns = chat()
    project.put(*turns)
    annotate(project.name, config={}, client=proxy.client())
    assert labels(project) == {session: "review"}
    assert sum("session_identifier" in request.path for request, _ in proxy.answers) == 1


def test_a_sessions_path_waits_for_a_turn_beyond_the_window(project, tmp_path):
    (tmp_path / "golden.toml").write_text('format = 1\n[[path]]\nscope = "session"\nsteps = ["issue_refund"]\n')
    _, turns = chat([SYSTEM, *small_talk(1), *small_talk(2)], hours=5, apart=timedelta(hours=3))
    project.put(*turns)
    options = {"select": ["golden_drift"], "config": {"golden": str(tmp_path / "golden.toml")}}
    early = evaluate(read(project=project.name, until="4h"), **options)
    assert (len(early.traces), len(early.findings)) == (1, 0)
    assert evaluate(read(project=project.name), **options).findings.trace_id.tolist() == [trace_id(turns[1])]


@pytest.mark.parametrize("killed", [False, True])
def test_a_late_turn_revises_the_later_ones_even_outside_the_window(project, proxy, killed):
    session, (first, *later) = chat(hours=9, apart=timedelta(hours=4))
    project.put(*later)
    project.annotate()
    assert labels(project) == {session: "pass"}
    project.put(first)

    def die(request):
        if "session_identifier" in str(request.url) and trace_id(first) in project.labels("agent_verdict"):
            raise Killed

    if killed:
        with pytest.raises(Killed):
            annotate(project.name, config={}, client=proxy.client(event_hooks={"request": [die]}), until="8h")
        assert project.findings() == ["invented_argument"]
    done = project.annotate(until="8h")
    assert (len(done.report.traces), done.unchanged) == (3 - killed, killed)
    assert project.findings() == ["duplicate_effect"]
    assert labels(project) == {session: "review"}
    assert project.annotate().written.rows == 0


@pytest.mark.parametrize("key", ["session.id", "gen_ai.conversation.id"])
def test_a_session_whose_id_another_project_has_still_has_its_turns(project, project_on, server, key):
    session, turns = chat(hours=51, apart=timedelta(hours=25), key=key)
    other = project_on(server.client())
    other.put(*chat([SYSTEM, *small_talk()], session=session)[1])
    other.annotate()
    project.put(*turns)
    project.annotate()
    assert project.findings() == ["duplicate_effect"]
    assert (labels(project), labels(other)) == ({}, {session: "pass"})


def test_unlisted_sessions_take_only_a_few_passes_over_the_spans(project, project_on, server, proxy):
    chats = dict(chat() for _ in range(6))
    project_on(server.client()).put(*(chat([SYSTEM, *small_talk()], session=session)[1][0] for session in chats))
    project.put(*(one for turns in chats.values() for one in turns))
    index = SessionIndex(Phoenix(proxy.client()).project(project.name))
    for session, turns in chats.items():
        found = index.sessions({session: [trace_id(turns[-1])]})[session]
        assert [one.trace_id for one in found.traces] == list(map(trace_id, turns))
    queries = [request.body for request, _ in proxy.answers if "v1/spans" in request.path]
    assert sum(b"trace_id in" not in body for body in queries) == 3


def test_a_dry_run_counts_what_a_run_writes(project):
    project.put(*chat()[1], *chat()[1])
    planned = project.annotate(dry_run=True).written
    assert project.sessions() == {}
    assert project.annotate().written == planned


def test_a_deleted_verdict_comes_back_and_remove_takes_only_ours(project, command, monkeypatch):
    monkeypatch.setattr(annotations, "_FEW_ROWS", 0)
    (session, turns), (old, old_turns) = chat(), chat(hours=9)
    project.put(*turns, *old_turns)
    project.annotate()
    path = f"v1/projects/{project.name}/session_annotations"
    project.http.delete(path, params={"identifier": "trace-evals", "delete_all": True}).raise_for_status()
    theirs = {"session_id": session, "name": "agent_verdict", "annotator_kind": "HUMAN", "result": {"label": "pass"}}
    project.http.post("v1/session_annotations?sync=true", json={"data": [theirs]}).raise_for_status()
    assert project.annotate().written.rows == 2
    assert labels(project) == {session: "review", old: "review"}
    for options, left in (
        (["--since", "5h"], {old: "review"}),
        (["--rule", "duplicate_effect"], {old: "pass"}),
        ([], {}),
    ):
        assert command("remove", "--project", project.name, *options).status == 0
        assert labels(project) == left
    assert [row["identifier"] for row in project.get("session_annotations", session_ids=[session])] == [""]


def test_a_row_from_an_overtaken_run_is_put_right(project, proxy):
    session, turns = chat(hours=9, apart=timedelta(hours=4))
    project.put(*turns)
    pending = [{"since": "2h"}]

    def overtake(request):
        if pending and request.path.startswith("/v1/session_annotations"):
            project.annotate(**pending.pop())

    proxy.decide = overtake
    annotate(project.name, config={}, client=proxy.client(), until="2h")
    assert not pending
    assert labels(project) == {session: "review"}


def test_a_sample_takes_whole_sessions(project):
    chats = dict(chat(session=f"{project.name}-{number}") for number in range(16))
    project.put(*(one for turns in chats.values() for one in turns))
    project.annotate(sample=0.5)
    verdicts = project.labels("agent_verdict")
    taken = {session: sum(trace_id(one) in verdicts for one in turns) for session, turns in chats.items()}
    assert set(taken.values()) == {0, 3}
    assert labels(project) == {session: "review" for session, count in taken.items() if count}


@pytest.mark.parametrize("sample", [None, 0.5])
def test_a_watch_takes_turns_in_any_order(project, sample):
    chats = dict(chat(session=f"{project.name}-{number}") for number in range(16 if sample else 2))
    project.put(*(turns[2] for turns in chats.values()))
    rounds = watch(project.name, config={}, every="0.01s", sample=sample)
    next(rounds)
    taken = labels(project)
    assert set(taken.values()) == {"pass"}
    for place in (0, 1):
        project.put(*(turns[place] for turns in chats.values()))
        next(rounds)
    assert labels(project) == dict.fromkeys(taken, "review")
    assert project.findings() == ["duplicate_effect"] * len(taken)
    assert len(project.labels("agent_verdict")) == 3 * len(taken)
    assert next(rounds).written.rows == 0


def test_workers_see_the_earlier_turns_and_revise_the_later(project, cli):
    (session, turns), (late, (first, *later)) = chat(hours=51, apart=timedelta(hours=25)), chat()
    project.put(*turns, *later)
    project.annotate(until="2h")
    project.put(first)
    ran = cli("annotate", "--project", project.name, "--workers", 1)
    assert ran.status == 0, ran.err
    assert labels(project) == {session: "review", late: "review"}
    assert project.findings() == ["duplicate_effect"] * 2
    assert project.annotate(since="1d").written.rows == 0


def test_a_sessions_verdict_follows_a_deleted_trace(project):
    session, turns = chat()
    project.put(*turns)
    project.annotate()
    project.http.delete(f"v1/traces/{trace_id(turns[2])}").raise_for_status()
    project.annotate(since="1d")
    assert labels(project) == {session: "pass"}


def test_a_logged_report_needs_the_earlier_turns(project):
    session, turns = chat()
    project.put(*turns)
    with pytest.warns(UserWarning, match="earlier turns"):
        assert evaluate(turns[2], config={}).log(project.name).rows == 0
    evaluate(joined(turns), config={}).log(project.name)
    assert labels(project) == {session: "review"}


def test_a_datasets_example_holds_the_earlier_messages(project):
    told = turn("I am ann@example.org.", "Thanks.", ("get_order", {"email": "ann@example.org"}, {"sofa": "green"}))
    project.put(*chat([SYSTEM, *payment(), *told, *payment("All well?")], hours=51, apart=timedelta(hours=25))[1])
    dataset(project.name, name=project.name, config={}, since="1d")
    (example,) = project.client.datasets.get_dataset(dataset=project.name).examples
    messages = example["input"]["messages"]
    assert [one["role"] for one in messages] == ["user", "assistant", "tool", "assistant"] * 2 + ["user"]
    assert messages[1]["tool_calls"][0]["function"] == {
        "name": "charge_card",
        "arguments": '{"order_id":4471,"amount":80}',
    }
    assert [messages[at]["content"] for at in (4, 6, 8)] == ["I am [email 1].", '{"sofa":"green"}', "All well?"]
    assert "ann@" not in str(example)
