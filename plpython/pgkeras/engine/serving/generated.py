"""Computing the generated columns of a row that a BEFORE trigger scores, where the server still has them as NULL."""

from __future__ import annotations

import json
from collections.abc import Sequence

from pgkeras import errors
from pgkeras.db.dialect import dialect
from pgkeras.db.names import identifier
from pgkeras.db.session import Row, Session
from pgkeras.db.triggers import IS_BEFORE_ROW
from pgkeras.errors import PgKerasError

_GENERATED = f"""
SELECT attrelid::bigint AS table, attname AS name, format_type(atttypid, atttypmod) AS type,
       pg_get_expr(adbin, adrelid) AS expression
FROM pg_attribute JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
WHERE attrelid = ANY(ARRAY(SELECT tgrelid FROM pg_trigger WHERE {IS_BEFORE_ROW}))
      AND attgenerated <> '' AND attname = ANY($1::name[]) AND NOT attisdropped
"""
# The trigger may run with a definer's rights, so it must not run a function or a domain's check of a weaker owner.
_WRITTEN_TABLE = """
SELECT ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum) AS names,
       ARRAY(
           SELECT format_type(atttypid, atttypmod) FROM pg_attribute
           WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum
       ) AS types,
       pg_has_role(relowner, current_user, 'MEMBER') OR NOT EXISTS (
           SELECT 1 FROM pg_depend
           WHERE (classid, objid) IN (
               SELECT 'pg_class'::regclass::oid, c.oid
               UNION ALL
               SELECT 'pg_attrdef'::regclass::oid, d.oid FROM pg_attrdef d
               JOIN pg_attribute ON attrelid = adrelid AND attnum = adnum AND attgenerated <> '' WHERE adrelid = c.oid
           ) AND (
               refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass)
               OR refclassid = 'pg_type'::regclass AND refobjid NOT IN (SELECT oid FROM pg_type WHERE typtype = 'e')
           )
       ) AS is_trusted
FROM pg_class c WHERE c.oid = $1::oid AND EXISTS (
    SELECT 1 FROM pg_locks WHERE relation = c.oid AND pid = pg_backend_pid() AND mode = 'RowExclusiveLock'
)
"""
_HINT = "Set the column in the trigger before the call, as in NEW.{0} := ..., or score the row in an AFTER trigger."


def completed(session: Session, row: bytes, features: Sequence[str]) -> bytes:
    """Return the JSON row with its generated features filled in.

    The row may have become JSON before the call, so its table is found as one that this transaction writes to, and that
    has a column for each of the row's keys.
    """
    if b"null" not in row or not dialect(session).has_generated_columns:
        return row
    try:
        values = json.loads(row)
    except (ValueError, RecursionError):  # The worker says what is wrong with it.
        return row
    nulls = [name for name in features if isinstance(values, dict) and values.get(name, "") is None]
    computed: dict[str, str] = {}
    for column in session.rows(_GENERATED, nulls, keep_plan=True) if nulls else []:
        for table in session.rows(_WRITTEN_TABLE, column["table"], keep_plan=True):
            if values.keys() <= {*table["names"]}:
                value = _value(session, column, table, row.decode(), values)
                if computed.setdefault(column["name"], value) != value:
                    raise _refusal(column, "Several tables that this transaction writes to define it differently.")
    members = "".join(f",{json.dumps(name)}:{value}" for name, value in computed.items())
    return row.rstrip()[:-1] + members.encode() + b"}" if members else row  # Of two equal keys, the later one counts.


def _value(session: Session, column: Row, table: Row, row: str, values: Row) -> str:
    if not table["is_trusted"]:
        raise _refusal(column, "Another role owns the table, whose functions or types pgkeras will not run for you.")
    typed = [
        f"{identifier(name)} {type_sql}" for name, type_sql in zip(table["names"], table["types"]) if name in values
    ]
    query = f"SELECT to_json(({column['expression']})::{column['type']})::text AS value FROM json_to_record($1::json)"
    try:
        (result,) = session.rows(f"{query} new({', '.join(typed)})", row, keep_plan=True)
    except PgKerasError as error:
        if error.sqlstate == errors.UNDEFINED_COLUMN:
            raise _refusal(column, "The input lacks a column that it is computed from.") from None
        raise
    return str(result["value"] or "null")


def _refusal(column: Row, detail: str) -> PgKerasError:
    message = f'column "{column["name"]}" is generated, so a BEFORE trigger sees it as NULL'
    return PgKerasError(errors.PREREQUISITE_STATE, message, detail, _HINT.format(identifier(column["name"])))
