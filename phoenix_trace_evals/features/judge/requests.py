"""A trace as the judge is shown it, and as requests that fit the model.

This is the only module that reads trace text, and all of it is redacted here. There is one request for each step, and
one for the whole trace or each of its parts. `room` is the number of bytes of trace text that may go in.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from openinference.semconv.trace import OpenInferenceSpanKindValues as Kind
from openinference.semconv.trace import SpanAttributes

from ...conventions.chat import is_masked
from ...engine.config_tables import JudgeSettings
from ...engine.traces import Traces
from ...model.needs import Needs
from ...model.records import Message, Retrieval, ToolCall, Trace
from ...privacy import Redactor, without_cut_value
from ...values import canonical, encodable, structured
from .builtin import CAUTION, Questions

# JSON with ids and code in it runs to more tokens than prose does.
BYTES_A_TOKEN = 3.5

_SMALLEST_ROOM = 700
_LEAST_A_CALL = 600
OVERLAP = 0.1

# An event's keys, and the notes of cuts in its fields, need about this much.
_LEAST = 120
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


@dataclass
class RedactedStep:
    number: int
    span_id: str
    tool: str  # or its tools
    status: str
    places: list[int]  # of its calls among the events
    turn: int
    readable: bool
    cut: bool  # when it was recorded

    @cached_property
    def name(self) -> str:
        return f"{self.number} {self.tool} ({self.status})"


class RedactedTrace:
    def __init__(self, traces: Traces, trace: Trace, settings: JudgeSettings) -> None:
        self.trace_id = trace.trace_id
        self.spans = trace.stop - trace.start
        self.task = traces.attempt(trace).task
        self.lacks_evidence = bool(trace.lost & (_EVIDENCE | Needs.EARLIER_TURNS))
        steps = traces.steps(trace)
        numbers = {id(call): step.number for step in steps for call in step.calls}
        records = _in_order(trace)
        events = [_event(record, numbers) for record in records]
        said = [structured(text) for text in trace.user_messages]
        background = _background(trace)
        answer = trace.answer or f"[no answer: {_ENDINGS.get(trace.ending, 'none was recorded')}]"
        shown = [background, said, events, structured(answer)]
        redactor = Redactor(settings.redact, shown)

        def hide(content: Any) -> Any:
            return encodable(redactor.value(content))  # half an emoji would fail the whole request

        self.background: list[Any] = hide(background)
        self.request: list[Any] = hide(said)
        # Field by field, so that a user's pattern cannot rename our own keys.
        self.events = [{key: value if key == "step" else hide(value) for key, value in one.items()} for one in events]
        self.answer = hide(shown[-1])
        places = {id(record): place for place, record in enumerate(records)}
        self.steps = [
            RedactedStep(
                step.number,
                step.span_id,
                " + ".join(dict.fromkeys(self.events[places[id(call)]]["tool"] for call in step.calls)),
                step.status,
                sorted(places[id(call)] for call in step.calls),
                step.calls[0].turn,
                readable=not all(call.lost & Needs.ARGUMENTS and not call.arguments for call in step.calls),
                cut=any(call.cut for call in step.calls),
            )
            for step in steps
        ]
        has_task = bool(trace.task.strip()) and not is_masked(trace.task)
        self.readable = has_task or (bool(background) and not trace.lost & Needs.PROMPTS)


def is_judging(traces: Traces, trace: Trace) -> bool:
    """The trace records an evaluator's work, this judge's included, and not an agent's."""
    if trace.tool_calls:
        return False
    spans = traces.spans.iloc[trace.start : trace.stop]
    if spans.kind[spans.parent < 0].isin([Kind.EVALUATOR.value, Kind.DECISION.value]).any():
        return True
    asked = traces.attribute(SpanAttributes.INPUT_VALUE, spans[spans.kind == Kind.DECISION.value])
    return any(CAUTION in str(text) for text in (*asked, *trace.context))


