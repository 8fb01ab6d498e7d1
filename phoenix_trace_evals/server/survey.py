"""Which traces need evaluating, found without reading them whole."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from ..engine.plan import Plan
from .annotations import Annotations
from .connection import Project
from .sample import Sample
from .scheme import Annotation, Results, fingerprint
from .source import Census, census
from .span_query import SpanQuery


@dataclass
class Survey:
    due: dict[str, Census] = field(default_factory=dict)
    verdicts: dict[str, Annotation] = field(default_factory=dict)  # the stored ones of the traces that are due
    unscored: set[str] = field(default_factory=set)  # those that are due only because they look bad
    running: dict[str, datetime] = field(default_factory=dict)  # trace id: start
    unchanged: list[Results] = field(default_factory=list)
    stored_hits: set[str] = field(default_factory=set)
    passed_over: int = 0


def survey(project: Project, plan: Plan, trace_ids: Iterable[str], sample: Sample | None) -> Survey:
    """Under a sample, a trace that has a verdict is still kept current, or the stored rates would mix two setups."""
    listed = list(trace_ids)
    verdicts = Annotations(project).verdicts(listed)
    query = SpanQuery(project)
    left = sample.passes_over(query, plan, [one for one in listed if one not in verdicts]) if sample else set()
    traces = census(query, (one for one in listed if one not in left))
    found = Survey(passed_over=len(left))
    for trace_id in filter(traces.__contains__, listed):
        trace, stored = traces[trace_id], Results.stored_in(verdicts.get(trace_id))
        found.stored_hits.update(stored.hit)
        scored = sample is None or trace_id in sample or stored.is_scored
        if not trace.ready:
            found.running[trace_id] = trace.start
        elif _is_current(plan, stored, trace.spans, scored=scored):
            found.unchanged.append(stored)
        else:
            found.due[trace_id] = trace
            if trace_id in verdicts:
                found.verdicts[trace_id] = verdicts[trace_id]
            if not scored:
                found.unscored.add(trace_id)
    return found


def _is_current(plan: Plan, stored: Results, spans: int, *, scored: bool) -> bool:
    lacking_scores = stored.unscored if scored else ()
    return all(
        stored.fingerprint(one.name) == fingerprint(one.digest, spans) and one.name not in lacking_scores
        for one in plan.rules
    )
