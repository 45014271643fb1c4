"""The one stream of records that the progress bar, the log, the plot and the dashboard all read."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """A run after one generation. The validation figures are the champion's: the best network so far."""

    generation: int  # from 1
    seconds: float  # of training and validation, without start-up, compiling and pauses
    steps: int  # of the environment, in training
    best: float | None  # fitness in this generation
    mean: float | None
    validation_return: float
    validation_success: float | None
    solved: bool


OnProgress = Callable[[Progress], object]
"""Called after each generation. Returning True stops the run."""
