"""Estimates with 95% confidence intervals."""

from dataclasses import dataclass

import numpy as np
from scipy import special

TAIL = 0.025


@dataclass(frozen=True)
class Share:
    """A rate, with its exact (Clopper-Pearson) interval."""

    rate: float
    interval: tuple[float, float]

    @classmethod
    def of(cls, hits: int, trials: int) -> "Share":
        low = special.betaincinv(hits, trials - hits + 1, TAIL) if hits else 0
        high = special.betaincinv(hits + 1, trials - hits, 1 - TAIL) if hits < trials else 1
        return cls(int(hits) / trials, (float(low), float(high)))

    def __str__(self) -> str:
        return f"{self.rate:.2%} ({self.interval[0]:.2%} to {self.interval[1]:.2%})"


def mean_interval(values: np.ndarray) -> tuple[float, float] | None:
    """Student's interval for the mean; None for a single value."""
    if len(values) < 2:
        return None
    mean, error = values.mean(dtype=float), values.std(ddof=1, dtype=float) / np.sqrt(len(values))
    reach = special.stdtrit(len(values) - 1, 1 - TAIL) * error
    return float(mean - reach), float(mean + reach)
