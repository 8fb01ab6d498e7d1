"""Regroup chunks of spans, in any order, into batches of whole traces, with each session's together and in order."""

import itertools
import pickle
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from operator import itemgetter
from typing import IO, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from ..errors import TraceEvalsError
from . import limits, names
from .frame import SpanFrame
from .rows import CHUNK_BYTES, grouped
from .sessions import CUT, SessionTag, session_tags
from .tables import stacked
from .times import micros

# A frame is cut into about this many pieces at a time. Cutting each chunk into a piece for every batch would take
# time that grows with the square of the input.
_FAN_OUT = 8
_CODEC = "lz4"


class Packed(NamedTuple):
    content: bytes
    size: int  # unpacked

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "Packed":
        raw = pickle.dumps(frame, pickle.HIGHEST_PROTOCOL)
        return cls(pa.compress(raw, _CODEC, asbytes=True), len(raw))

    def frame(self) -> pd.DataFrame:
        return pickle.loads(pa.decompress(self.content, self.size, _CODEC))


class Place(NamedTuple):
    start: int
    length: int
    size: int


class Spool:
    """Dataframes that wait, packed, in memory or in a nameless temporary file."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def put(self, packed: Packed) -> Place:
        try:
            start = self._file.seek(0, 2)
            self._file.write(packed.content)
            self._file.flush()
        except OSError as error:
            raise TraceEvalsError(f"cannot keep spans in {tempfile.gettempdir()}: {error.strerror}") from None
        return Place(start, len(packed.content), packed.size)

    def get(self, place: Place) -> Packed:
        self._file.seek(place.start)
        return Packed(self._file.read(place.length), place.size)


@contextmanager
def spooling() -> Iterator[Spool]:
    file = tempfile.SpooledTemporaryFile(2**22)  # noqa: SIM115
    try:
        yield Spool(file)
    finally:
        with suppress(OSError):  # on a full disk, closing tries the failed write again
            file.close()


class _Spooled(NamedTuple):
    """A chunk in the spool. Traces are numbered in the order of their first span, and its index has those numbers."""

    place: Place
    traces: np.ndarray
    spans: np.ndarray  # how many it has of each of those traces
    starts: np.ndarray  # and when the first of those began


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
        tags: dict[int, SessionTag] = {}
        spooled = [
            _spool_chunk(chunk, numbers, tags, spool)
            for chunk in itertools.chain(_drained(first), chunks)
            if len(chunk)
        ]
        spans, sizes, shares = np.zeros((3, len(numbers)))
        for place, traces, counts, _ in spooled:
            share = counts / counts.sum()
            spans[traces] += counts
            sizes[traces] += share * place.size
            shares[traces] += share
        kept = np.ones(len(numbers), dtype=bool)
        if too_large is not None:
            kept = (spans <= limits.TRACE_SPANS) & (sizes <= limits.TRACE_BYTES)
            too_large.update(itertools.compress(numbers, ~kept))
        # A batch takes a chunk's worth, so it has few spans where they are large.
        if tags:
            batch_of, cut = _by_session(spooled, list(numbers), tags, shares * kept)
            del numbers, tags
            for batch, spans_of_batch in _regrouped(spool, spooled, batch_of, kept):
                spans_of_batch.attrs = {CUT: cut[batch]} if batch in cut else {}
                yield spans_of_batch
        elif kept.all() and sum(len(chunk.traces) for chunk in spooled) == len(numbers):  # no trace is in two chunks
            yield from (spool.get(chunk.place).frame().reset_index(drop=True) for chunk in spooled)
        else:
            yield from map(itemgetter(1), _regrouped(spool, spooled, np.cumsum(shares * kept).astype(int), kept))


def _by_session(
    spooled: list[_Spooled], trace_ids: list[str], tags: dict[int, SessionTag], shares: np.ndarray
) -> tuple[np.ndarray, dict[int, str]]:
    """Each trace's batch, and the value of `CUT` for some batches. Only a session larger than a batch is cut."""
    starts = np.full(len(trace_ids), np.iinfo(np.int64).max)
    for chunk in spooled:
        starts[chunk.traces] = np.minimum(starts[chunk.traces], chunk.starts)
    first: dict[str, int] = {}
    leaders = np.arange(len(trace_ids))
    for number in sorted(tags):
        leaders[number] = first.setdefault(tags[number].session, number)
    order = np.lexsort((pd.factorize(pd.Series(trace_ids), sort=True)[0], starts, leaders))
    batch_of = np.empty(len(order), dtype=int)
    batch_of[order] = np.cumsum(shares[order]).astype(int)
    is_long = np.bincount(leaders, shares)[leaders] > 1
    batch_of = np.where(is_long, batch_of, pd.Series(batch_of).groupby(leaders).transform("min"))
    has_more = batch_of < pd.Series(batch_of).groupby(leaders).transform("max").to_numpy()
    going_on = {int(batch_of[number]): tags[number].session for number in np.flatnonzero(has_more).tolist()}
    return batch_of, dict.fromkeys(batch_of[is_long].tolist(), "") | going_on


