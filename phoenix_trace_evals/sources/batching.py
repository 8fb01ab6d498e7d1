"""Regroup chunks of spans, in any order, into batches of whole traces."""

import itertools
import pickle
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np
import pandas as pd

from ..frame import names


class _Spool:
    """Frames parked in a nameless temporary file."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def put(self, frame: pd.DataFrame) -> int:
        place = self._file.seek(0, 2)
        pickle.dump(frame, self._file, pickle.HIGHEST_PROTOCOL)
        return place

    def get(self, place: int) -> pd.DataFrame:
        self._file.seek(place)
        return pickle.load(self._file)


def whole_traces(chunks: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """No trace is known to be whole before the last chunk is read, so chunks wait on disk.

    Traces go to batches in the order of their first span, and batches are about as large as chunks were.
    """
    chunks = iter(chunks)
    first = list(itertools.islice(chunks, 2))
    if len(first) < 2:
        yield from first
        return
    with tempfile.TemporaryFile() as file:
        spool = _Spool(file)
        sizes: Counter[str] = Counter()
        last_chunk: dict[str, int] = {}
        places = []
        scattered = False
        for number, chunk in enumerate(itertools.chain((first.pop(0) for _ in range(2)), chunks)):
            trace_ids = chunk[names.TRACE_ID].tolist()
            scattered = scattered or not last_chunk.keys().isdisjoint(trace_ids)
            sizes.update(trace_ids)
            last_chunk.update(dict.fromkeys(trace_ids, number))
            places.append(spool.put(chunk))
        if not scattered:
            yield from map(spool.get, places)
            return

        batch_size = max(sizes.total() // len(places), 1)
        batch_of = {
            trace_id: (total - 1) // batch_size
            for trace_id, total in zip(sizes, itertools.accumulate(sizes.values()), strict=True)
        }
        complete_at: dict[int, int] = {}
        for trace_id, batch in batch_of.items():
            complete_at[batch] = max(complete_at.get(batch, 0), last_chunk[trace_id])

        waiting: defaultdict[int, list[int]] = defaultdict(list)
        for number, place in enumerate(places):
            chunk = spool.get(place)
            batches = np.array([batch_of[trace_id] for trace_id in chunk[names.TRACE_ID].tolist()])
            for batch, piece in chunk.groupby(batches):
                if complete_at[batch] > number:
                    waiting[batch].append(spool.put(piece))
                else:
                    yield pd.concat([*map(spool.get, waiting.pop(batch, ())), piece], ignore_index=True)
