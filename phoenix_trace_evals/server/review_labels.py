"""People's `finding_review` labels. A label is on a span, and a span can have several findings."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ..engine.report import Finding
from ..spans import names
from .annotations import Annotations
from .connection import Project, unless_refused
from .schema import FINDING, FINDING_REVIEW, Annotation, severity_in
from .span_query import SpanQuery, trace_of

RIGHT, WRONG, DISPUTED, UNCLEAR = OPINIONS = ("right", "wrong", "disputed", "unclear")
# A withdrawn finding keeps its row, for the label to be about. Phoenix can search explanations, and not metadata.
WITHDRAWN = "Withdrawn, as marked wrong: "


class Label(NamedTuple):
    span_id: str
    is_right: bool | None  # None if a program gave it, or it says neither
    words: str  # its explanation and identifier, in which a person can name the rules that they mean


def opinions(findings: Iterable[Finding], labels: Iterable[Label]) -> dict[Finding, str]:
    """One of `OPINIONS` for each finding on a marked span: the majority's, however many people marked it."""
    by_span: dict[str, list[Label]] = {}
    for label in labels:
        if label.is_right is not None:
            by_span.setdefault(label.span_id, []).append(label)
    marked: dict[str, list[Finding]] = {}
    for finding in findings:
        if finding.span_id in by_span:
            marked.setdefault(finding.span_id, []).append(finding)
    return dict(pair for span_id, found in marked.items() for pair in _on_one_span(found, by_span[span_id]))


def _on_one_span(findings: Sequence[Finding], labels: Sequence[Label]) -> Iterator[tuple[Finding, str]]:
    """A label that could mean either of two findings counts for neither, so no rule takes another's blame."""
    leading = [finding for finding in findings if finding.severity != "info"] or findings
    votes: Counter[tuple[Finding, bool | None]] = Counter()
    unclear: set[Finding] = set()
    for label in labels:
        words = re.findall(r"\w+", label.words.lower())
        named = [finding for finding in findings if finding.rule in words]
        if named or len(leading) == 1:
            votes.update((finding, label.is_right) for finding in named or leading)
        else:
            unclear.update(leading)
    for finding in findings:
        right, wrong = votes[finding, True], votes[finding, False]
        if right or wrong:
            yield finding, RIGHT if right > wrong else WRONG if wrong > right else DISPUTED
        elif finding in unclear:
            yield finding, UNCLEAR


def finding_in(row: Annotation, trace_id: str = "") -> Finding:
    """As its rule made it, though Phoenix does not keep its tool."""
    message = (row.explanation or "").removeprefix(WITHDRAWN)
    return Finding(row.label or "", severity_in(row), trace_id, row.target_id, message, "", False)


def is_withdrawn(row: Annotation) -> bool:
    return (row.explanation or "").startswith(WITHDRAWN)


def as_reviewed(rows: Sequence[Annotation], labels: Sequence[Label]) -> list[Annotation]:
    """One trace's rows of findings, each withdrawn if it is marked wrong, and only then."""
    findings = list(map(finding_in, rows))
    judged = opinions(findings, labels)
    return [
        row._replace(explanation=WITHDRAWN * (judged.get(one) == WRONG) + one.message)
        for row, one in zip(rows, findings, strict=True)
    ]


def reviewed_spans(project: Project) -> dict[str, str]:
    """The spans that have a label, or a finding that was withdrawn for one, each with its trace's id.

    Phoenix lists annotations only by identifier or by span, and each person's labels have their own identifier.
    """
    labelled, flagged, query = f"annotations[{FINDING_REVIEW!r}]", f"annotations[{FINDING!r}]", SpanQuery(project)
    with unless_refused(422):
        return trace_of(query.select([names.TRACE_ID], f"{labelled} or {WITHDRAWN!r} in {flagged}.explanation"))
    # An older server cannot search explanations, so all its findings are read.
    rows = Annotations(project).on_spans(trace_of(query.select([names.TRACE_ID], flagged)), FINDING)
    withdrawn = {row.target_id: trace_id for trace_id, row in rows if is_withdrawn(row)}
    return withdrawn | trace_of(query.select([names.TRACE_ID], labelled))


def labels_on(project: Project, span_ids: Iterable[str]) -> list[Label]:
    labels = []
    for row, _ in Annotations(project).stored("span", list(span_ids), include_annotation_names=FINDING_REVIEW).values():
        said = (row.label or "").strip().lower() or {1.0: RIGHT, 0.0: WRONG, None: ""}.get(row.score)
        is_right = said == RIGHT if row.kind == "HUMAN" and said in (RIGHT, WRONG) else None
        labels.append(Label(row.target_id, is_right, f"{row.identifier} {row.explanation or ''}"))
    return labels
