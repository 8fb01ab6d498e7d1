"""Pruning rules."""

from collections.abc import Sequence

from ..analysis.result import Progress
from ..analysis.review import Evidence, Review, review_of
from ..engine.config import ConfigLike
from ..engine.rule import Rule
from ..engine.runner import each_batch
from ..render.rule_docs import sections
from ..server.source import PhoenixSource
from ..server.stored_evidence import stored_evidence
from .evaluating import Spans, as_source, plan_of


def review(
    spans: Spans,
    *,
    config: ConfigLike = None,
    select: Sequence[str | Rule] | None = None,
    ignore: Sequence[str] = (),
    progress: Progress = iter,
) -> Review:
    """Noisy and silent rules, their precision, and the most frequent faults, as `trace-evals review` prints them.

    Given `read(project=...)` it reads what `annotate` stored and what people marked. Anything else is evaluated.
    """
    plan, source = plan_of(config, select, ignore), as_source(spans)
    errors: dict[str, str] = {}
    if isinstance(source, PhoenixSource):
        evidence = stored_evidence(source)
    else:
        evidence = Evidence()
        for traces, report in each_batch(plan, progress(source.batches(plan.attributes))):
            counts = report.rules.set_index("rule")
            evidence.traces += len(traces)
            evidence.checked.update(counts.checked.to_dict())
            evidence.hits.update(counts.hits.to_dict())
            evidence.findings += [finding for found in report.findings_by_trace.values() for finding in found]
            errors = report.errors | errors
        evidence.notes += source.notes
    fixes = {name: dict(sections(rule)).get("Fix", "") for name, rule in plan.known.items()}
    result = review_of(plan, evidence, fixes, source.phoenix_url)
    result.problems, result.errors = source.problems, errors
    return result
