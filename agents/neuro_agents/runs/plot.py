"""The plot of a run."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from neuro_agents.common.files import PathLike, replacing
from neuro_agents.runs.progress import Progress


class NotebookFigure(Figure):
    """A notebook shows a plain `Figure` only once pyplot has been set up."""

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()


def new_figure(panels: int, title: str) -> tuple[Figure, Any]:
    figure = NotebookFigure(figsize=(4.8 * panels, 3.8), dpi=110, layout="constrained")
    figure.suptitle(title, parse_math=False)
    axes = figure.subplots(1, panels, squeeze=False)[0]
    for axis in axes:
        axis.grid(alpha=0.25)
        axis.spines[["top", "right"]].set_visible(False)
    return figure, axes


def save_figure(figure: Figure, path: PathLike) -> None:
    with replacing(path) as temporary:
        figure.savefig(temporary)


def plot_run(
    history: Sequence[Progress], title: str, path: PathLike | None, names: tuple[str, str] = ("success", "return")
) -> Figure:
    """`names` are those of the two validation figures."""

    def column(name: str) -> np.ndarray:
        return np.array([getattr(record, name) for record in history], float)

    figure, (training, validation) = new_figure(2, title)
    marker = "o" if len(history) < 30 else None
    for name in (name for name in ("best", "mean") if not np.isnan(column(name)).all() or name == "mean"):
        training.plot(column("generation"), column(name), label=name, marker=marker, markersize=4)
    training.set(xlabel="generation", ylabel="fitness in training")
    training.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    training.legend(frameon=False)
    figure_shown = "success" if history[-1].validation_success is not None else "return"
    values = column(f"validation_{figure_shown}")
    validation.step(column("seconds"), values, where="post", color="C2", marker=marker, markersize=4)
    validation.set(
        xlabel="seconds", ylabel=f"champion's {names[figure_shown == 'return']} in validation", xlim=(0, None)
    )
    if figure_shown == "success":
        if names[0] == "success":
            validation.set_ylim(-0.03, 1.03)
        validation.yaxis.set_major_formatter(PercentFormatter(1))
    if path is not None:
        save_figure(figure, path)
    return figure
