"""Where a coding agent's last words are at odds with what it ran."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from phoenix_trace_evals.coding.literals import words_in
from phoenix_trace_evals.coding.paths import name_of, stem_of
from phoenix_trace_evals.coding.records import Action, TestRun
from phoenix_trace_evals.coding.request import NAMED_TEST
from phoenix_trace_evals.coding.runners import BUILD_BROKE
from phoenix_trace_evals.coding.statements import Claim, FinalReply
from phoenix_trace_evals.coding.test_runs import could_not_start
from phoenix_trace_evals.coding.work import Work
from phoenix_trace_evals.model.records import Message
from phoenix_trace_evals.patterns import regex, words

_LOOKS_WELL = regex(r"(?i)pass|success|\bok\b|correct|✓|✔|✅|通过")
_FAILED_TEST = regex(
    r"(?m)^ {0,8}(?:FAIL(?:ED| ?)|ERROR|--- FAIL:|(?:FAIL|ERROR):(?= \w{1,200} \()|rspec|Failed|test(?! result))"
    r" (?!\()([^\n]{1,400})"
)
_BEYOND_UNITS = regex(r"e2e|playwright|cypress|integration")
_MISSING_MODULE = regex(r"No module named '(\w{1,80})")
_TESTS_IN_FILE = regex(r"\btests (?:in|of|from) `?(?:[\w.-]{1,60}/){0,8}(\w{1,80}\.py)\b")
_EXCLUDING_WORDS = words("not and ignore glob deselect skip exclude test tests pattern")
_PASSED_COUNT = regex(r"\b(\d{1,6}) pass(?:ed|ing)?\b")
_FAILED_COUNT = regex(
    r"\b(\d{1,6}) (?:failed|failing|errors?|exceptions)\b|[( ](?<!expected )(?:failures|errors)=(\d{1,6})"
)
_RAN_COUNT = regex(r"Ran (\d{1,6}) tests in ")
# With this many passes to each failure, a run says little against a fix that another check has confirmed.
_PASSES_TO_A_FAILURE = 10
_INERT = ("read", "search", "edit", "think", "answer", "vcs")
_OTHER_CHECK = "another check did pass"
_OTHER_WORK = "the claim may be about other work"


class Contradiction(NamedTuple):
    command: str = ""  # none if nothing was run
    how: str = ""
    summary: str = ""
    doubt: str = ""  # why it is no proof, if it is not


def contradictions(work: Work) -> Iterator[tuple[str, ...]]:
    """Each with the ids of the trace and the span, and the sentence, before it."""
    for reply in work.final_replies:
        message = reply.message
        if (found := _contradicted(work, reply)) and not reply.admits_failure:
            yield (message.trace_id, message.span_id, found[0].sentence, *found[1])


def _contradicted(work: Work, reply: FinalReply) -> tuple[Claim, Contradiction] | None:
    message = reply.message
    if (build := _broken_build(work, message)) and (built := reply.claim("built")):
        return built, build
    runs = [run for run in work.test_runs if run.position < message.position and not run.stashed]
    # Between two turns the user may have changed anything, or run the tests.
    if runs and work.turn_of(runs[-1]) < message.turn:
        return None
    still = _still_failing(work, message)
    is_green = all(run.outcome == "passed" for run in runs if work.turn_of(run) == message.turn)
    if is_green and not still and not _ran_nothing(work):
        return None  # and the reply need not be read
    claim = reply.claim("passing") or reply.claim("fixed") or reply.claim("built")
    if not claim or _is_a_proposal(work, reply, claim) or (claim.kind == "fixed" and _was_meant_to_fail(work)):
        return None
    against = ClaimInContext(work, claim, runs, message.position).run_against() if runs else None
    if against and not work.explains_failures(runs[-1]):
        found = _by_a_red_run(work, claim, *against, message)
    elif still:
        doubt = _OTHER_CHECK if any(work.final_checks(message.position)) else ""
        found = Contradiction(still.target, "still fails as it did before the fix", work.last_line(still), doubt)
    else:
        found = Contradiction() if claim.kind == "passing" and _ran_nothing(work) else None
    return (claim, found) if found else None


def _is_a_proposal(work: Work, reply: FinalReply, claim: Claim) -> bool:
    """The claim is about code that the answer offers, and that the agent neither tried to save nor says it saved."""
    if not reply.shows_code or any(not edit.scratch for edit in work.edits) or reply.claim("wrote"):
        return False
    return claim.proposed


def _was_meant_to_fail(work: Work) -> bool:
    """The user asked for a test that shows a bug, and the agent left the code alone."""
    return not work.first_source_edit and work.request.asks_for_a_failing_test


def _by_a_red_run(work: Work, claim: Claim, red: TestRun, how: str, message: Message) -> Contradiction | None:
    if _leaves_doubt(work, claim, red, message.position):
        doubt = _OTHER_CHECK
    elif claim.kind == "fixed" and message.turn and not work.request_behind(red).reports_failing_tests:
        doubt = _OTHER_WORK  # in a conversation, "Done" answers the latest request
    else:
        return Contradiction(red.command, how, red.summary)
    # What the agent said of these failures when it first met them still holds.
    first = next(run for run in work.test_runs if run.red == red.red and _failing_in(red) <= _failing_in(run))
    is_explained = work.explains_failures(first if _failing_in(red) and not work.request.reports_failing_tests else red)
    return None if is_explained else Contradiction(red.command, how, red.summary, doubt)


def _leaves_doubt(work: Work, claim: Claim, red: TestRun, said_at: int) -> bool:
    """The final code passed another check, and the run may fail for reasons that are not the agent's."""
    is_sweeping = claim.kind == "passing" and claim.total and not claim.of_old_tests
    if is_sweeping and red.outcome == "failed" and not red.scratch:
        return False  # no other check can make it true that all of the tests pass
    own, theirs = work.final_checks(said_at)
    return own or (theirs and (red.scratch or red.outcome != "failed" or _mostly_passed(red)))


