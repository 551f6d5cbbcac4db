"""A warm start freezes and unfreezes layers and keeps their weights, and Keras's applications can be imported."""

import json

import keras
import numpy as np
import pytest

from pgkeras.errors import PgKerasError
from pgkeras.spec.network import freezing
from pgkeras.spec.network.architecture import all_layers, normalise
from pgkeras.worker.files.adapted import AdaptedLayers
from pgkeras.worker.model import building
from tests.api.test_import import raw
from tests.support import fits
from tests.support.networks import layer, random_rows, randomise, sequential
from tests.support.soak import soak_only

BASE = [
    layer("Dense", units=2, name="low"),
    layer("BatchNormalization", name="norm"),
    layer("Dense", units=2, name="high"),
]
STACK = normalise(
    sequential(
        [2], layer("Sequential", name="base", layers=BASE, trainable=False), layer("Dense", units=1, name="head")
    )
)


@pytest.fixture(scope="module", autouse=True)
def _rows(db):
    db.run("""CREATE TABLE points AS SELECT i AS id, ARRAY[sin(i), cos(3 * i)] AS x, sin(i) - cos(3 * i) AS y
              FROM generate_series(1, 64) i""")


@pytest.mark.parametrize(
    ("trainable", "expected"),
    [
        (True, "low norm high head"),
        (False, ""),
        ({"high": True}, "high head"),
        ({"base": True, "BatchNormalization": False}, "low high head"),
        (["h*"], "high head"),
        (["low"], "low"),
    ],
)
def test_the_layers_that_a_choice_leaves_trainable(trainable, expected):
    network = normalise(freezing.with_choices(STACK, freezing.parse_choices(json.dumps(trainable))))
    configs = [each["config"] for each in all_layers(network) if each["class_name"] != "Sequential"]
    assert [config["name"] for config in configs if config.get("trainable")] == expected.split()


def test_an_architecture_with_other_layers_cannot_say_what_is_frozen():
    with pytest.raises(PgKerasError, match="other layers than the model"):
        freezing.frozen_like(STACK, [layer("GRU", units=2)])


def test_only_the_trainable_layers_learn(db):
    def moved(**arguments):
        """Return whether the hidden layer's weights changed, and whether the output layer's did."""
        before = fits.weights(db, "tuned")
        fits.fit(db, "points", "tuned", "y", warm_start=True, epochs=1, **arguments)
        after = fits.weights(db, "tuned")
        return before[:24] != after[:24], before[24:] != after[24:]

    frozen = [layer("Dense", units=2, name="body", trainable=False)]
    fits.fit(db, "points", "tuned", "y", features=["x"], architecture=frozen, epochs=1)
    assert moved(trainable='["body"]') == (True, False)
    assert moved() == (True, False)
    assert moved(architecture=frozen, trainable='{"dense": true}') == (False, True)

    for trainable, message in ('{"bodi": true}', "no such layer"), ('{"body": 1}', "true or false"):
        error = fits.refusal(db, "points", "y", model="tuned", warm_start=True, trainable=trainable)
        assert error.sqlstate == "22023" and message in error.message_primary
    assert "needs a warm start" in fits.refusal(db, "points", "y", trainable="true").message_primary


def test_keras_2_weights_keep_their_layers_when_the_order_changes():
    inner = [layer("Dense", units=2, trainable=False), layer("Dense", units=2)]
    steps = layer("TimeDistributed", layer=layer("Sequential", layers=inner))
    network = normalise({**sequential([3, 2], steps), "keras_version": "2.15.0", "backend": "tensorflow"})
    model = building.build(network, seed=0)
    stored = randomise(building.stored_variables(model))
    reordered = np.frombuffer(building.in_keras3_order(network, stored.tobytes()), np.float32)
    np.testing.assert_array_equal(reordered, np.roll(stored, 6))


APPLICATIONS = """DenseNet121 EfficientNetB0 EfficientNetV2B0 InceptionResNetV2 InceptionV3 MobileNet MobileNetV2
    MobileNetV3Small NASNetMobile ResNet50 ResNet50V2 VGG16 Xception"""


@soak_only
@pytest.mark.parametrize("name", APPLICATIONS.split())
def test_each_family_of_applications_builds(name):
    model = getattr(keras.applications, name)(weights=None, include_top=False, input_shape=(96, 96, 3))
    config = json.loads(model.to_json())
    AdaptedLayers(config)
    built = building.build(normalise(config), seed=0)
    assert built.output_shape == model.output_shape
    assert abs(built.count_params() - model.count_params()) <= 7  # An import moves adapted statistics to the config.


@soak_only
def test_convnext_is_imported_and_exported_with_its_answers(db, tmp_path):
    model = keras.applications.ConvNeXtTiny(weights=None, input_shape=(32, 32, 3), classes=3)
    for each in model.layers:
        if type(each).__name__ == "LayerScale":
            randomise(each.weights)
    model.save(tmp_path / "in.keras")
    db.run("SELECT madlib_import('convnext', %s, features := '{x}')", [(tmp_path / "in.keras").read_bytes()])
    image = 128 + 50 * random_rows(1, 32, 32, 3)
    np.testing.assert_allclose(raw(db, "convnext", [{"x": image[0].tolist()}]), model(image), atol=1e-4)
    (tmp_path / "out.keras").write_bytes(db.value("SELECT madlib_export('convnext')"))
    np.testing.assert_allclose(keras.saving.load_model(tmp_path / "out.keras")({"x": image}), model(image), atol=1e-4)
