"""The transcript builder: a run's messages, in order, become one trace."""

import hashlib
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import msgspec

from ..conventions.chat import ChatMessage, Request, Unanswered, merged
from ..conventions.messages.openinference import to_openinference
from ..values import json_bytes, to_json
from . import names
from .rows import Row, check_times

# Where made-up times begin. A file's runs are a minute apart, so that they keep its order.
MADE_UP_EPOCH = int(datetime(2020, 1, 1, tzinfo=UTC).timestamp()) * 10**6
_RUN_GAP = 60 * 10**6
# Spans start at least this far apart, in microseconds, so that their order survives any rounding.
_STEP = 100
# An odd stride reaches every 64-bit id once, and a large one makes neighbours look unlike.
_ID_STRIDE = 0x9E3779B97F4A7C15

_MADE_UP = names.PREFIX + names.MADE_UP_TIMES
_NO_RESULT = names.PREFIX + names.NO_RESULT
# Copying a dict is quicker than building one.
_BLANK_ROW: Row = {
    **dict.fromkeys((names.TRACE_ID, names.SPAN_ID, names.PARENT_ID, names.NAME, names.KIND, names.START, names.END)),
    **{names.STATUS: "UNSET", names.STATUS_MESSAGE: "", names.EVENTS: (), _MADE_UP: True},
}


class Entry(msgspec.Struct, gc=False):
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

    def nest(self, call_id: str, subagent: "Transcript") -> None:
        self.subagents = self.subagents or {}
        self.subagents.setdefault(call_id, []).append(subagent)


@dataclass(slots=True)
class SpanEntry:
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
    entries: list[Entry | SpanEntry] = field(default_factory=list)
    tools: list[Any] = field(default_factory=list)
    metadata: dict[str, Any] = field(default_factory=dict)
    history: list[ChatMessage] = field(default_factory=list)  # earlier turns, which belong to other traces
    session: str | None = None
    error: str | None = None  # why the harness stopped the run
    # Totals for the run, where the format does not give them for each reply.
    tokens: int | None = None
    cost: float | None = None

    @property
    def said(self) -> list[Entry]:
        return [entry for entry in self.entries if isinstance(entry, Entry)]

    @property
    def task(self) -> str:
        return next((entry.message.text for entry in self.said if entry.message.role == "user"), "")

    @property
    def calls(self) -> list[tuple[Entry, Request]]:
        """Each with the reply that made it."""
        return [(entry, call) for entry in self.said for call in entry.message.requests]

    @property
    def start(self) -> int | None:
        return next((entry.time for entry in self.entries if entry.time), None)

    def keep_start(self, start: int | None) -> None:
        """A run whose first prompt was rewound still begins when that did, which is how `upload` knows it again."""
        if start and self.entries and all(entry.time != start for entry in self.entries):
            self.entries.insert(0, SpanEntry("rewind", "UNKNOWN", time=start, timed=False))


def compaction(summary: str, time: int | None = None) -> SpanEntry:
    """The harness replaced the earlier context with `summary`."""
    attributes = {"output.value": summary or "The context was compacted.", names.COMPACTION: True}
    return SpanEntry("compaction", "CHAIN", attributes, time)


class TraceIds:
    """Ids made from a run's content, so that they are the same wherever the file is. Identical runs count up."""

    def __init__(self, earlier: dict[bytes, int] | None = None) -> None:
        """`earlier` is the `counts` of the runs that came before these."""
        self.counts: dict[bytes, int] = {}  # how often each run has come, by its digest
        self._earlier = earlier or {}

    def of(self, transcript: Transcript | bytes) -> str:
        """Of a transcript, or of its JSON. Users keep these ids, and any change to its fields changes them all."""
        digest = hashlib.sha256(transcript if isinstance(transcript, bytes) else json_bytes(transcript))
        key = digest.digest()
        self.counts[key] = self.counts.get(key, 0) + 1
        digest.update(str(self._earlier.get(key, 0) + self.counts[key]).encode())
        return digest.hexdigest()[:32]

    def count_if_new(self, counts: dict[bytes, int]) -> bool:
        """Take on runs that were given their ids elsewhere, unless one has come here already."""
        if is_new := self.counts.keys().isdisjoint(counts) and self._earlier.keys().isdisjoint(counts):
            self.counts |= counts
        return is_new


def spans(transcript: Transcript, trace_id: str, place: int = 0) -> list[Row]:
    """An AGENT span over an LLM span for each reply and a TOOL span for each call, and the same for each subagent.

    Each message is kept once: an LLM span's input holds only what the user and the system said since the last reply.
    A span whose start or end the format does not give is marked as made up. `place` is the run's number in its file.
    """
    rows: list[Row] = []
    _Builder(transcript, trace_id, rows, transcript.start or MADE_UP_EPOCH + place * _RUN_GAP).build(None)
    check_times(rows[0])
    _spread_total(rows, transcript.cost, "attributes.llm.cost.total", "attributes.llm.cost.total")
    _spread_total(rows, transcript.tokens, "attributes.llm.token_count.total", "attributes.llm.token_count.prompt")
    return rows


def _spread_total(rows: list[Row], total: float | None, column: str, itemised: str) -> None:
    """Only LLM spans are summed, so a run's total goes on its last reply."""
    if total and not any(row.get(itemised) for row in rows):
        replies = [row for row in rows if row[names.KIND] == "LLM"]
        for row in replies:
            row[column] = total if row is replies[-1] else 0


