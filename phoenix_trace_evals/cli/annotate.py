import gc
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..errors import ConfigError, PhoenixError
from . import options
from .options import FailOn, Format
from .output import complain, finish, progress, show, tell, tell_trouble

if TYPE_CHECKING:
    from ..engine.plan import Plan
    from ..server.annotate import Annotated as Done
    from ..server.connection import Project

_TRACES_SHOWN = 10
_EVERY = "5s"
_SINCE_HELP = f"{options.TIME_HELP} [default: 24 hours before the newest stored verdict, so no missed run is lost]"
_SAMPLE_HELP = (
    "Evaluate a uniform share of traces, such as 0.1, and of the rest those with an error, a guardrail hit or a slow "
    "span. Rates come from the uniform share alone."
)
_WATCH_HELP = "Keep running, and annotate traces as they finish, until SIGTERM or Ctrl-C. JSON is a line a round."
_EVERY_HELP = f"The pause between rounds of --watch. [default: {_EVERY}]"


def annotate(
    project: options.Project = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help=_SINCE_HELP)] = None,
    until: options.Until = None,
    where: options.Where = None,
    config: options.ConfigFile = None,
    select: options.Select = None,
    ignore: options.Ignore = None,
    sample: Annotated[float | None, typer.Option(metavar="SHARE", help=_SAMPLE_HELP)] = None,
    watch: Annotated[bool, typer.Option("--watch", help=_WATCH_HELP)] = False,
    every: Annotated[str | None, typer.Option(metavar="TIME", help=_EVERY_HELP)] = None,
    dry_run: options.DryRun = False,
    fail_on: options.Gate = FailOn.NEVER,
    output: options.OutputFormat = Format.TEXT,
) -> None:
    """Evaluate a project's new and changed traces, and write the results to Phoenix."""
    if watch and (until or dry_run or fail_on is not FailOn.NEVER):
        raise ConfigError("--until, --dry-run and --fail-on are for a single run, and do not go with --watch")
    if every and not watch:
        raise ConfigError("--every is the pause between rounds: add --watch")
    with _until_stopped() if watch else nullcontext():
        from ..engine.plan import make_plan
        from ..server.annotate import Job
        from ..server.annotate import annotate as annotate_project
        from ..server.connection import Phoenix
        from ..server.sample import Sample
        from ..server.watch import watch as watch_project

        plan = make_plan(config, options.listed(select) or None, options.listed(ignore))
        job = Job(plan, sample=Sample.of(sample))
        target = Phoenix().project(project)
        if watch:
            _follow(watch_project(target, job, since, where, every=every or _EVERY, tell=tell), target, plan, output)
            return
        with progress("Annotating", "traces") as advance:
            done = annotate_project(target, plan, since, until, where, dry_run=dry_run, progress=advance, sample=sample)
        _show_run(done, target, output, dry_run=dry_run)
        _after_run(target, plan, done, dry_run=dry_run)
        finish(done.report, fail_on)


def _after_run(project: "Project", plan: "Plan", done: "Done", *, dry_run: bool) -> None:
    """Work that builds on the stored results. It follows a single run, and each round of a watch, idle ones too."""


def _follow(rounds: Iterator["Done"], project: "Project", plan: "Plan", output: Format) -> None:
    gc.freeze()  # so that the collections below look only at what the rounds made
    for number, done in enumerate(rounds):
        _show_round(done, output)
        if not number:
            tell(f"Caught up with {project.name}, and watching it. Ctrl-C stops.")
        try:
            _after_run(project, plan, done, dry_run=False)
        except PhoenixError as error:  # the next round waits out an outage, or stops on a bad key
            complain(str(error))
        gc.collect()


