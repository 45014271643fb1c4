"""From a caller's arguments to a checked `Job`, with the presets filled in."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from neuro_agents.agent import Agent
from neuro_agents.algorithms import trainer_class
from neuro_agents.algorithms.command import command_line
from neuro_agents.algorithms.fitness import Fitness
from neuro_agents.algorithms.foreign_defaults import ForeignDefaults
from neuro_agents.algorithms.job import Job, Override
from neuro_agents.algorithms.opponents import SELF, SelfOpponent, resolve_opponents
from neuro_agents.algorithms.presets import defaults
from neuro_agents.algorithms.reference import parse_settings
from neuro_agents.algorithms.settings import ARCHITECTURE, LIMITS
from neuro_agents.common.seeds import MAX_SEED
from neuro_agents.evaluation.evaluator import choose_device
from neuro_agents.models.storage import plain
from neuro_agents.policies import Policy
from neuro_agents.policies.compatibility import check_same_meaning
from neuro_agents.task import FUNCTION_IDS, Env, Task, canonical, option_defaults
from neuro_envs.errors import UsageError, check_int

Algo = str | Callable[[Any], Any]
"""One of ours by its name, or the caller's own: a function of the problem, or its name as MODULE:NAME."""


def plan_job(
    env: Env,
    algo: Algo = "ga",
    seed: int = 0,
    device: Any = "auto",
    env_kwargs: Mapping[str, Any] | None = None,
    settings: Mapping[str, Any] | None = None,
    policy: Any = None,
    start: Agent | None = None,
    *,
    fitness: Fitness | None = None,
    folder: Path | None = None,
    resumed: bool = False,
) -> Job:
    """Fill in the defaults for this environment and algorithm, and check everything.

    The arguments of a `resumed` job are its stored ones: it inherits nothing, and nobody has asked for its settings.
    """
    seed = check_int("seed", seed, 0, MAX_SEED)
    name = algo_name(algo)
    trainer = trainer_class(name)
    given = dict(settings or {})
    env_id, env_kwargs = canonical(env, env_kwargs or {})
    if start and not resumed:
        if policy is not None:
            raise UsageError("give either a policy or a model to start from: the start brings its own network")
        env_id, env_kwargs = _with_inherited_options(env_id, env_kwargs, name, start)
    options, preset = defaults(env_id, name, env_kwargs)
    task = Task(env_id, options)
    if start and not resumed:
        check_same_meaning(start.task, task, start.policy)
    device = choose_device("cpu" if str(device) == "auto" and trainer.prefers_cpu else device, task)
    if any(limit in given for limit in LIMITS):  # a caller's limit is not cut short by a default one
        preset |= dict.fromkeys(LIMITS)
    opponents: dict[str, Any] = {}
    if "opponents" in given:
        given["opponents"], opponents = resolve_opponents(given["opponents"], task)
    brought = as_policy(policy) or (start.policy if start else None)
    foreign = ForeignDefaults(task, brought, start is not None)
    if not resumed:
        preset |= foreign.settings(name, trainer, given)
    checked = parse_settings(trainer.Settings, preset | given, name)

    chosen = trainer.choose_policy(task, checked, brought).for_task(task)
    chosen.check_trainable(task)
    if checked.normalise and not foreign.overrides():
        chosen = foreign.normalised(chosen)
    _check_episodic(trainer, name, chosen, fitness)
    job = Job(task, name, seed, device, checked, chosen, start=start, budget=start.budget if start else None)
    job = replace(job, opponents=opponents, fitness=fitness, make_searcher=_searcher_factory(algo))

    overrides = _architecture_overrides(job, brought is not None) | foreign.overrides() | trainer.overrides(job)
    if fitness:
        overrides["loss_cost"] = Override("your fitness function says what a loss costs", 1)
    if resumed:  # it keeps its stored layer sizes, as PPO's critic may have been built from them
        overrides = {key: overrides[key] for key in overrides if key not in ARCHITECTURE & given.keys()}
    else:
        _refuse_overridden(checked, given, overrides)
    job = _overridden(job, preset | given, overrides)
    if SELF in job.settings.opponents:
        job = replace(job, self_opponent=SelfOpponent(task, chosen, job.first_weights(), seed))
    is_repeatable = policy is None and isinstance(algo, str) and not env_id.startswith(FUNCTION_IDS)
    command = command_line(str(env), job, env_kwargs, given, folder) if is_repeatable else None
    return replace(job, command=command, models=fingerprints(job.objects()))


