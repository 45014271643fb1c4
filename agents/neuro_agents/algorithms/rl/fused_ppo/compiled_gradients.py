"""The gradient of PPO's loss for small dense networks on the CPU: forward, loss and backward in one kernel."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from neuro_agents.algorithms.rl.fused_ppo.loss import METRICS, loss_rule
from neuro_envs.core.backprop import DenseBackprop
from neuro_envs.core.experience import Experience
from neuro_envs.core.network import Network
from neuro_envs.devices import backend_for
from neuro_envs.kit import Array, rule

CPU = backend_for("cpu")
TILE_SAMPLES = 48
MAX_TILE_NUMBERS = 2**17  # the tiles lie on the stack
# A batch is summed in shards. Their number depends on its size alone, so the rounding is the same on any machine.
SHARD_SAMPLES = 256
FEWEST_SHARDS = 2
MOST_SHARDS = 32
METRICS_ROOM = 16  # a cache line at the end of each shard's sums


@cache
def _backprops(actor: Network, critic: Network, actions: int) -> tuple[DenseBackprop, DenseBackprop]:
    rows = TILE_SAMPLES + actions if actor.head == "scorer" else TILE_SAMPLES
    return DenseBackprop(actor, rows), DenseBackprop(critic, TILE_SAMPLES)


def fits(actor: Any, critic: Network, actions: int) -> bool:
    """Whether this kernel can train these networks."""
    if not isinstance(actor, Network):
        return False
    return sum(each.tile_size for each in _backprops(actor, critic, actions)) <= MAX_TILE_NUMBERS


@cache
def _gradient_kernel(actor_network: Network, critic_network: Network, actions: int) -> Callable[..., None]:
    """Shard `i` of a batch sums its samples' gradients and metrics in row `i` of `sums`."""
    actor, critic = _backprops(actor_network, critic_network, actions)
    scratch = CPU.primitives.scratch
    row = CPU.primitives.row
    loss = loss_rule(actions, CPU.primitives)
    is_scorer = actor_network.head == "scorer"  # it has a row of the tile for each legal action
    features = actor_network.sizes[0]
    observed = features * actions if is_scorer else features
    summary_size = critic_network.sizes[0]
    actor_forward = actor.forward
    actor_backward = actor.backward
    critic_forward = critic.forward
    critic_backward = critic.backward
    actor_tile_size = actor.tile_size
    critic_tile_size = critic.tile_size
    input_step = actor.inputs.row_step
    summary_step = critic.inputs.row_step
    scores_start, score_step, _ = actor.outputs
    values_start, value_step, _ = critic.outputs
    score_deltas_start = actor.output_deltas.start
    value_deltas_start = critic.output_deltas.start
    actor_weights_size = actor.weights_size
    actor_gradient_size = actor.gradient_size
    metrics_start = actor.gradient_size + critic.gradient_size
    sums_size = metrics_start + METRICS_ROOM

    @rule
    def add_inputs(observation: Array, mask: Array, tile: Array, rows: int) -> int:
        """Append one sample's rows to the actor's tile. Returns how many rows that then has."""
        for action in range(actions if is_scorer else 1):
            for j in range(features):
                tile[np.uint64(rows * input_step + j)] = observation[action * features + j]
            rows += mask[action] != 0 or not is_scorer  # without a branch: an illegal row gets overwritten
        return rows

    @rule
    def place(first_row: int, legal_before: int, action: int) -> np.uint64:
        """Where an action's score lies among the actor's outputs."""
        return np.uint64((first_row + legal_before) * score_step if is_scorer else first_row * score_step + action)

    @rule
    def body(i: int, args: Any) -> None:
        shards, batch, experience, weights, factors, sums = args
        observations, summaries, masks, _, _, _, _ = experience
        gradients = row(sums, i, sums_size)
        actor_tile = scratch(actor_tile_size, np.float32)
        critic_tile = scratch(critic_tile_size, np.float32)
        scores = scratch(actions, np.float32)
        metrics = scratch(METRICS_ROOM, np.float32)
        for array in (gradients, actor_tile, critic_tile, metrics):
            for j in range(len(array)):
                array[j] = 0
        first = len(batch) * i // shards
        stop = len(batch) * (i + 1) // shards
        while first < stop:
            samples = 0
            rows = 0
            while first + samples < stop and max(rows, samples) < TILE_SAMPLES:
                k = batch[first + samples]
                rows = add_inputs(row(observations, k, observed), row(masks, k, actions), actor_tile, rows)
                for j in range(summary_size):
                    critic_tile[np.uint64(samples * summary_step + j)] = row(summaries, k, summary_size)[j]
                samples += 1
            actor_forward(weights, gradients, rows, actor_tile)
            critic_forward(weights[actor_weights_size:], gradients, samples, critic_tile)

            first_row = 0
            for sample in range(samples):
                k = batch[first + sample]
                mask = row(masks, k, actions)
                legal = 0
                for action in range(actions):
                    scores[action] = actor_tile[np.uint64(scores_start) + place(first_row, legal, action)]
                    legal += mask[action] != 0
                value = critic_tile[values_start + sample * value_step]
                critic_tile[value_deltas_start + sample * value_step] = loss(
                    experience, k, scores, value, factors, metrics
                )
                legal = 0
                for action in range(actions):
                    actor_tile[np.uint64(score_deltas_start) + place(first_row, legal, action)] = scores[action]
                    legal += mask[action] != 0
                first_row += legal if is_scorer else 1

            actor_backward(weights, gradients, rows, actor_tile)
            critic_backward(weights[actor_weights_size:], gradients[actor_gradient_size:], samples, critic_tile)
            first += samples
        for j in range(METRICS_ROOM):
            gradients[metrics_start + j] = metrics[j]

    return CPU.kernel(body)


class CompiledGradients:
    """`weights` are the actor's and then the critic's, each in torch's order."""

    def __init__(self, actor_network: Network, critic_network: Network, actions: int) -> None:
        actor, critic = _backprops(actor_network, critic_network, actions)
        self._kernel = _gradient_kernel(actor_network, critic_network, actions)
        self._width = actor.gradient_size + critic.gradient_size + METRICS_ROOM
        metrics = self._width - METRICS_ROOM + np.arange(len(METRICS))
        self._results = np.concatenate([actor.places()[:, 0], critic.places()[:, 0] + actor.gradient_size, metrics])
        places = np.concatenate([actor.places(), critic.places() + actor.weights_size])
        self._padded = np.zeros((1, len(places) + 1), np.float32)  # the weights, and a zero for all padding
        self._sources = np.full(actor.weights_size + critic.weights_size, len(places))
        self._sources[places] = np.arange(len(places))[:, None]
        self._sums = CPU.take_columns(np.zeros((MOST_SHARDS, 1), np.float32), np.zeros(self._width, int))  # aligned

    def __call__(
        self, weights: np.ndarray, experience: Experience, batch: np.ndarray, factors: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The sums of the gradients and of the `METRICS`, over the rows `batch` of the experience."""
        shards = min(max(len(batch) // SHARD_SAMPLES, FEWEST_SHARDS), MOST_SHARDS)
        self._padded[0, :-1] = weights
        arranged = CPU.take_columns(self._padded, self._sources)[0]
        self._kernel(shards, shards, batch, tuple(experience), arranged, factors, self._sums)
        results = self._sums[:shards].sum(0).take(self._results)
        return results[: len(weights)], results[len(weights) :]
