"""The trainer: collect experience in the kernel, then make several passes of updates over it."""

from collections.abc import Callable, Mapping
from itertools import pairwise
from math import prod
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from neuro_agents.algorithms.base import Generation, State, Trainer, check_finite_weights
from neuro_agents.algorithms.job import Job, Override
from neuro_agents.algorithms.rl.fused_ppo import compiled_gradients
from neuro_agents.algorithms.rl.fused_ppo.adam import Adam
from neuro_agents.algorithms.rl.fused_ppo.loss import METRICS
from neuro_agents.algorithms.rl.settings import PpoSettings, batch_size_override, learning_rate_after, training_tasks
from neuro_agents.algorithms.settings import OneOrMore, Positive, Rate
from neuro_agents.common.checked import checked
from neuro_agents.common.deadline import OutOfTimeError, check_time
from neuro_agents.common.seeds import derive
from neuro_agents.evaluation.evaluator import is_fusable_opponent, opponent_weights
from neuro_agents.policies import DensePolicy, Policy
from neuro_agents.policies.catalogue import Hidden
from neuro_agents.policies.preprocessing import Preprocessing
from neuro_agents.task import Task
from neuro_envs import UsageError
from neuro_envs.core.experience import Collector, Experience, Learner, RewardSettings, Tally, critic_inputs
from neuro_envs.core.network import Activation, Network
from neuro_envs.core.rollout import consecutive_seeds
from neuro_envs.devices import Array, backend_for, to_numpy

VALUE_WEIGHT = 0.5  # of the critic's loss, as in Stable-Baselines3
ACTOR_GAIN = 0.01  # of its last layer, so that the first policy is nearly uniform
MAX_STORED_NUMBERS = 2**30  # in a generation: 4 GB
USE_PPO = "Use --algo ppo for it"


@checked
class FusedPpoSettings(PpoSettings):
    hidden: Annotated[Hidden, OneOrMore] = (32, 32)
    activation: Activation = "relu"
    envs: Annotated[int, Field(ge=1, le=2**20)] = 256
    generation_steps: Annotated[int, Field(ge=2, le=2**16)] = 32
    """How many steps with a choice each environment takes in a generation. The steps between them are played too, but
    nothing is learnt from those. Stable-Baselines3: `n_steps`."""
    batch_size: Annotated[int, Field(ge=2, le=2**24)] = 1024
    epochs: Annotated[int, Field(ge=1, le=1000)] = 2
    learning_rate: Positive = 0.005
    gae: Rate = 0.9
    entropy: Rate = 0.01
    reward_scale: Annotated[float, Field(ge=0)] = 1
    failure_cost: Annotated[float, Field(ge=0)] = 0
    """In training, an episode that ends without success costs this much. It is not multiplied by `reward_scale`."""
    averaging: Annotated[Rate, Field(lt=1)] = 0
    """Validation plays a moving average of the weights, which keeps this fraction of itself in each generation.
    It is steadier than the latest weights."""


class Games(NamedTuple):
    """Those that are played against one opponent."""

    collector: Collector
    experience: Experience  # their rows of the whole
    opponent: Any  # None unless it is a network


