"""A network takes any numbers of the right count. These checks refuse those that mean something else to it."""

from math import prod

from neuro_agents.policies import Policy
from neuro_agents.task import Task
from neuro_envs import UsageError
from neuro_envs.kit import Observation


def check_same_meaning(trained_on: Task, task: Task, policy: Policy) -> None:
    """Raise if `task` is visibly another problem than the one that `policy` was trained on."""
    if trained_on.game and task.game:
        check_same_observation(trained_on.game.rules.observation, task.game.rules.observation, policy)
    elif prod(trained_on.shape) == prod(task.shape):  # the policy itself refuses another size
        before = _kinds(trained_on)
        now = _kinds(task)
        if before != now:
            raise UsageError(f"the model was trained with {before}, and {task.name} has {now}")


def check_same_observation(trained_on: Observation, seen: Observation, policy: Policy) -> None:
    """The same for two observations of compiled games."""
    same_rule = _rule_name(trained_on) == _rule_name(seen)
    rearranged = trained_on.size == seen.size and (trained_on.shape, trained_on.variant) != (seen.shape, seen.variant)
    if not same_rule or (rearranged and not seen.per_action and not policy.takes(seen.shape)):
        raise UsageError(f"the model was trained on the observation {_text(trained_on)}, and would get {_text(seen)}")


def _rule_name(observation: Observation) -> tuple[str, str]:
    return observation.write.__module__, observation.write.__qualname__


def _text(observation: Observation) -> str:
    return " ".join(filter(None, [observation.write.__name__, observation.variant, f"of shape {observation.shape}"]))


def _kinds(task: Task) -> str:
    numbers = "real" if task.input_space.dtype.kind == "f" else "whole"
    space = type(task.observation_space).__name__
    return f"a {space} observation of {task.shape} {numbers} numbers and {type(task.action_space).__name__} actions"
