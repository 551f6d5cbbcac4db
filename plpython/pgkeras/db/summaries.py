"""What MADlib's _summary and _info tables say of a packed table or of a model."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from pgkeras import errors
from pgkeras.columns.array.spec import Array
from pgkeras.columns.classes.spec import Classes
from pgkeras.columns.spec import Target, TypeName
from pgkeras.columns.vector.spec import Vector
from pgkeras.db import catalog
from pgkeras.db.names import Relation, Table, find, find_sibling, identifier, split_name
from pgkeras.db.session import Row, Session
from pgkeras.errors import PgKerasError
from pgkeras.spec import params, serialiser
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.network import topology
from pgkeras.spec.network.architecture import Architecture
from pgkeras.spec.recipe import Recipe

CLASS_VALUES = "_class_values"
_SHARED_COLUMNS = {"dependent_varname", "independent_varname", "normalizing_const"}


@dataclass
class Summary:
    table: Relation
    row: Row
    classes: list[Classes | None]
    """These are the classes of each dependent column, or None for one that holds arrays."""

    def encoding(self, input_shapes: Sequence[Sequence[int]], widths: Sequence[int | None]) -> Encoding:
        inputs, targets = self.row["independent_varname"], self.row["dependent_varname"]
        if (len(inputs), len(targets)) != (len(input_shapes), len(widths)):
            raise serialiser.damaged(f"The columns in {self.table} do not match the architecture's inputs and outputs.")
        scale = float(self.row["normalizing_const"] or 1)
        outputs: list[Target] = [
            classes or Vector(name, width or 0) for name, classes, width in zip(targets, self.classes, widths)
        ]
        features = [Array(name, list(shape), scale=scale) for name, shape in zip(inputs, input_shapes)]
        return Encoding([*features], outputs, joined=False)


def read_summary(session: Session, owner: Table, maker: str) -> Summary:
    """Read a table's summary. `maker` is the function that writes such tables."""
    table = find_sibling(session, owner, "_summary")
    hint = f"{maker} writes it beside {owner}. Keep the two together."
    if table is None:
        raise PgKerasError(errors.UNDEFINED_TABLE, f"table '{owner.sibling('_summary')}' does not exist", hint=hint)
    columns = catalog.columns(session, table)
    rows = session.rows(f"SELECT * FROM {table.sql} LIMIT 2")
    if len(rows) != 1 or not _describes_columns(rows[0]):
        raise PgKerasError(errors.WRONG_OBJECT_TYPE, f"{table} is not a summary that {maker} wrote", hint=hint)
    classes = [
        _classes(session, table, name, catalog.pick(columns, name + CLASS_VALUES, table))
        for name in rows[0]["dependent_varname"]
    ]
    return Summary(table, rows[0], classes)


def read_packed_summary(session: Session, packed: Relation) -> Summary:
    summary = packed.sibling("_summary")
    if "buffer_id" not in catalog.column_names(session, packed) and find(session, summary) is None:
        raise PgKerasError(
            errors.UNDEFINED_TABLE,
            f"{packed} is not a packed table: table '{summary}' does not exist",
            hint="Pack it first with training_preprocessor_dl, or with validation_preprocessor_dl if it is held out.",
        )
    return read_summary(session, packed, "training_preprocessor_dl")


def describe_model(
    session: Session, model: Table, mst_key: int | None, network: Architecture
) -> tuple[Encoding, Recipe, int]:
    """Return the encoding, the recipe and the number of iterations of a model that MADlib trained."""
    summary = read_summary(session, model, "madlib_keras_fit")
    shapes = [[size or 0 for size in shape or ()] for shape in topology.input_shapes(network)]
    encoding = summary.encoding(shapes, [output.units for output in topology.outputs(network)])
    row = {**summary.row, **_info_row(session, model, mst_key)}
    functions = row.get("object_table") and str(function_table(session, row["object_table"]))
    # Callbacks served only the fit that is over, and must not keep its model from being used.
    kept = [item for item in params.split_list(row.get("fit_params") or "", "fit_params") if "callbacks" not in item]
    recipe = params.read_recipe(
        row.get("compile_params"), ",".join(kept), functions or None, network, encoding.targets[0].width
    )
    return encoding, recipe, max(row.get("metrics_iters") or [1])


def history(session: Session, model: Table, mst_key: int | None) -> list[Row]:
    """Return the rows of madlib_history. `seconds` is the mean over the iterations since the previous measurement."""
    row = {**read_summary(session, model, "madlib_keras_fit").row, **_info_row(session, model, mst_key)}
    marks = [(0, 0.0), *zip(row.get("metrics_iters") or [], row.get("metrics_elapsed_time") or [])]
    means = [(epoch, (end - start) / max(1, epoch - before)) for (before, start), (epoch, end) in zip(marks, marks[1:])]
    names = {"loss": "loss", "metrics": (row.get("metrics_type") or [None])[0]}
    return [
        {"epoch": epoch, "split": split, "metric": name, "value": values[number], "seconds": seconds}
        for number, (epoch, seconds) in enumerate(means)
        for split in ("training", "validation")
        for column, name in names.items()
        if number < len(values := row.get(f"{split}_{column}") or [])
    ]


def function_table(session: Session, name: str | None) -> Table:
    """Find the table of custom functions. A bare name means the extension's schema, as in MADlib it means MADlib's."""
    parts = split_name(name or "")
    if parts is None:
        message = f"'{name}' is not a table name" if name and name.strip() else "NULL/empty object table name"
        raise PgKerasError(errors.INVALID_NAME, message)
    _, extension_schema = split_name(session.extension_schema) or (None, "")
    return Table(parts[0] or extension_schema, parts[1])


def _describes_columns(row: Row) -> bool:
    if not row.keys() >= _SHARED_COLUMNS or not 0 < float(row["normalizing_const"] or 1) < math.inf:
        return False
    lists = row["dependent_varname"], row["independent_varname"]
    return all(isinstance(names, list) and names and all(isinstance(name, str) for name in names) for names in lists)


def _info_row(session: Session, model: Table, mst_key: int | None) -> Row:
    if mst_key is None:
        return {}
    info = find_sibling(session, model, "_info")
    rows = info and session.rows(f"SELECT * FROM {info.sql} WHERE mst_key = $1", mst_key)
    if not rows:
        raise serialiser.damaged(f"{model.sibling('_info')} does not describe the model with mst_key {mst_key}.")
    return rows[0]


def _classes(session: Session, table: Relation, name: str, column: catalog.Column) -> Classes | None:
    values = identifier(column.name)
    text = "::numeric[]::text[]" if column.type_class == "array" else "::text[]"
    row = session.rows(
        f"""SELECT {values}{text} AS labels, nspname, typname FROM {table.sql}
            LEFT JOIN pg_type t ON typarray = pg_typeof({values})::oid
            LEFT JOIN pg_namespace n ON n.oid = typnamespace"""
    )[0]
    if not row["labels"]:
        return None
    return Classes(name, row["labels"], TypeName(row["nspname"], row["typname"]), column.base)
