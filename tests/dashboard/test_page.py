"""The dashboard's page, in a real Chromium."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

import neuro_agents as na
from scripts.serving import CHROMIUM, browser_page

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")

# Positions of the speed slider.
SLOWEST = "0"
FASTEST = "7"


@pytest.fixture
def page(server):
    """Fails on a console error, or a request to anywhere else."""
    address, _ = server
    problems = []
    with browser_page(has_touch=True) as page:
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("pageerror", problems.append)
        page.on("request", lambda request: request.url.startswith(address) or problems.append(request.url))
        page.goto(address)
        page.wait_for_selector("#evolve")
        yield page
        assert page.inner_text("#notice") == ""
    assert problems == []


def wait_for(page, selector, pattern):
    page.locator(selector, has_text=re.compile(pattern)).wait_for()
    return page.inner_text(selector)


def test_level_3_evolves_to_a_pass_through_a_pause_and_a_reload_and_its_model_goes_out_and_in(page, tmp_path):
    page.fill("#speed", SLOWEST)
    page.fill("#population", "64")
    page.press("#population", "Enter")
    wait_for(page, "#status", "Training: 1 generation")
    wait_for(page, "#showing", "Generation 1")
    assert page.locator("#tiles button").count() == 9
    page.click("#pause")
    wait_for(page, "#status", "Paused after 1 generation")
    page.click("#step")
    wait_for(page, "#status", "Paused after 2 generations")
    page.reload()
    wait_for(page, "#status", "Paused after 2 generations")
    assert page.input_value("#population") == "64"
    page.select_option("#generations", "1")
    wait_for(page, "#showing", "Generation 1, replayed")
    page.click("#live")
    page.fill("#speed", FASTEST)
    page.click("#pause")
    wait_for(page, "#status", "Passed")
    wait_for(page, "#caption", "passed")
    with page.expect_download() as download:
        page.click("#download")
    download.value.save_as(tmp_path / "mine.safetensors")
    assert na.evaluate(na.load(tmp_path / "mine.safetensors"), 1000).success_rate > 0.99
    page.set_input_files("#file", tmp_path / "mine.safetensors")
    wait_for(page, "#showing", "uploads/mine")
    page.click("#go-on")
    wait_for(page, "#status", "Passed after 1 generation")
    (tmp_path / "old.json").write_text(json.dumps({"input_weights": [[1] * 3] * 8, "output_weights": [[1, 1]] * 3}))
    page.set_input_files("#file", tmp_path / "old.json")
    wait_for(page, "#showing", "uploads/old")


def test_the_runner_is_played_to_its_end_by_key_and_by_touch(page):
    page.click("nav >> text=Play")
    for press in (lambda: page.keyboard.press("Space"), lambda: page.tap("#course")):
        wait_for(page, "#standing", "to start")
        press()
        wait_for(page, "#standing", "Crashed")
        assert re.fullmatch(r"You: Score \d+, crashed. The ghost: Score \d+, \d+%", page.inner_text("#score"))
        page.click("#new-game")


def test_tic_tac_toe_is_played_by_keyboard_with_verdicts_undo_and_a_reload(page):
    page.click("nav >> text=Play")
    page.select_option("#play-env", "tic-tac-toe")
    page.select_option("#opponent", "tic-tac-toe-imitation")
    page.select_option("#adviser", "tic-tac-toe")
    page.press("#new-game", "Enter")
    page.wait_for_selector("#moves :focus[value='0']")
    for key in ("ArrowRight", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    wait_for(page, "#verdict", "among the best.*draw")
    page.wait_for_selector("#moves :focus")
    page.reload()
    page.wait_for_selector("#moves button")
    assert page.locator("#moves button").count() == 7
    assert page.locator("#moves [value='4']").count() == 0
    page.press("#undo", "Enter")
    page.wait_for_selector("#moves [value='4']")
    assert play_to_the_end(page) in ("O wins. You lose.", "Draw")


def play_to_the_end(page):
    ending = page.locator("#standing", has_text=re.compile("wins|Draw"))
    while True:
        page.locator("#moves button").first.or_(ending).wait_for()
        if ending.count():
            return ending.inner_text()
        page.locator("#moves button").first.press("Enter")


def test_dots_and_boxes_is_played_against_the_shipped_player(page):
    page.click("nav >> text=Play")
    page.select_option("#play-env", "dots-and-boxes")
    page.wait_for_selector("#moves [value='48']")
    page.select_option("#play-options [name=rows]", "2")
    page.select_option("#play-options [name=cols]", "3")
    page.select_option("#opponent", "dots-and-boxes")
    page.check("#hints")
    page.wait_for_selector("#moves .loss")
    assert play_to_the_end(page).endswith("Blue wins. You lose.")


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such file names")
def test_runs_are_drawn_and_their_names_stay_text(page, server, tmp_path):
    _, runs = server
    name = "<img src=x onerror=alert(1)>"
    shutil.unpack_archive(Path(__file__).parents[1] / "data/format-1.zip", tmp_path)
    shutil.copytree(tmp_path / "ga", runs / name, copy_function=shutil.copy)
    page.click("nav >> text=Runs")
    page.wait_for_selector("#runs-return polyline", state="attached")
    assert name in page.inner_text("#run-list")
    assert page.locator("#run-list img").count() == 0
