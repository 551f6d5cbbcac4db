"""Keras 2 architectures give Keras 2's answers from Keras 2's flat weights."""

import json
import random

import keras
import numpy as np
import pytest
import tf_keras
from tf_keras import layers as old

from pgkeras.errors import PgKerasError
from pgkeras.spec.network import allowed
from pgkeras.spec.network.architecture import normalise, parse
from pgkeras.spec.network.topology import input_shapes, outputs, with_input
from pgkeras.worker.model.building import build, stored_variables
from tests.support.networks import assign_flat, flatten, layer, random_rows, randomise, with_defaults


def assert_same_answers(reference, document=None, in_plain_keras=True):
    randomise(reference.weights)
    architecture = normalise(document or parse(reference.to_json()))
    assert normalise(json.loads(json.dumps(architecture))) == architecture
    model = build(architecture, 0)
    assign_flat(stored_variables(model), flatten(reference.get_weights()))
    inputs = [
        np.abs(random_rows(3, *shape) * (position + 2)) // 1
        for position, shape in enumerate(input_shapes(architecture))
    ]
    inputs = inputs[0] if len(inputs) == 1 else inputs

    def answers(network):
        return flatten(keras.tree.flatten(network(inputs, training=False)))

    np.testing.assert_allclose(answers(model), answers(reference), rtol=1e-4, atol=1e-5)
    assert len(model.trainable_weights) == len(reference.trainable_weights)

    # The config is plain Keras 3, so that an exported model needs nothing of ours.
    if in_plain_keras:
        plain = keras.models.model_from_json(json.dumps(architecture))
        plain.set_weights(model.get_weights())
        np.testing.assert_array_equal(answers(plain), answers(model))


def frozen(item):
    item.trainable = False
    return item


def block(**options):
    return tf_keras.Sequential([old.Dense(4, **options), old.BatchNormalization(), old.Dense(4)])


CHAINS = {
    "dense": lambda: [
        old.Dense(5, input_shape=(4,), activation="swish", kernel_regularizer="l1_l2", kernel_constraint="max_norm"),
        old.LeakyReLU(alpha=0.1),
        frozen(old.BatchNormalization()),
        frozen(old.Dense(5, activation=old.LeakyReLU(0.4), kernel_initializer="he_normal")),
        old.ThresholdedReLU(0.2),
        old.PReLU(),
        old.LayerNormalization(),
        old.Dropout(0.5),
        old.Dense(3, activation="hard_sigmoid"),
    ],
    "images": lambda: [
        old.Input((8, 8, 2)),
        old.Rescaling(0.5, offset=1),
        old.RandomFlip(),
        old.RandomRotation(0.1),
        old.RandomZoom(0.1),
        old.Normalization(mean=[1.0, 2.0], variance=[2.0, 3.0]),
        old.ZeroPadding2D(),
        old.Conv2D(4, 3, name="block1/conv"),
        old.BatchNormalization(),
        old.GroupNormalization(2),
        old.SpatialDropout2D(0.2),
        old.DepthwiseConv2D(2),
        old.SeparableConv2D(3, 2),
        old.Conv2DTranspose(2, 2),
        old.UpSampling2D(),
        old.Cropping2D(1),
        old.MaxPool2D(),
        old.AveragePooling2D(padding="same"),
        old.Flatten(),
    ],
    "sequences": lambda: [
        old.Embedding(9, 4, input_length=3),
        old.Bidirectional(old.LSTM(2, return_sequences=True, recurrent_activation="hard_sigmoid")),
        frozen(old.GRU(3, return_sequences=True)),
        old.GRU(3, return_sequences=True, reset_after=False),
        old.RNN([old.LSTMCell(2), old.GRUCell(2)], return_sequences=True),
        old.Bidirectional(frozen(old.SimpleRNN(2)), backward_layer=old.SimpleRNN(2, go_backwards=True)),
    ],
    "nested": lambda: [block(input_shape=(4,)), frozen(block()), block()],
    "a model for each step": lambda: [
        old.TimeDistributed(block(), input_shape=(2, 4)),
        frozen(old.TimeDistributed(block())),
        old.Conv1D(3, 2, padding="causal"),
        old.GlobalMaxPool1D(),
    ],
}


@pytest.mark.parametrize("name", CHAINS)
def test_sequential_model(name):
    assert_same_answers(tf_keras.Sequential(CHAINS[name]()))


def test_a_mask_passes_through_recurrent_layers():
    layers = [
        old.Embedding(9, 2, input_length=3, mask_zero=True),
        old.Bidirectional(old.SimpleRNN(2, return_sequences=True)),
        old.TimeDistributed(old.Dense(2)),
        old.SimpleRNN(2, return_sequences=True),
        old.GlobalAveragePooling1D(),
    ]
    assert_same_answers(tf_keras.Sequential(layers), in_plain_keras=False)


