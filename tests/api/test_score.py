"""madlib_score, and the options of madlib_predict_table."""

import json

import pytest

from tests.support import small_model
from tests.support.roles import acting_as, ordinary_role
from tests.support.small_model import contents, copy_model

SCORE = "SELECT * FROM madlib_score('{}', '{}', 'id')"
REPLACE = "SELECT madlib_predict_table('m', '{}', 'scored', 'id', replace := true{})"


@pytest.fixture(scope="module", autouse=True)
def _models(db):
    small_model.create_model(db)
    small_model.create_points(db, 1000, "more_points")
    db.run("CREATE VIEW targets AS SELECT *, ARRAY[x, -x] AS pair, ARRAY[side, colour] AS tags FROM points")
    for target, feature in ("x", "side"), ("pair", "x"), ("tags", "x"):
        db.run("SELECT madlib_fit('targets', %s, %s, ARRAY[%s], epochs := 1)", [f"of_{target}", target, feature])


def by_id(rows):
    return {int(row[0]): row[1:] for row in rows}


def row_form(db, model="m", source="points"):
    return by_id(
        db.rows(f"SELECT id, madlib_predict('{model}', p), madlib_predict_proba('{model}', p) FROM {source} p")
    )


@pytest.mark.parametrize(("model", "source"), [("m", "more_points"), ("of_tags", "targets")])
def test_scores_are_those_of_the_row_form(db, model, source):
    rows, expected = db.rows(SCORE.format(model, source)), row_form(db, model, source)
    assert sorted(int(row[0]) for row in rows) == sorted(expected)
    for key, (prediction, probability, probabilities) in by_id(rows).items():
        assert (prediction, probabilities) == (expected[key][0], pytest.approx(expected[key][1], abs=1e-5))
        assert probability == probabilities.get(prediction)


@pytest.mark.parametrize(("model", "sql_type"), [("of_x", "float8"), ("of_pair", "float8[]")])
def test_a_regression_has_no_probabilities(db, model, sql_type):
    scores = f"madlib_score('{model}', 'targets', 'id')"
    rows = db.rows(f"SELECT prediction::{sql_type}, probability, probabilities FROM {scores} ORDER BY id::int")
    by_row = db.column(f"SELECT madlib_predict('{model}', t)::{sql_type} FROM targets t ORDER BY id")
    assert len(rows) == 120
    for (scored, *probabilities), predicted in zip(rows, by_row, strict=True):
        assert (scored, probabilities) == (pytest.approx(predicted, abs=1e-5), [None, None])


def test_probabilities_can_be_left_out(db):
    lean = by_id(db.rows("SELECT * FROM madlib_score('m', 'points', 'id', with_probabilities := false)"))
    assert lean == {key: (*row[:2], None) for key, row in by_id(db.rows(SCORE.format("m", "points"))).items()}


def test_odd_labels_and_ids_stay_text(db):
    labels = ['%1$s "é" \'', "\\ %"]
    copy_model(db, "odd")
    encoding = db.value("SELECT encoding FROM odd")
    encoding["targets"][0]["labels"] = labels
    db.run("BEGIN; UPDATE odd SET encoding = %s", [json.dumps(encoding)])
    db.run("""CREATE VIEW named AS SELECT nullif(colour, 'red') || '{",' AS id, x, colour FROM points""")
    rows = db.rows(SCORE.format("odd", "named"))
    assert sorted((row[0] for row in rows), key=str) == sorted(db.column("SELECT id FROM named"), key=str)
    assert all(row[1] in labels and set(row[3]) == set(labels) for row in rows)


def test_in_a_view_and_a_read_only_transaction(db):
    expected, before = {key: row[:1] for key, row in row_form(db).items()}, contents(db)
    db.run("BEGIN READ ONLY")
    assert by_id(db.rows("SELECT id, prediction FROM madlib_score('m', 'points', 'id')")) == expected
    assert contents(db) == before
    db.run(f"ROLLBACK; BEGIN; CREATE VIEW scores AS {SCORE.format('m', 'points')}")
    assert db.value("SELECT count(*) FROM scores a JOIN scores b USING (id, prediction)") == 120


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count(*) FROM points p JOIN madlib_score('m', 'points', 'id') s ON s.id = p.id::text",
        "SELECT count(*) FROM points p, madlib_score('m' || left(p.side, 0), 'points', 'id') s WHERE p.id = 1",
        "CREATE TABLE stored AS SELECT * FROM madlib_score('m', 'points', 'id'); SELECT count(*) FROM stored",
    ],
    ids=["joined", "lateral", "stored"],
)
def test_beside_other_tables_it_works_or_greenplum_says_what_does(db, sql):
    db.run("BEGIN")
    if db.is_greenplum:
        error = db.error(sql)
        assert (error.sqlstate, "Call the function by itself" in error.message_hint) == ("0A000", True)
    else:
        assert db.value(sql) == 120


def test_an_empty_source_and_one_that_is_gathered_first(db):
    db.run("BEGIN; CREATE VIEW nothing AS SELECT * FROM points WHERE false")
    db.run("CREATE VIEW few AS SELECT * FROM points ORDER BY id LIMIT 3")
    assert db.rows(SCORE.format("m", "nothing")) == []
    assert sorted(by_id(db.rows(SCORE.format("m", "few")))) == [1, 2, 3]


@pytest.mark.postgres_only("Greenplum cannot join it to a table")
def test_the_source_is_scored_once_however_often_its_scores_are_looked_up(db):
    db.run(
        """BEGIN; CREATE SEQUENCE reads;
           CREATE VIEW counted AS SELECT id, x + 0 * nextval('reads') AS x, colour FROM points;
           CREATE VIEW scores AS SELECT id::int, prediction FROM madlib_score('m', 'counted', 'id')"""
    )
    assert all(db.column("SELECT (SELECT prediction FROM scores s WHERE s.id = p.id) FROM points p"))
    assert db.value("SELECT last_value FROM reads") <= 2 * 120  # The look for unseen categories reads it too.


