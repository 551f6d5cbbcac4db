"""Shards are averaged several times in an epoch, with momentum. `make bench ARGS=averaging` shows it on real tables."""

import json

import numpy as np
import pytest

from pgkeras.engine.driver.rounds import batch_size_for, round_plan_for, with_matched_rate
from pgkeras.spec.calls import Call
from pgkeras.spec.messages.training import RoundPlan
from pgkeras.spec.recipe import Recipe
from tests.support import fits

NORMALISED = [
    {"class_name": "Dense", "config": {"units": 16, "use_bias": False}},
    {"class_name": "BatchNormalization", "config": {}},
    {"class_name": "ReLU", "config": {}},
    {"class_name": "Dropout", "config": {"rate": 0.05}},
]
# Eight shards then take four rounds, which cut some of their three buffers in two.
FIT = {"architecture": NORMALISED, "optimizer": "Adam(learning_rate=0.01)", "batch_size": 16, "buffer_size": 200}
FIT |= {"threads": 1, "validation_split": 0}


@pytest.fixture(scope="module")
def straight(db):
    """The weights after four epochs on eight shards."""
    db.run(
        """CREATE TABLE saddle AS SELECT i AS id, x, z, x * z AS y FROM (
               SELECT i, i * 7919 % 1009 / 504.0 - 1 AS x, i * 104729 % 997 / 498.0 - 1 AS z
               FROM generate_series(1, 4000) i) points"""
    )
    fits.fit(db, "saddle", "straight", "y", shards=8, epochs=4, **FIT)
    return fits.weights(db, "straight")


def test_a_warm_start_continues_the_momentum_between_rounds(db, straight):
    fits.fit(db, "saddle", "resumed", "y", shards=8, epochs=2, **FIT)
    assert db.value("SELECT count(*) FROM resumed_state WHERE section = 'previous_mean'") == 1
    fits.fit(db, "saddle", "resumed", "y", shards=8, epochs=2, warm_start=True, **FIT)
    assert fits.weights(db, "resumed") == straight


def test_rounds_give_the_same_bits_when_workers_cannot_keep_their_rows(db, straight):
    setting = "DO LANGUAGE plpython3u 'from pgkeras.engine.driver import streaming as s; s.MAX_KEPT_BYTES = {}'"
    db.run(setting.format(20_000))  # Room for some of the shards.
    try:
        fits.fit(db, "saddle", "streamed", "y", shards=8, epochs=4, **FIT)
    finally:
        db.run(setting.format('__import__("pgkeras.protocol").protocol.MAX_KEPT_BYTES'))
    assert fits.weights(db, "streamed") == straight


def test_eight_shards_with_batch_normalisation_predict_about_as_well_as_one(db, straight):
    fits.fit(db, "saddle", "alone", "y", shards=1, epochs=4, **FIT)
    alone, sharded = (fits.evaluate(db, model, "saddle")["r2"] for model in ("alone", "straight"))
    assert sharded > alone - 0.02 > 0.9


def test_the_rounds_of_an_epoch_take_every_row_once(db, straight):
    still = {"architecture": [], "optimizer": "SGD(learning_rate=0)", "batch_size": 7, "buffer_size": 200}
    trained = fits.fit(db, "saddle", "still", "y", shards=8, epochs=2, validation_split=0, **still)["metrics"]
    evaluated = fits.evaluate(db, "still", "saddle")
    assert [trained["mae"], trained["rmse"]] == pytest.approx([evaluated["mae"], evaluated["rmse"]], rel=1e-6)


def test_embeddings_that_few_shards_see_are_learned(db):
    """Each of 600 words has three rows, so most of the eight shards never see it."""
    db.run("""CREATE TABLE words AS SELECT ARRAY[i % 600] AS word, sin(i % 600 * 7) AS y
              FROM generate_series(1, 1800) i""")
    network = [{"class_name": "Embedding", "config": {"input_dim": 600, "output_dim": 4}}]
    network += [{"class_name": "Flatten", "config": {}}]
    arguments = {"optimizer": "Adam(learning_rate=0.01)", "batch_size": 4, "epochs": 5, "validation_split": 0}
    fits.fit(db, "words", "embedded", "y", architecture=network, shards=8, **arguments)
    assert fits.evaluate(db, "embedded", "words")["r2"] > 0.95


