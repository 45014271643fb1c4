"""`fused-ppo`: its experience against stepping an environment, and its updates against Stable-Baselines3's."""

import numpy as np
import pytest
import torch
from scipy.stats import chisquare
from torch import nn

import neuro_agents as na
from neuro_agents.algorithms.planning import plan_job
from neuro_agents.algorithms.rl.fused_ppo.compiled_gradients import CompiledGradients
from neuro_agents.algorithms.rl.fused_ppo.torch_gradients import TorchGradients
from neuro_agents.algorithms.rl.fused_ppo.trainer import FusedPpoTrainer
from neuro_agents.algorithms.rl.ppo import PpoTrainer
from neuro_agents.common.seeds import derive
from neuro_envs import UsageError
from neuro_envs.devices import backend_for
from own_modules import Untraceable

ENVS = 6
HORIZON = 40
SHARED = {"envs": ENVS, "generation_steps": HORIZON, "batch_size": ENVS * HORIZON, "epochs": 3, "entropy": 0.05}
SHARED |= {"learning_rate": 0.003, "halving_steps": None, "discount": 0.9, "gae": 0.8, "clip": 0.2}
REWARDS = {"reward_scale": 0.5, "loss_cost": 3, "failure_cost": 2}
CASES = {
    "runner": ("jump-runner-4", {}, {"hidden": [32, 32], "activation": "relu"}),
    "scorer": ("dots-and-boxes", {"observation": "actions", "opponent": "hard", "reward": "boxes"}, {"hidden": [18]}),
    "masked": ("tic-tac-toe", {"observation": "flat", "opponent": "network"}, {"hidden": [7], "activation": "sigmoid"}),
}


def job_for(case, algo, **more):
    env, options, layers = CASES[case]
    if options.get("opponent") == "network":
        options = options | {"opponent": na.load("tic-tac-toe")}
    settings = {"activation": "tanh", "opponents": []} | SHARED | layers | more
    return plan_job(env, algo, 1, "cpu", options, settings)


def shake(trainer, scale):
    noise = np.random.default_rng(0).standard_normal(len(trainer.adam.weights))
    trainer.adam.weights += scale * noise.astype(np.float32)


def networks(trainer):
    """The actor, and the critic on whole observations, in torch."""
    weights = trainer.adam.weights.copy()
    critic = trainer.critic.module(weights[trainer.policy.size :])

    def value(observations):
        if trainer.job.task.per_action:
            legal = observations[..., :1] > 0
            mean = (observations * legal).sum(1) / legal.sum(1)
            observations = torch.cat([mean, observations.masked_fill(~legal, -np.inf).amax(1)], 1)
        return critic(observations)

    return trainer.policy.module(weights[: trainer.policy.size]), critic, value


def replayed(env, seed, actions):
    """The observation and mask at each decision and after the last; each decision's reward and discount."""
    seen = []
    outcomes = []
    observation, info = env.reset(seed=seed)
    for action in actions:
        seen.append((observation, info.get("action_mask", np.ones(2))))
        total = 0
        discount = 1
        while True:
            observation, reward, ended, _, info = env.step(action)
            total += discount * (0.5 * reward * (3 if reward < 0 else 1) - 2 * (ended and not info["is_success"]))
            discount *= 0.9 * (not ended)
            if ended:
                observation, info = env.reset()
            if not getattr(env.unwrapped.state, "jumping", False):
                break
            action = 0
        outcomes.append((total, discount))
    seen.append((observation, info.get("action_mask", np.ones(2))))
    return *map(np.array, zip(*seen, strict=True)), outcomes


@pytest.mark.parametrize(
    "case", [pytest.param(case, marks=pytest.mark.slow) if case != "masked" else case for case in CASES]
)
@torch.no_grad()
def test_experience_is_what_stepping_the_environment_gives(case):
    trainer = FusedPpoTrainer(job_for(case, "fused-ppo", **REWARDS))
    shake(trainer, 0.3)
    actor, _, critic = networks(trainer)
    calls = []
    for seed in (0, 1):  # the games go on from one call to the next
        trainer.collect(seed)
        calls.append([array.reshape(ENVS, HORIZON, -1).copy() for array in trainer.experience])
    env = trainer.job.task.make()
    for i in range(ENVS):
        seen, _, legal, actions, log_probs, advantages, returns = (
            np.concatenate([first[i], second[i]]) for first, second in zip(*calls, strict=True)
        )
        observations, masks, outcomes = replayed(env, derive(1, "training") + i, actions[:, 0])
        np.testing.assert_array_equal(seen, observations[:-1].reshape(seen.shape))
        np.testing.assert_array_equal(legal, masks[:-1])
        scores = actor(torch.tensor(observations)).masked_fill(torch.tensor(masks == 0), -np.inf)
        np.testing.assert_allclose(
            log_probs, np.take_along_axis(scores.log_softmax(1).numpy()[:-1], actions, 1), atol=1e-4
        )
        values = critic(torch.tensor(observations))[:, 0].numpy()
        for t in reversed(range(2 * HORIZON)):
            reward, discount = outcomes[t]
            later = 0 if (t + 1) % HORIZON == 0 else advantages[t + 1, 0]
            expected = reward + discount * values[t + 1] - values[t] + discount * 0.8 * later
            assert advantages[t, 0] == pytest.approx(expected, abs=1e-4)
        np.testing.assert_allclose((returns - advantages)[:, 0], values[:-1], atol=1e-4)


