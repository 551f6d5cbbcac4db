"""madlib_predict_table."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pgkeras import errors
from pgkeras.db import catalog, models, names, ownership
from pgkeras.db.catalog import Column
from pgkeras.db.dialect import dialect
from pgkeras.db.models import StoredModel
from pgkeras.db.names import Relation
from pgkeras.db.session import Session
from pgkeras.engine.packing.rows import record_sql
from pgkeras.engine.serving import answers, output_table
from pgkeras.engine.serving.scoring import predictor
from pgkeras.engine.serving.unseen import note_unseen_categories
from pgkeras.engine.survey.source import steady_source
from pgkeras.entry import entry
from pgkeras.errors import PgKerasError
from pgkeras.sources.readings.backend.unreadable import check_readable
from pgkeras.sources.source import open_source


@entry
def predict_table(
    session: Session,
    model: str | None,
    source: str | None,
    output: str | None,
    id_column: str | None,
    use_gpus: bool | None,
    replace: bool | None,
    keep: list[str | None] | None,
    probabilities: bool | None,
    label: str | None,
) -> int:
    stored = models.read_model(session, models.model_table(session, model))
    relation = open_source(session, source, stored.encoding.related)
    results = answers.table_answers(session, stored, bool(probabilities), label)
    added = {"prediction": results.sql_type, "probability": "float8"}
    if probabilities:
        added["probabilities"] = "jsonb"
    key, *kept = _carried_columns(session, relation, id_column, keep or [], list(added))
    table = names.destination(session, output, replace=bool(replace))
    columns = {key.name: key.type_sql, **added, **{column.name: column.type_sql for column in kept}}
    carried = [key, *kept] if kept else []
    values = ["id", *added, *(f"carried{number}" for number in range(1, len(carried)))]

    def statement(predictions: str) -> str:
        return f"INSERT INTO {empty.sql} SELECT {', '.join(values)} FROM ({results.query(predictions, carried)}) scores"

    filling = output_table.filling(session, table, ownership.PREDICTIONS, columns, relation, key)
    with filling as empty, _on_the_sites(session, stored, relation, key, kept) as rows:
        check_readable(session, stored.encoding.readings_of(stored.encoding.features), rows)
        with predictor(session, stored, bool(use_gpus)) as applied:
            written = applied.predict(rows, key.sql, results.form, statement, [column.sql for column in kept])
        note_unseen_categories(session, stored.encoding, stored.encoding.features, rows)
    return written


@contextmanager
def _on_the_sites(
    session: Session, model: StoredModel, source: Relation, key: Column, kept: Sequence[Column]
) -> Iterator[Relation]:
    """Yield the source, or a copy of an external table, since its rows may arise where no model can be read."""
    if not dialect(session).may_stream(session, source):
        yield source
        return
    # This call checks the columns before they are copied, so that an error names the user's table.
    record_sql(session, model.encoding, source, with_targets=False)
    features = model.encoding.features
    wanted = {*model.encoding.columns_of(features), *(each.name for each in features), *(each.name for each in kept)}
    columns = [each for each in catalog.columns(session, source) if each.name in wanted - {key.name}]
    with steady_source(session, source, key, columns) as copy:
        yield copy.steady


def _carried_columns(
    session: Session, source: Relation, id_column: str | None, keep: Sequence[str | None], taken: Sequence[str]
) -> list[Column]:
    """Return the columns to copy to the output: the id and then the columns of `keep`, without repeats."""
    columns = catalog.columns(session, source)
    key = catalog.pick(columns, id_column, source, "id_column")
    if key.name in taken or key.is_array:
        message = (
            f'column "{key.name}" cannot identify the rows, since it is an array or is named like an output column'
        )
        raise PgKerasError(errors.INVALID_PARAMETER, message)
    if not all(name is None or isinstance(name, str) for name in keep):
        raise PgKerasError(errors.INVALID_PARAMETER, "keep must be a flat array of column names")
    kept = [catalog.pick(columns, name, source, "keep") for name in keep]
    for column in kept:
        if column.name in taken:
            message = f'column "{column.name}" cannot be kept, since the output has its own of that name'
            raise PgKerasError(errors.INVALID_PARAMETER, message, hint="Rename it in a view.")
    return list({column.name: column for column in [key, *kept]}.values())
