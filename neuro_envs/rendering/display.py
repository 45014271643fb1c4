"""The three render modes, for any game's viewer."""

from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import islice
from math import ceil, sqrt
from typing import Any

import numpy as np

from neuro_envs.backends.compiler import State
from neuro_envs.errors import check_choice
from neuro_envs.rendering.viewer import Viewer

RENDER_MODES = ["human", "rgb_array", "ansi"]
WINDOW_GAMES = 4  # how many games of a vector environment the window shows


class Display:
    """Renders states in one mode, and owns the window of `human` mode."""

    def __init__(self, make_viewer: Callable[[], Viewer], mode: str | None, frames_per_second: float) -> None:
        self._mode = mode if mode is None else check_choice("render_mode", mode, RENDER_MODES)
        self._make_viewer = make_viewer
        self._frames_per_second = frames_per_second
        self._clock: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy starts without the viewer and the window's clock, which cannot be pickled."""
        return type(self), (self._make_viewer, self._mode, self._frames_per_second)

    @cached_property
    def _viewer(self) -> Viewer:
        return self._make_viewer()

    def render(self, states: Iterable[State]) -> tuple[Any, ...] | None:
        """A picture or a text for each state; in `human` mode they go to the window instead."""
        if self._mode == "rgb_array":
            return tuple(map(self._viewer.picture, states))
        if self._mode == "ansi":
            return tuple(map(self._viewer.text, states))
        if self._mode == "human":
            self._show([self._viewer.picture(s) for s in islice(states, WINDOW_GAMES)])
        return None

    def _show(self, pictures: list[np.ndarray]) -> None:
        import pygame

        height, width, _ = pictures[0].shape
        columns = ceil(sqrt(len(pictures)))
        size = (width * columns, height * ceil(len(pictures) / columns))
        pygame.display.init()
        screen = pygame.display.get_surface()
        if screen is None or screen.get_size() != size:
            screen = pygame.display.set_mode(size)
            pygame.display.set_caption("neuro-envs")
        for i, picture in enumerate(pictures):
            surface = pygame.surfarray.make_surface(picture.swapaxes(0, 1))
            screen.blit(surface, (i % columns * width, i // columns * height))
        pygame.event.pump()
        pygame.display.flip()
        self._clock = self._clock or pygame.time.Clock()
        self._clock.tick(self._frames_per_second)

    def close(self) -> None:
        if self._clock is not None:
            import pygame

            pygame.display.quit()
            self._clock = None
