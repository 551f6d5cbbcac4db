"""The default network answers the same in numpy as in Keras, and only that network is taken for it."""

import json
from dataclasses import replace

import keras
import numpy as np
import pytest

from pgkeras.columns.number.spec import Number
from pgkeras.columns.quantity.spec import Quantity
from pgkeras.columns.ranked.spec import Ranked
from pgkeras.columns.tags.spec import Tags
from pgkeras.columns.text.spec import Text
from pgkeras.networks import families
from pgkeras.networks.ensemble import FAMILY, Ensemble, settings_of, side_by_side
from pgkeras.networks.ensemble_weights import interleaved
from pgkeras.networks.inputs.bags import Bag
from pgkeras.networks.inputs.codes import Codes
from pgkeras.networks.inputs.ranks import Ranks
from pgkeras.networks.inputs.sets import Sets
from pgkeras.networks.inputs.terms import Terms
from pgkeras.networks.inputs.values import Values
from pgkeras.networks.inputs.vectors import Vectors
from pgkeras.spec.encoding import Encoding
from pgkeras.worker.files.compatibility import for_older_keras
from pgkeras.worker.model import building
from pgkeras.worker.model.layer_list import describe_layers, from_keras
from pgkeras.worker.model.numpy_graph import NumpyGraph, for_rows
from pgkeras.worker.model.numpy_network import NumpyNetwork
from pgkeras.worker.model.swapping import InFirstLayer, InInputs
from tests.support.in_process import recipe
from tests.support.networks import assign_flat

EVERY_GROUP = [
    Values(3),
    Ranks(2),
    Codes([5]),
    Sets([Bag(2, 6), Bag(3, 4)]),
    Terms([Bag(4, 9), Bag(3, 20)]),
    Vectors(5),
]
WHOLE = Ensemble(members=3, units=5, outputs=4, activation="softmax", inputs=[Values(2), Ranks(3), Codes([4, 7])])


def random_input(group, random, rows):
    if group.KIND == "codes":
        return random.integers(0, group.vocabularies, (rows, group.width))
    if group.KIND in ("sets", "terms"):
        shapes = [(bag.size, (rows, bag.slots)) for bag in group.bags]
        return np.hstack([np.c_[random.integers(0, size + 1, shape), random.random(shape)] for size, shape in shapes])
    return random.uniform(-2, 18 if group.KIND == "ranks" else 2, (rows, group.width))


def recognise(document):
    return settings_of(families.read(document))


@pytest.mark.parametrize(
    "sizes",
    [
        WHOLE,
        Ensemble(2, 6, 1, "sigmoid", [Values(3)]),
        Ensemble(1, 6, 2, "linear", [Codes([9])]),
        Ensemble(8, 64, 1, "softplus", [Values(1), Ranks(1)]),
        Ensemble(2, 6, 3, "softmax", [Values(1), Terms([Bag(4, 9)])]),
        Ensemble(2, 6, 3, "softmax", [Values(1), Vectors(5)]),
        Ensemble(2, 6, 1, "linear", EVERY_GROUP),
        Ensemble(2, 6, 1, "linear", EVERY_GROUP, pooled=((3, 4), (1, 6))),
        Ensemble(2, 6, 3, "softmax", [Values(3), Ranks(2), Codes([5]), Terms([Bag(4, 9)])], pooled=((3, 4),)),
        Ensemble(2, 6, 1, "sigmoid", [Ranks(2)], pooled=((2, 6),)),
    ],
)
def test_numpy_answers_as_keras_does(sizes):
    stored = building.build(sizes.architecture(rows=100), seed=0).to_json()
    network = for_rows(families.read(json.loads(stored)))
    assert recognise(json.loads(stored)) == sizes
    assert describe_layers(families.read(json.loads(stored))) == [*from_keras(families.read(json.loads(stored)))]

    random, rows = np.random.default_rng(0), 700
    weights = random.normal(0, 0.4, network.weight_count).astype("f4")
    model = keras.models.model_from_json(stored)
    assign_flat(model.weights, weights)
    network.load(weights)
    inputs = [random_input(group, random, rows).astype("f4") for group in sizes.inputs]
    expected = np.array(model(inputs if len(inputs) > 1 else inputs[0]))
    assert np.ptp(expected) > 0.01
    np.testing.assert_allclose(network(*inputs), expected, atol=2e-5)
    np.testing.assert_allclose(network(*(each[:1] for each in inputs)), expected[:1], atol=2e-5)

    ranking = network.row_by_row()
    np.testing.assert_allclose(ranking(*inputs), expected, atol=2e-5)
    np.testing.assert_array_equal(ranking(*(each[5:] for each in inputs)), ranking(*inputs)[5:])


