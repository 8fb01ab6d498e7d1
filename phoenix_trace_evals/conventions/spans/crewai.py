"""OpenInference's instrumentor for CrewAI, which makes no LLM spans. An agent's span has its prompt and its tools."""

from itertools import takewhile
from typing import Any

from openinference.semconv.trace import SpanAttributes as Span

from ...values import as_text, dig, items_of, structured
from ..definitions import Convention, computed
from .openinference import CONVENTION as OPENINFERENCE


def _task(tasks: Any) -> str | None:
    return "\n".join(as_text(dig(task, "description")) for task in items_of(tasks)) or None


def _prompt(output: Any) -> list[Any] | None:
    messages = items_of(dig(structured(output), "messages"))
    return list(takewhile(lambda message: dig(message, "role") != "assistant", messages)) or None


def _tools(listed: Any) -> list[Any] | None:
    """The None stands for the tools for delegating, which are not listed."""
    return None if listed is None else [*items_of(listed), None]


CONVENTION = Convention(
    OPENINFERENCE.name,
    marks=["crew_tasks", "task_key", "agent.backstory"],  # a crew, one of its agents, and an agent that runs alone
    advice=OPENINFERENCE.advice,
    input=computed(_task, "crew_tasks"),
    prompt=computed(_prompt, Span.OUTPUT_VALUE),
    offered=[
        computed(_tools, "agent.tools"),
        computed(lambda given: _tools(dig(structured(given), "agent.tools")), Span.INPUT_VALUE),
    ],
)
