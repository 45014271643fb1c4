"""The table and the curves of a comparison."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from neuro_agents.common.files import PathLike
from neuro_agents.evaluation.api import Evaluation
from neuro_agents.evaluation.intervals import median_interval
from neuro_agents.runs.plot import new_figure, save_figure
from neuro_agents.runs.progress import Progress

CURVE_POINTS = 300


@dataclass(frozen=True)
class Entry:
    """One run."""

    algo: str
    seed: int
    history: list[Progress]
    test: Evaluation
    has_goal: bool
    has_oracle: bool

    def spent_to_solve(self, what: str) -> float:
        return getattr(self.history[-1], what) if self.history[-1].solved else np.inf

    @property
    def oracle_gap(self) -> float | None:
        """The share of judged moves that were not optimal, or of episodes lost where the solver loses none."""
        if self.test.board:
            optimal = self.test.board.optimal_moves
            return 1 - optimal.rate if optimal else None
        return 1 - (self.test.success_rate or 0) if self.has_oracle else None


@dataclass(frozen=True)
class Median:
    """Over seeds. None stands for never, as when a seed failed.

    Fewer than six seeds cannot give a 95% interval for a median, so they have only their range.
    """

    value: float | None
    interval: tuple[float | None, float | None] | None
    range: tuple[float | None, float | None] | None  # None for a single seed

    @classmethod
    def of(cls, values: Sequence[float | None]) -> "Median | None":
        if None in values:
            return None
        sample = np.array(values, float)
        interval = median_interval(sample)
        return cls(
            _finite(np.median(sample)),
            (_finite(interval[0]), _finite(interval[1])) if interval else None,
            (_finite(sample.min()), _finite(sample.max())) if len(sample) > 1 else None,
        )


def _finite(figure: float) -> float | None:
    return float(figure) if np.isfinite(figure) else None


@dataclass(frozen=True)
class Standing:
    """One algorithm."""

    algo: str
    seeds: int
    failed: int | None  # seeds that did not reach the goal, if there is one
    success_rate: Median | None
    mean_return: Median | None
    seconds_to_solve: Median | None
    steps_to_solve: Median | None
    oracle_gap: Median | None


def by_algorithm(entries: Sequence[Entry]) -> dict[str, list[Entry]]:
    return {algo: [entry for entry in entries if entry.algo == algo] for algo in dict.fromkeys(e.algo for e in entries)}


def standings(entries: Sequence[Entry]) -> list[Standing]:
    return [
        Standing(
            algo=algo,
            seeds=len(runs),
            failed=sum(not run.history[-1].solved for run in runs) if runs[0].has_goal else None,
            success_rate=Median.of([run.test.success_rate for run in runs]),
            mean_return=Median.of([run.test.mean_return for run in runs]),
            seconds_to_solve=Median.of([run.spent_to_solve("seconds") if run.has_goal else None for run in runs]),
            steps_to_solve=Median.of([run.spent_to_solve("steps") if run.has_goal else None for run in runs]),
            oracle_gap=Median.of([run.oracle_gap for run in runs]),
        )
        for algo, runs in by_algorithm(entries).items()
    ]


def _three_digits(value: float) -> str:
    return f"{float(f'{value:.3g}'):g}"


def _cell(median: Median | None, show: Callable[[float], str]) -> str:
    if median is None or median.value is None:
        return "-" if median is None else "not reached"
    if not (bounds := median.interval or median.range):
        return show(median.value)
    low, high = ("never" if figure is None else show(figure) for figure in bounds)
    return f"{show(median.value)} ({'' if median.interval else 'range '}{low} to {high})"


def caption(seeds: int) -> str:
    """What the table's figures are."""
    if seeds == 1:
        return "One seed each"
    return f"Medians over {seeds} seeds, with {'95% intervals' if median_interval(np.zeros(seeds)) else 'their range'}"


def cells(table: Sequence[Standing]) -> list[list[str]]:
    """The table's text, with its header."""
    rows = [
        ["Algorithm", "Success", "Return", "Seconds to goal", "Million steps to goal", "From oracle", "Failed seeds"]
    ]
    rows += [
        [
            row.algo,
            _cell(row.success_rate, "{:.1%}".format),
            _cell(row.mean_return, "{:z.2f}".format),
            _cell(row.seconds_to_solve, _three_digits),
            _cell(row.steps_to_solve, lambda steps: _three_digits(steps / 1e6)),
            _cell(row.oracle_gap, "{:.1%}".format),
            "-" if row.failed is None else f"{row.failed} of {row.seeds}",
        ]
        for row in table
    ]
    return rows


def markdown(table: Sequence[Standing]) -> str:
    rows = cells(table)
    for row in rows:
        row[0] = re.sub(r"([|\\<>\[\]*`])", r"\\\1", " ".join(row[0].split()))  # a label stays text in Markdown
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows)


def plot_curves(entries: Sequence[Entry], title: str, path: PathLike) -> None:
    """The champion's validation return: the median over seeds, and their range. A run keeps its last value."""
    figure, axes = new_figure(2, title)
    for axis, spent in zip(axes, ("seconds", "steps"), strict=True):
        for algo, runs in by_algorithm(entries).items():
            used = [np.array([getattr(record, spent) for record in run.history]) for run in runs]
            points = np.geomspace(max(max(x[0] for x in used), 1e-9), max(max(x[-1] for x in used), 1e-9), CURVE_POINTS)
            curves = [
                np.array([record.validation_return for record in run.history])[
                    (x.searchsorted(points, "right") - 1).clip(0)
                ]
                for run, x in zip(runs, used, strict=True)
            ]
            (line,) = axis.plot(
                points,
                np.median(curves, 0),
                label=f" {algo}".replace("$", r"\$"),
                marker="o",
                markevery=[-1],
                markersize=4,
            )
            axis.fill_between(
                points, np.min(curves, 0), np.max(curves, 0), color=line.get_color(), alpha=0.15, linewidth=0
            )
        axis.set(xscale="log", xlabel=f"{spent} of training", ylabel="champion's return in validation")
    axes[0].legend(frameon=False)
    save_figure(figure, path)
