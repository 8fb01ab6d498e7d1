"""A Phoenix project as a source of whole traces, oldest first."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import pandas as pd

from ..errors import ConfigError
from ..frame import names
from ..frame.bulk import chunks
from ..frame.times import Moment, moment
from ..sources.source import Source
from .connection import Project, Refused
from .span_query import SpanQuery, among

QUIET = timedelta(minutes=15)

# A query stalls the server while it runs, so each is kept to a second or two. An ids-only query on SQLite scans the
# whole project whatever its window, so there should also be few of those.
_IDS_A_SLICE = 200_000
_SLICES_A_SPLIT = 6
_TRACES_A_CENSUS = 2_000
_FIRST_BATCH_SPANS, _MOST_BATCH_SPANS = 300, 8_000
_BATCH_BYTES = 48 * 2**20


@dataclass(frozen=True)
class Window:
    """Selects the traces that have a span which starts in it and meets `where`."""

    since: datetime
    until: datetime
    where: str | None = None

    @classmethod
    def of(cls, since: Moment, until: Moment | None = None, where: str | None = None) -> "Window":
        now = datetime.now(UTC)
        window = cls(moment(since, now), now if until is None else moment(until, now), where or None)
        if window.since >= window.until:
            raise ConfigError(f"the window ends before it starts: {window}")
        return window

    def __str__(self) -> str:
        times = f"from {self.since:%Y-%m-%d %H:%M} to {self.until:%Y-%m-%d %H:%M} UTC"
        return f"{times} where {self.where}" if self.where else times


class Census(NamedTuple):
    """What an ids-only read tells of a whole trace."""

    spans: int
    start: datetime
    ready: bool  # its root has ended, or nothing has arrived for a while


class PhoenixSource(Source):
    def __init__(self, project: Project, window: Window) -> None:
        super().__init__()
        self.project = project
        self.window = window
        self.phoenix_url = project.phoenix.url
        self.query = SpanQuery(project)
        self._batch_spans = _FIRST_BATCH_SPANS

    def __str__(self) -> str:
        return f"the window of {self.project.name} {self.window}"

    def batches(self, attributes: Sequence[str] = ()) -> Iterator[pd.DataFrame]:
        """Traces that are still running are left out, with a note."""
        self.notes = []
        running = 0
        for sizes in self.slices():
            for spans in self.read(sizes, attributes):
                unready = [trace_id for trace_id, trace in _census(spans).items() if not trace.ready]
                running += len(unready)
                if len(ready := spans[~spans[names.TRACE_ID].isin(unready)] if unready else spans):
                    yield ready
        self.note_running(running)

    def note_running(self, count: int) -> None:
        if count:
            self.notes.append(f"left out {count} trace{'s' * (count > 1)} still running")

    def slices(self) -> Iterator[dict[str, int]]:
        """The window's trace ids, each once, with how many of its spans the slice saw."""
        seen: set[str] = set()
        ranges = [(self.window.since, self.window.until)]
        while ranges:
            start, end = ranges.pop()
            can_split = end - start > timedelta(milliseconds=1)
            spans = self._ids(start, end, {"limit": _IDS_A_SLICE} if can_split else {})
            if can_split and len(spans) == _IDS_A_SLICE:
                ranges += reversed(_split(start, end, spans[names.START]))
                continue
            ordered = spans.sort_values([names.START, names.TRACE_ID])
            counts = ordered.groupby(names.TRACE_ID, sort=False).size()
            fresh = [(key, size) for key, size in zip(counts.index, counts.tolist(), strict=True) if key not in seen]
            seen.update(key for key, _ in fresh)
            yield from map(dict, chunks(fresh, _TRACES_A_CENSUS))

    def read(self, sizes: dict[str, int], attributes: Sequence[str] = ()) -> Iterator[pd.DataFrame]:
        """Those traces, whole. The next batch is fetched while the caller works on this one."""
        batches = self._fetch(sizes, attributes)
        fetcher = ThreadPoolExecutor(1)
        try:
            coming = fetcher.submit(next, batches, None)
            while (spans := coming.result()) is not None:
                coming = fetcher.submit(next, batches, None)
                yield spans
        finally:
            fetcher.shutdown(wait=False)  # Ctrl-C must not wait for a request's retries

    def _fetch(self, sizes: dict[str, int], attributes: Sequence[str]) -> Iterator[pd.DataFrame]:
        """Batches start small, and grow to what the size of their spans allows."""
        waiting = list(sizes.items())[::-1]
        while waiting:
            trace_ids, planned = [], 0
            while waiting and planned < self._batch_spans:
                trace_id, size = waiting.pop()
                trace_ids.append(trace_id)
                planned += size
            spans = self.query.whole_traces(trace_ids, attributes)
            fitting = planned * _BATCH_BYTES // max(self.query.last_bytes, 1)
            self._batch_spans = max(
                min(fitting, 8 * self._batch_spans, _MOST_BATCH_SPANS * planned // max(len(spans), 1)), 1
            )
            if len(spans):
                yield spans

    def _ids(self, start: datetime, end: datetime, limit: dict[str, int]) -> pd.DataFrame:
        try:
            return self.query.select([names.TRACE_ID, names.START], self.window.where, start=start, end=end, **limit)
        except Refused as error:
            if error.status == 422 and self.window.where:
                raise ConfigError(f"Phoenix does not understand the filter {self.window.where!r}: {error}") from None
            raise


def census(query: SpanQuery, trace_ids: Iterable[str]) -> dict[str, Census]:
    """A trace that the project does not have is left out."""
    found: dict[str, Census] = {}
    for chunk in chunks(list(trace_ids), _TRACES_A_CENSUS):
        condition = among("trace_id", chunk)
        found |= _census(query.select([names.TRACE_ID, names.PARENT_ID, names.START, names.END], condition))
    return found


def _census(spans: pd.DataFrame) -> dict[str, Census]:
    # Phoenix stores a span when it ends, so a root that is there has ended.
    is_root = spans[names.PARENT_ID].fillna("").astype(str).str.strip("0") == ""
    by_trace = spans[[names.START, names.END]].assign(root=is_root).groupby(spans[names.TRACE_ID], sort=False)
    ready = by_trace.root.any() | (by_trace[names.END].max() < datetime.now(UTC) - QUIET)
    columns = by_trace.size().tolist(), by_trace[names.START].min().tolist(), ready.tolist()
    return dict(zip(ready.index.tolist(), map(Census, *columns), strict=True))


def _split(start: datetime, end: datetime, sample: pd.Series) -> list[tuple[datetime, datetime]]:
    """Cut at the sample's ends and evenly after them, so that years with no spans cost one query."""
    first, last = (time.to_pydatetime() for time in (sample.min(), sample.max()))
    middle = sample.median().floor("us").to_pydatetime()
    even = (last + (end - last) * part / _SLICES_A_SPLIT for part in range(1, _SLICES_A_SPLIT))
    cuts = sorted({start, first, middle, last, last + timedelta(microseconds=1), *even, end})
    return list(itertools.pairwise(cut for cut in cuts if start <= cut <= end))
