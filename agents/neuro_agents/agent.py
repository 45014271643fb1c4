"""A trained player."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate

from neuro_agents.common.checked import parse
from neuro_agents.common.foreign_envs import check_finite
from neuro_agents.policies import BatchForward, Policy
from neuro_agents.policies.compatibility import check_same_meaning, check_same_observation
from neuro_agents.search.budget import Budget
from neuro_agents.task import Env, Task
from neuro_envs import UsageError
from neuro_envs.devices import Array, Backend, backend_for
from neuro_envs.kit import Observation

CPU = backend_for("cpu")
UNSTORED = "unstored_options"  # the key in `about` for options that the model's file could not hold


class Agent:
    """A policy with its weights, and the environment that it plays.

    `about` says how it was made. An agent can be called like `act`, so it can be an environment's opponent.
    With a `budget` it searches before each move. `source` is the name that `load` would find it by.
    """

    def __init__(
        self,
        task: Task,
        policy: Policy,
        weights: Array,
        about: Mapping[str, Any] | None = None,
        budget: Budget | None = None,
        source: str | None = None,
    ) -> None:
        policy = policy.for_task(task)
        self.source = source
        self.task = task
        self.policy = policy
        self.about = dict(about or {})
        self.weights = CPU.array(weights, np.float32).copy()
        if self.weights.shape != (policy.size,):
            raise UsageError(f"the policy has {policy.size} weights, not an array of shape {self.weights.shape}")
        if not np.isfinite(self.weights).all():
            raise UsageError("some weights are NaN or infinite")
        self.weights.flags.writeable = False  # the forward passes hold copies
        self.budget = budget
        self.acting = policy  # chooses the moves: the policy itself, or a search around it
        self._forwards: dict[tuple[Policy, Backend], BatchForward] = {}
        if budget:
            from neuro_agents.search.thinking import ThinkingPolicy

            self.acting = ThinkingPolicy(task, policy, budget)
            self._forward(self.acting, CPU)  # compiles now, and not on the first move's clock

    @property
    def env_id(self) -> str:
        return self.task.env_id

    @property
    def env_kwargs(self) -> dict[str, Any]:
        return dict(self.task.env_kwargs)

    def on(self, env: Env | None = None, /, **env_kwargs: Any) -> "Agent":
        """The same player on another level or board size, or against another opponent."""
        task = self.task.but(env, **env_kwargs)
        if task is self.task:
            return self
        check_same_meaning(self.task, task, self.policy)
        return Agent(task, self.policy, self.weights, self.about, self.budget, self.source)

    def thinking(
        self, seconds: float | None = None, *, simulations: int | None = None, seed: int | None = None
    ) -> "Agent":
        """The same network with another budget for each move. With 0 it plays alone, without search or solver.

        `seed` chooses among equally good moves. Without one, an agent with `seconds` varies them from game to game.
        """
        limits = {"seconds": seconds, "simulations": simulations}
        budget = None if 0 in limits.values() else parse(Budget, limits | {"seed": seed}, "thinking")
        if seed is not None and not budget:
            raise UsageError("thinking: a seed has no effect on the network alone, which always plays its best move")
        has_name = self.source and not simulations and seed is None
        source = f"{self.source}@{seconds or 0:f}".rstrip("0").rstrip(".") if has_name else None
        return Agent(self.task, self.policy, self.weights, self.about, budget, source)

    def check_observation(self, observation: Observation) -> None:
        """A game calls this on its opponent, with the observation that the opponent will get."""
        if self.policy.state_size:
            raise UsageError("a recurrent agent cannot be an environment's opponent, but it can play in a tournament")
        if self.task.game:
            check_same_observation(self.task.game.rules.observation, observation, self.policy)

    def check_options_known(self, env_kwargs: Mapping[str, Any]) -> None:
        """Raise if `env_kwargs` lack an option that the model's file could not hold. A default would take its place."""
        for name in self.about.get(UNSTORED, ()):
            if name not in env_kwargs:
                raise UsageError(
                    f"this model's {name} was written in Python, and its file cannot hold that: "
                    f"give one, as in env_kwargs={{'{name}': ...}} or --env-arg {name}=..."
                )

    def fingerprint(self) -> str:
        """A digest of all that decides its actions."""
        preprocessing = self.policy.preprocessing
        facts = [self.policy.describe(), preprocessing.identity() if preprocessing else "None", repr(self.budget)]
        if self.budget and self.budget.seed is not None:
            facts.append(str(self.budget.seed))
        digest = hashlib.blake2b(json.dumps(facts, sort_keys=True).encode(), digest_size=8)
        for _, tensor in sorted(self.policy.tensors(self.weights).items()):
            digest.update(tensor.tobytes())
        return digest.hexdigest()

    def act(self, obs: Any, action_mask: Any = None) -> Any:
        """The action for one observation, or one for each of a batch. Tensors give tensors on their device.

        On our boards a missing mask is read off the observation, so the action is always legal.
        """
        self.policy.check_state(None)
        return self.step(obs, None, action_mask)[0]

    __call__ = act

    def step(self, obs: Any, state: Any = None, action_mask: Any = None) -> tuple[Any, Any]:
        """As `act`, for any agent. Returns the action and the state, which the next step of the episode needs.

        The state is None at the start of an episode, and always if the agent is not recurrent. In a batch, set an
        episode's row of it to zero when that episode begins again.
        """
        backend = _backend_of(obs)
        observations, masks, single = self._inputs(obs, action_mask, backend)
        if masks is None and self.budget:
            raise UsageError("give the action_mask: a search needs it, and this observation has no function `legal`")
        state = self._as_state(state, len(observations), single, backend)
        choices, scores = self._forward(self.acting, backend)(observations, masks, None, state)
        if (scores != scores).any():
            raise UsageError("the network's output for this observation is NaN")
        actions = self.task.decode(choices, scores, self.policy.clips_actions)
        if state is not None:
            state = _like(obs, state[0] if single else state)
        if single:
            return int(actions[0]) if self.task.discrete else actions[0], state
        return _like(obs, actions), state

    def _as_state(self, state: Any, count: int, single: bool, backend: Backend) -> Array | None:
        """A copy, of shape (observations, state_size)."""
        size = self.policy.state_size
        if state is not None and (not size or tuple(np.shape(state)) != ((size,) if single else (count, size))):
            raise UsageError("state must be None, or the one that the last step returned. The mask comes after it")
        if not size:
            return None
        copy = backend.zeros((count, size), np.float32)
        if state is not None:
            copy[:] = backend.array(state, np.float32)
        return copy

    def scores(self, obs: Any, action_mask: Any = None) -> Any:
        """The network's outputs, from which `act` chooses unless it searches."""
        observations, masks, single = self._inputs(obs, action_mask, _backend_of(obs))
        _, scores = self._forward(self.policy, _backend_of(obs))(observations, masks, None)
        return _like(obs, scores[0] if single else scores)

    def probabilities(self, obs: Any, action_mask: Any = None) -> np.ndarray:
        """The softmax of the network's scores over the legal actions."""
        if not self.task.discrete:
            raise UsageError(f"{self.task.name} has continuous actions, which have no probabilities")
        observations, masks, single = self._inputs(obs, action_mask, CPU)
        scores = self._forward(self.policy, CPU)(observations, masks, None)[1].astype(float)
        scores = self.policy.action_scores(scores)
        legal = np.ones(scores.shape, bool) if masks is None else masks != 0
        probabilities = np.exp(
            np.where(legal, scores - scores.max(1, where=legal, initial=-1e38, keepdims=True), -np.inf)
        )
        probabilities /= np.maximum(probabilities.sum(1, keepdims=True), 1)  # a finished game has no legal move
        return probabilities[0] if single else probabilities

    def _inputs(self, obs: Any, action_mask: Any, backend: Backend) -> tuple[Array, Array | None, bool]:
        observations, single = self._as_batch(obs, backend)
        check_finite(observations, self.task.name)
        read_masks = self.task.game and self.task.game.rules.observation.legal
        if action_mask is None:
            return observations, read_masks(observations) if read_masks else None, single
        masks = backend.array(backend.array(action_mask) != 0, np.int8)
        masks = masks[None] if single else masks
        if masks.ndim != 2 or len(masks) != len(observations):
            raise UsageError(f"action_mask has shape {tuple(masks.shape)}, for {len(observations)} observation(s)")
        other_size = read_masks and observations.shape[1:] != self.task.shape
        self.task.check_masks(masks, read_masks(observations).shape[1] if read_masks and other_size else None)
        return observations, masks, single

    def _forward(self, policy: Policy, backend: Backend) -> BatchForward:
        if (policy, backend) not in self._forwards:
            self._forwards[policy, backend] = policy.batch_forward(self.weights[None], backend)
        return self._forwards[policy, backend]

    def _as_batch(self, obs: Any, backend: Backend) -> tuple[Array, bool]:
        task = self.task
        if not task.is_box:
            single = _is_single(obs, task.observation_space)
            items = [obs] if single else iterate(batch_space(task.observation_space), obs)
            try:
                return backend.array(task.encode_all(list(items))), single
            except (LookupError, TypeError, ValueError) as error:
                raise UsageError(f"the agent takes observations from {task.observation_space}: {error}") from error
        observations = backend.array(obs)
        single = observations.ndim == len(task.shape)
        observations = observations[None] if single else observations
        if observations.shape[1:] != task.shape and not self.policy.takes(tuple(observations.shape[1:])):
            raise UsageError(
                f"the agent takes observations of shape {task.shape}, or a batch of them, not {tuple(np.shape(obs))}: "
                "make the environment with gym.make(agent.env_id, **agent.env_kwargs)"
            )
        if not len(observations):
            raise UsageError("the batch of observations is empty")
        return observations, single

    def __reduce__(self) -> tuple[Any, ...]:
        return Agent, (self.task, self.policy, self.weights, self.about, self.budget, self.source)

    def __repr__(self) -> str:
        return f"<Agent for {self.task.name}: {self.policy.describe()['kind']}, {self.policy.size:,} weights>"


def _is_single(obs: Any, space: Any) -> bool:
    """Whether it is one observation and not a batch, by the dimensions of its first part."""
    while isinstance(space, spaces.Dict | spaces.Tuple) and isinstance(obs, Mapping | tuple | list):
        first: Any = next(iter(space.keys())) if isinstance(space, spaces.Dict) else 0
        obs = obs.get(first) if isinstance(obs, Mapping) else obs[first]
        space = space[first]
    return space.contains(obs) if space.shape is None else np.ndim(obs) == len(space.shape)


def _backend_of(obs: Any) -> Backend:
    return backend_for(obs.device) if getattr(obs, "is_cuda", False) else CPU


def _like(obs: Any, results: Array) -> Array:
    if isinstance(results, np.ndarray) and hasattr(obs, "is_cuda"):
        import torch

        return torch.as_tensor(results, device=obs.device)
    return results
