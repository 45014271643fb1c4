"""The runner as Gymnasium environments."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from neuro_envs.backends.compiler import Array, Compiled
from neuro_envs.core.env import GameEnv
from neuro_envs.core.game import Game, Rules, new_state
from neuro_envs.core.rng import mix
from neuro_envs.core.vector import GameVectorEnv
from neuro_envs.errors import check_choice, check_int
from neuro_envs.jump_runner import rules
from neuro_envs.jump_runner.levels import LEVELS, checked_course, scroll
from neuro_envs.jump_runner.observations import OBSERVATIONS
from neuro_envs.jump_runner.world import AHEAD, FLAT, HERE, STATE
from neuro_envs.rendering.viewer import Viewer

MAX_FRAME_SKIP = 1000


def make_game(level: int = 1, observation: str = "features", frame_skip: int = 1, course: Any = None) -> Game:
    return Game(
        Rules(
            state=STATE,
            actions=2,
            start=rules.start,
            step=rules.step,
            observation=OBSERVATIONS[check_choice("observation", observation, OBSERVATIONS)],
            info=rules.info,
            info_types=(("score", np.int64), ("progress", np.float64)),
            has_choice=rules.has_choice,
            is_routine=rules.is_routine,
            stats=rules.stats,
            stat_names=rules.STATS,
            every_step_stats=("presses", "score"),
        ),
        template=new_state(
            STATE,
            level=check_int("level", level, min(LEVELS), max(LEVELS)),
            frame_skip=check_int("frame_skip", frame_skip, 1, MAX_FRAME_SKIP),
        ),
        viewer=partial(_viewer, observation),
        action_names=("run", "jump"),
        choices={"observation": list(OBSERVATIONS)},
        read_options=_read_options,
        default_reset_data=() if course is None else checked_course(course).tolist(),
    )


def _viewer(observation: str) -> Viewer:
    from neuro_envs.jump_runner.render import RunnerViewer

    return RunnerViewer({"features": AHEAD, "classic": 1}.get(observation, 0))


def _read_options(options: Mapping[str, Any]) -> list[int] | None:
    course = options.get("course")
    return None if course is None else checked_course(course).tolist()


def _redraw_course(states: Array, reset_data: Array, heights: Array) -> None:
    """Rewind a state to the start of its episode, and scroll through the whole course."""
    s = states[0]
    s.rng = mix(s.stream)
    rules.start(s, reset_data, reset_data)  # the runner has no table, so any array will do
    while s.section < s.length - 1:
        scroll(s, reset_data)
        heights[s.section] = s.heights[HERE]


_REDRAW_COURSE = Compiled(_redraw_course)


class JumpRunnerEnv(GameEnv):
    make_game = staticmethod(make_game)
    metadata = GameEnv.metadata | {"render_fps": 60}

    @property
    def course(self) -> list[int]:
        """This episode's heights, as `solve` and `reset(options={"course": ...})` take them."""
        heights = np.full(self.state.length, FLAT)
        _REDRAW_COURSE.call(self._stepper.records().copy(), self._stepper.reset_data, heights)
        return heights.tolist()

    def get_keys_to_action(self) -> dict[tuple[str, ...], int]:
        """For `gymnasium.utils.play`."""
        return {(" ",): rules.JUMP, ("w",): rules.JUMP}


class JumpRunnerVectorEnv(GameVectorEnv):
    single = JumpRunnerEnv
