"""Find the stretches of one series of counts in which the rate is raised, and how unlikely each is."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from ...distributions import log_beta
from .counts import Floats

Indexes = npt.NDArray[np.intp]  # of buckets, in order

LEAST_HITS = 3
_LEAST_USUAL_TRACES = 20
_LEAST_ODDS_RATIO = 2
_MOST_STRETCHES = 8
_RUNS_A_BUCKET = 4
# Setting aside a series' highest buckets makes any series look steady, so one of several spikes must be clearer.
_STRICTNESS_FOR_SEVERAL = 0.3
# In log likelihood: what a run must gain over its best single bucket, and what shows a recovery inside it.
_COST_OF_LENGTH, _RECOVERY_EVIDENCE = 2.5, 3

# A true rate drifts with the mix of traffic. These are sizes of that drift, as the standard deviation of the log odds,
# and how much each is believed before the buckets are seen.
_DRIFTS = np.array([0.05, 0.15, 0.3, 0.5, 0.8, 1.2, 2.0, 3.0])[:, None]
_LOG_PRIORS = np.log([0.45, 0.25, 0.17, 0.09, 0.03, 0.007, 0.002, 0.001])
# A drift in the log odds reaches further up than a beta distribution of the same variance does.
_HEAVIER_TAIL = 1.5
_TERMS_SUMMED = 200


class Stretch(NamedTuple):
    start: int  # as in a slice of the buckets
    stop: int
    usual_rate: float
    chance: float


def raised(hits: Floats, checked: Floats, days: float, alarms_a_day: float) -> list[Stretch]:
    """The spikes of a series whose buckets last `days`. A steady one has any on under `alarms_a_day` of its days."""
    return _joined(sorted(_Scan(hits, checked, days, alarms_a_day).within(np.flatnonzero(checked))), checked)


def is_raised(hits: float, checked: float, usual_hits: float, usual_checked: float) -> bool:
    """The odds of a hit are at least twice the usual. A smaller rise does not matter, however sure it is."""
    return hits > 0 and hits * (usual_checked - usual_hits) >= _LEAST_ODDS_RATIO * usual_hits * (checked - hits)


@dataclass
class _Scan:
    hits: Floats
    checked: Floats
    days: float
    alarms_a_day: float

    def within(self, buckets: Indexes) -> Iterator[Stretch]:
        """The spikes among those. All candidates are set aside first, or two would each make the other look usual."""
        taken: list[Indexes] = []
        rest = buckets
        while len(rest) > 1 and len(taken) < min(_MOST_STRETCHES, 1 + len(buckets) // 4):
            candidate = self._highest(rest)
            others = np.setdiff1d(rest, candidate, assume_unique=True)
            if not is_raised(*self._sums(candidate), *self._sums(others)):
                break
            if not taken and self._is_a_level_that_fell(candidate, buckets):
                yield from self.within(buckets[buckets <= candidate[-1]])
                yield from self.within(buckets[buckets > candidate[-1]])
                return
            taken.append(candidate)
            rest = others
        for count in range(len(taken), 0, -1):
            if self._as_spike(taken[count - 1], rest, _STRICTNESS_FOR_SEVERAL if count > 1 else 1):
                yield from filter(None, (self._as_spike(candidate, rest) for candidate in taken[:count]))
                return
            rest = np.union1d(rest, taken[count - 1])

    def _as_spike(self, candidate: Indexes, rest: Indexes, strictness: float = 1) -> Stretch | None:
        hits, checked = self._sums(candidate)
        usual_hits, usual_checked = self._sums(rest)
        if hits < LEAST_HITS or usual_checked < _LEAST_USUAL_TRACES:
            return None
        p_value = chance(hits, checked, self.hits[rest], self.checked[rest])
        # A day holds many short stretches, and more of several buckets than of one.
        tries = max(1 / (self.days * len(candidate)), 1) * (_RUNS_A_BUCKET if len(candidate) > 1 else 1)
        if p_value * tries > self.alarms_a_day * strictness or not is_raised(hits, checked, usual_hits, usual_checked):
            return None
        return Stretch(int(candidate[0]), int(candidate[-1]) + 1, usual_hits / usual_checked, p_value)

    def _is_a_level_that_fell(self, candidate: Indexes, buckets: Indexes) -> bool:
        """A long high start is what was usual before a fix. Nothing shows that it ever rose."""
        before = buckets[buckets < candidate[0]]
        is_long = len(candidate) > max(len(buckets) / 3, 1)
        if not is_long or candidate[-1] == buckets[-1]:
            return False
        return not (len(before) and self._as_spike(candidate, before))

    def _highest(self, buckets: Indexes) -> Indexes:
        """The run of neighbours that stands out most, cut short where the rate came back to usual inside it."""
        start, stop, _ = _best_run(self.hits[buckets], self.checked[buckets])
        run = buckets[start:stop]
        usual = self._rate(np.setdiff1d(buckets, run, assume_unique=True))
        while len(run) > 2:
            start, stop, evidence = _best_run(self.checked[run] - self.hits[run], self.checked[run])
            is_nearer_usual = self._rate(run[start:stop]) < (2 * usual + self._rate(run)) / 3
            if evidence < _RECOVERY_EVIDENCE + np.log(len(run)) or not is_nearer_usual:
                break
            run = max(run[:start], run[stop:], key=lambda side: self._sums(side)[0])
        run = self._trimmed(run, usual)
        # Buckets on either side of a stretch that was set aside are no neighbours.
        breaks = np.flatnonzero(np.diff(np.cumsum(self.checked > 0)[run]) > 1) + 1
        return max(np.split(run, breaks), key=lambda part: self._sums(part)[0])

    def _trimmed(self, run: Indexes, usual: float) -> Indexes:
        """An unlucky neighbour is no part of a spike, so each end must be nearer to its rate than to the usual one."""
        inside = np.flatnonzero(self.hits[run] / self.checked[run] >= (usual + self._rate(run)) / 2)
        return run[inside[0] : inside[-1] + 1] if len(inside) else run

    def _sums(self, buckets: Indexes) -> tuple[float, float]:
        return float(self.hits[buckets].sum()), float(self.checked[buckets].sum())

    def _rate(self, buckets: Indexes) -> float:
        hits, checked = self._sums(buckets)
        return hits / checked


def _best_run(hits: Floats, checked: Floats) -> tuple[int, int, float]:
    """The start and stop of the run whose higher rate best explains the counts, and its log likelihood ratio."""
    size = len(hits)
    hits_before, checked_before = np.append(0, hits.cumsum()), np.append(0, checked.cumsum())
    all_hits, all_checked = hits_before[-1], checked_before[-1]
    as_one = _log_likelihood(all_hits, all_checked)

    def best(starts: Any, stops: Any) -> tuple[int, int, float]:
        starts, stops = np.broadcast_arrays(starts, stops)
        is_part = (stops <= size) & (stops - starts < size)
        starts, stops = starts[is_part], stops[is_part]
        run_hits = hits_before[stops] - hits_before[starts]
        run_checked = checked_before[stops] - checked_before[starts]
        apart = _log_likelihood(run_hits, run_checked) + _log_likelihood(all_hits - run_hits, all_checked - run_checked)
        signed = np.where(run_hits * all_checked > all_hits * run_checked, apart - as_one, as_one - apart)
        at = np.argmax(np.where(stops - starts > 1, signed - _COST_OF_LENGTH, signed))
        return int(starts[at]), int(stops[at]), float(apart[at] - as_one)

    # Lengths grow by steps, so that the work follows the number of buckets. The winner's ends are then settled.
    lengths = np.unique(np.geomspace(1, size, 24).round().astype(int))
    starts = np.arange(size)[:, None]
    start, _, _ = best(starts, starts + lengths)
    _, stop, _ = best(start, np.arange(start + 1, size + 1))
    return best(np.arange(stop), stop)


def _log_likelihood(hits: Any, checked: Any) -> Any:
    """Of the counts, at their own rate."""
    return sum(count * np.log(np.where(count, count / checked, 1)) for count in (hits, checked - hits))


def _joined(stretches: list[Stretch], checked: Floats) -> list[Stretch]:
    """A rise in two steps is one spike."""
    joined: list[Stretch] = []
    for stretch in stretches:
        if joined and not checked[joined[-1].stop : stretch.start].any():
            before = joined.pop()
            stretch = before._replace(stop=stretch.stop, chance=min(before.chance, stretch.chance))
        joined.append(stretch)
    return joined


def chance(hits: float, checked: float, other_hits: Floats, other_checked: Floats) -> float:
    """The chance of at least that many hits if nothing changed: a beta-binomial tail, averaged over the drifts."""
    total = other_checked.sum()
    rate = (other_hits.sum() + 0.5) / (total + 1)
    drift = _DRIFTS**2 * rate * (1 - rate)
    fits = _log_beta_binomial(other_hits, other_checked, rate, drift).sum(axis=1)
    # The usual rate is itself an estimate, from few traces or few buckets.
    doubt = drift * (_HEAVIER_TAIL + (other_checked**2).sum() / total**2) + 1 / (total + 1)
    # The tail thins out fast, so its far terms are taken in strides.
    edges = hits - 1 + np.unique(np.geomspace(1, checked - hits + 2, _TERMS_SUMMED).round())
    tails = np.exp(_log_beta_binomial(edges[:-1], checked, rate, doubt)) @ np.diff(edges)
    weights = _LOG_PRIORS + fits
    return min(float(np.average(tails, weights=np.exp(weights - weights.max()))), 1.0)


def _log_beta_binomial(hits: Floats, checked: Floats | float, rate: float, spread: Floats) -> Any:
    a, b = rate / spread, (1 - rate) / spread
    clean = checked - hits
    return log_beta(hits + a, clean + b) - log_beta(a, b) - log_beta(hits + 1, clean + 1) - np.log1p(checked)
