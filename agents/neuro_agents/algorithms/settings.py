"""The settings that every algorithm has. The docstring under a field is its entry in docs/settings.md."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from neuro_agents.common.checked import checked
from neuro_agents.policies.catalogue import Convolutions, Hidden
from neuro_envs.core.network import Activation

Rate = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
Count = Annotated[int, Field(ge=1, le=10**7)]
Keep = Annotated[int, Field(ge=1, le=100)]
OneOrMore = BeforeValidator(lambda value: (value,) if isinstance(value, int | str) else value)

LIMITS = ("generations", "time_limit", "step_limit")
ARCHITECTURE = frozenset({"hidden", "activation", "convolutions", "filters", "depth", "recurrent"})


@checked
class LoopSettings:
    generations: Annotated[int, Field(ge=1)] | None = None
    """Stop after this many generations."""
    time_limit: Positive | None = 300
    """Stop after this many seconds of training and validation."""
    step_limit: Annotated[int, Field(ge=1)] | None = None
    """Stop after this many steps of the environment in training. Stable-Baselines3: `total_timesteps`."""
    validate_every: Count = 1
    """Validate the best network after every so many generations."""
    keep: Keep = 1
    """How many of the networks that do best in validation to keep, as `run.top`."""


@checked
class Settings(LoopSettings):
    goal_success: Rate | None = None
    """Stop when this fraction of the validation episodes succeed, and every other goal is met too."""
    goal_return: float | None = None
    """Stop when the mean return in validation reaches this. By default it is the environment's `reward_threshold`."""
    goal_losses: Rate | None = None
    """Stop when at most this fraction of the validation episodes have a negative return."""

    validation_episodes: Count = 100
    """How many episodes a validation has. A network that does badly in the first of them skips the rest.
    Stable-Baselines3: `n_eval_episodes`."""
    loss_cost: Positive = 1
    """Negative returns are multiplied by this, in training and in validation. With 10, one loss outweighs nine wins."""
    opponents: Annotated[tuple[str, ...], OneOrMore] = ()
    """In a board game, train against these opponents, in equal shares: built-in names, models, agents, and "self"
    for the run's own earlier champions. Validation keeps the environment's own opponent."""

    normalise: bool = False
    """Shift and scale each input by its mean and standard deviation in some random episodes, which the model stores.
    It is on for foreign environments, except with images or your own module. Stable-Baselines3: `VecNormalize`."""
    hidden: Annotated[Hidden, OneOrMore] = (16,)
    """The sizes of the hidden layers, such as `[32, 16]`. Stable-Baselines3: `net_arch`."""
    activation: Activation = "relu"
    """The function after each hidden layer: `relu`, `tanh` or `sigmoid`. Stable-Baselines3: `activation_fn`."""
    convolutions: Convolutions | None = None
    """For images, `[filters, kernel, stride]` of each convolution. By default one that shrinks a large image."""
