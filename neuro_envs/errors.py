"""The error for a caller's mistake, and the checks that raise it."""

import importlib
import reprlib
from collections.abc import Collection
from numbers import Integral
from pathlib import Path
from types import ModuleType
from typing import Any


class UsageError(ValueError):
    """Bad input. The message names the cause, and the command line shows it as one line."""


class OutOfReachError(UsageError):
    """A position is too large for a solver."""


def check_int(name: str, value: Any, low: int, high: int) -> int:
    """Return `value` as an int, if it is a whole number from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise UsageError(f"{name} must be a whole number from {low:,} to {high:,}, not {reprlib.repr(value)}")
    return int(value)


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    """Return `value`, if it is among `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise UsageError(f"{name} must be one of {', '.join(choices)}, not {reprlib.repr(value)}")
    return value


def check_size(path: Path, limit: int, kind: str) -> None:
    """Raise unless `path` is a file of at most `limit` bytes."""
    if not path.is_file():
        raise UsageError(f"there is no file {path}")
    if (size := path.stat().st_size) > limit:
        raise UsageError(f"{path} has {size:,} bytes, and {kind} may have {limit:,}")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module that one of our extras provides."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise UsageError(
            f'{error.name} is missing: run pip install -c constraints.txt ".[{extra}]" in a clone of neuro-envs'
        ) from error
