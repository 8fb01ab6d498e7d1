"""Which task a run was an attempt at, and whether it passed."""

import hashlib
from typing import Any

import msgspec
import numpy as np

from ..frame.values import as_text
from .records import Trace
from .secrets import quote
from .tree import SpanTree

_LONGEST_NAME = 60
_OUTCOMES = {
    **dict.fromkeys(("true", "yes", "y", "pass", "passed", "resolved", "success", "correct", "1", "1.0"), True),
    **dict.fromkeys(("false", "no", "n", "fail", "failed", "unresolved", "failure", "incorrect", "0", "0.0"), False),
}


class TaskSettings(msgspec.Struct, frozen=True):
    """The span attributes that hold a run's task and outcome."""

    id: str = "metadata.task_id"
    passed: str = "metadata.passed"


class Attempt(msgspec.Struct, frozen=True, gc=False):
    task: str  # its id, or else a name made of its text; empty if the trace has neither
    passed: bool | None


def attempts(tree: SpanTree, traces: list[Trace], settings: TaskSettings) -> dict[str, Attempt]:
    ids, outcomes = (trace_attribute(tree, traces, key) for key in (settings.id, settings.passed))
    return {
        trace.trace_id: Attempt(_task_name(trace, task_id), None if outcome is None else outcome_in(outcome))
        for trace, task_id, outcome in zip(traces, ids, outcomes, strict=True)
    }


def trace_attribute(tree: SpanTree, traces: list[Trace], key: str) -> list[Any]:
    """Each trace's value: its root's, or else its first LLM call's, since a hand-made root often has no metadata."""
    attribute = tree.frame.attribute(key)
    values = attribute.take(tree.rows[tree.roots])
    gaps = [at for at, value in enumerate(values) if value is None and traces[at].llm_calls]
    positions = np.array([traces[at].llm_calls[0].position for at in gaps], dtype=int)
    for at, value in zip(gaps, attribute.take(tree.rows[positions]), strict=True):
        values[at] = value
    return values


def outcome_in(value: object) -> bool | None:
    return _OUTCOMES.get(as_text(value).strip().lower())


def _task_name(trace: Trace, task_id: Any) -> str:
    if task_id is not None and task_id != "":
        # A column of whole numbers with a gap in it comes as floats.
        return as_text(int(task_id) if isinstance(task_id, float) and task_id.is_integer() else task_id)
    text = " ".join(trace.task.split())
    name = quote(text[: _LONGEST_NAME * 3], _LONGEST_NAME)
    return name if name == text else f"{name} #{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:8]}"
