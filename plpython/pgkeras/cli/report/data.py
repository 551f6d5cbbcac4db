"""Asking the server for all that a report shows."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

from psycopg2.errors import (
    FeatureNotSupported,
    InvalidName,
    ObjectNotInPrerequisiteState,
    UndefinedColumn,
    WrongObjectType,
)
from psycopg2.sql import SQL, Identifier, Literal

from pgkeras.cli.extension import Extension, Row
from pgkeras.cli.report.forecasts import Outlook, sample, trained_on
from pgkeras.cli.report.images import most_wrong
from pgkeras.db.names import Table
from pgkeras.spec.calls import plain_name

RESIDUAL_ROWS = 2000
MOST_CURVES = 5
MOST_EFFECTS = 4
_SHUFFLED_ROWS = 100_000
_LEAST_REPEATS, _MOST_REPEATS = 2, 5
"""An error bar takes two repeats."""


@dataclass
class ReportData:
    """The rows of madlib_models, madlib_describe, madlib_history and so on.

    The fields after `source` need a source table.
    """

    listing: Row
    parts: list[Row]
    history: list[Row]
    best_epoch: int | None
    trials: list[Row]
    source: str | None
    evaluation: list[Row] = field(default_factory=list)
    importance: list[Row] = field(default_factory=list)
    confusion: list[Row] = field(default_factory=list)
    predictions: list[Row] = field(default_factory=list)
    wrong_images: list[Row] = field(default_factory=list)
    forecasts: Outlook | str | None = None
    curves: list[list[Row]] = field(default_factory=list)
    """These are the rows of madlib_roc, for each label that is shown."""
    effects: dict[str, list[Row]] = field(default_factory=dict)
    """These are the rows of madlib_effects, for each of the most important columns."""
    quantile: float | None = None
    """A quantile model aims to have this share of the targets below its predictions."""
    drift: list[Row] | None = None
    """The list is empty if the model has no profile."""
    groups: list[Row] = field(default_factory=list)
    """These are the groups of group_by: first those that fell back, and then those with the highest loss."""


def gather(extension: Extension, model: str, source: str | None) -> ReportData:
    parts = extension.select("madlib_describe", model)
    (listing,) = extension.rows(
        SQL("SELECT * FROM {} WHERE model = {}").format(
            extension.call("madlib_models"), Literal(str(_table(extension, model)))
        )
    )
    history = extension.select("madlib_history", model)
    best_epoch = _best_epoch(extension, _table(extension, model)) if history else None
    is_forecaster = listing["task"] == "forecasting"
    trials = [] if is_forecaster else extension.select("madlib_trials", model)
    data = ReportData(listing, parts, history, best_epoch, trials, source)
    source = source and _held(extension, source)
    if is_forecaster:
        data.evaluation = extension.select("madlib_evaluate", model, source) if source else []
        shown = source or trained_on(extension, _table(extension, model))
        data.forecasts = sample(extension, model, _table(extension, shown), parts) if shown else "Pass --on TABLE"
        return data
    data.quantile = _quantile(extension, _table(extension, model))
    if any(part["part"] == "group" for part in parts):
        data.groups = _groups(extension, _table(extension, model))
    if source is None:
        return data
    try:
        data.drift = extension.select("madlib_drift", model, source)
    except ObjectNotInPrerequisiteState:
        data.drift = []
    target = next(part for part in parts if part["part"] == "target")
    # A table without the target is for drift alone. If that cannot be shown, the evaluation says what is missing.
    if not data.drift or _has_column(extension, source, target["name"]):
        _evaluate(extension, data, model, source, target)
    return data


def _held(extension: Extension, source: str) -> str:
    """Return a table's name. A query runs once, into a temporary table, so that every part shows the same rows."""
    with suppress(InvalidName):
        _table(extension, source)
        return source
    query = SQL(source.rstrip("; \n"))
    extension.rows(SQL("CREATE TEMP TABLE report_rows AS SELECT * FROM ({}\n) given").format(query))
    return "pg_temp.report_rows"


def _evaluate(extension: Extension, data: ReportData, model: str, source: str, target: Row) -> None:
    data.evaluation = extension.select("madlib_evaluate", model, source)
    data.importance = extension.select("madlib_importance", model, source, _repeats(extension, source))
    if target["type"] == "classes":
        data.confusion = extension.select("madlib_confusion", model, source)
        has_two_classes = any(row["metric"] == "auc" for row in data.evaluation)
        labels = [None] if has_two_classes else _commonest_answers(data.confusion)
        curves = (extension.select("madlib_roc", model, source, label) for label in labels)
        data.curves = [curve for curve in curves if curve[-1]["true_positives"] and curve[-1]["false_positives"]]
    elif target["type"] == "quantity":
        data.predictions = _sample_predictions(extension, model, source, target["name"])
    image = next((part["name"] for part in data.parts if (part["part"], part["type"]) == ("feature", "image")), None)
    if image and target["type"] in ("classes", "quantity"):
        data.wrong_images = most_wrong(extension, model, _table(extension, source), image, target)
    data.effects = _effects(extension, data, model, source)


