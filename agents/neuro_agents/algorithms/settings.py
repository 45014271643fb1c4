"""The settings that every algorithm has. docs/training.md explains them."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from neuro_agents.common.checked import checked
from neuro_agents.policies.catalogue import Convolutions, Hidden
from neuro_envs.core.network import Activation
from neuro_envs.devices import Array

Rate = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
Count = Annotated[int, Field(ge=1, le=10**7)]
Keep = Annotated[int, Field(ge=1, le=100)]
OneOrMore = BeforeValidator(lambda value: (value,) if isinstance(value, int | str) else value)

LIMITS = ("generations", "time_limit", "step_limit")
ARCHITECTURE = frozenset({"hidden", "activation", "convolutions", "filters", "depth"})


@checked
class LoopSettings:
    # A run stops at the first limit that it meets.
    generations: Annotated[int, Field(ge=1)] | None = None
    time_limit: Positive | None = 300
    step_limit: Annotated[int, Field(ge=1)] | None = None
    validate_every: Count = 1
    keep: Keep = 1  # of the networks that do best in validation


@checked
class Settings(LoopSettings):
    # It also stops when validation meets every goal that is set.
    goal_success: Rate | None = None
    goal_return: float | None = None
    goal_losses: Rate | None = None  # the largest share of episodes with a negative return

    validation_episodes: Count = 100
    loss_cost: Positive = 1  # multiplies negative returns, in training and in validation
    opponents: Annotated[tuple[str, ...], OneOrMore] = ()  # train against these, in equal shares

    hidden: Annotated[Hidden, OneOrMore] = (16,)
    activation: Activation = "relu"
    convolutions: Convolutions | None = None  # for images: (filters, kernel, stride) of each layer


def weigh_losses(returns: Array, loss_cost: float) -> Array:
    """The returns, with the negative ones multiplied by `loss_cost`."""
    return returns + (loss_cost - 1) * returns.clip(max=0)
