from phoenix_trace_evals import Hits, Needs, NotChecked, Severity, Traces, hits, rule


@rule(Severity.WARNING, needs=Needs.TOKENS, whole_trace=True)
def token_budget(traces: Traces, *, max_tokens: int | None = None) -> Hits:
    """The trace used more tokens than its budget.

    Why it matters: a few runaway traces often make most of the bill.
    Fix: trim tool results, summarise old turns, and cap the number of steps.
    Known limits: not checked until `max_tokens` is set or calibrated. With counts on only some calls, it is a hit if
    those pass the budget, and otherwise not checked.
    """
    if max_tokens is None:
        raise NotChecked("no budget is set (max_tokens)")
    runs = traces.runs
    message = "{llm_calls} LLM calls used {tokens:,.0f} tokens, over the budget of {budget:,}"
    return hits(runs[runs.tokens > max_tokens], message, budget=max_tokens)
