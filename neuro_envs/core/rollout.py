"""The fused rollout: whole episodes of a whole population, networks included, in one kernel."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from neuro_envs.backends.base import Backend, Kernel, Primitives
from neuro_envs.backends.compiler import Array, rule
from neuro_envs.core.forward import arrange, arranged_size, decide_rule
from neuro_envs.core.game import Game, Rules, as_words
from neuro_envs.core.network import Network
from neuro_envs.core.reset_data import pack_reset_data
from neuro_envs.core.rng import mix, open_episode
from neuro_envs.devices import backend_for
from neuro_envs.errors import UsageError, check_int

MAX_EPISODES = 2**31 - 1  # of all networks together, in one call
MAX_FIRST_SEED = 2**63 - 1 - MAX_EPISODES  # so that every episode's seed fits in an int64


class Episodes(NamedTuple):
    """How each network did in each episode: arrays of shape (networks, episodes)."""

    returns: Array  # float32
    steps: Array  # int32
    successes: Array  # bool


def rollout_body(rules: Rules, network: Network, primitives: Primitives) -> Callable[[int, Any], None]:
    """The rule that plays episode `i % episodes` of network `i // episodes`."""
    start = rules.start
    step = rules.step
    has_choice = rules.has_choice
    observe = rules.observation.write
    write_mask = rules.mask
    decide = decide_rule(network, primitives, rules.masked)
    scratch = primitives.scratch
    row = primitives.row
    as_state = primitives.state_view(rules.state)
    words = rules.words
    actions = rules.actions
    inputs = rules.observation.size
    input_type = rules.observation.dtype
    outputs = max(actions, network.sizes[-1])
    size = arranged_size(network, primitives)
    copies_weights = size <= primitives.max_local_weights
    # Branch on the action, so that the CPU speculates past the forward pass. About 2x faster.
    branch_on_action = primitives.speculates and actions == 2

    @rule
    def body(i: int, args: Any) -> None:
        population, episodes, seeds, template, table, reset_data, returns, steps, successes = args
        weights = row(population, i // episodes, size)
        if copies_weights:
            stored = weights
            weights = scratch(size, np.float32)
            for k in range(size):
                weights[k] = stored[k]
        copy = scratch(words, np.int64)
        for k in range(words):
            copy[k] = template[k]
        s = as_state(copy)
        observation = scratch(inputs, input_type)
        mask = scratch(actions, np.int8)
        scores = scratch(outputs, np.float32)
        s.stream = mix(np.uint64(seeds[i % episodes]))
        open_episode(s)
        start(s, table, reset_data)
        total = np.float32(0)
        while not s.over:
            action = 0
            if has_choice(s):
                observe(s, observation)
                write_mask(s, mask)
                action = decide(weights, observation, mask, actions, scores)
            s.reward = 0
            s.steps += 1
            if branch_on_action and action == 0:
                step(s, 0, table, reset_data)
            else:
                step(s, action, table, reset_data)
            total += s.reward
        returns[i] = total
        steps[i] = s.steps
        successes[i] = s.success

    return body


@cache
def _kernel(rules: Rules, network: Network, backend: Backend) -> Kernel:
    return backend.kernel(rollout_body(rules, network, backend.primitives))


class Rollout:
    """Plays networks of one architecture on one game."""

    def __init__(self, game: Game, network: Network, device: Any = "cpu") -> None:
        if game.python_opponent:
            raise UsageError("the fused rollout cannot call an opponent written in Python")
        network.check_fits(game.rules.observation.size, game.rules.actions)
        self._network = network
        self._backend = backend_for(device)
        self._kernel = _kernel(game.rules, network, self._backend)
        arrays = (as_words(game.template), game.table, pack_reset_data(game.default_reset_data))
        self._game_arrays = tuple(map(self._backend.array, arrays))

    def __call__(self, population: Array, episodes: int, seed: int) -> Episodes:
        """Play each row of `population` on the same episodes: number e is that of an environment seeded `seed + e`."""
        return self.on_seeds(population, consecutive_seeds(seed, episodes))

    def on_seeds(self, population: Array, seeds: Array) -> Episodes:
        """The same for any episodes, given as a one-dimensional array of their seeds."""
        population = arrange(self._network, population, self._backend)
        seeds = self._backend.array(seeds, np.int64).reshape(-1)
        count = check_int("networks times episodes", len(population) * len(seeds), 1, MAX_EPISODES)
        results = [self._backend.empty(count, dtype) for dtype in (np.float32, np.int32, np.bool_)]
        self._kernel(count, population, len(seeds), seeds, *self._game_arrays, *results)
        return Episodes(*(result.reshape(-1, len(seeds)) for result in results))


def consecutive_seeds(seed: int, episodes: int) -> np.ndarray:
    first = check_int("seed", seed, 0, MAX_FIRST_SEED)
    return first + np.arange(check_int("episodes", episodes, 1, MAX_EPISODES))
