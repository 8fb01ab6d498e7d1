"""What each LLM call was given. Histories repeat on every span, so only the part that is asked for is parsed."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np

from ..conventions.chat import ChatMessage, Prompt, is_masked
from ..conventions.messages import content_text, from_provider, prompt_in
from ..conventions.messages.react import tools_listed_in
from ..conventions.messages.tools import forced_name, schema_in, schemas_in
from ..spans import names
from ..values import as_text, json_bytes, structured
from .records import LlmCall, ToolCall, position_of
from .tree import SpanTree

_NO_PROMPT = Prompt((), from_provider)
_OPENING = 40  # letters
_Value = TypeVar("_Value")

Offer = dict[str, str | None]  # tools, each with its JSON schema as text if it has one


class _Repeated(Generic[_Value]):
    """Reads what span after span records again. Comparing with the last is quicker than hashing."""

    def __init__(self, read: Callable[[Any], _Value]) -> None:
        self._read = read
        self._known: dict[bytes, _Value] = {}
        self._last: dict[str, tuple[Any, _Value]] = {}

    def read(self, recorded: Any, name: str = "") -> _Value:
        try:
            last, value = self._last[name]
            if last == recorded:
                return value
        except (KeyError, ValueError):  # it is the first, or holds NumPy arrays
            pass
        if (key := json_bytes(recorded)) not in self._known:
            self._known[key] = self._read(recorded)
        self._last[name] = recorded, self._known[key]
        return self._known[key]


class Prompts:
    def __init__(self, tree: SpanTree) -> None:
        self._tree = tree
        self._rows: list[int] = tree.rows.tolist()
        self._prompts = tree.fields.read("prompt", prompt_in)
        self._system = tree.fields["system"]
        self._offered = tree.fields["offered"]
        self._offers: dict[int, Offer] = {-1: {}}  # by the span that lists the tools
        self._tool_lists = _Repeated(lambda recorded: {} if recorded is None else dict(schemas_in(recorded)))
        self._schemas = _Repeated(lambda recorded: None if recorded is None else schema_in(as_text(recorded)))
        # Every trace's first prompt is read, and taking them together is quicker. Each is let go once it is used.
        llms = np.flatnonzero(tree.of_kind("LLM"))
        firsts = llms[np.unique(tree.trace[llms], return_index=True)[1]]
        self._firsts = dict(zip(firsts.tolist(), self._prompts.take(tree.rows[firsts]), strict=True))

    def whole(self, position: int) -> list[ChatMessage]:
        recorded, read = self._prompt(position)
        messages = [message for raw in recorded for message in read(raw)]
        if messages and messages[0].role != "system" and (given := self._system_text(position)):
            messages.insert(0, ChatMessage("system", given))
        return messages

    def of_agents(self, spans: range) -> list[list[ChatMessage]]:
        """What each agent among these spans was first given. Empty unless all show that, with their instructions."""
        prompts = [self.whole(position) for position in spans if self._tree.kind[position] == "AGENT"]
        are_whole = all(prompt and prompt[0].role == "system" for prompt in prompts)
        return prompts if are_whole and not any(is_masked(one.text) for prompt in prompts for one in prompt) else []

    def is_another_agents(self, llm: LlmCall, other: int) -> bool:
        """It and the call at `other` are two agents'. One agent keeps its tools, and the opening of its prompt."""
        mine, theirs = self.offered(llm.position), self.offered(other)
        if mine and mine.keys() == theirs.keys():
            return False
        own, others = self.instructions(llm.position), self.instructions(other)
        if mine or theirs:
            return own != others or not own
        return bool(own) and opening_of(own) != opening_of(others)  # a log gives them only once

    def instructions(self, position: int) -> str:
        recorded, read = self._prompt(position)
        own = (message.text for raw in recorded[:1] for message in read(raw) if message.role == "system")
        return next(own, "") or self._system_text(position)

    def shows_a_reply(self, position: int) -> bool:
        recorded, read = self._prompt(position)
        return any(message.role == "assistant" for raw in reversed(recorded) for message in read(raw))

    def since_last_reply(self, position: int) -> list[ChatMessage]:
        found: list[ChatMessage] = []
        recorded, read = self._prompt(position)
        for raw in reversed(recorded):
            for message in reversed(read(raw)):
                if message.role == "assistant":
                    return found[::-1]
                found.append(message)
        return found[::-1]

    def offered(self, position: int) -> Offer:
        """Empty if no span lists any."""
        if (listing := self._listing[position]) not in self._offers:
            self._offers[listing] = self._tool_lists.read(self._offered.at(self._rows[listing]))
        return self._offers[listing]

    def offered_in(self, calls: Sequence[LlmCall], spans: range, system_prompt: str | None) -> Offer:
        """To any of a trace's LLM calls, or with none to the agents among its spans. Else, what its prompt lists."""
        positions = map(position_of, calls) if calls else spans
        recorded = united(map(self.offered, positions)) if self._lists_any else {}
        return recorded or dict.fromkeys(tools_listed_in(system_prompt or ""))

    def schema(self, call: ToolCall) -> str | None:
        """The one that the model was offered, or else the one on the tool's own span."""
        offered = self.offered(call.asked_at).get(call.tool) if call.asked_at >= 0 else None
        return offered or self._schemas.read(self._own_schemas.get(call.position), call.tool)

    def forced_tool(self, position: int) -> str | None:
        return forced_name(self._tree.fields["forced_tool"].at(self._rows[position]))

    @cached_property
    def _own_schemas(self) -> dict[int, Any]:
        """As each tool's span records it, by position."""
        tree = self._tree
        positions = np.flatnonzero(tree.of_kind("TOOL"))
        return dict(zip(positions.tolist(), tree.fields["schema"].take(tree.rows[positions]), strict=True))

    @cached_property
    def _lists_any(self) -> bool:
        return max(self._listing, default=-1) >= 0

    @cached_property
    def _listing(self) -> list[int]:
        """The span that lists each LLM call's tools: itself, one around it or a transcript's earlier call; or -1."""
        tree = self._tree
        positions = np.arange(tree.size)
        listed = self._offered.present(tree.fields.of_kind("LLM", "AGENT"))[tree.rows]
        outer = tree.nearest_above(tree.of_kind("AGENT") | (listed & tree.of_kind("LLM")))
        own = np.where(listed, positions, np.where((outer >= 0) & listed[outer], outer, -1))
        earlier = np.maximum.accumulate(np.where(listed, positions, 0))
        carried = tree.has(names.SAME_TOOLS) & (tree.trace[earlier] == tree.trace)
        return np.where(carried, earlier, own).tolist()  # type: ignore[no-any-return]

    @cached_property
    def _outer_calls(self) -> list[int]:
        """Of two spans for one call, it may be only the outer that has the prompt."""
        outer = self._tree.nearest_above(~self._tree.of_kind("UNKNOWN"))
        return np.where(self._tree.of_kind("LLM")[outer], outer, -1).tolist()  # type: ignore[no-any-return]

    def _system_text(self, position: int) -> str:
        """The instructions that a span records apart from its messages."""
        return content_text(structured(given)) if (given := self._system.at(self._rows[position])) else ""

    def _prompt(self, position: int) -> Prompt:
        prompt: Prompt | None = self._firsts.pop(position, None) or self._prompts.at(self._rows[position])
        if prompt is None and (outer := self._outer_calls[position]) >= 0:
            prompt = self._prompts.at(self._rows[outer])
        return prompt or _NO_PROMPT


def opening_of(instructions: str) -> str:
    """What tells one agent's from another's. Digits are left out, since they may be a clock's."""
    return "".join(filter(str.isalpha, instructions[: 2 * _OPENING]))[:_OPENING]


def united(offers: Iterable[Offer]) -> Offer:
    """Equal offers are mostly one object, which is then shared."""
    distinct = list({id(offer): offer for offer in offers if offer}.values())
    return distinct[0] if len(distinct) == 1 else {name: schema for one in distinct for name, schema in one.items()}