@pytest.mark.parametrize(
    ("arguments", "sqlstate"),
    [
        ("'absent', 'points', 'id'", "42P01"),
        ("'points', 'points', 'id'", "42809"),
        ("'m', NULL, 'id'", "42602"),
        ("'m', 'points', 'di'", "42703"),
        ("'m', 'm', 'fit_id'", "42703"),
    ],
)
def test_a_mistake_is_a_plain_error(db, arguments, sqlstate):
    assert db.error(f"SELECT * FROM madlib_score({arguments})").sqlstate == sqlstate


def test_the_caller_s_privileges_apply(db):
    sql = SCORE.format("m", "points")
    with ordinary_role(db) as role:
        for granted, withheld in ("m", "points"), ("points", "m"):
            db.run(f"GRANT SELECT ON {granted} TO {role}; REVOKE SELECT ON {withheld} FROM {role}")
            with acting_as(db, role):
                assert db.error(sql).sqlstate == "42501"
        db.run(f"GRANT SELECT ON m TO {role}; REVOKE SELECT ON points FROM {role}")
        db.run(f"GRANT SELECT (id, x, colour) ON points TO {role}")
        with acting_as(db, role):
            assert len(db.rows(sql)) == 120


def test_the_caller_s_search_path_cannot_change_the_scores(db):
    expected = by_id(db.rows(SCORE.format("m", "points")))
    db.run(f"BEGIN; SET LOCAL search_path = {db.schema}, madlib, pg_catalog")
    db.run("CREATE FUNCTION cardinality(text[]) RETURNS int LANGUAGE sql AS 'SELECT 1 / 0'")
    assert by_id(db.rows(SCORE.format("m", "points"))) == expected


def test_kept_columns_of_any_type_and_probabilities(db):
    db.run(
        """BEGIN; CREATE TABLE laden AS SELECT *, ARRAY[ARRAY[id], ARRAY[NULL::int]] AS "The grid",
               json_build_object('n', nullif(id, 7)) AS extra, (id / 3.0)::numeric(6, 2) AS third,
               CASE WHEN id % 40 = 0 THEN repeat(md5(id::text), 100000) END AS essay FROM points"""
    )
    kept = ["The grid", "extra", "third", "essay", "x"]
    sql = "SELECT madlib_predict_table('m', 'laden', 'scored', 'id', keep := %s, probabilities := true)"
    assert db.value(sql, [[*kept, "id", "X"]]) == 120
    rows = db.dicts("SELECT * FROM scored ORDER BY id")
    assert list(rows[0]) == ["id", "prediction", "probability", "probabilities", *kept]
    expected = row_form(db)
    for row, source in zip(rows, db.dicts("SELECT * FROM laden ORDER BY id"), strict=True):
        assert [row[name] for name in kept] == [source[name] for name in kept]
        assert row["probabilities"] == pytest.approx(expected[row["id"]][1], abs=1e-5)


@pytest.mark.parametrize(
    ("keep", "sqlstate"), [("{absent}", "42703"), ("{NULL}", "42703"), ("{{x}}", "22023"), ("{prediction}", "22023")]
)
def test_a_column_that_cannot_be_kept(db, keep, sqlstate):
    db.run("BEGIN; CREATE VIEW twice AS SELECT *, 1 AS prediction FROM points")
    assert db.error(REPLACE.format("twice", f", keep := '{keep}'")).sqlstate == sqlstate


def test_replace_keeps_grants_and_views_and_blocks_no_reader(db, connect):
    other = connect()
    with ordinary_role(db) as role:
        assert db.value(REPLACE.format("points", "")) == 120
        db.run(f"GRANT SELECT ON scored TO {role}; CREATE VIEW report AS SELECT count(*) FROM scored")
        assert "replace := true" in db.error("SELECT madlib_predict_table('m', 'points', 'scored', 'id')").message_hint
        db.run("BEGIN")
        assert db.value(REPLACE.format("more_points", "")) == 1000
        other.run("SET lock_timeout = '5s'")
        assert other.value("SELECT * FROM report") == 120
        assert other.error(REPLACE.format("points", "")).sqlstate == "55006"
        db.run("COMMIT")
        assert other.value("SELECT * FROM report") == 1000
        db.run(REPLACE.format("points", ", keep := '{side}', probabilities := true"))
        with acting_as(db, role):
            assert db.rows("SELECT count(side), count(probabilities) FROM scored") == [(120, 120)]
    db.run("DROP TABLE scored CASCADE")


@pytest.mark.parametrize(
    ("existing", "words"),
    [
        ("TABLE scored AS SELECT id FROM points", "no column"),
        ("TABLE scored AS SELECT id, side AS prediction, colour FROM points", "colour"),
        ("TABLE scored AS SELECT id, x AS prediction FROM points", "double precision"),
        ("VIEW scored AS SELECT id, side AS prediction FROM points", "not a table"),
    ],
)
def test_replace_empties_nothing_else(db, existing, words):
    db.run(f"BEGIN; CREATE {existing}")
    assert words in db.error(REPLACE.format("points", "")).message_detail


def test_replace_does_not_empty_what_the_source_reads(db):
    db.run(f"BEGIN; {REPLACE.format('points', '')}")
    db.run("CREATE VIEW joined AS SELECT * FROM points JOIN scored USING (id); CREATE VIEW above AS TABLE joined")
    assert "reads them" in db.error(REPLACE.format("above", "")).message_primary
