"""Builds the FastAPI application, and serves it with uvicorn."""

import socket
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from http import HTTPStatus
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
from neuro_agents.dashboard.training_form import Form, TrainingRequest, in_form_words
from neuro_agents.dashboard.training_session import BusyError, TrainingSession
from neuro_envs import UsageError

ERROR_STATUS = {NotFoundError: HTTPStatus.NOT_FOUND, BusyError: HTTPStatus.CONFLICT}
MAX_MESSAGE_BYTES = 4096  # on a WebSocket


def create_app(runs: Path, host: str = "127.0.0.1") -> FastAPI:
    store = ModelStore(runs)
    session = TrainingSession(store.folder)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        threading.Thread(target=_warm_up, args=(store,), daemon=True).start()
        yield
        session.close()

    # FastAPI's two documentation pages load their scripts from elsewhere, so only openapi.json is served.
    app = FastAPI(title="neuro-envs", version=version("neuro-envs"), docs_url=None, redoc_url=None, lifespan=lifespan)
    app.add_middleware(Guard, names=list(dict.fromkeys([*LOCAL_NAMES, host.lower()])))
    app.include_router(rest.routes(store))
    app.include_router(pages.routes(store, session))
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))

    @app.exception_handler(UsageError)
    def on_usage_error(request: Request, error: UsageError) -> JSONResponse:
        return _error_response(str(error), ERROR_STATUS.get(type(error), HTTPStatus.UNPROCESSABLE_ENTITY))

    @app.exception_handler(OSError)
    def on_os_error(request: Request, error: OSError) -> JSONResponse:
        return _error_response(f"the runs folder cannot be used: {error.strerror}", HTTPStatus.INSUFFICIENT_STORAGE)

    @app.exception_handler(RequestValidationError)
    def on_invalid_request(request: Request, error: RequestValidationError) -> JSONResponse:
        first: Any = error.errors()[0]
        source, *field_path = first["loc"]  # such as ("body", "settings", "population")
        field = ".".join(map(str, field_path)) or source
        cause = f"{field}: {first['msg']}"
        is_form = request.url.path.startswith(pages.TRAINING_PATH)
        return _error_response(in_form_words(cause) if is_form else cause, HTTPStatus.UNPROCESSABLE_ENTITY)

    return app


def _error_response(cause: str, status: int) -> JSONResponse:
    # The cause may quote a request with a lone surrogate, which UTF-8 cannot encode.
    return JSONResponse({"detail": cause.encode(errors="replace").decode()}, status)


def _warm_up(store: ModelStore) -> None:
    """Compile what GET /player needs, as its clients expect an answer at once. Then import what the form needs."""
    agent = store.agent(rest.WORKSHOP_MODEL)
    agent.act(Position(agent.task.name, {}, [0]).observation_for(agent))
    Form(TrainingRequest(env=agent.task.name), store)


def listen(host: str, port: int, runs: Path, announce: Callable[[str], None]) -> None:
    """Serve until interrupted. `announce` gets the server's address, once the port is bound."""
    if host in ("", "0.0.0.0", "::"):
        raise UsageError("give the one address or name that browsers will use, as requests under others are refused")
    torch.set_num_threads(1)  # leave the other cores to the training process
    is_ipv6 = ":" in host
    family = socket.AF_INET6 if is_ipv6 else socket.AF_INET
    with socket.create_server((host, port), family=family) as listener:
        # Turn off Nagle's algorithm, or each response waits 40 ms for a delayed ACK.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        config = uvicorn.Config(
            create_app(runs, host),
            log_level="warning",
            ws_max_size=MAX_MESSAGE_BYTES,
            ws_per_message_deflate=False,
            proxy_headers=False,
            timeout_graceful_shutdown=2,
        )
        url_host = f"[{host}]" if is_ipv6 else host
        _, bound_port, *_ = listener.getsockname()  # the system chooses one if `port` is 0
        announce(f"http://{url_host}:{bound_port}")
        uvicorn.Server(config).run([listener])
