from datetime import UTC, datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING, Annotated

from ...errors import ConfigError
from ...output.console import GATE_FAILED, Format, counted, present, tell
from .. import options
from ..commands import Argument, Option

if TYPE_CHECKING:
    from ...spans.source import Source


def compare(
    sides: Annotated[
        list[str] | None,
        Argument(
            metavar="A B",
            help="Each a trace or span id, a Phoenix link, a file, a folder, a URL such as s3://…, or FILE#TRACE_ID. "
            "With --by or --at, the files or folders to split.",
        ),
    ] = None,
    by: Annotated[
        str | None,
        Option(metavar="ATTRIBUTE", help="Split by an attribute, or by the system prompt's text with `prompt`."),
    ] = None,
    values: Annotated[
        list[str] | None, Option(metavar="A,B", help="The two values of --by to compare. [default: the only two]")
    ] = None,
    at: Annotated[str | None, Option(metavar="TIME", help=f"Split into before and after. {options.TIME_HELP}")] = None,
    projects: Annotated[
        list[str] | None,
        Option("--project", "-p", metavar="NAME", help="A Phoenix project to split. Give it twice to compare two."),
    ] = None,
    since: Annotated[
        str | None,
        Option(metavar="TIME", help="The start of the window. [default: 24h; with --at, as long before it as after]"),
    ] = None,
    until: options.Until = None,
    where: options.Where = None,
    outcomes: options.Outcomes = None,
    config: options.ConfigFile = None,
    select: options.Select = None,
    ignore: options.Ignore = None,
    output: Annotated[Format, options.format_option(Format.MARKDOWN)] = Format.TEXT,
    html: options.Html = None,
    fail_on_regression: Annotated[bool, Option("--fail-on-regression", help="Exit with 1 if B is worse.")] = False,
    fail_on_change: Annotated[
        bool, Option("--fail-on-change", help="Exit with 1 if B is worse, or if any task now has other effects.")
    ] = False,
) -> None:
    """Show what B does differently from A: two runs step by step, or two groups of runs task by task.

    \b
    trace-evals compare TRACE_ID TRACE_ID --html pair.html
    trace-evals compare before/ after/ --fail-on-regression
    trace-evals compare -p staging -p production
    trace-evals compare -p support --at 2d
    trace-evals compare -p support --since 7d --by metadata.prompt_version
    trace-evals compare -p support --since 7d --by prompt

    A link's own server is asked only if PHOENIX_ENDPOINT is not set, and is sent no key. Ids joined with commas are one
    session. A session is on the side of --at on which it began. --by prompt reads each run's first LLM call, and
    ignores what a template filled in, such as dates and names. A prompt that holds a retrieved passage is new in every
    run, so split those by an attribute or a time.

    Effects leave out reads, failed calls, order, repeats, free text, clocks and generated ids. They are unknown if a
    write is masked or has no result, or the session's start is missing. A task's usual effects are those of over half
    of A's runs, and B's commonest. A task with six runs or more that act on different things is compared only by its
    tools.

    A measure is worse or better if it is an error or warning rule or the pass rate, or by 10% in tokens, cost or
    latency. Others, such as the calls of the 40 most used tools, are higher or lower. Tasks that only one group has are
    left out, if the shared ones hold half of a group's runs. Each 95% interval is for its measure alone, so it can
    exclude 0 within noise.
    """
    from ...engine.plan import make_plan
    from ..evaluation import read, with_outcomes
    from .api import compare_sources, split_source

    sides, projects = sides or [], projects or []
    is_split = by is not None or at is not None or bool(values)
    if not is_split:
        sources = _two_sources(sides, projects, since, until, where)
    elif len(projects) > 1:
        raise ConfigError("--by and --at split one source: give one --project")
    else:
        since = _as_long_before(at, until) if at and not (since or sides) else since
        sources = [read(*sides, project=next(iter(projects), None), since=since, until=until, where=where)]
    settings = with_outcomes(config, *sources, file=outcomes)
    plan = make_plan(settings, options.listed(select) or None, options.listed(ignore), may_be_empty=True)
    kept = {"outcomes": outcomes, "config": config, "select": ",".join(select or ()), "ignore": ",".join(ignore or ())}
    pair_options = [f"--{name}={value}" for name, value in kept.items() if value]
    progress = partial(counted, doing="Comparing")
    values = values if values and len(values) > 1 else options.listed(values)
    comparison = (
        split_source(sources[0], plan, by, at, values, progress, pair_options)
        if is_split
        else compare_sources(sources, plan, progress, pair_options)
    )

    present(comparison, output, html=html)
    if not (fail_on_regression or fail_on_change):
        return
    if comparison.regressed or (fail_on_change and comparison.changed):
        raise SystemExit(GATE_FAILED)
    if comparison.is_inconclusive or (fail_on_change and comparison.has_unknown_effects):
        tell("The gate fails, because these runs could not have shown a regression.")
        raise SystemExit(GATE_FAILED)


def _two_sources(
    sides: list[str], projects: list[str], since: str | None, until: str | None, where: str | None
) -> list["Source"]:
    """An id is found wherever it is, so a project or a window beside two ids does no harm."""
    from ..evaluation import read
    from .sources import is_in_phoenix, source_of

    has_window = projects or since or until or where
    if len(sides) == 2 and (not has_window or all(map(is_in_phoenix, sides))):
        return list(map(source_of, sides))
    if len(sides) + len(projects) == 2 and projects:
        windows = (read(project=name, since=since, until=until, where=where) for name in projects)
        return [*map(source_of, sides), *windows]
    if len(sides) == 2:
        raise ConfigError("--project, --since, --until and --where are for reading Phoenix, and not for files")
    if len(projects) == 1 and not sides:
        raise ConfigError("say how to split the project's runs: add --by prompt, --by ATTRIBUTE or --at TIME")
    raise ConfigError("give two traces, files, folders or projects to compare, or split one source with --by or --at")


def _as_long_before(at: str, until: str | None) -> str:
    from ...spans.times import moment

    now = datetime.now(UTC)
    split = moment(at, now)
    return (split - max((moment(until, now) if until else now) - split, timedelta(days=1))).isoformat()
