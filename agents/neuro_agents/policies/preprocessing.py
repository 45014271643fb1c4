"""From an environment's observations to a network's inputs. Learners, players and ONNX files all use this."""

from functools import cached_property
from math import prod
from typing import Annotated

import numpy as np
from pydantic import Field

from neuro_agents.common.checked import checked
from neuro_agents.task import Task
from neuro_envs import UsageError
from neuro_envs.devices import Array

FLOAT32 = np.finfo(np.float32)
Mean = Annotated[float, Field(ge=float(FLOAT32.min), le=float(FLOAT32.max))]
Deviation = Annotated[float, Field(ge=float(FLOAT32.tiny), le=float(FLOAT32.max))]


@checked
class Normalisation:
    """`(observation - mean) / deviation`, with a value of each for every number of the flattened observation."""

    mean: tuple[Mean, ...]
    deviation: tuple[Deviation, ...]

    def __post_init__(self) -> None:
        if not self.mean or len(self.mean) != len(self.deviation):
            raise ValueError("mean and deviation must have a value for each input")

    @cached_property
    def _arrays(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array(self.mean, np.float32), np.array(self.deviation, np.float32)

    def __call__(self, inputs: Array) -> Array:
        """For float32 inputs with any leading dimensions, as a NumPy array or a torch tensor."""
        mean, deviation = self._arrays
        if not isinstance(inputs, np.ndarray):
            mean = inputs.new_tensor(mean)
            deviation = inputs.new_tensor(deviation)
        return ((inputs.reshape(-1, len(self.mean)) - mean) / deviation).reshape(inputs.shape)


@checked
class Preprocessing:
    """It is stored with the model, so the model sees the same inputs wherever it plays."""

    divisor: Annotated[float, Field(ge=1)] = 1
    normalisation: Normalisation | None = None  # after the division

    @classmethod
    def scaling_bytes(cls, task: Task) -> "Preprocessing":
        """Scale uint8 observations to [0, 1] by their upper bound, and leave all others as they are."""
        space = task.input_space
        return cls(divisor=max(1, int(space.high.max())) if space.dtype == np.uint8 else 1)

    def check_fits(self, task: Task) -> None:
        if self.normalisation and len(self.normalisation.mean) != prod(task.shape):
            raise UsageError(
                f"the model normalises {len(self.normalisation.mean)} inputs, and {task.name} has {prod(task.shape)}"
            )

    def __call__(self, observations: Array) -> Array:
        """The float32 inputs for a NumPy array or a torch tensor. A tensor is always new, so a module may change it."""
        if isinstance(observations, np.ndarray):
            inputs = observations.astype(np.float32, copy=False)
            inputs = inputs if self.divisor == 1 else inputs / np.float32(self.divisor)
        else:
            inputs = observations.float() / self.divisor
        return self.normalisation(inputs) if self.normalisation else inputs

    def identity(self) -> str:
        """Its part of an agent's fingerprint. Stored runs hold fingerprints, so this text must never change."""
        text = f"Preprocessing(divisor={self.divisor!r})"
        return f"{text} {self.normalisation.mean} {self.normalisation.deviation}" if self.normalisation else text
