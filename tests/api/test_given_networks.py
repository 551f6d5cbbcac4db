"""The network that the user gives is the network that trains, or the fit is refused."""

import keras
import numpy as np
import pytest
from keras import layers

from pgkeras.spec.network import topology, wiring
from pgkeras.spec.network.architecture import input_layers, normalise, parse
from tests.api.test_import import raw
from tests.support import fits, madlib
from tests.support.networks import layer, sequential
from tests.support.soak import soak_only

WORDS = layer("Embedding", input_dim=9, output_dim=2)
GRU, STEPS = layer("GRU", units=2), layer("GRU", units=2, return_sequences=True)


@pytest.fixture(scope="module", autouse=True)
def _rows(db):
    db.run("""CREATE TABLE visits AS SELECT i AS id, cos(7 * i) AS b, sin(i) AS a, 3 * sin(i) AS y, i % 5 AS age,
                  ARRAY[[sin(i), 1], [cos(i), 2], [0, i % 3]] AS sensors, ARRAY[sin(i), cos(i), 1] AS heat,
                  ARRAY[i % 7, i % 5, i % 3] AS clicks,
                  ARRAY[(i % 7 < 3)::text, (i % 5 < 3)::text, (i % 3 < 1)::text] AS step_tags,
                  ARRAY[i % 7, 7 + i % 5, 12 + i % 3] AS step_numbers,
                  (ARRAY['x', 'x', 'x', 'y'])[1:2 + i % 3] AS unpadded_tags
              FROM generate_series(1, 200) i""")


def only_the_first_counts(first, second, keys=None):
    """It has two inputs, and gives three times the first."""
    ports = [keras.Input((1,), name=name) for name in (first, second)]
    weights = keras.initializers.Constant([[3], [0]])
    output = layers.Dense(1, kernel_initializer=weights, trainable=False)(layers.Concatenate()(ports))
    return keras.Model(dict(zip(keys, ports, strict=True)) if keys else ports, output)


def test_a_named_input_gets_its_column_and_other_columns_are_left(db):
    result = fits.fit(db, "visits", "named", "y", architecture=only_the_first_counts("a", "b").to_json(), epochs=1)
    assert result["features"] == ["b", "a"]
    same_a, other_a = raw(db, "named", [{"a": 0.5, "b": 0}, {"a": 0.5, "b": 1}]), raw(db, "named", [{"a": 0, "b": 0}])
    assert same_a[0] == same_a[1] != other_a[0]


@pytest.mark.filterwarnings("ignore:When providing `inputs` as a dict")
@pytest.mark.parametrize(
    ("names", "keys", "columns", "expected"),
    [
        (["left", "right"], None, ["b", "a"], ["left", "right"]),
        (["a", "other"], None, ["b", "a"], ["other", "a"]),
        (["Unit_Price", "b"], None, ["b", "unit price"], ["b", "Unit_Price"]),
        (["x", "X"], None, ["X", "x"], ["X", "x"]),
        (["first", "second"], ["年", "月"], ["月", "年"], ["second", "first"]),
    ],
    ids=["no names", "one name", "another spelling", "exact names first", "a dict's keys"],
)
def test_the_input_that_each_column_reaches(names, keys, columns, expected):
    network = normalise(normalise(parse(only_the_first_counts(*names, keys).to_json())))
    assert [each["name"] for each in input_layers(wiring.wired(network, columns))] == expected


def test_an_import_and_madlibs_functions_match_inputs_by_name(db, tmp_path):
    model = only_the_first_counts("a", "b")
    model.save(tmp_path / "model.keras")
    db.run("SELECT madlib_import('brought', %s, features := '{b,a}')", [(tmp_path / "model.keras").read_bytes()])
    assert raw(db, "brought", [{"a": 2, "b": 5}]) == [[6]]

    db.run("CREATE VIEW pair AS SELECT 1 AS id, ARRAY[2] AS a, ARRAY[5] AS b")
    madlib.call(db, "load_keras_model", "library", model.to_json(), np.float32([3, 0, 0]).tobytes())
    madlib.call(db, "madlib_keras_predict_byom", "library", 1, "pair", "id", "b, a", "answered")
    assert db.value("SELECT prob FROM answered") == 6


def test_outputs_that_are_named_in_another_order_than_their_columns_are_refused(db):
    port = keras.Input((3,))
    model = keras.Model(port, [layers.Dense(3, name=name)(port) for name in ("p", "q")])
    db.run("CREATE VIEW two AS SELECT heat, clicks AS p, step_numbers AS q FROM visits")
    madlib.call(db, "training_preprocessor_dl", "two", "packed", "q, p", "heat")
    madlib.call(db, "load_keras_model", "forks", model.to_json())
    error = madlib.refusal(db, "madlib_keras_fit", "packed", "fork", "forks", 1, "optimizer='sgd', loss='mse'", "", 1)
    assert error.message_detail == "The outputs are p, q, and the columns are q, p."


@pytest.mark.parametrize(
    ("features", "architecture"),
    [
        (["sensors", "heat", "age"], [layer("BatchNormalization"), layer("Conv1D", filters=2, kernel_size=2)]),
        (["heat", "clicks"], [layer("Bidirectional", layer=GRU)]),
        (["age", "clicks"], sequential([4], WORDS, GRU, layer("Dense", units=1))),
        (["heat", "clicks"], sequential([3, 2], GRU, layer("Dense", units=1))),
    ],
    ids=["two arrays and a number", "two channels", "ids and a number", "a stated input"],
)
def test_an_array_is_not_flattened_into_steps_beside_another_column(db, features, architecture):
    error = fits.refusal(db, "visits", "y", features=features, architecture=architecture)
    assert error.sqlstate == "22023" and "cannot share its input" in error.message_primary


@pytest.mark.parametrize(
    "hidden", [[layer("Dense", units=4), GRU], [layer("Reshape", target_shape=[-1, 1]), GRU], [WORDS], []]
)
def test_layers_that_take_a_flat_row_may_have_an_array_beside_other_columns(hidden):
    assert not topology.reads_steps(hidden)


@soak_only
def test_arrays_that_are_whole_steps_and_sets_of_labels_still_train(db):
    db.run("""CREATE VIEW sets AS SELECT heat, clicks,
                  CASE WHEN id = 1 THEN '{x,x}' WHEN a > 0 THEN '{x,y,z}' ELSE '{y}'::text[] END AS tags FROM visits""")
    network = sequential([2, 3], STEPS, layer("Flatten"), layer("Dense", units=3, activation="sigmoid"))
    assert fits.fit(db, "sets", "stacked", "tags", architecture=network, epochs=1)["task"] == "classification"


@pytest.mark.parametrize(
    ("target", "arguments"),
    [
        ("step_tags", {}),
        ("step_numbers", {"task": "classification", "architecture": [WORDS, STEPS, layer("Flatten")]}),
        ("unpadded_tags", {"architecture": [WORDS, STEPS, layer("Dropout", rate=0.1)]}),
    ],
)
def test_a_label_for_each_step_is_not_taken_for_a_set(db, target, arguments):
    error = fits.refusal(db, "visits", target, features=["clicks"], **arguments)
    assert error.sqlstate == "42804" and "a label for each step" in error.message_primary
