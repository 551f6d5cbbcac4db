"""The columns of a row that need not be turned into JSON, since the model does not use them."""

from __future__ import annotations

import json

from pgkeras.db import names
from pgkeras.db.dialect import dialect
from pgkeras.db.session import Session
from pgkeras.engine.serving import cache

# Only values of no fixed length can be large. A domain might refuse NULL.
# In a trigger, a generated column may have to be computed from any of the others.
_COLUMNS = """
SELECT attname FROM pg_type row_type JOIN pg_attribute ON attrelid = row_type.typrelid
JOIN pg_type t ON t.oid = atttypid
WHERE row_type.oid = $1::oid AND attnum > 0 AND NOT attisdropped AND attlen < 0 AND t.typtype <> 'd'
      AND NOT (pg_trigger_depth() > 0 AND EXISTS (
          SELECT 1 FROM pg_attribute WHERE attrelid = row_type.typrelid AND {}
      ))
"""
_MAX_REMEMBERED = 1000

# Leaving a column in is always right, so this needs no look at the model or the catalogue.
_with_none: set[tuple[str | None, int]] = set()


def as_nulls(session: Session, model: str | None, row_type: int) -> str | None:
    """Return a JSON object with null for each unused column, or None if there are none."""
    if (model, row_type) in _with_none:
        return None
    unused = {
        row["attname"] for row in session.rows(_COLUMNS.format(dialect(session).is_generated), row_type, keep_plan=True)
    }
    if unused:
        encoding = cache.served(session, names.existing(session, model, "model")).model.encoding
        unused -= {*encoding.columns_of(encoding.features), *(feature.name for feature in encoding.features)}
        unused -= {*(encoding.related.source_columns if encoding.related else ())}
    if unused:
        return json.dumps(dict.fromkeys(unused), ensure_ascii=False)
    if len(_with_none) >= _MAX_REMEMBERED:
        _with_none.clear()
    _with_none.add((model, row_type))
    return None
