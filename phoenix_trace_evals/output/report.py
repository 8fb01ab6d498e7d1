"""A report of findings, as `check`, `annotate` and a notebook show it, and as JSON."""

from collections import Counter
from collections.abc import Container, Iterator, Mapping
from itertools import compress
from typing import Any

import msgspec

from ..engine.gate import Gate
from ..engine.report import Finding, RuleResults
from ..engine.story import Story
from ..engine.verdict import UNCHECKED, VERDICTS
from ..names_in_text import first_few
from ..privacy import quote
from ..values import printable
from .as_terminal import terminal_lines
from .document import Block, Document, Link, ListItem, Styled, Table, Text, Tone, bold, dim, joined, level, tone_of
from .text import dumps, percent, phoenix_link, place_of, plural, records, table_lines

_TRACES_IN_A_CELL = 20
_DEEPEST = 30
_ROWS_AT_A_TIME = 5000
_MOST_REASONS = _MOST_RULES = 8


def report_lines(
    report: RuleResults,
    phoenix_url: str | None = None,
    most_traces: int | None = None,
    gate: Gate | None = None,
    *,
    colour: bool = True,
) -> Iterator[str]:
    """As a compiler would print it: by trace, worst first, with one closing line of totals."""
    blocks = _blocks(report, phoenix_url, most_traces, gate, "--format json")
    return terminal_lines(Document(totals(report), blocks), colour=colour)


def report_html(report: RuleResults) -> str:
    """For a notebook."""
    from .as_html import notebook_cell

    blocks = _blocks(report, None, _TRACES_IN_A_CELL, None, "report.findings")
    return notebook_cell(Document(totals(report), blocks, notes=report.notes, errors=report.troubles))


def totals(report: RuleResults) -> str:
    verdicts = Counter(report.traces.verdict.tolist())
    parts = [f"{verdicts[name]:,} {name}" for name in VERDICTS if verdicts[name]]
    suppressed = f", {len(report.suppressed):,} suppressed" if len(report.suppressed) else ""
    traces = plural(len(report.traces), "trace") + (f": {', '.join(parts)}" if parts else "")
    return f"{traces}; {plural(len(report.ordered_findings), 'finding')}{suppressed}"


def _blocks(
    report: RuleResults, phoenix_url: str | None, most: int | None, gate: Gate | None, whole_list: str
) -> Iterator[Block]:
    traces, found = report.traces, report.findings_by_trace
    is_single = len(traces) == 1
    # pandas goes through a column of Arrow text slowly, a cell at a time.
    rows = traces[["trace_id", "verdict", "name", "source", "line"]].astype(object).itertuples()
    shown = [trace for trace in rows if is_single or trace.trace_id in found]
    for trace in sorted(shown, key=lambda trace: VERDICTS.index(trace.verdict))[:most]:
        findings = found.get(trace.trace_id, [])
        blocks = list(_findings(trace, findings, phoenix_url, () if gate is None else gate.accepted))
        if is_single and (story := report.story(trace.trace_id)):
            blocks += _story(story, findings)
        name = place_of(trace) or quote(trace.name, 60)
        yield ListItem((level(trace.verdict), " ", bold(name), " ", dim(f"trace {trace.trace_id}")), blocks)
    if most and len(shown) > most:
        yield f"… and {plural(len(shown) - most, 'more trace')} with findings; {whole_list} lists them all"
    if not is_single:
        yield from _rates(report)
    yield from _understood(report)
    yield from _not_checked(report)
    if gate is not None and (gate.limits or gate.policy.accepted.entries):
        yield from _gate(gate)


def _findings(
    trace: Any, findings: list[Finding], phoenix_url: str | None, accepted: Container[Finding]
) -> Iterator[Block]:
    for finding in findings:
        waiver = "accepted" if finding in accepted else "record-only" if finding.record_only else ""
        yield dim(waiver) if waiver else level(finding.severity), " ", bold(finding.rule), f": {finding.message}"
    if phoenix_url:
        at_finding = findings and phoenix_link(phoenix_url, "spans", findings[0].span_id)
        yield Link(at_finding or phoenix_link(phoenix_url, "traces", trace.trace_id), "Open in Phoenix")


