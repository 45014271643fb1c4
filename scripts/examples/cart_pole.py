"""CartPole on the kit: a game whose state is floats. The physics are those of Gymnasium's CartPole-v1.

A compiled game ends by itself, so the 500th step terminates an episode, where Gymnasium's truncates it.
"""

import math

import numpy as np

from neuro_envs import kit
from neuro_envs.kit import Array, State, rule, uniform

LEFT, RIGHT = range(2)
GRAVITY = 9.8
POLE_MASS = 0.1
TOTAL_MASS = 1.1
HALF_LENGTH = 0.5  # of the pole
FORCE = 10.0
TICK = 0.02  # seconds
MAX_X = 2.4
MAX_ANGLE = math.radians(12)
MAX_STEPS = 500
START_RANGE = 0.05
SCALE = 100  # pixels for each metre
NAMES = ("x", "speed", "angle", "spin")
STATE = kit.state_type(*((name, np.float64) for name in NAMES))


@rule
def start(s: State, table: Array, reset_data: Array) -> None:
    s.x = uniform(s, -START_RANGE, START_RANGE)
    s.speed = uniform(s, -START_RANGE, START_RANGE)
    s.angle = uniform(s, -START_RANGE, START_RANGE)
    s.spin = uniform(s, -START_RANGE, START_RANGE)


@rule
def sin_and_cos(angle: float) -> tuple[float, float]:
    """By Taylor series, as exact as a float32 up to `MAX_ANGLE`. `math.sin` works too, but is much slower."""
    square = angle * angle
    sin = angle * (1 + square * (-1 / 6 + square * (1 / 120)))
    cos = 1 + square * (-1 / 2 + square * (1 / 24))
    return sin, cos


@rule
def step(s: State, action: int, table: Array, reset_data: Array) -> None:
    force = FORCE if action == RIGHT else -FORCE
    sin, cos = sin_and_cos(s.angle)
    pole_share = POLE_MASS / TOTAL_MASS
    push = force / TOTAL_MASS + pole_share * HALF_LENGTH * sin * (s.spin * s.spin)
    inverse_inertia = 1 / (HALF_LENGTH * (4 / 3 - pole_share * cos * cos))
    spin_change = (GRAVITY * sin - cos * push) * inverse_inertia
    speed_change = push - pole_share * HALF_LENGTH * cos * spin_change

    # Euler's method.
    s.x += TICK * s.speed
    s.speed += TICK * speed_change
    s.angle += TICK * s.spin
    s.spin += TICK * spin_change

    fell = abs(s.x) > MAX_X or abs(s.angle) > MAX_ANGLE
    s.reward = 1
    s.success = s.steps == MAX_STEPS and not fell
    s.over = s.success or fell


@rule
def observe(s: State, out: Array) -> None:
    out[0] = s.x
    out[1] = s.speed
    out[2] = s.angle
    out[3] = s.spin


OBSERVATION = kit.Observation(observe, shape=(4,), low=-100, high=100, names=NAMES)
RULES = kit.Rules(STATE, actions=2, start=start, step=step, observation=OBSERVATION)


class CartPoleViewer(kit.Viewer):
    def scene(self, s: State) -> kit.Scene:
        width = 6 * SCALE
        floor = 1.6 * SCALE
        x = width / 2 + SCALE * s.x
        length = 2 * HALF_LENGTH * SCALE
        scene = kit.Scene(width, 2 * SCALE, f"Step {s.steps} of {MAX_STEPS}")
        scene.box((x - 25, floor, x + 25, floor + 25), "ink", 4)
        scene.line((x, floor), (x + length * math.sin(s.angle), floor - length * math.cos(s.angle)), 8, "first")
        return scene


def make_game() -> kit.Game:
    return kit.Game(RULES, kit.new_state(STATE), CartPoleViewer, action_names=("left", "right"))


class CartPoleEnv(kit.GameEnv):
    make_game = staticmethod(make_game)
    metadata = kit.GameEnv.metadata | {"render_fps": 50}


class CartPoleVectorEnv(kit.GameVectorEnv):
    single = CartPoleEnv


kit.register("Examples/CartPole-v0", "cart-pole", f"{__name__}:CartPole", reward_threshold=475)
