"""Everything that the model works out about one batch of whole traces."""

from collections import Counter
from functools import cached_property
from typing import Any

import numpy as np
import numpy.typing as npt
import pandas as pd

from ..coding.records import Action, Edit, TestRun
from ..coding.replay import may_code, plain_action
from ..coding.work import Work
from ..model.conversation import Conversations
from ..model.failures import Failure, Failures
from ..model.graph_nodes import Node, nodes_in
from ..model.needs import TIMES
from ..model.prompts import Prompts
from ..model.records import LlmCall, Message, Retrieval, ToolCall, Trace
from ..model.sessions import Recall, converse
from ..model.settings import Settings
from ..model.span_errors import SpanErrors, headline
from ..model.targets import Targets
from ..model.tasks import Attempt, attempts
from ..model.tree import SpanTree
from ..spans import names
from ..spans.frame import SpanFrame
from .tables import columns_of, table, text_column


class Batch:
    """Each part is built on first use, and shared by every rule's view."""

    def __init__(self, frame: pd.DataFrame, settings: Settings, recall: Recall | None = None) -> None:
        self.settings = settings
        self.tree = SpanTree(SpanFrame(frame))
        self.errors = SpanErrors(self.tree, settings.words)
        self.prompts = Prompts(self.tree)
        self.traces = Conversations(self.tree, self.errors, self.prompts, settings).traces()
        self.sessions = converse(self.tree, self.prompts, self.traces, recall)
        self.targets = Targets(settings.words)
        self.by_id = {trace.trace_id: trace for trace in self.traces}
        self._gaps: dict[str, npt.NDArray[np.int64]] = {}
        self._views: dict[tuple[str, int], pd.DataFrame] = {}

    def intact(self, name: str, needs: int) -> pd.DataFrame:
        """A table, less the rows that lack any of `needs`."""
        rows = getattr(self, name)
        if name not in self._gaps:
            self._gaps[name] = rows["absent"].to_numpy() | rows["lost"].to_numpy()
        lacking = self._gaps[name] & needs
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
        failures = Failures(self.settings, self.targets)
        return {trace.trace_id: failures.of(trace) for trace in self.traces}

    @cached_property
    def failures(self) -> pd.DataFrame:
        return table([failure for found in self.failures_by_trace.values() for failure in found], Failure)

    @cached_property
    def work(self) -> dict[str, Work]:
        reader, tool_names = self.settings.reader, self.settings.names
        return {one.trace_id: Work(one, reader, tool_names) for one in self.traces if may_code(one)}

    @cached_property
    def actions(self) -> pd.DataFrame:
        return table([action for trace in self.traces for action in self.actions_of(trace)], Action)

    def actions_of(self, trace: Trace) -> list[Action]:
        work = self.work.get(trace.trace_id)
        return work.actions if work else [plain_action(call, self.settings.names) for call in trace.tool_calls]

    @cached_property
    def attempts(self) -> dict[str, Attempt]:
        return attempts(self.tree, self.traces, self.settings.tasks, self.settings.outcomes)

    @cached_property
    def nodes(self) -> dict[str, list[Node]]:
        return nodes_in(self.tree)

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
            errors[position] = headline(error)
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
        )

    @cached_property
    def runs(self) -> pd.DataFrame:
        tree, traces = self.tree, self.traces
        frame, firsts, rows = tree.frame, tree.bounds[:-1], tree.rows[tree.roots]
        columns = columns_of(traces, Trace)
        del columns["stop"]
        start = tree.start[firsts]
        end = np.maximum.reduceat(tree.end, firsts) if tree.size else tree.end
        return pd.DataFrame(
            {
                **columns,
                "position": firsts,
                "start": _times(start),
                "seconds": np.where(columns["absent"] & TIMES, np.nan, (end - start) / 1e6),
                "spans": np.diff(tree.bounds),
                "tool_calls": np.array([len(trace.tool_calls) for trace in traces], dtype=int),
                "llm_calls": np.array([len(trace.llm_calls) for trace in traces], dtype=int),
                "tokens": self._total("tokens"),
                "cost": self._total("cost"),
                "model": text_column([_main_model(trace) for trace in traces]),
                "task": text_column([trace.task for trace in traces]),
                "source": text_column([source or "" for source in frame.cells(names.SOURCE).texts(rows)]),
                "line": frame.cells(names.LINE).numbers(rows),
            }
        )

    def _total(self, column: str) -> npt.NDArray[np.float64]:
        """Each trace's sum over the LLM calls that have the figure, or NaN if none has."""
        values = self.llm_calls[column].to_numpy()
        known = ~np.isnan(values)
        owners, size = self.tree.trace[self.llm_calls["position"].to_numpy()[known]], len(self.traces)
        return np.where(np.bincount(owners, minlength=size), np.bincount(owners, values[known], size), np.nan)


def _times(micros: Any) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(micros.view("datetime64[us]"), tz="UTC")


def _main_model(trace: Trace) -> str:
    models = [call.model for call in trace.llm_calls]
    return Counter(models).most_common(1)[0][0] if len(set(models)) > 1 else "".join(models[:1])