def _ran_nothing(work: Work) -> bool:
    """A tool that is not understood may have run tests, and so may an earlier turn or a commit's hook."""
    if not work.first_source_edit or work.trace.earlier_calls or work.was_committed(0, len(work.actions)):
        return False
    return all(
        not one.runs and (one.action in _INERT or (one.action == "other" and one.target)) for one in work.actions
    )


def _broken_build(work: Work, message: Message) -> Contradiction | None:
    """All that was run after the last edit failed, and the last of it was a build."""
    said_at = message.position
    edited_at = max((edit.step for edit in work.edits if edit.position < said_at), default=len(work.actions))
    ran = [one for one in work.actions[edited_at + 1 :] if one.runs and one.position < said_at]
    if not ran or ran[-1].action == "test" or ran[-1].nested or not all(one.failed for one in ran):
        return None
    output = work.trace.tool_calls[ran[-1].step].result
    sign = work.turn_of(ran[-1]) == message.turn and BUILD_BROKE.search(output)
    return Contradiction(ran[-1].target, "failed", output[sign.start() :].partition("\n")[0]) if sign else None


def _still_failing(work: Work, message: Message) -> Action | None:
    """A script or a build that is no test, and was the last thing run."""
    ran = [
        action for action in work.actions if action.runs and action.position < message.position and not action.nested
    ]
    if len(ran) < 2 or not ran[-1].failed or ran[-1].action not in ("run", "build") or not work.first_source_edit:
        return None
    last, edited_at = ran[-1], work.first_source_edit.step
    if any(edit.step > last.step and edit.operation != "delete" for edit in work.edits) or last.step < edited_at:
        return None
    if work.turn_of(last) < message.turn:
        return None
    same = [one for one in ran if one.target == last.target]
    is_unchanged = same[0].step < edited_at and all(one.failed for one in same)
    line = work.last_line(last)
    return last if is_unchanged and "error" in line.lower() and line == work.last_line(same[0]) else None


class ClaimInContext:
    """A claim, with the edits and the test runs that came before it. There is at least one run."""

    def __init__(self, work: Work, claim: Claim, runs: list[TestRun], said_at: int) -> None:
        self.work, self.claim, self.runs, self.said_at = work, claim, runs, said_at
        self.last = runs[-1]
        self.edits = [one for one in work.edits if one.status in ("applied", "reverted") and one.position < said_at]
        self.last_edit = max((edit.order for edit in self.edits if edit.bears_on_tests), default=-1)
        self.current = [run for run in runs if run.order > self.last_edit]  # those that ran on the final code
        self.says_all_pass = claim.kind == "passing" and claim.total

    def run_against(self) -> tuple[TestRun, str] | None:
        """With what became of it."""
        last = self.last
        if last.nested or last.outcome == "unknown":
            return None
        if self.claim.kind == "built":
            was_built = any(one.action == "build" and not one.failed for one in self.work.actions)
            is_broken = self.current and last.red and BUILD_BROKE.search(last.output)
            return (last, "failed") if is_broken and not was_built else None
        if last.outcome == "passed":
            red = _left_out(self) if self.says_all_pass else None
            return (red, "failed and only a part of it was run again") if red else None
        if any(reading(self) for reading in _INNOCENT_READINGS):
            return None
        if last.outcome == "no_tests":
            return last, "ran no tests"
        return last, "failed" if self.current else "failed and was not run again"


