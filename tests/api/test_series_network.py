"""A forecaster with a network: its accuracy and its intervals, and its life as a stored model."""

import json
import re
from contextlib import closing

import numpy as np
import pytest

from pgkeras.cli.extension import Extension
from pgkeras.cli.report.data import gather
from pgkeras.cli.report.page import render
from tests.cli.test_report import Page
from tests.db.test_dump import dump_and_restore
from tests.support import fits
from tests.support.command import CHECKOUT
from tests.support.database import Database
from tests.support.roles import acting_as, ordinary_role
from tests.support.series import assert_sound, by_series, fit, table, untidy_rows
from tests.support.server import scratch_database, server_bin
from tests.support.soak import soak_only

KEYS = ["store", "item"]
SALES = """
CREATE TABLE made_up AS
SELECT store, item, day, promotion,
       round((20 + 5 * store + 3 * length(item)) * (1 + 0.4 * (date_part('isodow', day) > 5)::int)
             * (1 + 0.6 * promotion::int) * (0.8 + 0.4 * luck / 65535.0))::int AS units
FROM (
    SELECT store, item, day, left(md5(item || n), 1) < '3' AS promotion,
           ('x' || left(md5(store || item || n), 4))::bit(16)::int AS luck
    FROM generate_series(1, 6) store,
         unnest('{tea,coffee,cocoa,juice,milk,water,bread,butter,jam,honey}'::text[]) item,
         (SELECT n, date '2025-01-01' + n AS day FROM generate_series(0, 194) n) days
) drawn;

CREATE TABLE sales AS
SELECT store, item, day, promotion, CASE WHEN day < '2025-07-01' THEN units END AS units FROM made_up;"""


@pytest.fixture(scope="module", autouse=True)
def fitted(db):
    """Make the table sales and the model demand, which the tests share."""
    db.run(SALES)
    return fit(db, "sales", "demand", "units", series=KEYS, horizon=14, features=["promotion"])


def forecasts(db, source="sales", model="demand", coverage=0.8):
    return by_series(db, source, model, coverage)


def test_the_network_takes_part_and_beats_the_seasonal_naive_forecast(db, fitted):
    assert (fitted["series"], fitted["step"], fitted["seasons"]) == (60, "1 day", [7])
    assert fitted["blend"]["network"] > 0
    scores = fits.evaluate(db, "demand", "sales")
    assert scores["mase"] < 0.7 * scores["seasonal_naive_mase"] and 0.72 < scores["coverage"] < 0.88
    assert scores["rmsse"] < 0.7 * scores["seasonal_naive_rmsse"] and abs(scores["bias"]) < 0.02


def test_the_page_lists_every_argument_and_every_key_of_the_result(db, fitted):
    page = (CHECKOUT / "docs/reference/forecasting.md").read_text()
    section = page.split("\n## madlib_fit_series\n")[1].split("\n## ")[0]
    arguments, keys = section.split("Key of the result")
    declared = db.value("SELECT proargnames FROM pg_proc WHERE proname = 'madlib_fit_series'")
    assert sorted(re.findall(r"^\| `(\w+) ", arguments, re.MULTILINE)) == sorted(declared[3:])
    assert sorted(re.findall(r"\w+", " ".join(re.findall(r"^\| (`.*?) \|", keys, re.MULTILINE)))) == sorted(fitted)


def test_intervals_hold_their_share_of_values_that_no_fit_saw(db):
    db.run("CREATE TABLE later AS SELECT * FROM made_up WHERE day >= '2025-07-01'")
    for coverage in (0.5, 0.8, 0.95):
        db.run("SELECT madlib_forecast_table('demand', 'sales', 'f', %s, replace := true)", [coverage])
        count, inside = db.rows(
            """SELECT count(*), avg((units BETWEEN lower AND upper)::int)::float8 FROM f JOIN later
               ON (store, item, day) = ((series ->> 'store')::int, series ->> 'item', at::date)"""
        )[0]
        assert count == 60 * 14 and inside == pytest.approx(coverage, abs=0.07)


