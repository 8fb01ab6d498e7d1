"""OpenTelemetry's GenAI conventions, in attributes."""

from typing import Any

from ..definitions import Convention, computed
from ..messages import prompt_in
from .generic import kinds, output_in_messages, task_in_messages

OPERATION = "gen_ai.operation.name"
MARKS = [OPERATION, "gen_ai.system", "gen_ai.provider.name", "gen_ai.request.model", "gen_ai.tool.name"]
INPUT, OUTPUT = "gen_ai.input.messages", "gen_ai.output.messages"

_KINDS = {
    **dict.fromkeys(("chat", "text_completion", "generate_content", "chat.completions"), "LLM"),
    "invoke_agent": "AGENT",
    "create_agent": "UNKNOWN",  # it only sets one up, though Phoenix calls it an agent's span
    "execute_tool": "TOOL",
    "invoke_workflow": "CHAIN",
    "embeddings": "EMBEDDING",
    "retrieval": "RETRIEVER",
}


def _embedding(model: Any, operation: Any) -> str | None:
    """AWS's instrumentors name no operation."""
    return "EMBEDDING" if operation is None and "embed" in str(model) else None


CONVENTION = Convention(
    "OpenTelemetry GenAI",
    marks=[*MARKS, INPUT, OUTPUT],
    advice="set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY and "
    "OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental",
    kind=[kinds(OPERATION, _KINDS), computed(_embedding, "gen_ai.request.model", OPERATION)],
    input=["gen_ai.tool.call.arguments", "gen_ai.retrieval.query.text", computed(task_in_messages, INPUT)],
    output=["gen_ai.tool.call.result", computed(output_in_messages, OUTPUT)],
    tool="gen_ai.tool.name",
    call_id="gen_ai.tool.call.id",
    model=["gen_ai.response.model", "gen_ai.request.model"],
    prompt=computed(prompt_in, INPUT),
    system="gen_ai.system_instructions",
    offered="gen_ai.tool.definitions",
    reply=OUTPUT,
    finish_reason="gen_ai.response.finish_reasons",
    prompt_tokens=["gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"],
    cached_tokens=["gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens"],
    cache_write_tokens=["gen_ai.usage.cache_creation.input_tokens", "gen_ai.usage.cache_creation_input_tokens"],
    completion_tokens=["gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"],
    documents="gen_ai.retrieval.documents",
    session="gen_ai.conversation.id",
)
