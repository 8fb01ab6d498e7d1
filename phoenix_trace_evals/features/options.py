"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from click import Choice, Context, IntRange

from ..errors import ConfigError
from ..output.console import Format as Format
from .commands import Argument, Option


class FailOn(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    INFO = "info"
    NEVER = "never"


def format_option(*others: Format) -> Option:
    """`--format`, for a command that prints text, JSON and the `others`."""
    offered = Choice([Format.TEXT, Format.JSON, *others], case_sensitive=False)
    return Option("--format", type=offered, help="What to print on stdout.")


def _one_project(context: Context, option: object, projects: tuple[str, ...]) -> str | None:
    """Of a repeated option that takes one value the last counts, but a project must not be dropped in silence."""
    if len(projects) > 1:
        raise ConfigError(f"{context.command_path.split()[1]} takes one --project: run it once for each")
    return next(iter(projects), None)


def _begin_reading(context: Context, argument: object, files: tuple[str, ...]) -> list[str] | None:
    """Before the command imports its work. Options have been read by now."""
    if files and context.params.get("jobs") != 1:
        from ..spans import head_start

        head_start.begin(files)
    return list(files) or None


TIME_HELP = "Such as 90m, 7d, 2026-03-01 (local time) or 2026-03-01T12:00Z."
_PROJECT_HELP = "A Phoenix project. [default: PHOENIX_PROJECT]"

Files = Annotated[list[str] | None, Argument(callback=_begin_reading, help="Trace files or folders.")]
Since = Annotated[str | None, Option(metavar="TIME", help=f"{TIME_HELP} [default: 24h]")]
Project = Annotated[
    str | None, Option("--project", "-p", metavar="NAME", multiple=True, callback=_one_project, help=_PROJECT_HELP)
]
Until = Annotated[str | None, Option(metavar="TIME", help="The end of the window. [default: now]")]
Where = Annotated[
    str | None, Option(metavar="FILTER", help="A Phoenix span filter. A trace is read whole if any span matches.")
]
ConfigFile = Annotated[
    Path | None, Option("--config", metavar="FILE", help="A config file. [default: the nearest trace-evals.toml]")
]
Select = Annotated[list[str] | None, Option(metavar="RULES", help="Run only these rules or families.")]
Ignore = Annotated[list[str] | None, Option(metavar="RULES", help="Leave out these rules or families.")]
OutputFormat = Annotated[Format, format_option()]
Gate = Annotated[FailOn, Option("--fail-on", help="Exit with 1 if a finding is at least this severe.")]
Workers = Annotated[
    int | None, Option(type=IntRange(1), metavar="N", help="Run on a local Dask cluster of N processes.")
]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on the Dask cluster at this address.")]
DryRun = Annotated[bool, Option("--dry-run", help="Say what would change, and change nothing.")]
Outcomes = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="Which runs passed: CSV, JSON, JSON Lines or SWE-bench's results, by trace id, file name or task id.",
    ),
]
OutcomeAnnotation = Annotated[
    str | None,
    Option("--annotation", metavar="NAME", help="The Phoenix annotation that says which runs passed."),
]
GoldenFile = Annotated[
    Path | None, Option(metavar="FILE", help="Expected paths, for golden_drift and unexpected_path.")
]
BaselineFile = Annotated[
    Path | None, Option(metavar="FILE", help="Thresholds from calibrate. [default: trace-evals.baseline.toml]")
]
Html = Annotated[Path | None, Option(metavar="FILE", help="Also write the result as one HTML page.")]


def listed(values: list[str] | None) -> list[str]:
    """An option may be repeated, or hold names between commas."""
    return [name.strip() for value in values or () for name in value.split(",") if name.strip()]
