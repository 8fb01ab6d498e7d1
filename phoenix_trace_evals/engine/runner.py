"""Running a plan's rules over batches of whole traces."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import islice
from typing import Any, Protocol, Self, TypeAlias, runtime_checkable

import numpy as np
import pandas as pd

from ..errors import Caveats
from ..model.records import Trace
from ..model.sessions import LastBatch, Recall
from ..privacy import digest, redact
from ..spans.bulk import uncollected
from ..spans.source import Source
from .checking import Check, result_grid
from .config import Config
from .hits import Severity
from .plan import Plan
from .report import CLEAN_CODE, Finding, ResultGrid, RuleResults
from .story import Compressed, Outline
from .tables import run_totals, text_column
from .traces import Traces
from .verdict import UNCHECKED, verdict

# Passes batches through unchanged. A command shows its progress with one.
Progress: TypeAlias = Callable[[Iterable[pd.DataFrame]], Iterable[pd.DataFrame]]


@runtime_checkable
class Recalling(Protocol):
    """A source that can read a session's other traces, wherever they are."""

    def recall(self, config: Config) -> Recall: ...


def recall_for(source: Source | None, config: Config) -> Recall:
    return source.recall(config) if isinstance(source, Recalling) else LastBatch()


def run(plan: Plan, batches: Iterable[pd.DataFrame], source: Source | None = None) -> RuleResults:
    """Only traces with something to tell keep their span outline, so that memory follows the findings."""
    recall = recall_for(source, plan.config)
    reports = [evaluate_frame(plan, batch, recall, outline_all=False) for batch in batches if len(batch)]
    return RuleResults.joined(plan, reports, source)


def each_batch(
    plan: Plan, batches: Iterable[pd.DataFrame], source: Source | None = None
) -> Iterator[tuple[Traces, RuleResults]]:
    """For work that needs the model as well as the findings. It should keep only what it needs of each batch."""
    recall = recall_for(source, plan.config)
    for spans in filter(len, batches):
        with uncollected():
            traces = Traces(spans, plan.config, recall)
            report = run_batch(plan, traces, outline_all=False)
        yield traces, report


def evaluate_frame(plan: Plan, spans: pd.DataFrame, recall: Recall, *, outline_all: bool) -> RuleResults:
    with uncollected():
        return run_batch(plan, Traces(spans, plan.config, recall), outline_all=outline_all)


def run_batch(plan: Plan, traces: Traces, *, outline_all: bool) -> RuleResults:
    checks = [Check(configured, traces) for configured in plan.rules]
    grid = result_grid(traces, checks)
    findings = [finding for check in checks for finding in check.findings]
    flagged = {one.trace_id: traces.attempt(traces[one.trace_id]).of for one in findings}
    chats = ((trace.trace_id, trace.conversation) for trace in traces)
    return RuleResults(
        plan,
        _trace_table(traces, _verdicts(plan, traces, findings, grid), grid),
        grid,
        {check.configured.name for check in checks if check.why_unset is not None and not check.set_for},
        findings,
        [pair for check in checks for pair in check.suppressed],
        [Outline(traces, None if outline_all or len(traces) == 1 else flagged)],
        [Compressed(flagged)],
        [Compressed({trace_id: (chat.session_id, chat.digest) for trace_id, chat in chats if chat.session_id})],
        errors={check.configured.name: crash for check in checks for crash in islice(check.hits.crashed.values(), 1)},
    )


def _verdicts(plan: Plan, traces: Traces, findings: list[Finding], grid: ResultGrid) -> list[str]:
    severities: dict[str, set[str]] = {}
    for finding in findings:
        if not finding.record_only:
            severities.setdefault(finding.trace_id, set()).add(finding.severity)
    deciding = grid.codes[:, [not one.record_only and one.severity is not Severity.INFO for one in plan.rules]]
    is_checked, is_blind = (np.any(cells, axis=1).tolist() for cells in (deciding <= CLEAN_CODE, grid.blind))
    return [
        verdict(severities.get(trace.trace_id, ()), checked=checked, blind=blind)
        for trace, checked, blind in zip(traces, is_checked, is_blind, strict=True)
    ]


def _trace_table(traces: Traces, verdicts: list[str], grid: ResultGrid) -> pd.DataFrame:
    def why_unchecked(place: int, trace: Trace) -> str:
        reasons = (grid.labels[code] for code in grid.codes[place][grid.blind[place]])
        return redact(trace.gap or next(reasons, "no error or warning rule could check it"))

    reasons = [why_unchecked(at, trace) if verdicts[at] == UNCHECKED else "" for at, trace in enumerate(traces)]
    columns = {
        "trace_id": text_column([trace.trace_id for trace in traces]),
        "verdict": text_column(verdicts),
        "span_id": text_column([trace.span_id for trace in traces]),
        "name": text_column(list(map(cache(redact), (trace.name for trace in traces)))),
        **run_totals(traces.tree, list(traces)),
        "conventions": text_column([trace.conventions for trace in traces]),
        "task": text_column([traces.attempt(trace).task for trace in traces]),
        "reason": text_column(reasons),
        "session": _ids([trace.conversation.session_id for trace in traces]),
        "user": _ids([trace.conversation.user_id for trace in traces]),
    }
    return pd.DataFrame(columns, copy=False)


def _ids(values: list[str]) -> Any:
    """An id may be an email address. Redacted, it still differs from the others."""
    shown = {one: one if (hidden := redact(one)) == one else f"{hidden} #{digest(one)}" for one in set(values)}
    return text_column([shown[one] for one in values])


class Tally(Caveats):
    """One pass of the rules over a source, for work that keeps little of each batch.

    Looping over it, once, evaluates the source. Its totals and caveats are whole when the loop ends.
    `frames` is another way of reading the source, such as a part of it.
    """

    def __init__(
        self, plan: Plan, source: Source, progress: Progress = iter, frames: Iterable[pd.DataFrame] | None = None
    ) -> None:
        super().__init__()
        self.plan = plan
        self.source = source
        self._progress = progress
        self._frames = frames
        self.traces = 0
        self.checked: Counter[str] = Counter()  # traces, by rule
        self.hits: Counter[str] = Counter()

    def frames(self) -> Iterable[pd.DataFrame]:
        return self._progress(self.source.batches(self.plan.attributes) if self._frames is None else self._frames)

    def __iter__(self) -> Iterator[tuple[Traces, RuleResults]]:
        for traces, report in each_batch(self.plan, self.frames(), self.source):
            counts = report.rules.set_index("rule")
            self.traces += len(traces)
            self.checked.update(counts.checked.to_dict())
            self.hits.update(counts.hits.to_dict())
            self.errors = report.errors | self.errors
            yield traces, report
        self.problems, self.notes = list(self.source.problems), list(self.source.notes)

    def finished(self) -> Self:
        """For a caller that wants only the totals."""
        for _ in self:
            pass
        return self
