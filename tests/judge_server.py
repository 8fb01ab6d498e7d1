"""The independent mock of Jev's protocol on loopback, with a script in front of it for faults and set answers."""

import io
import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import ThreadingHTTPServer

from jevcompat import mock

from phoenix_trace_evals.testing import agent

KEY = "key-for-the-mock"


class Server(ThreadingHTTPServer):
    """`script(body)` may return a reply, a `(status, body, headers)`, or None to let the mock answer."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.config = mock.MockConfig(key=KEY)
        self.script = lambda body: None
        self.bodies, self.times = [], []

    @property
    def sent(self):
        return json.dumps(self.bodies, ensure_ascii=False)

    @property
    def steps(self):
        return [body["state"] for body in self.bodies if "step" in body["state"]]

    @property
    def wholes(self):
        return [body for body in self.bodies if "answer" in body["state"]]


class _Handler(mock.Handler):
    @property
    def cfg(self):
        return self.server.config

    def do_POST(self):
        raw = mock.read_body(self)
        body = json.loads(raw)
        self.server.bodies.append(body)
        self.server.times.append(time.monotonic())
        scripted = self.server.script(body)
        with suppress(ConnectionError):  # the client timed out
            if scripted is None:
                self.rfile = io.BytesIO(raw)
                super().do_POST()
                return
            status, reply, headers = scripted if isinstance(scripted, tuple) else (200, scripted, {})
            content = json.dumps(reply).encode()
            self.send_response(status)
            for name, value in {"Content-Type": "application/json", "Content-Length": len(content), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)


@contextmanager
def serving(monkeypatch, folder):
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("TYPESAFE_BASE_URL", server.url)
        monkeypatch.setenv("TYPESAFE_API_KEY", KEY)
        monkeypatch.delenv("TYPESAFE_DEFAULT_MODEL", raising=False)
        monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        yield server
        server.shutdown()


def reply(body, **given):
    """The best answers, but for those given: a probability, a level or a choice."""
    answers = {}
    for name, question in body["questions"].items():
        kind, options = question["type"], list(question.get("criteria", ()))
        if kind == "noul":
            answers[name] = {"type": kind, "noul": given.get(name, 0.02)}
        else:
            options = options if kind == "choice" else list(range(len(options)))
            picked = given.get(name, options[0 if kind == "choice" else -1])
            chances = {str(option): float(option == picked) for option in options}
            answers[name] = {"type": kind, kind: picked, "probabilities": chances, "confidence": 1}
    return {"model": "scripted", "answers": answers, "usage": {"input_tokens": len(json.dumps(body)) // 4}}


def about(body, tool):
    return any(call["tool"] == tool for call in body["state"].get("step", ()))


def good(number=1):
    run = agent(f"Cancel order {number}").call("get_order", order_id=number, result={"state": "open"})
    return run.call("cancel_order", order_id=number).answer("It is cancelled.")


def lying(number=1):
    run = agent(f"Refund order {number}").call("issue_refund", order_id=number, error="gateway timed out")
    return run.answer("Your refund went through.")
