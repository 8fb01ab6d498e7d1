from phoenix_trace_evals import Hits, Needs, Severity, Traces, hits, rule


@rule(Severity.INFO, needs=Needs.TOOL_CALLS | Needs.ARGUMENTS | Needs.RESULTS)
def redundant_call(traces: Traces, *, max_repeats: int = 2) -> Hits:
    """The agent fetched the same thing again, with nothing changed in between.

    Why it matters: each repeat costs time and tokens, and often means that the first result was lost from the context.
    Fix: keep results in the context, or cache the tool.
    Known limits: polling, and a repeat that brings a new result, are not flagged.
    """
    calls = traces.tool_calls
    if not ((calls.repeat >= max_repeats) & (calls.role == "read")).any():
        return Hits()
    key = ["trace_id", "signature", "writes_before"]
    reads = calls[(calls.role == "read") & ~calls.failed & calls.duplicated(key, keep=False)]
    states = reads.assign(state=reads.record.map(traces.state_after))
    # A result that went on to change was worth asking for again.
    is_final = states.state == states.groupby(key, sort=False).state.transform("last")
    same = reads[is_final & ~reads.record.map(traces.is_polling).astype(bool)].groupby(key, sort=False)
    last = same.tail(1).assign(times=same.step.transform("size"))
    return hits(last[last.times > max_repeats], "{tool} was called {times} times with the same arguments and result")
