from phoenix_trace_evals import Hits, Needs, Severity, Traces, hits, rule


@rule(Severity.WARNING, needs=Needs.TOOL_CALLS | Needs.ARGUMENTS | Needs.OUTCOMES)
def retry_storm(traces: Traces, *, max_failures: int = 5) -> Hits:
    """One call failed again and again.

    A call is a tool on one target, or a model. Other calls in between, such as a sleep, do not end the run of
    failures. A success or a new message from the user does.

    Why it matters: it burns time and tokens, and piles load on a service that is already down.
    Fix: cap retries, back off between them, and have the agent report the failure.
    Known limits: retries inside a client library leave no spans. Calls with masked arguments are not checked.
    """
    failures = traces.failures
    found = hits(failures[failures.streak > max_failures], "{tool} failed {streak} times in a row ({error})")
    if any(
        sum(call.failed for call in trace.llm_calls) > max_failures
        for trace in traces
        if len(trace.llm_calls) > max_failures
    ):
        llms = traces.llm_calls
        streak = (~llms.failed).groupby([llms.trace_id, llms.model]).cumsum()
        runs = llms.assign(streak=streak)[llms.failed].groupby(["trace_id", "model", "streak"])
        last = runs.tail(1).assign(times=runs.span_id.transform("size"))
        found += hits(last[last.times > max_failures], "the LLM call failed {times} times in a row ({error})")
    return found
