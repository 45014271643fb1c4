import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["SDL_VIDEODRIVER"] = "dummy"
os.environ["SDL_AUDIODRIVER"] = "dummy"
os.environ.setdefault("OMP_NUM_THREADS", "1")  # the test workers already fill the cores
gc.set_threshold(50_000, 20, 100)  # the compilers make millions of objects, and each full collection walks them all

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no GPU")


@pytest.fixture
def reference_data():
    """Other people's data, which is not in this repository."""
    folder = os.environ.get("NEURO_ENVS_REFERENCE_DATA")
    if not folder:
        pytest.skip("NEURO_ENVS_REFERENCE_DATA is not set")
    return Path(folder)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command line in an empty folder, and returns (status, standard output, standard error)."""
    from neuro_agents.cli import main

    monkeypatch.chdir(tmp_path)

    def call(line):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        return stop.value.code, *capsys.readouterr()

    return call


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A real `neuro-envs serve`: its address, and its folder of runs."""
    from scripts.serving import served

    runs = tmp_path_factory.mktemp("served") / "runs"
    with served(runs) as address:
        yield address, runs
