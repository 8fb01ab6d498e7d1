"""Many files, read and evaluated on several cores."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.process import BaseProcess

from ..engine.plan import Plan
from ..engine.report import Report
from ..engine.runner import evaluate_frame, run
from ..sources.files import FileSource, Part, Reading
from ..sources.source import Source
from .output import counted, progress

# Each holds pandas and a batch, and a container may be allowed far fewer cores than it sees.
_MOST_BY_DEFAULT = 4

_plan: Plan


def evaluate_source(
    plan: Plan,
    remake_plan: Callable[[], Plan],
    source: Source,
    *,
    jobs: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Report:
    report = run_in_parts(plan, remake_plan, source, jobs) if isinstance(source, FileSource) else None
    if report is None:
        report = run(plan, counted(source.batches(plan.attributes), "Checking"))
    report.problems, report.notes = source.problems, source.notes
    return report


def run_in_parts(plan: Plan, remake_plan: Callable[[], Plan], source: FileSource, jobs: int | None) -> Report | None:
    """None if the files are for one process: they are few, or a trace or a run's files lie in more than one part.

    Rules cannot be pickled, so each worker makes the plan again.
    """
    jobs = jobs or min(_cores(), _MOST_BY_DEFAULT)
    parts = source.parts(jobs) if jobs > 1 else []
    if len(parts) < 2:
        return None
    try:
        pool = ProcessPoolExecutor(min(jobs, len(parts)), initializer=_start, initargs=(remake_plan,))
    except (OSError, NotImplementedError):  # some sandboxes have no semaphores
        return None
    whole, spans = Reading(), 0
    reports: list[Report] = []
    try:
        # Workers may be forked, which must come before the progress bar starts its thread.
        futures = [pool.submit(_evaluate, part) for part in parts]
        with progress("Checking", "spans") as advance:
            for done, future in enumerate(futures, 1):
                reading, found = future.result()
                if not whole.absorb(reading):
                    return None
                reports += found
                spans += sum(int(report.traces.spans.sum()) for report in found)
                advance(done / len(parts), spans)
    finally:
        pool.shutdown(cancel_futures=True)
    source.conclude(whole)
    return Report.joined(plan, reports)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _start(remake_plan: Callable[[], Plan]) -> None:
    global _plan
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends a worker at once, with no traceback
    threading.Thread(target=_end_with, args=(multiprocessing.parent_process(),), daemon=True).start()
    _plan = remake_plan()
    gc.freeze()  # a collection would touch, and so copy, every page that a forked worker shares with its parent


def _end_with(parent: BaseProcess) -> None:
    """A worker whose parent was killed would wait for work for ever."""
    parent.join()
    os._exit(1)


def _evaluate(part: Part) -> tuple[Reading, list[Report]]:
    reports = [evaluate_frame(_plan, batch, outline_all=False) for batch in part.batches()]
    for report in reports:
        del report.plan  # it cannot be pickled, and joining does not need it
    return part.reading, reports
