"""The `opponents` that a job trains against: built-in names, models, functions and "self"."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from neuro_agents.agent import CPU, Agent
from neuro_agents.common.seeds import derive
from neuro_agents.models.conversion import is_model, to_agent
from neuro_agents.policies import BatchForward, Policy
from neuro_agents.task import Task
from neuro_envs import UsageError
from neuro_envs.devices import Array

SELF = "self"
POOL_SIZE = 32
MAX_SELF_OPENING = 6  # random moves


def resolve_opponents(opponents: Any, task: Task) -> tuple[tuple[str, ...], dict[str, Any]]:
    """A label for each opponent, as settings hold it, and the agents and functions among them by their labels."""
    labels = []
    players = {}
    for number, opponent in enumerate(opponents if isinstance(opponents, list | tuple) else [opponents], 1):
        if not (task.game and task.game.two_players):
            raise UsageError(f"opponents are for the two-player games, not {task.name}")
        built_in = [*task.game.opponent_names, SELF]
        if isinstance(opponent, str) and opponent in built_in:
            labels.append(opponent)
            continue
        labels.append(f"opponent-{number}")
        try:
            players[labels[-1]] = _as_opponent(opponent, task)
        except UsageError as error:
            if not isinstance(opponent, str):
                raise
            raise UsageError(f"an opponent must be one of {', '.join(built_in)}, or a model: {error}") from None
    return tuple(labels), players


def _as_opponent(opponent: Any, task: Task) -> Any:
    if callable(opponent) and not is_model(opponent):
        return opponent
    # A stored agent keeps its own observation. Anything else gets the one that the network in training has.
    has_own = isinstance(opponent, Agent | str | os.PathLike)
    dropped = {"opponent", "seat", "opening", *(["observation"] if has_own else [])}
    return to_agent(opponent, task.env_id, {name: task.env_kwargs[name] for name in task.env_kwargs.keys() - dropped})


class SelfOpponent:
    """The opponent "self": a hall of fame of the run's earlier champions.

    A population meets them all in each generation. Called as a function, this plays with `weights`, one of them.
    """

    budget = None

    def __init__(self, task: Task, policy: Policy, first_weights: np.ndarray, seed: int) -> None:
        self.policy = policy
        self.env_kwargs = {name: value for name, value in task.env_kwargs.items() if name == "observation"}
        self._seed = seed
        if not first_weights.any():
            first_weights = policy.spread() * np.random.default_rng(derive(seed, SELF)).standard_normal(policy.size)
        self._first_weights = first_weights.astype(np.float32)
        self.forget()

    @staticmethod
    def opening(task: Task) -> tuple[int, int]:
        """None to a few random moves: two networks would repeat one game, and first moves need learning too."""
        return 0, min(MAX_SELF_OPENING, task.board.longest_opening)

    def forget(self) -> None:
        self.pool = self._first_weights[None]
        self.choose(0)

    def remember(self, weights: np.ndarray, generation: int) -> None:
        """A newcomer to a full pool replaces one at random, so old champions thin out and never all go."""
        rng = np.random.default_rng(derive(self._seed, SELF, generation))
        kept = self.pool if len(self.pool) < POOL_SIZE else np.delete(self.pool, rng.integers(POOL_SIZE), 0)
        self.pool = np.concatenate([weights[None], kept])  # the newest first, as few episodes reach only the first few
        self.choose(int(rng.integers(len(self.pool))))

    def choose(self, index: int) -> None:
        self._index = index
        self.weights = self.pool[index]
        self._forward: BatchForward | None = None

    def state(self) -> dict[str, np.ndarray]:
        return {"pool": self.pool, "index": np.array(self._index)}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self.pool = state["pool"]
        self.choose(int(state["index"]))

    def __call__(self, observations: Array, masks: Array) -> Array:
        self._forward = self._forward or self.policy.batch_forward(self.weights[None], CPU)
        return self._forward(CPU.array(observations), CPU.array(masks), None)[0]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_forward": None}
