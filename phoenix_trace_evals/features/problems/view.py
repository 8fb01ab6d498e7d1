"""The result of `problems`, and how it reads."""

import math
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any

import pandas as pd

from ...errors import crashes
from ...output import document as doc
from ...output.document import Block, ListItem, Medium, Section, Styled, Text, Tone, bold, code, dim, joined
from ...output.result import Result
from ...output.text import plural, where_is
from ...privacy import quote
from ...server.review_labels import OPINIONS, RIGHT, WRONG
from ..trends.counts import EXAMPLES, step_text
from ..trends.view import lead_blocks, when
from .problem import GONE, NEW, RETURNED, STATUSES, Problem, distinct, ranked
from .sources import Traffic

TOP, _CARDS, _ROWS, _MOST_CARDS = 5, 10, 20, 200
_LEADS_IN_A_LIST, _LISTED_IN_FULL = 2, 10
_LONGEST_TITLE = 400
_TONES = {NEW: Tone.BAD, RETURNED: Tone.BAD, GONE: Tone.GOOD}
_COLUMNS = (
    "id title rules severity tool fix traces sessions users first_seen last_seen examples status record_only course "
    "leads marks"
)


class Problems(Result):
    """`problems` has a row for each, worst first, and `missed` the traces that were bad and passed.

    `mostly_wrong` has the ids of those that people's marks suggest muting. `docs/problems.md` lists the columns.
    """

    def __init__(self, traffic: Traffic, every_problem: list[Problem], *, in_full: bool = False) -> None:
        self.notes = list(traffic.notes)
        self.errors = traffic.errors
        self.traces = int(traffic.traces.in_window.sum())
        self.ranked = ranked(every_problem)
        self.reasons_missed: dict[str, str] = {}  # by trace id
        self._traffic = traffic
        self._in_full = in_full
        self._doubted = [problem for problem in every_problem if problem.is_mostly_wrong]
        self.mostly_wrong = [problem.id for problem in self._doubted]

    @cached_property
    def problems(self) -> pd.DataFrame:  # type: ignore[override]
        return pd.DataFrame(map(self._row, self.ranked), columns=_COLUMNS.split())

    @cached_property
    def missed(self) -> pd.DataFrame:
        """trace_id, start, reason, where. The newest first."""
        traces = self._traffic.traces
        starts = traces.start[traces.index.isin(list(self.reasons_missed))].iloc[::-1]
        rows = [
            (key, start, self.reasons_missed[key], where_is(key, traces.source[key], self._traffic.phoenix_url))
            for key, start in starts.items()
        ]
        return pd.DataFrame(rows, columns=["trace_id", "start", "reason", "where"])

    @property
    def troubles(self) -> list[str]:
        return [*self._traffic.problems, *crashes(self.errors)]

    def json_fields(self) -> dict[str, Any]:
        return {
            "source": quote(self._traffic.title, 300),
            "traces": self.traces,
            "findings": sum(len(one.findings) for one in self.ranked),
            "problems": list(map(self._row, self.ranked)),
            "mostly_wrong": self.mostly_wrong,
            "missed": self.missed,
        }

    def document(self, medium: Medium) -> doc.Document:
        starts = self._traffic.traces.start[self._traffic.traces.in_window].dropna()
        now = self._traffic.now
        period = f" from {self._when(starts.iloc[0])} to {self._when(now)} {now:%Z}" if now and len(starts) else ""
        source = bold(quote(self._traffic.title, 300)), f": {plural(self.traces, 'evaluated trace')}{period}"
        return doc.Document(self._headline(), self._blocks(medium), [source])

    def _headline(self) -> str:
        if not self.traces:
            return "No evaluated traces" + (": run trace-evals annotate first" if self._traffic.phoenix_url else "")
        counts = Counter(problem.status.name for problem in self.ranked)
        parts = ", ".join(f"{counts[status]:,} {status}" for status in STATUSES if counts[status])
        return f"{plural(len(self.ranked), 'problem')}: {parts}" if parts else "No problems"

    def summary(self, project: str) -> doc.Document:
        """The top few, for a terminal."""
        blocks: list[Block] = [self._entry(one, Medium.TERMINAL) for one in self.ranked[:TOP]]
        return doc.Document(f"{self._headline()}. In full: {command_for(project)}" if blocks else "", blocks)

    def _blocks(self, medium: Medium) -> Iterator[Block]:
        listed = self.ranked[: _MOST_CARDS if medium.is_html else TOP + _ROWS]
        if medium.is_html:
            yield from [_table(listed[:TOP])] if len(listed) > 1 else []  # a card takes much of the first screen
            yield from doc.at_most(_CARDS, [self._entry(one, medium) for one in listed], "problem")
        else:
            yield from (self._entry(one, medium) for one in listed[:TOP])
            yield from [_table(listed[TOP:])] if listed[TOP:] else []
        if more := len(self.ranked) - len(listed):
            yield doc.More(more, "problem")
        if self._doubted:
            yield Section("Mostly marked wrong", list(map(mute_advice, self._doubted)))
        title = f"What the rules missed: {plural(len(self.reasons_missed), 'trace')} marked bad, and passed"
        columns: dict[str, doc.Cell] = {"": lambda row: row.reason, "trace": lambda row: self._example(row.trace_id)}
        yield from doc.titled_table(title, self.missed, columns, most=_MOST_CARDS if medium.is_html else TOP)

    def _entry(self, problem: Problem, medium: Medium) -> ListItem:
        title = _badges(problem), " ", bold(quote(problem.title, _LONGEST_TITLE))
        rules = dim(_rules_of(problem) + (" (record-only)" if problem.record_only else ""))
        # The title has the error already.
        leads = [one for one in problem.leads or () if not (one.attribute == "error" and problem.cause.error)]
        is_brief = not (self._in_full or medium.is_html)
        links = [self._example(key) for key in self._examples(problem)]
        course: list[Block] = [self._chart(problem)] if len(problem.times) else []
        facts = joined(", ", [reach(problem.traces), self._period(problem)])
        details = lead_blocks(leads[:_LEADS_IN_A_LIST] if is_brief else leads, medium)
        if problem.fix:
            details.append((dim("Fix: "), problem.fix))
        if medium.is_html:
            examples = [(dim("Examples: "), joined(", ", links))] if self._traffic.phoenix_url else links
            about = ListItem(facts, [rules, *details, *examples])
            return ListItem(title, [doc.Columns([about, *course]), *self._findings(problem)])
        lines = [joined(" ", [facts, *course, rules]), *details]  # type: ignore[list-item]
        return ListItem(title, [*lines, *(links[:1] if is_brief else self._findings(problem))])

    def _findings(self, problem: Problem) -> Iterator[Block]:
        if not self._in_full:
            return
        if marks := ", ".join(f"{problem.marks[name]:,} {name}" for name in OPINIONS if problem.marks[name]):
            yield dim("Marked: "), marks
        for key in self._examples(problem):
            findings = (finding for finding in problem.findings if finding.trace_id == key)
            lines = [(dim(f"{finding.rule} "), quote(finding.message, _LONGEST_TITLE)) for finding in findings]
            start = problem.traces.start[key]
            yield ListItem(joined(" ", ["" if pd.isna(start) else self._when(start), self._example(key)]), lines)
        if (more := len(problem.traces) - _LISTED_IN_FULL) > 0:
            yield f"… and {plural(more, 'older trace')}"

    def _row(self, problem: Problem) -> dict[str, Any]:
        times = problem.times
        course = [{"time": at.isoformat(), "traces": hits, "evaluated": total} for at, hits, total in _course(problem)]
        return {
            "id": problem.id,
            "title": quote(problem.title, 2000),
            "rules": problem.rules,
            "severity": problem.severity,
            "tool": problem.tool,
            "fix": problem.fix,
            "traces": len(problem.traces),
            "sessions": distinct(problem.traces.session),
            "users": distinct(problem.traces.user),
            "first_seen": times.iloc[0].isoformat() if len(times) else None,
            "last_seen": times.iloc[-1].isoformat() if len(times) else None,
            "examples": self._examples(problem),
            "status": problem.status.name,
            "record_only": problem.record_only,
            "course": course,
            "leads": problem.leads,
            "marks": {name: problem.marks[name] for name in OPINIONS},
        }

    def _examples(self, problem: Problem) -> list[str]:
        return list(problem.traces.index[: _LISTED_IN_FULL if self._in_full else EXAMPLES])

    def _period(self, problem: Problem) -> str:
        if problem.times.empty:
            return ""
        first, last = self._when(problem.times.iloc[0]), self._when(problem.times.iloc[-1])
        status, began = problem.status
        back = f", back since {self._when(began)}" if began and status == RETURNED else ""
        return (f"at {first}" if first == last else f"from {first} to {last}") + back

    def _chart(self, problem: Problem) -> doc.Chart:
        points = [
            doc.Point(hits if total else math.nan, label=when(at), hint=f"{when(at)}: {hits:,} of {total:,} traces")
            for at, hits, total in _course(problem)
        ]
        return doc.Chart(f"Its traces, every {step_text(self._traffic.buckets.step)}", points, is_rate=False)

    def _when(self, time: datetime) -> str:
        return f"{time.astimezone(self._traffic.buckets.start.tzinfo):%Y-%m-%d %H:%M}"

    def _example(self, trace_id: str) -> Text:
        return doc.trace_link(trace_id, self._traffic.traces.source[trace_id], self._traffic.phoenix_url)


