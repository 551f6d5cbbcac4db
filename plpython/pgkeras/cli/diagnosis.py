"""Finding what is wrong with an installation, through a connection to its server."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import NamedTuple

import psycopg2
from psycopg2.errors import InsufficientPrivilege
from psycopg2.extensions import connection as Connection
from psycopg2.extras import RealDictCursor

from pgkeras.cli import linking
from pgkeras.cli.extension import Row
from pgkeras.cli.target import SUPPORTED, how_to_get_plpython, is_supported
from pgkeras.db.dialect import product_of

MUST_AGREE = ("pgkeras", "server", "python", "worker_python", "keras", "tensorflow")
REINSTALL = "Run pgkeras install on the server's host, with that server's --pg-config."


class Problem(NamedTuple):
    what: str
    fix: str


def diagnose(connection: Connection) -> tuple[list[Row], list[Problem]]:
    """Return the rows of madlib_version(), if it can be called, and every problem found."""
    cursor = connection.cursor(cursor_factory=RealDictCursor)
    cursor.execute("""
        SELECT pg_catalog.version(), pg_catalog.current_database() AS database,
               pg_catalog.quote_ident(current_user) AS role,
               EXISTS (SELECT FROM pg_catalog.pg_available_extensions WHERE name = 'plpython3u') AS has_plpython,
               (SELECT default_version FROM pg_catalog.pg_available_extensions WHERE name = 'pgkeras') AS installed,
               e.extversion AS created, pg_catalog.quote_ident(n.nspname) AS schema,
               (SELECT prosrc FROM pg_catalog.pg_proc
                WHERE pronamespace = n.oid AND prosrc LIKE '%sys.path.insert%' LIMIT 1) AS any_body
        FROM (VALUES (1)) one
        LEFT JOIN pg_catalog.pg_extension e ON e.extname = 'pgkeras'
        LEFT JOIN pg_catalog.pg_namespace n ON n.oid = e.extnamespace
    """)
    (facts,) = cursor.fetchall()
    if problems := _missing_parts(facts):
        return [], problems
    if facts["created"] != facts["installed"]:
        what = f"the database has pgkeras {facts['created']}, but {facts['installed']} is installed"
        problems.append(Problem(what, "ALTER EXTENSION pgkeras UPDATE;"))
    elif (library := linking.installed_library(connection)) and linking.relinked_definitions(connection, library):
        what = f"the database's functions import another library than this server's, {library}, as after pg_upgrade"
        problems.append(Problem(what, "Run pgkeras relink on this database."))
    try:
        cursor.execute(f"SELECT * FROM {facts['schema']}.madlib_version() ORDER BY segment")
    except psycopg2.Error as error:
        return [], [*problems, _explain(error, facts)]
    hosts: list[Row] = list(cursor)
    return hosts, problems + host_problems(hosts)


def cautions(connection: Connection) -> list[str]:
    """Return the conditions that do not stop pgkeras, but will surprise its users."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT lanname FROM pg_catalog.pg_language WHERE lanname IN ('plpythonu', 'plpython2u')")
        return [
            f"the database has {language}, which MADlib 1.x uses. The server ends a connection that calls both a "
            "function in that language and pgkeras, so give each its own connections"
            for (language,) in cursor.fetchmany(1)
        ]


def host_problems(hosts: list[Row]) -> list[Problem]:
    """Return the problems that the hosts report, and the differences between the hosts."""
    problems = [
        Problem(f"{places}: {what}", fix)
        for (what, fix), places in _places_by(hosts, "problem", "fix").items()
        if what is not None
    ]
    for column in MUST_AGREE:
        # A host that does not know a version has already said why.
        versions = _places_by([host for host in hosts if host[column] is not None], column)
        if len(versions) > 1:
            listed = "; ".join(f"{version} on {places}" for (version,), places in versions.items())
            problems.append(Problem(f"hosts differ in {column}: {listed}", "Install the same files on every host."))
    return problems


def place(host: Row) -> str:
    return host["host"] if host["segment"] < 0 else f"{host['host']} (segment {host['segment']})"


def _places_by(hosts: list[Row], *columns: str) -> dict[tuple, str]:
    groups = defaultdict(list)
    for host in hosts:
        groups[tuple(host[column] for column in columns)].append(place(host))
    return {values: ", ".join(places) for values, places in groups.items()}


def _missing_parts(facts: Row) -> list[Problem]:
    product, major = product_of(facts["version"])
    if not is_supported(product, major):
        return [Problem(f"{product} {major} is not supported", SUPPORTED)]
    problems = []
    if not facts["has_plpython"]:
        problems.append(Problem("the server lacks PL/Python 3 (plpython3u)", how_to_get_plpython(product, major)))
    if not facts["installed"]:
        problems.append(Problem("pgkeras is not installed on the server", REINSTALL))
    if not facts["created"]:
        fix = "As a superuser: CREATE EXTENSION IF NOT EXISTS plpython3u; CREATE EXTENSION pgkeras;"
        problems.append(Problem(f'the extension has not been created in the database "{facts["database"]}"', fix))
    return problems


def _explain(error: psycopg2.Error, facts: Row) -> Problem:
    message = error.diag.message_primary or str(error).strip()
    if isinstance(error, InsufficientPrivilege):
        fix = f"As a superuser: GRANT USAGE ON SCHEMA {facts['schema']} TO {facts['role']};"
        return Problem(f"{facts['role']} may not call madlib_version(): {message}", fix)
    if re.match("ModuleNotFoundError|ImportError|PermissionError", message):
        library = re.search(r'sys\.path\.insert\(0, ("[^"]*")', facts["any_body"])
        return Problem(
            f"the server cannot read the library {library[1] if library else ''}: {message}",
            "Let the server's user read it and enter every directory above it. If it is gone: " + REINSTALL,
        )
    return Problem(f"madlib_version() failed: {message}", error.diag.message_hint or REINSTALL)
