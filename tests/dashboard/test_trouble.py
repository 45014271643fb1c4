"""The page when a request fails, a folder goes, its tab is hidden, or the server is restarted."""

import shutil

import pytest
from playwright.sync_api import expect

# A headless browser hides no tab. This does what hiding does: it says so, and holds back the animation frames.
HIDE = """() => {
  const request = requestAnimationFrame;
  const held = [];
  const become = (visibilityState) => {
    Object.defineProperty(document, "visibilityState", { value: visibilityState, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
  };
  window.requestAnimationFrame = (callback) => held.push(callback);
  become("hidden");
  window.show = () => {
    window.requestAnimationFrame = request;
    held.forEach((callback) => requestAnimationFrame(callback));
    become("visible");
  };
}"""


def test_a_board_goes_on_after_each_kind_of_request_has_failed_once(open_page):
    page = open_page("play")
    page.select_option("#play-env", "tic-tac-toe")
    expect(page.locator("#moves button")).to_have_count(9)
    page.route("**/api/position", lambda route: route.abort(), times=1)
    page.route("**/api/move", lambda route: route.fulfill(status=500, body="Internal Server Error"), times=1)
    page.route("**/api/verdicts", lambda route: route.abort(), times=1)
    page.click("#moves [value='4']")
    expect(page.locator("#moves button")).to_have_count(7)
    expect(page.locator("#verdict")).to_contain_text("among the best")


@pytest.mark.slow
def test_a_removed_run_is_said_to_be_gone_and_is_not_asked_for_again(open_page, dashboard):
    name = dashboard.start_lesson(generations=1)["name"]
    dashboard.wait_until(lambda state: state["status"] == "ended")
    page = open_page()
    page.fill("#speed", "7")
    expect(page.locator("#showing")).to_contain_text("The champion")
    shutil.rmtree(dashboard.runs / name)
    expect(page.locator("#viewer-message")).to_contain_text(f"runs/{name}")
    expect(page.locator("#download")).to_be_hidden()
    sockets = []
    page.on("websocket", lambda socket: sockets.append(socket))
    for _ in range(5):
        page.wait_for_event("response")
    assert sockets == []


def test_a_hidden_tab_holds_no_training_back_and_pauses_the_runner(open_page, dashboard):
    page = open_page()
    dashboard.start_lesson()
    expect(page.locator("#showing")).to_contain_text("Generation")
    page.evaluate(HIDE)
    done = dashboard.wait_until(bool)["generations"]
    dashboard.wait_until(lambda state: state["generations"] > done + 5)
    dashboard.command("stop")
    result = dashboard.wait_until(lambda state: state["result"])["result"]
    page.evaluate("show()")
    expect(page.locator("#status")).to_have_text(result)
    page.fill("#speed", "7")
    expect(page.locator("#showing")).to_contain_text("The champion")

    page.click("nav >> text=Play")
    expect(page.locator("#standing")).to_contain_text("to start")
    page.keyboard.press("Space")
    page.wait_for_function(f"() => document.getElementById('standing').textContent === 'Run!' && !({HIDE})()")
    page.evaluate("show()")
    expect(page.locator("#standing")).to_contain_text("Paused")
    page.keyboard.press("Space")
    expect(page.locator("#standing")).not_to_contain_text("Paused")


@pytest.mark.slow
def test_every_view_goes_on_after_a_restart_and_the_champion_can_be_downloaded(open_page, dashboard):
    name = dashboard.start_lesson()["name"]
    board = open_page("play")
    board.select_option("#play-env", "tic-tac-toe")
    expect(board.locator("#moves button")).to_have_count(9)
    runner = open_page("play")
    expect(runner.locator("#standing")).to_contain_text("to start")
    evolve = open_page()
    expect(evolve.locator("#showing")).to_contain_text("Generation")

    dashboard.stop()
    try:
        expect(evolve.locator("#notice")).to_contain_text("The server does not answer")
        expect(runner.locator("#standing")).to_contain_text("The connection was lost")
        board.click("#moves [value='4']")
        expect(board.locator("#standing")).to_contain_text("Trying again")
    finally:
        dashboard.start_again()

    expect(board.locator("#moves button")).to_have_count(7)
    expect(runner.locator("#notice")).to_be_hidden()
    runner.keyboard.press("Space")
    expect(runner.locator("#standing")).to_contain_text("to start")
    expect(evolve.locator("#training-title")).to_have_text("No training yet")
    expect(evolve.locator("#start")).to_be_enabled()
    evolve.select_option("#model", f"runs/{name}")
    with evolve.expect_download() as download:
        evolve.click("#download-model")
    assert download.value.path().read_bytes() == (dashboard.runs / name / "model.safetensors").read_bytes()
