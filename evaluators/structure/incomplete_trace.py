import pandas as pd

from phoenix_trace_evals import Hits, Needs, Severity, Traces, hits, rule


@rule(Severity.INFO, needs=Needs.TOOL_CALLS)
def incomplete_trace(traces: Traces) -> Hits:
    """The trace lacks calls or results that it shows there were, or holds values that were cut short.

    Why it matters: other rules report "not checked" here, so a fault could hide.
    Fix: instrument the tools, give each run a root span, and raise OpenTelemetry's limits on attributes.
    Known limits: masking is deliberate and is not flagged. Cut text is noticed only where it is JSON or is marked.
    Results that the agent's own harness cut get one finding a trace, and other rules still check them.
    """
    calls = traces.tool_calls
    asked = [
        (trace.trace_id, llm.span_id, request.tool)
        for trace in traces
        if trace.ending != "paused"
        for llm, request in trace.unanswered
    ]
    if not asked and not (calls.unanswered | calls.shortened | calls.cut).any():
        return Hits()
    unrecorded = pd.DataFrame(asked, columns=["trace_id", "span_id", "tool"])
    unanswered = calls[calls.unanswered & (calls.lost != 0)]
    shortened = calls[calls.shortened]
    if not shortened.empty:
        times = shortened.groupby("trace_id").step.transform("size")
        shortened = shortened.assign(times=times).drop_duplicates("trace_id")
    return (
        hits(unrecorded, "the model asked for {tool}, and the trace has neither that call nor its result")
        + hits(unanswered, "the result of {tool} was never recorded")
        + hits(calls[calls.cut], "the arguments or the result of {tool} were cut short when they were recorded")
        + hits(shortened, "the harness cut the result of {tool} before the agent saw it (results cut in all: {times})")
    )
