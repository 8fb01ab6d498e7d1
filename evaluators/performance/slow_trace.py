from phoenix_trace_evals import Hits, Needs, Severity, Traces, hits, rule


@rule(Severity.WARNING, needs=Needs.TIMES, whole_trace=True)
def slow_trace(traces: Traces, *, max_seconds: float | None = None) -> Hits:
    """The whole run took too long.

    Unless `max_seconds` is set or calibrated, the limit is 10 minutes, or an hour for an agent that works in a shell.
    Time spent waiting for the user does not count.

    Why it matters: few users wait that long, and the run holds its resources all the while.
    Fix: see the critical path in the trace's story, and run independent calls side by side.
    Known limits: times that a reader had to make up are not checked.
    """
    runs, calls = traces.runs, traces.tool_calls
    waits = calls[(calls.role == "wait") | calls.paused].groupby("trace_id").seconds.sum()
    in_a_shell = runs.trace_id.isin(calls.trace_id[calls.role == "shell"].unique())
    runs = runs.assign(
        busy=runs.seconds - runs.waited - runs.trace_id.map(waits).astype(float).fillna(0),
        limit=600 + 3000 * in_a_shell if max_seconds is None else max_seconds,
    )
    return hits(runs[runs.busy > runs.limit], "the run took {busy:,.1f} s, over the limit of {limit:g} s")
