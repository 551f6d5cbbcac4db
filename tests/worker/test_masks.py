"""A mask reaches the layers after a recurrent one, here and in the plain Keras that opens an export."""

import json

import keras
import numpy as np
import pytest
import tf_keras

from pgkeras.spec.network import masks, topology
from pgkeras.spec.network.architecture import all_layers, normalise, parse
from pgkeras.worker.files.explicit_masks import with_explicit_masks
from pgkeras.worker.model import building
from tests.spec.test_keras2 import assert_same_answers
from tests.support.networks import layer, randomise, sequential

WORDS = layer("Embedding", input_dim=9, output_dim=2, mask_zero=True)
STEPS, LAST = layer("GRU", units=2, return_sequences=True), layer("SimpleRNN", units=2)
PADDED = np.array([[3, 8, 0, 0], [0, 0, 3, 8], [0, 3, 0, 8]], np.float32)
CHAINS = {
    "both ways": [WORDS, layer("Bidirectional", layer=STEPS), layer("GlobalAveragePooling1D")],
    "a layer for each step": [WORDS, layer("TimeDistributed", layer=layer("Dense", units=2)), LAST],
    "nested": [layer("Sequential", layers=[WORDS, STEPS]), layer("Sequential", layers=[STEPS, LAST])],
    "a flat array": [layer("Masking"), layer("Dropout", rate=0.1), STEPS, LAST],
}


def built(architecture):
    model = building.build(architecture, 0)
    randomise(model.weights)
    return model


def in_plain_keras(model, architecture):
    explicit = with_explicit_masks(model, architecture)
    plain = keras.models.model_from_json(explicit.to_json())
    plain.set_weights(explicit.get_weights())
    return plain


@pytest.mark.parametrize("name", CHAINS)
def test_the_side_of_the_padding_does_not_matter(name):
    architecture = topology.with_ends(CHAINS[name], [4], 1, "linear")
    stored = normalise(parse(building.to_json(building.build(architecture, 0), architecture)))
    model = built(stored)
    outputs = model(PADDED).numpy()
    assert np.ptp(outputs) < 1e-6 < abs(model(PADDED[:1, ::-1]).numpy() - outputs[0])
    np.testing.assert_allclose(in_plain_keras(model, stored)(PADDED), outputs, atol=1e-6)


def test_an_architecture_that_does_not_say_so_keeps_the_answers_of_plain_keras():
    """As 0.2.0 stored them. Their weights were trained that way."""
    architecture = normalise(sequential([4], WORDS, STEPS, LAST))
    model, plain = built(architecture), keras.models.model_from_json(json.dumps(architecture))
    plain.set_weights(model.get_weights())
    np.testing.assert_array_equal(model(PADDED), plain(PADDED))
    np.testing.assert_allclose(in_plain_keras(model, architecture)(PADDED), plain(PADDED), atol=1e-6)


def test_a_network_without_a_mask_is_left_as_it_is():
    architecture = normalise(sequential([4, 1], STEPS, LAST))
    assert masks.passed_on(architecture) is architecture


@pytest.mark.parametrize("wraps_the_embedding", [False, True])
def test_a_sentence_of_padding_is_masked_in_a_document_as_in_keras_2(wraps_the_embedding):
    old = tf_keras.layers
    words = old.Embedding(9, 2, mask_zero=True)
    layers = [old.TimeDistributed(words) if wraps_the_embedding else words, old.TimeDistributed(old.SimpleRNN(2))]
    reference = tf_keras.Sequential([old.Input((4, 2)), *layers, old.SimpleRNN(2)])
    assert_same_answers(reference, masks.passed_on(normalise(parse(reference.to_json()))), in_plain_keras=False)


def test_a_decoder_with_an_initial_state_is_masked_as_in_keras_2():
    old, port = tf_keras.layers, tf_keras.Input((4,))
    encoded, state = old.GRU(2, return_sequences=True, return_state=True)(old.Embedding(9, 2, mask_zero=True)(port))
    decoded = old.GRU(2, return_sequences=True)(encoded, initial_state=state)
    reference = tf_keras.Model(port, old.SimpleRNN(2)(decoded))
    architecture = masks.passed_on(normalise(parse(reference.to_json())))
    model = built(architecture)
    reference.set_weights(model.get_weights())
    np.testing.assert_allclose(model(PADDED), reference(PADDED), atol=1e-6)
    np.testing.assert_allclose(in_plain_keras(model, architecture)(PADDED), reference(PADDED), atol=1e-6)


@pytest.mark.parametrize(
    ("layers", "stored"),
    [
        ([WORDS, STEPS, layer("Bidirectional", layer=layer("LSTM", units=2))], [False, False, False]),
        ([layer("Bidirectional", layer=layer("LSTM", units=2, use_cudnn=False))], [False, False]),
        ([layer("GRU", units=2, return_sequences=True, use_cudnn=False), layer("GRU", units=2)], [False, None]),
        ([layer("LSTM", units=2, use_cudnn=True)], [None]),
        ([layer("GRU", units=2, use_cudnn="auto")], [None]),
    ],
    ids=["masked", "given in a wrapper", "given for one layer", "demanded", "left to Keras"],
)
def test_cudnn_is_off_in_the_stored_model_if_it_has_a_mask_or_was_told_so(layers, stored):
    architecture = topology.with_ends(layers, [4], 1, "linear")
    written = normalise(parse(building.to_json(building.build(architecture, 0), architecture)))
    recurrent = [each["config"] for each in all_layers(written) if each["class_name"] in ("GRU", "LSTM")]
    assert [config.get("use_cudnn") for config in recurrent] == stored
