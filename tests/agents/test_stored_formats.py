"""Runs and models of every released format open, play the same and resume. tests/data/make_stored_runs.py made them."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

import foreign
import neuro_agents as na
from neuro_envs import UsageError

ARCHIVE = Path(__file__).parents[1] / "data" / "format-1.zip"
NAMES = [Path(name).stem for name in zipfile.ZipFile(ARCHIVE).namelist() if "/" not in name]
RESUMED_EXACTLY = {"ga", "classic", "pso", "random", "uint8-dense", "uint8-image", "uint8-module", "batch-norm"}


@pytest.fixture
def stored(tmp_path):
    shutil.unpack_archive(ARCHIVE, tmp_path)
    return tmp_path


@pytest.mark.parametrize("name", NAMES)
def test_a_run_plays_the_same_and_resumes(name, stored):
    facts = json.loads((stored / f"{name}.json").read_text())
    arguments = facts["arguments"]
    module = getattr(foreign, arguments["policy"])() if "policy" in arguments else None
    na.save(na.load(stored / name, module=module), stored / "copy.safetensors")
    for model in (stored / name, stored / "copy.safetensors"):
        agent = na.load(model, module=module).thinking(0)
        with agent.task.make() as env:
            scores = [agent.scores(env.reset(seed=seed)[0]) for seed in range(5)]
        np.testing.assert_allclose(scores, facts["scores"], atol=1e-5)
        assert na.evaluate(agent, 50).mean_return == facts["mean_return"]

    options = dict(arguments.get("env_kwargs", {}))
    if "opponent" in options:
        options["opponent"] = na.load(options["opponent"])
    given = arguments | {"policy": module, "env_kwargs": options}
    env_id = na.train(**given, out=stored / name, resume=True, generations=3).agent.env_id
    resumed = na.train(env_id, policy=module, out=stored / name, resume=True, generations=4)
    assert len(resumed.history) == 4
    if name in RESUMED_EXACTLY:
        assert [record.best for record in resumed.history] == facts["best_of_4_generations"]


def test_a_fine_tuning_run_refuses_another_start(stored):
    with pytest.raises(UsageError, match="has start"):
        na.fine_tune("jump-runner-2", env="jump-runner-4", out=stored / "pso", resume=True)


def test_a_comparison_and_a_modules_run_resume(stored):
    terms = {"seeds": 1, "generations": 2, "validation_episodes": 20, "population": 8, "device": "cpu"}
    before = json.loads((stored / "comparison" / "result.json").read_text())["standings"]
    comparison = na.compare("jump-runner-4", ["ga"], out=stored / "comparison", resume=True, **terms)
    assert [row.mean_return.value for row in comparison.standings] == [row["mean_return"]["value"] for row in before]

    torch.manual_seed(0)
    data = (torch.rand(20, 4), torch.arange(20) % 2)
    module = foreign.mlp()
    options = {"population": 4, "generations": 4, "device": "cpu"}
    resumed = na.fine_tune(module, data, out=stored / "module", resume=True, **options)
    torch.testing.assert_close(resumed.module.state_dict(), na.fine_tune(module, data, **options).module.state_dict())