def _story(story: Story, findings: list[Finding]) -> Iterator[Block]:
    rules_at: dict[str, list[Text]] = {}
    for finding in findings:
        rules_at.setdefault(finding.span_id, []).append(Styled(finding.rule, tone_of(finding.severity)))
    yield ""
    for branch in story.tree(rules_at):
        rules = rules_at.get(branch.node.span_id)
        yield f"{'  ' * min(branch.depth, _DEEPEST)}{branch}", ("  ← ", joined(", ", rules)) if rules else ""
    if facts := story.facts():
        yield ""
    for heading, text in facts:
        yield bold(f"{heading}:"), f" {text}"


def _rates(report: RuleResults) -> Iterator[Block]:
    fired = report.rules[report.rules.hits > 0].sort_values(["hits", "rule"], ascending=[False, True])
    rows = [
        [rule.rule, percent(rule.rate), f"{rule.hits:,} of {plural(rule.checked, 'trace')} checked"]
        for rule in fired.itertuples()
    ]
    if rows:
        yield Table(["", "", ""], rows)


def _understood(report: RuleResults) -> Iterator[Block]:
    """The conventions that were seen, and for each reason that left traces unchecked, what to change."""
    traces = report.traces
    seen = Counter(name for names in traces.conventions.tolist() for name in names.split(", ") if name)
    told = [name + (f" in {count:,}" if count < len(traces) else "") for name, count in seen.most_common()]
    if len(traces):
        yield dim(f"read as: {', '.join(told) or 'no known convention'}")
    for reason, count in Counter(filter(None, traces.reason.tolist())).most_common(_MOST_REASONS):
        yield bold(f"{plural(count, 'trace')} unchecked:" if len(traces) > 1 else "unchecked:"), f" {reason}"


def _not_checked(report: RuleResults) -> Iterator[Block]:
    """Each rule once, under its most common reason. The rules that only wait for a setting share one line."""
    unset = [name for name in report.rules.rule if name in report.unset]
    is_judged = (report.traces.verdict != UNCHECKED).to_numpy()  # the others have been listed with their reasons
    by_reason: dict[str, list[str]] = {}
    for name, outcomes, is_checked in zip(report.rules.rule, report.outcomes.T, report.is_checked.T, strict=True):
        if name not in unset and (reasons := Counter(outcomes[is_judged & ~is_checked].tolist())):
            count = f" in {reasons.total():,}" if reasons.total() < len(report.traces) else ""
            by_reason.setdefault(reasons.most_common(1)[0][0], []).append(name + count)
    for reason, rules in by_reason.items():
        yield dim(f"not checked: {first_few(rules, _MOST_RULES)} ({reason})")
    if unset:
        yield dim(f"not checked until configured: {', '.join(unset)}")


def _gate(gate: Gate) -> Iterator[Block]:
    yield from (f"gate: {limit}" for limit in gate.limits if limit.passed)
    if gate.accepted:
        yield f"gate: {plural(len(gate.accepted), 'finding')} accepted"
    for entry in gate.unused:
        where = ", ".join(str(part) for part in (entry.task, entry.path or entry.tool) if part)
        yield dim(f"gate: accepted, but not found this time: {entry.rule} ({where})")
    yield from ((bold("gate fails:", Tone.BAD), f" {reason}") for reason in gate.failures)


def report_json(report: RuleResults, extra: Mapping[str, Any] | None = None, gate: Gate | None = None) -> str:
    return "\n".join(json_lines(report, extra, gate))


def json_lines(report: RuleResults, extra: Mapping[str, Any] | None = None, gate: Gate | None = None) -> Iterator[str]:
    """Each trace and each finding is a line, which is made when it is asked for."""
    rest = {
        "rules": [rule | {"reasons": report.reasons[rule["rule"]]} for rule in records(report.rules)],
        "suppressed": records(report.suppressed),
        "errors": list(map(printable, report.troubles)),
        "notes": list(map(printable, report.notes)),
        **({} if gate is None else {"gate": gate.document()}),
        **(extra or {}),
    }
    yield "{"
    yield from table_lines("traces", _traces(report))
    yield from table_lines("findings", map(msgspec.structs.asdict, report.ordered_findings))
    yield dumps(rest).removeprefix("{\n")


def _traces(report: RuleResults) -> Iterator[dict[str, Any]]:
    names = report.rules.rule.tolist()
    for start in range(0, len(report.traces), _ROWS_AT_A_TIME):
        rows = slice(start, start + _ROWS_AT_A_TIME)
        traces = records(report.traces.iloc[rows], whole_numbers=("tokens", "line"))
        for trace, skipped in zip(traces, (~report.is_checked[rows]).tolist(), strict=True):
            yield trace | {"not_checked": list(compress(names, skipped))}
