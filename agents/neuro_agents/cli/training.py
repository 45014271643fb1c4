"""The commands that train."""

import json
import os
import re
import shlex
import signal
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from neuro_agents.algorithms import ALGORITHMS
from neuro_agents.cli import options

if TYPE_CHECKING:
    from neuro_agents.runs.api import Run

RUNS = Path("runs")
Out = Annotated[Path | None, typer.Option(help="The run's folder. By default a new one under runs/.")]
Resume = Annotated[
    bool, typer.Option("--resume", help="Continue the run in --out, or else the latest of this ENV and algorithm.")
]
RunSeed = Annotated[int | None, typer.Option(help="The same seed gives the same run. By default 0.")]


def train(
    env: options.Env,
    algo: Annotated[str | None, typer.Option(help=f"{', '.join(ALGORITHMS)}, or MODULE:NAME. By default ga.")] = None,
    out: Out = None,
    resume: Resume = False,
    generations: options.Generations = None,
    time_limit: options.TimeLimit = None,
    population: Annotated[int | None, typer.Option(help="Networks in a generation.")] = None,
    hidden: Annotated[str | None, typer.Option(help="Sizes of the hidden layers, such as 32,16.")] = None,
    start: Annotated[str | None, typer.Option(metavar="MODEL", help="Go on from this model's weights.")] = None,
    settings: options.Settings = None,
    seed: RunSeed = None,
    device: options.Device = "auto",
    workers: options.Workers = None,
    ray_address: options.RayAddress = None,
    env_args: options.EnvArgs = None,
    tensorboard: options.TensorBoard = False,
    as_json: options.AsJson = False,
) -> None:
    """Train an agent, save it with a plot and a GIF, and test it on unseen episodes."""
    import neuro_agents

    env_kwargs = options.env_options(env, env_args)
    chosen = options.pairs(settings) | options.given(
        generations=generations,
        time_limit=time_limit,
        population=population,
        hidden=hidden and options.value_of(hidden),
    )
    common = {"seed": seed, "device": device, "resume": resume, "env_kwargs": env_kwargs, "start": start}
    common |= {"workers": workers, "ray_address": ray_address, "tensorboard": tensorboard}
    run_in_folder(
        out or default_folder(env, env_kwargs, algo or "ga", resume),
        lambda **more: neuro_agents.train(env, algo, **options.merged(common | more, chosen)),
        as_json,
    )


def finetune(
    model: options.Model,
    out: Out = None,
    resume: Resume = False,
    generations: options.Generations = None,
    time_limit: options.TimeLimit = None,
    population: Annotated[int | None, typer.Option(help="Particles.")] = None,
    layers: Annotated[str | None, typer.Option(help="Tune only these, such as 0,2.bias.")] = None,
    settings: options.Settings = None,
    seed: RunSeed = None,
    device: options.Device = "auto",
    workers: options.Workers = None,
    ray_address: options.RayAddress = None,
    env: options.OtherEnv = None,
    env_args: options.EnvArgs = None,
    tensorboard: options.TensorBoard = False,
    as_json: options.AsJson = False,
) -> None:
    """Improve a model's return by particle swarm. The model itself stays as it is."""
    named = [f"layers={json.dumps(layers.split(','))}"] if layers else []
    train(
        env or options.load_model(model, env, env_args).env_id,
        "pso",
        out,
        resume,
        generations,
        time_limit,
        population,
        start=model,
        settings=[*(settings or ()), *named],
        seed=seed,
        device=device,
        workers=workers,
        ray_address=ray_address,
        env_args=env_args,
        tensorboard=tensorboard,
        as_json=as_json,
    )


def default_folder(
    env: str, env_kwargs: Mapping[str, Any], purpose: str, resume: bool, marker: str = "run.json"
) -> Path:
    """A new folder under runs/, or to resume, the latest of that name that holds the file `marker`."""
    from neuro_agents.runs.folder import latest_folder, new_folder
    from neuro_agents.task import canonical
    from neuro_envs import SHORT_NAMES

    env_id, _ = canonical(env, env_kwargs)
    stem = RUNS / re.sub(r"[^\w.-]", "-", f"{SHORT_NAMES.get(env_id, env_id)}-{purpose}")
    return latest_folder(stem, marker) if resume else new_folder(stem)


@contextmanager
def resumable(folder: Path, marker: str) -> Iterator[None]:
    """Let a request to terminate stop a run as Ctrl-C does, and say how to go on if the file `marker` is there."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        if (folder / marker).exists():
            quoted = f'"{folder}"' if os.name == "nt" else shlex.quote(str(folder))
            typer.echo(f"Stopped. To continue, repeat the command with --out {quoted} --resume", err=True)
        raise
    finally:
        signal.signal(signal.SIGTERM, before)


def run_in_folder(folder: Path, begin: Callable[..., "Run"], as_json: bool) -> None:
    """Call `begin(out=..., on_progress=...)` under a progress bar, then film the champion and report."""
    from neuro_agents.cli.progress import progress_bar
    from neuro_agents.models.video import can_draw, write_gif
    from neuro_agents.runs.folder import GIF_FILE, JOB_FILE

    with redirect_stdout(sys.stderr):  # a foreign environment may print
        with resumable(folder, JOB_FILE), progress_bar(folder.name) as show:
            run = begin(out=folder, on_progress=show)
        if can_draw(run.agent):
            write_gif(run.agent, folder / GIF_FILE, run.job.seed)
    files = sorted(path.name for path in folder.iterdir() if not path.name.startswith("."))
    lines = [
        run.ending,
        *(f"{what.capitalize()}: {rate:.2%}" for what, rate in run.agent.about["findings"].items()),
        str(run.test),
        f"Saved in {folder}: {', '.join(files)}",
    ]
    options.report(as_json, run.summary() | {"folder": str(folder)}, "\n".join(lines))
