"""From what users bring to an `Agent`: a model's name, a torch module, a Stable-Baselines3 model or a function."""

import os
import sys
from collections.abc import Mapping
from typing import Any

from neuro_agents.agent import Agent
from neuro_agents.models.storage import load
from neuro_agents.task import Env, Task
from neuro_envs import UsageError


def as_agent(x: Any, env: Env | None = None, /, **env_kwargs: Any) -> Agent:
    """`x` as an agent for `env`, with these options. A module is copied.

    `x` is a `torch.nn.Module` from observations to scores, a Stable-Baselines3 or sb3-contrib model, or a function
    `(observations, masks) -> actions`. An agent, or a model's name, needs no `env`.
    """
    return to_agent(x, env, env_kwargs)


def to_agent(x: Any, env: Env | None, env_kwargs: Mapping[str, Any] | None) -> Agent:
    options = dict(env_kwargs or {})
    if isinstance(x, Agent):
        return x.on(env, **options)
    if isinstance(x, str | os.PathLike):
        return load(x, env=env, env_kwargs=options)
    if not is_model(x):
        raise UsageError(f"{type(x).__name__} is no agent: give an agent, a model's name or a torch.nn.Module")
    if env is None:
        raise UsageError(f"a {type(x).__name__} does not know its environment: give one, as in env='jump-runner-3'")
    from neuro_agents.policies.modules import ModulePolicy

    task = Task(env, options)
    policy = ModulePolicy(x).for_task(task)
    policy.check_trainable(task)
    return Agent(task, policy, policy.origin())


def is_model(x: Any) -> bool:
    """Whether it has weights, as a plain function does not. It imports nothing to find out."""
    torch = sys.modules.get("torch")
    return isinstance(x, Agent) or (torch is not None and isinstance(x, torch.nn.Module))
