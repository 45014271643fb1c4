"""Example: a 2-10-1 tanh network learns to add two numbers, by gradient descent and then by particle swarm."""

from pathlib import Path

import torch
from torch import nn

import neuro_agents as na
from neuro_agents.cli import run_script
from neuro_agents.runs.plot import save_figure
from scripts.examples.common import OutOption, figure_with_losses, gradient_descent


def examples(count: int) -> tuple[torch.Tensor, torch.Tensor]:
    pairs = torch.rand(count, 2)
    return pairs, pairs.sum(1, keepdim=True)


def main(seed: int = 0, out: OutOption = Path("runs/addition.png")) -> None:
    torch.manual_seed(seed)
    pairs, sums = examples(1000)
    validation = examples(500)
    test = examples(500)
    test_pairs, test_sums = test
    network = nn.Sequential(nn.Linear(2, 10), nn.Tanh(), nn.Linear(10, 1))
    adam = torch.optim.Adam(network.parameters(), lr=0.02)
    losses = list(gradient_descent(adam, lambda: nn.functional.mse_loss(network(pairs), sums), steps=500))
    run = na.fine_tune(network, (pairs, sums), validation, test, fitness="squared-error", generations=100, seed=seed)
    # The fitness is minus the mean squared error.
    before = (-run.before["test"].fitness) ** 0.5
    after = (-run.after["test"].fitness) ** 0.5
    print(f"Typical error on unseen pairs: {before:.4f} by gradient, {after:.4f} after the swarm")
    figure, errors = figure_with_losses("The sum of two numbers", losses, run, "squared error")
    with torch.no_grad():
        print(f"0.3 + 0.4 = {run.module(torch.tensor([0.3, 0.4])).item():.4f}")
        for name, module in (("gradient", network), ("swarm", run.module)):
            errors.scatter(test_sums, module(test_pairs) - test_sums, s=6, label=name)
    errors.set(xlabel="true sum", ylabel="error")
    errors.legend(frameon=False)
    save_figure(figure, out)


if __name__ == "__main__":
    run_script(main)
