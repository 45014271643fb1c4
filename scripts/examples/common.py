"""Helpers for the teaching examples: a gradient descent loop, and a figure with the learning curves."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import torch
import typer

from neuro_agents.common.files import refuse_existing
from neuro_agents.runs.plot import new_figure


def _new_path(path: Path) -> Path:
    refuse_existing(path)
    return path


OutOption = Annotated[Path, typer.Option(help="The picture to write.", callback=_new_path)]


def gradient_descent(optimiser: torch.optim.Optimizer, loss: Callable[[], torch.Tensor], steps: int) -> Iterator[float]:
    """Yields the loss before each step."""
    for _ in range(steps):
        optimiser.zero_grad()
        value = loss()
        value.backward()
        yield value.item()
        optimiser.step()


def figure_with_losses(title: str, losses: list[float], run: Any, measure: str) -> tuple[Any, Any]:
    """Plot gradient descent's losses and the swarm's progress. Returns the figure, and a free third panel."""
    figure, (descent, swarm, free_panel) = new_figure(3, title)
    descent.semilogy(losses)
    descent.set(xlabel="step of gradient descent", ylabel="loss")
    start = run.before["validation"].fitness
    swarm.plot([abs(start), *(abs(record.validation_return) for record in run.history)], color="C2")
    swarm.set(xlabel="generation of the swarm", ylabel=f"{measure} in validation")
    return figure, free_panel
