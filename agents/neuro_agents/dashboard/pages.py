"""The calls behind the page's three views."""

import asyncio
from contextlib import suppress
from dataclasses import asdict
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, WebSocket, WebSocketDisconnect
from fastapi.responses import FileResponse
from pydantic import Field

from neuro_agents.algorithms import ALGORITHMS
from neuro_agents.common.checked import parse
from neuro_agents.common.seeds import derive
from neuro_agents.dashboard.episode_stream import Race, Show
from neuro_agents.dashboard.guard import UPLOADS
from neuro_agents.dashboard.model_store import ModelStore, NotFoundError, choices, offered
from neuro_agents.dashboard.rest import Body, Name, Options
from neuro_agents.dashboard.training_session import Studio
from neuro_agents.task import Task, option_defaults
from neuro_envs import SHORT_NAMES, UsageError, make_game
from neuro_envs.errors import check_choice

CURVE_POINTS = 600
Seed = Annotated[int, Field(ge=0, lt=2**53)]


class MainSettings(Body):
    """Those that a page may set, within limits that keep a laptop usable."""

    population: int | None = Field(default=None, le=20_000)
    episodes: int | None = Field(default=None, le=2_000)
    hidden: Annotated[list[Annotated[int, Field(le=256)]], Field(max_length=3)] | None = None
    mutation_rate: float | None = None
    crossover: Name | None = None
    generations: int | None = None
    time_limit: float | None = None


class Order(Body):
    env: Name
    algo: Name = "ga"
    seed: Seed = 0
    options: Options = Field(default={})
    settings: MainSettings = MainSettings()
    start: Name | None = Field(default=None, description="A model to go on from")
    paced: bool = Field(default=False, description="Wait for a page to show each generation")


class Look(Body):
    since: int = Field(default=0, ge=0)
    showing: int | None = Field(default=None, ge=0, le=10**9)


class Scenario(Body):
    """A socket's first message. `generation` or `model` is watched; `env` alone is played, with a `ghost`."""

    generation: int | None = None
    model: Name | None = None
    env: Name | None = None
    ghost: Name | None = None
    seed: Seed = 0


class Tick(Body):
    steps: int = Field(default=0, ge=0, le=256)
    focus: int = Field(default=0, ge=0)
    action: int = Field(default=0, ge=0, le=10**6)


def games() -> list[dict[str, Any]]:
    found = []
    for env_id, name in SHORT_NAMES.items():
        defaults = option_defaults(env_id)
        options = {key: {"values": values, "default": defaults[key]} for key, values in choices(name).items()}
        found.append({"name": name, "board": make_game(name).two_players, "options": options})
    return found


def routes(shelf: ModelStore, studio: Studio) -> APIRouter:
    router = APIRouter()

    @router.get("/api/catalogue")
    def catalogue() -> dict[str, Any]:
        """The games with their options, and the algorithms."""
        return {"games": games(), "algorithms": {name: description for name, (_, description) in ALGORITHMS.items()}}

    @router.get("/api/models")
    def models() -> list[dict[str, str]]:
        """Shipped models, saved runs and uploads."""
        return shelf.models()

    @router.get("/api/download")
    def download(model: Name) -> FileResponse:
        return FileResponse(shelf.file(model), filename=f"{model.rpartition('/')[2]}.safetensors")

    @router.post(UPLOADS)
    async def upload(request: Request, name: Name, env: Name | None = None) -> dict[str, str]:
        """The body is a model file, or the original game's JSON, which needs `env`."""
        return await asyncio.to_thread(shelf.add, name, await request.body(), env)

    @router.get("/api/runs")
    def runs() -> list[dict[str, Any]]:
        found = []
        for name, folder in shelf.runs().items():
            with suppress(UsageError, OSError):  # damaged, or a module's
                job = folder.read_job()
                found.append(
                    {"name": name, "env": SHORT_NAMES.get(job.env_id, job.env_id), "algo": job.algo, "seed": job.seed}
                )
        return found

    @router.get("/api/curve")
    def curve(run: Name) -> list[dict[str, Any]]:
        """A run's records, thinned out, with its last."""
        if not (folder := shelf.runs().get(run)):
            raise NotFoundError(f"there is no run {run!r}")
        history = folder.read_log()
        return [asdict(record) for record in history[:-1][:: 1 + len(history) // CURVE_POINTS] + history[-1:]]

    @router.get("/api/training")
    def training(since: Annotated[int, Query(ge=0)] = 0) -> dict[str, Any] | None:
        return studio.look(since)

    @router.post("/api/training")
    def start(order: Order) -> dict[str, Any] | None:
        check_choice("env", order.env, SHORT_NAMES.values())
        check_choice("algo", order.algo, ALGORITHMS)
        offered(order.env, order.options)
        if order.start:
            shelf.agent(order.start, order.env, order.options, 0)
        studio.start(order.model_dump(exclude_none=True), shelf.file(order.start) if order.start else None)
        return studio.look()

    @router.post("/api/training/look")
    def look(look: Look) -> dict[str, Any] | None:
        """As GET /api/training. For a few seconds, it also holds the training at generation `showing`."""
        return studio.look(look.since, look.showing, pacing=True)

    @router.post("/api/training/{command}")
    def control(command: Literal["pause", "step", "resume", "stop"]) -> None:
        studio.control(command)

    def staged(scenario: Scenario) -> Show | Race:
        seed = derive(scenario.seed, "show")
        if scenario.generation is not None:
            task, policy, weights, scores = studio.generation(scenario.generation)
            labels = ["latest" if score is None else f"fitness {score:.3g}" for score in scores]
            return Show(task, policy, weights, labels, seed)
        if scenario.model:
            agent = shelf.agent(scenario.model, scenario.env)
            return Show(agent.task, agent.acting, agent.weights[None], [scenario.model], seed)
        env = check_choice("env", scenario.env, SHORT_NAMES.values())
        return Race(Task(env), shelf.agent(scenario.ghost, env) if scenario.ghost else None, seed)

    @router.websocket("/stage")
    async def stage(socket: WebSocket) -> None:
        """A `Scenario` is answered with its pace and labels, and then each `Tick` with a frame."""
        await socket.accept()
        with suppress(WebSocketDisconnect):
            try:
                act = await asyncio.to_thread(staged, parse(Scenario, await socket.receive_json(), "scenario"))
                await socket.send_json(act.opening)
                while True:
                    tick = parse(Tick, await socket.receive_json(), "tick")
                    await socket.send_json(await asyncio.to_thread(act.advance, tick.steps, tick.focus, tick.action))
            except (ValueError, KeyError, RecursionError) as error:  # the last two: a binary or bottomless message
                await socket.send_json({"error": str(error)})
                await socket.close(1008)

    return router
