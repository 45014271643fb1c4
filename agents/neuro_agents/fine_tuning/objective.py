"""What a swarm maximises on data: a weighted sum of terms."""

from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import torch

from neuro_envs import UsageError
from neuro_envs.errors import check_choice

Term = str | Callable[[torch.Tensor, torch.Tensor], Any]
Fitness = Term | Mapping[Term, float]


def _as_logits(outputs: torch.Tensor) -> torch.Tensor:
    """(particles, examples, classes, ...). A single output is the logit of class 1 against class 0."""
    outputs = outputs[..., None] if outputs.ndim == 2 else outputs
    return torch.cat([torch.zeros_like(outputs), outputs], 2) if outputs.shape[2] == 1 else outputs


def _as_chances(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Targets as a probability for each class."""
    classes = logits.shape[2]
    shape = (logits.shape[1], *logits.shape[3:])
    if targets.shape == logits.shape[1:] and (targets >= 0).all() and ((targets.sum(1) - 1).abs() < 1e-3).all():
        return targets.float()
    is_class = (targets == targets.long()) & (targets >= 0) & (targets < classes)
    if targets.numel() * classes == logits[0].numel() and is_class.all():
        return torch.nn.functional.one_hot(targets.long().reshape(shape), classes).movedim(-1, 1).float()
    raise UsageError(
        f"the targets are neither classes from 0 to {classes - 1} nor their probabilities: "
        'for regression, give fitness="squared-error"'
    )


def _each_example(values: torch.Tensor) -> torch.Tensor:
    return values.reshape(*values.shape[:2], -1).mean(2)


def cross_entropy(outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    logits = _as_logits(outputs)
    return _each_example((logits.log_softmax(2).clamp(min=-1e30) * _as_chances(logits, targets)).sum(2))


def accuracy(outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    logits = _as_logits(outputs)
    right = (logits.argmax(2) == _as_chances(logits, targets).argmax(1)).float()
    return _each_example(right.where(logits.isfinite().any(2), torch.nan))


def squared_error(outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    if targets.numel() != outputs[0].numel():
        raise UsageError(f"outputs of shape {tuple(outputs.shape[1:])} do not match targets {tuple(targets.shape)}")
    return -_each_example((outputs - targets.reshape(outputs.shape[1:])).square())


MEASURES = {"cross-entropy": cross_entropy, "accuracy": accuracy, "squared-error": squared_error}
"""From outputs (particles, examples, ...) and targets to (particles, examples). More is better: losses are negated."""


class Objective:
    def __init__(self, fitness: Fitness) -> None:
        terms = dict(fitness) if isinstance(fitness, Mapping) else {fitness: 1.0}
        if not terms or not all(isinstance(weight, Real) for weight in terms.values()):
            raise UsageError("a mixed fitness maps each of its terms to a number, its weight")
        self.functions = {term: float(weight) for term, weight in terms.items() if callable(term)}
        self.measures = {
            check_choice("fitness", term, MEASURES): float(weight)
            for term, weight in terms.items()
            if not callable(term)
        }
        self.classifies = bool(self.measures.keys() - {"squared-error"})

    def record(self) -> dict[str, float]:
        named = {getattr(term, "__name__", type(term).__name__): weight for term, weight in self.functions.items()}
        return self.measures | named

    def of_functions(self, outputs: torch.Tensor, targets: torch.Tensor) -> float:
        """The caller's terms for one particle. They see all the examples at once, as F1 must."""
        total = 0.0
        for function, weight in self.functions.items():
            value = torch.as_tensor(function(outputs, targets))
            if value.numel() != 1:
                raise UsageError(f"a fitness function must return one number, not shape {tuple(value.shape)}")
            total += weight * float(value)
        return total
