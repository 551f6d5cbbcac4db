"""The fit's own validation split, and training on all the rows after it."""

import numpy as np
import pytest

from pgkeras.worker.data.grouping import fixes
from tests.support import fits
from tests.support.soak import soak_only

QUICK = {**fits.LINEAR, "epochs": 2, "batch_size": 64}


@pytest.fixture(scope="module", autouse=True)
def _tables(db):
    """Each of 300 members has ten visits and one outcome, which is pure luck."""
    random = np.random.default_rng(0)
    members = zip(range(300), random.random(300).tolist(), (random.random(300) < 0.5).tolist(), strict=True)
    fits.load(db, "members", "member_id int, height float8, left_us boolean", members)
    db.run("""CREATE TABLE visits AS
              SELECT *, sin(member_id * 10 + visit) AS spend, (member_id * 10 + visit) % 150 = 7 AS rare,
                     member_id % 4 AS region, (member_id % 4 = 1) AS in_north
              FROM members, generate_series(1, 10) visit""")


def split(db, target, features, **arguments):
    db.notices.clear()
    return fits.fit(db, "visits", "m", target, features=features, replace=True, **{**QUICK, **arguments})


@pytest.mark.parametrize("seed", range(2))
def test_a_rare_class_has_its_share_of_the_validation_rows(db, seed):
    result = split(db, "rare", ["spend"], validation_split=0.1, seed=seed)
    missed = (1 - result["validation_metrics"]["accuracy"]) * result["validation_rows"]
    assert missed == pytest.approx(2) and not fits.notices(db, "held out together")


@pytest.mark.parametrize("features", [["member_id", "spend"], ["height", "spend"]])
def test_the_rows_of_a_value_that_fixes_the_target_stay_together(db, features):
    result = split(db, "left_us", features, validation_split=0.2)
    assert fits.notices(db, f'the same "{features[0]}" have the same "left_us"')
    assert result["validation_rows"] in (590, 600, 610, 620)


def test_copies_of_a_row_stay_together_though_no_one_column_names_it(db):
    db.run(
        "CREATE VIEW copies AS SELECT member_id % 7 AS a, member_id % 9 AS b, member_id % 5 AS c, left_us FROM visits"
    )
    result = fits.fit(db, "copies", "copied", "left_us", validation_split=0.2, **QUICK)
    assert fits.notices(db, "the same features") and result["validation_rows"] % 10 == 0


@pytest.mark.parametrize(("target", "feature"), [("in_north", "region"), ("rare", "member_id")])
def test_a_category_and_an_id_that_leaves_the_target_open_make_no_groups(db, target, feature):
    split(db, target, [feature, "spend"], validation_split=0.2)
    assert not fits.notices(db, "held out together")


@soak_only
def test_folds_keep_the_groups_that_the_fit_found(db):
    source = "SELECT 'member ' || member_id % 100 AS member, spend, member_id % 100 % 7 < 3 AS left_us FROM visits"
    arguments = {**QUICK, "epochs": 3, "validation_split": 0.2}
    assert fits.fit(db, source, "by_member", "left_us", **arguments)["metrics"]["accuracy"] > 0.95
    query = "SELECT max(value) FROM madlib_cross_validate('by_member', %s, 2) WHERE metric = 'accuracy'"
    assert db.value(query, [source]) < 0.7


@soak_only
def test_an_id_that_alone_tells_the_target_is_still_learnt(db):
    db.run("""CREATE VIEW priced AS
              SELECT 'item ' || n % 250 AS item, sin(n) AS noise, 9 + 4 * sin(n % 250 * 5.1) AS price
              FROM generate_series(1, 6000) n""")
    assert fits.fit(db, "priced", "prices", "price")["validation_metrics"]["r2"] < 0.1
    assert fits.evaluate(db, "prices", "priced")["r2"] > 0.95


def test_a_rounded_measure_that_decides_the_class_is_no_id():
    key = np.random.default_rng(0).integers(0, 500, 3000)
    luck = np.random.default_rng(1).integers(0, 2, 500)
    assert fixes(key, luck[key], 1.0) and not fixes(key, (key > 250).astype(int), 1.0)
    flips = np.random.default_rng(2).random(3000) < 0.07
    assert fixes(key, luck[key] ^ flips, 1.0) and not fixes(key, (key > 250) ^ flips, 1.0)


def test_the_latest_rows_are_learnt_with_their_new_category(db):
    db.run("""CREATE TABLE bills AS
              SELECT date '2025-01-01' + n / 5 AS day, plan,
                     CASE plan WHEN 'new' THEN 9.5 ELSE n % 2 END + sin(n) / 9 AS bill
              FROM (SELECT n, CASE WHEN n > 560 THEN 'new' ELSE 'old ' || n % 2 END AS plan
                    FROM generate_series(1, 600) n) made""")
    arguments = {**QUICK, "epochs": 12, "features": ["plan"], "validation_by": "day"}
    result = fits.fit(db, "bills", "billed", "bill", **arguments)
    assert result["validation_metrics"]["mae"] > 4 and fits.evaluate(db, "billed", "bills")["mae"] < 0.5


def test_a_new_default_network_predicts_the_base_rate(db):
    fits.fit(
        db,
        "visits",
        "untrained",
        "rare",
        features=["spend"],
        epochs=1,
        optimizer="SGD(learning_rate=1e-9)",
        batch_size=512,
    )
    expected = db.value(
        "SELECT sum((probabilities ->> 'true')::float8) FROM madlib_score('untrained', 'visits', 'visit')"
    )
    assert expected == pytest.approx(20, rel=0.2)