class FusedPpoTrainer(Trainer):
    Settings = FusedPpoSettings
    prefers_cpu = True  # with the default sizes

    @classmethod
    def choose_policy(cls, task: Task, settings: Any, brought: Policy | None) -> Policy:
        if not task.game:
            raise UsageError(f"fused-ppo needs a compiled game, and {task.name} is a foreign environment. {USE_PPO}")
        if task.is_image and not brought:
            dense = DensePolicy(Network((prod(task.shape), *settings.hidden, task.outputs), settings.activation))
            return dense.with_preprocessing(Preprocessing.scaling_bytes(task))
        policy = super().choose_policy(task, settings, brought).for_task(task)
        if not policy.network or policy.network.graph.head == "binary":
            cause = f", because of {policy.obstacle}" if policy.obstacle else ""
            raise UsageError(f"fused-ppo cannot sample from this network in compiled code{cause}. {USE_PPO}")
        if policy.preprocessing not in (Preprocessing(), Preprocessing.scaling_bytes(task)):
            raise UsageError(f"fused-ppo cannot normalise observations as this network needs. {USE_PPO}")
        return policy

    @classmethod
    def overrides(cls, job: Job) -> dict[str, Override]:
        return batch_size_override(job.settings)

    def __init__(self, job: Job) -> None:
        assert job.task.game is not None
        rules = job.task.game.rules
        settings = job.settings
        self.job = job
        self.settings = settings
        self.policy = job.policy
        self._backend = backend_for(job.device)
        decisions = settings.envs * settings.generation_steps
        if (numbers := decisions * rules.observation.size) > MAX_STORED_NUMBERS:
            raise UsageError(
                f"a generation would observe {numbers:,} numbers, over the limit of {MAX_STORED_NUMBERS:,}"
            )

        self.critic = DensePolicy(Network((critic_inputs(rules), *settings.hidden, 1), settings.activation))
        rng = np.random.default_rng(derive(job.seed, "weights"))
        actor_weights = job.first_weights()
        if not actor_weights.any():
            actor_weights = orthogonal_weights(self.policy, ACTOR_GAIN, rng)
        weights = np.concatenate([actor_weights, orthogonal_weights(self.critic, 1, rng)])
        self.adam = Adam(self._backend.array(weights, np.float32), self._backend)
        self.gradients = self._choose_gradients()
        self.experience = Experience.empty(rules, decisions, self._backend)
        self._games = self._make_games()
        self._factors = self._backend.array([settings.clip, settings.entropy, VALUE_WEIGHT], np.float32)
        self._average = actor_weights
        self._rounds = 0
        self._steps = 0
        self._warm_up()

    def _choose_gradients(self) -> Callable[..., tuple[Array, Array]]:
        networks: Any = (self.policy.network, self.critic.network, self.job.task.outputs)
        if self._backend.on_host and compiled_gradients.fits(*networks):
            return compiled_gradients.CompiledGradients(*networks)
        from neuro_agents.algorithms.rl.fused_ppo.torch_gradients import TorchGradients

        return TorchGradients(self.policy, self.critic, self.job.task, self._backend)

    def _make_games(self) -> list[Games]:
        tasks = training_tasks(self.job)
        envs = self.settings.envs
        if envs < len(tasks):
            raise UsageError(f"envs must be at least the number of opponents, {len(tasks)}")
        seeds = consecutive_seeds(derive(self.job.seed, "training"), envs)
        bounds = [envs * share // len(tasks) for share in range(len(tasks) + 1)]
        per_game = self.settings.generation_steps
        assert self.policy.network is not None
        assert self.policy.preprocessing is not None
        learner = Learner(self.policy.network.graph, self.critic.network.graph, self.policy.preprocessing.divisor)
        games = []
        for task, (first, stop) in zip(tasks, pairwise(bounds), strict=True):
            assert task.game is not None
            opponent: Any = task.game.python_opponent and task.game.python_opponent.act
            if opponent and not is_fusable_opponent(opponent):
                raise UsageError(f"fused-ppo cannot play an opponent that runs in Python. {USE_PPO}")
            replier = opponent and opponent.policy.network.graph
            collector = Collector(task.game, learner, seeds[first:stop], self._backend, replier)
            rows = Experience(*(array[first * per_game : stop * per_game] for array in self.experience))
            games.append(Games(collector, rows, opponent))
        return games

    def _warm_up(self) -> None:
        """Compile now, so that no clock counts it. What the trial changes is undone."""
        before: Any = self.state()
        self.collect(0)
        self._learn_from(self._backend.array(np.arange(2)), 0)
        self.restore(before)

    def collect(self, seed: int) -> list[Tally]:
        """Fill the experience by playing with the present weights."""
        settings = self.settings
        reward_settings = RewardSettings(*(getattr(settings, name) for name in RewardSettings._fields))
        actor = self.adam.weights[: self.policy.size]
        critic = self.adam.weights[self.policy.size :]
        return [
            collector(
                actor, critic, opponent and opponent_weights(opponent), reward_settings, derive(seed, number), rows
            )
            for number, (collector, rows, opponent) in enumerate(self._games)
        ]

    def step(self) -> Generation:
        settings = self.settings
        seed = derive(self.job.seed, "training", self._rounds)
        tallies = self.collect(seed)
        steps = sum(tally.steps for tally in tallies)
        self._rounds += 1
        self._steps += steps
        metrics = self.update(np.random.default_rng(seed))

        weights = to_numpy(self.adam.weights[: self.policy.size])
        check_finite_weights(weights)
        kept = min(
            settings.averaging, 1 - 1 / self._rounds
        )  # a plain mean at first, so that the random weights drop out
        self._average = kept * self._average + (1 - kept) * weights
        episodes = sum(tally.episodes for tally in tallies)
        best = max(tally.best_return for tally in tallies) if episodes else None
        mean = sum(tally.return_sum for tally in tallies) / episodes if episodes else None
        return Generation(self._average, best, mean, steps, metrics=metrics)

    def update(self, rng: np.random.Generator) -> dict[str, float]:
        """Learn from the experience. Returns the mean metrics."""
        settings = self.settings
        advantages = self.experience.advantages
        count = len(advantages)
        advantages -= advantages.mean()
        advantages /= (advantages @ advantages / (count - 1)) ** 0.5 + 1e-8
        learning_rate = learning_rate_after(settings, self._steps)
        sums = self._backend.zeros(len(METRICS), np.float32)
        for _ in range(settings.epochs):
            order = self._shuffled(count, rng)
            for first in range(0, count, settings.batch_size):
                check_time()
                sums += self._learn_from(order[first : first + settings.batch_size], learning_rate)
        metrics = dict(zip(METRICS, (sums / (count * settings.epochs)).tolist(), strict=True))
        return metrics | {"learning_rate": learning_rate}

    def _shuffled(self, count: int, rng: np.random.Generator) -> Array:
        if self._backend.on_host:
            return rng.permutation(count)
        import torch  # the host would take longer to shuffle a large generation than the GPU to learn from it

        generator = torch.Generator(self._backend.device).manual_seed(int(rng.integers(2**63)))
        return torch.randperm(count, generator=generator, device=self._backend.device)

    def _learn_from(self, batch: Array, learning_rate: float) -> Array:
        gradient, metrics = self.gradients(self.adam.weights, self.experience, batch, self._factors)
        self.adam.step(gradient, len(batch), learning_rate)
        return metrics

    def unfinished(self, error: OutOfTimeError) -> Generation:
        return Generation(to_numpy(self.adam.weights[: self.policy.size]).copy(), None, None, self._steps)

    def _arrays(self) -> dict[str, Array]:
        """Those that training changes in place."""
        arrays = {"weights": self.adam.weights, "adam/means": self.adam.means, "adam/squares": self.adam.squares}
        for number, games in enumerate(self._games):
            arrays[f"games-{number}/states"] = games.collector.states
            arrays[f"games-{number}/returns"] = games.collector.episode_returns
        return arrays

    def state(self) -> State:
        copies: State = {name: array * 1 for name, array in self._arrays().items()}  # in NumPy and torch alike
        return copies | {"average": self._average, "counts": np.array([self._rounds, self._steps, self.adam.steps])}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        for name, array in self._arrays().items():
            array[:] = self._backend.array(state[name]).reshape(array.shape)
        self._average = state["average"].reshape(self.policy.size)
        self._rounds, self._steps, self.adam.steps = state["counts"].tolist()


def orthogonal_weights(policy: Policy, last_gain: float, rng: np.random.Generator) -> np.ndarray:
    """Orthogonal matrices and zero biases, as Stable-Baselines3 gives its own networks."""
    weights = np.zeros(policy.size, np.float32)
    matrices = [tensor for tensor in policy.split(weights).values() if tensor.ndim == 2]
    for matrix in matrices:
        left, _, right = np.linalg.svd(rng.standard_normal(matrix.shape), full_matrices=False)
        matrix[:] = (last_gain if matrix is matrices[-1] else 2**0.5) * left @ right
    return weights