@pytest.mark.parametrize("pooled", [(), ((3, 4),)])
def test_a_swap_in_the_first_layer_gives_the_losses_of_a_swap_in_the_inputs(pooled):
    features = [Text("t", 9, 4), Ranked("r", flagged=True, ids=[1, 2]), Tags("s", [*"abc"], slots=2), Number("n")]
    encoding = Encoding([*features, Text("u", 5, 3), Ranked("q")], [Quantity("y")])
    sizes, random = Ensemble(2, 6, pooled=pooled).for_encoding(encoding), np.random.default_rng(0)
    graph = NumpyGraph(sizes.architecture())
    graph.load(random.normal(0, 0.4, graph.weight_count).astype("f4"))
    network = NumpyNetwork(graph, sizes.architecture(), encoding, recipe())
    own, other = ([random_input(group, random, 9).astype("f4") for group in sizes.inputs] for _ in range(2))
    quick, plain = (
        np.array([*swaps.losses(own, other, [np.ones((9, 1), "f4")], range(6))])
        for swaps in (InFirstLayer(network, sizes, encoding), InInputs(network, recipe(), encoding))
    )
    assert np.abs(plain[1:] - plain[0]).max(axis=1).min() > 1e-3
    np.testing.assert_allclose(quick, plain, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("hidden_2", {"activation": "relu"}),
        ("hidden_2", {"units": 6}),
        ("hidden_1", {"use_bias": False}),
        ("hidden_1", {"lora_rank": 2}),
        ("bins", {"x_max": 1.0}),
        ("views", {"bias_axes": "kd"}),
        ("code_embeddings", {"mask_zero": True}),
        ("mean", {"keepdims": True}),
        ("members", {"output_shape": 3}),
    ],
)
def test_an_edited_ensemble_is_left_to_keras(name, change):
    architecture = WHOLE.architecture()
    assert recognise(architecture) == WHOLE
    next(layer for layer in architecture["config"]["layers"] if layer["name"] == name)["config"].update(change)
    assert recognise(architecture) is None


def test_a_stored_family_is_read_without_a_comparison_of_graphs():
    architecture = WHOLE.architecture()
    stored = json.loads(building.to_json(building.build(architecture, seed=0), architecture))
    assert (stored[FAMILY]["name"], stored[FAMILY]["settings"]["units"]) == ("ensemble", 5)
    assert recognise(stored) == WHOLE
    stored["config"]["layers"][-1]["config"]["an_option_of_a_later_keras"] = True
    assert recognise(stored) is None
    assert recognise(WHOLE.recorded_in(stored)) == WHOLE


@pytest.mark.parametrize(
    "family",
    [None, [], {"settings": {}}, {"settings": {"inputs": [{"kind": "codes", "vocabularies": 1}], "pooled": []}}]
    + [
        replace(WHOLE, **change).recorded_in(WHOLE.architecture())[FAMILY]
        for change in (
            {"units": "five"},
            {"members": 0},
            {"inputs": [Ranks(-1)]},
            {"inputs": [Ranks(1), Values(1)]},
            {"activation": 3},
            {"pooled": ((1,),)},
        )
    ],
)
def test_a_damaged_family_gives_way_to_the_graph(family):
    assert recognise({**WHOLE.architecture(), FAMILY: family}) == WHOLE


def test_it_is_recognised_after_keras_has_renamed_its_operations():
    sizes = replace(WHOLE, inputs=EVERY_GROUP, pooled=((2, 4),))
    config = json.loads(building.build(sizes.architecture(rows=100), seed=0).to_json())
    for_older_keras(config)
    saved_again = json.loads(keras.models.model_from_json(json.dumps(config)).to_json())
    assert "bins" not in [layer["name"] for layer in saved_again["config"]["layers"]]
    assert recognise(saved_again) == sizes


def test_one_that_is_wired_otherwise_is_left_to_keras():
    architecture = WHOLE.architecture()
    row = next(layer for layer in architecture["config"]["layers"] if layer["name"] == "row")
    row["inbound_nodes"][0]["args"][0].reverse()
    assert recognise(architecture) is None


def test_submodels_side_by_side_give_the_mean_of_all_their_members():
    submodels, random = (
        [replace(WHOLE, inputs=EVERY_GROUP), replace(WHOLE, inputs=EVERY_GROUP, members=1, units=7)],
        np.random.default_rng(0),
    )
    inputs = [random_input(group, random, 9) for group in EVERY_GROUP]
    weights = [
        random.normal(0, 0.4, size=NumpyGraph(submodel.architecture()).weight_count).astype("f4")
        for submodel in submodels
    ]

    def answers(sizes, flat):
        network = NumpyGraph(sizes.architecture())
        network.load(flat)
        return network(*(each.astype("f4") for each in inputs))

    both = side_by_side(submodels)
    pooled = answers(both, np.frombuffer(interleaved(both, [each.tobytes() for each in weights]), "f4"))
    first, second = map(answers, submodels, weights)
    np.testing.assert_allclose(pooled, (3 * first + second) / 4, atol=1e-6)
