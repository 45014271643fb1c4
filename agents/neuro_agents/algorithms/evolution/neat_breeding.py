"""neat-python's population: its configuration, and its state as plain values. Only this file needs neat-python."""

import tempfile
from collections.abc import Callable, Mapping
from configparser import ConfigParser
from itertools import count
from pathlib import Path
from typing import Any

import neat
from neat.genes import DefaultConnectionGene, DefaultNodeGene
from neat.species import Species

from neuro_agents.algorithms.evolution.neat_network import PaddedNetwork
from neuro_agents.common.deadline import check_time
from neuro_envs import UsageError

NODE_FIELDS = ("bias", "response", "activation", "aggregation", "time_constant")
MAX_WEIGHT = 30


class Genome(neat.DefaultGenome):
    """neat-python's genome, with linear outputs, and without the mutations that would outgrow the padded network."""

    nodes: dict[int, Any]
    connections: dict[tuple[int, int], Any]

    def configure_new(self, config: Any) -> None:
        super().configure_new(config)
        for key in config.output_keys:  # an activation would flatten different scores into ties
            self.nodes[key].activation = "identity"

    def mutate(self, config: Any) -> None:
        check_time()
        super().mutate(config)

    def mutate_add_node(self, config: Any) -> None:
        self._grow(super().mutate_add_node, config)

    def mutate_add_connection(self, config: Any) -> None:
        self._grow(super().mutate_add_connection, config)

    def _grow(self, mutation: Callable[[Any], None], config: Any) -> None:
        """Undo a mutation that passes the limits. Crossover cannot pass them: a child has one parent's structure."""
        nodes = dict(self.nodes)
        connections = dict(self.connections)
        enabled = [connection for connection in connections.values() if connection.enabled]
        mutation(config)
        if not config.padded.holds(self):
            self.nodes = nodes
            self.connections = connections
            for connection in enabled:  # a new node disables the connection that it splits
                connection.enabled = True


class Reproduction(neat.DefaultReproduction):
    @staticmethod
    def compute_spawn(fitness: list[float], sizes: list[int], population: int, smallest: int) -> list[int]:
        """The size of each species. neat-python raises if rounding leaves too many genomes, so take those off here."""
        if len(sizes) * smallest > population:
            raise UsageError(
                f"{len(sizes)} species with {smallest} elites each do not fit in a population of {population}: "
                "lower elitism, or raise population or compatibility_threshold"
            )
        spawn: list[int] = neat.DefaultReproduction.compute_spawn(fitness, sizes, population, smallest)
        for _ in range(sum(spawn) - population):
            spawn[spawn.index(max(spawn))] -= 1
        return spawn


def new_population(settings: Any, padded: PaddedNetwork) -> neat.Population:
    """The first generation, drawn from the `random` module. `settings` are `NeatSettings`."""
    parser = ConfigParser()
    parser.read_dict(_sections(settings, padded))
    with tempfile.TemporaryDirectory() as folder:  # neat-python reads its configuration only from a file
        path = Path(folder, "neat.ini")
        with path.open("w", encoding="utf-8") as file:
            parser.write(file)
        config = neat.Config(Genome, Reproduction, neat.DefaultSpeciesSet, neat.DefaultStagnation, str(path))
    config.genome_config.padded = padded
    config.genome_config.node_indexer = count(padded.outputs)
    return neat.Population(config)


