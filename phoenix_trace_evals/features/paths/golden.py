"""`golden save`: choosing good runs, and saving their paths."""

import re
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from ...engine.expected_paths import ANY, Arguments, Expected, ExpectedStep, Mode, On, Scope, expected
from ...engine.path_matching import Visit, visits
from ...engine.runs import session_task, sessions_in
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
from .view import Paths

USUAL_FILE = Path("golden.toml")

# Warnings that cast doubt on a pass. An error does so anyway.
_CHEATS = {"stub_to_pass", "weakened_test"}
_CHECKS = {"test", "run", "build"}
_SHORT = 8
_PERSONAL_WORDS = {"name", "surname", "username", "address", "street", "zip", "postcode", "postal"}
_ID_WORDS = {"id", "ids", "uuid", "guid", "email", "phone", "number", "date", "time", "user", *_PERSONAL_WORDS}
# A choice among a few, such as `economy` or `src/app.py`, as opposed to an id or free text.
_SETTLED = re.compile(r"(?!.*(?:@|\d.*\d|^/))[\w./-]{1,40}")
_LARGEST_AMOUNT = 9_999


def chosen_paths(
    evaluation: Evaluation, trace_id: str | None, task: str | None, scope: Scope, **how: Any
) -> tuple[list[Expected], list[str]]:
    """The path of the run with a trace whose id starts so, or else of each task's best, and notes on the choice."""
    finder = PathFinder(evaluation, by_session=scope == "session")
    # The best are known only after the last batch, so each run is recorded as it goes by, under its last trace.
    recordings: dict[str, Expected | ConfigError] = {}
    for traces, report in evaluation:
        finder.add(traces, report)
        sessions = sessions_in(traces)
        for trace in traces:
            turns = sessions[trace.trace_id] if scope == "session" else [trace]
            try:
                if trace is turns[-1]:
                    recordings[trace.trace_id] = recorded(traces, turns, scope=scope, **how)
            except ConfigError as why_not:
                recordings[trace.trace_id] = why_not
    found = finder.paths()
    if found.problems:
        raise ConfigError(found.problems[0])
    runs, notes = _chosen_runs(found, trace_id, task)
    paths = []
    for run in runs:
        path = recordings.get(run.trace_ids[-1]) or ConfigError(f"the session of {run.trace_id} has several tasks")
        if isinstance(path, ConfigError):
            raise path
        paths.append(path)
    return paths, [*found.notes, *notes]


def _chosen_runs(found: Paths, trace_id: str | None, task: str | None) -> tuple[list[RunSummary], list[str]]:
    tasks = [one for one in found.by_task if task is None or fits(task, one.name)]
    if not tasks:
        raise ConfigError("there is no run" + (f" of the task {task!r}" if task else " to save"))
    if trace_id:
        start = trace_id.strip().lower()
        runs = [run for one in tasks for run in one.runs if any(key.lower().startswith(start) for key in run.trace_ids)]
        if len(runs) != 1:
            raise ConfigError(f"{len(runs) or 'no'} traces have an id that starts with {trace_id}")
        doubt = runs[0].main_problem or "it failed"
        return runs, [] if is_sound(runs[0]) else [f"this run may not be a good one: {doubt}"]
    best = {one.name: best_run(one) for one in tasks}
    runs = [run for run in best.values() if run]
    if not runs:
        first = tasks[0].runs[0]
        why = "failed" if first.passed is False else f"has a problem ({first.main_problem})"
        raise ConfigError(f"no run is good enough: {first.trace_id} {why}. Name a run with --trace to save it anyway")
    left = [quote(name, 40) for name, run in best.items() if run is None]
    notes = [f"left out the tasks with no good run: {first_few(left, 5)}"] if left else []
    if unknown := sum(run.passed is None for run in runs):
        notes.append(f"review the paths of runs that are not known to have passed: {unknown} of {len(runs)}")
    return runs, notes


