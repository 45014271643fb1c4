"""`train` and `evolve`: a whole run in one call."""

import logging
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from neuro_agents.agent import Agent
from neuro_agents.algorithms import trainer_class
from neuro_agents.algorithms.fitness import Fitness
from neuro_agents.algorithms.job import Job
from neuro_agents.algorithms.planning import Algo, plan_job
from neuro_agents.common.files import PathLike, write_json
from neuro_agents.common.html_table import html_table
from neuro_agents.evaluation.api import Evaluation, default_episodes, evaluate, is_quick_on_cpu
from neuro_agents.models.conversion import to_agent
from neuro_agents.runs.folder import PLOT_FILE, RESULT_FILE, RunFolder
from neuro_agents.runs.progress import OnProgress, Progress
from neuro_agents.runs.resuming import resumed_job
from neuro_agents.runs.training import Training
from neuro_agents.task import Env
from neuro_envs import UsageError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LOG = logging.getLogger("neuro_agents")
ENDINGS = {
    "goal": "Reached its goal",
    "finished": "Finished",
    "generations": "Reached the generation limit",
    "time_limit": "Reached the time limit",
    "step_limit": "Reached the step limit",
    "on_progress": "Was stopped by on_progress",
}


@dataclass(frozen=True, repr=False)
class Run:
    """A finished run."""

    top: list[Agent]  # the best `keep` in validation
    history: list[Progress]
    stopped_by: str  # a key of `ENDINGS`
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
        # On the device that the `evaluate` command would take, so that it repeats these figures to the last digit.
        is_quick = is_quick_on_cpu(self.agent, default_episodes(self.agent))
        return evaluate(self.agent, seed=self.job.seed, device="cpu" if is_quick else self.job.device)

    @property
    def ending(self) -> str:
        """Why and when it stopped, as a sentence."""
        generations = f"{len(self.history):,} generations"
        return f"{ENDINGS[self.stopped_by]} after {generations} and {self.seconds:.2f} s of training."

    def plot(self, path: PathLike | None = None) -> "Figure":
        """The learning curves, which a notebook shows. With `path` they are also saved."""
        from neuro_agents.runs.plot import plot_run  # matplotlib takes half a second to import

        return plot_run(self.history, self._title, path)

    @property
    def _title(self) -> str:
        return f"{self.job.task.name}, {self.job.algo}"

    def __repr__(self) -> str:
        return f"<Run of {self._title}. {self.ending}>"

    def _repr_html_(self) -> str:
        rows = [("steps in training", f"{self.history[-1].steps:,}"), *self.test.rows()]
        rows += [("folder", str(self.folder))] if self.folder else []
        return html_table(f"{self._title}. {self.ending}", rows)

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
            "obstacle": self.job.policy.obstacle,
            "findings": self.agent.about["findings"],
            "test": asdict(self.test),
        }


def train(
    env: Env,
    algo: Algo | None = None,
    *,
    seed: int | None = None,
    device: Any = "auto",
    env_kwargs: Mapping[str, Any] | None = None,
    policy: Any = None,
    start: Any = None,
    fitness: Fitness | None = None,
    out: PathLike | None = None,
    resume: bool = False,
    on_progress: OnProgress | None = None,
    tensorboard: bool = False,
    workers: int | None = None,
    ray_address: str | None = None,
    **settings: Any,
) -> Run:
    """Train an agent on a short name, a Gymnasium id, or a function that makes an environment.

    `algo` is one of ours, by default "ga", or a function that makes yours for a `Problem`. `seed` is 0 by default.
    `fitness` turns `Episodes` into a number for each, and takes the return's place in training and validation.
    `policy` is any `torch.nn.Module`, which is copied; `start` is an agent or model to go on from. With `out`,
    the run is logged and saved in that folder, which must be empty unless `resume` is set. Further keywords
    are the algorithm's settings, such as `generations`, `time_limit`, `population` and `hidden`.
    `on_progress` gets each generation's record, and stops the run by returning True. `tensorboard` also logs to `out`.
    `workers` and `ray_address` spread the scoring of a population over Ray, with the same result.
    """
    folder = None if out is None else RunFolder(out)
    is_local = workers is None and ray_address is None
    if not (start is None or isinstance(start, Agent)):  # a stored model gets the caller's options as the run does
        start = to_agent(start, env, {} if isinstance(start, str | os.PathLike) else env_kwargs)
    if resume:
        if folder is None:
            raise UsageError("resume needs the run's folder, as `out`")
        job = resumed_job(folder, env, algo, seed, device, env_kwargs or {}, settings, policy, start, fitness)
    else:
        device = device if is_local else workers_device(device)
        path = folder.path if folder else None
        job = plan_job(
            env, algo or "ga", seed or 0, device, env_kwargs, settings, policy, start, fitness=fitness, folder=path
        )
    if is_local:
        return run_to_end(Training(job, folder, resume, tensorboard), on_progress)
    if not trainer_class(job.algo).uses_workers:
        raise UsageError(f"{job.algo} has no population for workers to score")
    if folder and not resume:
        folder.check_unused()
    from neuro_agents.runs.cluster import connected

    with connected(workers, ray_address, job.device) as cluster:
        return run_to_end(Training(replace(job, cluster=cluster), folder, resume, tensorboard), on_progress)


evolve = train


def workers_device(device: Any) -> Any:
    """A worker takes a whole GPU, so workers have one only where the caller asks for that."""
    return "cpu" if str(device) == "auto" else device


def run_to_end(training: Training, on_progress: OnProgress | None = None) -> Run:
    folder = training.folder
    if obstacle := training.job.policy.obstacle:
        LOG.warning("Your module runs by the slower general path, as compiled code cannot run this: %s", obstacle)
    training.finish(on_progress)
    run = Run(
        list(map(training.agent_with, training.leaders)),
        training.history,
        str(training.stop_reason),
        training.job,
        folder.path if folder else None,
    )
    if folder:
        write_json(folder.path / RESULT_FILE, run.summary())
        run.plot(folder.path / PLOT_FILE)
    return run
