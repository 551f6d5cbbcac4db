"""Architecture JSON: what is accepted, what is refused, and the models built from it."""

import copy
import importlib
import json
import random
from contextlib import suppress

import keras
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from keras import layers

from pgkeras import limits
from pgkeras.errors import LIMIT_EXCEEDED, PgKerasError
from pgkeras.spec.network import allowed, topology
from pgkeras.spec.network.architecture import normalise, parse
from pgkeras.worker.model.building import build, stored_variables
from pgkeras.worker.model.numpy_graph import for_rows
from tests.support.networks import assign_flat, flatten, layer, random_rows, randomise, sequential, with_defaults

DENSE = layer("Dense", units=2)


def refusal(action, *arguments):
    with pytest.raises(PgKerasError) as caught:
        action(*arguments)
    return caught.value


def graph_model():
    inner_input = keras.Input((4,))
    inner = keras.Model(inner_input, layers.Dense(4, activation="sigmoid")(layers.BatchNormalization()(inner_input)))
    words, numbers = keras.Input((3,), dtype="int32", name="words"), keras.Input((4,), name="numbers")
    x = layers.Embedding(9, 4, mask_zero=True, embeddings_regularizer="l2")(words)
    x = layers.Bidirectional(layers.GRU(2, return_sequences=True))(x)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 2)(x, x))
    pooled = keras.ops.concatenate(
        [keras.ops.mean(x[:, 1:, ...], axis=1), 2 * x[:, 0] - np.arange(4, dtype="float32"), inner(numbers)], axis=-1
    )
    head = keras.Sequential([layers.Dense(3, activation=layers.LeakyReLU(0.1)), layers.Softmax(), layers.Dropout(0.1)])
    return keras.Model({"words": words, "numbers": numbers}, [head(pooled), inner(inner(numbers))])


@pytest.fixture(scope="module")
def graph():
    return graph_model()


@pytest.fixture(scope="module")
def graph_json(graph):
    return graph.to_json()


@pytest.mark.filterwarnings("ignore:.*does not support masking")
def test_a_keras_3_graph_keeps_its_answers(graph):
    flat = randomise(graph.weights)
    architecture = normalise(parse(graph.to_json()))
    assert normalise(architecture) == architecture
    assert topology.input_shapes(architecture) == [(4,), (3,)]
    assert topology.outputs(architecture) == [(3, "softmax"), (4, "sigmoid")]

    numbers, words = random_rows(2, 4), np.array([[1, 5, 0], [8, 2, 3]], np.float32)
    expected = flatten(graph({"words": words, "numbers": numbers}))
    built = build(architecture, 0)
    plain = keras.models.model_from_json(json.dumps(architecture))
    for model in (built, plain, build(parse(built.to_json()), 0)):
        assign_flat(stored_variables(model), flat)
        np.testing.assert_allclose(flatten(model([numbers, words])), expected, atol=1e-6)


def example_of(class_name):
    """A layer with its defaults, whose config has every argument that this Keras writes."""
    layer_class = getattr(layers, class_name)
    special = {
        "InputLayer": lambda: layer_class((2,)),
        "CategoryEncoding": lambda: layer_class(3),
        "Normalization": lambda: layer_class(mean=np.zeros(2), variance=np.ones(2)),
        "Bidirectional": lambda: layer_class(layers.LSTM(2)),
        "TimeDistributed": lambda: layer_class(layers.Dense(2)),
        "RNN": lambda: layer_class(layers.GRUCell(2)),
        "StackedRNNCells": lambda: layer_class([layers.GRUCell(2)]),
        "Pipeline": lambda: layer_class([layers.Rescaling(2)]),
    }
    return special[class_name]() if class_name in special else with_defaults(layer_class)


def test_every_allowed_layer_is_read_as_keras_writes_it():
    for class_name in sorted(allowed.LAYERS - {"InputLayer"}):
        written = json.loads(json.dumps(keras.saving.serialize_keras_object(example_of(class_name))))
        (read,) = normalise(layer("Sequential", layers=[written]))["config"]["layers"]
        rewritten = keras.saving.serialize_keras_object(keras.saving.deserialize_keras_object(copy.deepcopy(read)))
        assert normalise(layer("Sequential", layers=[rewritten]))["config"]["layers"] == [read]


def test_every_allowed_name_is_one_of_keras_own():
    for module, class_names in allowed.OPERATIONS.items():
        assert class_names <= set(dir(importlib.import_module(module)))
    assert set(dir(keras.activations)) >= allowed.ACTIVATIONS
    for kind, class_names in allowed.WEIGHT_OPTIONS.items():
        assert class_names <= set(dir(getattr(keras, f"{kind}s")))


