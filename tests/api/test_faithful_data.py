"""A fit learns from the data as it is, or says what it changed."""

import json
import threading

import numpy as np
import pytest

from tests.support import fits
from tests.support.networks import layer, sequential
from tests.support.roles import ordinary_role
from tests.support.watching import wait_until

ONCE = {"architecture": [], "epochs": 1, "replace": True}


def every_form(db, model, source):
    """The numbers of the row form, if the table form agrees."""
    by_row = db.column(f"SELECT madlib_predict(%s, r)::float8 FROM {source} r ORDER BY id", [model])
    assert fits.predicted_table(db, model, source) == pytest.approx(by_row, rel=1e-5)
    return by_row


@pytest.fixture(scope="module")
def sizes(db):
    db.run("""CREATE TABLE sizes AS SELECT i AS id, (ARRAY['1.50', '007', '0.1234567', '20', 'XL'])[i % 5 + 1] AS size,
                  i % 5 + 0.5 AS y FROM generate_series(1, 50) i""")
    fits.fit(db, "sizes", "by_size", "y", features=["size"], **ONCE)
    db.run("CREATE VIEW spelt AS SELECT * FROM sizes WHERE size <> 'XL'")
    return every_form(db, "by_size", "spelt")


@pytest.mark.parametrize("sql_type", ["numeric", "numeric(12, 9)", "float8", "real"])
def test_a_text_column_that_became_numeric_keeps_its_categories(db, sizes, sql_type):
    db.run("DROP TABLE IF EXISTS counted")
    db.run(f"CREATE TABLE counted AS SELECT id, size::{sql_type} AS size FROM spelt")
    assert every_form(db, "by_size", "counted") == pytest.approx(sizes, rel=1e-5)
    assert len(set(sizes)) == 4 and not fits.notices(db, "never saw")


def test_citext_values_that_its_type_takes_as_equal_are_one(db):
    if not db.rows("SELECT 1 FROM pg_available_extensions WHERE name = 'citext'"):
        pytest.skip("the server has no citext")
    db.run("""CREATE EXTENSION citext;
              CREATE TABLE pets AS SELECT i AS id, (ARRAY['Cat', 'cat', 'DOG', 'Dog', 'Dog'])[i % 5 + 1]::citext AS pet,
                  (i % 5 / 2 > 0)::int + 0.5 AS y FROM generate_series(0, 49) i""")
    fits.fit(db, "pets", "by_pet", "y", features=["pet"], **ONCE)
    assert fits.features(db, "by_pet")["pet"]["values"] == ["cat", "dog"]
    db.run("CREATE VIEW shouted AS SELECT id, upper(pet::text)::citext AS pet FROM pets")
    assert every_form(db, "by_pet", "shouted") == every_form(db, "by_pet", "pets")
    assert len(set(every_form(db, "by_pet", "pets"))) == 2

    fits.fit(db, "pets", "which_pet", "pet", features=["y"], epochs=20, **fits.LINEAR)
    assert db.value("SELECT encoding FROM which_pet")["targets"][0]["labels"] == ["Cat", "Dog"]
    assert fits.evaluate(db, "which_pet", "pets")["accuracy"] == 1
    assert db.rows("SELECT * FROM madlib_confusion('which_pet', 'pets')") == [("Cat", "Cat", 20), ("Dog", "Dog", 30)]


@pytest.mark.parametrize("name", ["id", "row_id", "Unnamed: 0", "n"])
def test_a_row_number_alone_is_nothing_to_learn_from(db, name):
    db.run(
        f"DROP VIEW IF EXISTS listed;"
        f'CREATE VIEW listed AS SELECT i AS "{name}", i > 20 AS y FROM generate_series(1, 40) i'
    )
    error = fits.refusal(db, "listed", "y")
    assert "no column to learn from" in error.message_primary and "a row number" in error.message_detail
    assert fits.fit(db, "listed", "by_position", "y", features=[name], **ONCE)["features"] == [name]


def test_a_lone_column_that_counts_up_under_another_name_is_used_with_a_warning(db):
    db.run("CREATE VIEW years AS SELECT i AS year, 2.5 * i AS y FROM generate_series(1981, 2020) i")
    assert fits.fit(db, "years", "trend", "y", **ONCE)["features"] == ["year"]
    assert [text[:8] for text in db.notices if "looks like a row number" in text] == ["WARNING:"]


