"""OpenInference, which is Phoenix's own convention."""

import re
from typing import Any

from openinference.semconv.trace import SpanAttributes as Span
from openinference.semconv.trace import ToolCallAttributes

from ...values import as_text, canonical, dig, items_of, structured, without_nulls
from ..chat import MASKED, NOT_A_CALL, LlmReply, Prompt, is_masked, merged, reply_of, result_of
from ..definitions import SPAN_KIND, SPAN_NAME, Computed, Convention, computed
from ..messages import anthropic, dspy, haystack, openai, prompt_in, reply_in
from ..messages.openinference import from_openinference
from .generic import first_item, inner, summed

_HOSTED_CALL = re.compile(f'"type": ?"(?:{"|".join((*openai.HOSTED, *anthropic.HOSTED))})"')
# The instrumentors of Anthropic and Bedrock keep one result a message, and not whether it is an error.
_RESULT_PART = re.compile('"tool(?:_r|R)esult"')
_RESPONSE = ("gen_ai.response.id", "gen_ai.response.model")


def _kind(declared: Any) -> str | None:
    kind = as_text(declared).upper()
    return kind if kind not in ("", "UNKNOWN") else None


def _output(value: Any, response_id: Any, model: Any) -> Any:
    """Phoenix makes up an output of these two for a `gen_ai` span."""
    if response_id is None and model is None:
        return value
    return None if isinstance(parsed := structured(value), dict) and parsed.keys() <= {"id", "model"} else value


def _handed_off(agent: Any, name: Any) -> bool | None:
    """When a model asks for two hand-offs at once, OpenAI Agents puts an error on the one that took place."""
    return as_text(name).startswith("handoff to ") or None


def _awaits_a_person(name: Any, output: Any) -> bool | None:
    """LangChain's middleware pauses by raising, and its span's status is OK all the same."""
    return (name == "HumanInTheLoopMiddleware.after_model" and output is None) or None


def _prompt(messages: Any, request: Any) -> Prompt | None:
    if type(request) is str and _RESULT_PART.search(request) and (whole := prompt_in(request)):
        return whole
    if listed := items_of(messages):
        return haystack.prompt_in(request) or dspy.prompt_of(listed) or Prompt(listed, from_openinference)
    return prompt_in(MASKED) if is_masked(messages) else None


def _reply(messages: Any, response: Any) -> LlmReply | None:
    """The messages leave out refusals, and how the provider's own tools fared. The raw response has both."""
    if not (listed := items_of(messages)):
        return None
    pieces = []
    for raw in listed:
        pieces += from_openinference(raw)
    message = merged(pieces)
    if type(response) is str and response.startswith(("{", "[")):
        is_partial = not (message.text or message.requests) or ('"type"' in response and _HOSTED_CALL.search(response))
        if is_partial and (whole := reply_in(response)):
            return whole
    for request in message.requests:
        if request.tool in openai.HOSTED:
            ran = [result_of(one.id, "completed") for one in message.requests if one.tool in openai.HOSTED]
            return reply_of([message, *ran])
    return LlmReply(message.text, message.requests)


def _tools_in(request: Any) -> list[Any] | None:
    return haystack.tools_in(request) or dspy.tools_in(request)


def _choice(choices: Any) -> LlmReply | None:
    text = dig(first_item(choices), "completion.text")
    return None if text is None else LlmReply(as_text(text))


def _response(output: Any, name: Any, tokens: Any, *response: Any) -> Any:
    """LlamaIndex gives kind LLM to the private method that only prepares the request."""
    is_preparing = tokens is None and "._" in as_text(name) and as_text(output).startswith('{"messages"')
    return NOT_A_CALL if is_preparing else dspy.reply_in(output) or _output(output, *response)


def _arguments(parameters: Any) -> str | None:
    """`tool.parameters` is the tool's schema for some instrumentors, and the call's arguments for others."""
    value = structured(parameters)
    if not isinstance(value, dict):
        return None
    value = without_nulls(value)
    is_schema = "properties" in value or any(isinstance(inner, dict) and "type" in inner for inner in value.values())
    return None if is_schema else canonical(value)


def _event(path: Any, name: Any, run: Any) -> str | None:
    return "EVENT" if run and as_text(path).endswith(f".{as_text(name)}") else None


CONVENTION = Convention(
    "OpenInference",
    marks=[],
    advice="unset OPENINFERENCE_HIDE_INPUTS, OPENINFERENCE_HIDE_OUTPUTS and the like",
    kind=[computed(_kind, SPAN_KIND), computed(_kind, Span.OPENINFERENCE_SPAN_KIND)],
    input=[Span.INPUT_VALUE, computed(_arguments, Span.TOOL_PARAMETERS)],
    output=Computed(_output, (Span.OUTPUT_VALUE, *_RESPONSE), only_with_others=True),
    succeeded=computed(_handed_off, Span.OUTPUT_VALUE, SPAN_NAME),
    paused=computed(_awaits_a_person, SPAN_NAME, Span.OUTPUT_VALUE),
    tool=Span.TOOL_NAME,
    call_id=[Span.TOOL_ID, ToolCallAttributes.TOOL_CALL_ID],
    schema=Span.TOOL_PARAMETERS,
    model=Span.LLM_MODEL_NAME,
    prompt=[
        computed(_prompt, Span.LLM_INPUT_MESSAGES, Span.INPUT_VALUE),
        computed(dspy.prompt_in, Span.INPUT_VALUE),
        computed(lambda prompts: dig(first_item(prompts), "prompt.text"), Span.LLM_PROMPTS),
    ],
    offered=[Span.LLM_TOOLS, computed(_tools_in, Span.INPUT_VALUE)],
    forced_tool=inner(Span.LLM_INVOCATION_PARAMETERS, "tool_choice", "function_call"),
    reply=[
        computed(_reply, Span.LLM_OUTPUT_MESSAGES, Span.OUTPUT_VALUE),
        computed(_choice, "llm.choices"),
        computed(_response, Span.OUTPUT_VALUE, SPAN_NAME, Span.LLM_TOKEN_COUNT_PROMPT, *_RESPONSE),
    ],
    finish_reason=Span.LLM_FINISH_REASON,
    prompt_tokens=Span.LLM_TOKEN_COUNT_PROMPT,
    cached_tokens=Span.LLM_TOKEN_COUNT_PROMPT_DETAILS_CACHE_READ,
    cache_write_tokens=Span.LLM_TOKEN_COUNT_PROMPT_DETAILS_CACHE_WRITE,
    completion_tokens=Span.LLM_TOKEN_COUNT_COMPLETION,
    tokens=Span.LLM_TOKEN_COUNT_TOTAL,
    cost=[
        Span.LLM_COST_TOTAL,
        computed(summed, Span.LLM_COST_PROMPT, Span.LLM_COST_COMPLETION),
        Span.LLM_COST_COMPLETION,
    ],
    documents=Span.RETRIEVAL_DOCUMENTS,
    session=Span.SESSION_ID,
    user=Span.USER_ID,
    # LangGraph puts its metadata on a node's span and on every span under it.
    node=["metadata.langgraph_node", Span.GRAPH_NODE_NAME, Span.GRAPH_NODE_ID],
    node_id=Span.GRAPH_NODE_ID,
    node_visit=["metadata.langgraph_checkpoint_ns", "metadata.langgraph_step"],
)
# With BeeAI, each event within a call, such as a token or an error, is a span of the call's kind.
_EVENT = computed(_event, "metadata.path", SPAN_NAME, "metadata.trace.run_id")
BEEAI = Convention(CONVENTION.name, marks=_EVENT, advice=CONVENTION.advice, kind=_EVENT)
