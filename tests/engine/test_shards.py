"""Faults that distributed trainers have had: tiny and lopsided shards, and averages that ignore row counts."""

import hashlib
import json
import struct

import numpy as np
import pytest
from sklearn import metrics

from tests.support.soak import soak_only


def weights(db, model):
    return np.frombuffer(db.value(f"SELECT model_weights FROM {model}"), np.float32)


def shard_of(x, y):
    """Which of two shards a row of two numbers is dealt to with seed 0, as docs/architecture.md describes."""
    digest = hashlib.md5(struct.pack(">dd", x, y)).digest()
    return int(hashlib.md5(digest + struct.pack(">qq", 1, 0)).hexdigest()[18:25], 16) % 2


@pytest.fixture(scope="module")
def lopsided(db):
    """90 rows of shard 0 on a steep rising line, and 10 of shard 1 on a falling one."""
    rising = [(x, 5 * x) for x in np.linspace(-1, 1, 200).tolist() if shard_of(x, 5 * x) == 0]
    falling = [(x, -50 * x) for x in np.linspace(-1, 1, 24).tolist() if shard_of(x, -50 * x) == 1]
    x, y = np.array(rising[:90] + falling[:10]).T
    assert len(x) == 100
    db.run(
        "CREATE TABLE lopsided AS SELECT unnest(%s::float8[]) AS x, unnest(%s::float8[]) AS y", [x.tolist(), y.tolist()]
    )
    return x, y


def test_shards_of_90_and_10_rows_weigh_nine_tenths_and_one(db, lopsided):
    fit = """SELECT madlib_fit('lopsided', %s, 'y', architecture := '[]', optimizer := %s, epochs := 1,
                               batch_size := 100, shards := 2)"""
    db.run(fit, ["still", "Adam(learning_rate=0)"])
    result = db.value(fit, ["moved", "Adam(learning_rate=0.1)"])
    start = weights(db, "still")
    x, y = ((values - values.mean()) / values.std() for values in lopsided)
    error = start[0] * x + start[1] - y
    # Adam's first step is the learning rate, against the gradient's sign.
    steps = [-0.1 * np.sign([np.mean(error[rows] * x[rows]), np.mean(error[rows])]) for rows in np.s_[:90, 90:]]
    assert not np.allclose(*steps)
    np.testing.assert_allclose(weights(db, "moved"), start + 0.9 * steps[0] + 0.1 * steps[1], atol=1e-4)
    assert result["metrics"]["loss"] == pytest.approx(np.mean(error**2) * lopsided[1].var(), rel=1e-5)


def test_metrics_that_are_not_means_are_those_of_the_whole_table(db, lopsided):
    result = db.value(
        "SELECT madlib_fit('lopsided', 'line', 'y', epochs := 2, shards := 2, validation_table := 'lopsided')"
    )
    y, predicted = np.array(db.rows("SELECT y, madlib_predict('line', l)::float8 FROM lopsided l")).T
    by_hand = {
        "mae": metrics.mean_absolute_error(y, predicted),
        "rmse": metrics.root_mean_squared_error(y, predicted),
        "r2": metrics.r2_score(y, predicted),
    }
    for measured in result["validation_metrics"], dict(db.rows("SELECT * FROM madlib_evaluate('line', 'lopsided')")):
        assert {name: measured[name] for name in by_hand} == pytest.approx(by_hand, abs=1e-5)


def test_auc_is_that_of_the_whole_table(db):
    db.run("CREATE TABLE noisy AS SELECT sin(i) AS x, sin(i) + sin(7 * i) > 0.5 AS y FROM generate_series(1, 400) i")
    result = db.value(
        """SELECT madlib_fit('noisy', 'ranker', 'y', epochs := 3, shards := 5, validation_table := 'noisy',
                             metrics := ARRAY['AUC'])"""
    )
    y, score = zip(*db.rows("SELECT y, (madlib_predict_raw('ranker', n))[1] FROM noisy n"), strict=True)
    evaluated = dict(db.rows("SELECT * FROM madlib_evaluate('ranker', 'noisy')"))
    assert evaluated["auc"] == pytest.approx(metrics.roc_auc_score(y, score), abs=1e-4)
    import keras

    whole_table = float(keras.metrics.AUC()(np.array(y), np.array(score)))
    assert [evaluated["AUC"], result["validation_metrics"]["AUC"]] == pytest.approx([whole_table] * 2, abs=1e-5)


@pytest.fixture(scope="module")
def _six_rows(db):
    db.run(
        """CREATE TABLE six AS SELECT * FROM (VALUES (1, -2.0, 'low'), (2, -1.5, 'low'), (3, -1.0, 'low'),
           (4, 1.0, 'high'), (5, 1.5, 'high'), (6, 6.0, 'lonely')) rows(id, x, label)"""
    )


