"""A database with the SQL of an earlier release is told to update, which makes it equal to a new one."""

from contextlib import closing
from pathlib import Path

import psycopg2
import pytest
from psycopg2.extensions import make_dsn

from pgkeras.cli.scripts import EARLIER_RELEASES
from tests.support import small_model
from tests.support.database import Database
from tests.support.roles import ordinary_role
from tests.support.server import create_extension, scratch_database

FIXTURES = Path(__file__).parents[1] / "fixtures"
UPDATE = "ALTER EXTENSION pgkeras UPDATE"

FUNCTIONS = """
SELECT proname, pg_get_function_arguments(p.oid), pg_get_function_result(p.oid), lanname, prosrc, provolatile,
       proisstrict, proconfig, proacl::text, obj_description(p.oid, 'pg_proc'), aggtransfn::text, aggfinalfn::text
FROM pg_proc p JOIN pg_language l ON l.oid = prolang LEFT JOIN pg_aggregate ON aggfnoid = p.oid
WHERE pronamespace = (SELECT oid FROM pg_namespace WHERE nspname = 'madlib')
"""
TYPES = """
SELECT typname, typbasetype::regtype::text,
       ARRAY(SELECT attname || ' ' || atttypid::regtype FROM pg_attribute WHERE attrelid = typrelid ORDER BY attnum),
       ARRAY(SELECT conname || ' ' || pg_get_constraintdef(oid) FROM pg_constraint WHERE contypid = t.oid)
FROM pg_type t WHERE typnamespace = (SELECT oid FROM pg_namespace WHERE nspname = 'madlib')
"""
MEMBERS = """
SELECT pg_describe_object(classid, objid, 0) FROM pg_depend JOIN pg_extension e ON e.oid = refobjid
WHERE extname = 'pgkeras' AND deptype = 'e'
"""
OBJECTS = """
SELECT CASE WHEN oid IN (SELECT aggfnoid FROM pg_aggregate) THEN 'AGGREGATE'
            WHEN pg_get_function_result(oid) IS NULL THEN 'PROCEDURE' ELSE 'FUNCTION' END,
       oid::regprocedure::text
FROM pg_proc WHERE pronamespace = (SELECT oid FROM pg_namespace WHERE nspname = 'madlib')
UNION ALL
SELECT 'TYPE', oid::regtype::text
FROM pg_type WHERE typnamespace = (SELECT oid FROM pg_namespace WHERE nspname = 'madlib') AND typcategory <> 'A'
"""
PUBLIC_SIGNATURES = """
SELECT proname, pg_get_function_arguments(oid), pg_get_function_result(oid), provolatile, proisstrict
FROM pg_proc WHERE pronamespace = (SELECT oid FROM pg_namespace WHERE nspname = 'madlib') AND proname !~ '^_'
"""


@pytest.fixture(scope="module")
def _model(db):
    small_model.create_model(db)


@pytest.fixture(scope="module", params=EARLIER_RELEASES)
def _released(request, db, _model):
    """The extension is put together in SQL, since the server's extension directory may be on another host."""
    finding = db.value("SELECT prosrc FROM pg_proc WHERE proname = '_pgkeras_call'").split("\n")[1]
    script = (FIXTURES / f"pgkeras--{request.param}.sql").read_text()
    with scratch_database() as dsn, closing(Database(dsn, "public")) as database:
        create_extension(database)
        change_members(database, "DROP")
        for kind, name in database.rows(OBJECTS):
            database.run(f"DROP {kind} IF EXISTS {name} CASCADE")
        database.run(script.replace("@find_library@", finding).replace("@extschema@", "madlib"))
        change_members(database, "ADD")
        set_version(database, request.param)
        small_model.create_points(database)
        small_model.send_model(db, database, "m")
        yield database


def set_version(database, version):
    update = f"UPDATE pg_extension SET extversion = '{version}' WHERE extname = 'pgkeras'"
    if database.is_greenplum:  # Each segment has a catalogue of its own.
        update = f"SET allow_system_table_mods = on; {update}"
        for host, port in database.rows("SELECT address, port FROM gp_segment_configuration WHERE content >= 0"):
            dsn = make_dsn(database.dsn, host=host, port=port, options="-c gp_session_role=utility")
            with closing(Database(dsn)) as segment:
                segment.run(update)
    database.run(update)


def change_members(database, action):
    for kind, name in database.rows(OBJECTS):
        database.run(f"ALTER EXTENSION pgkeras {action} {kind} {name}")


@pytest.fixture
def old(_released):
    """A database at an earlier release with the model `m`, in a transaction that is rolled back."""
    _released.run("BEGIN")
    yield _released
    _released.run("ROLLBACK")


