"""A gate in each of `check`'s formats: text, JSON, Markdown, JUnit XML and SARIF."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple
from urllib.parse import quote

import pandas as pd

from ...engine.config import repository_root
from ...engine.gate import AcceptedFinding, Gate
from ...engine.hits import RANKS
from ...engine.report import Finding
from ...engine.verdict import UNCHECKED
from ...output import document as doc
from ...output.as_markdown import markdown_lines
from ...output.console import Format
from ...output.document import Block, Document, Styled, Table, Text, code, joined
from ...output.report import json_lines, report_lines, totals
from ...output.text import dumps, percent, phoenix_link, place_of, places_of, plural, table_lines
from ...values import canonical, hex_digest, printable
from ...version import VERSION

if TYPE_CHECKING:
    from ..judge.api import Judged

# A comment on GitHub holds 65,536 characters, and code scanning refuses a run with more results.
_MOST_ROWS, _MOST_JUDGED = 40, 15
MOST_RESULTS = 25_000

_COUNTS = {"failures": "failure", "errors": "error", "skipped": "skipped"}
_LEVELS = {"error": "error", "warning": "warning", "info": "note"}
# SARIF reads square brackets in a message as a link.
_LINK_MARKS = re.compile(r"[\\\[\]]")


def lines_of(gate: Gate, kind: Format, phoenix_url: str | None = None, judged: "Judged | None" = None) -> Iterable[str]:
    if kind is Format.TEXT:
        return report_lines(gate.report, phoenix_url, gate=gate) if len(gate.report.traces) else ()
    if kind is Format.JSON:
        return json_lines(gate.report, {"judge": judged.for_json()} if judged else {}, gate)
    if kind is Format.MARKDOWN:
        headline = f"Agent traces: the gate {'passes' if gate else 'fails'}"
        return markdown_lines(Document(headline, _summary(gate, phoenix_url)))
    return {Format.JUNIT: _junit, Format.SARIF: _sarif}[kind](gate, phoenix_url)


def _summary(gate: Gate, phoenix_url: str | None) -> Iterator[Block]:
    """For a pull request, or a CI job's summary."""
    report = gate.report
    yield totals(report)
    reasons = [*gate.failures, *report.troubles]
    yield from map(doc.ListItem, reasons[:_MOST_ROWS])
    yield _more(len(reasons) - _MOST_ROWS, "problem")

    findings = sorted(
        report.ordered_findings, key=lambda one: (one not in gate.failing, one in gate.accepted, one.order)
    )
    places = places_of(report.traces, [finding.trace_id for finding in findings[:_MOST_ROWS]])
    rows = [_row(gate, finding, places[finding.trace_id], phoenix_url) for finding in findings[:_MOST_ROWS]]
    yield Table(["", "Rule", "Task", "Finding", "Where"], rows)
    yield _more(len(findings) - _MOST_ROWS, "finding")

    judged = list(gate.judged.items())
    yield Table(["Task", "The judge", "Trace"], [[gate.tasks[key], why, key] for key, why in judged[:_MOST_JUDGED]])
    yield _more(len(judged) - _MOST_JUDGED, "judged trace")

    yield _rates(gate)
    if unchecked := report.rules.rule[report.rules.checked == 0].tolist():
        yield "Not checked: ", joined(", ", map(code, unchecked)), "."


def _row(gate: Gate, finding: Finding, place: str, phoenix_url: str | None) -> list[Text]:
    standing = "accepted" if finding in gate.accepted else "record-only" if finding.record_only else finding.severity
    return [
        Styled(standing, bold=finding in gate.failing),
        code(finding.rule),
        gate.tasks[finding.trace_id],
        finding.message,
        Styled(place or finding.trace_id, link=phoenix_url and phoenix_link(phoenix_url, "spans", finding.span_id)),
    ]


def _rates(gate: Gate) -> Table:
    limits, rules = gate.policy.max_rates, gate.report.rules
    shown = rules[(rules.hits > 0) | rules.rule.isin(list(limits))].sort_values("hits", ascending=False, kind="stable")
    rows: list[list[Text]] = [
        [code(one.rule), f"{one.hits:,} of {one.checked:,}", percent(one.rate), percent(limits.get(one.rule))]
        for one in shown.itertuples()
    ]
    return Table(["Rule", "Traces hit", "Rate", "Limit"], rows)


def _more(left_out: int, noun: str) -> Text:
    if left_out <= 0:
        return ""
    return f"… and {plural(left_out, f'more {noun}')}, which the JSON lists."


