"""Going on with a stored run. Only its limits may change."""

import shlex
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from neuro_agents.agent import Agent
from neuro_agents.algorithms import trainer_class
from neuro_agents.algorithms.job import Job
from neuro_agents.algorithms.reference import parse_settings
from neuro_agents.algorithms.settings import LIMITS
from neuro_agents.models.storage import is_storable, load, plain, read_header
from neuro_agents.policies import Policy
from neuro_agents.runs.command import assignments
from neuro_agents.runs.folder import CHECKPOINT_FILE, RunFolder, StoredJob
from neuro_agents.runs.planning import fingerprints, plan_job
from neuro_agents.task import canonical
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
    env: str,
    algo: str | None,
    seed: int | None,
    device: Any,
    env_kwargs: Mapping[str, Any],
    settings: Mapping[str, Any],
    policy: Policy | None = None,
    start: Agent | None = None,
) -> Job:
    """The stored job. New limits replace its own; whatever else the caller gives must agree with it."""
    stored = folder.read_job()
    env_id, options = canonical(stored.env_id, stored.env_kwargs)
    asked_id, env_kwargs = canonical(env, env_kwargs)
    if not env_kwargs and asked_id == stored.env_id:
        asked_id = env_id
    if stored.format == 1 and env_kwargs.get("max_episode_steps") == FORMAT_1_STEP_LIMIT:
        options.setdefault("max_episode_steps", FORMAT_1_STEP_LIMIT)
    new_limits = dict.fromkeys(LIMITS) if any(name in settings for name in LIMITS) else {}
    merged = stored.settings | new_limits | dict(settings)
    checked = plain(asdict(parse_settings(trainer_class(stored.algo).Settings, merged, stored.algo)))
    models = _stored_models(folder, stored, start, env_kwargs)
    facts = {"environment": env_id, "algo": stored.algo, "seed": stored.seed}
    asked = {"environment": asked_id, "algo": algo or stored.algo, "seed": stored.seed if seed is None else seed}
    refuse_changes(folder.path, facts, asked)
    refuse_changes(folder.path, options | models, plain(env_kwargs) | fingerprints(start, env_kwargs))
    defaults = plain(asdict(trainer_class(stored.algo).Settings()))  # of settings that have no effect, or are new
    asked_settings = {name: checked[name] for name in settings if name not in LIMITS}
    refuse_changes(folder.path, defaults | stored.settings, asked_settings)

    has_checkpoint = (folder.path / CHECKPOINT_FILE).exists()
    for name in stored.env_callables:
        if name not in env_kwargs:
            env_kwargs[name] = _kept_model(folder, name, f"has a model or function as its {name}: give it again")
    if stored.has_start and start is None and not has_checkpoint:
        start = _kept_model(folder, "start", "ended before it had saved the model that it starts from: give that again")
    if start and not is_storable(start):
        policy = policy or start.policy
    budget = start.budget if start else None
    if has_checkpoint and folder.model.exists():
        saved = _saved_agent(folder, policy)
        policy = saved.policy
        budget = saved.budget
    device = stored.device if str(device) == "auto" else device
    job = plan_job(env_id, stored.algo, stored.seed, device, options | env_kwargs, merged, policy, start, resumed=True)
    if job.device.partition(":")[0] != stored.device.partition(":")[0]:
        raise UsageError(
            f"the run in {folder.path} was on {stored.device}, whose random numbers {job.device} cannot continue"
        )
    limits = assignments("--set", {name: checked[name] for name in new_limits})
    command = stored.command and " ".join([stored.command, *map(shlex.quote, limits)])
    return replace(job, command=command, budget=budget, models=models)


def _stored_models(
    folder: RunFolder, stored: StoredJob, start: Agent | None, env_kwargs: Mapping[str, Any]
) -> dict[str, str]:
    """The fingerprints of the run's start and opponent. Where it has none, those given now stand from here on."""
    roles = [*stored.env_callables, *(["start"] if stored.has_start else [])]
    models = {role: stored.models.get(role, UNKNOWN_MODEL) for role in roles}
    given = fingerprints(start, env_kwargs)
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
        if name != "head"  # one has been renamed since
    )
    return same_network and np.array_equal(checkpoint[0].get("origin", start.weights), start.weights)


def _kept_model(folder: RunFolder, role: str, complaint: str) -> Agent:
    if not folder.given_model(role).exists():
        raise UsageError(f"the run in {folder.path} {complaint}")
    return load(folder.given_model(role))


def _saved_agent(folder: RunFolder, policy: Policy | None) -> Agent:
    """Its policy has the run's preprocessing and, for a caller's module, the run's buffers."""
    if policy and read_header(folder.model).architecture.get("kind") != "custom":
        raise UsageError(f"the run in {folder.path} has a built-in network, not a policy of yours: leave that out")
    return load(folder.model, module=policy.module(policy.origin()) if policy else None)
