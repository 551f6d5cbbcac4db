"""All that differs between PostgreSQL and Greenplum 6. A site is where data lies: a segment, or the backend."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from pgkeras import errors
from pgkeras.db.coordinator import LOOP_HINT
from pgkeras.db.names import Relation, Table, identifier, split_name
from pgkeras.db.session import SEARCH_PATH_HINT, Row, Session
from pgkeras.errors import PgKerasError

_SORT_MEMORY = "16MB"


class Product(NamedTuple):
    name: str
    major: int

    def __str__(self) -> str:
        return f"{self.name} {self.major}"


def product_of(version: str) -> Product:
    """Parse the text of version()."""
    match = re.search(r"\((?:Apache )?(Greenplum|Cloudberry)(?: Database)? (\d+)\.", version)
    match = match or re.match(r"(\S+) \D*(\d+)", version)
    assert match is not None
    return Product(match[1], int(match[2]))


def is_greenplum_6(version: str) -> bool:
    return product_of(version) == ("Greenplum", 6)


class Dialect:
    """The dialect of PostgreSQL, from which the others derive."""

    needs_warm_up = False
    local_sites = True
    """This says whether the sites are this very process."""
    sites = "(SELECT 0 AS site) sites"
    """This is a FROM item with one row on each site."""
    row_version = "concat(xmin, ctid, cmin)"
    """This is an expression that changes when a model's row does."""
    rows_have_versions = True
    """If this is false, `row_version` changes with every statement."""
    has_publications = True
    has_generated_columns = True
    is_generated = "attgenerated <> ''"
    """This says whether a row of pg_attribute is a generated column."""
    is_outside = "relkind = 'f'"
    """This says whether a row of pg_class is a table whose rows no snapshot holds still."""
    is_output_of_0_2 = "relreplident = 'f'"
    """This says whether the row `c` of pg_class has the replica identity that 0.2.0 gave its output tables."""
    hides_rows = "row_security_active($1::oid)"
    """This says whether policies apply to the caller on the table $1."""
    enforces_foreign_keys = True

    def is_partitioned(self, session: Session, table: Relation) -> bool:
        return table.relkind == "p"

    def touching_rows(self, rows: str) -> str:
        """Return a statement that fails if a later transaction has changed a row of the table to be dropped."""
        return f"SELECT 1 FROM {rows} FOR UPDATE"

    @contextmanager
    def callers_search_path(self, session: Session) -> Iterator[None]:
        """Wrap the statements that fire a user's triggers. They must qualify every name of their own."""
        set_path = "SELECT pg_catalog.set_config('search_path', $1, true)"
        engine_path = session.value("SELECT current_setting('search_path')")
        session.rows(set_path, ", ".join(identifier(each) for each in session.schemas if each), keep_plan=True)
        try:
            yield
        except PgKerasError as error:
            if error.hint == SEARCH_PATH_HINT:  # A trigger raised this error, and the search path is not its cause.
                error.detail = error.hint = None
            raise
        session.rows(set_path, engine_path, keep_plan=True)

    def distribution(self, column: str | None = None) -> str:
        """Return the clause of CREATE TABLE that spreads rows by a column, or else evenly."""
        return ""

    def replication(self) -> str:
        """Return the clause of CREATE TABLE that lets every site read the table."""
        return ""

    def site_count(self, session: Session) -> int:
        return 1

    def segments(self, session: Session) -> list[Row]:
        """Return a row for each `site`, in order, with its `dbid` and its `host`."""
        return [{"site": 0, "dbid": 1, "host": "localhost"}]

    def site_keys(self, session: Session) -> list[int]:
        """Return an integer for each site, in order, that `distribution` sends to that site."""
        return [0]

    def sites_can_read(self, session: Session, table: Relation) -> bool:
        return True

    def reads_outside(self, session: Session, table: Relation) -> bool:
        """Return whether the table is foreign or external, or has such a table among its partitions."""
        return bool(
            session.value(
                f"""WITH RECURSIVE family(member) AS (
                        SELECT $1::oid UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = member
                    ) SELECT bool_or({self.is_outside}) FROM family JOIN pg_class ON oid = member""",
                table.oid,
            )
        )

    def may_stream(self, session: Session, table: Relation) -> bool:
        """Return whether the table's rows may come only once, as those of an external table do from a pipe."""
        return table.comes_once or (self.is_coordinator(session) and self.reads_outside(session, table))

    def may_create_temporary(self, session: Session) -> bool:
        may_write = "NOT current_setting('transaction_read_only')::boolean"
        return bool(session.value(f"SELECT {may_write} AND has_database_privilege(current_database(), 'TEMP')"))

    def planner_settings(self, session: Session) -> dict[str, str]:
        return {"jit": "off"}

    def sort_settings(self, session: Session) -> dict[str, str]:
        """Return settings under which a sort merges about a gigabyte in one pass. By default that takes several."""
        is_small = session.value("SELECT pg_size_bytes(current_setting('work_mem')) < pg_size_bytes($1)", _SORT_MEMORY)
        return {"work_mem": _SORT_MEMORY} if is_small else {}

    def current_site(self, session: Session) -> int:
        return 0

    def is_coordinator(self, session: Session) -> bool:
        """Return whether this process hands queries to sites that are other processes."""
        return False

    def require_whole_view(self, session: Session, function: str) -> None:
        """Refuse to run in a process that cannot reach every site."""

    def explained(self, session: Session, error: PgKerasError) -> PgKerasError:
        """Return a public function's error, with a hint if its cause is where the planner put the call."""
        return error

    @contextmanager
    def reading_on_site(self, table: Table) -> Iterator[None]:
        yield


