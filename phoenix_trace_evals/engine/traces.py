"""`Traces`: the tables that rules read."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..coding.records import Action
from ..coding.steps import Step, steps_of
from ..coding.work import Work
from ..model import progress
from ..model.failures import Failure
from ..model.graph_nodes import Node
from ..model.needs import Needs
from ..model.records import ToolCall, Trace
from ..model.sessions import Recall, Summaries
from ..model.tasks import Attempt, trace_attribute
from ..spans.fields import groups_read
from ..spans.frame import Attribute
from ..values import without_nulls
from .batch import Batch
from .config import Config


class Traces:
    """A batch of whole traces, as tables. `docs/writing-rules.md` lists their columns.

    A rule's view leaves out the rows that lack what the rule needs. Each row's `record` is the same thing as an object.
    """

    def __init__(self, spans: pd.DataFrame, settings: Config | None = None, recall: Recall | None = None) -> None:
        self.settings = settings or Config()
        self._batch = Batch(spans, self.settings, recall)
        self._frame = spans
        self._needs = 0
        self._groups: set[str] | None = None  # the attributes that a read from Phoenix would have for this rule

    def having(self, needs: Needs, attributes: Sequence[str] = ()) -> "Traces":
        view = copy.copy(self)
        view._needs = int(needs)
        view._groups = {*(self._groups or groups_read()), *(key.partition(".")[0] for key in attributes)}
        return view

    def halves(self) -> list["Traces"]:
        """The same traces, as two batches."""
        tree = self._batch.tree
        parts = np.split(tree.rows, [tree.bounds[len(self) // 2]])
        return [
            Traces(self._frame.iloc[rows], self.settings, lambda own: {key: self.sessions[key] for key in own})
            for rows in parts
        ]

    @property
    def sessions(self) -> Summaries:
        """A summary of each trace that has a session, and of those that it is judged with."""
        return self._batch.sessions

    def __len__(self) -> int:
        return len(self._batch.traces)

    def __iter__(self) -> Iterator[Trace]:
        return iter(self._batch.traces)

    def __contains__(self, trace_id: object) -> bool:
        return trace_id in self._batch.by_id

    def __getitem__(self, trace_id: str) -> Trace:
        return self._batch.by_id[trace_id]

    @property
    def spans(self) -> pd.DataFrame:
        return self._batch.spans.copy(deep=False)

    @property
    def runs(self) -> pd.DataFrame:
        # Tokens and cost that are known for only some calls still prove that a budget was passed.
        return self._batch.intact("runs", self._needs & ~int(Needs.TOKENS | Needs.COST))

    @property
    def tool_calls(self) -> pd.DataFrame:
        return self._batch.intact("tool_calls", self._needs)

    @property
    def llm_calls(self) -> pd.DataFrame:
        return self._batch.intact("llm_calls", self._needs)

    @property
    def retrievals(self) -> pd.DataFrame:
        return self._batch.intact("retrievals", self._needs)

    @property
    def messages(self) -> pd.DataFrame:
        return self._batch.messages.copy(deep=False)

    @property
    def failures(self) -> pd.DataFrame:
        return self._batch.failures.copy(deep=False)

    @property
    def actions(self) -> pd.DataFrame:
        return self._batch.intact("actions", self._needs)

    @property
    def edits(self) -> pd.DataFrame:
        return self._batch.intact("edits", self._needs)

    @property
    def test_runs(self) -> pd.DataFrame:
        return self._batch.intact("test_runs", self._needs)

    @property
    def work(self) -> list[Work]:
        """The runs that read, edit or test code."""
        return [work for work in self._batch.work.values() if work.is_coding]

    def steps(self, trace: Trace) -> list[Step]:
        """The trace's tool calls, cut into steps of one intent."""
        return steps_of(trace, self._batch.actions_of(trace), self._batch.tree.compactions, self.settings.words)

    def actions_of(self, trace: Trace) -> list[Action]:
        """What each of the trace's tool calls was for."""
        return self._batch.actions_of(trace)

    def failures_of(self, trace: Trace) -> list[Failure]:
        return self._batch.failures_by_trace[trace.trace_id]

    def work_of(self, trace: Trace) -> Work | None:
        """What the trace did with files and commands, if it used any."""
        return self._batch.work.get(trace.trace_id)

    def nodes(self, trace: Trace) -> list[Node]:
        """Each visit to a node of the agent's graph, in order."""
        return self._batch.nodes.get(trace.trace_id, [])

    def attempt(self, trace: Trace) -> Attempt:
        """The `task` that the trace is a run of, and whether it `passed`, if that is known."""
        return self._batch.attempts[trace.trace_id]

    def trace_attribute(self, key: str) -> list[Any]:
        """An attribute of whole traces, such as `metadata.prompt_version`: one value for each, in order."""
        self._declared(key)
        return trace_attribute(self._batch.tree, self._batch.traces, key)

    def attribute(self, key: str, rows: pd.DataFrame) -> pd.Series:
        """A span attribute, for each row of any table. The rule must list a key of its own in `attributes`."""
        tree = self._batch.tree
        values = self._declared(key).take(tree.rows[rows.position.to_numpy()])
        return pd.Series([without_nulls(value) for value in values], index=rows.index, dtype=object)

    def has(self, key: str, rows: pd.DataFrame) -> pd.Series:
        """Whether each row's span has that attribute, and it is not empty."""
        tree = self._batch.tree
        found = self._declared(key).has_content(tree.rows[rows.position.to_numpy()])
        return pd.Series(found, index=rows.index)

    def _declared(self, key: str) -> Attribute:
        if self._groups is not None and key.partition(".")[0] not in self._groups:
            raise LookupError(f"list {key} in @rule(..., attributes=[...]), or it will not be fetched from Phoenix")
        return self._batch.tree.frame.attribute(key)

    def prompt(self, position: int) -> Sequence[str]:
        """The text of every message that the LLM call at `position` was given."""
        return [message.text for message in self._batch.prompts.whole(position)]

    def system_prompt(self, trace: Trace) -> str | None:
        """That of the main agent's first LLM call. None if the trace does not show it."""
        return trace.conversation.system_prompt

    def offered_tools(self, position: int) -> dict[str, str | None]:
        """The tools offered to the LLM call at `position`, each with its JSON schema. Empty if none are recorded."""
        return self._batch.prompts.offered(position)

    def schema(self, call: ToolCall) -> str | None:
        """The JSON schema of the call's tool, if the trace records it."""
        offered = self.offered_tools(call.asked_at).get(call.tool) if call.asked_at >= 0 else None
        return offered or self._batch.prompts.own_schema(call.position)

    def target(self, call: ToolCall) -> dict[str, str]:
        """The arguments that say what the call acts on, as opposed to how, how much or why."""
        return self._batch.targets.of(call)

    def is_id(self, key: str) -> bool:
        """An argument of that name holds an id."""
        return self._batch.targets.is_id(key)

    def state_after(self, call: ToolCall) -> str:
        """What the call showed, less clocks and request ids. Two calls with equal states made no progress."""
        return progress.state_after(call)

    def is_polling(self, call: ToolCall) -> bool:
        """The call waits, or was told that something is not ready yet."""
        return progress.is_polling(call, self.settings)
