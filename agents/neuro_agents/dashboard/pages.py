"""The routes behind the page's Evolve, Play and Runs views, with the WebSocket that streams episodes."""

import asyncio
from contextlib import suppress
from typing import Annotated, Any
from urllib.parse import quote

import gymnasium as gym
from fastapi import APIRouter, Query, Request, Response, WebSocket, WebSocketDisconnect, status
from gymnasium.envs.registration import load_env_creator
from pydantic import Field

from neuro_agents.common.checked import parse
from neuro_agents.common.files import open_to_read
from neuro_agents.common.seeds import derive
from neuro_agents.dashboard.episode_stream import PlayedEpisode, WatchedEpisodes
from neuro_agents.dashboard.guard import MAX_UPLOAD_BYTES, UPLOAD_PATH
from neuro_agents.dashboard.model_store import ACCEPTED_UPLOADS, ModelStore, check_env, size_choices
from neuro_agents.dashboard.rest import Body, Name, Seed
from neuro_agents.dashboard.run_list import learning_curve, list_runs
from neuro_agents.dashboard.training_form import Form, TrainingRequest, label, plan
from neuro_agents.dashboard.training_session import Command, TrainingSession
from neuro_agents.task import Task, option_defaults
from neuro_envs import SHORT_NAMES, make_game

TRAINING_PATH = "/api/training"


class StreamRequest(Body):
    """The first message on the WebSocket.

    With `generation` or `model`, the page watches. With `env` alone a person plays, beside the model `ghost` if given.
    """

    generation: int | None = None
    model: Name | None = None
    env: Name | None = None
    ghost: Name | None = None
    seed: Seed = 0


class StepRequest(Body):
    """Each later message: how many steps to play, which network to inspect, and the person's action."""

    steps: int = Field(default=0, ge=0, le=256)
    focus: int = Field(default=0, ge=0)
    action: int = Field(default=0, ge=0, le=10**6)


def _describe_game(env_id: str, name: str) -> dict[str, Any]:
    """A person can play a board, and a game whose keys choose between two actions: nothing, and a press."""
    game = make_game(name)
    has_keys = hasattr(load_env_creator(str(gym.spec(env_id).entry_point)), "get_keys_to_action")
    sizes = [
        {"name": option, "label": label(option), "values": values, "default": option_defaults(env_id)[option]}
        for option, values in size_choices(name).items()
    ]
    playable = game.two_players or (has_keys and game.rules.actions == 2)
    return {"name": name, "board": game.two_players, "playable": playable, "sizes": sizes}


def routes(store: ModelStore, session: TrainingSession) -> APIRouter:
    router = APIRouter()

    @router.get("/api/catalogue")
    def catalogue() -> dict[str, Any]:
        """The games, and what may be uploaded."""
        return {
            "games": [_describe_game(env_id, name) for env_id, name in SHORT_NAMES.items()],
            "uploads": {"accepted": ACCEPTED_UPLOADS, "max_bytes": MAX_UPLOAD_BYTES},
        }

    @router.get("/api/models")
    def models() -> list[dict[str, Any]]:
        """Shipped models, saved runs and uploads."""
        return store.models()

    @router.get("/api/download")
    def download(model: Name) -> Response:
        with open_to_read(store.file(model)) as file:  # in one piece, as a training may replace the file
            content = file.read()
        name = quote(f"{model.rpartition('/')[2]}.safetensors")
        headers = {"Content-Disposition": f"attachment; filename*=utf-8''{name}"}
        return Response(content, headers=headers, media_type="application/octet-stream")

    @router.post(UPLOAD_PATH)
    async def upload(request: Request, name: Name, env: Name | None = None) -> dict[str, str]:
        """The body is a model file, or the original game's JSON, which needs `env`."""
        return await asyncio.to_thread(store.add, name, await request.body(), env)

    @router.get("/api/runs")
    def runs() -> list[dict[str, Any]]:
        return list_runs(store, session.active_run)

    @router.get("/api/curve")
    def curve(run: Name) -> list[dict[str, Any]]:
        """A run's progress records, thinned out."""
        return learning_curve(store, run)

    @router.get(TRAINING_PATH)
    def training(since: Annotated[int, Query(ge=0)] = 0, known: Name | None = None) -> dict[str, Any] | None:
        """The latest training, with its records after the first `since`. With all, if its id is not `known`."""
        return session.snapshot(known, since)

    @router.post(TRAINING_PATH)
    def start(request: TrainingRequest) -> dict[str, Any] | None:
        plan(request, store)
        session.start(request, Form(request, store).describe(), store.file(request.start) if request.start else None)
        return session.snapshot()

    @router.post(f"{TRAINING_PATH}/form")
    def form(request: TrainingRequest) -> dict[str, Any]:
        """The fields that go with a request, with their defaults and the choices that can work."""
        return Form(request, store).describe()

    @router.post(TRAINING_PATH + "/{command}")
    def control(command: Command) -> None:
        """`hurry` lets a lesson run at full speed."""
        session.control(command)

    def open_stream(request: StreamRequest) -> WatchedEpisodes | PlayedEpisode:
        seed = derive(request.seed, "show")
        if request.generation is not None:
            setup, generation, sample = session.generation(request.generation)
            labels = ["latest" if fitness is None else f"fitness {fitness:.3g}" for fitness in sample.fitness]
            episodes = WatchedEpisodes(setup.task, setup.policy, sample.weights, labels, seed)
            episodes.header["generation"] = generation
            return episodes
        if request.model:
            agent = store.agent(request.model, request.env)
            return WatchedEpisodes(agent.task, agent.acting, agent.weights[None], [request.model], seed)
        env = check_env(request.env)
        ghost = store.agent(request.ghost, env) if request.ghost else None
        return PlayedEpisode(Task(env), ghost, seed)

    @router.websocket("/stage")
    async def stream_episodes(socket: WebSocket) -> None:
        """Answers a `StreamRequest` with a header, and then each `StepRequest` with a frame."""
        await socket.accept()
        with suppress(WebSocketDisconnect):
            try:
                request = parse(StreamRequest, await socket.receive_json(), "scenario")
                stream = await asyncio.to_thread(open_stream, request)
                await socket.send_json(stream.header)
                while True:
                    step = parse(StepRequest, await socket.receive_json(), "tick")
                    frame = await asyncio.to_thread(stream.advance, step.steps, step.focus, step.action)
                    await socket.send_json(frame)
            # A binary message raises KeyError, and too deeply nested JSON raises RecursionError.
            except (ValueError, KeyError, RecursionError, FileNotFoundError, NotImplementedError) as error:
                await socket.send_json({"error": str(error)})
                await socket.close(status.WS_1008_POLICY_VIOLATION)

    return router
