"""What the kinds for images share in the backend."""

from __future__ import annotations

from collections.abc import Sequence

from pgkeras import errors
from pgkeras.columns.backend.kinds import ALL_NULL, Report
from pgkeras.db.catalog import Column
from pgkeras.db.names import Relation
from pgkeras.db.session import Row, Session
from pgkeras.errors import PgKerasError
from pgkeras.spec.images import FORMATS_IN_WORDS, SIGNATURE_BYTES, SIGNATURES

_LEAST_EVIDENCE = 3
_MOST_HARM = 2
"""These two limits are in standard errors."""


def is_bytes(column: Column) -> bool:
    return column.base == "bytea" and not column.is_array


def require_bytes(column: Column, relation: Relation) -> None:
    if not is_bytes(column):
        message = f'column "{column.name}" of {relation} has type {column.type_sql}, where image files are expected'
        raise PgKerasError(errors.DATATYPE_MISMATCH, message, hint="Store each file's content as bytea.")


def file_field(column: Column) -> str:
    """Return SQL for a file's field: an F, the length as a big-endian int32, and the bytes. NULL is an N alone."""
    return f"coalesce('F'::bytea || int4send(octet_length({column.sql})) || {column.sql}::bytea, 'N'::bytea)"


def is_image_sql(column: Column) -> str:
    """Return a condition that fetches only the start of a file."""
    start = f"encode(substr({column.sql}::bytea, 1, {SIGNATURE_BYTES}), 'hex') COLLATE \"C\""
    return f"{start} ~ '^({'|'.join(SIGNATURES.values())})'"


def counts_sql(column: Column) -> dict[str, str]:
    return {"files": f"count({column.sql})", "images": f"count(CASE WHEN {is_image_sql(column)} THEN 1 END)"}


def objection_to(counts: Row) -> str | None:
    """Return why a column with the result of `counts_sql` is no column of images, unless most of its files are."""
    if not counts["files"]:
        return ALL_NULL
    return None if 2 * counts["images"] > counts["files"] else f"bytea that mostly holds no {FORMATS_IN_WORDS} image"


def augmentation(session: Session, name: str, reports: Sequence[Report]) -> tuple[bool, bool]:
    """Return whether training may flip the images, and whether it may shift them. MirrorMeasurer made the reports.

    Flipping needs evidence: a mirrored image's neighbours must tell its target better than chance, and no worse than
    its own neighbours do. A number may be a position, so only a target of labels allows shifts.
    """

    def standard_score(key: str) -> float:
        variance = sum(report[key][1] for report in reports)
        return float(sum(report[key][0] for report in reports) / (variance**0.5 + 1e-9))

    flips = standard_score("gain") > _LEAST_EVIDENCE and standard_score("harm") < _MOST_HARM
    shifts = bool(reports[0]["has_labels"])
    if changes := " and ".join(["flips"] * flips + ["shifts"] * shifts):
        session.notice(f'training {changes} the images of "{name}" at random')
    return flips, shifts
