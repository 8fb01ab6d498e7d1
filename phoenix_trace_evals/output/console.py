"""Results go to stdout; progress and messages go to stderr."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from enum import StrEnum
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..errors import TraceEvalsError

if TYPE_CHECKING:
    import pandas as pd

    from .document import Document
    from .result import Result

GATE_FAILED, COULD_NOT = 1, 2

_LINES_AT_A_TIME = 1000


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"
    CSV = "csv"
    JUNIT = "junit"
    SARIF = "sarif"


def present(result: "Result", output: Format, *, html: Path | None = None, csv: Path | None = None) -> None:
    """Print a result, save the files that were asked for, and exit if part of the job could not be done."""
    from .document import Medium

    if output is Format.TEXT:
        show_document(result.document(Medium.TERMINAL))
    else:
        written = {Format.JSON: result.to_json, Format.MARKDOWN: result.to_markdown, Format.CSV: result.to_csv}
        show(written[output]().removesuffix("\n"))
    if html:
        save(html, result.to_html())
    if csv:
        save(csv, result.to_csv())
    tell_trouble(result.notes, result.troubles)


def show_document(document: "Document") -> None:
    from .as_terminal import terminal_lines

    show(terminal_lines(document))


def show(lines: str | Iterable[str]) -> None:
    """Lines are printed as they come, since a large report's would not fit in memory beside it."""
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    coming = iter([lines] if isinstance(lines, str) else lines)
    while some := list(islice(coming, _LINES_AT_A_TIME)):
        click.echo("\n".join(some), color=False if os.environ.get("NO_COLOR") else None)


def save(path: Path, text: str | Iterable[str]) -> None:
    """Write text, or lines, to the file that the user named. A CSV gets the mark by which Excel knows UTF-8."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        encoding = "utf-8-sig" if path.suffix.lower() == ".csv" else "utf-8"
        with path.open("w", encoding=encoding, errors="backslashreplace") as file:
            file.writelines([text] if isinstance(text, str) else (f"{line}\n" for line in text))
    except OSError as error:
        raise TraceEvalsError(f"cannot write {path}: {error.strerror}") from None


def tell(message: str) -> None:
    """On one line, whatever a file's name or a server's reply holds."""
    from ..values import printable

    click.echo(printable(message), err=True)


def no_traces(source: object, *, is_window: bool) -> str:
    advice = " For older traces, give an earlier --since." if is_window else ""
    return f"No traces: {source} is empty.{advice}"


def complain(message: str) -> None:
    tell(f"error: {message}")


@contextmanager
def progress(doing: str, unit: str, *, shown: bool = True) -> Iterator[Callable[[float | None, int], None]]:
    """Yields a function to tell the share done, if it is known, and the count so far. Shows only on a terminal."""
    if not (shown and sys.stderr.isatty()):
        yield lambda share, count: None
        return
    from rich import progress as rich
    from rich.console import Console

    columns = rich.TextColumn("{task.description}", markup=False), rich.BarColumn(), rich.TimeElapsedColumn()
    with rich.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(doing, total=None)
        yield lambda share, count: bar.update(
            task, description=f"{doing}: {count:,} {unit}", completed=share, total=None if share is None else 1
        )


def counted(batches: Iterable["pd.DataFrame"], doing: str) -> Iterator["pd.DataFrame"]:
    """The same batches, with progress shown."""
    count = 0
    with progress(doing, "spans") as advance:
        for batch in batches:
            yield batch
            advance(None, count := count + len(batch))


def tell_trouble(notes: Sequence[str], troubles: Sequence[str]) -> None:
    """Say what went wrong, and exit if part of the job could not be done."""
    for note in notes:
        tell(f"note: {note}")
    for trouble in troubles:
        complain(trouble)
    if troubles:
        raise SystemExit(COULD_NOT)
