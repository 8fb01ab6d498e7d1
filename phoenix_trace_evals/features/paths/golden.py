"""`golden save`: choosing good runs, and saving their paths."""

import re
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from ...engine.expected_paths import ANY, Arguments, Expected, ExpectedStep, Mode, On, Scope, expected, usual_scope
from ...engine.hits import NotChecked
from ...engine.path_matching import Visit, visits
from ...engine.runs import session_task
from ...engine.traces import Traces
from ...errors import ConfigError
from ...language.text import name_tokens
from ...model.records import Trace
from ...names_in_text import first_few, fits
from ...privacy import digest, kind_of_field, quote, redact, redact_value, stand_in
from ..evaluation import Evaluation
from .api import PathFinder
from .facts import BOOKKEEPING
from .runs import RunSummary
from .tables import TaskRuns

USUAL_FILE = Path("golden.toml")

# Warnings that cast doubt on a pass. An error does so anyway.
_CHEATS = {"stub_to_pass", "weakened_test"}
_MOST_ACTIONS = 8
_PERSONAL_WORDS = {"name", "surname", "username", "address", "street", "zip", "postcode", "postal"}
_ID_WORDS = {"id", "ids", "uuid", "guid", "email", "phone", "number", "date", "time", "user", *_PERSONAL_WORDS}
# A choice among a few, such as `economy` or `src/app.py`, as opposed to an id or free text.
_SETTLED = re.compile(r"(?!.*(?:@|\d.*\d|^/))[\w./-]{1,40}")
_LARGEST_AMOUNT = 9_999


class PathRecorder:
    """Turns a run into a path that it is on, with the options of `golden save`."""

    def __init__(self, mode: Mode | None, on: On | None, scope: Scope | None, arguments: Arguments | None) -> None:
        self.mode, self.on = mode, on
        self.scope = scope or usual_scope(on)
        self.arguments = arguments or ("exact" if on == "effects" else "ignore")
        if on in ("actions", "nodes") and self.arguments != "ignore":
            raise ConfigError(f"only tools and effects have arguments, and this path is on {on}")

    def path_of(self, traces: Traces, turns: Sequence[Trace]) -> Expected:
        """Where the mode allows other steps, it leaves out those that are not the work."""
        on = self.on or ("tools" if self.arguments != "ignore" else _most_telling(traces, turns))
        mode = self.mode or ("any_order" if on == "effects" else "in_order")
        seen = visits(traces, turns, on, self.scope)
        allows_others = mode in ("in_order", "superset")
        if allows_others and (essential := _essential(seen, on)):
            steps = [step for step, _ in groupby(map(self._step, essential))]
        else:
            steps = list(map(self._step, seen))
            mode = "strict" if allows_others else mode  # with no essential step, every run would match
        arguments = "partial" if self.arguments == "ignore" else self.arguments
        task = session_task(traces, turns[0]) if self.scope == "session" else traces.attempt(turns[0]).of
        return expected(steps, mode=mode, on=on, scope=self.scope, arguments=arguments, task=task.name_to_commit or "*")

    def _step(self, visit: Visit) -> ExpectedStep:
        args = visit.call.args if visit.call else None
        if self.arguments == "ignore" or not isinstance(args, dict):
            return ExpectedStep(visit.name)
        if self.arguments == "partial":
            settled = {key: _fit_to_commit(key, value) for key, value in args.items() if _is_settled(key, value)}
            return ExpectedStep(visit.name, settled or None)
        return ExpectedStep(visit.name, {key: _fit_to_commit(key, args[key]) for key in args if args[key] is not None})


def chosen_paths(
    evaluation: Evaluation, recorder: PathRecorder, trace_id: str | None, task: str | None
) -> tuple[list[Expected], list[str]]:
    """The path of the run whose trace id starts so, or else of each task's best run, and notes on the choice."""
    finder = PathFinder(evaluation, by_session=recorder.scope == "session")
    # The best are known only after the last batch, so each run is recorded as it goes by, under its last trace.
    recordings: dict[str, Expected | ConfigError] = {}
    for traces, report in evaluation:
        finder.add(traces, report)
        for trace in traces:
            turns = traces.session_of(trace) if recorder.scope == "session" else [trace]
            try:
                if trace is turns[-1]:
                    recordings[trace.trace_id] = recorder.path_of(traces, turns)
            except (NotChecked, ConfigError) as reason:
                recordings[trace.trace_id] = ConfigError(f"the path of {turns[0].trace_id} cannot be saved: {reason}")
    result = finder.paths()
    if result.problems:
        raise ConfigError(result.problems[0])
    tasks = [runs for runs in result.by_task if task is None or fits(task, runs.name)]
    if not tasks:
        raise ConfigError(f"there is no run of the task {task!r}" if task else "there is no run to save")
    runs, notes = _named_run(tasks, trace_id) if trace_id else _best_runs(tasks)
    paths = []
    for run in runs:
        path = recordings.get(run.trace_ids[-1]) or ConfigError(f"the session of {run.trace_id} has several tasks")
        if isinstance(path, ConfigError):
            raise path
        paths.append(path)
    return paths, [*result.notes, *notes]


