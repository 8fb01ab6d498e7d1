"""The counts that trends are found in, wherever they came from."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

import numpy as np
import numpy.typing as npt

from .buckets import Buckets
from .surprise import Floats

Trait = tuple[str, str]  # such as ("model", "small-1") or ("metadata.prompt_version", "v2")
Traits = frozenset[Trait]


@dataclass
class Series:
    """One rule's counts, one for each bucket."""

    rule: str
    hits: Floats
    checked: Floats
    estimated: npt.NDArray[np.bool_]  # the rate is exact, and the counts were worked out from it
    severity: str | None = None
    record_only: bool = False
    decides: bool = True  # it counts in verdicts, and so its spikes alert


@dataclass(frozen=True)
class Change:
    """The rules' code, options or baseline differ before `time` and after `until`. The buckets between are mixed."""

    time: datetime
    until: datetime
    rules: list[str]


class Evidence(Protocol):
    """The traces behind the counts."""

    def changes(self, near: Sequence[int]) -> list[Change]:
        """The changes of config. One that was soon undone may be missed, unless it is in a bucket of `near`."""

    def sample(self, rule: str, since: datetime, until: datetime, count: int, *, hit: bool) -> list[str]:
        """The ids of up to `count` traces of that time which the rule hit, or found clean."""

    def traits(self, groups: Sequence[Sequence[str]]) -> list[list[Traits]]:
        """For each group of trace ids, the traits of its traces, or of as many as can be read quickly."""


@dataclass
class Counts:
    buckets: Buckets
    traces: Floats
    series: list[Series]
    evidence: Evidence
