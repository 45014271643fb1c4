"""EvoX's tutorial: Adam trains a 412-parameter network on MNIST, and a particle swarm improves on it."""

import gzip
import hashlib
import urllib.request
import zlib
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer
from torch import nn

import neuro_agents as na
from neuro_agents.cli import run_script
from neuro_agents.common.files import replacing
from neuro_envs import UsageError

Pair = tuple[torch.Tensor, torch.Tensor]
SOURCE = "https://ossci-datasets.s3.amazonaws.com/mnist"  # of LeCun, Cortes and Burges
FILES = {  # and how the SHA-256 of each one's content begins
    "train-images-idx3-ubyte.gz": "ba891046e6505d7aadcbbe25680a0738",
    "train-labels-idx1-ubyte.gz": "65a50cbbf4e906d70832878ad85ccda5",
    "t10k-images-idx3-ubyte.gz": "0fa7898d509279e482958e8ce81c8e77",
    "t10k-labels-idx1-ubyte.gz": "ff7bcfd416de33731a308c3f266cc351",
}
IMAGES = 10_000
GENERATIONS = 30
VALIDATION = 10_000  # the last training images, which neither Adam nor the swarm learns from


def read(folder: Path, name: str) -> torch.Tensor:
    path = folder / name
    if not path.exists():
        with urllib.request.urlopen(f"{SOURCE}/{name}", timeout=60) as reply, replacing(path) as temporary:
            temporary.write_bytes(reply.read())
    try:
        content = gzip.decompress(path.read_bytes())
    except (gzip.BadGzipFile, EOFError, zlib.error):
        content = b""
    if not hashlib.sha256(content).hexdigest().startswith(FILES[name]):
        raise UsageError(f"{path} is not MNIST's file: delete it, and it is downloaded again")
    values = torch.tensor(np.frombuffer(content, np.uint8))
    return values[16:].reshape(-1, 1, 28, 28) / 255 if "images" in name else values[8:].long()


def load(folder: Path) -> tuple[Pair, Pair, Pair]:
    """For training, validation and the test."""
    images, labels, test_images, test_labels = (read(folder, name) for name in FILES)
    cut = len(images) - VALIDATION
    return (images[:cut], labels[:cut]), (images[cut:], labels[cut:]), (test_images, test_labels)


def trained_by_adam(train: Pair, seed: int) -> nn.Module:
    torch.manual_seed(seed)
    network = nn.Sequential(
        *(nn.Conv2d(1, 3, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(3, 3, 3), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(3, 3, 3), nn.ReLU()),
        *(nn.Conv2d(3, 3, 3), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(12, 10)),
    )
    adam = torch.optim.Adam(network.parameters(), 0.01)
    for _ in range(3):
        for batch in torch.randperm(len(train[0])).split(100):
            adam.zero_grad()
            nn.functional.cross_entropy(network(train[0][batch]), train[1][batch]).backward()
            adam.step()
    return network


def main(
    data: Annotated[Path, typer.Option(help="The folder with MNIST's four files, or for them.")] = Path("runs/mnist"),
    images: Annotated[int, typer.Option(min=1, help="Training images that the swarm is scored on.")] = IMAGES,
    generations: int = GENERATIONS,
    seed: int = 0,
    device: str = "auto",
    out: Annotated[Path | None, typer.Option(help="A folder for the best networks and the plot.")] = None,
) -> None:
    train, validation, test = load(data)
    network = trained_by_adam(train, seed)
    part = (train[0][:images], train[1][:images])
    run = na.fine_tune(network, part, validation, test, generations=generations, seed=seed, device=device, out=out)
    print(f"Test accuracy: {run.before['test'].accuracy:.2%} by Adam, {run.after['test'].accuracy:.2%} after the swarm")


if __name__ == "__main__":
    run_script(main)