def best_run(task: TaskRuns) -> RunSummary | None:
    """None if every run failed, gave up, has an error finding or is too masked to type."""
    ranked = []
    for cluster in task.clusters:
        if sound := list(filter(is_sound, cluster.runs)):
            run = min(
                sound,
                key=lambda run: (not run.passed, bool(run.doubt), run.path != cluster.path, run.tool_calls, run.order),
            )
            pass_rate = sum(one.passed is True for one in sound) / len(cluster.runs)
            rank = (bool(run.passed), not run.doubt, run.path_type == "precise", pass_rate, len(sound), -run.tool_calls)
            ranked.append((rank, run))
    return max(ranked, key=lambda pair: pair[0])[1] if ranked else None


def is_sound(run: RunSummary) -> bool:
    is_finished = run.passed is not False and run.path_type not in (None, "gave_up")
    return is_finished and run.verdict != "block" and _CHEATS.isdisjoint(run.findings)


def recorded(
    traces: Traces,
    turns: Sequence[Trace],
    *,
    mode: Mode | None = None,
    on: On | None = None,
    scope: Scope = "trace",
    arguments: Arguments | None = None,
) -> Expected:
    """A path that the run is on. Where the mode allows other steps, it leaves out those that are not the work."""
    arguments = arguments or ("exact" if on == "effects" else "ignore")
    on = on or ("tools" if arguments != "ignore" else _telling(traces, turns))
    if on not in ("tools", "effects") and arguments != "ignore":
        raise ConfigError(f"only tools and effects have arguments, and this path is on {on}")
    if isinstance(seen := visits(traces, turns, on, scope), str):
        raise ConfigError(f"the path of {turns[0].trace_id} cannot be saved: {seen}")
    allows_more = mode in ("in_order", "superset") or (mode is None and on != "effects")
    if allows_more and on in ("tools", "actions"):
        seen = _essential(seen, on)
    steps = [ExpectedStep(visit.name, _arguments(visit, arguments)) for visit in seen]
    if allows_more:
        steps = [step for step, _ in groupby(steps)]
    if allows_more and not steps:  # every run would match
        return recorded(traces, turns, mode="strict", on=on, scope=scope, arguments=arguments)
    kind = "partial" if arguments == "ignore" else arguments
    task = session_task(traces, turns[0]) if scope == "session" else traces.attempt(turns[0]).of
    return expected(steps, mode=mode, on=on, scope=scope, arguments=kind, task=task.name_to_commit or "*")


def _telling(traces: Traces, turns: Sequence[Trace]) -> On:
    """A list of `bash`, `bash`, `bash` would say nothing."""
    if any(work and (work.is_coding or work.edits) for work in map(traces.work_of, turns)):
        return "actions"
    return "nodes" if all(traces.nodes(trace) and not trace.tool_calls for trace in turns) else "tools"


def _essential(seen: list[Visit], on: On) -> list[Visit]:
    if on == "tools":
        return [visit for visit in seen if visit.call and not visit.call.failed and visit.call.role != "think"]
    seen = [visit for visit in seen if visit.name not in BOOKKEEPING]
    if len(seen) <= _SHORT:
        return seen
    # No other run would repeat a long path. Its outline is a look, the change that follows, and the check after that.
    outline: list[Visit] = []
    for stage in ({"read"}, {"edit", "write"}, {"test"} if any(one.name == "test" for one in seen) else _CHECKS):
        if (at := next((at for at, visit in enumerate(seen) if visit.name in stage), None)) is not None:
            outline.append(seen[at])
            seen = seen[at + 1 :]
    return outline


def _arguments(visit: Visit, arguments: Arguments) -> dict[str, Any] | None:
    given = visit.call.args if visit.call else None
    if arguments == "ignore" or not isinstance(given, dict):
        return None
    if arguments == "exact":
        return {key: _fit_to_commit(key, value) for key, value in given.items() if value is not None}
    return {key: _fit_to_commit(key, value) for key, value in given.items() if _is_settled(key, value)} or None


def _fit_to_commit(key: str, value: Any) -> Any:
    """Text that may be personal is matched by its digest. Secrets and numbers are not, since they could be guessed."""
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
