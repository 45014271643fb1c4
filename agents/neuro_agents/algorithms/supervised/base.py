"""What imitation, self-play and value iteration share: a network that learns samples by gradient descent."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from time import perf_counter
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import nn

from neuro_agents.algorithms.base import Generation, State, Trainer
from neuro_agents.algorithms.job import Job, Override
from neuro_agents.algorithms.optimisers import optimiser_state, restore_optimiser
from neuro_agents.algorithms.settings import Positive, Rate, Settings
from neuro_agents.common.checked import checked
from neuro_agents.common.deadline import OutOfTimeError, check_time
from neuro_agents.common.seeds import derive, seeded_global_generators
from neuro_agents.policies import Policy, policy_from
from neuro_agents.policies.boards import BoardNetwork
from neuro_agents.policies.catalogue import Depth, Filters
from neuro_agents.policies.threads import threads_for
from neuro_agents.search.tree import ILLEGAL
from neuro_agents.task import Task
from neuro_envs import UsageError

WARM_UP_UPDATES = 50
FINAL_RATE = 0.02  # of the learning rate, when the run reaches its limit
MAX_NUMBERS = 2**30  # observed numbers in the games of one generation

BatchSize = Annotated[int, Field(ge=2, le=2**16)]
Think = Annotated[float, Field(ge=0.01, le=60)]


@checked
class GradientSettings(Settings):
    boards: Annotated[tuple[dict[str, int], ...], Field(max_length=16)] = ()
    """The board sizes to train on, such as `[{"rows": 3, "cols": 4}]`. By default the environment's own. A size
    that is named twice is played twice as often."""
    games: Annotated[int, Field(ge=1, le=2**16)] = 64
    """How many games are played on each board in a generation."""
    batch_size: BatchSize = 128
    """How many positions one update learns from."""
    learning_rate: Positive = 3e-3
    """The step size of AdamW, and in value iteration of Muon too. It falls linearly as the run nears its limit."""
    weight_decay: Rate = 0.01
    """AdamW's weight decay."""
    precision: Literal["float32", "bfloat16"] = "float32"
    """`float32`, or `bfloat16`, which is quicker where the processor has it."""
    filters: Filters = 64
    """How many channels each convolution of a board network has, or how many numbers each link of a graph network."""
    depth: Depth = 6
    """How many convolutions a board network has, or in self-play how many residual blocks, or in value
    iteration how many rounds of messages."""


class Samples(NamedTuple):
    """Positions of one board, with what to learn in each."""

    observations: torch.Tensor
    masks: torch.Tensor
    targets: torch.Tensor  # a weight for each action: 1 for all that are right, or else probabilities
    values: torch.Tensor  # for the player to move

    def rows(self, chosen: Any) -> "Samples":
        return Samples(*(part[chosen] for part in self))

    @classmethod
    def joined(cls, parts: Sequence["Samples"]) -> "Samples":
        return cls(*map(torch.cat, zip(*parts, strict=True)))


def board_tasks(job: Job) -> list[Task]:
    """The boards to play on, with the trainer moving for both sides."""
    tasks = [job.task.but(opponent=None, **board) for board in job.settings.boards or [{}]]
    if (
        numbers := sum(job.settings.games * task.board.longest_game * np.prod(task.shape) for task in tasks)
    ) > MAX_NUMBERS:
        raise UsageError(f"a generation's games would hold {numbers:,} numbers, over the limit of {MAX_NUMBERS:,}")
    return tasks


def board_policy(task: Task, settings: Any, kind: str) -> Policy | None:
    """A fully convolutional network, if the observation is planes."""
    if not (task.game and task.game.two_players):
        raise UsageError(f"imitation, self-play and value-iteration are for the two-player games, not {task.name}")
    layout = task.game.rules.observation.layout
    sizes = {"planes": task.shape[0], "layout": layout, "filters": settings.filters, "depth": settings.depth}
    return policy_from({"kind": kind, **sizes}) if layout else None


