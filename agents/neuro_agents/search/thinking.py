"""A network with a budget: it asks the solver first, and searches where that does not reach."""

import threading
from math import inf
from time import perf_counter
from typing import Any

import numpy as np
import torch

from neuro_agents.policies import BatchForward, Policy
from neuro_agents.policies.boards import PolicyValueNetwork
from neuro_agents.policies.threads import one_thread
from neuro_agents.search.budget import MAX_SIMULATIONS, Budget
from neuro_agents.search.gumbel import Assess, Search
from neuro_agents.search.proofs import Proofs
from neuro_agents.task import Task
from neuro_envs import UsageError
from neuro_envs.core.batch import Batch
from neuro_envs.core.two_player import Prover
from neuro_envs.devices import Array, Backend, to_numpy
from neuro_envs.kit import Game

WIDTH = 16
SOLVERS_SHARE, SPARE = 0.75, 0.05  # of the time
EFFORT_A_SECOND, EFFORT_A_SIMULATION = 2_500_000, 300  # the solver's positions that take at least as long


def assessor(policy: Policy, module: Any, precision: str = "float32") -> Assess:
    device = next(module.parameters()).device

    @torch.inference_mode()
    def assess(observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        parts = []
        with torch.autocast(device.type, torch.bfloat16, precision == "bfloat16"):
            for boards in torch.as_tensor(observations, device=device).split(128 if device.type == "cpu" else 2**14):
                parts.append(module.assess(policy.preprocess(boards)))
        scores, values = (to_numpy(torch.cat(results).float()) for results in zip(*parts, strict=True))
        return scores, values

    return assess


class Thinker:
    """Chooses moves, one at a time, on one thread."""

    def __init__(self, game: Game, assess: Assess, budget: Budget) -> None:
        self._assess = assess
        self._budget = budget
        self._prover: Prover | None = game.prover() if game.prover else None
        self._effort = int((budget.seconds or 0) * EFFORT_A_SECOND) + (budget.simulations or 0) * EFFORT_A_SIMULATION

    def choose(self, game: Game, observation: np.ndarray, allowed: np.ndarray) -> tuple[int, np.ndarray]:
        """The move, and the network's own scores."""
        began = perf_counter()
        seconds = self._budget.seconds or inf
        scores = self._assess(observation[None])[0][0]
        moves = [move for move in np.argsort(-scores, kind="stable").tolist() if allowed[move]]
        batch = Batch(game, 1)
        batch.set_positions(observation[None])
        if len(moves) > 1 and self._prover:
            moves = Proofs(self._prover, batch, self._effort, began + SOLVERS_SHARE * seconds).narrow(moves)
        if len(moves) > 1:
            simulations = self._budget.simulations or min(MAX_SIMULATIONS, int(seconds * MAX_SIMULATIONS))
            allowed = np.isin(np.arange(len(scores)), moves)[None]
            search = Search(batch, self._assess, simulations, WIDTH, allowed)
            moves = search.run(deadline=began + (1 - SPARE) * seconds).moves.tolist()
        return moves[0] if moves else 0, scores

    def warm_up(self, game: Game) -> None:
        batch = Batch(game, 1)
        step: Any = batch.reset(0)
        batch.set_positions(step.observations)
        Search(batch, self._assess, 2 * WIDTH, WIDTH, step.masks).run()
        while step.masks.sum() > 2:  # to a position that the solver reaches
            step = batch.step(step.masks.argmax(1))
        self.choose(game, step.observations[0], step.masks[0])


class ThinkingPolicy(Policy):
    """Plays as `network` with search. Its scores stay the network's own."""

    def __init__(self, task: Task, network: Policy, budget: Budget) -> None:
        seen = task.game.rules.observation if task.game else None
        if not (seen and seen.restore and isinstance(network.module(network.origin()), PolicyValueNetwork)):
            raise UsageError("only a policy and value network, as --algo self-play trains it, can search")
        self._network = network
        self._budget = budget
        self.shapes = network.shapes
        self.preprocessing = network.preprocessing
        self._task = Task(task.env_id, task.env_kwargs | {"opponent": None})
        self._options = seen.options
        self._games: dict[tuple[int, ...], Game] = {}

    def describe(self) -> dict[str, Any]:
        return self._network.describe()

    def check_fits(self, task: Task) -> None:
        self._network.check_fits(task)

    def module(self, weights: np.ndarray) -> Any:
        return self._network.module(weights)

    def _game(self, shape: tuple[int, ...]) -> Game:
        if shape not in self._games:
            self._games[shape] = self._task.but(**self._options(shape)).game  # type: ignore[assignment]
        return self._games[shape]

    def batch_forward(self, population: Array, backend: Backend) -> BatchForward:
        module = self.module(to_numpy(population)[0]).to(backend.device, memory_format=torch.channels_last)
        thinker = Thinker(self._game(self._task.shape), assessor(self, module), self._budget)
        alone = threading.Lock()
        with one_thread():
            thinker.warm_up(self._game(self._task.shape))

        def play(observations: Array, masks: Array | None, rows: Array | None) -> tuple[Array, Array]:
            seen = to_numpy(observations).astype(np.float32)
            legal = to_numpy(masks)
            game = self._game(seen.shape[1:])
            choices = np.zeros(len(seen), np.int64)
            scores = np.zeros(legal.shape, np.float32)
            with alone, one_thread():
                for row in range(len(seen)) if rows is None else to_numpy(rows):
                    choices[row], scores[row] = thinker.choose(game, seen[row], legal[row])
            return backend.array(choices), backend.array(scores)

        return play