def command_for(project: str) -> str:
    return shlex.join(["trace-evals", "problems", "--project", project])


def mute_advice(problem: Problem) -> str:
    counts = f"{problem.marks[WRONG]:,} of {problem.marks[WRONG] + problem.marks[RIGHT]:,}"
    command = f'trace-evals problems {problem.id} --mute --reason "…" --project {shlex.quote(problem.traffic.project)}'
    return f"{quote(problem.title)}: {counts} marks say wrong. To mute it: {command}"


def reach(traces: pd.DataFrame) -> str:
    counts = {"trace": len(traces), "session": distinct(traces.session), "user": distinct(traces.user)}
    return ", ".join(plural(count, noun) for noun, count in counts.items() if count)


def _course(problem: Problem) -> Iterator[tuple[datetime, int, int]]:
    """For each bucket: its time, how many traces had the problem, and how many were evaluated."""
    if len(problem.times):
        buckets = problem.traffic.buckets
        hits = buckets.count(problem.times)
        yield from zip(buckets.times, map(int, hits), map(int, problem.traffic.per_bucket), strict=True)


def _rules_of(problem: Problem) -> str:
    """A failure may be told honestly in most traces, and claimed as a success in the one that gives the title."""
    traces = Counter(rule for rule, _ in {(one.rule, one.trace_id) for one in problem.findings})
    return ", ".join(rule + f" in {traces[rule]:,}" * (traces[rule] < len(problem.traces)) for rule in problem.rules)


def _badges(problem: Problem) -> Text:
    severity = Styled(problem.severity, doc.tone_of(problem.severity), bold=True, badge=True)
    status = Styled(problem.status.name, _TONES.get(problem.status.name, Tone.DIM), bold=True, badge=True)
    return joined(" ", [severity, status, code(problem.id, Tone.DIM)])


def _table(problems: Sequence[Problem]) -> Block:
    columns: dict[str, doc.Cell] = {
        "problem": lambda one: (_badges(one), " ", quote(one.title, 80)),
        "traces": lambda one: f"{len(one.traces):,}",
        "users": lambda one: f"{users:,}" if (users := distinct(one.traces.user)) else "",
    }
    return doc.table_of(problems, columns)
