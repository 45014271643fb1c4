"""The defaults for a foreign environment. They follow from a survey of it, and never from its name or the clock."""

from functools import cached_property
from math import sqrt
from typing import Any

from neuro_agents.algorithms.job import Override
from neuro_agents.evaluation.survey import Survey, survey
from neuro_agents.policies import Policy
from neuro_agents.policies.preprocessing import Preprocessing
from neuro_agents.task import Task

# Python steps a plain environment some 100,000 times a second, and evolution needs tens of generations.
POPULATION = 64
STEPS_PER_NETWORK = 500  # in a generation
RESET_STEPS = 4  # a seeded reset costs about as much as so many steps
MIN_EPISODES = 2
MAX_EPISODES = 32
VALIDATION_FACTOR = 16  # times as many episodes as a network plays in training


class ForeignDefaults:
    """For a network that the caller has `brought`, or None. Our own games get no defaults from here."""

    def __init__(self, task: Task, brought: Policy | None, has_start: bool) -> None:
        self._task = task
        self._brought = brought
        self._has_start = has_start

    @cached_property
    def _survey(self) -> Survey:
        return survey(self._task)

    def settings(self, trainer: Any) -> dict[str, Any]:
        """A network that is brought has weights that were made for the inputs it gets already, so those stay."""
        task = self._task
        if task.game:
            return {}
        settings: dict[str, Any] = {"normalise": self._brought is None and not task.is_image}
        if trainer.scores_episodes and not task.has_vector_form:
            settings |= _sizes(self._survey, trainer.Settings.population)
        return settings

    def overrides(self) -> dict[str, Override]:
        if self._task.game:
            return {"normalise": Override(f"the observations of {self._task.name} are scaled already")}
        if self._task.is_image:
            return {"normalise": Override("images are not normalised")}
        if self._has_start and self._brought:
            return {"normalise": Override("the start keeps its own preprocessing", _normalises(self._brought))}
        return {}

    def normalised(self, policy: Policy) -> Policy:
        """The policy of a resumed run keeps the statistics that it has."""
        if _normalises(policy):
            return policy
        return policy.with_preprocessing(Preprocessing(normalisation=self._survey.normalisation))


def _normalises(policy: Policy) -> bool:
    return policy.preprocessing is not None and policy.preprocessing.normalisation is not None


def _sizes(facts: Survey, usual_population: int) -> dict[str, int]:
    """A generation takes about the same number of steps in any environment: short episodes are played more often."""
    population = min(POPULATION, usual_population)
    if not facts.is_random:
        return {"population": population, "episodes": 1, "validation_episodes": VALIDATION_FACTOR}
    # Learning often makes episodes longer, up to the step limit. The geometric mean is a guess at where they will be.
    episode_steps = sqrt(facts.episode_steps * (facts.step_limit or facts.episode_steps))
    episodes = round(STEPS_PER_NETWORK / (episode_steps + RESET_STEPS))
    episodes = min(max(episodes, MIN_EPISODES), MAX_EPISODES)
    return {"population": population, "episodes": episodes, "validation_episodes": VALIDATION_FACTOR * episodes}
