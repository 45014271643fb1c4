"""What `fused-ppo` learns with its default settings."""

from collections.abc import Iterator

import neuro_agents as na
from neuro_agents.algorithms.planning import plan_job
from neuro_agents.algorithms.rl.fused_ppo.trainer import FusedPpoTrainer
from scripts.benchmarks.learning import solving, unbeatable, wins
from scripts.benchmarks.measure import Row, per_second, rates

BOXES_SECONDS = 60
GPU_SIZES = {"envs": 2**16, "batch_size": 2**18}
GPU_TARGET = 100e6


def rows(device: str) -> Iterator[Row]:
    on_cpu = device == "cpu"
    job = plan_job("jump-runner-4", "fused-ppo", device=device, settings={} if on_cpu else GPU_SIZES)
    trainer = FusedPpoTrainer(job)
    (rate,) = rates(lambda: trainer.step().steps)
    what = f"Steps of level 4 in training, {job.settings.envs:,} environments"
    yield (
        Row(what, per_second(rate)) if on_cpu else Row(what, per_second(rate), target="100 M/s", met=rate >= GPU_TARGET)
    )
    yield unbeatable("fused-ppo", 10, 30, 0, device)
    pixels = {"observation": "pixels"}
    yield solving("jump-runner-3", 2, 0.9, 600, device, " from `pixels`", algo="fused-ppo", env_kwargs=pixels)
    run = na.train("dots-and-boxes", "fused-ppo", device=device, time_limit=BOXES_SECONDS)
    hard = wins(run.agent, "hard")
    what = f"`dots-and-boxes` on 4x5, after {BOXES_SECONDS} s"
    yield Row(what, f"wins {hard:.1%} against `hard`", target="40%", met=hard >= 0.4)
