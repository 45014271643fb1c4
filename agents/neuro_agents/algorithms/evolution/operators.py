"""Genetic operators. They work on the population's own device, and draw from the problem's generator."""

from math import sqrt

import torch
from evotorch import Problem, SolutionBatch
from evotorch.operators import CrossOver


def as_batch(problem: Problem, *genes: torch.Tensor) -> SolutionBatch:
    batch = SolutionBatch(problem, sum(map(len, genes)), empty=True)
    torch.cat(genes, out=batch.access_values())
    return batch


class UniformCrossOver(CrossOver):
    """Each gene comes from either parent, by the toss of a coin."""

    def _do_cross_over(self, parents_a: torch.Tensor, parents_b: torch.Tensor) -> SolutionBatch:
        # A masked XOR swap on the genes' bits, written straight into the batch. `torch.where` is several times slower.
        batch = SolutionBatch(self.problem, 2 * len(parents_a), empty=True)
        first_children, second_children = batch.access_values().view(torch.int32).chunk(2)
        parents_a = parents_a.view(torch.int32)
        parents_b = parents_b.view(torch.int32)
        torch.bitwise_xor(parents_a, parents_b, out=second_children)
        second_children &= first_children.copy_(coin_tosses(parents_a, self.problem.generator)).neg_()
        torch.bitwise_xor(parents_b, second_children, out=first_children)
        second_children ^= parents_a
        return batch


def coin_tosses(like: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    """Random booleans, eight from each random number, as drawing numbers is the slowest part of a crossover."""
    words = torch.empty(-(-like.numel() // 8), dtype=torch.int64, device=like.device).random_(generator=generator)
    return (words.view(torch.uint8)[: like.numel()] & 1).view(torch.bool).view(like.shape)


def cross_at_one_point(parents_a: torch.Tensor, parents_b: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    """One child for each pair of rows."""
    count, length = parents_a.shape
    cuts = torch.randint(length + 1, (count, 1), generator=generator, device=parents_a.device)
    return parents_a.where(torch.arange(length, device=parents_a.device) < cuts, parents_b)


def mutate(genes: torch.Tensor, rate: float, scale: float, generator: torch.Generator) -> torch.Tensor:
    """Add N(0, scale) to each gene with probability `rate`, in place.

    EvoTorch's `GaussianMutation` draws a number for every gene. Drawing the gaps between mutations instead
    has the same distribution, at a fraction of the cost.
    """
    if rate == 0:
        return genes
    if rate == 1:
        return genes.add_(torch.empty_like(genes).normal_(0, scale, generator=generator))
    size = genes.numel()
    enough = int(size * rate + 8 * sqrt(size * rate) + 8)
    gaps = torch.empty(enough, device=genes.device).geometric_(rate, generator=generator)
    positions = gaps.clamp_(1, size + 1).long().cumsum(0).clamp_(max=size + 1) - 1
    noise = gaps.normal_(0, scale, generator=generator).mul_(positions < size)
    return genes.view(-1).index_add_(0, positions.clamp_(max=size - 1), noise).view(genes.shape)
