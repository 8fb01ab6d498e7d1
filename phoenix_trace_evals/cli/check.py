from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from . import options
from .options import FailOn, Format
from .output import GATE_FAILED, finish, progress, show, tell

if TYPE_CHECKING:
    import pandas as pd


def check(
    # As text, since Typer builds a validator for each Path, and a shell's * can give thousands.
    files: Annotated[list[str] | None, typer.Argument(help="Trace files or folders.")] = None,
    project: options.Project = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help=f"{options.TIME_HELP} [default: 24h]")] = None,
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
) -> None:
    """Evaluate files or a Phoenix project and print the findings. Writes nothing."""
    from ..api import read
    from ..engine.plan import make_plan
    from ..engine.runner import run
    from ..render.json import report_json
    from ..render.terminal import report_lines
    from ..sources.files import FileSource
    from .workers import run_in_parts

    planner = partial(make_plan, config, options.listed(select) or None, options.listed(ignore))
    plan = planner()
    source = read(*files or (), project=project, since=since, until=until, where=where, keep_going=True)
    report = run_in_parts(plan, planner, source, jobs) if isinstance(source, FileSource) else None
    if report is None:
        with progress("Checking", "spans") as advance:
            report = run(plan, _counted(source.batches(plan.attributes), advance))
    report.problems, report.notes = source.problems, source.notes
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


def _counted(batches: Iterable["pd.DataFrame"], advance: Callable[[None, int], None]) -> Iterator["pd.DataFrame"]:
    count = 0
    for batch in batches:
        yield batch
        advance(None, count := count + len(batch))
