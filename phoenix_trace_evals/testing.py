"""Build traces in a line, to test rules with.

>>> trace = agent("Cancel order 17").call("cancel_order", order_id=17, error="timed out").answer("It is cancelled.")
>>> fired("false_success", trace)
True
"""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from itertools import zip_longest
from typing import Any, Self, TypeAlias

import pandas as pd
from openinference.semconv.trace import DocumentAttributes, SpanAttributes

from .conventions.chat import ChatMessage, Request
from .engine.config import ConfigLike
from .engine.plan import make_plan
from .engine.report import CRASHED, RuleResults
from .engine.rule import Rule
from .engine.runner import run
from .engine.verdict import CLEAN, HIT, UNCHECKED
from .errors import TraceEvalsError
from .spans import names, transcript
from .spans.tables import frame_of
from .spans.transcript import Entry, SpanEntry, Transcript
from .values import as_text, json_bytes, to_json

__all__ = ["TraceBuilder", "agent", "findings", "fired", "outcome"]

_START = datetime(2026, 1, 1, tzinfo=UTC)
_TOKENS = 100, 10


class TraceBuilder:
    """Each method adds to the run and returns the builder."""

    def __init__(self, run: Transcript, start: datetime, model: str, ids: Mapping[str, str]) -> None:
        self._run = run
        self._ids = ids
        self._now = int(start.timestamp() * 1e6)
        self._model = model
        self._calls = 0

    def user(self, text: str, *, seconds: float = 0) -> Self:
        """The user speaks, in the same trace."""
        return self._add(Entry(ChatMessage("user", text), self._after(seconds)))

    def next_trace(self, text: str) -> Self:
        """The user speaks, in a chat with a trace a turn: everything so far becomes history."""
        self._run.history += [entry.message for entry in self._run.said]
        self._run.entries = []
        return self.user(text)

    def call(
        self,
        tool: str,
        arguments: Mapping[str, Any] | str | None = None,
        /,
        *,
        result: Any = "ok",
        error: str | None = None,
        seconds: float = 0.2,
        saying: str = "",
        **named: Any,
    ) -> Self:
        """The model calls a tool, which returns `result` or raises `error`. Arguments may be raw text."""
        self._calls += 1
        text = arguments if isinstance(arguments, str) else to_json({**(arguments or {}), **named})
        request = Request(f"call_{self._calls}", tool, text)
        self._add(Entry(ChatMessage("assistant", saying, (request,)), self._after(1), self._model, *_TOKENS))
        reply = ChatMessage("tool", as_text(result) if error is None else f"Error: {error}", (), request.id, tool)
        return self._add(Entry(reply, self._after(seconds), error=error))

    def read(self, path: str, content: str = "contents") -> Self:
        return self.call("read_file", path=path, result=content)

    def edit(self, path: str, old: str = "old", new: str = "new", *, error: str | None = None) -> Self:
        return self.call("edit_file", path=path, old_string=old, new_string=new, error=error)

    def write(self, path: str, content: str, *, error: str | None = None) -> Self:
        return self.call("write_file", path=path, content=content, error=error)

    def run(self, command: str, output: str = "", *, exit_code: int = 0, seconds: float = 0.2) -> Self:
        return self.call("bash", command=command, result=f"{output}\nExit code: {exit_code}".strip(), seconds=seconds)

    def retrieve(self, query: str, documents: Sequence[str] = (), scores: Sequence[float] = ()) -> Self:
        listed = [
            {DocumentAttributes.DOCUMENT_CONTENT: text, DocumentAttributes.DOCUMENT_SCORE: score}
            for text, score in zip_longest(documents, scores)
        ]
        attributes = {SpanAttributes.INPUT_VALUE: query, SpanAttributes.RETRIEVAL_DOCUMENTS: listed or None}
        return self.span("retrieve", "RETRIEVER", attributes)

    def span(
        self,
        name: str,
        kind: str = "CHAIN",
        attributes: Mapping[str, Any] | None = None,
        *,
        error: str | None = None,
        seconds: float = 0.2,
    ) -> Self:
        """Any other span, under the root."""
        return self._add(SpanEntry(name, kind, dict(attributes or {}), self._after(seconds), error))

    def answer(
        self,
        text: str,
        *,
        tokens: tuple[int, int] = _TOKENS,
        finish_reason: str | None = None,
        seconds: float = 1,
        error: str | None = None,
    ) -> Self:
        """The model replies, or its API raises `error`. `tokens` are the prompt's and the completion's."""
        prompt, completion = (None, None) if error else tokens
        message = ChatMessage("assistant", text)
        return self._add(Entry(message, self._after(seconds), self._model, prompt, completion, finish_reason, error))

    def spans(self) -> pd.DataFrame:
        """The trace as a Phoenix span dataframe."""
        content = json_bytes([self._run, self._ids] if self._ids else self._run)
        rows = transcript.spans(self._run, transcript.TraceIds().of(content))
        return frame_of([row | {names.PREFIX + key: one for key, one in self._ids.items()} for row in rows])

    def _after(self, seconds: float) -> int:
        self._now += round(seconds * 1e6)
        return self._now

    def _add(self, entry: Entry | SpanEntry) -> Self:
        self._run.entries.append(entry)
        return self


