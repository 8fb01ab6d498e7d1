"""A Phoenix project as a source of whole traces, oldest first."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import pandas as pd

from ..engine.config import Config
from ..errors import ConfigError
from ..spans import limits, names
from ..spans.bulk import chunks
from ..spans.source import Source
from ..spans.times import Moment, moment
from .connection import IDS_A_URL, Project, Refused
from .reader import SpanReader
from .sessions import EarlierTurns, SessionIndex
from .span_query import TRACES_AT_ONCE, SpanQuery

QUIET = timedelta(minutes=15)

# A query stalls the server while it runs, so each is kept to a second or two.
_IDS_A_QUERY = 200_000
_HEX_DIGITS = "123456789abcdef"
_RECENT = timedelta(hours=1)
_OF_ANNOTATIONS = re.compile(r"(?:annotations|evals)\s*\[")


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


EVER = Window(datetime(1970, 1, 1, tzinfo=UTC), datetime(2200, 1, 1, tzinfo=UTC))


def names_annotations(where: str | None) -> bool:
    """Phoenix ignores trace ids beside such a filter, and takes time for each pair of span and trace."""
    return bool(_OF_ANNOTATIONS.search(where or ""))


class Census(NamedTuple):
    """What an ids-only read tells of a whole trace."""

    spans: int
    start: datetime
    ready: bool  # its root has ended, nothing has arrived for a while, or it is already too large to read


class PhoenixSource(Source):
    def __init__(self, project: Project, window: Window) -> None:
        super().__init__()
        self.project = project
        self.window = window
        self.phoenix_url = project.phoenix.url
        self.query = SpanQuery(project)
        self.sessions = SessionIndex(project)
        self.too_large: dict[str, str] = {}

    def __str__(self) -> str:
        return f"the window of {self.project.name} {self.window}"

    def batches(self, attributes: Sequence[str] = ()) -> Iterator[pd.DataFrame]:
        """Traces that are still running are left out with a note, and those that are too large with a problem."""
        self._start_pass()
        # A filter may let a slice see few of a trace's spans.
        groups = (self.query.span_counts(list(sizes)) if self.window.where else sizes for sizes in self.slices())
        running = 0
        for spans in self.read_each(groups, attributes):
            unready = [key for key, trace in _census_of(spans).items() if not trace.ready]
            running += len(unready)
            if len(ready := spans[~spans[names.TRACE_ID].isin(unready)] if unready else spans):
                yield ready
        self._note_running(running)

    def recall(self, config: Config) -> EarlierTurns:
        return EarlierTurns(self.sessions, config)

    def _note_running(self, count: int) -> None:
        self.notes = [f"left out {count} trace{'s' * (count > 1)} still running"] if count else []

    def leave_out(self, too_large: Mapping[str, str]) -> None:
        """Those traces, each with the limit that it is over."""
        self.too_large |= too_large
        self.problems = [
            f"the trace {trace_id} has over {limit}, which is the limit" for trace_id, limit in self.too_large.items()
        ]

    def _start_pass(self) -> None:
        self.notes, self.problems, self.too_large = [], [], {}
        self.sessions = SessionIndex(self.project)

    def slices(self) -> Iterator[dict[str, int]]:
        """The window's trace ids, oldest first, with how many of their spans it selects."""
        sizes = self._traces_in(self.window)["size"]
        return map(dict, chunks(list(zip(sizes.index.tolist(), sizes.tolist(), strict=True)), TRACES_AT_ONCE))

    def census(self) -> dict[str, Census]:
        """Of the window's traces. One that ends now has most of them whole, and their roots tell all but their size."""
        window = self.window
        if window.where or window.until < datetime.now(UTC) - _RECENT:
            return census(self.query, self._traces_in(window).index.tolist())
        roots = self._traces_in(replace(window, where="parent_id is None"))["min"]
        sizes: Counter[str] = Counter()
        for spans in self._spans_in(replace(window, until=EVER.until)):
            sizes.update(spans[names.TRACE_ID].tolist())
        starts = zip(roots.index.tolist(), roots.tolist(), strict=True)
        traces = {key: Census(sizes[key], start, ready=True) for key, start in starts if key in sizes}
        unsure = sizes.keys() - traces.keys()
        if next(listed_traces(self.project, EVER.since, window.since, page=1), None):
            earlier = self.query.of_traces([], traces, end=window.since)
            unsure.update(trace_id for spans in earlier for trace_id in spans[names.TRACE_ID].tolist())
        return traces | {key: trace for key, trace in census(self.query, unsure).items() if trace.start < window.until}

    def ready_slices(self) -> Iterator[dict[str, int]]:
        """A pass over the window's trace ids, with their span counts. Running traces are left out, with a note."""
        self._start_pass()
        traces = self.census()
        self._note_running(sum(not trace.ready for trace in traces.values()))
        for some in oldest_first(traces):
            yield {key: trace.spans for key, trace in some.items() if trace.ready}

    def read(self, sizes: Mapping[str, int], attributes: Sequence[str] = ()) -> Iterator[pd.DataFrame]:
        """Those traces, whole, given by id with their span counts."""
        return self.read_each([sizes], attributes)

    def read_each(self, groups: Iterable[Mapping[str, int]], attributes: Sequence[str]) -> Iterator[pd.DataFrame]:
        reader = SpanReader(self.project, attributes)
        for spans in reader.batches(groups):
            self.leave_out(reader.too_large)
            yield spans
        self.leave_out(reader.too_large)

    def _traces_in(self, window: Window) -> pd.DataFrame:
        """By trace, oldest first: the `min` of its selected spans' starts, and their `size`."""
        frames = self._spans_in(window, names.START)
        parts = pd.concat(spans.groupby(names.TRACE_ID)[names.START].agg(["min", "size"]) for spans in frames)
        return parts.groupby(names.TRACE_ID).agg({"min": "min", "size": "sum"}).sort_values(["min", names.TRACE_ID])

    def _spans_in(self, window: Window, *fields: str) -> Iterator[pd.DataFrame]:
        """They are asked for by ranges of trace ids, since on SQLite a range of time costs a pass over the project.

        Ids are mostly random, so the first sixteenth tells how wide the other ranges can be.
        """
        key = "span_id" if names_annotations(window.where) else "trace_id"
        yield from (first := list(self._range(window, fields, key, f"{key} < '1'")))
        cuts = _HEX_DIGITS[:: max(int(0.8 * _IDS_A_QUERY / max(sum(map(len, first)), 1)), 1)]
        for low, high in itertools.zip_longest(cuts, cuts[1:]):
            ids = f"{key} >= {low!r}" + (f" and {key} < {high!r}" if high else "")
            yield from self._range(window, fields, key, ids)

    def _range(
        self, window: Window, fields: Sequence[str], key: str, ids: str, *, is_one: bool = False
    ) -> Iterator[pd.DataFrame]:
        try:
            spans = self.query.select(
                [names.TRACE_ID, *fields],
                f"{ids} and ({window.where}\n)" if window.where else ids,
                start=window.since,
                end=window.until,
                limit=limits.TRACE_SPANS + 1 if is_one else _IDS_A_QUERY,
                index=f"context.{key}",
            )
        except Refused as error:
            if error.status == 422 and window.where:
                raise ConfigError(f"Phoenix does not understand the filter {window.where!r}: {error}") from None
            raise
        if is_one or len(spans) < _IDS_A_QUERY:
            yield spans
            return
        middle = spans[f"context.{key}"].sort_values().iloc[len(spans) // 2]
        for sign in ("<", "==", ">"):
            yield from self._range(window, fields, key, f"{ids} and {key} {sign} {middle!r}", is_one=sign == "==")


def census(query: SpanQuery, trace_ids: Iterable[str]) -> dict[str, Census]:
    """A trace that the project does not have is left out."""
    frames = query.of_traces([names.PARENT_ID, names.START, names.END], trace_ids)
    return {key: trace for spans in frames for key, trace in _census_of(spans).items()}


def oldest_first(traces: Mapping[str, Census]) -> Iterator[dict[str, Census]]:
    """In groups of as many as a request for annotations takes."""
    return map(dict, chunks(sorted(traces.items(), key=lambda pair: (pair[1].start, pair[0])), IDS_A_URL))


def _census_of(spans: pd.DataFrame) -> dict[str, Census]:
    # Phoenix stores a span when it ends, so a root that is there has ended.
    is_root = spans[names.PARENT_ID].fillna("").astype(str).str.strip("0") == ""
    traces = spans.assign(is_root=is_root).groupby(names.TRACE_ID, sort=False)
    sizes, starts = traces.size(), traces[names.START].min().tolist()
    ready = traces.is_root.any() | (sizes > limits.TRACE_SPANS) | (traces[names.END].max() < datetime.now(UTC) - QUIET)
    return dict(zip(sizes.index.tolist(), map(Census, sizes.tolist(), starts, ready.tolist()), strict=True))


def listed_traces(
    project: Project, since: datetime, until: datetime, condition: str = "", *, page: int, newest_first: bool = True
) -> Iterator[tuple[str, datetime]]:
    """Trace ids, with their starts, from Phoenix's own list, which reads no further than the caller does.

    `condition` is a Phoenix trace filter, which older servers ignore: the caller must check what comes.
    """
    times = {"start_time": since.isoformat(), "end_time": until.isoformat()}
    params = times | {"filter": condition, "limit": page, "order": "desc" if newest_first else "asc"}
    for trace in project.phoenix.pages(project.path("traces"), **params):
        yield trace["trace_id"], datetime.fromisoformat(trace["start_time"])
