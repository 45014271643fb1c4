"""EvoTorch: its own `GymNE` problem and PGPE learn level 2 of the runner."""

from typing import Any

import gymnasium as gym
import torch
from evotorch.algorithms import PGPE
from evotorch.neuroevolution import GymNE
from scoring import conclude, success_rate

import neuro_envs

RUNNER = neuro_envs.resolve("jump-runner-2")
NETWORK = "Linear(obs_length, 16) >> Tanh() >> Linear(16, act_length)"
GENERATIONS = 40


def make_env(seed: int) -> gym.Env[Any, Any]:
    """GymNE never seeds an environment. One seeded reset fixes all the courses that follow."""
    env = gym.make(RUNNER)
    env.reset(seed=seed)
    return env


def main(seed: int = 0) -> None:
    torch.manual_seed(seed)
    # GymNE takes the largest output as the action. It knows no masks, and the runner needs none.
    problem = GymNE(make_env, NETWORK, env_config={"seed": seed})
    search = PGPE(problem, popsize=40, stdev_init=1.0, center_learning_rate=1.0, stdev_learning_rate=0.1)

    def score(**which: int) -> float:
        network = problem.to_policy(search.status["center"])
        return success_rate(lambda observations, _masks: network(observations).argmax(1), RUNNER, **which)

    before = score()
    for _ in range(GENERATIONS):
        search.step()
        # Good networks play long episodes, so stop early. These courses are not those of the test.
        if score(episodes=100, seed=seed) == 1:
            break
    conclude(before, score())


if __name__ == "__main__":
    main()
