"""Posting a project's incidents to a webhook, once each, and the record in Phoenix of what has been told.

A record is an annotation on the trace that was newest at the time. With no label and no score, it is in no chart.
"""

import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any, Literal

import msgspec

from ...engine.config import ConfigLike
from ...engine.config_tables import WEBHOOK_VARIABLE
from ...engine.plan import Plan, make_plan
from ...engine.verdict import VERDICT
from ...errors import ConfigError
from ...server.annotations import Annotations
from ...server.connection import Phoenix, Project
from ...server.schema import FORMAT, IDENTIFIER, Annotation, record_in
from ...server.source import EVER, listed_traces
from .anomalies import Anomaly, Breach, Onset, Silence, Spike, explain
from .api import find_trends
from .scan import is_raised
from .view import Trends
from .webhook import Webhook, alert_message

# A nightly job must still hear of what ended just after its last run.
RECENT = timedelta(hours=36)
# A spike's ends move a little as traces arrive, and a rate that is back within hours never recovered.
_SLACK = timedelta(hours=6)
_LEAST_HITS_ALONGSIDE = 2
GONE_AFTER = timedelta(days=3)  # the least absence after which a problem can return

ALERT = "trace_evals_alert"
_CLAIM = "trace_evals_alert_claim_"
_EXPLANATION = "Not about this trace: a run is sending an alert."
# A claim older than this is a killed run's, or one whose webhook is down. An alert twice is better than none.
_LONGEST_TURN = 30
_PAUSE = 0.25


@dataclass
class Alerted:
    news: list[Anomaly | Onset]  # in one post, if there is any
    told_before: int


def alert(
    project: str | None = None,
    *,
    webhook: str | None = None,
    config: ConfigLike = None,
    client: Any = None,
    dry_run: bool = False,
) -> Alerted:
    """Post the project's spikes, passed limits and silence that no earlier alert told of, as `trends` does."""
    plan = make_plan(config)
    url = webhook or plan.config.alerts.url
    if not url and not dry_run:
        raise ConfigError(f"give a webhook, or set {WEBHOOK_VARIABLE}")
    hook = Webhook(url) if url else None
    return alert_project(Phoenix(client).project(project), plan, None if dry_run else hook)


def alert_project(
    project: Project, plan: Plan, webhook: Webhook | None, trends: Trends | None = None, onsets: Sequence[Onset] = ()
) -> Alerted:
    """Post what is new among `onsets` and `trends` (by default, the recent ones). With no webhook it is a dry run."""
    settings = plan.config.alerts
    trends = trends or find_trends(project, plan, settings.every, since=RECENT)
    anomalies = alarming(trends, spikes=settings.spikes)
    if not (anomalies or onsets):
        return Alerted([], 0)
    with alerting_turn(project) if webhook else nullcontext():
        log = _AlertLog(project)
        fresh = untold([*onsets, *anomalies], log.told)
        news = [one for one in fresh if not _is_accounted_for(one, onsets)]
        if webhook:
            log.add(incidents(fresh, trends), trends.until)
            if news:
                explain([one for one in news if isinstance(one, Spike) and not one.examples], trends.counts)
                charts = project.link("metrics", trends.counts.buckets.start, trends.until)
                webhook.post(alert_message(news, trends, charts))
            log.save()  # only once the post was accepted
    return Alerted(news, len(onsets) + len(anomalies) - len(news))


def outcome(done: Alerted, *, dry_run: bool) -> str:
    if not done.news:
        return "No alert: an earlier one told of this." if done.told_before else "No alert: nothing recent needs one."
    told = ", ".join(f"{anomaly.rule} {anomaly.kind}".strip() for anomaly in done.news)
    return f"{'Would send' if dry_run else 'Sent'} an alert: {told}."


class Incident(msgspec.Struct):
    """Something that an alert told of. `alongside` is for a rule that was rising with it, though not yet surely."""

    kind: Literal["spike", "limit", "silence", "alongside", "problem"]
    rule: str
    since: datetime
    until: datetime

    @classmethod
    def of(cls, anomaly: Anomaly | Onset) -> "Incident":
        until = anomaly.time if isinstance(anomaly, Silence) else anomaly.until  # a silence is known by its start
        return cls(anomaly.kind, anomaly.rule, anomaly.time, until)

    def covers(self, other: "Incident") -> bool:
        """Whoever was told of this one needs no alert of the other."""
        if "silence" in (self.kind, other.kind):
            return self == other
        if "problem" in (self.kind, other.kind):  # its start moves if a trace comes late, or a finding is withdrawn
            return (self.kind, self.rule) == (other.kind, other.rule) and other.since <= self.until + GONE_AFTER
        if other.since > self.until + _SLACK or self.since > other.until + _SLACK:
            return False
        if other.kind == "limit":
            return self.rule == other.rule and self.kind != "alongside"
        if self.kind == "limit" and other.since > self.since + _SLACK:  # a jump on top of a rate that was too high
            return False
        return other.rule in (self.rule, VERDICT)


