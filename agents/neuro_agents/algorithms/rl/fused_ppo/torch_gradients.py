"""The gradient of PPO's loss by torch's autograd: on a GPU, and for a caller's module or a large network."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from torch.func import functional_call

from neuro_agents.algorithms.rl.fused_ppo.loss import METRICS, loss_rule
from neuro_agents.policies import Policy
from neuro_agents.task import Task
from neuro_envs.core.experience import Experience
from neuro_envs.devices import Array, Backend
from neuro_envs.kit import rule


@cache
def _loss_kernel(actions: int, backend: Backend) -> Callable[..., None]:
    """Replaces the networks' outputs by the loss's derivatives by them."""
    loss = loss_rule(actions, backend.primitives)
    row = backend.primitives.row
    metric_count = len(METRICS)

    @rule
    def body(i: int, args: Any) -> None:
        batch, experience, scores, values, factors, metrics = args
        own_scores = row(scores, i, actions)
        values[i] = loss(experience, batch[i], own_scores, values[i], factors, row(metrics, i, metric_count))

    return backend.kernel(body)


class TorchGradients:
    """It is called like `CompiledGradients`, with the back end's arrays."""

    def __init__(self, actor: Policy, critic: Policy, task: Task, backend: Backend) -> None:
        self._policies = (actor, critic)
        self._modules = [each.module(each.origin()).eval().to(backend.device) for each in self._policies]
        self._shapes = (task.shape, (-1,))
        self._backend = backend
        self._kernel = _loss_kernel(task.outputs, backend)

    def __call__(self, weights: Array, experience: Experience, batch: Array, factors: Array) -> tuple[Array, Array]:
        backend = self._backend
        leaf = torch.as_tensor(weights).detach().requires_grad_()
        parts = leaf.split([policy.size for policy in self._policies])
        inputs = (experience.observations, experience.summaries)
        outputs = []
        for policy, module, part, seen, shape in zip(
            self._policies, self._modules, parts, inputs, self._shapes, strict=True
        ):
            rows = torch.as_tensor(seen[batch]).unflatten(1, shape)
            outputs.append(functional_call(module, policy.split(part), (rows,)).flatten())
        derivatives = [backend.array(output.detach().clone()) for output in outputs]
        metrics = backend.zeros((len(batch), len(METRICS)), np.float32)
        self._kernel(len(batch), batch, tuple(experience), *derivatives, factors, metrics)
        (gradient,) = torch.autograd.grad(outputs, leaf, [torch.as_tensor(each) for each in derivatives])
        return backend.array(gradient), metrics.sum(0)