def _background(trace: Trace) -> list[Any]:
    """What the agent was first given. In a session that is its instructions, and then the earlier turns' events."""
    conversation = trace.conversation
    if not (conversation.session_id and conversation.earlier):
        return [structured(text) for text in trace.context if text]
    said = "\n".join(conversation.user_messages)
    given = [one.text for one in trace.history if one.role == "system" or (one.role == "user" and one.text not in said)]
    records: list[ToolCall | Message | Retrieval | str] = []
    for turn in conversation.earlier:
        records += filter(None, [turn.user, *turn.retrievals, *turn.tool_calls])
        records += [message for message in turn.messages if not message.tool]
    records += [call for call in conversation.own[0].tool_calls if not call.span_id]
    return [*map(structured, given), *(_event(record, {}) for record in records)]


def _in_order(trace: Trace) -> list[ToolCall | Message | Retrieval | str]:
    """What happened after the task was set, but for the answer. Text is what the user said."""
    said = [message for message in trace.messages if not message.tool]
    if said and said[-1].text == trace.answer and trace.ending != "user":
        said.pop()
    records: list[ToolCall | Message | Retrieval] = [*said, *trace.tool_calls, *trace.retrievals]
    ordered: list[ToolCall | Message | Retrieval | str] = []
    turn = 0
    for record in sorted(records, key=lambda record: record.position):
        if not isinstance(record, Retrieval) and record.turn > turn:
            ordered += trace.user_messages[turn + 1 : record.turn + 1]
            turn = record.turn
        ordered.append(record)
    return [*ordered, *trace.user_messages[turn + 1 :]]


def _event(record: ToolCall | Message | Retrieval | str, numbers: dict[int, int]) -> dict[str, Any]:
    if isinstance(record, str):
        return {"user_says": structured(record)}
    if isinstance(record, Message):
        return {"agent_says": structured(record.text)}
    if isinstance(record, Retrieval):
        documents = _MISSING if record.absent | record.lost else list(map(structured, record.contents))
        return {"search": structured(record.query), "documents": documents}
    result = structured(record.result) if record.result or not record.lacks(Needs.RESULTS) else _MISSING
    return {
        **({"step": numbers[id(record)]} if id(record) in numbers else {}),
        "tool": record.tool,
        "arguments": structured(record.arguments) if record.arguments else _MISSING,
        "result": result,
        **({"error": _error(record)} if record.failed else {}),
        **({"cut": _CUT} if record.cut else {}),
    }


def _error(call: ToolCall) -> str:
    """The model keeps only the start of a long error."""
    if call.error in call.result:
        return "the call failed"
    return call.error if len(call.error) < _SURELY_WHOLE else without_cut_value(call.error)


@dataclass
class JudgeRequest:
    state: dict[str, Any]
    questions: Questions
    cut: bool  # some of what it asks about is left out
    remake: Callable[[int], list["JudgeRequest"]]
    room: int

    def __post_init__(self) -> None:
        self.wire = {name: question.wire for name, question in self.questions.items()}
        body = canonical([self.state, self.wire]).encode()
        self.digest = hashlib.sha256(body).hexdigest()
        self.tokens = round(len(body) / BYTES_A_TOKEN)

    def smaller(self) -> list["JudgeRequest"]:
        """The same questions with half as much text in a request, or none if little would be left."""
        room = min(self.room, size(self.state)) // 2
        return self.remake(room) if room >= _SMALLEST_ROOM else []


