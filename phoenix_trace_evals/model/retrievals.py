"""One `Retrieval` for each search of a retriever."""

import math
from typing import Any

import numpy as np
from openinference.semconv.trace import DocumentAttributes, SpanAttributes

from ..frame import names
from ..frame.values import as_text, dig, items_of, structured
from .needs import RETRIEVALS
from .records import Retrieval
from .results import is_masked
from .span_errors import SpanErrors
from .tree import SpanTree


def retrievals(tree: SpanTree, errors: SpanErrors) -> list[Retrieval]:
    is_retriever = tree.kind == "RETRIEVER"
    # A retriever that wraps others (an ensemble, a compressor) gives what the agent saw.
    positions = np.flatnonzero(is_retriever & (tree.nearest_above(is_retriever) < 0))
    rows = tree.rows[positions]
    attribute = tree.frame.attribute
    found = []
    for position, query, listed, output in zip(
        positions.tolist(),
        attribute(SpanAttributes.INPUT_VALUE, names.GEN_AI_QUERY).texts(rows),
        attribute(SpanAttributes.RETRIEVAL_DOCUMENTS, names.GEN_AI_DOCUMENTS).take(rows),
        attribute(SpanAttributes.OUTPUT_VALUE).texts(rows),
        strict=True,
    ):
        documents = items_of(listed) or _documents_in(output)
        # No documents leave no attribute, so only a span that records its query can be known to have found none.
        unknown = position in errors.raised or (not documents and (query is None or documents is None))
        scores = [_score(one) for one in documents or ()]
        found.append(
            Retrieval(
                tree.trace_ids[tree.trace[position]],
                tree.span_ids[position],
                position,
                tree.name[position],
                query or "",
                len(documents or ()),
                () if any(map(math.isnan, scores)) else tuple(scores),
                tuple(as_text(one) for one in documents or ()),
                RETRIEVALS if unknown else 0,
                RETRIEVALS if not documents and (is_masked(query) or is_masked(output)) else 0,
            )
        )
    return found


def _documents_in(output: str | None) -> list[Any] | None:
    value = structured(output or "[]")
    if isinstance(value, dict):
        value = next((inner for inner in value.values() if isinstance(inner, list)), None)
    return value if isinstance(value, list) else None


def _score(document: Any) -> float:
    """LangChain's documents have no score of their own, so retrievers put one in the metadata."""
    metadata = structured(dig(document, DocumentAttributes.DOCUMENT_METADATA))
    candidates = [dig(document, DocumentAttributes.DOCUMENT_SCORE), dig(document, "score")]
    candidates += [dig(metadata, key) for key in ("score", "relevance_score", "similarity", "distance", "_distance")]
    return next((float(value) for value in candidates if isinstance(value, int | float)), math.nan)
