"""Untidy series and bad arguments. The tables are too small for a network, whose tests are in test_series_network."""

import math

import numpy as np
import pytest

from tests.support import fits
from tests.support.series import WEEK, WEEKLY, assert_sound, by_series, column, fit, refusal, table, untidy_rows
from tests.support.soak import soak_only

DAY = "date '2024-01-01' + i"


def test_missing_rows_and_nulls_are_gaps_unless_they_are_filled(db):
    table(db, f"SELECT {DAY} AS t, CASE WHEN i % 4 <> 1 THEN 8 END AS y FROM generate_series(0, 99) i WHERE i % 4 <> 2")
    fit(db, "s", horizon=4)
    assert column(db, "forecast") == [8] * 4
    assert fits.notices(db, "gaps") == [
        "50 steps have no value (50.0%), and count as gaps; if they mean zero, pass fill := 'zero'"
    ]
    assert fit(db, "s", horizon=4, fill="zero")["seasons"] == [4]
    assert column(db, "forecast") == pytest.approx([8, 0, 0, 8], abs=1e-6)


def test_a_gap_does_not_shift_the_season(db):
    table(db, f"SELECT {DAY} AS t, {WEEKLY} AS y FROM generate_series(0, 83) i WHERE i NOT BETWEEN 70 AND 79")
    fit(db, "s", horizon=7)
    assert column(db, "forecast") == pytest.approx(WEEK, rel=0.02)


def test_rows_without_a_time_are_skipped_and_a_series_ends_at_its_last_value(db):
    table(
        db, f"SELECT CASE WHEN i > 1 THEN {DAY} END AS t, CASE WHEN i < 9 THEN 3 END AS y FROM generate_series(0, 12) i"
    )
    assert fit(db, "s", horizon=1)["rows"] == 7
    assert "skipped 2 rows" in fits.notices(db, "NULL")[0]
    assert column(db, "at::date::text") == ["2024-01-10"]


def test_two_rows_for_one_time_are_shown_with_the_query_that_sums_them(db):
    table(db, f"""SELECT 'n''1' AS "Shop", {DAY} AS t, i AS y FROM generate_series(0, 9) i""")
    fit(db, "s", horizon=2, series=["Shop"])
    db.run("INSERT INTO s VALUES ('n''1', '2024-01-05', 70)")
    errors = [refusal(db, "s", horizon=2, series=["Shop"])]
    errors += [db.error(f"SELECT * FROM {function}('m', 's')") for function in ("madlib_forecast", "madlib_evaluate")]
    assert "string_agg" not in (errors[1].context or "")
    for error in errors:
        assert error.sqlstate == "22000"
        assert error.message_primary.startswith("""the series {"Shop": "n'1"} has 2 rows for 2024-01-05""")
        assert error.message_detail == 'They have different values of "y".'
        assert error.message_hint.endswith('SELECT "Shop", t, sum(y) AS y FROM ... GROUP BY "Shop", t')


@pytest.mark.parametrize("epochs", [None, pytest.param(1, marks=soak_only)], ids=["smoothing", "network"])
def test_every_series_gets_a_sound_forecast(db, epochs):
    table(db, untidy_rows())
    assert fit(db, "s", horizon=14, series=["k"], epochs=epochs)["series"] == 11
    assert_sound({key: np.array(rows).T for key, rows in by_series(db).items()})
    starts = dict(db.rows("SELECT series ->> 'k', at::date::text FROM madlib_forecast('m', 's') WHERE step = 1"))
    assert (starts["three"], starts["vast"], starts["empty"]) == ("2024-02-03", "2024-02-20", "2024-03-01")
    assert all(math.isfinite(value) for value in fits.evaluate(db, "m", "s").values())
    assert "skipped 4 series" in fits.notices(db, "skipped")[0]


def test_a_target_that_has_been_negative_may_be_again(db):
    table(db, f"SELECT {DAY} AS t, 20 - i + sin(i * i) / 9 AS y FROM generate_series(0, 29) i")
    fit(db, "s", horizon=5)
    assert column(db, "forecast") == pytest.approx([-10, -11, -12, -13, -14], abs=1)


@pytest.mark.parametrize(
    "value", [f"{WEEKLY} + 2 * sin(i * i)", "50 + 9 * sin(i * i)", f"{WEEKLY} * (1 + i / 50.0)", "(i % 11 = 0)::int"]
)
def test_one_short_series_falls_back_and_says_so(db, value):
    table(db, f"SELECT {DAY} AS t, {value} AS y FROM generate_series(0, 48) i")
    db.run("CREATE VIEW early AS SELECT * FROM s WHERE t < '2024-02-12'")
    result = fit(db, "early", horizon=7)
    assert result["blend"]["network"] == 0 and fits.notices(db, "42 values are too few to train a network")
    scores = fits.evaluate(db, "m", "s")
    assert scores["mae"] <= 1.1 * scores["seasonal_naive_mae"] + 1e-9


