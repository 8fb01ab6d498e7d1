"""What happened in a trace, one record a thing. `Traces` gives the same as tables."""

import math
from collections import Counter
from collections.abc import Callable
from operator import attrgetter
from typing import Any, Literal

import msgspec

from ..conventions.chat import ChatMessage, Request
from ..conventions.definitions import Finish
from ..conventions.runs import is_set_up
from ..language.tool_names import Role
from ..values import as_text
from .needs import EARLIER_TURNS, OUTCOMES, TOOL_CALLS, UNREACHED

Ending = Literal["answer", "tool", "handoff", "paused", "user", "error", "unknown"]


class ToolCall(msgspec.Struct, gc=False):
    trace_id: str
    span_id: str  # the LLM span that asked for it, if it has no span of its own
    position: int  # orders it among the batch's spans
    tool: str
    call_id: str = ""
    args: Any = None  # parsed
    arguments: str = ""  # as canonical JSON
    requested: str | None = None  # the arguments as the model wrote them
    asked_at: int = -1  # the position of the LLM call that asked for it
    result: str = ""  # unwrapped
    value: Any = None  # the result, parsed
    failed: bool = False
    error: str = ""
    reports_failure: bool = False  # it worked, and says that something else did not
    no_such_tool: bool = False
    paused: bool = False
    role: Role = "other"
    side_effect: bool = False
    seconds: float = math.nan
    nested: bool = False  # made by an agent that was itself called as a tool
    delegated: bool = False  # another agent took the job, and the trace has its calls. The result is only its word
    step: int = 0
    turn: int = 0
    signature: str = ""  # the tool and its arguments
    repeat: int = 0  # earlier calls in the trace with the same signature
    writes_before: int = 0  # earlier calls and user turns that may have changed what it sees
    target: dict[str, str] | None = None  # kept once `Traces.target` has worked it out
    cut: bool = False
    shortened: bool = False  # the agent's harness cut the result, so the trace has what the agent saw
    exit_code: int | None = None  # if it is recorded outside the result
    unanswered: bool = False
    hosted: bool = False  # the model's provider ran it
    absent: int = 0
    lost: int = 0

    @property
    def has_span(self) -> bool:
        return self.position != self.asked_at

    @property
    def succeeded(self) -> bool:
        return not (self.failed or self.paused or (self.absent | self.lost) & OUTCOMES)

    def lacks(self, needs: int) -> bool:
        return bool((self.absent | self.lost) & int(needs))


class LlmCall(msgspec.Struct, gc=False):
    trace_id: str
    span_id: str
    position: int
    model: str
    seconds: float
    nested: bool
    prompt_tokens: float
    completion_tokens: float
    tokens: float
    cost: float
    text: str = ""
    requests: tuple[Request, ...] = ()
    hosted: tuple[tuple[Request, ChatMessage], ...] = ()  # calls that the provider ran, with their results
    finish_reason: str = ""  # the provider's own word
    finish: Finish = ""  # what that word says went wrong
    replied_at: int = 0  # the position of its text, which comes after any calls made within it
    unread: str = ""  # a part of the reply that is in no known format
    failed: bool = False
    is_a_step: bool = False  # the program went on from its reply to another step, without the user
    recovered: bool = False  # it failed, and a later call took its place
    error: str = ""
    absent: int = 0
    lost: int = 0
    turn: int = 0

    def asking_for(self, request: Request) -> ToolCall:
        """The call, before any result is known. With no span of its own, it stands on this one's."""
        place = self.trace_id, self.span_id, self.position
        return ToolCall(*place, request.tool, request.id, asked_at=self.position, unanswered=True)


class Message(msgspec.Struct, gc=False):
    """Something that the agent said to a person."""

    trace_id: str
    span_id: str
    position: int
    text: str
    turn: int
    tool: str = ""  # the tool that delivered it, such as `send_email`


class Retrieval(msgspec.Struct, gc=False):
    trace_id: str
    span_id: str
    position: int
    name: str
    query: str
    documents: int
    scores: tuple[float, ...]  # in the order that they were returned
    recorded: list[Any]  # the documents, as the span has them
    absent: int = 0
    lost: int = 0

    @property
    def contents(self) -> tuple[str, ...]:
        return tuple(map(as_text, self.recorded))


class Turn(msgspec.Struct, gc=False):
    """What the user said, and what the agent did about it. Records from outside the trace have no `span_id`."""

    trace_id: str  # empty if only the prompt's history shows it
    user: str
    messages: list[Message]
    tool_calls: list[ToolCall]
    retrievals: list[Retrieval]

    @property
    def reply(self) -> str:
        """All that the agent told the user."""
        return "\n".join(message.text for message in self.messages if not message.tool)


