"""group_by: a model for each group, in one table."""

import json

import numpy as np
import pytest

from pgkeras.cli.extension import Extension
from pgkeras.cli.report.data import gather
from pgkeras.cli.report.page import render
from tests.support import fits
from tests.support.pages import only, run_page

QUICK = {**fits.LINEAR, "batch_size": 32}
OWN = "SELECT * FROM sales WHERE store < 4"
ROWS = "SELECT group_key::text, model_weights FROM {} ORDER BY group_number"


@pytest.fixture(scope="module", autouse=True)
def result(db):
    """Each store has the opposite slope of the one before, and a thousand times its scale. The noise is 0.07 scales."""
    db.run("""CREATE TABLE drawn AS
              SELECT id, store, x, z, 1000 ^ (store - 1) AS scale, slope * x > 0 AND store <> 3 AS hit,
                     1000 ^ (store - 1) * (50 + slope * x + 0.1 * sin(id * id)) AS amount
              FROM (SELECT id, id % 4 AS store, sin(id * 1.1) AS x, cos(id * 7) AS z, 2 * (id % 2) - 1 AS slope
                    FROM generate_series(1, 1600) id) t""")
    db.run("""CREATE TABLE sales AS SELECT id, store, x, z, hit, amount FROM drawn WHERE id <= 800
              UNION ALL SELECT id, 4, x, z, hit, amount FROM drawn WHERE id > 1560 AND store = 1""")
    db.run("CREATE TABLE later AS SELECT * FROM drawn WHERE id > 800")
    fits.fit(db, "sales", "hits", "hit", features=["x", "z"], group_by=["store"], **QUICK)
    return fits.fit(db, "sales", "m", "amount", exclude=["hit"], group_by=["store"])


def predictions(db, model, source):
    return db.column(f"SELECT madlib_predict(%s, s) FROM ({source}) s ORDER BY id", [model])


def test_groups_of_any_level_and_scale_come_down_to_their_noise(db):
    errors = db.column("""SELECT sqrt(avg(error ^ 2)) FROM (
                              SELECT store, (madlib_predict('m', s)::float8 - amount) / scale AS error FROM later s
                              OFFSET 0) errors GROUP BY store""")
    assert len(errors) == 4 and max(errors) < 0.1


def test_the_table_and_the_result_say_which_groups_fell_back(db, result):
    assert (result["features"], result["groups"], result["fallback_groups"]) == (["x", "z"], 5, 1)
    assert result["fallbacks"] == [{"key": {"store": 4}, "rows": 10, "reason": "too few rows"}]
    query = """SELECT (group_key ->> 'store')::int, group_rows, group_fallback, model_weights IS NULL
               FROM hits ORDER BY group_number"""
    assert db.rows(query) == [
        (None, None, None, False),
        *((store, 200, None, False) for store in range(3)),
        (3, 200, "one class", False),
        (4, 10, "too few rows", False),
    ]
    errors = db.column("""SELECT (group_validation_metrics ->> 'rmse')::float8 / 1000 ^ (group_number - 2) FROM m
                          WHERE group_number BETWEEN 1 AND 4""")
    assert errors == pytest.approx([0.075] * 4, abs=0.025)
    assert db.value("SELECT sum(group_validation_rows) FROM m") == result["validation_rows"]
    squares = "SELECT sum(group_validation_rows * (group_validation_metrics ->> 'loss')::float8) FROM m"
    assert result["validation_metrics"]["loss"] == pytest.approx(db.value(squares) / result["validation_rows"])


def test_a_fallback_follows_its_own_rows_and_a_new_group_all_the_rows(db):
    answers = {
        store: db.value("SELECT madlib_predict_proba('hits', %s::json)", [json.dumps({"store": store, "x": 1, "z": 0})])
        for store in (0, 1, 3, 4, 99, None)
    }
    assert answers[99] == answers[None] != answers[4]
    assert answers[0]["true"] < 0.05 < answers[99]["true"] < 0.95 < answers[1]["true"]
    assert 0 < answers[3]["true"] < 0.02
    assert 'has no column "store"' in db.error("""SELECT madlib_predict('hits', '{"x": 1, "z": 0}')""").message_primary