def test_new_series_need_no_refit_and_change_no_other(db):
    db.run("""CREATE VIEW more AS SELECT store, item, day, promotion, units::float8 FROM sales UNION ALL
              SELECT 99, item, day, promotion, 1000 * units FROM sales WHERE store = 1 AND item = 'tea'""")
    before, after = forecasts(db), forecasts(db, "more")
    tea = np.array(before['{"item": "tea", "store": 1}'])
    assert np.array(after.pop('{"item": "tea", "store": 99}')) == pytest.approx(1000 * tea, rel=1e-4)
    assert after == before


def test_a_forecast_has_the_same_bits_whatever_is_forecast_with_it(db):
    """So it does not depend on how the segments divide the series."""
    db.run("CREATE VIEW ragged AS SELECT * FROM sales WHERE day >= date '2025-01-01' + 17 * store + length(item)")
    together = forecasts(db, "ragged")
    for chosen in ("store = 2 AND item = 'jam'", "store = 5", "item < 'd'"):
        db.run(f"CREATE OR REPLACE VIEW few AS SELECT * FROM ragged WHERE {chosen}")
        found = forecasts(db, "few")
        assert found and found == {key: together[key] for key in found}


def test_a_backtest_says_if_the_network_was_trained_on_its_values(db):
    for source, notices in ("sales", 1), ("made_up", 0):
        db.notices.clear()
        fits.evaluate(db, "demand", source)
        assert len(fits.notices(db, "may flatter")) == notices


def test_it_is_copied_renamed_and_dropped(db):
    before = fits.relations(db)
    db.run("SELECT madlib_copy('demand', 'spare'); SELECT madlib_rename('spare', 'kept')")
    assert forecasts(db, model="kept") == forecasts(db)
    assert fits.history(db, "kept", "validation", "mase") == fits.history(db, "demand", "validation", "mase")
    db.run("SELECT madlib_drop('kept')")
    assert fits.relations(db) == before


def test_the_network_gives_every_series_a_sound_forecast(db):
    table(db, f"SELECT 1 AS store, k AS item, t AS day, false AS promotion, y AS units FROM ({untidy_rows()}) untidy")
    assert_sound({json.loads(key)["item"]: np.array(rows).T for key, rows in forecasts(db, "s").items()})


def test_a_forecast_writes_nothing_and_needs_only_its_columns(db):
    expected = forecasts(db)
    with ordinary_role(db) as role:
        db.run(f"GRANT SELECT ON demand TO {role}; GRANT SELECT (store, item, day, units) ON sales TO {role}")
        with acting_as(db, role):
            assert '"promotion"' in db.error("SELECT * FROM madlib_forecast('demand', 'sales')").message_primary
        db.run(f"GRANT SELECT (promotion) ON sales TO {role}")
        with acting_as(db, role):
            db.run("BEGIN READ ONLY")
            assert forecasts(db) == expected and fits.evaluate(db, "demand", "sales")["mase"] > 0
            db.run("COMMIT")
        db.run(f"REVOKE SELECT ON demand FROM {role}")
        with acting_as(db, role):
            assert db.error("SELECT * FROM madlib_forecast('demand', 'sales')").sqlstate == "42501"


def test_it_is_described_listed_and_has_a_history(db):
    parts = db.dicts("SELECT * FROM madlib_describe('demand')")
    columns = [(part["part"], part["name"]) for part in parts if part["part"] != "layer"]
    assert columns == [
        ("series", "store"),
        ("series", "item"),
        ("time", "day"),
        ("feature", "promotion"),
        ("target", "units"),
    ]
    assert 4 * sum(part["weights"] or 0 for part in parts) == len(fits.weights(db, "demand"))
    assert db.value("SELECT task FROM madlib_models() WHERE model = %s", [f"{db.schema}.demand"]) == "forecasting"
    trained, validated = (fits.history(db, "demand", split, "mase") for split in ("training", "validation"))
    assert len(trained) > len(validated) > 1 and min(validated) < validated[0]


