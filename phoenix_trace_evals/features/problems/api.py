"""`problems`: listing them, alerting on them, and muting one in the config."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import tomlkit
from tomlkit.items import Array

from ...engine.config import FILE_NAME, TABLE_NAMES, ConfigLike, Suppression
from ...engine.hits import Severity
from ...engine.plan import Plan, make_plan
from ...engine.report import RuleResults
from ...engine.rule import Rule
from ...engine.runner import Progress
from ...engine.verdict import VERDICT
from ...errors import ConfigError
from ...output.document import Document
from ...privacy import stand_in
from ...server.connection import Project
from ...server.source import PhoenixSource, Window
from ...spans.source import Source
from ...spans.times import Moment
from ...toml_files import faults_in, text_in, write_whole
from ..evaluation import Evaluation, Spans, as_source, read, warn_of
from ..trends.alerts import RECENT, Alerted, alert_project
from ..trends.anomalies import Onset
from ..trends.counts import EXAMPLES, in_zone
from ..trends.traits import Lead
from ..trends.webhook import Webhook
from .causes import cause_of
from .problem import GONE, NEW, RETURNED, Problem, explain, grouped, ranked
from .sources import HISTORY, Findings, evaluated, of_reports, stored
from .view import TOP, Problems, reach

# Each takes a read of some dozens of traces.
_EXPLAINED_FROM_PHOENIX = 10


def problems(
    spans: Spans | None = None,
    *,
    project: str | None = None,
    id: str | None = None,
    since: Moment | None = None,
    until: Moment | None = None,
    where: str | None = None,
    config: ConfigLike = None,
    select: Sequence[str | Rule] | None = None,
    ignore: Sequence[str] = (),
    client: Any = None,
) -> Problems:
    """Findings grouped by their cause, worst first, as `trace-evals problems` lists them. `id` shows one in full.

    A Phoenix project gives what `annotate` stored, by default in the last 30 days. Anything else is evaluated.
    """
    if spans is None:
        spans = read(project=project, since=since or HISTORY, until=until, where=where, client=client)
    elif any(option is not None for option in (project, since, until, where)):
        raise ConfigError("project, since, until and where are for reading Phoenix: give them or files, not both")
    result = listed(findings_in(as_source(spans), config, select, ignore), id)
    warn_of(result.errors)
    return result


def findings_in(
    source: Source,
    config: ConfigLike,
    select: Sequence[str | Rule] | None = None,
    ignore: Sequence[str] = (),
    progress: Progress = iter,
) -> Findings:
    if isinstance(source, PhoenixSource):
        return stored(source, make_plan(config, select, ignore))
    return evaluated(Evaluation(source, config, select, ignore, progress=progress))


def listed(found: Findings, problem_id: str | None = None) -> Problems:
    with ThreadPoolExecutor() as pool:
        missed = pool.submit(dict if problem_id else found.missed)
        causes = [with_id(problem_id, grouped(found))] if problem_id else grouped(found)
        standing = ranked(causes)
        explain(standing[: _EXPLAINED_FROM_PHOENIX if found.phoenix_url else None], found)
    return Problems(found, causes, standing, missed.result(), in_full=bool(problem_id))


def top(report: RuleResults, source: PhoenixSource, *, is_stored: bool) -> Document:
    """How a job ends: the worst problems of its window, or those of a report that it has not stored."""
    found = stored(source, report.plan) if is_stored else of_reports(report.plan, [report], source)
    standing = ranked(grouped(found))
    explain(standing[:TOP], found)
    return Problems(found, [], standing, {}, in_full=False).summary(source.project.name)


def with_id(problem_id: str, problems: Sequence[Problem]) -> Problem:
    for problem in problems:
        if problem.id == problem_id.strip().lower():
            return problem
    raise ConfigError(f"no problem here has the id {problem_id!r}: it may be muted, or older than --since")


def mute(problem: Problem, others: Sequence[Problem], reason: str) -> tuple[Path, str]:
    """Gives the config's file, and what was added to it."""
    plan = problem.found.plan
    path = plan.config.file or Path(FILE_NAME)
    if foreign := sorted({one.rule for one in problem.every_finding} - plan.known.keys()):
        raise ConfigError(f"this config has no rule {foreign[0]}: give the one that annotate uses, with --config")
    added = [_entry(one) for one in _suppressions(problem, others, reason)]
    with faults_in(path):
        document = tomlkit.parse(text_in(path) if path.exists() else "")
        tools = document.get("tool", {})
        table: Any = next((tools[name] for name in TABLE_NAMES if name in tools), document)
        if "suppress" not in table:
            table["suppress"] = tomlkit.aot()
        for entry in added:
            table["suppress"].append(entry if isinstance(table["suppress"], Array) else _set_apart(entry))
        newline = "\r\n" if path.exists() and b"\r\n" in path.read_bytes() else "\n"
    write_whole(path, tomlkit.dumps(document).replace("\n", newline))
    return path, tomlkit.dumps({"suppress": added})


