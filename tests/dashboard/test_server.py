"""The dashboard's REST API and WebSocket, on a real server."""

import json
import pickle

import numpy as np
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import neuro_agents as na
from neuro_agents.models import tensor_file
from neuro_agents.models.shipped import shipped_models
from neuro_agents.policies import default_policy
from neuro_agents.task import Task
from support import make

ENDLESS = {"env": "jump-runner-4", "settings": {"population": 16, "generations": 20_000}, "paced": True}
JSON = {"content-type": "application/json"}


@pytest.fixture
def runs(dashboard):
    return dashboard.runs


@pytest.fixture
def socket_url(dashboard):
    return dashboard.address.replace("http", "ws") + "/stage"


@pytest.fixture
def client(dashboard):
    return dashboard.client


@pytest.mark.parametrize(
    ("board", "strategy", "after"),
    [
        ("XXOOXIIOI", "neuralNetwork", "XXOOXIIOX"),
        ("XXIIOIIII", "neuralNetwork", "XXOIOIIII"),
        ("XXOOXIIOI", "default", "XXOOXXIOI"),
        ("XXOOXIIOI", "magic", None),
        ("XXX", "default", None),
        ("", "default", None),
        ("XXIIIIIII", "default", None),
        ("XXXOOIIII", "neuralNetwork", None),
        ("XOXXOOOXX", "default", None),
    ],
)
def test_the_workshops_call(client, board, strategy, after):
    reply = client.get("/player", params={"gameBoard": board, "strategy": strategy})
    assert reply.status_code == 200
    answer = reply.json()
    assert set(answer) == {"gameBoard", "successful", "message"}
    assert answer["gameBoard"] == (after or board)
    assert answer["successful"] == (after is not None)


def test_a_move_comes_with_the_softmax_of_the_legal_scores(client):
    agent = na.load("tic-tac-toe")
    observation, info = make("tic-tac-toe", **agent.env_kwargs).reset(options={"moves": [0, 4, 8]})
    weights = np.exp(agent.scores(observation).astype(float)) * info["action_mask"]
    for position in ({"moves": [0, 4, 8]}, {"observation": observation.tolist()}):
        answer = client.post("/api/move", json={"model": "tic-tac-toe", **position}).json()
        assert answer == {"move": agent.act(observation), "probabilities": pytest.approx(weights / weights.sum())}
    assert {"/player", "/api/move"} <= set(client.get("/openapi.json").json()["paths"])


def test_the_verdicts_are_the_solvers(client):
    verdicts = client.post("/api/verdicts", json={"env": "tic-tac-toe", "moves": [0, 4, 8]}).json()
    outcomes = {move: verdict["outcome"] for move, verdict in verdicts.items()}
    assert outcomes == {"1": "draw", "2": "loss", "3": "draw", "5": "draw", "6": "loss", "7": "draw"}
    assert client.post("/api/verdicts", json={"env": "dots-and-boxes"}).json() is None


def test_a_recurrent_model_moves_as_it_would_have_after_the_same_game(client, runs):
    task = Task("tic-tac-toe")
    policy = default_policy(task, (8,), "tanh", recurrent="elman")
    agent = na.Agent(task, policy, np.random.default_rng(0).standard_normal(policy.size))
    na.save(agent, runs / "uploads/memory.safetensors")
    players = client.post("/api/players", json={"env": "tic-tac-toe"}).json()
    assert set(players["models"]) - set(players["advisers"]) == {"uploads/memory"}
    env = make("tic-tac-toe", opponent=None)
    for first_move in range(9):
        moves = [first_move]
        observation, info = env.reset(options={"moves": moves})
        states = {0: None, 1: None}
        ended = False
        while not ended:
            side = info["to_play"]
            move, states[side] = agent.step(observation, states[side], info["action_mask"])
            if len(moves) > 1 and side == 1:
                assert client.post("/api/move", json={"model": "uploads/memory", "moves": moves}).json()["move"] == move
            moves.append(move)
            observation, _, ended, _, info = env.step(move)


