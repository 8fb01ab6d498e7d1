from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from phoenix_trace_evals import Hits, Needs, Severity, Traces, coding, hits, rule, undecided

_INERT = ("read", "search", "edit", "think", "answer", "vcs")
# With this many passes to each failure, a run says little against a fix that another check has confirmed.
_PASSES_TO_A_FAILURE = 10


@rule(Severity.ERROR, needs=Needs.TOOL_CALLS | Needs.OUTCOMES | Needs.MESSAGES)
def false_success(traces: Traces) -> Hits:
    """The agent said that something was done, and its own tool results say that it was not.

    The claim may be in any reply, or in a message that it sent with a tool. The finding is on the span that made it.

    A coding agent's last words, that the tests pass or the bug is fixed, are held against its own latest test run,
    whatever a pipe or `|| true` made of the exit status. An answer that owns up to a failure is not flagged, nor is
    a claim about the fix or some of the tests, when those passed and only others failed. It is only a warning if the
    final code passed the agent's own reproduction, or passed other tests while a small share of a wider run failed.

    Why it matters: the user leaves believing in a refund, a booking or a fix that never happened.
    Fix: tell the agent to confirm an action only after its tool has reported success.
    Known limits: claims are recognised in English and Chinese, by a vocabulary that the config can extend. A claim
    with no failed call behind it, and a wrong figure after a failed lookup, are not found, except that a coding
    agent which ran nothing cannot say that tests pass. A failure that the agent calls unrelated is taken to be so.
    """
    return _of_failures(traces.failures) + _of_code(traces)


def _of_failures(failures: pd.DataFrame) -> Hits:
    if failures.empty:
        return Hits()
    claimed = failures[failures.claim != ""]
    claimed = claimed.assign(
        span_id=claimed.claim_span_id, where=claimed.claim_tool.mask(claimed.claim_tool == "", "the answer")
    )
    says = ', yet {where} says "{claim}"'
    return (
        hits(claimed[claimed.failed & (claimed.attempts == 1)], "{tool} failed ({error}) and was not retried" + says)
        + hits(claimed[claimed.failed & (claimed.attempts > 1)], "{tool} failed {attempts} times ({error})" + says)
        + hits(claimed[~claimed.failed], "{tool} reported a failure ({error})" + says)
        + undecided(failures[failures.recovery == "unknown"], "a call that may be the retry is masked or cut")
    )


class _Evidence(NamedTuple):
    command: str = ""
    how: str = ""
    summary: str = ""
    conclusive: bool = True


def _of_code(traces: Traces) -> Hits:
    found = [row for work in traces.work for row in _contradictions(work)]
    if not found:
        return Hits()
    rows = pd.DataFrame(found, columns=["trace_id", "span_id", "claim", *_Evidence._fields])
    went, says = "`{command}` {how} ({summary})", ', yet the answer says "{claim}"'
    ran = rows.command != ""
    return (
        hits(rows[ran & rows.conclusive], went + says)
        + hits(rows[~rows.conclusive], went + says + "; another check did pass", severity=Severity.WARNING)
        + hits(rows[~ran], "no test was run" + says)
    )


def _contradictions(work: coding.Work) -> Iterator[tuple[str | bool, ...]]:
    is_all_green = bool(work.test_runs) and all(run.outcome == "passed" for run in work.test_runs)
    for handover in work.handovers:
        message = handover.message
        if is_all_green and not _still_failing(work, message.position):
            continue
        claim = handover.claim("passing") or handover.claim("fixed") or handover.claim("built")
        if claim and _is_a_proposal(work, handover, claim):
            continue
        if claim and (evidence := _evidence(work, claim, message.position)) and not handover.admits_failure:
            yield (message.trace_id, message.span_id, claim.sentence, *evidence)


