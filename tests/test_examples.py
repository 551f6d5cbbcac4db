"""Each script in examples/ with a network of its own does about as well as plain Keras on the same rows."""

import runpy
from pathlib import Path

import keras
import numpy as np
import pytest
from keras import layers
from keras.optimizers import Adam

from tests.support import fits
from tests.support.soak import soak_only

pytestmark = soak_only
EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture(autouse=True)
def _seeded():
    keras.utils.set_random_seed(0)


def run(db, name):
    """Run a script. One in Python gives its names back."""
    if name.endswith(".sql"):
        return db.run((EXAMPLES / name).read_text())
    names = runpy.run_path(str(EXAMPLES / name))
    with db.connection.cursor() as cursor:
        names["main"](cursor)
    return names


def columns(db, table, select):
    """Return the columns of the training rows and those of the test rows, in an order that does not vary."""
    each_rows = (db.rows(f"SELECT {select} FROM {each} r ORDER BY md5(r::text)") for each in (table, f"{table}_test"))
    return [[*zip(*rows, strict=True)] for rows in each_rows]


def padded(rows, shift=1):
    """Keras masks the id 0, so the real ids move up by one."""
    return keras.utils.pad_sequences([np.add(row, shift) for row in rows], padding="post")


def score(model, optimizer, loss, metric, epochs, training, test):
    model.compile(optimizer, loss, metrics=[metric])
    model.fit(*training, epochs=epochs, verbose=0)
    return model.evaluate(*test, batch_size=1000, verbose=0)[1]


def compare(db, model, table, metric, theirs):
    """Return our figure. The soak run prints both."""
    ours = fits.evaluate(db, model, f"{table}_test")[metric]
    print(f"{model}: {metric} {ours:.3f}, and in Keras {theirs:.3f}")
    return ours


def test_bidirectional_lstm(db):
    run(db, "bidirectional_lstm.sql")
    splits = [(padded(clicks), np.float32(bought)) for clicks, bought in columns(db, "sessions", "clicks, bought")]
    hidden = [layers.Embedding(13, 8, mask_zero=True), layers.Bidirectional(layers.LSTM(16))]
    model = keras.Sequential([*hidden, layers.Dense(1, activation="sigmoid")])
    theirs = score(model, Adam(0.01), "binary_crossentropy", "accuracy", 5, *splits)
    assert compare(db, "buying_model", "sessions", "accuracy", theirs) > max(0.9, theirs - 0.02)


def test_sequence_tagger(db):
    run(db, "sequence_tagger.sql")
    labels = ["other", "person", "place", "title"]
    training, (words, tags) = [
        (padded(words), padded([np.searchsorted(labels, row) for row in tags], shift=0))
        for words, tags in columns(db, "sentences", "words, tags")
    ]
    hidden = [layers.Embedding(21, 8, mask_zero=True), layers.Bidirectional(layers.GRU(16, return_sequences=True))]
    model = keras.Sequential([*hidden, layers.Dense(4, activation="softmax")])
    model.compile(Adam(0.01), "sparse_categorical_crossentropy")
    model.fit(*training, sample_weight=training[0] > 0, epochs=5, verbose=0)
    theirs = (np.argmax(model(words), axis=2) == tags)[words > 0].mean()
    assert compare(db, "tagging_model", "sentences", "accuracy", theirs) > max(0.97, theirs - 0.01)


def test_autoencoder(db):
    run(db, "autoencoder.sql")
    splits = [[np.float32(images)[..., None]] * 2 for (images,) in columns(db, "spots", "image")]
    halving = {"kernel_size": 3, "strides": 2, "padding": "same"}
    encoder = [layers.Conv2D(8, activation="relu", **halving), layers.Conv2D(4, **halving)]
    decoder = [layers.Conv2DTranspose(8, activation="relu", **halving) for _ in range(2)]
    model = keras.Sequential([*encoder, *decoder, layers.Dense(1, activation="sigmoid")])
    theirs = score(model, Adam(0.01), "binary_crossentropy", "root_mean_squared_error", 15, *splits)
    assert compare(db, "spot_model", "spots", "rmse", theirs) < theirs + 0.05 * splits[1][0].std()


def test_transformer(db):
    model = run(db, "transformer.py")["network"]()
    splits = [
        ([padded(words, shift=0), padded(positions, shift=0)], np.float32(ordered))
        for words, positions, ordered in columns(db, "phrases", "words, positions, ordered")
    ]
    optimizer = Adam(keras.optimizers.schedules.CosineDecay(0.01, 850))
    theirs = score(model, optimizer, "binary_crossentropy", "accuracy", 10, *splits)
    assert compare(db, "order_model", "phrases", "accuracy", theirs) > max(0.9, theirs - 0.03)


def test_collaborative_filtering(db):
    model = run(db, "collaborative_filtering.py")["network"]()
    splits = [
        ([np.array(users), np.array(films)], np.float32(stars) - 3)
        for users, films, stars in columns(db, "ratings", "user_id, film_id, stars")
    ]
    theirs = score(model, Adam(0.01), "mse", "root_mean_squared_error", 15, *splits)
    assert compare(db, "rating_model", "ratings", "rmse", theirs) < min(0.3, 1.1 * theirs)


def test_transfer_learning(db):
    model = run(db, "transfer_learning.py")["network"]()
    splits = [(np.float32(images), np.array(labels)) for images, labels in columns(db, "textures", "image, direction")]
    frozen = score(model, Adam(0.01), "sparse_categorical_crossentropy", "accuracy", 8, *splits)
    model.get_layer("base").trainable = True
    theirs = score(model, Adam(0.003), "sparse_categorical_crossentropy", "accuracy", 8, *splits)
    assert compare(db, "texture_model", "textures", "accuracy", theirs) > max(frozen, theirs - 0.04)
