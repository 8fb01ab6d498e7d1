"""What every feature starts from: reading traces, giving the runs their outcomes, and running the rules."""

import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import pandas as pd
from msgspec.structs import replace

from ..engine.baseline import BaselineLike
from ..engine.config import Config, ConfigLike, load_config
from ..engine.plan import make_plan
from ..engine.report import CLEAN_CODE, HIT_CODE, Finding, RuleResults
from ..engine.rule import Rule
from ..engine.runner import Progress, Tally, run
from ..engine.verdict import BLOCK, REVIEW, UNCHECKED, VERDICT, verdict
from ..engine.workers.evaluating import ProgressBar, in_pool, no_progress_bar, on_cluster
from ..errors import ConfigError, crashes
from ..names_in_text import first_few
from ..spans.files import FileSource
from ..spans.source import FrameSource, Source
from ..spans.times import Moment

if TYPE_CHECKING:
    from phoenix.evals import Evaluator

    from ..server.writeback import Written


PathLike = str | os.PathLike[str]
Spans: TypeAlias = pd.DataFrame | Source | Iterable[pd.DataFrame] | PathLike


def read(
    *paths: PathLike | Iterable[PathLike],
    project: str | None = None,
    since: Moment | None = None,
    until: Moment | None = None,
    where: str | None = None,
    client: Any = None,
    keep_going: bool = False,
) -> Source:
    """Traces from files and folders, or from a Phoenix project, as a lazy stream of span dataframes.

    `since` (24 hours by default) and `until` are times ago such as `"7d"`, ISO dates or datetimes. They and `where`, a
    Phoenix span filter, select whole traces. `client` is a `phoenix.client.Client`. With `keep_going`, a file that
    cannot be read is listed in the report's `problems`, and the others are still read.
    """
    if paths:
        if any(option is not None for option in (project, since, until, where)):
            raise ConfigError("project, since, until and where are for reading Phoenix: give them or files, not both")
        listed = [one for path in paths for one in ([path] if isinstance(path, str | os.PathLike) else path)]
        return FileSource(listed, keep_going=keep_going)

    from ..server.connection import Phoenix
    from ..server.source import PhoenixSource, Window

    window = Window.of("24h" if since is None else since, until, where)
    return PhoenixSource(Phoenix(client).project(project), window)


class Report(RuleResults):
    # What users get: the engine's report, with the parts that need Phoenix and the views.
    __doc__ = RuleResults.__doc__

    @classmethod
    def of(cls, results: RuleResults) -> Self:
        made = cls.__new__(cls)
        vars(made).update(vars(results))
        return made

    def suppress(self, is_unwanted: Callable[[Finding], bool], reason: str) -> None:
        """Take findings out of the verdicts and rates of a new report, whose tables have not been read yet."""
        unwanted = list(filter(is_unwanted, self._findings))
        self._suppressed += [(finding, reason) for finding in unwanted]
        self._findings = [finding for finding in self._findings if not is_unwanted(finding)]
        left: dict[str, list[Finding]] = {finding.trace_id: [] for finding in unwanted}
        for finding in self._findings:
            left.get(finding.trace_id, []).append(finding)
        traces, grid = self.traces, self.grid
        for place, trace_id in traces.trace_id[traces.trace_id.isin(list(left))].items():
            fired, codes = {finding.rule for finding in left[trace_id]}, grid.codes[place]
            codes[(codes == HIT_CODE) & [one.name not in fired for one in self.plan.rules]] = CLEAN_CODE
            if traces.verdict[place] in (BLOCK, REVIEW):
                severities = {finding.severity for finding in left[trace_id] if not finding.record_only}
                label = verdict(severities, checked=True, blind=bool(grid.blind[place].any()))
                why = grid.labels[codes[grid.blind[place]][0]] if label == UNCHECKED else ""
                traces.loc[place, ["verdict", "reason"]] = label, why

    def log(self, project: str | None = None, *, client: Any = None, dry_run: bool = False) -> "Written":
        """Write the results to Phoenix. Traces that Phoenix has more or fewer spans of are left out, with a warning.

        `client` is a `phoenix.client.Client`. Without one, Phoenix's environment variables give the endpoint and key.
        """
        from ..server.connection import Phoenix
        from ..server.watermark import send_back
        from ..server.writeback import log

        written = log(self, project, client, dry_run=dry_run)
        if written.rows and not dry_run:  # they may have taken the place of a job's results
            send_back(Phoenix(client).project(project), None, self.traces.start.min().to_pydatetime())
        return written

    def _repr_html_(self) -> str:
        from ..output.report import report_html

        return report_html(self)


