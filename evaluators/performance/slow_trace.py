from collections.abc import Iterator

from phoenix_trace_evals import Needs, Severity, Traces, rule
from phoenix_trace_evals.model.workspace import is_developer

_LIMIT, _CODING_LIMIT = 600, 3600


@rule(Severity.WARNING, needs=Needs.TIMES, whole_trace=True)
def slow_trace(
    traces: Traces, *, max_seconds: float | None = None, learned: dict[str, dict[str, float]] | None = None
) -> Iterator[object]:
    """The whole run took too long.

    Without `max_seconds` the limit is the one that `calibrate` learned for the run's main model (`learned`), or else 10
    minutes, or an hour a turn for a coding agent. Time spent waiting for the user does not count.

    Why it matters: few users wait that long.
    Fix: see the critical path in the trace's story, and run independent calls side by side.
    Known limits: time in calls that failed counts against a learned limit only once the default is passed too.
    """
    usual_by_model = (learned or {}).get("models", {}) if max_seconds is None else {}
    least = min([_LIMIT if max_seconds is None else max_seconds, *usual_by_model.values()])
    for trace, seconds in zip(traces, traces.tree.trace_seconds.tolist(), strict=True):
        if not seconds > least:  # NaN where times are made up
            continue
        waits = [call for call in trace.tool_calls if call.role == "wait" or call.paused]
        busy = seconds - trace.waited - sum(call.seconds for call in waits)
        default = _CODING_LIMIT * max(len(trace.user_messages), 1) if is_developer(trace) else _LIMIT
        limit = default if max_seconds is None else max_seconds
        if usual := usual_by_model.get(trace.model):
            failed = sum(call.seconds for call in trace.tool_calls if call.failed and call.role != "wait")
            failed += sum(llm.seconds for llm in trace.llm_calls if llm.failed)
            limit = usual if busy - failed > usual else max(usual, limit)
        if busy > limit:
            yield trace, f"the run took {busy:,.1f} s, over the limit of {limit:g} s"
