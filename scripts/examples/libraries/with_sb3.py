"""Stable-Baselines3: MaskablePPO learns tic-tac-toe on the native `VecEnv`."""

import numpy as np
import torch
from sb3_contrib import MaskablePPO
from scoring import conclude, success_rate

from neuro_envs.adapters.sb3 import make_vec_env


def main() -> None:
    # MaskablePPO asks the environments for their masks itself. With "raise", an illegal move would be an error.
    envs = make_vec_env("tic-tac-toe", 256, opponent="random", illegal_move="raise")
    model = MaskablePPO(
        "MlpPolicy", envs, learning_rate=3e-3, n_steps=16, batch_size=512, n_epochs=4, seed=0, device="cpu"
    )

    def policy(observations: torch.Tensor, masks: torch.Tensor) -> np.ndarray:
        actions, _ = model.predict(observations.numpy(), action_masks=masks.numpy(), deterministic=True)
        return actions

    before = success_rate(policy)
    model.learn(200_000)
    conclude(before, success_rate(policy))


if __name__ == "__main__":
    main()
