"""Chat messages as OpenInference records them."""

from collections.abc import Iterator
from functools import partial
from itertools import count, takewhile
from typing import Any, NamedTuple

from openinference.semconv.trace import MessageAttributes, MessageContentAttributes, ToolCallAttributes

from ...values import as_text, dig, items_of, structured
from ..chat import MASKED, ChatMessage, Request, request_of, result_of, role_of
from .generic import mapping, result


class _MessageKeys(NamedTuple):
    role: str = MessageAttributes.MESSAGE_ROLE
    content: str = MessageAttributes.MESSAGE_CONTENT
    contents: str = MessageAttributes.MESSAGE_CONTENTS
    call_id: str = MessageAttributes.MESSAGE_TOOL_CALL_ID
    name: str = MessageAttributes.MESSAGE_NAME
    calls: str = MessageAttributes.MESSAGE_TOOL_CALLS
    function: str = MessageAttributes.MESSAGE_FUNCTION_CALL_NAME
    function_arguments: str = MessageAttributes.MESSAGE_FUNCTION_CALL_ARGUMENTS_JSON


_DOTTED_KEYS = _MessageKeys()
_NESTED_KEYS = _MessageKeys(*(key.partition(".")[2] for key in _DOTTED_KEYS))
_CALL_ID = ToolCallAttributes.TOOL_CALL_ID
_CALL_TOOL = ToolCallAttributes.TOOL_CALL_FUNCTION_NAME
_CALL_ARGUMENTS = ToolCallAttributes.TOOL_CALL_FUNCTION_ARGUMENTS_JSON
_TRANSCRIPT = "message_content.audio.audio.transcript"
_THOUGHTS = {"thinking", "reasoning", "redacted_thinking"}
_NOT_ATTACHMENTS = {None, "text", "input_text", "output_text", "refusal", "tool_use", "tool_call", "function_call"}
_MESSAGE = _DOTTED_KEYS.role.partition(".")[0]


def from_openinference(raw: Any) -> list[ChatMessage]:
    """A message's fields are dotted keys in a stock dataframe, and nested under `message` in a projected read."""
    if not isinstance(raw, dict):
        return [ChatMessage("assistant")]
    field, keys = raw.get, _DOTTED_KEYS
    if (role := field(keys.role)) is None and type(nested := field(_MESSAGE)) is dict:
        field, keys = nested.get, _NESTED_KEYS
        role = field(keys.role)
    role, content = role_of(role), field(keys.content)
    text = content if type(content) is str else as_text(content)
    if not text and (parts := field(keys.contents)) is not None:
        text = "\n".join(_texts_in(parts)).strip()
    if role in ("tool", "user"):
        call_id, name = field(keys.call_id), field(keys.name)
        if role == "tool" and content is None and not (text or call_id):
            return _results_beside(raw) or [result_of("", MASKED, name)]  # only its role was recorded
        # Anthropic's tool results travel in user messages.
        return [result_of(call_id, text, name) if role == "tool" or call_id else ChatMessage(role, text)]
    calls = None if role == "system" else field(keys.calls)
    requests = () if calls is None else tuple(map(_request, items_of(calls)))
    if not (text or requests) and (tool := field(keys.function)):
        requests = (request_of("", tool, field(keys.function_arguments)),)
    return [ChatMessage(role or "assistant", text, requests)]


def _results_beside(raw: dict[str, Any]) -> list[ChatMessage]:
    """AutoGen's instrumentor lists tools' results beside their message."""
    results = takewhile(bool, (dig(raw, f"function.{number}") for number in count()))
    return [result(mapping(structured(one))) for one in results]


def _texts_in(parts: Any) -> Iterator[str]:
    for part in items_of(parts):
        kind = as_text(dig(part, MessageContentAttributes.MESSAGE_CONTENT_TYPE)) or None
        if kind not in _THOUGHTS:
            text = dig(part, MessageContentAttributes.MESSAGE_CONTENT_TEXT) or dig(part, _TRANSCRIPT)
            yield as_text(text) or ("" if kind in _NOT_ATTACHMENTS else f"[{kind}]")


def _request(call: Any) -> Request:
    is_dotted = type(call) is dict and _CALL_TOOL in call and "tool_call" not in call
    field = call.get if is_dotted else partial(dig, call)
    return request_of(field(_CALL_ID), field(_CALL_TOOL), field(_CALL_ARGUMENTS))


def to_openinference(message: ChatMessage) -> dict[str, Any]:
    raw: dict[str, Any] = {_DOTTED_KEYS.role: message.role}
    if message.text or not message.requests:
        raw[_DOTTED_KEYS.content] = message.text
    if message.reasoning:
        raw[_DOTTED_KEYS.contents] = [
            {
                MessageContentAttributes.MESSAGE_CONTENT_TYPE: "reasoning",
                MessageContentAttributes.MESSAGE_CONTENT_TEXT: message.reasoning,
            }
        ]
    if message.call_id:
        raw[_DOTTED_KEYS.call_id] = message.call_id
    if message.requests:
        raw[_DOTTED_KEYS.calls] = [
            {_CALL_ID: request.id, _CALL_TOOL: request.tool, _CALL_ARGUMENTS: request.arguments}
            for request in message.requests
        ]
    return raw
