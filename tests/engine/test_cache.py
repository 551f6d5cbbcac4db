"""A connection keeps models loaded, and must never answer from one that its caller could not read right now."""

import pytest

from tests.support import small_model
from tests.support.roles import acting_as, ordinary_role
from tests.support.small_model import PREDICT, copy_model, outputs, predict, relabel


@pytest.fixture(scope="module", autouse=True)
def _model(db):
    small_model.create_model(db)


@pytest.fixture(autouse=True)
def _cached(db, _model):
    copy_model(db, "cached")
    relabel(db, "cached", "first")
    assert predict(db, "cached") == "first"


def test_a_retrained_model_answers_at_once_in_every_connection(db, connect):
    other = connect()
    before = outputs(db)
    assert outputs(other) == before
    db.run(small_model.FIT.replace("replace", "warm_start"))
    assert outputs(db) != before
    assert outputs(other) == outputs(db)


def test_weights_edited_by_hand_are_seen(db, connect):
    connect().run("UPDATE cached SET model_weights = decode(repeat('00', length(model_weights)), 'hex')")
    assert outputs(db, "cached") == [[0.5]] * 10


def test_each_change_in_one_transaction_is_seen_and_so_is_its_undoing(db):
    db.run("BEGIN")
    relabel(db, "cached", "second")
    assert predict(db, "cached") == "second"
    db.run("SAVEPOINT here")
    relabel(db, "cached", "third")
    assert predict(db, "cached") == "third"
    db.run("ROLLBACK TO here")
    assert predict(db, "cached") == "second"
    db.run("ROLLBACK")
    assert predict(db, "cached") == "first"


def test_changes_within_one_statement_are_seen(db):
    db.run(
        """DO $$
        DECLARE input text := '{"x": 0.9, "colour": "red"}';
        BEGIN
            PERFORM madlib_predict('cached', input);
            UPDATE cached SET encoding = replace(encoding::text, 'first', 'second')::json, fit_id = 'another';
            IF madlib_predict('cached', input) <> 'second' THEN RAISE 'stale'; END IF;
        END $$"""
    )


def test_an_uncommitted_change_is_not_seen_elsewhere(db, connect):
    writer = connect()
    writer.run("BEGIN")
    relabel(writer, "cached", "second")
    assert predict(db, "cached") == "first"
    writer.run("COMMIT")
    assert predict(db, "cached") == "second"


def test_an_older_snapshot_keeps_its_model(db, connect):
    db.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM points")
    relabel(connect(), "cached", "second")
    assert predict(db, "cached") == "first"
    db.run("COMMIT")
    assert predict(db, "cached") == "second"


@pytest.mark.parametrize(
    ("change", "sqlstate"),
    [
        ("DROP TABLE cached", "42P01"),
        ("ALTER TABLE cached RENAME TO renamed", "42P01"),
        ("TRUNCATE cached", "22000"),
        ("DELETE FROM cached", "22000"),
        ("INSERT INTO cached SELECT * FROM cached", "22000"),
    ],
)
def test_a_model_that_is_gone_is_not_served(db, connect, change, sqlstate):
    connect().run(change)
    assert db.error(PREDICT.format("cached")).sqlstate == sqlstate


def test_a_new_model_under_an_old_name_is_not_mistaken_for_it(db, connect):
    other = connect()
    copy_model(other, "cached")
    relabel(other, "cached", "second")
    assert predict(db, "cached") == "second"


def test_the_search_path_decides_each_time(db):
    db.run(f"BEGIN; CREATE SCHEMA nearer; SET LOCAL search_path = nearer, {db.schema}, madlib")
    assert predict(db, "cached") == "first"
    copy_model(db, "nearer.cached")
    relabel(db, "nearer.cached", "nearer")
    assert predict(db, "cached") == "nearer"


def test_more_models_than_the_cache_holds(db):
    db.run("BEGIN")
    for number in range(40):
        copy_model(db, f"copy_{number}")
        relabel(db, f"copy_{number}", str(number))
    for _ in range(2):
        assert [predict(db, f"copy_{number}") for number in range(40)] == [str(number) for number in range(40)]


@pytest.mark.parametrize(
    "sql", [PREDICT.format("cached"), "SELECT madlib_predict('cached', p) FROM points p"], ids=["constant", "rows"]
)
def test_privileges_are_checked_on_every_call(db, connect, sql):
    with ordinary_role(db) as role:
        db.run(f"GRANT SELECT ON points TO {role}")
        db.run(sql)
        with acting_as(db, role):
            assert db.error(sql).sqlstate == "42501"
            administrator = connect()
            administrator.run(f"GRANT SELECT ON cached TO {role}")
            assert set(db.column(sql)) == {"first"}
            administrator.run(f"REVOKE SELECT ON cached FROM {role}; GRANT SELECT (fit_id) ON cached TO {role}")
            assert db.error(sql).sqlstate == "42501"


def test_the_schema_s_privileges_are_checked_too(db):
    sql = PREDICT.format(f"{db.schema}.cached")
    with ordinary_role(db, grant=False) as role:
        db.run(f"GRANT SELECT ON cached TO {role}")
        db.run(sql)
        with acting_as(db, role):
            assert db.error(sql).sqlstate == "42501"


def test_weights_in_the_state_table_are_watched_too(db):
    """As those of a model above 500 MB are stored."""
    expected = outputs(db, "cached")
    copy_model(db, "cached_state", "m_state")
    db.run("INSERT INTO cached_state SELECT fit_id, 'weights', 0, model_weights FROM cached")
    db.run("UPDATE cached SET model_weights = NULL")
    assert outputs(db, "cached") == expected
    with ordinary_role(db) as role:
        db.run(f"GRANT SELECT ON cached TO {role}")
        with acting_as(db, role):
            assert "cached_state" in db.error(PREDICT.format("cached")).message_primary


@pytest.mark.postgres_only("Greenplum 6 has no row security")
def test_row_security_on_a_model_applies(db):
    with ordinary_role(db) as role:
        db.run(f"GRANT SELECT ON cached TO {role}; ALTER TABLE cached ENABLE ROW LEVEL SECURITY")
        assert predict(db, "cached") == "first"
        with acting_as(db, role):
            assert "none" in db.error(PREDICT.format("cached")).message_detail


def test_a_view_named_like_a_side_table_is_never_read(db):
    copy_model(db, "posed")
    db.run("""CREATE VIEW posed_state AS SELECT fit_id, 'weights'::text AS section, 0 AS part, model_weights AS bytes
              FROM m; UPDATE posed SET model_weights = NULL""")
    assert db.error(PREDICT.format("posed")).message_primary == "the stored model is damaged"
    db.run("ALTER VIEW posed_state RENAME TO parts; CREATE TABLE posed_state (LIKE m_state)")
    db.run("INSERT INTO posed_state SELECT * FROM parts")
    copy_model(db, "posed")
    db.run("UPDATE posed SET model_weights = NULL")
    assert predict(db, "posed") == predict(db)
