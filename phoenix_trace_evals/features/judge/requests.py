"""A trace as the judge is shown it, and as requests that fit the model.

This is the only module that reads trace text, and all of it is redacted here. There is one request for each step, and
one for the whole trace or each of its parts. `room` is the number of bytes of trace text that may go in.
"""

import hashlib
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from openinference.semconv.trace import SpanAttributes

from ...coding.steps import Step
from ...conventions.chat import is_masked
from ...engine.config_tables import JudgeSettings
from ...engine.traces import Traces
from ...model.needs import Needs
from ...model.records import Message, Retrieval, ToolCall, Trace
from ...privacy import Redactor, without_cut_value
from ...values import canonical, encodable, json_bytes, structured
from .builtin import CAUTION, Questions

# JSON with ids and code in it runs to more tokens than prose does.
BYTES_A_TOKEN = 3.5

_SMALLEST_ROOM = 700
_LEAST_A_CALL = 600
OVERLAP = 0.1

# An event's keys, and the notes of cuts in its fields, need about this much.
_LEAST = 120
_NOTE_OF_A_CUT = 35
_FIELDS = {"user_says", "agent_says", "search", "documents", "step", "tool", "arguments", "result", "error", "cut"}

_MISSING = "[not recorded]"
_CUT = "[… the rest was cut when the trace was recorded]"
_EVIDENCE = Needs.ARGUMENTS | Needs.OUTCOMES | Needs.RESULTS | Needs.MESSAGES | Needs.RETRIEVALS
_SURELY_WHOLE = 1000
_ENDINGS = {
    "tool": "the run ended on a tool call",
    "handoff": "the agent handed the work over",
    "paused": "the run is waiting for a person",
    "error": "the run ended in an error",
}


_Record = ToolCall | Message | Retrieval | str  # text is what the user said


@dataclass
class RedactedStep:
    number: int
    span_id: str
    tool: str  # or its tools
    status: str
    calls: list[int]  # their indexes among the trace's events
    turn: int
    readable: bool
    cut: bool  # when it was recorded


class RedactedTrace:
    """`background` is what the agent was first given, `request` what the user said, and `events` what followed."""

    def __init__(self, traces: Traces, trace: Trace, settings: JudgeSettings) -> None:
        self.trace_id = trace.trace_id
        self.spans = trace.stop - trace.start
        self.task = traces.attempt(trace).task
        self.lacks_evidence = bool(trace.lost & (_EVIDENCE | Needs.EARLIER_TURNS))

        steps = traces.steps(trace)
        step_numbers = {id(call): step.number for step in steps for call in step.calls}
        records = _in_order(trace)
        background = _background(trace)
        request = list(map(structured, trace.user_messages))
        events = [_event(record, step_numbers.get(id(record))) for record in records]
        answer = structured(trace.answer or f"[no answer: {_ENDINGS.get(trace.ending, 'none was recorded')}]")
        redactor = Redactor(settings.redact, [background, request, events, answer])

        def hide(content: Any) -> Any:
            return encodable(redactor.value(content))  # half an emoji would fail the whole request

        self.background: list[Any] = hide(background)
        self.request: list[Any] = hide(request)
        # Field by field, so that a user's pattern cannot rename our own keys.
        self.events = [{key: value if key == "step" else hide(value) for key, value in one.items()} for one in events]
        self.answer = hide(answer)

        indexes = {id(record): index for index, record in enumerate(records)}
        self.steps = [self._step(step, [indexes[id(call)] for call in step.calls]) for step in steps]
        self.step_names = [f"{step.number} {step.tool} ({step.status})" for step in self.steps]
        has_task = bool(trace.task.strip()) and not is_masked(trace.task)
        self.readable = has_task or (bool(background) and not trace.lost & Needs.PROMPTS)

    def _step(self, step: Step, calls: list[int]) -> RedactedStep:
        tools = " + ".join(dict.fromkeys(self.events[index]["tool"] for index in calls))
        readable = any(call.arguments or not call.lost & Needs.ARGUMENTS for call in step.calls)
        is_cut = any(call.cut for call in step.calls)
        return RedactedStep(step.number, step.span_id, tools, step.status, calls, step.calls[0].turn, readable, is_cut)


def is_judging(traces: Traces, trace: Trace) -> bool:
    """Whether the trace records an evaluator's work, this judge's included, and not an agent's."""
    if trace.tool_calls:
        return False
    positions = slice(trace.start, trace.stop)
    kinds = traces.tree.kind[positions]
    if {"EVALUATOR", "DECISION"}.intersection(kinds[traces.tree.parent[positions] < 0]):
        return True
    decisions = traces.tree.rows[positions][kinds == "DECISION"]
    asked = traces.tree.frame.attribute(SpanAttributes.INPUT_VALUE).take(decisions) if len(decisions) else ()
    return any(CAUTION in str(text) for text in (*asked, *trace.context))


