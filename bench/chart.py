"""The speed-ups as bars, each with a tick at its target."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from bench.experiments import Result


def draw(results: Sequence[Result], path: Path) -> None:
    shown = [result for result in reversed(results) if not result.ratio.at_most]
    figure = Figure(figsize=(9, 1 + 0.36 * len(shown)), layout="constrained")
    axes = figure.subplots()
    titles = [result.ratio.title for result in shown]
    colours = ["#2f6f9f" if result.met else "#d08a2e" for result in shown]
    axes.barh(titles, [result.value - 1 for result in shown], left=1, height=0.6, color=colours)
    axes.scatter([result.ratio.target for result in shown], titles, marker="|", s=260, color="black", label="target")
    for position, result in enumerate(shown):
        label = f"{result.value:.3g}" + ("" if result.met else f" of {result.ratio.target:g}")
        axes.text(1.06 * max(result.value, result.ratio.target), position, label, va="center")
    axes.set(
        xscale="log",
        xlabel="times faster (log scale); orange bars miss their target",
        xlim=(0.9, 2.6 * max(max(r.value, r.ratio.target) for r in shown)),
    )
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(path, dpi=110)