def _sections(settings: Any, padded: PaddedNetwork) -> dict[str, dict[str, Any]]:
    weight = {
        "init_mean": 0,
        "init_stdev": settings.initial_scale,
        "mutate_rate": settings.mutation_rate,
        "mutate_power": settings.mutation_scale,
        "replace_rate": settings.replace_rate,
        "min_value": -MAX_WEIGHT,
        "max_value": MAX_WEIGHT,
    }
    always_one = dict.fromkeys(weight, 0) | {"init_mean": 1, "min_value": 1, "max_value": 1}
    genome = {
        "num_inputs": padded.inputs,
        "num_outputs": padded.outputs,
        "num_hidden": 0,
        "feed_forward": True,
        "initial_connection": "full_direct",
        "node_add_prob": settings.add_node_rate,
        "node_delete_prob": settings.delete_node_rate,
        "conn_add_prob": settings.add_connection_rate,
        "conn_delete_prob": settings.delete_connection_rate,
        "compatibility_disjoint_coefficient": 1.0,
        "compatibility_weight_coefficient": 0.5,
        **_named("weight", weight),
        **_named("bias", weight),
        **_named("response", always_one),
        **_named("activation", {"default": padded.activation, "options": padded.activation, "mutate_rate": 0}),
        **_named("aggregation", {"default": "sum", "options": "sum", "mutate_rate": 0}),
        **_named("enabled", {"default": True, "mutate_rate": 0.01}),
    }
    return {
        "NEAT": {
            "pop_size": settings.population,
            "no_fitness_termination": True,  # validation decides when a run ends
            "fitness_criterion": "max",
            "fitness_threshold": 0,
            "reset_on_extinction": True,
        },
        Genome.__name__: genome,
        Reproduction.__name__: {"elitism": settings.elitism, "survival_threshold": settings.survival_threshold},
        "DefaultSpeciesSet": {"compatibility_threshold": settings.compatibility_threshold},
        "DefaultStagnation": {
            "species_fitness_func": "max",
            "max_stagnation": settings.max_stagnation,
            "species_elitism": 2,
        },
    }


def _named(attribute: str, values: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{attribute}_{name}": value for name, value in values.items()}


def snapshot(population: neat.Population) -> Callable[[], dict[str, Any]]:
    """A function that gives the population as it is now, as JSON holds it. Lists keep the order that breeding sees."""
    genomes = list(population.population.values())  # their genes never change, so they can be read later
    record = {
        "generation": population.generation,
        "innovations": population.reproduction.innovation_tracker.global_counter,
        "counters": [_peek(owner, name) for owner, name in _counters(population)],
        "species": [
            {
                "key": species.key,
                "created": species.created,
                "last_improved": species.last_improved,
                "fitness_history": list(species.fitness_history),
                "representative": species.representative.key,
                "members": list(species.members),
            }
            for species in population.species.species.values()
        ],
    }
    return lambda: record | {"genomes": [_genome_record(genome) for genome in genomes]}


def restore(population: neat.Population, record: Mapping[str, Any]) -> None:
    """The inverse of `snapshot`."""
    genomes = {each["key"]: _genome_from(each) for each in record["genomes"]}
    population.population = genomes
    population.generation = record["generation"]
    population.reproduction.innovation_tracker.global_counter = record["innovations"]
    for (owner, name), value in zip(_counters(population), record["counters"], strict=True):
        setattr(owner, name, count(value))
    population.species.species = {}
    for each in record["species"]:
        species = Species(each["key"], each["created"])
        species.last_improved = each["last_improved"]
        species.fitness_history = each["fitness_history"]
        species.update(genomes[each["representative"]], {key: genomes[key] for key in each["members"]})
        population.species.species[species.key] = species


def _counters(population: neat.Population) -> list[tuple[Any, str]]:
    """Where neat-python keeps the `itertools.count` that numbers new genomes, nodes and species."""
    return [
        (population.reproduction, "genome_indexer"),
        (population.config.genome_config, "node_indexer"),
        (population.species, "indexer"),
    ]


def _peek(owner: Any, name: str) -> int:
    """A counter's next number. Reading uses it up, so the counter is replaced."""
    value: int = next(getattr(owner, name))
    setattr(owner, name, count(value))
    return value


def _genome_record(genome: Genome) -> dict[str, Any]:
    nodes = [[key, *(getattr(node, name) for name in NODE_FIELDS)] for key, node in genome.nodes.items()]
    connections = [[*key, gene.innovation, gene.weight, gene.enabled] for key, gene in genome.connections.items()]
    return {"key": genome.key, "nodes": nodes, "connections": connections}


def _genome_from(record: Mapping[str, Any]) -> Genome:
    genome = Genome(record["key"])
    for key, *values in record["nodes"]:
        genome.nodes[key] = DefaultNodeGene(key)
        for name, value in zip(NODE_FIELDS, values, strict=True):
            setattr(genome.nodes[key], name, value)
    for source, target, innovation, weight, enabled in record["connections"]:
        connection = DefaultConnectionGene((source, target), innovation=innovation)
        connection.weight = weight
        connection.enabled = enabled
        genome.connections[source, target] = connection
    return genome
