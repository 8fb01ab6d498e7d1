"""How the time of the jobs on Phoenix grows with the traces that it holds."""

from collections.abc import Callable

from phoenix_trace_evals import annotate, dataset, read, review
from phoenix_trace_evals.engine.registry import known_rules
from phoenix_trace_evals.features.annotate.remove import remove
from phoenix_trace_evals.server.connection import Phoenix

from .bench import Bench
from .timing import cpu_seconds, require, row, seconds, table, timed
from .workload import Load


def run(seed: str, day: Load) -> None:
    once, tenfold = (_times(seed, load) for load in (day, day._replace(traces=10 * day.traces)))
    table("Work", f"{day.traces:,} traces", f"{10 * day.traces:,} traces", "Ratio", "Of the server's CPU time")
    for work in once:
        (short, light), (long, heavy) = once[work], tenfold[work]
        row(work, seconds(short), seconds(long), f"{long / short:.1f}×", f"{heavy / light:.1f}×")


def _times(seed: str, load: Load) -> dict[str, tuple[float, float]]:
    """The time of each job, and the server's CPU time. Each size has its own Phoenix, since projects share tables."""
    with Bench(seed) as bench:
        project, client = bench.project(load), bench.server.client()
        window = {"since": "2d", "client": client}
        jobs: dict[str, tuple[int, Callable[[], object]]] = {
            "`annotate`": (1, lambda: len(annotate(project, config={}, **window).report.traces) == load.traces),
            "`annotate` again": (3, lambda: annotate(project, config={}, **window).unchanged == load.traces),
            "`review`": (3, lambda: review(read(project=project, **window), config={}).traces == load.traces),
            "`dataset`": (1, lambda: dataset(project, name="flagged", config={}, **window).added),
            "`remove`": (1, lambda: remove(Phoenix(client).project(project), known_rules()).deleted > load.traces),
        }
        times = {}
        for work, (repeats, job) in jobs.items():
            before = cpu_seconds(bench.server.pid)
            taken, is_done = timed(job, repeats)
            require(is_done, f"{work} did not do its work")
            times[work] = taken, (cpu_seconds(bench.server.pid) - before) / repeats
        return times
