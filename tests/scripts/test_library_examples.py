"""The scripts in scripts/examples/libraries/. Each exits with an error unless it learns."""

import importlib
from pathlib import Path

import pytest

from scripts.examples.libraries import run_all

MANUAL = Path(__file__).parents[2] / "docs" / "libraries.md"


def test_every_example_is_run_by_the_command_and_named_in_the_manual():
    files = {path.name for path in run_all.HERE.glob("with_*.py")}
    assert files == {f"with_{name}.py" for name in run_all.EXAMPLES}
    manual = MANUAL.read_text(encoding="utf-8")
    assert [name for name in files if name not in manual] == []


@pytest.mark.parametrize("name", ["pycma", "cosyne"])
def test_an_optimiser_that_is_always_installed_learns_level_3(name, monkeypatch, capsys):
    monkeypatch.syspath_prepend(run_all.HERE)
    importlib.import_module(f"with_{name}").main("jump-runner-3", generations=80)
    assert "0.0% before training" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pycma", "cosyne", "evosax", "pyribs"])
def test_an_optimiser_learns_as_the_command_runs_it(name, monkeypatch, tmp_path):
    """evosax and pyribs are first installed, each in a virtual environment of its own."""
    monkeypatch.chdir(tmp_path)
    assert run_all.run(name)
    assert (tmp_path / "runs" / "map-elites.png").exists() == (name == "pyribs")
