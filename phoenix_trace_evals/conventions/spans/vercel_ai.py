"""The Vercel AI SDK's own `ai.*` spans."""

from typing import Any

from ...values import as_text, items_of
from ..chat import LlmReply
from ..definitions import Convention, computed
from ..messages import prompt_in
from ..messages.generic import call
from .generic import decoded, task_in_messages

_OPERATION = "ai.operationId"
_KINDS = {
    **dict.fromkeys(("doGenerate", "doStream"), "LLM"),
    **dict.fromkeys(("generateText", "streamText", "generateObject", "streamObject", "stream"), "AGENT"),
    **dict.fromkeys(("embed", "embedMany", "rerank"), "CHAIN"),
    "toolCall": "TOOL",
    "doEmbed": "EMBEDDING",
    "doRerank": "RERANKER",
}
# Before version 4, `ai.response` was `ai.result`.
_TEXTS = ("ai.response.text", "ai.response.object", "ai.result.text", "ai.result.object")
_CALLS = ("ai.response.toolCalls", "ai.result.toolCalls")


def _reply(operation: Any, calls: Any, older_calls: Any, *texts: Any) -> LlmReply | None:
    requests = tuple(call(one) for one in items_of(calls or older_calls) if isinstance(one, dict))
    text = next((as_text(text) for text in texts if text is not None), None)
    return None if text is None and not requests else LlmReply(text or "", requests)


CONVENTION = Convention(
    "Vercel AI SDK",
    marks=_OPERATION,
    advice="leave recordInputs and recordOutputs on in its telemetry settings",
    kind=computed(lambda operation: _KINDS.get(as_text(operation).rpartition(".")[2]), _OPERATION),
    input=["ai.toolCall.args", "ai.toolCall.input", computed(task_in_messages, "ai.prompt")],
    output=[
        computed(decoded, "ai.toolCall.result"),
        computed(decoded, "ai.toolCall.output"),
        # A run that stops at a tool call has no text, which is not an empty answer.
        *(computed(lambda text, calls: None if calls and not text else text, key, _CALLS[0]) for key in _TEXTS),
    ],
    tool="ai.toolCall.name",
    call_id="ai.toolCall.id",
    model=["ai.response.model", "ai.model.id"],
    prompt=computed(prompt_in, "ai.prompt.messages"),
    offered="ai.prompt.tools",
    forced_tool="ai.prompt.toolChoice",
    reply=computed(_reply, _OPERATION, *_CALLS, *_TEXTS),
    finish_reason=["ai.response.finishReason", "ai.finishReason"],
    prompt_tokens=["ai.usage.inputTokens", "ai.usage.promptTokens"],
    cached_tokens=["ai.usage.inputTokenDetails.cacheReadTokens", "ai.usage.cachedInputTokens"],
    cache_write_tokens="ai.usage.inputTokenDetails.cacheWriteTokens",
    completion_tokens=["ai.usage.outputTokens", "ai.usage.completionTokens"],
    session=["ai.telemetry.metadata.sessionId", "ai.settings.context.sessionId"],
    user=["ai.telemetry.metadata.userId", "ai.settings.context.userId"],
)
