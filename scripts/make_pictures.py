"""Draw the pictures in docs/images/: `python -m scripts.make_pictures`."""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

import neuro_agents as na
from neuro_agents.models.video import positions, write_gif
from neuro_envs.rendering.scene import PALETTE
from scripts.examples.libraries import run_all
from scripts.serving import browser_page, served

IMAGES = Path(__file__).parents[1] / "docs" / "images"
BOARD_GAP = 30  # pixels
GIF_SECTIONS = 40  # of the runner's course
DASHBOARD_GENERATIONS = 400  # of level 4, by when the champion passes most courses
EPISODE_MS = 4000  # how far into an episode the picture is taken


def late_position(model: str, moves_before_end: int) -> Image.Image:
    agent = na.load(model)
    with agent.task.make(render_mode="rgb_array") as env:
        pictures = [np.asarray(env.render()) for _ in positions(agent, env, seed=1)]
    return Image.fromarray(pictures[-1 - moves_before_end])


def draw_dashboard() -> None:
    size = {"width": 1366, "height": 920}
    with TemporaryDirectory() as runs, served(Path(runs)) as address, browser_page(viewport=size) as page:
        page.goto(address)
        page.select_option("#env", "jump-runner-4")
        page.click("#start")
        page.wait_for_selector("#controls")
        page.wait_for_function(f"() => document.getElementById('replay-number').max >= {DASHBOARD_GENERATIONS}")
        page.click("#pause")
        page.wait_for_selector("#status:has-text('Paused')")
        page.click("#step")
        page.wait_for_timeout(EPISODE_MS)
        page.screenshot(path=IMAGES / "dashboard.png")


def draw_runner() -> None:
    runner = na.load("jump-runner-4")
    with runner.task.make() as level:
        level.reset(seed=3)
        course = level.get_wrapper_attr("course")[:GIF_SECTIONS]
    write_gif(runner.on(course=[*course, course[-1]]), IMAGES / "jump-runner.gif")


def draw_boards() -> None:
    left = late_position("tic-tac-toe", moves_before_end=0)
    right = late_position("dots-and-boxes-ppo", moves_before_end=3)
    both = Image.new("RGB", (left.width + right.width + BOARD_GAP, max(left.height, right.height)), PALETTE["paper"])
    both.paste(left, (0, (both.height - left.height) // 2))
    both.paste(right, (left.width + BOARD_GAP, 0))
    both.save(IMAGES / "boards.png")


def draw_archive() -> None:
    """pyribs is not one of our dependencies, so its example runs in a virtual environment of its own."""
    example = run_all.HERE / "with_pyribs.py"
    subprocess.run([run_all.python_for("pyribs"), example, IMAGES / "map-elites.png"], check=True)


if __name__ == "__main__":
    draw_dashboard()
    draw_runner()
    draw_boards()
    draw_archive()
