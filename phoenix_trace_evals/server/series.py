"""The data of a project's charts, from Phoenix's own aggregates."""

import itertools
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from ..analysis.trends import silence
from ..analysis.trends.buckets import DAY, HOUR, MINUTE, Buckets, floor
from ..analysis.trends.denominators import checked_behind
from ..analysis.trends.series import Series
from ..analysis.trends.surprise import Floats
from .connection import Project

_SCALES = {DAY: "DAY", HOUR: "HOUR", MINUTE: "MINUTE"}
_QUERY = """query($id: ID!, $range: TimeRange!, $bin: TimeBinConfig!) { node(id: $id) { ... on Project {
    series: %s(timeRange: $range, timeBinConfig: $bin) { data { timestamp %s } } } } }"""
_TRACES = _QUERY % ("traceCountTimeSeries", "value")
_MEANS = _QUERY % ("traceAnnotationScoreTimeSeries", "scoresWithLabels { label score }")
_COUNTS = _QUERY % ("traceAnnotationMetricsTimeSeries", "annotationSummaries { name meanScore scoreCount }")
# The database does the work outside the interpreter's lock, so parts of a window share the server's cores.
_PARTS, _AT_ONCE = 8, 4
# What the query with counts costs a server on SQLite, in seconds. The one with means alone costs a tenth.
_COST_OF_A_ROW, _COST_OF_A_POINT, _MOST_COST = 25e-6, 650e-6, 2.5


class ChartData:
    """Phoenix counts by the day, hour or minute. Those bins are summed into buckets."""

    def __init__(self, project: Project, buckets: Buckets) -> None:
        self._project = project
        self._buckets = buckets
        self._scale = next(scale for scale in _SCALES if not buckets.step % scale)
        self._bins = Buckets(buckets.start, buckets.start, buckets.until, self._scale)
        self._pool = ThreadPoolExecutor(_AT_ONCE)
        start = floor(min(buckets.start, buckets.until - silence.LOOK_BACK), HOUR)
        self._hours = Buckets(start, start, buckets.until, HOUR)
        self._traces = {
            bins: self._pool.submit(self._points, _TRACES, bins, bins.start, bins.until)
            for bins in (self._hours, *([self._bins] if self._scale < HOUR else []))
        }
        self._means = self._in_parts(_MEANS)

    def hourly_traces(self) -> pd.Series:
        return self._traces_in(self._hours)

    def traces(self) -> Floats:
        return self._summed(self._bins, self._buckets, self._traces_by_bin())

    def series(self, *, exact: bool) -> list[Series]:
        """The counts are asked for if that is quick, or with `exact`. Otherwise they are worked out from the means."""
        means = self._table(self._means, "scoresWithLabels", "label", "score")
        traces = self._traces_by_bin()
        points = means.notna().sum(axis=1).to_numpy()
        is_counted = exact or points @ traces * _COST_OF_A_ROW + points.sum() * _COST_OF_A_POINT <= _MOST_COST
        if is_counted and points.any():
            answers = list(self._in_parts(_COUNTS))
            means, counts = (
                self._table(answers, "annotationSummaries", "name", key) for key in ("meanScore", "scoreCount")
            )
        found = []
        for name in means.columns[means.notna().any()]:
            rates = means[name].to_numpy()
            checked, estimated = (
                (counts[name].fillna(0).to_numpy(), np.zeros(len(rates)))
                if is_counted
                else checked_behind(rates, traces)
            )
            columns = np.nan_to_num(rates) * checked, checked, estimated
            hits, checked, estimates = (self._summed(self._bins, self._buckets, column) for column in columns)
            found.append(Series(name, hits, checked, estimates > 0))
        return found

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _traces_in(self, bins: Buckets) -> pd.Series:
        counts = np.zeros(len(bins))
        for place, point in self._traces[bins].result():
            counts[place] = point["value"] or 0
        return pd.Series(counts, bins.times)

    def _traces_by_bin(self) -> Floats:
        bins = self._bins if self._scale < HOUR else self._hours
        return self._summed(bins, self._bins, self._traces_in(bins).to_numpy())

    @staticmethod
    def _summed(fine: Buckets, coarse: Buckets, values: Any) -> Floats:
        places = coarse.place(fine.times).to_numpy()
        return np.bincount(places[places >= 0], values[places >= 0], len(coarse)).astype(float)

    def _in_parts(self, query: str) -> Iterable[Collection[tuple[int, dict[str, Any]]]]:
        bins = self._bins
        cuts = [bins.time(place) for place in np.unique(np.linspace(0, len(bins), _PARTS + 1).astype(int))]
        return self._pool.map(lambda part: self._points(query, bins, *part), itertools.pairwise(cuts))

    def _points(self, query: str, bins: Buckets, start: datetime, end: datetime) -> list[tuple[int, dict[str, Any]]]:
        times = {"start": start.isoformat(), "end": end.isoformat()}
        size = {"scale": _SCALES[bins.step], "utcOffsetMinutes": 0}
        points = self._project.phoenix.graphql(query, id=self._project.id, range=times, bin=size)["node"]["series"][
            "data"
        ]
        timed = ((datetime.fromisoformat(point["timestamp"]), point) for point in points)
        return [(bins.place(time), point) for time, point in timed if start <= time < end]

    def _table(self, parts: Iterable[Collection[tuple[int, Any]]], field: str, name: str, value: str) -> pd.DataFrame:
        """A row for each bin, and a column for each annotation name."""
        rows = {place: {one[name]: one[value] for one in point[field]} for part in parts for place, point in part}
        return pd.DataFrame([rows.get(place, {}) for place in range(len(self._bins))], dtype=float)
