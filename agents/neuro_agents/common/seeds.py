"""Seeds for different purposes, which must never meet."""

import hashlib
import random
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import numpy as np

from neuro_envs.errors import check_int

MAX_SEED = 2**63 - 1


def derive(seed: int, *purpose: str | int) -> int:
    """A seed for one purpose.

    Episode e of a set is seeded `seed + e`, so neighbouring seeds would share nearly all their episodes.
    Hashing keeps runs apart, and test episodes unseen.
    """
    text = "/".join(map(str, (check_int("seed", seed, 0, MAX_SEED), *purpose)))
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()) >> 2


def seeded_for(job: Any, *purpose: str | int) -> AbstractContextManager[None]:
    """The global generators, seeded for one part of a job."""
    return seeded_global_generators(derive(job.seed, "global generators", *purpose), job.device)


@contextmanager
def seeded_global_generators(seed: int, device: str = "cpu") -> Iterator[None]:
    """Seed the global generators of Python, NumPy and torch for a block, and then give the caller's back.

    Stable-Baselines3, dropout and some environments draw from these.
    """
    with ExitStack() as afterwards:
        afterwards.callback(random.setstate, random.getstate())
        random.seed(seed)
        afterwards.callback(np.random.set_state, np.random.get_state(legacy=False))
        np.random.seed(seed % 2**32)
        if torch := sys.modules.get("torch"):  # dense networks play without it
            generators = [torch.default_generator]
            if device != "cpu":
                torch.cuda.init()
                index = torch.device(device).index
                generators.append(
                    torch.cuda.default_generators[torch.cuda.current_device() if index is None else index]
                )
            for generator in generators:
                afterwards.callback(generator.set_state, generator.get_state())
                generator.manual_seed(seed)
        yield