def _repeats(extension: Extension, source: str) -> int:
    """Choose the repeats for the importance, whose noise falls with their number times that of the rows."""
    table = _table(extension, source)
    query = SQL("SELECT pg_catalog.count(*) AS total FROM (SELECT 1 FROM {} LIMIT {}) counted")
    (row,) = extension.rows(query.format(Identifier(table.schema, table.name), Literal(_SHUFFLED_ROWS)))
    return max(_LEAST_REPEATS, min(_MOST_REPEATS, _SHUFFLED_ROWS // max(1, int(row["total"]))))


def _effects(extension: Extension, data: ReportData, model: str, source: str) -> dict[str, list[Row]]:
    """Fetch the effect curves.

    There is none for a text, an array or a JSON key, or for a target with a label for each step.
    """
    labels = [curve[0]["positive_label"] for curve in data.curves]
    found: dict[str, list[Row]] = {}
    for feature in [row["feature"] for row in data.importance][: 2 * MOST_EFFECTS]:
        with suppress(FeatureNotSupported, UndefinedColumn, WrongObjectType):
            if len(found) < MOST_EFFECTS:
                rows = extension.select("madlib_effects", model, source, feature)
                shown = labels or [*dict.fromkeys(row["class"] for row in rows)][:MOST_CURVES]
                found[feature] = [row for label in shown for row in rows if row["class"] == label]
    return found


def _quantile(extension: Extension, model: Table) -> float | None:
    """Return the quantile that the model predicts, if any. A table that MADlib trained has no column `training`."""
    if not _has_column(extension, model.sql, "training"):
        return None
    query = SQL("SELECT training -> 'recipe' -> 'loss' AS loss FROM {} WHERE training IS NOT NULL LIMIT 1")
    loss = extension.rows(query.format(Identifier(model.schema, model.name)))[0]["loss"]
    return float(loss.get("arguments", {}).get("q", 0.5)) if plain_name(loss["name"]) == "quantile" else None


def _groups(extension: Extension, model: Table) -> list[Row]:
    """Return the groups that fell back, and then the others from the worst. R² does not depend on a group's scale."""
    query = SQL("""SELECT group_key::text AS key, group_rows AS rows, group_fallback AS fallback,
                          (coalesce(group_validation_metrics, group_metrics) ->> 'loss')::float8 AS loss,
                          (coalesce(group_validation_metrics, group_metrics) ->> 'r2')::float8 AS r2
                   FROM {} WHERE group_number > 0
                   ORDER BY group_fallback IS NULL, 5 NULLS LAST, 4 DESC NULLS LAST, group_number""")
    return extension.rows(query.format(Identifier(model.schema, model.name)))


def _commonest_answers(confusion: list[Row]) -> list[str | None]:
    """Return the labels that are predicted most often. Unlike the actual labels, these are all known to the model."""
    rows: Counter[str | None] = Counter()
    for cell in confusion:
        if cell["predicted"] is not None:
            rows[cell["predicted"]] += cell["rows"]
    return [label for label, _ in rows.most_common(MOST_CURVES)]


def _best_epoch(extension: Extension, model: Table) -> int | None:
    """Return the best epoch, if the summary has that column. MADlib's summary does not."""
    query = SQL("SELECT (pg_catalog.to_json(summary) ->> 'best_epoch')::integer AS epoch FROM {} summary")
    rows = extension.rows(query.format(Identifier(model.schema, model.sibling("_summary").name)))
    return rows[0]["epoch"] if rows else None


def _has_column(extension: Extension, table: str, name: str) -> bool:
    query = SQL("SELECT 1 FROM pg_catalog.pg_attribute WHERE attrelid = {}::regclass AND attname = {}")
    return bool(extension.rows(query.format(Literal(table), Literal(name))))


def _table(extension: Extension, name: str) -> Table:
    (row,) = extension.rows(
        SQL("""SELECT nspname, relname FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
               WHERE c.oid = {}::regclass""").format(Literal(name))
    )
    return Table(row["nspname"], row["relname"])


def _sample_predictions(extension: Extension, model: str, source: str, target: str) -> list[Row]:
    """Predict for a sample of the rows.

    The target stands in for the id. A hash picks the sample, so that the same rows give the same picture.
    """
    statement = SQL("""SELECT id::float8 AS actual, prediction::float8 AS predicted FROM {} WHERE id IS NOT NULL
        ORDER BY hashtext(id || ' ' || prediction), id, prediction LIMIT {}""")
    return extension.rows(
        statement.format(extension.call("madlib_score", model, source, target), Literal(RESIDUAL_ROWS))
    )
