"""Telling cheaply whether a stored model is still the one that was read, and whether the caller may still read it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pgkeras.db import catalog, group_rows, models
from pgkeras.db.dialect import dialect
from pgkeras.db.hashing import hash_sql
from pgkeras.db.models import StoredModel
from pgkeras.db.names import Relation, denial_sql, find_sibling, refuse_denied
from pgkeras.db.session import Row, Session
from pgkeras.errors import UNDEFINED_COLUMN, UNDEFINED_TABLE, PgKerasError

_DENIED = "denied"
_JSON_COLUMNS = ("model_arch", "encoding", "training")


@dataclass
class Reading:
    """A model, and what its tables looked like when it was read."""

    model: StoredModel
    siblings: list[Relation]
    version_plan: Any
    versions: list[Row]
    checksum: str | None

    @property
    def row_version(self) -> str | None:
        """Return the row's version at the last check. Where rows have no versions, it tells statements apart."""
        return self.versions[0]["version"] if self.versions else None

    def is_current(self, session: Session) -> bool:
        before = self.versions
        try:
            self.versions = _versions(session, self.version_plan)
        except PgKerasError as error:
            if error.sqlstate in (UNDEFINED_TABLE, UNDEFINED_COLUMN):  # A model of another layout has taken its place.
                return False
            raise
        if self.versions == before:
            return True
        if self.checksum is None or _fit_ids(before) != _fit_ids(self.versions):
            return False
        return self.checksum == _checksum(session, self.model, self.siblings)


def read(session: Session, table: Relation, key: int | None) -> Reading:
    """Read a model. Without a `key`, a table of several models gives its best."""
    models.require_model(session, table)
    plan = _version_plan(session, table, siblings=[])
    versions = _versions(session, plan)
    model = models.read_any_model(session, table, key)
    siblings = _siblings_read(session, model, chosen_as_best=key is None and model.mst_key is not None)
    if siblings:
        plan = _version_plan(session, table, siblings)
        versions = _versions(session, plan)
    return Reading(model, siblings, plan, versions, _checksum(session, model, siblings))


def _siblings_read(session: Session, model: StoredModel, chosen_as_best: bool) -> list[Relation]:
    """Return the other tables that gave this model its weights, its place as the best, or its classes."""
    was_read = {"_state": model.inline_bytes is None, "_info": chosen_as_best, "_summary": model.fit_id is None}
    found = [find_sibling(session, model.table, suffix) for suffix in was_read if was_read[suffix]]
    return [table for table in found if table]


def _version_plan(session: Session, table: Relation, siblings: Sequence[Relation]) -> Any:
    """Prepare the query for the row's version.

    It asks for privileges too, since a kept plan does not check the schema's.
    """
    row_version = dialect(session).row_version
    names, rows = catalog.column_names(session, table), table.only_sql
    if group_rows.are_in(names):  # The checksum covers the groups' many rows, once in each statement.
        row_version, rows = (
            f"concat({row_version}, statement_timestamp())",
            f"{rows} WHERE {group_rows.FIRST_ROW} LIMIT 1",
        )
    fit_id = "fit_id" if "fit_id" in names else "NULL::text"
    columns = [f"{row_version} AS version", f"{fit_id} AS fit_id", f"{denial_sql(table)} AS {_DENIED}"]
    for number, sibling in enumerate(siblings):
        columns.append(f"(SELECT array_agg({row_version}) FROM {sibling.only_sql}) AS version{number}")
        columns.append(f"{denial_sql(sibling)} AS {_DENIED}{number}")
    return session.prepare(f"SELECT {', '.join(columns)} FROM {rows}", [])


def _versions(session: Session, plan: Any) -> list[Row]:
    rows = list(session.execute(plan, []))
    if rows:
        for column, value in rows[0].items():
            if column.startswith(_DENIED):
                refuse_denied(value)
    return rows


def _fit_ids(versions: Sequence[Row]) -> list[str]:
    return sorted(str(row["fit_id"]) for row in versions)


def _checksum(session: Session, model: StoredModel, siblings: Sequence[Relation]) -> str | None:
    """Return a checksum of the model's tables, which each new statement compares where rows have no versions."""
    server = dialect(session)
    if server.rows_have_versions:
        return _joined(session, model, server.row_version) if model.has_group_rows else None

    def of_text(value: str) -> str:
        return hash_sql(session, f"convert_to({value}::text, getdatabaseencoding())")

    digests = [hash_sql(session, "model_weights")]
    digests += [of_text(name) for name in catalog.column_names(session, model.table) if name in _JSON_COLUMNS]
    sums = [_joined(session, model, f"concat({', '.join(digests)})")]
    for sibling in siblings:
        # The state table is too large to read for every statement.
        if sibling.name != model.table.sibling("_state").name:
            rows = session.rows(f"SELECT {of_text('ROW(s.*)')} AS sum FROM {sibling.only_sql} s")
            sums += sorted(row["sum"] for row in rows)
    return str(sums)


def _joined(session: Session, model: StoredModel, text: str) -> str:
    """Join a text of each of the model's rows."""
    order = " ORDER BY group_number" if model.has_group_rows else ""
    rows = f"FROM {model.table.only_sql} WHERE {model.condition}"
    return str(session.value(f"SELECT string_agg({text}, ' '{order}) {rows}"))
