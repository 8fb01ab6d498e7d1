"""What an agent can work out from the figures that it was shown: amounts by arithmetic, and dates by counting days."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, timedelta

import numpy as np

from phoenix_trace_evals.language.figures import Day, Figure

MOST_TERMS = 36  # with more numbers than this, some sum of them comes to anything
_MOST_SUMMED, _CENT = 12, 0.0101
_USUAL_FACTORS, _LARGEST_COUNT = (2, 3, 12, 52), 32


def underived(figures: list[Figure], terms: set[float], stated: list[Figure]) -> list[Figure]:
    """Less the amounts that follow from the terms and the `stated` counts and rates. One may lead to the next."""
    amounts = [one for one in figures if one.kind == "amount"]
    rates = {one.values[-1] / 100 for one in stated if one.kind == "percentage"} | {one for one in terms if one < 1}
    counts = {one.values[0] for one in stated if one.kind == "number" and not one.values[0] % 0.5}
    counts = {one for one in counts | terms if 1 < one < _LARGEST_COUNT}
    factors = np.array([1, *counts, *(factor for rate in rates for factor in (rate, 1 + rate, 1 - rate) if factor)])
    while amounts and max(len(terms), len(factors)) <= MOST_TERMS:
        left = [one for one in amounts if not any(_is_near(one, value) for value in (0, *terms))]
        for results in _results(np.array([0, *terms]), factors) if left else ():
            left = [one for one in left if not _is_among(one, results)]
            if len(left) < len(amounts):
                break
        if len(left) == len(amounts):
            return [one for one in figures if one.kind != "amount" or one in left]
        terms, amounts = terms | {one.values[0] for one in amounts if one not in left}, left
    return [one for one in figures if one.kind != "amount"]


def _results(terms: np.ndarray, factors: np.ndarray) -> Iterator[np.ndarray]:
    """Those of one operation, then of two, then the sum or the mean of any few. A column and a row give each pair."""
    column, signed = terms[:, None], np.concatenate([terms, -terms])
    yield (pairs := abs(column + signed).ravel())
    yield (multiples := (column * factors).ravel())
    by = np.concatenate([factors, _USUAL_FACTORS, terms[terms > 0]])
    yield column * np.concatenate([by, 1 / by])
    steps = np.unique(np.concatenate([pairs, multiples]))[:, None]
    yield steps * np.concatenate([factors, 1 / factors, [12]])
    yield column * pairs[pairs < _LARGEST_COUNT]
    yield abs(steps + signed)
    sums = np.zeros(1)
    for term in sorted(terms)[-_MOST_SUMMED:]:
        sums = np.concatenate([sums, sums + term])
    yield sums[:, None] / factors[factors >= 1]


def _is_among(amount: Figure, results: np.ndarray) -> bool:
    """Some quotient comes to nearly any small number, so "1,900" is not also tried as 1.9."""
    first, *others = amount.values
    return any(abs(results - value).min() < _CENT for value in (first, *filter(float.is_integer, others)))


def _is_near(amount: Figure, value: float) -> bool:
    """It may have been rounded, or given in cents."""
    stated, scale = amount.values[0], amount.scale
    rounding = scale / (20 if stated % scale else 2) if scale > 1 else _CENT if stated % 1 or stated < 10 else 1
    return abs(stated - value) < rounding or value in amount.values or value / 100 in amount.values


def lengths_of(count: int, unit: str) -> Iterable[int]:
    """In days."""
    if unit == "unit:day":  # it may count both ends, only working days, or hours
        return range(max(count - 1, 0), count * 7 // 5 + 3) if 1 < count <= 20 else (count - 1, count, count // 24)
    if unit == "unit:week":
        return (7 * count,)
    return (*range(count * 30 - 2, count * 31 + 1), 365, 366) if unit == "unit:month" and count <= 24 else ()


def shifted(days: Iterable[Day], shifts: Iterable[int]) -> set[Day]:
    """Either way, in a leap year and in another."""
    dates = []
    for month, day in days:
        with suppress(ValueError):
            dates += [date(2028, month, day), date(2027, month, day)]
    moved = (one + timedelta(days=shift * way) for shift in shifts for way in (1, -1) for one in dates)
    return {(one.month, one.day) for one in moved}
