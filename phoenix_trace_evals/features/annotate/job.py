"""The job: the rules, then the judge, then alerts. The command and the Python functions both run this."""

import math
import time
import warnings
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

from ...engine.config import ConfigLike
from ...engine.plan import Plan, make_plan
from ...engine.report import RuleResults
from ...engine.rule import Rule
from ...engine.workers import Workers
from ...engine.workers.evaluating import cluster
from ...errors import TraceEvalsError
from ...server.connection import Phoenix, Project
from ...server.source import Census, PhoenixSource, Window
from ...server.watermark import Resumption
from ...spans.times import Moment
from ..evaluation import Report
from ..judge.command import judge_for
from ..judge.in_phoenix import ProjectJudge
from ..problems.api import alert_of
from ..trends.webhook import Webhook
from .run import Annotated, Annotator, JobSettings
from .sample import Sample

# Looking for incidents reads two weeks of chart data, which is too much for every round of a watch.
_SECONDS_BETWEEN_ALERTS = 300
_SECONDS_BETWEEN_LABELS = 60  # finding them takes a pass over the project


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
    with workers_for(plan, workers, scheduler) as running:
        job = Job(target, JobSettings(plan, where, Sample.of(sample), chosen, dry_run, running))
        return warned(job.run(since, until))


def workers_for(plan: Plan, workers: int | None, scheduler: str | None) -> AbstractContextManager[Workers | None]:
    return nullcontext() if workers is None and scheduler is None else cluster(plan, workers, scheduler)


def warned(done: Annotated) -> Annotated:
    for trouble in done.report.troubles:
        warnings.warn(trouble, RuntimeWarning, stacklevel=3)
    return done


class Job:
    """The job in one project. A watch keeps one for all its rounds, which then share the judge's budget."""

    def __init__(self, project: Project, settings: JobSettings) -> None:
        """A bad webhook or key is refused here, before any work."""
        self.project, self.settings = project, settings
        plan, judge, share = settings.plan, settings.judge, settings.sample.share if settings.sample else 1
        self._webhook = Webhook(plan.config.alerts.url) if settings.alerts and plan.config.alerts.url else None
        self._alerted_at = self._labels_read_at = -math.inf
        self._judge = judge and ProjectJudge(judge, plan, dry_run=settings.dry_run, share=share)
        if not settings.dry_run:
            project.phoenix.check_right_to_write()

    def run(self, since: Moment | None = None, until: Moment | None = None) -> Annotated:
        return self.run_from(self.resume(since, until))

    def resume(self, since: Moment | None, until: Moment | None = None) -> Resumption:
        return Resumption(self.project, self.settings.key, since, until, self.settings.where)

    def run_from(self, start: Resumption) -> Annotated:
        window = start.window
        if window.where and start.has_arrivals:  # a trace may have grown long after the span that meets the filter
            traces = PhoenixSource(self.project, replace(window, where=None)).census()
            traces = {key: traces[key] for key in self.settings.meeting_filter(self.project, traces)}
        else:
            traces = PhoenixSource(self.project, window).census()
        done = self.over(window, traces)
        if not (self.settings.dry_run or (done.judged and done.judged.stopped)):
            start.save(window.until, start.position, [*done.waiting.values(), *done.crashed], done.earliest)
        return done

    def over(self, window: Window, traces: Mapping[str, Census], history: Window | None = None) -> Annotated:
        """Those traces of the window. A new chart is filled in over `history`, by default the window."""
        if labels := time.monotonic() - self._labels_read_at >= _SECONDS_BETWEEN_LABELS:
            self._labels_read_at = time.monotonic()
        done = Annotated(self.project, window, Report.of(RuleResults.joined(self.settings.plan, [])))
        if traces or labels:
            with self.settings.progress() as progress:
                Annotator(done, self.settings, history or window, progress).over(traces, labels=labels)
        if self._judge:
            done.judged = self._judge.round(self.project, window, done.report)
            done.report.problems += filter(None, [done.judged.stopped])
        self._alert(done)
        return done

    def _alert(self, done: Annotated) -> None:
        if self._webhook and time.monotonic() - self._alerted_at >= _SECONDS_BETWEEN_ALERTS:
            self._alerted_at = time.monotonic()
            try:
                done.alerted = alert_of(self.project, self.settings.plan, self._webhook, dry_run=self.settings.dry_run)
            except TraceEvalsError as error:
                done.report.problems.append(str(error))
