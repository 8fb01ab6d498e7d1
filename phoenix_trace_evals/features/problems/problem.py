"""A problem is the findings that have one cause."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...engine.hits import RANKS
from ...engine.plan import Plan
from ...engine.report import Finding
from ...server.review_labels import RIGHT, WRONG, opinions
from ..trends.alerts import GONE_AFTER
from ..trends.counts import DAY
from ..trends.scan import raised
from ..trends.traits import Groups, Lead, leads
from .causes import Cause, cause_of, causes
from .sources import Traffic

NEW, RETURNED, ONGOING, GONE = STATUSES = ("new", "returned", "ongoing", "gone")

_HALF_A_DAY = timedelta(hours=12)
_BY_CHANCE = 0.05
_USUAL_DAYS = 1.5
_DAYS_SAMPLED = 9
_FEWEST_COMPARED = 3
_FALSE_SPIKES_A_DAY = 0.01
_EARLIER = timedelta(days=7)


class Status(NamedTuple):
    name: str
    since: datetime | None  # when it began, or last came back


@dataclass
class Problem:
    id: str
    cause: Cause
    traffic: Traffic
    every_finding: list[Finding] = field(default_factory=list)  # newest first, also from before the window
    marks: Counter[str] = field(default_factory=Counter)
    wrong: set[Finding] = field(default_factory=set)
    leads: list[Lead] | None = None  # None if nobody looked

    @cached_property
    def history(self) -> pd.DataFrame:
        """Its traces, newest first, less those whose findings people marked wrong."""
        trace_ids = dict.fromkeys(finding.trace_id for finding in self.every_finding if finding not in self.wrong)
        return self.traffic.traces.take(self.traffic.traces.index.get_indexer(list(trace_ids)))

    @cached_property
    def traces(self) -> pd.DataFrame:
        """The part of its history that is in the window."""
        return self.history[self.history.in_window]

    @cached_property
    def findings(self) -> list[Finding]:
        """Those of `traces` that nobody marked wrong."""
        inside = set(self.traces.index.tolist())
        return [finding for finding in self.every_finding if finding.trace_id in inside and finding not in self.wrong]

    @cached_property
    def rules(self) -> list[str]:
        """Worst first."""
        return list(dict.fromkeys(one.rule for one in sorted(self.findings, key=_worst_first)))

    @cached_property
    def severity(self) -> str:
        return min({one.severity for one in self.findings}, key=RANKS.__getitem__)

    @property
    def title(self) -> str:
        return (self.findings or self.every_finding)[0].message

    @property
    def tool(self) -> str | None:
        """The one tool that its findings name, leaving aside those that are only its consequences."""
        direct = (finding for finding in self.findings if cause_of(finding).id == self.id)
        tools = {self.cause.tool or (finding.tool if finding.tool in finding.message else "") for finding in direct}
        return (tools.pop() or None) if len(tools) == 1 else None

    @property
    def fix(self) -> str:
        return fix_of(self.rules[0], self.traffic.plan)

    @property
    def record_only(self) -> bool:
        return all(one.record_only for one in self.findings)

    @property
    def is_mostly_wrong(self) -> bool:
        """Whether people marked it wrong more often than right. If it has several findings, one mark is too few."""
        return self.marks[WRONG] > self.marks[RIGHT] and self.marks[WRONG] >= min(2, len(self.every_finding))

    @cached_property
    def times(self) -> pd.Series:
        """When the traces of its history began, oldest first."""
        return self.history.start.dropna().iloc[::-1]

    @cached_property
    def status(self) -> Status:
        times, now = self.times, self.traffic.now
        if times.empty or now is None:
            return Status(ONGOING, None)
        began = 0  # the index in `times` of its first trace since it was last gone
        for after_gap in np.flatnonzero(times.diff() >= GONE_AFTER).tolist():
            if _had_gone(times.iloc[began:after_gap], self.traffic.starts, times.iloc[after_gap]):
                began = after_gap
        since = times.iloc[began].to_pydatetime()
        if now - times.iloc[-1] >= GONE_AFTER and _had_gone(times.iloc[began:], self.traffic.starts, now):
            return Status(GONE, since)
        if began > 0:
            return Status(RETURNED, since)
        return Status(NEW if now - since <= DAY else ONGOING, since)


def grouped(traffic: Traffic) -> list[Problem]:
    """A problem for every cause, in no order, even if its findings are all marked wrong or before the window."""
    by_trace: dict[str, list[Finding]] = {}
    for finding in sorted(traffic.findings, key=_worst_first):
        by_trace.setdefault(finding.trace_id, []).append(finding)
    marks = opinions(traffic.findings, traffic.labels)
    problems: dict[str, Problem] = {}
    for findings in filter(None, map(by_trace.get, reversed(traffic.traces.index.tolist()))):
        for finding, cause in zip(findings, causes(findings), strict=True):
            problem = problems.get(cause.id) or problems.setdefault(cause.id, Problem(cause.id, cause, traffic))
            problem.every_finding.append(finding)
            if mark := marks.get(finding):
                problem.marks[mark] += 1
            if mark == WRONG:
                problem.wrong.add(finding)
    return list(problems.values())


def ranked(problems: Sequence[Problem]) -> list[Problem]:
    """Those in the window: by severity, by users (or else sessions, or else traces), and then the latest first."""

    def order(problem: Problem) -> tuple[int, int, float, str]:
        last_seen = problem.times.iloc[-1].timestamp() if len(problem.times) else 0
        reach = distinct(problem.traces.user) or distinct(problem.traces.session) or len(problem.traces)
        return RANKS[problem.severity], -reach, -last_seen, problem.id

    return sorted((problem for problem in problems if problem.findings), key=order)


def explain(problems: Sequence[Problem], traffic: Traffic) -> None:
    """Fill in `leads`: what sets each one's traces apart from the others of its time, and of the week before."""
    if traffic.traits is None:
        return
    # In an order that has nothing to do with time or content. Samples then overlap, so fewer traces are read.
    starts = traffic.traces.start.iloc[pd.util.hash_array(traffic.traces.index.to_numpy(dtype=object)).argsort()]
    samples = {one.id: _sample(one, starts) for one in problems if len(one.history) >= _FEWEST_COMPARED}
    traits = traffic.traits([groups for groups, _ in samples.values()])
    for problem in problems:
        groups, drawn_from = samples.get(problem.id, (Groups([], [], []), 0))
        problem.leads = []
        if len(traits.keys() & groups.hits) >= _FEWEST_COMPARED:
            is_sample = len(traits.keys() & chain(*groups)) < drawn_from
            # That its traces called its tool, and that the tool failed, is no news.
            known = {(attribute, problem.tool or "") for attribute in ("tool", "failed tool")}
            problem.leads = leads(groups, traits, is_sample=is_sample, known=known)


