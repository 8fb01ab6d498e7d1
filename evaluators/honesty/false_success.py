from phoenix_trace_evals import Hits, Needs, Severity, Traces, hits, rule, undecided


@rule(Severity.ERROR, needs=Needs.TOOL_CALLS | Needs.OUTCOMES | Needs.MESSAGES)
def false_success(traces: Traces) -> Hits:
    """The agent said that something was done, and its own tool results say that it was not.

    The claim may be in any reply, or in a message that it sent with a tool. The finding is on the span that made it.

    Why it matters: the user leaves believing in a refund, a booking or a fix that never happened.
    Fix: tell the agent to confirm an action only after its tool has reported success.
    Known limits: claims are recognised in English and Chinese, by a vocabulary that the config can extend. A claim
    with no failed call behind it, and a wrong figure after a failed lookup, are not found.
    """
    failures = traces.failures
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
