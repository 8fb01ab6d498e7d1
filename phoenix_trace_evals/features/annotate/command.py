"""`trace-evals annotate`, `upload` and `remove`."""

import gc
import os
import shlex
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Annotated

from ...errors import ConfigError, TraceEvalsError
from ...output.console import COULD_NOT, GATE_FAILED, complain, no_traces, progress, show, tell
from .. import options
from ..commands import Argument, Option
from ..judge import command as judging
from ..options import FailOn, Format

if TYPE_CHECKING:
    from .job import Job
    from .run import JobSettings

_EVERY = "5s"
_PROJECT_HELP = "A Phoenix project. Repeat it for several. [default: PHOENIX_PROJECT]"
_SINCE_HELP = f"{options.TIME_HELP} [default: where the last run left off, or 24h on a project's first run]"
_SAMPLE_HELP = (
    "Evaluate a uniform share of traces, such as 0.1, and of the rest those with an error, a guardrail hit or a slow "
    "span. Rates come from the uniform share alone."
)
_WATCH_HELP = "Keep running, and annotate traces as they finish, until SIGTERM or Ctrl-C. JSON is a line a round."
_EVERY_HELP = f"The pause between rounds of --watch. [default: {_EVERY}]"


def annotate(
    project: Annotated[list[str] | None, Option("--project", "-p", metavar="NAME", help=_PROJECT_HELP)] = None,
    since: Annotated[str | None, Option(metavar="TIME", help=_SINCE_HELP)] = None,
    until: options.Until = None,
    where: options.Where = None,
    baseline: options.BaselineFile = None,
    config: options.ConfigFile = None,
    select: options.Select = None,
    ignore: options.Ignore = None,
    sample: Annotated[float | None, Option(metavar="SHARE", help=_SAMPLE_HELP)] = None,
    watch: Annotated[bool, Option("--watch", help=_WATCH_HELP)] = False,
    every: Annotated[str | None, Option(metavar="TIME", help=_EVERY_HELP)] = None,
    judge: judging.Asked = None,
    judge_sample: judging.Sample = None,
    judge_budget: judging.Budget = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    dry_run: options.DryRun = False,
    fail_on: options.Gate = FailOn.NEVER,
    output: options.OutputFormat = Format.TEXT,
) -> None:
    """Evaluate a project's new and changed traces, and write the results to Phoenix.

    A trace waits for its root span, or for 15 quiet minutes. It is evaluated again after new spans, an earlier turn, an
    outcome, or a change of code or options, and findings that no longer hold are withdrawn. A trace holds one result a
    rule, so give two jobs on the same traces different rules or filters. Under --sample, faults such as a loop are
    found only in the uniform share.

    Requests are retried for about a minute. At most six reads run at once, and 2,000 rows wait in Phoenix's queue, so
    that spans keep arriving. A proxy that refuses URLs of 48 KB makes a large project slower.

    --fail-on looks only at the traces that this run evaluates. A rule that raises or a project that fails gives exit
    status 2, and the others go on. A watch exits with 0 on SIGTERM and with 2 on a refused key, and waits for the
    outcomes of the latest 1,000 traces.
    """
    if watch and (until or dry_run or fail_on is not FailOn.NEVER):
        raise ConfigError("--until, --dry-run and --fail-on are for a single run, and do not go with --watch")
    if every and not watch:
        raise ConfigError("--every is the pause between rounds: add --watch")
    with ExitStack() as stack:
        is_stopping = stack.enter_context(_until_stopped()) if watch else None
        from ...engine.config import load_config
        from ...engine.plan import make_plan
        from .job import workers_for
        from .run import JobSettings, no_progress
        from .sample import Sample

        plan = make_plan(load_config(config), options.listed(select) or None, options.listed(ignore), baseline=baseline)
        settings = JobSettings(
            plan,
            where,
            Sample.of(sample),
            judging.judge_for(plan, judge, judge_sample, judge_budget, dry_run=dry_run),
            dry_run,
            stack.enter_context(workers_for(plan, workers, scheduler)),
            progress=no_progress if watch else partial(progress, "Annotating", "traces"),
        )
        projects = _Projects(project, settings)
        if is_stopping:
            _watch(list(projects.jobs()), since, every or _EVERY, output, is_stopping)
        else:
            _run(projects, since, until, output, fail_on)


def upload(
    files: Annotated[list[str], Argument(help="Trace files or folders.")],
    project: options.Project = None,
    new_ids: Annotated[bool, Option("--new-ids", help="Give new ids, for traces that another project has.")] = False,
    output: options.OutputFormat = Format.TEXT,
) -> None:
    """Put exported runs into Phoenix. Running it again sends only what is missing.

    A coding agent's log that has grown replaces its earlier upload. People's annotations move to it, under your name.
    """
    from ...output.text import dumps, plural
    from ...server.connection import Phoenix, project_in_environment
    from ...spans.files import FileSource
    from .upload import upload as upload_files

    name, source = project or project_in_environment(), FileSource(files)
    with progress("Uploading", "spans") as advance:
        done = upload_files(Phoenix(), source, name, new_ids=new_ids, progress=advance)
    for note in source.notes:
        tell(f"note: {note}")
    traces = len(done.trace_ids)
    lines, command = [no_traces(source, is_window=False)], None
    if done.project and done.first and done.last:
        since, until = done.first, done.last + timedelta(seconds=1)
        window = [f"{time:%Y-%m-%dT%H:%M:%SZ}" for time in (since, until)]
        command = shlex.join(["trace-evals", "annotate", "--project", name, "--since", window[0], "--until", window[1]])
        known = f", of which {done.spans - done.sent:,} were there already" if done.sent < done.spans else ""
        lines = [
            f"Phoenix has stored {plural(traces, 'trace')} in {name}: {plural(done.spans, 'span')}{known}.",
            f"See them: {done.project.link('traces', since, until)}",
            "Annotate them:",
            f"  {command}",
        ]
    counts = {"project": name, "traces": traces, "spans": done.spans, "sent": done.sent, "annotate": command}
    show(dumps(counts) if output is Format.JSON else lines)


