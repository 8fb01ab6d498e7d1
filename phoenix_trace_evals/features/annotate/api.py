"""The job, from Python."""

import logging
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from ...engine.config import ConfigLike
from ...engine.plan import Plan, make_plan
from ...engine.rule import Rule
from ...server.connection import Phoenix
from ...server.evaluating import Evaluating, evaluate_here, evaluating_on
from ...spans.times import Moment
from ..judge.judge_options import judge_for
from .job import Job
from .run import Annotated, JobSettings
from .sample import Sample
from .watch import watch_jobs


def annotate(
    project: str | None = None,
    *,
    since: Moment | None = None,
    until: Moment | None = None,
    where: str | None = None,
    config: ConfigLike = None,
    select: Sequence[str | Rule] | None = None,
    ignore: Sequence[str] = (),
    client: Any = None,
    dry_run: bool = False,
    sample: float | None = None,
    judge: bool | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Annotated:
    """Evaluate a project's new and changed traces and write the results back, as `trace-evals annotate` does.

    The judge runs if `judge` or else the config says so, and alerts are sent if there is a webhook. Whatever would
    give the command exit status 2 after part of the job was done gives a warning, and is in `report.troubles`.
    """
    target = Phoenix(client).project(project)
    plan = make_plan(config, select, ignore)
    chosen = judge_for(plan, judge, dry_run=dry_run, quiet=True)
    with evaluating_step(plan, workers, scheduler) as evaluating:
        return _warned(
            Job(target, JobSettings(plan, where, Sample.of(sample), chosen, dry_run, evaluating)).run(since, until)
        )


def watch(
    project: str | None = None,
    *,
    since: Moment | None = None,
    where: str | None = None,
    config: ConfigLike = None,
    select: Sequence[str | Rule] | None = None,
    ignore: Sequence[str] = (),
    client: Any = None,
    sample: float | None = None,
    judge: bool | None = None,
    every: str | timedelta = "5s",
    stop: threading.Event | None = None,
) -> Iterator[Annotated]:
    """Annotate traces as they finish, as `trace-evals annotate --watch` does, for as long as you loop over this.

    It yields each round's result, and ends after the round in which `stop` is set. Outages are logged as warnings.
    """
    target = Phoenix(client).project(project)
    plan = make_plan(config, select, ignore)
    job = Job(target, JobSettings(plan, where, Sample.of(sample), judge_for(plan, judge, quiet=True)))
    for done in watch_jobs([job], since, every=every, tell=logging.getLogger("phoenix_trace_evals").warning, stop=stop):
        yield _warned(done)


@contextmanager
def evaluating_step(plan: Plan, workers: int | None, scheduler: str | None) -> Iterator[Evaluating]:
    """How the job reads and evaluates traces: in this process, or on a cluster."""
    if workers is None and scheduler is None:
        yield evaluate_here
    else:
        from ...engine.workers.evaluating import cluster

        with cluster(plan, workers, scheduler) as running:
            yield evaluating_on(running)


def _warned(done: Annotated) -> Annotated:
    for trouble in done.report.troubles:
        warnings.warn(trouble, RuntimeWarning, stacklevel=3)
    return done
