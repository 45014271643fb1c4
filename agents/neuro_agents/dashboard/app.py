"""The server, put together."""

import socket
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles

from neuro_agents.dashboard import pages, rest
from neuro_agents.dashboard.boards import Position
from neuro_agents.dashboard.guard import LOCAL_NAMES, Guard
from neuro_agents.dashboard.model_store import ModelStore, NotFoundError
from neuro_agents.dashboard.training_session import BusyError, Studio
from neuro_envs import UsageError

STATUS = {NotFoundError: 404, BusyError: 409}
MAX_MESSAGE_BYTES = 4096


def create_app(runs: Path, host: str = "127.0.0.1") -> FastAPI:
    shelf = ModelStore(runs)
    studio = Studio(shelf.folder)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        threading.Thread(target=_warm_up, args=(shelf,), daemon=True).start()
        yield
        studio.close()

    # FastAPI's two documentation pages load their scripts from elsewhere, so only the description is served.
    app = FastAPI(title="neuro-envs", version=version("neuro-envs"), docs_url=None, redoc_url=None, lifespan=lifespan)
    app.add_middleware(Guard, names=list(dict.fromkeys([*LOCAL_NAMES, host.lower()])))
    app.include_router(rest.routes(shelf))
    app.include_router(pages.routes(shelf, studio))
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))

    @app.exception_handler(UsageError)
    def mistake(request: Request, error: UsageError) -> JSONResponse:
        return _refusal(str(error), STATUS.get(type(error), 422))

    @app.exception_handler(OSError)
    def no_room(request: Request, error: OSError) -> JSONResponse:
        return _refusal(f"the runs folder cannot be used: {error.strerror}", 507)

    @app.exception_handler(RequestValidationError)
    def invalid(request: Request, error: RequestValidationError) -> JSONResponse:
        first: Any = error.errors()[0]
        return _refusal(f"{'.'.join(map(str, first['loc'][1:])) or first['loc'][0]}: {first['msg']}", 422)

    return app


def _refusal(cause: str, status: int) -> JSONResponse:
    return JSONResponse({"detail": cause.encode(errors="replace").decode()}, status)


def _warm_up(shelf: ModelStore) -> None:
    """Compile for the workshop's call, whose clients expect an answer at once."""
    agent = shelf.agent(rest.WORKSHOP_MODEL)
    agent.act(Position(agent.task.name, {}, [0]).seen_by(agent))


def listen(host: str, port: int, runs: Path, announce: Callable[[str], None]) -> None:
    if host in ("", "0.0.0.0", "::"):
        raise UsageError("give the one address or name that browsers will use, as requests under others are refused")
    torch.set_num_threads(1)  # a second thread would wait for a core that the training has
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.create_server((host, port), family=family) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer waits 40 ms for an ACK
        config = uvicorn.Config(
            create_app(runs, host),
            log_level="warning",
            ws_max_size=MAX_MESSAGE_BYTES,
            ws_per_message_deflate=False,
            proxy_headers=False,
            timeout_graceful_shutdown=2,
        )
        announce(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        uvicorn.Server(config).run([listener])
