"""The defaults for a foreign environment. They follow from a survey of it, and never from its name or the clock."""

from collections.abc import Mapping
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
SWARM_FACTOR = 4  # the swarm tells apart networks that differ little, which takes more episodes

# Large weights push continuous actions to their bounds. Such bang-bang control is the easiest kind to find, and over
# many steps it averages out to any force. In short episodes each action must be right by itself.
LARGE_WEIGHTS = {"initial_scale": 3, "mutation_scale": 2}
SHORT_EPISODE = 20  # steps


class ForeignDefaults:
    """For a network that the caller has `brought`, or None. Our own games get no defaults from here."""

    def __init__(self, task: Task, brought: Policy | None, has_start: bool) -> None:
        self._task = task
        self._brought = brought
        self._has_start = has_start

    @cached_property
    def _survey(self) -> Survey:
        return survey(self._task)

    def settings(self, algo: str, trainer: Any, given: Mapping[str, Any]) -> dict[str, Any]:
        """A network that is brought keeps its inputs and its scale, as its weights may have been trained on those."""
        task = self._task
        if task.game:
            return {}
        is_new_dense_network = self._brought is None and not task.is_image
        settings: dict[str, Any] = {"normalise": is_new_dense_network}
        if trainer.scores_episodes and not task.has_vector_form:  # a vector form is fast enough for the usual sizes
            episodes = _episodes(self._survey)
            settings["population"] = min(POPULATION, trainer.Settings.population)
            settings["episodes"] = episodes * (SWARM_FACTOR if algo == "pso" and self._survey.is_random else 1)
            settings["validation_episodes"] = VALIDATION_FACTOR * episodes
        if algo == "ga" and is_new_dense_network and not given.get("recurrent"):
            needs_exact_actions = not task.discrete and _expected_steps(self._survey) < SHORT_EPISODE
            settings |= {} if needs_exact_actions else LARGE_WEIGHTS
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


def _expected_steps(facts: Survey) -> float:
    """Learning often makes episodes longer, up to the step limit. The geometric mean is a guess at how long."""
    return sqrt(facts.episode_steps * (facts.step_limit or facts.episode_steps))


def _episodes(facts: Survey) -> int:
    """A network gets about the same number of steps in any environment, so short episodes are played more often."""
    if not facts.is_random:
        return 1
    episodes = round(STEPS_PER_NETWORK / (_expected_steps(facts) + RESET_STEPS))
    return min(max(episodes, MIN_EPISODES), MAX_EPISODES)