def of_step(
    trace: RedactedTrace, step: RedactedStep, questions: Questions, places: range, room: int
) -> list[JudgeRequest]:
    """One request, unless the step has so many calls that it needs parts itself. `places` counts those calls."""
    context, _ = _context(trace, step.turn, room)
    for_calls = (room - size(context)) // 2
    whole = [trace.events[step.places[number]] for number in places]
    each = for_calls if sum(map(size, whole)) <= for_calls else max(for_calls // len(places), _LEAST_A_CALL)
    calls = [shortened(call, min(each, for_calls)) for call in whole]
    requests = []
    for part in parts(calls, range(len(calls)), for_calls):
        shown, first = calls[part.start : part.stop], step.places[places[part.start]]
        path = latest(trace.events, first, room - size(context) - size(shown), room // 12)
        state = context | _not_shown(trace, range(first - len(path), len(trace.events)), room)
        state |= {"path": path, "step": shown}
        remake = partial(of_step, trace, step, questions, places[part.start : part.stop])
        requests.append(JudgeRequest(state, questions, shown != whole[part.start : part.stop], remake, room))
    return requests


def of_trace(trace: RedactedTrace, questions: Questions, places: range, room: int) -> list[JudgeRequest]:
    """Each part after the first begins with the end of the one before. `places` counts the trace's events."""
    context, is_cut = _context(trace, len(trace.request), room)
    answer = cut(trace.answer, room // 6)
    for_path = room - size(context) - size(answer)
    events = list(trace.events)
    if sum(size(events[place]) for place in places) > for_path:
        events[places.start : places.stop] = [
            shortened(events[place], int(for_path * (1 - OVERLAP))) for place in places
        ]
    requests = []
    for part in parts(events, places, for_path):
        overlap = latest(trace.events, part.start, int(for_path * OVERLAP), room)
        own = events[part.start : part.stop]
        state = context | _not_shown(trace, range(part.start - len(overlap), part.stop), room)
        state |= {"path": overlap + own, "answer": answer}
        lost = is_cut or answer is not trace.answer or own != trace.events[part.start : part.stop]
        requests.append(JudgeRequest(state, questions, lost, partial(of_trace, trace, questions, part), room))
    return requests


def _context(trace: RedactedTrace, turn: int, room: int) -> tuple[dict[str, Any], bool]:
    """What the agent was told up to that turn, and whether earlier turns, which can be evidence, had to be cut."""
    background = _first_and_latest(trace.background, room // 5, room // 8)
    request = _first_and_latest(trace.request[: turn + 1], room // 5, room // 12)
    return {"background": background, "request": request}, background != trace.background


def _first_and_latest(texts: Sequence[Any], for_first: int, for_rest: int) -> list[Any]:
    if not texts:
        return []
    first = cut(texts[0], for_first)
    room = for_rest + for_first - size(first)
    rest = latest(texts[1:], len(texts) - 1, room, room)
    left_out = len(texts) - 1 - len(rest)
    return [first, *([f"[… {left_out} messages cut …]"] if left_out else []), *rest]


def _not_shown(trace: RedactedTrace, shown: range, room: int) -> dict[str, str]:
    """The steps that have no call among the events shown, by name."""
    named = [step.name for step in trace.steps if step.places[0] >= shown.stop or step.places[-1] < shown.start]
    return {"steps_not_shown": cut(", ".join(named), room // 16)} if named else {}


def size(value: Any) -> int:
    return len(canonical(value).encode())


def cut(value: Any, most: int) -> Any:
    """The same object if it fits. Otherwise its beginning and its end, as text."""
    if size(value) <= (most := max(most, _LEAST // 2)):
        return value
    whole = (value if isinstance(value, str) else canonical(value)).encode()
    kept = max(most * len(whole) // size(whole.decode()) - 35, 12)
    head, tail = (piece.decode(errors="ignore") for piece in (whole[: kept * 2 // 3], whole[-(kept // 3) :]))
    return f"{head} [… {len(whole.decode()) - len(head) - len(tail)} characters cut …] {tail}"


def shortened(event: Any, most: int) -> Any:
    """The same object if it fits. Short fields stay whole, and long ones share the rest."""
    if not isinstance(event, dict) or not event.keys() <= _FIELDS:
        return cut(event, most)
    if size(event) <= most:
        return event
    fields, room = dict(event), most - size(dict.fromkeys(event, 0))
    for left, key in zip(range(len(event), 0, -1), sorted(event, key=lambda key: size(event[key])), strict=True):
        fields[key] = cut(event[key], room // left)
        room -= size(fields[key])
    return fields


def latest(events: Sequence[Any], end: int, room: int, each: int) -> list[Any]:
    """As many as fit of the events before `end`, each within `each` bytes."""
    kept = []
    while end > 0 and room >= _LEAST:
        end -= 1
        kept.append(shortened(events[end], min(each, room)))
        room -= size(kept[-1])
    return kept[::-1]


def parts(events: Sequence[Any], places: range, room: int) -> Iterator[range]:
    """Runs of events that each fit in `room`, with space for the overlap. There is one even of no events."""
    sizes = [size(events[place]) for place in places]
    start, used = places.start, 0
    if sum(sizes) > room:
        for place, needed in zip(places, sizes, strict=True):
            if used and used + needed > room * (1 - OVERLAP):
                yield range(start, place)
                start, used = place, 0
            used += needed
    yield range(start, places.stop)
