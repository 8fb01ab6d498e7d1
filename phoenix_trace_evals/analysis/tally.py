"""One pass of the rules over a source, for work that keeps little of each batch."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Self

import pandas as pd

from ..engine.plan import Plan
from ..engine.report import Report
from ..engine.runner import each_batch
from ..model.traces import Traces


class Tally:
    """Looping over it evaluates the batches. Its totals are those of the batches so far."""

    def __init__(self, plan: Plan, batches: Iterable[pd.DataFrame]) -> None:
        self._plan = plan
        self._batches = batches
        self.traces = 0
        self.checked: Counter[str] = Counter()  # traces, by rule
        self.hits: Counter[str] = Counter()
        self.errors: dict[str, str] = {}  # the first exception of each rule that raised

    def __iter__(self) -> Iterator[tuple[Traces, Report]]:
        for traces, report in each_batch(self._plan, self._batches):
            counts = report.rules.set_index("rule")
            self.traces += len(traces)
            self.checked.update(counts.checked.to_dict())
            self.hits.update(counts.hits.to_dict())
            self.errors = report.errors | self.errors
            yield traces, report

    def finished(self) -> Self:
        """For a caller that wants only the totals."""
        for _ in self:
            pass
        return self
