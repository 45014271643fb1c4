"""The algorithms. Each is one file and one line here, and loads only when it is asked for."""

import importlib
from typing import Any

ALGORITHMS = {
    "ga": ("evolution.ga:GeneticTrainer", "Genetic algorithm: tournaments, crossover, mutation, elitism"),
    "classic": ("evolution.classic:ClassicTrainer", "The original runner tutorial's genetic algorithm"),
    "pgpe": ("evolution.pgpe:PgpeTrainer", "Evolution strategy with mirrored samples and ranks"),
    "snes": ("evolution.strategies:SnesTrainer", "Separable natural evolution strategy"),
    "cmaes": ("evolution.strategies:CmaesTrainer", "Covariance matrix adaptation"),
    "neat": ("evolution.neat:NeatTrainer", "NEAT, which evolves the network's structure too; needs the extra `neat`"),
    "pso": ("evolution.pso:PsoTrainer", "Particle swarm around a trained model, as `finetune` runs it"),
    "ppo": ("rl.ppo:PpoTrainer", "Proximal policy optimisation; MaskablePPO on the boards"),
    "fused-ppo": ("rl.fused_ppo.trainer:FusedPpoTrainer", "PPO inside the compiled kernel, for compiled games"),
    "dqn": ("rl.dqn:DqnTrainer", "Deep Q-learning"),
    "q-learning": ("rl.q_learning:QTrainer", "Tabular Q-learning, for boards as small as tic-tac-toe"),
    "imitation": ("supervised.imitation:ImitationTrainer", "Gradient descent on a teacher's moves, for the boards"),
    "self-play": ("supervised.self_play:SelfPlayTrainer", "A policy and value network learns from its own tree search"),
    "value-iteration": (
        "supervised.value_iteration:ValueIterationTrainer",
        "A graph network learns by looking one move ahead, for dots-and-boxes",
    ),
    "random": ("evolution.random_search:RandomTrainer", "Random search, the baseline to beat"),
}
"""Name: ("module:class", description)."""


def trainer_class(algo: str) -> Any:
    from neuro_envs.errors import check_choice  # not at the top, as it would load Gymnasium for `--help`

    if ":" in str(algo):  # the caller's own, as MODULE:NAME
        return importlib.import_module(f"{__name__}.evolution.custom").CustomTrainer
    module, name = ALGORITHMS[check_choice("algo", algo, ALGORITHMS)][0].split(":")
    return getattr(importlib.import_module(f"{__name__}.{module}"), name)
