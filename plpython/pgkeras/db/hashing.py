"""The hash that deals, orders and compares rows, and the integers that are taken from it."""

from __future__ import annotations

from pgkeras.db.session import Session
from pgkeras.errors import QUERY_CANCELED, PgKerasError

_md5_works: list[bool] = []


def hash_sql(session: Session, bytes_sql: str) -> str:
    """Return SQL for 32 hex digits. MD5 is the one hash that both servers have, but OpenSSL refuses it in FIPS mode."""
    return f"md5({bytes_sql})" if _has_md5(session) else f"encode(substr(sha256({bytes_sql}), 1, 16), 'hex')"


def hash_bytes_sql(session: Session, bytes_sql: str) -> str:
    """Return SQL for the hash as 16 bytes, which sort as the digits do, and faster."""
    return f"decode({hash_sql(session, bytes_sql)}, 'hex')"


def occurrence_sql(session: Session, digest_sql: str) -> str:
    """Hash a row's digest with its number among the rows of that digest, so that equal rows get unrelated hashes."""
    among_equals = f'row_number() OVER (PARTITION BY {digest_sql} COLLATE "C")'  # Other collations sort far slower.
    numbered = f"decode({digest_sql}, 'hex') || int8send({among_equals})"
    return f'{hash_sql(session, numbered)} COLLATE "C"'


def slice_sql(digest_sql: str, number: int = 0) -> str:
    """Return SQL for 28 bits of a digest, as an integer. Slices count from its end, since its start orders the rows."""
    return f"('x' || substr({digest_sql}, {26 - 7 * number}, 7))::bit(28)::int"


def number_sql(session: Session, bytes_sql: str, digits: int = 15) -> str:
    """Return SQL for the first hex digits of the hash, as a bigint that is never negative."""
    return f"('x' || left({hash_sql(session, bytes_sql)}, {digits}))::bit({4 * digits})::bigint"


def hash_bytes(session: Session, data: bytes) -> bytes:
    """Compute the hash of `hash_sql` in Python, without a query."""
    import hashlib

    return hashlib.new("md5" if _has_md5(session) else "sha256", data, usedforsecurity=False).digest()[:16]


def _has_md5(session: Session) -> bool:
    if not _md5_works:
        _md5_works.append(_tries_md5(session))
    return _md5_works[0]


def _tries_md5(session: Session) -> bool:
    try:
        session.run("SELECT md5(''::bytea)")
    except PgKerasError as error:
        if error.sqlstate == QUERY_CANCELED:
            raise
        return False
    return True
