"""What pyproject.toml, constraints.txt and the README promise of versions. Only the slow tests use the network."""

import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
CONSTRAINTS = (ROOT / "constraints.txt").read_text(encoding="utf-8")
README = (ROOT / "README.md").read_text(encoding="utf-8")
EXTRAS = ("neat", "onnx", "pettingzoo", "tensorboard", "web")

# The libraries of test_private_parts.py.
PRIVATELY_USED = (
    "evotorch",
    "gymnasium",
    "llvmlite",
    "numba",
    "numba-cuda-mlir",
    "ray",
    "sb3-contrib",
    "stable-baselines3",
    "torch",
)


def requirements(*extras):
    lines = PROJECT["dependencies"] + [line for extra in extras for line in PROJECT["optional-dependencies"][extra]]
    return {requirement.name: requirement.specifier for requirement in map(Requirement, lines)}


def bounds(specifier, operator):
    return [Version(part.version) for part in specifier if part.operator == operator]


def pins(name):
    return [Version(version) for version in re.findall(rf"^{name}==(\S+)", CONSTRAINTS, re.MULTILINE)]


@pytest.mark.parametrize("name", PRIVATELY_USED)
def test_a_library_whose_private_parts_we_use_is_capped_at_its_tested_minor_version(name):
    tested = max(pins(name))
    assert bounds(requirements("cuda")[name], "<") == [Version(f"{tested.major}.{tested.minor + 1}")]


def test_every_dependency_has_a_floor_and_a_pin_in_its_range():
    for name, specifier in requirements("cuda", *EXTRAS).items():
        assert bounds(specifier, ">="), name
        assert pins(name), name
        assert all(pin in specifier for pin in pins(name)), name


def test_the_gymnasium_that_rllib_pins_is_allowed():
    assert "1.2.2" in requirements()["gymnasium"]


def test_the_constraints_are_resolved_for_all_systems_and_name_no_index():
    assert "--universal" in CONSTRAINTS
    assert "sys_platform == 'win32'" in CONSTRAINTS
    for line in CONSTRAINTS.splitlines():
        assert line.startswith("#") or not Requirement(line).url


def test_the_readme_gives_the_same_commands_for_windows():
    posix = re.findall(r"^python3 -m venv .*", README, re.MULTILINE)
    windows = [line.replace("python3", "py").replace(".venv/bin/", ".venv\\Scripts\\") for line in posix]
    assert len(posix) == 2
    assert re.findall(r"^py -m venv .*", README, re.MULTILINE) == windows


def test_the_install_check_finds_the_readmes_commands():
    from scripts.check_install import readme_extras

    assert readme_extras(README) == ["", "cuda", "dev"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pin", "replacement", "complaint"),
    [("cuda-toolkit", "cuda-toolkit==13.5.1", "No solution"), ("typer", "", "lacks typer")],
)
def test_the_install_check_refuses_bad_constraints(pin, replacement, complaint, tmp_path):
    from scripts.check_install import SYSTEMS, InstallError, resolve

    (tmp_path / "pyproject.toml").write_bytes((ROOT / "pyproject.toml").read_bytes())
    (tmp_path / "constraints.txt").write_text(re.sub(rf"(?m)^{pin}==.*", replacement, CONSTRAINTS))
    with pytest.raises(InstallError, match=complaint):
        resolve(SYSTEMS[0], "3.12", "", tmp_path)


@pytest.mark.slow
def test_the_main_job_runs_on_the_lowest_allowed_versions(tmp_path):
    """It downloads several GB on Linux. Only Python 3.11 has wheels of every floor: others get the lowest with one."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(*command, status=0):
        result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, check=False)
        assert result.returncode == status, result.stderr.decode(errors="replace")
        return (result.stdout if status == 0 else result.stderr).decode(errors="replace")

    uv = (sys.executable, "-m", "uv")
    venv = tmp_path / "venv"
    run(*uv, "venv", "--python", sys.executable, venv)
    lowest = ("--resolution", "lowest-direct", "--only-binary", ":all:", "--no-binary", "neuro-envs")
    run(*uv, "pip", "install", "--python", venv, *lowest, f"{ROOT}[{','.join(EXTRAS)}]")
    if sys.version_info[:2] == (3, 11) and sys.platform == "linux":
        listed = json.loads(run(*uv, "pip", "list", "--python", venv, "--format", "json"))
        installed = {package["name"]: [Version(package["version"])] for package in listed}
        floors = {name: bounds(specifier, ">=") for name, specifier in requirements(*EXTRAS).items()}
        assert {name: installed[name] for name in floors} == floors

    program = venv / ("Scripts" if os.name == "nt" else "bin") / "neuro-envs"
    assert "train" in run(program, "--help")
    assert run(program, "train", status=2).startswith("Error: Missing argument")
    assert run(program, "train", "tic-tac-toe", "--generations", "0", status=2).count("\n") == 1
    assert "Reached its goal" in run(program, "train", "jump-runner-3", "--out", "run")
    run(program, "export", "run", "--out", "dense.onnx")
    run(program, "export", "dots-and-boxes", "--out", "board.onnx")
    for algorithm in ("ppo", "dqn"):
        run(program, "train", "tic-tac-toe", "--algo", algorithm, "--generations", "2")
