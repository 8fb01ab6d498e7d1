"""Means and differences with 95% intervals, and which of many changes are more than noise."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import pandas as pd

from ...distributions import interval, log_gamma, normal_tail, t_95

Numbers = npt.NDArray[np.float64]

# Tasks that only one group ran are left out when the shared ones hold this much of either group.
_ENOUGH_SHARED = 0.5
# Fewer shared tasks than this are the kinds of work that the agent does, and not a sample from more of them.
_A_SAMPLE_OF_TASKS = 10
# Under 5%, by twice the error that a fixed sample of shuffles leaves in a p-value.
LEVEL = 0.04
_SHUFFLES = 1999
_CELLS_AT_ONCE = 2_000_000


class Design:
    """Runs as units in strata, such that the units of a stratum are interchangeable if nothing has changed.

    A task that both groups ran is a stratum, and its runs are its units. The other tasks make one more stratum, in
    which all the runs of a task are a single unit. A run with no task is a task of its own.
    """

    def __init__(self, tasks: pd.Series, in_b: npt.NDArray[np.bool_]) -> None:
        self.in_b = in_b
        self.task = pd.factorize(tasks.where(tasks != ""))[0]
        nameless = self.task < 0
        self.task[nameless] = self.task.max() + 1 + np.arange(nameless.sum())
        runs, of_b = np.bincount(self.task), np.bincount(self.task, in_b)
        is_shared = (of_b > 0) & (of_b < runs)
        self.shared = is_shared[self.task]
        self.shared_tasks = int(is_shared.sum())
        self.is_paired = max(self.shared[in_b].mean(), self.shared[~in_b].mean()) >= _ENOUGH_SHARED
        self.used = self.shared | (not self.is_paired)

        units = np.where(self.shared, len(runs) + np.arange(len(in_b)), self.task)[self.used]
        _, firsts, self._unit = np.unique(units, return_index=True, return_inverse=True)
        strata = np.where(self.shared, self.task, -1)[self.used][firsts]
        self.stratum = np.unique(strata, return_inverse=True)[1]
        self.side: Numbers = in_b[self.used][firsts].astype(float)
        self.sizes = np.bincount(self.stratum)
        # Whether any result could be rare enough. A change can go either way, so the two extremes count.
        self.has_enough_runs = bool(_log_choices(self.sizes, self.totals(self.side)).sum() >= np.log(2 / LEVEL))

    def units(self, values: Numbers) -> Numbers:
        """Each unit's mean over the runs for which the value is known."""
        values = values[self.used]
        known = ~np.isnan(values)
        return ratio(np.bincount(self._unit, np.where(known, values, 0)), np.bincount(self._unit, known), np.nan)

    def totals(self, values: Any) -> Numbers:
        """The sum in each stratum."""
        return np.bincount(self.stratum, values).astype(float)

    def centred(self, values: Numbers, known: npt.NDArray[np.bool_]) -> Numbers:
        """The values less the mean of their stratum, and 0 where they are not known."""
        values = np.where(known, values, 0)
        centred = (values - ratio(self.totals(values), self.totals(known))[self.stratum]) * known
        return np.where(np.abs(centred) > 1e-9 * np.abs(values), centred, 0)

    def contrary_variance(self, centred: Numbers) -> float:
        """The noise that shows in tasks which moved against the overall change.

        Runs of one task and group can rise or fall together, as when replies are cached. Chance would move as many
        tasks one way as the other, so twice the squares of the contrary ones estimate the variance of the total.
        """
        moves = self.totals(centred * self.side)
        return float(2 * np.sum(moves[moves * moves.sum() < 0] ** 2))


def ratio(top: Any, bottom: Any, otherwise: float = 0) -> Numbers:
    return np.divide(top, bottom, out=np.full(np.shape(top), float(otherwise)), where=bottom > 0)  # type: ignore[no-any-return]


class Interval(NamedTuple):
    value: float = math.nan
    low: float = math.nan
    high: float = math.nan
    runs: int = 0


def mean_of(design: Design, values: Numbers, *, in_b: bool, is_rate: bool) -> Interval:
    """The mean over all of a group's runs. Those of one task count for less, as far as they resemble each other."""
    counted = (design.in_b == in_b) & ~np.isnan(values)
    values = values[counted]
    if not (count := len(values)):
        return Interval()
    mean = float(values.mean())
    squares = float(((values - mean) ** 2).sum())
    units, effective = count, float(count)  # the independent runs or tasks, and how many runs they are worth
    if not design.is_paired or design.shared_tasks >= _A_SAMPLE_OF_TASKS:
        tasks = np.unique(design.task[counted], return_inverse=True)[1]
        units = int(tasks.max()) + 1
        between = float((np.bincount(tasks, values - mean) ** 2).sum())
        if between and units > 1:
            effective = min(count, count * squares / between)
        elif not squares:
            effective = units
    if is_rate:
        low, high = map(float, interval(mean * effective, effective))
    else:
        half = t_95(units - 1) * math.sqrt(squares / max(count - 1, 1) / effective)
        low, high = float(np.maximum(mean - half, 0)), mean + half
    return Interval(mean, low, high, count)


