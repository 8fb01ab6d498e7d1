"""Google ADK's own spans."""

from typing import Any

from ..definitions import Convention, computed
from ..messages import prompt_in
from .generic import constant, inner

_REQUEST, _RESPONSE = "gcp.vertex.agent.llm_request", "gcp.vertex.agent.llm_response"
_ARGUMENTS, _RESULT = "gcp.vertex.agent.tool_call_args", "gcp.vertex.agent.tool_response"


def _merged(name: Any) -> str | None:
    """Beside the spans of parallel calls it adds one for all of them, which is no call."""
    return "EVENT" if type(name) is str and "(merged" in name else None


def _recorded(value: Any) -> Any:
    """With content capture off, it writes an empty object."""
    return None if value == "{}" else value


def _arguments(arguments: Any, result: Any) -> Any:
    return None if arguments == result == "{}" else arguments


_MERGED = [computed(_merged, key) for key in ("tool.name", "gen_ai.tool.name")]

CONVENTION = Convention(
    "Google ADK",
    marks=[_REQUEST, _RESPONSE, _ARGUMENTS, _RESULT, *_MERGED],
    advice="set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY, and leave "
    "ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS on",
    kind=[*_MERGED, computed(constant("TOOL"), _ARGUMENTS)],
    input=computed(_arguments, _ARGUMENTS, _RESULT),
    output=computed(_recorded, _RESULT),
    prompt=computed(prompt_in, _REQUEST),
    offered=inner(_REQUEST, "config.tools"),
    reply=computed(_recorded, _RESPONSE),
    session="gcp.vertex.agent.session_id",
)
