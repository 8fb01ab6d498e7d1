"""What each framework puts around a tool's result or arguments."""

from typing import Any

from ..values import as_text, dig, fields_in, items_of, leaves, structured
from .chat import REJECTED
from .definitions import Inside, Wrapper
from .messages.bedrock import result_text
from .messages.langchain import message_in

_MCP_KEYS = {
    *("content", "isError", "is_error", "structuredContent", "structured_content"),
    *("meta", "_meta", "data", "resultType", "result_type"),
}
_BARE = ("result", "response", "output", "value")
_DECIDERS = ("approval", "rejected_by", "denied_by", "declined_by", "rejectedBy", "decided_by", "decision", "source")
_REFUSALS = ("rejected", "denied", "declined", "reject", "deny")


def _tool_message(value: dict[str, Any]) -> Inside | None:
    """LangChain's `ToolMessage`, or LangGraph's `Command`."""
    if "update" in value and value.keys() <= {"graph", "update", "resume", "goto", "lg_name", "lc_direct_tool_output"}:
        return next((Inside(message) for message in reversed(items_of(dig(value, "update.messages")))), None)
    message = value if "tool_call_id" in value and "content" in value else message_in(value)
    if message is None or message.get("role", "tool") != "tool":
        return None
    return Inside(message["content"], message.get("status") == "error")


def _tool_call(value: dict[str, Any]) -> Any:
    return value["args"] if value.get("type") == "tool_call" and isinstance(value.get("args"), dict) else None


def _mcp_result(value: dict[str, Any]) -> Inside | None:
    if value.get("type") == "text" and "text" in value:
        return Inside(value["text"])
    if "jsonrpc" in value and value.keys() & {"result", "error"}:
        return Inside(value.get("error") or value.get("result"), bool(value.get("error")))
    if isinstance(value.get("content"), list) and value.keys() <= _MCP_KEYS:
        inner = value["content"] or value.get("structuredContent") or value.get("structured_content") or []
        return Inside(inner, value.get("isError") is True or value.get("is_error") is True)
    return None


def _traced_output(value: dict[str, Any]) -> Inside | None:
    return Inside(value["output"]) if value.keys() == {"output", "kwargs"} else None


def _traced_input(value: dict[str, Any]) -> Any:
    return (value.get("inputs") or structured(value["input_str"])) if "input_str" in value else None


def _tool_output(value: dict[str, Any]) -> Inside | None:
    return Inside(value["raw_output"], value.get("is_error") is True) if "tool_name" in value else None


def _function_response(value: dict[str, Any]) -> Inside | None:
    is_one = "name" in value and value.keys() <= {"id", "name", "response", "scheduling"}
    return Inside(value["response"]) if is_one else None


def _tool_result(value: dict[str, Any]) -> Inside | None:
    return Inside(result_text(value["content"]), value.get("status") == "error") if "content" in value else None


def _typed_output(value: dict[str, Any]) -> Inside | None:
    is_one = len(value) == 2 and value.get("type") in ("text", "json", "error-text", "error-json")
    return Inside(value["value"], value["type"].startswith("error")) if is_one else None


def _denial(value: dict[str, Any]) -> Inside | None:
    return Inside(REJECTED, failed=True) if value == {"denied": True} else None


def _calling(value: dict[str, Any]) -> Any:
    """The rest of what CrewAI's `_use` is given is the model's thought and the tool's description."""
    calling = value["calling"] if isinstance(value["calling"], dict) else fields_in(as_text(value["calling"]))
    return (calling.get("arguments") or {}) if "tool" in value and isinstance(calling, dict) else None


def _run_input(value: dict[str, Any]) -> Any:
    return value["input"] if value.keys() == {"input", "options"} and isinstance(value["input"], dict) else None


def _bare_or_refused(value: dict[str, Any]) -> Inside | None:
    if len(value) == 1 and (key := next(iter(value))) in _BARE:
        return Inside(value[key])
    who = [leaf for key in _DECIDERS for _, leaf in leaves(value.get(key))]
    if any(one in ("user", "human") for one in who) and any(one in _REFUSALS for one in (*who, value.get("status"))):
        return Inside(REJECTED, failed=True)
    return None


def _python_call(value: dict[str, Any]) -> Any:
    """Decorators record a Python call as `args` and `kwargs`."""
    positional, named = value.get("args") or [], value.get("kwargs", {})
    is_call = value.keys() <= {"args", "kwargs", "sanitize_inputs_outputs"} and value.keys() != {"args"}
    if is_call and isinstance(positional, list) and isinstance(named, dict):
        return {**{str(place): given for place, given in enumerate(positional)}, **named}
    return None


WRAPPERS = [
    Wrapper(
        "LangChain",
        keys=("type", "tool_call_id", "update"),
        result=_tool_message,
        arguments=_tool_call,
        reprs=("content=", "ToolMessage(", "Command("),
    ),
    Wrapper(
        "MCP",
        keys=("content", "type", "jsonrpc"),
        result=_mcp_result,
        reprs=("meta=", "_meta=", "CallToolResult(", "[TextContent(", "TextContent(", "type='text' text="),
    ),
    Wrapper("Traceloop", keys=("kwargs", "input_str"), result=_traced_output, arguments=_traced_input),
    Wrapper("LlamaIndex", keys=("raw_output",), result=_tool_output),
    Wrapper("Google ADK", keys=("response",), result=_function_response),
    Wrapper("Strands", keys=("toolUseId",), result=_tool_result),
    Wrapper("Vercel AI SDK", keys=("value",), result=_typed_output),
    Wrapper("Vercel AI SDK's approvals", keys=("denied",), result=_denial),
    Wrapper("CrewAI", keys=("calling",), arguments=_calling),
    Wrapper("BeeAI", keys=("options",), arguments=_run_input),
    Wrapper("plain", keys=(*_BARE, *_DECIDERS, "args", "kwargs"), result=_bare_or_refused, arguments=_python_call),
]
