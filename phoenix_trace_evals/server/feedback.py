"""What annotations say of how runs went: an outcome on each trace or its root span, and people's feedback."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial

import msgspec
import pandas as pd

from ..engine.plan import Plan
from ..errors import PhoenixError
from ..model.needs import Needs
from ..model.task_outcomes import outcome_in
from ..privacy import quote
from ..spans import names
from .annotations import Annotations
from .connection import Project, Refused
from .schema import Annotation
from .source import PhoenixSource, Window
from .span_query import SpanQuery, trace_of

_NAMES = "query($id: ID!) { node(id: $id) { ... on Project { trace: %s span: spanAnnotationNames } } }"
# Phoenix's own is `user_feedback`, with the labels positive and negative.
_OF_FEEDBACK = re.compile(r"feedback|thumb|user.?(?:rating|vote|reaction)", re.IGNORECASE)
_THUMBS_DOWN = re.compile(r"👎|down|negative|dislike|unhelpful|not.?helpful", re.IGNORECASE)


@dataclass
class TaskOutcomes:
    passed: dict[str, bool] = field(default_factory=dict)  # by trace id
    problems: list[str] = field(default_factory=list)  # a trace whose annotations are unclear has no outcome


def annotated_outcomes(project: Project, name: str, window: Window) -> dict[str, bool]:
    """By trace id, whoever wrote the annotation."""
    found = outcomes_of(project, name, PhoenixSource(project, window).trace_ids())
    if found.problems:
        raise PhoenixError(found.problems[0])
    return found.passed


def outcome_annotation(plan: Plan) -> str | None:
    """The annotation that gives outcomes, if any of the plan's rules needs them."""
    return plan.config.tasks.annotation if any(one.rule.needs & Needs.TASKS for one in plan.rules) else None


def knowing(plan: Plan, passed: Mapping[str, bool]) -> Plan:
    """The plan with those outcomes. Its rules keep their digests, since an outcome is part of its trace."""
    if not passed:
        return plan
    tasks = msgspec.structs.replace(plan.config.tasks, by_trace={**passed, **plan.config.tasks.by_trace})
    config = msgspec.structs.replace(plan.config, tasks=tasks)
    vars(config).update(vars(plan.config))  # the files that it has read, which the digests are of
    return replace(plan, config=config)


def outcomes_of(project: Project, name: str | None, trace_ids: Sequence[str]) -> TaskOutcomes:
    passed: dict[str, bool] = {}
    unclear: dict[str, str] = {}
    for trace_id, row in _rows(Annotations(project), name, trace_ids) if name else ():
        said = outcome_in(row.label)
        said = outcome_in(row.score) if said is None else said
        if said is None and (row.label or row.score is not None):
            given = quote(row.label or row.score, 40)
            unclear[trace_id] = f"is {given!r}: an outcome is a label such as pass or fail, or a score of 1 or 0"
        elif said is not None and passed.setdefault(trace_id, said) != said:
            unclear[trace_id] = "says both that it passed and that it failed"
    return TaskOutcomes(
        {trace_id: said for trace_id, said in passed.items() if trace_id not in unclear},
        [f"the annotation {quote(name)} of the trace {trace_id} {fault}" for trace_id, fault in unclear.items()],
    )


def _rows(annotations: Annotations, name: str, trace_ids: Sequence[str]) -> Iterator[tuple[str, Annotation]]:
    for row, _ in annotations.stored("trace", trace_ids, include_annotation_names=name).values():
        yield row.target_id, row
    for roots in _roots(SpanQuery(annotations.project), trace_ids):
        yield from annotations.on_spans(trace_of(roots), name)


def _roots(query: SpanQuery, trace_ids: Sequence[str]) -> Iterator[pd.DataFrame]:
    """In a trace that has no root, the spans whose parent is missing. Older servers have no filter for those."""
    rootless = set(trace_ids)
    for roots in query.of_traces([], trace_ids, "parent_id is None"):
        rootless.difference_update(roots[names.TRACE_ID].tolist())
        yield roots
    for spans in query.of_traces([names.PARENT_ID], rootless):
        yield spans[~spans[names.PARENT_ID].isin(spans[names.SPAN_ID].tolist())]


def marked_bad(project: Project, window: Window, outcome: str | None = None) -> dict[str, str]:
    """By trace id, what says so: a thumbs-down on the trace or on any of its spans, or the annotation `outcome`."""
    try:
        present = project.phoenix.graphql(_NAMES % "traceAnnotationNames", id=project.id)["node"]
    except PhoenixError:  # an older server spells it otherwise
        present = project.phoenix.graphql(_NAMES % "traceAnnotationsNames", id=project.id)["node"]
    annotations, bad = Annotations(project), {}
    select = partial(SpanQuery(project).select, [names.TRACE_ID], start=window.since, end=window.until)
    for target, known in present.items():
        for name in sorted(one for one in known if one == outcome or _OF_FEEDBACK.search(one)):
            if target == "span":
                rows = annotations.on_spans(trace_of(select(f"annotations[{name!r}]")), name)
            else:
                trace_ids = annotated_roots(project, name, window.since, window.until)[names.TRACE_ID].tolist()
                stored = annotations.stored("trace", trace_ids, include_annotation_names=name)
                rows = [(row.target_id, row) for row, _ in stored.values()]
            for key, row in rows:
                if _is_bad(row) and (name == outcome or row.kind != "LLM"):
                    bad[key] = f"{quote(name, 40)} is {quote(row.label or f'{row.score:g}', 40)}"
    return bad


def annotated_roots(project: Project, name: str, since: datetime, until: datetime) -> pd.DataFrame:
    """The root spans, with their trace ids and starts, of the traces that have an annotation of that name."""
    select = partial(SpanQuery(project).select, [names.TRACE_ID, names.START], start=since, end=until)
    with suppress(Refused):
        if len(roots := select(f"parent_id is None and trace_annotations[{name!r}]")):
            return roots
    roots = select("parent_id is None")  # an older server has no such filter
    rows = Annotations(project).stored("trace", roots[names.TRACE_ID].tolist(), include_annotation_names=name)
    return roots[roots[names.TRACE_ID].isin([row.target_id for row, _ in rows.values()])]


def _is_bad(row: Annotation) -> bool:
    if (said := outcome_in(row.label)) is not None:
        return not said
    return bool(_THUMBS_DOWN.search(row.label or "")) or (row.score is not None and row.score <= 0)
