"""Our rules' hits and counts over time, from Phoenix's own aggregates.

Those cover everyone's annotations of a name, so other people's are found and taken out again.
"""

import itertools
import json
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from fractions import Fraction
from typing import Any

import numpy as np
import numpy.typing as npt
import pandas as pd

from ...distributions import interval
from ...errors import PhoenixError
from ...server.annotations import Annotations
from ...server.connection import Project
from ...server.schema import IDENTIFIER
from ...server.source import listed_traces
from .anomalies import LOOK_BACK
from .counts import DAY, HOUR, MINUTE, Buckets, Floats, Series, floor

_SCALES = {DAY: "DAY", HOUR: "HOUR", MINUTE: "MINUTE"}
_QUERY = """query($id: ID!, $range: TimeRange!, $bin: TimeBinConfig!) { node(id: $id) { ... on Project {
    series: %s(timeRange: $range, timeBinConfig: $bin %s) { data { timestamp %s } } } } }"""
_TRACES = _QUERY % ("traceCountTimeSeries", "", "values: value")
_MEANS = _QUERY % ("traceAnnotationScoreTimeSeries", "", "values: scoresWithLabels { name: label value: score }")
_COUNTS = _QUERY % ("traceAnnotationMetricsTimeSeries", "%s", "values: annotationSummaries { name value: scoreCount }")
_TRACES_A_PAGE = 1000
_NEIGHBOURS = 12
# The database does the work outside the interpreter's lock, so parts of a window share the server's cores.
_PARTS, _AT_ONCE = 8, 4
# What the query with counts costs a server on SQLite, in seconds. The one with means alone costs a tenth.
_COST_OF_A_ROW, _COST_OF_A_POINT, _MOST_COST = 25e-6, 650e-6, 2.5

_Points = dict[int, Any]  # a query's `values`, by the index of their bin


