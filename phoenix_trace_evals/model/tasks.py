"""Which task a run was an attempt at, and whether it passed."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ..conventions.chat import is_masked
from ..names_in_text import fits
from ..privacy import digest, digest_in, distinct_name, redact
from ..spans import names
from .records import Trace
from .task_outcomes import OutcomeTable, key_text, outcome_in
from .tree import SpanTree

_LONGEST_NAME = 60


class TaskSettings(msgspec.Struct, frozen=True):
    """Where a run's task and outcome come from. Of the outcomes, a later one here wins over an earlier."""

    id: str = "metadata.task_id"
    passed: str = "metadata.passed"
    annotation: str | None = None  # in Phoenix, on the trace or its root span; it is read into `by_trace`
    by_trace: dict[str, bool] = {}
    outcomes: Path | None = None
    column: str | None = None  # of that file


class Task(msgspec.Struct, frozen=True, gc=False):
    name: str  # its id, or else the start of its text, redacted; empty if the trace has neither
    raw: str  # the same, not redacted: only for matching patterns
    has_id: bool
    alias: "Task | None" = None  # that of its first prompt, by which files from version 0.3 name it

    def __repr__(self) -> str:
        return f"<Task: {self.name}>"

    @property
    def name_to_commit(self) -> str:
        """A user's own words may hold a name or an address, so a digest stands for them."""
        return self.name if self.has_id or not self.name else f"#{digest_in(self.name)}"

    @property
    def digests(self) -> list[str]:
        """Those that a file may name it by."""
        return [digest_in(self.name), *(self.alias.digests if self.alias else ())]

    def is_named_by(self, written: str) -> bool:
        """As people or earlier runs wrote it: an id, the whole text, anything that ends in its digest, or a pattern."""
        is_own = digest_in(written) == digest_in(self.name) or fits(written, self.name) or fits(written, self.raw)
        return is_own or bool(self.alias and self.alias.is_named_by(written))


class Attempt(msgspec.Struct, frozen=True, gc=False):
    of: Task
    passed: bool | None

    @property
    def task(self) -> str:
        return self.of.name


def attempts(tree: SpanTree, traces: list[Trace], settings: TaskSettings, listed: OutcomeTable) -> dict[str, Attempt]:
    """By trace id."""
    ids, recorded = (trace_attribute(tree, traces, key) for key in (settings.id, settings.passed))
    sources = tree.frame.cells(names.SOURCE).texts(tree.rows[tree.roots])
    found = {}
    for trace, task_id, own, source in zip(traces, ids, recorded, sources, strict=True):
        task = task_named(trace.task) if task_id is None or task_id == "" else _task_with(key_text(task_id))
        if trace.first_prompt and not task.has_id:
            task = msgspec.structs.replace(task, alias=task_named(trace.first_prompt))
        passed = listed.of(trace.trace_id, source or "", task.name)
        if passed is None:
            passed = settings.by_trace.get(trace.trace_id, None if own is None else outcome_in(own))
        found[trace.trace_id] = Attempt(task, False if passed is None and listed.only_passes else passed)
    return found


def trace_attribute(tree: SpanTree, traces: list[Trace], key: str) -> list[Any]:
    """Each trace's value: its root's, or else its first LLM call's, since a hand-made root often has no metadata."""
    if not (attribute := tree.frame.attribute(key)):
        return [None] * len(traces)
    values = attribute.take(tree.rows[tree.roots])
    gaps = [at for at, value in enumerate(values) if value is None and traces[at].llm_calls]
    positions = np.array([traces[at].llm_calls[0].position for at in gaps], dtype=int)
    for at, value in zip(gaps, attribute.take(tree.rows[positions]), strict=True):
        values[at] = value
    return values


@lru_cache(maxsize=4096)
def _task_with(task_id: str) -> Task:
    name = redact(task_id)
    return Task(name if name == task_id else f"{name} #{digest(task_id)}", task_id, has_id=True)


def task_named(request: str) -> Task:
    text = "" if is_masked(request) else " ".join(request.split())
    return Task(distinct_name(text, _LONGEST_NAME), text[:_LONGEST_NAME], has_id=False)