class Greenplum(Dialect):
    needs_warm_up = True
    local_sites = False
    sites = "(SELECT gp_segment_id AS site FROM gp_dist_random('gp_id')) sites"
    row_version = "statement_timestamp()::text"  # Replicated tables hide their system columns.
    rows_have_versions = False
    has_publications = False
    has_generated_columns = False
    is_generated = "false"
    is_outside = "relkind = 'f' OR relstorage = 'x'"
    is_output_of_0_2 = """EXISTS (
        SELECT 1 FROM gp_distribution_policy WHERE localoid = c.oid AND policytype = 'p' AND distkey::text = ''
    )"""
    hides_rows = "false"
    enforces_foreign_keys = False

    def is_partitioned(self, session: Session, table: Relation) -> bool:
        return bool(session.rows("SELECT 1 FROM pg_partition WHERE parrelid = $1::oid", table.oid))

    def touching_rows(self, rows: str) -> str:
        return f"DELETE FROM {rows}"  # FOR UPDATE only locks the table.

    @contextmanager
    def callers_search_path(self, session: Session) -> Iterator[None]:
        """Change nothing, since row triggers fire on the segments, which keep the connection's path."""
        yield

    def distribution(self, column: str | None = None) -> str:
        return f"DISTRIBUTED BY ({column})" if column else "DISTRIBUTED RANDOMLY"

    def replication(self) -> str:
        return "DISTRIBUTED REPLICATED"

    def site_count(self, session: Session) -> int:
        return int(session.value("SELECT count(*) FROM gp_segment_configuration WHERE role = 'p' AND content >= 0"))

    def segments(self, session: Session) -> list[Row]:
        return session.rows(
            """SELECT content AS site, dbid, hostname AS host FROM gp_segment_configuration
               WHERE role = 'p' AND content >= 0 ORDER BY content"""
        )

    def site_keys(self, session: Session) -> list[int]:
        # Consecutive integers hash unevenly, and settings change the hash, so see where candidates land.
        session.run(
            f"""CREATE TEMP TABLE pgkeras_candidates AS
                SELECT generate_series(0, {100 * self.site_count(session)}) AS key DISTRIBUTED BY (key)"""
        )
        rows = session.rows(
            "SELECT min(key) AS key FROM pg_temp.pgkeras_candidates GROUP BY gp_segment_id ORDER BY gp_segment_id"
        )
        session.run("DROP TABLE pg_temp.pgkeras_candidates")
        return [row["key"] for row in rows]

    def sites_can_read(self, session: Session, table: Relation) -> bool:
        return bool(session.value("SELECT policytype = 'r' FROM gp_distribution_policy WHERE localoid = $1", table.oid))

    def planner_settings(self, session: Session) -> dict[str, str]:
        """Return the settings that turn ORCA off.

        An administrator can forbid any SET of `optimizer`, and then ORCA may plan.
        """
        may_choose = session.value("SELECT current_setting('optimizer_control')::boolean")
        return {"gp_autostats_mode_in_functions": "none", **({"optimizer": "off"} if may_choose else {})}

    def sort_settings(self, session: Session) -> dict[str, str]:
        return {}  # A sort's memory comes from statement_mem, which is ample.

    def current_site(self, session: Session) -> int:
        return max(0, int(session.value("SELECT current_setting('gp_contentid')")))

    def is_coordinator(self, session: Session) -> bool:
        return bool(session.value("SELECT current_setting('gp_role') = 'dispatch'"))

    def require_whole_view(self, session: Session, function: str) -> None:
        if not self.is_coordinator(session):
            raise _distributed(function)

    def explained(self, session: Session, error: PgKerasError) -> PgKerasError:
        if "cannot execute on a QE slice" in error.message and not self.is_coordinator(session):
            return _distributed("this function", f"Greenplum says: {error.message}.")
        if "no pre-assigned OID for pg_namespace" in error.message:
            message = "this connection can no longer create temporary tables"
            detail = "Greenplum replaced its segment processes after a cancel or a very short statement_timeout."
            return PgKerasError(errors.PREREQUISITE_STATE, message, detail, "Reconnect.")
        return error

    @contextmanager
    def reading_on_site(self, table: Table) -> Iterator[None]:
        try:
            yield
        except PgKerasError as error:
            relation = re.search(r'cannot execute on a QE slice because it accesses relation "(.*)"', error.message)
            if relation is None:
                raise
            unreadable = Table(table.schema, (split_name(relation.group(1)) or (None, table.name))[1])
            raise PgKerasError(
                errors.PREREQUISITE_STATE,
                f"table {unreadable} is not replicated, so the segments cannot read it",
                "If it is replicated, the query's rows arise on the coordinator, as those of the catalogue or of an "
                "external table ON MASTER do. Copy them to a table first.",
                hint=f"ALTER TABLE {unreadable} SET DISTRIBUTED REPLICATED;",
            ) from None


