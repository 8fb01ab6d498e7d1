"""`stats`, `calibrate`, `review` and `dataset` on one project, beside `check`, against a throwaway Phoenix."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from phoenix_trace_evals.demo.embedded import EmbeddedPhoenix

from . import workload
from .seeding import seed

_PROJECT = "tuning"
_CALLS_A_TRACE = 2
_STEPS = {
    "check": ["check", "--fail-on", "never"],
    "stats": ["stats"],
    "calibrate": ["calibrate"],
    "check with the baseline": ["check", "--fail-on", "never"],
    "annotate": ["annotate"],
    "review": ["review"],
    "dataset": ["dataset", "--name", "failures"],
    "dataset again": ["dataset", "--name", "failures"],
}


def measure(folder: Path, traces: int = 10_000) -> dict[str, tuple[float, float]]:
    """Each command's seconds on the clock and of its own CPU time, start-up included."""
    times, said = {}, {}
    with EmbeddedPhoenix(folder) as server:
        seed(folder / "phoenix.db", _PROJECT, workload.runs(traces, _CALLS_A_TRACE, "tuning"))
        for name, arguments in _STEPS.items():
            times[name], said[name] = _timed(folder, server.url, arguments)
            print(f"| {name} | {times[name][0]:.1f} s | {times[name][1]:.1f} s of CPU |", flush=True)
    if any(said[name]["traces"] != traces for name in ("stats", "calibrate", "review")):
        sys.exit("a command did not see every trace")
    if not said["dataset"]["added"] or said["dataset again"]["added"]:
        sys.exit("dataset added nothing, or added it twice")
    return times


def _timed(folder: Path, url: str, arguments: list[str]) -> tuple[tuple[float, float], Any]:
    command = [str(Path(sys.executable).with_name("trace-evals")), *arguments, "-p", _PROJECT, "--format", "json"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PHOENIX_")}
    began, spent = time.perf_counter(), _cpu()
    ran = subprocess.run(command, cwd=folder, env=environment | {"PHOENIX_ENDPOINT": url}, capture_output=True)
    if ran.returncode:
        sys.exit(f"{arguments[0]} failed: {ran.stderr.decode()}")
    return (time.perf_counter() - began, _cpu() - spent), json.loads(ran.stdout)


def _cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        measure(Path(scratch), *map(int, sys.argv[1:2]))