def function(module, name):
    return {"class_name": "function", "module": module, "config": name, "registered_name": name}


@pytest.mark.parametrize(
    ("bad", "named"),
    [
        *[(layer(name), name) for name in ("Lambda", "TFOpLambda", "TFSMLayer", "TorchModuleWrapper", "MyLayer")],
        (layer("StringLookup", vocabulary="words.txt"), "StringLookup"),
        (layer("Dense", units=2, vocabulary="words.txt"), "vocabulary"),
        (DENSE | {"module": "my_package"}, "my_package"),
        (DENSE | {"module": "keras_hub.layers"}, "keras_hub"),
        (DENSE | {"registered_name": "Custom>Dense"}, "Custom>Dense"),
        (layer("Dense", units=2, activation="my_function"), "my_function"),
        (layer("Dense", units=2, activation=function("keras.utils", "get_file")), "get_file"),
        (layer("Dense", units=2, activation=function("my_package", "relu")), "my_package"),
        (layer("Dense", units=2, activation=layer("__lambda__", value="")), "__lambda__"),
        (layer("Dense", units=2, activation=layer("PReLU")), "PReLU"),
        (layer("Dense", units=2, kernel_initializer=layer("Lambda")), "Lambda"),
        (layer("Dense", units=2, kernel_initializer=layer("Constant", value=layer("Lambda"))), "Lambda"),
        (layer("Dense", units=2, kernel_regularizer=function("builtins", "print")), "function"),
        (layer("Dense", units=2, bias_constraint=layer("NonNeg") | {"module": "my_package"}), "my_package"),
        (layer("Dense", units=2, dtype="float64"), "float64"),
        (layer("Dense", units=2, dtype=layer("QuantizedDTypePolicy", mode="int8")), "QuantizedDTypePolicy"),
        (layer("Rescaling", scale=layer("Lambda")), "Lambda"),
        (layer("LSTM", units=2, stateful=True), "stateful"),
        (layer("Normalization"), "mean"),
    ],
)
def test_refused_by_name_wherever_it_hides(bad, named):
    places = [
        bad,
        layer("Sequential", layers=[bad]),
        layer("TimeDistributed", layer=bad),
        layer("Bidirectional", layer=layer("LSTM", units=2), backward_layer=bad),
        layer("RNN", cell=layer("StackedRNNCells", cells=[bad])),
        layer("Functional", layers=[bad]),
        layer("Activation", activation=layer("Pipeline", layers=[bad])),
    ]
    for place in places:
        assert named in refusal(build, sequential([2], place), 0).message


def test_only_known_parts_reach_keras():
    extras = {"compile_config": {"loss": layer("Lambda")}, "build_config": {"input_shape": [None, 2]}}
    assert normalise(sequential([2], DENSE | extras) | extras) == normalise(sequential([2], DENSE))


def functional(*calls, output="a"):
    def node(sources):
        return [[[source, 0, 0, {}] for source in sources]]

    specs = [layer("InputLayer", shape=[2]) | {"name": "in", "inbound_nodes": []}]
    specs += [spec | {"name": name, "inbound_nodes": node(sources)} for name, spec, *sources in calls]
    return layer("Functional", layers=specs, input_layers=["in", 0, 0], output_layers=[output, 0, 0])


@pytest.mark.parametrize(
    ("document", "text"),
    [
        (functional(("a", DENSE, "b"), ("b", DENSE, "a")), "depends on its own output"),
        (functional(("a", DENSE, "nowhere")), 'no layer "nowhere"'),
        (functional(("a", DENSE, "in"), ("a", DENSE, "in")), 'two layers are named "a"'),
        (functional(("a", layer("SaveImage") | {"module": "keras.src.ops.image"}, "in")), "SaveImage"),
        (sequential([2], *[sequential([2], DENSE | {"shared_object_id": 1})] * 2), "shared between nested models"),
        (sequential([0], DENSE), "positive integers"),
        (sequential([2]), "needs a layer"),
        (sequential([2], layer("Dense", units=float("nan"))), "NaN"),
        (layer("Sequential", layers=[DENSE]), "states no input"),
        (DENSE, 'a model of class "Dense"'),
        ([DENSE], "class_name"),
    ],
)
def test_malformed_documents(document, text):
    assert text in refusal(build, document, 0).message


@pytest.mark.parametrize(
    ("bad", "hint"),
    [
        (layer("Dence"), "Dense"),
        (layer("Dense", activation="rellu"), "relu"),
        (layer("Dense", activaton="x"), "activation"),
    ],
)
def test_misspellings_get_a_hint(bad, hint):
    assert refusal(normalise, sequential([2], bad)).hint == f'Did you mean "{hint}"?'


