"""Fine-tuning by particle swarm, of modules on data and of agents on their return."""

import copy
import json

import numpy as np
import pytest
import torch
from evotorch import Problem
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import neuro_agents as na
from neuro_agents.algorithms.evolution.swarm import ParticleSwarm, SwarmSettings
from neuro_agents.fine_tuning import narrow_convolutions, scoring
from neuro_agents.fine_tuning.gauss_newton import QuadraticModel
from neuro_agents.fine_tuning.narrow_convolutions import with_compiled_convolutions
from neuro_agents.fine_tuning.objective import Objective
from neuro_agents.policies.modules import ModulePolicy
from neuro_envs import UsageError

QUICK = {"population": 16, "generations": 8, "device": "cpu"}


def examples(count, seed):
    x = torch.randn(count, 4, generator=torch.Generator().manual_seed(seed))
    return x, x[:, :3].argmax(1)


TRAIN = examples(200, seed=0)
VALIDATION = examples(200, seed=1)
TEST = examples(200, seed=2)


@pytest.fixture
def module():
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Tanh(), nn.Dropout(0.5), nn.Linear(6, 3))
    network(TRAIN[0])  # moves the batch norm's statistics
    return network


def changed(one, other):
    return {name for name, tensor in one.state_dict().items() if not torch.equal(tensor, other.state_dict()[name])}


def f1(outputs, targets):
    predicted = outputs.argmax(1) == 0
    actual = targets == 0
    return 2 * (predicted & actual).sum() / (predicted.sum() + actual.sum())


def test_the_swarm_is_an_evotorch_algorithm_that_finds_a_peak():
    problem = Problem("max", lambda x: -(x - 3).square().sum(), solution_length=4, initial_bounds=(-5, 5), seed=0)
    search = ParticleSwarm(problem, 40, SwarmSettings())
    search.run(50)
    assert torch.allclose(search.status["centre"], torch.full((4,), 3.0), atol=0.01)


def test_a_module_improves_as_plain_torch_measures_it_and_the_callers_is_unchanged(module):
    before = copy.deepcopy(module)
    run = na.fine_tune(module, TRAIN, VALIDATION, TEST, **QUICK)
    assert not changed(module, before)
    assert module.training
    assert changed(run.module, module) == {name for name, _ in module.named_parameters()}
    for scores, network in ((run.before, before), (run.after, run.module)):
        outputs = network.eval()(TEST[0])
        assert scores["test"].fitness == pytest.approx(-nn.functional.cross_entropy(outputs, TEST[1]).item(), 1e-5)
        assert scores["test"].accuracy == pytest.approx((outputs.argmax(1) == TEST[1]).float().mean().item())
    assert run.after["test"].fitness > run.before["test"].fitness + 0.05
    losses = [nn.functional.cross_entropy(top.eval()(VALIDATION[0]), VALIDATION[1]).item() for top in run.top]
    assert len(set(losses)) == 3
    assert losses == sorted(losses)


def test_misleading_training_data_leaves_the_start_and_the_test_data_has_no_say(module):
    good = na.fine_tune(module, TRAIN, VALIDATION, **QUICK).module
    run = na.fine_tune(good, (TRAIN[0], (TRAIN[1] + 1) % 3), VALIDATION, (TEST[0], (TEST[1] + 1) % 3), **QUICK)
    assert not changed(run.module, good)
    assert run.after == run.before


@pytest.mark.parametrize("fitness", ["accuracy", f1, {"cross-entropy": 0.5, "accuracy": 2, f1: 1}])
def test_scores_do_not_depend_on_how_the_work_is_cut_up(module, fitness, monkeypatch):
    policy = ModulePolicy(module)
    terms = fitness if isinstance(fitness, dict) else {fitness: 1}
    swarm = policy.origin() + np.random.default_rng(0).normal(0, 0.3, (7, policy.size)).astype(np.float32)
    plain = {
        "accuracy": lambda y, t: (y.argmax(1) == t).float().mean(),
        "cross-entropy": lambda y, t: -nn.functional.cross_entropy(y, t),
        f1: f1,
    }
    outputs = [policy.module(weights)(TRAIN[0]).detach() for weights in swarm]
    expected = [float(sum(weight * plain[term](y, TRAIN[1]) for term, weight in terms.items())) for y in outputs]
    monkeypatch.setattr(scoring, "MAX_PARTICLES", {"cpu": 3})
    monkeypatch.setattr(scoring, "MAX_ACTIVATIONS", {"cpu": 500})
    monkeypatch.setattr(scoring, "MAX_OUTPUTS", 2500)
    for source in (TRAIN, DataLoader(TensorDataset(*TRAIN), 64, shuffle=True)):
        data = scoring.Data(source, "train", "cpu")
        scores = scoring.Scorer(policy, Objective(fitness), data, "cpu")(torch.tensor(swarm), data)
        assert scores.fitness.tolist() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("tuned", [None, ["4.weight"], ["0.bias", "5.bias"]])