def agent(
    task: str,
    *,
    system: str | None = None,
    tools: Mapping[str, Mapping[str, Any] | None] | Sequence[str | Mapping[str, Any]] | None = None,
    session: str | None = None,
    user: str | None = None,
    model: str = "test-model",
    metadata: Mapping[str, Any] | None = None,
    start: datetime = _START,
) -> TraceBuilder:
    """Begin a trace, with the ids of its `session` and `user`.

    `tools` maps the names of the tools on offer to their JSON schemas, or lists their names or their definitions.
    """
    history = [ChatMessage("system", system)] if system else []
    begun = Transcript(tools=_definitions(tools or ()), metadata=dict(metadata or {}), history=history)
    ids = {SpanAttributes.SESSION_ID: session, SpanAttributes.USER_ID: user}
    return TraceBuilder(begun, start, model, {key: one for key, one in ids.items() if one is not None}).user(task)


def _definitions(tools: Mapping[str, Any] | Sequence[str | Mapping[str, Any]]) -> list[Any]:
    if isinstance(tools, Mapping):
        return [{"name": name, "parameters": schema} for name, schema in tools.items()]
    listed = [tools] if isinstance(tools, str) else tools
    return [{"name": tool, "parameters": None} if isinstance(tool, str) else tool for tool in listed]


Tested: TypeAlias = TraceBuilder | pd.DataFrame


def findings(rule: str | Rule, trace: Tested, *, config: ConfigLike = None, **options: Any) -> pd.DataFrame:
    """The rule's findings. No config file is read unless one is given."""
    return _report(rule, trace, config, options).findings


def fired(rule: str | Rule, trace: Tested, *, config: ConfigLike = None, **options: Any) -> bool:
    return not findings(rule, trace, config=config, **options).empty


def outcome(rule: str | Rule, trace: Tested, *, config: ConfigLike = None, **options: Any) -> str:
    """`hit`, `clean` or `unchecked`, for one trace."""
    found: str = _report(rule, trace, config, options).outcomes.item()
    return found if found in (HIT, CLEAN) else UNCHECKED


def _report(rule: str | Rule, trace: Tested, config: ConfigLike, options: dict[str, Any]) -> RuleResults:
    name = rule if isinstance(rule, str) else rule.name
    plan = make_plan(config or {}, [rule], options={name: options})
    report = run(plan, [trace.spans() if isinstance(trace, TraceBuilder) else trace])
    if report.errors:
        raise TraceEvalsError(f"{CRASHED}: {report.errors[name]}")
    return report
