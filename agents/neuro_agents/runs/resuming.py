"""Going on with a stored run. Only its limits may change."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from neuro_agents.agent import Agent
from neuro_agents.algorithms import trainer_class
from neuro_agents.algorithms.command import assignments
from neuro_agents.algorithms.fitness import Fitness
from neuro_agents.algorithms.job import Job
from neuro_agents.algorithms.opponents import resolve_opponents
from neuro_agents.algorithms.planning import Algo, algo_name, as_policy, fingerprints, plan_job
from neuro_agents.algorithms.reference import parse_settings
from neuro_agents.algorithms.settings import ARCHITECTURE, LIMITS
from neuro_agents.models.storage import load, plain, read_header
from neuro_agents.policies import Policy
from neuro_agents.runs.folder import CHECKPOINT_FILE, RunFolder, StoredJob
from neuro_agents.task import Env, Task, canonical, lasting_id
from neuro_envs import UsageError

UNKNOWN_MODEL = "a model"  # format 1 stored no fingerprints
FORMAT_1_STEP_LIMIT = 10_000  # where it cut off the episodes of environments that have no limit


def refuse_changes(folder: Path, stored: Mapping[str, Any], asked: Mapping[str, Any]) -> None:
    """Raise, naming everything that is `asked` for and differs from what is `stored`."""
    changes = []
    for name, value in asked.items():
        kept = stored.get(name)
        if isinstance(kept, dict) and isinstance(value, dict):  # show only what differs
            differing = [key for key in kept | value if kept.get(key) != value.get(key)]
            changes += [f"{key} {kept.get(key)!r}, not {value.get(key)!r}" for key in differing]
        elif kept != value:
            changes.append(f"{name} {kept!r}, not {value!r}")
    if changes:
        raise UsageError(f"the run in {folder} has {'; '.join(changes)}: resume it with its own arguments")


def resumed_job(
    folder: RunFolder,
    env: Env,
    algo: Algo | None,
    seed: int | None,
    device: Any,
    env_kwargs: Mapping[str, Any],
    settings: Mapping[str, Any],
    policy: Any = None,
    start: Agent | None = None,
    fitness: Fitness | None = None,
) -> Job:
    """The stored job. New limits replace its own; whatever else the caller gives must agree with it."""
    stored = folder.read_job()
    env_id, options, env_kwargs = _same_environment(folder, stored, env, env_kwargs)
    asked = {"algo": algo_name(algo or stored.algo), "seed": stored.seed if seed is None else seed}
    refuse_changes(folder.path, {"algo": stored.algo, "seed": stored.seed}, asked)
    if ":" in stored.algo and not algo:  # a file never decides what is imported
        raise UsageError(f"the run in {folder.path} has your own algorithm, {stored.algo}: give it again")

    settings = dict(settings)
    objects: dict[str, Any] = {"start": start, "fitness": fitness}
    objects |= {name: value for name, value in env_kwargs.items() if callable(value)}
    if "opponents" in settings:
        settings["opponents"], opponents = resolve_opponents(settings["opponents"], Task(env_id, options))
        objects |= opponents
    objects = {role: value for role, value in objects.items() if value is not None}
    models = _stored_models(folder, stored, objects)
    refuse_changes(folder.path, options | models, plain(env_kwargs) | fingerprints(objects))
    merged, limits = _same_settings(folder, stored, settings)

    has_checkpoint = (folder.path / CHECKPOINT_FILE).exists()
    for role in models.keys() - objects.keys() - ({"start"} if has_checkpoint else set()):
        objects[role] = _kept_model(folder, role)
    start = objects.pop("start", None)
    fitness = objects.pop("fitness", None)
    if "opponents" in merged:
        merged["opponents"] = [objects.pop(label, label) for label in merged["opponents"]]
    policy = as_policy(policy)
    if start and policy is None and start.policy.describe()["kind"] == "custom" and start.source is None:
        policy = start.policy
    budget = start.budget if start else None
    if has_checkpoint and folder.model.exists():
        saved = _saved_agent(folder, stored, env_id, policy)
        policy = saved.policy
        budget = saved.budget
    device = stored.device if str(device) == "auto" else device
    arguments = (env_id, algo or stored.algo, stored.seed, device, options | objects, merged, policy, start)
    job = plan_job(*arguments, fitness=fitness, resumed=True)
    if job.device.partition(":")[0] != stored.device.partition(":")[0]:
        raise UsageError(
            f"the run in {folder.path} was on {stored.device}, whose random numbers {job.device} cannot continue"
        )
    command = stored.command and " ".join([stored.command, *map(shlex.quote, assignments("--set", limits))])
    return replace(job, command=command, budget=budget, models=models)


def _same_environment(
    folder: RunFolder, stored: StoredJob, env: Env, env_kwargs: Mapping[str, Any]
) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """The run's id, its stored options, and those that are asked for now."""
    asked_id, asked_options = canonical(env, env_kwargs)
    env_id = stored.env_id
    options = dict(stored.env_kwargs)
    if env_id in gym.registry:
        env_id, options = canonical(env_id, options)
    if not asked_options and asked_id == stored.env_id:  # format 1 kept the id of one level with another as an option
        asked_id = env_id
    refuse_changes(folder.path, {"environment": lasting_id(env_id)}, {"environment": lasting_id(asked_id)})
    if stored.format == 1 and asked_options.get("max_episode_steps") == FORMAT_1_STEP_LIMIT:
        options.setdefault("max_episode_steps", FORMAT_1_STEP_LIMIT)
    return asked_id, options, asked_options


