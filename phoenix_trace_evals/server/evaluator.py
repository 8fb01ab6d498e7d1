"""Rules as `phoenix.evals.Evaluator`s, and the rows that they take: one for each trace."""

import itertools
import pickle
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd
from cachetools import LRUCache, cached
from opentelemetry import trace as otel
from phoenix.evals import Evaluator, Score
from pydantic import BaseModel, Field

from ..engine.plan import Plan
from ..engine.report import CRASHED, Finding, RuleResults
from ..engine.runner import Recalling, run_batch
from ..engine.traces import Traces
from ..engine.verdict import CLEAN, HIT, UNCHECKED, VERDICT
from ..errors import SourceError, TraceEvalsError
from ..model.sessions import Recall, out_of_reach
from ..model.tree import SpanTree
from ..spans import names
from ..spans.frame import Rows, SpanFrame
from ..spans.sessions import CUT
from ..spans.source import Source
from ..spans.tables import stacked
from .connection import Phoenix, Project
from .schema import SCORES
from .source import EVER, PhoenixSource
from .span_query import SpanQuery, among, is_always_read


class SharedTraces:
    """Whole traces. The first row that asks for a rule's result pays for all of them, column-wise."""

    def __init__(self, frame: pd.DataFrame, source: Source | None = None) -> None:
        self.frame = frame
        self._source = source
        self._lock = threading.Lock()
        self._traces: dict[str, Traces] = {}
        self._reports: dict[tuple[str, ...], RuleResults] = {}

    @cached_property
    def trace_ids(self) -> list[str]:
        return list(SpanFrame(self.frame).ids(names.TRACE_ID).unique())

    def evaluated(self, plan: Plan) -> tuple[Traces, RuleResults]:
        """The traces, and what all of the plan's rules made of them."""
        with self._lock:
            traces = self._model(plan)
            if (key := tuple(one.name + one.digest for one in plan.rules)) not in self._reports:
                self._reports[key] = run_batch(plan, traces, outline_all=False)
            return traces, self._reports[key]

    def _model(self, plan: Plan) -> Traces:
        if (view := f"{plan.config.fingerprint} {plan.config.tasks_fingerprint} {plan.attributes}") not in self._traces:
            self._traces[view] = Traces(self._with(plan.attributes), plan.config, self._recall(plan))
        return self._traces[view]

    def _recall(self, plan: Plan) -> Recall | None:
        """Many traces are taken to hold their sessions, as a file is. One that comes alone may be any turn."""
        if isinstance(self._source, Recalling):
            return self._source.recall(plan.config)
        return out_of_reach if self._source is None and len(self.trace_ids) == 1 else None

    def _with(self, attributes: Sequence[str]) -> pd.DataFrame:
        """A read from Phoenix has only the attributes that the model needs."""
        if isinstance(self._source, PhoenixSource) and not all(map(is_always_read, attributes)):
            sizes = Counter(self.frame[names.TRACE_ID].tolist())
            return pd.concat(self._source.read(sizes, attributes), ignore_index=True)
        return self.frame


class TraceSpans(Sequence[dict[str, Any]]):
    """One trace's spans: a sequence of dicts, or a dataframe through `to_frame()`."""

    def __init__(self, batch: SharedTraces, trace_id: str, rows: Rows) -> None:
        self.batch = batch
        self.trace_id = trace_id
        self._rows = rows

    def to_frame(self) -> pd.DataFrame:
        return self.batch.frame.iloc[self._rows]

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, place: Any) -> Any:
        rows = self.batch.frame.iloc[np.atleast_1d(self._rows[place])].to_dict("records")
        return rows if isinstance(place, slice) else rows[0]

    def __repr__(self) -> str:
        return f"<{len(self)} spans>"