class GradientTrainer(Trainer):
    """A subclass supplies `batches`, and may add to `loss`."""

    improves_steadily = True

    @classmethod
    def overrides(cls, job: Job) -> dict[str, Override]:
        return {"opponents": Override(f"{job.algo} chooses the players of its games itself")}

    def __init__(self, job: Job) -> None:
        self.job = job
        self.settings = job.settings
        self.policy = job.policy
        assert job.task.game is not None
        self.symmetries = (0, *job.task.game.rules.observation.symmetries)
        self.module: Any = job.policy.module(job.first_weights())
        if not any(tensor.any() for tensor in self.module.parameters()):
            with seeded_global_generators(derive(job.seed, "weights")):
                self.module.apply(lambda layer: getattr(layer, "reset_parameters", lambda: None)())
        self.module.to(job.device, memory_format=torch.channels_last).eval()
        self.learned = [tensor for tensor in self.module.parameters() if tensor.requires_grad]
        self.optimiser = torch.optim.AdamW(self.learned, weight_decay=self.settings.weight_decay, fused=True)
        self.rounds = 0  # generations so far
        self.updates = 0
        self.steps = 0  # in this generation
        self.all_steps = 0
        self.seconds = 0.0

    @abstractmethod
    def batches(self, rng: np.random.Generator) -> Iterator[Samples]:
        """One generation's. Add the moves that were played for them to `steps`."""

    def is_finished(self) -> bool:
        return False

    def step(self) -> Generation:
        began = perf_counter()
        self.steps = 0
        agreement = []
        rng = np.random.default_rng(derive(self.job.seed, "training", self.rounds))
        with threads_for(self.policy):
            for samples in self.batches(rng):
                check_time()
                agreement.append(self._learn(samples, self.symmetries[rng.integers(len(self.symmetries))]))
            finished = self.is_finished()
        weights = self.policy.weights_of(self.module)
        if not np.isfinite(weights).all():
            raise UsageError("the weights have become NaN or infinite: lower the learning_rate")
        self.rounds += 1
        self.all_steps += self.steps
        self.seconds += perf_counter() - began
        mean = float(torch.stack(agreement).mean()) if agreement else None
        return Generation(weights, None, mean, self.steps, finished)

    def progress(self) -> float:
        """The share of the run's nearest limit that is used up."""
        used = {"generations": self.rounds, "time_limit": self.seconds, "step_limit": self.all_steps}
        return max(amount / (getattr(self.settings, limit) or np.inf) for limit, amount in used.items())

    def _learning_rate(self) -> float:
        """A linear warm-up, times a linear decay towards the end of the run."""
        warm_up = min(self.updates / WARM_UP_UPDATES, 1)
        return self.settings.learning_rate * warm_up * max(1 - self.progress(), FINAL_RATE)

    def _learn(self, samples: Samples, symmetry: int) -> torch.Tensor:
        """One update. Returns how often the network agreed with the targets."""
        self.updates += 1
        self.optimiser.param_groups[0]["lr"] = self._learning_rate()
        self.module.train()
        loss, agreement = self.objective(samples, symmetry)
        self.optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.learned, 1, foreach=True)
        self.optimiser.step()
        self.module.eval()
        return agreement

    def objective(self, samples: Samples, symmetry: int) -> tuple[torch.Tensor, torch.Tensor]:
        """The loss, and how often the network agrees with the targets."""
        scores, values = self.predict(samples.observations, samples.masks, symmetry)
        return self.loss(scores.log_softmax(1), values, samples), agrees(scores.detach(), samples).mean()

    def loss(self, log_probs: torch.Tensor, values: Any, samples: Samples) -> torch.Tensor:
        """Cross-entropy. Where several moves are right, only the sum of their probabilities counts."""
        several = samples.targets.sum(1) > 1.5  # probabilities add up to 1, and two right moves to 2
        any_right = (log_probs + ILLEGAL * (samples.targets == 0)).logsumexp(1)
        return -any_right.where(several, (log_probs * samples.targets).sum(1)).mean()

    def predict(self, observations: torch.Tensor, masks: torch.Tensor, symmetry: int = 0) -> tuple[torch.Tensor, Any]:
        """The scores of the legal moves, and the values if the network has any."""
        inputs = self.policy.preprocess(observations)
        with torch.autocast(inputs.device.type, torch.bfloat16, self.settings.precision == "bfloat16"):
            is_board = isinstance(self.module, BoardNetwork)
            scores, values = self.module.assess(inputs, symmetry) if is_board else (self.module(inputs), None)
        return scores.float().reshape(masks.shape).masked_fill(masks == 0, ILLEGAL), values

    def unfinished(self, error: OutOfTimeError) -> Generation:
        return Generation(self.policy.weights_of(self.module), None, None, self.steps)

    def state(self) -> State:
        state: State = {
            "weights": self.policy.weights_of(self.module),
            "counts": np.array([self.rounds, self.all_steps, self.seconds], float),
            "updates": np.array(self.updates),
        }
        return state | optimiser_state(self.optimiser)

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self.module.load_state_dict(self.policy.module(self.policy.completed(state["weights"])).state_dict())
        restore_optimiser(self.optimiser, state)
        rounds, steps, self.seconds = state["counts"].tolist()
        self.rounds = int(rounds)
        self.all_steps = int(steps)
        self.updates = int(state.get("updates", 0))


def agrees(scores: torch.Tensor, samples: Samples) -> torch.Tensor:
    """1 where the best score is that of a move that the teacher might well play."""
    chosen = samples.targets.gather(1, scores.argmax(1, keepdim=True))[:, 0]
    return (chosen >= samples.targets.amax(1) / 4).float()


def shuffled(sets: Sequence[Samples], size: int, rng: np.random.Generator) -> Iterator[Samples]:
    """One pass over all the samples, in batches of one board each."""
    sets = [samples for samples in sets if len(samples.masks)]
    orders = [rng.permutation(len(samples.masks)) for samples in sets]
    parts = [(k, part) for k, order in enumerate(orders) for part in np.array_split(order, -(-len(order) // size))]
    for number in rng.permutation(len(parts)):
        k, chosen = parts[number]
        yield sets[k].rows(torch.as_tensor(chosen))
