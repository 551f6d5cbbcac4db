"""The one way to open a source. Whatever it is, the result is a Relation whose `sql` can follow FROM.

If a model reads related tables, pass its `related`, and the rows gain those features as columns.
"""

from __future__ import annotations

from pgkeras.db import catalog, names
from pgkeras.db.catalog import Stream, Subquery
from pgkeras.db.names import Relation
from pgkeras.db.session import Session
from pgkeras.sources import holding, query
from pgkeras.sources.related.features import with_features
from pgkeras.sources.related.tables import Tables
from pgkeras.spec.related import Related


def open_source(session: Session, text: str | None, related: Related | None = None) -> Relation:
    """Return rows that the call may scan as often as it needs. A query runs now, and only now."""
    rows = query.held(session, text) if text is not None and query.is_query(text) else names.existing(session, text)
    return featured_rows(session, rows, related)


def featured_rows(session: Session, rows: Relation, related: Related | None) -> Relation:
    """Return opened rows with a model's related features, which are computed now."""
    if related is None or _has_features(session, rows, related):
        return rows
    if related.as_of and related.as_of not in catalog.column_names(session, rows):
        session.notice(f'{rows} has no column "{related.as_of}", so its related features are as of now')
    return session.until_return.enter_context(holding.held(session, with_related(session, rows, related)))


def stream_source(session: Session, text: str | None, related: Related | None = None) -> Relation:
    """Return rows for a single statement, which runs after the call has returned its text."""
    rows = query.streamed(session, text) if text is not None and query.is_query(text) else names.existing(session, text)
    if related is None or _has_features(session, rows, related):
        return rows
    featured = with_related(session, rows, related)
    return Stream.of(featured.query, featured.columns, str(featured))


def with_related(session: Session, rows: Relation, related: Related) -> Subquery:
    """Return a query that adds the related features to the rows. It has not run yet."""
    tables = Tables(session, related, rows)
    featured = with_features(tables)
    tables.require_unique_lookups()
    return featured


def _has_features(session: Session, rows: Relation, related: Related) -> bool:
    """Return whether the rows have all the related features already, as the output of madlib_features does."""
    return {summary.name for summary in related.summaries} <= {*catalog.column_names(session, rows)}
