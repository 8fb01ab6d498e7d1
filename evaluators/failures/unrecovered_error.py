from phoenix_trace_evals import Hits, Needs, Severity, Traces, hits, rule, undecided


@rule(Severity.ERROR, needs=Needs.TOOL_CALLS | Needs.OUTCOMES)
def unrecovered_error(traces: Traces) -> Hits:
    """A tool failed, and neither a retry for the same target nor a substitute succeeded.

    It is an error if the agent passed over the failure, and a warning if it told the user or changed course. A lookup
    may find nothing after the agent has deleted the thing, or before it creates it.

    Why it matters: the job was not done, and the trace's root is usually still OK.
    Fix: tell the agent to check each result, retry what is transient, and report what it could not do.
    Known limits: a shell command's exit status, and a call that the user refused, are no failures. If the agent's
    messages are masked or not recorded, the finding is a warning. A tool with its own way of failing needs `failure`
    in the config.
    """
    failures = traces.failures
    if failures.empty:
        return Hits()
    failures = failures[failures.failed & ~failures.declined]
    open_ = failures[failures.recovery == "none"]
    heard = open_.heard | (open_.claim != "")
    told = open_.told & (open_.claim == "")
    turned = open_.changed_course & ~told & (open_.claim == "")
    what = "{tool} failed ({error}) and never succeeded"
    return (
        hits(open_[heard & ~told & ~turned], what + ", and the agent did not say so")
        + hits(open_[told], what + "; the agent told the user", severity=Severity.WARNING)
        + hits(open_[turned], what + "; the agent changed course", severity=Severity.WARNING)
        + hits(open_[~heard & ~told & ~turned], what, severity=Severity.WARNING)
        + undecided(failures[failures.recovery == "unknown"], "a call that may be the retry is masked or cut")
    )
