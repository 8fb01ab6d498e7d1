"""A run cut into steps of one intent."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Literal

import msgspec

from .coding.records import Action, ActionKind
from .needs import OUTCOMES
from .records import ToolCall, Trace
from .vocabulary import Vocabulary, tokens

Status = Literal["ok", "recovered", "failed", "unknown"]
Opening = Literal["start", "action", "user", "compaction", "strategy"]

# These name an intent by themselves. For the other actions it is the tool that does: a refund is not a cancellation.
_ONE_INTENT = {"read", "search", "edit", "test", "run", "build", "install", "vcs", "think", "wait"}
_WORDS_READ = 600


class Step(msgspec.Struct, gc=False):
    """Neighbouring tool calls that serve the same action."""

    trace_id: str
    span_id: str  # of its first call
    position: int
    number: int  # from 1
    action: ActionKind
    opening: Opening  # why the step before it ended
    said: str  # what the model wrote as it began the step
    calls: list[ToolCall]
    actions: list[Action]  # one for each call
    status: Status = "ok"
    seconds: float = 0  # in its tools
    absent: int = 0
    lost: int = 0


def steps_of(trace: Trace, actions: Sequence[Action], compactions: Sequence[int], words: Vocabulary) -> list[Step]:
    """`compactions` are the positions, in order, at which the context was replaced by a summary."""
    replies = {call.position: call.text for call in trace.llm_calls}
    steps: list[Step] = []
    for call, action in zip(trace.tool_calls, actions, strict=True):
        said = replies.pop(call.asked_at, "")
        opening = _opening(steps[-1], call, action, said, compactions, words) if steps else "start"
        if opening:
            place = call.trace_id, call.span_id, call.position, len(steps) + 1
            steps.append(Step(*place, action.action, opening, said, [], []))
        step = steps[-1]
        step.calls.append(call)
        step.actions.append(action)
        step.seconds += call.seconds
        step.absent |= call.absent
        step.lost |= call.lost
    for step in steps:
        step.status = _status(step)
    return steps


def _opening(
    step: Step, call: ToolCall, action: Action, said: str, compactions: Sequence[int], words: Vocabulary
) -> Opening | None:
    last = step.calls[-1]
    if call.turn != last.turn:
        return "user"
    if bisect_left(compactions, call.position) != bisect_left(compactions, last.position):
        return "compaction"
    if action.action != step.action or (action.action not in _ONE_INTENT and call.tool != last.tool):
        return "action"
    gives_way = step.actions[-1].failed and call.tool != last.tool and call.asked_at != last.asked_at
    return "strategy" if gives_way or words.lexicon("new_strategy").scan(tokens(said[:_WORDS_READ])) else None


def _status(step: Step) -> Status:
    """Failed if some call's last try failed. A call with corrected arguments is a further try of the one before."""
    failing: set[str] = set()
    before: tuple[ToolCall, Action] | None = None
    for call, action in zip(step.calls, step.actions, strict=True):
        if before and before[1].failed and before[0].asked_at != call.asked_at:
            failing.discard(before[0].signature)
        (failing.add if action.failed else failing.discard)(call.signature)
        before = call, action
    if failing:
        return "failed"
    if (step.absent | step.lost) & OUTCOMES:
        return "unknown"
    return "recovered" if any(action.failed for action in step.actions) else "ok"
