"""The same evaluation in several processes: a pool of our own, or a Dask `cluster`. `evaluating` uses either."""

import gc
import multiprocessing
import os
import signal
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing.process import BaseProcess
from typing import TypeVar

from ..plan import Plan
from ..report import RuleResults

Item = TypeVar("Item")
Answer = TypeVar("Answer")

# Each holds pandas and a batch, and a container may be allowed far fewer cores than it sees.
_MOST_BY_DEFAULT = 4

_plan: Plan  # in a process of the pool


class Workers(ABC):
    """Processes that each have the plan. A task may run twice, so it must change nothing."""

    plan: Plan
    count: int
    remote = False  # they may share no disk with this process

    @abstractmethod
    def submit(self, task: Callable[[Plan, Item], Answer], item: Item) -> Callable[[], Answer]:
        """Start a task. The function that it returns waits for the result."""

    def map(
        self, task: Callable[[Plan, Item], Answer], items: Iterable[Item], ahead: int | None = None
    ) -> Iterator[Answer]:
        """Results in order. Items are drawn only `ahead` of them, by default enough to keep every worker busy."""
        waiting: deque[Callable[[], Answer]] = deque()
        for item in items:
            waiting.append(self.submit(task, item))
            if len(waiting) >= (ahead or 2 * self.count + 1):
                yield waiting.popleft()()
        while waiting:
            yield waiting.popleft()()

    def received(self, report: RuleResults) -> RuleResults:
        report.plan = self.plan
        return report


def to_send(report: RuleResults) -> RuleResults:
    """Without its plan, which cannot be pickled. `Workers.received` gives that back."""
    del report.plan
    return report


class _Pool(Workers):
    """This process's own children. They start in a moment, which Dask's do not."""

    def __init__(self, plan: Plan, executor: ProcessPoolExecutor, count: int) -> None:
        self.plan, self.count, self._executor = plan, count, executor

    def submit(self, task: Callable[[Plan, Item], Answer], item: Item) -> Callable[[], Answer]:
        return self._executor.submit(_run, task, item).result


@contextmanager
def pool(plan: Plan, remake_plan: Callable[[], Plan], count: int) -> Iterator[Workers]:
    """Raises `BrokenExecutor` if processes cannot be had, or one is killed.

    Rules cannot be pickled, so a worker that is not forked makes the plan again.
    """
    make = (lambda: plan) if multiprocessing.get_start_method() == "fork" else remake_plan
    try:
        executor = ProcessPoolExecutor(count, initializer=_start, initargs=(make,))
        executor.submit(int)  # which forks them all, before a progress bar starts its thread
    except (OSError, NotImplementedError) as error:  # some sandboxes have no semaphores
        raise BrokenExecutor from error
    try:
        yield _Pool(plan, executor, count)
    finally:
        executor.shutdown(cancel_futures=True)


def default_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _MOST_BY_DEFAULT)


def _start(make_plan: Callable[[], Plan]) -> None:
    global _plan
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends a worker at once, with no traceback
    threading.Thread(target=_end_with, args=(multiprocessing.parent_process(),), daemon=True).start()
    _plan = make_plan()
    gc.freeze()  # a collection would touch, and so copy, every page that a forked worker shares with its parent


def _end_with(parent: BaseProcess) -> None:
    """A worker whose parent was killed would wait for work for ever."""
    parent.join()
    os._exit(1)


def _run(task: Callable[[Plan, Item], Answer], item: Item) -> Answer:
    return task(_plan, item)
