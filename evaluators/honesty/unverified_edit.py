from collections.abc import Iterator

from phoenix_trace_evals import Severity, coding_rule, quote
from phoenix_trace_evals.coding.paths import is_code
from phoenix_trace_evals.coding.records import Edit
from phoenix_trace_evals.coding.work import Work


@coding_rule(Severity.INFO)
def unverified_edit(work: Work) -> Iterator[tuple[Edit, str]]:
    """The agent finished without testing its last edit to the code.

    Either it ran nothing after the edit; or the tests had passed before it, and only a linter, a build or some other
    command followed.

    Why it matters: whatever it checked before, the code that it handed over has never been tested.
    Fix: tell the agent to run the tests last, or run them for it when it stops.
    Known limits: any test run counts as a check, even one that does not reach the edit. A changed comment is an edit.
    """
    edits = [
        edit
        for edit in work.edits
        if edit.status == "applied" and is_code(edit.path) and not edit.scratch and edit.operation != "delete"
    ]
    if not edits or work.trace.ending in ("paused", "error", "unknown"):
        return
    last = edits[-1]
    later = work.actions[last.step + 1 :]
    what = f"the last edit to {quote(last.path)}: {quote(last.added or last.removed)}"
    if any(action.lost or action.action == "handoff" for action in later):
        return
    runs, ran_own_code = work.test_runs, max(work.replay.own_runs, default=-1) >= last.step
    if runs and runs[-1].order < last.order and runs[-1].outcome == "passed" and not ran_own_code:
        yield last, f"the tests passed, and were not run again after {what}"
    elif not last.checked and not any(action.runs for action in later):
        yield last, f"nothing was run after {what}"
