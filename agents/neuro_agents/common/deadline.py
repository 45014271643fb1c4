"""A deadline that long work checks as it goes, so that a time limit also holds within a generation."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from math import inf
from time import perf_counter

import numpy as np

_deadline: ContextVar[float] = ContextVar("deadline", default=inf)


class OutOfTimeError(Exception):
    """The deadline has passed. Code that plays a population adds what it had found by then."""

    best_weights: np.ndarray | None = None
    steps = 0


@contextmanager
def time_allowed(seconds: float) -> Iterator[None]:
    token = _deadline.set(perf_counter() + seconds)
    try:
        yield
    finally:
        _deadline.reset(token)


def seconds_left() -> float:
    return _deadline.get() - perf_counter()


def check_time() -> None:
    if seconds_left() < 0:
        raise OutOfTimeError