def catalogue(database):
    return [sorted(database.rows(query), key=str) for query in (FUNCTIONS, TYPES, MEMBERS)]


def shorten_fit(database):
    """Takes madlib_fit back to its first arguments, so that the upgrade must add some whatever this release does."""
    database.run(
        """ALTER EXTENSION pgkeras DROP FUNCTION {0}; DROP FUNCTION {0};
           CREATE FUNCTION madlib.madlib_fit(
               source text, model text, target text, features text[] DEFAULT NULL
           ) RETURNS jsonb LANGUAGE sql AS 'SELECT NULL::jsonb';
           ALTER EXTENSION pgkeras ADD FUNCTION madlib.madlib_fit(text, text, text, text[])""".format(
            database.value("SELECT 'madlib_fit'::regproc::regprocedure")
        )
    )


@pytest.mark.parametrize("call", ["madlib_evaluate('m', 'points')", "madlib_fit('points', 'new', 'side')"])
def test_the_sql_of_an_earlier_release_is_told_to_update(old, call):
    with pytest.raises(psycopg2.Error, match=UPDATE):
        old.run(f"SELECT {call}")


def test_every_released_signature_and_result_still_stands(old, db):
    def extends(arguments, released):
        added = arguments.removeprefix(released).removeprefix(", ")
        return arguments == released or (
            arguments.startswith(f"{released}, " if released else "")
            and all(" DEFAULT " in argument for argument in added.split(", "))
        )

    current = db.rows(PUBLIC_SIGNATURES)
    released = old.rows(PUBLIC_SIGNATURES)
    assert len(released) > 50
    for name, arguments, *traits in released:
        forms = [form for other, form, *others in current if (other, others) == (name, traits)]
        assert sum(extends(form, arguments) for form in forms) == 1, f"{name}({arguments})"


def test_an_updated_extension_has_exactly_the_objects_of_a_new_one(old, db):
    outputs, path = small_model.outputs(db), old.value("SHOW search_path")
    assert catalogue(old) != catalogue(db)
    old.run(UPDATE)
    assert catalogue(old) == catalogue(db)
    assert (small_model.outputs(old), old.value("SHOW search_path")) == (outputs, path)
    old.run(small_model.FIT)
    assert small_model.outputs(old) == outputs


def test_views_outlast_the_update(old, db):
    shorten_fit(old)
    old.run("CREATE VIEW answers AS SELECT id, madlib_predict('m', p) FROM points p")
    old.run("CREATE VIEW refit WITH (security_barrier) AS SELECT madlib_fit('points', 'm', 'side')")
    answers = db.rows("SELECT id, madlib_predict('m', p) FROM points p ORDER BY id")
    old.run(UPDATE)
    assert old.rows("SELECT * FROM answers ORDER BY id") == answers
    assert old.value("SELECT reloptions FROM pg_class WHERE relname = 'refit'") == ["security_barrier=true"]
    assert old.error("SELECT * FROM refit").message_primary == "table public.m already exists"  # Says the new function.


def test_owners_and_grants_outlast_the_update(old, db):
    functions = "SELECT {} FROM pg_proc WHERE proname IN ('madlib_fit', 'madlib_evaluate', '_pgkeras_call') ORDER BY 1"
    rights = functions.format("proname, proowner, ARRAY(SELECT unnest(proacl)::text ORDER BY 1)")
    with ordinary_role(db) as owner, ordinary_role(db) as analyst:
        try:
            shorten_fit(old)
            for function in old.column(functions.format("oid::regprocedure")):
                old.run(f"ALTER FUNCTION {function} OWNER TO {owner}; REVOKE ALL ON FUNCTION {function} FROM PUBLIC")
                old.run(f"GRANT EXECUTE ON FUNCTION {function} TO {analyst} WITH GRANT OPTION")
            before = old.rows(rights)
            old.run(UPDATE)
            assert old.rows(rights) == before
            if not old.is_greenplum:  # pg_dump writes only the grants that are not listed here.
                assert old.rows("SELECT * FROM pg_init_privs WHERE objoid = 'madlib_fit'::regproc") == []
        finally:
            old.run("ROLLBACK")


def test_what_cannot_follow_a_changed_function_is_named(old):
    shorten_fit(old)
    old.run("CREATE TABLE jobs (result jsonb DEFAULT madlib_fit('points', 'refitted', 'side'))")
    error = old.error(UPDATE)
    assert (error.sqlstate, "jobs" in error.message_detail) == ("2BP01", True)
    assert "update the extension, and create them again" in error.message_hint
