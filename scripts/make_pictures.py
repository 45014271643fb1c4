"""Draw the pictures in docs/images/."""

from pathlib import Path

import numpy as np
from PIL import Image

import neuro_agents as na
from neuro_agents.replay import positions, write_gif
from neuro_envs.core.scene import PALETTE

IMAGES = Path(__file__).parents[1] / "docs" / "images"


def late_position(model: str, moves_before_end: int) -> Image.Image:
    agent = na.load(model)
    with agent.task.make(render_mode="rgb_array") as env:
        pictures = [np.asarray(env.render()) for _ in positions(agent, env, seed=1)]
    return Image.fromarray(pictures[-1 - moves_before_end])


if __name__ == "__main__":
    runner = na.load("jump-runner-4")
    with runner.task.make() as level:
        level.reset(seed=3)
        course = level.get_wrapper_attr("course")[:40]
    write_gif(runner.on(course=[*course, course[-1]]), IMAGES / "jump-runner.gif")
    left, right = late_position("tic-tac-toe", 0), late_position("dots-and-boxes-ppo", 3)
    both = Image.new("RGB", (left.width + right.width + 30, max(left.height, right.height)), PALETTE["paper"])
    both.paste(left, (0, (both.height - left.height) // 2))
    both.paste(right, (left.width + 30, 0))
    both.save(IMAGES / "boards.png")
