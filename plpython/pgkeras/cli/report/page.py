"""A report's data as one HTML page that loads nothing and runs nothing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import timezone
from html import escape
from pathlib import Path

from pgkeras import __version__
from pgkeras.cli.extension import Row
from pgkeras.cli.report import charts, images
from pgkeras.cli.report.data import RESIDUAL_ROWS, ReportData
from pgkeras.cli.report.forecasts import forecast_chart, totals_chart

_BASELINE = "baseline_"
_ORDERED_TYPES = ("number", "time")
_MOST_TRIALS = 8
_MOST_DRIFT_ROWS = 12
_MOST_GROUPS = 12
_SETTINGS = ("members", "units", "learning_rate", "weight_decay", "batch_size")


def render(data: ReportData) -> str:
    name = escape(data.listing["model"])
    return f"""<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{name} · pgkeras report</title>
<style>{Path(__file__).with_name("page.css").read_text()}</style>
<header><h1>{name}</h1><p>{escape(_introduction(data))}</p></header>
{_metrics(data)}
<main>{"".join(_cards(data))}</main>
<footer>pgkeras {__version__}</footer>
</html>
"""


def _introduction(data: ReportData) -> str:
    listing, kinds = data.listing, [part["part"] for part in data.parts]
    target = data.parts[kinds.index("target")]["name"]
    purpose = "Finds unusual rows by" if listing["task"] == "anomaly" else f"Predicts {target} from"
    facts = [
        f"Forecasts {target}" if "time" in kinds else f"{purpose} {_counted(kinds.count('feature'), 'column')}",
        _counted(sum(part["weights"] or 0 for part in data.parts), "weight"),
    ]
    if data.groups:
        facts.append(_counted(len(data.groups), "group"))
    if data.history:
        facts.append(_counted(max(row["epoch"] for row in data.history), "epoch"))
    if data.trials:
        facts.append(f"the best {sum(row['chosen'] for row in data.trials)} of {_counted(len(data.trials), 'trial')}")
    if listing["trained_at"]:
        facts.append(f"{listing['trained_at'].astimezone(timezone.utc):%Y-%m-%d %H:%M} UTC")
    return " · ".join(facts)


def _metrics(data: ReportData) -> str:
    """Show the model's metrics.

    The metrics come from the table asked for, or else the validation rows, or else the training rows.
    """
    choices = [
        (data.source, {row["metric"]: row["value"] for row in data.evaluation}),
        ("the validation rows", data.listing["validation_metrics"]),
        ("the training rows", data.listing["metrics"]),
    ]
    for where, metrics in choices:
        if metrics:
            metrics = {name.replace("seasonal_naive_", _BASELINE): value for name, value in metrics.items()}
            if data.quantile is not None:  # A quantile is not meant to be near the values, so errors would mislead.
                kept = {name: value for name, value in metrics.items() if name not in ("mae", "rmse", "r2")}
                metrics = dict(sorted(kept.items(), key=lambda item: item[0] != "coverage"))
            tiles = "".join(_tile(name, metrics, data.quantile) for name in metrics if not name.startswith(_BASELINE))
            return f'<section class="metrics"><h2>On {escape(str(where))}</h2><dl>{tiles}</dl></section>'
    return ""


def _tile(name: str, metrics: Row, quantile: float | None) -> str:
    baseline = metrics.get(_BASELINE + name)
    beside = "" if baseline is None else f"<small>baseline {_number(baseline)}</small>"
    if name == "coverage" and quantile is not None:
        beside = f"<small>asked for {quantile:g}</small>"
    return f"<div><dt>{escape(name)}</dt><dd>{_number(metrics[name])}{beside}</dd></div>"


def _cards(data: ReportData) -> Iterator[str]:
    if isinstance(data.forecasts, str):
        yield _card("No forecasts", data.forecasts, "")
    elif data.forecasts:
        if data.forecasts.series > 1:
            yield _card("All series", data.forecasts.note, totals_chart(data.forecasts))
        yield from (_card(drawn.title, drawn.note, forecast_chart(drawn)) for drawn in data.forecasts.drawn)
    if data.groups:
        yield _group_card(data.groups)
    tracked = [*dict.fromkeys(row["metric"] for row in data.history)]
    for metric in ["loss", "coverage"] if data.quantile is not None and "coverage" in tracked else tracked[:2]:
        note = "The model of all the rows." if data.groups else ""
        yield _card(f"Learning curve: {metric}", note, charts.learning_curve(data.history, metric, data.best_epoch))
    if data.trials:
        yield from _trial_cards(data.trials)
    if data.curves:
        yield from _curve_cards(data.curves)
    if data.confusion:
        rows = _counted(sum(cell["rows"] for cell in data.confusion), "row")
        note = f"{rows}, shaded by their share of the actual label."
        yield _card("Confusion matrix", note, charts.confusion_matrix(data.confusion))
    if data.wrong_images:
        note = f"Each with its actual value, from up to {_counted(images.SAMPLE_ROWS, 'row')}. Look for wrong labels."
        yield _card("Most wrong images", note, images.gallery(data.wrong_images))
    if data.predictions:
        count = len(data.predictions)
        note = f"{'A sample of ' if count == RESIDUAL_ROWS else ''}{_counted(count, 'row')}."
        yield _card("Residuals", note, charts.residuals(data.predictions))
    if data.importance:
        note = "What shuffling one column costs, with its standard deviation."
        if len(data.importance) > charts.MOST_FEATURES:
            note += f" The first {charts.MOST_FEATURES} of {len(data.importance)}."
        yield _card("Importance", note, charts.importance_bars(data.importance))
    are_ordered = {part["name"] for part in data.parts if part["part"] == "feature" and part["type"] in _ORDERED_TYPES}
    for feature, rows_of_feature in data.effects.items():
        note = "The mean prediction if every row had this value, with the other columns as they are."
        yield _card(f"Effect of {feature}", note, charts.effect_curves(rows_of_feature, feature in are_ordered))
    if data.drift is not None:
        yield _drift_card(data.drift, str(data.source))
    columns = [part for part in data.parts if part["part"] != "layer"]
    layers = [part for part in data.parts if part["part"] == "layer"]
    yield _card("Columns", "", _table(columns, ["name", "type", "details"]))
    if layers:
        yield _card("Layers", "", _table(layers, ["name", "type", "shape", "details", "weights"]), "card wide")


def _group_card(groups: Sequence[Row]) -> str:
    fallbacks = [row for row in groups if row["fallback"]]
    shown = [*fallbacks[: _MOST_GROUPS // 2], *groups[len(fallbacks) :]][:_MOST_GROUPS]
    scores = ["loss", "r2"] if any(row["r2"] is not None for row in groups) else ["loss"]
    order = "rising R²" if "r2" in scores else "falling loss"
    note = f"{len(fallbacks)} of {len(groups)} fell back. The others follow by {order}."
    rows = [
        {**row, "part": "group", "rows": f"{row['rows']:,}", **{name: _number(row[name]) for name in scores}}
        for row in shown
    ]
    return _card("Groups", note, _table(rows, ["key", "rows", "fallback", *scores]))


def _trial_cards(trials: Sequence[Row]) -> Iterator[str]:
    yield _card("Trials", "Each trial's least loss on the validation rows.", charts.trial_losses(trials))
    ranked = sorted((row for row in trials if row["loss"] is not None), key=lambda row: row["loss"])
    settings = [name for name in _SETTINGS if any(row[name] is not None for row in trials)]
    rows = [
        [
            f"{row['trial']}{' ' + _badge('chosen') if row['chosen'] else ''}",
            f"{row['loss']:#.4g}",
            *("default" if row[name] is None else f"{row[name]:g}" for name in settings),
        ]
        for place, row in enumerate(ranked)
        if place < _MOST_TRIALS or row["trial"] == 1
    ]
    heads = ["trial", "loss", *(name.replace("_", " ") for name in settings)]
    yield _card("Best trials", "Trial 1 is the default.", _figures(heads, rows))


def _curve_cards(curves: Sequence[Sequence[Row]]) -> Iterator[str]:
    which = "Each of the commonest answers against the rest. " if len(curves) > 1 else ""
    yield _card("ROC curve", f"{which}Guessing follows the dotted line.", charts.roc_curves(curves))
    note = "What each threshold gives. The dotted line is the label's share of the rows."
    yield _card("Precision and recall", note, charts.precision_recall_curves(curves))
    note = "Probabilities that mean what they say lie on the dotted line. A larger dot has more rows."
    yield _card("Calibration", note, charts.calibration_curves(curves))


def _drift_card(drift: Sequence[Row], source: str) -> str:
    if not drift:
        return _card("Drift", "The model has no profile of its training rows. A refit gives it one.", "")

    def share(row: Row, name: str) -> str:
        return f"{row[name]:.1%} <small>from {row[f'expected_{name}']:.1%}</small>"

    rows = [
        [
            escape(row["feature"]),
            _badge(row["verdict"]),
            f"{row['distance']:.3f}",
            share(row, "missing"),
            share(row, "unseen"),
        ]
        for row in drift[:_MOST_DRIFT_ROWS]
    ]
    note = f"{source} against the training rows, by the population stability index."
    if len(drift) > len(rows):
        note += f" The furthest {len(rows)} of {len(drift)}."
    return _card("Drift", note, _figures(["column", "verdict", "distance", "missing", "unseen"], rows))


def _badge(word: str) -> str:
    return f'<span class="badge {escape(word)}">{escape(word)}</span>'


def _figures(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Lay out a table of figures, whose cells are already HTML."""
    head = "".join(f"<th>{each}</th>" for each in heads)
    body = "".join(f"<tr>{''.join(f'<td>{cell}</td>' for cell in row)}</tr>" for row in rows)
    return f'<table class="figures"><tr>{head}</tr>{body}</table>'


def _card(title: str, note: str, body: str, classes: str = "card") -> str:
    return f'<section class="{classes}"><h2>{escape(title)}</h2><p>{escape(note)}</p>{body}</section>\n'


def _table(parts: Sequence[Row], keys: Sequence[str]) -> str:
    def cell(part: Row, key: str) -> str:
        text = f"{part[key]:,}" if key == "weights" else escape(part[key] or "")
        badge = ' <span class="badge">target</span>' if (part["part"], key) == ("target", "name") else ""
        return f'<td class="{key}">{text}{badge}</td>'

    head = "".join(f'<th class="{key}">{key}</th>' for key in keys)
    body = "".join(f"<tr>{''.join(cell(part, key) for key in keys)}</tr>" for part in parts)
    return f"<table><tr>{head}</tr>{body}</table>"


def _number(value: object) -> str:
    if not isinstance(value, (int, float)):
        return "n/a"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:#.4g}" if abs(value) >= 1 else f"{value:#.3g}"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