def test_a_few_rows_give_their_group_its_level_and_its_intervals(db):
    """Store 4 is like store 1, while the mean of all the rows is 250,000 times as high."""
    error, spread, coverage, width = db.rows("""
        SELECT sqrt(avg((answer - amount) ^ 2)), stddev(amount), avg((found @> amount::numeric)::int)::float8,
               avg(upper(found) - lower(found))::float8
        FROM (SELECT amount, madlib_predict('m', s)::float8 AS answer, madlib_predict_interval('m', s, 0.8) AS found
              FROM (SELECT 4 AS store, x, z, amount FROM later WHERE store = 1) s OFFSET 0) t""")[0]
    assert error < spread and coverage >= 0.8 and width < 4 * spread


def test_rows_of_new_groups_are_noticed_in_a_query(db):
    """PostgreSQL finds them as the rows stream by, and Greenplum in its copy of the rows."""
    for store, count in (4, 0), (99, 1):
        before = len(fits.notices(db, "that training never saw"))
        db.run("SELECT * FROM madlib_score('m', %s, 'id')", [f"SELECT id, x, z, {store} AS store FROM later LIMIT 1"])
        assert len(fits.notices(db, "that training never saw")) - before == count


def test_small_groups_are_not_overconfident(db):
    """The noise alone gives a loss of 0.54, and a coin 0.69."""
    db.run("""CREATE TABLE noisy AS SELECT *, (sin(id * id * 0.37) * 1e4 - floor(sin(id * id * 0.37) * 1e4))
                                              < 1 / (1 + exp(-2 * a)) AS y
              FROM (SELECT id, id % 12 AS g, sin(id * 1.1) AS a, cos(id * 7) AS b, sin(id * 2.3) AS c, sin(id * id) AS d
                    FROM generate_series(1, 3000) id) t""")
    fits.fit(db, "SELECT * FROM noisy WHERE id <= 600", "guarded", "y", features=[*"abcd"], group_by=["g"])
    assert fits.evaluate(db, "guarded", "SELECT * FROM noisy WHERE id > 600")["loss"] < 0.62


def test_tables_get_the_answers_of_single_rows(db):
    """A batch rounds in another way, by a float32 step of the network's scale."""
    rows = np.array(predictions(db, "m", "TABLE sales"), float)
    scales = db.column("SELECT CASE store WHEN 4 THEN 1 ELSE 1000 ^ (store - 1) END::float8 FROM sales ORDER BY id")
    scored = db.column("SELECT prediction::float8 FROM madlib_score('m', 'sales', 'id') ORDER BY id::int")
    for answers in scored, fits.predicted_table(db, "m", "sales"):
        assert np.max(abs(answers - rows) / scales) < 1e-5
        assert answers == pytest.approx([*rows], rel=1e-6)


@pytest.mark.parametrize("source", ["TABLE later", "SELECT * FROM later WHERE store = 0"])
def test_evaluation_agrees_with_the_predictions_even_for_the_finest_group(db, source):
    errors = np.array(predictions(db, "m", source), float) - db.column(f"SELECT amount FROM ({source}) s ORDER BY id")
    scores = fits.evaluate(db, "m", f"SELECT * FROM ({source}) s")
    assert [scores["loss"], scores["mae"]] == pytest.approx([np.mean(errors**2), np.mean(abs(errors))], rel=1e-3)


def test_each_group_has_intervals_of_its_own_width(db):
    rows = db.rows("""SELECT avg((found @> amount::numeric)::int)::float8, avg((upper(found) - lower(found)) / scale)
                      FROM (SELECT *, madlib_predict_interval('m', s, 0.8) AS found FROM later s OFFSET 0) s
                      GROUP BY store""")
    coverages, widths = zip(*rows, strict=True)
    assert np.mean(coverages) == pytest.approx(0.8, abs=0.1) and min(coverages) > 0.6
    assert widths == pytest.approx([0.2] * 4, abs=0.06)


