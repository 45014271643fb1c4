"""The commands that compare algorithms, and players."""

import sys
from contextlib import redirect_stdout
from typing import Annotated

import typer

from neuro_agents.cli import options
from neuro_agents.cli.training import Out, Resume, default_folder, resumable


def compare(
    env: options.Env,
    algos: Annotated[str, typer.Option(help="Separated by commas. Random search is always added.")] = "ga,ppo,dqn",
    seeds: Annotated[int, typer.Option(help="Runs of each algorithm.")] = 5,
    time_limit: Annotated[float | None, typer.Option(help="Each run's budget in seconds. By default 30.")] = None,
    step_limit: Annotated[int | None, typer.Option(help="Each run's budget in environment steps.")] = None,
    goal: Annotated[float | None, typer.Option(help="The success rate that counts as solved, such as 0.99.")] = None,
    out: Out = None,
    resume: Resume = False,
    settings: options.Settings = None,
    seed: Annotated[int, typer.Option(help="The first run's.")] = 0,
    device: options.Device = "auto",
    workers: options.Workers = None,
    ray_address: options.RayAddress = None,
    env_args: options.EnvArgs = None,
    tensorboard: options.TensorBoard = False,
    as_json: options.AsJson = False,
) -> None:
    """Train several algorithms and seeds on equal budgets, and write a table and learning curves."""
    from neuro_agents.cli.progress import progress_bar
    from neuro_agents.runs import comparison as contest
    from neuro_agents.runs.comparison_table import caption

    env_kwargs = options.env_options(env, env_args)
    folder = out or default_folder(env, env_kwargs, "compare", resume, contest.PLAN_FILE)
    chosen = options.pairs(settings) | options.given(time_limit=time_limit, step_limit=step_limit, goal_success=goal)
    names = [name.strip() for name in algos.split(",")]
    common = {"out": folder, "seeds": seeds, "seed": seed, "device": device, "resume": resume}
    common |= {"workers": workers, "ray_address": ray_address, "tensorboard": tensorboard}
    with redirect_stdout(sys.stderr), resumable(folder, contest.PLAN_FILE), progress_bar(folder.name) as show:
        common |= {"env_kwargs": env_kwargs, "on_progress": lambda name, record: show(record, name)}
        result = contest.compare(env, names, **options.merged(common, chosen))
    text = f"{result}\n{caption(seeds)}. Saved in {folder}, with the curves."
    options.report(as_json, result.summary() | {"folder": str(folder)}, text)


def tournament(
    env: options.Env,
    players: Annotated[list[str], typer.Argument(help="Opponents' names and models. The first is rated 0.")],
    games: Annotated[int, typer.Option(help="For each pair, with seats alternating.")] = 100,
    opening: Annotated[int, typer.Option(help="Random moves to begin with. Two models get at least 2.")] = 0,
    seed: options.Seed = 0,
    env_args: options.EnvArgs = None,
    as_json: options.AsJson = False,
) -> None:
    """Let every player meet every other, and give Elo ratings."""
    import neuro_agents

    result = neuro_agents.tournament(
        env, players, games=games, opening=opening, seed=seed, env_kwargs=options.pairs(env_args)
    )
    options.report(as_json, result.summary(), f"{result}\nEach row's wins, draws and losses against each column.")
