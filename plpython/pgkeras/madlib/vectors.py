"""cols2vec."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from pgkeras import errors
from pgkeras.db import catalog, names, tables
from pgkeras.db.catalog import Column
from pgkeras.db.dialect import dialect
from pgkeras.db.names import Relation
from pgkeras.db.session import Session
from pgkeras.entry import entry
from pgkeras.errors import PgKerasError
from pgkeras.madlib import columns, outputs
from pgkeras.spec.params import invalid, split_list

_VECTOR = "feature_vector"
_CAST = re.compile(r"::\s*([a-z][a-z0-9 ]*(?:\(\d+(?:, ?\d+)?\))?)\s*$", re.IGNORECASE)


class _Feature(NamedTuple):
    name: str
    column: Column
    cast: str | None = None


@entry
def cols2vec(
    session: Session,
    source: str | None,
    output: str | None,
    list_of_features: str | None,
    list_of_features_to_exclude: str | None,
    cols_to_output: str | None,
) -> None:
    relation = names.existing(session, source)
    table = outputs.new_table(session, output, "_summary")
    excluded = {each.column for each in _features(session, relation, list_of_features_to_exclude, "the exclusions")}
    listed = _features(session, relation, list_of_features, "list_of_features")
    features = [each for each in listed if each.column not in excluded]
    if not features:
        raise invalid("list_of_features", "'*' or column names, at least one of which is not excluded")
    kept = []
    if (cols_to_output or "").strip():
        kept = list(dict.fromkeys(columns.listed_or_all(session, relation, cols_to_output, "cols_to_output")))
    columns.require_free(_VECTOR, kept, "Leave it out of cols_to_output.")

    vector = _vector_sql(features)
    types = {column.name: column.type_sql for column in kept}
    types[_VECTOR] = session.value(f"SELECT pg_typeof((SELECT {vector} FROM {relation.sql} LIMIT 0))::text")
    tables.create(session, table, types, dialect(session).distribution())
    selected = ", ".join([*(column.sql for column in kept), vector])
    if not session.run(f"INSERT INTO {table.sql} SELECT {selected} FROM {relation.sql}"):
        raise errors.empty_table(relation)

    summary = outputs.OutputRow().add("text", source_table=source, list_of_features=list_of_features)
    summary.add("text", list_of_features_to_exclude=str(list_of_features_to_exclude))  # MADlib writes NULL as None.
    summary.add("text[]", feature_names=[each.name for each in features])
    outputs.write(session, table.sibling("_summary"), [summary])


def _features(session: Session, relation: Relation, text: str | None, argument: str) -> list[_Feature]:
    candidates = catalog.columns(session, relation)
    if (text or "").strip() == "*":
        quoted = session.value("SELECT ARRAY(SELECT quote_ident(unnest($1)))", [column.name for column in candidates])
        return [_Feature(name, column) for name, column in zip(quoted, candidates)]
    return [_feature(session, relation, candidates, item) for item in split_list(text or "", argument)]


def _feature(session: Session, relation: Relation, candidates: Sequence[Column], item: str) -> _Feature:
    """A column, with or without a cast. No other expression is taken, since pgkeras never runs an argument as SQL."""
    cast = _CAST.search(item)
    if cast:
        session.value("SELECT $1::regtype::text", cast[1])  # It fails unless that is a type and nothing more.
    try:
        return _Feature(
            item, catalog.pick(candidates, item[: cast.start()] if cast else item, relation), cast and cast[1]
        )
    except PgKerasError as error:
        error.hint = error.hint or "A feature is a column, or a cast such as windy::text. Compute others in a view."
        raise


def _vector_sql(features: Sequence[_Feature]) -> str:
    """The server finds the elements' common type. As in MADlib, booleans beside other types become text."""
    plain = [each.column for each in features if not each.cast]
    if array := next((column for column in plain if column.is_array), None):
        message = f'column "{array.name}" is an array, so it cannot be an element of the vector'
        raise PgKerasError(errors.DATATYPE_MISMATCH, message, hint="Name it in list_of_features_to_exclude.")
    is_mixed = len({column.base for column in plain}) > 1
    elements = []
    for each in features:
        cast = each.cast or ("text" if is_mixed and each.column.base == "bool" else None)
        elements.append(f"{each.column.sql}::{cast}" if cast else each.column.sql)
    return f"ARRAY[{', '.join(elements)}]"
