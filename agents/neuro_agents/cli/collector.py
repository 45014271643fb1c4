"""Keeping Python's garbage collector from slowing a command's start and end.

Importing torch, Numba and EvoTorch makes about a million objects that live as long as the process. A full collection
walks them all and frees none, and Python runs a dozen during the imports, and several more as it exits.
"""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager

FULL_COLLECTION_INTERVAL = 1000  # in collections of the middle generation; Python's default is 10


@contextmanager
def rare_full_collections() -> Iterator[None]:
    """Young objects are collected as often as ever, so a long run's garbage does not pile up."""
    young, middle, old = gc.get_threshold()
    gc.set_threshold(young, middle, FULL_COLLECTION_INTERVAL)
    atexit.register(gc.freeze)  # the collections at exit skip frozen objects
    try:
        yield
    finally:
        gc.set_threshold(young, middle, old)