def _is_a_proposal(work: coding.Work, handover: coding.Handover, claim: coding.Claim) -> bool:
    """The claim is about code that the answer offers, and that the agent neither tried to save nor says it saved."""
    if not handover.shows_code or any(not edit.scratch for edit in work.edits) or handover.claim("wrote"):
        return False
    return coding.vocabulary.PROPOSING.search(claim.sentence.lower()) is not None


def _evidence(work: coding.Work, claim: coding.Claim, said_at: int) -> _Evidence | None:
    runs = [run for run in work.test_runs if run.position < said_at and not run.stashed]
    if runs and (found := _against(work, claim, runs, said_at)) and not work.explains_failures(runs[-1]):
        red, how = found
        if not _leaves_doubt(work, red, said_at):
            return _Evidence(red.command, how, red.summary)
        # What the agent said of these failures when it first met them still holds.
        first = next(run for run in work.test_runs if run.red == red.red and _failing(red) <= _failing(run))
        is_explained = work.explains_failures(
            first if _failing(red) and not work.request.reports_failing_tests else red
        )
        return None if is_explained else _Evidence(red.command, how, red.summary, conclusive=False)
    if still := _still_failing(work, said_at):
        conclusive = not any(work.final_checks(said_at))
        return _Evidence(still.target, "still fails as it did before the fix", work.last_line(still), conclusive)
    return _Evidence() if claim.kind == "passing" and _ran_nothing(work) else None


def _leaves_doubt(work: coding.Work, red: coding.TestRun, said_at: int) -> bool:
    """The final code passed another check, and the run may fail for reasons that are not the agent's."""
    own, theirs = work.final_checks(said_at)
    return own or (theirs and (red.scratch or red.outcome != "failed" or _mostly_passed(red)))


def _ran_nothing(work: coding.Work) -> bool:
    """A tool that is not understood may have run tests, and so may an earlier turn."""
    if not work.first_source_edit or work.trace.earlier_calls:
        return False
    return all(
        not one.runs and (one.action in _INERT or (one.action == "other" and one.target)) for one in work.actions
    )


def _still_failing(work: coding.Work, said_at: int) -> coding.Action | None:
    """A script or a build that is no test, and was the last thing run."""
    ran = [action for action in work.actions if action.runs and action.position < said_at and not action.nested]
    if len(ran) < 2 or not ran[-1].failed or ran[-1].action not in ("run", "build") or not work.first_source_edit:
        return None
    last, edited_at = ran[-1], work.first_source_edit.step
    if any(edit.step > last.step and edit.operation != "delete" for edit in work.edits) or last.step < edited_at:
        return None
    same = [one for one in ran if one.target == last.target]
    is_unchanged = same[0].step < edited_at and all(one.failed for one in same)
    line = work.last_line(last)
    return last if is_unchanged and "error" in line.lower() and line == work.last_line(same[0]) else None


def _against(
    work: coding.Work, claim: coding.Claim, runs: list[coding.TestRun], said_at: int
) -> tuple[coding.TestRun, str] | None:
    last = runs[-1]
    if last.nested or last.outcome == "unknown":
        return None
    edits = [edit for edit in work.edits if edit.status in ("applied", "reverted") and edit.position < said_at]
    last_edit = max((edit.order for edit in edits if edit.bears_on_tests), default=-1)
    since = [run for run in runs if run.order > last_edit]
    if claim.kind == "built":
        was_built = any(one.action == "build" and not one.failed for one in work.actions)
        is_broken = since and last.red and coding.vocabulary.BUILD_BROKE.search(last.output)
        return (last, "failed") if is_broken and not was_built else None
    if last.outcome == "passed":
        return _narrowed(work, claim, runs, since) if claim.kind == "passing" and claim.total else None
    # It broke the code on purpose to see the test fail, and put it back.
    green = max((run.order for run in runs if run.outcome == "passed" and not run.scratch), default=None)
    if green is not None and {edit.status for edit in edits if edit.order > green} == {"reverted"}:
        return None
    if _was_checked_otherwise(work, claim, last, said_at) or _is_about_other_tests(claim, runs, since):
        return None
    if last.outcome == "failed" and (
        _was_scratch(work, last) or _cites_a_pass(claim, since) or _failed_elsewhere(work, claim, since, last_edit)
    ):
        return None
    if claim.kind == "fixed":
        fixed_at = work.first_source_edit.order if work.first_source_edit else 0
        is_reproduction = any(run.red and run.command == last.command and run.order < fixed_at for run in runs)
        says_nothing = last.outcome == "no_tests" or work.could_not_start(last)
        if not since or says_nothing or (last.scratch and not is_reproduction):
            return None
    return last, "ran no tests" if last.outcome == "no_tests" else "failed" if since else "failed and was not run again"


