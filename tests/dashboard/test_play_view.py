"""The Play view, in Chromium."""

import json
import re

import numpy as np
import pytest
from playwright.sync_api import expect

import neuro_agents as na
from neuro_agents.policies import default_policy
from neuro_agents.task import Task

PHONE = {"width": 390, "height": 660}
IS_BLANK = "canvas => !canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data.some(Boolean)"

# Draws a position's moves, and returns for each the moves that one press of an arrow key leads to.
ARROW_GRAPH = """async (board) => {
  const { request } = await import("./server.js");
  const { offerMoves, moveButtons } = await import("./move_buttons.js");
  offerMoves((await request("/api/position", board)).scene, () => {});
  const follow = (button, key) => {
    button.focus();
    button.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
    return document.activeElement.value;
  };
  const keys = ["ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown"];
  return Object.fromEntries(moveButtons().map((button) => [button.value, keys.map((key) => follow(button, key))]));
}"""


def open_board(open_page, env, **options):
    page = open_page("play", **options)
    page.select_option("#play-env", env)
    expect(page.locator("#standing")).to_contain_text("Your move")
    return page


def play_to_the_end(page):
    ending = page.locator("#standing", has_text=re.compile("win|lose|draw"))
    while True:
        page.locator("#moves button").first.or_(ending).wait_for()
        if ending.count():
            return ending.inner_text()
        page.locator("#moves button").first.press("Enter")


def reachable(graph, start):
    found = [start]
    for move in found:  # it grows as moves are found
        found += set(graph[move]) - set(found)
    return set(found)


def test_the_arrows_reach_every_legal_move_from_every_other(open_page):
    page = open_board(open_page, "tic-tac-toe")
    actions = {"tic-tac-toe": 9, "dots-and-boxes": 60}
    rng = np.random.default_rng(0)
    boards = [("tic-tac-toe", {}, [5, 7]), ("dots-and-boxes", {"rows": 5, "cols": 5}, [])]
    for env, options, most_moves in [("tic-tac-toe", {}, 4), ("dots-and-boxes", {"rows": 5, "cols": 5}, 59)] * 10:
        boards.append((env, options, rng.permutation(actions[env])[: rng.integers(most_moves + 1)].tolist()))
    for env, options, moves in boards:
        graph = page.evaluate(ARROW_GRAPH, {"env": env, "options": options, "moves": moves})
        legal = {str(move) for move in range(actions[env]) if move not in moves}
        assert all(reachable(graph, start) == legal for start in legal), (env, moves)


def test_a_game_by_keyboard_keeps_its_board_and_its_verdict_until_you_ask_for_another(open_page):
    page = open_board(open_page, "tic-tac-toe")
    page.select_option("#opponent", "tic-tac-toe-imitation")
    expect(page.locator("#standing")).to_have_text("You are X, against tic-tac-toe-imitation. Your move.")
    with page.expect_request(lambda sent: sent.url.endswith("position") and sent.post_data_json["model"]):
        page.select_option("#adviser", "tic-tac-toe")
    replies = []
    page.route("**/api/move", lambda route: replies.append(route), times=1)
    page.press("#new-game", "Enter")
    page.wait_for_selector("#moves :focus[value='0']")
    with page.expect_request("**/api/move"):
        for key in ("ArrowRight", "ArrowDown", "Enter"):
            page.keyboard.press(key)
    expect(page.locator("#standing")).to_contain_text("It is thinking")
    verdict = "Move 1, by X, was among the best. With perfect play from there, it is a draw."
    expect(page.locator("#verdict")).to_have_text(verdict)
    replies.pop().continue_()
    page.wait_for_selector("#moves :focus")

    page.select_option("#seat", "second")
    expect(page.locator("#pending")).to_contain_text("when you press New game")
    page.reload()
    expect(page.locator("#moves button")).to_have_count(7)
    expect(page.locator("#verdict")).to_have_text(verdict)
    page.press("#undo", "Enter")
    expect(page.locator("#moves button")).to_have_count(9)
    expect(page.locator("#verdict")).to_be_hidden()

    ending = play_to_the_end(page)
    page.keyboard.press("Enter")
    assert page.inner_text("#standing") == ending
    page.click("#new-game")
    expect(page.locator("#standing")).to_contain_text("You are O")


