import socket

import httpx
import pytest

from phoenix_trace_evals.server import connection
from phoenix_trace_evals.server.annotations import Annotations

ADMIN = "an-admin-secret-for-tests-0123456789"


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(connection, "_BACKOFF", lambda state: 0)


@pytest.mark.parametrize("name", ["check", "annotate", "remove"])
def test_an_unknown_project_and_a_dead_server_each_give_one_line(project, runs, command, name):
    project.put(runs.good())
    command(name, "--project", project.name.upper() + "x").refused("unknown project", "Did you mean")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        dead = f"http://127.0.0.1:{unused.getsockname()[1]}"
        command(name, "--project", "any", PHOENIX_ENDPOINT=dead).refused("cannot reach Phoenix", dead)


def test_a_server_that_is_not_phoenix_gives_one_line(proxy, command):
    proxy.decide = lambda request: (200, {}, b"<html>Welcome</html>")
    command("annotate", "--project", "any", PHOENIX_ENDPOINT=proxy.url).refused("does not answer as Phoenix does")


@pytest.mark.parametrize(("version", "status"), [("19.4.0", 200), ("9.10.1rc1", 404)])
def test_an_old_phoenix_gives_one_line_at_the_first_request(proxy, command, version, status):
    asked = []
    proxy.decide = lambda request: asked.append(request) or (status, {"x-phoenix-server-version": version}, b"{}")
    command("annotate", "--project", "any", PHOENIX_ENDPOINT=proxy.url).refused(version, "upgrade it to 19.5 or later")
    assert len(asked) == 1


def test_an_arrow_table_that_is_cut_after_its_schema_is_not_taken_for_empty(project, runs, proxy, command):
    project.put(runs.good())

    def decide(request):
        if request.path.startswith("/v1/spans") and request.headers["accept"] != "application/json":
            headers = {"content-type": "application/json"}
            table = proxy.upstream.post(request.path, content=request.body, headers=headers).content
            return 200, {}, table[: 8 + int.from_bytes(table[4:8], "little")]
        return None

    proxy.decide = decide
    assert (
        len(command("check", "--project", project.name, "--format", "json", PHOENIX_ENDPOINT=proxy.url).json["traces"])
        == 1
    )


@pytest.mark.parametrize(("longest", "requests"), [(8_000, 3), (65_000, 1)])
def test_ids_are_asked_about_in_as_few_requests_as_a_proxy_allows(project, runs, proxy, longest, requests):
    (trace,) = project.put(runs.good())
    project.annotate()
    proxy.decide = lambda request: (414, {}, b"") if len(request.path) > longest else None
    stored = Annotations(connection.Phoenix(proxy.client()).project(project.name))
    assert list(stored.verdicts([*(f"{number:032x}" for number in range(400)), trace])) == [trace]
    assert sum("trace_ids" in request.path for request, _ in proxy.answers) == requests


def test_an_empty_window_says_so(project, runs, command):
    project.put(runs.good(48))
    annotated, checked = command("annotate", "--project", project.name), command("check", "--project", project.name)
    assert (annotated.status, checked.status) == (0, 1)
    assert "is empty" in annotated.out
    assert "is empty" in checked.err


def test_a_server_with_auth(phoenix_in, tmp_path, project_on, runs, command, monkeypatch):
    secrets = {"PHOENIX_SECRET": "a-signing-secret-for-tests-0123456789", "PHOENIX_ADMIN_SECRET": ADMIN}
    with phoenix_in(tmp_path, {"PHOENIX_ENABLE_AUTH": "true", **secrets}) as server:
        monkeypatch.setenv("PHOENIX_ENDPOINT", server.url)
        project = project_on(server.client(ADMIN))
        (trace,) = project.put(runs.lying())

        def key_of(role):
            login = {"email": f"{role.lower()}@example.org", "password": "a-password-for-tests"}
            user = login | {"username": role, "role": role, "auth_method": "LOCAL"}
            project.http.post("v1/users", json={"user": user, "send_welcome_email": False}).raise_for_status()
            with httpx.Client(base_url=server.url) as browser:
                browser.post("auth/login", json=login).raise_for_status()
                return browser.post("v1/user/api_keys", json={"data": {"name": "key"}}).json()["data"]["key"]

        viewer, member = key_of("VIEWER"), key_of("MEMBER")
        target = ["--project", project.name]
        command("annotate", *target).refused("401", "PHOENIX_API_KEY")
        wrong = command("annotate", *target, PHOENIX_API_KEY="not-the-right-key")
        wrong.refused("401")
        assert "not-the-right-key" not in wrong.err
        command("annotate", *target, PHOENIX_API_KEY=viewer).refused("403")
        assert project.rows() == {}

        assert command("annotate", *target, PHOENIX_API_KEY=member).status == 0
        assert project.labels("agent_verdict") == {trace: "block"}
        assert command("remove", *target, PHOENIX_API_KEY=member).status == 0
        assert project.rows() == {}

        # A finding is withdrawn whichever key wrote it.
        (slow,) = project.put(runs.slow(seconds=90))
        project.annotate()
        assert "slow_span" in project.findings()
        (tmp_path / "trace-evals.toml").write_text("rules.slow_span.max_seconds = 100")
        assert command("annotate", *target, PHOENIX_API_KEY=member).status == 0
        assert "slow_span" not in project.findings()
        assert project.labels("agent_verdict")[slow] == "pass"


def test_remove_works_when_phoenixs_disk_is_full(project, runs, proxy, command):
    project.put(runs.lying())
    project.annotate()
    proxy.decide = lambda request: (507, {}, b"full") if request.path.endswith(("_annotations", "sync=true")) else None
    through = {"PHOENIX_ENDPOINT": proxy.url}
    command("annotate", "-p", project.name, **through).refused("disk is full")
    command("remove", "-p", project.name, "--rule", "false_success", **through).refused("deleted 2", "disk is full")
    assert project.findings() == ["unrecovered_error"]
    assert command("remove", "-p", project.name, **through).status == 0
    assert project.rows() == {}


def test_each_of_several_projects_is_annotated_though_one_fails(project, project_on, server, runs, command):
    other = project_on(server.client())
    (good,), (lying,) = project.put(runs.good()), other.put(runs.lying())
    ran = command("annotate", "-p", project.name, "-p", "no-such-project", "-p", other.name, "--format", "json")
    assert ran.status == 2
    assert "error: no-such-project: " in ran.err
    listed = {one["project"]: len(one.get("traces", ())) for one in ran.json["projects"]}
    assert listed == {project.name: 1, other.name: 1, "no-such-project": 0}
    assert (project.labels("agent_verdict"), other.labels("agent_verdict")) == ({good: "pass"}, {lying: "block"})
    other.remove()
    assert command("annotate", "-p", other.name, "-p", project.name, "--fail-on", "error").status == 1
