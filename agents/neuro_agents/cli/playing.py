"""The commands that show a game."""

import sys
import time
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

from neuro_agents.cli import options
from neuro_agents.cli.training import RUNS

TEXT_RATE = 30  # frames a second at most
HEADLESS_DRIVERS = ("offscreen", "dummy")


def watch(
    model: options.Model,
    out: Annotated[Path | None, typer.Option(help="Write a GIF, or a PNG of one move's probabilities.")] = None,
    text: Annotated[bool, typer.Option("--text", help="Show it in the terminal.")] = False,
    probabilities: Annotated[bool, typer.Option("--probabilities", help="Show each move's on the board.")] = False,
    move: Annotated[
        int | None, typer.Option(help="The model's move that a PNG shows. By default the middle one.")
    ] = None,
    episodes: Annotated[int, typer.Option(min=1, help="How many to show. A GIF has one.")] = 1,
    force: options.Force = False,
    seed: options.Seed = 0,
    env: options.OtherEnv = None,
    env_args: options.EnvArgs = None,
    as_json: options.AsJson = False,
) -> None:
    """Show a model playing: in a window, in the terminal where there is no screen, or as a GIF."""
    from neuro_agents.models.video import positions, shown, write_gif, write_prediction

    if as_json and not out:
        raise typer.BadParameter("--json needs --out")
    if out and out.suffix.lower() not in (".gif", ".png"):
        raise typer.BadParameter(f"--out must end in .gif or .png, not {out.name!r}")
    if out and (text or episodes > 1):
        raise typer.BadParameter("--out takes neither --text nor --episodes: it writes one episode's pictures")
    if move is not None and not (out and out.suffix.lower() == ".png"):
        raise typer.BadParameter("--move needs --out FILE.png")
    agent = options.load_model(model, env, env_args)
    if out:
        if out.suffix.lower() == ".png":
            write_prediction(agent, out, seed, move, overwrite=force)
        else:
            write_gif(agent, out, seed, overwrite=force, probabilities=probabilities)
        return options.report(as_json, {"file": str(out)}, f"Wrote {out}")
    mode = "human" if not text and has_screen() else "ansi"
    if mode not in agent.task.render_modes:
        raise typer.BadParameter(f"{agent.task.name} cannot be shown in {mode} mode here: try --out FILE.gif")
    with shown(agent, mode, probabilities) as game:
        for episode in range(episodes):
            steps = positions(agent, game, seed, episode)
            if mode == "ansi":
                _show_text(game, steps)
            elif any((probabilities and game.render()) or _window_closed() for _ in steps):
                return None
    return None


def _show_text(env: Any, steps: Any) -> None:
    """In real time on a terminal; into a file, only the last position."""
    from rich.live import Live
    from rich.text import Text

    rate = env.metadata.get("render_fps", TEXT_RATE)
    every = max(1, rate // TEXT_RATE)
    with Live(auto_refresh=False) as live:
        for step, _ in enumerate(steps):
            if live.console.is_terminal and step % every == 0:
                live.update(Text.from_ansi(env.render()), refresh=True)
                time.sleep(every / rate)
        live.update(Text.from_ansi(env.render()))


def has_screen() -> bool:
    import pygame

    try:
        pygame.display.init()
    except pygame.error:
        return False
    return pygame.display.get_driver() not in HEADLESS_DRIVERS


def _window_closed() -> bool:
    import pygame

    return bool(pygame.event.get(pygame.QUIT) or pygame.key.get_pressed()[pygame.K_ESCAPE])


def play(
    env: options.Env,
    opponent: Annotated[str | None, typer.Option(help="A built-in one such as hard, none, or a model.")] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="Play the same episode again and again.")] = None,
    env_args: options.EnvArgs = None,
) -> None:
    """Play a game yourself. The boards are played in the terminal, and the runner in a window."""
    import gymnasium as gym

    from neuro_agents.task import Task

    task = Task(env, options.env_options(env, [*(env_args or ()), *([f"opponent={opponent}"] if opponent else ())]))
    if task.game and task.game.two_players:
        # Without the random opening that keeps two deterministic players from repeating one game.
        _play_in_terminal(gym.make(task.env_id, render_mode="ansi", **task.env_kwargs), seed)
    else:
        _play_by_keyboard(task.make(render_mode="rgb_array"), task.name, seed)


def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any that is free.")] = 8000,
    host: Annotated[str, typer.Option(help="The address to listen on. Whoever can reach it can train.")] = "127.0.0.1",
    runs: Annotated[Path, typer.Option(help="The folder of runs, and the only one that it writes to.")] = RUNS,
    games: Annotated[
        list[str] | None, typer.Option("--game", metavar="MODULE:NAME", help="A game of your own.")
    ] = None,
) -> None:
    """Watch evolution and play in the browser, and answer REST calls."""
    from neuro_envs import resolve
    from neuro_envs.errors import import_extra

    for game in games or ():
        resolve(game)
    for module in ("fastapi", "uvicorn", "websockets"):
        import_extra(module, "web")
    from neuro_agents.dashboard.app import listen

    listen(host, port, runs, lambda url: typer.echo(f"Open {url} in a browser. Ctrl-C ends."))


def _play_in_terminal(env: Any, seed: int | None) -> None:
    (_, info) = env.reset(seed=seed)
    ended = False
    while not ended:
        typer.echo(f"\n{env.render()}")
        legal = [str(action) for action in info["action_mask"].nonzero()[0]]
        while (answer := typer.prompt("Your move (q quits)").strip().lower()) not in legal:
            if answer == "q":
                return
            typer.echo(f"Choose one of {', '.join(legal)}.")
        *_, ended, _, info = env.step(int(answer))
    typer.echo(f"\n{env.render()}", nl=False)


def _play_by_keyboard(env: Any, name: str, seed: int | None) -> None:
    with warnings.catch_warnings(action="ignore"):  # about matplotlib's Tk back end, which is not used
        from gymnasium.utils.play import play

    if not env.has_wrapper_attr("get_keys_to_action"):
        raise typer.BadParameter(f"{name} has no keyboard controls")
    if not has_screen():
        raise typer.BadParameter(f"{name} is played in a window, and there is no screen here")

    def tell(before: Any, after: Any, action: Any, reward: Any, ended: bool, cut: bool, info: Any) -> None:
        if ended and "score" in info:
            typer.echo(f"{'Passed' if info['is_success'] else 'Crashed'} with a score of {info['score']}")

    typer.echo("Space jumps. Escape ends.", file=sys.stderr)
    play(env, zoom=1.5, callback=tell, seed=seed, noop=0)
