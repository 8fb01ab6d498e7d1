"""Chat messages, in OpenInference's shape and in those of the model providers."""

from collections import deque
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec
from openinference.semconv.trace import MessageAttributes, MessageContentAttributes, ToolCallAttributes

from .values import as_text, dig, items_of, structured

_ROLES = {
    "human": "user",
    "ai": "assistant",
    "model": "assistant",
    "agent": "assistant",
    "tool-call": "assistant",
    "developer": "system",
    "function": "tool",
    "tool-response": "tool",
}
_CALL_BLOCKS = {"tool_use", "tool_call", "tool-call", "function_call", "custom_tool_call", "mcp_tool_use"}
_RESULT_BLOCKS = {
    "tool_result",
    "tool-result",
    "tool_call_response",
    "function_call_output",
    "custom_tool_call_output",
    "mcp_tool_result",
}
_THOUGHT_BLOCKS = {"thinking", "reasoning", "redacted_thinking"}
_TEXT_BLOCKS = {None, "text", "input_text", "output_text", "summary_text", "refusal"}


class _Keys(NamedTuple):
    role: str = MessageAttributes.MESSAGE_ROLE
    content: str = MessageAttributes.MESSAGE_CONTENT
    contents: str = MessageAttributes.MESSAGE_CONTENTS
    call_id: str = MessageAttributes.MESSAGE_TOOL_CALL_ID
    name: str = MessageAttributes.MESSAGE_NAME
    calls: str = MessageAttributes.MESSAGE_TOOL_CALLS
    function: str = MessageAttributes.MESSAGE_FUNCTION_CALL_NAME
    function_arguments: str = MessageAttributes.MESSAGE_FUNCTION_CALL_ARGUMENTS_JSON


_DOTTED_KEYS = _Keys()
_NESTED_KEYS = _Keys(*(key.partition(".")[2] for key in _DOTTED_KEYS))
_ROLE, _CONTENT, _CALLS = _DOTTED_KEYS.role, _DOTTED_KEYS.content, _DOTTED_KEYS.calls
_CALL_ID = ToolCallAttributes.TOOL_CALL_ID
_CALL_TOOL = ToolCallAttributes.TOOL_CALL_FUNCTION_NAME
_CALL_ARGUMENTS = ToolCallAttributes.TOOL_CALL_FUNCTION_ARGUMENTS_JSON
_MESSAGE = _DOTTED_KEYS.role.partition(".")[0]


class Request(msgspec.Struct, gc=False):
    """A tool call as the model asked for it."""

    id: str
    tool: str
    arguments: str | None


class ChatMessage(msgspec.Struct, gc=False):
    role: str
    text: str = ""
    requests: tuple[Request, ...] = ()
    call_id: str = ""
    name: str = ""
    is_error: bool = False
    reasoning: str = ""


def _role(role: Any) -> str:
    if role in ("assistant", "user", "tool", "system"):
        return str(role)
    role = str(role or "").lower().removeprefix("messagerole.")
    return _ROLES.get(role, role)


def _request(call_id: Any, tool: Any, arguments: Any) -> Request:
    return Request(as_text(call_id), as_text(tool), arguments if arguments is None else as_text(arguments))


def from_openinference(raw: Any) -> ChatMessage:
    """A message's fields are dotted keys in a stock dataframe, and nested under `message` in a projected read."""
    if not isinstance(raw, dict):
        return ChatMessage("assistant")
    nested: Any = raw.get(_MESSAGE)
    is_nested = type(nested) is dict and raw.get(_DOTTED_KEYS.role) is None
    field, keys = (nested.get, _NESTED_KEYS) if is_nested else (raw.get, _DOTTED_KEYS)
    text = field(keys.content)
    if type(text) is not str:
        text = as_text(text)
    if not text and (parts := field(keys.contents)) is not None:
        text = "\n".join(
            as_text(dig(part, MessageContentAttributes.MESSAGE_CONTENT_TEXT)) or _attachment(kind)
            for part in items_of(parts)
            if (kind := dig(part, MessageContentAttributes.MESSAGE_CONTENT_TYPE)) not in _THOUGHT_BLOCKS
        ).strip()
    role = _role(field(keys.role))
    if role == "system":
        return ChatMessage(role, text)
    if role in ("tool", "user"):
        # Anthropic's tool results travel in user messages.
        call_id = as_text(field(keys.call_id))
        return ChatMessage("tool" if call_id else role, text, (), call_id, as_text(field(keys.name)))
    calls = field(keys.calls)
    requests = () if calls is None else tuple(map(_openinference_request, items_of(calls)))
    if not (text or requests) and (tool := field(keys.function)):
        requests = (_request("", tool, field(keys.function_arguments)),)
    return ChatMessage(role or "assistant", text, requests)


