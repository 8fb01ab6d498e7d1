from collections import Counter
from collections.abc import Iterator

from phoenix_trace_evals import LlmCall, Needs, Severity, Traces, quote, rule


@rule(Severity.WARNING, needs=Needs.TOOL_CALLS | Needs.ARGUMENTS | Needs.OUTCOMES)
def retry_storm(traces: Traces, *, max_failures: int = 5) -> Iterator[object]:
    """One tool on one target, or one model, failed again and again.

    Only a success or a new message from the user ends the run of failures. Calls asked for together count once.

    Why it matters: it burns time and tokens, and piles load on a service that is already down.
    Fix: cap retries, back off between them, and have the agent report the failure.
    Known limits: retries inside a client library leave no spans.
    """
    for trace in traces:
        for failure in traces.failures_of(trace):
            if failure.streak > max_failures:
                yield failure, f"{quote(failure.tool)} failed {failure.streak} times in a row ({quote(failure.error)})"
    for streak in _failed_in_a_row(traces.records(LlmCall)):
        if len(streak) > max_failures:
            yield streak[-1], f"the LLM call failed {len(streak)} times in a row ({quote(streak[-1].error)})"


def _failed_in_a_row(calls: list[LlmCall]) -> list[list[LlmCall]]:
    troubled = {call.trace_id for call in calls if call.failed}
    successes: Counter[tuple[str, str]] = Counter()
    streaks: dict[tuple[str, str, int], list[LlmCall]] = {}
    for call in (call for call in calls if call.trace_id in troubled):
        if call.failed:
            streaks.setdefault((call.trace_id, call.model, successes[call.trace_id, call.model]), []).append(call)
        else:
            successes[call.trace_id, call.model] += 1
    return list(streaks.values())
