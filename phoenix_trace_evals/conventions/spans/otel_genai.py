"""OpenTelemetry's GenAI conventions, in attributes and in span events."""

from collections.abc import Iterator
from typing import Any

from ...values import as_text, dig, items_of, structured
from ..chat import LlmReply, Prompt
from ..definitions import SPAN_EVENTS, Convention, computed
from ..messages import is_message, prompt_in, reply_in
from ..messages.generic import mapping
from .generic import kinds, output_in_messages, task_in_messages
from .openllmetry import as_messages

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
_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_PART_KEYS = {"type", "text", "toolUse", "toolResult", "reasoningContent", "image", "document"}


def _embedding(model: Any, operation: Any) -> str | None:
    """AWS's instrumentors name no operation."""
    return "EMBEDDING" if operation is None and "embed" in str(model) else None


def bodies(events: Any, *names: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """The name and attributes of each event that has one of the names. Azure's SDKs put the body in one attribute."""
    for event in items_of(events):
        if (name := dig(event, "name")) in names:
            given = mapping(dig(event, "attributes"))
            yield name, mapping(structured(dig(given, "gen_ai.event.content"))) or given


def detail(events: Any, *keys: str) -> Any:
    found = (dig(dig(event, "attributes"), key) for event in items_of(events) for key in keys)
    return next((value for value in found if value is not None), None)


def _content(value: Any) -> Any:
    """An attribute cannot hold a list of parts, so that is written as JSON. Other JSON is the message's own text."""
    parts = items_of(value)
    return parts if parts and all(isinstance(one, dict) and one.keys() & _PART_KEYS for one in parts) else value


def _input(events: Any) -> Any:
    messages = [
        {**body, "role": _ROLES[name], "content": _content(body.get("content")), "tool_call_id": body.get("id")}
        for name, body in bodies(events, *_ROLES)
        if body.keys() & {"content", "tool_calls"}
    ]
    return detail(events, INPUT) or as_messages(detail(events, "gen_ai.prompt"), "user") or messages or None


def _output(events: Any) -> Any:
    for _, choice in bodies(events, "gen_ai.choice"):
        flat = {key.removeprefix("message."): value for key, value in choice.items() if key.startswith("message.")}
        message = structured(given := choice.get("message", flat))
        if not (is_message(message) or mapping(message).keys() & {"content", "tool_calls"}):
            message = {"content": _content(given)}
        if given not in (None, {}):
            return [{"role": "assistant", **message, "finish_reason": as_text(choice.get("finish_reason"))}]
    return detail(events, OUTPUT) or as_messages(detail(events, "gen_ai.completion"), "assistant")


def _prompt(events: Any) -> Prompt | None:
    return prompt_in(_input(events))


def _reply(events: Any) -> LlmReply | None:
    return reply_in(_output(events))


def _ends_asking_for_approval(output: Any) -> bool | None:
    """As the AI SDK's runs do."""
    parts = [part for message in items_of(output) for part in items_of(mapping(message).get("parts"))]
    return any(mapping(part).get("type") == "tool_approval_request" for part in parts[-1:]) or None


CONVENTION = Convention(
    "OpenTelemetry GenAI",
    marks=[*MARKS, INPUT, OUTPUT],
    advice="set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY and "
    "OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental",
    kind=[kinds(OPERATION, _KINDS), computed(_embedding, "gen_ai.request.model", OPERATION)],
    input=["gen_ai.tool.call.arguments", "gen_ai.retrieval.query.text", computed(task_in_messages, INPUT)],
    output=["gen_ai.tool.call.result", computed(output_in_messages, OUTPUT)],
    paused=computed(_ends_asking_for_approval, OUTPUT),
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
# One event a message, or one with all of a call's details.
IN_EVENTS = Convention(
    CONVENTION.name,
    marks=[*MARKS],
    advice=CONVENTION.advice,
    input=computed(lambda events: task_in_messages(_input(events)), SPAN_EVENTS),
    output=computed(lambda events: output_in_messages(_output(events)), SPAN_EVENTS),
    prompt=computed(_prompt, SPAN_EVENTS),
    system=computed(lambda events: detail(events, "gen_ai.system_instructions"), SPAN_EVENTS),
    offered=computed(lambda events: detail(events, "gen_ai.tool.definitions"), SPAN_EVENTS),
    reply=computed(_reply, SPAN_EVENTS),
)
