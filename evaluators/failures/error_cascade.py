import pandas as pd

from phoenix_trace_evals import Hits, Needs, Severity, Traces, hits, rule

_SEQUELS = {True: "failed too", False: "acted on it"}


@rule(Severity.WARNING, needs=Needs.TOOL_CALLS | Needs.ARGUMENTS | Needs.OUTCOMES)
def error_cascade(traces: Traces) -> Hits:
    """A failed call's output went into a later call, which then failed too or had a side effect.

    The output may be the error's text, an id that only the failed result holds, or the `null` that stood in for a
    value that never came. The finding is on the later call.

    Why it matters: one fault becomes several, and the last of them is far from the cause.
    Fix: stop the chain when a step fails, and raise errors instead of returning them as data.
    Known limits: a value that the agent rewords is not followed. Tools that report a problem or clean up after it, such
    as a ticket or a rollback, are exempt.
    """
    rows = [
        (call.trace_id, call.span_id, call.tool, value, failure.tool, failure.error, _SEQUELS[call.failed])
        for failure in traces.failures.record
        for call, value in failure.fed
    ]
    fed = pd.DataFrame(rows, columns=["trace_id", "span_id", "tool", "value", "cause", "error", "sequel"])
    return hits(fed, '{cause} failed ({error}), and {tool} was then given "{value}" and {sequel}')
