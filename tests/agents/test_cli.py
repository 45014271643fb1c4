import gc
import io
import json
import subprocess
import sys

import pytest
from PIL import Image


def test_the_main_job_leaves_a_model_a_log_a_plot_and_a_gif(run, tmp_path):
    status, out, _ = run("train jump-runner-3 --json")
    summary = json.loads(out)
    folder = tmp_path / summary["folder"]
    assert (status, summary["solved"], folder.name) == (0, True, "jump-runner-3-ga")
    assert len((folder / "log.jsonl").read_text().splitlines()) == summary["generations"]
    assert Image.open(folder / "progress.png").width > 600
    assert Image.open(folder / "play.gif").n_frames > 300
    assert json.loads(run(f"evaluate {folder} --json")[1]) == summary["test"]


def test_each_run_gets_a_new_folder_and_resume_takes_the_latest(run, tmp_path):
    line = "train jump-runner-4 --population 8 --hidden 16 --set crossover=sbx --env-arg frame_skip=50"
    for generations in (1, 2):
        run(f"{line} --generations {generations}")
    status, out, _ = run(f"{line} --resume --generations 4")
    assert status == 0
    assert "generation limit after 4 generations" in out
    assert [
        len(log.read_text().splitlines())
        for log in sorted(tmp_path.glob("runs/*/log.jsonl"), key=lambda p: p.parent.name)
    ] == [1, 4]


def test_a_classic_model_goes_out_as_json_and_comes_back(run):
    assert run("train jump-runner-2 --algo classic --generations 2 --out old")[0] == 0
    assert run("export old") == (0, "Wrote old.json\n", "")
    assert run("export old")[0] == 2
    assert run("export old --force")[0] == 0
    assert run("evaluate old.json --env jump-runner-2 --episodes 50") == run("evaluate old --episodes 50")


def test_watch_writes_a_gif_or_shows_text(run, tmp_path):
    course = "--env-arg course=40,40,40,40,40,40,40,40,70,40"
    assert run(f"watch jump-runner-1 --out a.gif {course}")[0] == 0
    assert Image.open(tmp_path / "a.gif").size == (600, 300)
    assert "passed" in run(f"watch jump-runner-1 {course}")[1]


@pytest.mark.parametrize("opponent", ["perfect", "tic-tac-toe"])
def test_a_person_plays_in_the_terminal_and_is_asked_again_after_a_bad_move(run, monkeypatch, opponent):
    monkeypatch.setattr("sys.stdin", io.StringIO("\n".join(["x", *"012345678"]) + "\n"))
    status, out, _ = run(f"play tic-tac-toe --opponent {opponent} --env-arg seat=first --seed 0")
    assert (status, out.splitlines()[-1]) == (0, "O wins")
    assert "Choose one of 0, 1, 2" in out


def test_compare_prints_a_row_for_each_algorithm_and_random_search(run, tmp_path):
    status, out, _ = run("compare jump-runner-1 --algos ga --seeds 1 --goal 0.9 --set validation_episodes=100 --json")
    assert (status, [(row["algo"], row["failed"]) for row in json.loads(out)["standings"]]) == (
        0,
        [("ga", 0), ("random", 0)],
    )
    assert (tmp_path / "runs/jump-runner-1-compare/table.md").exists()


def test_settings_shows_each_ones_meaning_and_the_default_that_applies(run):
    shown = json.loads(run("settings jump-runner-4 --algo ppo --json")[1])
    assert (shown["envs"]["default"], shown["discount"]["other_names"]) == (256, {"Stable-Baselines3": "gamma"})
    assert not shown["convolutions"]["applies"]
    assert "population = 256\n    How many networks a generation has." in run("settings jump-runner-4")[1]


def test_the_page_of_settings_is_up_to_date():
    from scripts import make_settings

    assert make_settings.PAGE.read_text(encoding="utf-8") == make_settings.page()


def test_list_names_everything(run):
    listed = json.loads(run("list --json")[1])
    assert listed["environments"]["jump-runner-4"] == "NeuroEnvs/JumpRunnerLevel4-v0"
    assert "cmaes" in listed["algorithms"]
    assert "jump-runner-4" in listed["models"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train nowhere", "unknown environment 'nowhere'"),
        ("train", "ENV"),
        ("fly", "fly"),
        ("train jump-runner-1 --seed x", "--seed"),
        ("train jump-runner-1 --set population", "NAME=VALUE"),
        ("train jump-runner-1 --set seed=1", "not a setting"),
        ("train jump-runner-1 --generations 0", "generations"),
        ("train jump-runner-1 --env-arg rows=5", "unknown option 'rows'"),
        ("train CartPole-v1 --env-arg rows=5", "cannot make CartPole-v1"),
        ("train CartPole-v1 --algo classic", "for the jump-runner"),
        ("train jump-runner-1 --resume", "holds no run"),
        ("train jump-runner-1 --device gpu", "device must be"),
        ("compare jump-runner-1 --algos ga,magic", "algo must be one of"),
        ("compare jump-runner-1 --set ppo.time_limit=99", "all must share"),
        ("play tic-tac-toe --opponent sly", "opponent must be one of"),
        ("play dots-and-boxes --env-arg rows=99", "rows must be"),
        ("evaluate nothing", "no file, folder or shipped model"),
        ("evaluate .", "holds no model.safetensors"),
        ("evaluate jump-runner-1 --episodes 0", "episodes must be"),
        ("export jump-runner-1 --out a.json", "--algo classic"),
        ("play jump-runner-1", "no screen"),
    ],
)
def test_a_mistake_gets_one_line_and_status_2_and_leaves_nothing_behind(run, line, cause, tmp_path):
    status, out, error = run(line)
    assert (status, out, error.count("\n")) == (2, "", 1)
    assert cause in error
    assert not list(tmp_path.iterdir())


def output_and_imports(line):
    """What a command prints in a process of its own, and the modules that it imports."""
    command = [sys.executable, "-X", "importtime", "-m", "neuro_agents", *line.split()]
    trace = subprocess.run(command, capture_output=True, text=True, check=True)
    return trace.stdout, {row.split()[-1] for row in trace.stderr.splitlines() if row.strip()}


def test_help_loads_nothing_heavy():
    output, modules = output_and_imports("--help")
    assert "evaluate" in output
    assert not {"numpy", "gymnasium", "torch", "pydantic"} & modules


def test_evaluating_a_dense_model_loads_no_library_for_training_or_drawing():
    output, modules = output_and_imports("evaluate jump-runner-3")
    assert "success" in output
    assert "numba" in modules
    heavy = {"torch", "evotorch", "stable_baselines3", "ray", "pandas", "scipy.stats", "matplotlib", "PIL", "pygame"}
    assert not heavy & modules


def test_a_command_gives_the_garbage_collector_back_as_it_was(run):
    before = gc.get_threshold()
    run("list")
    assert gc.get_threshold() == before
