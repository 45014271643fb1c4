"""Frozen dataclasses that check themselves, for settings and for what files claim."""

import reprlib
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any, TypeVar, dataclass_transform

import pydantic

from neuro_envs import UsageError

T = TypeVar("T")


@dataclass_transform(frozen_default=True, kw_only_default=True)
def checked(cls: type[T]) -> type[T]:
    # A validator takes milliseconds to build, and a command uses few of them, so each is built on first use.
    config = pydantic.ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)
    return pydantic.dataclasses.dataclass(cls, frozen=True, kw_only=True, config=config)  # type: ignore[return-value]


_adapter: Any = cache(pydantic.TypeAdapter)


def parse(kind: type[T], values: Any, what: str) -> T:
    """Build a `kind` from plain values, or raise one line that names the first bad one."""
    try:
        return _adapter(kind).validate_python(values)
    except pydantic.ValidationError as invalid:
        error = invalid.errors()[0]
        name = ".".join(map(str, error["loc"]))
        if error["type"] == "unexpected_keyword_argument" and is_dataclass(kind) and len(error["loc"]) == 1:
            known = ", ".join(field.name for field in fields(kind))
            raise UsageError(f"{what}: {name!r} is unknown; there are {known}") from None
        cause = error["msg"].removeprefix("Value error, ")
        if error["type"] not in ("value_error", "missing"):
            cause = f"{cause[0].lower()}{cause[1:]}, not {reprlib.repr(error['input'])}"
        raise UsageError(": ".join(filter(None, (what, name, cause)))) from None
