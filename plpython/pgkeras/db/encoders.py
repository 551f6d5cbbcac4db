"""The table of a pretrained encoder. Its graph is a program, so it is read only if it can be trusted."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass

from pgkeras import errors
from pgkeras.db import carrier, names, ownership, tables, trust
from pgkeras.db.dialect import dialect, write
from pgkeras.db.names import Destination, Relation, Table, denial_sql, identifier, refuse_denied
from pgkeras.db.session import Session
from pgkeras.errors import PgKerasError
from pgkeras.spec import serialiser
from pgkeras.spec.encoders import EncoderName, EncoderSettings

COLUMNS = {"format_version": "integer", "digest": "text", "settings": "json", "part": "integer", "bytes": "bytea"}

_FORMAT_VERSION = 1
_PART_BYTES = 16 * 1024**2
_LOAD_HINT = "A superuser loads one with: pgkeras encoder NAME SOURCE"


@dataclass(frozen=True)
class StoredEncoder:
    table: Relation
    row_type: int
    digest: str
    settings: EncoderSettings

    @property
    def name(self) -> EncoderName:
        return EncoderName(self.table.schema, self.table.name, self.digest, self.settings.truncation_side)

    def require_input(self, is_file: bool) -> None:
        if is_file != self.settings.reads_images:
            reads, given = ("text", "bytea") if is_file else ("image files in bytea", "text")
            raise PgKerasError(errors.DATATYPE_MISMATCH, f"the encoder {self.table} reads {reads}, not {given}")


def named(session: Session, text: str | None) -> StoredEncoder:
    """Return the encoder that a caller names."""
    try:
        return read(session, names.existing(session, text, "encoder"))
    except PgKerasError as error:
        if error.sqlstate == errors.UNDEFINED_TABLE:
            error.hint = error.hint or _LOAD_HINT
        raise


def needed(session: Session, name: EncoderName, model_schema: str | None = None) -> StoredEncoder:
    """Return the encoder that a model was trained with. It may have moved to another schema with the model."""
    recorded = Table(name.schema, name.table)
    places = [recorded, Table(model_schema or name.schema, name.table)]
    table = next(filter(None, (names.find(session, place) for place in places)), None)
    encoder = table and read(session, table)
    if encoder and encoder.digest == name.digest:
        return encoder
    hint = f"Load the same encoder under that name again (its digest begins {name.digest[:12]}), or fit a new model."
    if table is None:
        raise PgKerasError(errors.UNDEFINED_TABLE, f"the model needs the encoder {recorded}, which is gone", hint=hint)
    message = f"the encoder {table} has been replaced since the model was trained"
    raise PgKerasError(errors.PREREQUISITE_STATE, message, "Its vectors would mean nothing to the model.", hint)


def read(session: Session, table: Relation) -> StoredEncoder:
    """Read an encoder's settings and digest, but not its content."""
    row_type, has_columns, objection = trust.standing(session, table, list(COLUMNS))
    if not has_columns:
        raise PgKerasError(errors.WRONG_OBJECT_TYPE, f"{table} is not an encoder", hint=_LOAD_HINT)
    if objection:
        raise PgKerasError(
            errors.INSUFFICIENT_PRIVILEGE,
            f"the encoder {table} cannot be trusted",
            f"{objection} Its graph is a program, which runs as the server's user.",
            "A superuser must own the table, and other roles may have only SELECT on it.",
        )
    with dialect(session).reading_on_site(table):
        rows = session.rows(
            f"""SELECT format_version, digest, settings::text, {denial_sql(table)} AS denied
                FROM {_rows(table, row_type)} AND part = 0""",
            keep_plan=True,
        )
    if len(rows) != 1:
        raise _damaged(table)
    refuse_denied(rows[0]["denied"])
    if rows[0]["format_version"] != _FORMAT_VERSION:
        raise PgKerasError(
            errors.FEATURE_NOT_SUPPORTED,
            f"encoder {table} has format version {rows[0]['format_version']}, and this pgkeras reads {_FORMAT_VERSION}",
            hint="Install the release of pgkeras that wrote it, or a later one.",
        )
    try:
        settings = serialiser.load(EncoderSettings, json.loads(rows[0]["settings"] or "null"))
    except PgKerasError:
        raise _damaged(table) from None
    return StoredEncoder(table, row_type, str(rows[0]["digest"]), settings)


def parts(session: Session, encoder: StoredEncoder) -> Iterator[bytes]:
    """Yield the encoder's content in parts. Each query may have a new snapshot, so it names the digest."""
    source = f"FROM {_rows(encoder.table, encoder.row_type)} AND digest = $1"
    for number in range(session.value(f"SELECT count(*) {source}", encoder.digest)):
        yield session.value(f"SELECT bytes {source} AND part = $2", encoder.digest, number) or b""


def claim(session: Session, name: str | None, replace: bool) -> Destination:
    """Reserve the name for this transaction."""
    table = names.destination(session, name, replace=replace)
    found = tables.claim(
        session, table, ownership.ENCODER, "To overwrite an encoder, pass replace := true, or --replace."
    )
    if found and (objection := trust.standing(session, found, list(COLUMNS)).objection):
        message = f"{found} cannot be trusted, so it will not be replaced"
        raise PgKerasError(errors.INSUFFICIENT_PRIVILEGE, message, objection, "Drop it first.")
    return table


def store(session: Session, table: Destination, digest: str, settings: EncoderSettings, content: bytes) -> None:
    claim(session, table.sql, table.replace)  # Another role may have taken the name since the first claim.
    tables.make_empty(session, table, ownership.ENCODER, COLUMNS)
    _revoke_writes(session, table)
    insert = carrier.inserter(session, table, COLUMNS)
    for number, start in enumerate(range(0, len(content), _PART_BYTES)):
        insert.run(_FORMAT_VERSION, digest, serialiser.to_json(settings), number, content[start : start + _PART_BYTES])


def _revoke_writes(session: Session, table: Table) -> None:
    """Revoke the write privileges that ALTER DEFAULT PRIVILEGES may have granted on the table."""
    grantees = session.rows(
        """SELECT DISTINCT (SELECT rolname FROM pg_roles WHERE oid = grantee) AS name
           FROM (SELECT relowner, (aclexplode(relacl)).grantee FROM pg_class WHERE oid = $1::regclass) grants
           WHERE grantee <> relowner""",
        table.sql,
    )
    for row in grantees:
        grantee = identifier(row["name"]) if row["name"] else "PUBLIC"
        write(session, f"REVOKE {trust.WRITES} ON {table.sql} FROM {grantee}")


def _rows(table: Relation, row_type: int) -> str:
    return f"ONLY {table.sql} stored WHERE {trust.has_row_type('stored', row_type)}"


def _damaged(table: Table) -> PgKerasError:
    return PgKerasError(errors.DATA_EXCEPTION, f"the encoder {table} is damaged", hint="Load it again, with --replace.")
