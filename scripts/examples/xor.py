"""XOR, which no single layer can learn, with a 2-2-2 sigmoid network."""

from pathlib import Path

import torch
from torch import nn

import neuro_agents as na
from neuro_agents.cli import run_script
from neuro_agents.runs.plot import save_figure
from scripts.examples.lesson import Out, descend, figure_with_losses

INPUTS = torch.tensor([[0.0, 0], [0, 1], [1, 0], [1, 1]])
TARGETS = torch.tensor([[1.0, 0], [0, 1], [0, 1], [1, 0]])  # one output for false, one for true


def train() -> tuple[nn.Sequential, list[float]]:
    network = nn.Sequential(nn.Linear(2, 2), nn.Sigmoid(), nn.Linear(2, 2), nn.Sigmoid())
    adam = torch.optim.Adam(network.parameters(), 0.1)
    return network, list(descend(adam, lambda: nn.functional.mse_loss(network(INPUTS), TARGETS), 300))


def explain(network: nn.Sequential, values: torch.Tensor) -> None:
    print(f"A forward pass on {values.tolist()}:")
    for name, layer in (("hidden", network[0]), ("output", network[2])):
        sums = layer(values)
        for unit, total in enumerate(sums):
            terms = " + ".join(f"{w:.2f} * {x:.2f}" for w, x in zip(layer.weight[unit], values, strict=True))  # type: ignore[index]
            bias = layer.bias[unit]  # type: ignore[index]
            print(f"  {name} {unit}: {terms} + {bias:.2f} = {total:.2f}, and its sigmoid is {total.sigmoid():.3f}")
        values = sums.sigmoid()


def main(seed: int = 0, out: Out = Path("runs/xor.png")) -> None:
    torch.manual_seed(seed)
    network, losses = train()
    while losses[-1] > 0.05:
        print("Stuck in a local minimum, as two hidden units often are. Once more, from other weights.")
        network, losses = train()
    run = na.fine_tune(network, (INPUTS, TARGETS), (INPUTS, TARGETS), fitness="squared-error", seed=seed)
    with torch.no_grad():
        explain(run.module, INPUTS[1])
        print("Answers:", run.module(INPUTS).argmax(1).tolist())
        figure, plane = figure_with_losses("XOR", losses, run, "squared error")
        axis = torch.linspace(-0.25, 1.25, 61)
        truth = run.module(torch.cartesian_prod(axis, axis))[:, 1].reshape(61, 61).T
    figure.colorbar(plane.contourf(axis, axis, truth, cmap="RdBu"), label="the output for true")
    plane.scatter(*INPUTS.T, c="white", edgecolors="black")
    save_figure(figure, out)


if __name__ == "__main__":
    run_script(main)
