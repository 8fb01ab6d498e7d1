"""A loopback proxy in front of the test's own Phoenix, which breaks requests as a network does."""

import socket
import struct
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

# The first three never reach Phoenix. The others do, and their answer is lost.
FAULTS = ("429", "503", "reset", "late 503", "late reset", "cut", "quiet cut", "time-out")
_PASSED_ON = ("accept", "content-type", "authorization", "x-phoenix-server-version")


class Proxy:
    """`decide(request)` gives a fault's name, a whole answer `(status, headers, body)`, or None to pass it on."""

    def __init__(self, target):
        self.decide = lambda request: None
        self.answers = []  # (request, body) of those that were passed on
        self.upstream = httpx.Client(base_url=target, trust_env=False, timeout=300)
        self.upstream.headers["accept-encoding"] = "identity"
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.proxy = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def client(self, **options):
        from phoenix.client import Client

        return Client(http_client=httpx.Client(base_url=self.url, trust_env=False, **options))

    def close(self):
        self._server.shutdown()
        self._server.server_close()
        self.upstream.close()


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        with suppress(OSError, httpx.TransportError):  # either end may be gone
            self._answer(self.server.proxy.decide(self))

    do_GET = do_POST = do_PUT = do_DELETE = respond

    def _answer(self, fault):
        if isinstance(fault, tuple):
            return self._send(*fault)
        if fault in ("429", "503"):
            return self._send(int(fault), {"retry-after": "0"}, b"busy")
        if fault == "reset":
            return self._reset()
        proxy = self.server.proxy
        reply = proxy.upstream.request(self.command, self.path, content=self.body, headers=_kept(self.headers))
        proxy.answers.append((self, reply.content))
        headers, half = _kept(reply.headers), reply.content[: len(reply.content) // 2]
        match fault:
            case "late 503":
                return self._send(503, {}, b"")
            case "late reset":
                return self._reset()
            case "cut":
                return self._send(reply.status_code, headers | {"content-length": len(reply.content)}, half)
            case "quiet cut":  # the length agrees with what is left
                return self._send(reply.status_code, headers, half)
            case "time-out":
                return self.connection.recv(1)  # returns when the client gives up
        return self._send(reply.status_code, headers, reply.content)

    def _send(self, status, headers, body):
        self.send_response(status)
        for name, value in ({"content-length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def _reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.connection.close()

    def log_message(self, *_):
        pass


def _kept(headers):
    return {name: headers[name] for name in _PASSED_ON if name in headers}
