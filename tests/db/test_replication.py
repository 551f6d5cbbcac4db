"""Models can be replaced in a database that publishes every table, and predict on its subscriber."""

import subprocess
from contextlib import closing

import pytest
from psycopg2.extensions import make_dsn

from tests.support import fits, small_model
from tests.support.database import Database
from tests.support.roles import ordinary_role
from tests.support.server import server_bin
from tests.support.soak import soak_only
from tests.support.throwaway import throwaway_server
from tests.support.watching import require_local, wait_until

pytestmark = pytest.mark.postgres_only("Greenplum 6 has no publications")

SUFFIXES = ("", "_summary", "_state")


def copy_without_keys(db, name):
    """The tables as 0.1.0 made them."""
    for suffix in SUFFIXES:
        db.run(f"CREATE TABLE {name}{suffix} AS TABLE m{suffix}")


def rows_of(db, model):
    return [db.column(f"SELECT md5(t::text) FROM {model}{suffix} t ORDER BY 1") for suffix in SUFFIXES]


@soak_only
def test_a_subscriber_follows_new_and_keyless_models(db):
    require_local(db)
    with throwaway_server() as server:
        server.connect().run("ALTER SYSTEM SET wal_level = logical")
        server.stop()
        server.start()
        publisher = server.connect()
        small_model.create_model(publisher)
        copy_without_keys(publisher, "keyless")
        publisher.run("CREATE DATABASE replica")
        replica_dsn = make_dsn(server.dsn, dbname="replica")
        schema = subprocess.check_output([server_bin() / "pg_dump", "--schema-only", server.dsn])
        subprocess.run([server_bin() / "psql", "-Xq", "-vON_ERROR_STOP=1", replica_dsn], input=schema, check=True)
        publisher.run("CREATE PUBLICATION everything FOR ALL TABLES")
        # Within one server, CREATE SUBSCRIPTION would wait for itself if it made the slot.
        publisher.run("SELECT pg_create_logical_replication_slot('follower', 'pgoutput')")
        with closing(Database(replica_dsn, "public")) as replica:
            for table in publisher.column("SELECT tablename FROM pg_tables WHERE schemaname = 'public'"):
                rows = publisher.value(f"SELECT array_agg(t)::text FROM {table} t")
                replica.run(f"INSERT INTO {table} SELECT * FROM unnest(%s::{table}[])", [rows])
            replica.run(
                """CREATE SUBSCRIPTION follower CONNECTION %s PUBLICATION everything
                   WITH (create_slot = false, copy_data = false)""",
                [server.dsn],
            )
            for model in "m", "keyless":
                earlier = small_model.outputs(replica, model)
                for _ in range(2):
                    fits.fit(publisher, "points", model, "side", epochs=1, warm_start=True)
                wait_until(lambda model=model: rows_of(replica, model) == rows_of(publisher, model))
                assert small_model.outputs(replica, model) == small_model.outputs(publisher, model) != earlier
        assert len(fits.notices(publisher, "is published without a key")) == 2 * len(SUFFIXES)


def test_every_table_that_is_made_has_an_identity_that_a_subscriber_can_use(db):
    network = '{"class_name": "Sequential", "config": {"layers": [{"class_name": "Dense", "config": {"units": 2}}]}}'
    db.run("BEGIN")
    small_model.create_model(db)
    db.run(
        """CREATE VIEW arrays AS SELECT id, ARRAY[x] AS xs, side FROM points;
           SELECT madlib_predict_table('m', 'points', 'answers', 'id');
           SELECT training_preprocessor_dl('arrays', 'packed', 'side', 'xs');
           SELECT load_keras_model('networks', %s::json);
           SELECT load_top_k_accuracy_function(current_schema() || '.functions', 2);
           SELECT load_model_selection_table('networks', 'choices', ARRAY[1], ARRAY[%s], ARRAY['batch_size=32']);
           SELECT madlib_keras_fit_multiple_model('packed', 'search', 'choices', 1)""",
        [network, "loss='mse', optimizer='sgd'"],
    )
    tables = db.rows(
        """SELECT relname, EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary), relreplident = 'f',
                  EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND atttypid = 'json'::regtype)
           FROM pg_class c WHERE relnamespace = current_schema()::regnamespace AND relkind = 'r'"""
    )
    assert len(tables) == 14
    assert [name for name, has_key, whole_row, has_json in tables if not (has_key or (whole_row and not has_json))] == [
        "answers"
    ]  # It is truncated, which takes a subscriber no comparison of rows.


@pytest.mark.parametrize("identity", ["DEFAULT", "FULL"])
def test_a_published_output_table_is_truncated_unless_it_has_a_key(db, identity):
    refresh = "SELECT madlib_predict_table('m', 'documents', 'answers', 'id', keep := '{doc}', replace := true)"
    db.run("BEGIN")
    small_model.create_model(db)
    db.run(f"CREATE VIEW documents AS SELECT *, '[]'::json AS doc FROM points; {refresh}")
    db.run(f"ALTER TABLE answers REPLICA IDENTITY {identity}; CREATE PUBLICATION p FOR TABLE answers; {refresh}")
    db.run(f"ALTER TABLE answers ADD PRIMARY KEY (id), REPLICA IDENTITY DEFAULT; {refresh}")
    assert len(fits.notices(db, "is published without a key")) == 1
    assert db.value("SELECT count(*) FROM answers") == 120


def test_a_keyless_model_that_cannot_be_truncated_is_refused_before_training(db):
    replace = "SELECT madlib_fit('points', 'keyless', 'side', epochs := 1000000, replace := true)"
    with ordinary_role(db) as role:
        db.run("BEGIN; SET LOCAL client_min_messages = error")
        small_model.create_model(db)
        copy_without_keys(db, "keyless")
        db.run(f"GRANT SELECT, INSERT, DELETE ON ALL TABLES IN SCHEMA {db.schema} TO {role}")
        for setup, obstacle in (
            ("CREATE PUBLICATION p FOR TABLE keyless WITH (publish = 'insert, delete')", "does not publish TRUNCATE"),
            (f"CREATE PUBLICATION p FOR TABLE keyless_state; SET ROLE {role}", "TRUNCATE privilege"),
        ):
            db.run(f"SAVEPOINT before; {setup}")
            error = db.error(replace)
            assert (error.sqlstate, obstacle in error.message_detail) == ("55000", True)
            assert "add a primary key" in error.message_hint
            db.run("ROLLBACK TO before")
