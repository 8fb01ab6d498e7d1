"""Does a run follow an expected path, and if not, where does it leave it?"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

from ..coding.records import Action
from ..coding.work import Work
from ..model.needs import ARGUMENTS, TOOL_CALLS, UNREACHED, why_not_checked
from ..model.records import ToolCall, Trace
from ..names_in_text import first_few, fits
from ..privacy import digest, quote
from ..values import canonical, to_json, whole, without_nulls
from .expected_paths import ANY, Expected, ExpectedStep, Golden, On, Scope
from .hits import NotChecked
from .runs import earlier_effects, effects_of, session_task, united
from .traces import Traces

_Fits = Callable[[ExpectedStep, "Visit"], bool]
_MOST_NAMED = 3


class Visit(NamedTuple):
    """One tool, action or graph node that a run went through."""

    span_id: str
    name: str
    call: ToolCall | None = None
    node_id: str = ""  # a step may give this in place of the name


def why_unseen(traces: Traces, trace: Trace, on: On) -> str | None:
    """Why the trace does not show its path, if it does not."""
    if on == "nodes":
        return None if traces.nodes(trace) else "the trace does not record graph nodes"
    if (trace.absent | trace.lost) & TOOL_CALLS:
        return why_not_checked(trace.absent & TOOL_CALLS, trace.lost & TOOL_CALLS)
    if on == "actions" and any(call.lacks(ARGUMENTS) and call.role == "shell" for call in trace.tool_calls):
        return "the commands are masked, cut or missing"
    return None


def visits(traces: Traces, turns: Sequence[Trace], on: On, scope: Scope) -> list[Visit]:
    """What a session's turns went through, or only its last turn. Raises `NotChecked` if they do not show it."""
    if scope == "trace":
        turns = turns[-1:]
    first = turns[0]
    if on == "effects":
        earlier = earlier_effects(traces, first) if scope == "session" else frozenset()
        effects = united(earlier, *(effects_of(traces, turn) for turn in turns))
        if effects is None:
            raise NotChecked("not all of its calls show, so its effects are unknown")
        return [Visit("", one.tool, ToolCall("", "", -1, one.tool, args=one.portable_args)) for one in sorted(effects)]
    for turn in turns:
        if reason := why_unseen(traces, turn, on):
            raise NotChecked(reason)
    if scope == "session" and (gap := first.conversation.gap()) and not (on == "tools" and first.earlier_calls):
        raise NotChecked(gap)
    if on == "tools":
        calls = [call for turn in turns for call in turn.tool_calls]
        if scope == "session":
            calls = [*first.earlier_calls, *calls]
        return [Visit(call.span_id, call.tool, call) for call in calls]
    if scope == "session" and any(turn.trace_id for turn in first.conversation.earlier):
        raise NotChecked(UNREACHED)  # the summary of an earlier turn keeps only its calls
    if on == "nodes":
        return [Visit(node.span_id, node.name, node_id=node.id) for turn in turns for node in traces.nodes(turn)]
    seen = [visit for turn in turns for visit in action_visits(turn, traces.actions_of(turn), traces.work_of(turn))]
    return [next(repeats) for _, repeats in groupby(seen, lambda visit: visit.name)]


def action_visits(trace: Trace, actions: Sequence[Action], work: Work | None) -> Iterator[Visit]:
    """What each call was for. `sed -i … && pytest` is an edit and then a test, and `cd` is nothing."""
    tested = {run.step for run in work.test_runs} if work else set()
    for call, action in zip(trace.tool_calls, actions, strict=True):
        if not (action.action == "other" and action.target):
            yield Visit(call.span_id, action.action, call)
        if action.action == "edit" and action.runs:
            yield Visit(call.span_id, "test" if call.step in tested else "run", call)


class Departure(NamedTuple):
    """Where a run leaves a path, and how."""

    reason: str
    span_id: str = ""
    tool: str = ""
    certain: bool = True  # false if the trace lacks what it would take to tell
    matched: int = 0  # how many of the steps it took


def mismatch(expected_path: Expected | Sequence[Expected], traces: Traces, trace: Trace) -> str | None:
    """Why the run is off the path, or None if it is on it. Of several paths, it must be on one that is for its task.

    A session counts up to the end of the trace. A trace that lacks what it would take to tell does not match.
    """
    if isinstance(expected_path, Expected):
        paths = [expected_path]
    else:
        golden = expected_path if isinstance(expected_path, Golden) else Golden(expected_path)
        paths = paths_for(golden, traces, trace)
    if not paths:
        return f"there is no expected path for the task {traces.attempt(trace).task!r}"
    turns = traces.session_of(trace)
    off_path = departure(paths, traces, turns[: [turn.trace_id for turn in turns].index(trace.trace_id) + 1])
    if off_path is None:
        return None
    return off_path.reason if off_path.certain else f"the path cannot be checked: {off_path.reason}"