class Evaluation(Tally):
    """The rules over one source, whose runs have their outcomes.

    `outcomes`, `annotation`, `golden` and `baseline` go on top of the config.
    """

    def __init__(
        self,
        spans: Spans,
        config: ConfigLike = None,
        select: Sequence[str | Rule] | None = None,
        ignore: Sequence[str] = (),
        *,
        outcomes: PathLike | None = None,
        annotation: str | None = None,
        golden: PathLike | None = None,
        baseline: BaselineLike = None,
        progress: Progress = iter,
    ) -> None:
        source = as_source(spans)
        settings = with_outcomes(config, source, file=outcomes, annotation=annotation)
        if golden is not None:
            settings = replace(settings, golden=Path(golden).expanduser())
        # Unlike a plan, this can be sent to another process.
        self._remake_plan = partial(make_plan, settings, select, ignore, baseline=baseline)
        super().__init__(self._remake_plan(), source, progress)

    def report(
        self,
        *,
        jobs: int | None = 1,
        workers: int | None = None,
        scheduler: str | None = None,
        progress_bar: ProgressBar = no_progress_bar,
    ) -> Report:
        """In place of a loop over the batches: on a Dask cluster, on `jobs` processes (None to choose), or here."""
        plan, source = self.plan, self.source
        if workers is not None or scheduler is not None:
            from ..server.evaluating import reports_of_window
            from ..server.source import PhoenixSource

            read_there = partial(reports_of_window, source=source) if isinstance(source, PhoenixSource) else None
            return Report.of(on_cluster(plan, source, workers, scheduler, progress_bar, read_there))
        return Report.of(
            in_pool(plan, self._remake_plan, source, jobs, progress_bar) or run(plan, self.frames(), source)
        )


def evaluate(
    spans: Spans,
    *,
    config: ConfigLike = None,
    select: Sequence[str | Rule] | None = None,
    ignore: Sequence[str] = (),
    workers: int | None = None,
    scheduler: str | None = None,
) -> Report:
    """Run the rules over a Phoenix span dataframe, or over what `read` gives.

    `config` is a file or a dict; by default it is the nearest `trace-evals.toml`. `select` and `ignore` take names of
    rules and families, and `select` also rules of your own. A rule that raises gives a warning, and is in `errors`.
    `workers` starts a local Dask cluster of so many processes, and `scheduler` is the address of a running one.
    """
    report = Evaluation(spans, config, select, ignore).report(workers=workers, scheduler=scheduler)
    warn_of(report.errors)
    return report


def as_source(spans: Spans) -> Source:
    if isinstance(spans, str | os.PathLike):
        return read(spans)
    return spans if isinstance(spans, Source) else FrameSource(spans)


def as_evaluator(
    rule: str | Rule, *, config: ConfigLike = None, client: Any = None, wait: float = 30, **options: Any
) -> "Evaluator":
    """A rule as a `phoenix.evals.Evaluator`, for the rows of `by_trace(spans)` or for an experiment.

    `"agent_verdict"` stands for the verdict of all the config's rules.
    In an experiment it reads the task's trace from Phoenix, and gives its spans `wait` seconds to arrive.
    """
    from ..server.evaluator import RuleEvaluator, VerdictEvaluator

    if rule == VERDICT:
        if options:
            raise ConfigError(f"{VERDICT} takes no option such as {next(iter(options))}: set the rules' in the config")
        return VerdictEvaluator(make_plan(config), client, wait)
    name = rule if isinstance(rule, str) else rule.name
    plan = make_plan(config, [rule], options={name: options})
    if [configured.name for configured in plan.rules] != [name]:
        raise ConfigError(f"{name} is a family: name one of {', '.join(one.name for one in plan.rules)}")
    return RuleEvaluator(plan, client, wait)


def warn_of(errors: dict[str, str]) -> None:
    for crash in crashes(errors):
        warnings.warn(crash, RuntimeWarning, stacklevel=3)


def with_outcomes(
    config: ConfigLike,
    *sources: Source,
    file: PathLike | None = None,
    annotation: str | None = None,
) -> Config:
    """The config, with that outcomes file, and with what the annotation says of the sources' traces.

    Either defaults to the config's own. An annotation that only the config names is passed over for files.
    """
    loaded = load_config(config)
    tasks = loaded.tasks if file is None else replace(loaded.tasks, outcomes=Path(file).expanduser())
    if name := annotation or tasks.annotation:
        for source in sources:
            if (said := _annotated(source, name)) is not None:
                tasks = replace(tasks, annotation=name, by_trace=said | tasks.by_trace)
            elif annotation:
                raise ConfigError("outcomes from an annotation need a Phoenix project, and not files or a dataframe")
    return loaded if tasks == loaded.tasks else replace(loaded, tasks=tasks)


def _annotated(source: Source, name: str) -> dict[str, bool] | None:
    """None for a source that is not Phoenix."""
    from ..server.feedback import annotated_outcomes
    from ..server.source import PhoenixSource

    return annotated_outcomes(source.project, name, source.window) if isinstance(source, PhoenixSource) else None


def outcome_notes(config: Config, runs: pd.DataFrame) -> list[str]:
    """How many of the runs, such as `report.traces`, the outcomes file or the annotation says nothing of."""
    tasks = config.tasks
    places = [str(tasks.outcomes)] if tasks.outcomes else []
    places += [f"the annotation {tasks.annotation}"] if tasks.annotation else []
    if not places:
        return []
    missed = [
        (Path(source).name or trace_id) + (f" (task {task})" if task else "")
        for trace_id, source, task in zip(runs.trace_id, runs.source, runs.task, strict=True)
        if trace_id not in tasks.by_trace and config.outcomes.of(trace_id, source, task) is None
    ]
    if not missed:
        return []
    counted = ", so they count as unresolved" if config.outcomes.only_passes else ""
    fact = f"{len(missed):,} of {len(runs):,} runs matched no outcome in {' or '.join(places)}"
    return [f"{fact}{counted}: {first_few(missed, 3)}"]