class _Case(NamedTuple):
    """It passed unless there are `reasons` for its `result`."""

    name: str
    result: str
    reasons: Sequence[str]
    output: Sequence[str] = ()
    seconds: float | None = None


def _junit(gate: Gate, phoenix_url: str | None) -> Iterator[str]:
    """A test for each trace and each limit. It is written line by line, since a large tree would not fit in memory."""
    of_gate = list(_gate_cases(gate))
    # The counts come first in the file, so the traces' cases are made twice.
    counts = _counted(_trace_cases(gate, None)), _counted(of_gate)
    suites = zip(("traces", "gate"), counts, (_trace_cases(gate, phoenix_url), of_gate), strict=True)
    yield f'<testsuites name="trace-evals" {_attributes(counts[0] + counts[1])}>'
    for name, results, cases in suites:
        yield f'  <testsuite name="{name}" {_attributes(results)}>'
        yield from (line for case in cases for line in _case_lines(case, name))
        yield "  </testsuite>"
    yield "</testsuites>"


def _trace_cases(gate: Gate, phoenix_url: str | None) -> Iterator[_Case]:
    rounds: Counter[str] = Counter()
    for trace in (
        gate.report.traces[["trace_id", "verdict", "name", "task", "seconds", "source", "line"]]
        .astype(object)
        .itertuples()
    ):
        # CI systems follow a test by its name, so that holds no id.
        name = trace.task or trace.name
        rounds[name] += 1
        yield _trace_case(gate, trace, f"{name} (run {rounds[name]})" if rounds[name] > 1 else name, phoenix_url)


def _trace_case(gate: Gate, trace: Any, name: str, phoenix_url: str | None) -> _Case:
    failing: list[str] = []
    output = [f"trace {trace.trace_id} {place_of(trace)}".strip()]
    output += [phoenix_link(phoenix_url, "traces", trace.trace_id)] if phoenix_url else []
    for finding in gate.report.findings_by_trace.get(trace.trace_id, ()):
        line = f"{finding.rule} ({'accepted' if finding in gate.accepted else finding.severity}): {finding.message}"
        (failing if finding in gate.failing else output).append(line)
    if why := gate.judged.get(trace.trace_id):
        failing.append(f"judge: {why}")
    if trace.verdict == UNCHECKED and not failing:
        why_skipped = ["not checked: data that the rules need is masked, cut or missing"]
        return _Case(name, "skipped", why_skipped, output, trace.seconds)
    return _Case(name, "failure", failing, output, trace.seconds)


def _gate_cases(gate: Gate) -> Iterator[_Case]:
    for limit in gate.limits:
        failing, output = ([], [str(limit)]) if limit.passed else ([str(limit)], [])
        yield _Case(f"rate of {limit.rule}", "failure", failing, output)
    troubles = gate.report.troubles
    yield _Case("the traces were checked", "error" if troubles else "failure", troubles + gate.objections)


def _case_lines(case: _Case, suite: str) -> Iterator[str]:
    time = "" if pd.isna(case.seconds) else f' time="{case.seconds:.3f}"'
    yield f'    <testcase classname="trace-evals.{suite}" name="{_xml(case.name)}"{time}>'
    if case.reasons:
        yield f'      <{case.result} message="{_xml(case.reasons[0])}">{_xml(*case.reasons)}</{case.result}>'
    if case.output:
        yield f"      <system-out>{_xml(*case.output)}</system-out>"
    yield "    </testcase>"


def _counted(cases: Iterable[_Case]) -> Counter[str]:
    return Counter(case.result if case.reasons else "passed" for case in cases)


def _attributes(results: Counter[str]) -> str:
    return " ".join([f'tests="{results.total()}"', *(f'{name}="{results[tag]}"' for name, tag in _COUNTS.items())])


def _xml(*lines: str) -> str:
    """XML has no way to write control characters, or these two."""
    return escape("\n".join(map(printable, lines))).replace("\ufffe", "\ufffd").replace("\uffff", "\ufffd")


