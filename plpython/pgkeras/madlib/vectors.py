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
_CAST = re.compile(r'(".*"\s*|[^:]+)::\s*([a-z][a-z0-9 ]*(?:\(\d+(?:, ?\d+)?\))?)', re.IGNORECASE)


class _Feature(NamedTuple):
    name: str
    column: Column
    base: str
    """This is pg_type.typname of the cast, or else of the column."""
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
    types[_VECTOR] = _vector_type(session, relation, features, vector)
    tables.create(session, table, types, dialect(session).distribution())
    selected = ", ".join([*(column.sql for column in kept), vector])
    if not session.run(f"INSERT INTO {table.sql} SELECT {selected} FROM {relation.sql}"):
        raise errors.empty_table(relation)

    summary = outputs.OutputRow().add("text", source_table=source, list_of_features=list_of_features)
    summary.add("text", list_of_features_to_exclude=str(list_of_features_to_exclude))  # MADlib writes NULL as None.
    summary.add("text[]", feature_names=[each.name for each in features])
    outputs.write(session, table.sibling("_summary"), [summary])


def _features(session: Session, relation: Relation, text: str | None, argument: str) -> list[_Feature]:
    candidates = columns.listed_or_all(session, relation, "*", argument)
    if (text or "").strip() == "*":
        quoted = session.value("SELECT ARRAY(SELECT quote_ident(unnest($1)))", [column.name for column in candidates])
        return [_Feature(name, column, column.base) for name, column in zip(quoted, candidates)]
    return [_feature(session, relation, candidates, item) for item in split_list(text or "", argument)]


def _feature(session: Session, relation: Relation, candidates: Sequence[Column], item: str) -> _Feature:
    """Parse a column with an optional cast.

    No other expression is taken, since pgkeras never runs an argument as SQL.
    """
    cast = _CAST.fullmatch(item)
    column = catalog.pick(candidates, cast[1] if cast else item, relation)
    if not cast:
        return _Feature(item, column, column.base)
    # The cast to regtype fails unless the text is a type and nothing more.
    base = session.value("SELECT typname FROM pg_type WHERE oid = $1::regtype", cast[2])
    return _Feature(item, column, base, cast[2])


def _vector_sql(features: Sequence[_Feature]) -> str:
    """Return SQL for the vector. Booleans become 0 and 1 beside numbers, and text beside any other type."""
    if array := next((each.column for each in features if each.column.is_array and not each.cast), None):
        message = f'column "{array.name}" is an array, so it cannot be an element of the vector'
        raise PgKerasError(errors.DATATYPE_MISMATCH, message, hint="Name it in list_of_features_to_exclude.")
    others = {each.base for each in features} - {"bool"}
    of_booleans = "integer" if others <= set(catalog.NUMBER_TYPES) else "text"
    elements = []
    for each in features:
        casts = [each.cast, of_booleans if others and each.base == "bool" else None]
        elements.append("::".join([each.column.sql, *filter(None, casts)]))
    return f"ARRAY[{', '.join(elements)}]"


def _vector_type(session: Session, relation: Relation, features: Sequence[_Feature], vector: str) -> str:
    """Ask the server for the elements' common type.

    Without the -1, it would spell char(n) and bit(n) as of length 1.
    """
    try:
        return str(session.value(f"SELECT format_type(pg_typeof((SELECT {vector} FROM {relation.sql} LIMIT 0)), -1)"))
    except PgKerasError as error:
        if error.sqlstate in (errors.DATATYPE_MISMATCH, errors.CANNOT_COERCE):
            examples = {each.base: f"{each.name} is {each.cast or each.column.type_sql}" for each in features}
            error.detail = f"The elements of a vector need one type, but {', and '.join(examples.values())}."
            error.hint = "Cast a feature, as in id::text, or name it in list_of_features_to_exclude."
        raise