def _suppressions(problem: Problem, others: Sequence[Problem], reason: str) -> list[Suppression]:
    """One for each rule and wording. A consequence that is also a problem by itself is left to that problem."""
    elsewhere = {one.id for one in others} - {problem.id}
    found: dict[tuple[str, str], Suppression] = {}
    for finding in problem.every_finding:
        own = cause_of(finding)
        if own.id not in elsewhere:
            # A cascade's finding belongs to the later call, and its message begins with the earlier one.
            is_its_tool = finding.message.startswith(f"{finding.tool} ") and finding.rule != "error_cascade"
            tool = re.sub(r"[*?[]", r"[\g<0>]", finding.tool) if is_its_tool else None
            found[finding.rule, own.regex] = Suppression(finding.rule, reason, tool, message=own.regex)
    return [found[key] for key in sorted(found)]


def _entry(suppression: Suppression) -> dict[str, Any]:
    fields = {name: value for name, value in msgspec.structs.asdict(suppression).items() if value is not None}
    is_plain = fields["message"].isprintable() and "'" not in fields["message"]
    return fields | {"message": tomlkit.string(fields["message"], literal=is_plain), "reason": fields.pop("reason")}


def _set_apart(entry: dict[str, Any]) -> Any:
    table = tomlkit.item(entry)
    table.trivia.indent = "\n"
    return table


def alert_of(project: Project, plan: Plan, webhook: Webhook | None, *, dry_run: bool) -> Alerted:
    found = stored(PhoenixSource(project, Window.of(HISTORY)), plan)
    onsets = [onset for problem in ranked(grouped(found)) if (onset := _onset(problem))]
    return alert_project(project, plan, webhook, onsets=onsets, dry_run=dry_run)


def _onset(problem: Problem) -> Onset | None:
    """If it is new or has returned, and has had an error or a warning since."""
    (status, began), now = problem.status, problem.found.now
    # What began just after last night's run is a little over a day old tonight.
    if not (began and now) or status == GONE or (status != RETURNED and now - began > RECENT):
        return None
    traces = problem.traces[problem.traces.start >= began]
    starts = traces.start
    findings = (one for one in problem.findings if one.severity != Severity.INFO and not one.record_only)
    deciding = [one for one in findings if one.trace_id in starts]
    if not deciding:
        return None
    hits = {rule: starts[list({one.trace_id for one in deciding if one.rule == rule})] for rule in problem.rules}
    hits[VERDICT] = starts[list({one.trace_id for one in deciding})]
    # Its title may quote a user.
    tool = f" in {stand_in(problem.tool)}" if problem.tool else ""
    what = f"{problem.severity}{tool} ({', '.join(problem.rules)})"
    sentence = f"{what}: {reach(traces)} since {in_zone(began, None):%Y-%m-%d %H:%M %Z}"
    examples, last = list(traces.index[:EXAMPLES]), starts.max().to_pydatetime()
    return Onset(
        problem.id,
        began,
        last,
        RETURNED if status == RETURNED else NEW,
        sentence,
        examples,
        partial(_leads, problem),
        hits,
    )


def _leads(problem: Problem) -> list[Lead]:
    explain([problem], problem.found)
    return problem.leads or []
