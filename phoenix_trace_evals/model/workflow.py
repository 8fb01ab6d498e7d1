"""Of a workflow's steps, which one answered the user, and which wrote only for the program.

A step's text counts as said to the user unless there is a sign that it was not.
"""

from itertools import filterfalse, takewhile

from ..conventions.runs import answer_in, is_prose
from ..language.text import tokens
from ..language.vocabulary import Vocabulary
from ..values import as_text, leaves, structured
from .prompts import Prompts
from .records import LlmCall
from .speakers import NEARBY_STEPS, is_quoted

_INSTRUCTIONS_READ, _LONGEST_LABEL = 200, 50  # characters
_SENTENCE_ENDS = tuple(".!?。！？")


class Workflow:
    """A trace's main calls, some of which are steps. `output` is what its run returned, if that is recorded."""

    def __init__(self, calls: list[LlmCall], output: str | None, prompts: Prompts, words: Vocabulary) -> None:
        self._calls, self._output, self._prompts, self._words = calls, output, prompts, words
        self._fields = "\n".join(as_text(leaf) for _, leaf in leaves(structured(output)))

    def answering(self) -> LlmCall:
        """Of the closing steps, the one whose text the run returned, or else the last that is no side job."""
        if self._calls[-1].requests:
            return self._calls[-1]
        last = len(self._calls) - 1
        closing = [last, *takewhile(lambda at: self._calls[at].is_a_step, reversed(range(last)))]
        returned = (answer_in(self._output or "") or "").strip()
        chosen = [at for at in closing if self._calls[at].text.strip() == returned != ""]
        return self._calls[chosen[0] if chosen else next(filterfalse(self._is_a_side_job, closing), last)]

    def unsaid(self, answering: LlmCall) -> set[int]:
        """The positions of side jobs, plans and drafts, and of last-turn text that the run did not return."""
        found, calls = set(), self._calls
        for at, llm in enumerate(calls):
            is_among_steps = llm.is_a_step or (at and calls[at - 1].is_a_step)
            if llm.text and is_among_steps and not llm.requests and llm is not answering:
                is_left_out = self._output and llm.turn == answering.turn and llm.text.strip() not in self._fields
                is_a_plan = not is_prose(llm.text) and not self._prompts.offered(llm.position)
                if is_left_out or is_a_plan or self._is_a_side_job(at) or self._is_a_draft(at):
                    found.add(llm.position)
        return found

    def _is_a_side_job(self, at: int) -> bool:
        """With no tools, it gives a label, or is asked for suggestions, a grade or the like about an earlier reply."""
        llm = self._calls[at]
        if self._prompts.offered(llm.position):
            return False
        if len(text := llm.text.strip()) <= _LONGEST_LABEL and not text.endswith(_SENTENCE_ENDS):
            return True
        prompt = [message.text for message in self._prompts.whole(llm.position)]
        is_asked = self._words.lexicon("side_jobs").matches(tokens("".join(prompt[:1])[:_INSTRUCTIONS_READ]))
        earlier = self._calls[max(at - NEARBY_STEPS, 0) : at]
        return is_asked and any(is_quoted(other.text, text) for other in earlier for text in prompt)

    def _is_a_draft(self, at: int) -> bool:
        """After a step or two, the same agent answers again in this turn."""
        llm, later = self._calls[at], self._calls[at + 2 : at + 2 + NEARBY_STEPS]
        again = (other for other in later if other.turn == llm.turn and other.text and not other.requests)
        return llm.is_a_step and any(not self._prompts.is_another_agents(other, llm.position) for other in again)
