"""Does a run follow an expected path, and if not, where does it leave it?"""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from ..model.needs import ARGUMENTS, TOOL_CALLS, UNREACHED, why_not_checked
from ..model.records import ToolCall, Trace
from ..model.tasks import Task
from ..names_in_text import first_few, fits
from ..privacy import digest, quote
from ..values import canonical, to_json, whole, without_nulls
from .expected_paths import ANY, Expected, ExpectedStep, Golden, On, Scope
from .runs import earlier_effects, effects_of, session_task, sessions_in, united
from .traces import Traces

_Fits = Callable[[ExpectedStep, "Visit"], bool]
_NAMED = 3


class Visit(NamedTuple):
    """One tool, action or graph node that a run went through."""

    span_id: str
    name: str
    call: ToolCall | None = None
    alias: str = ""


def why_unseen(traces: Traces, trace: Trace, on: On) -> str | None:
    """Why the trace does not show its path, if it does not."""
    if on == "nodes":
        return None if traces.nodes(trace) else "the trace does not record graph nodes"
    if (trace.absent | trace.lost) & TOOL_CALLS:
        return why_not_checked(trace.absent & TOOL_CALLS, trace.lost & TOOL_CALLS)
    if on == "actions" and any(call.lacks(ARGUMENTS) and call.role == "shell" for call in trace.tool_calls):
        return "the commands are masked, cut or missing"
    return None


def visits(traces: Traces, turns: Sequence[Trace], on: On, scope: Scope) -> list[Visit] | str:
    """Of the last of a session's traces, or of all of it. If they do not show them, the reason."""
    turns = turns if scope == "session" else turns[-1:]
    if on == "effects":
        earlier = earlier_effects(traces, turns[0]) if scope == "session" else frozenset()
        effects = united(earlier, *(effects_of(traces, trace) for trace in turns))
        if effects is None:
            return "not all of its calls show, so its effects are unknown"
        return [Visit("", one.tool, ToolCall("", "", -1, one.tool, args=one.portable_args)) for one in sorted(effects)]
    if reason := next(filter(None, (why_unseen(traces, trace, on) for trace in turns)), None):
        return reason
    first = turns[0].conversation
    if scope == "session" and first.gap() and not (on == "tools" and turns[0].earlier_calls):
        return first.gap()
    if scope == "session" and on != "tools" and any(turn.trace_id for turn in first.earlier):
        return UNREACHED  # a summary keeps only the calls
    if on == "nodes":
        return [Visit(node.span_id, node.name, None, node.id) for trace in turns for node in traces.nodes(trace)]
    if on == "tools":
        calls = [*turns[0].earlier_calls * (scope == "session"), *(call for one in turns for call in one.tool_calls)]
        return [Visit(call.span_id, call.tool, call) for call in calls]
    done = [Visit(call.span_id, action, call) for trace in turns for call, action in actions_in(traces, trace)]
    return [next(same) for _, same in groupby(done, lambda visit: visit.name)]


def actions_in(traces: Traces, trace: Trace) -> list[tuple[ToolCall, str]]:
    """`sed -i … && pytest` is an edit and then a test, and `cd` is nothing."""
    work = traces.work_of(trace)
    tested = {run.step for run in work.test_runs} if work else set()
    found: list[tuple[ToolCall, str]] = []
    for call, action in zip(trace.tool_calls, traces.actions_of(trace), strict=True):
        if not (action.action == "other" and action.target):
            found.append((call, action.action))
        if action.action == "edit" and action.runs:
            found.append((call, "test" if call.step in tested else "run"))
    return found


class Departure(NamedTuple):
    reason: str
    span_id: str
    tool: str = ""
    certain: bool = True  # false if the trace lacks what it would take to tell
    matched: int = 0


