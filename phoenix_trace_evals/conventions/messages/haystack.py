"""Haystack's requests, which its instrumentor records as Python prints them. Only these have the tools' results."""

from typing import Any

from ...values import as_text, fields_in, items_of, structured
from ..chat import MASKED, ChatMessage, Prompt, request_of, result_of
from .generic import mapping

_MESSAGE = "ChatMessage(_role=<ChatRole."
_REQUEST = '{"messages": ["' + _MESSAGE


def prompt_in(request: Any) -> Prompt | None:
    messages = _listed(request, "messages")
    return Prompt(messages, _read) if messages else None


def tools_in(request: Any) -> list[Any] | None:
    return [fields_in(as_text(tool)) for tool in _listed(request, "tools")] or None


def _listed(request: Any, key: str) -> list[Any]:
    is_haystack = type(request) is str and request.startswith(_REQUEST)
    return items_of(mapping(structured(request)).get(key)) if is_haystack else []


def _read(printed: Any) -> list[ChatMessage]:
    text = as_text(printed)
    role = text.removeprefix(_MESSAGE).partition(":")[0].lower()
    parts = [mapping(part) for part in items_of(mapping(fields_in(text)).get("_content"))]
    if not parts:
        return [ChatMessage(role, MASKED)]
    if role == "tool":
        return list(map(_result, parts))
    calls = [
        request_of(part.get("id"), part["tool_name"], part.get("arguments")) for part in parts if "tool_name" in part
    ]
    return [ChatMessage(role, "\n".join(as_text(part["text"]) for part in parts if "text" in part), tuple(calls))]


def _result(part: dict[str, Any]) -> ChatMessage:
    call = mapping(part.get("origin"))
    return result_of(
        call.get("id"), as_text(part.get("result")), call.get("tool_name"), failed=part.get("error") is True
    )
