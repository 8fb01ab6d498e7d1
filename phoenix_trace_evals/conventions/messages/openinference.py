"""Chat messages as OpenInference records them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from openinference.semconv.trace import MessageAttributes, MessageContentAttributes, ToolCallAttributes

from ...values import as_text, dig, items_of
from ..chat import MASKED, ChatMessage, Request, request_of, role_of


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


def from_openinference(raw: Any) -> ChatMessage:
    """A message's fields are dotted keys in a stock dataframe, and nested under `message` in a projected read."""
    if not isinstance(raw, dict):
        return ChatMessage("assistant")
    nested: Any = raw.get(_MESSAGE)
    is_nested = type(nested) is dict and raw.get(_DOTTED_KEYS.role) is None
    field, keys = (nested.get, _NESTED_KEYS) if is_nested else (raw.get, _DOTTED_KEYS)
    text = field(keys.content)
    if type(text) is not str:
        text = "" if text is None else as_text(text)
    if not text and (parts := field(keys.contents)) is not None:
        text = "\n".join(_texts_in(parts)).strip()
    role = role_of(field(keys.role))
    if role == "system":
        return ChatMessage(role, text)
    if role in ("tool", "user"):
        # Anthropic's tool results travel in user messages.
        call_id = as_text(field(keys.call_id))
        if role == "tool" and not (text or call_id) and field(keys.content) is None:
            text = MASKED  # only its role was recorded, which is not an empty result
        return ChatMessage("tool" if call_id else role, text, (), call_id, as_text(field(keys.name)))
    calls = field(keys.calls)
    requests = () if calls is None else tuple(map(_request, items_of(calls)))
    if not (text or requests) and (tool := field(keys.function)):
        requests = (request_of("", tool, field(keys.function_arguments)),)
    return ChatMessage(role or "assistant", text, requests)


def _texts_in(parts: Any) -> Iterator[str]:
    for part in items_of(parts):
        kind = as_text(dig(part, MessageContentAttributes.MESSAGE_CONTENT_TYPE)) or None
        if kind not in _THOUGHTS:
            text = dig(part, MessageContentAttributes.MESSAGE_CONTENT_TEXT) or dig(part, _TRANSCRIPT)
            yield as_text(text) or ("" if kind in _NOT_ATTACHMENTS else f"[{kind}]")


def _request(call: Any) -> Request:
    if type(call) is dict and _CALL_TOOL in call and "tool_call" not in call:  # as a stock dataframe has it
        return request_of(call.get(_CALL_ID), call[_CALL_TOOL], call.get(_CALL_ARGUMENTS))
    nested = call.get("tool_call") if type(call) is dict else None
    if type(nested) is dict and type(function := nested.get("function")) is dict:  # as a projected read has it
        return request_of(nested.get("id"), function.get("name"), function.get("arguments"))
    return request_of(dig(call, _CALL_ID), dig(call, _CALL_TOOL), dig(call, _CALL_ARGUMENTS))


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
