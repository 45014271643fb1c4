"""The fused rollout: whole episodes of a whole population, networks included, in one kernel."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from neuro_envs.backends.base import Backend, Kernel, Primitives
from neuro_envs.backends.compiler import Array, State, rule
from neuro_envs.core.episodes import Episodes, Stats
from neuro_envs.core.forward import decide_rule
from neuro_envs.core.game import Game, Observation, Rules, as_words
from neuro_envs.core.graph import Graph
from neuro_envs.core.kernels import NO_LIMIT
from neuro_envs.core.layout import WeightArranger, layout
from neuro_envs.core.network import Network
from neuro_envs.core.reset_data import pack_reset_data
from neuro_envs.core.rng import mix, open_episode
from neuro_envs.devices import backend_for
from neuro_envs.errors import UsageError, check_int

__all__ = ["NO_LIMIT", "Episodes", "Rollout", "consecutive_seeds"]

MAX_EPISODES = 2**31 - 1  # of all networks together, in one call
MAX_FIRST_SEED = 2**63 - 1 - MAX_EPISODES  # so that every episode's seed fits in an int64

Opponent = tuple[Graph, Observation]


@cache
def choose_rule(rules: Rules, graph: Graph, observation: Observation, primitives: Primitives) -> Callable[..., int]:
    """The rule `choose(s, weights, memory)`: a network looks at a state, and gives its action."""
    observe = observation.write
    write_mask = rules.mask
    decide = decide_rule(graph, primitives, rules.masked)
    scratch = primitives.scratch
    actions = rules.actions
    inputs = observation.size
    input_type = observation.dtype
    outputs = max(actions, graph.outputs)

    @rule
    def choose(s: State, weights: Array, memory: Array) -> int:
        seen = scratch(inputs, input_type)
        mask = scratch(actions, np.int8)
        scores = scratch(outputs, np.float32)
        observe(s, seen)
        write_mask(s, mask)
        return decide(weights, seen, mask, actions, scores, memory)

    return choose


@rule
def no_opponent(s: State, weights: Array, memory: Array) -> int:
    return 0


def rollout_body(rules: Rules, graph: Graph, opponent: Opponent | None, primitives: Primitives) -> Callable[..., None]:
    """The rule that plays episode `i % episodes` of network `i // episodes`."""
    start = rules.start
    step = rules.step
    has_choice = rules.has_choice
    write_stats = rules.stats
    stat_count = len(rules.stat_names)
    words = rules.words
    scratch = primitives.scratch
    row = primitives.row
    as_state = primitives.state_view(rules.state)
    choose = choose_rule(rules, graph, rules.observation, primitives)
    size = layout(graph, primitives).weights
    memory_size = max(1, graph.state_size)
    has_opponent = opponent is not None
    opponent_chooses = choose_rule(rules, *opponent, primitives) if opponent else no_opponent
    opponent_size = layout(opponent[0], primitives).weights if opponent else 0
    opponent_memory_size = max(1, opponent[0].state_size if opponent else 0)
    copies_weights = size <= primitives.max_local_weights
    # Branch on the action, so that the CPU speculates past the forward pass. About 2x faster.
    branch_on_action = primitives.speculates and rules.actions == 2

    @rule
    def body(i: int, args: Any) -> None:
        population, episodes, seeds, every_step, horizon, opponents, opponent_count, game, results = args
        template, table, reset_data = game
        returns, steps, successes, stats = results
        episode = i % episodes
        weights = row(population, i // episodes, size)
        if copies_weights:
            stored = weights
            weights = scratch(size, np.float32)
            for k in range(size):
                weights[k] = stored[k]
        memory = scratch(memory_size, np.float32)
        for k in range(memory_size):
            memory[k] = 0
        opponent_weights = row(opponents, episode % opponent_count, opponent_size)
        opponent_memory = scratch(opponent_memory_size, np.float32)
        for k in range(opponent_memory_size):
            opponent_memory[k] = 0
        copy = scratch(words, np.int64)
        for k in range(words):
            copy[k] = template[k]
        s = as_state(copy)
        s.stream = mix(np.uint64(seeds[episode]))
        open_episode(s)
        start(s, table, reset_data)
        total = np.float32(0)
        while not s.over:
            action = 0
            if has_opponent and s.waiting:  # a reply belongs to the step before it, and adds to its reward
                action = opponent_chooses(s, opponent_weights, opponent_memory)
            else:
                if s.steps >= horizon:  # in the loop's own condition, this makes LLVM undo the branch on the action
                    break
                if has_choice(s) or every_step != 0:
                    action = choose(s, weights, memory)
                s.reward = 0
                s.steps += 1
            if branch_on_action and action == 0:
                step(s, 0, table, reset_data)
            else:
                step(s, action, table, reset_data)
            if not (has_opponent and s.waiting):
                total += s.reward
        returns[i] = total
        steps[i] = s.steps
        successes[i] = s.success
        if stat_count > 0:
            write_stats(s, row(stats, i, stat_count))

    return body


@cache
def _kernel(rules: Rules, graph: Graph, opponent: Opponent | None, backend: Backend) -> Kernel:
    return backend.kernel(rollout_body(rules, graph, opponent, backend.primitives))


class Rollout:
    """Plays networks of one architecture on one game.

    If the game was made with a function as its opponent, networks of the architecture `opponent` reply in its place.
    Set `horizon` to cut episodes off after so many steps. Such an episode has its return so far, and is no success.
    """

    horizon: int | None = None

    def __init__(
        self, game: Game, network: Network | Graph, device: Any = "cpu", opponent: Network | Graph | None = None
    ) -> None:
        if (game.python_opponent is None) != (opponent is None):
            raise UsageError("the fused rollout cannot call an opponent written in Python, but a network can reply")
        rules = game.rules
        network.graph.check_fits(rules.observation.size, rules.actions)
        self._rules = rules
        self._backend = backend_for(device)
        self._arrange = WeightArranger.of(network.graph, self._backend)
        self._arrange_opponents = None
        replier = None
        if opponent and game.python_opponent:
            replier = (opponent.graph, game.python_opponent.rules.observation)
            opponent.graph.check_fits(replier[1].size, rules.actions)
            self._arrange_opponents = WeightArranger.of(opponent.graph, self._backend)
        self._kernel = _kernel(rules, network.graph, replier, self._backend)
        arrays = (as_words(game.template), game.table, pack_reset_data(game.default_reset_data))
        self._game_arrays = tuple(map(self._backend.array, arrays))
        # A network is skipped where it has no choice, unless it has a memory or a statistic that counts there is used.
        self._plays_every_step = network.graph.state_size > 0

    def __call__(self, population: Array, episodes: int, seed: int, opponents: Array | None = None) -> Episodes:
        """Play each row of `population` on the same episodes: number e is that of an environment seeded `seed + e`.

        `opponents` has a row of weights for each network that replies. They take the episodes in turn.
        """
        return self.on_seeds(population, consecutive_seeds(seed, episodes), opponents)

    def on_seeds(self, population: Array, seeds: Array, opponents: Array | None = None) -> Episodes:
        """The same for any episodes, given as a one-dimensional array of their seeds."""
        if (self._arrange_opponents is None) != (opponents is None) or (opponents is not None and not len(opponents)):
            raise UsageError("give the opponents' weights if the rollout has an opponent, and only then")
        population = self._arrange(population)
        opponents = self._arrange_opponents(opponents) if self._arrange_opponents else population[:1]
        seeds = self._backend.array(seeds, np.int64).reshape(-1) + 0  # a copy, which a replay can rely on
        horizon = NO_LIMIT if self.horizon is None else check_int("horizon", self.horizon, 1, NO_LIMIT)
        played = self._play(population, seeds, opponents, horizon)
        if self._plays_every_step:
            return played

        def replay() -> Episodes:
            self._plays_every_step = True
            return self._play(population, seeds, opponents, horizon)

        return played.with_stats_from(replay, self._rules.every_step_stats)

    def _play(self, population: Array, seeds: Array, opponents: Array, horizon: int) -> Episodes:
        backend = self._backend
        names = self._rules.stat_names
        count = check_int("networks times episodes", len(population) * len(seeds), 1, MAX_EPISODES)
        returns, steps, successes = (backend.empty(count, dtype) for dtype in (np.float32, np.int32, np.bool_))
        stats = backend.empty((count, len(names)), np.float32)
        players = (population, len(seeds), seeds, int(self._plays_every_step), horizon, opponents, len(opponents))
        self._kernel(count, *players, self._game_arrays, (returns, steps, successes, stats))
        played = Episodes(returns, steps, successes, Stats(names, lambda name: stats[:, names.index(name)]))
        return played.map(lambda array: array.reshape(-1, len(seeds)))


def consecutive_seeds(seed: int, episodes: int) -> np.ndarray:
    first = check_int("seed", seed, 0, MAX_FIRST_SEED)
    return first + np.arange(check_int("episodes", episodes, 1, MAX_EPISODES))
