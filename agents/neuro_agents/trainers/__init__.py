"""The algorithms. Each is one file and one line here, and loads only when it is asked for."""

ALGORITHMS = {
    "ga": ("ga:GeneticTrainer", "Genetic algorithm: tournaments, crossover, mutation, elitism"),
    "classic": ("classic:ClassicTrainer", "The original runner tutorial's genetic algorithm"),
    "pgpe": ("strategies:PgpeTrainer", "Evolution strategy with mirrored samples and ranks"),
    "snes": ("strategies:SnesTrainer", "Separable natural evolution strategy"),
    "cmaes": ("strategies:CmaesTrainer", "Covariance matrix adaptation"),
    "pso": ("pso:PsoTrainer", "Particle swarm around a trained model, as `finetune` runs it"),
    "ppo": ("ppo:PpoTrainer", "Proximal policy optimisation; MaskablePPO on the boards"),
    "dqn": ("dqn:DqnTrainer", "Deep Q-learning"),
    "q-learning": ("q_learning:QTrainer", "Tabular Q-learning, for tic-tac-toe"),
    "imitation": ("imitation:ImitationTrainer", "Gradient descent on a teacher's moves, for the boards"),
    "self-play": ("self_play:SelfPlayTrainer", "A policy and value network learns from its own tree search"),
    "random": ("random_search:RandomTrainer", "Random search, the baseline to beat"),
}
"""Name: ("file:class", description)."""
