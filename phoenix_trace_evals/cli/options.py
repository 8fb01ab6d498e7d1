"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


class FailOn(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    INFO = "info"
    NEVER = "never"


Project = Annotated[
    str | None, Option("--project", "-p", metavar="NAME", help="A Phoenix project. [default: PHOENIX_PROJECT]")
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
OutputFormat = Annotated[Format, Option("--format", help="json prints one document on stdout.")]
Gate = Annotated[FailOn, Option("--fail-on", help="Exit with 1 if a finding is at least this severe.")]
DryRun = Annotated[bool, Option("--dry-run", help="Say what would change, and change nothing.")]

TIME_HELP = "Such as 90m, 7d, 2026-03-01 (local time) or 2026-03-01T12:00Z."


def listed(values: list[str] | None) -> list[str]:
    """An option may be repeated, or hold names between commas."""
    return [name.strip() for value in values or () for name in value.split(",") if name.strip()]