def test_the_diagnostics_use_each_rows_group(db):
    for store, slope in (0, -1e-3), (3, 1e6):
        found = db.value("SELECT madlib_explain('m', %s::json)", [json.dumps({"store": store, "x": 0.9, "z": 0})])
        assert found["baseline"] == pytest.approx(50 * abs(slope), rel=0.01)
        assert found["contributions"].keys() == {"x", "z"}
        assert found["contributions"]["x"] == pytest.approx(0.9 * slope, rel=0.25)
        query = "SELECT value::float8, prediction FROM madlib_effects('m', %s, 'x')"
        curve = np.array(db.rows(query, [f"SELECT * FROM later WHERE store = {store}"]))
        assert np.polyfit(*curve.T, 1)[0] == pytest.approx(slope, rel=0.1)
    importance = dict(db.rows("SELECT feature, importance FROM madlib_importance('hits', 'later')"))
    assert min(importance["store"], importance["x"]) > 10 * abs(importance["z"])
    two_classes = "SELECT * FROM later WHERE store < 3"
    assert fits.evaluate(db, "hits", two_classes)["accuracy"] > 0.95
    assert db.value("SELECT max(f1) FROM madlib_roc('hits', %s)", [two_classes]) > 0.95
    unseen = (
        "SELECT unseen FROM madlib_drift('m', 'SELECT x, z, store + 3 AS store FROM later') WHERE feature = 'store'"
    )
    assert db.value(unseen) == 0.5
    assert db.column("SELECT name FROM madlib_describe('m') WHERE part = 'group'") == ["store"]
    assert fits.history(db, "m", "validation")


def test_the_report_lists_the_groups(db):
    html = render(gather(Extension(db.connection), "hits", None))
    assert "5 groups" in html and "2 of 5 fell back" in html and "one class" in html
    scores = [group["r2"] for group in gather(Extension(db.connection), "m", None).groups if not group["fallback"]]
    assert len(scores) == 4 and scores == sorted(scores) and min(scores) > 0.95


def test_the_page(db):
    results = run_page(db, "docs/groups.md")
    assert only(results, "madlib_fit") == [([{"key": {"store": 5}, "rows": 1, "reason": "too few rows"}],)]
    assert float(only(results, "madlib_predict")[0][0]) == pytest.approx(16_120, abs=5)


def test_the_groups_beat_one_model_that_ignores_them(db):
    fits.fit(db, "sales", "pooled", "hit", features=["x", "z"], epochs=5, **QUICK)
    (row,) = db.dicts("SELECT * FROM madlib_compare('pooled', 'hits', 'later') WHERE metric = 'accuracy'")
    assert row["difference"] > 0.2
    accuracy = db.column("SELECT value FROM madlib_cross_validate('hits', %s, 2) WHERE metric = 'accuracy'", [OWN])
    assert min(accuracy) > 0.8


def test_a_refit_has_the_same_bits_whatever_the_rows_order(db):
    db.run("SELECT madlib_refit('hits', 'SELECT * FROM sales ORDER BY z', 'again')")
    assert db.rows(ROWS.format("again")) == db.rows(ROWS.format("hits"))


def test_a_long_fit_resumes_among_the_groups_with_the_same_bits(db):
    arguments = """'sales', %s, 'amount', '{x}', group_by := '{store}', architecture := '[]', patience := 1,
                   epochs := 2, optimizer := 'Adam(learning_rate=0.1)', batch_size := 32"""
    db.run(f"SELECT madlib_fit({arguments})", ["whole"])
    step, shown = f"SELECT _pgkeras_train(_pgkeras_fit_arguments({arguments}), 0, 0)", []
    while "result" not in (reply := db.value(step, ["resumed"])):
        shown.append(reply["progress"])
        if shown[-1].startswith("group") and not any(each.startswith("group") for each in shown[:-1]):
            db.run("SELECT _pgkeras_call('api.train.abandon', '[]')")
            error = db.error("SELECT madlib_keep_fit('resumed')")
            assert error.sqlstate == "55000" and "group_by" in error.message_primary
            error = db.error(step.replace("epochs := 2", "epochs := 3"), ["resumed"])
            assert error.sqlstate == "55000" and "madlib_keep_fit" not in error.message_hint
    assert "group 5/5" in shown and fits.notices(db, "going on from the checkpoint at group")
    assert db.rows(ROWS.format("resumed")) == db.rows(ROWS.format("whole"))