class _Builder:
    def __init__(self, transcript: Transcript, trace_id: str, rows: list[Row], clock: int) -> None:
        self._transcript = transcript
        self._trace_id = trace_id
        self._first_id = int(trace_id[:16], 16)
        self._rows = rows
        self._clock = clock  # no span may start before this
        self._parent: str | None = None
        self._previous_time: int | None = None  # the time of the entry before, if it has one
        self._unanswered = Unanswered()
        self._asked_at: dict[int, int | None] = {}  # for the calls whose wait can be their own
        self._next_input = list(transcript.history)
        self._tools = [{"tool.json_schema": to_json(tool)} for tool in transcript.tools]

    def build(self, parent_id: str | None) -> Row:
        transcript = self._transcript
        self._parent, first = parent_id, len(self._rows)
        root = self._add(transcript.name, "AGENT")
        root["attributes.metadata"] = transcript.metadata or None
        root["attributes.session.id"] = transcript.session
        if transcript.session:
            root[names.PREFIX + names.WHOLE_SESSION] = True
        self._parent = root[names.SPAN_ID]
        for entry in transcript.entries:
            if isinstance(entry, SpanEntry):
                self._step(entry)
            elif entry.message.role == "assistant":
                self._reply(entry)
            elif entry.message.role != "tool" or not self._result(entry):
                self._next_input.append(entry.message)
                if entry.message.role == "system" and not entry.time:
                    continue
            self._previous_time = entry.time
            if entry.time and entry.time > self._clock:
                self._clock = entry.time
        said = [one for one in transcript.said if one.message.role != "system"]
        root["attributes.input.value"] = next((one.message.text for one in said if one.message.role == "user"), None)
        if said and said[-1].message.role == "assistant" and not said[-1].message.requests and not said[-1].error:
            root["attributes.output.value"] = said[-1].message.text
        closing = [message for message in self._next_input if message.role == "user"]
        root[names.PREFIX + names.CLOSING_MESSAGE] = merged(closing).text if closing else None
        self._close(root, said[0].time if said else None, self._previous_time, transcript.error)
        root[names.END] = max(self._clock, *[row[names.END] for row in self._rows[first:]])
        return root

    def _add(self, name: str, kind: str) -> Row:
        row = _BLANK_ROW.copy()
        row[names.SPAN_ID] = ((self._first_id + len(self._rows) * _ID_STRIDE) % 2**64).to_bytes(8).hex()
        row[names.TRACE_ID], row[names.PARENT_ID] = self._trace_id, self._parent
        row[names.NAME], row[names.KIND] = name, kind
        row[names.START] = self._clock
        row[names.END] = self._clock = self._clock + _STEP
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
            row[_MADE_UP] = None

    def _nest(self, subagents: list[Transcript], row: Row) -> None:
        for subagent in subagents:
            began = subagent.start if self._previous_time else None
            builder = _Builder(subagent, self._trace_id, self._rows, max(self._clock, began or 0))
            end = builder.build(row[names.SPAN_ID])[names.END]
            row[names.END] = max(row[names.END], end)
            # With real times, a subagent may work beside its parent and its siblings.
            if began is None:
                self._clock = end

    def _step(self, step: SpanEntry) -> None:
        row = self._add(step.name, step.kind)
        row.update({names.PREFIX + key: value for key, value in step.attributes.items()})
        self._nest(step.subagents, row)
        self._close(row, self._previous_time if step.timed else None, step.time, step.error)

    def _reply(self, entry: Entry) -> None:
        if not entry.scripted:
            self._llm(entry)
        if entry.time and entry.time > self._clock:
            self._clock = entry.time
        self._previous_time = entry.time
        self._asked_at, asked = {}, []
        for request in entry.message.requests:
            asked.append((len(self._rows), request))
            self._asked_at[len(self._rows)] = entry.time
            row = self._add(request.tool, "TOOL")
            row["attributes.tool.name"], row["attributes.tool.id"] = request.tool, request.id or None
            row["attributes.input.value"] = request.arguments
            row[_NO_RESULT] = True
            if entry.subagents:
                self._nest(entry.subagents.get(request.id, []), row)
        self._unanswered.ask(asked)

    def _llm(self, entry: Entry) -> None:
        row = self._add(entry.model or "llm", "LLM")
        row["attributes.llm.model_name"] = entry.model
        row["attributes.llm.finish_reason"] = entry.finish_reason
        row["attributes.llm.token_count.prompt"] = entry.prompt_tokens
        row["attributes.llm.token_count.completion"] = entry.completion_tokens
        row["attributes.llm.output_messages"] = None if entry.error else [to_openinference(entry.message)]
        if self._next_input:
            row["attributes.llm.input_messages"] = list(map(to_openinference, self._next_input))
            self._next_input = []
        if self._tools:
            row["attributes.llm.tools"], self._tools = self._tools, []
        elif self._transcript.tools:
            row[names.PREFIX + names.SAME_TOOLS] = True
        if entry.cached_tokens:
            row["attributes.llm.token_count.prompt_details.cache_read"] = entry.cached_tokens
        if entry.cost is not None:
            row["attributes.llm.cost.total"] = entry.cost
        self._close(row, self._previous_time if entry.timed else None, entry.time, entry.error, entry.seconds)

    def _result(self, entry: Entry) -> bool:
        number = self._unanswered.answered_by(entry.message)
        if number is None:
            return False
        row = self._rows[number]
        row[_NO_RESULT] = None
        row["attributes.output.value"] = entry.message.text if entry.error is None else entry.message.text or None
        if entry.exit_code is not None:
            row[names.PREFIX + names.EXIT_CODE] = entry.exit_code
        if entry.cut:
            row[names.PREFIX + names.CUT_RESULT] = True
        error = entry.error or ("" if entry.message.is_error else None)
        self._close(row, self._asked_at.get(number) if entry.timed else None, entry.time, error, entry.seconds)
        self._asked_at = {}  # the reply's other calls may have queued behind this one
        return True
