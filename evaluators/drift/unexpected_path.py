from phoenix_trace_evals import Hits, Needs, Severity, Traces, rule

from .golden_drift import departures


@rule(Severity.ERROR, needs=Needs.TASKS, whole_trace=True)
def unexpected_path(traces: Traces) -> Hits:
    """The run passed, but off every expected path: a high-risk pass.

    Why it matters: the test accepts a result that was reached in a way that nobody has approved.
    Fix: read the run. Tighten the test or the prompt, or add the path to the golden file if it is sound.
    Known limits: not checked until `golden` has a path for the task and the run's outcome is known.
    """
    return departures(traces, "passed, but off every expected path", only_passes=True)
