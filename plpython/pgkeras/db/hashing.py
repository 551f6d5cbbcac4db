"""The hash that deals and orders rows."""

from __future__ import annotations

from pgkeras.db.session import Session
from pgkeras.errors import QUERY_CANCELED, PgKerasError

_md5_works: list[bool] = []


def hash_sql(session: Session, bytes_sql: str) -> str:
    """32 hex digits. MD5 is the one hash that PostgreSQL and Greenplum 6 share, but OpenSSL refuses it in FIPS mode."""
    if not _md5_works:
        _md5_works.append(_tries_md5(session))
    return f"md5({bytes_sql})" if _md5_works[0] else f"encode(substr(sha256({bytes_sql}), 1, 16), 'hex')"


def _tries_md5(session: Session) -> bool:
    try:
        session.run("SELECT md5(''::bytea)")
    except PgKerasError as error:
        if error.sqlstate == QUERY_CANCELED:
            raise
        return False
    return True