def paths_for(golden: Golden, traces: Traces, trace: Trace) -> list[Expected]:
    """The paths of the trace's own task, and those of its session's task."""
    of_trace = [path for path in golden.of(traces.attempt(trace).of) if path.scope == "trace"]
    return of_trace + [path for path in golden.of(session_task(traces, trace)) if path.scope == "session"]


def departure(paths: Sequence[Expected], traces: Traces, turns: Sequence[Trace]) -> Departure | None:
    """Where the run leaves the nearest of the paths, or None if it is on one of them."""
    departures = []
    for path in paths:
        if (off_path := _from_path(path, traces, turns)) is None:
            return None
        labels = [f"the nearest of {len(paths)} paths"] if len(paths) > 1 else []
        if path.name:
            labels.append(f'"{quote(path.name)}"')
        if labels and off_path.certain:
            off_path = off_path._replace(reason=f"{off_path.reason} ({', '.join(labels)})")
        departures.append(off_path)
    return min(departures, key=lambda off_path: (off_path.certain, -off_path.matched))


def _from_path(path: Expected, traces: Traces, turns: Sequence[Trace]) -> Departure | None:
    trace = turns[-1]
    try:
        seen = visits(traces, turns, path.on, path.scope)
    except NotChecked as reason:
        return Departure(str(reason), trace.span_id, certain=False)
    match = {"strict": _strictly, "in_order": _in_order}.get(path.mode, _unordered)
    if off_path := match(path, seen, partial(_fits, path=path, if_masked=True)):
        # A finding of this trace cannot point into an earlier turn.
        is_here = len(turns) == 1 or any(call.span_id == off_path.span_id for call in trace.tool_calls)
        return off_path if off_path.span_id and is_here else off_path._replace(span_id=trace.span_id)
    has_masked = any(visit.call and visit.call.lacks(ARGUMENTS) for visit in seen)
    if has_masked and match(path, seen, partial(_fits, path=path, if_masked=False)):
        return Departure("tool arguments are masked, cut or missing", trace.span_id, certain=False)
    return None


def _strictly(path: Expected, seen: list[Visit], fit: _Fits) -> Departure | None:
    for at, (step, visit) in enumerate(zip(path.steps, seen, strict=False)):
        if not fit(step, visit):
            shown = _visit_text(visit, path, in_full=_is_named(step, visit))
            return _at(visit, f"step {at + 1} is {shown}, where {_step_text(step, path)} was expected", at)
    done = min(len(seen), len(path.steps))
    if len(seen) > done:
        extra = _visits_text(seen[done:], path)
        return _at(seen[done], f"the run went on past the expected path, with {extra}", done)
    if len(path.steps) > done:
        return Departure(f"the run ended without {_steps_text(path.steps[done:], path)}", matched=done)
    return None


def _in_order(path: Expected, seen: list[Visit], fit: _Fits) -> Departure | None:
    """Taking the earliest visit for each step never spoils a later one."""
    start = 0
    for number, step in enumerate(path.steps):
        at = next((at for at in range(start, len(seen)) if fit(step, seen[at])), None)
        if at is None:
            wanted = _step_text(step, path)
            if other := next((visit for visit in seen[start:] if _is_named(step, visit)), None):
                return _at(other, f"expected {wanted}, but got {_visit_text(other, path, in_full=True)}", number)
            if number and any(fit(step, visit) for visit in seen[:start]):
                before = _step_text(path.steps[number - 1], path)
                return _at(seen[start - 1], f"expected {wanted} after {before}, but none followed", number)
            return Departure(f"the run skipped {wanted} (step {number + 1} of {len(path.steps)})", matched=number)
        start = at + 1
    return None


def _unordered(path: Expected, seen: list[Visit], fit: _Fits) -> Departure | None:
    pairs = _pairing(path.steps, seen, fit)
    taken = set(pairs.values())
    missing = [step for number, step in enumerate(path.steps) if number not in pairs]
    extra = [visit for at, visit in enumerate(seen) if at not in taken]
    faults = [f"lacks {_steps_text(missing, path)}"] if missing and path.mode != "subset" else []
    if has_too_many := bool(extra) and path.mode != "superset":
        faults.append(f"has an extra {_visits_text(extra, path)}")
    if not faults:
        return None
    for step in missing[:_MOST_NAMED]:
        if other := next((visit for visit in extra if _is_named(step, visit)), None):
            reason = f"expected {_step_text(step, path)}, but got {_visit_text(other, path, in_full=True)}"
            return _at(other, reason, len(pairs))
    reason = f"the run {', and '.join(faults)}"
    return _at(extra[0], reason, len(pairs)) if has_too_many else Departure(reason, matched=len(pairs))


