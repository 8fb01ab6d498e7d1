from collections.abc import Iterator
from typing import Literal

from phoenix_trace_evals import Needs, Retrieval, Severity, Traces, quote, rule, undecided

Scores = Literal["auto", "similarity", "distance"]

# Reciprocal rank fusion gives about 1/60 for each list that a document tops, whatever its relevance.
_RANK_FUSION = (1 / 70, 1 / 15)


@rule(Severity.INFO, needs=Needs.RETRIEVALS)
def weak_retrieval(
    traces: Traces, *, scores: Scores = "auto", min_similarity: float = 0.3, max_distance: float | None = None
) -> Iterator[object]:
    """Even the best document that a retriever returned is a poor match.

    Why it matters: the agent will build its answer on documents about something else.
    Fix: add the missing content to the index, or have the agent rephrase or decline.
    Known limits: falling scores are taken for similarities, and rising ones for distances (limit 0.8, or 1.4 if any is
    over 1). One score alone, or BM25's, is not checked until `scores` is set.
    """
    unknown = []
    for search in traces.records(Retrieval):
        kind, weakness = _kind(search.scores, scores), ""
        if kind == "similarity" and (best := max(search.scores)) < min_similarity:
            weakness = f"a similarity of {best:.2f}, under {min_similarity:g}"
        elif kind == "distance":
            limit = (0.8 if max(search.scores) <= 1 else 1.4) if max_distance is None else max_distance
            if (best := min(search.scores)) > limit:
                weakness = f"a distance of {best:.2f}, over {limit:g}"
        elif not kind and search.documents:
            unknown.append(search)
        if weakness:
            yield search, f'the best match for "{quote(search.query)}" has {weakness}'
    yield undecided(unknown, "retrieval scores are missing, or on an unknown scale")


def _kind(scores: tuple[float, ...], told: Scores) -> str:
    if not scores or told != "auto":
        return told if scores else ""
    ordered = sorted(scores)
    if scores[0] > scores[-1] and list(scores) == ordered[::-1] and 0 <= scores[0] <= 1 and scores[-1] >= -1:
        return "" if _RANK_FUSION[0] < scores[0] < _RANK_FUSION[1] and scores[-1] > 0.01 else "similarity"
    return "distance" if 0 <= scores[0] < scores[-1] <= 4 and list(scores) == ordered else ""
