"""`detour`: the run went one way, gave that up, and went another."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from rapidfuzz import fuzz

from ...model.coding.paths import name_of
from ...model.coding.records import Edit
from ...model.records import ToolCall
from ...model.secrets import quote
from .course import Course, Sign

# Putting back one slip in a long run is no detour.
_LEAST_SHARE = 0.15
_ALIKE = 80  # percent
_COMPARED = 500  # characters
_SOON = 4  # calls
_UNDOING = {"cancel", "delete"}
_LOGGING = re.compile(r"\bprint(?:ln!?|f)?\(|console\.log|breakpoint\(|\bpdb\b")


class _DeadEnd(NamedTuple):
    calls: list[int]
    reason: str
    elsewhere: bool = False  # it was in a file that the fix does not touch


def backtracking(course: Course) -> Sign:
    found = [*_undone_edits(course), *_undone_writes(course), *_other_routes(course), *_new_strategies(course)]
    calls = {step: "abandoned" for end in found for step in end.calls}
    spent = sum(any(end.calls[0] <= call.step <= end.calls[-1] for end in found[:20]) for call, _ in course.moves)
    telling = [end for end in found if end.elsewhere or spent >= _LEAST_SHARE * len(course.moves)]
    return Sign(calls, telling[0].reason if telling else "")


def _undone_edits(course: Course) -> Iterator[_DeadEnd]:
    """Not a slip that is put back and redone, nor a change set aside for a test, nor tidying up at the end."""
    standing = [edit for edit in course.edits if edit.status == "applied"]
    for undone, end, how in _undoings(course):
        first, name = undone[0], name_of(undone[0].path)
        steps = [edit.step for edit in undone]
        again = [edit for edit in standing if name_of(edit.path) == name and edit.step > end]
        instead = again or [edit for edit in standing if name_of(edit.path) != name and edit.step > first.step]
        was_tried = any(action.runs for action in course.actions[first.step : end])
        is_restored = bool(again) and _restores(course, undone, end, again[0])
        if instead and not is_restored and (was_tried or not again) and not _LOGGING.search(first.added):
            yield _DeadEnd(
                [*steps, end], how.format(quote(name, 60)), was_tried and not again and first.kind == "source"
            )


def _restores(course: Course, undone: list[Edit], end: int, again: Edit) -> bool:
    """It ran the tests without its change, to see whether they failed before, and made much the same change again."""
    if any(again.added == old.added for old in undone):
        return True
    is_alike = any(
        not (old.added and again.added) or fuzz.partial_ratio(old.added[:_COMPARED], again.added[:_COMPARED]) > _ALIKE
        for old in undone
    )
    return is_alike and any(action.runs for action in course.actions[end : again.step])


def _undoings(course: Course) -> Iterator[tuple[list[Edit], int, str]]:
    """Edits to one file, the call that undid them, and how it did."""
    made: dict[tuple[str, str, str], Edit] = {}
    reverted: dict[str, list[Edit]] = {}
    for edit in course.edits:
        name = name_of(edit.path)
        if edit.status == "reverted":
            reverted.setdefault(name, []).append(edit)
        elif edit.status == "applied" and edit.removed != edit.added:
            if first := made.pop((name, edit.added, edit.removed), None):
                yield [first], edit.step, "edited {}, then changed it back"
            made[name, edit.removed, edit.added] = edit
    for edits in reverted.values():
        last = edits[-1]
        undid_itself = len(edits) > 1 and last.added == edits[0].removed
        later = (action.step for action in course.actions[last.step :] if action.action == "vcs")
        yield edits, last.step if undid_itself else next(later, last.step), "edited {}, then reverted it"
    created: dict[str, Edit] = {}
    for edit in course.work.edits if course.work else ():
        if edit.own and edit.kind == "source" and not edit.scratch and edit.status == "applied":
            first = created.setdefault(name_of(edit.path), edit)
            if edit.operation == "delete" and _was_tried_alone(course, first, edit):
                yield [first], edit.step, "made {}, then deleted it and went another way"


def _was_tried_alone(course: Course, made: Edit, deleted: Edit) -> bool:
    is_tested = any(made.order < run.order < deleted.order and not run.scratch for run in course.tests)
    return is_tested and not any(made.order < edit.order < deleted.order for edit in course.edits)


def _undone_writes(course: Course) -> Iterator[_DeadEnd]:
    """It made something and unmade it, with no word from the user between."""
    made: list[ToolCall] = []
    for call, action in course.moves:
        if action.action != "write" or not call.succeeded:
            continue
        made = [one for one in made[-20:] if one.turn == call.turn]
        deeds = course.traces.deeds(call)
        if deeds.isdisjoint(_UNDOING):
            made += [] if "update" in deeds else [call]
            continue
        ids = [value for value in course.traces.target(call).values() if len(value) > 1]
        for first in made:
            if any(one in first.result and one not in first.arguments for one in ids):
                yield _DeadEnd([first.step, call.step], f"{quote(call.tool, 60)} undid {quote(first.tool, 60)}")


def _other_routes(course: Course) -> Iterator[_DeadEnd]:
    """A tool failed for good, and another did its job."""
    if course.work or not any(course.failed):
        return
    for failure in course.traces.failures_of(course.trace):
        last = failure.calls[-1]
        instead = failure.recovered_by if failure.recovery == "substitute" else ""
        if failure.recovery == "none" and failure.changed_course:
            later = (call for call, _ in course.moves if call.step > last.step and call.succeeded)
            alike = (call.tool for call in later if call.role == last.role and call.turn == last.turn)
            instead = next(alike, "") if last.side_effect or course.trace.ending == "answer" else ""
        if instead and instead != failure.tool:
            reason = f"{quote(failure.tool, 60)} failed ({quote(failure.error, 60)}), so it used {quote(instead, 60)}"
            yield _DeadEnd([call.step for call in failure.calls], reason)


def _new_strategies(course: Course) -> Iterator[_DeadEnd]:
    """It had changed something, saw that fail, and said that it would try another way, and did."""
    start = 0
    for before, step in zip(course.steps, course.steps[1:], strict=False):
        if step.opening == "strategy" and step.said and before.status == "failed":
            first = step.calls[0].step
            tried = course.changes[bisect_left(course.changes, start) : bisect_left(course.changes, first)]
            if tried and any(first <= one < first + _SOON for one in course.changes):
                yield _DeadEnd([*tried, first - 1], f'dropped its first approach: "{quote(step.said, 80)}"')
            start = first
