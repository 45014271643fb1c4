"""`train` and `evolve`: a whole run in one call."""

import json
import os
import shlex
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import neuro_envs
from neuro_agents.agent import Agent
from neuro_agents.checked import parse
from neuro_agents.evaluation import Evaluation, evaluate
from neuro_agents.files import PathLike, write_json
from neuro_agents.policies import Policy
from neuro_agents.storage import load, plain
from neuro_agents.training.folder import CHECKPOINT_FILE, PLOT_FILE, RESULT_FILE, RunFolder
from neuro_agents.training.job import Job, trainer_class
from neuro_agents.training.loop import Training
from neuro_agents.training.progress import Progress
from neuro_agents.training.settings import LIMITS
from neuro_envs import UsageError


@dataclass(frozen=True)
class Run:
    """A finished run."""

    top: list[Agent]  # the best `keep` in validation
    history: list[Progress]
    stopped_by: str  # "goal", "finished" (the algorithm has ended), or the name of a limit
    job: Job
    folder: Path | None

    @property
    def agent(self) -> Agent:
        return self.top[0]

    @property
    def solved(self) -> bool:
        return self.stopped_by == "goal"

    @property
    def seconds(self) -> float:
        return self.history[-1].seconds

    @cached_property
    def test(self) -> Evaluation:
        """The champion on episodes that played no part in training or choosing it."""
        return evaluate(self.agent, seed=self.job.seed, device=self.job.device)

    def summary(self) -> dict[str, Any]:
        last = self.history[-1]
        return {
            "env_id": self.agent.env_id,
            "algo": self.job.algo,
            "seed": self.job.seed,
            "device": self.job.device,
            "solved": self.solved,
            "stopped_by": self.stopped_by,
            "generations": last.generation,
            "seconds": last.seconds,
            "steps": last.steps,
            "findings": self.agent.about["findings"],
            "test": asdict(self.test),
        }


def train(
    env: str,
    algo: str | None = None,
    *,
    seed: int | None = None,
    device: Any = "auto",
    env_kwargs: Mapping[str, Any] | None = None,
    policy: Any = None,
    start: Agent | PathLike | None = None,
    out: PathLike | None = None,
    resume: bool = False,
    on_progress: Callable[[Progress], None] | None = None,
    workers: int | None = None,
    ray_address: str | None = None,
    **settings: Any,
) -> Run:
    """Train an agent on one of our short names or any Gymnasium id. `algo` is "ga" and `seed` 0 by default.

    `policy` is any `torch.nn.Module`, which is copied; `start` is an agent or model to go on from. With `out`,
    the run is logged and saved in that folder, which must be empty unless `resume` is set. Further keywords
    are the algorithm's settings, such as `generations`, `time_limit`, `population` and `hidden`.
    `workers` and `ray_address` spread the scoring of a population over Ray, with the same result.
    """
    folder = None if out is None else RunFolder(out)
    if resume:
        if folder is None:
            raise UsageError("resume needs the run's folder, as `out`")
        job = resumed_job(folder, env, algo, seed, device, env_kwargs or {}, settings, policy, start)
    else:
        job = Job.plan(env, algo or "ga", seed or 0, device, env_kwargs, settings, _policy(policy), _agent(start, env))
        if isinstance(start, str | os.PathLike):
            job = replace(job, command=f"{job.command} --start {shlex.quote(os.fspath(start))}")
    if workers is None and ray_address is None:
        return run_to_end(Training(job, folder, resume), on_progress)
    if not trainer_class(job.algo).shares_out:
        raise UsageError(f"{job.algo} has no population for workers to score")
    if folder and not resume:
        folder.check_unused()
    from neuro_agents.cluster import connected

    with connected(workers, ray_address, job.device) as cluster:
        return run_to_end(Training(replace(job, cluster=cluster), folder, resume), on_progress)


evolve = train


def run_to_end(training: Training, on_progress: Callable[[Progress], None] | None = None) -> Run:
    folder = training.folder
    training.finish(on_progress)
    run = Run(
        list(map(training.agent_with, training.leaders)),
        training.history,
        str(training.stop_reason),
        training.job,
        folder.path if folder else None,
    )
    if folder:
        from neuro_agents.training.plot import plot_run  # matplotlib takes half a second to import

        write_json(folder.path / RESULT_FILE, run.summary())
        plot_run(run.history, f"{run.job.task.name}, {run.job.algo}", folder.path / PLOT_FILE)
    return run


def _policy(module: Any) -> Policy | None:
    if module is None or isinstance(module, Policy):
        return module
    from neuro_agents.policies.modules import ModulePolicy

    return ModulePolicy(module)


def _agent(start: Agent | PathLike | None, env: str) -> Agent | None:
    return load(start, env=env) if isinstance(start, str | os.PathLike) else start


def resumed_job(
    folder: RunFolder,
    env: str,
    algo: str | None,
    seed: int | None,
    device: Any,
    env_kwargs: Mapping[str, Any],
    settings: Mapping[str, Any],
    module: Any = None,
    start: Agent | PathLike | None = None,
) -> Job:
    """The stored job. New limits replace its own; whatever else the caller gives must agree with it."""
    stored = folder.read_job()
    for name in stored.env_callables:
        if not callable(env_kwargs.get(name)):
            raise UsageError(f"the run in {folder.path} has a model or function as its {name}: give it again")
    if stored.has_start and start is None and not (folder.path / CHECKPOINT_FILE).exists():
        raise UsageError(
            f"the run in {folder.path} ended before it had saved the model that it starts from: give that again"
        )
    limits = dict.fromkeys(LIMITS) if any(name in settings for name in LIMITS) else {}
    merged = stored.settings | limits | dict(settings)
    asked = plain(asdict(parse(trainer_class(stored.algo).Settings, merged, f"settings of {stored.algo}")))
    comparisons = [
        ("environment", neuro_envs.resolve(env), stored.env_id),
        ("algo", algo or stored.algo, stored.algo),
        ("seed", stored.seed if seed is None else seed, stored.seed),
        *((name, value, stored.env_kwargs.get(name)) for name, value in plain(dict(env_kwargs)).items()),
        *((name, asked[name], stored.settings.get(name, asked[name])) for name in settings if name not in LIMITS),
    ]
    for name, given, kept in comparisons:
        if given != kept:
            raise UsageError(f"the run in {folder.path} has {name} {kept!r}, and cannot resume with {given!r}")
    if module is None and isinstance(start, Agent) and start.policy.describe()["kind"] == "custom":
        module = start.policy.module(start.weights)
    saved = load(folder.path, module=module) if folder.model.exists() else None
    policy = saved.policy if saved else _policy(module)
    device = stored.device if str(device) == "auto" else device
    options = stored.env_kwargs | dict(env_kwargs)
    job = Job.plan(stored.env_id, stored.algo, stored.seed, device, options, merged, policy, _agent(start, env))
    if job.device.partition(":")[0] != stored.device.partition(":")[0]:
        raise UsageError(
            f"the run in {folder.path} was on {stored.device}, whose random numbers {job.device} cannot continue"
        )
    command = stored.command + "".join(f" --set {name}={json.dumps(asked[name])}" for name in limits)
    return replace(job, command=command, budget=saved.budget if saved else job.budget)
