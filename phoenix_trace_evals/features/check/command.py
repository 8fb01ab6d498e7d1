"""The `check` and `rules` commands."""

from functools import partial
from pathlib import Path
from typing import Annotated

from click import IntRange

from ...errors import ConfigError
from ...output import console
from ...output.console import Format, counted, tell
from .. import options
from ..commands import Argument, Option
from ..judge import command as judging


def check(
    files: options.Files = None,
    project: options.Project = None,
    since: options.Since = None,
    until: options.Until = None,
    where: options.Where = None,
    outcomes: options.Outcomes = None,
    annotation: options.OutcomeAnnotation = None,
    golden: options.GoldenFile = None,
    baseline: options.BaselineFile = None,
    config: options.ConfigFile = None,
    select: options.Select = None,
    ignore: options.Ignore = None,
    fail_on: Annotated[
        options.FailOn | None,
        Option(help="Exit with 1 if a finding is at least this severe. [default: error]"),
    ] = None,
    max_rate: Annotated[
        list[str] | None, Option(metavar="RULE=5%", help="Hold a rule to a share of the traces, and not to --fail-on.")
    ] = None,
    accepted: Annotated[Path | None, Option(metavar="FILE", help="Known findings, which do not fail the gate.")] = None,
    accept: Annotated[bool, Option("--accept", help="Add this run's failing findings to that file.")] = False,
    output: Annotated[Format, options.format_option(Format.MARKDOWN, Format.JUNIT, Format.SARIF)] = Format.TEXT,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Also write JUnit XML.")] = None,
    sarif: Annotated[Path | None, Option(metavar="FILE", help="Also write SARIF.")] = None,
    markdown: Annotated[Path | None, Option(metavar="FILE", help="Also write a Markdown summary.")] = None,
    judge: judging.Asked = None,
    judge_sample: judging.Sample = None,
    judge_budget: judging.Budget = None,
    jobs: Annotated[
        int | None,
        Option(type=IntRange(1), metavar="N", help="Processes for many files. [default: one a core, up to 4]"),
    ] = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Evaluate files or a Phoenix project, print the findings and gate on them. Writes nothing to Phoenix.

    Options win over the config's [gate], and reports are written even if the gate fails. A --max-rate on a family holds
    for each of its rules that is configured. --accept keeps your edits, and entries that matched nothing are listed.

    Workers need the same versions of Python and of packages, --nthreads 1, and access to the URLs or the project. For a
    disk that they all have, write file:///mnt/traces: plain paths, pipes and https:// are read here and sent. Many
    files of whole traces scale best. A scheduler has 10 seconds to answer, and a minute to find a worker. One process
    already keeps a Phoenix busy, so workers help with a project only if your rules are slow or it has several replicas.
    """
    from ..evaluation import Evaluation, read
    from . import job
    from .reports import lines_of, overflow_notes

    source = read(*files or (), project=project, since=since, until=until, where=where, keep_going=True)
    gate, judged = job.check(
        Evaluation(
            source,
            config,
            options.listed(select) or None,
            options.listed(ignore),
            outcomes=outcomes,
            annotation=annotation,
            golden=golden,
            baseline=baseline,
            progress=partial(counted, doing="Checking"),
        ),
        fail_on=fail_on and fail_on.value,
        max_rates=dict(map(_limit, options.listed(max_rate))),
        accepted=accepted,
        accept=accept,
        judge=judge,
        judge_sample=judge_sample,
        judge_budget=judge_budget,
        jobs=jobs,
        workers=workers,
        scheduler=scheduler,
        progress_bar=partial(console.progress, "Checking", "spans"),
    )
    report, url = gate.report, source.phoenix_url
    console.show(lines_of(gate, output, url, judged))
    if judged:
        from ..judge.results import show_judged, tell_totals

        if output is Format.TEXT:
            show_judged(judged, report, url)
        else:
            tell_totals(judged)
    for kind, path in ((Format.JUNIT, junit), (Format.SARIF, sarif), (Format.MARKDOWN, markdown)):
        if path:
            console.save(path, lines_of(gate, kind, url))
    if report.traces.empty and not report.problems:
        tell(console.no_traces(source, is_window=not files))
    left_out = overflow_notes(gate) if sarif or output is Format.SARIF else []
    console.tell_trouble([*report.notes, *left_out], report.troubles)
    for objection in gate.objections:
        tell(f"The gate fails, because {objection}.")
    if not gate:
        raise SystemExit(console.GATE_FAILED)


def rules(
    name: Annotated[str | None, Argument(help="A rule to explain.")] = None,
    config: options.ConfigFile = None,
    output: Annotated[Format, options.format_option(Format.MARKDOWN)] = Format.TEXT,
) -> None:
    """List the rules, or explain one."""
    from .rule_docs import manual

    console.present(manual(name, config), output)


def _limit(text: str) -> tuple[str, float]:
    rule, _, rate = map(str.strip, text.partition("="))
    try:
        number = float(rate.removesuffix("%"))
    except ValueError:
        number = -1
    share = number / 100 if rate.endswith("%") else number
    if not 0 <= share <= 1:
        raise ConfigError(f"--max-rate {text!r}: write a rule and a share, such as tool_loop=5% or tool_loop=0.05")
    return rule, share
