"""The Evolve view, in Chromium."""

import json
import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

import neuro_agents as na
from neuro_agents.runs.folder import RunFolder

FASTEST = "7"  # on the speed slider
PHONE = {"width": 390, "height": 660}
ANIMATION_FRAMES = "async (count) => { while (count--) await new Promise(requestAnimationFrame); }"


def choose(page, control, value):
    """Change a field of the form, and wait for the server's form that goes with it."""
    field = page.locator(f"#training-form :is(#{control}, [name={control}])")
    if field.evaluate("field => field.matches('select')"):
        field.select_option(value)
    else:
        field.fill(value)
        field.blur()
    page.wait_for_selector("#training-form[aria-busy=false]")


def recording(frames):
    """For `open_page`: keeps the frames that the page gets."""

    def keep(message):
        if "scenes" in (frame := json.loads(message)):
            frames.append(frame)

    return lambda page: page.on("websocket", lambda socket: socket.on("framereceived", keep))


def test_a_board_games_training_says_who_plays_whom_what_counts_and_how_it_ended(open_page, dashboard):
    page = open_page()
    choose(page, "env", "tic-tac-toe")
    expect(page.locator("[name=opponent] :checked")).to_have_text("random")
    expect(page.locator("[name=population]")).to_have_attribute("placeholder", "256")
    expect(page.locator("#algo :checked")).to_have_text("Genetic algorithm (ga)")
    choose(page, "population", "16")
    choose(page, "opponents", "self")
    choose(page, "name", "Room 5")
    page.dblclick("#start")
    expect(page.locator("#training-title")).to_contain_text("training against self")
    expect(page.locator("#rules")).to_contain_text("Goal: 95.15% wins against random and no loss")
    expect(page.locator("#rules")).to_contain_text("a loss counts 10 times")
    expect(page.locator("#budget-title")).to_have_text("Budget: 150 generations or 40 s of training")

    expect(page.locator("#best")).to_contain_text("wins against random, fitness")
    page.fill("#replay-number", "1")
    page.press("#replay-number", "Enter")
    ending = page.wait_for_function("() => /.*: the network .*/.exec(document.getElementById('caption').textContent)")
    caption = r"The network is (X|O), against random. (X wins|O wins|Draw): the network (\w+)."
    side, result, outcome = re.fullmatch(caption, ending.json_value()[0]).groups()
    assert outcome == {f"{side} wins": "won", "Draw": "drew"}.get(result, "lost")

    page.click("#stop")
    expect(page.locator("#status")).to_contain_text("In 10,000 new games against random, the champion won")
    counts = re.search(r"won (.+), drew (.+) and lost (.+)\.", page.inner_text("#status"))
    wins, draws, losses = (int(count.replace(",", "")) for count in counts.groups())
    test = na.evaluate(na.load(dashboard.runs / "Room 5"))
    assert (wins + draws + losses, wins, wins - losses) == pytest.approx(
        (10_000, 10_000 * test.success_rate, 10_000 * test.mean_return)
    )
    assert page.locator(".error:visible, #notice:visible").count() == 0


@pytest.mark.slow
def test_the_form_offers_what_can_work_and_explains_a_bad_number(open_page):
    page = open_page()
    choose(page, "env", "dots-and-boxes")
    assert not {"classic", "q-learning"} & set(page.eval_on_selector("#algo", "s => [...s].map(o => o.value)"))
    choose(page, "opponent", "perfect")
    choose(page, "rows", "4")
    expect(page.locator("#form-note")).to_contain_text("perfect cannot work")
    assert "perfect" not in page.inner_text("[name=opponent]") + page.inner_text("[name=opponents]")
    choose(page, "hidden", "300")
    expect(page.locator("#form-error")).to_have_text("Hidden layers should be less than or equal to 256.")


