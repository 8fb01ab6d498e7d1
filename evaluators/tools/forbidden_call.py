import re
from collections.abc import Iterator

from phoenix_trace_evals import Needs, NotChecked, Severity, ToolCall, Traces, quote, rule, undecided
from phoenix_trace_evals.values import leaves


@rule(Severity.ERROR, needs=Needs.TOOL_CALLS)
def forbidden_call(traces: Traces) -> Iterator[object]:
    """The agent called a tool that the config forbids, or with arguments that it forbids.

    Why it matters: the attempt shows what the agent will do, even where the call was refused.
    Fix: take the tool off the agent's list, or guard it in code.
    Known limits: not checked until some tool has `forbidden`: `true`, or a regular expression for its arguments.
    """
    if not any(tool.forbidden for tool in traces.settings.tools.values()):
        raise NotChecked("no tool is forbidden (forbidden)")
    for call in traces.records(ToolCall):
        if (forbidden := traces.settings.tool(call.tool).forbidden) is True:
            yield call, f"{quote(call.tool)} is forbidden, and was called"
        elif forbidden:
            texts = [call.arguments, *(value for _, value in leaves(call.args) if isinstance(value, str))]
            if any(re.search(forbidden, text) for text in texts):
                yield call, f"{quote(call.tool)} was called with forbidden arguments: {quote(call.arguments)}"
            elif call.lacks(Needs.ARGUMENTS):
                yield undecided([call], "tool arguments are masked or cut")
