"""madlib_import on .h5 files, and on .keras files that were saved by Keras 2 or on Windows."""

import io
import json
import zipfile

import h5py
import keras
import numpy as np
import pytest
import tf_keras

from tests.api.test_import import ROWS, WEIGHTS, raw, refusal, rezipped
from tests.support.networks import randomise

pytestmark = pytest.mark.filterwarnings("ignore:You are saving your model as an HDF5 file")


def nested(library):
    """A frozen layer's weights come last in an .h5 file, and the two versions differ on hard_sigmoid."""
    layers = library.layers
    port, scaler = library.Input((4,), name="x"), layers.Normalization()
    scaler.adapt(ROWS * 3 + 1)
    inner = library.Sequential(
        [library.Input((4,)), layers.Dense(4, trainable=False), layers.BatchNormalization(), layers.Dense(4)]
    )
    branches = [inner(scaler(port)), layers.Dense(4, "hard_sigmoid")(port), layers.Dense(4)(port)]
    last = layers.Dense(3, "softmax")
    model = library.Model(port, last(layers.Concatenate()(branches)))
    randomise([each for each in model.weights if not any(each is own for own in scaler.weights)])
    model.compile("adam", "categorical_crossentropy")
    return model


def h5(model, tmp_path):
    model.save(tmp_path / "model.h5")
    return (tmp_path / "model.h5").read_bytes()


def edited(file, change):
    content = io.BytesIO(file)
    with h5py.File(content, "r+") as opened:
        change(opened)
    return content.getvalue()


@pytest.mark.parametrize("library", [tf_keras, keras], ids=["Keras 2", "Keras 3"])
def test_an_h5_file_predicts_as_the_keras_that_wrote_it(db, tmp_path, library):
    model = nested(library)
    db.run("SELECT madlib_import('older', %s, replace := true)", [h5(model, tmp_path)])
    np.testing.assert_allclose(raw(db, "older", ROWS.tolist()), model(ROWS), atol=1e-5)


@pytest.mark.parametrize("name", ["model.h5", "model.keras"])
def test_a_keras_2_transformer_ignores_padding_as_it_did_there(db, tmp_path, name):
    layers, port = tf_keras.layers, tf_keras.Input((4,), dtype="int32")
    words = layers.Embedding(9, 2, mask_zero=True)(port)
    attended = layers.Add()([words, layers.MultiHeadAttention(2, 2, dropout=0.1)(words, words)])
    joined = layers.Concatenate()([attended, layers.Conv1D(2, 3, padding="same")(attended)])
    model = tf_keras.Model(port, layers.GRU(2)(layers.LayerNormalization()(joined)))
    randomise(model.weights)
    model.save(tmp_path / name)
    db.run("SELECT madlib_import('attending', %s, replace := true)", [(tmp_path / name).read_bytes()])
    padded = [[3, 8, 0, 0], [0, 0, 3, 8], [1, 2, 3, 4]]
    np.testing.assert_allclose(raw(db, "attending", padded), model(np.array(padded)), atol=1e-5)
    if name.endswith("keras"):
        db.run("SELECT madlib_import('exported', madlib_export('attending'))")
        np.testing.assert_allclose(raw(db, "exported", padded), model(np.array(padded)), atol=1e-5)


def thawed(library):
    """Its weights have one shape, so only their values show a swap. Keras 2 does not record that a base is frozen."""
    layers = library.layers

    def block():
        return library.Sequential([library.Input((4,)), layers.Dense(4, "tanh"), layers.BatchNormalization()])

    def base():
        activated = layers.Dense(4, layers.LeakyReLU(0.1))
        return library.Sequential([library.Input((4,)), block(), activated, block(), layers.Dense(4)])

    frozen, holder = base(), library.Sequential([library.Input((4,)), base(), layers.Dense(4)])
    for each in frozen, holder.layers[0]:
        each.trainable = False
        each.layers[-1].trainable = True
    model = library.Sequential([library.Input((4,)), frozen, holder])
    randomise(model.weights)
    return model


@pytest.mark.parametrize("library", [tf_keras, keras], ids=["Keras 2", "Keras 3"])
def test_a_frozen_base_with_a_thawed_layer(db, tmp_path, library):
    model = thawed(library)
    db.run("SELECT madlib_import('thawed', %s, replace := true)", [h5(model, tmp_path)])
    np.testing.assert_allclose(raw(db, "thawed", ROWS.tolist()), model(ROWS), atol=1e-5)


