"""The task and the answer in a run's input and output, which frameworks fill with their whole state."""

import re
from typing import Any

from ..patterns import regex
from ..values import as_text, beginning_of, structured
from .chat import is_masked
from .messages import content_text, from_provider

TASK_KEYS = ("task", "input", "question", "query", "prompt", "message", "user_msg", "new_message", "text", "messages")
_ANSWER_KEYS = (
    *("answer", "final_answer", "final_output", "output", "response", "result", "reply", "raw", "generation"),
    "messages",
)
_PRINTED_OBJECT = re.compile(r"<[\w.]+ object|[A-Za-z_][\w.]*\((?:\w+=|\))|None$|null$")
_EXCEPTION = regex(r"[\w.]{0,80}(?:Error|Exception)[(:]")
_SETTING_UP = ("create_agent", "workflow.build", "initialize", "server/discover", "tools/list")
_DEEPEST = 6
_CLASS_NAME = re.compile(r"(?:[A-Z][a-z0-9]+)+")
# The tools through which the AI SDK, LiteLLM and others ask for structured output.
OUTPUT_TOOLS = ("json", "json_tool_call", "structured_output", "StructuredOutput", "set_model_response")
# What LangChain gives the model as the result of such a tool.
OUTPUT_RECEIPT = "Returning structured response: "
# How the names of schemas end, even those that begin with what looks like a verb, as `RefundDecision` does.
SCHEMA_NOUNS = ("response", "result", "output", "outcome", "decision", "summary", "confirmation", "answer", "schema")
# What LangChain and LangGraph return, in place of an answer, at the limit on turns.
_OUT_OF_TURNS = ("Agent stopped due to ", "Sorry, need more steps to process this request.")


def is_class_name(tool: str) -> bool:
    """LangChain and Instructor name the tool for structured output after its schema's class."""
    return _CLASS_NAME.fullmatch(tool) is not None


def is_set_up(span_name: str) -> bool:
    """Building an agent or a workflow, or greeting an MCP server, may be a trace of its own."""
    return span_name.removeprefix("MCP send ").partition(" ")[0] in _SETTING_UP


def is_out_of_turns(answer: str) -> bool:
    return answer.startswith(_OUT_OF_TURNS) and len(answer) < 80


def is_exception(output: str) -> bool:
    return _EXCEPTION.match(output) is not None


def is_prose(output: str) -> bool:
    """Text for a person, as opposed to a structure or a Python object's repr."""
    return not output.startswith(("{", "[{", "[[", '["', "[]")) and not _PRINTED_OBJECT.match(output)


def task_in(value: Any) -> str:
    text = as_text(value)
    return "" if is_masked(text) else _text_in(structured(text), (*TASK_KEYS, "input_args"), "user", _DEEPEST) or text


def answer_in(output: str) -> str | None:
    """None if the output holds no answer that can be read. A structure with no known key is itself the answer."""
    value = structured(output)
    if isinstance(value, str):
        return output if is_prose(output) and beginning_of(output) is None else None
    found = _text_in(value, _ANSWER_KEYS, "assistant", _DEEPEST)
    if found is None and not (isinstance(value, dict) and "messages" in value):
        return output if value else ""
    return found


def _text_in(value: Any, keys: tuple[str, ...], role: str, depth: int) -> str | None:
    if isinstance(value, str):
        return value
    if not depth:
        return None
    if isinstance(value, list):
        if len(value) == 2 and value[0] in ("user", "human", "assistant", "ai"):
            return as_text(value[1])
        return _text_in(value[-1], keys, role, depth - 1) if value and not isinstance(value[-1], str) else None
    if not isinstance(value, dict):
        return None
    if value.get("type") in ("human", "ai"):  # LangChain
        message = value["data"] if isinstance(value.get("data"), dict) else value
        mine = (value["type"] == "human") == (role == "user") and not message.get("tool_calls")
        return content_text(message.get("content")) if mine else None
    if "role" in value:
        return next((one.text for one in from_provider(value) if one.role == role and not one.requests), None)
    key = next((key for key in (*keys, "content") if key in value), None)
    return None if key is None else _text_in(value[key], keys, role, depth - 1)