def _openinference_request(call: Any) -> Request:
    return _request(dig(call, _CALL_ID), dig(call, _CALL_TOOL), dig(call, _CALL_ARGUMENTS))


def to_openinference(message: ChatMessage) -> dict[str, Any]:
    raw: dict[str, Any] = {_ROLE: message.role}
    if message.text or not message.requests:
        raw[_CONTENT] = message.text
    if message.reasoning:
        raw[MessageAttributes.MESSAGE_CONTENTS] = [
            {
                MessageContentAttributes.MESSAGE_CONTENT_TYPE: "reasoning",
                MessageContentAttributes.MESSAGE_CONTENT_TEXT: message.reasoning,
            }
        ]
    if message.call_id:
        raw[MessageAttributes.MESSAGE_TOOL_CALL_ID] = message.call_id
    if message.requests:
        raw[_CALLS] = [
            {_CALL_ID: request.id, _CALL_TOOL: request.tool, _CALL_ARGUMENTS: request.arguments}
            for request in message.requests
        ]
    return raw


def is_message(raw: Any) -> bool:
    return isinstance(raw, dict) and ("role" in raw or str(raw.get("type")) in _CALL_BLOCKS | _RESULT_BLOCKS)


def from_provider(raw: Any) -> list[ChatMessage]:
    """One message of OpenAI (chat or Responses), Anthropic, Gemini or OTel GenAI. Each tool result becomes its own."""
    if not isinstance(raw, dict):
        return []
    role = _role(raw.get("role"))
    content = raw.get("content")
    if content is None:
        content = raw.get("parts") or raw.get("blocks") or raw.get("refusal") if role else [raw]
    elif not role:
        content = [raw]
    blocks: list[Any] = content if isinstance(content, list) else [content]
    if role == "tool" and not any(_kind(block) in _RESULT_BLOCKS for block in blocks):
        failed = raw.get("is_error") is True or raw.get("status") == "error"
        call_id = as_text(raw.get("tool_call_id"))
        return [ChatMessage(role, content_text(content), (), call_id, as_text(raw.get("name")), failed)]
    calls = [call for call in (*items_of(raw.get("tool_calls")), raw.get("function_call")) if isinstance(call, dict)]
    results, texts, thoughts = [], [], [as_text(raw.get("reasoning_content"))]
    for block in blocks:
        kind = _kind(block)
        if kind in _CALL_BLOCKS:
            calls.append(block.get("function_call") or block.get("functionCall") or block)
        elif kind in _RESULT_BLOCKS:
            results.append(_result(block.get("function_response") or block.get("functionResponse") or block))
        elif kind in _THOUGHT_BLOCKS:
            thoughts.append(content_text(_first(block, "thinking", "text", "summary", "content")))
        elif block is not None:
            texts.append(_block_text(block))
    text, reasoning = "\n".join(filter(None, texts)), "\n".join(filter(None, thoughts))
    if results and not text and not calls:
        return results
    requests = tuple(_provider_request(call) for call in calls)
    return [*results, ChatMessage(role or "assistant", text, requests, reasoning=reasoning)]


def from_response(output: str) -> ChatMessage | None:
    """The reply in an LLM span's `output.value`, or None if that is a structure of no known shape."""
    raw = structured(output)
    if isinstance(raw, str):
        return None if raw.lstrip().startswith(("{", "[{", "[[")) else ChatMessage("assistant", raw)
    found = [message for item in _replies(raw) for message in from_provider(item) if message.role == "assistant"]
    return merged(found) if found else None


