"""Finding the swarm's attractor from its outputs, by a Gauss-Newton step among the particles.

A fitness is one number for each particle, but its outputs are thousands. Near the first particle, a blend of the
particles' weights gives about the same blend of their outputs. So the loss of every blend can be predicted, and the
best one solved for, with no more forward passes and no gradient of the module. Ensemble Kalman inversion does the same.
"""

from collections.abc import Mapping

import torch

from neuro_agents.fine_tuning.objective import CLASS_AXIS, as_logits, target_probabilities
from neuro_agents.policies.threads import one_thread

MIN_BLENDED = 8  # particles; fewer span too few directions to be worth blending
MAX_BLENDED = 256  # the work grows with their square
DAMPING = 0.1  # Levenberg-Marquardt's, which keeps the blend near enough for the prediction to hold
MIN_PROBABILITY = 1e-12  # smaller ones lead to denormal floats, which are slow

Derivatives = tuple[torch.Tensor, torch.Tensor]
"""A measure's slope (particles,) and curvature (particles, particles), from the first particle towards each other.

Both are summed over the examples. The curvature is that of the loss, so it is positive.
"""


def _of_cross_entropy(outputs: torch.Tensor, targets: torch.Tensor) -> Derivatives:
    logits = as_logits(outputs)
    probabilities = logits[:1].softmax(CLASS_AXIS).clamp(min=MIN_PROBABILITY)
    changes = (logits - logits[0]).nan_to_num_(0, 0, 0)  # a class may be ruled out by a logit of -inf
    changes -= (probabilities * changes).sum(CLASS_AXIS, keepdim=True)  # now those of the log-probabilities
    slope = changes.flatten(1) @ target_probabilities(logits, targets).flatten()
    weighted = (changes * probabilities.sqrt()).flatten(1)
    places = logits[0, 0, 0].numel()  # the measure is a mean over any further axes
    return slope / places, weighted @ weighted.T / places


def _of_squared_error(outputs: torch.Tensor, targets: torch.Tensor) -> Derivatives:
    changes = (outputs - outputs[0]).flatten(1)
    errors = targets.flatten().to(outputs.dtype) - outputs[0].flatten()
    factor = 2 / outputs[0, 0].numel()
    return factor * (changes @ errors), factor * (changes @ changes.T)


DERIVATIVES = {"cross-entropy": _of_cross_entropy, "squared-error": _of_squared_error}


class QuadraticModel:
    """The predicted fitness of every blend of `particles`, gathered batch by batch.

    It computes on one thread, as the rounding of a long matrix product depends on their number.
    """

    def __init__(self, measures: Mapping[str, float], particles: torch.Tensor) -> None:
        self._measures = measures
        self._particles = particles[:MAX_BLENDED]
        count = len(self._particles)
        self.slope = particles.new_zeros(count, dtype=torch.float64)
        self.curvature = particles.new_zeros(count, count, dtype=torch.float64)

    def add(self, outputs: torch.Tensor, targets: torch.Tensor) -> None:
        """`outputs` are (particles, examples, ...)."""
        with one_thread():
            for name, weight in self._measures.items():
                slope, curvature = DERIVATIVES[name](outputs[:MAX_BLENDED], targets)
                self.slope += weight * slope
                self.curvature += weight * curvature

    def best_blend(self) -> torch.Tensor | None:
        """None if the particles' outputs are all the same, or overflow."""
        diagonal = self.curvature.diag()
        damping = DAMPING * diagonal + 1e-6 * diagonal.mean()  # the second term is for rows of zeros, like the first
        first = self._particles[0]
        with one_thread():
            shares, _ = torch.linalg.solve_ex(self.curvature + damping.diag(), self.slope)
            blend = first + shares.float() @ (self._particles - first)
        return blend if blend.isfinite().all() else None
