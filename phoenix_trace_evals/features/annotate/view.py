"""What `annotate` prints."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from ...engine.verdict import VERDICTS
from ...output.console import Format, complain, no_traces, show, show_document, tell
from ...output.report import report_json, report_lines
from ...output.text import plural
from ...server.source import PhoenixSource
from ..judge.results import show_judged, tell_totals
from ..problems.api import top
from ..problems.view import command_for
from ..trends.alerts import outcome
from .run import Annotated


def as_json(done: Annotated, *, dry_run: bool) -> str:
    counts = {"unchanged": done.unchanged, "running": done.running, "passed_over": done.passed_over}
    window = {"project": done.project.name, "since": done.window.since, "until": done.window.until}
    more: dict[str, Any] = {"written": done.written, **window, **counts, "dry_run": dry_run}
    if judged := done.judged:
        more["judge"] = judged.for_json() | {"written": judged.written, "unchanged": judged.unchanged}
    return report_json(done.report, more)


def show_json(documents: Mapping[str, str], failures: Mapping[str, str]) -> None:
    """One project's document, or one that lists several."""
    if len(documents) + len(failures) == 1:
        show(documents.values())
    else:
        failed = [{"project": name, "error": error} for name, error in failures.items()]
        show(
            msgspec.json.format(
                msgspec.json.encode({"projects": [*map(msgspec.Raw, documents.values()), *failed]}).decode()
            )
        )


def show_run(done: Annotated, output: Format, *, dry_run: bool) -> None:
    """With JSON, only the summary, and on stderr."""
    in_full = output is Format.TEXT
    if in_full and len(done.report.traces):
        show(report_lines(done.report, most_traces=0))
    for line in _summary(done, dry_run=dry_run):
        (show if in_full else tell)(line)
    if done.judged:
        _show_judged(done, in_full=in_full, dry_run=dry_run)
    _tell_the_rest(done, dry_run=dry_run)
    if in_full and (len(done.report.traces) or done.written.rows or done.written.deleted):
        show_problems(done, dry_run=dry_run)
    elif in_full and done.unchanged:  # reading a month of findings would take longer than the run did
        show(f"Nothing is new. Its problems: {command_for(done.project.name)}")


def show_problems(done: Annotated, *, dry_run: bool = False) -> None:
    document = top(done.report, PhoenixSource(done.project, done.window), is_stored=not dry_run)
    if document.headline:
        show("")
        show_document(document)


def show_round(done: Annotated, output: Format, *, named: bool) -> None:
    """A line, unless the round had nothing to do."""
    report = done.report
    if len(report.traces) or done.written.rows or report.problems:
        if output is Format.JSON:
            show(msgspec.json.format(as_json(done, dry_run=False), indent=-1))
        else:
            name = f"{done.project.name}: " if named else ""
            show(f"{done.window.until:%Y-%m-%dT%H:%M:%SZ} {name}{'; '.join(_round_parts(done))}")
    if done.judged and done.judged.each:
        _show_judged(done, in_full=False, dry_run=False)
    _tell_the_rest(done, dry_run=False)


def _round_parts(done: Annotated) -> Iterator[str]:
    if verdicts := done.report.traces.verdict.tolist():
        counts = ", ".join(f"{verdicts.count(name):,} {name}" for name in VERDICTS if name in verdicts)
        yield f"{plural(len(verdicts), 'trace')}: {counts}"
    if len(done.report.findings):
        yield ", ".join(sorted(set(done.report.findings.rule)))
    yield f"wrote {plural(done.written.rows, 'annotation')}"
    if done.written.deleted:
        yield f"withdrew {done.written.deleted:,}"
    if done.written.charts:
        yield f"now charted: {', '.join(done.written.charts)}"


def _show_judged(done: Annotated, *, in_full: bool, dry_run: bool) -> None:
    assert done.judged
    if done.judged.each and in_full:
        show_judged(done.judged, None, done.project.phoenix.url)
    elif done.judged.each:
        tell_totals(done.judged)
    rows = plural(done.judged.written.rows, "annotation")
    wrote = f"would write {rows} from cached answers" if dry_run else f"wrote {rows}"
    (show if in_full else tell)(f"The judge {wrote}; {plural(done.judged.unchanged, 'trace')} judged before.")


def _tell_the_rest(done: Annotated, *, dry_run: bool) -> None:
    if done.alerted and done.alerted.news:
        tell(outcome(done.alerted, dry_run=dry_run))
    for note in done.report.notes:
        tell(f"note: {note}")
    for trouble in done.report.troubles:
        complain(trouble)


def _summary(done: Annotated, *, dry_run: bool) -> Iterator[str]:
    project, written = done.project, done.written
    if done.report.traces.empty and not (done.unchanged or done.running or done.passed_over or done.report.problems):
        yield no_traces(f"the window of {project.name} {done.window}", is_window=True)
        return
    if "scored" in done.report.traces and len(traces := done.report.traces):
        uniform = int(traces.scored.sum())
        yield (
            f"Rates are of the {plural(uniform, 'trace')} in the uniform sample. "
            f"{len(traces) - uniform:,} more looked bad, and have labels but no scores."
        )
    parts = [f"{'Would write' if dry_run else 'Wrote'} {plural(written.rows, 'annotation')}"]
    parts += [f"{'would withdraw' if dry_run else 'withdrew'} {written.deleted:,}"] if written.deleted else []
    parts += [f"{plural(done.unchanged, 'trace')} unchanged"] if done.unchanged else []
    parts += [f"{plural(done.running, 'trace')} still running, left for the next run"] if done.running else []
    parts += [f"{plural(done.passed_over, 'trace')} outside the sample"] if done.passed_over else []
    yield f"{'; '.join(parts)} ({project.name}, {done.window})."
    if written.charts:
        yield f"{'Would chart' if dry_run else 'Now charted'} at the foot of Metrics: {', '.join(written.charts)}"
    if not dry_run:
        yield f"Charts: {project.link('metrics', done.window.since, done.window.until)}"
