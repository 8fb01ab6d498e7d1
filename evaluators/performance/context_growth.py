from phoenix_trace_evals import Hits, Needs, Severity, Traces, hits, rule


@rule(Severity.INFO, needs=Needs.TOKENS)
def context_growth(traces: Traces, *, max_factor: float = 10, min_tokens: int = 20_000) -> Hits:
    """The prompt grew to many times its first size, and to more than `min_tokens`.

    Why it matters: cost grows with the square of a run's length, and models lose track of long contexts.
    Fix: summarise or drop old tool results.
    Known limits: each model's calls are compared with its first call in the trace.
    """
    calls = traces.llm_calls
    if not (calls.prompt_tokens > min_tokens).any():
        return Hits()
    calls = calls[calls.prompt_tokens > 0]
    calls = calls.assign(first=calls.groupby(["trace_id", "model"], sort=False).prompt_tokens.transform("first"))
    grown = calls[(calls.prompt_tokens > min_tokens) & (calls.prompt_tokens > max_factor * calls["first"])]
    largest = grown.sort_values("prompt_tokens", kind="stable").drop_duplicates("trace_id", keep="last")
    return hits(largest, "the prompt grew from {first:,.0f} to {prompt_tokens:,.0f} tokens")
