"""Which input positions a network reads as they are stored."""

import json

import keras
import pytest
from keras import layers, ops

from pgkeras.spec.network.architecture import normalise
from pgkeras.spec.network.raw_inputs import raw_uses
from tests.support.networks import layer, sequential


def read_raw(architecture, shape):
    """For each raw position, the count of ids that it is checked against, if any."""
    found = {}
    for use in raw_uses(normalise(architecture), [shape]):
        for position in use.strand.positions:
            found[position] = found.get(position) or (use.id_count if use.strand.whole else None)
    return found


@pytest.mark.parametrize(
    ("chain", "is_raw"),
    [
        ([layer("Rescaling", scale=0.1)], True),
        ([layer("Masking")], True),
        ([layer("Normalization", mean=3, variance=2)], True),
        ([layer("RandomBrightness", factor=0.1)], True),
        ([layer("RandomFlip"), layer("Resizing", height=4, width=4), layer("Rescaling", scale=0.1)], True),
        ([layer("Sequential", layers=[layer("Dropout", rate=0.1), layer("RandomContrast", factor=0.1)])], True),
        ([layer("TimeDistributed", layer=layer("Masking"))], True),
        ([layer("RandomFlip"), layer("Conv2D", filters=1, kernel_size=1)], False),
        ([layer("Dense", units=2), layer("Rescaling", scale=0.1)], False),
        ([layer("BatchNormalization")], False),
    ],
)
def test_a_chain(chain, is_raw):
    assert read_raw(sequential((2, 2, 1), *chain), (2, 2, 1)) == dict.fromkeys(range(4 * is_raw))


def embedded(tensor):
    return layers.Embedding(9, 1)(tensor)


@pytest.mark.parametrize(
    ("shape", "graph", "expected"),
    [
        ((4,), lambda x: embedded(x[:, 1:3]), {1: 9, 2: 9}),
        ((4,), lambda x: embedded(ops.cast(x[..., -1], "int32")), {3: 9}),
        ((3, 2), lambda x: embedded(x[:, :, 0]), {0: 9, 2: 9, 4: 9}),
        ((6,), lambda x: embedded(layers.Reshape((-1, 3))(x)[:, 1]), {3: 9, 4: 9, 5: 9}),
        ((4,), lambda x: embedded(ops.split(x, 2, axis=1)[1]), {2: 9, 3: 9}),
        ((4,), lambda x: embedded(ops.split(x, [1], axis=-1)[0]), {0: 9}),
        ((2,), lambda x: layers.CategoryEncoding(5)(x), {0: 5, 1: 5}),
        ((2, 2), lambda x: embedded(layers.Permute((2, 1))(x)[:, 0]), dict.fromkeys(range(4))),
        ((2,), lambda x: x / 255.0, {0: None, 1: None}),
        ((2,), lambda x: x * layers.Dense(2)(x), {}),
    ],
)
def test_a_graph(shape, graph, expected):
    given = keras.Input(shape)
    assert read_raw(json.loads(keras.Model(given, graph(given)).to_json()), shape) == expected


def test_an_input_of_integers():
    given = keras.Input((2,), dtype="int32")
    assert read_raw(json.loads(keras.Model(given, layers.Dense(1)(given)).to_json()), (2,)) == {0: None, 1: None}