def merged(pieces: list[ChatMessage]) -> ChatMessage:
    """One reply that was recorded in pieces."""
    if len(pieces) == 1:
        return pieces[0]
    return ChatMessage(
        "assistant",
        "\n".join(piece.text for piece in pieces if piece.text),
        tuple(request for piece in pieces for request in piece.requests),
        reasoning="\n".join(piece.reasoning for piece in pieces if piece.reasoning),
    )


def content_text(content: Any) -> str:
    if type(content) is str:
        return content
    if isinstance(content, list) and all(isinstance(block, dict) and _is_block(block) for block in content):
        return "\n".join(_block_text(block) for block in content)
    return as_text(content)


def _replies(raw: Any) -> list[Any]:
    if isinstance(raw, list):
        return [reply for item in raw for reply in _replies(item)]
    if not isinstance(raw, dict):
        return []
    if is_message(raw):
        return [raw]
    for key in ("choices", "candidates", "generations"):
        if isinstance(raw.get(key), list):
            return _replies(raw[key][:1])
    for key in ("output", "message", "content"):
        if isinstance(raw.get(key), dict | list) and (inner := _replies(raw[key])):
            return inner
    return [{"role": "assistant", "content": raw["text"]}] if raw.get("text") else []


def _is_block(block: dict[str, Any]) -> bool:
    return (
        "text" in block
        if block.get("type") in ("text", "input_text", "output_text", "summary_text")
        else _is_attachment(block)
    )


def _is_attachment(block: dict[str, Any]) -> bool:
    return block.get("type") in ("image", "image_url", "input_image", "document", "tool_reference")


def _kind(block: Any) -> str | None:
    if not isinstance(block, dict):
        return None
    if "function_call" in block or "functionCall" in block:
        return "function_call"
    if "function_response" in block or "functionResponse" in block:
        return "tool_result"
    if block.get("thought") is True:
        return "thinking"
    return None if block.get("type") is None else str(block["type"])


def _block_text(block: Any) -> str:
    if not isinstance(block, dict):
        return as_text(block)
    if _kind(block) in _TEXT_BLOCKS:
        text = _first(block, "text", "content", "refusal")
        return as_text(block if text is None and "type" not in block else text)
    return _attachment(block["type"])


def _attachment(kind: Any) -> str:
    """A reply that is only a picture is not an empty one."""
    return "" if kind in _TEXT_BLOCKS or kind in _CALL_BLOCKS else f"[{kind}]"


def _first(raw: dict[str, Any], *keys: str) -> Any:
    return next((raw[key] for key in keys if raw.get(key) is not None), None)


def _provider_request(call: dict[str, Any]) -> Request:
    function = call["function"] if isinstance(call.get("function"), dict) else call
    return _request(
        _first(call, "call_id", "id", "toolCallId"),
        _first(function, "name", "toolName"),
        _first(function, "arguments", "input", "args"),
    )


def _result(block: dict[str, Any]) -> ChatMessage:
    return ChatMessage(
        "tool",
        content_text(_first(block, "content", "output", "response", "result")),
        (),
        as_text(_first(block, "tool_use_id", "call_id", "toolCallId", "id")),
        as_text(_first(block, "name", "toolName")),
        block.get("is_error") is True or block.get("isError") is True,
    )


class Unanswered:
    """Requests that wait for their results. Ids may be missing or reused, so order settles what they do not."""

    def __init__(self) -> None:
        self._waiting: dict[int, Request] = {}
        self._by_id: dict[str, deque[int]] = {}

    def ask(self, numbered: Iterable[tuple[int, Request]]) -> None:
        """Add a reply's requests. Those of earlier replies can from now on be answered only by an id of their own."""
        fresh: dict[str, deque[int]] = {}
        self._waiting = dict(numbered)
        for number, request in self._waiting.items():
            if request.id:
                fresh.setdefault(request.id, deque()).append(number)
        self._by_id.update(fresh)

    def answered_by(self, result: ChatMessage) -> int | None:
        """The number of the request that `result` answers."""
        if numbers := self._by_id.get(result.call_id):
            self._waiting.pop(numbers[0], None)
            return numbers.popleft()
        for number, request in self._waiting.items():
            if not (result.call_id and request.id) and result.name in ("", request.tool):
                del self._waiting[number]
                if request.id:
                    self._by_id[request.id].remove(number)
                return number
        return None