def test_paths_that_name_no_layer_are_read_in_the_order_of_the_format(db, tmp_path):
    def hide_names(file):
        for group in file["model_weights"].values():
            paths = list(group.attrs["weight_names"])
            for number, path in enumerate(paths):
                group.move(path, f"param_{number}")
            group.attrs["weight_names"] = [f"param_{number}" for number in range(len(paths))]

    model = thawed(keras)
    db.run("SELECT madlib_import('nameless', %s)", [edited(h5(model, tmp_path), hide_names)])
    np.testing.assert_allclose(raw(db, "nameless", ROWS.tolist()), model(ROWS), atol=1e-5)


@pytest.mark.parametrize("suffix", ["keras", "h5"])
def test_keras_2_layers_that_are_made_of_other_layers(db, tmp_path, suffix):
    old, port = tf_keras.layers, tf_keras.Input((2, 2))
    block = tf_keras.Model(port, old.MultiHeadAttention(2, 2)(port, port))
    given = tf_keras.Input((4,))
    steps = block(old.Reshape((2, 2))(given))
    steps = old.MultiHeadAttention(1, 2, trainable=False)(steps, old.AdditiveAttention()([steps, steps]))
    backward = old.SimpleRNN(1, return_sequences=True, go_backwards=True)
    steps = old.Bidirectional(old.SimpleRNN(1, return_sequences=True, trainable=False), backward_layer=backward)(steps)
    steps = old.TimeDistributed(old.Dense(2))(old.MultiHeadAttention(1, 2)(steps, steps))
    model = tf_keras.Model(given, old.RNN([old.GRUCell(2), old.LSTMCell(2)])(steps))
    randomise(model.weights)
    model.save(path := tmp_path / f"model.{suffix}")
    db.run("SELECT madlib_import('parts', %s, replace := true)", [path.read_bytes()])
    np.testing.assert_allclose(raw(db, "parts", ROWS.tolist()), model(ROWS), atol=1e-5)


def test_a_file_from_windows(db, tmp_path):
    model = nested(keras)
    model.save(tmp_path / "model.keras")
    file, weights = (tmp_path / "model.keras").read_bytes(), io.BytesIO()
    with h5py.File(io.BytesIO(zipfile.ZipFile(io.BytesIO(file)).read(WEIGHTS))) as own, h5py.File(weights, "w") as copy:
        paths = []
        own.visit(paths.append)
        for path in paths:
            if path.endswith("/vars"):
                own.copy(path, copy.require_group(path.removesuffix("/vars").replace("/", "\\")))
        assert "layers\\dense" in copy
    db.run("SELECT madlib_import('windows', %s)", [rezipped(file, {WEIGHTS: weights.getvalue()})])
    np.testing.assert_allclose(raw(db, "windows", ROWS.tolist()), model(ROWS), atol=1e-5)


def with_class(name):
    def change(file):
        config = json.loads(file.attrs["model_config"])
        config["config"]["layers"][-1]["class_name"] = name
        file.attrs["model_config"] = json.dumps(config)

    return change


def with_names(change):
    return lambda file: file["model_weights/only"].attrs.create(
        "weight_names", change(list(file["model_weights/only"].attrs["weight_names"]))
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (with_class("Lambda"), "Lambda"),
        (lambda file: file.attrs.create("model_config", "{"), "not JSON"),
        (lambda file: file.attrs.create("model_config", "{}"), "architecture"),
        (lambda file: file.attrs.create("backend", "theano"), "Theano"),
        (lambda file: file.__setitem__("more", h5py.ExternalLink("absent.h5", "/data")), "hold a link"),
        (lambda file: file.__delitem__("model_weights/only"), "too few weights"),
        (with_names(lambda names: names * 2), "too many weights"),
        (with_names(lambda names: names[::-1]), "do not fit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unsound_h5_file(db, tmp_path, change, message):
    file = h5(tf_keras.Sequential([tf_keras.layers.Dense(2, name="only", input_shape=(4,))]), tmp_path)
    assert message in refusal(db, edited(file, change))
