from functools import partial
from pathlib import Path
from typing import Annotated

from click import IntRange

from ...output.console import Format, counted, present
from .. import options
from ..commands import Option

_BASELINE_HELP = "The file to write. [default: the config's baseline, or trace-evals.baseline.toml beside the config]"

_SEVERITY_HELP = "Take findings at least this severe. [default: warning, or any with --rule or --problem]"
_REDACT_HELP = "Hide this too, besides secrets, email addresses, and phone and card numbers. May be repeated."


def stats(
    files: options.Files = None,
    project: options.Project = None,
    since: options.Since = None,
    until: options.Until = None,
    where: options.Where = None,
    config: options.ConfigFile = None,
    output: options.OutputFormat = Format.TEXT,
) -> None:
    """Latency, errors, tokens and cost by tool, model and span kind; critical paths, failures and recovery.

    Percentiles are exact, and include calls that failed. A score is the share of the scored calls that had no fault.
    Uncounted and unpriced calls lack tokens or a price.
    """
    from ..evaluation import read
    from .stats import stats as stats_of

    source = read(*files or (), project=project, since=since, until=until, where=where, keep_going=True)
    present(stats_of(source, config=config, progress=partial(counted, doing="Reading")), output)


def calibrate(
    files: options.Files = None,
    project: options.Project = None,
    since: options.Since = None,
    until: options.Until = None,
    where: options.Where = None,
    config: options.ConfigFile = None,
    baseline: Annotated[
        Path | None, Option("--baseline", "--output", "-o", metavar="FILE", help=_BASELINE_HELP)
    ] = None,
    min_samples: Annotated[int, Option(type=IntRange(1), metavar="N", help="The traces that a threshold needs.")] = 30,
    dry_run: options.DryRun = False,
    output: options.OutputFormat = Format.TEXT,
) -> None:
    """Learn thresholds by tool and model from history, and write the baseline that check and annotate then use.

    A percentile alone would flag one good trace in twenty, so each threshold has a margin:

    \b
    slow_span, slow_trace      2 x P95, and at least 1 s or 5 s over it
    tool_overuse               2 x P95, and at least 3 calls over it (10 for a shell)
    tool_loop                  1.5 x P95 of the repeats that got a new result, if above the default
    prompt_spike               P99. The rule fires over twice that
    token_budget, cost_budget  2 x P99, and at least 1,000 tokens or $0.01 over it

    Loops, slow spells and outliers are set aside, and a shell's time limit is not learned. If a tool has become slower
    for good, or was down for half of the window, choose another window.
    """
    from ..evaluation import read
    from .calibrate import calibrate as learn

    source = read(*files or (), project=project, since=since, until=until, where=where)
    progress = partial(counted, doing="Calibrating")
    done = learn(source, config=config, baseline=baseline, min_samples=min_samples, dry_run=dry_run, progress=progress)
    present(done, output)


def review(
    files: options.Files = None,
    project: options.Project = None,
    since: options.Since = None,
    until: options.Until = None,
    where: options.Where = None,
    config: options.ConfigFile = None,
    select: options.Select = None,
    ignore: options.Ignore = None,
    output: options.OutputFormat = Format.TEXT,
) -> None:
    """Find rules to prune and faults to fix: hit rates over 20%, rules that never fire, and precision.

    From Phoenix it reads what annotate stored, and people's finding_review marks. Files are evaluated.

    Only HUMAN marks count. The majority decides, and a tie is disputed. On a span with several errors or warnings, a
    mark that names no rule is unclear.
    """
    from ..evaluation import read
    from .review import review as review_of

    source = read(*files or (), project=project, since=since, until=until, where=where, keep_going=True)
    chosen, ignored = options.listed(select) or None, options.listed(ignore)
    progress = partial(counted, doing="Checking")
    present(review_of(source, config=config, select=chosen, ignore=ignored, progress=progress), output)


def dataset(
    name: Annotated[str, Option("--name", metavar="NAME", help="The dataset, which is made if it is new.")],
    project: options.Project = None,
    since: options.Since = None,
    until: options.Until = None,
    where: options.Where = None,
    config: options.ConfigFile = None,
    rule: Annotated[
        list[str] | None,
        Option("--rule", "--select", metavar="RULES", help="Only traces flagged by these rules or families."),
    ] = None,
    problem: Annotated[
        str | None, Option(metavar="ID", help="Only this problem's traces, by default of the last 30 days.")
    ] = None,
    severity: Annotated[str | None, Option(metavar="[error|warning|info]", help=_SEVERITY_HELP)] = None,
    redact: Annotated[list[str] | None, Option(metavar="REGEX", help=_REDACT_HELP)] = None,
    dry_run: options.DryRun = False,
    output: options.OutputFormat = Format.TEXT,
) -> None:
    """Add a project's flagged traces to a Phoenix dataset: redacted, linked to their spans, and each only once."""
    from .dataset import dataset as collect

    done = collect(
        project,
        name=name,
        since=since,
        until=until,
        where=where,
        rules=options.listed(rule),
        problem=problem,
        severity=severity,
        redact=redact or (),
        config=config,
        dry_run=dry_run,
        progress=partial(counted, doing="Collecting"),
    )
    present(done, output)