@pytest.mark.parametrize(
    "call",
    [
        "SELECT madlib_predict('demand', s) FROM sales s",
        "SELECT madlib_predict_proba('demand', '{}')",
        "SELECT madlib_predict_raw('demand', '{}')",
        "SELECT * FROM madlib_score('demand', 'sales', 'store')",
        "SELECT madlib_predict_table('demand', 'sales', 'out', 'store')",
        "SELECT * FROM madlib_importance('demand', 'sales')",
        "SELECT * FROM madlib_confusion('demand', 'sales')",
        "SELECT madlib_export('demand')",
        "SELECT madlib_explain('demand', '{}')",
        "SELECT madlib_predict_interval('demand', '{}')",
        "SELECT * FROM madlib_roc('demand', 'sales')",
        "SELECT * FROM madlib_drift('demand', 'sales')",
        "SELECT * FROM madlib_cross_validate('demand', 'sales')",
        "SELECT madlib_fit('sales', 'demand', 'units', warm_start := true)",
    ],
)
def test_functions_for_rows_name_the_one_to_use(db, call):
    error = db.error(call)
    assert error.sqlstate == "42809" and "forecasts series" in error.message_primary
    assert "madlib_forecast" in error.message_hint


def test_the_report_draws_series_with_their_bands(db):
    page = Page(render(gather(Extension(db.connection), "demand", None)))
    assert page.texts.count("80% interval") == 6 and any(text.startswith("item ") for text in page.texts)
    total = db.value("SELECT sum(forecast) FROM madlib_forecast('demand', 'sales')")
    assert f"The forecasts of 60 series add up to {total:,.0f}." in page.texts
    db.run("CREATE VIEW past AS SELECT * FROM sales WHERE units IS NOT NULL")
    page = Page(render(gather(Extension(db.connection), "demand", "past")))
    assert {"smape", "rmsse", "bias", "actual_total", "forecast_total"} <= set(page.texts)
    assert any("needs future values" in text for text in page.texts)


def test_it_survives_a_dump(db, tmp_path):
    with scratch_database() as dsn:
        dump_and_restore(db.dsn, dsn, "custom", tmp_path / "dump", server_bin())
        with closing(Database(dsn, db.schema)) as restored:
            assert forecasts(restored) == forecasts(db)
            assert len(restored.value("SELECT madlib_drop('demand')")) == 2


@pytest.mark.parametrize(
    "change",
    [
        {"horizon": 15},
        {"units": 8},
        {"clock": None},
        {"clock": {"unit": "time", "size": 0}},
        {"seasons": [10**9]},
        {"effects": []},
        {"blend": [2, 0, 0]},
        {"stretches": [[1]]},
        {"time_type": "date); --"},
    ],
    ids=str,
)
def test_a_damaged_forecaster_is_refused(db, change):
    encoding = db.value("SELECT encoding FROM demand")
    encoding["targets"][0].update(change)
    db.run("BEGIN; UPDATE demand SET encoding = %s", [json.dumps(encoding)])
    error = db.error("SELECT * FROM madlib_forecast('demand', 'sales')")
    assert error.message_primary.startswith("the stored model is damaged")


@soak_only
def test_the_bits_depend_on_the_seed_and_not_on_how_the_rows_lie(db):
    table(db, "SELECT * FROM sales ORDER BY md5(day || item || store)", "shuffled")
    models = []
    for source, seed in ("sales", 0), ("shuffled", 0), ("sales", 1):
        fit(db, source, target="units", series=KEYS, horizon=7, features=["promotion"], shards=3, epochs=2, seed=seed)
        models.append((fits.weights(db, "m"), db.value("SELECT encoding::text FROM m")))
    assert models[0] == models[1] and models[0][0] != models[2][0]
