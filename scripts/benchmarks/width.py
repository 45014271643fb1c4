"""Benchmark: every feature through every interface, from small to large, at sizes that nothing was tuned for."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch

import neuro_agents as na
import neuro_envs
from neuro_agents.algorithms import ALGORITHMS, trainer_class
from neuro_agents.algorithms.planning import plan_job
from neuro_agents.evaluation.evaluator import Evaluator
from neuro_agents.policies import default_policy
from neuro_agents.policies.modules import ModulePolicy
from neuro_agents.task import Task
from neuro_envs.adapters import pettingzoo, sb3
from neuro_envs.tables import read_table
from scripts.benchmarks.footprint import command_seconds
from scripts.benchmarks.measure import Row, bytes_of, duration, per_second, seconds_of

Call = Callable[[], Any]
BOARDS = ((2, 3), (5, 4), (12, 12))
HIDDEN = ((4,), (24,), (100,), (512,), (40, 40), (128, 128, 128), (512, 512))
MAX_GROWTH = 12  # in time and in memory, for ten times the size
MEMORY_FLOOR = 2**22  # bytes. A smaller measurement is only the allocator's noise.
GAMES = ("jump-runner-4", "tic-tac-toe", "dots-and-boxes")
HARD_GAMES = 3000


def series(
    what: str, make: Callable[[Any], Call], sizes: Sequence[Any], count: Callable[[Any], int] | None = None
) -> Row:
    """The time of one call at each size, or with `count` the rate."""
    times = {size: seconds_of(make(size)) for size in sizes}
    shown = {size: per_second(count(size) / time) if count else duration(time) for size, time in times.items()}
    return Row(what, "; ".join(f"{_label(size)}: {figure}" for size, figure in shown.items()))


def _label(size: Any) -> str:
    if isinstance(size, tuple):
        return "x".join(map(str, size))
    return f"{size:,}" if isinstance(size, int) else size


def growth(what: str, make: Callable[[int], Call], size: int) -> Row:
    """How a call's time and memory grow from `size` to ten times that."""
    large_size = 10 * size
    small_time = seconds_of(make(size), least=0.3)
    large_time = seconds_of(make(large_size), least=0.3)
    small_bytes = bytes_of(lambda: make(size)())
    large_bytes = bytes_of(lambda: make(large_size)())
    time_ratio = large_time / small_time
    memory_ratio = max(large_bytes, MEMORY_FLOOR) / max(small_bytes, MEMORY_FLOOR)
    return Row(
        f"{what}, {size:,} to {large_size:,}",
        ours=f"{duration(small_time)} to {duration(large_time)}; {small_bytes / 1e6:.0f} to {large_bytes / 1e6:.0f} MB",
        result=f"{time_ratio:.1f}x time, {memory_ratio:.1f}x memory",
        target=f"{MAX_GROWTH}x",
        met=max(time_ratio, memory_ratio) <= MAX_GROWTH,
    )


def stepping(make: Callable[..., Any], name: str, count: int, **options: Any) -> Call:
    forgiving = {} if "runner" in name else {"illegal_move": "random"}
    envs = make(neuro_envs.resolve(name), count, **forgiving, **options)
    zeros = np.zeros(count, int)
    envs.reset()
    return lambda: envs.step(zeros)


def board_options(size: tuple[int, int]) -> dict[str, Any]:
    rows, cols = size
    return {"rows": rows, "cols": cols}


def single_game(size: tuple[int, int]) -> Call:
    env = gym.make(neuro_envs.resolve("dots-and-boxes"), opponent=None, **board_options(size))

    def play() -> None:
        env.reset()
        for edge in range(edges(size)):
            env.step(edge)

    return play


def pettingzoo_game(size: tuple[int, int]) -> Call:
    env: Any = pettingzoo.env("dots-and-boxes", **board_options(size))

    def play() -> None:
        env.reset()
        for edge in range(edges(size)):
            env.last()
            env.step(edge)

    return play


def edges(size: tuple[int, int]) -> int:
    rows, cols = size
    return 2 * rows * cols + rows + cols


def playing(hidden: tuple[int, ...], count: int = 60, as_module: bool = False, device: str = "cpu") -> Call:
    """Random networks, each on 20 courses. The call returns its steps."""
    task = Task("jump-runner-2")
    policy = default_policy(task, hidden, "tanh")
    networks = np.random.default_rng(0).standard_normal((count, policy.size), np.float32) * policy.spread()
    evaluator = Evaluator(task, ModulePolicy(policy.module(networks[0])) if as_module else policy, device)
    return lambda: int(evaluator.play(networks, 20, 0).steps.sum())


def evaluating(model: str, episodes: int) -> Call:
    return partial(na.evaluate, na.load(model), episodes)


def acting(model: str, count: int) -> Call:
    agent = na.load(model)
    observations, _ = gym.make_vec(agent.env_id, count, **agent.env_kwargs).reset(seed=0)
    return partial(agent.act, observations[0] if count == 1 else observations)


def rendering(name: str, **options: Any) -> Call:
    env = gym.make(neuro_envs.resolve(name), render_mode="rgb_array", **options)
    env.reset(seed=0)
    return env.render


def generation(algo: str, env: str = "jump-runner-4", device: str = "cpu", **settings: Any) -> Any:
    """A trainer, whose `step` runs one generation."""
    return trainer_class(algo)(plan_job(env, algo, device=device, settings=settings))


def operators_share(algo: str, population: int, device: str) -> str:
    """The time of a generation, and the share of it that is not spent playing the games."""
    trainer = generation(algo, device=device, population=population)
    whole = seconds_of(trainer.step)
    weights = trainer.problem.weights(trainer.population()[0])
    games = seconds_of(lambda: trainer.problem.score(weights)) * (2 if algo == "pso" else 1)  # it rescores its bests
    return f"{population:,}: {duration(whole)} ({max(0, 1 - games / whole):.0%})"


