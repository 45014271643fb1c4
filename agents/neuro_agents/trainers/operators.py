"""Genetic operators. They work on the population's own device, and draw from the problem's generator."""

from math import sqrt

import torch
from evotorch import Problem, SolutionBatch
from evotorch.operators import CrossOver


def as_batch(problem: Problem, genes: torch.Tensor) -> SolutionBatch:
    batch = SolutionBatch(problem, len(genes), empty=True)
    batch.set_values(genes)
    return batch


class UniformCrossOver(CrossOver):
    """Each gene comes from either parent, by the toss of a coin."""

    def _do_cross_over(self, mothers: torch.Tensor, fathers: torch.Tensor) -> SolutionBatch:
        heads = coin_tosses(mothers, self.problem.generator)
        return self._make_children_batch(torch.cat([mothers.where(heads, fathers), fathers.where(heads, mothers)]))


def coin_tosses(like: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    """Eight from each random number, as drawing them is the slowest part of a crossover."""
    words = torch.empty(-(-like.numel() // 8), dtype=torch.int64, device=like.device).random_(generator=generator)
    return (words.view(torch.uint8)[: like.numel()] & 1).view(torch.bool).view(like.shape)


def cross_at_one_point(mothers: torch.Tensor, fathers: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    """One child for each pair of rows."""
    count, length = mothers.shape
    cuts = torch.randint(length + 1, (count, 1), generator=generator, device=mothers.device)
    return mothers.where(torch.arange(length, device=mothers.device) < cuts, fathers)


def mutate(genes: torch.Tensor, rate: float, scale: float, generator: torch.Generator) -> torch.Tensor:
    """Add N(0, scale) to each gene with probability `rate`.

    EvoTorch's `GaussianMutation` draws a number for every gene. Drawing the gaps between mutations instead
    has the same distribution, at a fraction of the cost.
    """
    if rate == 0:
        return genes
    if rate == 1:
        return genes + torch.empty_like(genes).normal_(0, scale, generator=generator)
    size = genes.numel()
    enough = int(size * rate + 8 * sqrt(size * rate) + 8)
    gaps = torch.empty(enough, device=genes.device).geometric_(rate, generator=generator)
    positions = gaps.clamp_(1, size + 1).long().cumsum(0).clamp_(max=size + 1) - 1
    noise = genes.new_zeros(size + 1)  # the last place takes all that fall beyond the end
    noise[positions] = gaps.normal_(0, scale, generator=generator)
    return noise[:size].view(genes.shape).add_(genes)
