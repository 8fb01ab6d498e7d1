"""The result of an evaluation."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import numpy as np
import numpy.typing as npt
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import Caveats, ConfigError
from ..model.tasks import Task
from ..spans.frame import TEXT
from ..spans.source import Source
from ..spans.times import duration
from .hits import RANKS
from .plan import Plan
from .story import Compressed, Outline, Story
from .tables import table
from .verdict import CLEAN, HIT

if TYPE_CHECKING:
    from .gate import Gate

CRASHED = "the rule raised an exception"
HIT_CODE, CLEAN_CODE = 0, 1

_EMPTY_TRACES = {
    **dict.fromkeys(("trace_id", "verdict", "span_id", "name"), TEXT),
    **{"start": "datetime64[us, UTC]", "seconds": float, "spans": int, "tool_calls": int, "llm_calls": int},
    **{"tokens": float, "cost": float, "source": TEXT, "line": float},
    **dict.fromkeys(("conventions", "task", "reason", "session", "user"), TEXT),
}


class Finding(msgspec.Struct, frozen=True, gc=False):
    rule: str
    severity: str
    trace_id: str
    span_id: str
    message: str
    tool: str
    record_only: bool
    path: str = ""  # of the file that the span changed

    @property
    def order(self) -> tuple[bool, int, str, str]:
        """Worst first."""
        return self.record_only, RANKS[self.severity], self.rule, self.span_id


class ResultGrid(NamedTuple):
    """What each rule made of each trace. The arrays are traces by rules."""

    codes: npt.NDArray[np.unsignedinteger[Any]]  # into `labels`
    labels: list[str]  # `hit`, `clean`, and then the reasons for not checking
    blind: npt.NDArray[np.bool_]  # an error rule's data was lost, or it crashed

    @classmethod
    def stacked(cls, grids: Sequence["ResultGrid"]) -> "ResultGrid":
        labels = {label: code for code, label in enumerate(dict.fromkeys(chain(*(one.labels for one in grids))))}
        smallest = np.min_scalar_type(len(labels))
        codes = [np.array([labels[label] for label in one.labels], dtype=smallest)[one.codes] for one in grids]
        return cls(np.concatenate(codes), list(labels), np.concatenate([one.blind for one in grids]))

    def rows(self, places: npt.NDArray[Any]) -> "ResultGrid":
        return ResultGrid(self.codes[places], self.labels, self.blind[places])


@dataclass(repr=False, eq=False)
class RuleResults(Caveats):
    """Findings, verdicts and hit rates.

    `traces` has one row a trace, oldest first. `errors` maps each rule that raised to its exception, and `problems`
    lists the files that could not be read.
    """

    plan: Plan
    traces: pd.DataFrame
    grid: ResultGrid
    unset: set[str] = field(default_factory=set)  # rules that check nothing until they are configured
    _findings: list[Finding] = field(default_factory=list)
    _suppressed: list[tuple[Finding, str]] = field(default_factory=list)
    _outlines: list[Outline] = field(default_factory=list)
    _tasks: list[Compressed[dict[str, Task]]] = field(default_factory=list)
    _sessions: list[Compressed[dict[str, tuple[str, str]]]] = field(default_factory=list)

    @classmethod
    def joined(cls, plan: Plan, reports: Sequence["RuleResults"], source: Source | None = None) -> "RuleResults":
        """One report of its batches' reports, with the problems and notes of the `source` that they were read from."""
        reports = reports or [cls._empty(plan)]
        traces = pd.concat([one.traces for one in reports], ignore_index=True) if reports[1:] else reports[0].traces
        keys = pa.table({name: pa.array(traces[name].array) for name in ("start", "trace_id")})
        order = pc.sort_indices(keys, [(name, "ascending") for name in keys.column_names]).to_numpy()
        grid = ResultGrid.stacked([one.grid for one in reports]).rows(order)
        whole = cls(plan, traces.take(order), grid, set(reports[0].unset))
        whole.traces.index = pd.RangeIndex(len(order))
        for one in reports:
            whole.unset &= one.unset
            whole.errors = one.errors | whole.errors
            whole._findings += one._findings
            whole._suppressed += one._suppressed
            whole._outlines += one._outlines
            whole._tasks += one._tasks
            whole._sessions += one._sessions
        if source is not None:
            whole.problems, whole.notes = list(source.problems), list(source.notes)
        return whole

    @classmethod
    def _empty(cls, plan: Plan) -> "RuleResults":
        traces = pd.DataFrame({name: pd.Series(dtype=dtype) for name, dtype in _EMPTY_TRACES.items()})
        shape = (0, len(plan.rules))
        return cls(plan, traces, ResultGrid(np.empty(shape, np.uint8), [HIT, CLEAN], np.empty(shape, bool)))

    @cached_property
    def flagged_tasks(self) -> dict[str, Task]:
        """Of each trace that has a finding."""
        return {trace_id: task for some in self._tasks for trace_id, task in some.value().items()}

    @cached_property
    def sessions(self) -> dict[str, tuple[str, str]]:
        """By trace: its session, and the digest of its earlier traces."""
        return {trace_id: session for some in self._sessions for trace_id, session in some.value().items()}

    @cached_property
    def outcomes(self) -> npt.NDArray[np.object_]:
        """Traces by rules: `hit`, `clean`, or why it was not checked."""
        return np.array(self.grid.labels, dtype=object).take(self.grid.codes)

    @property
    def blind(self) -> npt.NDArray[np.bool_]:
        return self.grid.blind

    @cached_property
    def findings_by_trace(self) -> dict[str, list[Finding]]:
        """In the order of `traces`, and worst first in each."""
        found: dict[str, list[Finding]] = {}
        for finding in sorted(self._findings, key=lambda finding: finding.order):
            found.setdefault(finding.trace_id, []).append(finding)
        return {trace_id: found[trace_id] for trace_id in self.traces.trace_id.tolist() if trace_id in found}

    @cached_property
    def ordered_findings(self) -> list[Finding]:
        """The rows of `findings`."""
        return [finding for found in self.findings_by_trace.values() for finding in found]

    @cached_property
    def findings(self) -> pd.DataFrame:
        """rule, severity, trace_id, span_id, message, tool, record_only, path"""
        return table(self.ordered_findings, Finding).drop(columns="record")

    @cached_property
    def suppressed(self) -> pd.DataFrame:
        """The findings that the config suppresses, each with its `reason`."""
        pairs = sorted(self._suppressed, key=lambda pair: (pair[0].trace_id, pair[0].order))
        found = table([finding for finding, _ in pairs], Finding).drop(columns="record")
        return found.assign(reason=[reason for _, reason in pairs])

    @cached_property
    def rules(self) -> pd.DataFrame:
        """rule, severity, checked, hits, rate, not_checked. The rate is hits ÷ traces checked."""
        hits, checked = self.is_hit.sum(axis=0), self.is_checked.sum(axis=0)
        return pd.DataFrame(
            {
                "rule": self._names,
                "severity": [configured.severity.value for configured in self.plan.rules],
                "checked": checked,
                "hits": hits,
                "rate": hits / np.where(checked, checked, np.nan),
                "not_checked": len(self.traces) - checked,
            }
        )

    @cached_property
    def not_checked(self) -> pd.DataFrame:
        """rule, trace_id, reason"""
        traces, rules = np.nonzero(~self.is_checked)
        trace_ids = self.traces.trace_id.array.take(traces)
        names = np.array(self._names, dtype=object)
        return pd.DataFrame({"rule": names[rules], "trace_id": trace_ids, "reason": self.outcomes[traces, rules]})

    @cached_property
    def reasons(self) -> dict[str, Counter[str]]:
        """For each rule, why it did not check traces, and how many."""
        counts = (Counter(codes[codes > CLEAN_CODE].tolist()) for codes in self.grid.codes.T)
        labelled = (Counter({self.grid.labels[code]: count for code, count in one.items()}) for one in counts)
        return dict(zip(self._names, labelled, strict=True))

    @cached_property
    def is_hit(self) -> npt.NDArray[np.bool_]:
        """Traces by rules."""
        return np.asarray(self.grid.codes == HIT_CODE)

    @cached_property
    def is_checked(self) -> npt.NDArray[np.bool_]:
        """Traces by rules."""
        return self.grid.codes <= CLEAN_CODE

    def hit_rates(self, every: str | timedelta = "1h") -> pd.DataFrame:
        """time, rule, checked, hits, rate. Traces count where they start, in UTC, as in Phoenix's charts."""
        step = duration(every) if isinstance(every, str) else every
        if not step:
            raise ConfigError(f"{every!r} is not a length of time: write 15m, 1h or 1d")
        times = self.traces.start.dt.floor(step).rename("time")
        hits, checked = (
            pd.DataFrame(counts, columns=self._names).groupby(times).sum().reset_index().melt("time", var_name="rule")
            for counts in (self.is_hit, self.is_checked)
        )
        rates = checked.rename(columns={"value": "checked"}).assign(hits=hits.value).query("checked > 0")
        return rates.assign(rate=rates.hits / rates.checked).sort_values(["time", "rule"], ignore_index=True)

    def gate(
        self,
        fail_on: str | None = None,
        *,
        max_rates: Mapping[str, float | str] | None = None,
        accepted: str | os.PathLike[str] | None = None,
    ) -> "Gate":
        """The gate of `trace-evals check`, which is true if it passes. The arguments go on top of the config's."""
        from .gate import Gate, Policy

        return Gate(self, Policy.of(self.plan, fail_on, max_rates, Path(accepted) if accepted else None))

    def forget_stories(self) -> None:
        """A long run tells each batch's stories as it goes, and cannot afford to keep them."""
        self._outlines = []
        self._outline_of = {}

    def story(self, trace_id: str) -> Story | None:
        """What happened in a trace that has a finding or a failure, or is the only one. None for any other."""
        outline = self._outline_of.get(trace_id)
        return None if outline is None else outline.story(trace_id)

    def __repr__(self) -> str:
        verdicts = ", ".join(f"{count} {name}" for name, count in self.traces.verdict.value_counts().items())
        return f"<Report: {len(self.traces)} traces ({verdicts or 'none'}), {len(self._findings)} findings>"

    @property
    def _names(self) -> list[str]:
        return [configured.name for configured in self.plan.rules]

    @cached_property
    def _outline_of(self) -> dict[str, Outline]:
        return {trace_id: outline for outline in self._outlines for trace_id in outline.trace_ids}
