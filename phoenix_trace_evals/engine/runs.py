"""Runs of tasks. A run is one trace, or all the traces of a session."""

import re
from collections.abc import Iterable, Sequence

import msgspec

from ..coding.paths import SCRATCH_FILE
from ..coding.work import Work
from ..model.effects import FILE, Effect, EffectReader, Effects
from ..model.needs import ARGUMENTS, MESSAGES, OUTCOMES, TOOL_CALLS
from ..model.records import Trace
from ..model.tasks import Task, task_named
from ..values import canonical
from .traces import Traces
from .verdict import BLOCK, PASS, REVIEW, UNCHECKED

_TEMPORARY_FOLDER = re.compile(r"^(?:/private)?/(?:tmp|var/folders/[^/]+/[^/]+/T)/[^/]+/")


class Run(msgspec.Struct, gc=False):
    rows: list[int]  # the places of its traces among those that were read, oldest first
    session: str
    start: int
    group: str | None  # such as its prompt's version, if runs are being split by that
    task: Task
    passed: bool | None
    effects: Effects
    earlier_effects: Effects = frozenset()  # of the session's turns that were not read

    def is_continued_by(self, turn: "Run") -> bool:
        """A session's next turn belongs to this run unless it names another task, or is in another group."""
        is_other_task = self.task.has_id and turn.task.has_id and self.task != turn.task
        return not is_other_task and (self.group is None or turn.group is None or self.group == turn.group)

    def extend(self, turn: "Run") -> None:
        self.rows += turn.rows
        self.group = self.group or turn.group
        self.effects = united(self.effects, turn.effects)
        if turn.task.has_id:
            self.task = turn.task
        if turn.passed is not None and self.passed is not False:
            self.passed = turn.passed


class Runs:
    """Takes batches of traces, and gives their runs. Unless it goes `by_session`, each trace is a run."""

    def __init__(self, *, by_session: bool = True) -> None:
        self._by_session = by_session
        self._turns: list[Run] = []  # one for each trace

    def add(self, traces: Traces, groups: Sequence[str | None] = ()) -> None:
        for trace, group in zip(traces, groups or [None] * len(traces), strict=True):
            attempt, chat = traces.attempt(trace), trace.conversation
            session = chat.session_id if self._by_session else ""
            start = int(traces.tree.start[trace.start])
            turn = Run([len(self._turns)], session, start, group, attempt.of, attempt.passed, effects_of(traces, trace))
            if session and traces.session_of(trace)[0] is trace:
                turn.earlier_effects = earlier_effects(traces, trace)
            if self._by_session and chat.earlier and not turn.task.has_id:
                # With no session, a turn is a run by itself. What led up to it tells one "yes" from another.
                turn.task = session_task(traces, trace) if session else task_named(" ".join(chat.user_messages))
            self._turns.append(turn)

    def joined(self) -> list[Run]:
        """The runs, in the order in which they were read, with each session's turns joined."""
        runs = [turn for turn in self._turns if not turn.session]
        latest: dict[str, Run] = {}  # by session
        for turn in sorted((turn for turn in self._turns if turn.session), key=lambda turn: turn.start):
            run = latest.get(turn.session)
            if run and run.is_continued_by(turn):
                run.extend(turn)
                continue
            effects = turn.effects if run else united(turn.earlier_effects, turn.effects)
            latest[turn.session] = msgspec.structs.replace(turn, rows=list(turn.rows), effects=effects)
            runs.append(latest[turn.session])
        return sorted(runs, key=lambda run: run.rows[0])


def session_task(traces: Traces, trace: Trace) -> Task:
    """The trace's task if it has an id, and otherwise the first thing that its user said."""
    task = traces.attempt(trace).of
    return task if task.has_id else task_named(next(iter(trace.conversation.user_messages), ""))


def worst(verdicts: Iterable[str]) -> str:
    return min(verdicts, key=(BLOCK, REVIEW, UNCHECKED, PASS).index)


def united(*parts: Effects) -> Effects:
    """All of these effects, which are unknown if any part is."""
    known = [part for part in parts if part is not None]
    return frozenset().union(*known) if len(known) == len(parts) else None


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
    editing_steps = {edit.step for edit in work.edits}
    return united(reader.of(call for call in trace.tool_calls if call.step not in editing_steps), _changed_files(work))


def _changed_files(work: Work) -> Effects:
    """Less scratch files, and those that the agent made and then deleted."""
    applied = [edit for edit in work.edits if edit.status == "applied"]
    last_edits = {edit.path: edit for edit in applied}
    deleted = {path for path, edit in last_edits.items() if edit.own and edit.operation == "delete"}
    paths = {edit.path for edit in applied if not (edit.scratch and SCRATCH_FILE.search(edit.path))} - deleted
    return frozenset(Effect(FILE, canonical({"path": _TEMPORARY_FOLDER.sub("", path)})) for path in paths)


def earlier_effects(traces: Traces, trace: Trace) -> Effects:
    """What the session changed before this trace. A prompt whose history has calls in it is taken to have them all."""
    if trace.conversation.lacking & TOOL_CALLS or (trace.conversation.gap() and not trace.earlier_calls):
        return None
    return EffectReader(trace, traces.settings, traces.targets).of(trace.earlier_calls)
