"""RLlib: PPO learns tic-tac-toe, with the mask in the observation. Everything stays on this machine."""

import os

# Ray reads these on import. Without the second, it swaps 127.0.0.1 for an address that others can reach.
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"

from typing import Any

import gymnasium as gym
import ray
import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.examples.rl_modules.classes.action_masking_rlm import ActionMaskingTorchRLModule
from ray.tune import register_env
from scoring import TIC_TAC_TOE, conclude, success_rate

from neuro_envs.adapters.masks import MaskInObservation

ROUNDS = 10


def make_env(options: dict[str, Any]) -> gym.Env[Any, Any]:
    # RLlib's masking module looks for these two keys.
    return MaskInObservation(gym.make(TIC_TAC_TOE, **options), "observations", "action_mask")


def main() -> None:
    register_env("tic-tac-toe", make_env)
    network = {"fcnet_hiddens": [64, 64], "fcnet_activation": "relu"}
    ppo = (
        PPOConfig()
        .environment("tic-tac-toe", env_config={"illegal_move": "raise"})
        .env_runners(num_env_runners=0, num_envs_per_env_runner=32)
        .rl_module(rl_module_spec=RLModuleSpec(ActionMaskingTorchRLModule, model_config=network))
        .training(lr=3e-3, train_batch_size_per_learner=2048, minibatch_size=512, num_epochs=4)
        .debugging(seed=0, log_level="ERROR")
        .build_algo()
    )

    def policy(observations: torch.Tensor, masks: torch.Tensor) -> torch.Tensor:
        batch = {"obs": {"observations": observations, "action_mask": masks}}
        module: Any = ppo.get_module()
        return module.forward_inference(batch)["action_dist_inputs"].argmax(1)

    before = success_rate(policy)
    for _ in range(ROUNDS):
        ppo.train()
    conclude(before, success_rate(policy))


if __name__ == "__main__":
    ray.init("local", num_cpus=1, include_dashboard=False, _node_ip_address="127.0.0.1")
    try:
        main()
    finally:
        ray.shutdown()
