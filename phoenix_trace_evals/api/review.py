"""Pruning rules."""

from collections.abc import Sequence
from dataclasses import replace

from ..analysis.result import Progress
from ..analysis.review import Evidence, Review, review_of
from ..analysis.tally import Tally
from ..engine.config import ConfigLike
from ..engine.plan import Plan
from ..engine.rule import Rule
from ..render.rule_docs import sections
from ..server.source import PhoenixSource
from ..server.stored_evidence import stored_evidence
from .evaluating import Spans, as_source, plan_of
from .outcomes import with_outcomes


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
    source = as_source(spans)
    if isinstance(source, PhoenixSource):
        plan = plan_of(config, select, ignore)
        return review_of(plan, stored_evidence(source), _fixes(plan), source.phoenix_url)
    plan = plan_of(with_outcomes(config, source), select, ignore)
    tally = Tally(plan, progress(source.batches(plan.attributes)))
    findings = [finding for _, report in tally for found in report.findings_by_trace.values() for finding in found]
    evidence = Evidence(tally.traces, tally.checked, tally.hits, findings, notes=source.notes)
    result = review_of(plan, evidence, _fixes(plan), source.phoenix_url)
    return replace(result, problems=source.problems, errors=tally.errors)


def _fixes(plan: Plan) -> dict[str, str]:
    return {name: dict(sections(rule)).get("Fix", "") for name, rule in plan.known.items()}
