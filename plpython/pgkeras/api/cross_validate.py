"""madlib_cross_validate."""

from __future__ import annotations

from dataclasses import replace

from pgkeras import errors, requests
from pgkeras.columns.spec import Feature
from pgkeras.db import catalog, history, models, store
from pgkeras.db.catalog import Column
from pgkeras.db.dialect import engine_settings
from pgkeras.db.models import StoredModel
from pgkeras.db.names import Relation
from pgkeras.db.scratch import rolled_back
from pgkeras.db.session import Row, Session
from pgkeras.engine.driver import progress
from pgkeras.engine.fitting.fit import Fit
from pgkeras.engine.packing.folds import Dealer, Folds, dealt_folds
from pgkeras.engine.packing.rows import record_sql, target_column
from pgkeras.engine.serving.scoring import require_target, scorer
from pgkeras.engine.survey.source import steady_source
from pgkeras.engine.survey.targets import count_rows
from pgkeras.entry import entry
from pgkeras.errors import PgKerasError
from pgkeras.limits import MAX_FOLDS
from pgkeras.sources.readings.backend.expressions import read_column
from pgkeras.sources.readings.backend.finding import find_reading
from pgkeras.sources.source import open_source
from pgkeras.tasks.supervised.backend.groups.trainer import trainer_for
from pgkeras.tasks.supervised.backend.options import Options
from pgkeras.tasks.supervised.backend.related.fitting import with_time_split
from pgkeras.tasks.supervised.backend.selection import Selection, select_columns

_READ_ONLY_TRANSACTION = "25006"


@entry
def cross_validate(session: Session, model: str | None, source: str | None, folds: int | None) -> list[Row]:
    if folds is None or not 2 <= folds <= MAX_FOLDS:
        raise PgKerasError(errors.INVALID_PARAMETER, f"folds must be from 2 to the limit of {MAX_FOLDS}")
    stored = models.read_model(session, models.model_table(session, model))
    require_target(stored)
    relation, options = open_source(session, source, stored.encoding.related), _stored_options(session, stored)
    if session.value("SELECT current_setting('transaction_read_only')") == "on":
        message = "madlib_cross_validate cannot run in a read-only transaction"
        raise PgKerasError(_READ_ONLY_TRANSACTION, message, "Like any fit, it packs the rows in temporary tables.")
    # This call raises an error if a column is missing or has another type.
    record_sql(session, stored.encoding, relation, with_targets=True)
    present = catalog.columns(session, relation)
    features, (target,), extras = (
        [catalog.pick(present, name, relation) for name in stored.encoding.columns_of(parts)]
        for parts in (stored.encoding.features, stored.encoding.targets, stored.encoding.extras)
    )
    as_of = (stored.encoding.related and stored.encoding.related.as_of) or options.as_of
    options = with_time_split(session, options, relation, catalog.pick(present, as_of, relation) if as_of else None)
    by = options.validation_column(present, relation, target)
    options = _for_these_columns(options, features, by)
    others = list(dict.fromkeys([*features, *extras, *filter(None, [by])]))

    results: list[Row] = []
    with engine_settings(session), steady_source(session, relation, target, others) as steady:
        steady = replace(steady, target=target_column(session, stored.encoding, steady.steady))
        rows = count_rows(session, relation, steady.steady, steady.target)
        by = by and _as_read(session, steady.steady, by, select_columns(session, options, relation))
        dealer = Dealer(session, steady, folds, options.seed or 0, _grouping_features(session, stored))
        with dealt_folds(dealer, [*others, target], stored.encoding, rows, by) as dealt:
            for number in range(1, folds + 1):
                with progress.stage(session, f"fold {number}/{folds}"), rolled_back(session):
                    metrics = _scores_of_fold(session, options, relation, dealt, number)
                listed = ", ".join(f"{name} {value:.4g}" for name, value in list(metrics.items())[:2])
                session.notice(f"fold {number} of {folds}: {listed}")
                results += [{"fold": number, "metric": name, "value": value} for name, value in metrics.items()]
    return results


def _stored_options(session: Session, model: StoredModel) -> Options:
    given = history.given_arguments(session, model.table, vars(Options()), "madlib_cross_validate")
    options = requests.apply(Options, **given)
    return replace(options, target=model.encoding.targets[0].name, earlier_task=model.encoding.targets[0].TASK)


def _grouping_features(session: Session, model: StoredModel) -> list[Feature]:
    """Return the features by which the model's own fit kept rows together."""
    listed = history.stored_arguments(session, model.table).get("grouped_by")
    return [feature for feature in model.encoding.features if isinstance(listed, list) and feature.name in listed]


def _as_read(session: Session, rows: Relation, column: Column, selection: Selection) -> Column:
    """Return the column that splits the rows, as a fit reads it.

    Dates that are written as text split the rows by time, as they do in a fit.
    """
    reading = find_reading(session, rows, column, selection.choices.get(column.name))
    return column if reading is None else read_column(session, reading, {column.name: column}) or column


def _for_these_columns(options: Options, features: list[Column], by: Column | None) -> Options:
    """Return the options for a fold. A fold has only the columns that the model uses, and the one that splits it."""
    named = options.features and [feature.name for feature in features]
    exclude = [by.name] if by and by not in features else None
    as_of = options.as_of if by and by.name == options.as_of else None
    return replace(
        options,
        features=named,
        exclude=exclude,
        related=None,
        related_of=None,
        as_of=as_of,
        horizon=options.horizon if by else None,
    )


def _scores_of_fold(
    session: Session, options: Options, source: Relation, folds: Folds, number: int
) -> dict[str, float]:
    with session.settings(client_min_messages="error"), folds.split(number, options.horizon) as (training, scored):
        try:
            fit = Fit(session, trainer_for(session, options, training))
            with fit.working():
                fit.start()
                fitted = fit.finish()
            with (
                store.scratch_model(session, fitted.model, fitted.all_weights) as copy,
                scorer(session, copy) as applied,
            ):
                scores = applied.evaluate(scored)
        except PgKerasError as error:
            if error.sqlstate[:2] == "22":
                error.message = f"in fold {number}: {error.message.replace(str(training), str(source))}"
            raise
    return {"loss": scores.loss, **scores.outputs[0]}