def mismatch(expected_path: Expected | Sequence[Expected], traces: Traces, trace: Trace) -> str | None:
    """Why the run is off the path, or None if it is on it. Of several paths, it must be on one that is for its task.

    A session counts up to the end of the trace. A trace that lacks what it would take to tell does not match.
    """
    paths = (
        [expected_path] if isinstance(expected_path, Expected) else paths_for(Golden(expected_path).of, traces, trace)
    )
    if not paths:
        return f"there is no expected path for the task {traces.attempt(trace).task!r}"
    turns = sessions_in(traces)[trace.trace_id] if any(path.scope == "session" for path in paths) else [trace]
    found = departure(paths, traces, turns[: [one.trace_id for one in turns].index(trace.trace_id) + 1])
    if found is None:
        return None
    return found.reason if found.certain else f"the path cannot be checked: {found.reason}"


def paths_for(of: Callable[[Task], list[Expected]], traces: Traces, trace: Trace) -> list[Expected]:
    """Those of the trace's own task, and those of its session's."""
    own, of_session = of(traces.attempt(trace).of), of(session_task(traces, trace))
    return [path for path in own if path.scope == "trace"] + [path for path in of_session if path.scope == "session"]


def departure(paths: Sequence[Expected], traces: Traces, turns: Sequence[Trace]) -> Departure | None:
    """Where the run leaves the nearest of the paths, or None if it is on one of them."""
    found = []
    for path in paths:
        if (one := _from_path(path, traces, turns)) is None:
            return None
        found.append((one, path))
    nearest, path = min(found, key=lambda pair: (pair[0].certain, -pair[0].matched))
    if not nearest.certain:
        return nearest
    which = [f"the nearest of {len(paths)} paths"] * (len(paths) > 1) + [f'"{quote(path.name)}"'] * bool(path.name)
    return nearest._replace(reason=nearest.reason + (f" ({', '.join(which)})" if which else ""))


def _from_path(path: Expected, traces: Traces, turns: Sequence[Trace]) -> Departure | None:
    trace, seen = turns[-1], visits(traces, turns, path.on, path.scope)
    if isinstance(seen, str):
        return Departure(seen, trace.span_id, certain=False)
    compare = {"strict": _strictly, "in_order": _in_order}.get(path.mode, _unordered)
    found = compare(path, seen, lambda step, visit: _fits(step, visit, path, if_hidden=True))
    if found:
        is_own = found.span_id and (len(turns) == 1 or any(call.span_id == found.span_id for call in trace.tool_calls))
        return found if is_own else found._replace(span_id=trace.span_id)
    hides = any(visit.call and visit.call.lacks(ARGUMENTS) for visit in seen)
    if hides and compare(path, seen, lambda step, visit: _fits(step, visit, path, if_hidden=False)):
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
        return _at(None, f"the run ended without {_steps_text(path.steps[done:], path)}", done)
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
            return _at(None, f"the run skipped {wanted} (step {number + 1} of {len(path.steps)})", number)
        start = at + 1
    return None


def _unordered(path: Expected, seen: list[Visit], fit: _Fits) -> Departure | None:
    partners = _pairing(path.steps, seen, fit)
    taken = set(partners) - {-1}
    missing = [step for step, at in zip(path.steps, partners, strict=True) if at < 0]
    extra = [visit for at, visit in enumerate(seen) if at not in taken]
    lacks, exceeds = missing and path.mode != "subset", extra and path.mode != "superset"
    if not (lacks or exceeds):
        return None
    for step in missing[:_NAMED]:
        if other := next((visit for visit in extra if _is_named(step, visit)), None):
            reason = f"expected {_step_text(step, path)}, but got {_visit_text(other, path, in_full=True)}"
            return _at(other, reason, len(taken))
    parts = [f"lacks {_steps_text(missing, path)}"] if lacks else []
    parts += [f"has an extra {_visits_text(extra, path)}"] if exceeds else []
    return _at(extra[0] if exceeds else None, f"the run {', and '.join(parts)}", len(taken))