def test_only_opponents_that_fit_the_board_are_offered_and_a_whole_edge_takes_a_click(open_page, dashboard):
    task = Task("dots-and-boxes")
    policy = default_policy(task, (4,), "relu")
    na.save(na.Agent(task, policy, policy.origin()), dashboard.runs / "uploads/one-size.safetensors")
    page = open_board(open_page, "dots-and-boxes")
    assert "perfect" not in page.inner_text("#opponent")
    page.select_option("#opponent", "uploads/one-size")
    expect(page.locator("#standing")).to_contain_text("against uploads/one-size")

    page.route("**/api/position", lambda route: None)  # never answered
    with page.expect_request("**/api/position"):
        page.select_option("#play-options [name=rows]", "2")
    expect(page.locator("#standing")).to_have_text("Loading…")
    assert page.locator("#moves button").count() == 0
    assert page.eval_on_selector("#board", IS_BLANK)
    page.unroute("**/api/position")
    page.select_option("#play-options [name=cols]", "3")
    expect(page.locator("#opponent-note")).to_contain_text("uploads/one-size cannot play here")
    page.select_option("#opponent", "perfect")
    page.check("#hints")
    expect(page.locator("#standing")).to_contain_text("against perfect")
    expect(page.locator("#moves .loss")).to_have_count(17)

    edge = page.locator("#moves [value='4']").bounding_box()
    page.mouse.click(edge["x"] + 0.1 * edge["width"], edge["y"] + edge["height"] / 2)
    expect(page.locator("#verdict")).to_contain_text("Move 1")
    assert page.evaluate("JSON.parse(localStorage['board/dots-and-boxes']).moves[0]") == 4


def test_on_a_phone_the_result_of_a_game_of_your_own_stays_in_view(open_page):
    page = open_board(open_page, "connect-four", viewport=PHONE)
    assert re.fullmatch(r"You are Red, against \w+\. (You win!|You lose\.|A draw\.)", play_to_the_end(page))
    expect(page.locator("#judge, #verdict").locator("visible=true")).to_have_count(0)  # it has no solver
    for part in ("#standing", "#board", "#new-game"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)


def test_the_runner_takes_a_press_while_it_loads_and_counts_a_held_key_once(open_page):
    actions = []

    def on_socket(socket):
        socket.on("framesent", lambda message: actions.append(json.loads(message).get("action", 0)))

    page = open_page("play", prepare=lambda page: page.on("websocket", on_socket))
    expect(page.locator("#standing")).to_contain_text("to start")
    held = []
    page.route("**/api/players", lambda route: held.append(route), times=1)
    page.focus("#play-env")
    with page.expect_request("**/api/players"):
        page.select_option("#play-env", "jump-runner-3")
    page.keyboard.press("Space")
    expect(page.locator("#course")).to_be_focused()
    expect(page.locator("#standing")).to_have_text("Loading…")
    held.pop().continue_()
    page.wait_for_function("() => /You: Score [2-9]/.test(document.getElementById('score').textContent)")
    page.keyboard.down("Space")
    expect(page.locator("#standing")).to_contain_text("Crashed")
    assert sum(actions) == 1
    assert re.fullmatch(r"You: Score \d+, crashed. The ghost: Score \d+, \d+%", page.inner_text("#score"))
    page.keyboard.up("Space")
    page.click("#new-game")
    expect(page.locator("#standing")).to_contain_text("to start")
    page.tap("#course")
    expect(page.locator("#standing")).not_to_contain_text("to start")


@pytest.mark.slow
def test_dots_and_boxes_is_played_against_the_shipped_player(open_page):
    page = open_board(open_page, "dots-and-boxes")
    page.select_option("#play-options [name=rows]", "2")
    page.select_option("#play-options [name=cols]", "3")
    expect(page.locator("#moves button")).to_have_count(17)
    page.select_option("#opponent", "dots-and-boxes")
    expect(page.locator("#standing")).to_contain_text("against dots-and-boxes")
    assert play_to_the_end(page).endswith("You lose.")
