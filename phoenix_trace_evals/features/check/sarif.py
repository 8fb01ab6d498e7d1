"""A gate as SARIF 2.1.0, as GitHub's code scanning takes it."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

import pandas as pd

from ...engine.config import repository_root
from ...engine.gate import Entry, Gate
from ...engine.hits import RANKS
from ...engine.report import Finding
from ...output.json import dumps, table_lines
from ...output.text import phoenix_link
from ...values import canonical, printable
from ...version import VERSION

# GitHub refuses a run with more.
MOST_RESULTS = 25_000

_LEVELS = {"error": "error", "warning": "warning", "info": "note"}
# SARIF reads square brackets in a message as a link.
_LINK_MARKS = re.compile(r"[\\\[\]]")


def sarif_lines(gate: Gate, phoenix_url: str | None = None) -> Iterator[str]:
    report = gate.report
    rules = [_rule(one.name, one.rule.summary, one.rule.doc, one.severity) for one in report.plan.rules]
    if gate.judged:
        rules.append(_rule("judge", "The judge faults this run.", "", "error"))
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
    yield from table_lines("results", _results(gate, phoenix_url))
    yield dumps({"tool": tool, "invocations": [invocation]}).removeprefix("{\n") + "]}"


def _rule(name: str, summary: str, doc: str, severity: str) -> dict[str, Any]:
    return {
        "id": name,
        "shortDescription": {"text": summary or name},
        "fullDescription": {"text": summary or name},
        "help": {"text": doc or summary or name},
        "defaultConfiguration": {"level": _LEVELS[severity]},
    }


def overflow_notes(gate: Gate) -> list[str]:
    count = len(gate.report.ordered_findings) - len(gate.accepted) + len(gate.judged)
    note = (
        f"SARIF holds the worst {MOST_RESULTS:,} of {count:,} results, the most that GitHub takes. "
        f"The other {count - MOST_RESULTS:,} are left out: --format json lists them all"
    )
    return [note] if count > MOST_RESULTS else []


def _findings(gate: Gate) -> list[Finding]:
    """The worst that fit. GitHub ignores `suppressions`, so an accepted finding would open an alert."""
    judged = [Finding("judge", "error", trace_id, "", why, "", False) for trace_id, why in gate.judged.items()]
    findings = [*(one for one in gate.report.ordered_findings if one not in gate.accepted), *judged]
    failing = {*gate.failing, *judged}
    worst_first = sorted(findings, key=lambda one: (one not in failing, one.record_only, RANKS[one.severity]))
    kept = set(worst_first[:MOST_RESULTS])
    return [finding for finding in findings if finding in kept]


def _results(gate: Gate, phoenix_url: str | None) -> Iterator[dict[str, Any]]:
    findings, table = _findings(gate), gate.report.traces
    traces = {one.trace_id: one for one in table[table.trace_id.isin([one.trace_id for one in findings])].itertuples()}
    uri_of, root = cache(_uri), repository_root() or Path.cwd()
    repeats: Counter[tuple[str, str]] = Counter()
    for finding in findings:
        trace = traces[finding.trace_id]
        # GitHub knows an alert by its rule, its path and this hash, so none of them may hold one run's ids.
        uri = uri_of(trace.source, root) if trace.source else f"traces/{_digest(trace.task)}"
        identity = _digest(Entry.of(finding, trace.task))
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
    return hashlib.sha256(canonical(value).encode()).hexdigest()[:16]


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
