"""One real server for all the dashboard's tests, and pages on it in a real Chromium."""

import shutil
import time
from contextlib import ExitStack
from urllib.parse import urlsplit

import httpx
import pytest
from playwright.sync_api import expect

import neuro_agents as na
from scripts.serving import CHROMIUM, TIMEOUT_MS, chromium, served

OWN_GAME = "scripts.examples.connect_four:connect-four"
WAIT_SECONDS = 120  # a first use compiles
POLL_SECONDS = 0.05
LOST_REQUEST = ("Failed to load resource", "WebSocket connection")  # how the browser's own messages begin

expect.set_options(timeout=TIMEOUT_MS)


class Dashboard:
    """A `neuro-envs serve` that can be stopped, and started again on the same port."""

    def __init__(self, runs):
        self.runs = runs
        self._running = ExitStack()
        self.address = self._running.enter_context(served(runs, OWN_GAME))
        self.client = httpx.Client(base_url=self.address, timeout=WAIT_SECONDS, trust_env=False)

    def stop(self):
        self._running.close()

    def start_again(self):
        self._running.enter_context(served(self.runs, OWN_GAME, port=urlsplit(self.address).port))

    def start_lesson(self, env="jump-runner-4", generations=20_000, population=16, **request):
        """By default one that goes on for a minute, and takes little work."""
        settings = {"generations": generations, "population": population} | request.pop("settings", {})
        request = {"env": env, "paced": True, "settings": settings} | request
        return self.client.post("/api/training", json=request).raise_for_status().json()

    def command(self, name):
        self.client.post(f"/api/training/{name}").raise_for_status()

    def wait_until(self, condition):
        """Poll the training until its state meets the condition, and return that state."""
        for _ in range(round(WAIT_SECONDS / POLL_SECONDS)):
            if condition(state := self.client.get("/api/training").json()):
                return state
            time.sleep(POLL_SECONDS)
        raise AssertionError(state)

    def end_training(self):
        if self.client.post("/api/training/stop").is_success:
            self.wait_until(lambda state: not state["active"])


@pytest.fixture(scope="session")
def shared_dashboard(tmp_path_factory):
    dashboard = Dashboard(tmp_path_factory.mktemp("served") / "runs")
    yield dashboard
    dashboard.stop()


@pytest.fixture
def dashboard(shared_dashboard):
    """It has no saved runs, and no training is under way. One may have ended."""
    shutil.rmtree(shared_dashboard.runs, ignore_errors=True)
    yield shared_dashboard
    shared_dashboard.end_training()


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory):
    """The folder of a short run on level 4, made outside the dashboard."""
    folder = tmp_path_factory.mktemp("finished") / "run"
    na.train("jump-runner-4", start="jump-runner-3", generations=3, population=8, validation_episodes=50, out=folder)
    return folder


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("Chromium is not installed")
    with chromium() as browser:
        yield browser


@pytest.fixture
def open_page(browser, dashboard):
    """Opens a view as another person would. Fails on an error in the page's code, or a request to anywhere else."""
    problems = []

    def on_console(message):
        if message.type == "error" and not message.text.startswith(LOST_REQUEST):
            problems.append(message.text)

    with ExitStack() as contexts:

        def open_view(view="evolve", prepare=None, **options):
            page = contexts.enter_context(browser.new_context(has_touch=True, **options)).new_page()
            page.set_default_timeout(TIMEOUT_MS)
            page.on("console", on_console)
            page.on("pageerror", problems.append)
            page.on("request", lambda sent: sent.url.startswith(dashboard.address) or problems.append(sent.url))
            if prepare:
                prepare(page)
            page.goto(f"{dashboard.address}/#{view}")
            page.wait_for_selector(f"#{view}")
            return page

        yield open_view
    assert problems == []
