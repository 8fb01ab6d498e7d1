from functools import partial
from typing import Annotated

import typer

from . import options
from .options import FailOn, Format
from .output import GATE_FAILED, finish, show, tell


def check(
    files: options.Files = None,
    project: options.Project = None,
    since: options.Since = None,
    until: options.Until = None,
    where: options.Where = None,
    config: options.ConfigFile = None,
    select: options.Select = None,
    ignore: options.Ignore = None,
    fail_on: options.Gate = FailOn.ERROR,
    output: options.OutputFormat = Format.TEXT,
    jobs: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Processes for many files. [default: one a core, up to 4]")
    ] = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Evaluate files or a Phoenix project and print the findings. Writes nothing."""
    from ..api.evaluating import read
    from ..engine.plan import make_plan
    from ..render.json import report_json
    from ..render.terminal import report_lines
    from .workers import evaluate_source

    planner = partial(make_plan, config, options.listed(select) or None, options.listed(ignore))
    plan = planner()
    source = read(*files or (), project=project, since=since, until=until, where=where, keep_going=True)
    report = evaluate_source(plan, planner, source, jobs=jobs, workers=workers, scheduler=scheduler)
    if output is Format.JSON:
        show(report_json(report))
    elif len(report.traces):
        show(report_lines(report, source.phoenix_url))
    if report.traces.empty and not report.problems:
        tell(f"No traces: {source} is empty.")
    finish(report, fail_on)
    is_blind = report.blind.any(axis=1) & (report.traces.verdict == "unchecked")
    if fail_on is not FailOn.NEVER and (is_blind.all() or not report.rules.checked.any()):
        tell("The gate fails, because no trace could be checked.")
        raise typer.Exit(GATE_FAILED)
