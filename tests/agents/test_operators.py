import numpy as np
import pytest
import torch
from evotorch import Problem
from evotorch.algorithms import CMAES, PGPE
from evotorch.operators import CrossOver
from scipy.stats import rankdata

from neuro_agents.algorithms.evolution.base import genes_and_scores
from neuro_agents.algorithms.evolution.classic import pick_parents
from neuro_agents.algorithms.evolution.ga import GeneticTrainer
from neuro_agents.algorithms.evolution.operators import (
    coin_tosses,
    cross_at_one_point,
    cross_uniformly,
    mutate,
    tournament_winners,
)
from neuro_agents.algorithms.evolution.pgpe import Adam, PgpeTrainer, centred_ranks
from neuro_agents.algorithms.evolution.strategies import LeanCmaes
from neuro_agents.algorithms.planning import plan_job


@pytest.fixture
def generator():
    return torch.Generator().manual_seed(0)


@pytest.mark.parametrize("rate", [0, 0.01, 0.5, 1])
def test_mutation_hits_every_gene_at_its_rate_and_scale(rate, generator):
    change = mutate(torch.ones(40_000, 10), rate, 0.5, generator) - 1
    np.testing.assert_allclose((change != 0).float().mean(0), rate, atol=4 * (rate * (1 - rate) / 40_000) ** 0.5 + 1e-4)
    assert change.square().mean() == pytest.approx(rate * 0.25, rel=0.08)


def test_coins_are_fair_and_independent(generator):
    tosses = coin_tosses(torch.empty(20_000, 11), generator).float()
    np.testing.assert_allclose(tosses.mean(0), 0.5, atol=0.02)
    np.testing.assert_allclose(tosses.T.corrcoef(), np.eye(11), atol=0.04)


@pytest.mark.parametrize("count", [2, 699, 700])
def test_uniform_children_have_opposite_genes_of_their_two_parents(count, generator):
    genes = torch.randn(50, 200, generator=generator)
    half = -(-count // 2)
    pairs = torch.randint(25, (2, half), generator=generator) + torch.tensor([[0], [25]])
    children = torch.empty(count, 200)
    cross_uniformly(genes, pairs, children, generator)
    mothers, fathers = genes[pairs]
    from_mother = children[:half] == mothers
    expected = torch.cat([mothers.where(from_mother, fathers), fathers.where(from_mother, mothers)])
    assert torch.equal(children, expected[:count])
    assert from_mother.float().mean() == pytest.approx(0.5, abs=1.5 / (200 * half) ** 0.5)


def test_tournaments_are_evotorchs():
    problem = Problem("max", lambda x: x.sum().round(), solution_length=3, initial_bounds=(-1, 1), seed=0)
    batch = problem.generate_batch(30)
    problem.evaluate(batch)
    problem.manual_seed(1)
    winners = tournament_winners(problem, batch, 4, 20)
    problem.manual_seed(1)
    parents = CrossOver(problem, tournament_size=4, num_children=20)._do_tournament(batch)
    assert torch.equal(genes_and_scores(batch)[0][winners], torch.cat(parents))


@pytest.mark.parametrize("power", [1, 3])
def test_ranks_are_scipys(power, generator):
    scores = torch.randint(6, (40,), generator=generator).float()
    expected = ((rankdata(scores) - 1) / 39) ** power
    np.testing.assert_allclose(centred_ranks(scores, power), expected - expected.mean(), atol=1e-6)


def test_adam_is_torchs(generator):
    weights = torch.zeros(5)
    theirs = torch.optim.Adam([weights], 1, (0.5, 0.999), maximize=True)
    ours = Adam(weights, 0.5)
    for gradient in torch.randn(6, 5, generator=generator):
        expected = weights + ours.direction(gradient)
        weights.grad = gradient
        theirs.step()
        torch.testing.assert_close(weights, expected)


def test_the_pgpe_update_is_evotorchs():
    settings = {"population": 20, "hidden": [], "noise_learning_rate": 0.9}
    ours = PgpeTrainer(plan_job("jump-runner-3", "pgpe", device="cpu", settings=settings))
    problem = Problem("max", lambda x: x.cumsum(0).square().sum(), solution_length=20, initial_bounds=(-1, 1), seed=0)
    rates = {"center_learning_rate": 0.1, "stdev_learning_rate": 0.9}
    theirs = PGPE(problem, popsize=20, center_init=ours.centre, stdev_init=0.5, optimizer="adam", **rates)
    theirs.step()
    for _ in range(4):
        genes, scores = genes_and_scores(theirs.population)
        ours.learn(genes[::2] - ours.centre, torch.cat([scores[::2], scores[1::2]]))
        theirs.step()
    np.testing.assert_allclose(ours.centre, theirs.status["center"], atol=1e-4)
    np.testing.assert_allclose(ours.noise, theirs.status["stdev"], atol=1e-4)


def test_a_one_point_child_is_a_mothers_head_on_a_fathers_tail(generator):
    children = cross_at_one_point(torch.ones(200, 3), torch.zeros(200, 3), generator)
    assert children.unique(dim=0).tolist() == [[0, 0, 0], [1, 0, 0], [1, 1, 0], [1, 1, 1]]


def test_the_originals_roulette_subtracts_inherited_fitnesses():
    # Fitnesses: 0.2 + 0.95 * 0.1475 = 0.340125, then 0.1 + 0.95 * 0.05 = 0.1475, then 0.05.
    draws = torch.tensor([0, 0.34, 0.341, 0.487, 0.488, 0.99])
    assert pick_parents(torch.tensor([0.2, 0.1, 0.05]), draws).tolist() == [0, 0, 1, 1, 2, 2]


def test_elites_go_on_unchanged_and_everyone_is_scored_once_on_new_courses():
    settings = {"population": 21, "elite": 0.2, "episodes": 3, "hidden": 16}
    trainer = GeneticTrainer(plan_job("jump-runner-4", device="cpu", settings=settings))
    trainer.step()
    genes, scores = genes_and_scores(trainer.search.population)
    trainer.step()
    after, new_scores = genes_and_scores(trainer.search.population)
    ranking = scores.argsort(descending=True, stable=True)[:4]
    assert (len(after), trainer.problem.rounds) == (21, 2)
    assert torch.equal(after[:4], genes[ranking])
    assert not torch.equal(new_scores[:4], scores[ranking])


@pytest.mark.filterwarnings("ignore:To copy construct")
def test_the_lean_covariance_update_is_evotorchs():
    def covariance(algorithm):
        problem = Problem(
            "min", lambda x: x.cumsum(0).square().sum(), solution_length=6, initial_bounds=(-1, 1), seed=0
        )
        search = algorithm(problem, stdev_init=1, popsize=20)
        search.run(5)
        return search.C

    assert torch.allclose(covariance(LeanCmaes), covariance(CMAES), atol=1e-4)
