"""How soon, and how surely, the default settings learn."""

import statistics
from collections.abc import Iterator
from typing import Any

import numpy as np

import neuro_agents as na
from neuro_agents.evaluation.board_scores import losable_games
from neuro_envs import make_batch
from neuro_envs.dots_and_boxes.observations import DECLINES
from scripts.benchmarks.measure import Row


def solving(env: str, seeds: int, rate: float, seconds: float, device: str, label: str = "", **more: Any) -> Row:
    runs = [na.train(env, seed=seed, device=device, **more) for seed in range(seeds)]
    times = [run.seconds for run in runs]
    worst = min(run.test.success_rate or 0 for run in runs)
    ours = f"median {statistics.median(times):.2f} s, slowest {max(times):.2f} s; worst test {worst:.2%}"
    met = worst >= rate and max(times) <= seconds * 1.01  # a run at its limit finishes its generation
    return Row(f"`{env}`{label}, {seeds} seed(s)", ours, target=f"{100 * rate:g}% in {seconds:g} s", met=met)


def quick(device: str) -> Iterator[Row]:
    for level in (1, 2, 3):
        yield solving(f"jump-runner-{level}", 20, 0.999, 1, device)
    whole_courses: dict[str, Any] = {"population": 16_384, "hidden": 16, "episodes": 8, "rematches": 0, "horizon": None}
    run = na.evolve("jump-runner-4", device=device, generations=8, validate_every=99, **whole_courses)
    milliseconds = 1000 * np.median(np.diff([record.seconds for record in run.history]))
    yield Row("A GA generation of 16,384 9-16-2 networks x 8 courses of level 4", f"{milliseconds:.3g} ms")
    if device == "cpu":
        runs = [na.evolve("CartPole-v1", seed=seed) for seed in range(5)]
        worst = min(run.test.mean_return for run in runs)
        ours = f"slowest {max(run.seconds for run in runs):.2f} s; worst test return {worst:.1f}"
        yield Row("`CartPole-v1`, 5 seeds", ours, target="475", met=worst >= 475)


def wins(agent: na.Agent, opponent: str, games: int = 10_000) -> float:
    return na.evaluate(agent, games, seed=1, env_kwargs={"opponent": opponent}).success_rate or 0


def unbeatable(algo: str, seeds: int, seconds: float, rate: float, device: str) -> Row:
    runs = [na.train("tic-tac-toe", algo, seed=seed, device=device) for seed in range(seeds)]
    safe = sum(not any(losable_games(run.agent, seat) for seat in ("first", "second")) for run in runs)
    slowest = max(run.seconds for run in runs)
    worst = min(wins(run.agent, "random", 100_000) for run in runs)
    ours = f"{safe} unbeatable; slowest {slowest:.1f} s; worst wins {worst:.2%} against `random`"
    target = f"all in {seconds:g} s" + (f"; {rate:.0%}" if rate else "")
    met = safe == seeds and slowest <= seconds and worst >= rate
    return Row(f"`tic-tac-toe --algo {algo}`, {seeds} seeds", ours, target=target, met=met)


def tic_tac_toe(device: str) -> Iterator[Row]:
    yield unbeatable("ga", 10, 30, 0.95, device)
    yield unbeatable("pgpe", 3, 120, 0, device)


def boxes(device: str) -> Iterator[Row]:
    run = na.train("dots-and-boxes", device=device)
    easy, medium, hard = (wins(run.agent, opponent) for opponent in ("easy", "medium", "hard"))
    ours = f"after {run.seconds:.0f} s it wins {easy:.1%} against `easy`, {medium:.1%} `medium`, {hard:.1%} `hard`"
    yield Row("`dots-and-boxes`", ours, target="90%, 60% in 180 s", met=easy >= 0.9 and medium >= 0.6)
    chances, taken = double_deals(run.agent)
    yield Row("Of the double-deals that `hard` would play in its place", f"it plays {taken:,} of {chances:,}")


def double_deals(agent: na.Agent, games: int = 2000) -> tuple[int, int]:
    """In the agent's own games: how often `hard` would decline boxes, and how often the agent does so there."""
    batch = make_batch(agent.env_id, games, **agent.env_kwargs)
    step = batch.reset(0)
    chances = 0
    taken = 0
    while not step.ended.all():
        advised = batch.opponent_moves("hard")
        actions = agent.act(step.observations)
        declines = step.observations[np.arange(games), advised, DECLINES] > 0
        chances += declines.sum()
        taken += (declines & (actions == advised)).sum()
        step = batch.step(actions)
    return chances, taken