@pytest.mark.usefixtures("_six_rows")
def test_more_shards_than_rows_with_one_row_in_each_batch_and_buffer(db):
    result = db.value(
        """SELECT madlib_fit('six', 'sparse', 'label', shards := 40, batch_size := 1, buffer_size := 1, epochs := 20,
                             architecture := '[]', optimizer := 'SGD(learning_rate=5)')"""
    )
    assert result["rows"] == 6
    assert db.value("SELECT bool_and(label = madlib_predict('sparse', s)) FROM six s")
    assert not [notice for notice in db.notices if "WARNING" in notice]


@pytest.mark.usefixtures("_six_rows")
def test_a_model_with_one_answer_gets_a_warning(db):
    dead = [{"class_name": "Dense", "config": {"units": 2, "activation": "relu", "kernel_initializer": "zeros"}}]
    for target in "label", "x":
        db.notices.clear()
        db.run(
            "SELECT madlib_fit('six', 'dead', %s, architecture := %s, epochs := 1, replace := true)",
            [target, json.dumps(dead)],
        )
        assert [notice for notice in db.notices if "WARNING" in notice and "the same prediction" in notice]


def test_a_prediction_does_not_depend_on_the_rows_beside_it(db):
    # LayerNormalization keeps this network on Keras; the other is served by numpy.
    layers = [{"class_name": "Dense", "config": {"units": 8}}, {"class_name": "BatchNormalization", "config": {}}]
    db.run(
        "CREATE TABLE many AS SELECT i AS id, sin(i) AS x, cos(i) AS z, sin(i) * 3 AS y FROM generate_series(1, 3000) i"
    )
    db.run("CREATE TABLE one AS SELECT * FROM many WHERE id = 7")
    for network in layers, [*layers, {"class_name": "LayerNormalization", "config": {}}]:
        db.run(
            "SELECT madlib_fit('many', 'normed', 'y', architecture := %s, epochs := 1, shards := 3, replace := true)",
            [json.dumps(network)],
        )
        db.run("DROP TABLE IF EXISTS of_many, of_one")
        db.run("SELECT madlib_predict_table('normed', 'many', 'of_many', 'id')")
        db.run("SELECT madlib_predict_table('normed', 'one', 'of_one', 'id')")
        alone = float(db.value("SELECT madlib_predict('normed', o) FROM one o"))
        together = [db.value(f"SELECT prediction FROM {table} WHERE id = 7") for table in ("of_many", "of_one")]
        assert together == pytest.approx([alone] * 2, abs=1e-5)
        assert db.value("SELECT count(DISTINCT prediction) FROM of_many") > 2900


def test_frozen_weights_keep_every_bit_through_averaging(db, lopsided):
    frozen = json.dumps([{"class_name": "Dense", "config": {"units": 50, "trainable": False}}])
    for model, shards in ("whole", 1), ("averaged", 7):
        db.run(
            "SELECT madlib_fit('lopsided', %s, 'y', architecture := %s, epochs := 2, shards := %s)",
            [model, frozen, shards],
        )
    assert weights(db, "whole")[:100].tobytes() == weights(db, "averaged")[:100].tobytes()
    assert weights(db, "whole")[100:].tobytes() != weights(db, "averaged")[100:].tobytes()


@pytest.mark.usefixtures("_six_rows")
@soak_only
def test_weights_and_optimizer_state_that_take_several_parts(db):
    """70 MB of weights, so one layer straddles two parts. `make bench ARGS=large` runs 600 MB."""
    network = json.dumps([{"class_name": "Dense", "config": {"units": 4200, "activation": "tanh"}}] * 2)
    fit = """SELECT madlib_fit('six', %s, 'label', architecture := %s, optimizer := 'SGD(momentum=0.9)', shards := 2,
                               epochs := %s, warm_start := %s)"""
    for arguments in ("straight", 2, False), ("resumed", 1, False), ("resumed", 1, True):
        db.run(fit, [arguments[0], network, *arguments[1:]])
    assert db.value("SELECT count(*) FROM resumed_state") == 2
    digests = [db.value(f"SELECT md5(model_weights) FROM {model}") for model in ("straight", "resumed")]
    assert digests[0] == digests[1]
    accuracy = db.value("SELECT avg((label = madlib_predict('resumed', s))::int)::float8 FROM six s")
    assert dict(db.rows("SELECT * FROM madlib_evaluate('resumed', 'six')"))["accuracy"] == pytest.approx(accuracy)
