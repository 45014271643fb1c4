"""EvoTorch: `na.Problem` is an EvoTorch problem, so CoSyNE runs on it as it is, and learns level 3 of the runner."""

from evotorch.algorithms import Cosyne
from scoring import agent_success_rate, conclude

import neuro_agents as na


def main(env: str = "jump-runner-3", generations: int = 30, seed: int = 0) -> None:
    problem = na.Problem(env, hidden=[16], episodes=16, seed=seed)
    search = Cosyne(problem, popsize=256, tournament_size=4, mutation_stdev=0.3)

    before = agent_success_rate(problem.agent(search.population[0]))
    search.run(generations)
    conclude(before, agent_success_rate(problem.agent(search.status["pop_best"])))


if __name__ == "__main__":
    main()
