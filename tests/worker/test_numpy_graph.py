"""The numpy forward pass answers as Keras does, or leaves the network to Keras."""

import os
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest

import pgkeras
from pgkeras.errors import PgKerasError
from pgkeras.spec.network.architecture import normalise, parse
from pgkeras.tasks.forecast.spec import network as series_network
from pgkeras.tasks.forecast.spec.forecast import Forecast
from pgkeras.tasks.forecast.worker.numpy_network import NumpyNetwork
from pgkeras.worker.model.building import build, stored_variables
from pgkeras.worker.model.numpy_graph import NumpyGraph, for_rows
from tests.support.networks import layer, random_rows, randomise, sequential

DENSE = layer("Dense", units=3)
FUNCTIONS = "linear relu relu6 leaky_relu elu selu gelu sigmoid swish tanh softmax log_softmax softplus softsign mish"


def in_numpy(document):
    return for_rows(normalise(document))


def assert_same_answers(architecture, scale=1):
    model, network = build(architecture, 0), in_numpy(architecture)
    assert network.weight_count == model.count_params()
    network.load(np.frombuffer(randomise(stored_variables(model)).tobytes(), np.float32))
    rows = random_rows(20, *network.input_shapes[0]) * scale
    rows.flags.writeable = False
    answers = network(rows)
    assert answers.dtype == np.float32
    np.testing.assert_allclose(answers, model(rows), rtol=1e-5, atol=2e-6)
    np.testing.assert_allclose(network(rows[:1]), answers[:1], rtol=1e-5, atol=2e-6)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("scale", [3, 1e4])
@pytest.mark.parametrize("activation", [*FUNCTIONS.split(), "exponential"])
def test_activation_functions_also_when_saturated(activation, scale):
    assert_same_answers(sequential([5], layer("Activation", activation=activation)), scale)


@pytest.mark.parametrize(
    "layers",
    [
        [layer("Flatten"), layer("Dense", units=5, activation="relu"), layer("Dropout", rate=0.5), DENSE],
        [layer("Dense", units=4, use_bias=False), layer("Reshape", target_shape=[-1, 2]), layer("Softmax")],
        [layer("BatchNormalization", epsilon=0.1), layer("BatchNormalization", scale=False, trainable=False)],
        [layer("BatchNormalization", center=False, axis=2), layer("ReLU", max_value=0.5)],
        [layer("LeakyReLU"), layer("Dense", units=2, activation=layer("ELU", alpha=0.5)), layer("ReLU")],
    ],
)
def test_chains(layers):
    assert_same_answers(sequential([2, 3], *layers))


def chain_as_graph(**call_options):
    source = keras.Input((3,))
    hidden = keras.layers.Dropout(0.5)(keras.layers.BatchNormalization()(source), **call_options)
    return parse(keras.Model(source, keras.layers.Dense(2, activation="softmax")(hidden)).to_json())


def test_a_chain_written_as_a_graph():
    assert_same_answers(chain_as_graph())


def test_other_graphs_are_left_to_keras():
    source, dense = keras.Input((3,)), keras.layers.Dense(3)
    for ends in (dense(dense(source)), [source, dense(source)], source + dense(source)):
        assert in_numpy(parse(keras.Model(source, ends).to_json())) is None
    assert in_numpy(chain_as_graph(training=True)) is None


@pytest.mark.parametrize(
    "other",
    [
        layer("Conv1D", filters=2, kernel_size=1),
        layer("Dense", units=2, activation="hard_sigmoid"),
        layer("Dense", units=2, lora_rank=1),
        layer("Dense", units=10**9),
        layer("Dense"),
        layer("Flatten", data_format="channels_first"),
        layer("Softmax", axis=1),
        layer("BatchNormalization", axis=1),
        layer("ReLU", threshold=1),
        layer("Reshape", target_shape=[5]),
    ],
)
def test_other_layers_are_left_to_keras(other):
    assert in_numpy(sequential([2, 3], other)) is None


def test_a_graph_with_branches_takes_its_weights_in_the_order_of_keras():
    left, right = keras.Input((3,)), keras.Input((3,))
    shared = keras.layers.Dense(3)(right)
    branches = [keras.layers.Dense(3)(left), keras.layers.Dense(3)(keras.layers.Dense(3)(shared)), shared]
    joined = keras.layers.Concatenate()([keras.layers.Add()(branches), keras.layers.Dense(3)(right), shared])
    architecture = normalise(parse(keras.Model([left, right], keras.layers.Dense(2)(joined)).to_json()))
    architecture["config"]["layers"].reverse()
    model, network = build(architecture, 0), NumpyGraph(architecture)
    network.load(randomise(stored_variables(model)))
    inputs = list(random_rows(2, 5, 3))
    np.testing.assert_allclose(network(*inputs), model(inputs), atol=1e-5)


def test_a_forecaster_answers_as_keras_does_and_alike_in_any_batch():
    forecast = Forecast("sales", "day", "date", [], horizon=5, seasons=[7], units=6)
    architecture = series_network.architecture(forecast)
    model, network = build(architecture, 0), NumpyNetwork(forecast, architecture)
    network.load(randomise(stored_variables(model)))
    inputs = [random_rows(37, *shape) for shape in forecast.input_shapes.values()]
    outputs = network(inputs)
    np.testing.assert_allclose(outputs.reshape(37, -1), model(inputs), rtol=1e-4, atol=1e-3)
    for rows in slice(5, 6), slice(3, 20):
        np.testing.assert_array_equal(network([each[rows] for each in inputs]), outputs[rows])
    with pytest.raises(PgKerasError, match="damaged"):
        NumpyNetwork(forecast, normalise(sequential([2], DENSE)))


def test_weights_are_counted_and_not_copied():
    network, flat = in_numpy(sequential([2], DENSE)), np.zeros(9, np.float32)
    with pytest.raises(PgKerasError, match="9 weights, but 8"):
        network.load(flat[:8])
    network.load(flat)
    flat[:] = 1
    assert network(np.ones((1, 2), np.float32)).tolist() == [[3, 3, 3]]


def test_keras_is_not_imported():
    code = "import sys, pgkeras.worker.model.numpy_graph; print({'keras', 'tensorflow'} & set(sys.modules))"
    environment = os.environ | {"PYTHONPATH": str(Path(pgkeras.__file__).parents[1])}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).strip() == "set()"
