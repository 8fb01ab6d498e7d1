from collections.abc import Iterator

from phoenix_trace_evals import Needs, Severity, Traces, quote, rule


@rule(Severity.WARNING, needs=Needs.TOOL_CALLS | Needs.ARGUMENTS | Needs.OUTCOMES)
def error_cascade(traces: Traces) -> Iterator[object]:
    """A failed call's output went into a later call, which then failed too or had a side effect.

    Why it matters: one fault becomes several, and the last of them is far from the cause.
    Fix: stop the chain when a step fails, and raise errors instead of returning them as data.
    Known limits: a reworded value is not followed. Tools that report a problem or clean up are exempt.
    """
    for trace in traces:
        for failure in traces.failures_of(trace):
            for call, value in failure.fed:
                cause = f"{quote(failure.tool)} failed ({quote(failure.error)})"
                sequel = "failed too" if call.failed else "acted on it"
                yield call, f'{cause}, and {quote(call.tool)} was then given "{quote(value)}" and {sequel}'
