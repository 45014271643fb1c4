"""A policy that plays a network with a search budget: a first look, then the exact solver, then more search."""

import threading
from collections.abc import Callable
from functools import cache, partial
from math import inf
from time import perf_counter
from typing import Any

import numpy as np
import torch

from neuro_agents.common.seeds import derive
from neuro_agents.playing import turns
from neuro_agents.policies import BatchForward, Policy
from neuro_agents.policies.boards import PolicyValueNetwork
from neuro_agents.policies.compiled_message_passing import CompiledGraphNetwork
from neuro_agents.policies.message_passing import GraphNetwork
from neuro_agents.policies.threads import one_thread
from neuro_agents.search.budget import MAX_SIMULATIONS, Budget
from neuro_agents.search.move_solver import MoveSolver
from neuro_agents.search.rankers import BestFirstRanker, GumbelRanker, Ranker, assessor
from neuro_agents.task import Task, first_legal_move
from neuro_envs import UsageError
from neuro_envs.core.batch import Batch
from neuro_envs.devices import Array, Backend, to_numpy
from neuro_envs.kit import Game, Prover

# Deadlines, as fractions of a move's time.
FIRST_LOOK = 0.15
SOLVER_DEADLINE = 0.75
SEARCH_DEADLINE = 0.95  # leaves a margin, as a round may take longer than the one before

# A budget in the solver's unit of effort, which is positions searched.
EFFORT_PER_SECOND = 1_000_000
EFFORT_PER_SIMULATION = 300

# More simulations than there is time for, so that the deadline ends the search. They set the size of its memory.
BEST_FIRST_SIMULATIONS_PER_SECOND = 100_000
GUMBEL_SIMULATIONS_PER_SECOND = 20_000

WARM_UP_SIMULATIONS = 32


class MoveChooser:
    """Chooses one move at a time on one size of board, within the budget. It is not thread-safe.

    Making one compiles all that it needs, so that no move spends its time on that.
    """

    def __init__(self, game: Game, policy: Policy, module: Any, prover: Prover | None, budget: Budget) -> None:
        self._batch = Batch(game, 1)
        self._prover = prover
        self._new_ranker: Callable[..., Ranker]
        if isinstance(module, GraphNetwork):
            self._new_ranker = partial(BestFirstRanker, CompiledGraphNetwork(module, game.rules.observation))
            most_simulations = int((budget.seconds or 0) * BEST_FIRST_SIMULATIONS_PER_SECOND)
        else:
            self._new_ranker = partial(GumbelRanker, assessor(policy, module))
            most_simulations = min(MAX_SIMULATIONS, int((budget.seconds or 0) * GUMBEL_SIMULATIONS_PER_SECOND))
        self._use(Budget(simulations=WARM_UP_SIMULATIONS), 0)
        self._warm_up()
        self._use(budget, most_simulations)

    def _use(self, budget: Budget, most_simulations: int) -> None:
        self._seconds = budget.seconds or inf
        self._simulations = budget.simulations or most_simulations
        self._seed = (budget.seed or 0) if budget.simulations else budget.seed
        by_time = int((budget.seconds or 0) * EFFORT_PER_SECOND)
        self._effort = by_time or self._simulations * EFFORT_PER_SIMULATION

    def _warm_up(self) -> None:
        """Choose in a game's first position, which needs the search, and its last open one, which the solver solves."""
        batch = Batch(self._batch.game, 1)
        first: Any = batch.reset(0)
        steps = [first, *(turn.result for turn in turns(batch, first, first_legal_move))]
        last = next((step for step in reversed(steps) if step.masks.sum() > 1), first)
        for step in (first, last):
            self.choose(step.observations[0], step.masks[0])
        if self._prover:
            self._batch.set_positions(last.observations)
            MoveSolver(self._prover, self._batch, self._effort, inf).warm_up()

    def choose(self, observation: np.ndarray, mask: np.ndarray) -> tuple[int, np.ndarray]:
        """The move, and the network's own scores."""
        began = perf_counter()
        batch = self._batch
        batch.set_positions(observation[None])
        # A seed gives the same choice in the same position, whatever was played before.
        seed = None if self._seed is None else derive(self._seed, np.packbits(observation > 0).tobytes().hex())
        ranker = self._new_ranker(batch, mask, self._simulations, np.random.default_rng(seed))
        moves = ranker.first_look(FIRST_LOOK, began + FIRST_LOOK * self._seconds)
        if len(moves) > 1 and self._prover:
            solver = MoveSolver(self._prover, batch, self._effort, began + SOLVER_DEADLINE * self._seconds)
            moves = solver.narrow(moves)
        if len(moves) > 1:
            moves = [ranker.choose(moves, began + SEARCH_DEADLINE * self._seconds)]
        return (moves[0] if moves else 0), ranker.scores


class ThinkingPolicy(Policy):
    """Plays `network` with search. The scores that it reports are the network's own, without search."""

    def __init__(self, task: Task, network: Policy, budget: Budget) -> None:
        observation = task.game.rules.observation if task.game else None
        has_value_head = isinstance(network.module(network.origin()), PolicyValueNetwork | GraphNetwork)
        if not (observation and has_value_head):
            raise UsageError("only a network that --algo self-play or value-iteration has trained can search")
        if not observation.restore:
            raise UsageError(f"a search must set up the position, and this observation of {task.name} has no `restore`")
        self._network = network
        self._budget = budget
        self.shapes = network.shapes
        self.preprocessing = network.preprocessing
        self._task = Task(task.env_id, task.env_kwargs | {"opponent": None})
        self._options_for_shape = observation.options

    def describe(self) -> dict[str, Any]:
        return self._network.describe()

    def check_fits(self, task: Task) -> None:
        self._network.check_fits(task)

    def module(self, weights: np.ndarray) -> Any:
        return self._network.module(weights)

    def _game(self, shape: tuple[int, ...]) -> Game:
        """The game on the board size whose observations have this shape."""
        game = self._task.but(**self._options_for_shape(shape)).game
        assert game is not None
        return game

    def batch_forward(self, population: Array, backend: Backend) -> BatchForward:
        module = self.module(to_numpy(population)[0]).to(backend.device, memory_format=torch.channels_last)
        make_prover = self._game(self._task.shape).prover
        prover = make_prover() if make_prover else None  # one for all sizes, which remembers from move to move
        lock = threading.Lock()

        @cache
        def chooser_for(shape: tuple[int, ...]) -> MoveChooser:
            return MoveChooser(self._game(shape), self, module, prover, self._budget)

        with one_thread():
            chooser_for(self._task.shape)

        def play(
            observations: Array, masks: Array | None, rows: Array | None, state: Any = None
        ) -> tuple[Array, Array]:
            boards = to_numpy(observations).astype(np.float32)
            legal = to_numpy(masks)
            actions = np.zeros(len(boards), np.int64)
            scores = np.zeros(legal.shape, np.float32)
            wanted_rows = range(len(boards)) if rows is None else to_numpy(rows)
            with lock, one_thread():
                chooser = chooser_for(boards.shape[1:])
                for row in wanted_rows:
                    actions[row], scores[row] = chooser.choose(boards[row], legal[row])
            return backend.array(actions), backend.array(scores)

        return play
