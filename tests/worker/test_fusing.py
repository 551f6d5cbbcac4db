"""Joining small variables changes neither the weights nor the stored order of the optimizer's slots."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from pgkeras.worker import keras_private
from pgkeras.worker.model.variables import FlatVariables
from pgkeras.worker.train.fusing import FusedOptimizer
from tests.support.networks import flatten


def network():
    """It has small variables, a large one, a constrained one and an embedding."""
    keras.utils.set_random_seed(0)
    layers = keras.layers
    return keras.Sequential(
        [
            keras.Input([2]),
            layers.Dense(3),
            layers.Embedding(5, 2),
            layers.Flatten(),
            layers.Dense(200, kernel_constraint="non_neg"),
            layers.Dense(200),
            layers.Dense(1),
        ]
    )


def gradients(model, seed):
    """The first kernel has none."""
    random = np.random.default_rng(seed)
    return [None, *(tf.constant(random.normal(size=each.shape), tf.float32) for each in model.trainable_variables[1:])]


@pytest.mark.filterwarnings("ignore:Gradients do not exist")
@pytest.mark.parametrize(
    ("make", "updated"),
    [
        (lambda: keras.optimizers.Adam(0.1, use_ema=True, global_clipnorm=1), 4),
        (lambda: keras.optimizers.AdamW(0.1, weight_decay=0.5), 4),
        (lambda: keras.optimizers.Adam(0.1, clipnorm=1), 9),
        (lambda: keras.optimizers.Lamb(0.1), 9),
    ],
)
def test_the_weights_and_the_slots_are_those_of_keras(make, updated):
    ours, theirs, plain = network(), network(), make()
    fused = FusedOptimizer(make(), ours)
    plain.build(theirs.trainable_variables)
    for step in range(2):
        fused.apply(gradients(ours, step))
        plain.apply(gradients(theirs, step), theirs.trainable_variables)

    assert len(fused.optimizer._trainable_variables) == updated
    np.testing.assert_allclose(flatten(ours.get_weights()), flatten(theirs.get_weights()), atol=1e-6)
    slots, expected = FlatVariables(fused.slots), FlatVariables(keras_private.slots(plain)).read(0)
    np.testing.assert_allclose(slots.read(0), expected, atol=1e-6)

    numbered = np.arange(len(expected), dtype=np.float32)
    slots.write(0, numbered[:10].tobytes())
    slots.write(40, numbered[10:].tobytes())
    assert np.array_equal(slots.read(0), numbered)


def test_the_weights_change_places_with_their_averages():
    model = network()
    fused = FusedOptimizer(keras.optimizers.Adam(use_ema=True), model)
    weights, slots = flatten(model.get_weights()), FlatVariables(fused.slots)
    numbered = np.arange(slots.size // 4, dtype=np.float32)
    slots.write(0, numbered.tobytes())
    fused.exchange(keras_private.moving_averages(fused.optimizer))
    assert np.array_equal(flatten(model.get_weights()), numbered[: len(weights)])
    assert np.array_equal(slots.read(0), np.r_[weights, numbered[len(weights) :]])
