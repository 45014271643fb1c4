"""Example: a 2-2-2 sigmoid network learns XOR, which no single layer can."""

from pathlib import Path

import torch
from torch import nn

import neuro_agents as na
from neuro_agents.cli import run_script
from neuro_agents.runs.plot import save_figure
from scripts.examples.common import OutOption, figure_with_losses, gradient_descent

INPUTS = torch.tensor([[0.0, 0], [0, 1], [1, 0], [1, 1]])
TARGETS = torch.tensor([[1.0, 0], [0, 1], [0, 1], [1, 0]])  # one output for false, one for true
STUCK_LOSS = 0.05  # a final loss above this means a local minimum
GRID_POINTS = 61  # along each axis of the plot


def train() -> tuple[nn.Sequential, list[float]]:
    network = nn.Sequential(nn.Linear(2, 2), nn.Sigmoid(), nn.Linear(2, 2), nn.Sigmoid())
    adam = torch.optim.Adam(network.parameters(), lr=0.1)
    return network, list(gradient_descent(adam, lambda: nn.functional.mse_loss(network(INPUTS), TARGETS), steps=300))


def explain(network: nn.Sequential, values: torch.Tensor) -> None:
    print(f"A forward pass on {values.tolist()}:")
    layers = [layer for layer in network if isinstance(layer, nn.Linear)]
    for name, layer in zip(("hidden", "output"), layers, strict=True):
        sums = layer(values)
        for unit, total in enumerate(sums):
            terms = " + ".join(f"{w:.2f} * {x:.2f}" for w, x in zip(layer.weight[unit], values, strict=True))
            bias = layer.bias[unit]
            print(f"  {name} {unit}: {terms} + {bias:.2f} = {total:.2f}, and its sigmoid is {total.sigmoid():.3f}")
        values = sums.sigmoid()


def main(seed: int = 0, out: OutOption = Path("runs/xor.png")) -> None:
    torch.manual_seed(seed)
    network, losses = train()
    while losses[-1] > STUCK_LOSS:
        print("Stuck in a local minimum, as two hidden units often are. Once more, from other weights.")
        network, losses = train()
    run = na.fine_tune(network, (INPUTS, TARGETS), (INPUTS, TARGETS), fitness="squared-error", seed=seed)
    with torch.no_grad():
        explain(run.module, INPUTS[1])
        print("Answers:", run.module(INPUTS).argmax(1).tolist())
        figure, plane = figure_with_losses("XOR", losses, run, "squared error")
        axis = torch.linspace(-0.25, 1.25, GRID_POINTS)
        _, true_outputs = run.module(torch.cartesian_prod(axis, axis)).T
        truth = true_outputs.reshape(GRID_POINTS, GRID_POINTS).T
    figure.colorbar(plane.contourf(axis, axis, truth, cmap="RdBu"), label="the output for true")
    plane.scatter(*INPUTS.T, c="white", edgecolors="black")
    save_figure(figure, out)


if __name__ == "__main__":
    run_script(main)
