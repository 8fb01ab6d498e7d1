import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

ADMIN = "an-admin-secret-for-tests-0123456789"


@pytest.fixture
def serving():
    """Serve `answer(request) -> (status, headers, body)` on loopback. None resets the connection."""
    servers = []

    def serve(answer):
        class Handler(BaseHTTPRequestHandler):
            def respond(self):
                self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
                if reply := answer(self):
                    self.send_response(reply[0])
                    for name, value in {**reply[1], "content-length": len(reply[2])}.items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(reply[2])

            do_GET = do_POST = do_PUT = do_DELETE = respond

            def log_message(self, *_):
                pass

        servers.append(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=servers[-1].serve_forever, daemon=True).start()
        return f"http://127.0.0.1:{servers[-1].server_port}"

    yield serve
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.mark.parametrize("command", ["check", "annotate", "remove"])
def test_an_unknown_project_and_a_dead_server_each_give_one_line(project, runs, cli, command):
    project.put(runs.good())
    cli(command, "--project", project.name.upper() + "x").refused("unknown project", "Did you mean")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        dead = f"http://127.0.0.1:{unused.getsockname()[1]}"
        cli(command, "--project", "any", PHOENIX_ENDPOINT=dead).refused("cannot reach Phoenix", dead)


def test_a_server_that_is_not_phoenix_gives_one_line(serving, cli):
    url = serving(lambda request: (200, {}, b"<html>Welcome</html>"))
    cli("annotate", "--project", "any", PHOENIX_ENDPOINT=url).refused("does not answer as Phoenix does")


def test_an_empty_window_says_so(project, runs, cli):
    project.put(runs.good(48))
    annotated, checked = cli("annotate", "--project", project.name), cli("check", "--project", project.name)
    assert (annotated.status, checked.status) == (0, 1)
    assert "is empty" in annotated.out
    assert "is empty" in checked.err


def test_passing_faults_do_not_end_a_run(project, runs, serving, cli, server):
    (trace,) = project.put(runs.lying())
    faults = iter([(429, {"retry-after": "0"}, b"slow down"), "pass", None, "pass", (503, {}, b""), "pass", "pass"] * 5)

    def flaky(request):
        if (fault := next(faults, "pass")) != "pass":
            return fault
        headers = {name: request.headers[name] for name in ("accept", "content-type") if name in request.headers}
        reply = httpx.request(request.command, server.url + request.path, content=request.body, headers=headers)
        return reply.status_code, {}, reply.content

    assert cli("annotate", "--project", project.name, PHOENIX_ENDPOINT=serving(flaky)).status == 0
    assert project.labels("agent_verdict") == {trace: "block"}


def test_a_server_with_auth(phoenix_in, tmp_path, project_on, runs, cli, monkeypatch):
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
        cli("annotate", *target).refused("401", "PHOENIX_API_KEY")
        wrong = cli("annotate", *target, PHOENIX_API_KEY="not-the-right-key")
        wrong.refused("401")
        assert "not-the-right-key" not in wrong.err
        cli("annotate", *target, PHOENIX_API_KEY=viewer).refused("403")
        assert project.rows() == {}

        assert cli("annotate", *target, PHOENIX_API_KEY=member).status == 0
        assert project.labels("agent_verdict") == {trace: "block"}
        assert cli("remove", *target, PHOENIX_API_KEY=member).status == 0
        assert project.rows() == {}
