"""From what users bring to an `Agent`: a model's name, a torch module, a Stable-Baselines3 model or a function."""

import os
from collections.abc import Mapping
from typing import Any

from neuro_agents.agent import Agent
from neuro_agents.common.arguments import as_options
from neuro_agents.models.foreign import foreign_agent, is_module, is_stable_baselines
from neuro_agents.models.storage import load
from neuro_agents.task import Env


def as_agent(x: Any, /, env: Env | None = None, **env_kwargs: Any) -> Agent:
    """`x` as an agent for `env`, with these options. Weights are copied.

    `x` is a `torch.nn.Module` from observations to scores, a Stable-Baselines3 or sb3-contrib model, or a function
    `(observations, masks) -> actions`. An agent, or a model's name, needs no `env`.
    """
    return to_agent(x, env, env_kwargs)


def to_agent(x: Any, env: Env | None, env_kwargs: Mapping[str, Any] | None) -> Agent:
    options = as_options(env_kwargs)
    if isinstance(x, Agent):
        return x.on(env, **options)
    if isinstance(x, str | os.PathLike):
        return load(x, env=env, env_kwargs=options)
    return foreign_agent(x, env, options)


def is_model(x: Any) -> bool:
    """Whether it is an agent or has weights, unlike a plain function. It imports nothing to find out."""
    return isinstance(x, Agent) or is_module(x) or is_stable_baselines(x)
