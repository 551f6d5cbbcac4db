"""A report's charts, as SVG in which text stays text."""

from __future__ import annotations

import functools
import io
import math
import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any, Callable, cast

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, PowerNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from pgkeras.cli.extension import Row

MOST_CLASSES = 12
MOST_FEATURES = 15

_LONGEST_LABEL = 24
_INK, _MUTED, _LINE = "#1c2333", "#667085", "#e4e7ec"
_BLUE, _ORANGE = "#3b5bdb", "#f08c00"
_CURVE_COLOURS = (_BLUE, _ORANGE, "#0ca678", "#ae3ec9", "#e03131")
_CALIBRATION_BINS = 10
_STYLE = {
    "axes.axisbelow": True,
    "axes.edgecolor": _LINE,
    "axes.grid": True,
    "axes.labelcolor": _MUTED,
    "axes.spines.left": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 10,
    "grid.color": _LINE,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "pgkeras",
    "text.color": _INK,
    "text.parse_math": False,  # Otherwise a label with two dollar signs would be a formula.
    "xtick.color": _MUTED,
    "xtick.major.size": 0,
    "xtick.major.pad": 6,
    "ytick.color": _MUTED,
    "ytick.major.size": 0,
    "ytick.major.pad": 6,
}


def _chart(draw: Callable[..., None]) -> Callable[..., str]:
    """Call `draw` with new axes, and return what it drew as an <svg> element."""

    @functools.wraps(draw)
    def svg(*arguments: Any) -> str:
        with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser's fonts draw the text.
            figure = Figure(figsize=(5.6, 3.3), layout="constrained")
            draw(figure.subplots(), *arguments)
            document = io.StringIO()
            figure.savefig(document, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
        return "<svg" + document.getvalue().partition("<svg")[2]

    return svg


@_chart
def learning_curve(axes: Axes, history: Sequence[Row], metric: str, best_epoch: int | None) -> None:
    for split, colour in (("training", _BLUE), ("validation", _ORANGE)):
        rows = [row for row in history if (row["split"], row["metric"]) == (split, metric)]
        if rows:
            values = [math.nan if row["value"] is None else row["value"] for row in rows]
            marker = "o" if len(rows) <= 20 else None
            axes.plot([row["epoch"] for row in rows], values, color=colour, label=split, marker=marker, markersize=4)
    if best_epoch:
        axes.axvline(best_epoch, color=_MUTED, linewidth=1, linestyle=":", label=f"best epoch, {best_epoch}")
    axes.set_xlabel("epoch")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.grid(False, axis="x")
    axes.legend()


@_chart
def confusion_matrix(axes: Axes, cells: Sequence[Row]) -> None:
    names, counts = _class_counts(cells)
    cast(Figure, axes.figure).set_figheight(max(3.3, 0.38 * len(names)))
    shares = [[count / max(1, sum(row)) for count in row] for row in counts]
    shades = LinearSegmentedColormap.from_list("shades", ["#f4f6fb", _BLUE])
    axes.pcolormesh(shares, cmap=shades, norm=PowerNorm(0.6, 0, 1), edgecolors="white", linewidth=2)
    digits = len(str(max(map(max, counts))))
    # The size is in points, and fits a cell's height and width.
    size = min(13, 120 / len(names), 430 / len(names) / (digits + 1))
    for y, row in enumerate(counts):
        for x, count in enumerate(row):
            colour = "white" if shares[y][x] > 0.5 else _INK
            axes.text(x + 0.5, y + 0.5, str(count or ""), ha="center", va="center", color=colour, size=size)
    centres = [position + 0.5 for position in range(len(names))]
    if len(names) * max(map(len, names)) > 45:
        axes.set_xticks(centres, names, rotation=35, ha="right", rotation_mode="anchor")
    else:
        axes.set_xticks(centres, names)
    axes.set_yticks(centres, names)
    axes.set(xlabel="predicted", ylabel="actual", frame_on=False)
    axes.invert_yaxis()
    axes.grid(False)


@_chart
def residuals(axes: Axes, predictions: Sequence[Row]) -> None:
    errors = [row["actual"] - row["predicted"] for row in predictions]
    opacity = 0.6 if len(errors) < 500 else 0.3
    axes.scatter([row["predicted"] for row in predictions], errors, s=14, color=_BLUE, alpha=opacity, linewidths=0)
    axes.axhline(0, color=_ORANGE, linewidth=1.2)
    axes.set(xlabel="predicted", ylabel="actual minus predicted")


@_chart
def importance_bars(axes: Axes, features: Sequence[Row]) -> None:
    shown = features[:MOST_FEATURES]
    axes.barh(
        range(len(shown)),
        [row["importance"] for row in shown],
        xerr=[row["stddev"] for row in shown],
        height=0.62,
        color=_BLUE,
        error_kw={"ecolor": _INK, "elinewidth": 1},
    )
    axes.set_yticks(range(len(shown)), [_short(row["feature"]) for row in shown])
    axes.set(xlabel="rise in loss", ylim=(max(len(shown), 4) - 0.4, -0.6))
    axes.grid(False, axis="y")


@_chart
def effect_curves(axes: Axes, effects: Sequence[Row], is_ordered: bool) -> None:
    """Draw a line for each label along numbers or times, and dots along categories."""
    labels = [*dict.fromkeys(row["class"] for row in effects)]
    shown = [row for row in effects if row["value"] is not None or not is_ordered]
    texts = [*dict.fromkeys(row["value"] for row in shown)]
    try:
        places = [float(text) for text in texts] if is_ordered else None
    except (TypeError, ValueError):  # Times, and numbers with a unit, stand at even steps.
        places = None
    lines = []
    for label, colour in zip(labels, _CURVE_COLOURS):
        predictions = [row["prediction"] for row in shown if row["class"] == label]
        style = "-" if is_ordered else "none"
        lines += axes.plot(places or range(len(texts)), predictions, color=colour, marker="o", markersize=5, ls=style)
    if not places:
        names = [_short("NULL" if text is None else text) for text in texts]
        axes.set_xticks(range(len(texts)), names, rotation=35, ha="right", rotation_mode="anchor")
    axes.set_ylabel("mean prediction")
    if labels != [None]:
        _legend(axes, lines, labels, "best")


@_chart
def roc_curves(axes: Axes, curves: Sequence[Sequence[Row]]) -> None:
    lines = [
        axes.plot(*([0, *(row[key] for row in curve)] for key in ("false_positive_rate", "recall")), color=colour)[0]
        for curve, colour in zip(curves, _CURVE_COLOURS)
    ]
    axes.plot([0, 1], [0, 1], color=_MUTED, linewidth=1, linestyle=":")
    _unit_square(axes, "false positive rate", "recall", lines, curves, "lower right")


@_chart
def precision_recall_curves(axes: Axes, curves: Sequence[Sequence[Row]]) -> None:
    lines = []
    for curve, colour in zip(curves, _CURVE_COLOURS):
        lines += axes.plot([row["recall"] for row in curve], [row["precision"] for row in curve], color=colour)
        axes.axhline(curve[-1]["precision"], color=colour, linewidth=1, linestyle=":")
    _unit_square(axes, "recall", "precision", lines, curves, "lower left")


@_chart
def calibration_curves(axes: Axes, curves: Sequence[Sequence[Row]]) -> None:
    lines = []
    for curve, colour in zip(curves, _CURVE_COLOURS):
        promised, found, rows = zip(*calibration_points(curve))
        lines += axes.plot(promised, found, color=colour, linewidth=1.2)
        axes.scatter(promised, found, [12 + 160 * (count / sum(rows)) ** 0.5 for count in rows], colour, linewidths=0)
    axes.plot([0, 1], [0, 1], color=_MUTED, linewidth=1, linestyle=":")
    _unit_square(axes, "probability given", "share that has the label", lines, curves, "upper left")


def calibration_points(curve: Sequence[Row]) -> list[tuple[float, float, int]]:
    """Return the mean probability, the label's share and the row count in each tenth of the probabilities."""
    bins = [[0.0, 0, 0] for _ in range(_CALIBRATION_BINS)]
    hits_before = rows_before = 0
    for row in curve:
        hits, rows = row["true_positives"], row["true_positives"] + row["false_positives"]
        sums = bins[min(max(0, int(row["threshold"] * _CALIBRATION_BINS)), _CALIBRATION_BINS - 1)]
        sums[0] += row["threshold"] * (rows - rows_before)
        sums[1] += hits - hits_before
        sums[2] += rows - rows_before
        hits_before, rows_before = hits, rows
    return [(promised / rows, hits / rows, int(rows)) for promised, hits, rows in bins if rows]


@_chart
def trial_losses(axes: Axes, trials: Sequence[Row]) -> None:
    scored = [row for row in trials if row["loss"] is not None]
    for name, colour, rows in (
        ("given up", "#c3c9d5", [row for row in scored if row["outcome"] != "finished" and not row["chosen"]]),
        ("finished", _BLUE, [row for row in scored if row["outcome"] == "finished" and not row["chosen"]]),
        ("chosen", _ORANGE, [row for row in scored if row["chosen"]]),
    ):
        if rows:
            axes.scatter(
                [row["trial"] for row in rows], [row["loss"] for row in rows], 36, colour, label=name, zorder=3
            )
    axes.axhline(scored[0]["loss"], color=_MUTED, linewidth=1, linestyle=":", label="the default")
    losses = [row["loss"] for row in scored]
    if 0 < 20 * min(losses) < max(losses):
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter("")
    axes.set(xlabel="trial", ylabel="validation loss")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(False, axis="x")
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4, handletextpad=0.3)