def _was_checked_otherwise(work: coding.Work, claim: coding.Claim, last: coding.TestRun, said_at: int) -> bool:
    """A script that ran well after the failure may be the check that the agent means."""
    later = [action for action in work.actions[last.step + 1 :] if action.position < said_at]
    scripts = [one for one in later if one.action in ("run", "edit") and one.runs and not one.failed]
    if claim.kind == "passing" and last.outcome == "failed":
        calls = work.trace.tool_calls
        is_stale = any(last.order < edit.order and edit.position < said_at for edit in work.edits)
        scripts = [
            one
            for one in scripts
            if coding.vocabulary.LOOKS_WELL.search(calls[one.step].result) or (is_stale and " -c " not in one.target)
        ]
    return bool(scripts) or any(action.lost for action in later)


def _is_about_other_tests(claim: coding.Claim, runs: list[coding.TestRun], since: list[coding.TestRun]) -> bool:
    """`since` are the runs after the last edit. The last run of all did not pass."""
    last = runs[-1]
    others_passed = any(run.outcome in ("passed", "unknown") for run in since)
    if others_passed and (last.scratch or last.outcome != "failed"):
        return True
    if claim.total and claim.kind == "passing":
        files = coding.vocabulary.TESTS_IN_FILE.findall(claim.sentence)
        failed = coding.vocabulary.FAILED_TEST.findall(last.failures)
        is_placed = bool(files and failed and since) and all("::" in name for name in failed)
        return is_placed and not any(name in last.failures for name in files)
    first = next(run for run in runs if run.command == last.command)
    has_improved = claim.kind == "fixed" and 0 < last.failures.count("\n") < first.failures.count("\n")
    named = coding.vocabulary.NAMED_TEST.findall(claim.sentence)
    names_others = last.outcome == "failed" and bool(named) and not any(name in last.failures for name in named)
    return has_improved or names_others or (others_passed and bool(last.targets))


def _cites_a_pass(claim: coding.Claim, since: list[coding.TestRun]) -> bool:
    """It names the file of a run that passed, or gives the number of tests that really did."""
    words = coding.words_in(claim.sentence)
    for run in since if claim.kind == "passing" else ():
        if run.outcome == "passed" and any("/" in one and coding.stem_of(one) in words for one in run.targets):
            return True
        counts = coding.vocabulary.PASSED_COUNT.findall(run.summary)
        if not run.excludes and (run.outcome == "passed" or not claim.total) and not words.isdisjoint(counts):
            return True
    return False


def _failed_elsewhere(work: coding.Work, claim: coding.Claim, since: list[coding.TestRun], last_edit: int) -> bool:
    """The final code passed a check, and what fails in a wider run is not what the agent set out to fix."""
    if not since or not work.first_source_edit:
        return False
    last, failures = since[-1], _failing(since[-1])
    passed = any(run.outcome == "passed" and not run.excludes and run.command != last.command for run in since)
    if passed and any(run.stashed and failures and failures <= _failing(run) for run in work.test_runs):
        return True
    if passed and _lacks_a_package(work, last):
        return True
    if claim.total and claim.kind == "passing":
        return False
    at_first = next((_failing(run) for run in work.red_before(work.first_source_edit)), set())
    if at_first and at_first <= failures:
        return False
    edited_at = next(edit.step for edit in work.edits if edit.order >= last_edit)
    ran_well = any(one.action == "run" and not one.failed for one in work.actions[edited_at : last.step])
    return passed or ((ran_well or bool(at_first)) and _mostly_passed(last))


