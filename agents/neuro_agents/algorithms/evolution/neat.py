"""NEAT, which evolves a network's structure along with its weights. neat-python breeds, and our rollout scores."""

import json
from collections.abc import Mapping
from math import prod
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field

from neuro_agents.algorithms.base import State
from neuro_agents.algorithms.evolution.base import MAX_POPULATION, EvolutionSettings, EvolutionTrainer
from neuro_agents.algorithms.evolution.neat_network import NeatPolicy, PaddedNetwork
from neuro_agents.algorithms.job import Job, Override
from neuro_agents.algorithms.settings import Count, Positive, Rate
from neuro_agents.common.checked import checked
from neuro_agents.common.seeds import seeded_for
from neuro_agents.policies import Policy
from neuro_agents.task import Task
from neuro_envs import UsageError
from neuro_envs.errors import import_extra

PICTURE_FILE = "network.png"
MAX_CONNECTIONS = 2**21  # of the first generation. Each is a Python object.
GROWS_ITS_OWN = "neat grows its own network, so it takes no policy and no start: choose ga to train those"


@checked
class NeatSettings(EvolutionSettings):
    population: Annotated[int, Field(ge=4, le=MAX_POPULATION)] = 150
    """How many genomes a generation has. neat-python: `pop_size`."""
    initial_scale: Positive = 1.0
    """The standard deviation of a new weight or bias. neat-python: `weight_init_stdev`."""
    max_nodes: Annotated[int, Field(ge=1, le=256)] = 16
    """The most hidden nodes that a genome may have. A mutation that would add another is undone. Every genome takes
    as long to run as the largest possible one."""
    max_depth: Annotated[int, Field(ge=1, le=16)] = 4
    """The most hidden nodes on one path from an input to an output. A mutation that would pass it is undone."""
    add_node_rate: Rate = 0.2
    """The chance that a child gains a node, which splits a connection. neat-python: `node_add_prob`."""
    delete_node_rate: Rate = 0.1
    """The chance that a child loses a hidden node. neat-python: `node_delete_prob`."""
    add_connection_rate: Rate = 0.5
    """The chance that a child gains a connection. neat-python: `conn_add_prob`."""
    delete_connection_rate: Rate = 0.2
    """The chance that a child loses a connection. neat-python: `conn_delete_prob`."""
    mutation_rate: Rate = 0.5
    """The chance that each of a child's weights and biases gets noise added. neat-python: `weight_mutate_rate`."""
    mutation_scale: Positive = 0.5
    """The standard deviation of that noise. neat-python: `weight_mutate_power`."""
    replace_rate: Rate = 0.02
    """The chance that a weight or bias is drawn anew instead. neat-python: `weight_replace_rate`."""
    compatibility_threshold: Positive = 3.0
    """Genomes that differ by less than this are of one species. A lower value gives more species."""
    survival_threshold: Annotated[float, Field(gt=0, le=1)] = 0.2
    """The fraction of each species, from its best down, that may be parents."""
    elitism: Annotated[int, Field(ge=0)] = 1
    """How many of the best of each species pass unchanged into the next generation."""
    max_stagnation: Count = 20
    """A species dies out after so many generations without a new best fitness, unless it is one of the best two."""


class NeatTrainer(EvolutionTrainer):
    Settings = NeatSettings

    def __init__(self, job: Job) -> None:
        import_extra("neat", "neat")  # not at the top, so that the settings can be listed without the extra
        from neuro_agents.algorithms.evolution import neat_breeding

        super().__init__(job)
        assert isinstance(job.policy, NeatPolicy)
        self.padded = job.policy.padded
        self.problem.spread.fill_(1)  # a genome's weights are used as they are
        self._breeding = neat_breeding
        self.search = neat_breeding.new_population(job.settings, self.padded)

    @classmethod
    def choose_policy(cls, task: Task, settings: Any, brought: Policy | None) -> Policy:
        inputs = task.shape[1] if task.per_action else prod(task.shape)
        outputs = 1 if task.per_action else task.outputs
        if settings.population * inputs * outputs > MAX_CONNECTIONS:
            raise UsageError(
                f"{settings.population:,} genomes with {inputs * outputs:,} connections each pass neat's limit of "
                f"{MAX_CONNECTIONS:,} in all: choose a smaller population or observation"
            )
        padded = PaddedNetwork(
            inputs=inputs,
            outputs=outputs,
            hidden=settings.max_nodes,
            depth=settings.max_depth,
            activation=settings.activation,
            head="scorer" if task.per_action else "best",
        )
        policy = NeatPolicy(padded)
        if brought and brought.network != policy.network:  # a resumed run brings its own network back
            raise UsageError(GROWS_ITS_OWN)
        return policy

    @classmethod
    def overrides(cls, job: Job) -> dict[str, Override]:
        if job.start:  # even a champion of NEAT's own, whose model holds weights and no genome
            raise UsageError(GROWS_ITS_OWN)
        return super().overrides(job)

    def evolve(self) -> tuple[torch.Tensor, torch.Tensor]:
        self.search.run(self._score, 1)
        self.search.reproduction.ancestors.clear()  # a family tree that nothing reads, and that grows without end
        return self._weights[self._scores.argmax()], self._scores

    def _score(self, genomes: list[tuple[int, Any]], config: Any) -> None:
        """neat-python's fitness function."""
        self._weights = self.tensor(self.padded.weights([genome for _, genome in genomes]))
        # An environment may seed or draw from the `random` module, which breeding goes on with afterwards.
        with seeded_for(self.problem.job, "scoring", self.problem.rounds):
            self._scores = self.problem.fitness_of(self._weights)
        for (_, genome), score in zip(genomes, self._scores.tolist(), strict=True):
            genome.fitness = score

    def population(self) -> tuple[torch.Tensor, torch.Tensor]:
        return self._weights, self._scores

    def state(self) -> State:
        record = self._breeding.snapshot(self.search)
        return super().state() | {"population": lambda: np.frombuffer(json.dumps(record()).encode(), np.uint8)}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        super().restore(state)
        self._breeding.restore(self.search, json.loads(state["population"].tobytes()))

    def pictures(self, weights: np.ndarray) -> dict[str, Any]:
        from neuro_agents.algorithms.evolution.neat_picture import draw_network

        return {PICTURE_FILE: draw_network(self.padded, weights, self.problem.job.task.name)}
