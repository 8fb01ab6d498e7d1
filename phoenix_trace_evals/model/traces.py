"""`Traces`: the tables that rules read."""

import copy
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from openinference.semconv.trace import SpanAttributes

from ..frame import names
from ..frame.spanframe import Attribute, SpanFrame
from ..frame.values import structured, without_nulls
from . import progress
from .clauses import Clauses
from .coding.records import Action, Edit, TestRun
from .coding.replay import may_code, plain_action
from .coding.work import Work
from .conversation import Conversations
from .failures import Failure, Failures
from .graph_nodes import Node, nodes_in
from .needs import Needs
from .prompts import Prompts
from .records import LlmCall, Message, Retrieval, ToolCall, Trace
from .results import is_masked
from .settings import Settings
from .span_errors import SpanErrors, headline
from .steps import Step, steps_of
from .tables import table, text_column
from .targets import Targets
from .tasks import Attempt, attempts, trace_attribute
from .tree import SpanTree
from .vocabulary import tokens


class _Tables:
    """Built on first use, and shared by every rule's view of the batch."""

    def __init__(self, frame: pd.DataFrame, settings: Settings) -> None:
        self.settings = settings
        self.tree = SpanTree(SpanFrame(frame))
        self.errors = SpanErrors(self.tree, settings.words)
        self.prompts = Prompts(self.tree)
        self.traces = Conversations(self.tree, self.errors, self.prompts, settings).traces()
        self.targets = Targets(settings.words)
        self.by_id = {trace.trace_id: trace for trace in self.traces}
        self._views: dict[tuple[str, int], pd.DataFrame] = {}

    def intact(self, name: str, needs: int) -> pd.DataFrame:
        """A table, less the rows that lack any of `needs`."""
        rows = getattr(self, name)
        lacking = (rows["absent"].to_numpy() | rows["lost"].to_numpy()) & needs
        key = name, int(np.bitwise_or.reduce(lacking))
        if key not in self._views:
            self._views[key] = rows[lacking == 0] if key[1] else rows
        return self._views[key].copy(deep=False)

    @cached_property
    def tool_calls(self) -> pd.DataFrame:
        return table([call for trace in self.traces for call in trace.tool_calls], ToolCall)

    @cached_property
    def llm_calls(self) -> pd.DataFrame:
        return table([call for trace in self.traces for call in trace.llm_calls], LlmCall)

    @cached_property
    def messages(self) -> pd.DataFrame:
        return table([message for trace in self.traces for message in trace.messages], Message)

    @cached_property
    def retrievals(self) -> pd.DataFrame:
        return table([search for trace in self.traces for search in trace.retrievals], Retrieval)

    @cached_property
    def failures_by_trace(self) -> dict[str, list[Failure]]:
        failures = Failures(self.settings)
        return {trace.trace_id: failures.of(trace) for trace in self.traces}

    @cached_property
    def failures(self) -> pd.DataFrame:
        return table([failure for found in self.failures_by_trace.values() for failure in found], Failure)

    @cached_property
    def work(self) -> dict[str, Work]:
        clauses = Clauses(self.settings.words)
        return {one.trace_id: Work(one, clauses) for one in self.traces if any(map(may_code, one.tool_calls))}

    @cached_property
    def actions(self) -> pd.DataFrame:
        return table([action for trace in self.traces for action in self.actions_of(trace)], Action)

    def actions_of(self, trace: Trace) -> list[Action]:
        work = self.work.get(trace.trace_id)
        return work.actions if work else list(map(plain_action, trace.tool_calls))

    @cached_property
    def attempts(self) -> dict[str, Attempt]:
        return attempts(self.tree, self.traces, self.settings.tasks, self.settings.outcomes)

    @cached_property
    def nodes(self) -> dict[str, list[Node]]:
        return nodes_in(self.tree)

    @cached_property
    def compactions(self) -> list[int]:
        is_marked = self.tree.frame.attribute(names.COMPACTION).present()
        return list(map(int, np.flatnonzero(is_marked[self.tree.rows])))

    @cached_property
    def edits(self) -> pd.DataFrame:
        return table([edit for work in self.work.values() for edit in work.edits], Edit)

    @cached_property
    def test_runs(self) -> pd.DataFrame:
        return table([run for work in self.work.values() for run in work.test_runs], TestRun)

    @cached_property
    def spans(self) -> pd.DataFrame:
        tree = self.tree
        errors, tools, models = ([""] * tree.size for _ in range(3))
        for position, error in self.errors.raised.items():
            errors[position] = headline(error) or "no reason recorded"
        counted = ~np.isin(tree.kind, ("LLM", "TOOL"))
        for trace in self.traces:
            for llm in trace.llm_calls:
                models[llm.position], counted[llm.position] = llm.model, True
            for call in trace.tool_calls:
                if call.position != call.asked_at:
                    tools[call.position], counted[call.position] = call.tool, True
        return pd.DataFrame(
            {
                "trace_id": text_column(tree.trace_ids).take(tree.trace),
                "span_id": tree.span_id,
                "trace": tree.trace,
                "parent_id": tree.parent_id,
                "position": np.arange(tree.size),
                "parent": tree.parent,
                "name": tree.name,
                "kind": text_column(tree.kind),
                "tool": text_column(tools),
                "model": text_column(models),
                "start": _times(tree.start),
                "end": _times(tree.end),
                "seconds": tree.seconds,
                "error": text_column(errors),
                "depth": tree.depth,
                "children": tree.children,
                "orphan": tree.orphan,
                "in_cycle": tree.in_cycle,
                "duplicate": ~counted,
                "has_llm_below": tree.has_below(tree.kind == "LLM"),
            },
            copy=False,
        )

    @cached_property
    def runs(self) -> pd.DataFrame:
        tree, traces = self.tree, self.traces
        frame, firsts, rows = tree.frame, tree.bounds[:-1], tree.rows[tree.roots]
        runs = table(traces, Trace).rename(columns={"start": "position"})
        start = tree.start[firsts]
        end = np.maximum.reduceat(tree.end, firsts) if tree.size else tree.end
        return runs.assign(
            start=_times(start),
            seconds=np.where(runs.absent & int(Needs.TIMES), np.nan, (end - start) / 1e6),
            spans=np.diff(tree.bounds),
            tool_calls=np.array([len(trace.tool_calls) for trace in traces], dtype=int),
            llm_calls=np.array([len(trace.llm_calls) for trace in traces], dtype=int),
            tokens=np.array([_sum([call.tokens for call in trace.llm_calls]) for trace in traces], dtype=float),
            cost=np.array([_sum([call.cost for call in trace.llm_calls]) for trace in traces], dtype=float),
            model=text_column([_main_model(trace) for trace in traces]),
            task=text_column([trace.task for trace in traces]),
            source=text_column([source or "" for source in frame.cells(names.SOURCE).texts(rows)]),
            line=frame.cells(names.LINE).numbers(rows),
        ).drop(columns="stop")