class Conversation(msgspec.Struct, gc=False):
    """A chat up to the end of one trace, whether that trace has all its turns or only the last."""

    earlier: list[Turn] = []  # before the trace, oldest first
    own: list[Turn] = []
    session_id: str = ""
    user_id: str = ""
    system_prompt: str | None = None  # None if the trace does not show it
    offered: dict[str, str | None] | Callable[[], dict[str, str | None]] = dict
    lacking: int = 0  # the needs that the earlier turns cannot meet
    digest: str = ""  # of the earlier traces, which changes when one arrives late or grows
    is_from_start: bool = True  # false if the first trace at hand may be a later turn with its history trimmed away
    goes_on: bool = False  # the source has a later trace of its session
    language: str = ""  # of its first reply, kept once a rule has asked

    @property
    def turns(self) -> list[Turn]:
        return self.earlier + self.own

    @property
    def user_messages(self) -> list[str]:
        return [turn.user for turn in self.turns if turn.user]

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [call for turn in self.turns for call in turn.tool_calls]

    @property
    def tools(self) -> dict[str, str | None]:
        """Those that were on offer in any turn, each with its JSON schema. Empty if none are recorded."""
        if callable(self.offered):
            self.offered = self.offered()
        return self.offered

    def gap(self, needs: int = 0) -> str:
        """Why something may have happened earlier that is not here, counting `needs` too. Empty if all is here."""
        return UNREACHED if self.lacking & (EARLIER_TURNS | TOOL_CALLS | int(needs)) else ""


class Trace(msgspec.Struct, gc=False):
    """One run of an agent."""

    trace_id: str
    span_id: str  # its root
    name: str
    start: int  # the positions of its spans are start..stop
    stop: int
    tool_calls: list[ToolCall]
    llm_calls: list[LlmCall]
    retrievals: list[Retrieval]
    main_calls: list[LlmCall] = []  # the LLM calls of the main agent, and not of those that work for it
    messages: list[Message] = []
    step_texts: list[Message] = []  # what a workflow wrote for itself: drafts, plans, grades, a title for the chat
    earlier_calls: list[ToolCall] = []  # of a chat's earlier turns
    conversation: Conversation = msgspec.field(default_factory=Conversation)
    history: list[ChatMessage] = []  # the prompt that the user's request first went to
    exchanges: list[ChatMessage] = []  # the end of that, from the agent's first reply on. Empty in a first turn
    user_messages: list[str] = []  # one a turn, the task first
    first_prompt: str = ""  # the first model call's last user message, where that is not the task
    context: list[str] = []  # the rest of what the agent was first given: system prompt and earlier turns
    unanswered: list[tuple[LlmCall, Request]] = []  # asked for, with neither a span nor a result
    answer: str = ""
    answer_span_id: str = ""
    ending: Ending = "unknown"
    error: str = ""  # what ended the run, if it crashed
    error_span_id: str = ""
    written_calls: list[Message] = []  # the answers that hold a tool call that was written as text and never ran
    is_transcript: bool = False  # it was read from a log, and each prompt holds only what is new
    conventions: str = ""  # those that its spans are in, by name
    unseen: int = 0  # what the trace shows too little of for a pass. Rules still run on what it does show
    gap: str = ""  # why, and what to change
    waited: float = 0  # seconds spent waiting for the user
    absent: int = 0
    lost: int = 0

    @property
    def task(self) -> str:
        return self.user_messages[0] if self.user_messages else ""

    @property
    def model(self) -> str:
        """The one that made the most calls."""
        return Counter(call.model for call in self.llm_calls).most_common(1)[0][0] if self.llm_calls else ""

    @property
    def only_sets_up(self) -> bool:
        return not (self.llm_calls or self.tool_calls) and self.stop - self.start == 1 and is_set_up(self.name)

    @property
    def missing_calls(self) -> list[tuple[LlmCall, Request]]:
        """The `unanswered` ones that may have run unseen. Not so in a pause, or if a crash came before their spans."""
        if not self.unanswered or self.ending == "paused":
            return []
        never_ran = self.error and any(call.has_span for call in self.tool_calls)
        return [(llm, request) for llm, request in self.unanswered if not (never_ran and llm is self.llm_calls[-1])]

    @property
    def hidden(self) -> int:
        """The needs for which something may have happened unseen. A call that was written as text never ran."""
        return self.lost | (0 if self.written_calls else self.unseen)


position_of: Callable[[ToolCall | LlmCall | Message | Retrieval], int] = attrgetter("position")
is_nested: Callable[[ToolCall | LlmCall], bool] = attrgetter("nested")
