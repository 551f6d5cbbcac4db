"""Which library a database's functions import. pg_upgrade copies their bodies, which name the old server's."""

from __future__ import annotations

import re
from pathlib import Path

from psycopg2.extensions import connection as Connection

from pgkeras.cli.installation import LIBRARY_RECORD
from pgkeras.cli.scripts import find_library

_FINDING_LINE = re.compile(r"^import sys; .*$", re.MULTILINE)
_DEFINITIONS = """
SELECT pg_catalog.pg_get_functiondef(p.oid) FROM pg_catalog.pg_proc p
JOIN pg_catalog.pg_language l ON l.oid = prolang AND lanname = 'plpython3u'
JOIN pg_catalog.pg_depend ON classid = p.tableoid AND objid = p.oid AND deptype = 'e'
JOIN pg_catalog.pg_extension e ON e.oid = refobjid AND extname = 'pgkeras'
"""
_RECORD = """
SELECT pg_catalog.pg_read_file(pg_catalog.concat(setting, '/extension/', %s), 0, 10000, true)
FROM pg_catalog.pg_config WHERE name = 'SHAREDIR'
"""


def installed_library(connection: Connection) -> Path | None:
    """Return the library's path, or None unless the role is a PostgreSQL superuser and pgkeras is installed there."""
    if connection.info.parameter_status("is_superuser") != "on" or connection.server_version < 110000:
        return None
    with connection.cursor() as cursor:
        cursor.execute(_RECORD, [LIBRARY_RECORD])
        ((record,),) = cursor.fetchall()
    return Path(record.rstrip("\n")) if record else None


def relinked_definitions(connection: Connection, library: Path) -> list[str]:
    """Return a CREATE OR REPLACE for each function that imports another library."""
    line = find_library(library)
    with connection.cursor() as cursor:
        cursor.execute(_DEFINITIONS)
        return [_FINDING_LINE.sub(lambda _: line, text, count=1) for (text,) in cursor if line not in text]
