"""Checks of the kinds of argument that several public functions take."""

import os
from collections.abc import Mapping
from typing import Any

from neuro_envs import UsageError


def check_path(name: str, value: Any) -> None:
    if not isinstance(value, str | os.PathLike):
        raise UsageError(f"{name} must be a path, as a string or a pathlib.Path, not {type(value).__name__}")


def as_options(env_kwargs: Any) -> dict[str, Any]:
    """A new dict of an environment's options, from the caller's or from None."""
    if env_kwargs is None:
        return {}
    if not (isinstance(env_kwargs, Mapping) and all(isinstance(name, str) for name in env_kwargs)):
        raise UsageError(f"env_kwargs must be a dict of options by their names, such as {{'rows': 3}}: {env_kwargs!r}")
    return dict(env_kwargs)


def check_on_progress(on_progress: Any) -> None:
    if on_progress is not None and not callable(on_progress):
        raise UsageError(f"on_progress must be a function, such as print, not {type(on_progress).__name__}")
