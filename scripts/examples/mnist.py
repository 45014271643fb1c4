"""Example, from EvoX's tutorial: Adam trains a 412-parameter network on MNIST, and a particle swarm improves it."""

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
FILES = {  # each with the start of its decompressed content's SHA-256
    "train-images-idx3-ubyte.gz": "ba891046e6505d7aadcbbe25680a0738",
    "train-labels-idx1-ubyte.gz": "65a50cbbf4e906d70832878ad85ccda5",
    "t10k-images-idx3-ubyte.gz": "0fa7898d509279e482958e8ce81c8e77",
    "t10k-labels-idx1-ubyte.gz": "ff7bcfd416de33731a308c3f266cc351",
}
IMAGE_HEADER_BYTES = 16
LABEL_HEADER_BYTES = 8
IMAGE_SHAPE = (1, 28, 28)

EPOCHS = 3  # of Adam
BATCH_SIZE = 100
IMAGES = 10_000  # that the swarm is scored on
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
    if "images" in name:
        return values[IMAGE_HEADER_BYTES:].reshape(-1, *IMAGE_SHAPE) / 255
    return values[LABEL_HEADER_BYTES:].long()


def load(folder: Path) -> tuple[Pair, Pair, Pair]:
    """The training, validation and test sets."""
    images, labels, test_images, test_labels = (read(folder, name) for name in FILES)
    cut = len(images) - VALIDATION
    return (images[:cut], labels[:cut]), (images[cut:], labels[cut:]), (test_images, test_labels)


def trained_by_adam(train: Pair, seed: int) -> nn.Module:
    torch.manual_seed(seed)
    network = nn.Sequential(
        nn.Conv2d(1, 3, kernel_size=3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(3, 3, kernel_size=3),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(3, 3, kernel_size=3),
        nn.ReLU(),
        nn.Conv2d(3, 3, kernel_size=3),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(12, 10),
    )
    images, labels = train
    adam = torch.optim.Adam(network.parameters(), lr=0.01)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(BATCH_SIZE):
            adam.zero_grad()
            nn.functional.cross_entropy(network(images[batch]), labels[batch]).backward()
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
    part = tuple(tensor[:images] for tensor in train)
    run = na.fine_tune(network, part, validation, test, generations=generations, seed=seed, device=device, out=out)
    print(f"Test accuracy: {run.before['test'].accuracy:.2%} by Adam, {run.after['test'].accuracy:.2%} after the swarm")


if __name__ == "__main__":
    run_script(main)
