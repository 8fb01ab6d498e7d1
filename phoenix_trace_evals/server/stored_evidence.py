"""What `annotate` and people have stored about the traces of a window."""

from ..analysis.review import Evidence
from ..engine.report import Finding
from ..engine.verdict import VERDICT
from ..frame.values import printable
from .annotations import Annotations
from .scheme import FINDING_REVIEW, Results
from .source import PhoenixSource
from .stored_findings import StoredFindings
from .stored_marks import StoredMarks


def stored_evidence(source: PhoenixSource) -> Evidence:
    project, evidence = source.project, Evidence()
    annotations, findings, marks = Annotations(project), StoredFindings(project), StoredMarks(project)
    unjudged = unsampled = 0
    for trace_ids in map(list, source.slices()):
        verdicts = {
            row.target_id: Results.stored_in(row) for row, _ in annotations.on_traces(trace_ids, [VERDICT]).values()
        }
        unjudged += len(trace_ids) - len(verdicts)
        evidence.traces += len(verdicts)
        for results in verdicts.values():
            unsampled += bool(results.unscored)
            # A trace that `--sample` took because it looked bad would bias the rates.
            evidence.checked.update(results.checked.keys() - results.unscored)
            evidence.checked.update(dict.fromkeys([*results.unchecked, *results.unscored], 0))
            evidence.hits.update({rule: int(rule not in results.unscored) for rule in results.hit})
        flagged = [trace_id for trace_id in trace_ids if trace_id in verdicts and verdicts[trace_id].hit]
        stored = findings.of(flagged, evidence.hits, source.window.since) if flagged else {}
        for trace_id in flagged:
            results = verdicts[trace_id]
            for row, _ in stored.get(trace_id, ()):
                if row.label in results.hit:
                    severity = (row.metadata or {}).get("severity", results.hit[row.label])
                    place, message = (trace_id, row.target_id), row.explanation or ""
                    is_recorded = row.label in results.record_only
                    evidence.findings.append(
                        Finding(row.label, printable(str(severity)), *place, message, "", is_recorded)
                    )
        evidence.marks += marks.of(verdicts)
    if unjudged:
        evidence.notes.append(f"traces left out, since `trace-evals annotate` has not evaluated them: {unjudged:,}")
    if unsampled:
        evidence.notes.append(
            f"traces that `annotate --sample` took for looking bad, which are in faults but in no rate: {unsampled:,}"
        )
    if marks.passed_over:
        evidence.notes.append(f"{FINDING_REVIEW} marks that are not a person's right or wrong: {marks.passed_over:,}")
    return evidence
