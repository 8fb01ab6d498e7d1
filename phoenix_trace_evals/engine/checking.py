"""Running each rule over one batch of whole traces, and what it made of each trace."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import count

import numpy as np

from ..coding.paths import name_of
from ..coding.syntax import UNPARSED
from ..model.needs import UNREACHED, why_not_checked
from ..model.settings import by_name
from ..privacy import redact
from .config import Suppression
from .hits import Hit, Hits, NotChecked, Severity
from .plan import ConfiguredRule, Options
from .report import CLEAN_CODE, CRASHED, HIT_CODE, Finding, ResultGrid
from .rule import Rule, describe_crash
from .traces import Traces
from .verdict import CLEAN, HIT

_MOST_MESSAGES_A_SPAN = 5
# Enough to isolate a few traces among thousands, and to give up soon on a rule that is simply broken.
_MOST_SPLITS = 40


class Check:
    """What one rule made of a batch."""

    def __init__(self, configured: ConfiguredRule, traces: Traces) -> None:
        self.configured = configured
        self.hits = Hits()
        # A rule that waits for a setting checks only the traces whose tool or model has one.
        self.why_unset: str | None = None
        self.set_for: set[str] = set()
        self._traces = traces
        self._run()
        self.findings: list[Finding] = []
        self.suppressed: list[tuple[Finding, str]] = []
        for suppression, hits in self._hits_by_span():
            if suppression:
                self.suppressed.append((self._finding(hits), suppression.reason))
            else:
                self.findings.append(self._finding(hits))

    def _run(self) -> None:
        """The rule runs once for each set of options, and each hit is kept from the set that applies to it."""
        configured, traces = self.configured, self._traces
        try:
            self._keep(_isolating_crashes(configured.rule, traces, configured.options), None)
        except NotChecked as reason:
            self.why_unset = str(reason)
        ran: dict[str, Hits] = {}  # a baseline gives many tools equal options
        for scope, table in (("tool", configured.by_tool), ("model", configured.by_model)):
            for pattern, options in table.items():
                if (key := repr(options)) not in ran:
                    try:
                        ran[key] = _isolating_crashes(configured.rule, traces, configured.options | options)
                    except NotChecked:
                        continue
                self._keep(ran[key], options)
                if self.why_unset is not None:
                    self.set_for |= self._traces_with(scope, pattern)

    def _keep(self, hits: Hits, options: Options | None) -> None:
        self.hits.found += [hit for hit in hits.found if self._options_for(hit) is options]
        self.hits.undecided |= hits.undecided
        self.hits.crashed |= hits.crashed

    def _options_for(self, hit: Hit) -> Options | None:
        options = by_name(self.configured.by_tool, hit.tool) if hit.tool else None
        return by_name(self.configured.by_model, hit.model) if options is None and hit.model else options

    def _traces_with(self, scope: str, pattern: str) -> set[str]:
        """Which traces use a tool, or a model, whose name matches."""
        traces = self._traces
        if scope == "tool":
            rows = traces.tool_calls
        else:
            rows = traces.runs if self.configured.rule.whole_trace else traces.llm_calls
        matching = [name for name in rows[scope].unique() if fnmatchcase(name, pattern) or name == pattern]
        return set(rows.trace_id[rows[scope].isin(matching)])

    def _hits_by_span(self) -> Iterator[tuple[Suppression | None, list[Hit]]]:
        """Phoenix keeps one row for each span and rule, so a span's hits make one finding."""
        groups: dict[tuple[Suppression | None, str, str], list[Hit]] = {}
        for hit in self.hits.found:
            if hit.trace_id not in self.hits.crashed:
                about = hit.tool, hit.model, hit.trace_id, hit.message
                suppression = next((one for one in self.configured.suppressions if one.matches(*about)), None)
                groups.setdefault((suppression, hit.trace_id, hit.span_id), []).append(hit)
        return ((suppression, hits) for (suppression, _, _), hits in groups.items())

    def _finding(self, hits: list[Hit]) -> Finding:
        configured, first = self.configured, hits[0]
        # A rule may quote a field's name and its value apart, and only together do they show what the value is.
        messages = list(dict.fromkeys(redact(hit.message) for hit in hits))
        more = len(messages) - _MOST_MESSAGES_A_SPAN
        message = "; ".join(messages[:_MOST_MESSAGES_A_SPAN]) + (f"; and {more} more" if more > 0 else "")
        worst = min((hit.severity or configured.severity for hit in hits), key=lambda level: level.rank)
        return Finding(
            rule=configured.name,
            severity=(configured.severity_set or worst).value,
            trace_id=first.trace_id,
            span_id=first.span_id,
            message=message,
            tool=sys.intern(redact(first.tool)),
            record_only=configured.record_only,
            path=self._path_named(first, message) if first.tool else "",
        )

    def _path_named(self, hit: Hit, message: str) -> str:
        """Of the files that the hit's span changed, the one that the message names."""
        traces = self._traces
        work = traces.work_of(traces[hit.trace_id])
        paths = [edit.path for edit in work.edits if edit.span_id == hit.span_id] if work else []
        return next((redact(path) for path in paths if name_of(path) in message), "")


