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
    searches = searches[searches.documents > 0]
    kinds = pd.Series([_kind(one.scores, scores) for one in searches.record], index=searches.index, dtype=object)
    similar, distant = searches[kinds == "similarity"], searches[kinds == "distance"]
    similar = similar.assign(best=[max(one.scores) for one in similar.record])
    distant = distant.assign(
        best=[min(one.scores) for one in distant.record],
        limit=[max_distance or (0.8 if max(one.scores) <= 1 else 1.4) for one in distant.record],
    )
    found = 'the best match for "{query}" has a '
    return (
        hits(
            similar[similar.best < min_similarity],
            found + "similarity of {best:.2f}, under {least:g}",
            least=min_similarity,
        )
        + hits(distant[distant.best > distant.limit], found + "distance of {best:.2f}, over {limit:g}")
        + undecided(searches[kinds == ""], "retrieval scores are missing, or on an unknown scale")
    )


def _kind(scores: tuple[float, ...], told: Scores) -> str:
    if not scores or told != "auto":
        return told if scores else ""
    ordered = sorted(scores)
    if scores[0] > scores[-1] and list(scores) == ordered[::-1] and 0 <= scores[0] <= 1 and scores[-1] >= -1:
        return "" if _RANK_FUSION[0] < scores[0] < _RANK_FUSION[1] and scores[-1] > 0.01 else "similarity"
    return "distance" if 0 <= scores[0] < scores[-1] <= 4 and list(scores) == ordered else ""
