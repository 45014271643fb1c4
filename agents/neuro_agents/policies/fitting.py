"""What a torch module turns out to be on a task: whether it fits, how it keeps its state, and its compiled form."""

import copy
from collections.abc import Callable, Mapping
from math import prod
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn
from torch.func import functional_call

from neuro_agents.common.seeds import seeded_global_generators
from neuro_agents.policies.graph_builder import UntraceableError
from neuro_agents.policies.graph_module import GraphModule
from neuro_agents.policies.preprocessing import Preprocessing
from neuro_agents.policies.purity import shaken_copy
from neuro_agents.policies.recurrence import PROBE_SIZES, StateLayout, takes_state
from neuro_agents.policies.tracing import trace
from neuro_agents.task import Task
from neuro_envs import UsageError
from neuro_envs.core.graph import Graph, Head

MODULE_ERRORS = (RuntimeError, IndexError, ValueError, TypeError)
SAMPLES = 32
SAMPLE_RANGE = 255  # for observations without bounds
CHECKED_STEPS = 3  # of a recurrent module


class Fit(NamedTuple):
    layout: StateLayout | None = None  # if it is recurrent
    graph: Graph | None = None
    obstacle: str | None = None  # what keeps it from having a graph


def sample_inputs(task: Task, preprocessing: Preprocessing, count: int) -> torch.Tensor:
    """Random observations within the task's bounds, at scales from the bounds down to 1."""
    space = task.input_space
    rng = np.random.default_rng(0)
    scales = rng.choice([1, SAMPLE_RANGE], (count, *[1] * len(task.shape)))
    low, high = np.clip(np.array([space.low, space.high], float), -SAMPLE_RANGE, SAMPLE_RANGE)
    samples = rng.uniform(np.minimum(np.maximum(low, -scales), high), high)
    samples = np.where(scales == 1, np.minimum(samples, np.maximum(low, 0) + rng.random(samples.shape)), samples)
    return preprocessing(torch.as_tensor(samples if space.dtype.kind == "f" else samples.round()))


@torch.no_grad()
def state_layout(module: nn.Module, task: Task, inputs: torch.Tensor) -> StateLayout | None:
    """Raise unless the module gives the right number of outputs for the task. If it is recurrent, say how."""
    inputs = inputs[: max(PROBE_SIZES)]
    try:
        with seeded_global_generators(0):
            layout = _recurrent_layout(module, inputs) if takes_state(module) else None
            probe = copy.deepcopy(module)
            outputs = (
                layout(probe, inputs, inputs.new_zeros(len(inputs), layout.size))[0]
                if layout
                else probe(inputs.clone())
            )
    except UsageError:
        raise
    except MODULE_ERRORS as error:
        raise UsageError(f"the module cannot take observations of shape {task.shape}: {error}") from error
    if not isinstance(outputs, torch.Tensor) or outputs.numel() != len(inputs) * task.outputs:
        found = tuple(outputs.shape[1:]) if isinstance(outputs, torch.Tensor) else type(outputs).__name__
        raise UsageError(f"the module gives {found} for an observation, but {task.name} needs {task.outputs} numbers")
    return layout


def _recurrent_layout(module: nn.Module, inputs: torch.Tensor) -> StateLayout | None:
    try:
        if not isinstance(copy.deepcopy(module)(inputs.clone()), tuple):
            return None  # its second argument is something else
        return StateLayout(module, inputs, is_batched=True)
    except MODULE_ERRORS as error:
        try:
            return StateLayout(module, inputs, is_batched=False)
        except MODULE_ERRORS:
            raise error from None


def traced(
    module: nn.Module,
    shapes: Mapping[str, tuple[int, ...]],
    layout: StateLayout | None,
    task: Task,
    inputs: torch.Tensor,
) -> Fit:
    """With a graph if the module can be traced, and the graph then gives what the module does."""
    probe = shaken_copy(module)

    def forward(parameters: dict[str, torch.Tensor], x: torch.Tensor, state: Any) -> tuple[torch.Tensor, Any]:
        def call(*args: Any) -> Any:
            return functional_call(probe, parameters, args)

        return layout(call, x, state) if layout else (call(x), None)

    # A scorer is traced on one row. If its rows turn out to depend on each other, it is traced on them all.
    attempts: list[tuple[Head, tuple[int, ...]]] = [("best", task.shape)]
    if task.per_action and not layout:
        attempts.insert(0, ("scorer", (1, *task.shape[1:])))
    obstacle = None
    for head, shape in attempts:
        try:
            graph = trace(forward, shapes, shape, layout.size if layout else 0, head)
            graph.check_fits(prod(task.shape), task.outputs)
            _check_agrees(graph, probe, shapes, forward, inputs)
            return Fit(layout, graph)
        except (UntraceableError, UsageError) as error:
            obstacle = str(error)
    return Fit(layout, None, obstacle)


@torch.no_grad()
def _check_agrees(
    graph: Graph,
    module: nn.Module,
    shapes: Mapping[str, tuple[int, ...]],
    forward: Callable[..., Any],
    inputs: torch.Tensor,
) -> None:
    """A trace sees one path through the Python code, and nothing that happens outside torch."""
    tensors = dict(module.named_parameters()) | dict(module.named_buffers())
    parameters = {name: tensors[name].float() for name in shapes}
    twin = GraphModule(graph, shapes)
    state = inputs.new_zeros(len(inputs), graph.state_size) if graph.state_size else None
    for step in range(CHECKED_STEPS if graph.state_size else 1):
        x = inputs.roll(step, 0)
        found = functional_call(twin, parameters, (x, state))
        outputs, state = forward(parameters, x.clone(), state)
        pairs = [(outputs, found)] if state is None else zip((outputs, state), found, strict=True)
        for expected, got in pairs:
            expected = expected.reshape(got.shape)
            tolerance = 1e-4 * expected.nan_to_num(0, 0, 0).abs().amax(1, keepdim=True) + 1e-5
            if not (((got - expected).abs() <= tolerance) | (got == expected) | (got.isnan() & expected.isnan())).all():
                raise UntraceableError("Python code whose result differs from that of its trace")
