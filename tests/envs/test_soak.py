"""A hundred million steps of each game, in a process that checks every index."""

import os
import subprocess
import sys

import numpy as np
import pytest

from support import make_vec

GAMES, STEPS = 4096, 10**8
SOAKS = {
    "jump-runner": [
        (f"jump-runner-{level}", {"observation": seen})
        for level, seen in enumerate(["classic", "grid", "features", "features"], 1)
    ],
    "tic-tac-toe": [
        ("tic-tac-toe", {"observation": seen, "opponent": opponent, "illegal_move": "random"})
        for seen, opponent in [("flat", None), ("grid", "medium"), ("actions", "perfect")]
    ],
    "dots-and-boxes": [
        ("dots-and-boxes", {"observation": "flat", "opponent": "hard", "illegal_move": "random"}),
        ("dots-and-boxes", {"observation": "chains", "opponent": "medium", "rows": 1, "cols": 3}),
        ("dots-and-boxes", {"observation": "actions", "opponent": "perfect", "rows": 2, "cols": 3}),
    ],
}


def resident_bytes():
    with open("/proc/self/statm") as status:  # noqa: PTH123
        return int(status.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def check_invariants(envs, observations, rewards, ended, info):
    space, states = envs.single_observation_space, envs.stepper.records()
    assert space.low.min() <= observations.min() <= observations.max() <= space.high.max()
    assert (ended == states["over"]).all()
    if "action_mask" not in info:
        assert ((info["progress"] >= 0) & (info["progress"] <= 1) & (rewards >= 0)).all()
        assert (states["section"] <= states["length"]).all()
        return
    assert (info["action_mask"].any(1) == ~ended).all()
    assert (np.isin(rewards, (-1, 0, 1)) & (ended | (rewards == 0))).all()
    if "owners" in states.dtype.names:
        assert (states["owners"].sum(1) == states["lead"]).all()
        assert ((states["owners"] != 0) == (states["sides"] == 4)).all()
        assert ((states["edges"] == 0).sum(1) == states["safe"]).all()
        assert ((states["sides"] == 3).sum(1) == states["ready"]).all()
    else:
        assert not (states["crosses"] & states["noughts"]).any()


def soak(variants):
    rng = np.random.default_rng(0)
    for name, options in variants:
        envs, rounds, episodes = make_vec(name, GAMES, **options), -(-STEPS // GAMES // len(variants)), 0
        envs.reset(seed=0)
        actions = rng.integers(envs.single_action_space.n, size=(101, GAMES))
        for number in range(rounds):
            observations, rewards, ended, _, info = envs.step(actions[number % len(actions)])
            episodes += ended.sum()
            if number % 8 == 0:
                check_invariants(envs, observations, rewards, ended, info)
            if number == 200:
                settled = resident_bytes()
        assert episodes > GAMES
        assert resident_bytes() - settled < 2**24, name


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("game", SOAKS)
def test_a_soak_breaks_no_invariant_and_leaks_nothing(game):
    variables = {"NUMBA_BOUNDSCHECK": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run([sys.executable, __file__, game], env=os.environ | variables, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


if __name__ == "__main__":
    soak(SOAKS[sys.argv[1]])
