import numpy as np
import pytest
import torch
from evotorch import Problem
from evotorch.algorithms import CMAES

from neuro_agents.algorithms.evolution.base import genes_and_scores
from neuro_agents.algorithms.evolution.classic import pick_parents
from neuro_agents.algorithms.evolution.ga import GeneticTrainer
from neuro_agents.algorithms.evolution.operators import coin_tosses, cross_at_one_point, mutate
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
