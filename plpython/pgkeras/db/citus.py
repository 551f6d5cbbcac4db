"""Citus sends a query over a distributed table to its workers, which do not have the coordinator's models."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from pgkeras import errors
from pgkeras.db.session import Session
from pgkeras.errors import PgKerasError

_IS_WORKER = "SELECT strpos(current_setting('application_name'), 'citus_internal') = 1"
_HINT = (
    "Have the coordinator do the work, with madlib_score, madlib_predict_table or madlib_embed_table. "
    "For a few rows, fetch them first: "
    "SELECT madlib_predict('model', fetched) FROM unnest(ARRAY(SELECT t FROM t WHERE ...)) fetched"
)


@contextmanager
def explaining(session: Session) -> Iterator[None]:
    """Put this round the reading of a model or an encoder for one row."""
    try:
        yield
    except PgKerasError as error:
        is_unreachable = error.sqlstate == errors.UNDEFINED_TABLE or "citus." in (error.hint or "")
        if not (is_unreachable and session.value(_IS_WORKER)):
            raise
        message = "Citus ran this function on a worker, which cannot read the coordinator's tables"
        raise PgKerasError(errors.FEATURE_NOT_SUPPORTED, message, f"There, {error.message}.", _HINT) from None
