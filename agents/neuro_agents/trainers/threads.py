"""Torch's thread count, for the length of a block."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from neuro_agents.policies import DensePolicy, Policy


@contextmanager
def threads_for(policy: Policy) -> Iterator[None]:
    """One thread for a dense network: its tensors are small, and idle threads spin on cores that games need."""
    before = torch.get_num_threads()
    torch.set_num_threads(1 if isinstance(policy, DensePolicy) else before)
    try:
        yield
    finally:
        torch.set_num_threads(before)
