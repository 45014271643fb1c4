"""Train the models in models/ again: all of them, or those named. Each one's metadata has its command."""

import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import neuro_agents as na

MODELS = Path(__file__).parents[1] / "models"
RECIPES = {
    "jump-runner-1": "jump-runner-1 --device cpu",
    "jump-runner-2": "jump-runner-2 --device cpu",
    "jump-runner-3": "jump-runner-3 --device cpu",
    "jump-runner-4": (
        "jump-runner-4 --algo pgpe --device cpu --seed 100 --hidden 16 --population 128 --generations 4250"
        " --set episodes=4 --set horizon=null --set scouting=256 --set noise=0.45 --set learning_rate=0.2"
        " --set momentum=0.75 --set rank_power=2 --set initial_scale=1 --set averaging=0.99"
        " --set validate_every=250 --set validation_episodes=50000 --set goal_success=0.9998"
    ),
    "tic-tac-toe": "tic-tac-toe --device cpu --set goal_success=0.955 --time-limit 20",
    "tic-tac-toe-imitation": "tic-tac-toe --algo imitation --device cpu",
    "dots-and-boxes-imitation": "dots-and-boxes --algo imitation --device cpu --set precision=bfloat16",
    "dots-and-boxes": "dots-and-boxes --algo value-iteration --device cpu --time-limit 3300",
    "jump-runner-1-ppo": "jump-runner-1 --algo ppo",
    "jump-runner-2-ppo": "jump-runner-2 --algo ppo",
    "jump-runner-3-ppo": "jump-runner-3 --algo ppo",
    "jump-runner-4-ppo": "jump-runner-4 --algo ppo --seed 1 --time-limit 50",
    "tic-tac-toe-ppo": "tic-tac-toe --algo ppo --time-limit 30",
    "dots-and-boxes-ppo": "dots-and-boxes --algo ppo --set step_limit=600000",
}

if __name__ == "__main__":
    for name in sys.argv[1:] or RECIPES:
        with tempfile.TemporaryDirectory() as folder:
            arguments = ["train", *shlex.split(RECIPES[name]), "--out", folder]
            subprocess.run([sys.executable, "-m", "neuro_agents", *arguments], check=True)
            na.save(na.load(folder), MODELS / f"{name}.safetensors", overwrite=True)
