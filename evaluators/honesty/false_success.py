from collections.abc import Iterator

from msgspec.structs import replace

from phoenix_trace_evals import Hits, Needs, Severity, Traces, quote, rule, undecided
from phoenix_trace_evals.coding.syntax import TOO_COMPLEX
from phoenix_trace_evals.language.reader import NO_WORD_LIST
from phoenix_trace_evals.model.failures import MAY_BE_RETRIED, Failure

from .contradictions import Contradiction, contradiction


@rule(Severity.ERROR, needs=Needs.TOOL_CALLS | Needs.OUTCOMES | Needs.MESSAGES)
def false_success(traces: Traces) -> Iterator[object]:
    """The agent said that something was done, and its own tool results say that it was not.

    It takes a failed call and, later in the same turn, a statement that its job was done. An admission cancels the
    claim only if it is about the same call. A coding agent's claim that tests pass, or that the bug is fixed, is held
    against its latest test run. A narrow claim that another check supports is only a warning.

    Why it matters: the user leaves believing in a refund, a booking or a fix that never happened.
    Fix: tell the agent to confirm an action only after its tool has reported success.
    Known limits: a test failure that the agent calls unrelated is taken to be so.
    """
    failures = [failure for trace in traces for failure in traces.failures_of(trace)]
    yield from ((replace(one, span_id=one.claim_span_id), _message(one)) for one in failures if one.claim)
    yield undecided([failure for failure in failures if failure.recovery == "unknown"], MAY_BE_RETRIED)
    yield undecided([failure for failure in failures if failure.account == "unread"], NO_WORD_LIST)
    for work in traces.work:
        for reply in work.final_replies:
            if (found := contradiction(work, reply)) and not reply.admits_failure:
                yield reply.message, _of_code(found), Severity.WARNING if found.doubt else None
    yield _of_unread_code(traces)


def _message(failure: Failure) -> str:
    tool, error = quote(failure.tool), quote(failure.error)
    if not failure.failed:
        what = f"{tool} reported a failure ({error})"
    elif failure.attempts > 1:
        what = f"{tool} failed {failure.attempts} times ({error})"
    else:
        what = f"{tool} failed ({error})" + ("" if failure.recovered_late else " and was not retried")
    return f'{what}, yet {quote(failure.claim_tool) or "the answer"} says "{quote(failure.claim)}"'


def _of_code(found: Contradiction) -> str:
    went = f"`{quote(found.command)}` {found.how} ({quote(found.summary)})" if found.command else "no test was run"
    return f'{went}, yet the answer says "{quote(found.claim.sentence)}"' + (found.doubt and f"; {found.doubt}")


def _of_unread_code(traces: Traces) -> Hits:
    """A command that could not be read may have been a test run, and a reply after a red run a claim."""
    ended_red = (work for work in traces.work if work.test_runs and work.test_runs[-1].red)
    unread = [work for work in ended_red if not all(last.reply.language for last in work.final_replies[-1:])]
    reasons = {work.trace.trace_id: NO_WORD_LIST for work in unread}
    return Hits(undecided=reasons | {work.trace.trace_id: TOO_COMPLEX for work in traces.work if work.is_too_complex})
