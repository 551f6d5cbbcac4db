"""Citus sends as much of a query as it can to its workers, which do not have the coordinator's models."""

from __future__ import annotations

from pgkeras import errors
from pgkeras.db import catalog, internals
from pgkeras.db.names import Relation, literal
from pgkeras.db.session import Session
from pgkeras.errors import PgKerasError

_IS_INSTALLED = "SELECT 1 FROM pg_extension WHERE extname = 'citus'"
_IS_DISTRIBUTED = "SELECT 1 FROM pg_dist_partition WHERE logicalrelid = $1::oid"
_IS_WORKER = "SELECT strpos(current_setting('application_name'), 'citus_internal') = 1"
_HINT = (
    "Have the coordinator do the work: call madlib_predict_table, madlib_embed_table or madlib_score "
    "in a statement of its own. Their source can be a distributed table, or a view that selects some of its rows."
)


def rows_here(session: Session, source: Relation, *expressions: str) -> str:
    """Return a FROM item for a query that applies a model. It has the columns that the expressions name.

    A function fetches the rows of a table that Citus may manage, so Citus never sees the rest of the query.
    """
    if not session.rows(_IS_INSTALLED) or (source.relkind != "v" and not session.rows(_IS_DISTRIBUTED, source.oid)):
        return source.sql
    named = [column for column in catalog.columns(session, source) if any(column.sql in each for each in expressions)]
    query = f"SELECT {', '.join(column.sql for column in named)} FROM {source.sql}"
    definitions = ", ".join(f"{column.sql} {column.type_sql}" for column in named)
    return f"{session.internal('fetched')}({literal(query)}) fetched({definitions})"


def explained(session: Session, error: PgKerasError) -> PgKerasError:
    """Return the error, with a hint if its cause is that Citus sent the call to a worker."""
    is_unreachable = error.sqlstate == errors.UNDEFINED_TABLE or "citus." in (error.hint or "")
    if internals.in_greenplum() or not (is_unreachable and session.value(_IS_WORKER)):
        return error
    message = "Citus ran this function on a worker, which cannot read the coordinator's tables"
    return PgKerasError(errors.FEATURE_NOT_SUPPORTED, message, f"There, {error.message}.", _HINT)
