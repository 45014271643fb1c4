"""Fitting a cubic to noisy points, as an animation."""

from pathlib import Path

import torch
from matplotlib.animation import FuncAnimation, PillowWriter
from torch import nn

import neuro_agents as na
from neuro_agents.cli import run_script
from neuro_agents.common.files import replacing
from scripts.examples.lesson import Out, descend, figure_with_losses

TRUE = torch.tensor([-0.8, -0.2, 0.9, 0.5])  # of x^3, x^2, x and 1
STEPS = 500
FRAMES = 24


def main(seed: int = 0, out: Out = Path("runs/cubic.gif")) -> None:
    torch.manual_seed(seed)
    x = torch.linspace(-1, 1, 200)
    powers = torch.vander(x, 4)
    y = powers @ TRUE + 0.04 * torch.randn(200)
    low = y.min()
    span = y.max() - y.min()
    data = (powers[:, :3], (y[:, None] - low) / span)

    def coefficients(line: nn.Linear) -> torch.Tensor:
        """In the original scale."""
        return torch.cat([line.weight[0] * span, line.bias * span + low]).detach()

    line = nn.Linear(3, 1)
    losses = []
    fits = []
    sgd = torch.optim.SGD(line.parameters(), 0.5)
    for loss in descend(sgd, lambda: nn.functional.mse_loss(line(data[0]), data[1]), STEPS):
        losses.append(loss)
        fits.append(coefficients(line))
    run = na.fine_tune(line, data, data, fitness="squared-error", seed=seed)
    fits.append(coefficients(run.module))
    for name, values in (("True", TRUE), ("Gradient", fits[-2]), ("Swarm", fits[-1])):
        print("{:9}{:+.3f} x^3 {:+.3f} x^2 {:+.3f} x {:+.3f}".format(name, *values))

    figure, plot = figure_with_losses("A cubic", losses, run, "squared error")
    plot.scatter(x, y, s=6)
    (curve,) = plot.plot(x, powers @ TRUE, color="C3")

    def show(step: int) -> list[object]:
        curve.set_ydata(powers @ fits[step])
        plot.set_title(f"step {step}" if step < STEPS else "after the swarm")
        return []

    steps = [round(STEPS * (frame / FRAMES) ** 3) for frame in range(2, FRAMES + 1)]
    with replacing(out) as temporary:
        FuncAnimation(figure, show, steps).save(temporary, PillowWriter(fps=5), dpi=70)  # type: ignore[arg-type]


if __name__ == "__main__":
    run_script(main)
