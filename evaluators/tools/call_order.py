from collections.abc import Iterator
from fnmatch import fnmatchcase

from phoenix_trace_evals import Needs, NotChecked, Severity, Traces, quote, rule, undecided


@rule(Severity.ERROR, needs=Needs.TOOL_CALLS | Needs.OUTCOMES)
def call_order(traces: Traces) -> Iterator[object]:
    """A tool was called before another that must succeed first, in this turn or an earlier one.

    Why it matters: steps such as checking identity before a refund are policy, which a prompt cannot enforce.
    Fix: enforce the order in the tool, and say so in its description.
    Known limits: not checked until some tool has `after`. The two calls need not have the same target.
    """
    if not any(tool.after for tool in traces.settings.tools.values()):
        raise NotChecked("no tool has a required order (after)")
    for trace in traces:
        # A call whose outcome is masked may have succeeded.
        done = {call.tool for call in trace.earlier_calls if not (call.failed or call.reports_failure)}
        for call in trace.tool_calls:
            required = traces.settings.tool(call.tool).after
            missing = [one for one in required if not any(fnmatchcase(tool, one) for tool in done)]
            if missing and (gap := trace.conversation.gap()):
                yield undecided([trace], gap)
            elif missing:
                yield call, f"{quote(call.tool)} was called before {quote(' and '.join(missing))} had succeeded"
            if not (call.failed or call.reports_failure):
                done.add(call.tool)