def test_actions_are_sampled_by_their_probabilities():
    trainer = FusedPpoTrainer(job_for("runner", "fused-ppo", envs=20_000, generation_steps=2))
    trainer.adam.weights[trainer.policy.size - 1] = 1  # the bias of "jump"
    trainer.collect(0)
    first = trainer.experience.actions[::2]  # every course begins alike
    chances = na.Agent(trainer.job.task, trainer.policy, trainer.adam.weights[: trainer.policy.size]).probabilities(
        trainer.experience.observations[0]
    )
    assert chisquare(np.bincount(first), chances * len(first)).pvalue > 0.01


def reference_for(case, trainer):
    """Our `ppo`, with the trainer's networks and experience. Returns its model and its tensors, in the same order."""
    model = PpoTrainer(job_for(case, "ppo")).model
    actor, critic, value = networks(trainer)
    policy = model.policy
    policy.mlp_extractor.actor.module = actor
    policy.mlp_extractor.critic = critic
    policy.mlp_extractor.forward_critic = value
    policy.value_net = nn.Identity()
    tensors = [*actor.parameters(), *critic.parameters()]
    policy.optimizer = torch.optim.Adam(tensors, eps=1e-5)
    buffer = model.rollout_buffer
    experience = trainer.experience._asdict() | {"action_masks": trainer.experience.masks}
    for name in experience.keys() & vars(buffer).keys():
        getattr(buffer, name)[:] = experience[name].reshape(getattr(buffer, name).shape)
    buffer.full = True
    return model, tensors


def flat(tensors):
    return torch.cat([tensor.detach().flatten() for tensor in tensors]).numpy()


@pytest.mark.parametrize("case", CASES)
def test_losses_gradients_and_updates_are_those_of_ppo(case):
    trainer = FusedPpoTrainer(job_for(case, "fused-ppo", **REWARDS))
    shake(trainer, 0.2)
    trainer.collect(0)
    shake(trainer, 0.1)  # so that some ratios are clipped
    assert isinstance(trainer.gradients, CompiledGradients)

    model, tensors = reference_for(case, trainer)
    model.n_epochs = 1
    model.normalize_advantage = False
    model.max_grad_norm = np.inf
    model.train()
    by_torch = TorchGradients(trainer.policy, trainer.critic, trainer.job.task, backend_for("cpu"))
    batch = np.random.default_rng(0).permutation(ENVS * HORIZON)
    for gradients in (trainer.gradients, by_torch):
        sums, _ = gradients(trainer.adam.weights, trainer.experience, batch, np.float32([0.2, 0.05, 0.5]))
        np.testing.assert_allclose(sums / len(batch), flat(tensor.grad for tensor in tensors), rtol=1e-3, atol=1e-5)

    model, tensors = reference_for(case, trainer)
    model.train()
    metrics = trainer.update(np.random.default_rng(0))
    np.testing.assert_allclose(trainer.adam.weights, flat(tensors), atol=1e-4)
    assert 0 < metrics["clip_fraction"] < 1
    for name in ("policy_gradient_loss", "value_loss", "entropy_loss", "clip_fraction"):
        assert metrics[name] == pytest.approx(model.logger.name_to_value[f"train/{name}"], rel=1e-3, abs=1e-5)


def test_it_learns_level_3_and_resumes_exactly(tmp_path):
    settings = {"hidden": [32, 32], "activation": "relu", "goal_success": None, "validation_episodes": 100}
    straight = na.train("jump-runner-3", "fused-ppo", generations=30, **settings)
    assert straight.test.success_rate > 0.95
    na.train("jump-runner-3", "fused-ppo", generations=3, out=tmp_path, **settings)
    resumed = na.train("jump-runner-3", out=tmp_path, resume=True, generations=30)
    assert [record.mean for record in resumed.history] == [record.mean for record in straight.history]
    np.testing.assert_array_equal(resumed.agent.weights, straight.agent.weights)


@pytest.mark.parametrize(
    ("env", "arguments", "message"),
    [
        ("CartPole-v1", {}, "needs a compiled game"),
        ("jump-runner-1", {"env_kwargs": {"observation": "pixels"}, "convolutions": [[2, 3, 3]]}, "would be ignored"),
        ("tic-tac-toe", {"training_options": {"observation": "flat"}}, "use env_kwargs"),
        ("dots-and-boxes", {"training_options": {"rows": 2}}, "must not change"),
        ("jump-runner-1", {"policy": Untraceable()}, "cannot sample"),
        ("tic-tac-toe", {"opponents": [lambda boards, masks: masks.argmax(1)]}, "runs in Python"),
        ("jump-runner-1", {"envs": 2**20, "generation_steps": 2**10}, "over the limit"),
    ],
)
def test_what_it_cannot_train_is_refused(env, arguments, message):
    with pytest.raises(UsageError, match=message):
        na.train(env, "fused-ppo", **arguments)


@pytest.mark.cuda
def test_it_learns_on_a_gpu():
    run = na.train("jump-runner-3", "fused-ppo", device="cuda", generations=30)
    assert run.test.success_rate > 0.95
