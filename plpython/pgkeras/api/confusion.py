"""madlib_confusion."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from pgkeras import errors
from pgkeras.columns.backend.kinds import target_kind_of
from pgkeras.columns.classes.backend import class_label_sql
from pgkeras.db import catalog, models
from pgkeras.db.session import Row, Session
from pgkeras.engine.packing.rows import target_column
from pgkeras.engine.serving.scoring import predictor
from pgkeras.engine.survey.targets import count_rows
from pgkeras.entry import entry
from pgkeras.errors import PgKerasError
from pgkeras.sources.readings.backend.unreadable import check_readable
from pgkeras.sources.source import open_source


@entry
def confusion(session: Session, model: str | None, source: str | None) -> list[Row]:
    stored = models.read_model(session, models.model_table(session, model))
    relation = open_source(session, source, stored.encoding.related)
    check_readable(session, stored.encoding.readings, relation)
    target = stored.encoding.targets[0]
    if not target.IS_CLASS:
        message = f"{stored.table} does not predict one label for each row, so it has no confusion matrix"
        raise PgKerasError(errors.WRONG_OBJECT_TYPE, message, hint="Use madlib_evaluate.")
    column = target_column(session, stored.encoding, relation)
    count_rows(session, relation, relation, column)
    with predictor(session, stored, use_gpus=False) as applied:
        counted = applied.count_answers(
            relation, class_label_sql(session, replace(column, expression=column.value_sql), target.texts)
        )

    value = catalog.label_key(column, target.label_type.base)
    positions = {value(label): position for position, label in enumerate(target.texts) if label is not None}
    texts = target_kind_of(target).labels(session, target)
    cells: Counter[tuple[int, str | None, int]] = Counter()
    for row in counted:
        position = positions.get(value(target.label_for(row["label"])), target.width)  # Unseen labels come last.
        cells[position, texts[position] if position < target.width else row["label"], row["answer"]] += row["total"]
    return [
        {"actual": actual, "predicted": texts[answer], "rows": total}
        for (_, actual, answer), total in sorted(cells.items())
    ]
