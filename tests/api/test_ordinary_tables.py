"""With three names and nothing else, madlib_fit learns what real tables hold. A plain network misses each threshold."""

import re

import numpy as np
import pandas as pd
import pytest

from tests.support import fits

ROWS, TEST_ROWS = 9000, 2000
EFFECTS = ["shop", "zip", "sold_at", "weight", "ends"]


@pytest.fixture(scope="module")
def sales(db):
    """Each column in EFFECTS adds a variance of about 1, and the noise one of 0.04. The test rows come later."""
    random = np.random.default_rng(0)
    shop, area = random.integers(0, 400, ROWS), random.integers(0, 300, ROWS)
    sold_at = pd.Timestamp("2022-01-01") + pd.to_timedelta(np.sort(random.uniform(0, 1100, ROWS)), "D").round("s")
    weight = random.lognormal(0, 2, ROWS)
    days_left = np.where(random.random(ROWS) < 0.05, 9999, random.integers(0, 300, ROWS))
    calendar = (sold_at.day_of_week > 4) * 1.3 + (sold_at.hour // 8 == 1) * 1.2
    calendar += 0.8 * np.sin(sold_at.day_of_year / 58.1)
    price = sum(
        [
            random.normal(size=400)[shop],
            random.normal(size=300)[area],
            calendar,
            1.4 * np.sin(1.5 * np.log(weight)),
            2.0 * (days_left > 160),
            random.normal(0, 0.2, ROWS),
        ]
    )
    weight[5] = 1e12
    ends = np.where(days_left == 9999, "9999-12-31", (np.datetime64("2025-01-01") + days_left).astype(str))
    codes = [f"{each * 331:05}" for each in area]
    columns = [range(ROWS), (shop * 7 + 1000).tolist(), codes, sold_at, weight.tolist(), ends.tolist(), price.tolist()]
    types = "id int PRIMARY KEY, shop int, zip text, sold_at timestamp, weight float8, ends date, price float8"
    rows = list(zip(*columns, strict=True))
    fits.load(db, "sales", types, rows[:-TEST_ROWS])
    fits.load(db, "later", types, rows[-TEST_ROWS:])
    db.notices.clear()
    fits.fit(db, "sales", "prices", "price")
    return fits.notices(db)


def test_ids_codes_the_calendar_and_outliers_are_all_learnt(db, sales):
    """Missing any one of them would leave under 0.82."""
    assert fits.evaluate(db, "prices", "later")["r2"] >= 0.93


def test_outliers_are_named_and_postal_codes_are_not_taken_for_numbers(sales):
    assert [text.split(",")[:2] for text in sales if "column" in text] == [
        ['column "weight" has a few values', " such as 1000000000000"],
        ['column "ends" has a few values', " such as 9999-12-31"],
    ]


def test_describe_shows_what_each_column_became(db, sales):
    details = dict(db.rows("SELECT name, details FROM madlib_describe('prices') WHERE part = 'feature'"))
    assert re.search(r"an embedding for each of (39\d|400) values", details["shop"])
    assert details["zip"].startswith("an embedding for each of '00000', '00331'")
    assert details["sold_at"].startswith("weekday, hour, day of the year, day of the month, trend")
    assert details["weight"].endswith("16 bins")


def test_importance_speaks_of_the_tables_columns(db, sales):
    importance = dict(db.rows("SELECT feature, importance FROM madlib_importance('prices', 'later')"))
    assert sorted(importance) == sorted(EFFECTS)
    assert min(importance.values()) > 0.1 * db.value("SELECT encoding FROM prices")["targets"][0]["scale"] ** 2


def test_unseen_codes_share_one_embedding(db, sales):
    changed = "SELECT shop, %s::text AS zip, sold_at, weight, ends FROM later WHERE id = 8000"
    first, second, null, known = (
        db.value(f"SELECT madlib_predict('prices', r) FROM ({changed}) r", [code])
        for code in ("nowhere", "99999", None, "00000")
    )
    assert first == second == null != known


def test_a_row_and_a_table_get_the_same_answers(db, sales):
    db.run("CREATE VIEW some_later AS SELECT * FROM later WHERE id % 10 = 0")
    by_row = db.column("SELECT madlib_predict('prices', r)::float8 FROM some_later r ORDER BY id")
    assert fits.predicted_table(db, "prices", "some_later") == pytest.approx(by_row, abs=1e-4)


def test_a_warm_start_goes_on_from_where_the_fit_ended(db, sales):
    db.run("BEGIN")
    fits.fit(db, "sales", "prices", "price", warm_start=True, epochs=1)
    assert fits.evaluate(db, "prices", "later")["r2"] >= 0.93


def test_its_architecture_can_be_given_to_a_fit_on_other_columns(db, sales):
    architecture = db.value("SELECT model_arch FROM prices")
    fits.fit(db, "later", "copied", "price", architecture=architecture, features=["zip", "ends"], epochs=8)
    assert fits.evaluate(db, "copied", "later")["r2"] >= 0.3


def test_a_skewed_target_is_predicted_in_its_units_and_without_bias(db):
    random = np.random.default_rng(1)
    size, age = random.normal(size=(2, 6000))
    expected = 1000 * np.exp(1.1 * size - 0.5 * age)
    claims = expected * random.gamma(4, 1 / 4, 6000)
    rows = list(zip(range(6000), size.tolist(), age.tolist(), claims.tolist(), strict=True))
    for table, some in ("claims", rows[:4000]), ("new_claims", rows[4000:]):
        fits.load(db, table, "id int PRIMARY KEY, size float8, age float8, amount float8", some)
    fits.fit(db, "claims", "amounts", "amount")
    predicted, truth = np.array(fits.predicted_table(db, "amounts", "new_claims")), expected[4000:]
    assert predicted.mean() == pytest.approx(truth.mean(), rel=0.08)  # A model of the logarithm is 12% low.
    assert predicted.min() >= 0
    assert np.median(np.abs(predicted / truth - 1)) < 0.1


def test_a_date_after_the_known_ones_is_not_taken_for_the_marker_of_no_end(db, sales):
    changed = "SELECT shop, zip, sold_at, weight, %s::date AS ends FROM later WHERE id = 8000"
    soon, far = (
        db.value(f"SELECT madlib_predict('prices', r)::float8 FROM ({changed}) r", [day])
        for day in ("2026-01-01", "2426-01-01")  # The calendar repeats after 400 years.
    )
    assert soon == pytest.approx(far, abs=1e-4)


@pytest.fixture(scope="module")
def visits(db):
    db.run("""CREATE TABLE visits AS SELECT i AS id, md5((i % 15)::text)::uuid AS customer, 'z' || i % 3 AS zip,
                  i % 15 % 4 + i % 3 AS calls FROM generate_series(1, 300) i""")
    return fits.fit(db, "visits", "callers", "calls", loss="poisson", epochs=20)


def test_uuids_are_codes_and_a_loss_for_counts_means_regression(db, visits):
    assert (visits["task"], visits["features"]) == ("regression", ["customer", "zip"])
    assert fits.evaluate(db, "callers", "visits")["r2"] > 0.9


def test_text_that_has_become_padded_keeps_its_categories(db, visits):
    db.run("CREATE VIEW padded AS SELECT id, customer, zip::char(5) AS zip FROM visits")
    expected = fits.predicted_table(db, "callers", "visits")
    # The rows of the view may reach a batch in another order, which changes the last bits of a matrix product.
    assert fits.predicted_table(db, "callers", "padded") == pytest.approx(expected)
    assert fits.raw(db, "callers", "padded").tolist() == fits.raw(db, "callers", "visits").tolist()


def test_numbers_that_are_taken_for_classes_are_told_the_other_way(db, visits):
    db.run("CREATE VIEW graded AS SELECT zip, calls AS grade FROM visits")
    fits.fit(db, "graded", "as_classes", "grade", architecture=[], epochs=1)
    assert fits.notices(db, """if "grade" is a count or an amount, pass task := 'regression'""")
