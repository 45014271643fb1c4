"""From an environment's observations to a network's inputs. Learners, players and ONNX files all use this."""

from typing import Annotated

import numpy as np
from pydantic import Field

from neuro_agents.common.checked import checked
from neuro_agents.task import Task
from neuro_envs.devices import Array


@checked
class Preprocessing:
    """It is stored with the model, so the model sees the same inputs wherever it plays."""

    divisor: Annotated[float, Field(ge=1)] = 1

    @classmethod
    def scaling_bytes(cls, task: Task) -> "Preprocessing":
        """Scale uint8 observations to [0, 1] by their upper bound, and leave all others as they are."""
        space = task.input_space
        return cls(divisor=max(1, int(space.high.max())) if space.dtype == np.uint8 else 1)

    def __call__(self, observations: Array) -> Array:
        """The float32 inputs for a NumPy array or a torch tensor. A tensor is always new, so a module may change it."""
        if not isinstance(observations, np.ndarray):
            return observations.float() / self.divisor
        inputs = observations.astype(np.float32, copy=False)
        return inputs if self.divisor == 1 else inputs / np.float32(self.divisor)
