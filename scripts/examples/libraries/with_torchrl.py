"""TorchRL: PPO learns tic-tac-toe on the native vector environment, with the mask in the observation."""

import gymnasium as gym
import torch
from scoring import TIC_TAC_TOE, conclude, success_rate
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torchrl.envs import ExplorationType, GymWrapper, set_exploration_type
from torchrl.modules import MLP, MaskedCategorical, ProbabilisticActor, ValueOperator
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

from neuro_envs.adapters.masks import VectorMaskInObservation

INPUTS = 27
MOVES = 9
GAMES = 256
STEPS = 16
ROUNDS = 40
EPOCHS = 8


def main() -> None:
    torch.manual_seed(0)
    # TorchRL resets the ended games itself, and refuses next-step resets, which are the default.
    games = gym.make_vec(TIC_TAC_TOE, GAMES, autoreset_mode="Disabled", illegal_move="raise")
    env = GymWrapper(VectorMaskInObservation(games, mask_dtype="bool"), categorical_action_encoding=True)
    env.set_seed(0)
    network = MLP(INPUTS, MOVES, num_cells=[64, 64], activation_class=torch.nn.ReLU)
    actor = ProbabilisticActor(
        TensorDictModule(network, in_keys=["observation"], out_keys=["logits"]),
        in_keys={"logits": "logits", "mask": "action_mask"},
        distribution_class=MaskedCategorical,
        return_log_prob=True,
    )
    critic = ValueOperator(MLP(INPUTS, 1, num_cells=[64, 64], activation_class=torch.nn.ReLU))
    add_advantages = GAE(gamma=0.99, lmbda=0.95, value_network=critic)
    ppo = ClipPPOLoss(actor, critic, normalize_advantage=True)
    optimizer = torch.optim.Adam(ppo.parameters(), 3e-3)

    def policy(observations: torch.Tensor, masks: torch.Tensor) -> torch.Tensor:
        with set_exploration_type(ExplorationType.DETERMINISTIC):
            return actor(TensorDict(observation=observations, action_mask=masks))["action"]

    before = success_rate(policy)
    for _ in range(ROUNDS):
        with torch.no_grad():
            steps = add_advantages(env.rollout(STEPS, actor, break_when_any_done=False)).reshape(-1)
        for _ in range(EPOCHS):
            losses = ppo(steps)
            optimizer.zero_grad()
            (losses["loss_objective"] + losses["loss_critic"] + losses["loss_entropy"]).backward()
            optimizer.step()
    conclude(before, success_rate(policy))


if __name__ == "__main__":
    main()
