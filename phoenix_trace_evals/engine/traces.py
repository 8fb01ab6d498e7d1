"""`Traces`: all that the model works out about one batch of whole traces, as rules read it."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import chain
from operator import attrgetter, or_
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from ..coding.records import Action, Edit, TestRun
from ..coding.replay import may_code, plain_action
from ..coding.steps import Step, steps_of
from ..coding.work import Work
from ..model import progress
from ..model.conversation import Conversations
from ..model.failures import Failure, Failures
from ..model.needs import COST, TOKENS, Needs
from ..model.prompts import Prompts
from ..model.records import LlmCall, Message, Retrieval, ToolCall, Trace
from ..model.sessions import Recall, converse
from ..model.targets import Targets
from ..model.tasks import Attempt, attempts, trace_attribute
from ..model.tree import GraphNode, SpanErrors, SpanTree
from ..spans.fields import groups_read
from ..spans.frame import Attribute, SpanFrame
from ..spans.sessions import CUT
from ..values import without_nulls
from .config import Config
from .tables import runs_table, spans_table, table

_Record = TypeVar("_Record", ToolCall, LlmCall, Retrieval, Trace)
_FIELDS: dict[type, str] = {ToolCall: "tool_calls", LlmCall: "llm_calls", Retrieval: "retrievals"}


class Traces:
    """A batch of whole traces, as tables. `docs/writing-rules.md` lists their columns.

    A rule's view leaves out the rows that lack what the rule needs. Each row's `record` is the same thing as an object.
    A table takes about a millisecond to build however small it is, so the rules that run by default read `records`.
    """

    def __init__(self, spans: pd.DataFrame, settings: Config | None = None, recall: Recall | None = None) -> None:
        self.settings = settings or Config()
        self.tree = SpanTree(SpanFrame(spans))
        self.errors = SpanErrors(self.tree, self.settings.words)
        self._frame = spans
        self._prompts = Prompts(self.tree)
        self._traces = Conversations(self.tree, self.errors, self._prompts, self.settings).traces()
        # A summary of each trace that has a session, and of those that it is judged with.
        self.sessions = converse(
            self.tree, self._prompts, self._traces, self.settings.words, recall, spans.attrs.get(CUT, "")
        )
        self._by_id = {trace.trace_id: trace for trace in self._traces}
        self.targets = Targets(self.settings.words)
        # These are filled on first use, for every rule's view. The last two are by trace id.
        self._parts: dict[object, Any] = {}
        self._work: dict[str, Work | None] = {}
        self._failures: dict[str, list[Failure]] = {}
        self._needs = 0
        self._attributes: tuple[str, ...] | None = None  # those that the rule has declared

    def having(self, needs: Needs, attributes: Sequence[str] = ()) -> "Traces":
        view = object.__new__(Traces)
        vars(view).update(vars(self))
        view._needs, view._attributes = int(needs), (*(self._attributes or ()), *attributes)
        return view

    def halves(self) -> list["Traces"]:
        """The same traces, as two batches."""
        parts = np.split(self.tree.rows, [self.tree.bounds[len(self) // 2]])
        return [
            Traces(self._frame.iloc[rows], self.settings, lambda own: {key: self.sessions[key] for key in own})
            for rows in parts
        ]

    def __len__(self) -> int:
        return len(self._traces)

    def __iter__(self) -> Iterator[Trace]:
        return iter(self._traces)

    def by_session(self) -> list[Trace]:
        """Each session's together and in order. They look back over the same texts, which then stay in the caches."""
        if "by_session" not in self._parts:
            places = {one.trace_id: at for at, one in enumerate(chain.from_iterable(self.sessions.values()))}
            self._parts["by_session"] = sorted(self, key=lambda trace: places.get(trace.trace_id, -1))
        return self._parts["by_session"]  # type: ignore[no-any-return]

    def __contains__(self, trace_id: object) -> bool:
        return trace_id in self._by_id

    def __getitem__(self, trace_id: str) -> Trace:
        return self._by_id[trace_id]

    def records(self, kind: type[_Record]) -> list[_Record]:
        """The `record` column of that kind's table, without the table."""
        records, lacking = self._all(kind)
        if needs := self._needs & lacking:
            return [record for record in records if not (record.absent | record.lost) & needs]
        return records.copy()

    def _all(self, kind: type) -> tuple[list[Any], int]:
        """The records of that kind, and all that any of them lacks."""
        if kind not in self._parts:
            records = list(self if kind is Trace else chain.from_iterable(map(attrgetter(_FIELDS[kind]), self)))
            self._parts[kind] = records, reduce(or_, {one.absent | one.lost for one in records}, 0)
        return self._parts[kind]  # type: ignore[no-any-return]

    def _table(self, name: str, build: Callable[[], pd.DataFrame], needs: int = 0) -> pd.DataFrame:
        """Less the rows that lack any of `needs`."""
        if name not in self._parts:
            self._parts[name] = build()
        if (name, needs) not in self._parts:
            rows = self._parts[name]
            is_intact = (rows["absent"].to_numpy() | rows["lost"].to_numpy()) & needs == 0 if needs else True
            self._parts[name, needs] = rows if np.all(is_intact) else rows[is_intact]
        return self._parts[name, needs].copy(deep=False)

    @property
    def spans(self) -> pd.DataFrame:
        return self._table("spans", lambda: spans_table(self.tree, self.errors, self._traces))

    @property
    def runs(self) -> pd.DataFrame:
        # Tokens and cost that are known for only some calls still prove that a budget was passed.
        return self._table("runs", lambda: runs_table(self.tree, self._traces), self._needs & ~(TOKENS | COST))

    @property
    def tool_calls(self) -> pd.DataFrame:
        return self._table("tool_calls", lambda: table(self._all(ToolCall)[0], ToolCall), self._needs)

    @property
    def llm_calls(self) -> pd.DataFrame:
        return self._table("llm_calls", lambda: table(self._all(LlmCall)[0], LlmCall), self._needs)

    @property
    def retrievals(self) -> pd.DataFrame:
        return self._table("retrievals", lambda: table(self._all(Retrieval)[0], Retrieval), self._needs)

    @property
    def messages(self) -> pd.DataFrame:
        return self._table("messages", lambda: table([one for trace in self for one in trace.messages], Message))

    @property
    def failures(self) -> pd.DataFrame:
        found = (failure for trace in self for failure in self.failures_of(trace))
        return self._table("failures", lambda: table(list(found), Failure))

    @property
    def actions(self) -> pd.DataFrame:
        found = (action for trace in self for action in self.actions_of(trace))
        return self._table("actions", lambda: table(list(found), Action), self._needs)

    @property
    def edits(self) -> pd.DataFrame:
        found = (edit for work in self._all_work() for edit in work.edits)
        return self._table("edits", lambda: table(list(found), Edit), self._needs)

    @property
    def test_runs(self) -> pd.DataFrame:
        found = (run for work in self._all_work() for run in work.test_runs)
        return self._table("test_runs", lambda: table(list(found), TestRun), self._needs)

    @property
    def work(self) -> list[Work]:
        """The runs that read, edit or test code."""
        if Work not in self._parts:
            self._parts[Work] = [work for work in self._all_work() if work.is_coding]
        return list(self._parts[Work])

    def work_of(self, trace: Trace) -> Work | None:
        """What the trace did with files and commands, if it used any."""
        if not self._work:
            reader, tool_names = self.settings.reader, self.settings.names
            self._work.update({one.trace_id: Work(one, reader, tool_names) if may_code(one) else None for one in self})
        return self._work[trace.trace_id]

    def _all_work(self) -> Iterator[Work]:
        return filter(None, self._work.values() or map(self.work_of, self))

    def steps(self, trace: Trace) -> list[Step]:
        """The trace's tool calls, cut into steps of one intent."""
        return steps_of(trace, self.actions_of(trace), self.tree.compactions, self.settings.words)

    def actions_of(self, trace: Trace) -> list[Action]:
        """What each of the trace's tool calls was for."""
        work = self.work_of(trace)
        return work.actions if work else [plain_action(call, self.settings.names) for call in trace.tool_calls]

    def failures_of(self, trace: Trace) -> list[Failure]:
        if not self._failures:
            found = Failures(self.settings, self.targets).of(self)
            self._failures.update({one.trace_id: found.get(one.trace_id, []) for one in self})
        return self._failures[trace.trace_id]

    def attempt(self, trace: Trace) -> Attempt:
        """The `task` that the trace is a run of, and whether it `passed`, if that is known."""
        if attempts not in self._parts:
            self._parts[attempts] = attempts(self.tree, self._traces, self.settings.tasks, self.settings.outcomes)
        return self._parts[attempts][trace.trace_id]  # type: ignore[no-any-return]

    def session_of(self, trace: Trace) -> list[Trace]:
        """The traces of its session that are in this batch, oldest first. A trace with no session is alone."""
        if not trace.conversation.session_id:
            return [trace]
        if "session_of" not in self._parts:
            by_session = self._parts["session_of"] = {}
            for turn in sorted(self, key=lambda turn: (self.tree.start[turn.start], turn.trace_id)):
                by_session.setdefault(turn.conversation.session_id, []).append(turn)
        return self._parts["session_of"][trace.conversation.session_id]  # type: ignore[no-any-return]

    def nodes(self, trace: Trace) -> list[GraphNode]:
        """Each visit to a node of the agent's graph, in order."""
        return self.tree.graph_nodes.get(trace.trace_id, [])

    def trace_attribute(self, key: str) -> list[Any]:
        """An attribute of whole traces, such as `metadata.prompt_version`: one value for each, in order."""
        self._declared(key)
        return trace_attribute(self.tree, self._traces, key)

    def attribute(self, key: str, rows: pd.DataFrame) -> pd.Series:
        """A span attribute, for each row of any table. The rule must list a key of its own in `attributes`."""
        values = self._declared(key).take(self.tree.rows[rows.position.to_numpy()])
        return pd.Series([without_nulls(value) for value in values], index=rows.index, dtype=object)

    def has(self, key: str, rows: pd.DataFrame) -> pd.Series:
        """Whether each row's span has that attribute, and it is not empty."""
        return pd.Series(self._declared(key).has_content(self.tree.rows[rows.position.to_numpy()]), index=rows.index)

    def _declared(self, key: str) -> Attribute:
        """Phoenix is asked for whole groups of attributes, such as all of `shop` for `shop.tier`."""
        if self._attributes is not None:
            fetched = {one.partition(".")[0] for one in (*groups_read(), *self._attributes)}
            if key.partition(".")[0] not in fetched:
                raise LookupError(f"list {key} in @rule(..., attributes=[...]), or it will not be fetched from Phoenix")
        return self.tree.frame.attribute(key)

    def prompt(self, position: int) -> Sequence[str]:
        """The text of every message that the LLM call at `position` was given."""
        return [message.text for message in self._prompts.whole(position)]

    def system_prompt(self, trace: Trace) -> str | None:
        """That of the main agent's first LLM call. None if the trace does not show it."""
        return trace.conversation.system_prompt

    def offered_tools(self, position: int) -> dict[str, str | None]:
        """The tools offered to the LLM call at `position`, each with its JSON schema. Empty if none are recorded."""
        return self._prompts.offered(position)

    def schema(self, call: ToolCall) -> str | None:
        """The JSON schema of the call's tool, if the trace records it."""
        return self._prompts.schema(call)

    def state_after(self, call: ToolCall) -> str:
        """What the call showed, less clocks and request ids. Two calls with equal states made no progress."""
        return progress.state_after(call)

    def is_polling(self, call: ToolCall) -> bool:
        """The call waits, or was told that something is not ready yet."""
        return progress.is_polling(call, self.settings)
