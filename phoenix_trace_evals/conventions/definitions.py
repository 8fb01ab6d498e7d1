"""The three kinds of convention, and those that installed packages add, as `docs/conventions.md` shows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from types import ModuleType
from typing import Any, Literal, NamedTuple, TypeVar

from .. import plugins
from .chat import ChatMessage, Request, Thought

ENTRY_POINTS = "phoenix_trace_evals.conventions"

# What a span has besides its attributes, by keys that no attribute has.
SPAN_NAME, SPAN_KIND, SPAN_EVENTS = "@name", "@kind", "@events"


class Computed(NamedTuple):
    function: Callable[..., Any]
    keys: tuple[str, ...]
    only_with_others: bool = False  # without the other attributes, it gives the first as it is


def computed(function: Callable[..., Any], *keys: str) -> Computed:
    """A field that `function` works out from these attributes, on spans that have the first. None is no value."""
    return Computed(function, keys)


Source = str | Computed
Sources = Source | Sequence[Source]
Finish = Literal["", "cut", "filtered", "error"]
Part = str | Thought | Request | ChatMessage
# It may also give the part again, in another known format. None says that it cannot be read.
PartReader = Callable[[dict[str, Any]], Part | list[Part] | dict[str, Any] | None]


@dataclass(frozen=True, eq=False)
class Convention:
    """Where an instrumentor records each thing on a span. Of a list of sources, the first that has a value counts."""

    name: str
    marks: Sources  # it applies to the spans that have any of these; with none, to every span
    advice: str = ""  # how to make it record messages
    kind: Sources = ()  # one of OpenInference's span kinds
    input: Sources = ()  # an agent's task, a tool's arguments or a retriever's query
    output: Sources = ()  # an agent's answer or a tool's result
    error: Sources = ()  # of a span that failed, even if its status is not ERROR
    succeeded: Sources = ()  # of a span that did its job, although its status is ERROR
    paused: Sources = ()  # of a run's root or last span, if it stopped for a person to approve a call
    tool: Sources = ()  # the span's name serves if there is none
    call_id: Sources = ()
    schema: Sources = ()  # the tool's JSON schema
    model: Sources = ()
    prompt: Sources = ()  # a `Prompt`, or messages or a request in any known format
    system: Sources = ()  # a system prompt that is not among the messages
    offered: Sources = ()  # the definitions of the tools on offer
    forced_tool: Sources = ()  # the request's `tool_choice`
    reply: Sources = ()  # a `Reply`, or text or a response in any known format
    finish_reason: Sources = ()
    prompt_tokens: Sources = ()  # cached ones included
    cached_tokens: Sources = ()
    cache_write_tokens: Sources = ()
    completion_tokens: Sources = ()
    tokens: Sources = ()
    cost: Sources = ()  # in dollars
    documents: Sources = ()
    session: Sources = ()
    user: Sources = ()
    node: Sources = ()  # the name of the graph's node that the span is in
    node_id: Sources = ()
    node_visit: Sources = ()  # differs between two visits to one node

    def sources(self, name: str) -> list[Source]:
        given: Sources = getattr(self, name)
        return [given] if isinstance(given, str | Computed) else list(given)


@dataclass(frozen=True, eq=False)
class MessageFormat:
    """How a provider or a framework spells chat messages."""

    name: str
    parts: Mapping[str, PartReader] = field(default_factory=dict)  # by a part's `type`, in which `*` matches anything
    untyped_parts: Mapping[str, PartReader] = field(default_factory=dict)  # by the key that such a part has
    # Rewrites a message that has no `role` as {"role": ..., "content": ...}. None if it is not of this format.
    message: Callable[[dict[str, Any]], dict[str, Any] | None] | None = None
    finish_reasons: Mapping[str, Finish] = field(default_factory=dict)  # in lower case, with underscores


class Inside(NamedTuple):
    value: Any
    failed: bool = False  # the wrapper says that the call failed


@dataclass(frozen=True, eq=False)
class Wrapper:
    """What a framework puts around a tool's result or arguments. The functions give None for anything else."""

    name: str
    keys: tuple[str, ...]  # they are tried on the dicts that have any of these
    result: Callable[[dict[str, Any]], tuple[Any, bool] | None] | None = None  # as `Inside`
    arguments: Callable[[dict[str, Any]], Any] | None = None
    reprs: tuple[str, ...] = ()  # how the wrapper begins when Python prints it


_Kind = TypeVar("_Kind", Convention, MessageFormat, Wrapper)


def installed(kind: type[_Kind]) -> list[_Kind]:
    return [found for found in _exported() if isinstance(found, kind)]


@cache
def _exported() -> list[object]:
    return [value for _, values in plugins.load(ENTRY_POINTS, _conventions_in) for value in values]


def _conventions_in(target: object) -> list[object]:
    """An entry point names a convention, or a module of them."""
    values = vars(target).values() if isinstance(target, ModuleType) else [target]
    if not (own := [value for value in values if isinstance(value, Convention | MessageFormat | Wrapper)]):
        raise TypeError("it has no Convention, MessageFormat or Wrapper")
    return list(own)
