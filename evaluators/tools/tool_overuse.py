from phoenix_trace_evals import Hits, Needs, Severity, Traces, hits, rule


@rule(Severity.INFO, needs=Needs.TOOL_CALLS)
def tool_overuse(traces: Traces, *, max_calls: int = 20, max_shell_calls: int = 100) -> Hits:
    """One tool was called very many times in one trace.

    A shell has a limit of its own, since a coding agent does everything through it.

    Why it matters: each call is a round trip through the model.
    Fix: offer a tool that takes many items at once, or that filters on the server.
    Known limits: a large job needs many calls. Give its tools a higher limit.
    """
    calls = traces.tool_calls
    if not (calls.step >= min(max_calls, max_shell_calls)).any():
        return Hits()
    same = calls[["trace_id", "span_id", "tool", "role", "step"]].groupby(["trace_id", "tool"], sort=False)
    last = same.tail(1).assign(times=same.step.transform("size"))
    last = last.assign(limit=(last.role == "shell") * (max_shell_calls - max_calls) + max_calls)
    return hits(last[last.times > last.limit], "{tool} was called {times} times, over the limit of {limit}")
