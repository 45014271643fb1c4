"""Plain torch: actor-critic learns tic-tac-toe. On a GPU, no tensor of the loop leaves it."""

import argparse
from typing import Any

import gymnasium as gym
import torch
from scoring import TIC_TAC_TOE, conclude, success_rate
from torch import Tensor, nn

GAMES = 2048
STEPS = 800
ENTROPY_WEIGHT = 0.02
ILLEGAL_LOGIT = -1e9


def main(device: str) -> None:
    torch.manual_seed(0)
    # With same-step resets every observation has a legal move, so no step has to be left out.
    envs: Any = gym.make_vec(TIC_TAC_TOE, GAMES, device=device, autoreset_mode="SameStep")
    inputs = envs.single_observation_space.shape[0]
    moves = envs.single_action_space.n
    network = nn.Sequential(nn.Linear(inputs, 128), nn.ReLU(), nn.Linear(128, moves + 1)).to(device)
    optimizer = torch.optim.Adam(network.parameters(), lr=1e-2)

    def tensor(array: Any) -> Tensor:
        """The environment gives NumPy arrays on the CPU and tensors on the GPU. Neither is copied."""
        return torch.as_tensor(array, device=device)

    def logits_and_values(observations: Any, masks: Any) -> tuple[Tensor, Tensor]:
        """The logits of the legal moves, and the value of the position."""
        outputs = network(tensor(observations))
        return outputs[:, :-1].masked_fill(tensor(masks) == 0, ILLEGAL_LOGIT), outputs[:, -1]

    def policy(observations: Tensor, masks: Tensor) -> Tensor:
        logits, _ = logits_and_values(observations, masks)
        return logits.argmax(1).cpu()

    before = success_rate(policy)
    observations, info = envs.reset(seed=0)
    for _ in range(STEPS):
        logits, values = logits_and_values(observations, info["action_mask"])
        distribution = torch.distributions.Categorical(logits=logits, validate_args=False)
        actions = distribution.sample()
        observations, rewards, ended, _, info = envs.step(actions)
        with torch.no_grad():
            _, next_values = logits_and_values(observations, info["action_mask"])
            targets = tensor(rewards).float() + next_values * ~tensor(ended)
        td_errors = targets - values
        policy_loss = -distribution.log_prob(actions) * td_errors.detach()
        loss = td_errors.square() + policy_loss - ENTROPY_WEIGHT * distribution.entropy()
        optimizer.zero_grad()
        loss.mean().backward()
        optimizer.step()
    conclude(before, success_rate(policy))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    main(parser.parse_args().device)