@pytest.mark.parametrize("months", [12, 15, 24, 30])
def test_a_series_too_short_for_seasonal_indices_keeps_its_season(db, months):
    value = "100 + 60 * sin(i * pi() / 6) + 80 * (i % 12 = 11)::int + 9 * sin(1.7 * i * i)"
    month = "date '2020-01-01' + i * interval '1 month'"
    table(db, f"SELECT i, {month} AS t, {value} AS y, 3 * i AS rising FROM generate_series(0, {months + 11}) i")
    db.run(f"CREATE VIEW early AS SELECT * FROM s WHERE i < {months}")
    assert fit(db, "early", horizon=12)["seasons"] == [12]
    scores = fits.evaluate(db, "m", "s")
    assert scores["mae"] <= 1.2 * scores["seasonal_naive_mae"]
    fit(db, "early", target="rising", horizon=12)
    scores = fits.evaluate(db, "m", "s")
    assert scores["mae"] < 0.4 * scores["seasonal_naive_mae"]


def test_one_series_with_negative_values_does_not_let_the_others_have_them(db):
    value = "CASE k WHEN 1 THEN 20 - i ELSE 30 - i END"
    table(db, f"SELECT k, {DAY} AS t, {value} AS y FROM generate_series(0, 29) i, generate_series(1, 2) k")
    fit(db, "s", horizon=5, series=["k"])
    found = by_series(db)
    assert np.max(found[1]) < 0 and np.min(found[2]) == 0


def test_a_backtest_scores_what_a_forecast_would_have_said(db):
    value = f"k * {WEEKLY} + 3 * sin(k * i * i) + 9"
    table(db, f"SELECT k, {DAY} AS t, {value} AS y FROM generate_series(0, 41) i, generate_series(1, 3) k")
    db.run("CREATE VIEW early AS SELECT * FROM s WHERE t < '2024-02-03'")
    fit(db, "early", horizon=9, series=["k"])
    values = np.array(db.column("SELECT y FROM s ORDER BY k, t")).reshape(3, 42)
    past, truth = values[:, :33], values[:, 33:]
    (mean, lower, upper), (median, _, _) = (
        np.array([rows for _, rows in sorted(by_series(db, "early", statistic=each).items())]).transpose(2, 0, 1)
        for each in ("mean", "median")
    )
    naive, changes = np.tile(past[:, -7:], 2)[:, :9], past[:, 7:] - past[:, :-7]
    inside = ((lower <= truth) & (truth <= upper)).mean()
    expected = {"coverage": inside, "actual_total": truth.sum(), "forecast_total": mean.sum()}
    for prefix, guess, average in ("", median, mean), ("seasonal_naive_", naive, naive):
        errors, squares = np.abs(guess - truth), (average - truth) ** 2
        expected[f"{prefix}mase"] = (errors.mean(axis=1) / np.abs(changes).mean(axis=1)).mean()
        expected[f"{prefix}rmsse"] = np.sqrt(squares.mean(axis=1) / (changes**2).mean(axis=1)).mean()
        expected[f"{prefix}bias"] = average.sum() / truth.sum() - 1
        expected[f"{prefix}smape"] = (200 * errors / (guess + truth)).mean()
        expected[f"{prefix}mae"] = errors.mean()
    assert fits.evaluate(db, "m", "s") == pytest.approx(expected)
    db.run("CREATE VIEW late AS SELECT * FROM s WHERE t >= '2024-02-03'")
    assert "longer than the horizon of 9" in db.error("SELECT * FROM madlib_evaluate('m', 'late')").message_primary


