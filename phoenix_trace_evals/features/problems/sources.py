"""Evaluated traces and their findings: by running the rules here, or as `annotate` stored them."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial
from itertools import chain, takewhile

import msgspec
import numpy as np
import pandas as pd

from ...conventions.spans import COMMON, conventions
from ...engine.plan import Plan
from ...engine.report import Finding, RuleResults
from ...engine.runner import Tally
from ...engine.verdict import PASS, VERDICT
from ...errors import Caveats
from ...server.annotations import CLOCK_SKEW, Annotations, stored_row
from ...server.connection import Project
from ...server.feedback import annotated_roots, marked_bad
from ...server.review_labels import Label, finding_in, labels_on, reviewed_spans
from ...server.schema import FINDING, Annotation, Results, finding_identifier
from ...server.source import PhoenixSource
from ...spans import names
from ...spans.fields import Fields
from ...spans.frame import SpanFrame
from ...spans.sessions import trace_values
from ...spans.source import Source
from ..trends.api import title_of, trace_rows
from ..trends.counts import DAY, HOUR, Buckets, Floats, floor, in_zone
from ..trends.stored import stored_traits
from ..trends.traits import Groups, Traits, traits_of
from .causes import cause_of

# A problem's status needs its past, however short the window.
HISTORY = timedelta(days=30)

_SAMPLE_FROM_PHOENIX, _SAMPLE = 24, 200
_MOST_BUCKETS = 48
_PAGE = 10_000
_FAILED = "its outcome is a failure"


@dataclass(kw_only=True, repr=False, eq=False)
class Traffic(Caveats):
    title: str
    plan: Plan
    traces: pd.DataFrame  # by trace id, oldest first: start (NaT if undated), session, user, source, in_window
    findings: list[Finding]
    now: datetime | None  # in the machine's time zone
    traits: Callable[[Iterable[Groups]], Mapping[str, Traits]] | None = None  # as `TraceSampler.traits`
    missed: Callable[[], dict[str, str]] = dict  # the traces that passed, each with what says that it was bad
    sample_size: int = _SAMPLE  # of each group
    labels: list[Label] = field(default_factory=list)
    phoenix_url: str | None = None
    project: str = ""

    @cached_property
    def starts(self) -> pd.Series:
        """Of the traces that record one."""
        return self.traces.start.dropna()

    @cached_property
    def buckets(self) -> Buckets:
        assert self.now
        first = self.starts.iloc[0].astimezone(self.now.tzinfo)
        length = self.now - first
        step = HOUR if length <= _MOST_BUCKETS * HOUR else DAY * math.ceil(length / (_MOST_BUCKETS * DAY))
        return Buckets(floor(first, step), first, floor(self.now, step) + step, step)

    @cached_property
    def per_bucket(self) -> Floats:
        return self.buckets.count(self.starts)


def evaluated(tally: Tally) -> Traffic:
    """Run the rules, and keep each trace's traits."""
    traits: dict[str, Traits] = {}
    missed: dict[str, str] = {}

    def reports() -> Iterator[RuleResults]:
        for traces, report in tally:
            traits.update(traits_of(traces))
            passed = report.traces.trace_id[report.traces.verdict == PASS].tolist()
            missed.update((key, _FAILED) for key in passed if traces.attempt(traces[key]).passed is False)
            yield report

    traffic = of_reports(tally.plan, reports(), tally.source)
    traffic.add_caveats(tally)
    return replace(traffic, traits=lambda compared: traits, missed=lambda: missed)


def of_reports(plan: Plan, reports: Iterable[RuleResults], source: Source) -> Traffic:
    tables, findings = [], []
    for report in chain([RuleResults.joined(plan, [])], reports):
        tables.append(trace_rows(report))
        findings += report.ordered_findings
    traces = pd.concat(tables).sort_values(["start", "trace_id"], na_position="first").assign(in_window=True)
    traces.index = pd.Index(traces.pop("trace_id"), dtype=object)  # which is far quicker to look ids up in
    now = in_zone(traces.start.max(), None) if traces.start.notna().any() else None
    return Traffic(
        title=title_of(source), plan=plan, traces=traces, findings=findings, now=now, phoenix_url=source.phoenix_url
    )


