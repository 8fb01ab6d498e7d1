from functools import partial
from typing import Annotated

import typer

from . import gating, options
from .gating import Format
from .output import GATE_FAILED, save, show, tell, tell_trouble


def check(
    files: options.Files = None,
    project: options.Project = None,
    since: options.Since = None,
    until: options.Until = None,
    where: options.Where = None,
    config: options.ConfigFile = None,
    select: options.Select = None,
    ignore: options.Ignore = None,
    fail_on: gating.Level = None,
    max_rates: gating.MaxRates = None,
    accepted: gating.AcceptedFile = None,
    accept: gating.Accept = False,
    output: Annotated[Format, typer.Option("--format", help="What to print on stdout.")] = Format.TEXT,
    junit: gating.Junit = None,
    sarif: gating.Sarif = None,
    markdown: gating.Markdown = None,
    jobs: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Processes for many files. [default: one a core, up to 4]")
    ] = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Evaluate files or a Phoenix project, print the findings and gate on them. Writes nothing to Phoenix."""
    from ..api.evaluating import read
    from ..engine.gate import Gate
    from ..engine.plan import make_plan
    from ..render.json import report_json
    from ..render.terminal import report_lines
    from .workers import evaluate_source

    planner = partial(make_plan, config, options.listed(select) or None, options.listed(ignore))
    plan = planner()
    policy = gating.policy_of(plan, fail_on, max_rates, accepted, accept=accept)
    source = read(*files or (), project=project, since=since, until=until, where=where, keep_going=True)
    report = evaluate_source(plan, planner, source, jobs=jobs, workers=workers, scheduler=scheduler)
    gate = gating.accepting(Gate(report, policy), accepted) if accept else Gate(report, policy)
    if output is Format.JSON:
        show(report_json(report, gate=gate))
    elif output is not Format.TEXT:
        show(gating.rendered(gate, output, source.phoenix_url))
    elif len(report.traces):
        show(report_lines(report, source.phoenix_url, gate=gate))
    for kind, path in ((Format.JUNIT, junit), (Format.SARIF, sarif), (Format.MARKDOWN, markdown)):
        if path:
            save(path, gating.rendered(gate, kind, source.phoenix_url) + "\n")
    if report.traces.empty and not report.problems:
        tell(f"No traces: {source} is empty.")
    tell_trouble(report)
    for objection in gate.objections:
        tell(f"The gate fails, because {objection}.")
    if not gate:
        raise typer.Exit(GATE_FAILED)
