"""Run benchmarks, and keep the page that shows them."""

import importlib
import json
import platform
import re
from pathlib import Path
from typing import Annotated, Any

import typer

from neuro_agents.common.files import replacing, write_json
from neuro_envs.backends.thread_pool import THREADS
from scripts.benchmarks.measure import Row

DOCS = Path(__file__).parents[2] / "docs"
FIGURES = DOCS / "speed.json"
PAGE = DOCS / "speed.md"
COLUMNS = {"what": "What", "ours": "Ours", "peer": "Peer", "result": "Ratio"}
"""The fields of a `Row` that are published, with their headings."""
GROUPS = {
    "runner": ("runner:environments", "Runner environments"),
    "rollout": ("runner:rollouts", "Fused rollout"),
    "boards": ("boards:environments", "Board environments"),
    "connect-four": ("connect_four:rows", "Connect Four, the example game for two"),
    "adapters": ("adapters:rows", "Stable-Baselines3's VecEnv"),
    "learning": ("learning:quick", "Learning with default settings"),
    "level-4": ("level_4:rows", "The time to a trained agent on level 4"),
    "tic-tac-toe": ("learning:tic_tac_toe", "Evolving tic-tac-toe with default settings"),
    "boxes": ("learning:boxes", "Evolving dots-and-boxes with default settings"),
    "fused-ppo": ("reinforcement:rows", "PPO with default settings"),
    "own": ("research:speed", "Your own network, optimiser, fitness and opponent"),
    "own-learning": ("research:learning", "Memory, and learning against itself"),
    "neat": ("neat:speed", "NEAT"),
    "neat-learning": ("neat:learning", "NEAT with default settings"),
    "solver": ("boards:solving", "The dots-and-boxes solver"),
    "imitation": ("players:imitation", "Imitation in dots-and-boxes"),
    "player": ("players:strength", "The dots-and-boxes player"),
    "rematch": ("rematch:equal_time", "The dots-and-boxes player against its first release"),
    "handicap": ("rematch:handicap", "The same, with a twentieth of its time"),
    "thinking": ("players:thinking_time", "Elo ratings on 5x5 by thinking time, from 60 games a pair"),
    "ratings": ("players:ratings", "Elo ratings on 5x5, from 400 games a pair"),
    "swarm": ("tuning:speed", "The particle swarm"),
    "mnist": ("tuning:gains", "The particle swarm on MNIST"),
    "dashboard": ("dashboard:rows", "The dashboard"),
    "ray": ("scaling_out:ray", "Workers on Ray"),
    "cart-pole": ("cart_pole:rows", "CartPole beside gymnax and rejax"),
    "foreign": ("foreign:rows", "Foreign environments with default settings"),
    "foreign-vector": ("scaling_out:foreign_vector_env", "A foreign environment's vector form"),
    "interfaces": ("width:interfaces", "Every interface, small and large"),
    "trainers": ("width:trainers", "Every trainer and command"),
    "tenfold": ("width:tenfold", "Ten times the size"),
    "footprint": ("footprint:rows", "Start-up and memory"),
}


def hardware(device: str) -> str:
    if device != "cpu":
        import torch

        return torch.cuda.get_device_name()
    described = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", described.read_text()) if described.exists() else None
    return f"{THREADS} core{'s' * (THREADS > 1)} of {name[1] if name else platform.machine()}"


def terminal_line(row: Row) -> str:
    """With the target, which is for whoever measures and stays out of the page."""
    target = row.target + (" (not met)" if row.met is False else "")
    return f"| {row.what} | {row.ours} | {row.peer} | {row.result} | {target} |"


def table(rows: list[dict[str, str]]) -> list[str]:
    """The lines of a Markdown table, without the columns that are empty."""
    columns = [column for column in COLUMNS if any(row[column] for row in rows)]
    header, *body = ("| " + " | ".join(row[column] for column in columns) + " |" for row in [COLUMNS, *rows])
    return [header, "|---" * len(columns) + "|", *body]


def page(figures: dict[str, Any]) -> str:
    lines = [Path(__file__).with_name("method.md").read_text(encoding="utf-8")]
    for group, (_, title) in GROUPS.items():
        lines += [f"## {title}", ""]
        for device in ("cpu", "cuda"):
            if measured := figures.get(f"{group}/{device}"):
                lines += [f"`python -m scripts.benchmarks {group} --device {device}`, on {measured['hardware']}:", ""]
                lines += [*table(measured["rows"]), ""]
    return "\n".join(lines)


def stored_figures() -> dict[str, Any]:
    return json.loads(FIGURES.read_text(encoding="utf-8")) if FIGURES.exists() else {}


def write_page() -> None:
    with replacing(PAGE) as temporary:
        temporary.write_text(page(stored_figures()), encoding="utf-8")


def main(
    groups: Annotated[list[str] | None, typer.Argument(help=f"Of {', '.join(GROUPS)}. By default all.")] = None,
    device: str = "cpu",
    write: Annotated[bool, typer.Option("--write", help="Put the figures into docs/speed.json and speed.md.")] = False,
    page_only: Annotated[
        bool, typer.Option("--page-only", help="Measure nothing: rebuild docs/speed.md from docs/speed.json.")
    ] = False,
) -> None:
    """Time neuro-envs beside its peers."""
    for unknown in set(groups or ()) - set(GROUPS):
        raise typer.BadParameter(f"there is no group {unknown!r}")
    if page_only:
        if groups:
            raise typer.BadParameter("--page-only rebuilds the whole page, and takes no groups")
        write_page()
        return
    for group in groups or GROUPS:
        file, function = GROUPS[group][0].split(":")
        rows = []
        for row in getattr(importlib.import_module(f"scripts.benchmarks.{file}"), function)(device):
            print(terminal_line(row), flush=True)
            rows.append({column: getattr(row, column) for column in COLUMNS})
        if write and rows:
            write_json(FIGURES, stored_figures() | {f"{group}/{device}": {"hardware": hardware(device), "rows": rows}})
            write_page()


if __name__ == "__main__":
    typer.run(main)
