import numpy as np

from phoenix_trace_evals import Hits, Severity, Traces, hits, rule


@rule(Severity.INFO)
def wide_fanout(traces: Traces, *, max_children: int = 50) -> Hits:
    """One span started very many others in one go, with no call to the model between them.

    Why it matters: a burst of calls meets rate limits, and is often a loop over items that one call could take.
    Fix: batch the calls, or limit how many run at once.
    Known limits: a deliberate map over many items looks the same. Spans of no kind do not count.
    """
    tree = traces.tree
    wide = np.flatnonzero(tree.children > max_children)
    children = np.flatnonzero(np.isin(tree.parent, wide) & ~tree.of_kind("UNKNOWN"))
    if not len(children):
        return Hits()
    children = children[np.argsort(tree.parent[children], kind="stable")]
    parents, is_llm = tree.parent[children], tree.of_kind("LLM")
    follows = tree.start[children[1:]] >= tree.end[children[:-1]]
    asks_the_model = (is_llm | tree.has_below(is_llm))[children[1:]] & follows
    starts = np.flatnonzero(np.append(True, asks_the_model | (parents[1:] != parents[:-1])))
    width = np.zeros(tree.size, dtype=int)
    np.maximum.at(width, parents[starts], np.diff(starts, append=len(children)))
    if not (is_wide := width > max_children).any():
        return Hits()
    message = "{name} started {width} spans in one go, over the limit of {limit}"
    return hits(traces.spans.assign(width=width)[is_wide], message, limit=max_children)
