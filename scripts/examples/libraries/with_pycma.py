"""pycma: CMA-ES asks for solutions, `na.Problem` scores them, and level 4 of the runner is learned."""

import cma
import numpy as np
from scoring import agent_success_rate, conclude

import neuro_agents as na


def main(env: str = "jump-runner-4", generations: int = 300, seed: int = 1) -> None:
    problem = na.Problem(env, hidden=[16], episodes=16, seed=seed)
    options = {"popsize": 128, "seed": seed, "verbose": -9}  # pycma takes a seed of 0 to mean the clock
    search = cma.CMAEvolutionStrategy(np.zeros(problem.solution_length), 1.0, options)

    before = agent_success_rate(problem.agent(search.mean))
    for _ in range(generations):
        solutions = search.ask()
        search.tell(solutions, -problem(solutions))  # pycma minimises
    conclude(before, agent_success_rate(problem.agent(search.mean)))


if __name__ == "__main__":
    main()
