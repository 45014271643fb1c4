"""The Gumbel search against DeepMind's mctx, on game trees with random logits and values."""

from functools import partial

import numpy as np
import pytest

from neuro_agents.search import tree
from neuro_agents.search.gumbel import Search, mover_signs, worth
from neuro_envs import make_game
from neuro_envs.core.batch import Batch

jax = pytest.importorskip("jax")
mctx = pytest.importorskip("mctx")

TREES = 64


class GameTree:
    """Every position below some roots, as tables by the position's number. The roots come first."""

    def __init__(self, roots):
        batch = roots
        step = roots.observe()
        levels = []
        count = 0
        while True:
            count += len(batch)
            parents, actions = np.nonzero(step.masks)
            # An ended game leads to itself, as mctx searches on below it.
            children = np.arange(count - len(batch), count)[:, None].repeat(step.masks.shape[1], 1)
            children[parents, actions] = count + np.arange(len(parents))
            levels.append((step.observations, step.masks, step.ended, mover_signs(batch), worth(batch.lead), children))
            if not len(parents):
                break
            batch = batch.clone(parents)
            step = batch.step(actions)
        columns = map(np.concatenate, zip(*levels, strict=True))
        self.observations, self.masks, self.ended, self.signs, self.results, self.children = columns


def random_network(inputs, actions):
    """Chaotic, so that no two positions look alike to it."""
    weights = np.random.default_rng(0).normal(size=(inputs, actions + 1))

    def assess(observations):
        outputs = np.sin(100 * observations @ weights).astype(np.float32)
        return 2 * outputs[:, 1:], 0.3 * outputs[:, 0]

    return assess


def search_with_mctx(table, assess, simulations, width):
    logits, values = assess(table.observations)
    logits = np.where(table.masks, logits, -1e9)
    parts = (logits, values, table.ended, table.signs, table.results, table.children)
    logits, values, ended, signs, results, children = map(jax.numpy.asarray, parts)

    def step(params, key, action, position):
        child = children[position, action]
        reward = (ended[child] & ~ended[position]) * signs[position] * results[child]
        discount = ~ended[child] * signs[position] * signs[child] * 1.0  # -1 where the turn changes
        return mctx.RecurrentFnOutput(
            reward=reward, discount=discount, prior_logits=logits[child], value=values[child]
        ), child

    root = mctx.RootFnOutput(prior_logits=logits[:TREES], value=values[:TREES], embedding=jax.numpy.arange(TREES))
    return mctx.gumbel_muzero_policy(
        (),
        jax.random.key(0),
        root,
        step,
        simulations,
        invalid_actions=1 - table.masks[:TREES],
        qtransform=partial(mctx.qtransform_completed_by_mix_value, value_scale=tree.C_SCALE, rescale_values=False),
        max_num_considered_actions=width,
    )


def running_games(game, played):
    """After up to three more than `played` random moves, so that the roots differ in their numbers of legal moves."""
    batch = Batch(game, 8 * TREES)
    batch.reset(0)
    for number in range(played + 3):
        before = batch.clone()
        batch.step(batch.opponent_moves("random"))
        if number >= played:
            waiting = np.arange(len(batch)) % 4 <= number - played
            batch.restore(before.clone(waiting), waiting)
    return batch.clone(np.flatnonzero(~batch.ended)[:TREES])


@pytest.mark.parametrize(
    ("name", "options", "played", "simulations", "width"),
    [
        ("dots-and-boxes", {"rows": 2, "cols": 3}, 11, 23, 5),  # where the turn does not always change
        pytest.param("tic-tac-toe", {}, 2, 50, 16, marks=pytest.mark.slow),
        pytest.param("tic-tac-toe", {}, 2, 3, 8, marks=pytest.mark.slow),
        pytest.param("tic-tac-toe", {}, 5, 24, 8, marks=pytest.mark.slow),
        pytest.param("tic-tac-toe", {}, 2, 200, 4, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_visits_moves_and_policies_agree_with_mctx(name, options, played, simulations, width):
    game = make_game(name, opponent=None, **options)
    roots = running_games(game, played)
    assess = random_network(game.rules.observation.size, game.rules.actions)
    theirs = search_with_mctx(GameTree(roots), assess, simulations, width)

    search = Search(roots, assess, simulations, width, roots.observe().masks, parallel=1)
    ours = search.run(np.asarray(theirs.search_tree.extra_data.root_gumbel))
    np.testing.assert_array_equal(search.visits, theirs.search_tree.summary().visit_counts)
    np.testing.assert_array_equal(ours.moves, theirs.action)
    np.testing.assert_allclose(ours.policies, theirs.action_weights, atol=1e-4)


@pytest.mark.parametrize(("simulations", "width"), [(5, 8), (24, 8), (100, 16), (333, 7)])
def test_rounds_of_several_leaves_keep_the_schedule_of_mctx(simulations, width):
    from mctx._src.seq_halving import get_sequence_of_considered_visits

    game = make_game("dots-and-boxes", rows=2, cols=3, opponent=None)
    roots = running_games(game, 0)
    masks = roots.observe().masks
    assess = random_network(game.rules.observation.size, game.rules.actions)
    search = Search(roots, assess, simulations, width, masks, parallel=width)
    search.run()
    for visits, legal in zip(search.visits, masks.sum(1).tolist(), strict=True):
        pass_sizes = np.bincount(get_sequence_of_considered_visits(min(legal, width), simulations))
        assert [(visits > number).sum() for number in range(visits.max())] == pass_sizes.tolist()
