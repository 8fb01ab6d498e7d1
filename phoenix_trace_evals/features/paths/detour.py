"""`detour`: the run went one way, gave that up, and went another."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple, TypeVar

from rapidfuzz import fuzz

from ...coding.paths import name_of
from ...coding.records import Action, Edit
from ...model.records import ToolCall
from ...patterns import regex
from ...privacy import quote
from .facts import RunFacts, Symptom

# Putting back one slip in a long run is no detour.
_LEAST_SHARE = 0.15
_PERCENT_ALIKE = 80
_CHARACTERS_COMPARED = 500
_SOON = 4  # calls
_WRITES_RECALLED = 20  # a deletion is set against so many of the latest writes
_UNDOING = {"cancel", "delete"}
_LOGGING = regex(r"\bprint(?:ln!?|f)?\(|console\.log|breakpoint\(|\bpdb\b")
_Record = TypeVar("_Record", Edit, Action, ToolCall)


class _DeadEnd(NamedTuple):
    calls: list[int]
    reason: str
    elsewhere: bool = False  # it was in a file that the fix does not touch


class _Undoing(NamedTuple):
    edits: list[Edit]  # to one file
    step: int  # of the call that undid them
    how: str  # with a gap for the file's name


def detour(facts: RunFacts) -> Symptom:
    dead_ends = [*_undone_edits(facts), *_undone_writes(facts), *_other_routes(facts), *_new_strategies(facts)]
    calls = {step: "abandoned" for end in dead_ends for step in end.calls}
    in_dead_ends = set().union(*(range(end.calls[0], end.calls[-1] + 1) for end in dead_ends))
    is_much = sum(call.step in in_dead_ends for call, _ in facts.work_calls) >= _LEAST_SHARE * len(facts.work_calls)
    return Symptom(calls, next((end.reason for end in dead_ends if is_much or end.elsewhere), ""))


def _undone_edits(facts: RunFacts) -> Iterator[_DeadEnd]:
    """Edits that were undone, but not a slip that is redone, a change set aside for a test, or final tidying."""
    if not facts.work:
        return
    standing: defaultdict[str, list[Edit]] = defaultdict(list)
    for edit in facts.edits:
        if edit.status == "applied":
            standing[name_of(edit.path)].append(edit)
    latest_edits = sorted(((edits[-1].step, name) for name, edits in standing.items()), reverse=True)[:2]
    for undone, end, how in chain(_changed_back(facts), _reverted(facts), _deleted_again(facts, facts.work.edits)):
        first = undone[0]
        name = name_of(first.path)
        again = _first_after(standing[name], end)
        was_tried = _any_in(facts.checks, first.step, end)
        if again:
            is_dropped = was_tried and not _restores(facts, undone, end, again)
        else:
            is_dropped = any(step > first.step and other != name for step, other in latest_edits)
        if is_dropped and not _LOGGING.search(first.added):
            elsewhere = was_tried and not again and first.kind == "source"
            yield _DeadEnd([*(edit.step for edit in undone), end], how.format(quote(name, 60)), elsewhere)


def _restores(facts: RunFacts, undone: list[Edit], end: int, again: Edit) -> bool:
    """It ran the tests without its change, to see whether they failed before, and made much the same change again."""
    if any(again.added == old.added for old in undone):
        return True
    new = again.added[:_CHARACTERS_COMPARED]
    olds = (edit.added[:_CHARACTERS_COMPARED] for edit in undone)
    is_alike = any(not (old and new) or fuzz.partial_ratio(old, new) > _PERCENT_ALIKE for old in olds)
    return is_alike and _any_in(facts.checks, end, again.step)


def _changed_back(facts: RunFacts) -> Iterator[_Undoing]:
    made: dict[tuple[str, str, str], Edit] = {}
    for edit in facts.edits:
        if edit.status == "applied" and edit.removed != edit.added:
            name = name_of(edit.path)
            if first := made.pop((name, edit.added, edit.removed), None):
                yield _Undoing([first], edit.step, "edited {}, then changed it back")
            made[name, edit.removed, edit.added] = edit


def _reverted(facts: RunFacts) -> Iterator[_Undoing]:
    by_file: defaultdict[str, list[Edit]] = defaultdict(list)
    for edit in facts.edits:
        if edit.status == "reverted":
            by_file[name_of(edit.path)].append(edit)
    git_calls = [action for action in facts.actions if action.action == "vcs"]
    for edits in by_file.values():
        last = edits[-1]
        undid_itself = len(edits) > 1 and last.added == edits[0].removed
        git_call = _first_after(git_calls, last.step - 1)
        end = git_call.step if git_call and not undid_itself else last.step
        yield _Undoing(edits, end, "edited {}, then reverted it")


def _deleted_again(facts: RunFacts, all_edits: list[Edit]) -> Iterator[_Undoing]:
    """A new source file that was tested, with no edit to the project beside it."""
    created: dict[str, Edit] = {}
    tests = [run.order for run in facts.tests if not run.scratch]
    edits = [edit.order for edit in facts.edits]
    for edit in all_edits:
        if edit.own and edit.kind == "source" and not edit.scratch and edit.status == "applied":
            first = created.setdefault(name_of(edit.path), edit)
            between = first.order + 1, edit.order
            if edit.operation == "delete" and _any_in(tests, *between) and not _any_in(edits, *between):
                yield _Undoing([first], edit.step, "made {}, then deleted it and went another way")


def _first_after(records: Sequence[_Record], step: int) -> _Record | None:
    at = bisect_right(records, step, key=lambda record: record.step)
    return records[at] if at < len(records) else None


def _any_in(ordered: Sequence[int], start: int, stop: int) -> bool:
    return bisect_left(ordered, start) < bisect_left(ordered, stop)


def _undone_writes(facts: RunFacts) -> Iterator[_DeadEnd]:
    """It made something and unmade it, with no word from the user between."""
    made: list[ToolCall] = []
    for call, action in facts.work_calls:
        if action.action != "write" or not call.succeeded:
            continue
        made = [write for write in made[-_WRITES_RECALLED:] if write.turn == call.turn]
        verbs = facts.traces.settings.names[call.tool].actions
        if verbs.isdisjoint(_UNDOING):
            if "update" not in verbs:
                made.append(call)
            continue
        ids = [value for value in facts.traces.targets.of(call).values() if len(value) > 1]
        for first in made:
            if any(id_ in first.result and id_ not in first.arguments for id_ in ids):
                yield _DeadEnd([first.step, call.step], f"{quote(call.tool, 60)} undid {quote(first.tool, 60)}")


def _other_routes(facts: RunFacts) -> Iterator[_DeadEnd]:
    """A tool failed for good, and another did its job."""
    if facts.work or not any(facts.failed):
        return
    worked: defaultdict[tuple[str, int], list[ToolCall]] = defaultdict(list)
    for call, _ in facts.work_calls:
        if call.succeeded:
            worked[call.role, call.turn].append(call)
    for failure in facts.traces.failures_of(facts.trace):
        last = failure.calls[-1]
        instead = failure.recovered_by if failure.recovery == "substitute" else ""
        went_on = failure.changed_course and (last.side_effect or facts.trace.ending == "answer")
        if failure.recovery == "none" and went_on and (later := _first_after(worked[last.role, last.turn], last.step)):
            instead = later.tool
        if instead and instead != failure.tool:
            reason = f"{quote(failure.tool, 60)} failed ({quote(failure.error, 60)}), so it used {quote(instead, 60)}"
            yield _DeadEnd([call.step for call in failure.calls], reason)


def _new_strategies(facts: RunFacts) -> Iterator[_DeadEnd]:
    """It had changed something, saw that fail, and said that it would try another way, and did."""
    start = 0
    for before, step in pairwise(facts.steps):
        if step.opening == "strategy" and step.said and before.status == "failed":
            first = step.calls[0].step
            tried = facts.changes[bisect_left(facts.changes, start) : bisect_left(facts.changes, first)]
            if tried and _any_in(facts.changes, first, first + _SOON):
                yield _DeadEnd([*tried, first - 1], f'dropped its first approach: "{quote(step.said, 80)}"')
            start = first
