"""Muon (Jordan et al., 2024): momentum, with each matrix's step made orthogonal.

Torch's own takes one matrix at a time, which for dozens of small ones costs as much as the backward pass.
"""

import torch

MOMENTUM = 0.95
ITERATIONS = 5
COEFFICIENTS = (3.4445, -4.7750, 2.0315)  # of an odd polynomial that drives every singular value towards 1
ADAM_STEP_SIZE = 0.2  # the root mean square of a typical step of Adam, so that one learning rate serves both
EPSILON = 1e-7


class Muon:
    """For one parameter that is a stack of square matrices."""

    def __init__(self, matrices: torch.Tensor, weight_decay: float) -> None:
        self._matrices = matrices
        self._weight_decay = weight_decay
        self.momentum = torch.zeros_like(matrices)

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        """It uses the gradient up, so an optimiser that runs afterwards leaves these matrices alone."""
        matrices = self._matrices
        assert matrices.grad is not None
        self.momentum.lerp_(matrices.grad, 1 - MOMENTUM)
        nesterov = matrices.grad.lerp(self.momentum, MOMENTUM)
        matrices.mul_(1 - learning_rate * self._weight_decay)
        matrices.sub_(orthogonalised(nesterov), alpha=learning_rate * ADAM_STEP_SIZE * matrices.shape[-1] ** 0.5)
        matrices.grad = None


def orthogonalised(matrices: torch.Tensor) -> torch.Tensor:
    """The Newton-Schulz iteration, on all the matrices at once."""
    linear, cubic, quintic = COEFFICIENTS
    x = matrices.flatten(0, -3)
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=EPSILON)
    for _ in range(ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x.reshape(matrices.shape)
