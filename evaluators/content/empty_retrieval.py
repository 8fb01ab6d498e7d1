from phoenix_trace_evals import Hits, Needs, Severity, Traces, hits, rule


@rule(Severity.INFO, needs=Needs.RETRIEVALS)
def empty_retrieval(traces: Traces) -> Hits:
    """A retriever returned no documents.

    Why it matters: whatever the agent answers next comes from the model's memory, and not from your sources.
    Fix: check the index and its filters, and tell the agent to say when it found nothing.
    Known limits: a retriever span that records neither its query nor its documents is not checked.
    """
    searches = traces.retrievals
    if searches.documents.all():
        return Hits()
    return hits(searches[searches.documents == 0], '{name} found no documents for "{query}"')