def alarming(trends: Trends, *, spikes: bool) -> list[Anomaly]:
    recent = (one for one in trends.anomalies if trends.until - one.until <= RECENT)
    return [one for one in recent if not isinstance(one, Spike) or (spikes and one.decides)]


def _is_accounted_for(anomaly: Anomaly | Onset, onsets: Sequence[Onset]) -> bool:
    """Whether it is a spike whose rise is mostly the traces of those problems."""
    if not isinstance(anomaly, Spike):
        return False
    starts = (onset.hits[anomaly.rule] for onset in onsets if anomaly.rule in onset.hits)
    of_problems = sum(times.between(anomaly.time, anomaly.until, "left").sum() for times in starts)
    rise = anomaly.hits - anomaly.usual_rate * anomaly.checked
    return bool(of_problems >= rise / 2)


def untold(anomalies: Sequence[Anomaly | Onset], told: Sequence[Incident]) -> list[Anomaly | Onset]:
    """Those that no alert has covered. A told incident that goes on is lengthened, so that it stays one."""
    news = []
    for anomaly in anomalies:
        incident = Incident.of(anomaly)
        covering = [earlier for earlier in told if earlier.covers(incident)]
        for earlier in covering:
            if earlier.rule == incident.rule and (earlier.kind == "limit") == (incident.kind == "limit"):
                earlier.until = max(earlier.until, incident.until)
        if not covering:
            news.append(anomaly)
    return news


def incidents(news: Sequence[Anomaly | Onset], trends: Trends) -> Iterator[Incident]:
    """What to record of an alert: its news, and the rules that were rising at the same time."""
    yield from map(Incident.of, news)
    times = trends.counts.buckets.times
    named = {one.rule for one in news if isinstance(one, Spike)}
    for since, until in {(one.time, one.until) for one in news if isinstance(one, Spike | Breach)}:
        inside, before = (times >= since) & (times < until), times < since
        for series in trends.counts.series:
            hits, checked = series.hits[inside].sum(), series.checked[inside].sum()
            usual_hits, usual_checked = series.hits[before].sum(), series.checked[before].sum()
            is_measured = hits >= _LEAST_HITS_ALONGSIDE and usual_checked > 0
            if series.rule not in named and is_measured and is_raised(hits, checked, usual_hits, usual_checked):
                yield Incident("alongside", series.rule, since, until)


class _Record(msgspec.Struct):
    format: int = FORMAT
    incidents: list[Incident] = []


class _AlertLog:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._annotations = Annotations(project)
        self._stored = {row.target_id: row for row in self._annotations.newest_first(ALERT)}
        self._records = {trace_id: record_in(row, _Record) for trace_id, row in self._stored.items()}
        self.told = [incident for record in self._records.values() for incident in record.incidents]

    def add(self, incidents: Iterable[Incident], until: datetime) -> None:
        for trace_id, _ in islice(listed_traces(self._project, EVER.since, until, page=1), 1):
            self._records.setdefault(trace_id, _Record()).incidents.extend(incidents)

    def save(self) -> None:
        """Store what was added, and what has changed in `told`."""
        rows = [_row(trace_id, record) for trace_id, record in self._records.items() if record.incidents]
        self._annotations.write([row for row in rows if row != self._stored.get(row.target_id)])


def _row(trace_id: str, record: _Record) -> Annotation:
    told = sorted({f"{one.rule} {one.kind}".strip() for one in record.incidents if one.kind != "alongside"})
    explanation = f"Not about this trace: it was the newest when an alert was sent ({', '.join(told)})."
    return Annotation("trace", trace_id, ALERT, IDENTIFIER, None, None, explanation, msgspec.to_builtins(record))


@contextmanager
def alerting_turn(project: Project) -> Iterator[None]:
    """Runs that alert for one project take turns, so that each finds what the one before it has told.

    Phoenix has no lock. So a run adds a claim to the project's oldest trace, and waits for the claims before it.
    """
    annotations = Annotations(project)
    name = _CLAIM + uuid.uuid4().hex
    oldest_first = listed_traces(project, EVER.since, datetime.now(UTC), page=1, newest_first=False)
    oldest = [trace_id for trace_id, _ in islice(oldest_first, 1)]  # none, in an empty project
    when = {"time": time.time()}
    annotations.write([Annotation("trace", key, name, IDENTIFIER, None, None, _EXPLANATION, when) for key in oldest])
    try:
        while _is_behind_another(name, annotations, oldest):
            time.sleep(_PAUSE)
        yield
    finally:
        stored = annotations.on_traces(oldest, [name]).values()
        annotations.delete("trace", [row_id for _, row_id in stored])


def _is_behind_another(name: str, annotations: Annotations, on: list[str]) -> bool:
    claims = [row for row, _ in annotations.on_traces(on).values() if row.name.startswith(_CLAIM)]
    live = [row.name for row in claims if abs(time.time() - (row.metadata or {}).get("time", 0)) < _LONGEST_TURN]
    return name in live[:-1]  # Phoenix lists the newest first
