"""Adam on one vector of weights, for either device. A step of torch's takes longer than a small batch's gradient."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from neuro_envs.devices import Array, Backend
from neuro_envs.kit import rule

FIRST_DECAY = 0.9
SECOND_DECAY = 0.999
EPSILON = 1e-5  # as in Stable-Baselines3's PPO
MAX_NORM = 0.5  # of the gradient
GRADIENT_SCALE, STEP_SIZE, SECOND_CORRECTION = range(3)
CHUNK = 256  # weights for each item of the kernel on the CPU, whose loop over them is vectorised


@cache
def _kernel(backend: Backend) -> Callable[..., None]:
    @rule
    def body(i: int, args: Any) -> None:
        size, chunk, weights, gradient, means, squares, factors = args
        scale = factors[GRADIENT_SCALE]
        step_size = factors[STEP_SIZE]
        correction = factors[SECOND_CORRECTION]
        for index in range(i * chunk, min((i + 1) * chunk, size)):
            k = np.uint64(index)
            slope = gradient[k] * scale
            mean = means[k] + np.float32(1 - FIRST_DECAY) * (slope - means[k])
            square = squares[k] + np.float32(1 - SECOND_DECAY) * (slope * slope - squares[k])
            means[k] = mean
            squares[k] = square
            weights[k] -= step_size * mean / (math.sqrt(square * correction) + np.float32(EPSILON))

    return backend.kernel(body)


class Adam:
    """It changes `weights` in place."""

    def __init__(self, weights: Array, backend: Backend) -> None:
        self.weights = weights
        self.means = backend.zeros(len(weights), np.float32)
        self.squares = backend.zeros(len(weights), np.float32)
        self.steps = 0
        self._backend = backend
        self._chunk = CHUNK if backend.on_host else 1

    def step(self, gradient_sum: Array, samples: int, learning_rate: float) -> None:
        """Descend along the mean gradient of so many samples, with its norm clipped."""
        self.steps += 1
        norm = math.sqrt(float(gradient_sum @ gradient_sum)) / samples
        scale = min(MAX_NORM / (norm + 1e-6), 1) / samples
        factors = (scale, learning_rate / (1 - FIRST_DECAY**self.steps), 1 / (1 - SECOND_DECAY**self.steps))
        size = len(self.weights)
        arrays = (self.weights, gradient_sum, self.means, self.squares, self._backend.array(factors, np.float32))
        _kernel(self._backend)(-(-size // self._chunk), size, self._chunk, *arrays)