def test_features_are_read_from_future_rows(db):
    features = "i % 5 = 0 AS promotion, CASE i % 9 WHEN 1 THEN 'fair' END AS event, 2 + i / 3 % 2 AS price, i"
    sales = "100 + 50 * promotion::int - 30 * (event IS NOT NULL)::int - 20 * price"
    days = f"SELECT {DAY} AS t, {features} FROM generate_series(0, 129) i"
    table(db, f"SELECT *, CASE WHEN i < 120 THEN {sales} END AS y, {sales} AS later FROM ({days}) days")
    fit(db, "s", horizon=10, features=["promotion", "event", "price"])
    assert column(db, "forecast") == pytest.approx(db.column("SELECT later FROM s WHERE i >= 120 ORDER BY i"), abs=4)
    db.run("CREATE VIEW new AS SELECT * FROM s WHERE y IS NULL")
    assert np.mean(column(db, "forecast", "new")) == pytest.approx(db.value("SELECT avg(y)::float8 FROM s"), rel=0.05)
    db.run("CREATE VIEW coded AS SELECT t, y, promotion::int, event, price FROM s")
    assert db.error("SELECT * FROM madlib_forecast('m', 'coded')").message_hint.endswith('"promotion"::boolean')
    db.run("CREATE VIEW twice AS SELECT * FROM s UNION ALL SELECT * FROM s")
    summing = db.error("SELECT * FROM madlib_forecast('m', 'twice')").message_hint.partition("view: ")[2]
    assert len(db.rows(summing.replace("...", "twice"))) == 130
    db.run("UPDATE s SET price = NULL WHERE i = 125")
    error = db.error("SELECT * FROM madlib_forecast('m', 's')")
    assert 'needs future values of "price"' in error.message_primary and "for 2024-05-05" in error.message_detail
    db.run("UPDATE s SET price = NULL WHERE i = 5")
    assert len(column(db, "forecast")) == 10
    db.run("DELETE FROM s WHERE i > 126")
    error = db.error("SELECT * FROM madlib_forecast('m', 's')")
    assert 'needs future values of "promotion", "event", "price"' in error.message_primary
    assert error.message_detail.startswith("There are rows for 7 of the 10 steps of 1 day that follow 2024-04-29")
    assert 'NULL for "y"' in error.message_hint
    assert fits.evaluate(db, "m", "s")["mae"] < 4


@pytest.mark.parametrize(
    ("arguments", "sqlstate", "words"),
    [
        ({"horizon": None}, "22023", "horizon is missing"),
        ({"horizon": 0}, "22023", "at least 1"),
        ({"horizon": 1001}, "54000", "limit of 1000"),
        ({"fill": "mean"}, "22023", "'gap' or 'zero'"),
        ({"seasons": [1]}, "22023", "seasons must list"),
        ({"series": ["k", None]}, "22023", "flat list"),
        ({"series": ["t"]}, "22023", "more than once"),
        ({"series": ["kk"]}, "42703", '"kk" does not exist'),
        ({"time_column": None}, "22023", "several columns of dates"),
        ({"time_column": "k"}, "42804", "a date, a timestamp or an integer"),
        ({"time_column": "never"}, "22000", "infinite"),
        ({"target": "k"}, "42804", "should be a number"),
        ({"target": "nan"}, "22000", "no row"),
        ({"target": "endless"}, "22000", "infinity"),
        ({"encoding": '{"t": "soon"}'}, "22023", "encoding must be"),
        ({"encoding": '{"k": "number"}'}, "22023", 'encoding names "k"'),
        ({"target": "nothing"}, "22000", "no row"),
        ({"features": ["endless"]}, "22000", "infinity"),
        ({"features": ["never"]}, "42804", "a number, a boolean or text"),
    ],
)
def test_bad_arguments_are_refused(db, arguments, sqlstate, words):
    others = "'a'::text AS k, 'NaN'::float8 AS nan, NULL::int AS nothing, timestamp 'infinity' AS never"
    others += ", 'Infinity'::float8 AS endless"
    table(db, f"SELECT {DAY} AS t, i AS y, {others} FROM generate_series(0, 9) i")
    error = refusal(db, "s", **{"horizon": 2, "time_column": "t", **arguments})
    assert error.sqlstate == sqlstate and words in error.message_primary


def test_a_source_must_have_the_model_s_columns_and_may_be_empty(db):
    table(db, f"SELECT {DAY} AS t, i AS y FROM generate_series(0, 9) i")
    fit(db, "s", horizon=2)
    db.run("CREATE VIEW zoned AS SELECT t::timestamptz, y FROM s; CREATE VIEW bare AS SELECT t FROM s")
    db.run("CREATE VIEW nothing AS SELECT * FROM s WHERE y < 0")
    assert db.error("SELECT * FROM madlib_forecast('m', 'zoned')").message_hint == 'Cast it in a view: "t"::date'
    assert db.error("SELECT * FROM madlib_forecast('m', 'bare')").sqlstate == "42703"
    assert column(db, "forecast", "nothing") == []
    assert column(db, "series") == [{}, {}]
    for coverage in ("0", "1", "80", "'NaN'"):
        assert db.error(f"SELECT * FROM madlib_forecast('m', 's', {coverage})").sqlstate == "22023"