def algo_name(algo: Any) -> str:
    if isinstance(algo, str):
        return algo
    if not callable(algo):
        raise UsageError(f"algo must be a name, or a function that makes your algorithm for a problem, not {algo!r}")
    function = getattr(algo, "func", algo)  # inside a `functools.partial`
    return f"{function.__module__}:{getattr(function, '__name__', type(function).__name__)}"


def _searcher_factory(algo: Algo) -> Callable[[Any], Any] | None:
    if callable(algo):
        return algo
    if ":" not in algo:
        return None
    try:
        factory = pkgutil.resolve_name(algo)
    except (ImportError, AttributeError, ValueError) as error:
        raise UsageError(f"cannot import the algorithm {algo}: {error}") from error
    if not callable(factory):
        raise UsageError(f"{algo} must be a function that makes your algorithm for a problem")
    return factory


def as_policy(module: Any) -> Policy | None:
    if module is None or isinstance(module, Policy):
        return module
    from neuro_agents.policies.modules import ModulePolicy

    return ModulePolicy(module)


def _check_episodic(trainer: Any, name: str, policy: Policy, fitness: Fitness | None) -> None:
    if fitness is not None and not callable(fitness):
        raise UsageError("fitness must be a function of the episodes, such as lambda e: e.returns - 0.1 * e.steps")
    if (fitness or policy.state_size) and not trainer.scores_episodes:
        what = "take a fitness function" if fitness else "train a recurrent network"
        raise UsageError(f"{name} cannot {what}: choose an evolutionary algorithm, such as ga")


def fingerprints(objects: Mapping[str, Any]) -> dict[str, str]:
    """What tells the models among these from others. Functions cannot be told apart."""
    return {
        role: f"model {value.fingerprint()}" if isinstance(value, Agent) else "a function"
        for role, value in objects.items()
        if callable(value)
    }


def _with_inherited_options(
    env_id: str, env_kwargs: dict[str, Any], algo: str, start: Agent
) -> tuple[str, dict[str, Any]]:
    env_id, env_kwargs = canonical(env_id, start.env_kwargs | env_kwargs)
    start.check_options_known(env_kwargs)
    preset_options, _ = defaults(env_id, algo, env_kwargs)
    if "observation" in preset_options.keys() - env_kwargs.keys():  # the start saw the game's default, and keeps it
        env_kwargs["observation"] = option_defaults(env_id)["observation"]
    return env_id, env_kwargs


def _architecture_overrides(job: Job, is_brought: bool) -> dict[str, Override]:
    """The network decides which settings for layers apply. One that the caller brings also gives their values."""
    own = job.policy.settings()
    network = "the start's network" if job.start else "the given policy" if is_brought else "this network"
    overrides = {}
    for name in filter(lambda name: hasattr(job.settings, name), sorted(ARCHITECTURE)):
        if name not in own and (is_brought or name != "recurrent" or job.settings.recurrent):
            overrides[name] = Override(f"{network} is not built from it")
        elif is_brought:
            overrides[name] = Override(f"{network} has {name}={plain(own)[name]}", own[name])
    return overrides


def _refuse_overridden(settings: Any, given: Mapping[str, Any], overrides: Mapping[str, Override]) -> None:
    for name in (name for name in overrides if name in given):
        value = getattr(settings, name)
        is_off = not value and value == getattr(type(settings), name) and overrides[name].value is not True
        if value != overrides[name].value and not is_off:
            raise UsageError(f"{name}={given[name]!r} would be ignored, as {overrides[name].reason}: leave it out")


def _overridden(job: Job, values: dict[str, Any], overrides: Mapping[str, Override]) -> Job:
    unused = frozenset(name for name, override in overrides.items() if override.value is None)
    values = values | {name: override.value for name, override in overrides.items()}
    values = {name: value for name, value in values.items() if name not in unused}
    return replace(job, settings=parse_settings(type(job.settings), values, job.algo), unused=unused)
