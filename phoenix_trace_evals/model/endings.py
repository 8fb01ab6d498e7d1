"""What the agent said to people, and how its run ended."""

from bisect import bisect_left
from itertools import filterfalse
from operator import attrgetter

from ..conventions.chat import Request, is_masked
from ..conventions.messages.generic import mapping
from ..conventions.results import at_a_limit
from ..conventions.runs import (
    OUTPUT_TOOLS,
    SCHEMA_NOUNS,
    answer_in,
    is_class_name,
    is_exception,
    is_out_of_turns,
    is_prose,
)
from ..language.text import name_tokens, stem
from ..privacy import quote
from ..values import as_text, beginning_of, leaves, structured
from .needs import ARGUMENTS, MESSAGES
from .prompts import Prompts
from .records import LlmCall, Message, ToolCall, Trace, is_nested, position_of
from .settings import Settings
from .tree import SpanErrors, SpanTree, headline
from .workflow import Workflow

_has_failed, _is_a_step = attrgetter("failed"), attrgetter("is_a_step")


class Endings:
    def __init__(self, tree: SpanTree, errors: SpanErrors, prompts: Prompts, settings: Settings) -> None:
        self._tree = tree
        self._errors = errors
        self._prompts = prompts
        self._names = settings.names
        self._pauses, self._raised = sorted(errors.paused), sorted(errors.raised)
        self._words = settings.words
        self._bodies = settings.words.lexicon("message_bodies")
        outputs = tree.fields["output"].texts(tree.rows[tree.roots])
        self._outputs = dict(zip(tree.roots.tolist(), outputs, strict=True))

    def fill_in(self, trace: Trace, root: int, *, user_spoke_last: bool) -> None:
        """The trace's messages, answer and ending."""
        if trace.unanswered:
            self._take_structured_output(trace, root)
        llms = trace.main_calls
        last, unsaid = self._sort_steps(trace, root)
        self._gather_messages(trace, unsaid)
        self._end(trace, root, last)
        if user_spoke_last:
            trace.ending = "user"
        elif trace.ending != "paused":
            if self._outputs[root] is None and (not llms or trace.ending == "unknown"):
                self._read_output(trace, next(reversed(self.agents_under(trace, root)), root))
            else:
                self._read_output(trace, root)
        if (trace.ending == "unknown" and not trace.lost & MESSAGES) or (trace.ending in ("tool", "user") and not llms):
            trace.absent |= MESSAGES
        if is_out_of_turns(trace.answer):
            trace.error, trace.error_span_id = trace.answer, trace.answer_span_id
        elif self._raised and trace.ending != "paused" and not trace.answer:
            self._note_crash(trace, root)
        if root in self._errors.logged and not trace.error:
            self._note_logged(trace, headline(self._errors.logged[root]))
        if any(map(_has_failed, trace.llm_calls)):
            self._note_recoveries(trace, self._outputs[root])

    def agents_under(self, trace: Trace, root: int) -> list[int]:
        """The outermost spans of the agent, where the root is something else, such as a web request."""
        tree, found, inside = self._tree, [], set()
        for position in range(trace.start, trace.stop):
            kind, parent = tree.kind[position], tree.parent[position]
            is_run = kind == "AGENT" or (kind == "CHAIN" and parent >= 0 and tree.kind[parent] == "UNKNOWN")
            if parent in inside or tree.nested[position]:
                inside.add(position)
            elif is_run and position != root:
                inside.add(position)
                found.append(position)
        return found

    def _take_structured_output(self, trace: Trace, root: int) -> None:
        """A model gives structured output by calling a tool that is named for its schema, and that nothing runs."""
        waiting = []
        for llm, request in trace.unanswered:
            if len(llm.requests) == 1 and self._is_output(request, llm, self._outputs[root]):
                llm.requests, llm.text = (), "\n".join(filter(None, (llm.text, request.arguments)))
            else:
                waiting.append((llm, request))
        trace.unanswered = waiting

    def _is_output(self, request: Request, llm: LlmCall, returned: str | None) -> bool:
        given = structured(request.arguments)
        if not isinstance(given, dict):
            return False
        state = structured(returned)
        if request.tool in OUTPUT_TOOLS or (given and given in (state, *mapping(state).values())):
            return True
        name, is_class = self._names[request.tool], is_class_name(request.tool)
        is_write = name.role not in ("read", "other")
        if self._prompts.forced_tool(llm.position) == request.tool:
            return is_class or not is_write
        words = name_tokens(request.tool)
        is_command = bool(words) and name.verb == stem(words[0])
        if len(words) > 1 and words[-1] in SCHEMA_NOUNS:
            return not is_command or (is_class and words[0] in ("refund", "cancel", "order", "transfer"))
        return is_class and not is_write and not is_command

    def _note_crash(self, trace: Trace, root: int) -> None:
        """The root raised, or the last agent under it did. A web request with no agent in it is no run."""
        tree, raised = self._tree, self._errors.raised
        if bisect_left(self._raised, trace.start) == bisect_left(self._raised, trace.stop):
            return
        agents = self.agents_under(trace, root)[-1:]
        is_run = tree.kind[root] in ("AGENT", "CHAIN") and not tree.orphan[root]
        is_run |= tree.kind[root] == "UNKNOWN" and bool(agents or trace.llm_calls)
        last = max((calls[-1].position for calls in (trace.llm_calls, trace.tool_calls) if calls), default=None)
        enders = [agent for agent in agents if last is None or tree.start[last] <= tree.end[agent]]
        if is_run:
            enders.append(root)
        crashed = next((span for span in enders if span in raised), None)
        if crashed is not None:
            trace.error, trace.error_span_id = headline(raised[crashed]), tree.span_ids[crashed]
            trace.ending = "user" if trace.ending == "user" else "error"

    @staticmethod
    def _note_logged(trace: Trace, error: str) -> None:
        """The root has an exception, but no error status and no output. Only a run that stops short surely crashed."""
        if trace.ending in ("tool", "error") and trace.llm_calls:
            trace.error, trace.error_span_id, trace.ending = error, trace.span_id, "error"
        elif trace.ending != "paused":
            trace.unseen |= MESSAGES
            trace.gap = f"the root span has an exception ({quote(error, 60)}): set its status to ERROR, or its output"

    def _note_recoveries(self, trace: Trace, returned: str | None) -> None:
        """A later call takes a failed one's place only if it goes on with the same work, which a guardrail does not."""
        successes: list[LlmCall] = []
        is_carried_on = False
        for llm in reversed(trace.llm_calls):
            if not llm.failed:
                successes.append(llm)
                is_returned = bool(llm.text and returned and answer_in(returned) == llm.text) or trace.ending == "user"
                is_carried_on |= not llm.nested and bool(llm.requests or is_returned)
            elif successes:
                retries = (later for later in successes[-5:] if not later.nested and self._asks_again(llm, later))
                llm.recovered = is_carried_on or llm.nested or any(retries)

    def _asks_again(self, failed: LlmCall, later: LlmCall) -> bool:
        """It has the same instructions and, unless that has to do, the same message from the user."""
        prompts = [self._prompts.whole(llm.position) for llm in (failed, later)]
        if not all(prompts):
            return True
        systems = [[message.text for message in prompt if message.role == "system"][:1] for prompt in prompts]
        asked, again = ([message.text for message in prompt if message.role == "user"] for prompt in prompts)
        return systems[0] == systems[1] and (bool(systems[0]) or not asked or asked[-1] in again)

    def _sort_steps(self, trace: Trace, root: int) -> tuple[LlmCall | None, set[int]]:
        """The call that answered, and the positions of those whose text was not for the user."""
        calls = trace.main_calls
        if not any(map(_is_a_step, calls)):
            return calls[-1] if calls else None, set()
        output = self._outputs[root]
        workflow = Workflow(calls, None if is_masked(output) else output, self._prompts, self._words)
        return (answering := workflow.answering()), workflow.unsaid(answering)

    def _gather_messages(self, trace: Trace, unsaid: set[int]) -> None:
        for llm in trace.main_calls:
            if llm.text:
                message = Message(trace.trace_id, llm.span_id, llm.replied_at, llm.text, llm.turn)
                (trace.step_texts if llm.position in unsaid else trace.messages).append(message)
            if llm.lost:
                trace.lost |= llm.lost & MESSAGES
        for call in trace.tool_calls:
            if call.role == "message" and not call.failed and not call.paused:
                self._say(trace, call, call.tool)
            elif call.role == "answer" and not call.nested:
                self._say(trace, call, "")
        trace.messages.sort(key=position_of)

    def _end(self, trace: Trace, root: int, last: LlmCall | None) -> None:
        last_call = next(filterfalse(is_nested, reversed(trace.tool_calls)), None)
        if last_call and last and last_call.position < last.replied_at:
            last_call = None
        if self._is_paused(trace, root, last.position if last else trace.start):
            trace.ending = "paused"
        elif root in self._errors.raised or (last and last.failed and not last_call):
            trace.ending = "error"
        elif last_call and last_call.role == "answer":
            self._answer(trace, self._body(last_call), last_call.span_id)
            trace.ending = "answer" if last_call.args and not last_call.lacks(ARGUMENTS) else "handoff"
        elif last_call or (last and last.requests and last.replied_at <= last.position + 1):  # no tool ran within it
            trace.ending = "handoff" if last_call and last_call.role in ("handoff", "wait") else "tool"
        elif last and not (last.absent | last.lost) & MESSAGES:
            self._answer(trace, last.text, last.span_id)

    def _is_paused(self, trace: Trace, root: int, since: int) -> bool:
        """A span from that position on raised a pause, or a request waits and the run says that it is for a person."""
        if bisect_left(self._pauses, trace.stop) > bisect_left(self._pauses, since):
            return True
        if not (trace.unanswered and trace.unanswered[-1][0].position >= since):
            return False
        tree, ends = self._tree, [root, trace.stop - 1]
        return not tree.errored[ends].any() and any(tree.fields["paused"].take(tree.rows[ends]))

    def _read_output(self, trace: Trace, run: int) -> None:
        """What the run returned is what the user got, unless it is only the framework's state around that."""
        tree, has_answer = self._tree, trace.ending == "answer"
        output = self._outputs[run] if run in self._outputs else tree.fields["output"].texts(tree.rows[[run]])[0]
        if output is None or (has_answer and output and output == trace.answer) or not self._is_whole_run(trace, run):
            return
        if run in self._errors.raised and is_exception(output):
            return
        if is_masked(output):
            trace.lost |= 0 if has_answer else MESSAGES
        elif has_answer and not is_prose(output):
            are_both_cut = len(trace.answer) == len(output) and at_a_limit(output)
            trace.lost |= MESSAGES if are_both_cut else 0
        elif (answer := answer_in(output)) is None:
            is_cut = trace.ending != "error" and beginning_of(output) is not None
            trace.lost |= MESSAGES if is_cut else 0
        elif answer.strip() or trace.ending in ("answer", "tool", "unknown"):
            self._take_returned_answer(trace, answer, run)

    def _is_whole_run(self, trace: Trace, span: int) -> bool:
        """A span whose parent is missing may be any part of the run."""
        kind = self._tree.kind[span]
        if self._tree.orphan[span]:
            return kind == "AGENT" and not trace.llm_calls
        return kind in ("AGENT", "CHAIN", "UNKNOWN")

    def _take_returned_answer(self, trace: Trace, answer: str, run: int) -> None:
        span_id = self._tree.span_ids[run]
        if answer and answer.strip().removesuffix("...") in trace.answer:
            return
        if trace.tool_calls and trace.tool_calls[-1].result == answer and not trace.tool_calls[-1].delegated:
            # The run returned a tool's result, which is not the agent's word. With no reply, it is the answer.
            if not trace.llm_calls:
                self._answer(trace, answer, span_id)
            return
        has_crashed = trace.ending == "error" and run in self._errors.raised
        self._answer(trace, answer, span_id)
        if has_crashed:
            trace.ending = "error"
        if answer:
            trace.messages.append(Message(trace.trace_id, span_id, trace.stop, answer, len(trace.user_messages) - 1))

    @staticmethod
    def _answer(trace: Trace, text: str, span_id: str) -> None:
        trace.answer, trace.answer_span_id, trace.ending = text, span_id, "answer"

    def _say(self, trace: Trace, call: ToolCall, tool: str) -> None:
        if call.lost & ARGUMENTS:
            trace.lost |= MESSAGES
        elif text := self._body(call):
            # An answer that has no span of its own comes after the calls of the same reply.
            position = call.position + (call.role == "answer")
            trace.messages.append(Message(trace.trace_id, call.span_id, position, text, call.turn, tool))

    def _body(self, call: ToolCall) -> str:
        given = leaves(call.args)
        texts = [value for key, value in given if isinstance(value, str) and self._bodies.scan(name_tokens(key))]
        if not texts and call.role == "answer":
            return "\n".join(as_text(value) for _, value in given)
        return "\n".join(texts or [value for _, value in given if isinstance(value, str) and len(value.split()) > 3])
