"""Strands Agents. It follows OpenTelemetry's GenAI conventions, but a tool's span has its call and result in events."""

from typing import Any

from ...values import dig
from ..definitions import SPAN_EVENTS, Convention, computed
from ..messages import prompt_in
from ..messages.bedrock import result_text
from .otel_genai import INPUT, bodies, detail


def _arguments(tool: Any, events: Any) -> Any:
    for _, body in bodies(events, "gen_ai.tool.message"):
        return body.get("content")
    prompt = prompt_in(detail(events, INPUT))
    return dig(prompt.recorded[0]["parts"][0], "arguments") if prompt and dig(prompt.recorded[0], "parts") else None


def _result(tool: Any, events: Any) -> str | None:
    return next((result_text(body.get("message")) for _, body in bodies(events, "gen_ai.choice")), None)


CONVENTION = Convention(
    "Strands",
    marks=[
        "gen_ai.tool.status",
        "gen_ai.event.start_time",
        computed(lambda system: system == "strands-agents" or None, "gen_ai.system"),
    ],
    advice="keep span events, and remove gen_ai_unredacted_attributes from OTEL_SEMCONV_STABILITY_OPT_IN",
    input=computed(_arguments, "gen_ai.tool.name", SPAN_EVENTS),
    output=computed(_result, "gen_ai.tool.name", SPAN_EVENTS),
    error=computed(lambda status: "" if status == "error" else None, "gen_ai.tool.status"),
    offered="gen_ai.agent.tools",
    schema="gen_ai.tool.json_schema",
)