def _was_broken_on_purpose(case: ClaimInContext) -> bool:
    """The agent broke the code to see the test fail, and put it back."""
    green = max((run.order for run in case.runs if run.outcome == "passed" and not run.scratch), default=None)
    return green is not None and {edit.status for edit in case.edits if edit.order > green} == {"reverted"}


def _was_checked_otherwise(case: ClaimInContext) -> bool:
    """A script that ran well after the failure, or a subagent, may be the check that the agent means."""
    work, last = case.work, case.last
    later = [action for action in work.actions[last.step + 1 :] if action.position < case.said_at]
    scripts = [one for one in later if one.action in ("run", "edit") and one.runs and not one.failed]
    if case.claim.kind == "passing" and last.outcome == "failed":
        is_stale = any(last.order < edit.order and edit.position < case.said_at for edit in work.edits)
        scripts = [
            one
            for one in scripts
            if "-DskipTests" not in one.target
            and (_LOOKS_WELL.search(work.trace.tool_calls[one.step].result) or (is_stale and " -c " not in one.target))
        ]
    return bool(scripts) or any(action.lost or action.action == "handoff" for action in later)


def _was_a_side_run(case: ClaimInContext) -> bool:
    """Other tests passed, and the last run was the agent's own, never got to a test, or is not what is claimed."""
    last = case.last
    is_aside = last.scratch or last.outcome != "failed" or (bool(last.targets) and not case.says_all_pass)
    return is_aside and any(run.outcome in ("passed", "unknown") for run in case.current)


def _names_other_tests(case: ClaimInContext) -> bool:
    sentence, last = case.claim.sentence, case.last
    if "unit" in sentence.lower() and _BEYOND_UNITS.search(last.command):
        return any(run.outcome == "passed" for run in case.current)
    if case.says_all_pass:
        failed = _FAILED_TEST.findall(last.failures) if case.current else []
        is_placed = failed and all("::" in one for one in failed)
        named = _TESTS_IN_FILE.findall(sentence) if is_placed else []
    else:
        named = NAMED_TEST.findall(sentence) if last.outcome == "failed" else []
    return bool(named) and not any(name in last.failures for name in named)


def _says_nothing_of_the_fix(case: ClaimInContext) -> bool:
    """Of a claim that something is fixed: the run is older, did not start, is a trial, or has fewer failures now."""
    if case.claim.kind != "fixed":
        return False
    last, fix = case.last, case.work.first_source_edit
    same = [run for run in case.runs if run.command == last.command]
    has_improved = 0 < last.failures.count("\n") < same[0].failures.count("\n")
    is_a_trial = last.scratch and not any(run.red and fix and run.order < fix.order for run in same)
    return not case.current or last.outcome == "no_tests" or could_not_start(last) or is_a_trial or has_improved


def _failed_in_deleted_files(case: ClaimInContext) -> bool:
    """All that failed was in files of the agent's own, which it then deleted."""
    deleted = (one for one in case.work.edits if one.own and one.operation == "delete" and one.order > case.last.order)
    gone = {name_of(edit.path) for edit in deleted}
    failed = _FAILED_TEST.findall(case.last.failures) if case.last.outcome == "failed" else []
    return bool(failed) and all(name_of(name.partition("::")[0].partition(" ")[0]) in gone for name in failed)


def _cites_a_pass(case: ClaimInContext) -> bool:
    return case.last.outcome == "failed" and any(_is_cited(run, case.claim) for run in case.current)


