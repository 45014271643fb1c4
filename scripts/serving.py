"""Start a dashboard server and a headless browser, for tests, benchmarks and pictures."""

import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from playwright.sync_api import sync_playwright

REPOSITORY = Path(__file__).parents[1]
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
TIMEOUT_MS = 120_000  # long, because the first use of a game compiles it


@contextmanager
def served(runs: Path, *games: str, port: int = 0) -> Iterator[str]:
    """Run `neuro-envs serve`, by default on a free port, and yield its address. `games` are those for `--game`."""
    command = [sys.executable, "-m", "neuro_agents", "serve", "--port", str(port), "--runs", str(runs.resolve())]
    command += [f"--game={game}" for game in games]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=REPOSITORY) as server:
        try:
            assert server.stdout is not None
            _, address, *_ = server.stdout.readline().split()
            yield address
        finally:
            server.send_signal(signal.SIGTERM)


@contextmanager
def chromium() -> Iterator[Any]:
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as driver, driver.chromium.launch(executable_path=CHROMIUM, args=offline) as browser:
        yield browser


@contextmanager
def browser_page(**options: Any) -> Iterator[Any]:
    with chromium() as browser:
        page = browser.new_page(**options)
        page.set_default_timeout(TIMEOUT_MS)
        yield page
