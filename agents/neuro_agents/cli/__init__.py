"""The `neuro-envs` command. Each command imports what it needs when it runs, so that help comes at once."""

import os
import sys
from collections.abc import Callable
from pathlib import Path

import typer

from neuro_agents.cli import comparing, models, playing, settings, training
from neuro_agents.cli.collector import rare_full_collections
from neuro_agents.cli.streams import forgiving_streams

app = typer.Typer(
    help="Small games as very fast Gymnasium environments, and agents that learn them.",
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(training.train)
app.command()(models.evaluate)
app.command()(training.finetune)
app.command()(comparing.compare)
app.command()(comparing.tournament)
app.command()(playing.watch)
app.command()(playing.play)
app.command()(playing.serve)
app.command()(models.export)
app.command()(settings.settings)
app.command("list")(models.list_all)

MISTAKE = 2
INTERRUPTED = 130


def run_script(function: Callable[..., None]) -> None:
    """Run a function as a command of its own, which reports mistakes as ours do."""
    script = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    script.command()(function)
    _run(script, sys.argv[1:], None)


def main(args: list[str] | None = None) -> None:
    _run(app, (sys.argv[1:] if args is None else args) or ["--help"], "neuro-envs")


def _run(command: typer.Typer, args: list[str], name: str | None) -> None:
    """Run a command. A user's mistake ends in one line on standard error, and status 2."""
    sys.path.append(str(Path.cwd()))  # for MODULE:NAME, as `python -m` would; last, so that it shadows nothing
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    with forgiving_streams(), rare_full_collections():
        try:
            status = _status(command, args, name)
        except Exception as error:
            cause = _cause_of_mistake(error)
            if cause is None:
                raise
            typer.echo(f"Error: {' '.join(cause.split())}", err=True)
            status = MISTAKE
    sys.exit(status or 0)


def _status(command: typer.Typer, args: list[str], name: str | None) -> int | None:
    """Typer turns Ctrl-C, the end of a prompt's input, and any other `EOFError` into the same `Abort`."""
    try:
        return command(args, name, standalone_mode=False)
    except typer.Abort as abort:
        if isinstance(abort.__cause__, EOFError):
            raise abort.__cause__ from None
        if isinstance(abort.__context__, EOFError):
            raise OSError("the input ended before the game did") from None
        return INTERRUPTED


def _cause_of_mistake(error: Exception) -> str | None:
    from neuro_envs import UsageError

    if hasattr(error, "format_message"):  # the parser's
        return error.format_message()
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":  # the latter is torch's
        return f"out of memory: use a smaller population or network, or fewer episodes ({error})"
    return str(error) if isinstance(error, UsageError | OSError) else None
