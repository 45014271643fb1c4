"""pyribs: MAP-Elites finds the best runner for each style of play, and draws its archive.

python scripts/examples/libraries/with_pyribs.py [PICTURE]
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from ribs.archives import GridArchive
from ribs.emitters import IsoLineEmitter
from ribs.schedulers import Scheduler
from ribs.visualize import grid_archive_heatmap
from scoring import agent_success_rate, conclude

import neuro_agents as na

CELLS = 25  # along each side of the archive
MAX_JUMPS = 55  # in an episode
POPULATION = 256


def draw(archive: GridArchive, picture: Path) -> None:
    figure = Figure(figsize=(6.4, 4.4), layout="constrained")
    axes = figure.subplots()
    grid_archive_heatmap(archive, axes, cmap="viridis", cbar_kwargs={"label": "Mean return"})
    axes.set_title("MAP-Elites on jump-runner-3: the best network in each cell")
    axes.set_xlabel("Jumps in an episode")
    axes.set_ylabel("Share of steps with jump pressed")
    picture.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(picture)
    print(f"{len(archive)} of {archive.cells} cells are filled: see {picture}")


def main(picture: Path = Path("runs/map-elites.png"), generations: int = 300, seed: int = 0) -> None:
    problem = na.Problem("jump-runner-3", hidden=[16], episodes=16, seed=seed)
    zeros = np.zeros(problem.solution_length)
    archive = GridArchive(solution_dim=len(zeros), dims=[CELLS, CELLS], ranges=[(0, MAX_JUMPS), (0, 1)], seed=seed)
    emitter = IsoLineEmitter(archive, x0=zeros, iso_sigma=0.3, line_sigma=0.2, batch_size=POPULATION, seed=seed)
    scheduler = Scheduler(archive, [emitter])

    before = agent_success_rate(problem.agent(zeros))
    for _ in range(generations):
        episodes = problem.play(scheduler.ask())
        # The measures say how a network plays, and so which cell it competes for.
        jumps = episodes.stats["jumps"].mean(axis=1)
        pressed = (episodes.stats["presses"] / episodes.steps).mean(axis=1)
        scheduler.tell(episodes.returns.mean(axis=1), np.column_stack([jumps, pressed]))
    draw(archive, picture)

    # An elite may have been lucky in its episodes, so all play again before the best is chosen.
    elites = archive.data("solution")
    conclude(before, agent_success_rate(problem.agent(elites[problem(elites).argmax()])))


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) > 1 else main()
