"""The same work as the strongest peers: CartPole, beside gymnax's population and rejax's PPO.

They are no dependencies: `pip install rejax==0.1.3 "gymnax<1"`.
"""

import sys
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

import numpy as np

from neuro_agents.algorithms.planning import plan_job
from neuro_agents.algorithms.rl.fused_ppo.trainer import FusedPpoTrainer
from neuro_agents.evaluation.evaluator import Evaluator
from neuro_agents.policies import DensePolicy
from neuro_agents.task import Task
from neuro_envs.core.network import Network
from scripts.benchmarks.measure import Row, Work, race
from scripts.examples import cart_pole

GAME = f"{cart_pole.__name__}:cart-pole"
NETWORK = Network((4, 16, 2))
NETWORKS = 256
EPISODES = 8
EPISODE_STEPS = 500
# PPO.
ENVS = 256
HORIZON = 64
MINIBATCHES = 8
EPOCHS = 4
HIDDEN = (64, 64)


def balancing_population() -> np.ndarray:
    """Copies of a network that keeps the pole up, with a little noise.

    gymnax always runs all 500 steps, while we stop when every episode has ended. With these, both do the same work.
    """
    inputs, hidden, outputs = NETWORK.sizes
    first = np.zeros((hidden, inputs))
    first[0] = 0.1, 0.5, 10, 2  # positive when the cart should go right
    first[1] = -first[0]
    second = np.zeros((outputs, hidden))
    second[1, 0] = 1
    second[0, 1] = 1
    weights = np.concatenate([first.ravel(), np.zeros(hidden), second.ravel(), np.zeros(outputs)])
    return (weights + np.random.default_rng(0).normal(0, 0.001, (NETWORKS, len(weights)))).astype(np.float32)


def gymnax_episodes(population: np.ndarray) -> Work:
    """Plays the population, with the networks and all the steps in one jitted scan. It counts first episodes' steps."""
    import gymnax
    import jax
    import jax.numpy as jnp

    env, params = gymnax.make("CartPole-v1")
    inputs, hidden, outputs = NETWORK.sizes

    def episode(weights: Any, key: Any) -> Any:
        first, first_bias, second, second_bias = jnp.split(
            weights, np.cumsum([hidden * inputs, hidden, outputs * hidden]).tolist()
        )

        def step(carry: Any, _: None) -> tuple[Any, None]:
            observation, state, is_running, steps = carry
            features = jax.nn.relu(first.reshape(hidden, inputs) @ observation + first_bias)
            action = jnp.argmax(second.reshape(outputs, hidden) @ features + second_bias)
            # `step_env` is `step` without the autoreset, which a fitness does not need. CartPole ignores the key.
            observation, state, _, terminated, _ = env.step_env(key, state, action, params)
            return (observation, state, is_running & ~terminated, steps + is_running), None

        start = (*env.reset(key, params), jnp.bool_(True), jnp.int32(0))
        (*_, steps), _ = jax.lax.scan(step, start, length=EPISODE_STEPS)
        return steps

    play = jax.jit(jax.vmap(jax.vmap(episode, (None, 0)), (0, None)))
    cpu = jax.devices("cpu")[0]
    weights = jax.device_put(population, cpu)
    keys = jax.device_put(jax.random.split(jax.random.key(0), EPISODES), cpu)
    return lambda: int(play(weights, keys).sum())


def our_episodes(env: str, population: np.ndarray, device: str) -> Work:
    evaluator = Evaluator(Task(env), DensePolicy(NETWORK), device)
    return lambda: evaluator.play(population, EPISODES, 0).steps.sum()


def rejax_ppo() -> Work:
    """One jitted round of collecting and updating."""
    import jax
    from rejax import PPO

    sizes = {"num_envs": ENVS, "num_steps": HORIZON, "num_minibatches": MINIBATCHES, "num_epochs": EPOCHS}
    ppo = PPO.create(env="CartPole-v1", agent_kwargs={"hidden_layer_sizes": HIDDEN, "activation": "tanh"}, **sizes)
    iterate = jax.jit(ppo.train_iteration)
    state = ppo.init_state(jax.random.PRNGKey(0))

    def work() -> int:
        nonlocal state
        state = jax.block_until_ready(iterate(state))
        return ENVS * HORIZON

    work()  # the second call compiles again, as the state's types settle
    return work


def fused_ppo(device: str) -> Work:
    settings = {"envs": ENVS, "generation_steps": HORIZON, "batch_size": ENVS * HORIZON // MINIBATCHES}
    layers = {"epochs": EPOCHS, "hidden": HIDDEN, "activation": "tanh"}
    trainer = FusedPpoTrainer(plan_job(GAME, "fused-ppo", device=device, settings=settings | layers))
    return lambda: trainer.step().steps


def rows(device: str) -> Iterator[Row]:
    if not (find_spec("gymnax") and find_spec("rejax")):
        print("Skipping the rows for gymnax and rejax, which are not installed", file=sys.stderr)
        return
    population = balancing_population()
    peer = gymnax_episodes(population)
    what = f"Steps of {NETWORKS} networks of 4-16-2, {EPISODES} episodes each"
    yield race(f"{what}, by the fused rollout", our_episodes(GAME, population, device), "gymnax", peer, 5)
    foreign = our_episodes("CartPole-v1", population, "cpu")
    yield race("The same on Gymnasium's `CartPole-v1`, as a foreign environment", foreign, "gymnax", peer)
    what = f"Steps of `fused-ppo`: {ENVS} environments x {HORIZON} steps, {MINIBATCHES} batches, {EPOCHS} epochs, 64-64"
    yield race(what, fused_ppo(device), "rejax", rejax_ppo(), 2)
