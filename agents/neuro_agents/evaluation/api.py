"""Scoring an agent on episodes that no training has seen."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from neuro_agents.agent import Agent
from neuro_agents.common.html_table import html_table
from neuro_agents.common.seeds import derive
from neuro_agents.evaluation.board_scores import BoardScores, board_scores, option_text
from neuro_agents.evaluation.evaluator import Evaluator, choose_device
from neuro_agents.evaluation.intervals import Share, mean_interval
from neuro_agents.models.conversion import to_agent
from neuro_agents.task import Env, lasting_id
from neuro_envs.devices import to_numpy
from neuro_envs.errors import check_int

MAX_EPISODES = 10**8
MAX_QUICK_WORK = 10**8  # episodes times weights


@dataclass(frozen=True)
class Evaluation:
    """Intervals are 95%. The success figures are None for an environment that never tells of success.

    Where nothing is random, the episodes are `repeats`. Each different one then counts once, without intervals.
    """

    env_id: str
    episodes: int
    success_rate: float | None
    success_interval: tuple[float, float] | None
    mean_return: float
    return_interval: tuple[float, float] | None
    mean_steps: float
    board: BoardScores | None = None  # for two-player games
    options: dict[str, str] = field(default_factory=dict)  # of the environment
    repeats: bool = False

    def __str__(self) -> str:
        lines = [self._caption(), *(f"  {name:<13}{value}" for name, value in self._own_rows())]
        return "\n".join([*lines, *(self.board.lines() if self.board else ())])

    def _repr_html_(self) -> str:
        return html_table(self._caption(), self.rows())

    def rows(self) -> list[tuple[str, str]]:
        """Each figure's name and text."""
        return self._own_rows() + (self.board.rows() if self.board else [])

    def _own_rows(self) -> list[tuple[str, str]]:
        rows = [] if self.success_rate is None else [("success", str(Share(self.success_rate, self.success_interval)))]
        interval = " ({:.3f} to {:.3f})".format(*self.return_interval) if self.return_interval else ""
        return [*rows, ("mean return", f"{self.mean_return:.3f}{interval}")]

    def _caption(self) -> str:
        options = ", ".join(f"{name}={value}" for name, value in self.options.items())
        env = f"{self.env_id} ({options})" if options else self.env_id
        if self.repeats:
            return f"{self.episodes:,} different episode(s) of {env}. All others repeat these, so there is no interval"
        return f"{self.episodes:,} unseen episodes of {env}, with 95% intervals"


def default_episodes(agent: Agent) -> int:
    """As many as take a few seconds. The network has no say, so that any two are scored on the same episodes."""
    if agent.budget:
        return 10
    if not agent.task.game:
        return 100
    return 1_000 if agent.task.is_image else 10_000


def is_quick_on_cpu(agent: Agent, episodes: int) -> bool:
    """Whether a CPU plays these episodes sooner than torch and CUDA can be loaded."""
    game = agent.task.game
    is_compiled = game is not None and game.python_opponent is None and agent.acting.network is not None
    return is_compiled and episodes * agent.policy.size <= MAX_QUICK_WORK


def evaluate(
    agent: Any,
    episodes: int | None = None,
    seed: int = 0,
    *,
    device: Any = "cpu",
    env: Env | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
) -> Evaluation:
    """Success rate and mean return. `env` and `env_kwargs` replace the agent's environment and options.

    `agent` may also be a model's name or, with `env`, anything that `as_agent` takes.
    """
    agent = to_agent(agent, env, env_kwargs)
    agent.check_options_known(agent.env_kwargs)
    episodes = default_episodes(agent) if episodes is None else check_int("episodes", episodes, 1, MAX_EPISODES)
    if str(device) == "auto" and is_quick_on_cpu(agent, episodes):
        device = "cpu"
    evaluator = Evaluator(agent.task, agent.acting, choose_device(device, agent.task))
    game = agent.task.game
    seed = derive(seed, "test")
    if agent.task.may_never_end:  # one endless episode is found out far sooner than a hundred
        evaluator.play(agent.weights[None], 1, seed)
    played = evaluator.play(agent.weights[None], episodes, seed)
    played = played.map(lambda array: to_numpy(array)[0])
    counted = np.arange(episodes)
    seats = 2 if game and game.two_players else 1
    look_alike = len(np.unique(played.steps)) <= seats and len(np.unique(played.returns)) <= seats
    distinct = evaluator.distinct_episodes(agent.weights, seed, seats) if look_alike else None
    sampled = distinct is None
    if distinct is not None:
        counted = distinct[distinct < episodes]
        played = played.map(lambda array: array[counted])
    returns, steps, successes = played
    success = Share.of(successes.sum(), len(counted), sampled) if evaluator.tells_success else None
    return Evaluation(
        env_id=lasting_id(agent.env_id),
        episodes=len(counted),
        success_rate=success.rate if success else None,
        success_interval=success.interval if success else None,
        mean_return=float(returns.mean(dtype=float)),
        return_interval=mean_interval(returns) if sampled else None,
        mean_steps=float(steps.mean()),
        board=board_scores(agent, played.stats, seed + counted, sampled) if game and game.two_players else None,
        options={name: option_text(value) for name, value in agent.task.options.items()},
        repeats=not sampled,
    )
