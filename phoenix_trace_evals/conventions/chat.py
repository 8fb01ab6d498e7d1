"""Messages, prompts and replies, whatever shape they were recorded in."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import msgspec

from ..values import as_text

# What OpenInference's privacy settings leave in place of a value. Other ways of hiding one are mapped to it.
MASKED = "__REDACTED__"
# The result of a call that a person did not allow.
REJECTED = "The user rejected this call."
ROLES = ("assistant", "user", "tool", "system")
_ROLES = {
    "human": "user",
    "ai": "assistant",
    "model": "assistant",
    "agent": "assistant",
    "tool-call": "assistant",
    "developer": "system",
    "function": "tool",
    "tool-response": "tool",
}


class Request(msgspec.Struct, gc=False):
    """A tool call as the model asked for it."""

    id: str
    tool: str
    arguments: str | None


class ChatMessage(msgspec.Struct, gc=False):
    role: str
    text: str = ""
    requests: tuple[Request, ...] = ()
    call_id: str = ""
    name: str = ""
    is_error: bool = False
    reasoning: str = ""


class Thought(NamedTuple):
    """Reasoning, which the user is not shown."""

    text: str


class Prompt(NamedTuple):
    """Histories repeat on every span, so messages stay as they were recorded until they are asked for."""

    recorded: Sequence[Any]
    read: Callable[[Any], Sequence[ChatMessage]]


class LlmReply(msgspec.Struct, gc=False):
    """What one call to a model gave back."""

    text: str = ""
    requests: tuple[Request, ...] = ()  # for the agent to carry out
    hosted: tuple[tuple[Request, ChatMessage], ...] = ()  # the calls that the provider ran itself, with their results
    finish_reason: str = ""
    unread: str = ""  # names a part that is in no known format


# In place of a reply: the span is labelled as a call to a model, and made none.
NOT_A_CALL = LlmReply()


def is_masked(text: object) -> bool:
    """The value is what privacy settings leave behind. The second is Strands' placeholder."""
    return type(text) is str and len(text) < 200 and (MASKED in text or text == "[REDACTED]")


def role_of(role: Any) -> str:
    if role in ROLES:
        return str(role)
    role = str(role or "").lower().removeprefix("messagerole.")
    return _ROLES.get(role, role)


def request_of(call_id: Any, tool: Any, arguments: Any) -> Request:
    if type(call_id) is type(tool) is type(arguments) is str:
        return Request(call_id, tool, arguments)
    return Request(as_text(call_id), as_text(tool), arguments if arguments is None else as_text(arguments))


def result_of(call_id: Any, text: str, tool: Any = None, *, failed: bool = False) -> ChatMessage:
    return ChatMessage("tool", text, (), as_text(call_id), as_text(tool), failed)


def merged(pieces: list[ChatMessage]) -> ChatMessage:
    """One reply that was recorded in pieces."""
    if len(pieces) == 1:
        return pieces[0]
    return ChatMessage(
        "assistant",
        "\n".join(piece.text for piece in pieces if piece.text),
        tuple(request for piece in pieces for request in piece.requests),
        reasoning="\n".join(piece.reasoning for piece in pieces if piece.reasoning),
    )


class Unanswered:
    """Requests that wait for their results. Ids may be missing or reused, so order settles what they do not."""

    def __init__(self) -> None:
        self._waiting: dict[int, Request] = {}
        self._by_id: dict[str, deque[int]] = {}

    def ask(self, numbered: Iterable[tuple[int, Request]]) -> None:
        """Add a reply's requests. Those of earlier replies can from now on be answered only by an id of their own."""
        fresh: dict[str, deque[int]] = {}
        self._waiting = dict(numbered)
        for number, request in self._waiting.items():
            if request.id:
                fresh.setdefault(request.id, deque()).append(number)
        self._by_id.update(fresh)

    def answered_by(self, result: ChatMessage) -> int | None:
        """The number of the request that `result` answers."""
        if numbers := self._by_id.get(result.call_id):
            self._waiting.pop(numbers[0], None)
            return numbers.popleft()
        for number, request in self._waiting.items():
            if not (result.call_id and request.id) and result.name in ("", request.tool):
                del self._waiting[number]
                if request.id:
                    self._by_id[request.id].remove(number)
                return number
        return None


def reply_of(messages: Sequence[ChatMessage], finish_reason: Any = "", unread: Sequence[str] = ()) -> LlmReply:
    """A model's output as one reply. A call whose result is among the messages was run by the provider."""
    whole = merged([message for message in messages if message.role != "tool"])
    waiting = Unanswered()
    waiting.ask(enumerate(whole.requests))
    results = {waiting.answered_by(message): message for message in messages if message.role == "tool"}
    requests = tuple(request for at, request in enumerate(whole.requests) if at not in results)
    hosted = tuple((request, results[at]) for at, request in enumerate(whole.requests) if at in results)
    return LlmReply(whole.text, requests, hosted, as_text(finish_reason), unread[0] if unread else "")
