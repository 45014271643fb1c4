"""Episodes that a page watches or plays, a few steps at a time."""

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

BUSY_SECONDS = 0.03  # an answer brings fewer steps than were asked for, rather than come later than this
MAX_NEURONS, MAX_LINKS = 64, 1_500  # that are shown of a layer


class Cast:
    """Players on the same episode, each in a game of its own."""

    def __init__(self, task: Task, count: int, seed: int) -> None:
        assert task.game is not None
        self.task = task
        self._viewer = task.game.viewer()
        self.batch = Batch(task.game, count)
        self.report = self.batch.reset([seed] * count)
        self.returns = np.zeros(count)

    @property
    def running(self) -> np.ndarray:
        return np.flatnonzero(~self.batch.ended)

    def step(self, actions: Any) -> None:
        self.report = self.batch.step(actions)
        self.returns += self.report.rewards

    def scenes(self) -> list[dict[str, Any]]:
        progress = self.report.info.get("progress")
        if progress is None:
            progress = self.report.ended if self.report.masks is None else 1 - self.report.masks.mean(1)
        states = map(self.batch.state, range(len(self.batch)))
        return [
            vars(self._viewer.scene(s))
            | {"targets": {}, "over": s.over, "success": s.success, "progress": round(float(done), 3)}
            for s, done in zip(states, progress, strict=True)
        ]


class Show:
    """Networks side by side, and the inside of one."""

    def __init__(self, task: Task, policy: Policy, weights: np.ndarray, labels: list[str], seed: int) -> None:
        policy = policy.for_task(task)
        self._cast = Cast(task, len(weights), seed)
        self._policy = policy
        self._weights = weights
        self._player = policy.batch_forward(weights, CPU)
        self._focus = -1
        self.opening = {"pace": task.pace, "labels": labels}
        self._choose()

    def _choose(self) -> None:
        cast = self._cast
        if len(cast.running):
            with one_thread():
                self._choices = self._player(cast.report.observations, cast.report.masks, cast.running)[0]

    def advance(self, steps: int, focus: int, action: int) -> dict[str, Any]:
        began = perf_counter()
        while steps > 0 and len(self._cast.running) and perf_counter() < began + BUSY_SECONDS:
            self._cast.step(self._choices)
            self._choose()
            steps -= 1
        focus = min(focus, len(self._weights) - 1)
        return {"scenes": self._cast.scenes(), "over": not len(self._cast.running), **self._inside(focus)}

    def _inside(self, focus: int) -> dict[str, Any]:
        task = self._cast.task
        news = {}
        if focus != self._focus:
            self._focus = focus
            self._module = self._policy.module(self._weights[focus])
            for layer in self._module.modules():
                if type(layer) in ACTIVATIONS.values():
                    layer.register_forward_hook(lambda _, __, out: self._fired.append(out[0]))
            news["links"] = _links(self._module)
        seen = self._cast.report.observations[focus]
        chosen = int(self._choices[focus])
        inputs = self._policy.preprocess(torch.tensor(seen))
        self._fired: list[torch.Tensor] = []
        with torch.no_grad(), one_thread():
            scores = self._module(inputs[None])[0]
        layers = [*([] if task.is_image else [inputs]), *self._fired]
        if task.per_action:  # the network as it scores the move that it chooses
            layers = [layer[chosen] for layer in layers]
            scores = scores[chosen, None]
            chosen = 0
        neurons = [layer.mean((1, 2)) if layer.ndim == 3 else layer for layer in (*layers, scores)]
        assert task.game is not None
        return news | {
            "neurons": [
                values[:MAX_NEURONS].double().nan_to_num(0, 0, 0).round(decimals=2).tolist() for values in neurons
            ],
            "names": task.game.rules.observation.names,
            "actions": task.game.action_names,
            "chosen": chosen,
            "vision": _vision(inputs) if task.is_image else None,
        }


def _links(module: nn.Module) -> list[Any]:
    """The weights into each of the last layers, where those are dense and small enough to draw."""
    layers = [] if isinstance(module, BoardNetwork) else [m.weight for m in module.modules() if type(m) is nn.Linear]
    return [
        (w / w.abs().max().clamp(min=1e-9)).double().round(decimals=2).tolist()
        if w.numel() <= MAX_LINKS and max(w.shape) <= MAX_NEURONS
        else []
        for w in layers
    ]


def _vision(image: torch.Tensor) -> list[list[str]]:
    """Up to three planes, as rows of digits from 0 to 9."""
    planes = image.movedim(-1, 0) if image.shape[2] < min(image.shape[:2]) else image
    digits = (9 * planes[:3].abs().clamp(max=1)).round().to(torch.uint8).numpy() + ord("0")
    return [[row.tobytes().decode() for row in plane] for plane in digits]


class Race:
    """A person's episode, with an agent on the same one as a ghost."""

    def __init__(self, task: Task, ghost: Agent | None, seed: int) -> None:
        self._person = Cast(task, 1, seed)
        self._ghost = ghost
        self._owed = 0.0
        self._shadow = ghost and Cast(ghost.task, 1, seed)
        self.opening = {"pace": task.pace, "labels": ["you"]}
        if ghost and self._shadow:
            ghost.act(self._shadow.report.observations)  # compiles

    def advance(self, steps: int, focus: int, action: int) -> dict[str, Any]:
        person = self._person
        shadow = self._shadow
        for _ in range(steps):
            if len(person.running):
                person.step([action])
                if self._ghost and shadow:
                    self._owed += shadow.task.pace / person.task.pace  # it may take several frames a step
                    while self._owed > 1e-9:
                        shadow.step(self._ghost.act(shadow.report.observations))
                        self._owed -= 1
        return {"scenes": person.scenes(), "ghost": shadow and shadow.scenes()[0], "over": not len(person.running)}