def difference_of(design: Design, values: Numbers, *, is_rate: bool) -> Interval:
    """B less A within each stratum, averaged with Mantel and Haenszel's weights. The variance is the HC2 sandwich."""
    values = design.units(values)
    known = ~np.isnan(values)
    side, centred = design.centred(design.side, known), design.centred(values, known)
    if not (weight := float(side @ side)):
        return Interval()
    difference = float(side @ centred) / weight
    leverage = ratio(known, design.totals(known)[design.stratum]) + side**2 / weight
    variance = float(ratio((side * (centred - difference * side)) ** 2, (1 - leverage).round(9)).sum())
    variance = max(variance, design.contrary_variance(centred)) / weight**2
    of_a, of_b = int((side < 0).sum()), int((side > 0).sum())
    if is_rate:  # as in Agresti and Caffo's interval, no hits at all still leave room for one
        half = t_95(of_a + of_b) * math.sqrt(variance + 1 / (of_a + 1) ** 2 + 1 / (of_b + 1) ** 2)
        return Interval(difference, max(difference - half, -1), min(difference + half, 1), of_a + of_b)
    half = t_95(min(of_a, of_b) - 1) * math.sqrt(variance)
    return Interval(difference, difference - half, difference + half, of_a + of_b)


def is_rare_split(in_a: int, of_a: int, in_b: int, of_b: int) -> bool:
    """Chance puts so many of the hits in B less than once in a hundred times, by Fisher's exact test."""
    hits = np.arange(in_b, min(in_a + in_b, of_b) + 1)
    ways = _log_choices(of_b, hits) + _log_choices(of_a, in_a + in_b - hits)
    return bool(np.exp(ways - _log_choices(of_a + of_b, in_a + in_b)).sum() < 0.01)


def _log_choices(size: Any, chosen: Any) -> Any:
    return log_gamma(size + 1) - log_gamma(chosen + 1) - log_gamma(size - chosen + 1)


def adjusted_p_values(design: Design, *families: Sequence[Numbers]) -> list[tuple[Numbers, Numbers]]:
    """For each measure of each family: how often chance alone moves one of the family as far, and its signed z-score.

    It is a permutation test, with Westfall and Young's step-down maximum.
    """
    tests = [[_standardised(design, design.units(values)) for values in family] for family in families]
    sums = iter(_shuffled_sums(design, [scores for family in tests for scores, _ in family]).T)
    results = []
    for family in tests:
        observed = np.array([z for _, z in family])
        p_values = _step_down(observed, np.column_stack([next(sums) for _ in family]))
        # Shuffles seldom move a measure that is known for few runs, so they alone would make any move of it look rare.
        results.append((np.maximum(p_values, [2 * normal_tail(abs(z)) for z in observed]), observed))
    return results


def _standardised(design: Design, values: Numbers) -> tuple[npt.NDArray[np.float32], float]:
    """Scores whose sum over a shuffled B has variance 1, and the z-score of the real B. All 0 if nothing varies."""
    known = ~np.isnan(values)
    centred = design.centred(values, known)
    squares = design.totals(centred**2)

    def variance(counted: npt.NDArray[np.bool_]) -> float:
        size, of_b = design.totals(counted), design.totals(counted * design.side)
        return float(ratio(of_b * (size - of_b) * squares, size * (size - 1)).sum())

    # One group may have far fewer known values than a shuffle would give it.
    if not (among_known := variance(known)):
        return np.zeros(len(values), np.float32), 0
    z = float(centred @ design.side / np.sqrt(max(among_known, design.contrary_variance(centred))))
    return (centred / np.sqrt(variance(np.ones_like(known)))).astype(np.float32), z


def _shuffled_sums(design: Design, scores: list[npt.NDArray[np.float32]]) -> Numbers:
    """Each measure's sum over B, with a row for each shuffle. Strata of one size are shuffled together."""
    chance = np.random.default_rng(0)
    sums = np.zeros((_SHUFFLES, len(scores)))
    by_stratum = np.argsort(design.stratum, kind="stable")
    sizes = design.sizes[design.stratum[by_stratum]]
    for size in np.unique(sizes):
        units = by_stratum[sizes == size]
        sides = design.side[units].astype(np.float32).reshape(-1, size)
        matrix = np.column_stack([score[units] for score in scores])
        at_once = max(_CELLS_AT_ONCE // len(units), 1)
        for start in range(0, _SHUFFLES, at_once):
            rows = sums[start : start + at_once]
            copies = np.tile(sides, (len(rows), 1))
            rows += chance.permuted(copies, axis=1, out=copies).reshape(len(rows), -1) @ matrix
    return sums


def _step_down(observed: Numbers, shuffled: Numbers) -> Numbers:
    """Each measure's p-value: how often a shuffle moves it, or any that moved less, as far as it moved."""
    skew = (shuffled**2 * shuffled).mean(axis=0)  # NumPy is slow at cubes

    def evened(z: Numbers) -> Any:
        """A rare hit in a small group has a huge z-score, which would drown every other. Bernstein's bound evens it."""
        return np.abs(z / np.sqrt(1 + np.maximum(skew * z, 0) / 3))

    moves = evened(observed)
    order = np.argsort(moves, kind="stable")
    reached = np.maximum.accumulate(evened(shuffled)[:, order], axis=1) >= moves[order] * (1 - 1e-4) - 1e-4
    p_values = np.empty(len(moves))
    p_values[order] = np.maximum.accumulate(((reached.sum(axis=0) + 1) / (len(shuffled) + 1))[::-1])[::-1]
    return p_values
