"""Will someone want a second date? A 3-4-2 tanh network learns it from how they rated the first.

The task is from James Weaver's Machine Learning Exposed workshop, and its data from Fisman and Iyengar's study.
"""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
import typer
from torch import nn

import neuro_agents as na
from neuro_agents.cli import run_script
from neuro_agents.runs.plot import save_figure
from neuro_envs import UsageError
from neuro_envs.tables import read_table
from scripts.examples.lesson import Out, descend, figure_with_losses

COLUMNS = ("decision", "attractive", "intelligent", "fun")
FEWEST_ROWS = 20


def read(path: Path) -> torch.Tensor:
    table = read_table(path, COLUMNS)
    table.require(np.isin(table.values[:, 0], (0, 1)), "the decision must be 0 or 1")
    table.require((abs(table.values) < 1e6).all(1), "a rating must be less than a million")
    if len(table.values) < FEWEST_ROWS:
        raise UsageError(f"{path} has {len(table.values)} rows, and splitting it takes {FEWEST_ROWS}")
    return torch.tensor(table.values, dtype=torch.float32)


def learn(rows: torch.Tensor, seed: int) -> tuple[list[float], Any, torch.Tensor]:
    """Returns the losses, the swarm's run, and the test's confusion matrix, with a row for each true decision."""
    torch.manual_seed(seed)
    train, test = rows[torch.randperm(len(rows))].tensor_split([round(0.65 * len(rows))])
    mean = train[:, 1:].mean(0)
    deviation = train[:, 1:].std(0).clamp(min=1e-6)
    (x, y), (test_x, test_y) = (((part[:, 1:] - mean) / deviation, part[:, 0].long()) for part in (train, test))
    network = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2))
    adam = torch.optim.Adam(network.parameters(), 0.05)
    losses = list(descend(adam, lambda: nn.functional.cross_entropy(network(x), y), 200))
    run = na.fine_tune(network, (x, y), fitness="accuracy", seed=seed)  # accuracy has no gradient
    return losses, run, torch.bincount(2 * test_y + run.module(test_x).argmax(1), minlength=4).reshape(2, 2)


def main(
    data: Annotated[Path, typer.Argument(help=f"A CSV file: {', '.join(COLUMNS)}.")],
    splits: Annotated[int, typer.Option(min=1, help="The figures are means over this many.")] = 5,
    seed: int = 0,
    out: Out = Path("runs/speed-dating.png"),
) -> None:
    rows = read(data)
    results = [learn(rows, seed + split) for split in range(splits)]
    counts = torch.stack([confusion for *_, confusion in results]).float().mean(0)
    right = counts.diag()
    precision, recall = ((right / counts.sum(axis).clamp(min=1e-9)).mean() for axis in (0, 1))
    print(f"{len(rows):,} rows. On the 35% that were held out:\n{'':10}{'said no':>10}{'said yes':>10}")
    for name, (no, yes) in zip(("was no", "was yes"), counts, strict=True):
        print(f"{name:10}{no:10.1f}{yes:10.1f}")
    print(f"Accuracy {right.sum() / counts.sum():.4f}")
    print(
        f"Over both classes: precision {precision:.4f}, recall {recall:.4f}, F1 {2 / (1 / precision + 1 / recall):.4f}"
    )
    figure, matrix = figure_with_losses("Speed dating", *results[0][:2], "accuracy")
    matrix.imshow(counts, cmap="Blues", vmin=0, vmax=2 * counts.max())
    for row, column in np.ndindex(2, 2):
        matrix.text(column, row, f"{counts[row, column]:.0f}", ha="center", va="center")
    matrix.set(xticks=(0, 1), xticklabels=("said no", "said yes"), yticks=(0, 1), yticklabels=("was no", "was yes"))
    matrix.grid(False)
    save_figure(figure, out)


if __name__ == "__main__":
    run_script(main)
