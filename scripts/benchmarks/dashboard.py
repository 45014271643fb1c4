"""Benchmark: the dashboard's frame rate, its training speed, and its REST latency during a training."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import httpx
import numpy as np

from scripts.benchmarks.measure import Row, duration, per_second
from scripts.serving import browser_page, served

GENERATIONS = 400
NO_RECORDS = 10**9  # as `since`
POLL_SECONDS = 0.05
FRAMES = 600
LATE_FRAME_MS = 25
REQUESTS = 300

# Returns the time of each frame until the episode ends. The page resets its canvas once for each frame.
RECORD_FRAME_TIMES = """async () => {
  const context = CanvasRenderingContext2D.prototype;
  const reset = context.reset;
  const times = [];
  context.reset = function () {
    times.push(performance.now());
    return reset.call(this);
  };
  const standing = document.getElementById("standing");
  while (!standing.textContent.includes("another")) await new Promise((resolve) => setTimeout(resolve, 100));
  context.reset = reset;
  return times;
}"""
MOVE_REQUESTS = {
    "tic-tac-toe": {"model": "tic-tac-toe-imitation", "moves": [4, 0]},
    "dots-and-boxes": {"model": "dots-and-boxes-imitation", "moves": list(range(12))},
}


def frame_rate(address: str) -> Row:
    gaps_ms: list[float] = []
    with browser_page() as page:
        page.goto(f"{address}/#play")
        while len(gaps_ms) < FRAMES:
            page.wait_for_selector("#standing:has-text('to start')")
            page.keyboard.press("Space")
            gaps_ms += np.diff(page.evaluate(RECORD_FRAME_TIMES)).tolist()
            page.click("#new-game")
    rate = 1000 / np.mean(gaps_ms)
    late = np.mean(np.array(gaps_ms) > LATE_FRAME_MS)
    ours = f"{rate:.1f} frames/s; {late:.1%} later than {LATE_FRAME_MS} ms"
    return Row("Playing the runner in headless Chromium", ours, target="60", met=bool(rate > 59.5 and late < 0.01))


def wait_for(client: httpx.Client, condition: Callable[[dict[str, Any]], bool]) -> None:
    while not condition(training := client.get("/api/training", params={"since": NO_RECORDS}).json()):
        if training["error"]:
            raise RuntimeError(training["error"])
        time.sleep(POLL_SECONDS)


def start_training(client: httpx.Client, **settings: Any) -> None:
    """On level 4. Returns once the training is built and compiled."""
    client.post("/api/training", json={"env": "jump-runner-4", "settings": settings}).raise_for_status()
    wait_for(client, lambda training: training["explanation"] is not None)


def training_seconds(client: httpx.Client) -> float:
    """The wall-clock time of a training on the dashboard, from its first generation to its last."""
    start_training(client, generations=GENERATIONS)
    began = time.perf_counter()
    wait_for(client, lambda training: training["generations"] == GENERATIONS)
    seconds = time.perf_counter() - began
    wait_for(client, lambda training: training["status"] == "ended")
    return seconds


def training_speed(client: httpx.Client, runs: str) -> Row:
    ours = training_seconds(client)
    arguments = f"-m neuro_agents train jump-runner-4 --generations {GENERATIONS} --json --out {runs}/own".split()
    output = subprocess.run([sys.executable, *arguments], capture_output=True, check=True).stdout
    theirs = json.loads(output)["seconds"]
    return Row(
        "Generations of level 4, with nobody watching",
        ours=per_second(GENERATIONS / ours),
        peer=f"the command line: {per_second(GENERATIONS / theirs)}",
        result=f"{theirs / ours:.2f}x",
        target="0.8x",
        met=theirs / ours >= 0.8,
    )


def rows(device: str) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as runs, served(Path(runs)) as address:
        client = httpx.Client(base_url=address, timeout=60, trust_env=False)
        for request in MOVE_REQUESTS.values():
            client.post("/api/move", json=request).raise_for_status()
        client.post("/api/training/form", json={"env": "jump-runner-4"})  # waits for the server's own imports
        yield training_speed(client, runs)
        yield frame_rate(address)
        start_training(client, population=8192)
        for game, request in MOVE_REQUESTS.items():
            yield latency(client, game, request)
        row = frame_rate(address)
        yield Row("The runner again, while that trains", row.ours)
        client.post("/api/training/stop").raise_for_status()


def latency(client: httpx.Client, game: str, request: Any) -> Row:
    responses = (client.post("/api/move", json=request).raise_for_status() for _ in range(REQUESTS))
    times = [response.elapsed.total_seconds() for response in responses]
    what = f"{REQUESTS} REST moves in `{game}`, while a training fills the cores"
    ours = f"median {duration(float(np.median(times)))}, slowest {duration(max(times))}"
    return Row(what, ours, target="50 ms", met=max(times) <= 0.05)
