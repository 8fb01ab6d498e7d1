"""`judge`, and `--judge` for the commands that take it. The rest of the judge is imported only when it is used."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from click import FloatRange, Group

from ...errors import ConfigError
from ...output.console import show, show_document, tell, tell_trouble
from .. import options
from ..commands import Option, command
from ..options import Format

if TYPE_CHECKING:
    from ...engine.plan import Plan
    from .run import Judge

Asked = Annotated[
    bool | None,
    Option(
        "--judge/--no-judge",
        help="Also send flagged and sampled traces, redacted, to the judge. Needs the jev extra and TYPESAFE_API_KEY.",
    ),
]
Sample = Annotated[
    float | None,
    Option(type=FloatRange(0, 1), metavar="SHARE", help="The share of other traces to judge. [default: 0.1]"),
]
Budget = Annotated[
    float | None, Option(type=FloatRange(0), metavar="DOLLARS", help="The most that the judge may cost. [default: 1]")
]

_LABELS_HELP = "CSV or JSON with a trace_id, file or task_id, and passed (true or false). [default: metadata.passed]"


def estimate(
    files: options.Files = None,
    project: options.Project = None,
    since: options.Since = None,
    until: options.Until = None,
    where: options.Where = None,
    config: options.ConfigFile = None,
    judge_sample: Sample = None,
    judge_budget: Budget = None,
    output: options.OutputFormat = Format.TEXT,
) -> None:
    """Say how many requests and tokens --judge would send, and their cost. Sends nothing, and needs no key."""
    from ...output.text import dumps
    from ...values import printable
    from ..evaluation import Evaluation, read
    from .api import judge_source, make_judge
    from .results import estimate_lines

    source = read(*files or (), project=project, since=since, until=until, where=where, keep_going=True)
    evaluation = Evaluation(source, config)
    settings = _overrides(judge_sample, judge_budget)
    judged = judge_source(make_judge(evaluation.plan, settings, dry_run=True), evaluation)
    show(dumps(judged.estimate) if output is Format.JSON else map(printable, estimate_lines(judged.estimate)))
    tell_trouble(judged.report.notes, judged.report.troubles)


def score(
    files: options.Files = None,
    project: options.Project = None,
    since: options.Since = None,
    until: options.Until = None,
    where: options.Where = None,
    labels: Annotated[Path | None, Option(metavar="FILE", help=_LABELS_HELP)] = None,
    annotation: Annotated[
        str | None, Option(metavar="NAME", help="Or people's Phoenix annotation: pass or fail, or 1 or 0.")
    ] = None,
    config: options.ConfigFile = None,
    judge_budget: Budget = None,
    output: options.OutputFormat = Format.TEXT,
) -> None:
    """Judge labelled runs, and print precision, recall, calibration and thresholds to use.

    With no files, project or labels, it uses the small model-labelled set that comes with the package.

    Given ten good and ten faulty runs, it suggests review_at for the best F1, and block_at for 90% precision.
    """
    from ...output.text import dumps
    from ..evaluation import read
    from . import results, scoring

    source = None
    if any((files, project, since, until, where, labels, annotation)):
        source = read(*files or (), project=project, since=since, until=until, where=where, keep_going=True)
    else:
        tell("Using the built-in set, whose runs were written and labelled by a model. Your own labels will tell more.")
    result, judged = scoring.score(source, config, _overrides(None, judge_budget), labels, annotation)
    results.tell_totals(judged)
    if output is Format.JSON:
        show(dumps(result))
    else:
        show_document(scoring.score_document(result))
    tell_trouble(judged.report.notes, judged.report.troubles)


judge = Group(
    "judge",
    [
        command(estimate, "Say what --judge would send and cost. Sends nothing."),
        command(score, "Measure the judge on labelled runs, and suggest thresholds."),
    ],
    short_help="See what the judge would cost, and how good it is. --judge runs it.",
    help="See what the judge would cost, and how good it is. To run it, add --judge to check, annotate or paths.",
    epilog="After three bad replies a step is invalid. A bad key, five failed requests in a row or a Retry-After of "
    "over two minutes gives exit status 2. Answers are cached, with no trace text, in phoenix-trace-evals/judge-1 "
    "under XDG_CACHE_HOME or your cache folder, until the model behind jev-latest changes.",
)


def judge_for(
    plan: "Plan",
    asked: bool | None,
    sample: float | None = None,
    budget: float | None = None,
    *,
    dry_run: bool = False,
    quiet: bool = False,
) -> "Judge | None":
    """None unless the user opted in. Call it before any work, so that a missing key is told at once."""
    overrides = _overrides(sample, budget)
    if not (plan.config.judge.enabled if asked is None else asked):
        if overrides and asked is None:
            raise ConfigError(f"--judge-{next(iter(overrides))} needs --judge")
        return None
    from .api import make_judge

    return make_judge(plan, overrides, dry_run=dry_run, quiet=quiet)


def _overrides(sample: float | None, budget: float | None) -> dict[str, Any]:
    return {name: value for name, value in (("sample", sample), ("budget", budget)) if value is not None}
