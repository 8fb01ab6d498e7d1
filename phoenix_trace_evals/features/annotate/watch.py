"""Annotate traces as they finish, round after round."""

import itertools
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from heapq import nlargest
from typing import Any

from ...engine.config import ConfigLike
from ...engine.plan import make_plan
from ...engine.rule import Rule
from ...errors import ConfigError, JudgeError, PhoenixError, TraceEvalsError
from ...server.connection import Incompatible, Phoenix, Refused, is_passing
from ...server.feedback import outcome_annotation, outcomes_of
from ...server.source import PhoenixSource, Window, census
from ...server.span_query import SpanQuery
from ...server.watermark import Position, Resumption, arrivals
from ...spans.times import Moment, duration, moment
from ..judge.command import judge_for
from .job import Job, warned
from .run import Annotated, JobSettings
from .sample import Sample

# Several Phoenix replicas on one database can commit rows out of order, so recent traces are also listed by time.
_SWEEP_EVERY = _SWEEP_BACK = timedelta(hours=1)
_SPANS_A_ROUND = 20_000
# An outcome comes after its trace, and brings no span. So each round asks about the latest traces that lack one.
_MOST_UNGRADED = 1_000
_LONGEST_PAUSE = timedelta(days=1)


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
        yield warned(done)


def watch_jobs(
    jobs: Sequence[Job],
    since: Moment | None,
    *,
    every: str | timedelta,
    tell: Callable[[str], None],
    stop: threading.Event | None = None,
) -> Iterator[Annotated]:
    """Yields each round's result, even if it had nothing to do. `tell` hears when an outage begins and ends.

    The jobs take turns. One that cannot go on is dropped, and its error is raised if it was the last.
    """
    pause = duration(every) if isinstance(every, str) else every
    if pause is None or not timedelta(0) < pause <= _LONGEST_PAUSE:
        raise ConfigError(f"{str(every)!r} is not a time between rounds: write 5s, 2m or 1h, up to a day")
    watches = [_Watch(job, since, tell) for job in jobs]
    stop = stop or threading.Event()
    while not stop.is_set():
        for watch in list(watches):
            try:
                done = watch.next()
            except TraceEvalsError as error:
                watches.remove(watch)
                if not watches:
                    raise
                tell(f"no longer watching {watch.job.project.name}: {error}")
            else:
                yield from [done] if done else []
        if not any(watch.is_behind for watch in watches):
            stop.wait(pause.total_seconds())


def _is_lasting(error: PhoenixError) -> bool:
    """A 404 is the project deleted under us, or a proxy with nothing behind it for now."""
    if isinstance(error, Refused):
        return error.status < 500 and error.status != 404 and not is_passing(error)
    return isinstance(error, Incompatible)


@dataclass(frozen=True)
class _State:
    """It changes only when a round has ended, so a round that fails is simply done again."""

    start: Resumption
    position: Position
    swept: datetime
    earliest: datetime  # of the first window and of every trace since
    waiting: dict[str, datetime] = field(default_factory=dict)
    ungraded: dict[str, datetime] = field(default_factory=dict)
    crashed: tuple[datetime, ...] = ()  # the earliest start of a trace on which a rule raised
    written: tuple[datetime, ...] = ()  # and of one that was evaluated since the last sweep

    def after(self, done: Annotated) -> "_State":
        return replace(
            self,
            earliest=min([self.earliest, *done.earliest]),
            waiting=self.waiting | done.waiting,
            ungraded=dict(nlargest(_MOST_UNGRADED, (self.ungraded | done.ungraded).items(), key=lambda pair: pair[1])),
            crashed=tuple(sorted([*self.crashed, *done.crashed])[:1]),
            written=tuple(sorted([*self.written, *done.earliest])[:1]),
        )


class _Watch:
    def __init__(self, job: Job, since: Moment | None, tell: Callable[[str], None]) -> None:
        self.job, self._tell = job, tell
        self._since = None if since is None else moment(since, datetime.now(UTC))
        self._state: _State | None = None
        self._trouble = ""
        self._judge_has_answered = False
        self.is_behind = False

    def next(self) -> Annotated | None:
        """None during an outage. It outlasts the judge's too, but not a judge that has never answered."""
        self.is_behind = False
        try:
            done = self._round()
        except PhoenixError as error:
            if _is_lasting(error):
                raise
            if str(error) != self._trouble:
                self._tell(f"will keep trying: {error}")
            self._trouble, self.is_behind = str(error), False
            return None
        if self._trouble:
            self._tell(f"Phoenix at {self.job.project.phoenix.url} answers again")
        self._trouble = ""
        if judged := done.judged:
            self._judge_has_answered |= bool(judged.usage.requests) and any(one.risk is not None for one in judged.each)
            if judged.stopped and not self._judge_has_answered:
                raise JudgeError(judged.stopped)
        return done

    def _round(self) -> Annotated:
        state, now = self._state, datetime.now(UTC)
        is_sweep_due = state is not None and now - state.swept > _SWEEP_EVERY
        if state is None or ((self._trouble or is_sweep_due) and self._finds_project_replaced()):
            return self._catch_up()
        following = arrivals(self.job.project, max(state.position.row - 1, 0))
        arrived = [position for position, _ in itertools.islice(following, _SPANS_A_ROUND)]
        if state.position.row and arrived[:1] != [state.position]:  # it was deleted, and its number may be reused
            return self._catch_up()
        self.is_behind = len(arrived) == _SPANS_A_ROUND
        project, settings = self.job.project, self.job.settings
        grown = settings.meeting_filter(project, {one.trace_id for one in arrived if one != state.position})
        graded = outcomes_of(project, outcome_annotation(settings.plan), list(state.ungraded)).passed
        traces = census(SpanQuery(project), {*state.waiting, *graded, *grown})
        ungraded = {trace_id: start for trace_id, start in state.ungraded.items() if trace_id not in graded}
        state = replace(state, position=arrived[-1] if arrived else state.position, waiting={}, ungraded=ungraded)

        window, is_sweep = Window(now, now, self.job.settings.where), is_sweep_due and not self.is_behind
        if is_sweep:
            window = replace(window, since=max(state.start.window.since, state.swept - _SWEEP_BACK))
            traces |= PhoenixSource(project, window).census()
        done = self.job.over(window, traces, history=replace(window, since=state.earliest))
        done.window = replace(window, since=min([window.since, *done.earliest]))
        state = state.after(done)
        if is_sweep:
            if not (done.judged and done.judged.stopped):
                state.start.save(now, state.position, [*state.waiting.values(), *state.crashed], state.written)
            state = replace(state, swept=now, written=())
        self._state = state
        return done

    def _catch_up(self) -> Annotated:
        """An ordinary run."""
        self._state = None
        self._finds_project_replaced()
        start = self.job.resume(self._since)
        done = self.job.run_from(start)
        self._state = replace(
            _State(start, start.position, start.window.until, start.window.since).after(done), written=()
        )
        return done

    def _finds_project_replaced(self) -> bool:
        """A project that is deleted comes back with its next span, under a new id."""
        known = self.job.project
        self.job.project = known.phoenix.project(known.name)
        return known.id != self.job.project.id