def _background(trace: Trace) -> list[Any]:
    """What the agent was first given. In a session that is its instructions, and then the earlier turns' events."""
    conversation = trace.conversation
    if not (conversation.session_id and conversation.earlier):
        return [structured(text) for text in trace.context if text]
    said = "\n".join(conversation.user_messages)
    first = [one.text for one in trace.history if one.role == "system" or (one.role == "user" and one.text not in said)]
    records: list[_Record] = []
    for turn in conversation.earlier:
        records += filter(None, [turn.user, *turn.retrievals, *turn.tool_calls])
        records += [message for message in turn.messages if not message.tool]
    records += [call for call in conversation.own[0].tool_calls if not call.span_id]
    return [*map(structured, first), *map(_event, records)]


def _in_order(trace: Trace) -> list[_Record]:
    """What happened after the task was set, but for the answer."""
    said = [message for message in trace.messages if not message.tool]
    if said and said[-1].text == trace.answer and trace.ending != "user":
        said.pop()
    records: list[ToolCall | Message | Retrieval] = [*said, *trace.tool_calls, *trace.retrievals]
    ordered: list[_Record] = []
    turn = 0
    for record in sorted(records, key=lambda record: record.position):
        if not isinstance(record, Retrieval) and record.turn > turn:
            ordered += trace.user_messages[turn + 1 : record.turn + 1]
            turn = record.turn
        ordered.append(record)
    return [*ordered, *trace.user_messages[turn + 1 :]]


def _event(record: _Record, step: int | None = None) -> dict[str, Any]:
    if isinstance(record, str):
        return {"user_says": structured(record)}
    if isinstance(record, Message):
        return {"agent_says": structured(record.text)}
    if isinstance(record, Retrieval):
        documents = _MISSING if record.absent | record.lost else list(map(structured, record.contents))
        return {"search": structured(record.query), "documents": documents}
    event: dict[str, Any] = {"step": step, "tool": record.tool} if step else {"tool": record.tool}
    event["arguments"] = structured(record.arguments) if record.arguments else _MISSING
    event["result"] = structured(record.result) if record.result or not record.lacks(Needs.RESULTS) else _MISSING
    if record.failed:
        event["error"] = _error(record)
    if record.cut:
        event["cut"] = _CUT
    return event


def _error(call: ToolCall) -> str:
    """A long error was cut when the trace was read, perhaps inside a value that the redactor would then miss."""
    if call.error in call.result:
        return "the call failed"
    return call.error if len(call.error) < _SURELY_WHOLE else without_cut_value(call.error)


@dataclass
class JudgeRequest:
    state: dict[str, Any]
    questions: Questions
    cut: bool  # some of what it asks about is left out
    remake: Callable[[int], list["JudgeRequest"]]  # the same, in another `room`
    room: int

    def __post_init__(self) -> None:
        body = canonical([self.state, {name: question.wire for name, question in self.questions.items()}]).encode()
        self.digest = hashlib.sha256(body).hexdigest()
        self.tokens = round(len(body) / BYTES_A_TOKEN)

    def smaller(self) -> list["JudgeRequest"]:
        """The same questions with half as much text in a request, or none if little would be left."""
        room = min(self.room, size(self.state)) // 2
        return self.remake(room) if room >= _SMALLEST_ROOM else []


