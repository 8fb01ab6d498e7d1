from pathlib import Path
from typing import Annotated

import typer

from ...output.console import show, show_document, tell, tell_trouble
from .. import options
from ..options import Format
from . import judge_options as judging

judge = typer.Typer(
    help="See what the judge would cost, and how good it is. To run it, add --judge to check, annotate or paths.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

_LABELS_HELP = "CSV or JSON with a trace_id, file or task_id, and passed (true or false). [default: metadata.passed]"


@judge.command()
def estimate(
    files: options.Files = None,
    project: options.Project = None,
    since: options.Since = None,
    until: options.Until = None,
    where: options.Where = None,
    config: options.ConfigFile = None,
    judge_sample: judging.Sample = None,
    judge_budget: judging.Budget = None,
    output: options.OutputFormat = Format.TEXT,
) -> None:
    """Say how many requests and tokens --judge would send, and their cost. Sends nothing, and needs no key."""
    from ...output.json import dumps
    from ...values import printable
    from ..evaluation import Evaluation, read
    from .api import judge_source, make_judge
    from .view import estimate_lines

    source = read(*files or (), project=project, since=since, until=until, where=where, keep_going=True)
    evaluation = Evaluation(source, config)
    settings = judging.overrides(judge_sample, judge_budget)
    judged = judge_source(make_judge(evaluation.plan, settings, dry_run=True), evaluation)
    show(dumps(judged.estimate) if output is Format.JSON else map(printable, estimate_lines(judged.estimate)))
    tell_trouble(judged.report.notes, judged.report.troubles)


@judge.command()
def score(
    files: options.Files = None,
    project: options.Project = None,
    since: options.Since = None,
    until: options.Until = None,
    where: options.Where = None,
    labels: Annotated[Path | None, typer.Option(metavar="FILE", help=_LABELS_HELP)] = None,
    annotation: Annotated[
        str | None, typer.Option(metavar="NAME", help="Or people's Phoenix annotation: pass or fail, or 1 or 0.")
    ] = None,
    config: options.ConfigFile = None,
    judge_budget: judging.Budget = None,
    output: options.OutputFormat = Format.TEXT,
) -> None:
    """Judge labelled runs, and print precision, recall, calibration and thresholds to use.

    With no files, project or labels, it uses the small model-labelled set that comes with the package.
    """
    from ...output.json import dumps
    from ..evaluation import read
    from . import scoring, view

    source = None
    if any((files, project, since, until, where, labels, annotation)):
        source = read(*files or (), project=project, since=since, until=until, where=where, keep_going=True)
    else:
        tell("Using the built-in set, whose runs were written and labelled by a model. Your own labels will tell more.")
    found, judged = scoring.score(source, config, judging.overrides(None, judge_budget), labels, annotation)
    view.tell_totals(judged)
    if output is Format.JSON:
        show(dumps(found))
    else:
        show_document(scoring.score_document(found))
    tell_trouble(judged.report.notes, judged.report.troubles)
