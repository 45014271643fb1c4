"""Showing an agent at play: in a window, as text, or as a GIF."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import gymnasium as gym
from PIL import Image

from neuro_agents.agent import Agent
from neuro_agents.files import PathLike, replacing
from neuro_agents.seeds import derive
from neuro_envs import UsageError

GIF_RATE = 30  # frames a second at most; viewers slow faster GIFs down
GIF_FRAMES = 600
LAST_FRAME_MS = 1500


def positions(agent: Agent, env: gym.Env[Any, Any], seed: int, episode: int = 0) -> Iterator[tuple[Any, Any]]:
    """Play one of `evaluate`'s episodes, yielding observation and info at each position, the last included."""
    observation, info = env.reset(seed=derive(seed, "test") + episode)
    ended = False
    while not ended:
        yield observation, info
        observation, _, terminated, truncated, info = env.step(agent.act(observation, info.get("action_mask")))
        ended = terminated or truncated
    yield observation, info


def can_draw(agent: Agent) -> bool:
    return "rgb_array" in agent.task.render_modes


def write_gif(agent: Agent, path: PathLike, seed: int = 0, *, overwrite: bool = True) -> None:
    """One episode in real time, or its first `GIF_FRAMES` frames."""
    if not can_draw(agent):
        raise UsageError(f"{agent.task.name} draws no pictures")
    with agent.task.make(render_mode="rgb_array") as env, replacing(path, overwrite=overwrite) as temporary:
        rate = env.metadata.get("render_fps", GIF_RATE) / agent.env_kwargs.get("frame_skip", 1)
        every = max(1, round(rate / GIF_RATE))

        def pictures() -> Iterator[Any]:
            for step, _ in enumerate(positions(agent, env, seed)):
                if step % every == 0:
                    yield env.render()
            yield env.render()

        frames = [Image.fromarray(picture) for picture in islice(pictures(), GIF_FRAMES)]
        # One palette for all frames is quick, does not flicker, and lets the file store only what changes.
        samples = [frames[0], frames[len(frames) // 2], frames[-1]]
        sheet = Image.new("RGB", (frames[0].width, frames[0].height * len(samples)))
        for i, sample in enumerate(samples):
            sheet.paste(sample, (0, i * sample.height))
        palette = sheet.quantize(128, Image.Quantize.MAXCOVERAGE)
        first, *rest = [frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames]
        durations = [1000 * every / rate] * len(rest) + [LAST_FRAME_MS]
        first.save(temporary, "GIF", save_all=True, append_images=rest, duration=durations, loop=0, optimize=False)
