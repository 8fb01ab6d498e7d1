"""The transcript builder: a run's messages, in order, become one trace."""

import hashlib
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from openinference.semconv.trace import SpanAttributes, ToolAttributes

from ..frame import names
from ..frame.chat import ChatMessage, Unanswered, merged, to_openinference
from ..frame.values import to_json
from .rows import Row, span_row

# Where made-up times begin. A file's runs are a minute apart, so that they keep its order.
MADE_UP_EPOCH = int(datetime(2020, 1, 1, tzinfo=UTC).timestamp()) * 10**6
_RUN_GAP = 60 * 10**6
# Spans start at least this far apart, in microseconds, so that their order survives any rounding.
_STEP = 100


@dataclass(slots=True)
class Entry:
    """A message, with whatever the format recorded about it. `time` is when it was complete, in epoch microseconds."""

    message: ChatMessage
    time: int | None = None
    model: str | None = None
    prompt_tokens: int | None = None  # cached ones included
    completion_tokens: int | None = None
    finish_reason: str | None = None
    error: str | None = None  # what the model's API or the tool raised
    cached_tokens: int | None = None
    cost: float | None = None
    timed: bool = True  # False if `time` places the span, but the wait before it is not the span's duration
    seconds: float | None = None  # the duration, where the harness measured it
    exit_code: int | None = None
    cut: bool = False  # the harness showed the agent only part of the result
    scripted: bool = False  # the harness made these calls, and no model was asked
    subagents: "dict[str, list[Transcript]] | None" = None  # by the id of the request that started them


@dataclass(slots=True)
class Step:
    """Something that is no message, such as a retrieval."""

    name: str
    kind: str
    attributes: dict[str, Any] = field(default_factory=dict)
    time: int | None = None
    error: str | None = None
    timed: bool = True
    subagents: "list[Transcript]" = field(default_factory=list)


@dataclass(slots=True)
class Transcript:
    name: str = "agent"
    entries: list[Entry | Step] = field(default_factory=list)
    tools: list[Any] = field(default_factory=list)
    metadata: dict[str, Any] = field(default_factory=dict)
    history: list[ChatMessage] = field(default_factory=list)  # earlier turns, which belong to other traces
    session: str | None = None
    error: str | None = None  # why the harness stopped the run
    # Totals for the run, where the format does not give them for each reply.
    tokens: int | None = None
    cost: float | None = None


def compaction(summary: str, time: int | None = None) -> Step:
    """The harness replaced the earlier context with `summary`."""
    attributes = {SpanAttributes.OUTPUT_VALUE: summary or "The context was compacted.", names.COMPACTION: True}
    return Step("compaction", "CHAIN", attributes, time)


class TraceIds:
    """Ids made from a run's content, so that they are the same wherever the file is. Identical runs count up."""

    def __init__(self) -> None:
        self._seen: Counter[bytes] = Counter()

    def of(self, transcript: Transcript) -> str:
        digest = hashlib.sha256(to_json(transcript).encode())
        self._seen[key := digest.digest()] += 1
        digest.update(str(self._seen[key]).encode())
        return digest.hexdigest()[:32]


def spans(transcript: Transcript, trace_id: str, place: int = 0) -> list[Row]:
    """An AGENT span over an LLM span for each reply and a TOOL span for each call, and the same for each subagent.

    Each message is kept once: an LLM span's input holds only what the user and the system said since the last reply.
    A span whose start or end the format does not give is marked as made up. `place` is the run's number in its file.
    """
    rows: list[Row] = []
    _Builder(transcript, trace_id, rows, _first_time(transcript) or MADE_UP_EPOCH + place * _RUN_GAP).build("")
    replies = [row for row in rows if row[names.KIND] == "LLM"]
    _book(replies, transcript.cost, SpanAttributes.LLM_COST_TOTAL, SpanAttributes.LLM_COST_TOTAL)
    _book(replies, transcript.tokens, SpanAttributes.LLM_TOKEN_COUNT_TOTAL, SpanAttributes.LLM_TOKEN_COUNT_PROMPT)
    return rows


def _first_time(transcript: Transcript) -> int | None:
    return next((entry.time for entry in transcript.entries if entry.time), None)


def _book(replies: list[Row], total: float | None, key: str, itemised: str) -> None:
    """Only LLM spans are summed, so a run's total goes on its last reply."""
    if total and not any(row.get(names.PREFIX + itemised) for row in replies):
        for row in replies:
            _set(row, key, total if row is replies[-1] else 0)


