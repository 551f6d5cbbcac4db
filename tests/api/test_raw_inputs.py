"""A user's network gets the values that Keras would give it: ids, masks and stated ranges are not standardised."""

import json

import numpy as np
import pytest

from tests.support import fits
from tests.support.networks import layer, sequential

BAG_OF_TOKENS = [layer("Embedding", input_dim=10, output_dim=6, name="words"), layer("GlobalMaxPooling1D")]
QUICK = {"optimizer": "Adam(learning_rate=0.05)", "shards": 1}


@pytest.fixture(scope="module")
def tokens(db):
    """Gives the notices of a fit that looks for the token 7."""
    rows = np.random.default_rng(0).integers(0, 10, (400, 5)).tolist()
    fits.load(db, "texts", "id int, tokens int[], y bool", [(i, row, 7 in row) for i, row in enumerate(rows)])
    db.notices.clear()
    fits.fit(db, "texts", "finder", "y", architecture=BAG_OF_TOKENS, epochs=12, **QUICK)
    return fits.notices(db)


def test_an_embedding_learns_from_token_ids(db, tokens):
    assert fits.evaluate(db, "finder", "texts")["accuracy"] == 1
    assert 'left "tokens" unscaled, since layer "words" (Embedding) takes values as they are stored' in tokens
    assert db.value("SELECT details FROM madlib_describe('finder') WHERE name = 'tokens'") == "unscaled"


@pytest.mark.parametrize(
    ("wrong", "call"),
    [
        *((wrong, "madlib_predict('finder', odd) FROM odd") for wrong in ("10", "-1", "2.5")),
        ("10", "madlib_predict_table('finder', 'odd', 'predicted', 'id')"),
        ("-1", "madlib_evaluate('finder', 'odd')"),
        ("2.5", f"madlib_fit('odd', 'refused', 'y', architecture := '{json.dumps(BAG_OF_TOKENS)}', shards := 1)"),
    ],
    ids=lambda text: text.partition("(")[0],
)
def test_an_id_that_the_embedding_lacks_is_an_error_in_every_form(db, tokens, wrong, call):
    db.run(f"CREATE OR REPLACE VIEW odd AS SELECT id, ARRAY[1, 2, {wrong}, 3, id % 4]::real[] AS tokens, y FROM texts")
    error = db.error(f"SELECT {call}")
    assert error.sqlstate == "22000" and "refused" not in fits.relations(db)
    assert f'column "tokens" holds the id {wrong}, but layer "words" (Embedding) takes 10 ids' in error.message_primary


def test_masked_padding_changes_nothing(db):
    db.run("""CREATE TABLE walks AS SELECT ARRAY[[1 + i % 7], [1 + i % 5], [0]]::real[] AS steps, i % 7 > i % 5 AS y
              FROM generate_series(1, 70) i""")
    fits.fit(db, "walks", "walker", "y", architecture=[layer("Masking"), layer("SimpleRNN", units=3)], epochs=1)
    after, before, unpadded = (
        db.value(f"SELECT (madlib_predict_raw('walker', ARRAY{steps}))[1]")
        for steps in ([[2], [6], [0]], [[0], [2], [6]], [[2], [6], [1]])
    )
    assert after == pytest.approx(before, abs=1e-6) and after != pytest.approx(unpadded, abs=1e-6)


def test_pixels_reach_a_rescaling_layer_as_they_are_stored(db):
    db.run("""CREATE TABLE dots AS SELECT ARRAY[i * 37 % 256, i * 91 % 256] AS pixels, i % 2 = 0 AS y
              FROM generate_series(1, 40) i""")
    network = sequential([2], layer("Rescaling", scale=1 / 255), layer("Dense", units=1, activation="sigmoid"))
    fits.fit(db, "dots", "seer", "y", architecture=network, epochs=1)
    *kernel, bias = np.frombuffer(fits.weights(db, "seer"), np.float32)
    by_hand = 1 / (1 + np.exp(-(np.dot(kernel, [255, 51]) / 255 + bias)))
    assert db.value("SELECT madlib_predict_raw('seer', ARRAY[255, 51])") == pytest.approx([by_hand], abs=1e-5)
    assert len(fits.notices(db, 'left "pixels" unscaled')) == 1


def test_only_the_columns_that_reach_an_embedding_are_left_unscaled(db):
    import keras

    row = keras.Input((2,))
    joined = keras.layers.Concatenate()([keras.layers.Embedding(6, 2)(row[:, 0]), row[:, 1:]])
    model = keras.Model(row, keras.layers.Dense(1)(joined))
    db.run("""CREATE TABLE shops AS SELECT i % 6 AS shop, 5000 + 90 * sin(i) AS area, i % 6 % 2 + sin(i) AS y
              FROM generate_series(1, 300) i""")
    fits.fit(db, "shops", "sales", "y", architecture=model.to_json(), epochs=15, **QUICK)
    assert {name: each["raw"] for name, each in fits.features(db, "sales").items()} == {"shop": True, "area": False}
    assert fits.evaluate(db, "sales", "shops")["r2"] > 0.99
    error = db.error("SELECT madlib_predict('sales', %s)", [json.dumps({"shop": 6, "area": 5000})])
    assert '"shop" holds the id 6' in error.message_primary


def test_channels_of_different_scale_are_scaled_apart(db):
    db.run("""CREATE TABLE sensors AS SELECT i AS id, sin(3 * i) > 0 AS y,
                  ARRAY[[1e5 + 9e3 * cos(i), 0.01 * sin(3 * i)],
                        [1e5 + 9e3 * cos(5 * i), 0.01 * sin(7 * i)]]::real[] AS steps
              FROM generate_series(1, 400) i""")
    fits.fit(db, "sensors", "alarm", "y", epochs=15, shards=2, **fits.LINEAR)
    assert fits.evaluate(db, "alarm", "sensors")["accuracy"] > 0.97
    assert fits.notices(db, "channels") == ['the channels of "steps" differ in scale, so each is scaled by itself']
    steps = np.array(db.column("SELECT steps FROM sensors"))
    channels = fits.features(db, "alarm")["steps"]["channels"]
    assert channels["axis"] == 1 and channels["scales"] == pytest.approx(steps.std(axis=(0, 1)), rel=1e-5)


def test_the_notice_says_what_a_null_id_becomes(db):
    db.run("CREATE TABLE gappy AS SELECT nullif(i % 7, 3) AS token, i % 2 = 0 AS y FROM generate_series(1, 40) i")
    fits.fit(db, "gappy", "gappy_model", "y", architecture=BAG_OF_TOKENS, epochs=1, **QUICK)
    assert fits.notices(db, '"token" (NULL is 0, with a second input of 1) unscaled')
