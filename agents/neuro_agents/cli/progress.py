"""The progress bar. It goes to standard error, and only to a terminal; a log file gets a line now and then."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import BarColumn, SpinnerColumn, TextColumn
from rich.progress import Progress as Bar

if TYPE_CHECKING:
    from neuro_agents.runs.progress import Progress

LINE_SECONDS = 5


def describe(record: "Progress") -> str:
    success = "" if record.validation_success is None else f", success {record.validation_success:.1%}"
    return f"generation {record.generation}, {record.seconds:.1f} s, return {record.validation_return:.2f}{success}"


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[..., None]]:
    console = Console(stderr=True, markup=False, highlight=False)
    next_line = 0.0
    columns = (
        SpinnerColumn(),
        TextColumn("{task.fields[title]}", markup=False),
        BarColumn(bar_width=20),
        TextColumn("{task.description}", markup=False),
    )
    with Bar(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("loading and compiling", total=None, title=title)

        def show(record: "Progress", run: str = title) -> None:
            nonlocal next_line
            total = None if record.validation_success is None else 1.001  # a full bar would stop the spinner
            done = record.validation_success or 0
            bar.update(task, description=describe(record), total=total, completed=done, title=run)
            if not console.is_terminal and (record.seconds >= next_line or record.generation == 1):
                console.print(f"{run}: {describe(record)}", soft_wrap=True)
                next_line = record.seconds + LINE_SECONDS

        yield show
