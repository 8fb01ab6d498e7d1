"""A gate as JUnit XML: a test for each trace and for each limit."""

from collections import Counter
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import pandas as pd

from ..engine.gate import Gate
from ..frame.values import printable
from .text import phoenix_link, place_of

_COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def gate_junit(gate: Gate, phoenix_url: str | None = None) -> str:
    report = gate.report
    root = Element("testsuites", name="trace-evals")
    traces, whole = (SubElement(root, "testsuite", name=name) for name in ("traces", "gate"))
    rounds: Counter[str] = Counter()
    for trace in report.traces.itertuples():
        # CI systems follow a test by its name, so that holds no id.
        name = trace.task or trace.name
        rounds[name] += 1
        _add_trace(traces, gate, trace, name + f" (run {rounds[name]})" * (rounds[name] > 1), phoenix_url)
    for limit in gate.limits:
        case = _case(whole, f"rate of {limit.rule}")
        _tell(case, "system-out" if limit.passed else "failure", [str(limit)])
    case = _case(whole, "the traces were checked")
    _tell(case, "error" if report.troubles else "failure", [*report.troubles, *gate.objections])
    for element in (root, traces, whole):
        tags = Counter(inner.tag for inner in element.iter())
        element.attrib.update({name: str(tags[tag]) for name, tag in _COUNTS.items()})
    indent(root)
    return tostring(root, encoding="unicode", xml_declaration=False)


def _add_trace(suite: Element, gate: Gate, trace: Any, name: str, phoenix_url: str | None) -> None:
    case = _case(suite, name)
    if not pd.isna(trace.seconds):
        case.set("time", f"{trace.seconds:.3f}")
    failing: list[str] = []
    others = [f"trace {trace.trace_id} {place_of(trace)}".strip()]
    others += [phoenix_link(phoenix_url, "traces", trace.trace_id)] if phoenix_url else []
    for finding in gate.report.findings_by_trace.get(trace.trace_id, ()):
        line = f"{finding.rule} ({'accepted' if finding in gate.accepted else finding.severity}): {finding.message}"
        (failing if finding in gate.failing else others).append(line)
    if why := gate.judged.get(trace.trace_id):
        failing.append(f"judge: {why}")
    _tell(case, "failure", failing)
    if trace.verdict == "unchecked" and not failing:
        _tell(case, "skipped", ["not checked: data that the rules need is masked, cut or missing"])
    _tell(case, "system-out", others)


def _case(suite: Element, name: str) -> Element:
    return SubElement(suite, "testcase", classname=f"trace-evals.{suite.get('name')}", name=_legal(name))


def _tell(case: Element, tag: str, lines: list[str]) -> None:
    if lines:
        element = SubElement(case, tag, {} if tag == "system-out" else {"message": _legal(lines[0])})
        element.text = "\n".join(map(_legal, lines))


def _legal(text: str) -> str:
    """XML has no way to write control characters, or these two."""
    return printable(text).replace("\ufffe", "\ufffd").replace("\uffff", "\ufffd")