def _distributed(function: str, detail: str | None = None) -> PgKerasError:
    message = f"{function} cannot be part of a distributed statement"
    return PgKerasError(errors.FEATURE_NOT_SUPPORTED, message, detail, LOOP_HINT)


def dialect_for(version: str, has_segments: bool = False) -> Dialect:
    """Return the server's dialect. An unknown cluster is refused, since it would pull every row to its coordinator."""
    if is_greenplum_6(version):
        return Greenplum()
    product = product_of(version)
    is_known_cluster = product.name in ("Greenplum", "Cloudberry")
    if is_known_cluster or has_segments:
        raise PgKerasError(
            errors.FEATURE_NOT_SUPPORTED,
            f"{product if is_known_cluster else 'this fork of Greenplum'} is not supported",
            "pgkeras runs on PostgreSQL and on Greenplum 6.",
        )
    return Dialect()


_known: list[Dialect] = []


def dialect(session: Session) -> Dialect:
    if not _known:
        catalogue = "SELECT 1 FROM pg_class WHERE relname = 'gp_segment_configuration' AND relisshared"
        (server,) = session.rows(f"SELECT version(), EXISTS ({catalogue}) AS has_segments")
        _known.append(dialect_for(**server))
    return _known[0]


def write(session: Session, *statements: str) -> int:
    """Run statements that define a table or change a lasting one's rows. Return the number of rows of the last."""
    with dialect(session).callers_search_path(session):
        return [session.run(statement) for statement in statements][-1]


@contextmanager
def engine_settings(session: Session) -> Iterator[None]:
    """Use the Postgres planner, whose plans the engine relies on to deliver groups whole and in turn."""
    with session.settings(**dialect(session).planner_settings(session)):
        yield


@contextmanager
def plain_storage(session: Session) -> Iterator[None]:
    """Wrap a CREATE TABLE, since Greenplum can be set to make every table append-only or column-oriented."""
    with session.settings(gp_default_storage_options="appendonly=false"):
        yield
