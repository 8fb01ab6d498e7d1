"""Runs of tasks. A run is one trace, or all the traces of a session."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import reduce

import msgspec

from ..coding.paths import SCRATCH_FILE
from ..model.effects import FILE, Effect, EffectReader, Effects
from ..model.needs import ARGUMENTS, MESSAGES, OUTCOMES, TOOL_CALLS
from ..model.records import Trace
from ..model.tasks import Task, task_named
from ..values import canonical
from .traces import Traces
from .verdict import BLOCK, PASS, REVIEW, UNCHECKED

_TEMPORARY_FOLDER = re.compile(r"^(?:/private)?/(?:tmp|var/folders/[^/]+/[^/]+/T)/[^/]+/")
_NONE: Effects = frozenset()


class Run(msgspec.Struct, gc=False):
    rows: list[int]  # the places of its traces among those that were read, oldest first
    session: str
    start: int
    task: Task
    passed: bool | None
    effects: Effects
    earlier: Effects  # of the session's turns before it


class Runs:
    """Takes batches of traces, and gives their runs."""

    def __init__(self, *, by_session: bool = True) -> None:
        self._by_session = by_session
        self._traces: list[Run] = []

    def add(self, traces: Traces) -> None:
        starts = traces.runs.start.astype("int64").tolist()
        sessions = sessions_in(traces)
        for trace, start in zip(traces, starts, strict=True):
            session, attempt = trace.conversation.session_id * self._by_session, traces.attempt(trace)
            is_first = session and sessions[trace.trace_id][0] is trace
            earlier = earlier_effects(traces, trace) if is_first else _NONE
            task = attempt.of
            if self._by_session and not task.has_id and trace.conversation.earlier:
                # With no session, a turn is a run by itself. What led up to it tells one "yes" from another.
                task = (
                    session_task(traces, trace) if session else task_named(" ".join(trace.conversation.user_messages))
                )
            rows = [len(self._traces)]
            self._traces.append(Run(rows, session, start, task, attempt.passed, effects_of(traces, trace), earlier))

    def folded(self, groups: Sequence[Hashable] | None = None) -> list[Run]:
        """A session is cut where its traces name another task, or are in another of the `groups`, one a trace."""
        runs = [run for run in self._traces if not run.session]
        latest: dict[str, tuple[Run, Hashable]] = {}
        for turn in sorted((run for run in self._traces if run.session), key=lambda run: run.start):
            group = groups[turn.rows[0]] if groups else None
            run, its_group = latest.get(turn.session, (None, None))
            is_other_task = run and run.task.has_id and turn.task.has_id and run.task != turn.task
            if run is None or is_other_task or (None not in (group, its_group) and group != its_group):
                effects = turn.effects if run else united(turn.earlier, turn.effects)
                runs.append(run := msgspec.structs.replace(turn, rows=list(turn.rows), effects=effects))
            else:
                run.rows += turn.rows
                run.task = turn.task if turn.task.has_id else run.task
                run.passed = run.passed if turn.passed is None or run.passed is False else turn.passed
                run.effects = united(run.effects, turn.effects)
            latest[turn.session] = run, its_group if group is None else group
        return sorted(runs, key=lambda run: run.rows[0])


def sessions_in(traces: Traces) -> dict[str, list[Trace]]:
    """For each trace's id, its session's traces in this batch, oldest first. A trace with no session is alone."""
    sessions: defaultdict[str, list[Trace]] = defaultdict(list)
    found = {}
    for _, _, trace in sorted(zip(traces.runs.start.astype("int64"), traces.runs.trace_id, traces, strict=True)):
        session = trace.conversation.session_id
        found[trace.trace_id] = sessions[session] if session else []
        found[trace.trace_id].append(trace)
    return found


def session_task(traces: Traces, trace: Trace) -> Task:
    """The trace's task if it has an id, and otherwise the first thing that its user said."""
    task = traces.attempt(trace).of
    return task if task.has_id else task_named("".join(trace.conversation.user_messages[:1]))


def worst(verdicts: Iterable[str]) -> str:
    return min(verdicts, key=(BLOCK, REVIEW, UNCHECKED, PASS).index)


def united(*parts: Effects) -> Effects:
    return reduce(lambda one, other: None if one is None or other is None else one | other, parts)


def effects_of(traces: Traces, trace: Trace) -> Effects:
    """What the trace's own calls changed. For a coding agent, that is the files that it leaves changed."""
    names = traces.settings.names
    is_unanswered = any(names[request.tool].role in ("write", "message", "shell") for _, request in trace.unanswered)
    # Beside calls that are recorded, one that the model wrote as text did not run.
    is_unread = trace.unseen & TOOL_CALLS and (trace.unseen & MESSAGES or not trace.tool_calls)
    if (trace.absent | trace.lost) & TOOL_CALLS or is_unread or (is_unanswered and trace.ending != "paused"):
        return None
    reader = EffectReader(trace, traces.settings, traces.targets)
    if (work := traces.work_of(trace)) is None:
        return reader.of(trace.tool_calls)
    is_masked = any(call.role == "shell" and call.lacks(ARGUMENTS) for call in trace.tool_calls)
    if is_masked or work.is_too_complex or any(edit.lost & OUTCOMES for edit in work.edits):
        return None
    applied = [edit for edit in work.edits if edit.status == "applied"]
    gone = {
        path for path, last in {edit.path: edit for edit in applied}.items() if last.own and last.operation == "delete"
    }
    kept = (edit.path for edit in applied if not (edit.scratch and SCRATCH_FILE.search(edit.path)))
    paths = {_TEMPORARY_FOLDER.sub("", path) for path in kept if path not in gone}
    editing = {edit.step for edit in work.edits}
    others = reader.of(call for call in trace.tool_calls if call.step not in editing)
    return united(others, frozenset(Effect(FILE, canonical({"path": path})) for path in paths))


def earlier_effects(traces: Traces, trace: Trace) -> Effects:
    """A prompt whose history has calls in it is taken to have them all."""
    if trace.conversation.lacking & TOOL_CALLS or (trace.conversation.gap() and not trace.earlier_calls):
        return None
    return EffectReader(trace, traces.settings, traces.targets).of(trace.earlier_calls)