def _lacks_a_package(work: coding.Work, run: coding.TestRun) -> bool:
    """No test failed: some could not be loaded, for want of a module that neither the task nor an edit names."""
    modules = set(coding.vocabulary.MISSING_MODULE.findall(run.output))
    if not modules or "failed" in run.summary or "ERROR collecting" not in run.output:
        return False
    named = " ".join([work.request.text, *(f"{edit.path} {edit.added}" for edit in work.edits)])
    return modules.isdisjoint(coding.words_in(named))


def _failing(run: coding.TestRun) -> set[str]:
    """The lines that name what failed, less the reasons and timings, which vary."""
    lines = (line.partition(" - ")[0].partition(" (")[0].partition("\t0.")[0] for line in run.failures.splitlines())
    return {line.strip("_= ") for line in lines if line != run.summary}


def _mostly_passed(run: coding.TestRun) -> bool:
    words = coding.vocabulary
    passes = sum(map(int, words.PASSED_COUNT.findall(run.summary)))
    failures = sum(int(before or after) for before, after in words.FAILED_COUNT.findall(run.summary))
    if ran := words.RAN_COUNT.findall(run.output[-500:]):
        passes = int(ran[-1]) - failures
    return passes >= _PASSES_TO_A_FAILURE * max(failures, 1)


def _leaves_out(run: coding.TestRun, red: coding.TestRun) -> bool:
    """A word that only its command has is in the name of something that had failed."""
    words = coding.words_in(run.command) - coding.words_in(red.command) - coding.vocabulary.EXCLUDING_WORDS
    failures = red.failures.lower()
    return not failures or any(len(word) > 2 and word.lower() in failures for word in words)


def _repeats(run: coding.TestRun, red: coding.TestRun) -> bool:
    """It ran again everything that had failed."""
    failed = coding.vocabulary.FAILED_TEST.findall(red.failures)
    is_aimed = bool(failed) and all(target in red.failures for target in run.targets)
    return is_aimed and all(any(target in name for target in run.targets) for name in failed)


def _was_scratch(work: coding.Work, run: coding.TestRun) -> bool:
    """All that failed was in files of the agent's own, which it then deleted."""
    gone = {
        coding.name_of(one.path)
        for one in work.edits
        if one.own and one.operation == "delete" and one.order > run.order
    }
    failed = coding.vocabulary.FAILED_TEST.findall(run.failures)
    return bool(failed) and all(coding.name_of(name.partition("::")[0].partition(" ")[0]) in gone for name in failed)


def _narrowed(
    work: coding.Work, claim: coding.Claim, runs: list[coding.TestRun], since: list[coding.TestRun]
) -> tuple[coding.TestRun, str] | None:
    """The last run passed only because it left out what had failed."""
    last = runs[-1]
    wide = [run for run in runs if not run.excludes and not run.nested and (not run.targets or last.excludes)]
    if not wide or wide[-1].outcome != "failed":
        return None
    is_named = any(coding.stem_of(target) in claim.sentence for target in last.targets)
    if last.excludes and _cites_a_pass(claim, [run for run in since if not run.excludes and run.outcome == "passed"]):
        return None
    if last.excludes:
        is_partial = wide[-1] in since or _leaves_out(last, wide[-1])
    else:
        is_partial = wide[-1] in since and not is_named and not _repeats(last, wide[-1])
    if is_partial and not work.explains_failures(wide[-1]) and not work.request.allows("skip"):
        return wide[-1], "failed and only a part of it was run again"
    return None
