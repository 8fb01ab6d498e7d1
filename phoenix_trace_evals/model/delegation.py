"""Calls that pass a job to another agent, whose own calls the trace shows. What came of the job is told by those."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence

from ..conventions.results import unwrap_result
from ..language.tool_names import ToolNames
from ..values import as_text, leaves
from .prompts import Prompts
from .records import LlmCall, ToolCall, Trace, is_nested, position_of

MOST_CALLS_BETWEEN = 20  # to a model, between the one that asks for a tool and the one that sees its result


def agents_as_tools(
    trace: Trace, tool_above: Sequence[int], output_of: Callable[[int], str], prompts: Prompts, names: ToolNames
) -> Iterator[tuple[int, bool]]:
    """The tool spans in which a model had tools of its own, and whose output has its last word, or is only that."""
    last_words: dict[int, str] = {}
    with_tools = set()
    inner: list[LlmCall | ToolCall] = [*trace.llm_calls, *trace.tool_calls]
    for one in sorted(filter(is_nested, inner), key=position_of):
        outer = tool_above[one.position]
        if isinstance(one, LlmCall):
            last_words[outer] = one.text
        elif names[one.tool].role == "answer":
            last_words[outer] = output_of(one.position)
        if isinstance(one, ToolCall) or one.requests or prompts.offered(one.position):
            with_tools.add(outer)
    for position in (with_tools & last_words.keys()) - {-1}:
        output, report = unwrap_result(output_of(position)), last_words[position].strip()
        texts = [output.text, *(as_text(leaf) for _, leaf in leaves(output.value))]
        if report and any(report in text for text in texts):
            yield position, output.text.strip() == report


def is_taken_over(call: ToolCall, llms: list[LlmCall], prompts: Prompts) -> bool:
    """Another agent speaks soon after a hand-off. One that is a tool with no span has its reply in the result."""
    after = bisect_right(llms, call.position, key=position_of)
    if call.role == "handoff":
        others = llms[after : after + 2]  # the first agent may have a last word
    else:
        between = llms[after : min(after + MOST_CALLS_BETWEEN, len(llms) - 1)]
        others = [
            llm for llm in between if " " in llm.text and llm.text in call.result and prompts.offered(llm.position)
        ]
    return any(not llm.nested and prompts.is_another_agents(llm, call.asked_at) for llm in others)
