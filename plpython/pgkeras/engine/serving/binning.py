"""The records that drift is measured on. In the place of a target, they say which features are NULL."""

from __future__ import annotations

from dataclasses import replace

from pgkeras.columns.label_set.spec import LabelSet
from pgkeras.db import citus
from pgkeras.db.names import Relation, identifier
from pgkeras.db.session import Session
from pgkeras.engine.packing.rows import field_sqls, joined_fields
from pgkeras.spec.encoding import Encoding


def with_null_flags(encoding: Encoding) -> Encoding:
    return replace(encoding, targets=[LabelSet("nulls", [feature.name for feature in encoding.features])])


def records_sql(session: Session, encoding: Encoding, source: Relation) -> str:
    """A query with the columns record and id."""
    fields, flags = [], []
    for feature, field in zip(encoding.features, field_sqls(session, encoding.features, source)):
        is_null = f"{identifier(feature.name)} IS NULL"
        if feature.IS_ARRAY:  # Whose own field refuses NULL.
            field = f"CASE WHEN {is_null} THEN decode(repeat('00', {4 * feature.width}), 'hex') ELSE {field} END"
        fields.append(field)
        flags.append(f"decode(CASE WHEN {is_null} THEN '01' ELSE '00' END, 'hex')")
    record = joined_fields(fields + flags)
    return f"SELECT {record} AS record, 0 AS id FROM {citus.rows_here(session, source, record)}"
