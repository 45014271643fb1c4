"""A Stable-Baselines3 or sb3-contrib model as a policy: the layers that `predict(deterministic=True)` runs.

Only this module knows how those libraries lay out their networks. Our own `ppo` and `dqn` need none of it, as they
train one of our policies from the start.
"""

import copy
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.preprocessing import is_image_space
from torch import nn

from neuro_agents.policies.fitting import MODULE_ERRORS
from neuro_agents.policies.modules import ModulePolicy
from neuro_agents.policies.preprocessing import Preprocessing
from neuro_agents.task import Task
from neuro_envs import UsageError

CHECKED_OBSERVATIONS = 32
TOLERANCE = 1e-3  # for rounding, as the model may be on another device
WRAP_IT = "To play it, give a function: lambda observations, masks: model.predict(observations, deterministic=True)[0]"


class Input(nn.Module):
    """What Stable-Baselines3 does to an observation, or to one entry of a Dict, before its first layer."""

    mean: torch.Tensor | None
    deviation: torch.Tensor

    def __init__(self, space: Any, model_space: Any, scales_images: bool) -> None:
        super().__init__()
        is_one_hot = isinstance(space, spaces.Discrete | spaces.MultiDiscrete)  # here too, so it arrives as that
        self.size = spaces.flatdim(space)
        self.shape = (self.size,) if is_one_hot else space.shape
        is_image = is_image_space(model_space)
        self.transposes = is_image and space.shape != model_space.shape
        self.scales = is_image and scales_images
        self.limit = 0.0
        self.register_buffer("mean", None)
        shape = (*space.shape[-1:], *space.shape[:-1]) if self.transposes else space.shape
        fits = space == model_space if is_one_hot else type(space) is type(model_space) and shape == model_space.shape
        if not fits:
            raise _other_observations(space, model_space)

    def normalise_by(self, statistics: Any, vec_normalize: Any) -> None:
        if statistics.mean.size != self.size:
            raise UsageError("the model's VecNormalize is for observations of another shape than the model's own")
        deviation = np.sqrt(statistics.var + vec_normalize.epsilon)
        self.mean = torch.tensor(statistics.mean, dtype=torch.float32)
        self.register_buffer("deviation", torch.tensor(deviation, dtype=torch.float32))
        self.limit = float(vec_normalize.clip_obs)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = x.reshape(-1, *self.shape)
        if self.transposes:
            x = x.permute(0, 3, 1, 2)
        if self.mean is not None:
            x = ((x - self.mean) / self.deviation).clamp(-self.limit, self.limit)
        return x / 255 if self.scales else x


class DictInput(nn.Module):
    """Our policies get a Dict observation flattened. This takes it apart again."""

    def __init__(self, inputs: Mapping[str, Input]) -> None:
        super().__init__()
        self.names = list(inputs)
        self.sizes = [each.size for each in inputs.values()]
        self.entries = nn.ModuleList(inputs.values())

    def forward(self, x: torch.Tensor) -> dict[str, torch.Tensor]:
        parts = zip(self.names, self.entries, x.split(self.sizes, 1), strict=True)
        return {name: entry(part) for name, entry, part in parts}


class RecurrentActor(nn.Module):
    """RecurrentPPO's actor, one step at a time."""

    def __init__(
        self, inputs: nn.Module, features: nn.Module, lstm: nn.Module, hidden: nn.Module, head: nn.Module
    ) -> None:
        super().__init__()
        self.inputs = inputs
        self.features = features
        self.lstm = lstm
        self.hidden = hidden
        self.head = head

    def forward(self, x: torch.Tensor, h: Any = None) -> tuple[torch.Tensor, Any]:
        sequence, h = self.lstm(self.features(self.inputs(x))[None], h)
        return self.head(self.hidden(sequence[0])), h


def converted(model: Any, task: Task) -> ModulePolicy:
    """A policy with a copy of the model's actor. Raises unless it then acts as the model does."""
    name = type(model).__name__
    if model.action_space != task.action_space:
        raise UsageError(f"this {name} has the actions {model.action_space}, and {task.name} has {task.action_space}")
    inputs = _inputs(model, task)
    try:
        layers = _layers(model.policy)
    except AttributeError as error:
        raise UsageError(f"this {name} has a policy of an unknown kind ({error}). {WRAP_IT}") from None
    module = (
        RecurrentActor(inputs, **layers) if "lstm" in layers else nn.Sequential(OrderedDict(inputs=inputs, **layers))
    )
    policy = ModulePolicy(module, {"kind": "custom", "name": name}).with_preprocessing(Preprocessing())
    policy.clips_actions = not (task.discrete or model.policy.squash_output)
    policy = policy.for_task(task)
    _check_same_actions(policy, model, task)
    return policy


