from phoenix_trace_evals import Hits, Needs, NotChecked, Severity, Traces, hits, rule


@rule(Severity.WARNING, needs=Needs.TOKENS)
def prompt_spike(traces: Traces, *, p99_tokens: int | None = None, factor: float = 2) -> Hits:
    """A prompt was far larger than this agent's prompts ever are: over twice their 99th percentile.

    Why it matters: something was pasted or returned whole, and every later call pays for it again.
    Fix: cap the size of tool results and attachments.
    Known limits: not checked until `p99_tokens` is set or calibrated. Only a model's first such call is flagged.
    """
    if p99_tokens is None:
        raise NotChecked("the usual prompt size is not set (p99_tokens)")
    calls = traces.llm_calls
    spikes = calls[calls.prompt_tokens > factor * p99_tokens].drop_duplicates(["trace_id", "model"])
    message = "a prompt of {prompt_tokens:,.0f} tokens, over {factor:g} times the 99th percentile of {usual:,}"
    return hits(spikes, message, factor=factor, usual=p99_tokens)
