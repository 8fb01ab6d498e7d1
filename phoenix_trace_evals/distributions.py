"""The few statistical functions that we need. SciPy has them, but would add over a quarter to the install."""

import math
from typing import Any

import numpy as np
import numpy.typing as npt
import pandas as pd

_SHIFT = 6  # Stirling's series is good to nine places from here on
Z_95 = 1.959964


def log_gamma(x: Any) -> Any:
    """Of positive numbers, an array at a time."""
    x = np.asarray(x, dtype=float)
    z = x + _SHIFT
    series = 1 / (12 * z) - 1 / (360 * z**3) + 1 / (1260 * z**5) - 1 / (1680 * z**7)
    shifted = (z - 0.5) * np.log(z) - z + math.log(2 * math.pi) / 2 + series
    return shifted - np.log(math.prod(x + step for step in range(_SHIFT)))


def log_beta(a: Any, b: Any) -> Any:
    return log_gamma(a) + log_gamma(b) - log_gamma(a + b)


def normal_tail(z: float) -> float:
    """The chance that a standard normal variable exceeds `z`."""
    return math.erfc(z / math.sqrt(2)) / 2


def t_95(degrees: int) -> float:
    """The multiplier of Student's 95% interval. From 5 degrees of freedom on, by Fisher's expansion."""
    if degrees < 5:
        return (math.nan, 12.7062, 4.3027, 3.1824, 2.7764)[max(degrees, 0)]
    return Z_95 + 2.37227 / degrees + 2.82250 / degrees**2 + 2.55585 / degrees**3 + 1.58953 / degrees**4


def ranking(scores: npt.ArrayLike, is_positive: npt.NDArray[np.bool_]) -> tuple[float, float]:
    """The area under the ROC curve, and how likely one so large is by chance, by the Mann-Whitney test."""
    ranks = pd.Series(np.asarray(scores)).rank()
    positives, pairs = is_positive.sum(), is_positive.sum() * (~is_positive).sum()
    wins = ranks[is_positive].sum() - positives * (positives + 1) / 2
    spread = math.sqrt(ranks.var() * pairs / len(ranks))
    return float(wins / pairs), normal_tail((wins - pairs / 2 - 0.5) / spread) if spread else 1


def interval(hits: npt.ArrayLike, checked: npt.ArrayLike) -> tuple[Any, Any]:
    """Wilson's 95% interval, which holds for few traces and for rates near 0. NaN where none was checked."""
    count = np.where(np.asarray(checked) > 0, checked, np.nan)
    rate, spread = np.asarray(hits) / count, Z_95**2 / count
    middle = (rate + spread / 2) / (1 + spread)
    half = np.sqrt(rate * (1 - rate) * spread + spread**2 / 4) / (1 + spread)
    return np.clip(middle - half, 0, rate), np.clip(middle + half, rate, 1)