def _inputs(model: Any, task: Task) -> nn.Module:
    space = task.observation_space
    model_space = model.observation_space
    scales_images = model.policy.normalize_images
    vec_normalize = model.get_vec_normalize_env()
    if vec_normalize is None and isinstance(model, OnPolicyAlgorithm) and model._last_original_obs is not None:
        raise UsageError(  # only VecNormalize makes an on-policy algorithm keep that observation
            "this model was trained under VecNormalize, whose statistics it does not hold: "
            "call model.set_env(VecNormalize.load(path, venv)) first"
        )
    normalises = vec_normalize is not None and vec_normalize.norm_obs
    if not isinstance(space, spaces.Dict):
        single = Input(space, model_space, scales_images)
        if normalises:
            single.normalise_by(vec_normalize.obs_rms, vec_normalize)
        return single
    if not isinstance(model_space, spaces.Dict) or set(space.keys()) != set(model_space.keys()):
        raise _other_observations(space, model_space)
    entries = {key: Input(space[key], model_space[key], scales_images) for key in space.keys()}  # noqa: SIM118
    for key in vec_normalize.norm_obs_keys if normalises else ():
        entries[key].normalise_by(vec_normalize.obs_rms[key], vec_normalize)
    return DictInput(entries)


def _other_observations(space: Any, model_space: Any) -> UsageError:
    return UsageError(
        f"the model takes observations from {model_space}, and the environment gives {space}: give the options "
        "that it was trained with or, if it had wrappers, a function that makes the wrapped environment"
    )


def _layers(policy: Any) -> dict[str, nn.Module]:
    """From preprocessed observations to a score for each action, or to a continuous action before its tanh."""
    if hasattr(policy, "mlp_extractor"):  # PPO, A2C, TRPO, MaskablePPO and RecurrentPPO
        memory = {"lstm": policy.lstm_actor} if hasattr(policy, "lstm_actor") else {}
        hidden = policy.mlp_extractor.policy_net
        return {"features": policy.pi_features_extractor, **memory, "hidden": hidden, "head": policy.action_net}
    if hasattr(policy, "q_net"):  # DQN
        return _with_head(policy.q_net.features_extractor, policy.q_net.q_net)
    if hasattr(policy, "quantile_net"):  # QR-DQN
        layers = _with_head(policy.quantile_net.features_extractor, policy.quantile_net.quantile_net)
        return layers | {"head": _mean_of_quantiles(layers["head"], policy.n_quantiles)}
    if not hasattr(policy, "actor"):  # ARS
        return _with_head(policy.features_extractor, policy.action_net)
    actor = policy.actor
    if hasattr(actor, "latent_pi"):  # SAC, TQC and CrossQ
        return {"features": actor.features_extractor, "hidden": actor.latent_pi, "head": actor.mu}
    return _with_head(actor.features_extractor, actor.mu)  # TD3 and DDPG


def _with_head(features: nn.Module, mlp: nn.Sequential) -> dict[str, nn.Module]:
    """Without a last tanh, as `Task.decode` does the squashing."""
    *hidden, head = list(mlp)[:-1] if isinstance(mlp[-1], nn.Tanh) else mlp
    return {"features": features, "hidden": nn.Sequential(*hidden), "head": head}


def _mean_of_quantiles(layer: Any, quantiles: int) -> nn.Module:
    """The mean of a linear layer's outputs is a linear layer too."""
    mean = copy.deepcopy(layer)
    mean.out_features //= quantiles
    mean.weight = nn.Parameter(layer.weight.detach().unflatten(0, (quantiles, -1)).mean(0))
    mean.bias = nn.Parameter(layer.bias.detach().unflatten(0, (quantiles, -1)).mean(0))
    return mean


@torch.no_grad()
def _check_same_actions(policy: ModulePolicy, model: Any, task: Task) -> None:
    """A subclass may have changed how the layers are used, which only running it can show."""
    space = copy.deepcopy(task.observation_space)
    space.seed(0)
    observations = [space.sample() for _ in range(CHECKED_OBSERVATIONS)]
    inputs = policy.preprocess(torch.as_tensor(np.stack([task.encode(each) for each in observations])))
    state = inputs.new_zeros(len(inputs), policy.state_size)
    scores = policy.run(policy.module(policy.origin()), inputs, state)[0].numpy()
    name = type(model).__name__
    try:
        expected = np.stack([_predicted(model, each) for each in observations])
    except MODULE_ERRORS as error:
        raise UsageError(f"this {name} cannot take the observations of {task.name}: {error}") from error
    if task.discrete:
        action_space: Any = task.action_space
        if action_space.start:
            raise UsageError(f"Stable-Baselines3 counts actions from 0, and {task.name} has {action_space}")
        chosen = scores[np.arange(len(scores)), expected.ravel()]
        agrees = np.allclose(chosen, scores.max(1), rtol=TOLERANCE, atol=TOLERANCE * scores.std())
    else:
        actions = task.decode(scores, scores, policy.clips_actions)
        agrees = np.allclose(actions, expected, rtol=TOLERANCE, atol=TOLERANCE * np.abs(expected).max() + 1e-6)
    if not agrees:
        raise UsageError(f"this {name} chooses its actions in a way of its own, which its layers lack. {WRAP_IT}")


def _predicted(model: Any, observation: Any) -> np.ndarray:
    if vec_normalize := model.get_vec_normalize_env():
        observation = vec_normalize.normalize_obs(observation)
    return model.predict(observation, deterministic=True)[0]
