"""Estimates with 95% confidence intervals."""

from dataclasses import dataclass

import numpy as np
from scipy import special

TAIL = 0.025


@dataclass(frozen=True)
class Share:
    """A rate, with its exact (Clopper-Pearson) interval if the trials are a random sample."""

    rate: float
    interval: tuple[float, float] | None

    @classmethod
    def of(cls, hits: int, trials: int, sampled: bool = True) -> "Share":
        if not sampled:
            return cls(int(hits) / trials, None)
        low = special.betaincinv(hits, trials - hits + 1, TAIL) if hits else 0
        high = special.betaincinv(hits + 1, trials - hits, 1 - TAIL) if hits < trials else 1
        return cls(int(hits) / trials, (float(low), float(high)))

    def __str__(self) -> str:
        interval = " ({:.2%} to {:.2%})".format(*self.interval) if self.interval else ""
        return f"{self.rate:.2%}{interval}"


def median_interval(values: np.ndarray) -> tuple[float, float] | None:
    """The distribution-free interval for the median, between two order statistics. It takes at least six values."""
    count = len(values)
    left_out = int((special.bdtr(np.arange(count), count, 0.5) <= TAIL).sum()) - 1  # at each end
    if left_out < 0:
        return None
    ordered = np.sort(values)
    return float(ordered[left_out]), float(ordered[count - 1 - left_out])


def mean_interval(values: np.ndarray) -> tuple[float, float] | None:
    """Student's interval for the mean; None for a single value."""
    if len(values) < 2:
        return None
    mean = values.mean(dtype=float)
    error = values.std(ddof=1, dtype=float) / np.sqrt(len(values))
    reach = special.stdtrit(len(values) - 1, 1 - TAIL) * error
    return float(mean - reach), float(mean + reach)
