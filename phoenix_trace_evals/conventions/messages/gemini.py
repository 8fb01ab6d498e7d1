"""Gemini's contents. Its REST API spells keys in camel case, and its Python SDK dumps every unused key as null.

Calls often have no id, so only order tells which of two calls to one tool a result answers.
"""

from typing import Any

from ...values import as_text
from ..chat import Thought, request_of, result_of
from ..definitions import MessageFormat, Part, PartReader
from .generic import attachment, call, first, mapping, result

_FILTERS = ("safety", "recitation", "blocklist", "prohibited_content", "spii", "language", "model_armor")
_BAD_CALLS = ("malformed_function_call", "unexpected_tool_call", "too_many_tool_calls", "malformed_response")


def _call(part: dict[str, Any]) -> Part:
    return call(mapping(first(part, "function_call", "functionCall")))


def _response(part: dict[str, Any]) -> Part:
    return result(mapping(first(part, "function_response", "functionResponse")))


def _code(part: dict[str, Any]) -> Part:
    return request_of("", "code_execution", first(part, "executable_code", "executableCode"))


def _code_result(part: dict[str, Any]) -> Part:
    ran = mapping(first(part, "code_execution_result", "codeExecutionResult"))
    return result_of("", as_text(ran.get("output")), "code_execution", failed="OK" not in str(ran.get("outcome", "OK")))


def _text(part: dict[str, Any]) -> Part:
    return (Thought if part.get("thought") is True else str)(as_text(part.get("text")))


_PARTS: dict[tuple[str, ...], PartReader] = {
    ("function_call", "functionCall"): _call,
    ("function_response", "functionResponse"): _response,
    ("executable_code", "executableCode"): _code,
    ("code_execution_result", "codeExecutionResult"): _code_result,
    ("inline_data", "inlineData", "file_data", "fileData"): attachment,
    ("thought", "thought_signature", "thoughtSignature"): _text,
}

FORMAT = MessageFormat(
    "Gemini",
    untyped_parts={key: read for keys, read in _PARTS.items() for key in keys},
    finish_reasons={
        **dict.fromkeys((*_FILTERS, "image_safety", "image_prohibited_content", "image_recitation"), "filtered"),
        **dict.fromkeys((*_BAD_CALLS, "missing_thought_signature"), "error"),
    },
)