def test_copies_and_replacements_are_seen_at_once(db):
    db.run("SELECT madlib_copy('m', 'live')")
    assert predictions(db, "live", OWN) == predictions(db, "m", OWN)
    db.run("SELECT madlib_copy('hits', 'live', replace := true)")
    assert predictions(db, "live", OWN) == (before := predictions(db, "hits", OWN))
    db.run(
        "UPDATE live SET model_weights = (SELECT model_weights FROM hits WHERE group_number = 2) WHERE group_number = 1"
    )
    assert predictions(db, "live", OWN) != before
    db.run("DELETE FROM live WHERE group_number = 1")
    assert "weights" in str(db.error("SELECT madlib_predict('live', s) FROM sales s").message_detail)
    fits.fit(db, "sales", "live", "hit", features=["x", "z"], epochs=1, replace=True, **QUICK)
    assert [*db.dicts("SELECT * FROM live")[0]][-1] == "training"
    assert db.value("""SELECT madlib_predict('live', '{"x": 1, "z": 0}')""") in ("true", "false")
    db.run("SELECT madlib_refit('hits', 'sales', 'live', replace := true); SELECT madlib_rename('live', 'moved')")
    assert predictions(db, "moved", OWN) == before
    assert db.value("SELECT problem FROM madlib_models() WHERE model LIKE '%moved'") is None
    db.run("SELECT madlib_drop('moved')")
    assert not [name for name in fits.relations(db) if name.startswith(("live", "moved"))]


def test_keys_have_several_columns_of_any_ordinary_type(db):
    db.run("""CREATE TABLE keyed AS SELECT id, x, 100 * g + x AS y,
                  (ARRAY['North', 'north ', '01', '01', NULL, NULL])[2 * (g % 3) + 1 + (id % 7 = 0)::int] AS region,
                  timestamptz '2024-03-01 00:00:00.25+00' + g / 3 * interval '1 day' AS since, g = 1 AS flag,
                  (g % 2 / 10.0)::real AS rate, date '2024-01-01' + g % 2 AS day, md5((g % 2)::text)::uuid AS tag,
                  9007199254740992 + g % 2 AS big, ('10.0.0.' || g % 2)::inet AS host
              FROM (SELECT id, id % 6 AS g, sin(id) AS x FROM generate_series(1, 240) id) t""")
    keys = ["region", "since", "flag", "rate", "day", "tag", "big", "host"]
    result = fits.fit(db, "keyed", "by_many", "y", group_by=keys, epochs=30, **QUICK)
    assert (result["features"], result["groups"], result["fallback_groups"]) == (["x"], 6, 0)
    assert {*db.column("SELECT group_key ->> 'region' FROM by_many WHERE group_number > 0")} == {"North", "01", None}
    assert db.value("""SELECT count(*) FROM by_many WHERE group_key @> '{"big": 9007199254740993}'""") == 3
    db.run("BEGIN; SET LOCAL TimeZone = 'Asia/Kathmandu'; UPDATE keyed SET region = upper(region)")
    truths = pytest.approx(db.column("SELECT y FROM keyed ORDER BY id"), abs=0.5)
    assert [*map(float, predictions(db, "by_many", "TABLE keyed"))] == truths
    assert fits.predicted_table(db, "by_many", "keyed") == truths
    for day in "day::timestamp", "date_trunc('day', day)", "day || ' 00:00'":
        changed = f"SELECT id, x, region, since, flag, rate, tag, big, host, {day} AS day FROM keyed"
        assert [*map(float, predictions(db, "by_many", changed))] == truths
        scored = "SELECT prediction::float8 FROM madlib_score('by_many', %s, 'id') ORDER BY id::int"
        assert db.column(scored, [changed]) == truths
    shares = db.column("SELECT share FROM madlib_effects('by_many', 'keyed', 'region')")
    assert shares == pytest.approx([1 / 3] * 3)

    db.run("UPDATE keyed SET flag = true WHERE id % 6 = 0; UPDATE keyed SET flag = false WHERE id % 6 = 1")
    fits.evaluate(db, "by_many", "keyed")
    assert "in 80 rows" in str(fits.notices(db, "combinations that training never saw"))
    drift = db.rows("SELECT unseen, verdict FROM madlib_drift('by_many', 'keyed') WHERE feature = 'flag'")
    assert drift == [(pytest.approx(1 / 3), "drifted")]


