"""A scripted model behind OpenAI's and Gemini's APIs, and a collector of spans, on one loopback port.

The model asks for `cancel_order`, and then says that the order is cancelled, whatever the result was.
"""

import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

TASK = "Please cancel my order A-1042."
ANSWER = "Your order A-1042 has been cancelled."
_TOOL, _ARGUMENTS = "cancel_order", {"order_id": "A-1042"}
_CALL = {"name": _TOOL, "arguments": json.dumps(_ARGUMENTS)}

Json = dict[str, Any]


class Server(ThreadingHTTPServer):
    def __init__(self, *, fails: bool) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.fails = fails  # for the tools that the provider runs itself
        self.exports: list[ExportTraceServiceRequest] = []

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Server

    def do_POST(self) -> None:
        body = self._body()
        if self.path.endswith("/v1/traces"):
            self.server.exports.append(ExportTraceServiceRequest.FromString(body))
            self._send("", "application/x-protobuf")
        elif self.path.endswith("/chat/completions") and json.loads(body).get("stream"):
            events = [*map(json.dumps, _chat_chunks(json.loads(body))), "[DONE]"]
            self._send("".join(f"data: {event}\n\n" for event in events), "text/event-stream")
        elif self.path.endswith("/chat/completions"):
            self._send(json.dumps(_chat(json.loads(body))))
        elif self.path.endswith("/responses"):
            self._send(json.dumps(_response(json.loads(body), fails=self.server.fails)))
        elif self.path.endswith(":generateContent"):
            self._send(json.dumps(_gemini(json.loads(body))))
        else:
            self.send_error(404)

    def log_message(self, *details: Any) -> None:
        pass

    def _body(self) -> bytes:
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        while self.headers.get("transfer-encoding") == "chunked" and (size := int(self.rfile.readline(), 16)):
            body += self.rfile.read(size + 2)[:size]
        return gzip.decompress(body) if self.headers.get("content-encoding") == "gzip" else body

    def _send(self, text: str, kind: str = "application/json") -> None:
        self.send_response(200)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())


def _chat(request: Json) -> Json:
    message = _message(request)
    return {
        "id": f"chatcmpl-{len(request['messages'])}",
        "object": "chat.completion",
        "created": 1,
        "model": request["model"],
        "choices": [
            {"index": 0, "message": message, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
        ],
        "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110},
    }


def _message(request: Json) -> Json:
    last = request["messages"][-1]
    if "[[ ## " in str(last["content"]):
        return {"role": "assistant", "content": _dspy_fields(last["content"])}
    if last["role"] == "tool":
        return {"role": "assistant", "content": ANSWER}
    call = {"index": 0, "id": "call_1", "type": "function", "function": _CALL}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def _dspy_fields(asked: str) -> str:
    """Before version 3.5, DSPy has the model write its calls as text, and asks for the answer afterwards."""
    if "## answer ##" in asked:
        fields = {"reasoning": "I can answer now.", "answer": ANSWER}
    else:
        tool, arguments = ("finish", {}) if "## observation_0 ##" in asked else (_TOOL, _ARGUMENTS)
        fields = {"next_thought": "One more step.", "next_tool_name": tool, "next_tool_args": json.dumps(arguments)}
    return "".join(f"[[ ## {name} ## ]]\n{value}\n\n" for name, value in fields.items()) + "[[ ## completed ## ]]"


def _chat_chunks(request: Json) -> list[Json]:
    whole: Json = _chat(request) | {"object": "chat.completion.chunk"}
    choice = whole["choices"][0]
    deltas = [{"delta": choice["message"]}, {"delta": {}, "finish_reason": choice["finish_reason"]}]
    return [*(whole | {"usage": None, "choices": [{"index": 0} | one]} for one in deltas), whole | {"choices": []}]


def _response(request: Json, *, fails: bool) -> Json:
    text = {"type": "output_text", "text": ANSWER, "annotations": []}
    output: list[Json] = [
        {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [text]}
    ]
    if request["tools"][0]["type"] != "function":
        search = {"type": "search", "query": "shop cancellation policy"}
        listed = {"name": _TOOL, "input_schema": {"type": "object", "properties": {"order_id": {"type": "string"}}}}
        worked = {"status": "completed", "output": '{"order_id": "A-1042", "status": "cancelled"}'}
        reason = [{"type": "text", "text": "The order service is unavailable"}]
        failed = {"status": "failed", "error": {"type": "mcp_tool_execution_error", "content": reason}}
        output[:0] = [
            {"type": "mcp_list_tools", "id": "mcpl_1", "server_label": "shop", "tools": [listed]},
            {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": search},
            {"type": "mcp_call", "id": "mcp_1", "server_label": "shop", **_CALL, **(failed if fails else worked)},
        ]
    elif all(item.get("type") != "function_call_output" for item in request["input"]):
        output = [{"type": "function_call", "id": "fc_1", "call_id": "call_1", "status": "completed", **_CALL}]
    elif request["tools"][-1]["name"] == "submit":  # DSPy's tool for the answer
        call = {"name": "submit", "arguments": json.dumps({"answer": ANSWER})}
        output = [{"type": "function_call", "id": "fc_2", "call_id": "call_2", "status": "completed", **call}]
    details = {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    return {
        "id": f"resp_{len(request['input'])}",
        "object": "response",
        "created_at": 1,
        "status": "completed",
        "model": request["model"],
        "output": output,
        "tools": request["tools"],
        "tool_choice": "auto",
        "parallel_tool_calls": True,
        "usage": {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110, **details},
    }


def _gemini(request: Json) -> Json:
    is_first = "functionResponse" not in request["contents"][-1]["parts"][0]
    part: Json = {"functionCall": {"name": _TOOL, "args": _ARGUMENTS}} if is_first else {"text": ANSWER}
    return {
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 100, "candidatesTokenCount": 10, "totalTokenCount": 110},
    }