def test_a_table_gets_the_same_rows_and_overwrites_only_its_own_kind(db):
    db.run("SET TimeZone = 'Asia/Tokyo'")
    table(db, f"SELECT k, {DAY} AS t, i * k / 7.0 AS y FROM generate_series(0, 9) i, generate_series(1, 3) k")
    fit(db, "s", horizon=2, series=["k"])
    store = "SELECT madlib_forecast_table('m', %s, %s, 0.9, replace := %s)"
    assert db.value(store, ["s", "ahead", False]) == db.value(store, ["s", "ahead", True]) == 6
    expected = db.rows(
        "SELECT series, at::date, step, forecast, lower, upper FROM madlib_forecast('m', 's', 0.9) ORDER BY 1, 3"
    )
    db.run("SET TimeZone = 'America/Los_Angeles'")
    assert db.rows("SELECT * FROM ahead ORDER BY series, step") == expected
    assert db.error(store, ["s", "ahead", False]).sqlstate == "42P07"
    assert [db.error(store, ["s", other, True]).sqlstate for other in ("s", "m")] == ["42809"] * 2
    db.run("INSERT INTO s SELECT * FROM s")
    assert db.error(store, ["s", "ahead", True]).sqlstate == "22000"
    assert db.rows("SELECT * FROM ahead ORDER BY series, step") == expected


@pytest.mark.parametrize("outlier", [1400, 999999, -999999])
def test_an_outlier_does_not_swamp_its_series(db, outlier):
    table(db, f"SELECT {DAY} AS t, CASE i WHEN 40 THEN {outlier} ELSE {WEEKLY} END AS y FROM generate_series(0, 104) i")
    assert fit(db, "s", horizon=7)["seasons"] == [7] and fits.notices(db, "found 1 outlier")
    assert column(db, "forecast") == pytest.approx(WEEK, rel=0.2)


def test_a_new_level_is_no_outlier(db):
    table(db, f"SELECT {DAY} AS t, CASE WHEN i > 96 THEN 900 ELSE 10 END AS y FROM generate_series(0, 99) i")
    fit(db, "s", horizon=1)
    assert column(db, "forecast") == pytest.approx([900], rel=0.2) and not fits.notices(db, "outlier")


def test_a_mistyped_year_at_the_end_is_named(db):
    table(db, f"SELECT {DAY} AS t, i AS y FROM generate_series(0, 29) i UNION ALL SELECT '2042-01-31', 30")
    error = refusal(db, "s", horizon=1)
    assert "one value for 2042-01-31" in error.message_primary and "2024-01-30" in error.message_detail


def test_a_sparse_series_is_not_carried_away_by_its_last_values(db):
    table(db, f"SELECT {DAY} AS t, 5 AS y FROM generate_series(0, 179) i WHERE md5(i::text) < '3' OR i > 177")
    fit(db, "s", horizon=3, fill="zero")
    assert max(column(db, "forecast")) < 2 and column(db, "lower") == [0] * 3


def test_an_exact_line_goes_on(db):
    table(db, f"SELECT {DAY} AS t, 100 + 5 * i AS y FROM generate_series(0, 99) i")
    fit(db, "s", horizon=10)
    assert column(db, "forecast") == pytest.approx(range(600, 650, 5), abs=0.5)


def test_rows_coarser_than_the_step_of_the_model_get_a_warning(db):
    table(db, f"SELECT {DAY} AS t, {WEEKLY} AS y FROM generate_series(0, 139) i")
    db.run("CREATE VIEW weekly AS SELECT date_trunc('week', t)::date AS t, sum(y) AS y FROM s GROUP BY 1")
    fit(db, "s", horizon=7)
    assert column(db, "forecast") and not fits.notices(db, "apart")
    assert column(db, "forecast", "weekly") and fits.notices(db, "weekly lie 7 steps apart")


def test_one_cycle_that_mostly_rises_is_repeated_and_not_taken_for_a_trend(db):
    quarter = "date '2024-01-01' + i * interval '3 months'"
    table(db, f"SELECT {quarter} AS t, (ARRAY[100, 160, 170, 260])[1 + i] AS y FROM generate_series(0, 3) i")
    fit(db, "s", horizon=4)
    assert column(db, "forecast") == pytest.approx([100, 160, 170, 260], rel=0.15)


def test_an_interval_allows_for_a_trend_to_stop(db):
    table(db, "SELECT i AS t, 100 + 10 * i + 3 * sin(i * i) AS y FROM generate_series(1, 20) i")
    fit(db, "s", horizon=6, time_column="t")
    forecast, lower = column(db, "forecast")[-1], column(db, "lower")[-1]
    assert forecast > 345 and lower < forecast - 25
