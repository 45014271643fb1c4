"""What the tests that run over every environment share."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

import neuro_envs
from neuro_envs.backends.base import to_numpy
from neuro_envs.core.network import Network
from scripts.examples import connect_four

IDS = [env_id for env_id in neuro_envs.SHORT_NAMES if env_id.startswith("NeuroEnvs/")]
IDS.append(neuro_envs.resolve(f"{connect_four.__name__}:connect-four"))  # a game from outside gets the same checks
FLAT = [40] * 8

# Every id with its defaults, then options that take other paths through the code.
VARIANTS = [(env_id, {}) for env_id in IDS] + [
    (neuro_envs.resolve(name), options)
    for name, options in [
        ("jump-runner-3", {"observation": "classic", "frame_skip": 2}),
        ("jump-runner-4", {"observation": "grid", "frame_skip": 3}),
        ("jump-runner-3", {"observation": "pixels", "frame_skip": 3}),
        ("jump-runner-1", {"course": [*FLAT, 30, 30]}),
        ("tic-tac-toe", {"opponent": None}),
        ("tic-tac-toe", {"observation": "grid", "opponent": "medium", "illegal_move": "random"}),
        ("tic-tac-toe", {"observation": "actions", "opponent": "perfect", "seat": "second"}),
        ("connect-four", {"observation": "grid", "opponent": "careful", "illegal_move": "random", "opening": 5}),
        ("dots-and-boxes", {"opponent": None}),
        ("dots-and-boxes", {"observation": "actions", "opponent": "hard"}),
        ("dots-and-boxes", {"observation": "chains", "opponent": "hard"}),
        ("dots-and-boxes", {"observation": "graph", "opponent": "hard"}),
        (
            "dots-and-boxes",
            {"rows": 2, "cols": 3, "observation": "grid", "opponent": "perfect", "illegal_move": "random"},
        ),
    ]
]


def over(variants):
    names = [
        "-".join([neuro_envs.SHORT_NAMES[env_id], *map(str, options.values())])[:50] for env_id, options in variants
    ]
    return pytest.mark.parametrize(("env_id", "options"), variants, ids=names)


def make(name, **options):
    return gym.make(neuro_envs.resolve(name), **options)


def make_vec(name, count, **options):
    return gym.make_vec(neuro_envs.resolve(name), count, **options)


def network_for(game, hidden, **more):
    observation = game.rules.observation
    if observation.per_action:
        return Network((observation.shape[1], *hidden, 1), head="scorer", **more)
    return Network((observation.size, *hidden, game.rules.actions), **more)


def mostly_legal_actions(rng, envs, info, careless=0.02):
    """Random actions, now and then an illegal one."""
    scores = rng.random((envs.num_envs, envs.single_action_space.n))
    if "action_mask" in info:
        scores += to_numpy(info["action_mask"]) * (rng.random((envs.num_envs, 1)) > careless)
    return scores.argmax(1)


def assert_same(ours, theirs, path=""):
    """Equal nests of arrays, where their `final_obs` may be Gymnasium's array of objects."""
    if isinstance(theirs, dict):
        assert set(ours) == set(theirs), path
        for key, value in theirs.items():
            if key == "final_obs" and value.dtype == object:
                ended = theirs["_final_obs"]
                assert_same(ours[key][ended], np.stack(value[ended]), key)
            else:
                assert_same(ours[key], value, f"{path}/{key}")
    elif isinstance(theirs, tuple | list):
        for i, (mine, other) in enumerate(zip(ours, theirs, strict=True)):
            assert_same(mine, other, f"{path}/{i}")
    else:
        np.testing.assert_array_equal(ours, theirs, path, strict=True)


def play_both(native, sync, steps, **reset):
    """Compares only at the end, so that an array which a later step overwrote is caught."""
    rng = np.random.default_rng(0)
    ours = [native.reset(**reset)]
    theirs = [sync.reset(**reset)]
    for _ in range(steps):
        actions = mostly_legal_actions(rng, native, {"action_mask": native.action_masks()})
        ours.append(native.step(actions))
        theirs.append(sync.step(actions))
        ended = theirs[-1][2] | theirs[-1][3]
        if native.autoreset_mode is AutoresetMode.DISABLED and ended.any():
            ours.append(native.reset(options={"reset_mask": ended.copy()}))
            theirs.append(sync.reset(options={"reset_mask": ended.copy()}))
    assert_same(ours, theirs)
    assert any(len(result) == 5 and (result[2] | result[3]).any() for result in ours)