def _unit_square(
    axes: Axes, across: str, up: str, lines: Sequence[Line2D], curves: Sequence[Sequence[Row]], corner: Any
) -> None:
    axes.set(xlabel=across, ylabel=up, xlim=(-0.02, 1.02), ylim=(-0.03, 1.03))
    _legend(axes, lines, [curve[0]["positive_label"] for curve in curves], corner)


def _legend(axes: Axes, lines: Sequence[Line2D], labels: Sequence[str], corner: Any) -> None:
    legend = axes.legend(lines, ["label"] * len(lines), loc=corner)
    for text, label in zip(legend.get_texts(), labels):  # The legend itself would hide one that begins with _.
        text.set_text(_short(label))


def _class_counts(cells: Sequence[Row]) -> tuple[list[str], list[list[int]]]:
    """Return the names along each axis, and the confusion matrix. The rarer classes share its last row and column."""
    totals: Counter[str | None] = Counter()
    for side in "actual", "predicted":
        for cell in cells:
            totals[cell[side]] += cell["rows"]
    commonest = dict(totals.most_common(MOST_CLASSES))
    kept = [label for label in totals if label in commonest]
    names = [_short("NULL" if label is None else label) for label in kept]
    if len(kept) < len(totals):
        names.append(f"({len(totals) - len(kept)} more)")
    positions = {label: position for position, label in enumerate(kept)}
    counts = [[0] * len(names) for _ in names]
    for cell in cells:
        counts[positions.get(cell["actual"], -1)][positions.get(cell["predicted"], -1)] += cell["rows"]
    return names, counts


def _short(label: str) -> str:
    line = " ".join(label.splitlines())
    return line if len(line) <= _LONGEST_LABEL else line[: _LONGEST_LABEL - 1] + "…"
