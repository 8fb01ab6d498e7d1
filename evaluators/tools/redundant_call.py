from collections.abc import Iterator

from phoenix_trace_evals import Needs, Severity, ToolCall, Traces, quote, rule
from phoenix_trace_evals.model.progress import shows_the_same


@rule(Severity.INFO, needs=Needs.TOOL_CALLS | Needs.ARGUMENTS | Needs.RESULTS)
def redundant_call(traces: Traces, *, max_repeats: int = 2) -> Iterator[object]:
    """The agent fetched the same thing again, with nothing changed in between.

    Why it matters: each repeat costs time and tokens, and often means that the first result was lost from the context.
    Fix: keep results in the context, or cache the tool.
    Known limits: polling, and a repeat that brings a new result, are not flagged.
    """
    calls, limit = traces.records(ToolCall), max(max_repeats, 1)
    repeated = {(call.trace_id, call.signature) for call in calls if call.repeat >= limit and call.role == "read"}
    same: dict[tuple[str, str, int], list[ToolCall]] = {}
    for call in calls if repeated else ():
        if call.role == "read" and not call.failed and (call.trace_id, call.signature) in repeated:
            same.setdefault((call.trace_id, call.signature, call.writes_before), []).append(call)
    for *earlier, last in same.values():
        # A result that went on to change was worth asking for again.
        repeats = sum(shows_the_same(call, last) for call in earlier) if len(earlier) >= limit else 0
        if repeats >= limit and not traces.is_polling(last):
            yield last, f"{quote(last.tool)} was called {repeats + 1} times with the same arguments and result"
