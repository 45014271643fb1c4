"""Episodes that a page watches or plays. Each request advances them a few steps, and gets a frame to draw."""

from time import perf_counter
from typing import Any

import numpy as np
import torch
from torch import nn

from neuro_agents.agent import CPU, Agent
from neuro_agents.policies import Policy
from neuro_agents.policies.boards import BoardNetwork
from neuro_agents.policies.networks import ACTIVATIONS
from neuro_agents.policies.threads import one_thread
from neuro_agents.task import Task
from neuro_envs.core.batch import Batch

MAX_ADVANCE_SECONDS = 0.03  # after this a frame is sent, even with fewer steps than were asked for
EPSILON = 1e-9

# The most that is drawn of a network.
MAX_NEURONS = 64  # in a layer
MAX_LINKS = 1_500  # between two layers
MAX_PLANES = 3  # of an image observation
MAX_DIGIT = 9  # a pixel is sent as one decimal digit


class Episodes:
    """`count` copies of one episode, all from the same seed, so that several players can be compared."""

    def __init__(self, task: Task, count: int, seed: int) -> None:
        assert task.game is not None
        self.task = task
        self._viewer = task.game.viewer()
        self._batch = Batch(task.game, count)
        self.last_step = self._batch.reset([seed] * count)

    @property
    def running(self) -> np.ndarray:
        """The indices of the episodes that have not ended."""
        return np.flatnonzero(~self._batch.ended)

    @property
    def over(self) -> bool:
        return not len(self.running)

    def step(self, actions: Any) -> None:
        self.last_step = self._batch.step(actions)

    def scenes(self) -> list[dict[str, Any]]:
        scenes: list[dict[str, Any]] = []
        for index, progress in enumerate(self._progress()):
            state = self._batch.state(index)
            status = {"over": state.over, "success": state.success, "progress": round(float(progress), 3)}
            scenes.append(vars(self._viewer.scene(state)) | {"targets": {}} | status)  # nobody clicks on these
        return scenes

    def _progress(self) -> np.ndarray:
        """From 0 to 1: the game's own measure, or else the share of moves that are no longer legal."""
        step = self.last_step
        if (progress := step.info.get("progress")) is not None:
            return progress
        return step.ended if step.masks is None else 1 - step.masks.mean(1)


class WatchedEpisodes:
    """Several networks playing the same episode, with the activations of the one in focus."""

    def __init__(self, task: Task, policy: Policy, weights: np.ndarray, labels: list[str], seed: int) -> None:
        self._policy = policy.for_task(task)
        self._episodes = Episodes(task, len(weights), seed)
        self._weights = weights
        self._forward = self._policy.batch_forward(weights, CPU)
        state_size = self._policy.state_size
        self._state = np.zeros((len(weights), state_size), np.float32) if state_size else None
        self._state_before: torch.Tensor | None = None  # from which the latest actions were chosen
        self._focus: int | None = None
        self._activations: list[torch.Tensor] = []  # filled by the forward hooks of the network in focus
        self.header = {"pace": task.pace, "labels": labels}
        self._choose_actions()

    def _choose_actions(self) -> None:
        episodes = self._episodes
        if not episodes.over:
            step = episodes.last_step
            self._state_before = None if self._state is None else torch.tensor(self._state)
            with one_thread():
                self._actions, _ = self._forward(step.observations, step.masks, episodes.running, self._state)

    def advance(self, steps: int, focus: int, action: int) -> dict[str, Any]:
        """Play up to `steps` steps, and return a frame. `action` is ignored, as no person plays."""
        deadline = perf_counter() + MAX_ADVANCE_SECONDS
        for _ in range(steps):
            if self._episodes.over or perf_counter() >= deadline:
                break
            self._episodes.step(self._actions)
            self._choose_actions()
        frame = {"scenes": self._episodes.scenes(), "over": self._episodes.over}
        focus = min(focus, len(self._weights) - 1)
        if focus != self._focus:
            self._set_focus(focus)
            frame["links"] = _links(self._module)  # large and constant, so sent only when the focus changes
        return frame | self._inspect(focus)

    def _set_focus(self, focus: int) -> None:
        self._focus = focus
        self._module = self._policy.module(self._weights[focus])
        for layer in self._module.modules():
            if type(layer) in ACTIVATIONS.values():
                layer.register_forward_hook(lambda _layer, _inputs, output: self._activations.append(output[0]))

    def _inspect(self, focus: int) -> dict[str, Any]:
        """What the network in focus sees, its activations, and the action that it chooses."""
        task = self._episodes.task
        assert task.game is not None
        chosen = int(self._actions[focus])
        inputs = self._policy.preprocess(torch.tensor(self._episodes.last_step.observations[focus]))
        self._activations = []
        state = None if self._state_before is None else self._state_before[focus, None]
        with torch.no_grad(), one_thread():
            (scores,), next_state = self._policy.run(self._module, inputs[None], state)
        hidden = self._activations if next_state is None else [next_state[0], *self._activations]
        layers = hidden if task.is_image else [inputs, *hidden]
        if task.per_action:  # the network runs once for each action: show the run for the chosen one
            layers = [layer[chosen] for layer in layers]
            scores = scores[chosen, None]
            chosen = 0
        return {
            "neurons": [_neurons(layer) for layer in (*layers, scores)],
            "names": task.game.rules.observation.names,
            "actions": task.game.action_names,
            "chosen": chosen,
            "vision": _vision(inputs) if task.is_image else None,
        }


