"""Torch's thread count, for the length of a block."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch

from neuro_agents.policies import Policy


@contextmanager
def one_thread() -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def threads_for(policy: Policy) -> AbstractContextManager[None]:
    """One thread for a dense network: its tensors are small, and idle threads spin on cores that games need."""
    return one_thread() if policy.network else nullcontext()
