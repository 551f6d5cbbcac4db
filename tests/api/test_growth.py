"""A warm start on a table that has gained categories, ids, tags and dates."""

import datetime

import numpy as np
import pytest

from tests.support import fits
from tests.support.soak import soak_only

COLUMNS = "month int, tier text, depot text, seller_id int, extras text[], day date, weight float8, fee float8"
FEATURES = ["tier", "depot", "seller_id", "extras", "day", "weight"]
TIERS = {"bronze": 0, "gold": 10, "aluminium": -30, "platinum": 40}


def drawn(rows, days, seed):
    """After day 90 there are new tiers, depots, sellers and a tag, weights may be missing, and summer costs more."""
    random = np.random.default_rng(seed)
    for _ in range(rows):
        day = int(random.integers(days))
        more = 2 if day > 90 else 1
        tier = [*TIERS][random.integers(2 * more)]
        depot, seller = int(random.integers(12 * more)), int(random.integers(20 * more))
        extras = [tag for tag in ["box", "rush"][:more] if random.random() < 0.4]
        weight = None if more > 1 and random.random() < 0.1 else random.normal()
        fee = TIERS[tier] + 15 * np.sin(depot) + 15 * np.cos(3 * seller) + 25 * ("rush" in extras)
        fee += 20 if weight is None else 5 * weight
        fee += 30 * (170 < day < 260) + random.normal()
        date = datetime.date(2025, 1, 1) + datetime.timedelta(day)
        yield day // 30, tier, f"depot {depot}", seller * 37 % 41, extras, date, weight, float(fee)


@pytest.fixture(scope="module", autouse=True)
def _tables(db):
    fits.load(db, "spring", COLUMNS, drawn(500, 90, 0))
    fits.load(db, "year", COLUMNS, drawn(1500, 365, 1))
    fits.load(db, "fresh", COLUMNS, drawn(500, 365, 2))


def predictions(db, model, source):
    return db.column(f"SELECT madlib_predict('{model}', r)::float8 FROM {source} r ORDER BY fee")


@soak_only
@pytest.mark.parametrize("trials", [None, 4], ids=["one network", "submodels"])
def test_a_grown_model_starts_with_its_old_predictions(db, trials):
    fits.fit(db, "spring", "still", "fee", features=FEATURES, epochs=8, shards=1, trials=trials, replace=True)
    before = predictions(db, "still", "spring")
    fits.fit(db, "year", "still", "fee", warm_start=True, epochs=1, shards=1, optimizer="SGD(learning_rate=0)")
    assert predictions(db, "still", "spring") == pytest.approx(before, abs=0.05 * np.std(before))
    assert fits.features(db, "still")["day"]["has_season"] and fits.features(db, "still")["weight"]["flagged"]


def test_a_warm_start_learns_the_new_values_and_grows_only_once(db):
    fits.fit(db, "spring", "fees", "fee", features=FEATURES, epochs=8, shards=1)
    fits.fit(db, "year", "fees", "fee", warm_start=True, epochs=40, shards=1)
    assert fits.evaluate(db, "fees", "fresh")["r2"] > 0.96
    grown = fits.features(db, "fees")
    db.notices.clear()
    fits.fit(db, "year", "fees", "fee", warm_start=True, epochs=1, shards=1)
    assert fits.features(db, "fees") == grown and fits.notices(db, "grows") == []


def test_a_chain_of_dense_layers_grows_on_new_rows_alone_and_keeps_its_old_values(db):
    arguments = {"epochs": 15, "shards": 1, "optimizer": "Adam(learning_rate=0.05)"}
    fits.fit(db, "spring", "linear", "fee", features=["tier", "weight"], architecture=[], **arguments)
    fits.fit(
        db, "SELECT * FROM year WHERE tier IN ('aluminium', 'platinum')", "linear", "fee", warm_start=True, **arguments
    )
    fees = {
        tier: float(db.value("SELECT madlib_predict('linear', %s)", [f'{{"tier": "{tier}", "weight": 0}}']))
        for tier in TIERS
    }
    assert [fees["platinum"] - fees["aluminium"], fees["gold"] - fees["bronze"]] == pytest.approx([70, 10], abs=7)


@soak_only
def test_a_network_that_cannot_grow_says_so(db):
    layers = [{"class_name": "Activation", "config": {"activation": "tanh"}}]
    fits.fit(db, "spring", "fixed", "fee", features=["tier"], architecture=layers, epochs=1, shards=1)
    fits.fit(db, "year", "fixed", "fee", warm_start=True, epochs=1, shards=1)
    assert fits.notices(db, 'the new values of "tier" stay unknown')


@soak_only
def test_many_new_categories_and_tags_get_embeddings_though_only_the_latest_rows_have_them(db):
    db.run("""CREATE TABLE visits AS SELECT date '2025-01-01' + n / 20 AS day, 'shop ' || shop AS shop,
                  ARRAY['tag ' || tag] AS tags, 10 * sin(shop) + 10 * cos(tag) AS spent
              FROM (SELECT n, n % CASE WHEN n < 5000 THEN 4 ELSE 120 END AS shop,
                           n / 3 % CASE WHEN n < 5000 THEN 5 ELSE 130 END AS tag FROM generate_series(1, 7000) n) r""")
    fits.fit(db, "SELECT * FROM visits WHERE day < '2025-03-01'", "spending", "spent", epochs=5, shards=1)
    fits.fit(db, "visits", "spending", "spent", warm_start=True, epochs=25, validation_by="day", shards=1)
    grown = fits.features(db, "spending")
    assert grown["shop"]["kind"] == "code" and grown["tags"]["slots"]
    assert fits.evaluate(db, "spending", "SELECT * FROM visits WHERE day > '2025-11-20'")["r2"] > 0.9