class ChartData:
    """Phoenix counts by the day, hour or minute. Those bins are summed into buckets."""

    def __init__(self, project: Project, buckets: Buckets, names: Collection[str]) -> None:
        """`names` are those of our rules. The queries start at once, in threads."""
        self._names = sorted(names)
        self._project = project
        self._buckets = buckets
        scale = next(scale for scale in _SCALES if not buckets.step % scale)
        self._bins = Buckets(buckets.start, buckets.start, buckets.until, scale)
        self._pool = ThreadPoolExecutor(_AT_ONCE)
        start = floor(min(buckets.start, buckets.until - LOOK_BACK), HOUR)
        self.hourly_traces = self._pool.submit(self._traces, Buckets(start, start, buckets.until, HOUR))
        self._finest = self._pool.submit(self._traces, self._bins) if scale < HOUR else self.hourly_traces
        self._means = self._in_parts(_MEANS)
        self._others = self._pool.map(self._others_scores, self._parts())

    def traces_in(self, buckets: Buckets) -> Floats:
        traces = self._finest.result()[buckets.start :]
        return buckets.count(traces.index, traces)

    def series(self, *, exact: bool) -> list[Series]:
        """The counts are asked for if that is quick, or with `exact`. Otherwise they are worked out from the means."""
        means = self._table(self._means).filter(self._names)
        others = pd.DataFrame(itertools.chain(*self._others), columns=["time", "name", "score"])
        traces = self.traces_in(self._bins)
        points = means.notna().sum(axis=1).to_numpy()
        cost = points @ traces * _COST_OF_A_ROW + points.sum() * _COST_OF_A_POINT
        counts = self._counts(None if points.any() and (exact or cost <= _MOST_COST) else set(others.name))
        series = []
        for name, rates in means.items():
            if name in counts:
                checked, estimated = counts[name].fillna(0).to_numpy(), np.zeros(len(rates), dtype=bool)
            else:
                checked, estimated = checked_behind(rates.to_numpy(), traces)
            hits = rates.fillna(0).to_numpy() * checked
            if len(theirs := others[others.name == name]):
                hits = hits - self._bins.count(theirs.time, theirs.score)
                checked = np.maximum(checked - self._bins.count(theirs.time), 0)
            hits = self._by_bucket(np.clip(hits.round(), 0, checked))
            series.append(Series(str(name), hits, self._by_bucket(checked), self._by_bucket(estimated) > 0))
        return [one for one in series if one.checked.any()]

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _counts(self, names: Collection[str] | None) -> pd.DataFrame:
        """How many scores each of those names has in each bin. None stands for every name."""
        narrowings = [""] if names is None else [f"annotationName: {json.dumps(name)}" for name in names]
        try:
            asked = [self._in_parts(_COUNTS % narrowing) for narrowing in narrowings]
            tables = list(map(self._table, asked))
        except PhoenixError as error:
            if names is None or "annotationName" not in str(error):  # which older servers lack
                raise
            return self._counts(None)
        return pd.concat(tables, axis="columns") if tables else pd.DataFrame()

    def _others_scores(self, times: tuple[datetime, datetime]) -> list[tuple[datetime, str, float]]:
        """The trace's start, the name and the score of each row that has one of our names and is not ours."""
        is_theirs = f"a.identifier != {IDENTIFIER!r} and a.score is not None and a.name in {self._names!r}"
        condition = f"any({is_theirs} for a in trace_annotations)"
        starts = dict(listed_traces(self._project, *times, condition, page=_TRACES_A_PAGE))
        rows = Annotations(self._project).stored("trace", list(starts), include_annotation_names=self._names)
        theirs = (row for row, _ in rows.values() if row.identifier != IDENTIFIER)
        return [(starts[row.target_id], row.name, row.score) for row in theirs if row.score is not None]

    def _traces(self, bins: Buckets) -> pd.Series:
        points = self._points(_TRACES, bins, bins.start, bins.until)
        return pd.Series([points.get(index) or 0 for index in range(len(bins))], bins.times, dtype=float)

    def _by_bucket(self, by_bin: Any) -> Floats:
        return self._buckets.count(self._bins.times, by_bin)

    def _parts(self) -> Iterable[tuple[datetime, datetime]]:
        cuts = np.unique(np.linspace(0, len(self._bins), _PARTS + 1).astype(int))
        return itertools.pairwise(map(self._bins.start_of, cuts))

    def _in_parts(self, query: str) -> Iterable[_Points]:
        return self._pool.map(lambda part: self._points(query, self._bins, *part), self._parts())

    def _points(self, query: str, bins: Buckets, start: datetime, end: datetime) -> _Points:
        times = {"start": start.isoformat(), "end": end.isoformat()}
        size = {"scale": _SCALES[bins.step], "utcOffsetMinutes": (start.utcoffset() or timedelta()) // MINUTE}
        reply = self._project.phoenix.graphql(query, id=self._project.id, range=times, bin=size)
        timed = ((datetime.fromisoformat(point["timestamp"]), point) for point in reply["node"]["series"]["data"])
        return {bins.index_at(time): point["values"] for time, point in timed if start <= time < end}

    def _table(self, parts: Iterable[_Points]) -> pd.DataFrame:
        """A row for each bin, and a column for each annotation name that has a value in any."""
        rows = {index: {one["name"]: one["value"] for one in part[index]} for part in parts for index in part}
        table = pd.DataFrame([rows.get(index, {}) for index in range(len(self._bins))], dtype=float)
        return table.dropna(axis="columns", how="all")


def checked_behind(means: Floats, traces: Floats) -> tuple[Floats, npt.NDArray[np.bool_]]:
    """How many zeros and ones each mean was taken over, and whether that is an estimate. A mean of none is NaN.

    A mean is a fraction whose denominator divides the count, and the count is at most the bucket's traces. That often
    leaves one choice, and else the rule's other buckets tell which.
    """
    scored = np.flatnonzero(~np.isnan(means))
    most = np.maximum(traces[scored], 1)
    pairs = zip(means[scored].tolist(), most.tolist(), strict=True)
    denominators = np.array([Fraction(mean).limit_denominator(int(size)).denominator for mean, size in pairs], float)
    share = np.ones(len(scored))  # of each bucket's traces that the rule is expected to have checked
    if len(telling := np.flatnonzero(denominators > 1)):
        fewest, size = denominators[telling], most[telling]
        # Most fractions do not reduce, so the largest share nearby is close to the true one.
        guessed = _nearest_multiple(fewest, size, _nearby(interval(fewest, size)[0], "max"))
        share = np.interp(np.arange(len(scored)), telling, _nearby(guessed / size, "median"))
    checked, estimated = np.zeros(len(means)), np.zeros(len(means), dtype=bool)
    checked[scored] = _nearest_multiple(denominators, most, share)
    estimated[scored] = 2 * denominators <= most
    return checked, estimated


def _nearest_multiple(denominators: Floats, most: Floats, share: Floats) -> Floats:
    return denominators * np.clip(np.round(share * most / denominators), 1, most // denominators)


def _nearby(shares: Floats, summary: str) -> Floats:
    """The lower of the summaries before and after each, since too large a count would make a rate look too sure."""
    width = min(_NEIGHBOURS, len(shares))
    windows = pd.Series(shares).rolling(width).agg(summary).to_numpy()[width - 1 :]
    before, after = np.pad(windows, (width - 1, 0), "edge"), np.pad(windows, (0, width - 1), "edge")
    return np.minimum(before, after)  # type: ignore[no-any-return]
