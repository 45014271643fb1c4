"""A caller's function `(observations, masks) -> actions` as a policy. It can play, but has no weights to train."""

import inspect
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array

from neuro_agents.policies.base import BatchForward, Policy
from neuro_agents.policies.preprocessing import Preprocessing
from neuro_agents.task import Task
from neuro_envs import UsageError
from neuro_envs.devices import Array, Backend, to_numpy

SIGNATURE = "(observations, masks) -> actions"


class FunctionPolicy(Policy):
    """The function gets a batch of observations in NumPy, as a Gymnasium vector environment would give them.

    `masks` is int8 of shape (batch, actions), with 1 for a legal action, or None if the actions are continuous.
    """

    preprocessing = Preprocessing()
    clips_actions = True  # its outputs are the actions already

    def __init__(self, function: Callable[[Any, Any], Any], task: Task) -> None:
        self.shapes = {}
        self.name = getattr(function, "__name__", type(function).__name__)
        self._function = function
        self._task = task
        if not _takes_two_arguments(function):
            raise UsageError(f"{self.name} does not take two arguments: write it as {SIGNATURE}")

    def describe(self) -> dict[str, Any]:
        return {"kind": "function", "name": self.name}

    def check_fits(self, task: Task) -> None:
        """Only its actions can tell, so each of those is checked."""

    def for_task(self, task: Task) -> Self:
        return self if task is self._task else type(self)(self._function, task)

    def check_trainable(self, task: Task) -> None:
        raise self._no_weights()

    def module(self, weights: np.ndarray) -> Any:
        raise self._no_weights()

    def _no_weights(self) -> UsageError:
        return UsageError(
            f"the function {self.name} has no weights to train or save: "
            "give an agent, a torch.nn.Module or a Stable-Baselines3 model"
        )

    def action_scores(self, outputs: np.ndarray) -> np.ndarray:
        return np.where(outputs > 0, 0, -np.inf)  # so that its choice has probability 1

    def batch_forward(self, population: Array, backend: Backend) -> BatchForward:
        def forward(
            observations: Array, masks: Array | None, rows: Array | None, state: Any = None
        ) -> tuple[Array, Array]:
            wanted = np.arange(len(observations)) if rows is None else to_numpy(rows)
            seen = self._unflattened(to_numpy(observations)[wanted])
            choices = np.zeros(len(observations), np.int64)
            scores = np.zeros((len(observations), self._task.outputs))
            if self._task.discrete:
                legal = np.ones(scores.shape, np.int8) if masks is None else to_numpy(masks).astype(np.int8)
                choices[wanted] = self._choices(seen, legal[wanted])
                scores[wanted, choices[wanted]] = 1
            else:
                scores[wanted] = self._actions(seen, None, len(wanted))
            return backend.array(choices), backend.array(scores)

        return forward

    def _unflattened(self, observations: np.ndarray) -> Any:
        if self._task.is_box:
            return observations
        space = self._task.observation_space
        items = [spaces.unflatten(space, row) for row in observations]
        batch: Any = create_empty_array(space, len(items))
        return concatenate(space, items, batch)

    def _actions(self, observations: Any, masks: np.ndarray | None, count: int) -> np.ndarray:
        """Of shape (count, numbers in an action)."""
        result = self._function(observations, masks)
        size = 1 if self._task.discrete else self._task.outputs
        try:
            actions = to_numpy(result).astype(float).reshape(count, size)
        except (TypeError, ValueError):
            found = f"shape {tuple(result.shape)}" if hasattr(result, "shape") else type(result).__name__
            raise UsageError(
                f"{self.name} got a batch of {count} observation(s), and must give an action from "
                f"{self._task.action_space} for each, not {found}"
            ) from None
        if not np.isfinite(actions).all():
            raise UsageError(f"{self.name} gave an action that is NaN or infinite")
        return actions

    def _choices(self, observations: Any, masks: np.ndarray) -> np.ndarray:
        """The indices of its discrete actions."""
        space: Any = self._task.action_space
        actions = self._actions(observations, masks.copy(), len(masks))[:, 0]
        is_chosen = actions[:, None] == space.start + np.arange(space.n)
        is_illegal = ~(is_chosen & (masks != 0)).any(1) & masks.any(1)  # a finished game has no legal move
        if is_illegal.any():
            raise UsageError(
                f"{self.name} chose {actions[is_illegal][0]:g}, which is no legal action: "
                f"choose one from {space} whose mask is 1"
            )
        return is_chosen.argmax(1)


def _takes_two_arguments(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind(None, None)
    except TypeError:
        return False
    except ValueError:  # compiled functions may have no signature
        return True
    return True
