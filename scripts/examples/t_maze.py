"""A game that needs memory, after Bakker's T-maze (2002): a sign at the start says which way to turn at the end."""

import numpy as np

from neuro_envs import kit
from neuro_envs.errors import check_int
from neuro_envs.kit import Array, State, below, rule

LEFT, RIGHT = range(2)
CELL = 24  # pixels
MAX_LENGTH = 50
STATE = kit.state_type(*((name, np.int32) for name in ("goal", "to_go", "longest")), ("at_start", np.bool_))


@rule
def start(s: State, table: Array, reset_data: Array) -> None:
    s.goal = below(s, 2)
    s.to_go = s.longest - below(s, (s.longest + 1) // 2)  # the corridor's length varies
    s.at_start = True


@rule
def step(s: State, action: int, table: Array, reset_data: Array) -> None:
    """In the corridor, either action is a step forward."""
    s.at_start = False
    if s.to_go == 0:
        s.over = True
        s.success = action == s.goal
        s.reward = s.success
    else:
        s.to_go -= 1


@rule
def observe(s: State, out: Array) -> None:
    out[0] = (2 * s.goal - 1) * s.at_start
    out[1] = s.to_go == 0


OBSERVATION = kit.Observation(observe, shape=(2,), low=-1, high=1, names=("sign", "junction"))
RULES = kit.Rules(STATE, actions=2, start=start, step=step, observation=OBSERVATION)


class TMazeViewer(kit.Viewer):
    def scene(self, s: State) -> kit.Scene:
        sign = f"Turn {'left' if s.goal == LEFT else 'right'}" if s.at_start else ""
        end = CELL * (s.longest + 1)
        scene = kit.Scene(end + 2 * CELL, 5 * CELL, sign)
        scene.box((CELL, 2 * CELL, end, 3 * CELL), "ink", 0)
        scene.box((end, CELL, end + CELL, 4 * CELL), "ink", 0)
        scene.disc((end + CELL * (0.5 - s.to_go), 2.5 * CELL), CELL / 3, "first")
        return scene


def make_game(length: int = 20) -> kit.Game:
    return kit.Game(RULES, kit.new_state(STATE, longest=check_int("length", length, 1, MAX_LENGTH)), TMazeViewer)


class TMazeEnv(kit.GameEnv):
    make_game = staticmethod(make_game)


class TMazeVectorEnv(kit.GameVectorEnv):
    single = TMazeEnv


kit.register("Examples/TMaze-v0", "t-maze", f"{__name__}:TMaze")
