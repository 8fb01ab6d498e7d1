"""An agent's log that was uploaded before, at another length.

A log's ids come from its content, and Phoenix cannot change a span that it has stored. So a log that has grown is a new
trace, which takes the place of the earlier snapshot.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from openinference.semconv.trace import SpanAttributes

from ...server.annotations import Annotations
from ...server.connection import Project
from ...server.schema import IDENTIFIER, Target
from ...server.span_query import SpanQuery, among
from ...spans import names
from ...spans.frame import Mask, SpanFrame
from ...spans.transcript import MADE_UP_EPOCH
from ...values import flatten

_CONTENT = (
    *(SpanAttributes.INPUT_VALUE, SpanAttributes.OUTPUT_VALUE, SpanAttributes.LLM_MODEL_NAME),
    *(SpanAttributes.LLM_INPUT_MESSAGES, SpanAttributes.LLM_OUTPUT_MESSAGES),
)
_MADE_UP_YEAR = pd.Timestamp(MADE_UP_EPOCH, unit="us").year
_REWINDING = ("claude-code", "gemini-cli")  # whose users can take back even the first prompt
_ROOT_ATTRIBUTES = (SpanAttributes.SESSION_ID, SpanAttributes.INPUT_VALUE)


@dataclass
class Snapshots:
    earlier: dict[str, str]  # each stored trace, and the new one that takes its place
    stale: set[str]  # new traces of which Phoenix has a later snapshot


def are_from_logs(spans: SpanFrame) -> Mask:
    """A trace that was built from a log has a root whose id begins the trace's."""
    trace_ids = spans.ids(names.TRACE_ID)
    return np.asarray(trace_ids.isin(trace_ids[trace_ids.str[:16] == spans.ids(names.SPAN_ID)]))


def snapshots(project: Project, logs: pd.DataFrame, uploading: Collection[str]) -> Snapshots:
    """`logs` are whole traces. Those that are in the same upload are never snapshots of each other."""
    found, query = Snapshots({}, set()), SpanQuery(project)
    roots = logs[logs[names.PARENT_ID] == ""]
    if roots.empty:
        return found
    fields = [names.TRACE_ID, names.NAME, names.START, names.END, *(names.PREFIX + key for key in _ROOT_ATTRIBUTES)]
    window = {"start": roots[names.START].min(), "end": roots[names.START].max() + timedelta(seconds=1)}
    stored = query.select(fields, "parent_id is None", **window)
    present = set(stored[names.TRACE_ID])
    sizes = logs[names.TRACE_ID].value_counts()
    alike = defaultdict(list)
    for opening, trace_id, end in _openings(stored):
        if trace_id not in uploading:
            alike[opening].append((trace_id, end))
    for opening, new_id, new_end in _openings(roots):
        for old_id, old_end in alike.get(opening, ()):
            old_trace = among("trace_id", [old_id])
            if opening.is_unique:
                # A copy that ends at the same time may lack its subagents' files.
                is_partial = new_end == old_end and sizes[new_id] < len(query.select([names.NAME], old_trace))
                shrank = new_end < old_end or is_partial
                grew = not shrank
            elif new_id not in present:
                old, new = _facts(query.whole_spans(old_trace)), _facts(logs[logs[names.TRACE_ID] == new_id])
                grew, shrank = old < new, new < old
            else:
                continue
            if grew:
                found.earlier.setdefault(old_id, new_id)
            elif shrank and new_id not in present:
                found.stale.add(new_id)
    found.earlier = {old_id: new_id for old_id, new_id in found.earlier.items() if new_id not in found.stale}
    return found


class _Opening(NamedTuple):
    """What stays the same while a log grows."""

    agent: str
    start: pd.Timestamp
    session: str
    task: str

    @property
    def is_unique(self) -> bool:
        """Trials of one task may share all of it, unless they have a session and real times finer than a second."""
        is_exact = self.start.year > _MADE_UP_YEAR and (self.start.microsecond > 0 or self.agent in _REWINDING)
        return bool(self.session) and is_exact


def _openings(roots: pd.DataFrame) -> list[tuple[_Opening, str, pd.Timestamp]]:
    spans, rows = SpanFrame(roots), np.arange(len(roots))
    sessions, tasks = ([text or "" for text in spans.attribute(key).texts(rows)] for key in _ROOT_ATTRIBUTES)
    openings = [
        one._replace(task="") if one.agent in _REWINDING and one.is_unique else one
        for one in map(_Opening, roots[names.NAME], roots[names.START], sessions, tasks)
    ]
    return list(zip(openings, roots[names.TRACE_ID], roots[names.END], strict=True))


def _facts(trace: pd.DataFrame) -> set[tuple[str, str]]:
    """All that was said and done, by its place in the run. A log that grows only adds to it."""
    spans, rows = SpanFrame(trace.sort_values(names.START)), np.arange(len(trace))
    facts: dict[str, Any] = {}
    for key in _CONTENT:
        for place, value in enumerate(spans.attribute(key).take(rows)[1:]):
            flatten(value, f"{place}.{key}", facts)
    # Runs whose metadata differ are different trials, so it is one fact.
    metadata: dict[str, Any] = {}
    flatten(spans.attribute(SpanAttributes.METADATA).at(0), "", metadata)
    facts["metadata"] = str(sorted((key, str(value)) for key, value in metadata.items()))
    if spans.attribute(names.CLOSING_MESSAGE).at(0):  # the user's last words, which the next reply will have
        facts[f"{len(trace) - 1}.heard"] = True
    for place, heard in enumerate(spans.attribute(SpanAttributes.LLM_INPUT_MESSAGES).take(rows)[1:]):
        facts[f"{place}.heard"] = bool(heard)
    return {(key, str(value)) for key, value in facts.items() if value}


def replace(project: Project, old_id: str, new_id: str) -> None:
    """Other people's annotations and notes move to the new trace. Ours are made again by `annotate`."""
    frames = SpanQuery(project).of_traces([names.NAME, names.START], [old_id, new_id])
    spans = pd.concat(frames).sort_values(names.START)
    old, new = (spans[spans[names.TRACE_ID] == trace_id] for trace_id in (old_id, new_id))
    twins = map(dict(zip(_places(new), new[names.SPAN_ID], strict=True)).get, _places(old))
    _copy(project, "trace", {old_id: new_id}, new_id)
    _copy(project, "span", dict(zip(old[names.SPAN_ID], twins, strict=True)), new[names.SPAN_ID].iloc[0])
    project.phoenix.request("DELETE", f"v1/traces/{old_id}")


def _places(spans: pd.DataFrame) -> list[tuple[str, pd.Timestamp, int]]:
    """Parallel subagents' spans may have the same name and start, so those are numbered."""
    numbers = spans.groupby([names.NAME, names.START]).cumcount()
    return list(zip(spans[names.NAME], spans[names.START], numbers, strict=True))


def _copy(project: Project, target: Target, twins: dict[str, str | None], root: str) -> None:
    """What was said of a span that is gone, as after a rewind, goes on the root."""
    annotations, moved = Annotations(project), []
    for row, _ in annotations.stored(target, list(twins)).values():
        if row.identifier.partition(":")[0] == IDENTIFIER:
            continue
        twin = twins[row.target_id]
        copy = row._replace(
            target_id=twin or root, identifier=row.identifier if twin else row.identifier + row.target_id
        )
        if row.name == "note":
            note = {f"{target}_id": copy.target_id, "note": row.explanation, "identifier": copy.identifier}
            project.phoenix.request("POST", f"v1/{target}_notes", json={"data": note})
        else:
            moved.append(copy)
    annotations.write(moved)