@pytest.mark.parametrize("shared", [True, False])
def test_convolutions_side_by_side_give_what_each_network_gives_alone(shared, tuned, device):
    torch.manual_seed(0)
    first = (nn.Conv2d(2, 4, 3, padding="same"), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(3, 2, 1))
    network = nn.Sequential(*first, nn.Conv2d(4, 6, 2, 2, bias=False), nn.Conv2d(6, 6, 1, groups=2), nn.Flatten())
    policy = ModulePolicy(network, tuned=tuned)
    swarm = torch.randn(3, policy.size)
    images = torch.randn(3, 5, 2, 9, 8)
    alone = torch.stack([policy.module(w.numpy())(images[0 if shared else k]) for k, w in enumerate(swarm)])
    together = policy.batched(device)(swarm.to(device), (images[0] if shared else images).to(device), shared)
    assert torch.allclose(together.cpu(), alone, atol=1e-4 if device == "cpu" else 0.1)


def narrow_network():
    torch.manual_seed(0)
    first = (nn.Conv2d(2, 3, (3, 2), stride=(1, 2), padding=(1, 2)), nn.MaxPool2d((2, 3)), nn.ReLU())
    features = nn.Sequential(*first, nn.Conv2d(3, 2, 2, bias=False), nn.Tanh())
    return nn.Sequential(features, nn.Flatten(), nn.LazyLinear(3))


IMAGES = (torch.randn(5, 2, 9, 16, generator=torch.Generator().manual_seed(0)), torch.arange(5) % 3)


@pytest.mark.parametrize(("particles", "tuned"), [(1, None), (19, None), (3, ["0.3.weight"])])
def test_compiled_convolutions_give_what_torch_gives_for_each_network(particles, tuned, monkeypatch):
    network = narrow_network()
    images = IMAGES[0].clone()
    images[0, 0, 0, 0] = torch.nan  # reaches only the first place in its pooling window
    network(images)
    policy = ModulePolicy(network, tuned=tuned)
    swarm = torch.randn(particles, policy.size)
    monkeypatch.setattr(narrow_convolutions, "CHUNK_PIXELS", 600)
    alone = torch.stack([policy.module(weights.numpy())(images) for weights in swarm])
    together = ModulePolicy(with_compiled_convolutions(network), tuned=tuned).batched("cpu")(swarm, images, True)
    torch.testing.assert_close(together, alone, atol=1e-4, rtol=1e-4, equal_nan=True)


def test_compiled_convolutions_take_images_that_differ_between_particles():
    network = nn.Sequential(nn.BatchNorm2d(2), nn.Sequential(nn.Conv2d(2, 3, 2), nn.ReLU()))
    swarm = torch.randn(19, ModulePolicy(network).size)
    compiled = ModulePolicy(with_compiled_convolutions(network)).batched("cpu")
    expected = ModulePolicy(network).batched("cpu")(swarm, IMAGES[0], True)
    torch.testing.assert_close(compiled(swarm, IMAGES[0], True), expected, atol=1e-4, rtol=1e-4)


def test_a_hook_on_a_narrow_convolution_still_counts():
    network = narrow_network()
    network[0][0].register_forward_hook(lambda layer, inputs, output: -output)
    expected = -nn.functional.cross_entropy(network(IMAGES[0]), IMAGES[1]).item()
    run = na.fine_tune(network, IMAGES, IMAGES, **QUICK | {"generations": 1})
    assert run.before["validation"].fitness == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize(
    ("measure", "loss", "targets"),
    [
        ("cross-entropy", nn.functional.cross_entropy, torch.arange(12).reshape(6, 2) % 3),
        ("squared-error", nn.functional.mse_loss, torch.linspace(-1, 1, 36).reshape(6, 3, 2)),
    ],
)
def test_the_quadratic_model_has_autograds_derivatives(measure, loss, targets):
    outputs = torch.randn(4, 6, 3, 2, generator=torch.Generator().manual_seed(0))

    def total_loss(shares):
        return 0.5 * len(targets) * loss(outputs[0] + torch.tensordot(shares, outputs - outputs[0], 1), targets)

    model = QuadraticModel({measure: 0.5}, torch.zeros(4, 1))
    model.add(outputs[:, :2], targets[:2])
    model.add(outputs[:, 2:], targets[2:])
    torch.testing.assert_close(model.slope.float(), -torch.func.grad(total_loss)(torch.zeros(4)))
    torch.testing.assert_close(model.curvature.float(), torch.autograd.functional.hessian(total_loss, torch.zeros(4)))


