from phoenix_trace_evals import Hits, Severity, Traces, hits, rule


@rule(Severity.INFO)
def orphan_span(traces: Traces) -> Hits:
    """A span names a parent that is not in its trace. Each missing parent has one finding.

    Why it matters: Phoenix shows the trace in pieces, and whatever the lost span recorded is gone.
    Fix: flush the exporter before the process exits, and send every service's spans to the same project.
    Known limits: a parent in a service that reports elsewhere looks the same as a lost one.
    """
    if not traces.tree.orphan.any():
        return Hits()
    siblings = traces.spans[traces.tree.orphan].groupby(["trace_id", "parent_id"], sort=False)
    first = siblings.head(1).assign(others=siblings.span_id.transform("size") - 1)
    message = "the parent of {name}, span {parent_id}, is not in the trace"
    return hits(first[first.others == 0], message) + hits(first[first.others > 0], message + "; {others} more share it")