class Traces:
    """A batch of whole traces, as tables. `docs/writing-rules.md` lists their columns.

    A rule's view leaves out the rows that lack what the rule needs. Each row's `record` is the same thing as an object.
    """

    def __init__(self, spans: pd.DataFrame, settings: Settings | None = None) -> None:
        self.settings = settings or Settings()
        self._tables = _Tables(spans, self.settings)
        self._frame = spans
        self._needs = 0
        self._groups: set[str] | None = None  # the attributes that a read from Phoenix would have for this rule

    def having(self, needs: Needs, attributes: Sequence[str] = ()) -> "Traces":
        view = copy.copy(self)
        view._needs = int(needs)
        view._groups = {*(self._groups or names.MODEL_GROUPS), *(key.partition(".")[0] for key in attributes)}
        return view

    def halves(self) -> list["Traces"]:
        """The same traces, as two batches."""
        tree = self._tables.tree
        parts = np.split(tree.rows, [tree.bounds[len(self) // 2]])
        return [Traces(self._frame.iloc[rows], self.settings) for rows in parts]

    def __len__(self) -> int:
        return len(self._tables.traces)

    def __iter__(self) -> Iterator[Trace]:
        return iter(self._tables.traces)

    def __contains__(self, trace_id: object) -> bool:
        return trace_id in self._tables.by_id

    def __getitem__(self, trace_id: str) -> Trace:
        return self._tables.by_id[trace_id]

    @property
    def spans(self) -> pd.DataFrame:
        return self._tables.spans.copy(deep=False)

    @property
    def runs(self) -> pd.DataFrame:
        # Tokens and cost that are known for only some calls still prove that a budget was passed.
        return self._tables.intact("runs", self._needs & ~int(Needs.TOKENS | Needs.COST))

    @property
    def tool_calls(self) -> pd.DataFrame:
        return self._tables.intact("tool_calls", self._needs)

    @property
    def llm_calls(self) -> pd.DataFrame:
        return self._tables.intact("llm_calls", self._needs)

    @property
    def retrievals(self) -> pd.DataFrame:
        return self._tables.intact("retrievals", self._needs)

    @property
    def messages(self) -> pd.DataFrame:
        return self._tables.messages.copy(deep=False)

    @property
    def failures(self) -> pd.DataFrame:
        return self._tables.failures.copy(deep=False)

    @property
    def actions(self) -> pd.DataFrame:
        return self._tables.intact("actions", self._needs)

    @property
    def edits(self) -> pd.DataFrame:
        return self._tables.intact("edits", self._needs)

    @property
    def test_runs(self) -> pd.DataFrame:
        return self._tables.intact("test_runs", self._needs)

    @property
    def work(self) -> list[Work]:
        """The runs that read, edit or test code."""
        return [work for work in self._tables.work.values() if work.is_coding]

    def steps(self, trace: Trace) -> list[Step]:
        """The trace's tool calls, cut into steps of one intent."""
        return steps_of(trace, self._tables.actions_of(trace), self._tables.compactions, self.settings.words)

    def actions_of(self, trace: Trace) -> list[Action]:
        """What each of the trace's tool calls was for."""
        return self._tables.actions_of(trace)

    def failures_of(self, trace: Trace) -> list[Failure]:
        return self._tables.failures_by_trace[trace.trace_id]

    def work_of(self, trace: Trace) -> Work | None:
        """What the trace did with files and commands, if it used any."""
        return self._tables.work.get(trace.trace_id)

    def nodes(self, trace: Trace) -> list[Node]:
        """Each visit to a node of the agent's graph, in order."""
        return self._tables.nodes.get(trace.trace_id, [])

    def attempt(self, trace: Trace) -> Attempt:
        """The `task` that the trace is a run of, and whether it `passed`, if that is known."""
        return self._tables.attempts[trace.trace_id]

    def trace_attribute(self, key: str) -> list[Any]:
        """An attribute of whole traces, such as `metadata.prompt_version`: one value for each, in order."""
        self._declared(key)
        return trace_attribute(self._tables.tree, self._tables.traces, key)

    def attribute(self, key: str, rows: pd.DataFrame) -> pd.Series:
        """A span attribute, for each row of any table. The rule must list a key of its own in `attributes`."""
        tree = self._tables.tree
        values = self._declared(key).take(tree.rows[rows.position.to_numpy()])
        return pd.Series([without_nulls(value) for value in values], index=rows.index, dtype=object)

    def has(self, key: str, rows: pd.DataFrame) -> pd.Series:
        """Whether each row's span has that attribute, and it is not empty."""
        tree = self._tables.tree
        found = self._declared(key).has_content(tree.rows[rows.position.to_numpy()])
        return pd.Series(found, index=rows.index)

    def _declared(self, key: str) -> Attribute:
        if self._groups is not None and key.partition(".")[0] not in self._groups:
            raise LookupError(f"list {key} in @rule(..., attributes=[...]), or it will not be fetched from Phoenix")
        return self._tables.tree.frame.attribute(key)

    def metadata(self, trace: Trace) -> dict[str, Any]:
        """The `metadata` attribute of the trace's root."""
        tree = self._tables.tree
        row = tree.rows[tree.roots[tree.trace[trace.start]]]
        found = without_nulls(structured(tree.frame.attribute(SpanAttributes.METADATA).at(row)))
        return found if isinstance(found, dict) else {}

    def prompt(self, position: int) -> Sequence[str]:
        """The text of every message that the LLM call at `position` was given."""
        return [message.text for message in self._tables.prompts.whole(position)]

    def system_prompt(self, trace: Trace) -> str | None:
        """That of the main agent's first LLM call. None if the trace does not show it."""
        first = next((call for call in trace.llm_calls if not call.nested), None)
        messages = self._tables.prompts.whole(first.position) if first else []
        texts = [message.text for message in messages if message.role == "system"]
        return None if not messages or any(map(is_masked, texts)) else "\n".join(texts)

    def offered_tools(self, position: int) -> dict[str, str | None]:
        """The tools offered to the LLM call at `position`, each with its JSON schema. Empty if none are recorded."""
        return self._tables.prompts.offered(position)

    def schema(self, call: ToolCall) -> str | None:
        """The JSON schema of the call's tool, if the trace records it."""
        offered = self.offered_tools(call.asked_at).get(call.tool) if call.asked_at >= 0 else None
        return offered or self._tables.prompts.own_schema(call.position)

    def target(self, call: ToolCall) -> dict[str, str]:
        """The arguments that say what the call acts on, as opposed to how, how much or why."""
        return self._tables.targets.of(call)

    def deeds(self, call: ToolCall) -> frozenset[str]:
        """The kinds of change that the call's tool makes, from the vocabulary: `send`, `refund`, `cancel`..."""
        return self.settings.names[call.tool].deeds

    def is_idempotent(self, call: ToolCall) -> bool:
        """Doing it twice leaves the same state as doing it once."""
        return progress.is_idempotent(call, self.settings)

    def asks_again(self, request: str) -> bool:
        """The user's words ask for something to be done once more, or more than once."""
        return bool(self.settings.words.lexicon("repeats").scan(tokens(request[:2000])))

    def state_after(self, call: ToolCall) -> str:
        """What the call showed, less clocks and request ids. Two calls with equal states made no progress."""
        return progress.state_after(call)

    def is_polling(self, call: ToolCall) -> bool:
        """The call waits, or was told that something is not ready yet."""
        return progress.is_polling(call, self.settings)


def _times(micros: Any) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(micros.view("datetime64[us]"), tz="UTC")


def _sum(numbers: list[float]) -> float:
    known = [number for number in numbers if not math.isnan(number)]
    return sum(known) if known else math.nan


def _main_model(trace: Trace) -> str:
    models = [call.model for call in trace.llm_calls]
    return Counter(models).most_common(1)[0][0] if len(set(models)) > 1 else "".join(models[:1])
