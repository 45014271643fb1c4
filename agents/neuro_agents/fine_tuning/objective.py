"""The fitness that fine-tuning on data maximises: a weighted sum of built-in measures and the caller's functions."""

from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import torch

from neuro_envs import UsageError
from neuro_envs.errors import check_choice

Term = str | Callable[[torch.Tensor, torch.Tensor], Any]
Fitness = Term | Mapping[Term, float]

CLASS_AXIS = 2  # of logits, whose shape is (particles, examples, classes, ...)
SUM_TOLERANCE = 1e-3  # how far from 1 a target's probabilities may sum
MIN_LOG_PROBABILITY = -1e30  # finite, because -inf times a target of 0 is NaN


def as_logits(outputs: torch.Tensor) -> torch.Tensor:
    """Give the outputs a class axis. A single output is taken as the logit of class 1 against class 0."""
    if outputs.ndim == CLASS_AXIS:
        outputs = outputs.unsqueeze(CLASS_AXIS)
    if outputs.shape[CLASS_AXIS] == 1:
        return torch.cat([torch.zeros_like(outputs), outputs], CLASS_AXIS)
    return outputs


def target_probabilities(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """The targets as (examples, classes, ...), whether they came as probabilities or as class indices."""
    _, examples, classes, *further_axes = logits.shape
    has_class_axis = targets.shape == (examples, classes, *further_axes)
    if has_class_axis and (targets >= 0).all() and ((targets.sum(1) - 1).abs() < SUM_TOLERANCE).all():
        return targets.float()
    is_class = (targets == targets.long()) & (targets >= 0) & (targets < classes)
    if targets.numel() * classes == logits[0].numel() and is_class.all():
        indices = targets.long().reshape(examples, *further_axes)
        return torch.nn.functional.one_hot(indices, classes).movedim(-1, 1).float()
    raise UsageError(
        f"the targets are neither classes from 0 to {classes - 1} nor their probabilities: "
        'for regression, give fitness="squared-error"'
    )


def _mean_per_example(values: torch.Tensor) -> torch.Tensor:
    particles, examples, *_ = values.shape
    return values.reshape(particles, examples, -1).mean(-1)


def cross_entropy(outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    logits = as_logits(outputs)
    log_probabilities = logits.log_softmax(CLASS_AXIS).clamp(min=MIN_LOG_PROBABILITY)
    return _mean_per_example((log_probabilities * target_probabilities(logits, targets)).sum(CLASS_AXIS))


def accuracy(outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    logits = as_logits(outputs)
    true_classes = target_probabilities(logits, targets).argmax(1)
    correct = (logits.argmax(CLASS_AXIS) == true_classes).float()
    # argmax picks a class even from NaN outputs. Pass the NaN on, so that the caller hears of it.
    return _mean_per_example(correct.where(logits.isfinite().any(CLASS_AXIS), torch.nan))


def squared_error(outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    if targets.numel() != outputs[0].numel():
        raise UsageError(f"outputs of shape {tuple(outputs.shape[1:])} do not match targets {tuple(targets.shape)}")
    return -_mean_per_example((outputs - targets.reshape(outputs.shape[1:])).square())


MEASURES = {"cross-entropy": cross_entropy, "accuracy": accuracy, "squared-error": squared_error}
"""From outputs (particles, examples, ...) and targets to (particles, examples). More is better: losses are negated."""


class Objective:
    """A checked `Fitness`: the weights of the built-in `measures`, and of the caller's `functions`."""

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
        self.is_smooth = not self.functions and "accuracy" not in self.measures and min(self.measures.values()) > 0

    def record(self) -> dict[str, float]:
        """Each term's weight by name, for the run's job file."""
        named = {getattr(term, "__name__", type(term).__name__): weight for term, weight in self.functions.items()}
        return self.measures | named

    def score_functions(self, outputs: torch.Tensor, targets: torch.Tensor) -> float:
        """The weighted sum of the caller's functions for one particle. They get all examples at once, as F1 needs."""
        total = 0.0
        for function, weight in self.functions.items():
            value = torch.as_tensor(function(outputs, targets))
            if value.numel() != 1:
                raise UsageError(f"a fitness function must return one number, not shape {tuple(value.shape)}")
            total += weight * float(value)
        return total
