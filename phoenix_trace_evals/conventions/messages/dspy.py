"""DSPy's prompts and replies, which are marked-up fields. From version 3.5 they are recorded as Python prints them."""

from typing import Any

from ...patterns import regex
from ...values import as_text, dig, fields_in, from_json, items_of, structured
from ..chat import MASKED, ChatMessage, LlmReply, Prompt, reply_of, request_of, result_of
from ..runs import TASK_KEYS
from .generic import mapping
from .openinference import from_openinference

_REQUEST, _RESPONSE = '{"prompt": "Request(', r'"Response(\n    message=Message('
_SYSTEM = "Your input fields are:"
FIELD_OPENING = "[[ ## "
# The chat adapter's `[[ ## name ## ]]`, or the XML adapter's `<name>`, and then the value.
_CHAT_FIELD = regex(r"(?m)^\[\[ ## (\w{1,80}) ## \]\]\n?")
_XML_FIELD = regex(r"(?m)^<(\w{1,80})>\n|\n</\w{1,80}>$")
_REMINDER = regex(r"\n\n(?:Respond with (?:the corresponding|a JSON object)|Output format \(replace)")
# The fields that ReAct and ChainOfThought add to a program's own.
_LOOP_INPUTS, _THOUGHTS = ("trajectory", "turn_budget", "history", "tools"), ("reasoning", "next_thought")


def prompt_of(messages: list[Any]) -> Prompt | None:
    """From OpenInference's messages."""
    system = dig(messages[0], "message.content")
    return Prompt(messages, _read_recorded) if type(system) is str and system.startswith(_SYSTEM) else None


def prompt_in(request: Any) -> Prompt | None:
    if not (fields := _printed_request(request)):
        return None
    system = [{"role": "system", "parts": [{"text": fields["system"]}]}] if fields.get("system") else []
    return Prompt([*system, *items_of(fields.get("messages"))], _read_printed)


def tools_in(request: Any) -> list[Any] | None:
    return items_of(_printed_request(request).get("tools")) or None


def reply_in(response: Any) -> LlmReply | None:
    if type(response) is not str or not response.startswith(_RESPONSE):
        return None
    try:
        fields = mapping(fields_in(from_json(response)))
    except ValueError:  # it was cut
        return None
    said = _read_printed(fields["message"]) if dig(fields, "message.role") == "assistant" else []
    return reply_of(said, fields.get("finish_reason")) if said else None


def unpacked(message: ChatMessage) -> list[ChatMessage]:
    """A user's fields become the task, after one message for all the others. An agent's lose its thoughts."""
    if message.role not in ("user", "assistant") or not (fields := _fields_in(message.text)):
        return [message]
    if message.role == "assistant":
        return [_reply(fields, message)]
    own = [name for name in fields if name not in _LOOP_INPUTS]
    task = [fields.pop(next((name for name in TASK_KEYS if name in own), own[0]))] if own else []
    others = [f"<{name}>{value}</{name}>" for name, value in fields.items() if value.strip("[]") and own]
    return [ChatMessage("user", text) for text in filter(None, ("\n".join(others), *task))]


def _reply(fields: dict[str, str], message: ChatMessage) -> ChatMessage:
    requests = list(message.requests)
    if "next_tool_name" in fields:
        requests.append(request_of("", fields.pop("next_tool_name"), fields.pop("next_tool_args", None)))
    for call in items_of(dig(structured(fields.pop("tool_calls", None)), "tool_calls")):
        requests.append(request_of(dig(call, "id"), dig(call, "name"), dig(call, "args")))
    text = "\n".join(value for name, value in fields.items() if value and name not in _THOUGHTS)
    return ChatMessage("assistant", text, tuple(requests))


def _fields_in(text: str) -> dict[str, str]:
    """Empty unless the text begins with one."""
    marks = _CHAT_FIELD if text.startswith(FIELD_OPENING) else _XML_FIELD
    if not marks.match(text):
        return {}
    _, *parts = marks.split(_REMINDER.split(text, maxsplit=1)[0])
    fields: dict[str, str] = {}
    for name, value in zip(parts[::2], parts[1::2], strict=True):
        if "trajectory" in fields:  # its steps are marked up as fields too
            fields["trajectory"] += f"\n{value.strip()}"
        elif name:
            fields[name] = value.strip()
    return fields


def _read_recorded(raw: Any) -> list[ChatMessage]:
    return [one for message in from_openinference(raw) for one in unpacked(message)]


def _printed_request(request: Any) -> dict[str, Any]:
    is_one = type(request) is str and request.startswith(_REQUEST)
    return mapping(fields_in(as_text(dig(structured(request), "prompt")))) if is_one else {}


def _read_printed(raw: Any) -> list[ChatMessage]:
    role, parts = as_text(dig(raw, "role")), list(map(mapping, items_of(dig(raw, "parts"))))
    if not parts:
        return [ChatMessage(role, MASKED)]
    if role == "tool":
        return [
            result_of(one.get("id"), _text_of(one.get("content")), one.get("name"), failed=one.get("is_error") is True)
            for one in parts
        ]
    calls = (one for one in parts if one.get("type") == "tool_call")
    requests = tuple(request_of(one.get("id"), one.get("name"), one.get("input")) for one in calls)
    return unpacked(ChatMessage(role, _text_of(parts), requests))


def _text_of(parts: Any) -> str:
    shown = (one for one in map(mapping, items_of(parts)) if one.get("type") != "thinking")
    return "\n".join(as_text(one["text"]) for one in shown if "text" in one)
