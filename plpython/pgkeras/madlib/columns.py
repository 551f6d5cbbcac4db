"""The columns of an unpacked table, as MADlib's functions take them: arrays in, and classes or arrays out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

from pgkeras import errors, limits
from pgkeras.columns.array.spec import Array
from pgkeras.columns.classes.spec import Classes
from pgkeras.columns.spec import Feature, Target, TypeName
from pgkeras.columns.vector.spec import Vector
from pgkeras.db import casts, catalog
from pgkeras.db.catalog import Column
from pgkeras.db.names import Relation, shown
from pgkeras.db.session import Session
from pgkeras.db.spelling import label_sql
from pgkeras.errors import PgKerasError
from pgkeras.spec.encoding import shape_text
from pgkeras.spec.params import invalid, split_list


def listed(session: Session, relation: Relation, text: str | None, argument: str) -> list[Column]:
    candidates = catalog.columns(session, relation)
    found = [catalog.pick(candidates, name, relation) for name in split_list(text or "", argument)]
    if not found:
        raise invalid(argument, "one or more column names, with commas between them")
    return found


def listed_or_all(session: Session, relation: Relation, text: str | None, argument: str) -> list[Column]:
    if (text or "").strip() != "*":
        return listed(session, relation, text, argument)
    if found := catalog.columns(session, relation):
        return found
    raise PgKerasError(errors.UNDEFINED_COLUMN, f"table {relation} has no columns")


def require_free(name: str, kept: Sequence[Column], hint: str) -> None:
    """Refuse a kept column that has this `name`, which the output needs for a column that it adds."""
    if any(column.name == name for column in kept):
        raise PgKerasError(errors.DUPLICATE_COLUMN, f'the output would have two columns called "{name}"', hint=hint)


def normalizing_constant(given: float | str | None) -> float:
    """Check the normalizing constant. NaN and infinity arrive as text."""
    constant = 1.0 if given is None else float(given)
    if not 1e-37 < constant < 1e38:
        raise invalid("normalizing_const", "a positive number")
    return constant


def as_input(session: Session, relation: Relation, column: Column, constant: float) -> Feature:
    return Array(column.name, _shape(session, relation, column), scale=constant)


def as_target(session: Session, relation: Relation, column: Column, count: int | None) -> Target:
    """Describe a target column.

    `count` pads the classes, so that a network can have outputs for some that the table lacks.
    """
    if column.type_class == "array":
        return _vector(session, relation, column)
    labels = _labels(session, relation, column)
    if count is not None and not len(labels) <= count <= limits.MAX_CLASSES:
        raise invalid(
            "num_classes", f'from {len(labels)}, the number of classes in "{column.name}", to {limits.MAX_CLASSES}'
        )
    row = session.rows(
        f"""SELECT nspname, typname FROM pg_type t JOIN pg_namespace n ON n.oid = typnamespace
            WHERE t.oid = {_type_of(relation, column)}::oid"""
    )[0]
    padding = [None] * ((count or 0) - len(labels))
    return Classes(column.name, labels + padding, TypeName(row["nspname"], row["typname"]), column.base)


def as_known_target(session: Session, relation: Relation, column: Column, known: Classes | None) -> Target:
    """Return a validation table's target, with the classes of the training table."""
    if column.type_class == "array":
        return _vector(session, relation, column)
    if known is None:
        message = f'column "{column.name}" has type {column.type_sql}, but the training table\'s target held arrays'
        raise PgKerasError(errors.DATATYPE_MISMATCH, message)
    value = catalog.label_key(column, known.base_type)
    # NULL is a class only in first place. Later ones are padding.
    allowed = {label and value(label) for place, label in enumerate(known.labels) if label is not None or place == 0}
    new = [label for label in _labels(session, relation, column) if (label and value(label)) not in allowed]
    if new:
        raise PgKerasError(
            errors.DATA_EXCEPTION,
            f'column "{column.name}" has labels that the training table lacks: '
            + ", ".join("NULL" if label is None else f"'{label[:60]}'" for label in new[:10]),
            hint="Leave their rows out with a view.",
        )
    return replace(known, name=column.name)


