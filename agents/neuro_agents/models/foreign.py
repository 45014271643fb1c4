"""Agents from what was made elsewhere: a torch module, a Stable-Baselines3 model or a function."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from neuro_agents.agent import Agent
from neuro_agents.policies import Policy
from neuro_agents.policies.functions import SIGNATURE, FunctionPolicy
from neuro_agents.task import Env, Task
from neuro_envs import UsageError


def _is_instance(x: Any, module: str, name: str) -> bool:
    """It imports nothing: a class that nobody has imported has no instances."""
    return isinstance(x, getattr(sys.modules.get(module), name, ()))


def is_module(x: Any) -> bool:
    return _is_instance(x, "torch.nn", "Module")


def is_stable_baselines(x: Any) -> bool:
    return _is_instance(x, "stable_baselines3.common.base_class", "BaseAlgorithm")


def foreign_agent(x: Any, env: Env | None, env_kwargs: Mapping[str, Any]) -> Agent:
    """Weights are copied, so training `x` further does not change the agent."""
    _check_kind(x)
    if env is None:
        raise UsageError(f"a {type(x).__name__} does not know its environment: give one, as in env='jump-runner-3'")
    task = Task(env, env_kwargs)
    if not (is_module(x) or is_stable_baselines(x)):
        return Agent(task, FunctionPolicy(x, task), np.zeros(0))
    policy = _policy_of(x, task)
    policy.check_trainable(task)
    return Agent(task, policy, policy.origin())


def _policy_of(model: Any, task: Task) -> Policy:
    if is_stable_baselines(model):
        from neuro_agents.policies.stable_baselines import converted

        return converted(model, task)
    from neuro_agents.policies.modules import ModulePolicy

    return ModulePolicy(model).for_task(task)


def _check_kind(x: Any) -> None:
    if isinstance(x, type):
        raise UsageError(f"{x.__name__} is a class: give an instance of it")
    if _is_instance(x, "stable_baselines3.common.policies", "BasePolicy"):
        raise UsageError("give the Stable-Baselines3 model itself, and not its .policy")
    if callable(x) or is_stable_baselines(x):
        return
    for part in ("agent", "module"):
        if hasattr(type(x), part):
            raise UsageError(f"a {type(x).__name__} is no agent: give its .{part}")
    raise UsageError(
        f"{type(x).__name__} is no agent: give an agent, a model's name, a torch.nn.Module, "
        f"a Stable-Baselines3 model, or a function {SIGNATURE}"
    )
