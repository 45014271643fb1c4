"""The search budget: how much time, or how many simulations, an agent spends on a move."""

from dataclasses import field
from typing import Annotated

from pydantic import Field

from neuro_agents.common.checked import checked
from neuro_agents.common.seeds import MAX_SEED

MAX_SIMULATIONS = 20_000


@checked
class Budget:
    """The limit for one move. With `simulations` the moves are the same on any machine; with `seconds` they vary.

    `seed` chooses among equally good moves. By default that is 0 with `simulations`, and new each time with `seconds`.
    """

    seconds: Annotated[float, Field(ge=0.01, le=60)] | None = None
    simulations: Annotated[int, Field(ge=1, le=MAX_SIMULATIONS)] | None = None
    seed: Annotated[int, Field(ge=0, le=MAX_SEED)] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if (self.seconds is None) == (self.simulations is None):
            raise ValueError("give either seconds or simulations")
