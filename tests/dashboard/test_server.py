"""The dashboard's REST API and WebSocket, on a real server."""

import json
import pickle
import time

import httpx
import numpy as np
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import neuro_agents as na
from neuro_agents.models import tensor_file
from neuro_agents.models.shipped import shipped_models
from support import make

ENDLESS = {"env": "jump-runner-4", "settings": {"population": 16, "time_limit": 600}}
JSON = {"content-type": "application/json"}
WAIT_SECONDS = 120  # a first use compiles
POLL_SECONDS = 0.05


@pytest.fixture
def address(server):
    address, _ = server
    return address


@pytest.fixture
def runs(server):
    _, runs = server
    return runs


@pytest.fixture
def socket_url(address):
    return address.replace("http", "ws") + "/stage"


@pytest.fixture
def client(address):
    with httpx.Client(base_url=address, timeout=WAIT_SECONDS, trust_env=False) as client:
        yield client
        if client.post("/api/training/stop").is_success:
            wait_until(client, lambda state: state["status"] == "ended")


def wait_until(client, condition):
    """Poll the training until its state meets the condition, and return that state."""
    for _ in range(round(WAIT_SECONDS / POLL_SECONDS)):
        if condition(state := client.get("/api/training").json()):
            return state
        time.sleep(POLL_SECONDS)
    raise AssertionError(state)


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


def test_a_training_pauses_steps_and_ends_as_it_would_on_the_command_line(client, runs):
    request = {"env": "jump-runner-4", "seed": 3, "settings": {"population": 16, "generations": 30}, "paced": True}
    name = client.post("/api/training", json=request).json()["name"]
    client.post("/api/training/pause")
    paused = wait_until(client, lambda state: state["status"] == "paused")["generations"]
    client.post("/api/training/step")
    stepped = wait_until(client, lambda state: state["status"] == "paused" and state["generations"] > paused)
    assert stepped["generations"] == paused + 1
    client.post("/api/training/resume")  # and as no page is watching, it goes on by itself
    state = wait_until(client, lambda state: state["status"] == "ended")
    local = na.train("jump-runner-4", seed=3, **request["settings"])
    assert [record["best"] for record in state["records"]] == [record.best for record in local.history]
    assert (na.load(runs / name).weights == local.agent.weights).all()
    assert client.get("/api/curve", params={"run": name}).json() == state["records"]


BAD_REQUESTS = [
    ("/api/training", ENDLESS, 409, "under way"),
    ("/api/training", {"env": "os:path"}, 422, "env must be"),
    ("/api/training", {"env": "tic-tac-toe", "settings": {"population": 10**9}}, 422, "population"),
    ("/api/training", {"env": "tic-tac-toe", "settings": {"data": "a.csv"}}, 422, "data"),
    ("/api/training", {"env": "tic-tac-toe", "start": "../a"}, 404, "no model"),
    ("/api/training/explode", {}, 422, "command"),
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


def test_bad_requests_get_their_cause_and_leave_a_training_unharmed(client):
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
    assert wait_until(client, lambda state: state["generations"] > done)["name"] == name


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
def test_other_origins_and_host_names_are_refused(client, address, socket_url, headers):
    assert address.startswith("http://127.0.0.1:")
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
        (pickle.dumps({"weights": [1]}), 422, "a.safetensors is damaged"),
        ((tmp_path / "a").read_bytes(), 422, "only its own games"),
        (iter([b"in pieces"]), 411, "Content-Length"),
        (bytes(2**24 + 1), 413, "16,777,216 bytes"),
    ]:
        reply = client.post("/api/uploads", params={"name": "a.pt"}, content=content)
        assert reply.status_code == status
        assert cause in reply.text