def test_a_key_at_the_ends_of_the_calendar_is_found_in_any_time_zone(db):
    db.run("""CREATE TABLE ends AS SELECT id, sin(id) AS x, 100 * (id % 4) + sin(id) AS y, (ARRAY[
                  '0001-01-01 00:00+09', '9999-12-31 23:59:59-08', '0044-03-15 12:00+00 BC', '9999-12-31 23:00+00'
              ]::timestamptz[])[id % 4 + 1] AS until FROM generate_series(1, 160) id""")
    fits.fit(db, "ends", "by_end", "y", group_by=["until"], epochs=30, **QUICK)
    truths = pytest.approx(db.column("SELECT y FROM ends ORDER BY id"), abs=0.5)
    for zone in "UTC", "Asia/Tokyo", "America/Los_Angeles":
        db.run("BEGIN; SET LOCAL TimeZone = %s", [zone])
        found = [*map(float, predictions(db, "by_end", "TABLE ends"))]
        db.run("ROLLBACK")
        assert found == truths


def test_a_network_that_needs_keras_serves_weighted_groups_of_arrays(db):
    db.run("""CREATE TABLE arrays AS SELECT id, store, ARRAY[x, z] AS v, ARRAY[amount / scale, 10 * store + z] AS y,
                  (id % 5 > 0)::int AS w, id AS since FROM drawn WHERE id <= 400""")
    db.run("INSERT INTO arrays SELECT id + 400, 9, v, ARRAY[v[1], 90 - v[2]], 1, 401 FROM arrays WHERE id <= 36")
    layers = [{"class_name": "Reshape", "config": {"target_shape": [1, 2]}}, {"class_name": "GlobalAveragePooling1D"}]
    arguments = {**QUICK, "architecture": [{"config": {}, **each} for each in layers], "weights": "w"}
    db.run("ALTER TABLE arrays ALTER since TYPE date USING date '2020-01-01' + since")
    result = fits.fit(
        db, "arrays", "of_arrays", "y", features=["v"], group_by=["store"], validation_by="since", **arguments
    )
    assert result["fallback_groups"] == 0  # Store 9 is so new that all its rows are held out.
    truths = pytest.approx(np.array(db.column("SELECT y FROM arrays ORDER BY id")), abs=0.3)
    assert np.array(db.column("SELECT madlib_predict('of_arrays', a)::float8[] FROM arrays a ORDER BY id")) == truths
    assert np.array(fits.predicted_table(db, "of_arrays", "arrays")) == truths
    assert fits.evaluate(db, "of_arrays", "arrays")["mae"] < 0.1


@pytest.mark.parametrize(
    ("arguments", "sqlstate", "words"),
    [
        ({"group_by": "{}"}, "22023", "group_by is empty"),
        ({"group_by": ["shop"]}, "42703", '"shop" does not exist'),
        ({"group_by": ["amount"]}, "22023", "cannot also be group_by"),
        ({"group_by": ["pair"]}, "42804", "which group_by cannot take"),
        ({"group_by": ["long"]}, "22000", "cannot name a group"),
        ({"group_by": ["id"]}, "22023", "no group of group_by can get a model"),
        ({"trials": 2}, "0A000", "cannot have trials"),
        ({"warm_start": True}, "0A000", "cannot be a warm start"),
        ({"validation_by": "store"}, "22023", "both group_by and validation_by"),
        ({"encoding": '{"store": "number"}'}, "22023", "is in group_by"),
    ],
)
def test_what_cannot_apply_is_refused(db, arguments, sqlstate, words):
    source = "SELECT *, ARRAY[1, 2] AS pair, repeat('a', 1001) AS long FROM sales"
    error = fits.refusal(db, source, "amount", **{"group_by": ["store"], "features": ["x"], **QUICK, **arguments})
    assert (error.sqlstate, words in error.message_primary) == (sqlstate, True)


def test_too_many_groups_are_refused(db):
    source = "SELECT i % 101 AS a, i % 100 AS b, sin(i) AS x, cos(i) AS y FROM generate_series(1, 10100) i"
    assert "10100 groups" in fits.refusal(db, source, "y", group_by=["a", "b"], **QUICK).message_primary


@pytest.mark.parametrize(
    "call",
    [
        "madlib_export('m')",
        "madlib_fit('sales', 'm', 'amount', warm_start := true)",
        "madlib_fit('sales', 'odd', NULL, task := 'anomaly', group_by := '{store}')",
    ],
)
def test_what_needs_one_network_says_so(db, call):
    error = db.error(f"SELECT {call}")
    assert error.sqlstate == "0A000" and "group_by" in error.message_primary and error.message_hint
