"""Small Gymnasium environments and torch modules of the kinds that users bring."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from torch import nn

SPACES = {
    "image-to-5": spaces.Box(0, 5, (3, 3, 2), np.uint8),
    "image-to-255": spaces.Box(0, 255, (4, 4, 3), np.uint8),
    "bytes-to-15": spaces.Box(0, 15, (4,), np.uint8),
    "bytes-to-255": spaces.Box(0, 255, (4,), np.uint8),
    "float32": spaces.Box(10, 12, (4,), np.float32),
    "float64": spaces.Box(-1, 1, (2, 2), np.float64),
    "int32": spaces.Box(-3, 4, (4,), np.int32),
    "scalar": spaces.Box(-1, 1, (), np.float32),
    "discrete": spaces.Discrete(4, start=2),
    "multi-discrete": spaces.MultiDiscrete([2, 3], start=[1, -1]),
    "multi-binary": spaces.MultiBinary(4),
    "dict": spaces.Dict(a=spaces.Box(0, 9, (2,), np.uint8), b=spaces.Box(0, 3, (2,), np.uint8)),
    "tuple": spaces.Tuple([spaces.Box(-1, 1, (2,)), spaces.Discrete(2)]),
}


class Threshold(gym.Env):
    """One step and two actions. The right answer is whether the first number is above the middle of its range."""

    def __init__(self, space="float32"):
        self.observation_space = SPACES[space]
        self.action_space = spaces.Discrete(2)
        flat = spaces.flatten_space(self.observation_space)
        self.middle = (float(flat.low[0]) + float(flat.high[0])) / 2

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.seen = self.observation_space.sample()
        return self.seen, {}

    def step(self, action):
        right = bool(action == (spaces.flatten(self.observation_space, self.seen)[0] > self.middle))
        return self.observation_space.sample(), float(right), True, False, {"is_success": right}


gym.register("Threshold-v0", Threshold)


def mlp(inputs=4):
    return nn.Sequential(nn.Flatten(), nn.Linear(inputs, 16), nn.Tanh(), nn.Linear(16, 2))


def batch_norm_mlp(inputs=4):
    return nn.Sequential(nn.Flatten(), nn.BatchNorm1d(inputs), nn.Linear(inputs, 16), nn.Tanh(), nn.Linear(16, 2))
