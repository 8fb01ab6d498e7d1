"""OpenAI's chat messages, and the items of its Responses API."""

from typing import Any

from ...values import as_text
from ..chat import request_of, result_of
from ..definitions import MessageFormat, Part
from .generic import attachment, call, content_text, first, mapping, nothing, result, text

# The tools that OpenAI runs itself. One item holds both the call and how it went. What a search found is there only if
# the request asked to include it.
HOSTED = ("web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call", "mcp_call")
# Its own tools that the agent runs. Their results are items whose type ends in `_output`.
_BUILT_IN = ("computer_call", "local_shell_call", "shell_call", "apply_patch_call", "tool_search_call")


def _built_in(item: dict[str, Any]) -> Part:
    tool = item.get("name") or item["type"].removesuffix("_call")
    arguments = first(item, "arguments", "action", "operation")
    if arguments is None:
        arguments = {key: item[key] for key in ("queries", "code", "revised_prompt") if item.get(key)} or None
    return request_of(first(item, "call_id", "id"), tool, arguments)


def _hosted(item: dict[str, Any]) -> list[Part]:
    error, status = item.get("error"), as_text(item.get("status"))
    said = first(mapping(error), "content", "message") or error or first(item, "output", "results", "outputs")
    output = content_text(said) or status or "completed"
    return [_built_in(item), result_of(item.get("id"), output, failed=bool(error) or status == "failed")]


def _output(item: dict[str, Any]) -> Part:
    message = result(item)
    message.is_error |= item.get("status") == "failed"
    return message


FORMAT = MessageFormat(
    "OpenAI",
    parts={
        "refusal": text,
        **dict.fromkeys(("function_call", "custom_tool_call"), call),
        **dict.fromkeys(HOSTED, _hosted),
        **dict.fromkeys(_BUILT_IN, _built_in),
        **dict.fromkeys(("*_call_output", "tool_search_output"), _output),
        **dict.fromkeys(("mcp_list_tools", "mcp_approval_response", "item_reference", "compaction"), nothing),
        **dict.fromkeys(("mcp_approval_request", "input_file", "input_audio", "output_audio"), attachment),
    },
    finish_reasons={"max_output_tokens": "cut", "incomplete": "cut", "failed": "error"},
)
