from functools import partial
from typing import Annotated

import typer

from . import gating, judging, options
from .gating import Format
from .output import GATE_FAILED, save, show, tell, tell_trouble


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
    fail_on: gating.Level = None,
    max_rates: gating.MaxRates = None,
    accepted: gating.AcceptedFile = None,
    accept: gating.Accept = False,
    output: Annotated[Format, typer.Option("--format", help="What to print on stdout.")] = Format.TEXT,
    junit: gating.Junit = None,
    sarif: gating.Sarif = None,
    markdown: gating.Markdown = None,
    judge: judging.Asked = None,
    judge_sample: judging.Sample = None,
    judge_budget: judging.Budget = None,
    jobs: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Processes for many files. [default: one a core, up to 4]")
    ] = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Evaluate files or a Phoenix project, print the findings and gate on them. Writes nothing to Phoenix."""
    from ..api.evaluating import read
    from ..api.outcomes import outcome_notes, with_golden, with_outcomes
    from ..engine.gate import Gate
    from ..engine.plan import make_plan
    from ..render.json import report_json
    from ..render.terminal import report_lines
    from .workers import evaluate_source

    source = read(*files or (), project=project, since=since, until=until, where=where, keep_going=True)
    settings = with_golden(with_outcomes(config, source, file=outcomes, annotation=annotation), golden)
    planner = partial(make_plan, settings, options.listed(select) or None, options.listed(ignore), baseline=baseline)
    plan = planner()
    policy = gating.policy_of(plan, fail_on, max_rates, accepted, accept=accept)
    hearing = judging.judge_for(plan, judge, judge_sample, judge_budget, files=files)
    report = evaluate_source(plan, planner, source, jobs=jobs, workers=workers, scheduler=scheduler)
    report.notes += outcome_notes(settings, report.traces)
    gate = gating.accepting(Gate(report, policy), accepted) if accept else Gate(report, policy)
    judged = judging.judge_gate(hearing, gate, source) if hearing else None
    if output is Format.JSON:
        show(report_json(report, judging.document(judged), gate=gate))
    elif output is not Format.TEXT:
        show(gating.rendered(gate, output, source.phoenix_url))
    elif len(report.traces):
        show(report_lines(report, source.phoenix_url, gate=gate))
    if judged:
        judging.show_judged(judged, report, source.phoenix_url, in_full=output is Format.TEXT)
    for kind, path in ((Format.JUNIT, junit), (Format.SARIF, sarif), (Format.MARKDOWN, markdown)):
        if path:
            save(path, gating.rendered(gate, kind, source.phoenix_url) + "\n")
    if report.traces.empty and not report.problems:
        tell(f"No traces: {source} is empty.")
    tell_trouble(report.notes, report.troubles)
    for objection in gate.objections:
        tell(f"The gate fails, because {objection}.")
    if not gate:
        raise typer.Exit(GATE_FAILED)
