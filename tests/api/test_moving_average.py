"""With use_ema, the averaged weights are evaluated and kept, and training goes on from the raw ones."""

import numpy as np
import pytest

from tests.support.fits import evaluate, fit, history, notices, weights

AVERAGED = "SGD(learning_rate=0.05, use_ema=True, ema_momentum=0.9)"
PLAIN = "SGD(learning_rate=0.05)"


@pytest.fixture(scope="module", autouse=True)
def _tables(db):
    db.run("CREATE TABLE line AS SELECT i / 50.0 AS x, i / 25.0 + sin(i * i) AS y FROM generate_series(1, 200) i")
    db.run("CREATE TABLE flatter AS SELECT x, 2 + y / 2 AS y FROM line")


def train(db, model, optimizer=AVERAGED, **arguments):
    fit(db, "line", model, "y", architecture=[], optimizer=optimizer, **arguments)
    return np.frombuffer(weights(db, model), np.float32)


def test_the_average_does_not_steer_training_and_survives_shards_and_a_warm_start(db):
    plain = train(db, "plain", PLAIN, epochs=4, shards=3)
    whole = train(db, "whole", epochs=4, shards=3)
    assert history(db, "whole", "training") == pytest.approx(history(db, "plain", "training"), rel=1e-5)
    assert np.abs(whole - plain).max() > 0.05
    train(db, "halves", epochs=2, shards=3)
    assert train(db, "halves", epochs=2, shards=3, warm_start=True).tolist() == whole.tolist()


def test_early_stopping_evaluates_and_keeps_the_average(db):
    train(db, "stopped", epochs=30, patience=2, validation_table="flatter")
    losses = history(db, "stopped", "validation")
    assert min(losses) < losses[-1]
    assert evaluate(db, "stopped", "flatter")["loss"] == pytest.approx(min(losses), rel=1e-5)


def test_a_warm_start_does_not_take_one_kind_of_slot_for_another(db):
    """These two keep as many numbers as each other."""
    train(db, "mixed", "SGD(learning_rate=0.05, momentum=0.9)", epochs=1)
    train(db, "mixed", "SGD(learning_rate=0.05, gradient_accumulation_steps=2)", epochs=1, warm_start=True)
    assert len(notices(db, "starts afresh")) == 1
