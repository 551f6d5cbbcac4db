"""Row weights for the metrics that SQL computes."""

from __future__ import annotations

from pgkeras.columns.weight.spec import Weight, bad_weight
from pgkeras.db.names import Relation
from pgkeras.db.session import Session
from pgkeras.db.spelling import number_sql
from pgkeras.engine.packing.rows import part_columns
from pgkeras.spec.encoding import Encoding


def checked_weight_sql(session: Session, encoding: Encoding, source: Relation, condition: str) -> str:
    """Return SQL for a row's weight, which is 1 if the model has none. The rows that meet `condition` are checked."""
    weights = [extra for extra in encoding.extras if extra.KIND == Weight.KIND]
    if not weights:
        return "1::float8"
    (column,) = part_columns(session, encoding, weights, source)
    weight = number_sql(column)
    is_valid = f"coalesce({weight} >= 0 AND {weight} < 'Infinity', false)"
    if session.value(f"SELECT count(*) FROM {source.sql} WHERE {condition} AND NOT {is_valid}"):
        raise bad_weight(column.name)
    return weight