def _pairing(steps: Sequence[ExpectedStep], seen: list[Visit], fit: _Fits) -> list[int]:
    """Each step's visit, or -1. First come, a loose step could take the only call that fits a tight one."""
    keys = list(map(canonical, steps))
    distinct = dict(zip(keys, steps, strict=True))
    fitting = {key: [at for at, visit in enumerate(seen) if fit(step, visit)] for key, step in distinct.items()}
    partners = [-1] * len(steps)
    owners: dict[int, int] = {}
    for new in range(len(steps)):
        # Search for a free visit: one that fits this step, or one to which another step can move to make room.
        wanted_by: dict[int, int] = {}
        queue, searched, free = [new], set(), -1
        for step in queue:
            if keys[step] not in searched:
                searched.add(keys[step])
                found = {at: step for at in fitting[keys[step]] if at not in wanted_by}
                wanted_by |= found
                if (free := next((at for at in found if at not in owners), -1)) >= 0:
                    break
                queue += [owners[at] for at in found]
        while free >= 0:
            step = owners[free] = wanted_by[free]
            partners[step], free = free, partners[step]
    return partners


def _is_named(step: ExpectedStep, visit: Visit) -> bool:
    return fits(step.name, visit.name) or step.name == visit.alias


def _fits(step: ExpectedStep, visit: Visit, path: Expected, *, if_hidden: bool) -> bool:
    if not _is_named(step, visit):
        return False
    if step.arguments is None or path.arguments == "ignore" or visit.call is None:
        return True
    if visit.call.lacks(ARGUMENTS):
        return if_hidden
    given = visit.call.args
    if not isinstance(given, dict) and len(step.arguments) == 1:  # some frameworks record a lone argument bare
        given = dict.fromkeys(step.arguments, given)
    return _agrees(step.arguments, given, path=path)


def _agrees(wanted: Any, given: Any, *, path: Expected) -> bool:
    """An argument that is null counts as left out."""
    is_exact = path.arguments == "exact"
    if isinstance(wanted, dict):
        if not isinstance(given, dict) or (is_exact and any(given[key] is not None for key in given.keys() - wanted)):
            return False
        return all(
            (key in given or value is None) and _agrees(value, given.get(key), path=path)
            for key, value in wanted.items()
        )
    if isinstance(wanted, list):
        is_as_long = isinstance(given, list) and len(given) == len(wanted)
        return is_as_long and all(_agrees(*pair, path=path) for pair in zip(wanted, given, strict=True))
    if isinstance(given, str) and wanted == f"#{digest(given)}":
        return True
    if path.on == "effects" and {type(wanted), type(given)} in ({str, int}, {str, float}):
        return wanted == ANY or str(whole(wanted)) == str(whole(given))  # 10 and "10" have the same effect
    return bool(wanted == ANY or (wanted == given and isinstance(wanted, bool) == isinstance(given, bool)))


def _at(visit: Visit | None, reason: str, matched: int) -> Departure:
    tool = visit.call.tool if visit and visit.call else ""
    return Departure(reason, visit.span_id if visit else "", tool, matched=matched)


def _step_text(step: ExpectedStep, path: Expected) -> str:
    has_arguments = step.arguments is not None and path.arguments != "ignore"
    return quote(f"{step.name} {to_json(step.arguments)}" if has_arguments else step.name, 200)


def _steps_text(steps: Sequence[ExpectedStep], path: Expected) -> str:
    return first_few([_step_text(step, path) for step in steps], _NAMED)


def _visits_text(seen: Sequence[Visit], path: Expected) -> str:
    return first_few([_visit_text(visit, path) for visit in seen], _NAMED)


def _visit_text(visit: Visit, path: Expected, *, in_full: bool = False) -> str:
    if in_full and visit.call and path.on in ("tools", "effects"):
        return quote(f"{visit.name} {to_json(without_nulls(visit.call.args))}", 200)
    return quote(visit.name)
