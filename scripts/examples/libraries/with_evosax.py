"""evosax: its SNES runs in JAX, `na.Problem` scores the solutions, and level 4 of the runner is learned."""

import jax
import jax.numpy as jnp
import numpy as np
from evosax.algorithms import SNES
from scoring import agent_success_rate, conclude

import neuro_agents as na


def main(env: str = "jump-runner-4", generations: int = 300, seed: int = 0) -> None:
    problem = na.Problem(env, hidden=[16], episodes=16, seed=seed)
    zeros = jnp.zeros(problem.solution_length)
    search = SNES(population_size=128, solution=zeros)
    params = search.default_params
    key, init_key = jax.random.split(jax.random.key(seed))
    state = search.init(init_key, zeros, params)

    before = agent_success_rate(problem.agent(np.asarray(state.mean)))
    for _ in range(generations):
        key, ask_key, tell_key = jax.random.split(key, 3)
        solutions, state = search.ask(ask_key, state, params)
        fitness = problem(np.asarray(solutions))  # this is not JAX code, so keep it outside `jax.jit`
        state, _ = search.tell(tell_key, solutions, -fitness, state, params)  # evosax minimises
    conclude(before, agent_success_rate(problem.agent(np.asarray(state.mean))))


if __name__ == "__main__":
    main()
