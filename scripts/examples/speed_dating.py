"""Example: a 3-4-2 tanh network predicts, from how someone rated a first date, whether they want a second.

The task is from James Weaver's Machine Learning Exposed workshop, and its data from Fisman and Iyengar's study.
"""

from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import torch
import typer
from torch import nn

import neuro_agents as na
from neuro_agents.cli import run_script
from neuro_agents.runs.plot import save_figure
from neuro_envs import UsageError
from neuro_envs.tables import read_table
from scripts.examples.common import OutOption, figure_with_losses, gradient_descent

COLUMNS = ("decision", "attractive", "intelligent", "fun")
MIN_ROWS = 20
TRAIN_FRACTION = 0.65


class Result(NamedTuple):
    losses: list[float]  # of gradient descent
    run: Any  # of the swarm
    confusion: torch.Tensor  # on the test set: a row for each true decision, and a column for each prediction


def read(path: Path) -> torch.Tensor:
    table = read_table(path, COLUMNS)
    table.require(np.isin(table.values[:, 0], (0, 1)), "the decision must be 0 or 1")
    table.require((abs(table.values) < 1e6).all(1), "a rating must be less than a million")
    if len(table.values) < MIN_ROWS:
        raise UsageError(f"{path} has {len(table.values)} rows, and splitting it takes {MIN_ROWS}")
    return torch.tensor(table.values, dtype=torch.float32)


def learn(rows: torch.Tensor, seed: int) -> Result:
    """Train and test on one random split of the rows."""
    torch.manual_seed(seed)
    shuffled = rows[torch.randperm(len(rows))]
    split = [round(TRAIN_FRACTION * len(rows))]
    y, test_y = shuffled[:, 0].long().tensor_split(split)
    ratings, test_ratings = shuffled[:, 1:].tensor_split(split)
    mean = ratings.mean(0)
    deviation = ratings.std(0).clamp(min=1e-6)
    x = (ratings - mean) / deviation
    test_x = (test_ratings - mean) / deviation
    network = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2))
    adam = torch.optim.Adam(network.parameters(), lr=0.05)
    losses = list(gradient_descent(adam, lambda: nn.functional.cross_entropy(network(x), y), steps=200))
    run = na.fine_tune(network, (x, y), fitness="accuracy", seed=seed)  # accuracy has no gradient
    predictions = run.module(test_x).argmax(1)
    confusion = torch.bincount(2 * test_y + predictions, minlength=4).reshape(2, 2)
    return Result(losses, run, confusion)


def main(
    data: Annotated[Path, typer.Argument(help=f"A CSV file: {', '.join(COLUMNS)}.")],
    splits: Annotated[int, typer.Option(min=1, help="The figures are means over this many.")] = 5,
    seed: int = 0,
    out: OutOption = Path("runs/speed-dating.png"),
) -> None:
    rows = read(data)
    results = [learn(rows, seed + split) for split in range(splits)]
    counts = torch.stack([result.confusion for result in results]).float().mean(0)
    right = counts.diag()
    precision = (right / counts.sum(0).clamp(min=1e-9)).mean()
    recall = (right / counts.sum(1).clamp(min=1e-9)).mean()
    f1 = 2 / (1 / precision + 1 / recall)
    print(f"{len(rows):,} rows. On the {1 - TRAIN_FRACTION:.0%} that were held out:")
    print(f"{'':10}{'said no':>10}{'said yes':>10}")
    for name, (no, yes) in zip(("was no", "was yes"), counts, strict=True):
        print(f"{name:10}{no:10.1f}{yes:10.1f}")
    print(f"Accuracy {right.sum() / counts.sum():.4f}")
    print(f"Over both classes: precision {precision:.4f}, recall {recall:.4f}, F1 {f1:.4f}")
    figure, matrix = figure_with_losses("Speed dating", results[0].losses, results[0].run, "accuracy")
    matrix.imshow(counts, cmap="Blues", vmin=0, vmax=2 * counts.max())
    for row, column in np.ndindex(2, 2):
        matrix.text(column, row, f"{counts[row, column]:.0f}", ha="center", va="center")
    matrix.set(xticks=(0, 1), xticklabels=("said no", "said yes"), yticks=(0, 1), yticklabels=("was no", "was yes"))
    matrix.grid(False)
    save_figure(figure, out)


if __name__ == "__main__":
    run_script(main)
