"""A few values far outside the rest are named in a NOTICE, and do not decide the model."""

import json

import pytest

from tests.support import fits

QUICK = {"epochs": 10, "shards": 1, "replace": True, **fits.LINEAR}


@pytest.fixture(scope="module", autouse=True)
def _clean(db):
    db.run("""CREATE TABLE clean AS SELECT i AS id, sin(i) AS x, date '2020-01-01' + (300 * sin(i))::int AS day,
                  50 + 9 * sin(i) AS y FROM generate_series(1, 300) i""")


def train(db, feature, target="y", **arguments):
    """On `clean`, but for the given expressions."""
    db.run(f"DROP VIEW IF EXISTS dirty; CREATE VIEW dirty AS SELECT {feature}, {target} AS y FROM clean")
    fits.fit(db, "dirty", "m", "y", **{**QUICK, **arguments})
    return fits.notices(db, "far outside the rest")


def predict(db, **row):
    return db.value("SELECT madlib_predict('m', %s)::float8", [json.dumps(row)])


@pytest.mark.parametrize("outlier", ["1e12", "-999999"])
def test_an_outlying_feature_value_counts_as_just_outside_the_rest(db, outlier):
    (notice,) = train(db, f"CASE WHEN id = 7 THEN {outlier} ELSE x END AS x", loss="huber")
    assert f'column "x" has a few values, such as {float(outlier):.0f}' in notice
    assert fits.evaluate(db, "m", "clean")["r2"] > 0.95
    assert predict(db, x=float(outlier)) == predict(db, x=float(outlier) / 1000) == pytest.approx(50, abs=40)


def test_a_date_that_marks_no_end_leaves_the_others_apart(db):
    (notice,) = train(db, "CASE WHEN id % 20 = 0 THEN '9999-12-31' ELSE day END AS day", loss="mae")
    assert "such as 9999-12-31" in notice
    assert predict(db, day="2020-10-01") - predict(db, day="2019-04-01") > 8


def test_the_row_of_an_outlying_target_is_passed_over_unless_the_hint_is_followed(db):
    target = "CASE WHEN id = 7 THEN 1e9 ELSE y END"
    (notice,) = train(db, "x", target)
    assert fits.evaluate(db, "m", "clean")["r2"] > 0.99
    assert fits.evaluate(db, "m", "dirty")["mae"] == pytest.approx(1e9 / 300, rel=1e-3)  # It hides nothing.

    db.notices.clear()
    assert train(db, "x", target, encoding=notice.partition("encoding := ")[2].strip("'"), epochs=1) == []
    assert db.value("SELECT encoding FROM m")["targets"][0]["mean"] == pytest.approx(1e9 / 300, rel=1e-3)


@pytest.mark.parametrize("values", ["exp(8 * x)", "(id % 50 = 0)::int * 1e6", "x + (id % 4 = 0)::int * 1e3"])
def test_a_long_tail_a_rare_flag_and_a_second_cluster_are_not_outliers(db, values):
    assert train(db, f"{values} AS x", epochs=1) == []
