"""Models are ordinary tables: they outlast the extension, and travel in a dump."""

import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from tests.support import fits, small_model
from tests.support.command import copy_of_checkout, pgkeras
from tests.support.database import Database
from tests.support.server import scratch_database, server_bin
from tests.support.small_model import contents, outputs
from tests.support.soak import soak_only

FORMATS = ["plain", "custom"]


def dump_and_restore(source, target, form, file, programs):
    subprocess.run([programs / "pg_dump", f"--format={form}", "--file", file, source], check=True)
    if form == "plain":
        command = [programs / "psql", "-Xq", "--set=ON_ERROR_STOP=1", "--file", file, target]
    else:
        command = [programs / "pg_restore", "--exit-on-error", "--dbname", target, file]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def create_contents(db, extension_schema):
    small_model.create_model(db)
    db.run(f"CREATE VIEW answers AS SELECT id, {extension_schema}.madlib_predict('{db.schema}.m', p) FROM points p")


def assert_same(restored, original):
    assert contents(restored) == contents(original)
    assert outputs(restored) == outputs(original)
    assert restored.rows("SELECT * FROM answers ORDER BY id") == original.rows("SELECT * FROM answers ORDER BY id")


@pytest.fixture(scope="module", autouse=True)
def _model(db):
    create_contents(db, "madlib")
    db.run("CREATE TABLE visits AS SELECT id, date '2024-01-01' + id % n AS day FROM points, generate_series(5, 8) n")
    source, related = "SELECT *, date '2024-01-05' AS as_of FROM points", '{"visits": {"on": "id"}}'
    fits.fit(db, source, "visited", "side", related=related, epochs=1, **fits.LINEAR)
    fits.fit(db, "points", "grouped", "side", group_by=["colour"], epochs=1, **fits.LINEAR)


@pytest.mark.parametrize("form", FORMATS)
def test_a_restored_database_predicts_the_same(db, form, tmp_path):
    with scratch_database() as dsn:
        dump_and_restore(db.dsn, dsn, form, tmp_path / "dump", server_bin())
        with closing(Database(dsn, db.schema)) as restored:
            assert_same(restored, db)
            for model in "visited", "grouped":
                scores = f"SELECT * FROM madlib_score('{model}', 'points', 'id') ORDER BY id"
                assert restored.rows(scores) == db.rows(scores)


def test_dropping_the_extension_keeps_the_models(db):
    before, expected = contents(db)[1], outputs(db)
    db.run("BEGIN; DROP VIEW answers; DROP EXTENSION pgkeras")
    assert contents(db)[1] == before
    db.run("CREATE EXTENSION pgkeras SCHEMA madlib")
    assert outputs(db) == expected


@soak_only
def test_a_dump_of_postgresql_15_restores_into_18(tmp_path):
    source = copy_of_checkout(tmp_path)
    try:
        old, new = (pgkeras("start", "--pg-version", each, source=source).stdout.split()[-1] for each in (15, 18))
        with closing(Database(old, "public")) as original, closing(Database(new)) as server:
            create_contents(original, "public")
            programs = Path(server.value("SELECT setting FROM pg_config WHERE name = 'BINDIR'"))
            for form in FORMATS:
                server.run(f"CREATE DATABASE {form}")
                target = f"{new}&dbname={form}"
                dump_and_restore(old, target, form, tmp_path / "dump", programs)
                with closing(Database(target, "public")) as restored:
                    assert (original.version_number // 10000, restored.version_number // 10000) == (15, 18)
                    assert_same(restored, original)
    finally:
        pgkeras("stop", "--delete", source=source)