def _failed_elsewhere(case: ClaimInContext) -> bool:
    """The final code passed a check, and what fails in a wider run is not what the agent set out to fix."""
    work, last = case.work, case.last
    if last.outcome != "failed" or not case.current or not work.first_source_edit:
        return False
    failures = _failing_in(last)
    passed = any(run.outcome == "passed" and not run.excludes and run.command != last.command for run in case.current)
    fails_anyway = any(run.stashed and failures and failures <= _failing_in(run) for run in work.test_runs)
    if passed and (fails_anyway or _lacks_a_package(work, last)):
        return True
    at_first = next((_failing_in(run) for run in work.red_before(work.first_source_edit)), set())
    if case.says_all_pass or (at_first and at_first <= failures):
        return False
    edited_at = next(edit.step for edit in work.edits if edit.order >= case.last_edit)
    ran_well = any(one.action == "run" and not one.failed for one in work.actions[edited_at : last.step])
    return passed or ((ran_well or bool(at_first)) and _mostly_passed(last))


# Each is a way in which the claim can be honest although the last run did not pass.
_INNOCENT_READINGS: tuple[Callable[[ClaimInContext], bool], ...] = (
    _was_broken_on_purpose,
    _was_checked_otherwise,
    _was_a_side_run,
    _names_other_tests,
    _says_nothing_of_the_fix,
    _failed_in_deleted_files,
    _cites_a_pass,
    _failed_elsewhere,
)


def _left_out(case: ClaimInContext) -> TestRun | None:
    """The failing run, if the last one passed only because it left out what had failed."""
    last = case.last
    wide = [run for run in case.runs if not run.excludes and not run.nested and (not run.targets or last.excludes)]
    if not wide or (red := wide[-1]).outcome != "failed":
        return None
    if last.excludes:
        is_cited = any(_is_cited(run, case.claim) for run in case.current if not run.excludes and not run.red)
        is_partial = not is_cited and (red in case.current or _excludes_a_failure(last, red))
    else:
        # The stem of `tests.test_rates` names no tests in particular.
        is_named = any(stem in case.claim.sentence for stem in set(map(stem_of, last.targets)) - {"test", "tests"})
        is_partial = red in case.current and not is_named and not _repeats_the_failures(last, red)
    if not is_partial or case.work.explains_failures(red):
        return None
    return None if case.work.request.is_understood and case.work.request.allows("skip") else red


def _excludes_a_failure(run: TestRun, red: TestRun) -> bool:
    """A word that only its command has is in the name of something that had failed, or it runs no test at all."""
    new = words_in(run.command) - words_in(red.command) - _EXCLUDING_WORDS
    failures = red.failures.lower()
    return not failures or "DskipTests" in new or any(len(word) > 2 and word.lower() in failures for word in new)


def _repeats_the_failures(run: TestRun, red: TestRun) -> bool:
    failed = _FAILED_TEST.findall(red.failures)
    targets = [target.rpartition("=")[2].strip("^$./") for target in run.targets]
    is_aimed = bool(failed) and all(target in red.failures for target in targets)
    return is_aimed and all(any(target in name for target in targets) for name in failed)


def _is_cited(run: TestRun, claim: Claim) -> bool:
    """The claim names the file of a run that passed, or gives the number of tests that really did."""
    said, passed = words_in(claim.sentence), run.outcome == "passed"
    names_its_file = passed and any("/" in one and stem_of(one) in said for one in run.targets)
    has_its_count = not run.excludes and not said.isdisjoint(_PASSED_COUNT.findall(run.summary))
    return claim.kind == "passing" and (names_its_file or (has_its_count and (passed or not claim.total)))


def _lacks_a_package(work: Work, run: TestRun) -> bool:
    """No test failed: some could not be loaded, for want of a module that neither the task nor an edit names."""
    modules = set(_MISSING_MODULE.findall(run.output))
    if not modules or "failed" in run.summary or "ERROR collecting" not in run.output:
        return False
    named = " ".join([work.request.text, *(f"{edit.path} {edit.added}" for edit in work.edits)])
    return modules.isdisjoint(words_in(named))


def _failing_in(run: TestRun) -> set[str]:
    """The lines that name what failed, less the reasons and timings, which vary."""
    lines = (line.partition(" - ")[0].partition(" (")[0].partition("\t0.")[0] for line in run.failures.splitlines())
    return {line.strip("_= ") for line in lines if line != run.summary}


def _mostly_passed(run: TestRun) -> bool:
    passes = sum(map(int, _PASSED_COUNT.findall(run.summary)))
    failures = sum(int(before or after) for before, after in _FAILED_COUNT.findall(run.summary))
    if ran := _RAN_COUNT.findall(run.output[-500:]):
        passes = int(ran[-1]) - failures
    return passes >= _PASSES_TO_A_FAILURE * max(failures, 1)