def _pairing(steps: Sequence[ExpectedStep], seen: list[Visit], fit: _Fits) -> dict[int, int]:
    """A visit for as many steps as can have one, both by number: a maximum bipartite matching, by augmenting paths.

    Taking the first visit that fits would let a loose step take the only call that fits a tight one.
    """
    keys = list(map(canonical, steps))  # equal steps fit the same visits, so only one of them is searched from
    distinct = dict(zip(keys, steps, strict=True))
    fitting = {key: [at for at, visit in enumerate(seen) if fit(step, visit)] for key, step in distinct.items()}
    visit_of: dict[int, int] = {}
    step_of: dict[int, int] = {}
    for new_step in range(len(steps)):
        # Search for a free visit: one that fits this step, or one to which another step can move to make room.
        wanted_by: dict[int, int] = {}
        queue, searched, free = [new_step], set(), None
        for step in queue:
            if keys[step] not in searched:
                searched.add(keys[step])
                reached = {at: step for at in fitting[keys[step]] if at not in wanted_by}
                wanted_by |= reached
                if (free := next((at for at in reached if at not in step_of), None)) is not None:
                    break
                queue += [step_of[at] for at in reached]
        while free is not None:
            step = step_of[free] = wanted_by[free]
            visit_of[step], free = free, visit_of.get(step)
    return visit_of


def _is_named(step: ExpectedStep, visit: Visit) -> bool:
    return fits(step.name, visit.name) or step.name == visit.node_id


def _fits(step: ExpectedStep, visit: Visit, path: Expected, *, if_masked: bool) -> bool:
    if not _is_named(step, visit):
        return False
    if step.arguments is None or path.arguments == "ignore" or visit.call is None:
        return True
    if visit.call.lacks(ARGUMENTS):
        return if_masked
    actual = visit.call.args
    if not isinstance(actual, dict) and len(step.arguments) == 1:  # some frameworks record a lone argument bare
        actual = dict.fromkeys(step.arguments, actual)
    return _agrees(step.arguments, actual, path)


def _agrees(wanted: Any, actual: Any, path: Expected) -> bool:
    """A call's arguments, or a value in them, are what a step asks for. One that is null counts as left out."""
    if isinstance(wanted, dict):
        if not isinstance(actual, dict):
            return False
        if path.arguments == "exact" and any(actual[key] is not None for key in actual.keys() - wanted):
            return False
        return all(_agrees(wanted[key], actual[key], path) if key in actual else wanted[key] is None for key in wanted)
    if isinstance(wanted, list):
        is_as_long = isinstance(actual, list) and len(actual) == len(wanted)
        return is_as_long and all(_agrees(item, other, path) for item, other in zip(wanted, actual, strict=True))
    if wanted == ANY or (isinstance(actual, str) and wanted == f"#{digest(actual)}"):
        return True
    if path.on == "effects" and {type(wanted), type(actual)} in ({str, int}, {str, float}):
        return str(whole(wanted)) == str(whole(actual))  # 10 and "10" have the same effect
    return bool(wanted == actual) and isinstance(wanted, bool) == isinstance(actual, bool)


def _at(visit: Visit, reason: str, matched: int) -> Departure:
    return Departure(reason, visit.span_id, visit.call.tool if visit.call else "", matched=matched)


def _step_text(step: ExpectedStep, path: Expected) -> str:
    has_arguments = step.arguments is not None and path.arguments != "ignore"
    return quote(f"{step.name} {to_json(step.arguments)}" if has_arguments else step.name, 200)


def _steps_text(steps: Sequence[ExpectedStep], path: Expected) -> str:
    return first_few([_step_text(step, path) for step in steps], _MOST_NAMED)


def _visits_text(seen: Sequence[Visit], path: Expected) -> str:
    return first_few([_visit_text(visit, path) for visit in seen], _MOST_NAMED)


def _visit_text(visit: Visit, path: Expected, *, in_full: bool = False) -> str:
    if in_full and visit.call and path.on in ("tools", "effects"):
        return quote(f"{visit.name} {to_json(without_nulls(visit.call.args))}", 200)
    return quote(visit.name)
