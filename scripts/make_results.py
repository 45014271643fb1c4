"""Compare the algorithms on all six environments, and write the tables and curves of docs/results.md.

    python -m scripts.make_results                  # every section
    python -m scripts.make_results jump-runner-4    # this section alone

The text before the first section is kept as it is, so check it against the new tables.
"""

import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from neuro_agents.common.files import replacing
from neuro_agents.runs.comparison import PLOT_FILE, TABLE_FILE
from scripts.benchmarks.__main__ import hardware

DOCS = Path(__file__).parents[1] / "docs"
ALGOS = "ga,pgpe,snes,cmaes,neat,fused-ppo,ppo,dqn"
RUNNER = f"--seeds 10 --algos {ALGOS},classic --set validation_episodes=1000"
CONTESTS = {
    "jump-runner-1": f"{RUNNER} --goal 0.99 --time-limit 2",
    "jump-runner-2": f"{RUNNER} --goal 0.99 --time-limit 2",
    "jump-runner-3": f"{RUNNER} --goal 0.99 --time-limit 2",
    "jump-runner-4": f"{RUNNER} --goal 0.9 --time-limit 8",
    "tic-tac-toe": f"--seeds 10 --algos {ALGOS},q-learning,imitation --time-limit 3",
    "dots-and-boxes": f"--seeds 10 --algos {ALGOS} --time-limit 4",
}


def section(env: str) -> str:
    command = f"compare {env} {CONTESTS[env]} --device cpu"
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-m", "neuro_agents", *shlex.split(command), "--out", folder], check=True)
        table = (Path(folder) / TABLE_FILE).read_text(encoding="utf-8")
        with replacing(DOCS / "images" / f"compare-{env}.png") as temporary:
            shutil.copy(Path(folder) / PLOT_FILE, temporary)
    return f"{env}\n\n`neuro-envs {command}`, on {hardware('cpu')}:\n\n{table}\n![Curves](images/compare-{env}.png)\n"


def main(
    envs: Annotated[list[str] | None, typer.Argument(help=f"Of {', '.join(CONTESTS)}. By default all.")] = None,
) -> None:
    """Run the comparisons again, and replace their sections of docs/results.md."""
    for unknown in set(envs or ()) - set(CONTESTS):
        raise typer.BadParameter(f"there is no section {unknown!r}")
    for env in envs or CONTESTS:
        new = section(env)
        introduction, *old = (DOCS / "results.md").read_text(encoding="utf-8").split("\n## ")
        sections = {text.partition("\n")[0]: text for text in [*old, new]}
        page = "\n## ".join([introduction, *(sections[name] for name in CONTESTS if name in sections)])
        with replacing(DOCS / "results.md") as temporary:
            temporary.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    typer.run(main)
