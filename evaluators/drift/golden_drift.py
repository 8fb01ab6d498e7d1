from phoenix_trace_evals import Hits, Needs, Severity, Traces, rule

from .departures import departures


@rule(Severity.WARNING, needs=Needs.TASKS, whole_trace=True)
def golden_drift(traces: Traces) -> Hits:
    """The run is on none of its task's expected paths, whatever its outcome.

    Set `golden` in the config to a file that `trace-evals golden save` made, or that you wrote.

    Why it matters: after a change of prompt, model or tools, the path often changes before the pass rate does.
    Fix: find what changed. If the new path is as good, add it to the golden file.
    Known limits: not checked until `golden` is set, or for a task that has no path there. A call that failed counts as
    a step like any other.
    """
    return departures(traces, "off the golden path", only_passes=False)
