"""Clocks for a call and for a command, and the tables that they are printed in."""

import gc
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import psutil

T = TypeVar("T")

_SAMPLE_EVERY = 0.1


class CommandRun(NamedTuple):
    seconds: float
    peak_mb: float  # of the command and its workers together
    output: bytes

    def __str__(self) -> str:
        return f"{seconds(self.seconds)}, {self.peak_mb:,.0f} MB"


def timed(work: Callable[[], T], repeats: int = 1, *, afresh: bool = False) -> tuple[float, T]:
    """The median time, and the last result. `afresh` keeps a repeat from finding the same texts in our caches."""
    times = []
    for _ in range(repeats):
        for cached in _caches_of_text() if afresh else ():
            cached.cache_clear()
        gc.collect()
        began = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - began)
    return sorted(times)[len(times) // 2], result


def _caches_of_text() -> list[Any]:
    """The others hold compiled patterns, word lists and plugins, which a process makes once."""
    kind = type(lru_cache(int))
    return [one for one in gc.get_objects() if type(one) is kind and (one.cache_info().maxsize or 0) > 8]


def command(
    folder: Path, *arguments: object, program: str = "trace-evals", statuses: tuple[int, ...] = (0,)
) -> CommandRun:
    """Run a program of this environment in `folder`, start-up included. The benchmark stops if it fails."""
    line = [str(Path(sys.executable).with_name(program)), *map(str, arguments)]
    sizes, ended = [0], threading.Event()
    began = time.perf_counter()
    with psutil.Popen(line, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        threading.Thread(target=_sample, args=(process, sizes, ended)).start()
        try:
            output, errors = process.communicate()
        finally:
            ended.set()
    taken = time.perf_counter() - began
    require(process.returncode in statuses, f"{program} {arguments[0]} failed: {errors.decode()}")
    return CommandRun(taken, max(sizes) / 2**20, output)


def _sample(process: psutil.Process, sizes: list[int], ended: threading.Event) -> None:
    while not ended.wait(_SAMPLE_EVERY):
        with suppress(psutil.Error):  # one has just ended
            sizes.append(sum(one.memory_info().rss for one in (process, *process.children(recursive=True))))


def cpu_seconds(pid: int) -> float:
    times = psutil.Process(pid).cpu_times()
    return float(times.user + times.system)


def require(holds: object, otherwise: str) -> None:
    """A time means nothing if the work was not done."""
    if not holds:
        sys.exit(otherwise)


def seconds(value: float) -> str:
    return f"{value:.2f} s" if value < 10 else f"{value:.1f} s" if value < 100 else f"{value:.0f} s"


def table(*headings: str) -> None:
    print()
    row(*headings)
    print("|---" * len(headings) + "|")


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def versus(work: str, ours: float, peer: str, theirs: float) -> None:
    row(work, seconds(ours), f"{peer}: {seconds(theirs)}", f"{theirs / ours:.1f}×")