def test_gauss_newton_steps_reach_the_least_squares_fit_where_the_plain_swarm_does_not():
    torch.manual_seed(0)
    x = torch.randn(200, 10)
    y = x @ torch.randn(10, 1) + 0.1 * torch.randn(200, 1)
    least = (x @ torch.linalg.lstsq(x, y).solution - y).square().mean().item()
    line = nn.Linear(10, 1, bias=False)
    settings = {"fitness": "squared-error", "generations": 10, "device": "cpu"}
    assert -na.fine_tune(line, (x, y), (x, y), **settings).after["validation"].fitness == pytest.approx(least, 0.01)
    assert -na.fine_tune(line, (x, y), (x, y), gauss_newton=False, **settings).after["validation"].fitness > 2 * least


def test_frozen_layers_stay_unless_all_are_and_evolution_takes_a_frozen_module(module):
    module[0].requires_grad_(False)
    assert "0.weight" not in changed(na.fine_tune(module, TRAIN, **QUICK).module, module)
    assert "0.weight" in changed(na.fine_tune(module.requires_grad_(False), TRAIN, **QUICK).module, module)
    assert ModulePolicy(module).spread().all()


def test_only_the_named_layers_change_and_the_type_is_kept(module):
    run = na.fine_tune(module.double(), TRAIN, layers=["4", "0.bias"], **QUICK)
    assert changed(run.module, module) == {"4.weight", "4.bias", "0.bias"}
    assert run.module[0].weight.dtype == torch.float64


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_a_resumed_run_ends_as_an_unbroken_one_and_its_models_load(module, tmp_path, device):
    common = QUICK | {"device": device}
    whole = na.fine_tune(module, TRAIN, VALIDATION, **common)
    na.fine_tune(module, TRAIN, VALIDATION, out=tmp_path, **common | {"generations": 3})
    with pytest.raises(UsageError, match="not empty"):
        na.fine_tune(module, TRAIN, VALIDATION, out=tmp_path, **common)
    with pytest.raises(UsageError, match="has weights_and_data"):
        na.fine_tune(module, TEST, VALIDATION, out=tmp_path, resume=True, **common)
    na.fine_tune(module, TRAIN, VALIDATION, out=tmp_path, resume=True, **common)
    for name, top in zip(("model", "top-2", "top-3"), whole.top, strict=True):
        assert not changed(na.load(tmp_path / f"{name}.safetensors", module=module), top)
    assert (tmp_path / "progress.png").exists()
    with pytest.raises(UsageError, match="module="):
        na.load(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"train": None}, "data as `train`"),
        ({"train": iter([TRAIN])}, "train must be"),
        ({"train": DataLoader(TensorDataset(*TRAIN), 9)}, "give validation data"),
        ({"train": (TRAIN[0], TRAIN[1][:5])}, "as many targets"),
        ({"train": (TRAIN[0][:, :2], TRAIN[1])}, "cannot take inputs"),
        ({"train": (TRAIN[0], TRAIN[1] + 1)}, "neither classes"),
        ({"train": (TRAIN[0], TRAIN[0][:, :3])}, "squared-error"),
        ({"train": (TRAIN[0] * torch.nan, TRAIN[1])}, "NaN"),
        ({"train": (TRAIN[0] * torch.nan, TRAIN[1]), "fitness": "accuracy"}, "NaN"),
        ({"fitness": lambda outputs, targets: torch.nan}, "NaN"),
        ({"fitness": lambda outputs, targets: outputs}, "one number"),
        ({"fitness": "luck"}, "fitness must be one of"),
        ({"fitness": "accuracy", "gauss_newton": True}, "gauss_newton needs"),
        ({"layers": "9"}, "no layer '9'"),
        ({"population": 10**9}, "population"),
    ],
)
def test_a_mistake_names_its_cause(module, arguments, cause):
    with pytest.raises(UsageError, match=cause):
        na.fine_tune(module, **QUICK | {"train": TRAIN} | arguments)


def test_an_agent_passes_more_unseen_courses_afterwards():
    agent = na.load("jump-runner-4")
    noise = np.random.default_rng(0).normal(0, 0.2, agent.policy.size)
    spoiled = na.Agent(agent.task, agent.policy, agent.weights * (1 + noise))
    run = na.fine_tune(spoiled, generations=10, validation_episodes=200, device="cpu")
    before = na.evaluate(spoiled, 500).success_rate
    after = na.evaluate(run.agent, 500).success_rate
    assert before + 0.1 < after
    assert len(run.top) == 3


def test_the_command_tunes_named_layers_and_resumes_exactly(run):
    line = "finetune jump-runner-3 --env jump-runner-4 --layers 2 --population 8 --set validation_episodes=64 --json"
    whole = json.loads(run(f"{line} --generations 4")[1])
    run(f"{line} --generations 2 --out parts")
    assert json.loads(run(f"{line} --generations 4 --out parts --resume")[1])["test"] == whole["test"]
    start, tuned = (agent.policy.split(agent.weights) for agent in map(na.load, ("jump-runner-3", "parts")))
    assert [name for name in start if (start[name] != tuned[name]).any()] == ["2.weight", "2.bias"]
