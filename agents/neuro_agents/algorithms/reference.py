"""What each setting means, read from the docstring under its field.

A docstring may end with the setting's name elsewhere, as in "Stable-Baselines3: `gamma`.". That name is shown in the
reference, and a user who types it is told ours.
"""

import ast
import inspect
import re
from collections.abc import Mapping
from dataclasses import fields
from difflib import get_close_matches
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

from neuro_agents.algorithms import ALGORITHMS, trainer_class
from neuro_agents.common.checked import parse
from neuro_envs import UsageError

T = TypeVar("T")
OTHER_NAME = re.compile(r" (Stable-Baselines3|EvoTorch|neat-python): `(\w+)`\.")


class Setting(NamedTuple):
    name: str
    default: Any
    meaning: str
    other_names: dict[str, str]  # by library
    declared_in: type  # the class that explains it


def describe(settings_class: Any) -> list[Setting]:
    """Each field of a settings class. One that only changes a default keeps the meaning that it inherits."""
    described = []
    for field in fields(settings_class):
        owner = next(cls for cls in settings_class.__mro__[:-1] if field.name in _docstrings(cls))
        text = _docstrings(owner)[field.name]
        other_names = dict(OTHER_NAME.findall(text))
        described.append(Setting(field.name, field.default, OTHER_NAME.sub("", text), other_names, owner))
    return described


@cache
def _docstrings(cls: type) -> dict[str, str]:
    definition: Any = ast.parse(inspect.getsource(cls)).body[0]
    return {
        ast.unparse(field.target): " ".join(ast.literal_eval(following.value).split())
        for field, following in pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(following, ast.Expr)
    }


def parse_settings(settings_class: type[T], values: Mapping[str, Any], owner: str) -> T:
    """Check `values`. An unknown name gets advice. `owner` is the algorithm or function that takes them."""
    known = [field.name for field in fields(settings_class)]  # type: ignore[arg-type]
    for name in (name for name in values if name not in known):
        advice = _advice(name, settings_class, known)
        raise UsageError(f"settings of {owner}: {name!r} is unknown{advice}; there are {', '.join(known)}")
    return parse(settings_class, dict(values), f"settings of {owner}")


def _advice(name: str, settings_class: type, known: list[str]) -> str:
    if ours := _our_name(name, settings_class):
        return f". Our name for it is {ours!r}"
    elsewhere = {algo: _our_name(name, trainer_class(algo).Settings) for algo in ALGORITHMS}
    if ours := next(filter(None, elsewhere.values()), None):
        algos = ", ".join(algo for algo in elsewhere if elsewhere[algo] == ours)
        return f". It is a setting of {algos}" + (f", where our name for it is {ours!r}" if ours != name else "")
    similar = get_close_matches(name, known, 1)
    return f". You may mean {similar[0]!r}" if similar else ""


def _our_name(name: str, settings_class: type) -> str | None:
    matches = (each.name for each in describe(settings_class) if name in (each.name, *each.other_names.values()))
    return next(matches, None)