class _Builder:
    def __init__(self, transcript: Transcript, trace_id: str, rows: list[Row], clock: int) -> None:
        self._transcript = transcript
        self._trace_id = trace_id
        self._rows = rows
        self._clock = clock  # no span may start before this
        self._parent = ""
        self._known: int | None = None  # the time of the entry before, if it has one
        self._unanswered = Unanswered()
        self._asked_at: dict[int, int | None] = {}  # for the calls whose wait can be their own
        self._heard = list(transcript.history)
        self._tools = [{ToolAttributes.TOOL_JSON_SCHEMA: to_json(tool)} for tool in transcript.tools]

    def build(self, parent_id: str) -> Row:
        transcript = self._transcript
        self._parent, first = parent_id, len(self._rows)
        about = {SpanAttributes.METADATA: transcript.metadata or None, SpanAttributes.SESSION_ID: transcript.session}
        root = self._add(transcript.name, "AGENT", about)
        self._parent = root[names.SPAN_ID]
        for entry in transcript.entries:
            if isinstance(entry, Step):
                self._step(entry)
            elif entry.message.role == "assistant":
                self._reply(entry)
            elif entry.message.role != "tool" or not self._result(entry):
                self._heard.append(entry.message)
                if entry.message.role == "system" and not entry.time:
                    continue
            self._known = entry.time
            self._clock = max(self._clock, entry.time or 0)
        said = [one for one in transcript.entries if isinstance(one, Entry) and one.message.role != "system"]
        _set(
            root,
            SpanAttributes.INPUT_VALUE,
            next((one.message.text for one in said if one.message.role == "user"), None),
        )
        if said and said[-1].message.role == "assistant" and not said[-1].message.requests and not said[-1].error:
            _set(root, SpanAttributes.OUTPUT_VALUE, said[-1].message.text)
        closing = [message for message in self._heard if message.role == "user"]
        _set(root, names.CLOSING_MESSAGE, merged(closing).text if closing else None)
        self._close(root, said[0].time if said else None, self._known, transcript.error)
        root[names.END] = max(self._clock, *(row[names.END] for row in self._rows[first:]))
        return root

    def _add(self, name: str, kind: str, attributes: dict[str, Any]) -> Row:
        row = span_row(
            trace_id=self._trace_id,
            span_id=hashlib.sha256(f"{self._trace_id}{len(self._rows)}".encode()).hexdigest()[:16],
            parent_id=self._parent,
            name=name,
            kind=kind,
            start=self._clock,
            end=self._clock + _STEP,
            attributes=attributes | {names.MADE_UP_TIMES: True},
            status="UNSET",
        )
        self._clock += _STEP
        self._rows.append(row)
        return row

    @staticmethod
    def _close(row: Row, began: int | None, ended: int | None, error: str | None, seconds: float | None = None) -> None:
        row[names.STATUS], row[names.STATUS_MESSAGE] = "OK" if error is None else "ERROR", error or ""
        if seconds is not None:
            began = row[names.START]
            ended = row[names.START] + round(seconds * 1e6)
        if began and ended:
            row[names.END] = max(ended, row[names.END])
            _set(row, names.MADE_UP_TIMES, None)

    def _nest(self, subagents: list[Transcript], row: Row) -> None:
        for subagent in subagents:
            began = _first_time(subagent) if self._known else None
            builder = _Builder(subagent, self._trace_id, self._rows, max(self._clock, began or 0))
            end = builder.build(row[names.SPAN_ID])[names.END]
            # With real times, a subagent may work beside its parent and its siblings.
            if began is None:
                self._clock = row[names.END] = end

    def _step(self, step: Step) -> None:
        row = self._add(step.name, step.kind, step.attributes)
        self._nest(step.subagents, row)
        self._close(row, self._known if step.timed else None, step.time, step.error)

    def _reply(self, entry: Entry) -> None:
        if not entry.scripted:
            self._llm(entry)
        self._clock = max(self._clock, entry.time or 0)
        self._known = entry.time
        self._asked_at, asked = {}, []
        for request in entry.message.requests:
            asked.append((len(self._rows), request))
            self._asked_at[len(self._rows)] = entry.time
            call = {
                SpanAttributes.TOOL_NAME: request.tool,
                SpanAttributes.TOOL_ID: request.id or None,
                SpanAttributes.INPUT_VALUE: request.arguments,
                names.NO_RESULT: True,
            }
            row = self._add(request.tool, "TOOL", call)
            if entry.subagents:
                self._nest(entry.subagents.get(request.id, []), row)
        self._unanswered.ask(asked)

    def _llm(self, entry: Entry) -> None:
        attributes = {
            SpanAttributes.LLM_MODEL_NAME: entry.model,
            SpanAttributes.LLM_INPUT_MESSAGES: [to_openinference(message) for message in self._heard] or None,
            SpanAttributes.LLM_OUTPUT_MESSAGES: None if entry.error else [to_openinference(entry.message)],
            SpanAttributes.LLM_TOOLS: self._tools or None,
            names.SAME_TOOLS: bool(self._transcript.tools and not self._tools) or None,
            SpanAttributes.LLM_TOKEN_COUNT_PROMPT: entry.prompt_tokens,
            SpanAttributes.LLM_TOKEN_COUNT_COMPLETION: entry.completion_tokens,
            SpanAttributes.LLM_FINISH_REASON: entry.finish_reason,
        }
        if entry.cached_tokens:
            attributes[SpanAttributes.LLM_TOKEN_COUNT_PROMPT_DETAILS_CACHE_READ] = entry.cached_tokens
        if entry.cost is not None:
            attributes[SpanAttributes.LLM_COST_TOTAL] = entry.cost
        row = self._add(entry.model or "llm", "LLM", attributes)
        self._close(row, self._known if entry.timed else None, entry.time, entry.error, entry.seconds)
        self._heard, self._tools = [], []

    def _result(self, entry: Entry) -> bool:
        number = self._unanswered.answered_by(entry.message)
        if number is None:
            return False
        row = self._rows[number]
        _set(row, names.NO_RESULT, None)
        _set(
            row, SpanAttributes.OUTPUT_VALUE, entry.message.text if entry.error is None else entry.message.text or None
        )
        if entry.exit_code is not None:
            _set(row, names.EXIT_CODE, entry.exit_code)
        if entry.cut:
            _set(row, names.CUT_RESULT, True)
        error = entry.error or ("" if entry.message.is_error else None)
        self._close(row, self._asked_at.get(number) if entry.timed else None, entry.time, error, entry.seconds)
        self._asked_at = {}  # the reply's other calls may have queued behind this one
        return True


def _set(row: Row, key: str, value: Any) -> None:
    row[names.PREFIX + key] = value
