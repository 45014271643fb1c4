"""What the teaching examples share: gradient descent, and a plot of it beside their own."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import torch
import typer

from neuro_agents.common.files import refuse_existing
from neuro_agents.runs.plot import new_figure

Out = Annotated[Path, typer.Option(help="The picture to write.", callback=lambda path: refuse_existing(path) or path)]


def descend(optimiser: torch.optim.Optimizer, loss: Callable[[], torch.Tensor], steps: int) -> Iterator[float]:
    """Yields the loss before each step."""
    for _ in range(steps):
        optimiser.zero_grad()
        value = loss()
        value.backward()
        yield value.item()
        optimiser.step()


def figure_with_losses(title: str, losses: list[float], run: Any, measure: str) -> tuple[Any, Any]:
    """Returns the figure, and its third panel, which is the caller's."""
    figure, (descent, swarm, own) = new_figure(3, title)
    descent.semilogy(losses)
    descent.set(xlabel="step of gradient descent", ylabel="loss")
    start = run.before["validation"].fitness
    swarm.plot([abs(start), *(abs(record.validation_return) for record in run.history)], color="C2")
    swarm.set(xlabel="generation of the swarm", ylabel=f"{measure} in validation")
    return figure, own