@contextmanager
def _until_stopped() -> Iterator[None]:
    """A run may end at any point, since the next one completes it."""
    signals = (signal.SIGTERM, signal.SIGINT)
    is_stopping = False

    def stop(*_: object) -> None:
        nonlocal is_stopping
        is_stopping = True
        raise KeyboardInterrupt

    for number in signals:
        signal.signal(number, stop)
    try:
        yield
    finally:
        if is_stopping:  # whatever the exception is: an import that is interrupted raises its own
            for number in signals:
                signal.signal(number, signal.SIG_IGN)
            with suppress(OSError):
                sys.stdout.flush()
                typer.echo("Stopped.", err=True)
            os._exit(0)  # Python would wait for the thread that reads ahead, which may be retrying


def _show_run(done: "Done", project: "Project", output: Format, *, dry_run: bool) -> None:
    from ..render.terminal import report_lines

    if output is Format.JSON:
        show(_document(done, dry_run=dry_run))
    elif len(done.report.traces):
        show(report_lines(done.report, project.phoenix.url, _TRACES_SHOWN))
    for line in summary(done, project, dry_run=dry_run):
        (tell if output is Format.JSON else show)(line)


def _show_round(done: "Done", output: Format) -> None:
    import msgspec

    from ..engine.verdict import VERDICTS
    from ..render.text import plural

    report = done.report
    if report.traces.empty and not done.written.rows:
        return
    if output is Format.JSON:
        show(msgspec.json.format(_document(done, dry_run=False), indent=-1))
    else:
        verdicts = report.traces.verdict.tolist()
        counts = ", ".join(f"{verdicts.count(name):,} {name}" for name in VERDICTS if name in verdicts)
        parts = [f"{plural(len(verdicts), 'trace')}: {counts}"] if verdicts else []
        parts += [", ".join(sorted(set(report.findings.rule)))] if len(report.findings) else []
        parts += [f"wrote {plural(done.written.rows, 'annotation')}"]
        parts += [f"withdrew {done.written.deleted:,}"] if done.written.deleted else []
        parts += [f"now charted: {', '.join(done.written.charts)}"] if done.written.charts else []
        show(f"{done.window.until:%Y-%m-%dT%H:%M:%SZ} {'; '.join(parts)}")
    with suppress(typer.Exit):  # a rule that raises on one trace must not end the watch
        tell_trouble(report)


def _document(done: "Done", *, dry_run: bool) -> str:
    from ..render.json import report_json

    extra: dict[str, Any] = {"written": done.written, "dry_run": dry_run}
    extra |= {"since": done.window.since, "until": done.window.until}
    extra |= {"unchanged": done.unchanged, "running": done.running, "passed_over": done.passed_over}
    return report_json(done.report, extra)


def summary(done: "Done", project: "Project", *, dry_run: bool = False) -> Iterator[str]:
    from ..render.text import plural

    written = done.written
    if done.report.traces.empty and not (done.unchanged or done.running or done.passed_over):
        yield f"No traces: the window of {project.name} {done.window} is empty."
        return
    if "scored" in done.report.traces and len(traces := done.report.traces):
        uniform = int(traces.scored.sum())
        yield (
            f"Rates are of the {plural(uniform, 'trace')} in the uniform sample. "
            f"{len(traces) - uniform:,} more looked bad, and have labels but no scores."
        )
    parts = [f"{'Would write' if dry_run else 'Wrote'} {plural(written.rows, 'annotation')}"]
    parts += [f"{'would withdraw' if dry_run else 'withdrew'} {written.deleted:,}"] if written.deleted else []
    parts += [f"{plural(done.unchanged, 'trace')} unchanged"] if done.unchanged else []
    parts += [f"{plural(done.running, 'trace')} still running, left for the next run"] if done.running else []
    parts += [f"{plural(done.passed_over, 'trace')} outside the sample"] if done.passed_over else []
    yield f"{'; '.join(parts)} ({project.name}, {done.window})."
    if written.charts:
        yield f"{'Would chart' if dry_run else 'Now charted'}: {', '.join(written.charts)}"
    if not dry_run:
        yield f"Charts: {project.link('metrics', done.window.since, done.window.until)}"
