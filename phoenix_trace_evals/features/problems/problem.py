"""A problem is the findings that have one cause."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property

import numpy as np
import pandas as pd

from ...engine.hits import RANKS
from ...engine.plan import Plan
from ...engine.report import Finding
from ...server.review_labels import RIGHT, WRONG, opinions
from ..trends.alerts import GONE_AFTER
from ..trends.counts import DAY
from ..trends.scan import raised
from ..trends.traits import Lead, leads
from .causes import Cause, cause_of, causes
from .sources import Findings

NEW, RETURNED, ONGOING, GONE = STATUSES = ("new", "returned", "ongoing", "gone")

_HALF_A_DAY = timedelta(hours=12)
_BY_CHANCE = 0.05
_USUAL_DAYS = 1.5
_DAYS_SAMPLED = 9
_FEWEST_COMPARED = 3
_FALSE_SPIKES_A_DAY = 0.01
_EARLIER = timedelta(days=7)


@dataclass
class Problem:
    cause: Cause
    found: Findings
    every_finding: list[Finding] = field(default_factory=list)  # newest first, also from before the window
    marks: Counter[str] = field(default_factory=Counter)
    wrong: set[Finding] = field(default_factory=set)
    leads: list[Lead] | None = None  # None if nobody looked

    @property
    def id(self) -> str:
        return self.cause.id

    @cached_property
    def history(self) -> pd.DataFrame:
        """Its traces, newest first, less those whose findings people marked wrong."""
        return self.found.traces.loc[list({one.trace_id: 1 for one in self.every_finding if one not in self.wrong})]

    @cached_property
    def traces(self) -> pd.DataFrame:
        """Those in the window."""
        return self.history[self.history.in_window]

    @cached_property
    def findings(self) -> list[Finding]:
        inside = set(self.traces.index.tolist())
        return [one for one in self.every_finding if one.trace_id in inside and one not in self.wrong]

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
        """Where its messages name one."""
        own = (one for one in self.findings if cause_of(one).id == self.id)
        tools = {self.cause.tool or (one.tool if one.tool in one.message else "") for one in own}
        return (tools.pop() or None) if len(tools) == 1 else None

    @property
    def fix(self) -> str:
        return fix_of(self.rules[0], self.found.plan)

    @property
    def record_only(self) -> bool:
        return all(one.record_only for one in self.findings)

    @property
    def is_mostly_wrong(self) -> bool:
        """One mark says little of many findings."""
        return self.marks[WRONG] > self.marks[RIGHT] and self.marks[WRONG] >= min(2, len(self.every_finding))

    @cached_property
    def times(self) -> pd.Series:
        """Oldest first."""
        return self.history.start.dropna().iloc[::-1]

    @cached_property
    def status(self) -> tuple[str, datetime | None]:
        """With the time at which it began, or last came back."""
        seen, traffic, now = self.times, self.found.starts, self.found.now
        if seen.empty or now is None:
            return ONGOING, None
        began = 0
        for back in np.flatnonzero(seen.diff() >= GONE_AFTER).tolist():
            if _had_gone(seen.iloc[began:back], traffic, seen.iloc[back]):
                began = back
        since = seen.iloc[began].to_pydatetime()
        if now - seen.iloc[-1] >= GONE_AFTER and _had_gone(seen.iloc[began:], traffic, now):
            return GONE, since
        return RETURNED if began else NEW if now - since <= DAY else ONGOING, since


def grouped(found: Findings) -> list[Problem]:
    """Every cause, in no order. One may have no finding that stands in the window."""
    by_trace: dict[str, list[Finding]] = {}
    for finding in sorted(found.findings, key=_worst_first):
        by_trace.setdefault(finding.trace_id, []).append(finding)
    judged, problems = opinions(found.findings, found.labels), dict[str, Problem]()
    for findings in filter(None, map(by_trace.get, reversed(found.traces.index.tolist()))):
        for finding, cause in zip(findings, causes(findings), strict=True):
            problem = problems.get(cause.id) or problems.setdefault(cause.id, Problem(cause, found))
            problem.every_finding.append(finding)
            if opinion := judged.get(finding):
                problem.marks[opinion] += 1
                problem.wrong.update([finding] * (opinion == WRONG))
    return list(problems.values())


def ranked(problems: Sequence[Problem]) -> list[Problem]:
    """Those in the window: by severity, by users (or else sessions, or else traces), and then the latest first."""

    def order(one: Problem) -> tuple[int, int, float, str]:
        last = one.times.iloc[-1] if len(one.times) else datetime.fromtimestamp(0, UTC)
        reach = distinct(one.traces.user) or distinct(one.traces.session) or len(one.traces)
        return RANKS[one.severity], -reach, -last.timestamp(), one.id

    return sorted((one for one in problems if one.findings), key=order)


def explain(problems: Sequence[Problem], found: Findings) -> None:
    """Find what sets each one's traces apart from the others of its time, and from those of the week before."""
    if found.traits is None:
        return
    # In an order that has nothing to do with time or content. Samples then overlap, so fewer traces are read.
    starts = found.traces.start.iloc[pd.util.hash_array(found.traces.index.to_numpy(dtype=object)).argsort()]
    compared, groups = [one for one in problems if len(one.history) >= _FEWEST_COMPARED], []
    for problem in compared:
        is_hit, (began, ended) = starts.index.isin(problem.history.index), _latest_rise(problem)
        during = starts.between(began, ended) if began else starts.isna()
        before = starts.between(began - _EARLIER, began, "left") if began else False
        groups += [starts.index[wanted] for wanted in (is_hit & during, ~is_hit & during, ~is_hit & before)]
    traits = found.traits([group[: found.sample_size].tolist() for group in groups])
    for problem in problems:
        problem.leads = []
    for at, problem in zip(range(0, len(groups), 3), compared, strict=True):
        read = traits[at : at + 3]
        # That its traces called its tool, and that the tool failed, is no news.
        known = {(name, problem.tool or "") for name in ("tool", "failed tool")}
        hits = [tuple(trait for trait in one if trait not in known) for one in read[0]]
        is_sample = sum(map(len, read)) < sum(map(len, groups[at : at + 3]))
        problem.leads = leads(hits, *read[1:], is_sample=is_sample) if len(hits) >= _FEWEST_COMPARED else []


