"""One `Retrieval` for each search of a retriever."""

import numpy as np

from ..conventions.documents import documents_in, scores_of
from ..conventions.results import is_masked
from ..values import items_of
from .needs import RETRIEVALS
from .records import Retrieval
from .tree import SpanErrors, SpanTree


def retrievals(tree: SpanTree, errors: SpanErrors) -> list[Retrieval]:
    is_retriever = tree.of_kind("RETRIEVER")
    # A retriever that wraps others (an ensemble, a compressor) gives what the agent saw.
    positions = np.flatnonzero(is_retriever & (tree.nearest_above(is_retriever) < 0))
    rows = tree.rows[positions]
    found = []
    for position, query, listed, output in zip(
        positions.tolist(),
        tree.fields["input"].texts(rows),
        tree.fields["documents"].take(rows),
        tree.fields["output"].texts(rows),
        strict=True,
    ):
        documents = items_of(listed) or documents_in(output)
        # No documents leave no attribute, so only a span that records its query can be known to have found none.
        is_unknown = position in errors.raised or (not documents and (query is None or documents is None))
        is_hidden = not documents and (is_masked(query) or is_masked(output))
        documents = documents or []
        place = tree.trace_ids[tree.trace[position]], tree.span_ids[position], position, tree.span_names[position]
        search = Retrieval(*place, query or "", len(documents), scores_of(documents), documents)
        search.absent, search.lost = RETRIEVALS if is_unknown else 0, RETRIEVALS if is_hidden else 0
        found.append(search)
    return found
