"""Showing an agent at play: in a window, as text, or as a GIF."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import gymnasium as gym
import numpy as np
from PIL import Image

from neuro_agents.agent import Agent
from neuro_agents.common.files import PathLike, replacing
from neuro_agents.common.seeds import derive
from neuro_agents.task import FUNCTION_IDS
from neuro_envs.errors import UsageError, check_int
from neuro_envs.kit import State, Viewer
from neuro_envs.rendering.display import Display
from neuro_envs.rendering.drawing import captioned

GIF_RATE = 30  # frames a second at most; viewers slow faster GIFs down
GIF_FRAMES = 600
LAST_FRAME_MS = 1500
PIXEL = 24


def positions(agent: Agent, env: gym.Env[Any, Any], seed: int, episode: int = 0) -> Iterator[tuple[Any, Any]]:
    """Play one of `evaluate`'s episodes, yielding observation and info at each position, the last included."""
    observation, info = env.reset(seed=derive(seed, "test") + episode)
    ended = False
    state = None
    while not ended:
        yield observation, info
        action, state = agent.step(observation, state, info.get("action_mask"))
        observation, _, terminated, truncated, info = env.step(action)
        ended = terminated or truncated
    yield observation, info


class ShowingProbabilities(gym.Wrapper[Any, Any, Any, Any]):
    """Renders a board with the agent's probabilities for its moves."""

    def __init__(self, agent: Agent, mode: str) -> None:
        super().__init__(agent.task.make())
        game = agent.task.game
        if not (game and game.two_players):
            raise UsageError(f"{agent.task.name} has no board to show probabilities on")
        if agent.policy.state_size:
            raise UsageError("a recurrent agent's probabilities cannot be shown: watch it without them")
        self._agent = agent
        self._viewer = game.viewer()
        self._display = Display(lambda: self, mode, self.metadata["render_fps"])  # type: ignore[arg-type, return-value]

    def _chances(self) -> np.ndarray:
        env: Any = self.unwrapped
        return self._agent.probabilities(env.observe_with(), env.action_masks())

    def picture(self, s: State) -> np.ndarray:
        scene = self._viewer.scene(s)
        scene.show_probabilities(self._chances())
        return captioned(scene)

    def text(self, s: State) -> str:
        chances = self._chances()
        likely = [f"{move}: {chances[move]:.0%}" for move in np.argsort(-chances)[:8] if chances[move] >= 0.005]
        return f"{self._viewer.text(s)}{'  '.join(likely)}\n"

    def prediction(self) -> np.ndarray:
        """The game's own picture of the probabilities, enlarged, or else the board with them."""
        s = self.get_wrapper_attr("state")
        small = self._viewer.prediction(s, self._chances())
        return self.picture(s) if small is None else small.repeat(PIXEL, 0).repeat(PIXEL, 1)

    def render(self) -> Any:
        shown = self._display.render([self.get_wrapper_attr("state")])
        return shown and shown[0]

    def close(self) -> None:
        self._display.close()
        super().close()


def shown(agent: Agent, mode: str, probabilities: bool = False) -> gym.Env[Any, Any]:
    return ShowingProbabilities(agent, mode) if probabilities else agent.task.make(render_mode=mode)


def write_prediction(agent: Agent, path: PathLike, seed: int = 0, move: int | None = None, *, overwrite: bool) -> None:
    """The probabilities before one of the agent's moves, counting from 0. By default, the middle one."""
    with ShowingProbabilities(agent, "rgb_array") as env, replacing(path, overwrite=overwrite) as temporary:
        pictures = [env.prediction() for _, info in positions(agent, env, seed) if info["action_mask"].any()]
        move = len(pictures) // 2 if move is None else check_int("move", move, 0, len(pictures) - 1)
        Image.fromarray(pictures[move]).save(temporary, "PNG")


def can_draw(agent: Agent) -> bool:
    game = agent.task.game
    has_no_viewer = game is not None and game.viewer is Viewer  # the base class, which draws nothing
    return "rgb_array" in agent.task.render_modes and not has_no_viewer


def write_gif(
    agent: Agent, path: PathLike, seed: int = 0, *, overwrite: bool = True, probabilities: bool = False
) -> None:
    """One episode in real time, or its first `GIF_FRAMES` frames."""
    if not can_draw(agent):
        advice = ": let your function take render_mode, and pass it on" if agent.env_id.startswith(FUNCTION_IDS) else ""
        raise UsageError(f"{agent.task.name} draws no pictures{advice}")
    with shown(agent, "rgb_array", probabilities) as env, replacing(path, overwrite=overwrite) as temporary:
        rate = agent.task.pace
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
        # A GIF counts in hundredths of a second. Rounding the running total keeps the errors from adding up.
        starts_ms = 10 * np.rint(100 * every / rate * np.arange(len(frames))).astype(int)
        durations = [*np.diff(starts_ms).tolist(), LAST_FRAME_MS]
        first.save(temporary, "GIF", save_all=True, append_images=rest, duration=durations, loop=0, optimize=False)
