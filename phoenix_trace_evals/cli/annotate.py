from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from . import options
from .options import FailOn, Format
from .output import finish, progress, show, tell

if TYPE_CHECKING:
    from ..server.annotate import Annotated as Done
    from ..server.connection import Project

_TRACES_SHOWN = 10
_SINCE_HELP = f"{options.TIME_HELP} [default: 24 hours before the newest stored verdict, so no missed run is lost]"


def annotate(
    project: options.Project = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help=_SINCE_HELP)] = None,
    until: options.Until = None,
    where: options.Where = None,
    config: options.ConfigFile = None,
    select: options.Select = None,
    ignore: options.Ignore = None,
    dry_run: options.DryRun = False,
    fail_on: options.Gate = FailOn.NEVER,
    output: options.OutputFormat = Format.TEXT,
) -> None:
    """Evaluate a project's new and changed traces, and write the results to Phoenix."""
    from ..engine.plan import make_plan
    from ..render.json import report_json
    from ..render.terminal import report_lines
    from ..server.annotate import annotate as annotate_project
    from ..server.connection import Phoenix

    plan = make_plan(config, options.listed(select) or None, options.listed(ignore))
    target = Phoenix().project(project)
    with progress("Annotating", "traces") as advance:
        done = annotate_project(target, plan, since, until, where, dry_run=dry_run, progress=advance)
    if output is Format.JSON:
        window = {"since": done.window.since, "until": done.window.until}
        counts = {"unchanged": done.unchanged, "running": done.running}
        show(report_json(done.report, {"written": done.written, "dry_run": dry_run, **window, **counts}))
    elif len(done.report.traces):
        show(report_lines(done.report, target.phoenix.url, _TRACES_SHOWN))
    for line in summary(done, target, dry_run=dry_run):
        (tell if output is Format.JSON else show)(line)
    finish(done.report, fail_on)


def summary(done: "Done", project: "Project", *, dry_run: bool = False) -> Iterator[str]:
    from ..render.text import plural

    written = done.written
    if done.report.traces.empty and not done.unchanged and not done.running:
        yield f"No traces: the window of {project.name} {done.window} is empty."
        return
    parts = [f"{'Would write' if dry_run else 'Wrote'} {plural(written.rows, 'annotation')}"]
    parts += [f"{'would withdraw' if dry_run else 'withdrew'} {written.deleted:,}"] if written.deleted else []
    parts += [f"{plural(done.unchanged, 'trace')} unchanged"] if done.unchanged else []
    parts += [f"{plural(done.running, 'trace')} still running, left for the next run"] if done.running else []
    yield f"{'; '.join(parts)} ({project.name}, {done.window})."
    if written.charts:
        yield f"{'Would chart' if dry_run else 'Now charted'}: {', '.join(written.charts)}"
    if not dry_run:
        yield f"Charts: {project.link('metrics', done.window.since, done.window.until)}"
