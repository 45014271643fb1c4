"""Example: fitting a cubic to noisy points, by gradient descent and then by particle swarm, as an animation."""

from pathlib import Path

import torch
from matplotlib.animation import FuncAnimation, PillowWriter
from torch import nn

import neuro_agents as na
from neuro_agents.cli import run_script
from neuro_agents.common.files import replacing
from scripts.examples.common import OutOption, figure_with_losses, gradient_descent

TRUE = torch.tensor([-0.8, -0.2, 0.9, 0.5])  # of x^3, x^2, x and 1
POINTS = 200
NOISE = 0.04
STEPS = 500
FRAMES = 24


def main(seed: int = 0, out: OutOption = Path("runs/cubic.gif")) -> None:
    torch.manual_seed(seed)
    x = torch.linspace(-1, 1, POINTS)
    powers = torch.vander(x, 4)
    y = powers @ TRUE + NOISE * torch.randn(POINTS)
    low = y.min()
    span = y.max() - y.min()
    inputs = powers[:, :-1]  # without the constant, which the layer's bias supplies
    targets = (y[:, None] - low) / span
    data = (inputs, targets)

    def coefficients(model: nn.Linear) -> torch.Tensor:
        """The model's cubic, with the scaling of the targets undone."""
        return torch.cat([model.weight[0] * span, model.bias * span + low]).detach()

    model = nn.Linear(3, 1)
    losses = []
    fits = []
    sgd = torch.optim.SGD(model.parameters(), lr=0.5)
    for loss in gradient_descent(sgd, lambda: nn.functional.mse_loss(model(inputs), targets), STEPS):
        losses.append(loss)
        fits.append(coefficients(model))
    run = na.fine_tune(model, data, data, fitness="squared-error", seed=seed)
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

    # More frames of the early steps, where the fit changes most.
    steps = [round(STEPS * (frame / FRAMES) ** 3) for frame in range(2, FRAMES + 1)]
    with replacing(out) as temporary:
        FuncAnimation(figure, show, steps).save(temporary, PillowWriter(fps=5), dpi=70)  # type: ignore[arg-type]


if __name__ == "__main__":
    run_script(main)
