"""Mozilla's any-agent, which adds attributes of its own to OpenTelemetry's GenAI conventions."""

from typing import Any

from ...values import dig, items_of
from ..chat import LlmReply, request_of
from ..definitions import Convention, computed
from .generic import kinds, summed

_OUTPUT = "gen_ai.output"


def _output(value: Any) -> str | None:
    """Other instrumentors have attributes under this key, such as `gen_ai.output.messages`."""
    return value if isinstance(value, str) else None


def _reply(value: Any) -> LlmReply | None:
    if not isinstance(value, str):
        return None
    calls = [call for call in items_of(value) if dig(call, "tool.name")]
    requests = tuple(request_of("", dig(call, "tool.name"), dig(call, "tool.args")) for call in calls)
    return LlmReply("" if requests else value, requests)


CONVENTION = Convention(
    "any-agent",
    marks=["gen_ai.tool.args", computed(lambda name: name == "call_llm" or None, "gen_ai.operation.name")],
    kind=kinds("gen_ai.operation.name", {"call_llm": "LLM"}),
    input="gen_ai.tool.args",
    output=computed(_output, _OUTPUT),
    reply=computed(_reply, _OUTPUT),
    cost=computed(summed, "gen_ai.usage.input_cost", "gen_ai.usage.output_cost"),
)