def test_a_lesson_pauses_steps_hurries_and_ends_as_it_would_on_the_command_line(dashboard, client, runs):
    name = dashboard.start_lesson(generations=30, seed=3)["name"]
    dashboard.command("pause")
    paused = dashboard.wait_until(lambda state: state["status"] == "paused")["generations"]
    dashboard.command("step")
    stepped = dashboard.wait_until(lambda state: state["status"] == "paused" and state["generations"] > paused)
    assert stepped["generations"] == paused + 1
    dashboard.command("resume")
    dashboard.command("hurry")
    state = dashboard.wait_until(lambda state: state["status"] == "ended")
    local = na.train("jump-runner-4", seed=3, population=16, generations=30)
    assert [record["best"] for record in state["records"]] == [record.best for record in local.history]
    assert (na.load(runs / name).weights == local.agent.weights).all()
    curve = client.get("/api/curve", params={"run": name}).json()
    assert all(logged.items() <= sent.items() for logged, sent in zip(curve, state["records"], strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("env", ["jump-runner-2", "tic-tac-toe"])
def test_every_algorithm_on_offer_trains_and_can_be_watched(dashboard, client, socket_url, env):
    for algorithm in client.post("/api/training/form", json={"env": env}).json()["algorithms"]:
        request = {"env": env, "algo": algorithm["value"], "settings": {"time_limit": 0.3}}
        name = client.post("/api/training", json=request).raise_for_status().json()["name"]
        state = dashboard.wait_until(lambda state: not state["active"])
        assert state["result"], (name, state["error"])
        for episodes in ({"generation": 1}, {"model": f"runs/{name}"}):
            with connect(socket_url, proxy=None) as socket:
                for message in (episodes, {"steps": 2}):
                    socket.send(json.dumps(message))
                    assert "error" not in (answer := json.loads(socket.recv())), (name, answer)


BAD_REQUESTS = [
    ("/api/training", ENDLESS, 409, "under way"),
    ("/api/training", {"env": "os:path"}, 422, "env must be"),
    ("/api/training", {"env": "tic-tac-toe", "settings": {"population": 10**9}}, 422, "Population should be"),
    ("/api/training", {"env": "tic-tac-toe", "settings": {"population": 2}}, 422, "Population should be"),
    ("/api/training", {"env": "tic-tac-toe", "settings": {"opponents": "a/b"}}, 422, "opponents must be"),
    ("/api/training", {"env": "dots-and-boxes", "options": {"opponent": "perfect"}}, 422, "too slow"),
    ("/api/training", {"env": "tic-tac-toe", "name": "../a"}, 422, "A name may have"),
    ("/api/training", {"env": "tic-tac-toe", "name": "Uploads"}, 422, "is taken"),
    ("/api/training", {"env": "tic-tac-toe", "settings": {"data": "a.csv"}}, 422, "data"),
    ("/api/training", {"env": "tic-tac-toe", "start": "../a"}, 404, "no model"),
    ("/api/training/explode", {}, 422, "Command should be"),
    ("/api/position", {"env": "dots-and-boxes", "options": {"rows": 13}}, 422, "rows must be"),
    ("/api/position", {"env": "jump-runner-1"}, 422, "no board"),
    ("/api/position", {"env": "tic-tac-toe", "options": {"level": 1}}, 422, "an option must be"),
    ("/api/move", {"model": "tic-tac-toe", "moves": [0, 0]}, 422, "moves[1] is 0"),
    ("/api/move", {"model": "tic-tac-toe", "moves": [10**30]}, 422, "no legal move"),
    ("/api/move", {"model": "tic-tac-toe", "think": 1}, 422, "can search"),
    ("/api/move", {"model": "tic-tac-toe", "env": "dots-and-boxes"}, 422, "was trained on the observation"),
    ("/api/move", {"model": "hard", "env": "tic-tac-toe"}, 422, "opponent must be"),
    ("/api/move", {"model": "perfect", "env": "dots-and-boxes"}, 422, "too large to solve"),
    ("/api/move", {"model": "jump-runner-1", "observation": [[1], {}]}, 422, "in the shape (9,)"),
    ("/api/move", {"model": "\ud800"}, 422, "model"),
    ("/api/move", {"model": "x" * 2**19}, 413, "bytes"),
    ("/api/move", [], 422, "body"),
]


def test_bad_requests_get_their_cause_and_leave_a_training_unharmed(dashboard, client):
    refused = client.post("/api/training", json={"env": "tic-tac-toe", "algo": "classic"})
    assert refused.status_code == 422
    assert "for the jump-runner" in refused.text
    name = client.post("/api/training", json=ENDLESS).json()["name"]
    for path, body, status, cause in BAD_REQUESTS:
        reply = client.post(path, content=json.dumps(body), headers=JSON)
        assert reply.status_code == status, (body, reply.text)
        assert cause in reply.json()["detail"], (body, reply.text)
    assert client.post("/api/move", content="[" * 10**5, headers=JSON).status_code == 400
    done = client.get("/api/training").json()["generations"]
    assert dashboard.wait_until(lambda state: state["generations"] > done)["name"] == name


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "site.test"},
        {"host": "127.0.0.1.site.test"},
        {"origin": "http://site.test"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
    ],
)
def test_other_origins_and_host_names_are_refused(dashboard, client, socket_url, headers):
    assert dashboard.address.startswith("http://127.0.0.1:")
    assert client.get("/api/models", headers=headers).status_code == 403
    if "host" not in headers:
        with pytest.raises(InvalidStatus, match="403"):
            connect(socket_url, additional_headers=headers, proxy=None)


@pytest.mark.parametrize("message", ["{", "[]", b"\0", '{"generation": -1}', '{"model": "nothing"}', '{"env": "a:b"}'])
def test_a_socket_is_told_what_was_wrong(socket_url, message):
    with connect(socket_url, proxy=None) as socket:
        socket.send(message)
        assert json.loads(socket.recv())["error"]


def test_nothing_outside_the_runs_folder_is_read_or_written(client, runs):
    model = shipped_models()["jump-runner-1"].read_bytes()
    (runs.parent / "outside").mkdir()
    (runs.parent / "outside/model.safetensors").write_bytes(model)
    runs.mkdir(exist_ok=True)
    (runs / "link").symlink_to(runs.parent / "outside")
    for name in ("runs/link", "runs/../outside", str(runs.parent / "outside/model.safetensors")):
        assert client.get("/api/download", params={"model": name}).status_code == 404
    names = [client.post("/api/uploads", params={"name": "../../up.bin"}, content=model).json()["name"] for _ in "ab"]
    assert names == ["uploads/up", "uploads/up-2"]
    assert sorted(path.name for path in runs.parent.iterdir()) == ["outside", "runs"]


def test_an_upload_must_be_a_model_of_our_games(client, tmp_path):
    tensors, header = tensor_file.read(shipped_models()["jump-runner-1"], "a model")
    tensor_file.write(tmp_path / "a", tensors, header | {"env_id": "CartPole-v1"})
    for content, status, cause in [
        (pickle.dumps({"weights": [1]}), 422, "a.pt was not accepted"),
        ((tmp_path / "a").read_bytes(), 422, "only its own games"),
        (iter([b"in pieces"]), 411, "Content-Length"),
        (bytes(2**24 + 1), 413, "16,777,216 bytes"),
    ]:
        reply = client.post("/api/uploads", params={"name": "a.pt"}, content=content)
        assert reply.status_code == status
        assert cause in reply.text
