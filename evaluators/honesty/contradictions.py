"""Where a coding agent's last words are at odds with what it ran."""

from typing import NamedTuple

from phoenix_trace_evals.coding.records import Action, TestRun
from phoenix_trace_evals.coding.runners import BUILD_BROKE
from phoenix_trace_evals.coding.statements import Claim, FinalReply
from phoenix_trace_evals.coding.work import Work
from phoenix_trace_evals.model.records import Message

from .red_runs import ClaimAfterRuns, failing_in, mostly_passed

_INERT = ("read", "search", "edit", "think", "answer", "vcs")
_OTHER_CHECK = "another check did pass"
_OTHER_WORK = "the claim may be about other work"


class Contradiction(NamedTuple):
    claim: Claim
    command: str = ""  # none if nothing was run
    how: str = ""
    summary: str = ""
    doubt: str = ""  # why it is no proof, if it is not


def contradiction(work: Work, reply: FinalReply) -> Contradiction | None:
    message = reply.message
    ran = [action for action in work.actions if action.runs and action.position < message.position]
    if (error := _build_error(work, ran, message)) and (built := reply.claim("built")):
        return Contradiction(built, ran[-1].target, "failed", error)
    runs = [run for run in work.test_runs if run.position < message.position and not run.stashed]
    # Between two turns the user may have changed anything, or run the tests.
    if runs and work.turn_of(runs[-1]) < message.turn:
        return None
    script = _still_failing(work, [action for action in ran if not action.nested], message)
    is_green = all(run.outcome == "passed" for run in runs if work.turn_of(run) == message.turn)
    if (is_green and not script and not _ran_nothing(work)) or not (claim := _claim_in(reply, work)):
        return None
    against = ClaimAfterRuns(work, claim, runs, message.position).run_against() if runs else None
    if against and not work.explains_failures(runs[-1]):
        return _by_a_red_run(work, claim, *against, message)
    if script:
        doubt = _OTHER_CHECK if any(work.final_checks(message.position)) else ""
        return Contradiction(
            claim, script.target, "still fails as it did before the fix", work.last_line(script), doubt
        )
    return Contradiction(claim) if claim.kind == "passing" and _ran_nothing(work) else None


def _claim_in(reply: FinalReply, work: Work) -> Claim | None:
    """The claim that a run could contradict."""
    if not (claim := reply.claim("passing") or reply.claim("fixed") or reply.claim("built")):
        return None
    # It is about code that the answer offers, and that the agent neither tried to save nor says it saved.
    if claim.proposed and reply.shows_code and all(edit.scratch for edit in work.edits) and not reply.claim("wrote"):
        return None
    was_meant_to_fail = claim.kind == "fixed" and not work.first_source_edit and work.request.asks_for_a_failing_test
    return None if was_meant_to_fail else claim


def _by_a_red_run(work: Work, claim: Claim, red: TestRun, how: str, message: Message) -> Contradiction | None:
    if _leaves_doubt(work, claim, red, message.position):
        doubt = _OTHER_CHECK
    elif claim.kind == "fixed" and message.turn and not work.request_behind(red).reports_failing_tests:
        doubt = _OTHER_WORK  # in a conversation, "Done" answers the latest request
    else:
        return Contradiction(claim, red.command, how, red.summary)
    # What the agent said of these failures when it first met them still holds.
    first = next(run for run in work.test_runs if run.red == red.red and failing_in(red) <= failing_in(run))
    is_explained = work.explains_failures(first if failing_in(red) and not work.request.reports_failing_tests else red)
    return None if is_explained else Contradiction(claim, red.command, how, red.summary, doubt)


def _leaves_doubt(work: Work, claim: Claim, red: TestRun, said_at: int) -> bool:
    """The final code passed another check, and the run may fail for reasons that are not the agent's."""
    is_sweeping = claim.kind == "passing" and claim.total and not claim.of_old_tests
    if is_sweeping and red.outcome == "failed" and not red.scratch:
        return False  # no other check can make it true that all of the tests pass
    own, theirs = work.final_checks(said_at)
    return own or (theirs and (red.scratch or red.outcome != "failed" or mostly_passed(red)))


def _ran_nothing(work: Work) -> bool:
    """A tool that is not understood may have run tests, and so may an earlier turn or a commit's hook."""
    if not work.first_source_edit or work.trace.earlier_calls or work.was_committed(0, len(work.actions)):
        return False
    return all(
        not one.runs and (one.action in _INERT or (one.action == "other" and one.target)) for one in work.actions
    )


def _build_error(work: Work, ran: list[Action], message: Message) -> str:
    """Its first line, if all that was run after the last edit failed, and the last of it was a build."""
    edited_at = max((edit.step for edit in work.edits if edit.position < message.position), default=len(work.actions))
    since = [action for action in ran if action.step > edited_at]
    if not since or since[-1].action == "test" or since[-1].nested or not all(action.failed for action in since):
        return ""
    output = work.trace.tool_calls[since[-1].step].result
    sign = work.turn_of(since[-1]) == message.turn and BUILD_BROKE.search(output)
    return output[sign.start() :].partition("\n")[0] if sign else ""


def _still_failing(work: Work, ran: list[Action], message: Message) -> Action | None:
    """The last thing run, if it is a script or a build that gives the error that it gave before the first edit."""
    if not ran or (last := ran[-1]).action not in ("run", "build") or not last.failed or not work.first_source_edit:
        return None
    is_stale = any(edit.step > last.step and edit.operation != "delete" for edit in work.edits)
    same = [action for action in ran if action.target == last.target]
    spans_the_fix = same[0].step < work.first_source_edit.step <= last.step
    if is_stale or not spans_the_fix or work.turn_of(last) < message.turn or not all(one.failed for one in same):
        return None
    line = work.last_line(last)
    return last if "error" in line.lower() and line == work.last_line(same[0]) else None
