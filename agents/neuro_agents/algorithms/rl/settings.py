"""The settings that the algorithms for deep reinforcement learning share."""

from math import inf
from typing import Annotated, Any

from pydantic import Field

from neuro_agents.algorithms.job import Job, Override
from neuro_agents.algorithms.settings import Count, OneOrMore, Positive, Rate, Settings
from neuro_agents.common.checked import checked
from neuro_agents.policies.catalogue import Hidden
from neuro_agents.task import Task
from neuro_envs import UsageError
from neuro_envs.core.network import Activation


@checked
class ReinforcementSettings(Settings):
    hidden: Annotated[Hidden, OneOrMore] = (64, 64)
    envs: Annotated[int, Field(ge=1, le=2**16)] = 16
    """How many environments are stepped side by side. Stable-Baselines3: `n_envs`."""
    generation_steps: Annotated[int, Field(ge=2, le=2**16)] = 128
    """How many steps each environment takes in a generation. Stable-Baselines3: `n_steps`."""
    batch_size: Annotated[int, Field(ge=2, le=2**20)] = 256
    """How many steps one update learns from. Stable-Baselines3: `batch_size`."""
    learning_rate: Positive = 1e-3
    """The step size of Adam. Stable-Baselines3: `learning_rate`."""
    halving_steps: Count | None = None
    """The learning rate falls to a half after this many steps, to a third after twice as many, and so on."""
    discount: Rate = 0.99
    """How much a reward counts that comes one step later. Stable-Baselines3: `gamma`."""
    reward_scale: Positive = 1
    """Rewards are multiplied by this in training."""
    training_options: dict[str, Any] | None = None
    """Options of the environment that hold only in training, such as `{"reward": "boxes"}`. Validation and the test
    do without them."""


@checked
class PpoSettings(ReinforcementSettings):
    activation: Activation = "tanh"
    epochs: Annotated[int, Field(ge=1, le=1000)] = 4
    """How many passes the updates make over a generation's steps. Stable-Baselines3: `n_epochs`."""
    clip: Positive = 0.2
    """How far a generation may change the probability of an action, as a fraction of it. Stable-Baselines3:
    `clip_range`."""
    gae: Rate = 0.95
    """The lambda of generalised advantage estimation. 0 trusts the critic, and 1 the rewards that followed.
    Stable-Baselines3: `gae_lambda`."""
    entropy: Rate = 0.0
    """The weight of the bonus for keeping the policy random. Stable-Baselines3: `ent_coef`."""


def training_tasks(job: Job, same_opening: bool = False) -> list[Task]:
    """The job's, with the `training_options`."""
    options = job.settings.training_options or {}
    for name in options.keys() & {"observation", "opponent"}:
        advice = "the setting opponents" if name == "opponent" else "env_kwargs"
        raise UsageError(f"{name} cannot be among the training_options: use {advice}")
    tasks = [task.but(**options) for task in job.training_tasks(same_opening)]
    if (tasks[0].observation_space, tasks[0].action_space) != (job.task.observation_space, job.task.action_space):
        raise UsageError("training_options must not change the observations or the actions")
    return tasks


def learning_rate_after(settings: ReinforcementSettings, steps: int) -> float:
    return settings.learning_rate / (1 + steps / (settings.halving_steps or inf))


def batch_size_override(settings: PpoSettings) -> dict[str, Override]:
    steps = settings.envs * settings.generation_steps
    reason = f"a generation has only envs times generation_steps, {steps} steps"
    return {"batch_size": Override(reason, steps)} if settings.batch_size > steps else {}