def of_step(trace: RedactedTrace, turn: int, calls: list[int], questions: Questions, room: int) -> list[JudgeRequest]:
    """One request about the step whose calls are those events, or several if the calls do not fit in one."""
    context = _context(trace, turn, room)
    for_calls = (room - size(context)) // 2
    whole = [trace.events[index] for index in calls]
    for_each = for_calls if sum(map(size, whole)) <= for_calls else max(for_calls // len(calls), _LEAST_A_CALL)
    fitted = [shortened(call, min(for_each, for_calls)) for call in whole]
    requests = []
    for part in parts(fitted, for_calls):
        first = calls[part.start]
        path = latest(trace.events, first, room - size(context) - size(fitted[part]), room // 12)
        state = context | _not_shown(trace, first - len(path), len(trace.events), room)
        state |= {"path": path, "step": fitted[part]}
        remake = partial(of_step, trace, turn, calls[part], questions)
        requests.append(JudgeRequest(state, questions, fitted[part] != whole[part], remake, room))
    return requests


def of_trace(trace: RedactedTrace, indexes: range, questions: Questions, room: int) -> list[JudgeRequest]:
    """The requests about those events and the answer. Each part after the first begins with the end of the last."""
    context = _context(trace, len(trace.request), room)
    answer = cut(trace.answer, room // 6)
    is_context_cut = context["background"] != trace.background or answer is not trace.answer
    for_path = room - size(context) - size(answer)
    fitted = whole = trace.events[indexes.start : indexes.stop]
    if sum(map(size, whole)) > for_path:
        fitted = [shortened(event, int(for_path * (1 - OVERLAP))) for event in whole]
    requests = []
    for part in parts(fitted, for_path):
        shown = indexes[part]
        overlap = latest(trace.events, shown.start, int(for_path * OVERLAP), room)
        state = context | _not_shown(trace, shown.start - len(overlap), shown.stop, room)
        state |= {"path": overlap + fitted[part], "answer": answer}
        remake = partial(of_trace, trace, shown, questions)
        requests.append(JudgeRequest(state, questions, is_context_cut or fitted[part] != whole[part], remake, room))
    return requests


def _context(trace: RedactedTrace, turn: int, room: int) -> dict[str, Any]:
    """What the agent was told up to that turn."""
    background = _first_and_latest(trace.background, room // 5, room // 8)
    return {"background": background, "request": _first_and_latest(trace.request[: turn + 1], room // 5, room // 12)}


def _first_and_latest(texts: Sequence[Any], for_first: int, for_rest: int) -> list[Any]:
    if not texts:
        return []
    first = cut(texts[0], for_first)
    room = for_rest + for_first - size(first)
    rest = latest(texts[1:], len(texts) - 1, room, room)
    left_out = len(texts) - 1 - len(rest)
    return [first, f"[… {left_out} messages cut …]", *rest] if left_out else [first, *rest]


def _not_shown(trace: RedactedTrace, start: int, stop: int, room: int) -> dict[str, str]:
    """The names of the steps that have no call among the events from `start` to `stop`."""
    first_shown = bisect_left(trace.steps, start, key=lambda step: step.calls[-1])
    first_after = bisect_left(trace.steps, stop, key=lambda step: step.calls[0])
    names = trace.step_names[:first_shown] + trace.step_names[first_after:]
    return {"steps_not_shown": cut(", ".join(names), room // 16)} if names else {}


def size(value: Any) -> int:
    return len(json_bytes(value))


def cut(value: Any, most: int) -> Any:
    """The same object if it fits in `most` bytes. Otherwise its beginning and its end, as text."""
    most = max(most, _LEAST // 2)
    if size(value) <= most:
        return value
    text = value if isinstance(value, str) else canonical(value)
    encoded = text.encode()
    kept = max(most * len(encoded) // size(text) - _NOTE_OF_A_CUT, 12)  # less what JSON's escapes take
    head = encoded[: kept * 2 // 3].decode(errors="ignore")
    tail = encoded[-(kept // 3) :].decode(errors="ignore")
    return f"{head} [… {len(text) - len(head) - len(tail)} characters cut …] {tail}"


def shortened(event: Any, most: int) -> Any:
    """The same object if it fits in `most` bytes. Otherwise short fields stay whole, and long ones share the rest."""
    if not isinstance(event, dict) or not event.keys() <= _FIELDS:
        return cut(event, most)
    if size(event) <= most:
        return event
    fields = dict(event)
    room = most - size(dict.fromkeys(event, 0))
    for done, key in enumerate(sorted(event, key=lambda key: size(event[key]))):
        fields[key] = cut(event[key], room // (len(event) - done))
        room -= size(fields[key])
    return fields


def latest(events: Sequence[Any], end: int, room: int, each: int) -> list[Any]:
    """As many as fit of the events before `end`, each within `each` bytes."""
    kept = []
    while end > 0 and room >= _LEAST:
        end -= 1
        event = events[end]
        if (needed := size(event)) > each or needed > room:
            event = shortened(event, min(each, room))
            needed = size(event)
        kept.append(event)
        room -= needed
    return kept[::-1]


def parts(events: Sequence[Any], room: int) -> Iterator[slice]:
    """Runs of events that each fit in `room`, with space for the overlap. There is one even of no events."""
    sizes = list(map(size, events))
    start = used = 0
    for index, needed in enumerate(sizes if sum(sizes) > room else ()):
        if used and used + needed > room * (1 - OVERLAP):
            yield slice(start, index)
            start, used = index, 0
        used += needed
    yield slice(start, len(events))