def base_type(session: Session, relation: Relation, column: Column) -> str:
    return str(session.value(f"SELECT {_type_of(relation, column)}::text"))


def _type_of(relation: Relation, column: Column) -> str:
    """Return SQL for the column's type under any domain, which coalesce strips."""
    return f"pg_typeof(coalesce((SELECT {column.sql} FROM {relation.sql} LIMIT 0), NULL))"


def _shape(session: Session, relation: Relation, column: Column) -> list[int]:
    """Return the shape of one row's array. Packing checks every other row against it."""
    if column.type_class != "array":
        number = shown(column.name) if column.type_class == "number" else casts.to_number(column)
        example = casts.to_array(column) or f"ARRAY[{number or 'a, b'}]"
        raise PgKerasError(
            errors.DATATYPE_MISMATCH,
            f'column "{column.name}" has type {column.type_sql}, and an independent column must be a numeric array',
            hint=f"Make one in a view, such as {example}. madlib_fit takes plain columns.",
        )
    sample = f"SELECT {column.sql}::real[] AS items FROM {relation.sql} WHERE cardinality({column.sql}::real[]) > 0"
    shape: list[int] | None = session.value(
        f"""SELECT ARRAY(SELECT array_length(items, axis) FROM generate_series(1, array_ndims(items)) axis)
            FROM ({sample} LIMIT 1) sample"""
    )
    if not shape:
        raise PgKerasError(errors.DATA_EXCEPTION, f'column "{column.name}" has no row with values in it')
    return shape


def _vector(session: Session, relation: Relation, column: Column) -> Vector:
    shape = _shape(session, relation, column)
    if len(shape) > 1:
        message = f'the dependent column "{column.name}" has the shape {shape_text(shape)}, and must be a flat array'
        raise PgKerasError(errors.FEATURE_NOT_SUPPORTED, message, hint="Flatten it in a view, and the output too.")
    if column.base == "int2":
        return Vector(column.name, shape[0])
    changed_by_smallint = session.rows(
        f"""SELECT 1 FROM (SELECT unnest({column.sql}::real[]) AS item FROM {relation.sql}) items
            WHERE item <> trunc(item) OR item NOT BETWEEN -32768 AND 32767 LIMIT 1"""
    )
    return Vector(column.name, shape[0], fractional=bool(changed_by_smallint))


def _labels(session: Session, relation: Relation, column: Column) -> list[str | None]:
    """Return the labels in MADlib's order, which stored weights depend on.

    That order is NULL, then numbers by value or texts as literals.
    """
    if column.type_class not in ("number", "category"):
        raise PgKerasError(
            errors.DATATYPE_MISMATCH,
            f'the dependent column "{column.name}" has the unsupported type {column.type_sql}',
            hint=f"Cast it in a view: {shown(column.name)}::text",
        )
    label = label_sql(column)
    if column.type_class == "number" and session.value(
        f"SELECT 1 FROM {relation.sql} WHERE NOT abs({column.sql}::float8) < 'Infinity' LIMIT 1"
    ):
        raise errors.not_finite(column.name)
    group = f"{column.sql}::numeric" if column.type_class == "number" else label
    rows = session.rows(
        f"""SELECT left(min({label}), {limits.MAX_LABEL_CHARACTERS + 1}) AS label FROM {relation.sql}
            GROUP BY {group} LIMIT {limits.MAX_CLASSES + 1}"""
    )
    labels = [row["label"] for row in rows if row["label"] is not None]
    if len(rows) > limits.MAX_CLASSES or max(map(len, labels), default=0) > limits.MAX_LABEL_CHARACTERS:
        raise PgKerasError(
            errors.LIMIT_EXCEEDED,
            f'the dependent column "{column.name}" has too many classes, or too long a label',
            f"The limits are {limits.MAX_CLASSES} classes and {limits.MAX_LABEL_CHARACTERS} characters.",
            "Every distinct value is a class. For regression, use madlib_fit.",
        )
    labels.sort(key=Decimal if column.type_class == "number" else _as_quoted)
    return [None] * (len(rows) - len(labels)) + labels


def _as_quoted(label: str) -> str:
    return "E" * ("\\" in label) + "'" + label.replace("'", "''").replace("\\", "\\\\") + "'"
