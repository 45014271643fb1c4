"""The two searches, behind one interface: each ranks a position's moves, and later picks among some of them."""

from typing import Any, Protocol

import numpy as np
import torch

from neuro_agents.policies import Policy
from neuro_agents.policies.compiled_message_passing import CompiledGraphNetwork
from neuro_agents.search.best_first import BestFirstSearch
from neuro_agents.search.gumbel import Assess, Search
from neuro_envs.core.batch import Batch
from neuro_envs.core.graph_planes import FORCED, MOVE, ROLE
from neuro_envs.devices import to_numpy

WIDTH = 16  # moves that the Gumbel search considers at the root
ROOT_NOISE = 0.1  # the scale of its Gumbel noise, which is enough to vary moves that are about equal

# The most boards in one forward pass.
CPU_BATCH_SIZE = 128
GPU_BATCH_SIZE = 2**14


class Ranker(Protocol):
    """A search of one position. Deadlines are times on `perf_counter`."""

    scores: np.ndarray  # the network's own, for each action

    def first_look(self, share: float, deadline: float) -> list[int]:
        """The moves worth considering, best first, after up to this `share` of the simulations."""

    def choose(self, moves: list[int], deadline: float) -> int:
        """The best of `moves`, after the rest of the simulations."""


def assessor(policy: Policy, module: Any, precision: str = "float32") -> Assess:
    """Wrap a policy and value network as the NumPy function that `Search` calls."""
    device = next(module.parameters()).device
    batch_size = CPU_BATCH_SIZE if device.type == "cpu" else GPU_BATCH_SIZE

    @torch.inference_mode()
    def assess(observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with torch.autocast(device.type, torch.bfloat16, enabled=precision == "bfloat16"):
            batches = torch.as_tensor(observations, device=device).split(batch_size)
            results = [module.assess(policy.preprocess(boards)) for boards in batches]
        logits, values = zip(*results, strict=True)
        return to_numpy(torch.cat(logits).float()), to_numpy(torch.cat(values).float())

    return assess


class GumbelRanker:
    """Sequential halving needs its whole budget at once, so the first look is the network's alone."""

    def __init__(
        self, assess: Assess, batch: Batch, mask: np.ndarray, simulations: int, rng: np.random.Generator
    ) -> None:
        self._assess = assess
        self._batch = batch
        self._mask = mask
        self._simulations = simulations
        self._rng = rng
        (self.scores,), _ = assess(batch.observe().observations)

    def first_look(self, share: float, deadline: float) -> list[int]:
        return [move for move in np.argsort(-self.scores, kind="stable").tolist() if self._mask[move]]

    def choose(self, moves: list[int], deadline: float) -> int:
        allowed = np.isin(np.arange(len(self.scores)), moves)[None]
        search = Search(self._batch, self._assess, self._simulations, WIDTH, allowed)
        return int(search.run(ROOT_NOISE * self._rng.gumbel(size=allowed.shape), deadline).moves[0])


class BestFirstRanker:
    def __init__(
        self, network: CompiledGraphNetwork, batch: Batch, mask: np.ndarray, simulations: int, rng: np.random.Generator
    ) -> None:
        self._simulations = simulations
        self._rng = rng
        observations = batch.observe().observations
        (self.scores,), _ = network.assess(observations)
        roles = observations[0, ROLE].ravel()[network.pixels]
        offered = roles == (FORCED if FORCED in roles else MOVE)
        allowed = mask != 0
        self._moves = np.flatnonzero(offered & allowed if (offered & allowed).any() else allowed).tolist()
        self._search = BestFirstSearch(batch, network, simulations, self._moves)

    def first_look(self, share: float, deadline: float) -> list[int]:
        if len(self._moves) < 2:
            return self._moves
        self._search.run(int(share * self._simulations), deadline)
        return self._search.ranking(self._rng)

    def choose(self, moves: list[int], deadline: float) -> int:
        self._search.keep_only(moves)
        self._search.run(deadline=deadline)
        return self._search.ranking(self._rng)[0]
