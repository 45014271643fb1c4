import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["SDL_VIDEODRIVER"] = "dummy"
os.environ["SDL_AUDIODRIVER"] = "dummy"
os.environ.setdefault("OMP_NUM_THREADS", "1")  # the test workers already fill the cores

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
