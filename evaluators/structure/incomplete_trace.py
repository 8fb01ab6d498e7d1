from collections.abc import Iterator

from phoenix_trace_evals import Needs, Severity, ToolCall, Traces, quote, rule


@rule(Severity.INFO, needs=Needs.TOOL_CALLS)
def incomplete_trace(traces: Traces) -> Iterator[object]:
    """The trace lacks calls or results that it shows there were, or holds values that were cut short.

    Why it matters: other rules report "not checked" here, so a fault could hide.
    Fix: instrument the tools, give each run a root span, and raise OpenTelemetry's limits on attributes.
    Known limits: masking is deliberate and is not flagged. Cut text is noticed only where it is JSON or is marked.
    """
    for trace in traces:
        for llm, request in trace.missing_calls:
            lacks = "the trace has neither that call nor its result"
            yield llm.asking_for(request), f"the model asked for {quote(request.tool)}, and {lacks}"
    shortened: dict[str, list[ToolCall]] = {}
    for call in traces.records(ToolCall):
        if call.unanswered and call.lost:
            yield call, f"the result of {quote(call.tool)} was never recorded"
        if call.cut:
            yield call, f"the arguments or the result of {quote(call.tool)} were cut short when they were recorded"
        if call.shortened:
            shortened.setdefault(call.trace_id, []).append(call)
    for first, *others in shortened.values():
        in_all = f"results cut in all: {len(others) + 1}"
        yield first, f"the harness cut the result of {quote(first.tool)} before the agent saw it ({in_all})"
