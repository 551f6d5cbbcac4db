"""A network that masks its padding gives a padded row the answer that plain Keras gives the row alone."""

import json

import keras
import numpy as np
import pytest
from keras import layers, ops

from pgkeras.columns.spec import PADDING
from pgkeras.errors import PgKerasError
from pgkeras.spec.network.architecture import PADDED_INPUTS, normalise
from pgkeras.worker.model import building
from tests.support.networks import random_rows, randomise
from tests.support.soak import soak_only


def convolutions(steps):
    steps = layers.Conv1D(3, 3, padding="same", activation="tanh")(steps)
    steps = layers.MaxPooling1D(2)(layers.Conv1D(3, 2, dilation_rate=2)(layers.BatchNormalization()(steps)))
    steps = layers.SeparableConv1D(2, 2, padding="same")(layers.Conv1D(2, 2, strides=2, padding="causal")(steps))
    return layers.GlobalMaxPooling1D()(steps) + layers.GlobalAveragePooling1D()(steps)


def attention(steps):
    steps = layers.LayerNormalization()(steps + layers.MultiHeadAttention(2, 2)(steps, steps))
    steps = layers.Attention()([steps, steps])
    shares = layers.Softmax(axis=1)(layers.Dense(1)(steps))
    return ops.sum(steps * shares, axis=1) + ops.mean(steps[..., :1], axis=1) + ops.min(steps, axis=1) + steps[:, 0]


def recurrent(steps):
    steps = keras.Sequential([layers.Masking(), layers.Bidirectional(layers.LSTM(2, return_sequences=True))])(steps)
    return layers.GRU(2, go_backwards=True)(layers.TimeDistributed(layers.Dense(2))(steps))


def architecture(body, length=None):
    port = keras.Input((length, 2))
    return normalise(json.loads(keras.Model(port, body(port)).to_json()))


@pytest.mark.parametrize("body", [convolutions, attention, pytest.param(recurrent, marks=soak_only)])
def test_padding_changes_no_answer(body):
    plain = architecture(body)
    marked = {**plain, PADDED_INPUTS: [0]}
    original, masked = building.build(plain, seed=0), building.build(marked, seed=0)
    randomise(original.weights)
    for each in masked.layers:
        if each.weights:
            (twin,) = (other for other in original._flatten_layers() if other.name == each.name)
            each.set_weights(twin.get_weights())
    document = building.to_json(masked, marked)
    stored = building.build(normalise(json.loads(document)), seed=1)
    stored.set_weights(masked.get_weights())

    rows, lengths = random_rows(4, 14, 2), [7, 10, 14, 0]
    expected = [original(row[None, :length])[0] for row, length in zip(rows[:3], lengths, strict=False)]
    for row, length in zip(rows, lengths, strict=True):
        row[length:] = PADDING
    answers = stored(rows).numpy()
    np.testing.assert_allclose(answers[:3], expected, atol=1e-5)
    assert np.abs(answers[3]).max() < 10
    assert building.to_json(building.build(marked, seed=0), marked) == document


@pytest.mark.parametrize(
    "body",
    [
        lambda steps: steps[:, -1],
        lambda steps: ops.std(steps, axis=1),
        lambda steps: layers.Conv1D(1, 3, strides=2, padding="same")(steps),
        lambda steps: layers.GroupNormalization(1)(steps),
    ],
    ids=["the last step", "a deviation", "centred strides", "group statistics"],
)
def test_a_layer_that_would_see_the_padding_needs_a_fixed_length(body):
    with pytest.raises(PgKerasError, match="cannot take sequences of different lengths"):
        building.build({**architecture(body), PADDED_INPUTS: [0]}, seed=0)
    rows = np.full((1, 4, 2), PADDING, np.float32)
    rows[0, :2] = 1, 2
    assert np.abs(building.build({**architecture(body, 4), PADDED_INPUTS: [0]}, seed=0)(rows)).max() < 10
