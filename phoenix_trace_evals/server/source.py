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
from .connection import Project, Refused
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
    def __init__(self, project: Project, window: Window, sessions: SessionIndex | None = None) -> None:
        """Each pass looks sessions up afresh, unless it is given an index to share."""
        super().__init__()
        self.project = project
        self.window = window
        self.phoenix_url = project.phoenix.url
        self.query = SpanQuery(project)
        self._sessions = sessions
        self.too_large: dict[str, str] = {}

    def __str__(self) -> str:
        return f"the window of {self.project.name} {self.window}"

    def batches(self, attributes: Sequence[str] = ()) -> Iterator[pd.DataFrame]:
        """Traces that are still running are left out with a note, and those that are too large with a problem."""
        yield from self.read(self.ready(), attributes)

    def ready(self) -> dict[str, int]:
        """Begins a pass: the span counts of the window's traces that are not still running, oldest first."""
        self.problems, self.too_large = [], {}
        traces = self.census()
        running = sum(not trace.ready for trace in traces.values())
        self.notes = [f"left out {running} trace{'s' * (running > 1)} still running"] if running else []
        return {key: traces[key].spans for key in oldest_first(traces) if traces[key].ready}

    def read(self, sizes: Mapping[str, int], attributes: Sequence[str] = ()) -> Iterator[pd.DataFrame]:
        """Those traces, whole, given by id with their span counts."""
        return SpanReader(self.project, attributes, self.leave_out).batches(sizes)

    def recall(self, config: Config) -> EarlierTurns:
        return EarlierTurns(self._sessions or SessionIndex(self.project), config)

    def leave_out(self, trace_id: str, limit: str) -> None:
        if trace_id not in self.too_large:
            self.too_large[trace_id] = limit
            self.problems.append(f"the trace {trace_id} has over {limit}, which is the limit")

    def trace_ids(self) -> list[str]:
        """The window's, oldest first."""
        return list(self._starts(self.window))

    def slices(self) -> Iterator[Sequence[str]]:
        """The same, in groups of as many as one query asks about."""
        return chunks(self.trace_ids(), TRACES_AT_ONCE)

    def census(self) -> dict[str, Census]:
        """Of the window's traces. One that ends now has most of them whole, and their roots tell all but their size."""
        window = self.window
        if window.where or window.until < datetime.now(UTC) - _RECENT:
            return census(self.query, self.trace_ids())
        roots = self._starts(replace(window, where="parent_id is None"))
        sizes: Counter[str] = Counter()
        for spans in self._spans_in(replace(window, until=EVER.until)):
            sizes.update(spans[names.TRACE_ID].tolist())
        traces = {key: Census(sizes[key], start, ready=True) for key, start in roots.items() if key in sizes}
        unsure = sizes.keys() - traces.keys()
        if next(listed_traces(self.project, EVER.since, window.since, page=1), None):
            earlier = self.query.of_traces([], traces, end=window.since)
            unsure.update(trace_id for spans in earlier for trace_id in spans[names.TRACE_ID].tolist())
        return traces | {key: trace for key, trace in census(self.query, unsure).items() if trace.start < window.until}

    def _starts(self, window: Window) -> dict[str, datetime]:
        """By trace, oldest first, that of the first span that the window selects."""
        frames = self._spans_in(window, names.START)
        starts = pd.concat(spans.groupby(names.TRACE_ID)[names.START].min() for spans in frames)
        starts = starts.groupby(names.TRACE_ID).min().sort_values(kind="stable")
        return dict(zip(starts.index.tolist(), starts.tolist(), strict=True))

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


def oldest_first(traces: Mapping[str, Census]) -> list[str]:
    return sorted(traces, key=lambda key: (traces[key].start, key))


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
