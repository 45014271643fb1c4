"""Store a small run of every algorithm, with how its model plays, for the tests of later versions.

Check out the commit of a format, and run: PYTHONPATH=tests python make_stored_runs.py format-1.zip
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import torch

import foreign
import neuro_agents as na

EVOLUTION = {"population": 8, "episodes": 2, "hidden": 2}
RL = {"envs": 4, "generation_steps": 8, "batch_size": 16}
BOARD_NETWORK = {"filters": 4, "depth": 1, "games": 4, "env_kwargs": {"rows": 2, "cols": 2}}


def threshold(space):
    return {"env": "Threshold-v0", "env_kwargs": {"space": space}}


RUNS = {
    **{algo: {"env": "jump-runner-4", "algo": algo, **EVOLUTION} for algo in ("ga", "pgpe", "snes", "cmaes", "random")},
    "classic": {"env": "jump-runner-4", "algo": "classic"},
    "pso": {"env": "jump-runner-4", "algo": "pso", "start": "jump-runner-3", "population": 4, "episodes": 2},
    "ppo": {"env": "jump-runner-4", "algo": "ppo", "hidden": 4, **RL},
    "dqn": {"env": "jump-runner-4", "algo": "dqn", "hidden": 4, **RL},
    "q-learning": {"env": "tic-tac-toe", "algo": "q-learning", "envs": 8},
    "imitation": {"env": "dots-and-boxes", "algo": "imitation", **BOARD_NETWORK},
    "self-play": {"env": "dots-and-boxes", "algo": "self-play", "think": 0.01, **BOARD_NETWORK},
    "other-level": {"env": "jump-runner-1", "env_kwargs": {"level": 4}, "goal_success": 1, **EVOLUTION},
    "ignored-settings": {"env": "jump-runner-4", "algo": "ppo", "start": "jump-runner-3", "hidden": 3, **RL},
    "model-opponent": {"env": "tic-tac-toe", "env_kwargs": {"opponent": "tic-tac-toe"}, **EVOLUTION},
    "uint8-dense": {**threshold("bytes-to-15"), **EVOLUTION},
    "uint8-image": {**threshold("image-to-5"), **EVOLUTION},
    "uint8-image-ppo": {**threshold("image-to-255"), "algo": "ppo", "hidden": 4, **RL},
    "uint8-module": {**threshold("dict"), "policy": "mlp", "population": 8},
    "batch-norm": {**threshold("float32"), "policy": "batch_norm_mlp", "population": 8},
    "batch-norm-ppo": {**threshold("float32"), "algo": "ppo", "policy": "batch_norm_mlp", **RL},
}


def store(folder, arguments):
    torch.manual_seed(0)
    module = getattr(foreign, arguments["policy"])() if "policy" in arguments else None
    options = dict(arguments.get("env_kwargs", {}))
    if "opponent" in options:
        options["opponent"] = na.load(options["opponent"])
    given = arguments | {"policy": module, "env_kwargs": options, "validation_episodes": 20, "device": "cpu"}
    na.train(**given, generations=2, out=folder)
    agent = na.load(folder, module=module).thinking(0)
    with agent.task.make() as env:
        scores = [agent.scores(env.reset(seed=seed)[0]).tolist() for seed in range(5)]
    facts = {
        "arguments": arguments,
        "scores": scores,
        "mean_return": na.evaluate(agent, 50).mean_return,
        "best_of_4_generations": [record.best for record in na.train(**given, generations=4).history],
    }
    (folder.parent / f"{folder.name}.json").write_text(json.dumps(facts))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        for name, arguments in RUNS.items():
            store(root / name, arguments)
        terms = {"seeds": 1, "generations": 2, "validation_episodes": 20, "population": 8, "device": "cpu"}
        na.compare("jump-runner-4", ["ga"], out=root / "comparison", **terms)
        torch.manual_seed(0)
        data = (torch.rand(20, 4), torch.arange(20) % 2)
        na.fine_tune(foreign.mlp(), data, population=4, generations=2, device="cpu", out=root / "module")
        for path in [*root.rglob("*.png"), *root.rglob(".lock")]:
            path.unlink()
        shutil.make_archive(sys.argv[1].removesuffix(".zip"), "zip", root)
