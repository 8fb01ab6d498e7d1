import difflib
from collections.abc import Iterator

from phoenix_trace_evals import Needs, Severity, ToolCall, Traces, quote, rule, undecided


@rule(Severity.WARNING, needs=Needs.TOOL_CALLS)
def unknown_tool(traces: Traces) -> Iterator[object]:
    """The model asked for a tool that it was not offered.

    Why it matters: the step is wasted, and the model may go on as if the tool had run.
    Fix: keep the prompt's tool names in step with the tool list.
    Known limits: a call that succeeded is never flagged. Where no tools are listed, only an error shows the fault.
    """
    # Spans can drop part of a long list of tools.
    calls = [call for call in traces.records(ToolCall) if not (call.succeeded or call.hosted)]
    calls += [llm.asking_for(request) for trace in traces for llm, request in trace.unanswered]
    for call in calls:
        offered = traces.offered_tools(call.asked_at) if call.asked_at >= 0 else {}
        if call.no_such_tool and call.tool not in offered:
            yield call, _message(call.tool, offered)
        elif not offered or "" in offered:
            yield undecided([] if call.failed else [call], "the trace does not record the tools on offer")
        elif not _is_among(call.tool, offered) and not (call.has_span and call.lost):
            yield call, _message(call.tool, offered)


def _is_among(tool: str, offered: dict[str, str | None]) -> bool:
    """Providers allow no dots in a name, so frameworks spell it with `_` in one place and `.` in another."""
    return tool.replace(".", "_") in (name.replace(".", "_") for name in offered)


def _message(tool: str, offered: dict[str, str | None]) -> str:
    hints = [f"; the nearest is {quote(name)}" for name in difflib.get_close_matches(tool[:100], offered, n=1)]
    return f"the model called {quote(tool)}, which is not one of its tools{''.join(hints)}"
