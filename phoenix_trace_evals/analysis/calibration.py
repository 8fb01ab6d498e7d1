"""Thresholds from history, and what they do to the hit rates."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from ..engine.baseline import Key, Threshold
from ..engine.plan import Plan
from ..engine.rule import Rule
from ..engine.runner import each_batch
from ..model.secrets import quote, redact
from ..model.traces import Traces
from . import measures
from .history import History
from .result import Result

if TYPE_CHECKING:
    from ..engine.report import Report
    from ..render.sections import Section

FEWEST_TRACES = 30
TOO_FEW = "too few traces"


@dataclass(kw_only=True, repr=False, eq=False)
class Calibration(Result):
    traces: int
    thresholds: pd.DataFrame  # rule, option, scope, name, value, percentile, observed, traces, set_aside, edited
    left_out: pd.DataFrame  # rule, option, scope, name, traces, reason
    hit_rates: pd.DataFrame  # rule, and checked, hits and rate, each _before and _after
    min_samples: int
    path: Path
    written: bool
    in_use: bool  # the same config finds the file unaided

    def sections(self) -> list["Section"]:
        from ..render.calibration import calibration_sections

        return list(calibration_sections(self))


class Lessons:
    """What a history teaches. Thresholds that a person set in the `earlier` baseline stay."""

    def __init__(
        self, history: History, rules: Mapping[str, Rule], fewest: int, earlier: Mapping[Key, Threshold]
    ) -> None:
        self.thresholds: dict[Key, Threshold] = {}
        self._set_aside: dict[Key, int] = {}
        self._left_out: list[tuple[str, str, str, str, int, str]] = []
        for (measure, scope, name), samples in history.samples.items():
            key = Key(measure.rule, measure.option, scope, name)
            values = samples.in_order()
            usual = measure.usual(values)
            traces = samples.traces - (len(values) - len(usual))
            threshold = measure.threshold(usual, traces) if traces else None
            if measure.only_loosens and (not threshold or threshold.value <= rules[key.rule].defaults[key.option]):
                continue
            is_shell = measure is measures.SPAN_SECONDS and scope == "tools" and name in history.shells
            if reason := _unfit(name, is_shell=is_shell) or (TOO_FEW if traces < fewest else ""):
                self._left_out.append((*key[:3], quote(name), traces, reason))
            elif threshold:
                self.thresholds[key] = threshold
                self._set_aside[key] = samples.traces + samples.set_aside - traces
        for key, old in earlier.items():
            if old.edited:
                new = self.thresholds.get(key, old)
                # With no `learned`, it stays the person's even if a later calibration comes to the same figure.
                learned = None if new.learned == old.value else new.learned
                self.thresholds[key] = Threshold(old.value, learned, new.p95, new.p99, new.traces)

    def threshold_table(self) -> pd.DataFrame:
        rows = [
            (*key[:3], quote(key.name), one.value, *_percentile(one), one.traces, self._set_aside.get(key), one.edited)
            for key, one in sorted(self.thresholds.items())
        ]
        columns = [*Key._fields, "value", "percentile", "observed", "traces", "set_aside", "edited"]
        return pd.DataFrame(rows, columns=columns)

    def left_out_table(self) -> pd.DataFrame:
        return pd.DataFrame(sorted(self._left_out), columns=[*Key._fields, "traces", "reason"])


class Tally:
    """The hit rates of a plan's rules over some batches."""

    def __init__(
        self,
        plan: Plan,
        batches: Iterable[pd.DataFrame],
        also: Callable[[Traces, "Report"], None] = lambda traces, report: None,
    ) -> None:
        self.traces = 0
        self.errors: dict[str, str] = {}
        counts = pd.DataFrame(
            0, index=pd.Index([one.name for one in plan.rules], name="rule"), columns=["checked", "hits"]
        )
        for traces, report in each_batch(plan, batches):
            also(traces, report)
            self.traces += len(traces)
            self.errors = report.errors | self.errors
            counts += report.rules.set_index("rule")[counts.columns]
        self.rates = counts.assign(rate=counts.hits / counts.checked)


def _unfit(name: str, *, is_shell: bool) -> str:
    if not name:
        return "no model is named"
    if redact(name) != name or not name.isprintable():
        return "the name is not fit for a file"
    return "a shell's time depends on the command" if is_shell else ""


def _percentile(threshold: Threshold) -> tuple[int | None, float | None]:
    if threshold.p99 is not None:
        return 99, threshold.p99
    return None if threshold.p95 is None else 95, threshold.p95
