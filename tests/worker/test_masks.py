"""A mask reaches the layers after a recurrent one, here and in the plain Keras that opens an export."""

import json

import keras
import numpy as np
import pytest
import tf_keras
from tf_keras import layers as old

from pgkeras.errors import PgKerasError
from pgkeras.spec.network import masks, topology
from pgkeras.spec.network.architecture import all_layers, normalise, parse
from pgkeras.worker.files.explicit_masks import with_explicit_masks
from pgkeras.worker.keras_private import nested_layers
from pgkeras.worker.model import building
from tests.spec.test_keras2 import assert_same_answers
from tests.support.networks import flatten, layer, randomise, sequential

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
    words = old.Embedding(9, 2, mask_zero=True)
    layers = [old.TimeDistributed(words) if wraps_the_embedding else words, old.TimeDistributed(old.SimpleRNN(2))]
    reference = tf_keras.Sequential([old.Input((4, 2)), *layers, old.SimpleRNN(2)])
    assert_same_answers(reference, masks.passed_on(normalise(parse(reference.to_json()))), in_plain_keras=False)


def test_a_decoder_with_an_initial_state_is_masked_as_in_keras_2():
    port = tf_keras.Input((4,))
    encoded, state = old.GRU(2, return_sequences=True, return_state=True)(old.Embedding(9, 2, mask_zero=True)(port))
    decoded = old.GRU(2, return_sequences=True)(encoded, initial_state=state)
    reference = tf_keras.Model(port, old.SimpleRNN(2)(decoded))
    architecture = masks.passed_on(normalise(parse(reference.to_json())))
    model = built(architecture)
    reference.set_weights(model.get_weights())
    np.testing.assert_allclose(model(PADDED), reference(PADDED), atol=1e-6)
    np.testing.assert_allclose(in_plain_keras(model, architecture)(PADDED), reference(PADDED), atol=1e-6)


def conv(steps):
    return old.Conv1D(2, 2, padding="same")(steps)


def nested(block, steps):
    port = tf_keras.Input(steps.shape[1:])
    return tf_keras.Model(port, block(port))(steps)


def residual(steps, **options):
    return old.Add()([steps, old.MultiHeadAttention(2, 2, **options)(steps, steps)])


def scores_of(attention, *args, **kwargs):
    output, scores = attention(*args, return_attention_scores=True, **kwargs)
    return old.Concatenate()([output, old.Reshape((4, -1))(scores)])


MERGES = (old.Add, old.Subtract, old.Multiply, old.Average, old.Maximum, old.Minimum, old.Concatenate)
# Each gives sequences from two that are padded in different places.
KERAS2_BLOCKS = {
    "merging with no mask": lambda a, b: [merge()([a, conv(a)]) for merge in MERGES],
    "merging two masks": lambda a, b: [merge()([a, b]) for merge in MERGES],
    "joining in time": lambda a, b: [old.Concatenate(axis=1)([a, b])],
    "a residual": lambda a, b: [old.LayerNormalization()(residual(a)), residual(residual(b, dropout=0.1)), a],
    "nested models": lambda a, b: [
        old.Add()([a, nested(residual, b)]),
        old.Attention()([a, nested(old.Dense(2), b)]),
    ],
    "attention": lambda a, b: [
        scores_of(old.MultiHeadAttention(2, 2), conv(a), b, use_causal_mask=True),
        scores_of(old.Attention(), [a, b], use_causal_mask=True),
        old.AdditiveAttention()([conv(a), b, a]),
    ],
    "layers that end a mask": lambda a, b: [
        each(a) for each in (old.Identity(), old.Rescaling(2.0), old.Normalization(mean=1.0, variance=2.0))
    ],
}


def assert_as_in_keras_2(reference, rows):
    """As an import builds it, as a fit stores it, and as plain Keras opens its export."""
    randomise(reference.weights)
    expected = flatten(keras.tree.flatten(reference(rows)))
    architecture = masks.passed_on(normalise(parse(reference.to_json())))
    model = building.build(architecture, 0)
    sources = {part.name: part for part in reference.submodules if isinstance(part, old.Layer)}
    for part in nested_layers(model):
        if part.weights and not isinstance(part, (keras.Model, keras.layers.Wrapper, keras.layers.EinsumDense)):
            part.set_weights(sources[part.name].get_weights())
    stored = building.build(normalise(parse(building.to_json(model, architecture))), 0)
    stored.set_weights(model.get_weights())
    answers = [model(rows), stored(rows)]
    exported = in_plain_keras(model, architecture)
    imported = building.build(normalise(parse(exported.to_json())), 0)
    imported.set_weights(exported.get_weights())
    for found in *answers, exported(rows), imported(rows):
        np.testing.assert_allclose(flatten(keras.tree.flatten(found)), expected, atol=1e-5)


@pytest.mark.parametrize("name", KERAS2_BLOCKS)
def test_masks_are_merged_and_attended_to_as_in_keras_2(name):
    ports = [tf_keras.Input((4,)), tf_keras.Input((4,))]
    sequences = KERAS2_BLOCKS[name](*(old.Embedding(9, 2, mask_zero=True)(port) for port in ports))
    # Flatten shows the values at padded steps, and the mean shows the mask.
    outputs = [end()(each) for each in sequences for end in (old.Flatten, old.GlobalAveragePooling1D)]
    others = np.array([[0, 5, 6, 0], [0, 0, 0, 2], [1, 2, 3, 0]], np.float32)
    assert_as_in_keras_2(tf_keras.Model(ports, outputs), [PADDED, others])


def test_a_softmax_with_every_score_masked_is_as_in_keras_2():
    scores, allowed = tf_keras.Input((2,)), tf_keras.Input((2,), dtype="bool")
    reference = tf_keras.Model([scores, allowed], old.Softmax()(old.Dense(2)(scores), mask=allowed))
    assert_as_in_keras_2(reference, [PADDED[:, 1:3], np.array([[True, True], [False, True], [False, False]])])


def test_a_model_for_each_sentence_merges_its_masks_as_in_keras_2():
    sentence, document = tf_keras.Input((4,)), tf_keras.Input((3, 4))
    words = old.Embedding(9, 2, mask_zero=True)(sentence)
    summary = tf_keras.Model(sentence, old.GlobalAveragePooling1D()(old.Add()([words, conv(words)])))
    assert_as_in_keras_2(tf_keras.Model(document, old.TimeDistributed(summary)(document)), PADDED[None])

    unsummed = tf_keras.Model(document, old.TimeDistributed(tf_keras.Model(sentence, words))(document))
    with pytest.raises(PgKerasError, match="returns masked sequences"):
        building.build(masks.passed_on(normalise(parse(unsummed.to_json()))), 0)


def test_a_list_of_layers_keeps_its_mask_through_a_rescaling():
    hidden = [WORDS, layer("Rescaling", scale=2.0), LAST]
    assert np.ptp(built(topology.with_ends(hidden, [4], 1, "linear"))(PADDED)) < 1e-6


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
