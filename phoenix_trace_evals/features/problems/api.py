"""`problems`: listing them, alerting on them, and muting one in the config."""

import glob
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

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
from .sources import HISTORY, Traffic, evaluated, of_reports, stored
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
    result = listed(traffic_in(as_source(spans), config, select, ignore, iter), id)
    warn_of(result.errors)
    return result


def traffic_in(
    source: Source, config: ConfigLike, select: Sequence[str | Rule] | None, ignore: Sequence[str], progress: Progress
) -> Traffic:
    if isinstance(source, PhoenixSource):
        return stored(source, make_plan(config, select, ignore))
    return evaluated(Evaluation(source, config, select, ignore, progress=progress))


def listed(traffic: Traffic, problem_id: str | None = None) -> Problems:
    """All the problems, or the one with that id in full."""
    with ThreadPoolExecutor() as pool:
        missed = None if problem_id else pool.submit(traffic.missed)
        every_problem = [with_id(problem_id, grouped(traffic))] if problem_id else grouped(traffic)
        result = Problems(traffic, every_problem, in_full=bool(problem_id))
        explain(result.ranked[:_EXPLAINED_FROM_PHOENIX] if traffic.phoenix_url else result.ranked, traffic)
    result.reasons_missed = missed.result() if missed else {}
    return result


def top(report: RuleResults, source: PhoenixSource, *, is_stored: bool) -> Document:
    """How a job ends: the worst problems of its window, or those of a report that it has not stored."""
    traffic = stored(source, report.plan) if is_stored else of_reports(report.plan, [report], source)
    result = Problems(traffic, grouped(traffic))
    explain(result.ranked[:TOP], traffic)
    return result.summary(source.project.name)


def with_id(problem_id: str, problems: Sequence[Problem]) -> Problem:
    for problem in problems:
        if problem.id == problem_id.strip().lower():
            return problem
    raise ConfigError(f"no problem here has the id {problem_id!r}: it may be muted, or older than --since")


def mute(problem: Problem, others: Sequence[Problem], reason: str) -> tuple[Path, str]:
    """Add suppressions of the problem to the config. Gives the config's file, and the text that was added."""
    plan = problem.traffic.plan
    path = plan.config.file or Path(FILE_NAME)
    if foreign := sorted({one.rule for one in problem.every_finding} - plan.known.keys()):
        raise ConfigError(f"this config has no rule {foreign[0]}: give the one that annotate uses, with --config")
    added = [_entry(one) for one in _suppressions(problem, others, reason)]
    with faults_in(path):
        document = tomlkit.parse(text_in(path) if path.exists() else "")
        tools = document.get("tool", {})
        table: Any = next((tools[name] for name in TABLE_NAMES if name in tools), document)
        table.setdefault("suppress", tomlkit.aot())
        for entry in added:
            spaced = tomlkit.item(entry)
            spaced.trivia.indent = "\n"
            table["suppress"].append(entry if isinstance(table["suppress"], Array) else spaced)
        newline = "\r\n" if path.exists() and b"\r\n" in path.read_bytes() else "\n"
    write_whole(path, tomlkit.dumps(document).replace("\n", newline))
    return path, tomlkit.dumps({"suppress": added})


def _suppressions(problem: Problem, others: Sequence[Problem], reason: str) -> list[Suppression]:
    """One for each rule and wording. A consequence that is also a problem by itself is left to that problem."""
    elsewhere = {one.id for one in others} - {problem.id}
    suppressions: dict[tuple[str, str], Suppression] = {}
    for finding in problem.every_finding:
        cause = cause_of(finding)
        if cause.id not in elsewhere:
            # A cascade's finding belongs to the later call, and its message begins with the earlier one.
            is_its_tool = finding.message.startswith(f"{finding.tool} ") and finding.rule != "error_cascade"
            tool = glob.escape(finding.tool) if is_its_tool else None
            suppressions[finding.rule, cause.regex] = Suppression(finding.rule, reason, tool, message=cause.regex)
    return [suppressions[key] for key in sorted(suppressions)]


def _entry(suppression: Suppression) -> dict[str, Any]:
    """Its table in TOML, where a literal string spares a regular expression its doubled backslashes."""
    regex = suppression.message or ""
    message = tomlkit.string(regex, literal=regex.isprintable() and "'" not in regex)
    fields = {"rule": suppression.rule, "tool": suppression.tool, "message": message, "reason": suppression.reason}
    return {name: value for name, value in fields.items() if value is not None}


def alert_of(project: Project, plan: Plan, webhook: Webhook | None, *, dry_run: bool) -> Alerted:
    """Alert as `trends` does, and also on problems that are new or have returned."""
    traffic = stored(PhoenixSource(project, Window.of(HISTORY)), plan)
    onsets = [onset for problem in ranked(grouped(traffic)) if (onset := _onset(problem))]
    return alert_project(project, plan, None if dry_run else webhook, onsets=onsets)


def _onset(problem: Problem) -> Onset | None:
    """None unless the problem is new or has returned, and has had an error or a warning since."""
    status, began = problem.status
    now = problem.traffic.now
    # What began just after last night's run is a little over a day old tonight.
    if not (began and now) or status == GONE or (status != RETURNED and now - began > RECENT):
        return None
    traces = problem.traces[problem.traces.start >= began]
    findings = (one for one in problem.findings if one.severity != Severity.INFO and not one.record_only)
    deciding = [finding for finding in findings if finding.trace_id in traces.index]
    if not deciding:
        return None
    hit = {rule: {finding.trace_id for finding in deciding if finding.rule == rule} for rule in problem.rules}
    hit[VERDICT] = {finding.trace_id for finding in deciding}

    def leads() -> list[Lead]:
        explain([problem], problem.traffic)
        return problem.leads or []

    tool = f" in {stand_in(problem.tool)}" if problem.tool else ""
    what = f"{problem.severity}{tool} ({', '.join(problem.rules)})"  # and not its title, which may quote a user
    return Onset(
        rule=problem.id,
        time=began,
        until=traces.start.max().to_pydatetime(),
        status=RETURNED if status == RETURNED else NEW,
        sentence=f"{what}: {reach(traces)} since {in_zone(began, None):%Y-%m-%d %H:%M %Z}",
        examples=list(traces.index[:EXAMPLES]),
        leads=leads,
        hits={rule: traces.start[list(trace_ids)] for rule, trace_ids in hit.items()},
    )