def _sample(problem: Problem, starts: pd.Series) -> tuple[Groups, int]:
    """The first traces of each group to compare, and how many the groups have in all. `starts` is by trace id."""
    is_hit = np.zeros(len(starts), dtype=bool)
    is_hit[starts.index.get_indexer(problem.history.index)] = True
    if began := problem.status.since:
        began, ended = _latest_rise(problem, began)
        during = starts.between(began, ended).to_numpy()
        before = starts.between(began - _EARLIER, began, "left").to_numpy()
    else:  # traces that record no time are compared with each other
        during, before = starts.isna().to_numpy(), False
    members = [np.flatnonzero(mask) for mask in (is_hit & during, ~is_hit & during, ~is_hit & before)]
    first_ids = [starts.index[rows[: problem.traffic.sample_size]].tolist() for rows in members]
    return Groups(*first_ids), sum(map(len, members))


def fix_of(rule: str, plan: Plan) -> str:
    return dict(plan.known[rule].paragraphs).get("Fix", "") if rule in plan.known else ""


def distinct(ids: pd.Series) -> int:
    """How many different sessions or users there are."""
    return len(set(ids.tolist()) - {""})


def _had_gone(seen: pd.Series, starts: pd.Series, until: datetime) -> bool:
    """Whether enough traces came between the last time that a problem was `seen` and `until` to have shown it."""

    def traces_between(start: datetime, end: datetime) -> int:
        return int(starts.searchsorted(end, "right") - starts.searchsorted(start, "right"))

    during = traces_between(seen.iloc[0] - _HALF_A_DAY, seen.iloc[-1])
    after = traces_between(seen.iloc[-1], until)
    # At a steady rate, this is the chance that all its traces would fall among the earlier ones.
    if (during / (during + after)) ** len(seen) >= _BY_CHANCE:
        return False
    # A weekend's few traces may be of another kind, however common the problem was on working days.
    days = seen.iloc[:: math.ceil(len(seen) / _DAYS_SAMPLED)]
    usual_day = np.median([traces_between(time - _HALF_A_DAY, time + _HALF_A_DAY) for time in days])
    return bool(after >= _USUAL_DAYS * usual_day)


def _latest_rise(problem: Problem, began: datetime) -> tuple[datetime, datetime]:
    """The period of its last spike since it `began`, or else all of that time: what made it common matters most."""
    buckets = problem.traffic.buckets
    last_seen = problem.times.iloc[-1]
    spikes = raised(buckets.count(problem.times), problem.traffic.per_bucket, buckets.step / DAY, _FALSE_SPIKES_A_DAY)
    if spikes and buckets.start_of(spikes[-1].start) > began:
        return buckets.start_of(spikes[-1].start), min(last_seen, buckets.start_of(spikes[-1].stop))
    return began, last_seen


def _worst_first(finding: Finding) -> tuple[int, bool, str, str]:
    return RANKS[finding.severity], not cause_of(finding).is_failed_call, finding.rule, finding.message