def test_every_page_shows_the_servers_training_and_the_next_from_its_first_generation(open_page, dashboard):
    page = open_page()
    choose(page, "env", "tic-tac-toe")
    dashboard.start_lesson(population=24, seed=5, name="first")
    expect(page.locator("#env")).to_have_value("jump-runner-4")
    expect(page.locator("#env")).to_be_disabled()
    expect(page.locator("[name=population]")).to_have_value("24")
    dashboard.wait_until(lambda state: state["generations"] > 5)
    later = open_page()
    expect(later.locator("#seed")).to_have_value("5")
    later.close()
    dashboard.end_training()
    expect(page.locator("#status")).to_contain_text("Stopped")

    # The page hears nothing until the next training is well ahead.
    sent = []
    page.route("**/api/training?*", lambda route: route.abort())
    expect(page.locator("#notice")).to_be_visible()
    dashboard.start_lesson(name="second")
    dashboard.wait_until(lambda state: state["generations"] > 8)
    page.on("websocket", lambda socket: socket.on("framesent", lambda message: sent.append(json.loads(message))))
    page.unroute("**/api/training?*")
    expect(page.locator("#showing")).to_contain_text("Generation")
    assert next(message["generation"] for message in sent if "generation" in message) == 1
    generations = page.evaluate("async () => (await import('./server.js')).state.records.map(r => r.generation)")
    assert generations == list(range(1, len(generations) + 1))

    page.fill("#replay-number", "2")
    page.press("#replay-number", "Enter")
    expect(page.locator("#showing")).to_have_text("Generation 2, replayed")
    done = dashboard.wait_until(bool)["generations"]
    dashboard.wait_until(lambda state: state["generations"] > done + 3)  # the replay does not hold it up


def test_a_crashed_network_shows_its_last_choice_and_pause_freezes_the_picture(open_page, dashboard):
    frames = []
    page = open_page(prepare=recording(frames))
    dashboard.start_lesson(generations=2)  # so the first lasts long
    expect(page.locator("#showing")).to_have_text("Generation 1")
    expect(page.locator("#tiles .failed")).to_have_count(9)
    for index in range(9):
        page.locator("#tiles button").nth(index).click()
        expect(page.locator("#tiles button").nth(index)).to_have_attribute("aria-pressed", "true")
        choice = ("run", "jump")[np.argmax(frames[-1]["neurons"][-1])]
        expect(page.locator("#network-caption")).to_contain_text(f"Its last choice: {choice}")
    assert {frame["chosen"] for frame in frames} == {0, 1}

    page.select_option("#model", "jump-runner-4")
    page.click("#watch")
    expect(page.locator("#showing")).to_contain_text("The model")
    page.click("#pause")
    expect(page.locator("#status")).to_contain_text("Paused")
    page.evaluate(ANIMATION_FRAMES, 10)  # for a frame that was on its way
    count = len(frames)
    page.evaluate(ANIMATION_FRAMES, 20)
    assert len(frames) == count
    picture = page.eval_on_selector("#focused", "canvas => canvas.toDataURL()")
    page.click("#next-frame")
    page.wait_for_function("before => document.getElementById('focused').toDataURL() !== before", arg=picture)
    assert len(frames) == count + 1


def test_stop_between_two_validations_is_heard_and_shows_the_saved_champion(open_page, dashboard):
    name = dashboard.start_lesson(generations=19, population=256)["name"]  # level 4 validates every twentieth
    dashboard.command("pause")
    page = open_page()
    for generation in range(dashboard.wait_until(lambda state: state["status"] == "paused")["generations"], 8):
        expect(page.locator("#status")).to_have_text(f"Paused after generation {generation}.")
        page.click("#step")
    expect(page.locator("#showing")).to_have_text("Generation 8")
    before = page.inner_text("#best")
    page.click("#stop")
    expect(page.locator("#stop")).to_be_disabled()
    expect(page.locator("#status")).to_contain_text("Stopped after 8 generations.")
    last = RunFolder(dashboard.runs / name).read_log()[-1]
    assert page.inner_text("#best").endswith(f"fitness {last.validation_return:.4g}")
    assert page.inner_text("#best") != before


