"""Proximal policy optimisation by Stable-Baselines3, or by sb3-contrib's MaskablePPO where there are masks."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3 import PPO
from stable_baselines3.common.policies import ActorCriticPolicy
from torch import nn

from neuro_agents.algorithms.base import Generation
from neuro_agents.algorithms.job import Job, Override
from neuro_agents.algorithms.rl.base import Actor, ReinforcementTrainer, WithoutPreprocessing
from neuro_agents.algorithms.rl.settings import PpoSettings, batch_size_override
from neuro_agents.common.deadline import check_time
from neuro_agents.policies import default_policy

CRITIC_FEATURES = 16  # from which Stable-Baselines3's last layer reads the value


class ActorAndCritic(nn.Module):
    """In the place of Stable-Baselines3's two MLPs. The critic is the default architecture, built again."""

    def __init__(self, job: Job, actor: Actor) -> None:
        super().__init__()
        settings = job.settings
        twin = default_policy(job.task, settings.hidden, settings.activation, settings.convolutions, CRITIC_FEATURES)
        assert job.policy.preprocessing is not None
        self.actor = actor
        self.critic = Actor(twin.with_preprocessing(job.policy.preprocessing), twin.origin(), last_gain=1)
        self._per_action = job.task.per_action
        self.latent_dim_pi = job.task.outputs
        self.latent_dim_vf = 1 if self._per_action else CRITIC_FEATURES

    def forward(self, observations: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        check_time()
        return self.forward_actor(observations), self.forward_critic(observations)

    def forward_actor(self, observations: torch.Tensor) -> torch.Tensor:
        return self.actor(observations)

    def forward_critic(self, observations: torch.Tensor) -> torch.Tensor:
        if self._per_action:  # the mean row of the legal actions, whose other rows are zero
            legal = observations.any(2, keepdim=True).sum(1, keepdim=True)
            observations = observations.sum(1, keepdim=True) / legal.clamp(min=1)
        return self.critic(observations)


class PpoTrainer(ReinforcementTrainer):
    Settings = PpoSettings

    @classmethod
    def overrides(cls, job: Job) -> dict[str, Override]:
        return batch_size_override(job.settings)

    def build(self, **common: Any) -> Any:
        job = self.job
        settings = self.settings
        policy = self.policy
        masked = job.task.masked or (job.task.discrete and not job.task.game)

        class Networks(MaskableActorCriticPolicy if masked else ActorCriticPolicy):  # type: ignore[misc]
            def _build_mlp_extractor(self) -> None:
                self.mlp_extractor = ActorAndCritic(job, Actor(policy, job.first_weights(), last_gain=0.01))

        class Learner(WithoutPreprocessing, MaskablePPO if masked else PPO):  # type: ignore[misc]
            pass

        model = Learner(
            Networks,
            n_steps=settings.generation_steps,
            n_epochs=settings.epochs,
            clip_range=settings.clip,
            gae_lambda=settings.gae,
            ent_coef=settings.entropy,
            policy_kwargs={
                **Learner.POLICY_OPTIONS,
                "ortho_init": False,
                "optimizer_kwargs": {"eps": 1e-5, "fused": True},
            },
            **common,
        )
        model.policy.action_net = nn.Identity()  # the actor's outputs are the logits already
        return model

    @property
    def actor(self) -> Actor:
        return self.model.policy.mlp_extractor.actor

    def step(self) -> Generation:
        with _unchecked_distributions():
            return super().step()


@contextmanager
def _unchecked_distributions() -> Iterator[None]:
    """Torch's checks of their arguments take a fifth of a small network's time."""
    before = torch.distributions.Distribution._validate_args
    torch.distributions.Distribution.set_default_validate_args(False)
    try:
        yield
    finally:
        torch.distributions.Distribution.set_default_validate_args(before)
