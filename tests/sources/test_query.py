"""A query as the source."""

import pytest

from tests.support import fits

QUICK = {"epochs": 2, **fits.LINEAR}
SOME = "SELECT * FROM points WHERE is_small(id) -- a comment"
COUNTED = "SELECT p.* FROM points p, announced() a;"


@pytest.fixture(scope="module", autouse=True)
def _model(db):
    db.run("""
        CREATE TABLE points AS
            SELECT i AS id, (i % 7)::numeric(4, 1) AS x, 'w' || i % 3 AS word, i % 7 > 2 AS y
            FROM generate_series(1, 90) i;
        CREATE FUNCTION is_small(integer) RETURNS boolean LANGUAGE sql AS 'SELECT $1 <= 60';
        CREATE FUNCTION announced() RETURNS integer LANGUAGE plpgsql STABLE AS $$
            BEGIN RAISE NOTICE 'the query ran'; RETURN 1; END $$;
        CREATE VIEW small AS SELECT * FROM points WHERE id <= 60""")
    fits.fit(db, "small", "of_view", "y", exclude=["id"], **QUICK)


def test_a_query_gives_the_model_of_the_same_view_and_its_text_is_not_kept_as_the_source(db):
    before = fits.relations(db)
    fits.fit(db, f"/* mine */ ({SOME}\n)", "of_query", "y", exclude=["id"], **QUICK)
    assert fits.weights(db, "of_query") == fits.weights(db, "of_view")
    assert db.value("SELECT source_table FROM of_query_summary") == "the query"
    assert all(name.startswith("of_query") for name in set(fits.relations(db)) - set(before))


@pytest.mark.parametrize("access", ["READ WRITE", "READ ONLY"])
@pytest.mark.parametrize(
    "call",
    [
        "madlib_evaluate('of_view', %s)",
        "madlib_score('of_view', %s, 'id')",
        "madlib_confusion('of_view', %s)",
        "madlib_roc('of_view', %s)",
        "madlib_importance('of_view', %s)",
        "madlib_drift('of_view', %s)",
    ],
)
def test_a_function_runs_the_query_once_and_answers_as_for_a_view(db, call, access):
    statement = f"SELECT * FROM {call} ORDER BY 1, 2"
    expected = db.rows(statement, ["small"])
    before = fits.relations(db)
    db.run(f"BEGIN {access}")
    if db.is_greenplum and access == "READ ONLY":
        assert "Make the query a view" in db.error(statement, [SOME]).message_hint
        return
    assert db.rows(statement, [SOME]) == [pytest.approx(row) if "score" not in call else row for row in expected]
    db.rows(statement, [COUNTED])
    assert db.value("SELECT count(*) FROM pg_cursors") == 0
    assert db.value("SELECT count(*) FROM small WHERE is_small(id)") == 60  # The search_path is the caller's again.
    db.run("COMMIT")
    assert fits.relations(db) == before
    if not db.is_greenplum:  # There each segment may call the function.
        assert len(fits.notices(db, "the query ran")) == 1


def test_predictions_are_written_from_a_query_but_not_over_a_table_that_it_reads(db):
    assert db.value("SELECT madlib_predict_table('of_view', %s, 'scored', 'id')", [SOME]) == 60
    again = "SELECT p.* FROM points p JOIN scored USING (id)"
    error = db.error("SELECT madlib_predict_table('of_view', %s, 'scored', 'id', replace := true)", [again])
    assert "the query reads them" in error.message_primary
    assert db.value("SELECT count(*) FROM scored") == 60


@pytest.mark.parametrize(
    ("query", "sqlstate", "words"),
    [
        ("SELECT * FROM points; DELETE FROM points", "42601", "one SELECT"),
        ("SELECT * FROM points) a; DELETE FROM points; SELECT * FROM (SELECT 1", "42601", "one SELECT"),
        ("WITH gone AS (DELETE FROM points RETURNING *) SELECT * FROM gone", "0A000", "one SELECT"),
        ("SELECT * FROM points; /* a */ DELETE FROM points /* b */", "42601", "one SELECT"),
        ("SELECT * INTO other FROM points", "42601", "one SELECT"),
        ("DELETE FROM points RETURNING *", "42602", "SELECT"),
        ("SELECT * FROM points a JOIN points b ON a.id = b.id", "42701", "once"),
        ("SELECT * FROM nowhere", "42P01", "given as a source"),
    ],
)
def test_anything_but_one_sound_select_is_refused(db, query, sqlstate, words):
    scoring = db.error("SELECT * FROM madlib_score('of_view', %s, 'id')", [query])
    for error in fits.refusal(db, query, "y"), scoring:
        assert error.sqlstate == sqlstate
        assert words in f"{error.message_primary} {error.message_detail} {error.message_hint}"
    assert db.value("SELECT count(*) FROM points") == 90


@pytest.mark.parametrize("end", ["; -- c", " ; /* ; */ ;\n-- a; -- b\n", " WHERE word <> '; -- c'", " -- a;\n;"])
def test_comments_may_follow_the_last_semicolon(db, end):
    assert db.value("SELECT count(*) FROM madlib_score('of_view', %s, 'id')", [f"SELECT * FROM points{end}"]) == 90


@pytest.mark.postgres_only(reason="Greenplum refuses the query itself")
def test_a_fit_on_a_query_in_a_read_only_transaction_fails_as_one_on_a_table_does(db):
    for source in "small", SOME:
        db.run("BEGIN READ ONLY")
        error = db.error(*fits.fit_call(source, "unwritten", "y", **QUICK))
        db.run("ROLLBACK")
        assert error.sqlstate == "25006"


def test_scoring_by_several_columns_says_how(db):
    assert "ROW(a, b)" in db.error("SELECT * FROM madlib_score('of_view', 'points', 'id, word')").message_hint


def test_messages_speak_of_the_query(db):
    assert fits.refusal(db, "SELECT * FROM points WHERE false", "y").message_primary == "the query gives no rows"
    error = db.error("SELECT * FROM madlib_evaluate('of_view', 'SELECT x, y FROM points')")
    assert error.message_primary == 'column "word" does not exist in the query'
