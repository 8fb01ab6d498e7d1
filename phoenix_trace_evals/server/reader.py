"""Whole traces by id, in requests that are bounded in spans and in bytes."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import repeat
from typing import NamedTuple

import pandas as pd

from ..spans import limits, names
from .connection import Oversized, Project, in_background
from .span_query import SpanQuery, among, traces_with

# A query stalls the server while it runs, so each is kept to a second or two.
_MOST_SPANS = 8_000
_BATCH_BYTES = 24 * limits.MB  # Phoenix takes about nine times as much memory to answer
_TOKENS_A_WEIGHT = 500
_FIRST_WEIGHT = 300
_STEP = 8  # how many times a request's weight may grow or shrink at once


class _Trace(NamedTuple):
    id: str
    spans: int
    weight: float  # an ordinary span weighs 1


class SpanReader:
    """Requests start small, and grow to what the size of their answers allows."""

    def __init__(self, project: Project, attributes: Sequence[str], leave_out: Callable[[str, str], None]) -> None:
        """`leave_out` hears of each trace that is too large, and of the limit that it is over."""
        self._query, self._attributes, self._leave_out = SpanQuery(project), attributes, leave_out
        self._most_weight: float = _FIRST_WEIGHT
        self._waiting: deque[_Trace] = deque()

    def batches(self, sizes: Mapping[str, int]) -> Iterator[pd.DataFrame]:
        """`sizes` has trace ids with their span counts. The next batch is fetched meanwhile."""
        tokens = self._query.long_prompts(sizes)
        self._waiting.extend(_Trace(key, spans, spans + tokens[key] / _TOKENS_A_WEIGHT) for key, spans in sizes.items())
        for spans in in_background(lambda _: self._next_batch() if self._waiting else None, repeat(None)):
            if spans is None:
                return
            if len(spans):
                yield spans

    def _next_batch(self) -> pd.DataFrame:
        """Empty if its traces turned out heavier than they seemed. They then wait again."""
        batch = [self._waiting.popleft()]
        spans, weight = batch[0].spans, batch[0].weight
        while self._waiting and self._fits(spans + self._waiting[0].spans, weight + self._waiting[0].weight):
            batch.append(trace := self._waiting.popleft())
            spans, weight = spans + trace.spans, weight + trace.weight
        if len(batch) == 1:
            return self._in_pages(batch[0])
        frame = self._fetch(among("trace_id", (trace.id for trace in batch)), weight, 3 * _BATCH_BYTES)
        if isinstance(frame, Oversized):
            self._waiting.extendleft(reversed(batch))
            return pd.DataFrame()
        return frame

    def _fits(self, spans: int, weight: float) -> bool:
        return spans <= min(_MOST_SPANS, limits.TRACE_SPANS) and weight <= self._most_weight

    def _in_pages(self, trace: _Trace) -> pd.DataFrame:
        """Oldest first, since a run's spans grow with its history."""
        (listed,) = self._query.of_traces([names.START], [trace.id])
        if len(listed) > limits.TRACE_SPANS:
            return self._left_out(trace, f"{limits.TRACE_SPANS:,} spans")
        span_ids = listed.sort_values(names.START)[names.SPAN_ID].tolist()
        weight_a_span = trace.weight / trace.spans
        pages, size, most = [], 0, f"{limits.DOCUMENT_BYTES // limits.MB} MB"
        while span_ids:
            wanted = span_ids[: min(int(self._most_weight / weight_a_span), _MOST_SPANS) or 1]
            condition = traces_with(among("span_id", wanted), [trace.id])
            # One span cannot be asked for in parts, so it may fill a whole trace.
            most_bytes = limits.DOCUMENT_BYTES if len(wanted) == 1 else 3 * _BATCH_BYTES
            page = self._fetch(condition, len(wanted) * weight_a_span, most_bytes)
            if not isinstance(page, Oversized):
                pages.append(page)
                size += self._query.last_bytes
                del span_ids[: len(wanted)]
            elif len(wanted) == 1:
                return self._left_out(trace, page.limit or most)
            if size > limits.DOCUMENT_BYTES:
                return self._left_out(trace, most)
        return pd.concat(pages, ignore_index=True) if pages else pd.DataFrame()

    def _left_out(self, trace: _Trace, limit: str) -> pd.DataFrame:
        self._leave_out(trace.id, limit)
        return pd.DataFrame()

    def _fetch(self, condition: str, weight: float, most_bytes: int) -> pd.DataFrame | Oversized:
        try:
            frame = self._query.whole_spans(condition, self._attributes, most_bytes)
        except Oversized as error:
            self._most_weight = weight / _STEP
            return error
        self._most_weight = min(weight * _BATCH_BYTES / self._query.last_bytes, _STEP * self._most_weight)
        return frame