def test_scales_and_categories_come_from_the_training_rows_alone(db):
    db.run("""CREATE TABLE powers AS SELECT i AS id, 2.0 ^ i AS x, 'kind ' || i AS kind, 3.0 * 2 ^ i + 0.5 AS y
              FROM generate_series(0, 15) i""")
    result = fits.fit(db, "powers", "halved", "y", features=["x", "kind"], validation_split=0.5, **ONCE)
    features = fits.features(db, "halved")
    # The sum of some powers of two tells which they were.
    total = round(features["x"]["mean"] * result["rows"])
    trained = [i for i in range(16) if total >> i & 1]
    assert len(trained) == result["rows"] < 16
    assert features["x"]["scale"] == pytest.approx(np.std([2.0**i for i in trained]))
    target = db.value("SELECT encoding FROM halved")["targets"][0]
    assert target["mean"] == pytest.approx(3 * features["x"]["mean"] + 0.5)
    held_out = [features["kind"]["values"][position] for position in features["kind"]["untrained"]]
    assert set(held_out) == {f"kind {i}" for i in range(16) if i not in trained}
    answers = {
        db.value("SELECT madlib_predict('halved', %s)", [json.dumps({"x": 1, "kind": kind})])
        for kind in (*held_out, "never seen")
    }
    assert len(answers) == 1


@pytest.mark.postgres_only("a row security policy is what pauses the fit, and Greenplum 6 has none")
def test_rows_that_arrive_during_a_fit_do_not_reach_it(db, connect):
    db.run("""CREATE TABLE growing AS SELECT i % 7 AS x, 'c' || i % 2 AS y FROM generate_series(1, 60) i;
              CREATE FUNCTION pause() RETURNS boolean LANGUAGE sql STABLE
                  AS 'SELECT pg_catalog.pg_advisory_xact_lock_shared(77) IS NOT NULL';
              ALTER TABLE growing ENABLE ROW LEVEL SECURITY; CREATE POLICY slow ON growing USING (pause())""")
    with ordinary_role(db) as role:
        db.run(f"GRANT ALL ON growing TO {role}; SELECT pg_advisory_lock(77)")
        analyst, results = connect(role), []
        fit = threading.Thread(target=lambda: results.append(fits.fit(analyst, "growing", "early", "y", **ONCE)))
        fit.start()
        wait_until(lambda: db.rows("SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"))
        db.run("INSERT INTO growing VALUES (NULL, 'late'); SELECT pg_advisory_unlock(77)")
        fit.join()
        assert results[0]["rows"] == 60
        assert db.value("SELECT encoding FROM early")["targets"][0]["labels"] == ["c0", "c1"]
        analyst.close()


@pytest.fixture(scope="module")
def visits(db):
    db.run("""CREATE TABLE visits AS SELECT i AS id, sin(i) AS x, 20.5 + 9 * sin(i) AS y FROM generate_series(1, 200) i;
              CREATE VIEW balances AS SELECT x, y - 15 AS y FROM visits""")


@pytest.mark.usefixtures("visits")
@pytest.mark.parametrize("loss", ["poisson", "MeanSquaredLogarithmicError"])
def test_a_loss_for_counts_needs_their_true_zero(db, loss):
    assert "never negative" in fits.refusal(db, "balances", "y", loss=loss).message_primary
    fits.fit(db, "visits", "centred", "y", **ONCE)
    error = fits.refusal(db, "visits", "y", model="centred", warm_start=True, loss=loss)
    assert error.message_primary == f'a warm start cannot change the loss to "{loss}"'

    fits.fit(db, "visits", "counter", "y", loss=loss, epochs=10, replace=True, shards=1, **fits.LINEAR)
    fits.fit(db, "visits", "counter", "y", warm_start=True, epochs=10, shards=1)
    assert fits.evaluate(db, "counter", "visits")["r2"] > 0.95
    assert "never negative" in fits.refusal(db, "balances", "y", model="counter", warm_start=True).message_primary


@pytest.mark.usefixtures("visits")
def test_an_output_that_cannot_reach_the_target_is_warned_of(db):
    network = sequential([1], layer("Dense", units=1, activation="sigmoid"))
    fits.fit(db, "visits", "squashed", "y", architecture=network, epochs=1)
    assert any(text.startswith("WARNING") and "sigmoid cannot cover" in text for text in db.notices)


@pytest.mark.usefixtures("visits")
def test_slots_of_the_same_size_but_another_meaning_are_not_reused(db):
    weights = []
    for lose_state in False, True:
        fits.fit(db, "visits", "resumed", "y", optimizer="RMSprop(centered=True)", **ONCE)
        db.run("DELETE FROM resumed_state WHERE %s", [lose_state])
        fits.fit(db, "visits", "resumed", "y", optimizer="RMSprop(momentum=0.9)", epochs=1, warm_start=True)
        weights.append(fits.weights(db, "resumed"))
    assert weights[0] == weights[1] and len(fits.notices(db, "starts afresh")) == 2
