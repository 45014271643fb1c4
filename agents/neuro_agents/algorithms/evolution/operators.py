"""Genetic operators. They work on the population's own device, and draw from the problem's generator."""

from math import sqrt

import torch
from evotorch import Problem, SolutionBatch

CPU_BLOCK_GENES = 2**16  # parents are crossed in blocks that stay in the processor's cache
GPU_BLOCK_GENES = 2**25


def as_batch(problem: Problem, *genes: torch.Tensor) -> SolutionBatch:
    batch = SolutionBatch(problem, sum(map(len, genes)), empty=True)
    torch.cat(genes, out=batch.access_values())
    return batch


def tournament_winners(problem: Problem, batch: SolutionBatch, size: int, count: int) -> torch.Tensor:
    """The index of the best of `size` random solutions, for each of `count` tournaments.

    EvoTorch's tournaments return copies of the winners, which take longer to make than the children do.
    """
    ranks = batch.utility(ranking_method="centered")
    entrants = problem.make_randint((count, size), n=len(batch))
    return entrants.gather(1, ranks[entrants].argmax(1, keepdim=True))[:, 0]


def cross_uniformly(
    genes: torch.Tensor, pairs: torch.Tensor, children: torch.Tensor, generator: torch.Generator
) -> None:
    """Fill `children` with genes from either parent, by the toss of a coin. `pairs` has the indices (2, count).

    Each pair has two children, `count` rows apart, which get opposite genes. The very last may be left out.
    """
    count = pairs.shape[1]
    length = genes.shape[1]
    tosses = coin_tosses(genes[:1].expand(count, -1), generator)
    rows = max(1, (GPU_BLOCK_GENES if genes.is_cuda else CPU_BLOCK_GENES) // length)
    # A masked XOR swap on the genes' bits. `torch.where` is several times slower.
    bits = genes.view(torch.int32)
    first_children = children.view(torch.int32)[:count]
    second_children = children.view(torch.int32)[count:]
    for start in range(0, count, rows):
        block = slice(start, start + rows)
        parents_a = bits.index_select(0, pairs[0, block])
        parents_b = bits.index_select(0, pairs[1, block])
        swaps = tosses[block].int().neg_().bitwise_and_(parents_a ^ parents_b)
        torch.bitwise_xor(parents_b, swaps, out=first_children[block])
        second = second_children[block]
        torch.bitwise_xor(parents_a[: len(second)], swaps[: len(second)], out=second)


def coin_tosses(like: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    """Random booleans, eight from each random number, as drawing numbers is the slowest part of a crossover."""
    words = torch.empty(-(-like.numel() // 8), dtype=torch.int64, device=like.device).random_(generator=generator)
    return (words.view(torch.uint8)[: like.numel()].bitwise_and_(1)).view(torch.bool).view(like.shape)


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
    positions = gaps.clamp_(1, size + 1).long().cumsum_(0).clamp_(max=size + 1).sub_(1)
    noise = gaps.normal_(0, scale, generator=generator).mul_(positions < size)
    return genes.view(-1).index_add_(0, positions.clamp_(max=size - 1), noise).view(genes.shape)
