"""OpenLLMetry (Traceloop). Its newer versions record calls to models as OpenTelemetry's GenAI conventions do."""

from typing import Any

from ...values import as_text, dig, fold, items_of, structured
from ..chat import LlmReply, Prompt
from ..definitions import Convention, computed
from ..messages import prompt_in, reply_in
from ..messages.generic import mapping
from .generic import decoded, kinds

_KIND = "traceloop.span.kind"
_KINDS = {"workflow": "CHAIN", "task": "CHAIN", "agent": "AGENT", "tool": "TOOL"}
_REQUESTS = {"chat": "LLM", "completion": "LLM", "embedding": "EMBEDDING", "rerank": "RERANKER"}


def as_messages(numbered: Any, role: str) -> Any:
    """Messages are numbered attributes, in which a list of parts is JSON."""
    if not (listed := items_of(numbered)):
        return numbered
    messages = []
    for raw in listed:
        raw = {"content": raw} if isinstance(raw, str) else raw  # Spring AI lists bare texts
        message = {"role": role, "content": None} | {k: v for k, v in fold(mapping(raw)).items() if v is not None}
        parts = items_of(message["content"]) if message["role"] != "tool" else []
        if parts and all(isinstance(part, dict) and "type" in part for part in parts):
            message["content"] = parts
        messages.append(message)
    return messages


def _prompt(numbered: Any) -> Prompt | None:
    return prompt_in(as_messages(numbered, "user"))


def _reply(numbered: Any) -> LlmReply | None:
    return reply_in(as_messages(numbered, "assistant"))


def _input(value: Any, kind: Any) -> Any:
    """A workflow's task is among the arguments of the function that was decorated."""
    given = mapping(structured(value))
    if kind == "tool" or not given.keys() & {"args", "inputs"}:
        return value
    texts = [one for one in items_of(given.get("args")) if isinstance(one, str)]
    return texts[0] if texts else given.get("inputs") or given.get("kwargs") or None


def _output(value: Any, kind: Any) -> Any:
    given = mapping(structured(value))
    return given["outputs"] if kind != "tool" and given.keys() == {"outputs", "kwargs"} else decoded(value)


def _functions(functions: Any) -> list[Any] | None:
    return [
        {
            "name": as_text(dig(one, "name")),
            "parameters": structured(dig(one, "parameters") or dig(one, "input_schema")),
        }
        for one in items_of(functions)
    ] or None


CONVENTION = Convention(
    "OpenLLMetry",
    marks=[_KIND, "traceloop.workflow.name", "llm.request.type", "gen_ai.prompt", "gen_ai.completion"],
    advice="set TRACELOOP_TRACE_CONTENT=true",
    kind=[kinds("llm.request.type", _REQUESTS), kinds(_KIND, _KINDS)],
    input=computed(_input, "traceloop.entity.input", _KIND),
    output=computed(_output, "traceloop.entity.output", _KIND),
    tool=computed(lambda name, kind: name if kind == "tool" else None, "traceloop.entity.name", _KIND),
    prompt=computed(_prompt, "gen_ai.prompt"),
    offered=computed(_functions, "llm.request.functions"),
    reply=computed(_reply, "gen_ai.completion"),
    finish_reason=["llm.response.finish_reason", "llm.response.stop_reason"],
    tokens="llm.usage.total_tokens",
    session=[f"traceloop.association.properties.{key}" for key in ("session_id", "thread_id", "chat_id")],
    user="traceloop.association.properties.user_id",
)