def _sarif(gate: Gate, phoenix_url: str | None) -> Iterator[str]:
    """SARIF 2.1.0, as GitHub's code scanning takes it."""
    report = gate.report
    rules = [_sarif_rule(one.name, one.rule.summary, one.rule.doc, one.severity) for one in report.plan.rules]
    if gate.judged:
        rules.append(_sarif_rule("judge", "The judge faults this run.", "", "error"))
    errors = [*report.troubles, *(str(limit) for limit in gate.limits if not limit.passed), *gate.objections]
    accepted = [f"Accepted findings that are left out: {len(gate.accepted):,}"] if gate.accepted else []
    notifications = [
        {"level": level, "message": _message(printable(text))}
        for level, texts in (("error", errors), ("warning", overflow_notes(gate)), ("note", accepted))
        for text in texts
    ]
    invocation = {"executionSuccessful": not report.troubles, "toolExecutionNotifications": notifications}
    tool = {"driver": {"name": "trace-evals", "version": VERSION, "rules": rules}}
    yield '{"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [{'
    yield from table_lines("results", _sarif_results(gate, phoenix_url))
    yield dumps({"tool": tool, "invocations": [invocation]}).removeprefix("{\n") + "]}"


def _sarif_rule(name: str, summary: str, manual: str, severity: str) -> dict[str, Any]:
    return {
        "id": name,
        "shortDescription": {"text": summary or name},
        "fullDescription": {"text": summary or name},
        "help": {"text": manual or summary or name},
        "defaultConfiguration": {"level": _LEVELS[severity]},
    }


def overflow_notes(gate: Gate) -> list[str]:
    count = len(gate.report.ordered_findings) - len(gate.accepted) + len(gate.judged)
    note = (
        f"SARIF holds the worst {MOST_RESULTS:,} of {count:,} results, the most that GitHub takes. "
        f"The other {count - MOST_RESULTS:,} are left out: --format json lists them all"
    )
    return [note] if count > MOST_RESULTS else []


def _worst_findings(gate: Gate) -> list[Finding]:
    """The worst that fit. GitHub ignores `suppressions`, so an accepted finding would open an alert."""
    judged = [Finding("judge", "error", trace_id, "", why, "", False) for trace_id, why in gate.judged.items()]
    findings = [*(one for one in gate.report.ordered_findings if one not in gate.accepted), *judged]
    failing = {*gate.failing, *judged}
    worst_first = sorted(findings, key=lambda one: (one not in failing, one.record_only, RANKS[one.severity]))
    kept = set(worst_first[:MOST_RESULTS])
    return [finding for finding in findings if finding in kept]


def _sarif_results(gate: Gate, phoenix_url: str | None) -> Iterator[dict[str, Any]]:
    findings, table = _worst_findings(gate), gate.report.traces
    traces = {one.trace_id: one for one in table[table.trace_id.isin([one.trace_id for one in findings])].itertuples()}
    uri_of, root = cache(_uri), repository_root() or Path.cwd()
    repeats: Counter[tuple[str, str]] = Counter()
    for finding in findings:
        trace = traces[finding.trace_id]
        # GitHub knows an alert by its rule, its path and this hash, so none of them may hold one run's ids.
        uri = uri_of(trace.source, root) if trace.source else f"traces/{_digest(trace.task)}"
        identity = _digest(AcceptedFinding.of(finding, trace.task))
        repeats[uri, identity] += 1
        region = {"startLine": 1 if pd.isna(trace.line) else int(trace.line)}
        kind: Literal["spans", "traces"] = "spans" if finding.span_id else "traces"
        shown = finding.span_id or finding.trace_id
        yield {
            "ruleId": finding.rule,
            "level": "note" if finding.record_only else _LEVELS[finding.severity],
            "message": _message(finding.message),
            "locations": [{"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}],
            "partialFingerprints": {"primaryLocationLineHash": f"{identity}:{repeats[uri, identity]}"},
            "properties": {"trace_id": finding.trace_id, "span_id": finding.span_id, "task": trace.task},
            **({"hostedViewerUri": phoenix_link(phoenix_url, kind, shown)} if phoenix_url else {}),
        }


def _digest(value: object) -> str:
    return hex_digest(canonical(value))[:16]


def _message(text: str) -> dict[str, str]:
    return {"text": _LINK_MARKS.sub(r"\\\g<0>", text)}


def _uri(source: str, root: Path) -> str:
    """A path from the repository's root. GitHub refuses a URL, so its host and path stand for it."""
    if "://" in source:
        address = source.rpartition("://")[2].partition("?")[0]
        host, _, path = address.partition("/")
        return quote(f"{host.rpartition('@')[2]}/{path}".strip("/"), errors="surrogateescape")
    file = Path(os.path.normpath(Path(source).absolute()))
    if not file.is_relative_to(root):
        return file.as_uri()
    return quote(file.relative_to(root).as_posix(), errors="surrogateescape")
