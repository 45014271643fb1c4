"""A game from outside the package: move a paddle to catch balls, which drift and bounce off the walls."""

import numpy as np

from neuro_envs import kit
from neuro_envs.errors import check_int
from neuro_envs.kit import Array, State, below, rule

WIDTH = HEIGHT = 12
LEFT, STAY, RIGHT = range(3)
CELL = 24  # pixels
SCALE = 16  # of the observation: a power of two, so that both devices get the same bits
MAX_BALLS = 1000
STATE = kit.state_type(*((name, np.int32) for name in ("paddle", "x", "y", "drift", "caught", "balls")))


@rule
def drop(s: State) -> None:
    s.x = below(s, WIDTH)
    s.y = 0
    s.drift = below(s, 3) - 1  # -1, 0 or 1


@rule
def start(s: State, table: Array, reset_data: Array) -> None:
    s.paddle = WIDTH // 2
    s.caught = 0
    drop(s)


@rule
def step(s: State, action: int, table: Array, reset_data: Array) -> None:
    if action == LEFT:
        s.paddle = max(s.paddle - 1, 0)
    elif action == RIGHT:
        s.paddle = min(s.paddle + 1, WIDTH - 1)
    if not 0 <= s.x + s.drift < WIDTH:
        s.drift = -s.drift
    s.x += s.drift
    s.y += 1
    if s.y == HEIGHT:
        if abs(s.x - s.paddle) <= 1:  # the paddle is three cells wide
            s.reward = 1
            s.caught += 1
            s.success = s.caught == s.balls
        s.over = s.success or s.reward == 0
        if not s.over:
            drop(s)


@rule
def observe(s: State, out: Array) -> None:
    out[0] = (s.x - s.paddle) / SCALE
    out[1] = (2 * s.x - WIDTH) / SCALE
    out[2] = (HEIGHT - s.y) / SCALE
    out[3] = s.drift


OBSERVATION = kit.Observation(observe, shape=(4,), low=-1, high=1, names=("gap", "x", "height", "drift"))
RULES = kit.Rules(STATE, actions=3, start=start, step=step, observation=OBSERVATION)


class CatchViewer(kit.Viewer):
    def scene(self, s: State) -> kit.Scene:
        scene = kit.Scene(CELL * (WIDTH + 2), CELL * (HEIGHT + 2), f"Caught {s.caught} of {s.balls}")
        scene.box((CELL * s.paddle, CELL * (HEIGHT + 1), CELL * (s.paddle + 3), CELL * (HEIGHT + 1.5)), "ink", 6)
        scene.disc((CELL * (s.x + 1.5), CELL * (s.y + 0.5)), CELL / 2, "first")
        return scene


def make_game(balls: int = 10) -> kit.Game:
    template = kit.new_state(STATE, balls=check_int("balls", balls, 1, MAX_BALLS))
    return kit.Game(RULES, template, CatchViewer)


class CatchEnv(kit.GameEnv):
    make_game = staticmethod(make_game)
    metadata = kit.GameEnv.metadata | {"render_fps": 15}


class CatchVectorEnv(kit.GameVectorEnv):
    single = CatchEnv


kit.register("Examples/Catch-v0", "catch", f"{__name__}:Catch")