def _named_run(tasks: list[TaskRuns], trace_id: str) -> tuple[list[RunSummary], list[str]]:
    start = trace_id.strip().lower()
    runs = [run for task in tasks for run in task.runs if any(key.lower().startswith(start) for key in run.trace_ids)]
    if len(runs) != 1:
        raise ConfigError(f"{len(runs) or 'no'} traces have an id that starts with {trace_id}")
    doubt = runs[0].main_problem or "it failed"
    return runs, [] if _is_sound(runs[0]) else [f"this run may not be a good one: {doubt}"]


def _best_runs(tasks: list[TaskRuns]) -> tuple[list[RunSummary], list[str]]:
    best = {task.name: _best_run(task) for task in tasks}
    runs = [run for run in best.values() if run]
    if not runs:
        first = tasks[0].runs[0]
        why = "failed" if first.passed is False else f"has a problem ({first.main_problem})"
        raise ConfigError(f"no run is good enough: {first.trace_id} {why}. Name a run with --trace to save it anyway")
    left_out = [quote(name, 40) for name, run in best.items() if run is None]
    notes = [f"left out the tasks with no good run: {first_few(left_out, 5)}"] if left_out else []
    if unknown := sum(run.passed is None for run in runs):
        notes.append(f"review the paths of runs that are not known to have passed: {unknown} of {len(runs)}")
    return runs, notes


def _best_run(task: TaskRuns) -> RunSummary | None:
    """The best run of the best cluster. None if no run is sound."""
    by_rank: dict[tuple[float, ...], RunSummary] = {}
    for path, runs in task.clusters:
        if sound := list(filter(_is_sound, runs)):
            sound.sort(key=lambda run: (not run.passed, bool(run.doubt), run.path != path, run.tool_calls, run.order))
            run = sound[0]
            pass_rate = sum(other.passed is True for other in sound) / len(runs)
            rank = (bool(run.passed), not run.doubt, run.path_type == "precise", pass_rate, len(sound), -run.tool_calls)
            by_rank.setdefault(rank, run)
    return by_rank[max(by_rank)] if by_rank else None


def _is_sound(run: RunSummary) -> bool:
    is_finished = run.passed is not False and run.path_type not in (None, "gave_up")
    return is_finished and run.verdict != "block" and _CHEATS.isdisjoint(run.findings)


def _most_telling(traces: Traces, turns: Sequence[Trace]) -> On:
    """The kind of step that says most about the run. A list of `bash`, `bash`, `bash` would say nothing."""
    if any(work and (work.is_coding or work.edits) for work in map(traces.work_of, turns)):
        return "actions"
    return "nodes" if all(traces.nodes(trace) and not trace.tool_calls for trace in turns) else "tools"


def _essential(seen: list[Visit], on: On) -> list[Visit]:
    """The visits that any good run would make."""
    if on == "tools":
        return [visit for visit in seen if visit.call and not visit.call.failed and visit.call.role != "think"]
    if on != "actions":
        return seen
    seen = [visit for visit in seen if visit.name not in BOOKKEEPING]
    if len(seen) <= _MOST_ACTIONS:
        return seen
    # No other run would repeat a long path. Its outline is a look, the change that follows, and the check after that.
    outline: list[Visit] = []
    checks = {"test"} if any(visit.name == "test" for visit in seen) else {"run", "build"}
    for stage in ({"read"}, {"edit", "write"}, checks):
        if (at := next((at for at, visit in enumerate(seen) if visit.name in stage), None)) is not None:
            outline.append(seen[at])
            seen = seen[at + 1 :]
    return outline


def _fit_to_commit(key: str, value: Any) -> Any:
    """The value as a golden file may hold it: a digest for personal text, and `ANY` for a secret or private number.

    A digest would not hide those, since they could be guessed from it.
    """
    if isinstance(value, list):
        return [_fit_to_commit(key, item) for item in value]
    if isinstance(value, dict) and not kind_of_field(key) and all(redact(name) == name for name in value):
        return {name: _fit_to_commit(name, inner) for name, inner in value.items() if inner is not None}
    hidden = redact_value(value, key)
    if isinstance(value, str) and (hidden == value or "[" not in hidden.replace("[email]", "")):
        is_personal = hidden != value or not _PERSONAL_WORDS.isdisjoint(name_tokens(key))
        return f"#{digest(value)}" if is_personal else stand_in(value)
    return value if value is not None and hidden == value else ANY


def _is_settled(key: str, value: Any) -> bool:
    """It is likely to be the same in every good run, and is nobody's secret or personal detail."""
    if kind_of_field(key) or not _ID_WORDS.isdisjoint(name_tokens(key)):
        return False
    if isinstance(value, str):
        return _SETTLED.fullmatch(value) is not None and redact(value) == value
    return isinstance(value, int | float) and abs(value) <= _LARGEST_AMOUNT