def _drained(frames: list[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """The list lets go of each frame as it is taken."""
    while frames:
        yield frames.pop(0)


def _spool_chunk(chunk: pd.DataFrame, numbers: dict[str, int], tags: dict[int, SessionTag], spool: Spool) -> _Spooled:
    codes, trace_ids = pd.factorize(chunk[names.TRACE_ID])
    traces = np.array([numbers.setdefault(trace_id, len(numbers)) for trace_id in trace_ids.tolist()], dtype=np.int32)
    place = spool.put(Packed.of(chunk.set_axis(traces[codes])))
    frame = SpanFrame(chunk)
    for trace_id, tag in session_tags(frame).items():
        tags[numbers[trace_id]] = min(tag, tags.get(numbers[trace_id], tag))
    starts = pd.Series(micros(frame.series(names.START), frame.size)).groupby(codes).min().to_numpy()
    return _Spooled(place, traces, np.bincount(codes).astype(np.int32), starts)


def _regrouped(
    spool: Spool, spooled: list[_Spooled], batch_of: np.ndarray, kept: np.ndarray
) -> Iterator[tuple[int, pd.DataFrame]]:
    """A frame waits for the first batch that it may have rows of. Its other rows then wait on, in finer pieces."""
    waiting: defaultdict[int, list[Place]] = defaultdict(list)
    for chunk in spooled:
        waiting[int(batch_of[chunk.traces].min())].append(chunk.place)
    chunk_spans = sum(int(chunk.spans.sum()) for chunk in spooled) // len(spooled)
    for batch in range(int(batch_of.max()) + 1):
        own = []
        for frame in _joined(spool, waiting.pop(batch, []), chunk_spans):
            traces = frame.index.to_numpy()
            steps = _FAN_OUT ** np.emath.logn(_FAN_OUT, np.maximum(batch_of[traces] - batch, 1)).astype(int)
            due = np.where(kept[traces], batch_of[traces] // steps * steps, -1)
            for turn in np.unique(due[due >= 0]).tolist():
                piece = frame if (due == turn).all() else frame.take(np.flatnonzero(due == turn))
                if turn == batch:
                    own.append(piece)
                else:
                    waiting[turn].append(spool.put(Packed.of(piece)))
        if own:
            yield batch, stacked(_drained(own)).reset_index(drop=True)
            pa.default_memory_pool().release_unused()  # or it keeps the most that it ever needed


def _joined(spool: Spool, places: list[Place], most_spans: int) -> Iterator[pd.DataFrame]:
    frames = ((spool.get(place).frame(), place.size) for place in places)
    for group, _ in grouped(((frame, len(frame), size) for frame, size in frames), most_spans, CHUNK_BYTES):
        yield stacked(_drained(group))
