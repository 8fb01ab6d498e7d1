"""Regroup chunks of spans, in any order, into batches of whole traces."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from ..frame import names
from . import limits
from .spool import Packed, Place, Spool, spooling

# A frame is cut into about this many pieces at a time. Cutting each chunk into a piece for every batch would take
# time that grows with the square of the input.
_FAN = 8


def whole_traces(chunks: Iterable[pd.DataFrame], too_large: set[str] | None = None) -> Iterator[pd.DataFrame]:
    """No trace is known to be whole before the last chunk is read, so chunks wait on disk.

    Traces go to batches in the order of their first span, and batches are about as large as chunks were. Given
    `too_large`, traces over the limit are left out, and their ids are added to it before the first batch comes.
    """
    chunks = iter(chunks)
    first = list(itertools.islice(chunks, 2))
    if len(first) < 2 and sum(map(len, first)) <= limits.TRACE_SPANS:
        yield from first
        return
    with spooling() as spool:
        numbers: dict[str, int] = {}
        sizes: list[int] = []
        parked: list[tuple[int, Place]] = []  # each chunk, with the first trace that it has a span of
        scattered = False
        for chunk in itertools.chain((first.pop(0) for _ in range(len(first))), chunks):
            codes, trace_ids = pd.factorize(chunk[names.TRACE_ID])
            known = len(numbers)
            own = [numbers.setdefault(trace_id, len(numbers)) for trace_id in trace_ids.tolist()]
            sizes += [0] * (len(numbers) - known)
            for number, count in zip(own, np.bincount(codes).tolist(), strict=True):
                sizes[number] += count
            if own:
                scattered = scattered or min(own) < known
                parked.append((min(own), spool.put(Packed.of(chunk.set_axis(np.array(own)[codes])))))

        counts = np.array(sizes, dtype=int)
        kept = (counts <= limits.TRACE_SPANS) | (too_large is None)
        if too_large is not None:
            too_large.update(itertools.compress(numbers, ~kept))
        if not scattered and kept.all():
            yield from (spool.get(place).frame().reset_index(drop=True) for _, place in parked)
            return
        size = max(int(counts.sum()) // len(parked), 1)
        batch_of = np.maximum(np.cumsum(counts * kept) - 1, 0) // size
        yield from _sorted_out(spool, parked, batch_of, kept, size)


def _sorted_out(
    spool: Spool, parked: list[tuple[int, Place]], batch_of: np.ndarray, kept: np.ndarray, size: int
) -> Iterator[pd.DataFrame]:
    """A frame waits for the first batch that it may have rows of. Its other rows then wait on, in finer pieces."""
    waiting: defaultdict[int, list[Place]] = defaultdict(list)
    for number, place in parked:
        waiting[int(batch_of[number])].append(place)
    for batch in range(int(batch_of[-1]) + 1):
        own = []
        for frame in _joined((spool.get(place).frame() for place in waiting.pop(batch, ())), size):
            traces = frame.index.to_numpy()
            steps = _FAN ** np.emath.logn(_FAN, np.maximum(batch_of[traces] - batch, 1)).astype(int)
            due = np.where(kept[traces], batch_of[traces] // steps * steps, -1)
            for turn in np.unique(due[due >= 0]).tolist():
                piece = frame if (due == turn).all() else frame.take(np.flatnonzero(due == turn))
                if turn == batch:
                    own.append(piece)
                else:
                    waiting[turn].append(spool.put(Packed.of(piece)))
        if own:
            yield pd.concat([own.pop(0) for _ in range(len(own))], ignore_index=True)


def _joined(frames: Iterable[pd.DataFrame], size: int) -> Iterator[pd.DataFrame]:
    held, rows = [], 0
    for frame in frames:
        held.append(frame)
        if (rows := rows + len(frame)) >= size:
            yield pd.concat(held)
            held, rows = [], 0
    if held:
        yield pd.concat(held)