def tuning(particles: int, rows: int) -> Call:
    network = torch.nn.Sequential(torch.nn.Linear(20, 64), torch.nn.Tanh(), torch.nn.Linear(64, 3))
    data = (torch.randn(rows, 20), torch.randint(3, (rows,)))
    return lambda: na.fine_tune(network, data, [part[:9] for part in data], population=particles, generations=1)


def reading(rows: int, folder: str) -> Call:
    path = Path(folder, f"{rows}.csv")
    np.savetxt(path, np.random.default_rng(0).integers(10, size=(rows, 4)), "%d", ",")
    return lambda: read_table(path, 4)


def solving_course(sections: int) -> Call:
    """A flat start, and then a step up or down after every three sections."""
    start = [40] * 8
    steps = [40 + 20 * (section // 3 % 2) for section in range(sections - len(start))]
    return partial(neuro_envs.jump_runner.solve, start + steps)


def interfaces(device: str) -> Iterator[Row]:
    vector = partial(gym.make_vec, device=device) if device != "cpu" else gym.make_vec
    for name in GAMES:
        yield series(f"Vector `{name}`, by environments", partial(stepping, vector, name), (1, 37, 3000, 2**20), int)
        yield series(f"SB3 `{name}`", partial(stepping, sb3.make_vec_env, name), (1, 37, 3000, 50_000), int)
    hard = partial(stepping, vector, "dots-and-boxes", HARD_GAMES, opponent="hard")
    what = f"{HARD_GAMES:,} games against `hard`, by board"
    yield series(what, lambda size: hard(**board_options(size)), BOARDS, count=lambda _: HARD_GAMES)
    yield series("Single `dots-and-boxes`, by board", single_game, BOARDS, edges)
    yield series("PettingZoo `dots-and-boxes`", pettingzoo_game, BOARDS, edges)
    for what, as_module in (
        ("Fused rollout, by hidden layers", False),
        ("The same as modules of a caller's own class", True),
    ):
        make = partial(playing, as_module=as_module, device=device)
        yield series(what, make, HIDDEN, lambda hidden, make=make: make(hidden)())  # type: ignore[misc]
    for model in ("jump-runner-4", "tic-tac-toe", "dots-and-boxes-imitation", "dots-and-boxes@0"):
        yield series(f"`act` of `{model}`, by batch", partial(acting, model), (1, 37, 3000))
    yield series("`render`", rendering, ("jump-runner-4", "tic-tac-toe"))
    yield series(
        "`render` of `dots-and-boxes`", lambda size: rendering("dots-and-boxes", **board_options(size)), BOARDS
    )
    yield series("The runner's `solve`, by sections", solving_course, (30, 300, 3000))
    yield series("Tic-tac-toe's `solve`", lambda _: neuro_envs.tic_tac_toe.solve, ["empty"])
    yield series(
        "Dots-and-boxes' `solve`, empty",
        lambda size: partial(neuro_envs.dots_and_boxes.solve, [], *size),
        [(2, 3), (1, 8), (2, 5)],
    )


def trainers(device: str) -> Iterator[Row]:
    for algo in ("ga", "pgpe", "snes", "cmaes", "pso", "random"):
        sizes = (10, 700, 100_000 if algo == "ga" else 10_000)
        shares = "; ".join(operators_share(algo, population, device) for population in sizes)
        yield Row(f"A generation of `{algo}` on level 4, by population (and its share outside the games)", shares)
    special_envs = {
        "classic": "jump-runner-3",
        "q-learning": "tic-tac-toe",
        "imitation": "tic-tac-toe",
        "self-play": "tic-tac-toe",
    }
    for algo in [name for name in ALGORITHMS if name in (*special_envs, "ppo", "fused-ppo", "dqn")]:
        env = special_envs.get(algo, "jump-runner-4")
        yield Row(f"A generation of `{algo}` on `{env}`", duration(seconds_of(generation(algo, env, device).step)))
    lines = [
        "list",
        "evaluate jump-runner-4",
        "watch tic-tac-toe --text",
        "finetune jump-runner-3",
        "export tic-tac-toe",
        "tournament tic-tac-toe easy perfect",
        "compare jump-runner-1 --algos ga --seeds 1",
    ]
    for line in lines:
        yield Row(f"`neuro-envs {line}`", duration(min(command_seconds(line) for _ in range(2))))


def tenfold(device: str) -> Iterator[Row]:
    for name in GAMES:
        yield growth(f"A vector step of `{name}`", partial(stepping, gym.make_vec, name), 100_000)
    yield growth("An SB3 step of the runner", partial(stepping, sb3.make_vec_env, "jump-runner-4"), 10_000)
    yield growth("Networks in the fused rollout", partial(playing, (24,)), 1000)
    yield growth("Networks as torch modules", partial(playing, (24,), as_module=True), 100)
    for algo in ("ga", "pgpe"):
        yield growth(f"The population of `{algo}`", lambda n, algo=algo: generation(algo, population=n).step, 10_000)  # type: ignore[misc]
    for model in ("jump-runner-4", "tic-tac-toe"):
        yield growth(f"Episodes of `evaluate {model}`", partial(evaluating, model), 5000)
    yield growth("The batch of `act`", partial(acting, "dots-and-boxes@0"), 1000)
    yield growth("Particles of `fine_tune`, on 5,000 rows", lambda n: tuning(n, 5000), 100)
    yield growth("Rows of `fine_tune`, for 100 particles", partial(tuning, 100), 10_000)
    with tempfile.TemporaryDirectory() as folder:
        yield growth("Rows of a CSV file", partial(reading, folder=folder), 30_000)
