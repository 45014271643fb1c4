"""The dashboard: its frame rate, its answers while it trains, and its training beside the command line's."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx
import numpy as np

from scripts.benchmarks.measure import Row, duration, per_second
from scripts.serving import browser_page, served

GENERATIONS = 400
FRAMES = """async () => {
  const pen = CanvasRenderingContext2D.prototype, reset = pen.reset, times = [];
  pen.reset = function () { times.push(performance.now()); return reset.call(this); };
  const standing = document.getElementById("standing");
  while (!standing.textContent.includes("another")) await new Promise((go) => setTimeout(go, 100));
  pen.reset = reset;
  return times;
}"""
QUESTIONS = {
    "tic-tac-toe": {"model": "tic-tac-toe-imitation", "moves": [4, 0]},
    "dots-and-boxes": {"model": "dots-and-boxes-imitation", "moves": list(range(12))},
}


def frame_rate(address: str) -> Row:
    gaps: list[float] = []
    with browser_page() as page:
        page.goto(f"{address}/#play")
        while len(gaps) < 600:
            page.wait_for_selector("#standing:has-text('to start')")
            page.keyboard.press("Space")
            gaps += np.diff(page.evaluate(FRAMES)).tolist()
            page.click("#new-game")
    rate = 1000 / np.mean(gaps)
    late = np.mean(np.array(gaps) > 25)
    ours = f"{rate:.1f} frames/s; {late:.1%} later than 25 ms"
    return Row("Playing the runner in headless Chromium", ours, target="60", met=bool(rate > 59.5 and late < 0.01))


def trained(client: httpx.Client) -> float:
    """Seconds by the wall clock, from its first generation to its last."""
    client.post("/api/training", json={"env": "jump-runner-4", "settings": {"generations": GENERATIONS}})
    began = time.perf_counter()
    while client.get("/api/training", params={"since": GENERATIONS}).json()["generations"] < GENERATIONS:
        time.sleep(0.1)
    seconds = time.perf_counter() - began
    while client.get("/api/training", params={"since": GENERATIONS}).json()["status"] != "ended":
        time.sleep(0.1)
    return seconds


def rows(device: str) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as runs, served(Path(runs)) as address:
        client = httpx.Client(base_url=address, timeout=60, trust_env=False)
        for question in QUESTIONS.values():
            client.post("/api/move", json=question).raise_for_status()
        ours = trained(client)
        line = f"-m neuro_agents train jump-runner-4 --generations {GENERATIONS} --json --out {runs}/own".split()
        theirs = json.loads(subprocess.run([sys.executable, *line], capture_output=True, check=True).stdout)["seconds"]
        rates = (per_second(GENERATIONS / ours), f"the command line: {per_second(GENERATIONS / theirs)}")
        yield Row(
            "Generations of level 4, with nobody watching",
            *rates,
            f"{theirs / ours:.2f}x",
            "0.8x",
            theirs / ours >= 0.8,
        )
        yield frame_rate(address)
        client.post("/api/training", json={"env": "jump-runner-4", "settings": {"population": 8192}}).raise_for_status()
        for game, question in QUESTIONS.items():
            yield latency(client, game, question)
        row = frame_rate(address)
        yield Row("The runner again, while that trains", row.ours)
        client.post("/api/training/stop").raise_for_status()


def latency(client: httpx.Client, game: str, question: Any) -> Row:
    times = [client.post("/api/move", json=question).raise_for_status().elapsed.total_seconds() for _ in range(300)]
    ours = f"median {duration(float(np.median(times)))}, slowest {duration(max(times))}"
    return Row(
        f"300 REST moves in `{game}`, while a training fills the cores", ours, target="50 ms", met=max(times) <= 0.05
    )
