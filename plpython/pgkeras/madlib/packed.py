"""Reading a table that a preprocessor packed, be it MADlib's or ours."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from pgkeras import errors
from pgkeras.columns.spec import Target
from pgkeras.columns.vector.spec import Vector
from pgkeras.db import catalog, names, summaries
from pgkeras.db.dialect import dialect
from pgkeras.db.names import Relation, identifier
from pgkeras.db.session import Session
from pgkeras.db.summaries import Summary
from pgkeras.errors import PgKerasError
from pgkeras.spec.encoding import Encoding, shape_text

PIECE_BYTES = 4 * 1024**2
SHAPE = "_shape"


@dataclass
class PackedTable:
    relation: Relation
    summary: Summary
    encoding: Encoding
    buffers: int
    most_rows: int
    """This is the number of rows in the largest buffer."""
    sites: list[int]
    """These are the sites that the table's distribution rules allow."""

    def pieces(self, split: int, sites: Sequence[int], whole: bool = False) -> str:
        """Return a query for Packed.add_buffers.

        Buffers that need not stay `whole` are cut, so that reading overlaps work.
        """
        parts = self.encoding.parts
        step = self.most_rows if whole else max(1, PIECE_BYTES // sum(row_bytes(self.encoding)))
        # A compressed value would be inflated again for every slice of it.
        inflated = ", ".join(f"substring({identifier(part.name)} FROM 1) AS v{i}" for i, part in enumerate(parts))
        count = f"least({step}, total - skipped)"
        sizes = row_bytes(self.encoding)
        blocks = [f"substring(v{i} FROM skipped * {size} + 1 FOR {count} * {size})" for i, size in enumerate(sizes)]
        element_sizes = bytes(target.packed_element_bytes for target in self.encoding.targets)
        blocks[-1] = f"({blocks[-1]} || decode('{element_sizes.hex()}', 'hex'))"
        slices = " || ".join(blocks)
        return f"""SELECT {split} AS split, (ARRAY{list(sites)})[id % {len(sites)} + 1] AS shard,
                   id / {len(sites)} * {math.ceil(self.most_rows / step)} + skipped / {step} AS n,
                   {count} AS row_count, {slices} AS buffer
            FROM (
                SELECT *, generate_series(0, total - 1, {step}) AS skipped FROM (
                    SELECT abs(buffer_id)::int AS id, {_rows(parts[0].name)} AS total, {inflated}
                    FROM {self.relation.sql} OFFSET 0
                ) inflated OFFSET 0
            ) starts OFFSET 0"""

    def require_like(self, expected: Encoding, other: str) -> None:
        """Refuse this table unless it encodes rows as `other` does, which is a model or another packed table."""
        found = self.encoding
        if _shapes(found) != _shapes(expected):
            raise PgKerasError(
                errors.DATATYPE_MISMATCH,
                f"{self.relation} holds rows of the shapes {_shapes(found)}, but {other} has {_shapes(expected)}",
                "Those are the shapes of the inputs, then of the targets.",
                "Pack it with validation_preprocessor_dl.",
            )
        for ours, theirs in zip(found.targets, expected.targets):
            if ours.IS_CLASS and theirs.IS_CLASS and not _same_classes(ours, theirs):
                raise PgKerasError(
                    errors.DATA_EXCEPTION,
                    f"{self.relation} was packed with other classes than {other}",
                    f'"{ours.name}" has {_listed(ours)} instead of {_listed(theirs)}.',
                    "Pack it with validation_preprocessor_dl, which takes the classes from the training table.",
                )
        if not math.isclose(_scale(found), _scale(expected), rel_tol=1e-6):
            raise PgKerasError(
                errors.DATA_EXCEPTION,
                f"{self.relation} was packed with normalizing_const {_scale(found):g}, "
                f"but {other} with {_scale(expected):g}",
                "The network would get its values on another scale than it was trained on.",
                f"Pack it again with normalizing_const {_scale(expected):g}. "
                "validation_preprocessor_dl takes it from the training table.",
            )


def read_packed(session: Session, name: str | None) -> PackedTable:
    relation = names.existing(session, name)
    summary = summaries.read_packed_summary(session, relation)
    inputs, targets = summary.row["independent_varname"], summary.row["dependent_varname"]
    needed = ["buffer_id", *(each + suffix for each in (*inputs, *targets) for suffix in ("", SHAPE))]
    catalog.require_columns(session, relation, needed, "A packed table has it.")
    listed = ", ".join(f"{identifier(each + SHAPE)}::int[] AS s{i}" for i, each in enumerate([*inputs, *targets]))
    first = session.rows(f"SELECT {listed} FROM {relation.sql} LIMIT 1")
    if not first:
        raise errors.empty_table(relation)
    shapes = [[size or 0 for size in (shape or [])[1:]] for shape in first[0].values()]
    encoding = summary.encoding(shapes[: len(inputs)], [math.prod(shape) for shape in shapes[len(inputs) :]])

    rows = _rows(inputs[0])
    for position, target in enumerate(encoding.targets):
        if target.IS_RAW_OUTPUT:
            as_floats = f"octet_length({identifier(target.name)}) = {rows}::bigint * {4 * target.width}"
            fractional = bool(session.value(f"SELECT {as_floats} FROM {relation.sql} LIMIT 1"))
            encoding.targets[position] = Vector(target.name, target.width, fractional)
    sound = " AND ".join(
        f"octet_length({identifier(part.name)}) = {rows}::bigint * {size}"
        for part, size in zip(encoding.parts, row_bytes(encoding))
    )
    facts = session.rows(
        f"""SELECT count(*) AS buffers, count(DISTINCT abs(buffer_id)) AS ids, max({rows}) AS most_rows,
                   bool_and(coalesce({rows} > 0 AND buffer_id IS NOT NULL AND {sound}, false)) AS sound
            FROM {relation.sql}"""
    )[0]
    if not facts["sound"]:
        detail = f"A buffer's length does not match its shape or the classes in {summary.table}."
        raise PgKerasError(errors.DATA_EXCEPTION, f"the packed table {relation} is damaged", detail, "Pack it again.")
    if facts["ids"] < facts["buffers"]:  # Buffers are ordered and kept by their numbers.
        message = f"the packed table {relation} has several buffers with one buffer_id"
        raise PgKerasError(errors.DATA_EXCEPTION, message, hint="Number them apart when you join packed tables.")
    return PackedTable(relation, summary, encoding, facts["buffers"], facts["most_rows"], _sites(session, summary))


def row_bytes(encoding: Encoding) -> list[int]:
    """Return the bytes that one row takes in each block."""
    inputs = [4 * feature.width for feature in encoding.features]
    return inputs + [target.packed_element_bytes * target.width for target in encoding.targets]


def _rows(name: str) -> str:
    return f"{identifier(name + SHAPE)}[1]::int"


def _sites(session: Session, summary: Summary) -> list[int]:
    """Return the sites that the distribution rules allow.

    Rules from another cluster may name segments that are not here.
    """
    every = list(range(dialect(session).site_count(session)))
    named = set(map(int, re.findall(r"\d+", str(summary.row.get("__internal_gpu_config__")))))
    return [site for site in every if site in named] or every


def _shapes(encoding: Encoding) -> str:
    return ", ".join(map(shape_text, [*encoding.input_shapes, *([target.width] for target in encoding.targets)]))


def _scale(encoding: Encoding) -> float:
    return encoding.features[0].divisor or 1.0


def _same_classes(one: Target, other: Target) -> bool:
    value = Decimal if {one.label_type.base, other.label_type.base} <= set(catalog.NUMBER_TYPES) else str
    return [label and value(label) for label in one.texts] == [label and value(label) for label in other.texts]


def _listed(classes: Target) -> str:
    labels = ["NULL" if label is None else label for label in classes.texts]
    return "{" + ", ".join(labels[:20] + ["..."] * (len(labels) > 20)) + "}"