def result_grid(traces: Traces, checks: Sequence[Check]) -> ResultGrid:
    """Each step overrules those before it."""
    labels: defaultdict[str, int] = defaultdict(count(CLEAN_CODE + 1).__next__, {HIT: HIT_CODE, CLEAN: CLEAN_CODE})
    needs = [int(check.configured.rule.needs) for check in checks]
    # Traces lack the same few things, so each way of lacking them is worked out once.
    kinds: defaultdict[tuple[int, int, int, str], int] = defaultdict(count().__next__)
    kind_of = [kinds[trace.absent, trace.lost, trace.unseen, trace.gap] for trace in traces]
    by_kind = [labels[_unless_lacking(need, *kind)] for kind in kinds for need in needs]
    codes = np.array(by_kind, dtype=np.uint32).reshape(len(kinds), len(checks))[kind_of]
    lost = np.array([lost | unseen for _, lost, unseen, _ in kinds], dtype=int)
    has_lost = (lost[:, None] & np.array(needs, dtype=int) != 0)[kind_of]

    places = {trace.trace_id: place for place, trace in enumerate(traces)}
    for check, column, is_lost in zip(checks, codes.T, has_lost.T, strict=True):
        if undecided := check.hits.undecided:
            column[[places[trace_id] for trace_id in undecided]] = [labels[reason] for reason in undecided.values()]
        if check.why_unset is not None:
            is_unset = np.ones(len(places), dtype=bool)
            is_unset[[places[trace_id] for trace_id in check.set_for]] = False
            column[is_unset], is_lost[is_unset] = labels[check.why_unset], False
        for trace_id in check.hits.crashed:
            column[places[trace_id]] = labels[CRASHED]
        for finding in check.findings:
            column[places[finding.trace_id]] = HIT_CODE

    is_unread = np.array([label in (CRASHED, UNREACHED, *UNPARSED) for label in labels])[codes]
    blocks = [one.configured.severity is Severity.ERROR and not one.configured.record_only for one in checks]
    blind = ((has_lost & (codes != HIT_CODE)) | is_unread) & np.array(blocks, dtype=bool)
    return ResultGrid(codes.astype(np.min_scalar_type(len(labels))), list(labels), blind)


def _unless_lacking(needs: int, absent: int, lost: int, unseen: int, gap: str) -> str:
    if unseen & needs:
        return gap
    return why_not_checked(absent & needs, lost & needs) if (absent | lost) & needs else CLEAN


def _isolating_crashes(rule: Rule, traces: Traces, options: Options) -> Hits:
    """One odd trace must not cost the others their result, so a batch on which the rule raises is halved."""
    result = Hits()
    waiting, splits = [traces], 0
    while waiting:
        part = waiting.pop()
        try:
            found = rule(part, **options)
            _refuse_strays(found, part)
        except NotChecked:
            raise
        except Exception as error:
            found = Hits()
            if len(part) > 1 and (splits := splits + 1) <= _MOST_SPLITS:
                waiting += part.halves()
            else:
                found.crashed = dict.fromkeys((trace.trace_id for trace in part), describe_crash(error, rule.function))
        result += found
    return result


def _refuse_strays(found: Hits, traces: Traces) -> None:
    trace_ids = {*(hit.trace_id for hit in found.found), *found.undecided}
    if not (all(map(traces.__contains__, trace_ids)) and all(hit.span_id for hit in found.found)):
        raise ValueError("a hit's row needs the trace_id and span_id columns of its table")