def fix_of(rule: str, plan: Plan) -> str:
    return dict(plan.known[rule].paragraphs).get("Fix", "") if rule in plan.known else ""


def distinct(ids: pd.Series) -> int:
    """Of sessions or users."""
    return len(set(ids.tolist()) - {""})


def _had_gone(seen: pd.Series, traffic: pd.Series, until: datetime) -> bool:
    """Enough traces came between its last one and `until` to have shown it."""

    def between(start: datetime, end: datetime) -> int:
        return int(traffic.searchsorted(end, "right") - traffic.searchsorted(start, "right"))

    first, last = seen.iloc[0], seen.iloc[-1]
    before, since = between(first - _HALF_A_DAY, last), between(last, until)
    # A weekend's few traces may be of another kind, however common the problem was on working days.
    days = seen.iloc[:: math.ceil(len(seen) / _DAYS_SAMPLED)]
    usual_day = np.median([between(time - _HALF_A_DAY, time + _HALF_A_DAY) for time in days])
    # At a steady rate, this is the chance that all its traces would fall among the earlier ones.
    return bool(since >= _USUAL_DAYS * usual_day and (before / (before + since)) ** len(seen) < _BY_CHANCE)


def _latest_rise(problem: Problem) -> tuple[datetime | None, datetime | None]:
    """The time since it began or came back, or a later spike in it: what made it common matters most."""
    found, began = problem.found, problem.status[1]
    if began is None:
        return None, None
    hits, buckets, ended = found.counted(problem.times).astype(float), found.buckets, problem.times.iloc[-1]
    for spike in raised(hits, found.traffic.astype(float), buckets.step / DAY, _FALSE_SPIKES_A_DAY)[-1:]:
        if buckets.time(spike.first) > began:
            return buckets.time(spike.first), min(ended, buckets.time(spike.last + 1))
    return began, ended


def _worst_first(finding: Finding) -> tuple[int, bool, str, str]:
    return RANKS[finding.severity], not cause_of(finding).failed, finding.rule, finding.message
