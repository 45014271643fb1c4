"""What PPO learns with its default settings."""

from collections.abc import Iterator

import neuro_agents as na
from neuro_agents.algorithms.planning import plan_job
from neuro_agents.algorithms.rl.fused_ppo.trainer import FusedPpoTrainer
from scripts.benchmarks.learning import solving, unbeatable, wins
from scripts.benchmarks.measure import Row, per_second, rates

BOXES_SECONDS = {"fused-ppo": 60, "ppo": 30}
GPU_SIZES = {"envs": 2**16, "batch_size": 2**18}
GPU_TARGET = 100e6


def rows(device: str) -> Iterator[Row]:
    on_cpu = device == "cpu"
    job = plan_job("jump-runner-4", "fused-ppo", device=device, settings={} if on_cpu else GPU_SIZES)
    trainer = FusedPpoTrainer(job)
    (rate,) = rates(lambda: trainer.step().steps)
    what = f"Steps of `fused-ppo` on level 4, {job.settings.envs:,} environments"
    yield (
        Row(what, per_second(rate)) if on_cpu else Row(what, per_second(rate), target="100 M/s", met=rate >= GPU_TARGET)
    )
    yield unbeatable("fused-ppo", 10, 30, 0, device)
    pixels = {"observation": "pixels"}
    yield solving(
        "jump-runner-3", 2, 0.9, 600, device, " from `pixels` by `fused-ppo`", algo="fused-ppo", env_kwargs=pixels
    )
    for algo, seconds in BOXES_SECONDS.items():
        hard = wins(na.train("dots-and-boxes", algo, device=device, time_limit=seconds).agent, "hard")
        what = f"`dots-and-boxes --algo {algo}` on 4x5, after {seconds} s"
        yield Row(what, f"wins {hard:.1%} against `hard`", target="40%", met=hard >= 0.4)