def test_a_run_from_elsewhere_is_listed_and_keeps_its_level_and_its_file(open_page, dashboard, finished_run):
    page = open_page(viewport=PHONE)
    choose(page, "env", "jump-runner-1")
    shutil.copytree(finished_run, dashboard.runs / "élan")
    page.select_option("#model", "runs/élan")
    page.click("#watch")
    expect(page.locator("#showing")).to_have_text("The model runs/élan on jump-runner-4")
    expect(page.locator("#focused")).to_be_in_viewport(ratio=1)
    for link in ("#download-shown", "#download-model"):
        with page.expect_download() as download:
            page.click(link)
        assert download.value.path().read_bytes() == (finished_run / "model.safetensors").read_bytes()

    page.click("#go-on")
    expect(page.locator("#env")).to_have_value("jump-runner-4")
    expect(page.locator("#origin")).to_contain_text("Goes on from runs/élan.")
    page.select_option("#model-env", "jump-runner-2")
    page.click("#watch")
    expect(page.locator("#showing")).to_contain_text("on jump-runner-2 (it was trained on jump-runner-4)")
    page.click("#go-on")
    expect(page.locator("#origin")).to_contain_text("which was trained on jump-runner-4, to jump-runner-2")


def test_an_upload_comes_into_view_or_is_refused_under_its_own_name(open_page):
    page = open_page(viewport=PHONE)
    choose(page, "env", "jump-runner-2")
    page.locator("#upload").scroll_into_view_if_needed()
    page.set_input_files("#file", {"name": "<b>notes.txt", "mimeType": "text/plain", "buffer": b"Dear class"})
    expect(page.locator("#model-error")).to_contain_text("<b>notes.txt was not accepted. Upload takes a .safetensors")
    network = json.dumps({"input_weights": [[1] * 3] * 8, "output_weights": [[1, 1]] * 3}).encode()
    page.set_input_files("#file", {"name": "old.json", "mimeType": "application/json", "buffer": network})
    expect(page.locator("#showing")).to_have_text("The model uploads/old on jump-runner-2")
    expect(page.locator("#focused")).to_be_in_viewport(ratio=1)
    expect(page.locator("#model-error")).to_be_hidden()


@pytest.mark.slow
def test_the_default_lesson_rises_to_a_pass_and_its_champion_evolves_on(open_page, dashboard):
    page = open_page()
    choose(page, "env", "jump-runner-3")
    page.click("#start")
    expect(page.locator("#status")).to_contain_text("slowed")
    page.click("#hurry")
    expect(page.locator("#status")).to_contain_text("Reached its goal")
    records = dashboard.wait_until(bool)["records"]
    assert len(records) > 10
    assert records[0]["validation_success"] < 0.1
    page.fill("#speed", FASTEST)
    expect(page.locator("#showing")).to_contain_text("The champion")
    page.select_option("#model", "runs/jump-runner-3-ga")
    page.click("#go-on")
    expect(page.locator("#start")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("#status")).to_contain_text("Reached its goal after 1 generation.")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("choices", "caption"),
    [
        ({"env": "jump-runner-4", "algo": "neat"}, re.compile(r"Hidden nodes: [1-9]")),
        ({"env": "jump-runner-4", "recurrent": "gru"}, "The looped neurons are its memory"),
        ({"env": "connect-four", "opponents": "self"}, "choice: action"),
    ],
)
def test_the_viewer_shows_grown_and_recurrent_networks_and_a_game_of_your_own(open_page, choices, caption):
    page = open_page()
    for control, value in choices.items():
        choose(page, control, value)
    page.fill("#speed", FASTEST)
    page.click("#start")
    expect(page.locator("#showing")).to_contain_text("Generation")
    expect(page.locator("#network-caption")).to_contain_text(caption)
