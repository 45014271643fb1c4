"""PPO's loss for one decision, and its derivatives, as a rule. The terms are those of Stable-Baselines3's PPO."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from neuro_envs.kit import Array, rule

CLIP, ENTROPY_WEIGHT, VALUE_WEIGHT = range(3)  # the array `factors`
METRICS = ("policy_gradient_loss", "value_loss", "entropy_loss", "approx_kl", "clip_fraction")
POLICY_LOSS, VALUE_LOSS, ENTROPY_LOSS, KL, CLIPPED = range(len(METRICS))


def loss_rule(actions: int, primitives: Any) -> Callable[..., float]:
    """The rule `loss(experience, k, scores, value, factors, metrics)`, for the networks' outputs on decision `k`.

    It replaces `scores` by the loss's derivatives by them, adds to `metrics`, and returns the derivative by `value`.
    """
    scratch = primitives.scratch
    row = primitives.row
    zero = np.float32(0)
    one = np.float32(1)

    @rule
    def loss(experience: Any, k: int, scores: Array, value: float, factors: Array, metrics: Array) -> float:
        _, _, masks, chosen, log_probs, advantages, returns = experience
        mask = row(masks, k, actions)
        top = scores[chosen[k]]
        for action in range(actions):
            if mask[action] != 0:
                top = max(top, scores[action])

        # Softmax over the legal actions, shifted by the top score so that nothing overflows.
        weights = scratch(actions, np.float32)
        total = zero
        weighted_scores = zero
        for action in range(actions):
            scores[action] = scores[action] - top if mask[action] != 0 else zero
            weights[action] = math.exp(scores[action]) if mask[action] != 0 else zero
            total += weights[action]
            weighted_scores += weights[action] * scores[action]
        log_total = math.log(total)
        entropy = log_total - weighted_scores / total

        # The clipped surrogate objective. Where the clipped term is the smaller, there is no gradient.
        log_ratio = scores[chosen[k]] - log_total - log_probs[k]
        ratio = math.exp(log_ratio)
        plain = advantages[k] * ratio
        clipped = advantages[k] * min(max(ratio, one - factors[CLIP]), one + factors[CLIP])
        pull = plain if plain <= clipped else zero
        for action in range(actions):
            surprise = log_total - scores[action]
            scores[action] = weights[action] / total * (pull + factors[ENTROPY_WEIGHT] * (entropy - surprise))
        scores[chosen[k]] -= pull

        error = value - returns[k]
        metrics[POLICY_LOSS] -= min(plain, clipped)
        metrics[VALUE_LOSS] += error * error
        metrics[ENTROPY_LOSS] -= entropy
        metrics[KL] += ratio - one - log_ratio
        metrics[CLIPPED] += one if abs(ratio - one) > factors[CLIP] else zero
        return (error + error) * factors[VALUE_WEIGHT]

    return loss