def _with_whole_sessions(batches: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Rows are evaluated in any order, so no batch can wait for the one before."""
    for is_cut, some in itertools.groupby(batches, lambda batch: CUT in batch.attrs):
        if is_cut:
            yield stacked(some).reset_index(drop=True)
        else:
            yield from some


def by_trace(spans: pd.DataFrame | Source) -> pd.DataFrame:
    """A row for each trace, with its `spans` and its root's `context.span_id`, for `as_evaluator`'s evaluators."""
    source = spans if isinstance(spans, Source) else None
    rows = []
    for frame in [spans] if isinstance(spans, pd.DataFrame) else _with_whole_sessions(spans):
        batch, tree = SharedTraces(frame.copy(deep=False), source), SpanTree(SpanFrame(frame))
        roots = zip(tree.roots.tolist(), tree.name.take(tree.roots).tolist(), strict=True)
        for number, (trace_id, (root, name)) in enumerate(zip(tree.trace_ids, roots, strict=True)):
            own = tree.rows[tree.bounds[number] : tree.bounds[number + 1]]
            rows.append((tree.span_ids[root], trace_id, name, TraceSpans(batch, trace_id, own)))
    return pd.DataFrame(rows, columns=[names.SPAN_ID, names.TRACE_ID, names.NAME, "spans"])


# A batching exporter sends every five seconds, so a trace can look whole for that long and not be.
_EXPORT_DELAY = timedelta(seconds=6)
_POLL = 0.4
_ROWS_KEPT = 8
_PROJECT_OF = "query($id: String!) { getTraceByOtelId(traceId: $id) { project { id name } } }"


class TraceInput(BaseModel):
    spans: Any = Field(None, description="One trace's spans, as by_trace gives them")
    trace_id: Any = Field(None, description="Or the id of a trace in Phoenix, as an experiment gives it")
    span_id: Any = Field(None, validation_alias=names.SPAN_ID)


class RuleEvaluator(Evaluator):
    """Gives one `Score`: 1 and `hit`, 0 and `clean`, or no number and `unchecked`."""

    def __init__(self, plan: Plan, client: Any, wait: float, name: str = "") -> None:
        super().__init__(name=name or plan.rules[0].name, kind="code", direction="minimize", input_schema=TraceInput)
        self._plan = plan
        self._rows = RowReader(self.name, client, wait)
        self._places = lru_cache(maxsize=_ROWS_KEPT)(lambda report: pd.Index(report.traces.trace_id.tolist(), object))

    def _evaluate(self, eval_input: dict[str, Any]) -> list[Score]:
        found = self._rows.trace_in(eval_input)
        if isinstance(found, str):
            return [self._score(UNCHECKED, found, [], {"rules": []} if self.name == VERDICT else {})]
        _, report = found.batch.evaluated(self._plan)
        place = self._places(report).get_loc(found.trace_id)
        return [self._score_in(report, place, report.findings_by_trace.get(found.trace_id, []))]

    def _score_in(self, report: RuleResults, place: int, findings: list[Finding]) -> Score:
        outcome = report.grid.labels[report.grid.codes[place, 0]]
        if outcome == CRASHED:
            raise TraceEvalsError(f"the rule {self.name} raised {report.errors.get(self.name)}")
        details = {"severity": findings[0].severity, "span_ids": [one.span_id for one in findings]} if findings else {}
        label = outcome if outcome in (HIT, CLEAN) else UNCHECKED
        return self._score(label, outcome, [finding.message for finding in findings], details)

    def _score(self, label: str, why: str, lines: list[str], metadata: dict[str, Any]) -> Score:
        reason = [f"Not checked: {why}"] if label == UNCHECKED else []
        return Score(
            name=self.name,
            score=SCORES.get(label),
            label=label,
            explanation="\n".join(reason + lines) or None,
            metadata=metadata,
            kind="code",
            direction="minimize",
        )


class VerdictEvaluator(RuleEvaluator):
    """Gives one `Score` from all the rules: 1 and `block` or `review`, 0 and `pass`, or no number and `unchecked`."""

    def __init__(self, plan: Plan, client: Any, wait: float) -> None:
        super().__init__(plan, client, wait, VERDICT)

    def _score_in(self, report: RuleResults, place: int, findings: list[Finding]) -> Score:
        lines = [
            f"{one.rule} ({'record-only' if one.record_only else one.severity}): {one.message}" for one in findings
        ]
        rules = list(dict.fromkeys(one.rule for one in findings))
        return self._score(report.traces.verdict.iloc[place], report.traces.reason.iloc[place], lines, {"rules": rules})


# Phoenix gives a row to each evaluator in turn, so these two let them share its model.


@lru_cache(maxsize=_ROWS_KEPT)
def _unpickled(spans: bytes) -> SharedTraces:
    return SharedTraces(pd.DataFrame(pickle.loads(spans)))


@cached(LRUCache(_ROWS_KEPT), lambda project, trace_id, spans: (project.id, trace_id, spans), threading.Lock())
def _read(project: Project, trace_id: str, spans: int) -> SharedTraces:
    return SharedTraces(SpanQuery(project).whole_spans(among("trace_id", [trace_id])), PhoenixSource(project, EVER))


class RowReader:
    """`name` is the evaluator's."""

    def __init__(self, name: str, client: Any, wait: float) -> None:
        self._name, self._client, self._wait = name, client, timedelta(seconds=wait)

    def trace_in(self, row: dict[str, Any]) -> TraceSpans | str:
        """Or why there is none. The row is a `TraceInput`."""
        spans, trace_id = row["spans"], row["trace_id"]
        if isinstance(spans, TraceSpans):
            return spans
        if spans is None and row["span_id"] is not None:
            raise SourceError(f"{self._name} needs a whole trace, and this row is one span: pass by_trace(spans)")
        if spans is None and not trace_id:
            return "there is no trace, as in a dry run"
        batch = self._from_phoenix(trace_id) if spans is None else _unpickled(pickle.dumps(spans))
        if isinstance(batch, str):
            return batch
        if (count := len(batch.trace_ids)) != 1:
            raise SourceError(f"{self._name} needs one trace a row, and this row has {count}: pass by_trace(spans)")
        return TraceSpans(batch, batch.trace_ids[0], np.arange(len(batch.frame)))

    @cached_property
    def _phoenix(self) -> Phoenix:
        return Phoenix(self._client)

    def _from_phoenix(self, trace_id: str) -> SharedTraces | str:
        """The trace once it has all arrived, or why not. Phoenix calls an evaluator before a task's spans are sent."""
        getattr(otel.get_tracer_provider(), "force_flush", lambda: None)()
        deadline, count = datetime.now(UTC) + self._wait, -1
        while not (found := self._phoenix.graphql(_PROJECT_OF, id=trace_id)["getTraceByOtelId"]):
            if datetime.now(UTC) > deadline:
                return "the trace has not arrived in Phoenix"
            time.sleep(_POLL)
        project = Project(self._phoenix, **found["project"])
        while True:
            spans = SpanQuery(project).select([names.PARENT_ID, names.END], among("trace_id", [trace_id]))
            parents, age = spans[names.PARENT_ID], datetime.now(UTC) - spans[names.END].max()
            has_root = parents.isna().any()
            is_whole = has_root and parents.dropna().isin(spans[names.SPAN_ID]).all()
            is_steady = len(spans) == count or (project.id, trace_id, len(spans)) in (_read.cache or ())
            # The wait counts from the task's end, so that an experiment waits once and not once for each run.
            is_overdue = has_root and age > self._wait
            if len(spans) > 1 and (is_overdue or (is_whole and is_steady and age > _EXPORT_DELAY)):
                return _read(project, trace_id, len(spans))
            if is_overdue or datetime.now(UTC) > deadline:
                return "the task's spans have not all arrived in Phoenix. Is it instrumented?"
            count = len(spans)
            time.sleep(_POLL)
