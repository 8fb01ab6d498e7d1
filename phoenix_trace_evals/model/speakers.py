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

NEARBY_STEPS = 4  # such as a router's before the agent's, or one that picks the next speaker between two agents'
_SHORTEST_QUOTE = 16  # characters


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
        if not given or trace.is_transcript or (said and said[-1] in given):
            return 0, first, ""
        request = task_in(given).strip()
        is_an_id = request.isascii() and " " not in request  # which says nothing of what is wanted
        if is_an_id or not is_prose(request) or request in map(str.strip, said):
            return 0, first, ""
        is_in_a_prompt = bool(said) and request in said[-1]
        for number, llm in enumerate(calls[1 : NEARBY_STEPS + 1], 1):
            if calls[number - 1].requests:
                break
            last = "".join(_said_in(prompt := self._prompts.whole(llm.position))[-1:])
            if last.strip() == request and self._prompts.is_another_agents(llm, calls[0].position):
                return number, prompt, ""
            is_in_a_prompt |= request in last
        return 0, first, request if is_in_a_prompt else ""

    def turns(self, trace: Trace, opening: int) -> list[int]:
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
            earlier = calls[max(number - NEARBY_STEPS, 0) : number]
            if is_a_step := not trace.is_transcript and self._is_a_next_step(llm, earlier, said, trace.task):
                said = self._after_colleagues(said, earlier, llm) if self._prompts.shows_a_reply(llm.position) else []
            # A chain may start its next step from the task again. A user who repeats it adds only that message.
            if said and (said[-1] != trace.task or len(new) == 1 < len(trace.history)):
                turns.append(llm.position)
                trace.user_messages.append("\n".join(said))
                trace.waited += max(tree.start.item(llm.position) - tree.end.item(previous.position), 0) / 1e6
            else:
                previous.is_a_step = is_a_step
        return turns

    def _is_a_next_step(self, llm: LlmCall, earlier: list[LlmCall], said: list[str], task: str) -> bool:
        """It is another agent's or, in a chain with no system prompts, a template for the task or an earlier reply."""
        prompts = self._prompts
        if prompts.is_another_agents(llm, earlier[-1].position):
            return True
        given = (task, *(other.text for other in earlier))
        is_a_template = any(is_quoted(one, text) and one != text for text in said[-1:] for one in given)
        return is_a_template and not (prompts.instructions(llm.position) or prompts.shows_a_reply(llm.position))

    def _after_colleagues(self, said: list[str], earlier: list[LlmCall], llm: LlmCall) -> list[str]:
        """An agent is given what the others wrote as if the user had said it."""
        notes = [other.text for other in earlier if self._prompts.is_another_agents(llm, other.position)]
        quoting = [at for at, text in enumerate(said) if any(note == text or is_quoted(note, text) for note in notes)]
        return said[max(quoting, default=-1) + 1 :]

    def _user_may_speak(self, trace: Trace, previous: LlmCall, llm: LlmCall) -> bool:
        """After an answer that called nothing, or a compaction."""
        if previous.text and not previous.requests and not _called_between(trace, previous, llm):
            return True
        compactions = self._tree.compactions
        return bisect_left(compactions, previous.position) < bisect_left(compactions, llm.position)


def _said_in(messages: list[ChatMessage]) -> list[str]:
    return [message.text for message in messages if message.role == "user"]


def is_quoted(reply: str, text: str) -> bool:
    """Whole or by one of its fields, and not by chance."""
    fields = [field for _, field in leaves(structured(reply)) if isinstance(field, str)]
    return any(len(one) >= _SHORTEST_QUOTE and one in text for one in {reply, *fields})


def _called_between(trace: Trace, first: LlmCall, second: LlmCall) -> bool:
    at = bisect_left(trace.tool_calls, first.position, key=position_of)
    return at < len(trace.tool_calls) and trace.tool_calls[at].position < second.position
