"""The routes behind the page's Evolve, Play and Runs views, with the WebSocket that streams episodes."""

import asyncio
from contextlib import suppress
from dataclasses import asdict
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, WebSocket, WebSocketDisconnect, status
from fastapi.responses import FileResponse
from pydantic import Field

from neuro_agents.algorithms import ALGORITHMS
from neuro_agents.common.checked import parse
from neuro_agents.common.seeds import derive
from neuro_agents.dashboard.episode_stream import PlayedEpisode, WatchedEpisodes
from neuro_agents.dashboard.guard import UPLOAD_PATH
from neuro_agents.dashboard.model_store import ModelStore, NotFoundError, check_env, check_options, option_choices
from neuro_agents.dashboard.rest import Body, Name, Options
from neuro_agents.dashboard.training_session import TrainingSession
from neuro_agents.task import Task, option_defaults
from neuro_envs import SHORT_NAMES, UsageError, make_game
from neuro_envs.errors import check_choice

CURVE_POINTS = 600  # a learning curve is thinned to about this many
Seed = Annotated[int, Field(ge=0, lt=2**53)]  # the integers that JavaScript holds exactly


class MainSettings(Body):
    """The training settings that a page may set, within limits that keep a laptop usable."""

    population: int | None = Field(default=None, le=20_000)
    episodes: int | None = Field(default=None, le=2_000)
    hidden: Annotated[list[Annotated[int, Field(le=256)]], Field(max_length=3)] | None = None
    mutation_rate: float | None = None
    crossover: Name | None = None
    generations: int | None = None
    time_limit: float | None = None


class TrainingRequest(Body):
    env: Name
    algo: Name = "ga"
    seed: Seed = 0
    options: Options = Field(default={})
    settings: MainSettings = MainSettings()
    start: Name | None = Field(default=None, description="A model to continue training from")
    paced: bool = Field(default=False, description="Wait for a page to show each generation")


class PollRequest(Body):
    since: int = Field(default=0, ge=0)
    showing: int | None = Field(default=None, ge=0, le=10**9)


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


def games() -> list[dict[str, Any]]:
    """Each game, with the options that the page offers for it."""
    found = []
    for env_id, name in SHORT_NAMES.items():
        defaults = option_defaults(env_id)
        options = {key: {"values": values, "default": defaults[key]} for key, values in option_choices(name).items()}
        found.append({"name": name, "board": make_game(name).two_players, "options": options})
    return found


def routes(store: ModelStore, session: TrainingSession) -> APIRouter:
    router = APIRouter()

    @router.get("/api/catalogue")
    def catalogue() -> dict[str, Any]:
        """The games with their options, and the algorithms."""
        return {"games": games(), "algorithms": {name: description for name, (_, description) in ALGORITHMS.items()}}

    @router.get("/api/models")
    def models() -> list[dict[str, str]]:
        """Shipped models, saved runs and uploads."""
        return store.models()

    @router.get("/api/download")
    def download(model: Name) -> FileResponse:
        return FileResponse(store.file(model), filename=f"{model.rpartition('/')[2]}.safetensors")

    @router.post(UPLOAD_PATH)
    async def upload(request: Request, name: Name, env: Name | None = None) -> dict[str, str]:
        """The body is a model file, or the original game's JSON, which needs `env`."""
        return await asyncio.to_thread(store.add, name, await request.body(), env)

    @router.get("/api/runs")
    def runs() -> list[dict[str, Any]]:
        found = []
        for name, folder in store.runs().items():
            with suppress(UsageError, OSError):  # skip damaged runs, and those that fine-tune a module
                job = folder.read_job()
                env = SHORT_NAMES.get(job.env_id, job.env_id)
                found.append({"name": name, "env": env, "algo": job.algo, "seed": job.seed})
        return found

    @router.get("/api/curve")
    def curve(run: Name) -> list[dict[str, Any]]:
        """A run's progress records, thinned out. The last one is always included."""
        if not (folder := store.runs().get(run)):
            raise NotFoundError(f"there is no run {run!r}")
        history = folder.read_log()
        stride = 1 + len(history) // CURVE_POINTS
        return [asdict(record) for record in history[:-1:stride] + history[-1:]]

    @router.get("/api/training")
    def training(since: Annotated[int, Query(ge=0)] = 0) -> dict[str, Any] | None:
        return session.snapshot(since)

    @router.post("/api/training")
    def start(request: TrainingRequest) -> dict[str, Any] | None:
        check_env(request.env)
        check_choice("algo", request.algo, ALGORITHMS)
        check_options(request.env, request.options)
        start_file = None
        if request.start:
            store.agent(request.start, request.env, request.options, seconds=0)  # raises unless it fits the game
            start_file = store.file(request.start)
        session.start(request.model_dump(exclude_none=True), start_file)
        return session.snapshot()

    @router.post("/api/training/look")
    def poll(request: PollRequest) -> dict[str, Any] | None:
        """As GET /api/training. For a few seconds, it also holds the training at generation `showing`."""
        return session.snapshot(request.since, request.showing, pacing=True)

    @router.post("/api/training/{command}")
    def control(command: Literal["pause", "step", "resume", "stop"]) -> None:
        session.control(command)

    def open_stream(request: StreamRequest) -> WatchedEpisodes | PlayedEpisode:
        seed = derive(request.seed, "show")
        if request.generation is not None:
            task, policy, sample = session.generation(request.generation)
            labels = ["latest" if fitness is None else f"fitness {fitness:.3g}" for fitness in sample.fitness]
            return WatchedEpisodes(task, policy, sample.weights, labels, seed)
        if request.model:
            agent = store.agent(request.model, request.env)
            return WatchedEpisodes(agent.task, agent.acting, agent.weights[None], [request.model], seed)
        env = check_env(request.env)
        ghost = store.agent(request.ghost, env) if request.ghost else None
        return PlayedEpisode(Task(env), ghost, seed)

    @router.websocket("/stage")
    async def stream_episodes(socket: WebSocket) -> None:
        """Answers a `StreamRequest` with the game's pace and the labels, and then each `StepRequest` with a frame."""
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
            except (ValueError, KeyError, RecursionError) as error:
                await socket.send_json({"error": str(error)})
                await socket.close(status.WS_1008_POLICY_VIOLATION)

    return router
