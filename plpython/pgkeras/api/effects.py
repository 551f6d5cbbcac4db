"""madlib_effects: the partial dependence of a model's prediction on one column."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import accumulate
from statistics import fmean

from pgkeras import errors
from pgkeras.columns.backend.kinds import kind_of, target_kind_of
from pgkeras.columns.spec import UNKNOWN
from pgkeras.db import catalog, citus, hashing, models
from pgkeras.db.catalog import Column, Subquery
from pgkeras.db.models import StoredModel
from pgkeras.db.names import Relation, literal
from pgkeras.db.session import Row, Session
from pgkeras.engine.packing.rows import part_columns, record_bytes, record_sql
from pgkeras.engine.serving import answers
from pgkeras.engine.serving.scoring import predictor
from pgkeras.entry import entry
from pgkeras.errors import PgKerasError
from pgkeras.sources.readings.backend.unreadable import check_readable
from pgkeras.sources.source import open_source

_MOST_POINTS = 100
_SAMPLE_ROWS = 1000
_LEAST_SAMPLE_ROWS = 20
_MOST_NUMBERS = 1_000_000
_MOST_BYTES = 256 * 1024**2
_POINT = "pgkeras point"


@entry
def effects(
    session: Session, model: str | None, source: str | None, feature: str | None, label: str | None, points: int | None
) -> list[Row]:
    if points is None or not 2 <= points <= _MOST_POINTS:
        raise PgKerasError(errors.INVALID_PARAMETER, f"points must be from 2 to the limit of {_MOST_POINTS}")
    stored = models.read_model(session, models.model_table(session, model))
    relation, encoding = open_source(session, source, stored.encoding.related), stored.encoding
    check_readable(session, encoding.readings_of(encoding.features), relation)
    column = catalog.pick(catalog.columns(session, relation), feature, relation, "feature")
    value_sql, is_ordered, code_sql = _as_read(session, stored, relation, column)
    target = answers.answering_target(stored)
    target.require_one_answer(stored.table, "madlib_effects")
    labels = target_kind_of(target).labels(session, target)
    labels = labels or ([str(subscript + 1) for subscript in range(target.width)] if target.IS_ARRAY else [None])
    places = range(len(labels)) if label is None else [answers.label_position(stored, labels, label)]

    affordable = min(_MOST_NUMBERS // target.width, _MOST_BYTES // record_bytes(encoding)) // points
    sample = _sample(session, stored, relation, min(_SAMPLE_ROWS, max(_LEAST_SAMPLE_ROWS, affordable)))
    with session.showing("pgkeras scoring"):
        with session.settings(extra_float_digits="3"):
            values = session.rows(
                f"""SELECT min({column.sql}::text COLLATE "C") AS text, count(*) AS total,
                           {value_sql} IS NULL AS missing, min({code_sql}) AS code
                    FROM {sample.sql} GROUP BY {value_sql} ORDER BY {value_sql}"""
            )
        if not values:
            raise errors.empty_table(relation)
        grid = _quantiles(values, points) if is_ordered else _commonest(values, points)
        with predictor(session, stored, use_gpus=False) as applied:
            scored = applied.probabilities_by_id(_varied(sample, column, [text for text, _ in grid]), f'"{_POINT}"')
    by_point = defaultdict(list)
    for point, numbers in scored:
        by_point[point].append(numbers)
    rows = sum(each["total"] for each in values)
    return [
        {
            "value": text,
            "label": labels[place],
            "prediction": fmean(numbers[place] for numbers in by_point[point]),
            "share": total / rows,
        }
        for place in places
        for point, (text, total) in enumerate(grid)
    ]


def _as_read(session: Session, model: StoredModel, source: Relation, column: Column) -> tuple[str, bool, str]:
    """Return SQL for the column's value as the model reads it, whether its values have an order, and SQL for a code.

    Spellings with the same code are one category. The code is NULL if the model has no category for the value.
    """
    encoding = model.encoding
    for feature, read in zip(encoding.features, part_columns(session, encoding, encoding.features, source)):
        if feature.name == column.name and not (
            feature.IS_TEXT or feature.IS_FILE or read.is_array or read.type_class == "array"
        ):
            is_ordered = read.type_class in ("number", "time") and not feature.IS_CATEGORICAL
            field = kind_of(feature).field_sql(session, feature, read) if feature.IS_CATEGORICAL else "NULL::bytea"
            code = f"encode(nullif(nullif({field}, int2send(({UNKNOWN})::int2)), int4send({UNKNOWN})), 'hex')"
            return read.value_sql if is_ordered else f'{read.sql}::text COLLATE "C"', is_ordered, code
    if column.name in encoding.columns_of(encoding.features):
        message = f'column "{column.name}" is not one number, time or category, so it has no scale to follow'
        raise PgKerasError(errors.FEATURE_NOT_SUPPORTED, message, hint="Use madlib_importance or madlib_explain.")
    message = f'column "{column.name}" is not a feature of {model.table}'
    raise PgKerasError(errors.INVALID_PARAMETER, message, hint="madlib_describe lists the features.")


def _sample(session: Session, model: StoredModel, source: Relation, rows: int) -> Subquery:
    """Draw a sample of the source.

    A hash chooses the rows, so their physical order has no effect. Equal rows are drawn independently.
    """
    features = model.encoding.features
    names = {*model.encoding.columns_of(features), *(feature.name for feature in features)}
    columns = [each for each in catalog.columns(session, source) if each.name in names]
    listed = ", ".join(each.sql for each in columns)
    record = record_sql(session, model.encoding, source, with_targets=False)
    hashed = f'SELECT {listed}, {hashing.hash_sql(session, record)} AS "{_POINT}"'
    order = hashing.occurrence_sql(session, f'"{_POINT}"')
    query = f"""SELECT {listed} FROM ({hashed} FROM {citus.rows_here(session, source, record, listed)}) hashed
                ORDER BY {order} LIMIT {rows}"""
    return Subquery.of(query, columns, str(source))


def _varied(sample: Subquery, column: Column, texts: Sequence[str | None]) -> Subquery:
    """Repeat the sample for each of the texts, with that as the column's value."""
    each_value = ", ".join("NULL" if text is None else literal(text) for text in texts)
    value = f'(ARRAY[{each_value}]::text[])["{_POINT}" + 1]::{column.type_sql} AS {column.sql}'
    listed = ", ".join(value if each == column else each.sql for each in sample.columns)
    repeated = f'SELECT *, generate_series(0, {len(texts) - 1}) AS "{_POINT}" FROM {sample.sql}'
    return Subquery.of(f'SELECT {listed}, "{_POINT}" FROM ({repeated}) repeated', sample.columns, str(sample))


def _commonest(values: Sequence[Row], points: int) -> list[tuple[str | None, int]]:
    """Return the commonest categories, each in its commonest spelling and with the rows of all its spellings."""
    spellings: dict[str | None, str | None] = {}
    totals: Counter[str | None] = Counter()
    for each in sorted(values, key=lambda each: -each["total"]):
        totals[spellings.setdefault(each["code"], each["text"]) if each["code"] else each["text"]] += each["total"]
    return totals.most_common(points)


def _quantiles(values: Sequence[Row], points: int) -> list[tuple[str | None, int]]:
    """Cut the rising values into runs of about equal rows, and return each run's median and rows. NULL comes last."""
    present = [each for each in values if not each["missing"]]
    rows = sum(each["total"] for each in present)
    runs: defaultdict[int, list[str]] = defaultdict(list)
    for number, (each, so_far) in enumerate(zip(present, accumulate(each["total"] for each in present))):
        run = number if len(present) <= points else int((so_far - each["total"] / 2) * points / rows)
        runs[run] += [each["text"]] * each["total"]
    missing = [(None, each["total"]) for each in values if each["missing"]]
    return [*((texts[len(texts) // 2], len(texts)) for texts in runs.values()), *missing]