def _neurons(layer: torch.Tensor) -> list[float]:
    """A layer's activations for JSON. A convolution's channel is shown as one neuron, by its mean."""
    values = layer.mean((1, 2)) if layer.ndim == 3 else layer
    finite = values[:MAX_NEURONS].double().nan_to_num(nan=0, posinf=0, neginf=0)
    return finite.round(decimals=2).tolist()


def _links(module: nn.Module) -> list[Any]:
    """Each dense layer's weights, scaled into [-1, 1]. A layer that is too large to draw gets an empty list."""
    if isinstance(module, BoardNetwork):
        return []
    links: list[Any] = []
    for layer in module.modules():
        if isinstance(layer, nn.RNNCellBase):
            links.append([])  # its gates have several weights for each link
        elif type(layer) is nn.Linear:
            weights = layer.weight
            if weights.numel() > MAX_LINKS or max(weights.shape) > MAX_NEURONS:
                links.append([])
            else:
                scaled = weights / weights.abs().max().clamp(min=EPSILON)
                links.append(scaled.double().round(decimals=2).tolist())
    return links


def _vision(image: torch.Tensor) -> list[list[str]]:
    """An image's first planes, each row as a string of digits. That is much shorter in JSON than numbers."""
    *leading_sizes, last_size = image.shape
    is_channels_last = last_size < min(leading_sizes)
    planes = image.movedim(-1, 0) if is_channels_last else image
    brightness = planes[:MAX_PLANES].abs().clamp(max=1)
    digits = (MAX_DIGIT * brightness).round().to(torch.uint8).numpy() + ord("0")
    return [[row.tobytes().decode() for row in plane] for plane in digits]


class PlayedEpisode:
    """A person's episode. A `ghost` is an agent that plays a copy of it, and is drawn in the same scene."""

    def __init__(self, task: Task, ghost: Agent | None, seed: int) -> None:
        self._episode = Episodes(task, 1, seed)
        self._ghost = ghost
        self._ghost_episode = Episodes(ghost.task, 1, seed) if ghost else None
        self._ghost_state: np.ndarray | None = None
        self._ghost_steps_due = 0.0
        self.header = {"pace": task.pace, "labels": ["you"]}
        if ghost and self._ghost_episode:
            ghost.step(self._ghost_episode.last_step.observations)  # compile now, and not during the first frame

    def advance(self, steps: int, focus: int, action: int) -> dict[str, Any]:
        """Play `action` for `steps` steps, and return a frame. `focus` is ignored, as no network is shown."""
        for _ in range(steps):
            if self._episode.over:
                break
            self._episode.step([action])
            self._step_ghost()
        ghost_scene = self._ghost_episode.scenes()[0] if self._ghost_episode else None
        return {"scenes": self._episode.scenes(), "ghost": ghost_scene, "over": self._episode.over}

    def _step_ghost(self) -> None:
        """Keep the ghost level with the person. With frame skipping, one of its steps spans several of theirs."""
        episode = self._ghost_episode
        if self._ghost is None or episode is None:
            return
        self._ghost_steps_due += episode.task.pace / self._episode.task.pace
        while self._ghost_steps_due > EPSILON:
            actions, self._ghost_state = self._ghost.step(episode.last_step.observations, self._ghost_state)
            episode.step(actions)
            self._ghost_steps_due -= 1
