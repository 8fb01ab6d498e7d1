"""Which of a trace's prompts come from the user, and which from the program, as it goes on to a workflow's next step.

A router, a planner, a critic and a colleague are all given text in the user's name.
"""

from bisect import bisect_left

from ..conventions.chat import ChatMessage
from ..conventions.messages.text_calls import is_result
from ..conventions.runs import is_prose, task_in
from ..values import leaves, structured
from .prompts import Prompts
from .records import LlmCall, Trace, position_of
from .tree import SpanTree

_NEARBY_STEPS = 4  # such as a router's before the agent's, or one that picks the next speaker between two agents'
_SHORTEST_NOTE = 20  # characters, of a field in a structured reply


class Speakers:
    def __init__(self, tree: SpanTree, prompts: Prompts) -> None:
        self._tree = tree
        self._prompts = prompts

    def opening(self, trace: Trace, given: str | None) -> tuple[int, list[ChatMessage], str]:
        """The number of the main call that the user's request went to, its prompt, and the request if it was wrapped.

        `given` is the run's own input. A first step may have that in a template, or be about something else.
        """
        calls = trace.main_calls
        first = self._prompts.whole(calls[0].position)
        said = _said_in(first)
        if not given or (said and said[-1] in given):
            return 0, first, ""
        request = task_in(given).strip()
        if not request or not is_prose(request) or request in map(str.strip, said):
            return 0, first, ""
        is_in_a_prompt = bool(said) and request in said[-1]
        for number, llm in enumerate(calls[1 : _NEARBY_STEPS + 1], 1):
            if calls[number - 1].requests:
                break
            last = "".join(_said_in(prompt := self._prompts.whole(llm.position))[-1:])
            if last.strip() == request and self._prompts.has_own_instructions(llm, calls[0].position):
                return number, prompt, ""
            is_in_a_prompt |= request in last
        return 0, first, request if is_in_a_prompt else ""

    def turns(self, trace: Trace, root: int, opening: int) -> list[int]:
        """The positions at which the user spoke again. Marks the calls whose reply only led to a next step."""
        turns, tree, calls = [], self._tree, trace.main_calls
        for llm in calls[:opening]:
            llm.is_a_step = True
        for number in range(opening + 1, len(calls)):
            previous, llm = calls[number - 1], calls[number]
            if (previous.requests and not tree.compactions) or not self._user_may_speak(trace, previous, llm):
                continue
            new = self._prompts.since_last_reply(llm.position)
            said = [text for text in _said_in(new) if not is_result(text)]
            if not trace.is_transcript:
                said = self._less_the_programs(said, calls[max(number - _NEARBY_STEPS, 0) : number], llm, root)
            # A chain may start its next step from the task again. A user who repeats it adds only that message.
            if said and (said[-1] != trace.task or len(new) == 1 < len(trace.history)):
                previous.is_a_step = False
                turns.append(llm.position)
                trace.user_messages.append("\n".join(said))
                trace.waited += max(tree.start.item(llm.position) - tree.end.item(previous.position), 0) / 1e6
        return turns

    def _less_the_programs(self, said: list[str], earlier: list[LlmCall], llm: LlmCall, root: int) -> list[str]:
        """A step starts afresh, with no earlier reply in its prompt. A colleague is given what the others wrote."""
        previous = earlier[-1]
        previous.is_a_step = self._prompts.has_own_instructions(llm, previous.position)
        if (previous.is_a_step or self._tree.kind[root] == "CHAIN") and not self._prompts.shows_a_reply(llm.position):
            previous.is_a_step = True
            return []
        for at in reversed(range(len(said))):
            if any(
                _is_quoted(other.text, said[at]) and self._prompts.has_own_instructions(llm, other.position)
                for other in earlier
            ):
                return said[at + 1 :]
        return said

    def _user_may_speak(self, trace: Trace, previous: LlmCall, llm: LlmCall) -> bool:
        """After an answer that called nothing, or a compaction."""
        if previous.text and not previous.requests and not _called_between(trace, previous, llm):
            return True
        compactions = self._tree.compactions
        return bisect_left(compactions, previous.position) < bisect_left(compactions, llm.position)


def _said_in(messages: list[ChatMessage]) -> list[str]:
    return [message.text for message in messages if message.role == "user"]


def _is_quoted(reply: str, text: str) -> bool:
    """Whole, or by one of its fields."""
    if not reply.startswith("{"):
        return bool(reply) and reply in text
    fields = (field for _, field in leaves(structured(reply)) if isinstance(field, str))
    return reply in text or any(len(field) >= _SHORTEST_NOTE and field in text for field in fields)


def _called_between(trace: Trace, first: LlmCall, second: LlmCall) -> bool:
    at = bisect_left(trace.tool_calls, first.position, key=position_of)
    return at < len(trace.tool_calls) and trace.tool_calls[at].position < second.position