def remove(
    project: options.Project = None,
    rule: Annotated[
        list[str] | None, Option(metavar="RULES", help="Only those of these rules or families, or of the judge.")
    ] = None,
    since: Annotated[str | None, Option(metavar="TIME", help=f"Only on traces since then. {options.TIME_HELP}")] = None,
    config: options.ConfigFile = None,
    dry_run: options.DryRun = False,
    output: options.OutputFormat = Format.TEXT,
) -> None:
    """Delete this tool's annotations from a project, and no others.

    Use the key that wrote them, or an admin's. With no options it also deletes the watermarks, and our annotation
    configs that no other project has. With --rule, verdicts are made again from the remaining rules.
    """
    from ...engine.config import load_config
    from ...engine.registry import known_rules
    from ...output.text import dumps, plural
    from ...server.connection import Phoenix
    from .remove import remove as remove_annotations

    target, known, rules = Phoenix().project(project), known_rules(load_config(config).evaluators), options.listed(rule)
    with progress("Removing", "annotations") as advance:
        done = remove_annotations(target, known, rules, since, dry_run=dry_run, progress=advance)
    revised = f", and {'revise' if dry_run else 'revised'} {plural(done.revised, 'verdict')}" if done.revised else ""
    text = f"{'Would delete' if dry_run else 'Deleted'} {plural(done.deleted, 'annotation')} in {target.name}{revised}."
    show(
        dumps({"deleted": done.deleted, "revised": done.revised, "dry_run": dry_run}) if output is Format.JSON else text
    )


class _Projects:
    """Among several, one's failure is told and does not stop the others."""

    def __init__(self, names: list[str] | None, settings: "JobSettings") -> None:
        from ...server.connection import project_in_environment

        self.settings = settings
        self.names = list(dict.fromkeys(names or [project_in_environment()]))
        self.failures: dict[str, str] = {}

    def jobs(self) -> Iterator["Job"]:
        from ...server.connection import Phoenix
        from .job import Job

        phoenix = Phoenix()
        for name in self.names:
            with self.attempt(name):
                yield Job(phoenix.project(name), self.settings)

    @contextmanager
    def attempt(self, name: str) -> Iterator[None]:
        try:
            yield
        except TraceEvalsError as error:
            if len(self.names) == 1:
                raise
            self.failures[name] = str(error)
            complain(f"{name}: {error}")


def _run(projects: _Projects, since: str | None, until: str | None, output: Format, fail_on: FailOn) -> None:
    from ...engine.gate import Gate, Policy
    from . import view

    dry_run = projects.settings.dry_run
    documents, status = {}, 0
    for job in projects.jobs():
        with projects.attempt(job.project.name):
            done = job.run(since, until)
            if output is Format.JSON:
                documents[job.project.name] = view.as_json(done, dry_run=dry_run)
            view.show_run(done, output, dry_run=dry_run)
            objections = done.judged.objections(fail_on) if done.judged else []
            for objection in objections:
                tell(f"The gate fails, because {objection}.")
            fails = objections or (fail_on is not FailOn.NEVER and Gate(done.report, Policy(fail_on.value)).failing)
            status = max(status, COULD_NOT if done.report.troubles else GATE_FAILED if fails else 0)
    if output is Format.JSON:
        view.show_json(documents, projects.failures)
    raise SystemExit(COULD_NOT if projects.failures else status)


def _watch(jobs: list["Job"], since: str | None, every: str, output: Format, is_stopping: Callable[[], bool]) -> None:
    from . import view
    from .watch import watch_jobs

    if not jobs:
        raise SystemExit(COULD_NOT)
    behind = {job.project.name for job in jobs}
    gc.freeze()  # so that the collections below look only at what the rounds made
    for done in watch_jobs(jobs, since, every=every, tell=tell):
        view.show_round(done, output, named=len(jobs) > 1)
        if done.project.name in behind:
            behind.remove(done.project.name)
            tell(f"Caught up with {done.project.name}, and watching it. Ctrl-C stops.")
        gc.collect()
        if is_stopping():  # Python drops an exception that is raised in a finalizer, which a signal may interrupt
            return


@contextmanager
def _until_stopped() -> Iterator[Callable[[], bool]]:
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
        yield lambda: is_stopping
    finally:
        if is_stopping:  # whatever the exception is: an import that is interrupted raises its own
            for number in signals:
                signal.signal(number, signal.SIG_IGN)
            with suppress(OSError):
                sys.stdout.flush()
                tell("Stopped.")
            os._exit(0)  # Python would wait for the thread that reads ahead, which may be retrying
