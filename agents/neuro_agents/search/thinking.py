"""A policy that plays a network with a search budget: the exact solver first, then tree search."""

import threading
from math import inf
from time import perf_counter
from typing import Any

import numpy as np
import torch

from neuro_agents.playing import turns
from neuro_agents.policies import BatchForward, Policy
from neuro_agents.policies.boards import PolicyValueNetwork
from neuro_agents.policies.threads import one_thread
from neuro_agents.search.budget import MAX_SIMULATIONS, Budget
from neuro_agents.search.gumbel import Assess, Search
from neuro_agents.search.move_solver import MoveSolver
from neuro_agents.task import Task, first_legal_move
from neuro_envs import UsageError
from neuro_envs.core.batch import Batch
from neuro_envs.core.two_player import Prover
from neuro_envs.devices import Array, Backend, to_numpy
from neuro_envs.kit import Game

WIDTH = 16  # simulations in a round of the search

# Deadlines, as fractions of a move's time.
SOLVER_DEADLINE = 0.75
SEARCH_DEADLINE = 0.95  # leaves a margin, as a round may take longer than the one before

# A budget in the solver's unit of effort, which is positions searched.
EFFORT_PER_SECOND = 2_500_000
EFFORT_PER_SIMULATION = 300

# The most boards in one forward pass.
CPU_BATCH_SIZE = 128
GPU_BATCH_SIZE = 2**14


def assessor(policy: Policy, module: Any, precision: str = "float32") -> Assess:
    """Wrap a policy and value network as the NumPy function that `Search` calls."""
    device = next(module.parameters()).device
    batch_size = CPU_BATCH_SIZE if device.type == "cpu" else GPU_BATCH_SIZE

    @torch.inference_mode()
    def assess(observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with torch.autocast(device.type, torch.bfloat16, enabled=precision == "bfloat16"):
            batches = torch.as_tensor(observations, device=device).split(batch_size)
            results = [module.assess(policy.preprocess(boards)) for boards in batches]
        logits, values = zip(*results, strict=True)
        return to_numpy(torch.cat(logits).float()), to_numpy(torch.cat(values).float())

    return assess


class MoveChooser:
    """Chooses one move at a time, within the budget. It is not thread-safe."""

    def __init__(self, game: Game, assess: Assess, budget: Budget) -> None:
        self._assess = assess
        self._prover: Prover | None = game.prover() if game.prover else None
        if budget.seconds is None:
            assert budget.simulations is not None
            self._seconds = inf
            self._simulations = budget.simulations
            self._effort = budget.simulations * EFFORT_PER_SIMULATION
        else:
            self._seconds = budget.seconds
            # More than there is time for, so that the deadline ends the search. It sets the size of the tree.
            self._simulations = min(MAX_SIMULATIONS, int(budget.seconds * MAX_SIMULATIONS))
            self._effort = int(budget.seconds * EFFORT_PER_SECOND)

    def choose(self, game: Game, observation: np.ndarray, mask: np.ndarray) -> tuple[int, np.ndarray]:
        """The move, and the network's own logits."""
        began = perf_counter()
        (logits,), _ = self._assess(observation[None])
        moves = [move for move in np.argsort(-logits, kind="stable").tolist() if mask[move]]
        batch = Batch(game, 1)
        batch.set_positions(observation[None])
        if len(moves) > 1 and self._prover:
            solver = MoveSolver(self._prover, batch, self._effort, began + SOLVER_DEADLINE * self._seconds)
            moves = solver.narrow(moves)
        if len(moves) > 1:
            allowed = np.isin(np.arange(len(logits)), moves)[None]
            search = Search(batch, self._assess, self._simulations, WIDTH, allowed)
            moves = search.run(deadline=began + SEARCH_DEADLINE * self._seconds).moves.tolist()
        return (moves[0] if moves else 0), logits

    def warm_up(self, game: Game) -> None:
        """Run the search and the solver once, so that no real move spends its time on compiling."""
        batch = Batch(game, 1)
        step: Any = batch.reset(0)
        batch.set_positions(step.observations)
        Search(batch, self._assess, 2 * WIDTH, WIDTH, step.masks).run()
        if self._prover:  # a game's last choice is one that the solver can solve
            steps = [step, *(turn.result for turn in turns(batch, step, first_legal_move))]
            step = next((each for each in reversed(steps) if each.masks.sum() > 1), step)
            self.choose(game, step.observations[0], step.masks[0])


class ThinkingPolicy(Policy):
    """Plays `network` with search. The scores that it reports are the network's own, without search."""

    def __init__(self, task: Task, network: Policy, budget: Budget) -> None:
        observation = task.game.rules.observation if task.game else None
        has_value_head = isinstance(network.module(network.origin()), PolicyValueNetwork)
        if not (observation and has_value_head):
            raise UsageError("only a policy and value network, as --algo self-play trains it, can search")
        if not observation.restore:
            raise UsageError(f"a search must set up the position, and this observation of {task.name} has no `restore`")
        self._network = network
        self._budget = budget
        self.shapes = network.shapes
        self.preprocessing = network.preprocessing
        self._task = Task(task.env_id, task.env_kwargs | {"opponent": None})
        self._options_for_shape = observation.options
        self._games: dict[tuple[int, ...], Game] = {}

    def describe(self) -> dict[str, Any]:
        return self._network.describe()

    def check_fits(self, task: Task) -> None:
        self._network.check_fits(task)

    def module(self, weights: np.ndarray) -> Any:
        return self._network.module(weights)

    def _game(self, shape: tuple[int, ...]) -> Game:
        """The game on the board size whose observations have this shape."""
        if shape not in self._games:
            self._games[shape] = self._task.but(**self._options_for_shape(shape)).game  # type: ignore[assignment]
        return self._games[shape]

    def batch_forward(self, population: Array, backend: Backend) -> BatchForward:
        module = self.module(to_numpy(population)[0]).to(backend.device, memory_format=torch.channels_last)
        chooser = MoveChooser(self._game(self._task.shape), assessor(self, module), self._budget)
        lock = threading.Lock()
        with one_thread():
            chooser.warm_up(self._game(self._task.shape))

        def play(
            observations: Array, masks: Array | None, rows: Array | None, state: Any = None
        ) -> tuple[Array, Array]:
            boards = to_numpy(observations).astype(np.float32)
            legal = to_numpy(masks)
            game = self._game(boards.shape[1:])
            actions = np.zeros(len(boards), np.int64)
            scores = np.zeros(legal.shape, np.float32)
            wanted_rows = range(len(boards)) if rows is None else to_numpy(rows)
            with lock, one_thread():
                for row in wanted_rows:
                    actions[row], scores[row] = chooser.choose(game, boards[row], legal[row])
            return backend.array(actions), backend.array(scores)

        return play
