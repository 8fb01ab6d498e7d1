"""The Vercel AI SDK's model messages and UI messages."""

from typing import Any

from ...values import as_text
from ..chat import REJECTED, ChatMessage, request_of, result_of
from ..definitions import MessageFormat, Part
from .generic import call, content_text, first, mapping, nothing, result

_OUTPUTS = ("text", "json", "content", "error-text", "error-json")


def _result(part: dict[str, Any]) -> ChatMessage:
    message, output = result(part), mapping(part.get("output"))
    if output.get("type") == "execution-denied":
        message.text, message.is_error = REJECTED, True
    elif output.get("type") in _OUTPUTS and "value" in output:
        message.text, message.is_error = content_text(output["value"]), output["type"].startswith("error")
    return message


def _error(part: dict[str, Any]) -> ChatMessage:
    return result_of(part.get("toolCallId"), as_text(part.get("error")), part.get("toolName"), failed=True)


def _decision(part: dict[str, Any]) -> ChatMessage:
    """In `gen_ai` messages, a call that a person turned down has no other result.

    A decision does not name its call, so an approval takes its place in the order too.
    """
    return result_of("", "approved") if part.get("approved") else result_of("", REJECTED, failed=True)


def _ui_tool(part: dict[str, Any]) -> list[Part]:
    """One part holds the call and, once it is there, the result."""
    call_id, state = part.get("toolCallId"), part.get("state")
    tool = part.get("toolName") or str(part.get("type")).removeprefix("tool-")
    request = request_of(call_id, tool, first(part, "input", "rawInput", "args"))
    if state in ("output-error", "output-denied"):
        error = REJECTED if state == "output-denied" else as_text(part.get("errorText"))
        return [request, result_of(call_id, error, failed=True)]
    if "output" in part or "result" in part or state == "output-available":
        return [request, result_of(call_id, content_text(first(part, "output", "result")))]
    return [request]


FORMAT = MessageFormat(
    "Vercel AI SDK",
    parts={
        "tool-call": call,
        "tool-result": _result,
        "tool-error": _error,
        "tool-invocation": lambda part: _ui_tool(mapping(part.get("toolInvocation"))),  # before version 5
        **dict.fromkeys(("tool-approval-request", "tool-approval-response", "tool_approval_request"), nothing),
        "tool_approval_response": _decision,
        **dict.fromkeys(("dynamic-tool", "tool-*"), _ui_tool),
        **dict.fromkeys(("step-start", "source", "source-url", "source-document", "data-*"), nothing),
        **dict.fromkeys(("redacted-reasoning", "reasoning-file"), nothing),
    },
)
