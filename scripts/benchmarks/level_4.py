"""The time to a trained agent on level 4, beside Stable-Baselines3's PPO as it comes."""

from collections.abc import Iterator
from math import inf
from statistics import median
from time import perf_counter

from stable_baselines3 import PPO

import neuro_agents as na
from neuro_envs.adapters.sb3 import make_vec_env
from scripts.benchmarks.measure import Row, duration, format_ratio

LEVEL = "jump-runner-4"
SEEDS = range(10)
VALIDATION_EPISODES = 1000
STOCK_STEPS = 1_330_000  # what a tuned PPO needs for 90%
SOONER_TO_90 = {"ga": 4, "pgpe": 15, "snes": 15, "cmaes": 15, "fused-ppo": 10}  # one of the strategies is to reach 15
TO_99 = ("ga", "pgpe", "fused-ppo")


def stock_seconds() -> float:
    envs = make_vec_env(LEVEL, 256)
    envs.reset()  # compiles
    model = PPO("MlpPolicy", envs, n_steps=64, batch_size=2048, n_epochs=4, seed=0, device="cpu")
    began = perf_counter()
    model.learn(STOCK_STEPS)
    return perf_counter() - began


def time_to(goal: float, algo: str, stock: float, target: float, device: str) -> Row:
    """With default settings. A run that takes twice the stock time has failed."""
    terms = {"goal_success": goal, "validation_episodes": VALIDATION_EPISODES, "time_limit": 2 * stock}
    runs = [na.train(LEVEL, algo, seed=seed, device=device, **terms) for seed in SEEDS]  # type: ignore[arg-type]
    times = [run.seconds if run.solved else inf for run in runs]
    failed = times.count(inf)
    middle = median(times)
    test = median(run.test.success_rate or 0 for run in runs)
    slowest = f"{failed} not within {2 * stock:.0f} s" if failed else f"slowest {duration(max(times))}"
    ours = f"median {duration(middle) if middle < inf else 'not reached'}, {slowest}; median test {test:.1%}"
    what = f"`{algo}` to {goal:.0%}, {len(runs)} seeds"
    met = stock / middle >= target and not failed
    return Row(what, ours, f"stock PPO: {duration(stock)}", format_ratio(stock / middle), f"{target}x", met)


def rows(device: str) -> Iterator[Row]:
    stock = stock_seconds()
    for algo, target in SOONER_TO_90.items():
        yield time_to(0.9, algo, stock, target, device)
    for algo in TO_99:
        yield time_to(0.99, algo, stock, 1, device)
    test = na.evaluate(LEVEL, 200_000)
    rate = test.success_rate or 0
    yield Row(f"The shipped model, on {test.episodes:,} courses", f"{rate:.3%}", target="99.95%", met=rate >= 0.9995)
