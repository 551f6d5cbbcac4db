"""numpy scores a dense network as Keras does, and leaves to Keras what it cannot."""

import inspect

import numpy as np
import pytest

from pgkeras.columns.classes.spec import Classes
from pgkeras.columns.quantities.spec import Quantities
from pgkeras.spec import row_formulas
from pgkeras.spec.calls import Call, parse_call
from pgkeras.spec.network.architecture import normalise
from pgkeras.worker.metrics.choosing import metric_for
from pgkeras.worker.metrics.keras_metric import KerasMetric
from pgkeras.worker.model.layer_list import describe_layers, from_keras
from pgkeras.worker.model.network import Network
from pgkeras.worker.model.numpy_graph import NumpyGraph
from pgkeras.worker.model.numpy_layers import NeedsKerasError
from pgkeras.worker.model.numpy_network import NumpyNetwork
from tests.support.in_process import Rows, recipe, uncompiled
from tests.support.networks import layer, random_rows, sequential

INPUTS = 4 * random_rows(40, 3)
INPUTS[:4] *= 20  # These rows saturate a sigmoid or a softmax, where clipping and logits give different losses.
RANDOM = np.random.default_rng(0)
TWO = Rows(INPUTS, RANDOM.integers(0, 2, 40, np.int32), Classes("y", list("ab")))
THREE = Rows(INPUTS, RANDOM.integers(0, 3, 40, np.int32), Classes("y", list("abc")))
NUMBERS = Rows(INPUTS, RANDOM.random((40, 2), np.float32), Quantities("y", [0.0] * 2, [1.0] * 2))
OPTIONS = {"delta": 0.3, "q": 0.8, "label_smoothing": 0.2, "from_logits": True, "threshold": 0.3, "k": 2}


def calls_of(formulas):
    """Each formula as it is, and with each of its options."""
    for formula in formulas:
        yield Call(formula.__name__)
        for option in [*inspect.signature(formula).parameters][3:]:
            yield Call(formula.__name__, {option: OPTIONS[option]})


def both_networks(rows, layers, loss, **more):
    architecture, chosen = normalise(sequential([3], *layers)), recipe(loss=loss, **more)
    graph = NumpyGraph(architecture)
    weights = RANDOM.uniform(0.1, 1, graph.weight_count).astype(np.float32)
    graph.load(weights)
    ours, theirs = NumpyNetwork(graph, architecture, rows.encoding, chosen), Network(architecture, rows.encoding, 0)
    theirs.weights.write(0, weights.tobytes())
    return ours, theirs, chosen


def assert_same_scores(rows, layers, loss, **more):
    *networks, chosen = both_networks(rows, layers, loss, **more)
    with uncompiled():
        ours, theirs = (each.score(chosen, [rows.inputs], [rows.truths]) for each in networks)
    for found, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(found, expected, rtol=2e-4, atol=2e-5)


@pytest.mark.parametrize("call", [*calls_of(row_formulas.LOSSES)], ids=str)
def test_each_loss(call):
    if "crossentropy" not in call.name:
        assert_same_scores(NUMBERS, [layer("Dense", units=2, activation="softplus")], str(call))
        return
    rows, units, activation = (TWO, 1, "sigmoid") if "binary" in call.name else (THREE, 3, "softmax")
    last = layer("Dense", units=units, activation="linear" if call.arguments.get("from_logits") else activation)
    assert_same_scores(rows, [last], str(call))
    assert_same_scores(rows, [last, layer("Reshape", target_shape=[units])], str(call))  # This hides the logits.


@pytest.mark.parametrize(
    "ending",
    [[layer("Softmax")], [layer("Activation", activation="sigmoid")], [layer("Softmax"), layer("Dropout", rate=0.5)]],
)
@pytest.mark.parametrize("loss", ["bce", "CategoricalCrossentropy", "MSE"])
def test_other_endings_and_spellings(ending, loss):
    assert_same_scores(THREE, [layer("Dense", units=3), *ending], loss)


def test_penalties_and_the_weight_of_the_loss():
    layers = [
        layer("Dense", units=4, kernel_regularizer="l2", bias_regularizer=layer("L1L2", l1=0.3, l2=0.2)),
        layer("BatchNormalization", scale=False, beta_regularizer=layer("L1", l1=0.5)),
        layer("Dense", units=2, activation="sigmoid"),
    ]
    assert_same_scores(NUMBERS, layers, "mse", loss_weights=[3.0])


@pytest.mark.parametrize(
    ("options", "loss"),
    [
        ({"activity_regularizer": "l2"}, "mse"),
        ({"kernel_regularizer": layer("OrthogonalRegularizer")}, "mse"),
        ({"kernel_regularizer": "l2", "trainable": False}, "mse"),
        ({}, "hinge"),
        ({}, "sparse_categorical_crossentropy(ignore_class=1)"),
    ],
)
def test_the_rest_is_left_to_keras(options, loss):
    with pytest.raises(NeedsKerasError):
        both_networks(THREE, [layer("Dense", units=3, **options)], loss)


@pytest.mark.parametrize("call", [*calls_of(row_formulas.METRICS), parse_call("acc", "metric")], ids=str)
def test_each_metric_with_weights_and_ties(call):
    labels, weights = THREE.truths, RANDOM.random(40)
    scores = RANDOM.integers(1, 4, (40, 3))
    probabilities = scores / scores.sum(axis=1, keepdims=True)
    values = []
    for metric in metric_for(call, 3, True, None), KerasMetric(call, 3, True):
        metric.add_classes(labels, probabilities, weights)
        values.append(metric.value_of([metric.state()] * 2))
    assert not isinstance(metric_for(call, 3, True, None), KerasMetric)
    assert values[0] == pytest.approx(values[1], rel=1e-5)


def test_a_chain_is_described_as_keras_describes_it():
    frozen = layer("Dense", units=4, activation="swish", trainable=False)
    layers = frozen, layer("BatchNormalization"), layer("Dropout", rate=0.5), layer("ReLU"), layer("Dense", units=1)
    architecture = normalise(sequential([3], *layers, layer("Activation", activation="sigmoid")))
    assert describe_layers(architecture) == [*from_keras(architecture)]
