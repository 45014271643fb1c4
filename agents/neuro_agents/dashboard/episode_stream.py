"""Episodes that a page watches or plays. Each request advances them a few steps, and gets a frame to draw."""

from time import perf_counter
from typing import Any

import numpy as np

from neuro_agents.agent import CPU, Agent
from neuro_agents.dashboard.network_view import view_of
from neuro_agents.dashboard.wording import opponent_of
from neuro_agents.policies import Policy
from neuro_agents.policies.threads import one_thread
from neuro_agents.task import Task
from neuro_envs.core.batch import Batch

MAX_ADVANCE_SECONDS = 0.03  # after this a frame is sent, even with fewer steps than were asked for
EPSILON = 1e-9
NO_PRESS = 0  # the action of a person who presses nothing
OUTCOMES = {1: "won", 0: "drew", -1: "lost"}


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
            if state.over:
                status["outcome"] = self._outcome(index)
            scenes.append(vars(self._viewer.scene(state)) | {"targets": {}} | status)  # nobody clicks on these
        return scenes

    def side(self) -> str | None:
        """On a board, the name of the side that the players have. It is the same in all copies."""
        return self._viewer.sides[self._batch.seat[0]] if self._batch.game.two_players else None

    def _outcome(self, index: int) -> str:
        batch = self._batch
        if not batch.game.two_players:
            return "passed" if batch.state(index).success else "failed"
        return OUTCOMES[batch.outcome[index] * (-1 if batch.seat[index] else 1)]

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
        count = len(weights)
        state_size = self._policy.state_size
        self._state = np.zeros((count, state_size), np.float32) if state_size else None
        # Each network's latest decision: what it saw, what it remembered, and its action. It outlasts the episode.
        self._observations = self._episodes.last_step.observations.copy()
        self._memories = np.zeros((count, state_size), np.float32)
        self._actions = np.zeros(count, np.int64)
        self._focus = 0
        self._view = view_of(task, self._policy, weights[0])
        self.header: dict[str, Any] = {
            "env": task.name,
            "pace": task.pace,
            "labels": labels,
            "side": self._episodes.side(),
            "opponent": opponent_of(task),
        }
        self._choose_actions()

    def _choose_actions(self) -> None:
        if self._episodes.over:
            return
        step = self._episodes.last_step
        running = self._episodes.running
        self._observations[running] = step.observations[running]
        if self._state is not None:
            self._memories[running] = self._state[running]
        with one_thread():
            actions, _ = self._forward(step.observations, step.masks, running, self._state)
        self._actions[running] = actions[running]

    def advance(self, steps: int, focus: int, action: int) -> dict[str, Any]:
        """Play up to `steps` steps, and return a frame. `action` is ignored, as no person plays."""
        deadline = perf_counter() + MAX_ADVANCE_SECONDS
        for _ in range(steps):
            if self._episodes.over or perf_counter() >= deadline:
                break
            self._episodes.step(self._actions)
            self._choose_actions()
        focus = min(focus, len(self._weights) - 1)
        if focus != self._focus:
            self._focus = focus
            self._view = view_of(self._episodes.task, self._policy, self._weights[focus])
        memory = None if self._state is None else self._memories[focus]
        inside = self._view.look(self._observations[focus], memory, int(self._actions[focus]))
        return {"scenes": self._episodes.scenes(), "over": self._episodes.over, "focus": focus} | inside


class PlayedEpisode:
    """A person's episode. A `ghost` is an agent that plays a copy of it, and is drawn in the same scene."""

    def __init__(self, task: Task, ghost: Agent | None, seed: int) -> None:
        self._episode = Episodes(task, 1, seed)
        self._ghost = ghost
        self._ghost_episode = Episodes(ghost.task, 1, seed) if ghost else None
        self._ghost_state: np.ndarray | None = None
        self._ghost_steps_due = 0.0
        self.header = {"pace": task.pace}
        if ghost and self._ghost_episode:
            ghost.step(self._ghost_episode.last_step.observations)  # compile now, and not during the first frame

    def advance(self, steps: int, focus: int, action: int) -> dict[str, Any]:
        """Play `steps` steps, with `action` in the first of them, and return a frame. `focus` is ignored."""
        for number in range(steps):
            if self._episode.over:
                break
            self._episode.step([NO_PRESS if number else action])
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