def stored(source: PhoenixSource, plan: Plan, history: timedelta = HISTORY) -> Traffic:
    """What Phoenix has, less the findings that the config has since dropped or suppressed. No rule runs."""
    project, window = source.project, source.window
    since = min(window.since, window.until - history)
    with ThreadPoolExecutor() as pool:  # the database does much of the work outside Phoenix's interpreter
        rows = pool.submit(_finding_rows, project, plan, since)
        roots = pool.submit(annotated_roots, project, VERDICT, since, window.until)
        has_finding = f"annotations[{FINDING!r}]"
        flagged = source.query.select([names.TRACE_ID, names.START], has_finding, start=since, end=window.until)
        people, tools = _people_and_tools(source, flagged[names.TRACE_ID].unique().tolist())
    starts = pd.concat([roots.result(), flagged]).groupby(names.TRACE_ID)[names.START].min()
    if window.where:
        starts = starts[starts.index.isin(PhoenixSource(project, replace(window, since=since)).trace_ids())]
    starts.index = starts.index.astype(object)  # which is far quicker to look ids up in
    traces = pd.DataFrame({"start": starts, "source": "", "in_window": starts >= window.since}).rename_axis("trace_id")
    for name, values in people.items():
        traces[name] = pd.Series(values, dtype=object).reindex(traces.index, fill_value="")
    flagged = flagged[flagged[names.TRACE_ID].astype(object).isin(traces.index)]
    trace_of = dict(zip(flagged[names.SPAN_ID].tolist(), flagged[names.TRACE_ID].tolist(), strict=True))
    findings = [finding_in(row, trace_of[row.target_id]) for row in rows.result() if row.target_id in trace_of]
    reviewed = pd.Series(reviewed_spans(project), dtype=object)
    return Traffic(
        title=f"{project.name} where {window.where}" if window.where else project.name,
        plan=plan,
        traces=traces.sort_values(["start", "trace_id"]),
        findings=_as_configured(findings, tools, plan),
        now=in_zone(max([min(window.until, datetime.now(UTC)), *starts.nlargest(1)]), None),
        traits=partial(stored_traits, source, plan.config),
        missed=partial(_missed, source, plan.config.tasks.annotation, traces.index[traces.in_window]),
        sample_size=_SAMPLE_FROM_PHOENIX,
        labels=labels_on(project, reviewed.index[reviewed.isin(traces.index)]),
        phoenix_url=project.phoenix.url,
        project=project.name,
    )


def _finding_rows(project: Project, plan: Plan, since: datetime) -> list[Annotation]:
    """The stored findings of our rules, and of those that only the scheduled job has installed."""
    annotations = Annotations(project)
    latest = Results.stored_in(next(annotations.newest_first(VERDICT, page=1), None))
    identifiers = sorted(map(finding_identifier, latest.rules | plan.known.keys()))
    listed = project.phoenix.pages(
        project.path("span_annotations"), identifier=identifiers, include_annotation_names=FINDING, limit=_PAGE
    )
    recent = takewhile(lambda raw: datetime.fromisoformat(raw["created_at"]) >= since - CLOCK_SKEW, listed)
    return [stored_row("span", raw)[0] for raw in recent]


def _people_and_tools(source: PhoenixSource, trace_ids: list[str]) -> tuple[dict[str, dict[str, str]], dict[str, str]]:
    """Each trace's session and user, and each tool span's tool."""
    people: dict[str, dict[str, str]] = {"session": {}, "user": {}}
    tools: dict[str, str] = {}

    def read() -> Iterator[pd.DataFrame]:
        """Each attribute slows the query, so the rarer conventions' are only for traces that the common ones leave."""
        for tried in (COMMON, conventions()):
            keys = {key for convention in tried for name in (*people, "tool") for key in convention.sources(name)}
            columns = [names.PREFIX + key for key in sorted(key for key in keys if isinstance(key, str) and "." in key)]
            left = [key for key in trace_ids if not any(key in values for values in people.values())]
            yield from source.query.of_traces([names.START, names.NAME, names.KIND, *columns], left)

    for spans in read():
        spans = spans.sort_values(names.START, ignore_index=True)
        numbers, ids = pd.factorize(spans[names.TRACE_ID].to_numpy(dtype=object))
        fields = Fields(SpanFrame(spans))
        rows = np.arange(len(spans))
        for name, values in people.items():
            values |= {ids[number]: value for number, value in trace_values(fields[name], rows, numbers).items()}
        calls = spans[spans[names.KIND] == "TOOL"]
        named = zip(fields["tool"].texts(calls.index.to_numpy()), calls[names.NAME].tolist(), strict=True)
        tools.update(zip(calls[names.SPAN_ID].tolist(), (tool or name for tool, name in named), strict=True))
    return people, tools


def _as_configured(findings: list[Finding], tools: dict[str, str], plan: Plan) -> list[Finding]:
    """The findings that the plan would give today, each with its tool, which Phoenix does not store."""
    running = {rule.name: rule for rule in plan.rules}
    kept = []
    for finding in findings:
        of_span = tools.get(finding.span_id, "")
        tool = cause_of(finding).tool or (of_span if of_span in finding.message else "")
        if rule := running.get(finding.rule):
            if not any(one.matches(tool, "", finding.trace_id, finding.message) for one in rule.suppressions):
                kept.append(msgspec.structs.replace(finding, tool=tool, record_only=rule.record_only))
        elif not plan.narrowed and finding.rule not in plan.known:  # only the scheduled job has that rule
            kept.append(msgspec.structs.replace(finding, tool=tool, record_only=False))
    return kept


def _missed(source: PhoenixSource, outcome: str | None, trace_ids: pd.Index) -> dict[str, str]:
    bad = marked_bad(source.project, source.window, outcome)
    verdicts = Annotations(source.project).verdicts([key for key in bad if key in trace_ids])
    return {key: bad[key] for key, row in verdicts.items() if row.label == PASS}
