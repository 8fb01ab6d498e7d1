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
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    finish_reason: str | None = None
    error: str | None = None  # what the model's API or the tool raised


@dataclass(slots=True)
class Step:
    """Something that is no message, such as a retrieval."""

    name: str
    kind: str
    attributes: dict[str, Any] = field(default_factory=dict)
    time: int | None = None
    error: str | None = None


@dataclass(slots=True)
class Transcript:
    name: str = "agent"
    entries: list[Entry | Step] = field(default_factory=list)
    tools: list[Any] = field(default_factory=list)
    metadata: dict[str, Any] = field(default_factory=dict)
    history: list[ChatMessage] = field(default_factory=list)  # earlier turns, which belong to other traces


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
    """An AGENT span over an LLM span for each reply and a TOOL span for each call.

    Each message is kept once: an LLM span's input holds only what the user and the system said since the last reply.
    A span whose start or end the format does not give is marked as made up. `place` is the run's number in its file.
    """
    first = next((entry.time for entry in transcript.entries if entry.time), None)
    return _Builder(transcript, trace_id, first or MADE_UP_EPOCH + place * _RUN_GAP).build()


class _Builder:
    def __init__(self, transcript: Transcript, trace_id: str, clock: int) -> None:
        self._transcript = transcript
        self._trace_id = trace_id
        self._clock = clock  # no span may start before this
        self._known: int | None = None  # the time of the entry before, if it has one
        self._rows: list[Row] = []
        self._unanswered = Unanswered()
        self._asked_at: dict[int, int | None] = {}
        self._heard = list(transcript.history)
        self._tools = [{ToolAttributes.TOOL_JSON_SCHEMA: to_json(tool)} for tool in transcript.tools]

    def build(self) -> list[Row]:
        transcript = self._transcript
        root = self._add(transcript.name, "AGENT", {SpanAttributes.METADATA: transcript.metadata or None})
        for entry in transcript.entries:
            if isinstance(entry, Step):
                self._close(self._add(entry.name, entry.kind, entry.attributes), self._known, entry.time, entry.error)
            elif entry.message.role == "assistant":
                self._reply(entry)
            elif entry.message.role != "tool" or not self._result(entry):
                self._heard.append(entry.message)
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
        self._close(root, said[0].time if said else None, self._known, None)
        root[names.END] = self._clock
        return self._rows

    def _add(self, name: str, kind: str, attributes: dict[str, Any]) -> Row:
        row = span_row(
            trace_id=self._trace_id,
            span_id=hashlib.sha256(f"{self._trace_id}{len(self._rows)}".encode()).hexdigest()[:16],
            parent_id=self._rows[0][names.SPAN_ID] if self._rows else "",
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
    def _close(row: Row, began: int | None, ended: int | None, error: str | None) -> None:
        row[names.STATUS], row[names.STATUS_MESSAGE] = "OK" if error is None else "ERROR", error or ""
        if began and ended:
            row[names.END] = max(ended, row[names.END])
            _set(row, names.MADE_UP_TIMES, None)

    def _reply(self, entry: Entry) -> None:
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
        self._close(self._add(entry.model or "llm", "LLM", attributes), self._known, entry.time, entry.error)
        self._clock = max(self._clock, entry.time or 0)
        self._heard, self._tools = [], []
        self._unanswered.ask(enumerate(entry.message.requests, len(self._rows)))
        for request in entry.message.requests:
            self._asked_at[len(self._rows)] = entry.time
            call = {
                SpanAttributes.TOOL_NAME: request.tool,
                SpanAttributes.TOOL_ID: request.id or None,
                SpanAttributes.INPUT_VALUE: request.arguments,
                names.NO_RESULT: True,
            }
            self._add(request.tool, "TOOL", call)

    def _result(self, entry: Entry) -> bool:
        number = self._unanswered.answered_by(entry.message)
        if number is None:
            return False
        row = self._rows[number]
        _set(row, names.NO_RESULT, None)
        _set(
            row, SpanAttributes.OUTPUT_VALUE, entry.message.text if entry.error is None else entry.message.text or None
        )
        self._close(row, self._asked_at[number], entry.time, entry.error or ("" if entry.message.is_error else None))
        return True


def _set(row: Row, key: str, value: Any) -> None:
    row[names.PREFIX + key] = value
