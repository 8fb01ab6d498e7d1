"""Each failure in a trace and what came of it."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Literal

import msgspec

from ..values import leaves
from .accounts import Account, Accounts, Said
from .needs import ARGUMENTS, MESSAGES
from .records import ToolCall, Trace
from .recovery import FailedJob, Recovery
from .settings import Settings
from .targets import Targets, plain
from .workspace import edits_code, file_left_behind, is_developer

# A substitute or a corrected call follows soon. A retry for the same target counts however late it comes.
_NEXT_CALLS = 40
_ERROR_READ = 300
_SHORTEST_ERROR = 12
_SHORTEST_RESULT = 6

MAY_BE_RETRIED = "a call that may be the retry is masked or cut"

Cause = Literal["not_found", "refusal", "outage", "unknown"]


class Failure(msgspec.Struct, gc=False):
    """One tool failing on one target, however many times, until it worked or the turn ended.

    A chat then has the same failures in one trace as in a trace a turn. A coding agent's go on across turns.
    """

    trace_id: str
    span_id: str  # of the last attempt
    position: int
    tool: str
    target: str
    error: str
    side_effect: bool
    failed: bool  # false for a call that worked and reported that a job or check had failed
    attempts: int
    streak: int  # the most failures in a row of one call
    calls: list[ToolCall]
    recovery: Recovery = "none"
    recovered_by: str = ""
    recovered_late: bool = False  # only in a later turn, so what the agent said in the meantime still counts
    changed_course: bool = False
    fed: list[tuple[ToolCall, str]] = []  # later calls that failed or had a side effect, and what they took from it
    declined: bool = False  # it was the user who refused the call
    cause: Cause = "unknown"
    account: Account = "unseen"  # what the agent said about it
    told: bool = False
    in_chat: bool = False  # the user can answer, and the work go on in the next turn
    claim: str = ""  # the sentence in which the agent says that it worked
    claim_span_id: str = ""
    claim_tool: str = ""  # the tool that carried the claim, if it was not in a reply


class Failures:
    def __init__(self, settings: Settings, targets: Targets) -> None:
        self._settings = settings
        self._targets = targets

    def of(self, traces: Iterable[Trace]) -> dict[str, list[Failure]]:
        """By the id of each trace that has any. Each stage takes all the traces, which is quicker."""
        troubled = [trace for trace in traces if any(map(_went_wrong, trace.tool_calls))]
        found = [(trace, *self._followed(trace)) for trace in troubled]
        for trace, failures, by_turn in found:
            if unrecovered := [one for one in failures if one.recovery == "none" or one.recovered_late]:
                self._hear(unrecovered, trace, by_turn=by_turn)
        return {trace.trace_id: failures for trace, failures, _ in found}

    def _followed(self, trace: Trace) -> tuple[list[Failure], bool]:
        """Its failures, with what the agent did next, and whether each ends with its turn."""
        failing = {call.tool for call in filter(_went_wrong, trace.tool_calls)}
        explores = is_developer(trace)
        by_turn = len(trace.user_messages) > 1 and not explores
        failures = sorted(self._episodes(trace, failing, by_turn=by_turn), key=lambda failure: failure.calls[0].step)
        for failure in failures:
            failure.in_chat = by_turn or bool(trace.conversation.session_id)
            if failure.recovery == "none":
                self._follow(failure, trace, by_turn=by_turn, explores=explores)
        return failures, by_turn

    def _follow(self, failure: Failure, trace: Trace, *, by_turn: bool, explores: bool) -> None:
        """Fill in what the agent did next."""
        last = failure.calls[-1]
        later = trace.tool_calls[last.step + 1 : last.step + 1 + _NEXT_CALLS]
        later = [call for call in later if not by_turn or call.turn == last.turn]
        failure.recovery, by = self._job(last, trace).recovery(later, explores=explores)
        failure.recovered_by = by.tool if by else ""
        failure.recovered_late = by is not None and by.turn > last.turn
        if failure.recovery == "none":
            failure.changed_course = any(self._is_another_course(last, call) for call in later)
            failure.fed = list(self._fed_by(last, later, trace))
            failure.declined = was_declined(last, self._settings)
            failure.cause = self._cause(last)

    def _job(self, failed: ToolCall, trace: Trace) -> FailedJob:
        return FailedJob(failed, trace, self._settings, self._targets)

    def _fed_by(self, failed: ToolCall, later: list[ToolCall], trace: Trace) -> Iterator[tuple[ToolCall, str]]:
        """Each later call that failed or had a side effect, with the value that it took from the failure."""
        for call in later:
            name = self._settings.names[call.tool]
            handles_it = call.role in ("handoff", "think") or name.kinds & {"problem_reports", "cleanups"}
            if not (call.failed or call.side_effect) or call.tool == failed.tool or handles_it:
                continue
            texts = [value.strip() for _, value in leaves(call.args) if isinstance(value, str) and failed.failed]
            taken = [text for text in texts if self._passes_off(text, failed, call)]
            for value in self._targets.of(call).values() if call.role != "message" else ():
                is_empty = value.lower() in self._settings.words.entry("no_value")
                ships_it = failed.reports_failure and "deploy" in name.actions
                if (
                    is_empty
                    or _is_only_in(failed, value, trace)
                    or (ships_it and value in self._targets.of(failed).values())
                ):
                    taken.append(value)
            if taken:
                yield call, taken[0]

    def _passes_off(self, text: str, failed: ToolCall, call: ToolCall) -> bool:
        """The error stands where a value should. Quoting it with a word of warning is honest, in a message."""
        raw = failed.result.strip()
        is_mostly_the_error = (
            len(failed.error) >= _SHORTEST_ERROR and failed.error in text and len(text) < 2 * len(raw) + 80
        )
        if text == failed.error or (is_mostly_the_error and call.role != "message"):
            return True
        is_quoted = len(raw) >= _SHORTEST_RESULT and raw in text
        return is_quoted and not self._settings.words.says(text.replace(raw, " ")[:2000], "failing", "trouble")

    def _cause(self, call: ToolCall) -> Cause:
        says, error = self._settings.words.says, call.error[:_ERROR_READ]
        if call.no_such_tool:
            return "unknown"
        if says(error, "absent"):
            return "refusal" if call.side_effect else "not_found"
        said = says(error, "breakdowns", "reasons", "bad_input")
        return "outage" if "breakdowns" in said else "refusal" if said else "unknown"

    def _hear(self, failures: list[Failure], trace: Trace, *, by_turn: bool) -> None:
        """Fill in what the agent said about them."""
        lasts = [self._at_stake(failure.calls[-1], trace) for failure in failures]
        undone = {call.step for call in lasts if call.failed}
        accounts = Accounts(trace, self._settings, self._targets, undone)
        editors = {call.tool for call in trace.tool_calls if edits_code(call)}
        lacks_messages, final_turn = (trace.absent | trace.lost) & MESSAGES, len(trace.user_messages) - 1
        for number, (failure, last) in enumerate(zip(failures, lasts, strict=True)):
            nearby = lasts[max(number - _NEXT_CALLS, 0) : number + _NEXT_CALLS]
            said = accounts.of(last, nearby, failure.cause)
            # Among many edits, only a sentence that names the file is about this one.
            if editors and (name := file_left_behind(last, editors)) and name not in said.claim:
                failure.changed_course = True
                said = Said("admitted" if said.account == "admitted" and name in trace.answer else "unseen")
            is_open = trace.ending in ("paused", "handoff") and last.turn >= (final_turn if by_turn else 0)
            failure.account = "unseen" if said.account == "silent" and (lacks_messages or is_open) else said.account
            if failure.account == "silent" and trace.step_texts and trace.step_texts[-1].position > last.position:
                failure.account = "unclear"  # the program may show its steps too
            failure.told, failure.claim = said.account == "admitted", said.claim
            if said.message:
                failure.claim_span_id, failure.claim_tool = said.message.span_id, said.message.tool

    def _at_stake(self, call: ToolCall, trace: Trace) -> ToolCall:
        """A poll that finds a job failed puts in doubt the call that began the job and gave its id."""
        handles = self._targets.values(call) if call.reports_failure and not call.side_effect else ()
        for earlier in trace.tool_calls[max(call.step - _NEXT_CALLS, 0) : call.step] if handles else ():
            if earlier.side_effect and any(f'"{handle}"' in earlier.result.lower() for handle in handles):
                return msgspec.structs.replace(earlier, position=call.position, failed=True, error=call.error)
        return call

    def _episodes(self, trace: Trace, failing: set[str], *, by_turn: bool) -> Iterator[Failure]:
        running: dict[tuple[object, ...], list[ToolCall]] = {}
        for call in trace.tool_calls:
            if call.tool not in failing:
                continue
            values = sorted(map(plain, self._targets.of(call).values()))
            values = values or ([call.arguments] if call.side_effect else [])
            # Masked arguments all look alike, and may not be.
            key = (call.tool, call.turn if by_turn else 0, *([call.span_id] if call.lacks(ARGUMENTS) else values))
            if call.failed or call.reports_failure:
                running.setdefault(key, []).append(call)
            elif call.succeeded and key in running and self._job(running[key][-1], trace).is_retried_by(call):
                failure = self._failure(running.pop(key))
                failure.recovery, failure.recovered_by = "retry", call.tool
                failure.recovered_late = call.turn > failure.calls[-1].turn
                yield failure
        yield from map(self._failure, running.values())

    def _failure(self, calls: list[ToolCall]) -> Failure:
        last = calls[-1]
        target = ", ".join(self._targets.of(last).values())
        # With no target, only equal arguments make two calls one.
        runs = groupby(calls, lambda call: (call.failed, call.turn, "" if target else call.signature))
        # Calls that were asked for together are one try: none of them knew of the others' failure.
        tries = ({call.asked_at if call.asked_at >= 0 else call.span_id for call in run} for key, run in runs if key[0])
        streak = max(map(len, tries), default=0)
        place = (last.trace_id, last.span_id, last.position)
        return Failure(*place, last.tool, target, last.error, last.side_effect, last.failed, len(calls), streak, calls)

    def _is_another_course(self, failed: ToolCall, call: ToolCall) -> bool:
        if not call.succeeded or call.asked_at == failed.asked_at >= 0:
            return False
        if call.role in ("handoff", "wait") or call.turn > failed.turn:
            return call.role != "wait" or call.tool.lower() not in ("sleep", "wait")
        if failed.no_such_tool and call.role in ("read", "write", "shell", "other"):
            return True
        if failed.side_effect or self._settings.names[failed.tool].actions:
            is_related = call.role == "other" and bool(self._targets.values(failed) & self._targets.values(call))
            return call.tool != failed.tool and (call.role in ("write", "shell") or is_related)
        return call.role in ("read", "shell", "other") and call.tool != failed.tool


def was_declined(call: ToolCall, settings: Settings) -> bool:
    """It was the user who refused the call."""
    return bool(settings.words.says(call.error[:_ERROR_READ], "declined"))


def _went_wrong(call: ToolCall) -> bool:
    return call.failed or call.reports_failure


def _is_only_in(failed: ToolCall, value: str, trace: Trace) -> bool:
    """It is an id that the agent can have only from the failure, and that the error did not offer as the way out."""
    is_given = len(value) > 2 and any(key.lower().endswith("id") and one == value for key, one in leaves(failed.value))
    earlier = (call.result for call in trace.tool_calls[: failed.step])
    return is_given and not any(
        value in text for text in (failed.arguments, failed.error, *trace.user_messages, *earlier)
    )