def test_parse():
    assert parse('{"a": 1}') == parse(json.dumps('{"a": 1}')) == {"a": 1}
    assert "not valid JSON" in refusal(parse, "{").message


def test_limits_are_named():
    doubling = DENSE
    for _ in range(12):
        doubling = functional(("a", doubling, "in"), output="a")
        doubling["config"]["layers"][1]["inbound_nodes"] *= 2
    for action, argument, limit in [
        (parse, json.dumps("x" * limits.MAX_ARCHITECTURE_BYTES), limits.MAX_ARCHITECTURE_BYTES),
        (parse, "[" * 100 + "]" * 100, limits.MAX_ARCHITECTURE_DEPTH),
        (parse, "[" * 100_000, limits.MAX_ARCHITECTURE_DEPTH),
        (normalise, sequential([2], *[DENSE] * limits.MAX_LAYERS), limits.MAX_LAYERS),
        (normalise, doubling, limits.MAX_LAYERS),
    ]:
        error = refusal(action, argument)
        assert (error.sqlstate, str(limit) in error.message) == (LIMIT_EXCEEDED, True)


@pytest.mark.parametrize(
    "huge",
    [
        layer("Dense", units=10**9),
        layer("Embedding", input_dim=10**9, output_dim=100),
        layer("LSTM", units=10**6),
        layer("TimeDistributed", layer=layer("Sequential", layers=[layer("Dense", units=10**9)])),
        layer("UpSampling1D", size=10**9),
    ],
)
def test_size_is_checked_before_allocating(huge):
    assert str(limits.MAX_WEIGHT_BYTES) in refusal(build, sequential([100, 100], huge), 0).message
    # Plain Keras must not find the refused variables waiting to be allocated.
    with keras.StatelessScope():
        pass


def test_a_large_layer_gets_the_values_that_keras_gives():
    kernel = layer("GlorotUniform", seed=3)
    model = build(sequential([3000], layer("Dense", units=3000, kernel_initializer=kernel)), 0)
    np.testing.assert_allclose(model.weights[0][-1], keras.initializers.GlorotUniform(3)((3000, 3000))[-1], atol=1e-8)


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (layer("Dense"), "units"),
        (layer("Dense", units=-1), "units"),
        (layer("Dense", units=2, colour=3), "colour"),
        (layer("Conv2D", filters=2, kernel_size=3), "ndim"),
        (layer("Reshape", target_shape=[5]), "size"),
        (layer("Dropout", rate=2), "rate"),
        (layer("Dense", units=2, kernel_initializer=layer("Constant", value=[1, 2, 3])), "shape"),
    ],
)
def test_keras_complaints_are_short_and_name_the_layer(bad, reason):
    error = refusal(build, sequential([2], DENSE, bad | {"config": bad["config"] | {"name": "culprit"}}), 0)
    assert '"culprit' in error.message
    assert reason in error.detail
    assert len(error.detail) <= 400 and "class_name" not in error.detail and "\n" not in error.detail


def test_a_build_depends_on_the_seed_alone_and_disturbs_nothing():
    architecture = sequential([4], layer("Dense", units=8), layer("Dropout", rate=0.5), DENSE)
    rows = random_rows(4, 4)
    alone = build(architecture, 7)
    expected = [alone(rows, training=True).numpy() for _ in range(2)]
    assert not np.array_equal(*expected)

    state = random.getstate()
    model = build(architecture, 7)
    first = model(rows, training=True)
    other = build(architecture, -7)
    np.testing.assert_array_equal([first, model(rows, training=True)], expected)
    assert random.getstate() == state
    assert [item.name for item in model.layers] == ["dense", "dropout", "dense_1"]
    assert not np.array_equal(other.get_weights()[0], model.get_weights()[0])


def conv(rank, **options):
    return layer(f"Conv{rank}D", filters=2, kernel_size=2, **options)


