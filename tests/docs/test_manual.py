"""The README and every page of docs/: their examples run, and their links lead somewhere."""

import inspect
import re
import shlex
import sys
from functools import wraps
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from urllib.parse import urlsplit

import gymnasium as gym
import httpx
import pytest
import torch
import typer
from markdown_it import MarkdownIt
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO

import neuro_agents as na
import neuro_envs
from neuro_agents.cli import app, main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

# A command that matches is only parsed, against the real command's options.
CANNOT_RUN = {
    "a GPU": r"--device cuda",
    "a cluster": r"--ray-address|--workers",
    "a person": r"^neuro-envs play",
    "other people's data": r"firstTry\.npz",
    "to run for ever": r"^neuro-envs serve",
}

# The examples ask for the budgets that a reader would want. These caps replace them, and nothing else is changed.
TRAINING_CAPS = {"generations": 1, "validation_episodes": 16}
ALGORITHM_CAPS = {
    "self-play": {"games": 1, "searched": 1, "simulations": 2, "effort": 0, "think": 0.01},
    "value-iteration": {"games": 1, "boards": [], "think": 0.01},
}
COMPARISON_CAPS = {"seeds": 1, "time_limit": None, "step_limit": 1, "validation_episodes": 16}
TEST_EPISODES = 2
TOURNAMENT_GAMES = 2
GIF_FRAMES = 3
SB3_STEPS = 1


def capped(function, caps):
    """The function, with the keywords that `caps(arguments)` gives in place of the caller's."""

    @wraps(function)
    def call(*args, **kwargs):
        arguments = inspect.signature(function).bind(*args, **kwargs)
        for name, value in caps(arguments.arguments).items():
            is_named = name in arguments.signature.parameters
            (arguments.arguments if is_named else arguments.arguments.setdefault("settings", {}))[name] = value
        return function(*arguments.args, **arguments.kwargs)

    return call


@pytest.fixture
def small_budgets(monkeypatch):
    def training_caps(arguments):
        return TRAINING_CAPS | ALGORITHM_CAPS.get(arguments.get("algo"), {})

    functions = {
        "train": capped(na.train, training_caps),
        "evolve": capped(na.evolve, training_caps),
        "compare": capped(na.compare, lambda _: COMPARISON_CAPS),
        "tournament": capped(na.tournament, lambda _: {"games": TOURNAMENT_GAMES}),
    }
    for name, function in functions.items():
        monkeypatch.setitem(vars(na), name, function)
    monkeypatch.setattr(f"{na.compare.__module__}.compare", functions["compare"])  # where the command line looks
    for algorithm in (PPO, MaskablePPO):
        monkeypatch.setattr(algorithm, "learn", capped(algorithm.learn, lambda _: {"total_timesteps": SB3_STEPS}))
    monkeypatch.setattr(f"{na.evaluate.__module__}.default_episodes", lambda agent: TEST_EPISODES)
    monkeypatch.setattr("neuro_agents.models.video.GIF_FRAMES", GIF_FRAMES)


@pytest.fixture
def script(monkeypatch, tmp_path):
    """The module that a page's Python runs in, in an empty folder. Games that it registers are forgotten afterwards."""
    module = ModuleType("__main__")  # as in a reader's script; cached compiled code remembers this name
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.chdir(tmp_path)
    yield module
    for env_id, spec in list(gym.registry.items()):
        if str(spec.entry_point).startswith(f"{module.__name__}:"):
            del gym.registry[env_id]
            neuro_envs.SHORT_NAMES.pop(env_id, None)


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def inline_tokens(page):
    return [child for token in tokens(page) for child in token.children or ()]


def commands(text):
    """The words of each command in a block of shell."""
    lines = re.split(r"\n|&&", text.replace("\\\n", " "))
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def shell_commands(page):
    return [words for token in tokens(page) if token.info == "sh" for words in commands(token.content)]


def parse_command(words):
    """Raises if the command does not exist, or would refuse these options."""
    _, name, *args = words
    typer.main.get_command(app).commands[name].make_context(name, args)


def run_command(words):
    if any(re.search(pattern, shlex.join(words)) for pattern in CANNOT_RUN.values()):
        parse_command(words)
        return
    with pytest.raises(SystemExit) as stop:
        main(words[1:])
    assert stop.value.code == 0, shlex.join(words)


def run_python(page, block, script):
    blank_lines = "\n" * (block.map[0] + 1)  # so that a traceback shows the page's own line
    code = compile(blank_lines + block.content, str(page), "exec")
    if 'device="cuda"' not in block.content or torch.cuda.is_available():
        exec(code, vars(script))


@every_page
def test_the_examples_run_in_the_order_of_the_page(page, script, small_budgets):
    for block in tokens(page):
        if block.info == "python":
            run_python(page, block, script)
        elif block.info == "sh":
            for words in commands(block.content):
                if Path(words[0]).name == "neuro-envs":
                    run_command(["neuro-envs", *words[1:]])


@every_page
def test_the_commands_in_the_text_exist_and_take_their_options(page):
    spans = [token.content.split() for token in inline_tokens(page) if token.type == "code_inline"]
    for words in [*spans, *shell_commands(page)]:
        if words[0] == "neuro-envs" and len(words) == 2 and words[1] != "--help":  # it may be just a command's name
            assert words[1] in typer.main.get_command(app).commands
        elif words[0] == "neuro-envs" and len(words) > 2:
            parse_command(words)
        elif words[:2] == ["python", "-m"]:
            assert find_spec(words[2]), words
        elif words[0] == "python" and len(words) > 1:
            assert (ROOT / words[1]).is_file(), words


@pytest.mark.parametrize(
    "words", [words for page in PAGES for words in shell_commands(page) if words[0] == "curl"], ids=lambda w: w[1]
)
def test_the_server_answers_the_curl_examples(words, server):
    address, _ = server
    _, url, *options = words
    options = dict(zip(options[::2], options[1::2], strict=True))
    assert options.keys() <= {"-H", "-d"}
    response = httpx.request(
        "POST" if "-d" in options else "GET",
        f"{address.rstrip('/')}/{url.partition('/')[2]}",
        headers=[options["-H"].split(": ")] if "-H" in options else None,
        content=options.get("-d"),
        timeout=120,  # a first call compiles
        trust_env=False,
    )
    assert response.status_code == 200, response.text
    assert response.json().get("successful", True)


def anchors(page):
    """The anchors that GitHub gives the page's headings."""
    found = tokens(page)
    titles = [found[i + 1].content for i, token in enumerate(found) if token.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@every_page
def test_relative_links_and_anchors_resolve(page):
    for token in inline_tokens(page):
        target = token.attrGet("href") or token.attrGet("src")
        if target and not (link := urlsplit(target)).scheme:
            path = page.parent / link.path if link.path else page
            assert path.exists(), target
            assert not link.fragment or link.fragment in anchors(path), target


def test_the_readme_links_to_every_page():
    targets = {urlsplit(token.attrGet("href") or "").path for token in inline_tokens(PAGES[0])}
    assert {f"docs/{page.name}" for page in PAGES[1:]} <= targets
