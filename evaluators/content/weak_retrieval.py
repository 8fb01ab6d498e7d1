from typing import Literal

import pandas as pd

from phoenix_trace_evals import Hits, Needs, Severity, Traces, hits, rule, undecided

Scores = Literal["auto", "similarity", "distance"]

# Reciprocal rank fusion gives about 1/60 for each list that a document tops, whatever its relevance.
_RANK_FUSION = (1 / 70, 1 / 15)


@rule(Severity.INFO, needs=Needs.RETRIEVALS)
def weak_retrieval(
    traces: Traces, *, scores: Scores = "auto", min_similarity: float = 0.3, max_distance: float | None = None
) -> Hits:
    """Even the best document that a retriever returned is a poor match.

    Retrievers return the best first, so falling scores are similarities and rising ones are distances. Without
    `max_distance` the limit is 0.8, or 1.4 where distances pass 1, as those of squared Euclidean distance do.

    Why it matters: the agent will build its answer on documents about something else.
    Fix: add the missing content to the index, or have the agent rephrase or decline.
    Known limits: one score alone, and scores on an open scale such as BM25's, are not checked until `scores` is set.
    """
    searches = traces.retrievals
    if searches.empty:
        return Hits()
    weak, unknown = [], []
    for search in searches.record:
        kind = _kind(search.scores, scores)
        if kind == "similarity" and (best := max(search.scores)) < min_similarity:
            weak.append((search.trace_id, search.span_id, search.query, kind, best, "under", min_similarity))
        elif kind == "distance":
            limit = (0.8 if max(search.scores) <= 1 else 1.4) if max_distance is None else max_distance
            if (best := min(search.scores)) > limit:
                weak.append((search.trace_id, search.span_id, search.query, kind, best, "over", limit))
        elif not kind and search.documents:
            unknown.append(search.trace_id)
    found = pd.DataFrame(weak, columns=["trace_id", "span_id", "query", "kind", "best", "side", "limit"])
    return hits(found, 'the best match for "{query}" has a {kind} of {best:.2f}, {side} {limit:g}') + undecided(
        pd.DataFrame({"trace_id": unknown}), "retrieval scores are missing, or on an unknown scale"
    )


def _kind(scores: tuple[float, ...], told: Scores) -> str:
    if not scores or told != "auto":
        return told if scores else ""
    ordered = sorted(scores)
    if scores[0] > scores[-1] and list(scores) == ordered[::-1] and 0 <= scores[0] <= 1 and scores[-1] >= -1:
        return "" if _RANK_FUSION[0] < scores[0] < _RANK_FUSION[1] and scores[-1] > 0.01 else "similarity"
    return "distance" if 0 <= scores[0] < scores[-1] <= 4 and list(scores) == ordered else ""
