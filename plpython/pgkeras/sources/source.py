"""The one way to open a source. Whatever it is, the result is a Relation whose `sql` can follow FROM."""

from __future__ import annotations

from pgkeras.db import names
from pgkeras.db.names import Relation
from pgkeras.db.session import Session
from pgkeras.sources import query


def open_source(session: Session, text: str | None) -> Relation:
    """Return rows that the call may scan as often as it needs. A query runs now, and only now."""
    if text is not None and query.is_query(text):
        return query.held(session, text)
    return names.existing(session, text)


def stream_source(session: Session, text: str | None) -> Relation:
    """Return rows for a single statement, which runs after the call has returned its text."""
    if text is not None and query.is_query(text):
        return query.streamed(session, text)
    return names.existing(session, text)
