from collections.abc import Iterator

from phoenix_trace_evals import Needs, Retrieval, Severity, Traces, quote, rule


@rule(Severity.INFO, needs=Needs.RETRIEVALS)
def empty_retrieval(traces: Traces) -> Iterator[object]:
    """A retriever returned no documents.

    Why it matters: whatever the agent answers next comes from the model's memory, and not from your sources.
    Fix: check the index and its filters, and tell the agent to say when it found nothing.
    Known limits: a retriever span that records neither its query nor its documents is not checked.
    """
    for search in traces.records(Retrieval):
        if not search.documents:
            yield search, f'{quote(search.name)} found no documents for "{quote(search.query)}"'