def test_madlibs_fit_takes_one_plain_mean_in_an_iteration(db):
    """With no gradient but a penalty's, each step shrinks the weight by a hundredth, whatever the rows."""
    db.run("CREATE TABLE zeros AS SELECT ARRAY[0]::real[] AS x, ARRAY[0.5]::real[] AS y FROM generate_series(1, 256)")
    db.run("SELECT training_preprocessor_dl('zeros', 'packed', 'y', 'x', 32)")
    unit = {"units": 1, "use_bias": False, "kernel_regularizer": {"class_name": "L2", "config": {"l2": 0.5}}}
    layers = [{"class_name": "Dense", "config": {**unit, "batch_input_shape": [None, 1]}}]
    network = json.dumps({"class_name": "Sequential", "config": {"layers": layers}})
    db.run("SELECT load_keras_model('networks', %s, %s)", [network, np.float32(1).tobytes()])
    compiling = "loss=mse, optimizer=SGD(lr=0.01)"
    db.run("SELECT madlib_keras_fit('packed', 'plain', 'networks', 1, %s, 'batch_size=1', 2)", [compiling])
    key = "gp_segment_id" if db.is_greenplum else "()"
    rows = np.array(db.column(f"SELECT sum(x_shape[1])::int FROM packed GROUP BY {key}"))
    assert np.frombuffer(fits.weights(db, "plain"), np.float32) == pytest.approx(
        np.average(0.99**rows, weights=rows) ** 2, rel=1e-4
    )


@pytest.mark.parametrize(("rows", "most"), [(9_999, 1), (10_000, 2)])
def test_the_default_number_of_shards_follows_the_rows(db, rows, most):
    db.run(f"BEGIN; CREATE TABLE sized AS SELECT sin(i) AS x, cos(i) AS y FROM generate_series(1, {rows}) i")
    fits.fit(db, "sized", "by_rows", "y", epochs=1, **fits.LINEAR)
    sites = db.value("SELECT count(*) FROM gp_dist_random('gp_id')") if db.is_greenplum else 1
    assert db.value("SELECT (arguments ->> 'shards')::int FROM by_rows_summary") == min(most, sites)


@pytest.mark.parametrize(
    ("optimizer", "rows", "shards", "expected"),
    [
        (Call("adam"), 60_000, 1, RoundPlan(1, 1)),
        (Call("adam"), 60_000, 2, RoundPlan(2, 1)),
        (Call("adam"), 60_000, 8, RoundPlan(8, 4, 0.95)),
        (Call("adam"), 60_000, 32, RoundPlan(32, 14, 0.5)),
        (Call("adam"), 10**9, 100, RoundPlan(100, 16, 1)),
        (Call("adam"), 500, 32, RoundPlan(32, 1)),
        (Call("SGD", {"momentum": 0.9}), 60_000, 16, RoundPlan(16, 3)),
    ],
)
def test_rounds_follow_the_shards_and_their_steps(optimizer, rows, shards, expected):
    assert round_plan_for(Recipe(optimizer, Call("mse"), [], 32), rows, shards) == expected


@pytest.mark.parametrize(
    ("rows", "shards", "expected"),
    [(500, 1, 256), (500, 2, 256), (40_000, 8, 64), (10**7, 8, 64), (100_000, 32, 32), (500, 32, 32)],
)
def test_the_default_networks_batches_shrink_until_a_shard_has_steps_for_its_rounds(rows, shards, expected):
    assert batch_size_for(256, rows, shards) == expected


@pytest.mark.parametrize(
    ("shards", "batch_size", "rate"), [(1, 256, 0.02), (2, 256, 0.02), (8, 64, 0.02), (8, 16, 0.01), (8, 256, 0.03)]
)
def test_the_default_networks_rate_makes_up_what_its_batches_do_not(shards, batch_size, rate):
    recipe = Recipe(Call("AdamW", {"learning_rate": 0.02}), Call("mse"), batch_size=batch_size)
    assert with_matched_rate(recipe, 256, 10**6, shards).optimizer.arguments == {"learning_rate": rate}
