from collections.abc import Iterator

from phoenix_trace_evals import LlmCall, Needs, Severity, Traces, rule


@rule(Severity.INFO, needs=Needs.TOKENS)
def context_growth(traces: Traces, *, max_factor: float = 10, min_tokens: int = 20_000) -> Iterator[object]:
    """The prompt grew to many times its first size, and to more than `min_tokens`.

    Why it matters: cost grows with the square of a run's length, and models lose track of long contexts.
    Fix: summarise or drop old tool results.
    Known limits: each model's calls are compared with its first call in the trace.
    """
    large = {call.trace_id for call in traces.records(LlmCall) if call.prompt_tokens > min_tokens}
    for trace_id in sorted(large):
        calls = [call for call in traces[trace_id].llm_calls if call.prompt_tokens > 0]
        first = {call.model: call.prompt_tokens for call in reversed(calls)}
        limits = {model: max(min_tokens, max_factor * tokens) for model, tokens in first.items()}
        if grown := [call for call in calls if call.prompt_tokens > limits[call.model]]:
            largest = max(reversed(grown), key=lambda call: call.prompt_tokens)
            yield largest, f"the prompt grew from {first[largest.model]:,.0f} to {largest.prompt_tokens:,.0f} tokens"
