"""A database that has the SQL of 0.1.0 works on this Python, and ALTER EXTENSION makes it equal to a new one."""

import os
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from pgkeras import __version__
from pgkeras.cli.scripts import find_library
from tests.support import small_model
from tests.support.database import Database
from tests.support.roles import ordinary_role
from tests.support.server import scratch_database, server_bin

RELEASED_SCRIPT = Path(__file__).parents[1] / "fixtures" / "pgkeras--0.1.0.sql"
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
PUBLIC_SIGNATURES = """
SELECT proname, pg_get_function_arguments(oid), pg_get_function_result(oid), provolatile, proisstrict
FROM pg_proc WHERE pronamespace = (SELECT oid FROM pg_namespace WHERE nspname = 'madlib') AND proname !~ '^_'
"""


@pytest.fixture(scope="module")
def _released():
    shared = Path(subprocess.check_output([server_bin() / "pg_config", "--sharedir"], text=True).strip())
    extensions = shared / "extension"
    if not ((extensions / "pgkeras.library").exists() and os.access(extensions, os.W_OK)):
        pytest.skip("must put the script of 0.1.0 into the server's extension directory")
    library = Path((extensions / "pgkeras.library").read_text().strip())
    script = extensions / RELEASED_SCRIPT.name
    with scratch_database() as dsn, closing(Database(dsn, "public")) as database:
        script.write_text(RELEASED_SCRIPT.read_text().replace("@find_library@", find_library(library)))
        try:
            database.run("CREATE EXTENSION plpython3u; CREATE SCHEMA madlib")
            database.run("CREATE EXTENSION pgkeras SCHEMA madlib VERSION '0.1.0'")
        finally:
            script.unlink()
        small_model.create_model(database)
        yield database


@pytest.fixture
def old(_released):
    """A database at 0.1.0 with the model `m`, in a transaction that is rolled back."""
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


def test_every_released_body_works_on_this_python(old):
    assert small_model.predict(old) in ("left", "right")
    assert old.value("SELECT madlib_predict_table('m', 'points', 'answers', 'id')") == 120
    by_row = old.rows("SELECT id, madlib_predict('m', p) FROM points p ORDER BY id")
    assert old.rows("SELECT id, prediction FROM answers ORDER BY id") == by_row
    assert old.rows("SELECT id, madlib_predict('m', p) FROM (SELECT * FROM points ORDER BY id LIMIT 3) p") == by_row[:3]
    accuracy = old.value("SELECT avg((side = prediction)::int)::float8 FROM answers JOIN points USING (id)")
    assert dict(old.rows("SELECT * FROM madlib_evaluate('m', 'points')"))["accuracy"] == pytest.approx(accuracy)
    assert set(old.column("SELECT pgkeras FROM madlib_version()")) == {__version__}
    assert old.column("SELECT model FROM madlib_models() WHERE problem IS NULL") == ["public.m"]

    old.run("CREATE VIEW arrays AS SELECT ARRAY[x, 1]::float8[] AS pair, side FROM points")
    old.run("SELECT training_preprocessor_dl('arrays', 'packed', 'side', 'pair')")
    assert old.value("SELECT sum(pair_shape[1]) FROM packed") == 120
    assert old.error("SELECT madlib_history('absent')").sqlstate == "42P01"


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
    outputs, path = small_model.outputs(old), old.value("SHOW search_path")
    assert catalogue(old) != catalogue(db)
    old.run(UPDATE)
    assert catalogue(old) == catalogue(db)
    assert (small_model.outputs(old), old.value("SHOW search_path")) == (outputs, path)
    old.run(small_model.FIT)
    assert small_model.outputs(old) == outputs


def test_views_outlast_the_update(old):
    shorten_fit(old)
    old.run("CREATE VIEW answers AS SELECT id, madlib_predict('m', p) FROM points p")
    old.run("CREATE VIEW refit WITH (security_barrier) AS SELECT madlib_fit('points', 'm', 'side')")
    answers = old.rows("SELECT * FROM answers ORDER BY id")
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