def _same_settings(
    folder: RunFolder, stored: StoredJob, settings: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The run's settings with any new limits, and those limits."""
    settings_class = trainer_class(stored.algo).Settings
    new_limits = dict.fromkeys(LIMITS) if any(name in settings for name in LIMITS) else {}
    defaults = plain(asdict(settings_class()))  # of settings that have no effect, or are new
    # Today's presets must not fill in a setting that the run is older than.
    unset = {name: value for name, value in defaults.items() if name not in ARCHITECTURE}
    merged = unset | stored.settings | new_limits | settings
    checked = plain(asdict(parse_settings(settings_class, merged, stored.algo)))
    asked = {name: checked[name] for name in settings if name not in LIMITS}
    refuse_changes(folder.path, defaults | stored.settings, asked)
    return merged, {name: checked[name] for name in new_limits}


def _stored_models(folder: RunFolder, stored: StoredJob, objects: Mapping[str, Any]) -> dict[str, str]:
    """The fingerprints of what the run was given. Where it has none, those given now stand from here on."""
    roles = [*stored.env_callables, *(["start"] if stored.has_start else [])]
    models = dict.fromkeys(roles, UNKNOWN_MODEL) | stored.models
    given = fingerprints(objects)
    start = objects.get("start")
    if start and models.get("start") == UNKNOWN_MODEL and not _could_be_start(folder, start):
        del given["start"]
    return {role: given.get(role, known) if known == UNKNOWN_MODEL else known for role, known in models.items()}


def _could_be_start(folder: RunFolder, start: Agent) -> bool:
    """By the run's architecture and, in evolution, the weights that its search is centred on."""
    if not (checkpoint := folder.read_checkpoint()):
        return True
    same_network = all(
        read_header(folder.model).architecture.get(name) == value
        for name, value in plain(start.policy.describe()).items()
        if name in read_header(folder.model).architecture and name != "head"  # one head has been renamed since
    )
    return same_network and np.array_equal(checkpoint[0].get("origin", start.weights), start.weights)


def _kept_model(folder: RunFolder, role: str) -> Agent:
    if not (re.fullmatch(r"[\w-]+", role) and folder.given_model(role).exists()):
        raise UsageError(f"the run in {folder.path} has a model or function as its {role}: give it again")
    return load(folder.given_model(role))


def _saved_agent(folder: RunFolder, stored: StoredJob, env_id: str, policy: Policy | None) -> Agent:
    """Its policy has the run's preprocessing and, for a caller's module, the run's buffers."""
    is_custom = read_header(folder.model).architecture.get("kind") == "custom"
    if policy and not is_custom:
        raise UsageError(f"the run in {folder.path} has a built-in network, not a policy of yours: leave that out")
    if is_custom and not policy and not stored.command and not trainer_class(stored.algo).scores_episodes:
        raise UsageError(f"{stored.algo} trains your module itself, and not its trace: give it again, as policy=...")
    saved: Any = load(folder.model, module=policy.module(policy.origin()) if policy else None, env=env_id)
    return saved
