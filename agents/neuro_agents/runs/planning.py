"""From a caller's arguments to a checked `Job`, with the presets filled in."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from neuro_agents.agent import Agent
from neuro_agents.algorithms import trainer_class
from neuro_agents.algorithms.job import Job, Override
from neuro_agents.algorithms.reference import parse_settings
from neuro_agents.algorithms.settings import ARCHITECTURE, LIMITS
from neuro_agents.common.seeds import MAX_SEED
from neuro_agents.evaluation.evaluator import choose_device
from neuro_agents.models.storage import plain
from neuro_agents.policies import Policy
from neuro_agents.policies.compatibility import check_same_meaning
from neuro_agents.runs.command import command_line
from neuro_agents.runs.presets import defaults
from neuro_agents.task import Task, canonical, option_defaults
from neuro_envs.errors import UsageError, check_int


def plan_job(
    env: str,
    algo: str = "ga",
    seed: int = 0,
    device: Any = "auto",
    env_kwargs: Mapping[str, Any] | None = None,
    settings: Mapping[str, Any] | None = None,
    policy: Policy | None = None,
    start: Agent | None = None,
    *,
    folder: Path | None = None,
    resumed: bool = False,
) -> Job:
    """Fill in the defaults for this environment and algorithm, and check everything.

    The arguments of a `resumed` job are its stored ones: it inherits nothing, and nobody has asked for its settings.
    """
    seed = check_int("seed", seed, 0, MAX_SEED)
    trainer = trainer_class(algo)
    given = dict(settings or {})
    env_id, env_kwargs = canonical(env, env_kwargs or {})
    if start and not resumed:
        if policy:
            raise UsageError("give either a policy or a model to start from: the start brings its own network")
        env_id, env_kwargs = _with_inherited_options(env_id, env_kwargs, algo, start)
    options, preset = defaults(env_id, algo, env_kwargs)
    task = Task(env_id, options)
    if start and not resumed:
        check_same_meaning(start.task, task, start.policy)
    device = choose_device("cpu" if str(device) == "auto" and trainer.prefers_cpu else device, task)
    if any(name in given for name in LIMITS):  # a caller's limit is not cut short by a default one
        preset |= dict.fromkeys(LIMITS)
    checked = parse_settings(trainer.Settings, preset | given, algo)

    brought = policy or (start.policy if start else None)
    chosen = trainer.choose_policy(task, checked, brought).for_task(task)
    chosen.check_trainable(task)
    job = Job(task, algo, seed, device, checked, chosen, start=start, budget=start.budget if start else None)

    overrides = _architecture_overrides(job, brought is not None) | trainer.overrides(job)
    if resumed:  # it keeps its stored layer sizes, as PPO's critic may have been built from them
        overrides = {name: overrides[name] for name in overrides if name not in ARCHITECTURE & given.keys()}
    else:
        _refuse_overridden(checked, given, overrides)
    job = _overridden(job, preset | given, overrides)
    command = None if policy else command_line(env, job, env_kwargs, given, folder)
    return replace(job, command=command, models=fingerprints(start, task.env_kwargs))


def fingerprints(start: Agent | None, env_kwargs: Mapping[str, Any]) -> dict[str, str]:
    """What tells a job's start, and the options that JSON cannot hold, from others. Functions cannot be told apart."""
    return {
        name: f"model {value.fingerprint()}" if isinstance(value, Agent) else "a function"
        for name, value in {"start": start, **env_kwargs}.items()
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
        if name not in own:
            overrides[name] = Override(f"{network} is not built from it")
        elif is_brought:
            overrides[name] = Override(f"{network} has {name}={plain(own)[name]}", own[name])
    return overrides


def _refuse_overridden(settings: Any, given: Mapping[str, Any], overrides: Mapping[str, Override]) -> None:
    for name in (name for name in overrides if name in given):
        value = getattr(settings, name)
        is_off = not value and value == getattr(type(settings), name)
        if value != overrides[name].value and not is_off:
            raise UsageError(f"{name}={given[name]!r} would be ignored, as {overrides[name].reason}: leave it out")


def _overridden(job: Job, values: dict[str, Any], overrides: Mapping[str, Override]) -> Job:
    unused = frozenset(name for name, override in overrides.items() if override.value is None)
    values = values | {name: override.value for name, override in overrides.items()}
    values = {name: value for name, value in values.items() if name not in unused}
    return replace(job, settings=parse_settings(type(job.settings), values, job.algo), unused=unused)
