"""A torch optimiser's state as a checkpoint holds it."""

from collections.abc import Mapping

import numpy as np
import torch

from neuro_agents.algorithms.base import under


def optimiser_state(optimiser: torch.optim.Optimizer) -> dict[str, torch.Tensor]:
    """Copies of its running averages and step counts."""
    return {
        f"optimiser/{index}/{name}": tensor.clone()
        for index, tensors in optimiser.state_dict()["state"].items()
        for name, tensor in tensors.items()
    }


def restore_optimiser(optimiser: torch.optim.Optimizer, state: Mapping[str, np.ndarray]) -> None:
    whole = optimiser.state_dict()
    parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]
    for key, array in under("optimiser", state).items():
        index, name = key.split("/")
        tensor = torch.tensor(array)
        if name != "step":  # fused Adam needs its averages laid out in memory as their parameter is
            tensor = torch.empty_like(parameters[int(index)]).copy_(tensor)
        whole["state"].setdefault(int(index), {})[name] = tensor
    optimiser.load_state_dict(whole)
