from collections.abc import Iterator

from phoenix_trace_evals import Needs, Severity, ToolCall, Traces, quote, rule


@rule(Severity.INFO, needs=Needs.TOOL_CALLS | Needs.ARGUMENTS | Needs.RESULTS)
def redundant_call(traces: Traces, *, max_repeats: int = 2) -> Iterator[object]:
    """The agent fetched the same thing again, with nothing changed in between.

    Why it matters: each repeat costs time and tokens, and often means that the first result was lost from the context.
    Fix: keep results in the context, or cache the tool.
    Known limits: polling, and a repeat that brings a new result, are not flagged.
    """
    calls = traces.records(ToolCall)
    repeated = {(call.trace_id, call.signature) for call in calls if call.repeat >= max_repeats}
    same: dict[tuple[str, str, int], list[ToolCall]] = {}
    for call in calls if repeated else ():
        if call.role == "read" and not call.failed and (call.trace_id, call.signature) in repeated:
            same.setdefault((call.trace_id, call.signature, call.writes_before), []).append(call)
    for reads in same.values():
        # A result that went on to change was worth asking for again.
        final = traces.state_after(reads[-1])
        idle = [call for call in reads if traces.state_after(call) == final and not traces.is_polling(call)]
        if len(idle) > max(max_repeats, 1):
            yield idle[-1], f"{quote(idle[-1].tool)} was called {len(idle)} times with the same arguments and result"
