from collections import Counter
from collections.abc import Iterator

from phoenix_trace_evals import Needs, Severity, Traces, quote, rule


@rule(Severity.INFO, needs=Needs.TOOL_CALLS)
def tool_overuse(traces: Traces, *, max_calls: int = 20, max_shell_calls: int = 100) -> Iterator[object]:
    """One tool was called very many times in one trace. A shell has a limit of its own.

    Why it matters: each call is a round trip through the model.
    Fix: offer a tool that takes many items at once, or that filters on the server.
    Known limits: a large job needs many calls. Give its tools a higher limit.
    """
    for trace in traces:
        if len(trace.tool_calls) > min(max_calls, max_shell_calls):
            times = Counter(call.tool for call in trace.tool_calls)
            for tool, last in {call.tool: call for call in trace.tool_calls}.items():
                if times[tool] > (limit := max_shell_calls if last.role == "shell" else max_calls):
                    yield last, f"{quote(tool)} was called {times[tool]} times, over the limit of {limit}"
