"""Schedules of the learning rate, and arguments by position."""

import inspect
import json

import keras
import numpy as np
import pytest

from pgkeras.errors import PgKerasError
from pgkeras.spec import learning_rates
from pgkeras.spec.calls import Call, parse_call
from pgkeras.spec.signatures import POSITIONAL
from pgkeras.worker.model.compiling import make_optimizer

schedules = keras.optimizers.schedules


def optimizer(text):
    return parse_call(text, "optimizer")


def test_positions_are_those_of_keras():
    namespaces = {"optimizer": keras.optimizers, "schedule": schedules, "loss": keras.losses, "metric": keras.metrics}
    for what, signatures in POSITIONAL.items():
        for name in signatures.keys() - {"quantile", "ReduceLROnPlateau"}:
            keys = signatures[name].split()
            assert [*inspect.signature(getattr(namespaces[what], name).__init__).parameters][1:][: len(keys)] == keys
    assert {name for name in dir(schedules) if "Decay" in name} < POSITIONAL["schedule"].keys()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("CosineDecay(0, 8, warmup_target=1, warmup_steps=4)", schedules.CosineDecay(0.0, 8, 0, "", 1.0, 4)),
        ("keras.optimizers.schedules.CosineDecayRestarts(1, 4)", schedules.CosineDecayRestarts(1.0, 4)),
        ("exponential_decay(1, 3, 0.5, staircase=True)", schedules.ExponentialDecay(1.0, 3, 0.5, True)),
        ("InverseTimeDecay(1, 2, 0.5)", schedules.InverseTimeDecay(1.0, 2, 0.5)),
        ("PiecewiseConstantDecay([3, 7], [1, 0.5, 0])", schedules.PiecewiseConstantDecay([3, 7], [1.0, 0.5, 0.0])),
        ("PolynomialDecay(1, 5, 0.1, 2, True)", schedules.PolynomialDecay(1.0, 5, 0.1, 2, True)),
    ],
)
def test_a_schedule_gives_the_rates_of_keras_and_counts_every_shard(text, expected):
    call = optimizer(f"SGD({text})")
    assert optimizer(str(call)) == call == Call.from_json(json.loads(json.dumps(call.to_json())))
    for shards in (1, 3):
        made = make_optimizer(call, shards)
        for step in (0, 1, 3, 6):
            made.iterations.assign(step)
            assert float(made.learning_rate) == pytest.approx(float(expected(step * shards)), abs=1e-6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Adam(CosinDecay(0.1, 5))", 'unknown learning rate schedule "CosinDecay"'),
        ("Adam(CosineDecay(0.1))", 'needs the argument "decay_steps"'),
        ("Adam(CosineDecay(0.1, 0))", "above 0"),
        ("Adam(CosineDecay([0.1], 5))", "a number"),
        ("Adam(CosineDecay(0.1, 5, steps=1))", 'no argument "steps"'),
        ("Adam(CosineDecay(0.1, 5, warmup_steps=2))", "no warmup_target"),
        ("Adam(CosineDecay(0.1, 5), decay=0.1)", "both a schedule"),
        ("Adam(PiecewiseConstantDecay([5, 2], [1, 1, 1]))", "rising order"),
        ("Adam(PiecewiseConstantDecay([5], 1))", "one longer"),
        ("Adam(ReduceLROnPlateau(0.1, factor=1))", "below 1"),
    ],
)
def test_a_bad_schedule_is_named(text, message):
    with pytest.raises(PgKerasError, match=message):
        learning_rates.schedule_of(optimizer(text))


def test_a_scaled_schedule_keeps_its_shape():
    scaled = learning_rates.with_peak_rate(optimizer("Adam(CosineDecay(1, 9, warmup_target=4))"), 2)
    assert scaled == optimizer("Adam(CosineDecay(0.5, 9, warmup_target=2))")


@pytest.mark.parametrize("settings", [{"patience": 2}, {"patience": 1, "cooldown": 3, "min_lr": 0.1, "min_delta": 0.2}])
def test_a_plateau_lowers_the_rate_as_the_callback_does(settings):
    model = keras.Sequential([keras.Input([1]), keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(1.0), "mse")
    callback = keras.callbacks.ReduceLROnPlateau(factor=0.5, mode="min", **settings)
    callback.set_model(model)
    plateau = learning_rates.Plateau(1, 0.5, **settings)
    losses = np.random.default_rng(0).normal(np.linspace(3, 0, 40), 0.5)
    for epoch, loss in enumerate(losses):
        callback.on_epoch_end(epoch, {"val_loss": loss})
        assert plateau.rate_after(losses[: epoch + 1]) == pytest.approx(float(model.optimizer.learning_rate))
    assert plateau.rate_after(losses) < 0.2


def test_schedules_in_a_fit(db):
    db.run("CREATE TABLE line AS SELECT n / 64.0 AS x, n / 32.0 + 0.1 AS y FROM generate_series(1, 64) n")

    def weights_after(epochs, rate, way="replace"):
        db.run(
            f"""SELECT madlib_fit('line', 'm', 'y', architecture := '[]', batch_size := 16, validation_split := 0,
                shards := 1, epochs := {epochs}, optimizer := 'SGD({rate})', {way} := true)"""
        )
        return np.frombuffer(db.value("SELECT model_weights FROM m"), np.float32)

    # No epoch after the first gains 1000, so the third has half the rate.
    on_plateau = weights_after(3, "ReduceLROnPlateau(0.1, factor=0.5, patience=1, min_delta=1000)")
    steps = "PiecewiseConstantDecay([7], [0.1, 0.05])"
    weights_after(1, steps)
    np.testing.assert_allclose(weights_after(2, steps, "warm_start"), on_plateau, atol=1e-6)
    # A new schedule begins at its own first step, where this one's rate is still above 0.
    decayed = weights_after(1, "CosineDecay(0.1, 4)", "warm_start")
    assert not np.allclose(decayed, on_plateau)
    # So does one that has run out.
    assert not np.allclose(weights_after(1, "CosineDecay(0.1, 4)", "warm_start"), decayed)
