"""What a game supplies in order to be drawn."""

import numpy as np

from neuro_envs.backends.compiler import State
from neuro_envs.rendering.scene import Scene


class Viewer:
    """Draws a state. A game supplies `scene`, and may have better pictures and text of its own."""

    sides = ("First", "Second")  # what a game for two calls its players

    def scene(self, s: State) -> Scene:
        raise NotImplementedError("this game has no picture")

    def text(self, s: State) -> str:
        return self.scene(s).caption + "\n"

    def picture(self, s: State) -> np.ndarray:
        """uint8 (height, width, 3)."""
        from neuro_envs.rendering.drawing import captioned  # Pillow loads only now

        return captioned(self.scene(s))

    def prediction(self, s: State, probabilities: np.ndarray) -> np.ndarray | None:
        """The game's own picture of a network's probabilities, if it has one."""
        return None


def status(s: State, names: tuple[str, str]) -> str:
    """Where a two-player game stands."""
    if s.illegal:
        return f"{names[s.turn]} forfeits"
    if s.over:
        return f"{names[s.lead < 0]} wins" if s.lead else "Draw"
    return f"{names[s.turn]} to move"
