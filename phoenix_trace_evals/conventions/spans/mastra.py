"""Mastra's exporter. A model's call has the prompt, and the step around it the reply."""

from functools import partial
from typing import Any

from openinference.semconv.trace import SpanAttributes as Span

from ...patterns import regex
from ...values import as_text, items_of, structured
from ..chat import MASKED, ChatMessage, LlmReply, Prompt, Request, result_of
from ..definitions import Convention, computed
from ..messages import prompt_in
from ..messages.generic import call, mapping
from .generic import kinds

_TYPE = "mastra.span.type"
_KINDS = {"model_step": "LLM", "model_chunk": "EVENT"}
# A prompt has these in place of earlier calls and their results.
_CALL, _RESULT = regex(r"\[tool: ([^\]]{1,100})\]"), regex(r"\[tool-result: [^\]]{1,100}\]")


def _reply(output: Any) -> LlmReply | None:
    step = mapping(structured(output))
    requests = tuple(call(mapping(one)) for one in items_of(step.get("toolCalls")))
    return LlmReply(as_text(step["text"]), requests) if "text" in step else None


def _prompt(given: Any) -> Prompt | None:
    prompt = prompt_in(given)
    return prompt and Prompt(prompt.recorded, partial(_read, prompt))


def _read(prompt: Prompt, raw: Any) -> list[ChatMessage]:
    messages = []
    for one in prompt.read(raw):
        if one.role == "assistant" and (tools := _CALL.findall(one.text)):
            requests = tuple(Request("", tool, MASKED) for tool in tools)
            messages.append(ChatMessage(one.role, _CALL.sub("", one.text), requests))
        else:
            messages += [result_of("", MASKED) for _ in _RESULT.findall(one.text) if one.role == "tool"] or [one]
    return messages


CONVENTION = Convention(
    "Mastra",
    marks=_TYPE,
    advice="leave hideInput and hideOutput off, and do not exclude model_step spans",
    kind=kinds(_TYPE, _KINDS),
    paused=computed(lambda output: mapping(structured(output)).get("status") == "suspended" or None, Span.OUTPUT_VALUE),
    prompt=computed(_prompt, Span.INPUT_VALUE),
    reply=computed(_reply, Span.OUTPUT_VALUE),
)
