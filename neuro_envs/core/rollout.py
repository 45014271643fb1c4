"""The fused rollout: whole episodes of a whole population, networks included, in one kernel."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from neuro_envs.backends.base import Backend, Dialect, Kernel
from neuro_envs.backends.compiler import Array, rule
from neuro_envs.core import reset_data as scripts
from neuro_envs.core.forward import arrange, arranged_size, decide_rule
from neuro_envs.core.game import Game, Rules, as_words
from neuro_envs.core.network import Network
from neuro_envs.core.rng import mix, open_episode
from neuro_envs.devices import backend_for
from neuro_envs.errors import UsageError, check_int

MAX_EPISODES = 2**31 - 1  # of all networks together, in one call


class Episodes(NamedTuple):
    """How each network did in each episode: arrays of shape (networks, episodes)."""

    returns: Array  # float32
    steps: Array  # int32
    successes: Array  # bool


def rollout_body(rules: Rules, network: Network, dialect: Dialect) -> Callable[[int, Any], None]:
    """The rule that plays episode `i % episodes` of network `i // episodes`."""
    start = rules.start
    step = rules.step
    has_choice = rules.has_choice
    observe = rules.observation.write
    write_mask = rules.mask
    decide = decide_rule(network, dialect, rules.masked)
    scratch = dialect.scratch
    row = dialect.row
    as_state = dialect.state_view(rules.state)
    words = rules.words
    actions = rules.actions
    inputs = rules.observation.size
    input_type = rules.observation.dtype
    outputs = max(actions, network.sizes[-1])
    size = arranged_size(network, dialect)
    copies_weights = size <= dialect.registers
    # As a branch, a choice of two is guessed, and the next steps overlap the network: twice the speed.
    guesses = dialect.speculates and actions == 2

    @rule
    def body(i: int, args: Any) -> None:
        population, episodes, seeds, template, table, scripts, returns, steps, successes = args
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
        start(s, table, scripts)
        total = np.float32(0)
        while not s.over:
            action = 0
            if has_choice(s):
                observe(s, observation)
                write_mask(s, mask)
                action = decide(weights, observation, mask, actions, scores)
            s.reward = 0
            s.steps += 1
            if guesses and action == 0:
                step(s, 0, table, scripts)
            else:
                step(s, action, table, scripts)
            total += s.reward
        returns[i] = total
        steps[i] = s.steps
        successes[i] = s.success

    return body


@cache
def _kernel(rules: Rules, network: Network, backend: Backend) -> Kernel:
    return backend.kernel(rollout_body(rules, network, backend.dialect))


class Rollout:
    """Plays networks of one architecture on one game."""

    def __init__(self, game: Game, network: Network, device: Any = "cpu") -> None:
        if game.python_opponent:
            raise UsageError("the fused rollout cannot call an opponent written in Python")
        network.check_fits(game.rules.observation.size, game.rules.actions)
        self._network = network
        self._backend = backend_for(device)
        self._kernel = _kernel(game.rules, network, self._backend)
        self._game = tuple(map(self._backend.array, (as_words(game.template), game.table, scripts.pack(game.script))))

    def __call__(self, population: Array, episodes: int, seed: int) -> Episodes:
        """Play each row of `population` on the same episodes: number e is that of an environment seeded `seed + e`."""
        return self.on_seeds(population, consecutive_seeds(seed, episodes))

    def on_seeds(self, population: Array, seeds: Array) -> Episodes:
        """The same for any episodes, given as a one-dimensional array of their seeds."""
        population = arrange(self._network, population, self._backend)
        seeds = self._backend.array(seeds, np.int64).reshape(-1)
        count = check_int("networks times episodes", len(population) * len(seeds), 1, MAX_EPISODES)
        results = [self._backend.empty(count, dtype) for dtype in (np.float32, np.int32, np.bool_)]
        self._kernel(count, population, len(seeds), seeds, *self._game, *results)
        return Episodes(*(result.reshape(-1, len(seeds)) for result in results))


def consecutive_seeds(seed: int, episodes: int) -> np.ndarray:
    return check_int("seed", seed, 0, 2**63 - 1 - MAX_EPISODES) + np.arange(
        check_int("episodes", episodes, 1, MAX_EPISODES)
    )
