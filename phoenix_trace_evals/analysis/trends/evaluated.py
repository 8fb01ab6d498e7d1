"""Counts from evaluating traces, for a source that has no stored results."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd

from ...engine.plan import Plan
from ...engine.report import Report
from ...engine.runner import each_batch
from ...engine.verdict import BLOCK, CLEAN, HIT, PASS, REVIEW, VERDICT
from ...sources.transcript import MADE_UP_EPOCH
from .buckets import Buckets
from .series import Change, Counts, Floats, Series, Traits
from .traits import traits_of

_UNDATED_YEAR = datetime.fromtimestamp(MADE_UP_EPOCH / 1e6, UTC).year


class Evaluated:
    """Keeps each trace's outcomes and traits, and none of its spans."""

    def __init__(self, plan: Plan, batches: Iterable[pd.DataFrame]) -> None:
        self._traits: dict[str, Traits] = {}
        reports = []
        for traces, report in each_batch(plan, batches):
            self._traits |= traits_of(traces)
            report.forget_stories()
            reports.append(report)
        self.report = Report.joined(plan, reports)
        rows = self.report.traces
        is_dated = ~(rows.seconds.isna() & (rows.start.dt.year == _UNDATED_YEAR)).to_numpy()
        self.undated = int((~is_dated).sum())
        self._rows = rows[is_dated]
        self._outcomes = dict(zip((one.name for one in plan.rules), self.report.outcomes[is_dated].T, strict=True))
        if not plan.narrowed:
            self._outcomes[VERDICT] = self._rows.verdict.map({BLOCK: HIT, REVIEW: HIT, PASS: CLEAN}).to_numpy(object)

    @property
    def period(self) -> tuple[datetime, datetime] | None:
        if self._rows.empty:
            return None
        first, last = (time.to_pydatetime() for time in self._rows.start.iloc[[0, -1]])
        return first, last + timedelta(seconds=1)

    def counts(self, buckets: Buckets) -> Counts:
        starts = self._rows.start
        is_inside = ((starts >= buckets.start) & (starts < buckets.until)).to_numpy()
        places = buckets.place(starts[is_inside]).to_numpy(dtype=int)

        def count(wanted: np.ndarray) -> Floats:
            return np.bincount(places, wanted[is_inside], len(buckets)).astype(float)

        never = np.zeros(len(buckets), dtype=bool)
        series = [
            Series(rule, count(one == HIT), count((one == HIT) | (one == CLEAN)), never).described_by(self.report.plan)
            for rule, one in self._outcomes.items()
        ]
        return Counts(buckets, count(is_inside), [one for one in series if one.checked.any()], self)

    def changes(self, near: Sequence[int]) -> list[Change]:
        return []

    def sample(self, rule: str, since: datetime, until: datetime, count: int, *, hit: bool) -> list[str]:
        starts = self._rows.start
        ids = self._rows.trace_id[
            (self._outcomes[rule] == (HIT if hit else CLEAN)) & (starts >= since) & (starts < until)
        ]
        return list(ids.sample(min(count, len(ids)), random_state=0))

    def traits(self, groups: Sequence[Sequence[str]]) -> list[list[Traits]]:
        return [[self._traits[trace_id] for trace_id in group] for group in groups]
