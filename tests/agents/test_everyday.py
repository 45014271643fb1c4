"""TensorBoard, stopping from `on_progress`, plots, and what a notebook shows."""

import io
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import neuro_agents as na
from foreign import mlp
from neuro_agents.models.video import can_draw
from neuro_envs import UsageError, kit

SMALL = {"population": 16, "goal_success": None, "validation_episodes": 16}


def scalars(folder):
    events = EventAccumulator(str(folder)).Reload()
    return {tag: [(each.step, each.value) for each in events.Scalars(tag)] for tag in events.Tags()["scalars"]}


def test_tensorboard_has_each_generation_once_also_after_a_resume(tmp_path):
    na.train("jump-runner-3", out=tmp_path, generations=2, tensorboard=True, **SMALL)
    run = na.train("jump-runner-3", out=tmp_path, generations=4, tensorboard=True, resume=True)
    expected = [(record.steps, pytest.approx(record.best)) for record in run.history]
    assert scalars(tmp_path)["fitness/best"] == expected


def test_tensorboard_has_ppos_losses_entropy_and_kl(run, tmp_path):
    status, _, error = run("train jump-runner-1 --algo ppo --generations 1 --tensorboard --out a --set envs=8")
    assert status == 0, error
    logged = scalars(tmp_path / "a")
    assert {"train/policy_gradient_loss", "train/value_loss", "train/approx_kl"} <= logged.keys()
    assert -np.log(2) <= logged["train/entropy_loss"][0][1] < -0.3


def test_tensorboard_needs_a_folder():
    with pytest.raises(UsageError, match="`out`"):
        na.train("jump-runner-3", tensorboard=True)


def test_on_progress_stops_a_run_as_a_limit_would(tmp_path):
    settings = SMALL | {"validate_every": 2}
    stopped = na.train("jump-runner-3", out=tmp_path, on_progress=lambda p: np.int64(p.generation) == 3, **settings)
    limited = na.train("jump-runner-3", generations=3, **settings)
    assert stopped.stopped_by == "on_progress"
    assert len(stopped.history) == 3
    np.testing.assert_array_equal(stopped.agent.weights, limited.agent.weights)
    assert len(na.train("jump-runner-3", out=tmp_path, resume=True, generations=5).history) == 5


def test_a_callback_that_returns_something_else_stops_nothing():
    log = io.StringIO()
    assert len(na.train("jump-runner-3", generations=3, on_progress=lambda p: log.write("a"), **SMALL).history) == 3
    with pytest.raises(UsageError, match="on_progress must be a function"):
        na.train("jump-runner-3", on_progress=True, **SMALL)


def test_every_run_plots_and_shows_as_a_table(tmp_path):
    data = (torch.randn(40, 4), torch.randint(2, (40,)))
    runs = [na.train("tic-tac-toe", generations=1, **SMALL), na.fine_tune(mlp(), data, generations=1)]
    for number, run in enumerate(runs):
        assert run.plot()._repr_png_().startswith(b"\x89PNG")
        run.plot(tmp_path / f"{number}.png")
        assert Image.open(tmp_path / f"{number}.png").width > 500
    assert f"{runs[0].test.mean_return:.3f}" in runs[0]._repr_html_()
    assert "first to move, against random" in runs[0].test._repr_html_()
    assert f"{runs[1].after['validation'].accuracy:.2%}" in runs[1]._repr_html_()
    assert len(repr(runs[0])) < 200


def test_labels_stay_text_in_tables(tmp_path):
    label = "<b>a|b</b>"
    tournament = na.tournament("tic-tac-toe", {label: "random", "other": "easy"}, games=4)
    comparison = na.compare("jump-runner-1", {label: "ga"}, out=tmp_path, seeds=1, generations=1, **SMALL)
    for result in (tournament, comparison):
        assert "&lt;b&gt;a|b&lt;/b&gt;" in result._repr_html_()
        assert "a\\|b" in str(result)


def test_watch_gives_an_animation_and_overwrites_nothing(tmp_path):
    animation = na.watch("tic-tac-toe", tmp_path / "a.gif")
    assert Image.open(tmp_path / "a.gif").n_frames > 2
    assert na.watch("tic-tac-toe").gif == animation.gif == (tmp_path / "a.gif").read_bytes()
    assert animation._repr_html_().startswith('<img src="data:image/gif;base64,')
    with pytest.raises(UsageError, match="exists"):
        na.watch("tic-tac-toe", tmp_path / "a.gif")


def test_a_game_without_pictures_is_not_filmed(monkeypatch):
    agent = na.load("jump-runner-1")
    monkeypatch.setattr(agent.task, "game", replace(agent.task.game, viewer=kit.Viewer))
    assert not can_draw(agent)
    with pytest.raises(UsageError, match="draws no pictures"):
        na.watch(agent)
