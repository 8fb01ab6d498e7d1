"""What is tried on every span when no convention has a value, and the functions that conventions share."""

from collections.abc import Callable, Mapping
from typing import Any

import jiter

from ...values import as_text, dig, items_of, structured
from ..definitions import Computed, Convention, computed
from ..messages import prompt_in, reply_in

_SIGNS_OF_A_MODEL = ("request.model", "input.messages", "output.messages")


def decoded(value: Any) -> Any:
    """For instrumentors that write every value as JSON, plain text included."""
    if isinstance(value, str) and value.startswith(('"', "null")):
        try:
            return jiter.from_json(value.encode(errors="replace"))
        except ValueError:
            return value
    return value


def inner(key: str, *paths: str) -> Computed:
    """A value inside an attribute that holds JSON."""

    def find(value: Any) -> Any:
        parsed = structured(value)
        return next((found for path in paths if (found := dig(parsed, path)) is not None), None)

    return computed(find, key)


def kinds(key: str, table: Mapping[str, str]) -> Computed:
    return computed(lambda value: table.get(as_text(decoded(value)).lower()), key)


def constant(value: str) -> Callable[[Any], str]:
    return lambda _: value


def summed(*amounts: Any) -> float | None:
    try:
        return sum(float(amount) for amount in amounts if amount is not None)
    except (TypeError, ValueError):
        return None


def first_item(value: Any) -> Any:
    """Of a list, which may be written as JSON. Anything else is its own first item."""
    return value if isinstance(value, str) and not value.startswith("[") else next(iter(items_of(value)), None)


def tool_in_name(span_name: str) -> str:
    """For a tool's span that has no attribute with its name. The last two endings are DSPy's."""
    return (
        span_name.removeprefix("execute_tool ").removesuffix(".tool").removesuffix(".__call__").removesuffix(".acall")
    )


def is_request(span_name: str) -> bool:
    """OpenTelemetry names the span of an HTTP request or a database's query after its method: `GET`, `SELECT users`."""
    method = span_name.partition(" ")[0]
    return method.isalpha() and method.isupper()


def task_in_messages(messages: Any) -> str | None:
    """What the user last said, for a span that records messages and is no call to a model."""
    prompt = prompt_in(messages)
    said = (message for raw in reversed(prompt.recorded) for message in prompt.read(raw)) if prompt else ()
    return next((message.text for message in said if message.role == "user"), None)


def output_in_messages(messages: Any) -> str | None:
    """An agent's last words, or a tool's result."""
    prompt = prompt_in(messages)
    last = prompt.read(prompt.recorded[-1])[-1:] if prompt else []
    return next((one.text for one in last if one.role in ("assistant", "tool") and not one.requests), None)


def reply_or_data(output: Any) -> Any:
    """Where the model's text is recorded bare, JSON of no known shape is the model's structured answer."""
    value = decoded(output)
    return None if value is None else reply_in(value) or reply_in({"role": "assistant", "content": as_text(value)})


def _model_call(sign: Any, operation: Any) -> str | None:
    """A span of an operation that we do not know may have these attributes too."""
    return "LLM" if operation is None else None


CONVENTION = Convention(
    "plain attributes",
    marks=[],
    kind=[
        computed(constant("TOOL"), "gen_ai.tool.name"),
        computed(constant("LLM"), "llm.output_messages"),
        *(computed(_model_call, f"gen_ai.{key}", "gen_ai.operation.name") for key in _SIGNS_OF_A_MODEL),
    ],
    error="error.type",
    session="session.id",
    user="user.id",
)
