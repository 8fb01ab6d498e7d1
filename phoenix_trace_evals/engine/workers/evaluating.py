"""A source, evaluated by workers, with the result that one process gives.

Workers read files themselves, a part each. A part is read and evaluated as if it stood alone, which most do. One that
turns out to share a trace, a run or a side file with another is read again, knowing that, and hands the shared traces'
spans back to be put together. So it does at once with the turns of sessions, whose other turns may be in any part.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, fields

import pandas as pd

from ...errors import ConfigError
from ...spans import names
from ...spans.batching import Packed, Place, spooling, whole_traces
from ...spans.files import FileSource, Part, ReadSummary, informed
from ...spans.frame import SpanFrame
from ...spans.sessions import CUT, session_tags
from ...spans.source import Source
from ..plan import Plan
from ..report import RuleResults
from ..runner import run
from . import Workers, default_count, pool, to_send

Advance = Callable[[float | None, int], None]
ProgressBar = Callable[[], AbstractContextManager[Advance]]

# With more of its spans' parents missing, a batch is fragments, and evaluating it would be wasted.
_MOST_ORPHANS = 0.1


def no_progress_bar() -> AbstractContextManager[Advance]:
    return nullcontext(lambda share, spans: None)


@contextmanager
def cluster(plan: Plan, workers: int | None = None, scheduler: str | None = None) -> Iterator[Workers]:
    """A local Dask cluster of so many workers, or the one at that address."""
    if workers is not None and scheduler is not None:
        raise ConfigError("workers starts a local cluster, and scheduler uses one that is running: give one of them")
    if not scheduler and not (isinstance(workers, int) and workers > 0):
        raise ConfigError("workers must be 1 or more, or scheduler an address")
    try:
        import cryptography  # noqa: F401, for a local cluster's keys

        from .cluster import connected
    except ImportError:
        raise ConfigError("workers and scheduler need Dask: pip install 'phoenix-trace-evals[dask]'") from None
    with connected(plan, workers, scheduler) as running:
        yield running


def on_cluster(
    plan: Plan,
    source: Source,
    workers: int | None,
    scheduler: str | None,
    progress_bar: ProgressBar = no_progress_bar,
    read_there: Callable[[Workers], Iterable[RuleResults]] | None = None,
) -> RuleResults:
    """`read_there` is for a source other than files that the workers can read for themselves."""
    with cluster(plan, workers, scheduler) as running, progress_bar() as progress:
        parts = source.parts(running.count, remote=running.remote) if isinstance(source, FileSource) else []
        if isinstance(source, FileSource) and len(parts) > max(running.count // 2, 1):
            reports = _reports_of_parts(running, source, parts, progress)
        elif read_there:
            reports = _counted(read_there(running), progress)
        else:  # the workers cannot reach it, or it is a few large files
            reports = _counted(reports_of_batches(running, source.batches(plan.attributes)), progress)
    return RuleResults.joined(plan, reports, source)


def in_pool(
    plan: Plan,
    remake_plan: Callable[[], Plan],
    source: Source,
    jobs: int | None,
    progress_bar: ProgressBar = no_progress_bar,
) -> RuleResults | None:
    """None if it is work for one process: the files are few, or the pool did not start or lost a process."""
    jobs = jobs or default_count()
    if not isinstance(source, FileSource) or jobs < 2 or len(parts := source.parts(jobs)) < 2:
        return None
    try:
        with pool(plan, remake_plan, min(jobs, len(parts))) as running, progress_bar() as progress:
            return RuleResults.joined(plan, _reports_of_parts(running, source, parts, progress), source)
    except BrokenExecutor:
        return None


def _counted(reports: Iterable[RuleResults], progress: Advance, spans: int = 0) -> list[RuleResults]:
    kept = []
    for report in reports:
        kept.append(report)
        progress(None, spans := spans + _spans_in([report]))
    return kept


@dataclass(slots=True)
class _PartResult:
    summary: ReadSummary = field(default_factory=ReadSummary)
    reports: list[RuleResults] = field(default_factory=list)
    trace_ids: set[str] = field(default_factory=set)
    evaluated: set[str] = field(default_factory=set)
    handed_back: list[Packed] = field(default_factory=list)


def _reports_of_parts(workers: Workers, source: FileSource, parts: list[Part], progress: Advance) -> list[RuleResults]:
    done: dict[int, _PartResult] = {}
    places: dict[int, list[Place]] = {}
    shared: set[str] = set()  # the traces that are in several parts
    due = list(range(len(parts)))
    spans = 0
    with spooling() as spool:
        while due:
            spans -= sum(_spans_in(done[number].reports) for number in due if number in done)
            asked = [(parts[number], shared & done[number].trace_ids if done else set()) for number in due]
            for number, result in zip(due, workers.map(_read, asked), strict=True):
                done[number], places[number] = result, [spool.put(packed) for packed in result.handed_back]
                result.handed_back.clear()
                progress(len(done) / len(parts), spans := spans + _spans_in(result.reports))
            holders = Counter(trace_id for one in done.values() for trace_id in one.trace_ids | one.summary.too_large)
            shared |= {trace_id for trace_id, count in holders.items() if count > 1}
            before, parts = parts, list(informed(parts, [one.summary for one in done.values()]))
            due = [number for number, one in done.items() if parts[number] != before[number] or shared & one.evaluated]

        whole = ReadSummary()
        for one, member in itertools.product(done.values(), fields(whole)):
            getattr(whole, member.name).update(getattr(one.summary, member.name))
        reports = [workers.received(report) for one in done.values() for report in one.reports]
        too_large = list(whole.too_large)
        pieces = (spool.get(place).frame() for listed in places.values() for place in listed)
        kept = (piece[~piece[names.TRACE_ID].isin(too_large)] for piece in pieces)
        reports += _counted(reports_of_batches(workers, whole_traces(kept, whole.too_large)), progress, spans)
    source.conclude(whole)
    return reports


def reports_of_batches(workers: Workers, batches: Iterable[pd.DataFrame]) -> Iterator[RuleResults]:
    """Whole traces that this process has read. Batches that share a session go one by one, and stay here."""
    for is_cut, some in itertools.groupby(filter(len, batches), lambda batch: CUT in batch.attrs):
        if is_cut:
            yield run(workers.plan, some)
        else:
            yield from map(workers.received, workers.map(_evaluate, map(Packed.of, some)))


def _read(plan: Plan, asked: tuple[Part, set[str]]) -> _PartResult:
    part, shared = asked
    done = _PartResult()
    for batch in part.batches(done.summary):
        trace_ids = set(batch[names.TRACE_ID].unique())
        done.trace_ids |= trace_ids
        back = trace_ids if _is_fragments(batch) else trace_ids & shared | session_tags(SpanFrame(batch)).keys()
        if back:
            is_back = batch[names.TRACE_ID].isin(list(back))
            done.handed_back.append(Packed.of(batch[is_back]))
            batch = batch[~is_back]
        if len(batch):
            done.reports.append(to_send(run(plan, [batch])))
            done.evaluated |= trace_ids - back
    return done


def _is_fragments(batch: pd.DataFrame) -> bool:
    known = {*batch[names.SPAN_ID].tolist(), "", None}
    parents = batch[names.PARENT_ID].tolist()
    return len(parents) - sum(map(known.__contains__, parents)) > _MOST_ORPHANS * len(parents)


def _evaluate(plan: Plan, batch: Packed) -> RuleResults:
    return to_send(run(plan, [batch.frame()]))


def _spans_in(reports: list[RuleResults]) -> int:
    return sum(int(report.traces.spans.sum()) for report in reports)
