"""The sentences with which the page explains a run: its algorithm, goal, budget, ending and result."""

import re
from collections.abc import Mapping
from typing import Any

from neuro_agents.algorithms import ALGORITHMS, trainer_class
from neuro_agents.algorithms.job import Job
from neuro_agents.evaluation.board_scores import option_text
from neuro_agents.runs import api
from neuro_agents.task import Task, option_defaults

ENDINGS = api.ENDINGS | {"on_progress": "Stopped"}  # the Stop button answers through `on_progress`


def algorithm_title(algo: str) -> str:
    """The first clause of its description, and the name by which the command knows it."""
    if algo not in ALGORITHMS:
        return algo
    _, description = ALGORITHMS[algo]
    title, *_ = re.split("[:;,]", description)
    return title if title.lower() == algo else f"{title} ({algo})"


def value_text(value: Any) -> str:
    """A setting's value, as a person would type it."""
    if isinstance(value, list | tuple):
        return ", ".join(map(value_text, value)) or "none"
    if isinstance(value, float):
        return f"{value:g}"
    return "none" if value is None else str(value)


def opponent_of(task: Task) -> str | None:
    if not (task.game and task.game.two_players):
        return None
    return option_text(task.env_kwargs.get("opponent", option_defaults(task.env_id).get("opponent")))


def _percent(share: float) -> str:
    return f"{round(100 * share, 2):g}%"


def _successes(task: Task) -> str:
    """What the success rate counts."""
    assert task.game is not None
    if not task.game.two_players:
        return "passes"
    outcomes = "wins and draws" if task.game.template["draw_succeeds"] else "wins"
    return f"{outcomes} against {opponent_of(task)}"


def _goal(job: Job) -> str:
    settings = job.settings
    parts = []
    if settings.goal_success is not None:
        parts.append(f"{_percent(settings.goal_success)} {_successes(job.task)}")
    if settings.goal_losses is not None:
        parts.append(f"at most {_percent(settings.goal_losses)} losses" if settings.goal_losses else "no loss")
    if settings.goal_return is not None:
        parts.append(f"a mean return of {settings.goal_return:g}")
    if not parts:
        return "There is no goal, so it trains until its budget is used."
    episodes = "games" if opponent_of(job.task) else "episodes"
    return f"Goal: {' and '.join(parts)} in {settings.validation_episodes:,} validation {episodes}."


def _choice_of_champion(job: Job) -> str:
    cost = job.settings.loss_cost
    fitness = "the mean return in validation" + (f", where a loss counts {cost:g} times" if cost != 1 else "")
    if trainer_class(job.algo).improves_steadily:
        return f"The champion is the latest network. Its fitness is {fitness}."
    return f"The champion is the fittest network, or one that meets the goal. Its fitness is {fitness}."


def _budget(settings: Any) -> str:
    limits = []
    if settings.generations:
        limits.append(f"{settings.generations:,} generations")
    if settings.time_limit:
        limits.append(f"{settings.time_limit:g} s of training")
    return " or ".join(limits) or "no limit"


def explanation(job: Job) -> dict[str, Any]:
    """What the page needs to know to label a training's figures."""
    title = f"{job.task.name}, {algorithm_title(job.algo)}"
    if job.settings.opponents:
        title += f", training against {value_text(job.settings.opponents)}"
    rules = [_goal(job), _choice_of_champion(job)]
    if getattr(job.settings, "horizon", None):
        rules.append("A generation's own episodes are cut short, so its fitness is lower.")
    return {
        "title": title,
        "successes": _successes(job.task),
        "goal_success": job.settings.goal_success,
        "rules": " ".join(rules),
        "budget": _budget(job.settings),
    }


def result_text(summary: Mapping[str, Any]) -> str:
    """How a run ended and how its champion did in the test, from what its result.json holds."""
    generations = summary["generations"]
    ending = f"{ENDINGS[summary['stopped_by']]} after {generations:,} generation{'s' * (generations != 1)}."
    test = summary["test"]
    if board := test.get("board"):
        wins, draws, losses = (
            sum(round(seat["games"] * seat[outcome]["rate"]) for seat in board["seats"].values())
            for outcome in ("wins", "draws", "losses")
        )
        games = f"{test['episodes']:,} new games against {board['opponent']}"
        return f"{ending} In {games}, the champion won {wins:,}, drew {draws:,} and lost {losses:,}."
    passed = "" if test["success_rate"] is None else f"passed {_percent(test['success_rate'])} and "
    mean_return = f"had a mean return of {test['mean_return']:.4g}"
    return f"{ending} In {test['episodes']:,} new episodes, the champion {passed}{mean_return}."
