"""A gate as JUnit XML: a test for each trace and for each limit.

It is written as text, since a tree of elements takes several times the memory.
"""

from collections import Counter
from collections.abc import Iterator
from html import escape
from typing import Any, NamedTuple

import pandas as pd

from ..engine.gate import Gate
from ..engine.verdict import UNCHECKED
from ..frame.values import printable
from .text import phoenix_link, place_of

_COUNTS = {"failures": "failure", "errors": "error", "skipped": "skipped"}


class _Case(NamedTuple):
    result: str | None  # the tag that says why it did not pass
    xml: str


def gate_junit(gate: Gate, phoenix_url: str | None = None) -> str:
    suites = {"traces": list(_trace_cases(gate, phoenix_url)), "gate": list(_gate_cases(gate))}
    lines = [f'<testsuites name="trace-evals" {_counts([*suites["traces"], *suites["gate"]])}>']
    for name, cases in suites.items():
        lines += [f'  <testsuite name="{name}" {_counts(cases)}>', *(case.xml for case in cases), "  </testsuite>"]
    return "\n".join([*lines, "</testsuites>"])


def _trace_cases(gate: Gate, phoenix_url: str | None) -> Iterator[_Case]:
    rounds: Counter[str] = Counter()
    for trace in gate.report.traces.itertuples():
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
        return _case("traces", name, "skipped", why_skipped, output, trace.seconds)
    return _case("traces", name, "failure", failing, output, trace.seconds)


def _gate_cases(gate: Gate) -> Iterator[_Case]:
    for limit in gate.limits:
        failing, output = ([], [str(limit)]) if limit.passed else ([str(limit)], [])
        yield _case("gate", f"rate of {limit.rule}", "failure", failing, output)
    troubles = gate.report.troubles
    yield _case("gate", "the traces were checked", "error" if troubles else "failure", troubles + gate.objections, [])


def _case(
    suite: str, name: str, result: str, reasons: list[str], output: list[str], seconds: float | None = None
) -> _Case:
    """With no `reasons` for that `result`, it passes."""
    time = "" if pd.isna(seconds) else f' time="{seconds:.3f}"'
    lines = [f'    <testcase classname="trace-evals.{suite}" name="{_text(name)}"{time}>']
    if reasons:
        lines.append(f'      <{result} message="{_text(reasons[0])}">{_text(*reasons)}</{result}>')
    if output:
        lines.append(f"      <system-out>{_text(*output)}</system-out>")
    return _Case(result if reasons else None, "\n".join([*lines, "    </testcase>"]))


def _counts(cases: list[_Case]) -> str:
    results = Counter(case.result for case in cases)
    return " ".join([f'tests="{len(cases)}"', *(f'{name}="{results[tag]}"' for name, tag in _COUNTS.items())])


def _text(*lines: str) -> str:
    """XML has no way to write control characters, or these two."""
    return escape("\n".join(map(printable, lines))).replace("\ufffe", "\ufffd").replace("\uffff", "\ufffd")