def test_shared_layers_and_nested_models_with_several_ends():
    inner_input = old.Input((4,))
    hidden = old.BatchNormalization()(old.Dense(4)(inner_input))
    inner = tf_keras.Model(inner_input, [old.Dense(4)(hidden), old.Dense(4, activation="sigmoid")(hidden)])
    left, right, shared, stated, deferred = old.Input((4,)), old.Input((4,)), old.Dense(4), block(input_dim=4), block()
    first, second = inner(shared(left)), inner(shared(shared(right)))
    merged = old.Concatenate()([deferred(stated(first[0])), stated(deferred(second[0])), first[1]])
    reference = tf_keras.Model([right, left], [old.Dense(2, activation="softmax")(merged), second[1]])
    assert_same_answers(reference)
    assert outputs(normalise(parse(reference.to_json()))) == [(2, "softmax"), (4, "sigmoid")]


def test_tensors_passed_by_keyword_and_as_states():
    source, target = old.Input((3, 4)), old.Input((2, 4))
    encoded, *state = old.LSTM(4, return_sequences=True, return_state=True)(source)
    decoded = old.LSTM(4, return_sequences=True)(target, initial_state=state)
    attended = frozen(old.MultiHeadAttention(2, 3))(decoded, encoded, key=source)
    assert_same_answers(tf_keras.Model([source, target], old.Attention(use_scale=True)([attended, encoded])))


@pytest.mark.parametrize("seed", range(3))
def test_branches_keep_their_order(seed):
    generator = random.Random(seed)
    tensors = [old.Input((2,)), old.Input((2,))]
    for _ in range(8):
        tensors.append(old.Dense(2)(old.Subtract()(generator.sample(tensors, 2))))
    assert_same_answers(tf_keras.Model(tensors[:2], [old.Add()(generator.sample(tensors, 10)), tensors[5]]))


GLOROT = layer("VarianceScaling", scale=1.0, mode="fan_avg", distribution="uniform", seed=None)


def test_keras_2_1_list_of_layers():
    gru = layer("GRU", name="gru_1", units=3, recurrent_activation="hard_sigmoid", implementation=1, stateful=False)
    gru["config"] |= {"batch_input_shape": [None, 4, 2], "dtype": "float32", "kernel_initializer": GLOROT}
    dense = layer("Dense", name="dense_1", units=2, activation="softmax", bias_initializer=layer("Zeros"))
    dense["config"] |= {"kernel_regularizer": layer("L1L2", l1=0.0, l2=0.01), "kernel_constraint": layer("NonNeg")}
    document = {"class_name": "Sequential", "config": [gru, dense], "keras_version": "2.1.3", "backend": "tensorflow"}
    gate = {"recurrent_activation": "hard_sigmoid", "reset_after": False}
    reference = tf_keras.Sequential([old.GRU(3, input_shape=(4, 2), **gate), old.Dense(2, activation="softmax")])
    assert_same_answers(reference, document)


@pytest.mark.parametrize(
    ("version", "order"),
    [
        ("2.2.4", "gamma beta kernel moving_mean moving_variance"),
        ("2.2.4-tf", "gamma beta moving_mean moving_variance kernel"),
    ],
)
def test_keras_2_2_puts_a_nested_models_trainable_weights_first(version, order):
    initializer = layer("VarianceScaling", scale=2.0, mode="fan_in", distribution="normal", seed=None, dtype="float32")
    normalising = layer("BatchNormalization", name="norm", axis=[1], batch_input_shape=[None, 2])
    dense = layer("Dense", name="dense", units=2, use_bias=False, kernel_initializer=initializer)
    source = layer("InputLayer", name="in", batch_input_shape=[None, 2], dtype="float32", sparse=False)
    nested = {"class_name": "Sequential", "config": [normalising, dense]}
    layers = [
        source | {"name": "in", "inbound_nodes": []},
        nested | {"name": "inner", "inbound_nodes": [[["in", 0, 0, {}]]]},
    ]
    document = layer("Model", name="m", layers=layers, input_layers=[["in", 0, 0]], output_layers=[["inner", 1, 0]])
    model = build(normalise(document | {"keras_version": version}), 0)
    assert [variable.name for variable in stored_variables(model)] == order.split()


def test_the_order_survives_a_given_input():
    reference = tf_keras.Sequential([old.TimeDistributed(block())])
    document = parse(reference.to_json())
    assert input_shapes(normalise(document)) == [None]
    reference = tf_keras.Sequential([old.Input((2, 4)), *reference.layers])
    assert_same_answers(reference, with_input(normalise(document), (2, 4)))


def test_every_argument_that_keras_2_writes_is_understood():
    needs_more = {"InputLayer", "Bidirectional", "TimeDistributed", "RNN", "StackedRNNCells"}
    for class_name in sorted(allowed.LAYERS & set(dir(old)) - needs_more - {"CategoryEncoding", "Normalization"}):
        written = tf_keras.Sequential([with_defaults(getattr(old, class_name))]).to_json()
        read = normalise(parse(written))["config"]["layers"][-1]
        assert isinstance(keras.saving.deserialize_keras_object(read), getattr(keras.layers, class_name))


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: tf_keras.Sequential([old.Lambda(lambda x: x, input_shape=(2,))]), "Lambda"),
        (lambda: tf_keras.Model(source := old.Input((2,)), source * 2), "TFOpLambda"),
        (lambda: tf_keras.Sequential([old.LSTM(2, time_major=True)]), "time_major"),
        (lambda: tf_keras.Sequential([old.LocallyConnected1D(2, 2)]), "LocallyConnected1D"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(make, named):
    with pytest.raises(PgKerasError, match=named):
        normalise(parse(make().to_json()))
