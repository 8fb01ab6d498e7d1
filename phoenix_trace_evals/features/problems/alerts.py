"""Alerts that tell of new and returned problems, besides the incidents of `trends`."""

from functools import partial

from ...engine.hits import Severity
from ...engine.plan import Plan
from ...engine.verdict import VERDICT
from ...privacy import stand_in
from ...server.connection import Project
from ...server.source import PhoenixSource, Window
from ..trends.alerts import RECENT, Alerted, alert_project
from ..trends.anomalies import Onset
from ..trends.counts import EXAMPLES, in_zone
from ..trends.traits import Lead
from ..trends.webhook import Webhook
from .problem import GONE, NEW, RETURNED, Problem, explain, grouped, ranked
from .sources import HISTORY, stored
from .view import reach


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