@pytest.mark.parametrize(
    ("hidden", "shape", "expected"),
    [
        ([], [4], "Dense"),
        ([], [4, 4], "Flatten Dense"),
        ([layer("Dropout", rate=0.1), DENSE], [4, 4, 3], "Dropout Flatten Dense Dense"),
        ([layer("Dense", units=2, input_shape=[9])], [4], "Dense Dense"),
        ([layer("Rescaling", scale=2), conv(2), DENSE], [4, 4], "Rescaling Reshape Conv2D Flatten Dense Dense"),
        ([conv(2), layer("GlobalMaxPool2D")], [4, 4, 3], "Conv2D GlobalMaxPooling2D Dense"),
        ([layer("Reshape", target_shape=[4, 4]), conv(2)], [16], "Reshape Reshape Conv2D Flatten Dense"),
        ([layer("RandomFlip"), layer("Flatten"), DENSE], [4, 4], "Reshape RandomFlip Flatten Dense Dense"),
        ([conv(1)], [4], "Reshape Conv1D Flatten Dense"),
        ([DENSE, layer("LSTM", units=2)], [4, 3], "Dense LSTM Dense"),
        ([layer("GRU", units=2, return_sequences=True)], [4], "Reshape GRU Flatten Dense"),
        ([layer("Embedding", input_dim=5, output_dim=2), conv(1)], [4], "Embedding Conv1D Flatten Dense"),
    ],
)
def test_hidden_layers_get_their_ends(hidden, shape, expected):
    architecture = topology.with_ends(hidden, shape, 3, "softmax")
    model = build(architecture, 0)
    assert [type(item).__name__ for item in model.layers] == expected.split()
    assert (model.input_shape, model.output_shape) == ((None, *shape), (None, 3))
    assert topology.outputs(architecture) == [(3, "softmax")]


@pytest.mark.parametrize(
    ("tail", "expected"),
    [
        ([], (2, "linear")),
        ([layer("Activation", activation="sigmoid"), layer("Dropout", rate=0.1)], (2, "sigmoid")),
        ([layer("Softmax"), layer("Activation", activation="linear")], (2, "softmax")),
        ([layer("Softmax"), layer("BatchNormalization")], (2, "linear")),
        ([layer("Sequential", layers=[layer("Dense", units=5)]), layer("ReLU")], (5, "relu")),
        ([layer("TimeDistributed", layer=layer("Dense", units=5, activation="softmax"))], (5, "softmax")),
        ([layer("GlobalAveragePooling1D"), layer("Softmax")], (None, "softmax")),
        ([layer("Softmax"), layer("Reshape", target_shape=[6])], (6, "softmax")),
        ([layer("Softmax"), *[layer("Flatten")] * 1500], (None, "softmax")),
    ],
)
def test_outputs(tail, expected):
    assert topology.outputs(normalise(sequential([3, 4], DENSE, *tail))) == [expected]


def test_dense_networks_are_recognised_and_sized():
    architecture = topology.with_ends([layer("Dense", units=128), layer("Dropout", rate=0.1)], [28, 28], 10, "softmax")
    assert topology.is_dense(architecture)
    assert topology.dense_weight_estimate(architecture) == 785 * 128 + 129 * 10
    assert not topology.is_dense(topology.with_ends([layer("Sequential", layers=[conv(2)])], [4, 4], 2, "linear"))


def slots(value):
    """Every (container, key) in a document."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    return [slot for key in keys for slot in [(value, key), *slots(value[key])]]


WORDS = ["class_name", "config", "layers", "layer", "name", "Dense", "Sequential", "InputLayer", "Pipeline", "in", "a"]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 3) | st.floats() | st.text(max_size=3) | st.sampled_from(WORDS),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(WORDS), inner, max_size=2),
    max_leaves=4,
)
SMALL_DOCUMENTS = [
    functional(("b", DENSE, "in"), ("a", layer("Add"), "b", "in")),
    functional(("b", sequential([2], DENSE), "in"), ("a", layer("Softmax", axis=-1), "b")),
    sequential([2, 2], layer("Reshape", target_shape=[-1]), layer("BatchNormalization", axis=-1), DENSE),
    {"class_name": "Sequential", "config": [layer("TimeDistributed", layer=DENSE, batch_input_shape=[None, 2, 2])]},
]


@settings(max_examples=400)
@given(which=st.integers(0, 2 * len(SMALL_DOCUMENTS)), seed=st.integers(), value=JSON)
def test_a_mutated_document_gives_a_fixed_point_or_a_clean_error(graph_json, which, seed, value):
    document = json.loads([*map(json.dumps, SMALL_DOCUMENTS * 2), graph_json][which])
    generator = random.Random(seed)
    (container, key), (donor, donor_key) = generator.choices(slots(document), k=2)
    container[key] = generator.choice([value, copy.deepcopy(donor[donor_key])])
    if generator.random() < 0.2:
        del container[key]
    with suppress(PgKerasError):
        topology.with_ends([document], [2, 2], 2, "linear")
    try:
        architecture = normalise(document)
    except PgKerasError as error:
        assert error.message.isprintable()
        return
    assert normalise(json.loads(json.dumps(architecture, allow_nan=False))) == architecture
    for inspect_json in (topology.input_shapes, topology.outputs, topology.dense_weight_estimate, for_rows):
        with suppress(PgKerasError):
            inspect_json(architecture)
