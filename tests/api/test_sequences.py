"""Arrays of different lengths, several inputs, a label for each step, and images as targets."""

import json

import keras
import numpy as np
import pytest
from keras import layers

from tests.support import fits
from tests.support.networks import layer
from tests.support.soak import soak_only

FAST = {"optimizer": "Adam(0.05)", "validation_split": 0, "shards": 1}
WORDS = layer("Embedding", input_dim=6, output_dim=4)
FILTERS = layer("Conv1D", filters=8, kernel_size=3, padding="same", activation="relu")


@pytest.fixture(scope="module", autouse=True)
def _rows(db):
    """A word's tag says whether it is low, and for a guest it is the other tag. A trip is `fast` by its peak."""
    random, rows = np.random.default_rng(0), []
    for number in range(200):
        words, is_guest = random.integers(6, size=1 + number % 5), bool(number // 5 % 2)
        readings = random.normal([100, 0], [10, 0.01], (len(words), 2))
        tags = ["a, low" if (word < 3) != is_guest else "high" for word in words]
        peak = float(readings[:, 0].max() + 20 * is_guest)
        rows.append((number, words.tolist(), tags, readings.tolist(), is_guest, number % 7, peak))
    columns = "id int PRIMARY KEY, words int[], tags text[], readings float8[], guest boolean, age int, peak float8"
    fits.load(db, "trips", columns, rows)
    db.run(
        """CREATE TABLE longer AS SELECT id, words || words || words AS words, tags || tags || tags AS tags,
               readings || readings || readings AS readings, guest, age, peak FROM trips WHERE id < 20"""
    )


def exported(db, model, tmp_path):
    content = db.value("SELECT madlib_export(%s)", [model])
    (tmp_path / "model.keras").write_bytes(content)
    db.run("SELECT madlib_import(%s, %s)", [f"{model}_again", content])
    return keras.saving.load_model(tmp_path / "model.keras")


def predicted(db, model, source, sql_type):
    return db.column(f"SELECT madlib_predict(%s, r)::{sql_type} FROM {source} r ORDER BY id", [model])


@pytest.fixture(scope="module")
def peaks(db):
    hidden = [FILTERS, layer("GlobalMaxPooling1D"), layer("Dense", units=4)]
    features = ["guest", "readings", "age"]
    fits.fit(db, "trips", "peaks", "peak", features=features, architecture=hidden, epochs=20, **FAST)
    return "peaks"


def test_a_sequence_goes_through_the_layers_and_other_columns_join(db, peaks):
    assert fits.evaluate(db, peaks, "trips")["r2"] > 0.9
    shapes = dict(db.rows("SELECT name, shape FROM madlib_describe(%s) WHERE part = 'layer'", [peaks]))
    assert (shapes["steps"], shapes["static"]) == ("[None, 2]", "[3]")
    real_steps = db.value("SELECT avg(readings[step][1]) FROM trips, generate_series(1, 5) step")
    assert fits.features(db, peaks)["readings"]["step"]["channels"]["means"][0] == pytest.approx(real_steps)


def test_a_row_has_one_answer_whatever_the_rows_beside_it(db, peaks):
    db.run(
        """CREATE VIEW mixed AS SELECT id, readings, guest, age FROM trips WHERE id >= 180 UNION ALL
           SELECT id, CASE id WHEN 0 THEN NULL WHEN 1 THEN '{}' ELSE readings END, guest, age FROM longer"""
    )
    assert fits.predicted_table(db, peaks, "mixed") == pytest.approx(predicted(db, peaks, "mixed", "float8"), abs=1e-3)


@pytest.mark.parametrize(
    ("readings", "found"),
    [
        ("{{1,2,3}}", "shape [1, 3]"),
        ("{1,2}", "shape [2]"),
        ("{{1,NULL}}", '"readings" has an array with a NULL element'),
        ("{{1,NaN}}", "NaN"),
    ],
)
def test_a_faulty_step_is_an_error(db, peaks, readings, found):
    source = f"SELECT 1 AS id, '{readings}'::float8[] AS readings, guest, age, peak FROM trips WHERE id = 1"
    for error in (
        db.error("SELECT * FROM madlib_evaluate(%s, %s)", [peaks, source]),
        db.error(f"SELECT madlib_predict(%s, r) FROM ({source}) r", [peaks]),
    ):
        assert error.sqlstate == "22000" and '"readings"' in error.message_primary and found in error.message_primary


@soak_only
def test_a_sequence_model_exports_explains_and_trains_on_longer_rows(db, peaks, tmp_path):
    model = exported(db, peaks, tmp_path)
    readings, age = db.rows("SELECT readings, age FROM longer WHERE id = 4")[0]
    expected = predicted(db, peaks, "longer", "float8")
    for steps in readings, [*readings, [np.nan, np.nan]]:
        row = {"readings": np.float32([steps]), "guest": np.array([False]), "age": np.array([age])}
        assert model.predict(row, verbose=0).item() == pytest.approx(expected[4], abs=1e-3)
    assert predicted(db, "peaks_again", "longer", "float8") == pytest.approx(expected)

    importance = db.column("SELECT feature FROM madlib_importance(%s, 'trips')", [peaks])
    assert importance[-1] == "age"
    assert db.rows("SELECT e.* FROM (SELECT madlib_explain(%s, t) FROM trips t WHERE id = 3) e", [peaks])
    drift = dict(db.rows("SELECT feature, verdict FROM madlib_drift(%s, 'trips')", [peaks]))
    assert drift["readings"] == "stable"
    fits.fit(db, "trips", "peaks_again", "peak", warm_start=True, epochs=1, validation_table="longer")
    assert db.rows("SELECT madlib_predict_interval('peaks_again', r) FROM longer r")
    fits.fit(db, "longer", "peaks_again", "peak", warm_start=True, epochs=1)
    assert fits.features(db, "peaks_again")["readings"]["shape"] == [15, 2]


@soak_only
def test_the_default_network_takes_a_sequence_but_not_one_irregular_length(db):
    fits.fit(db, "trips", "unaided", "peak", exclude=["tags"], epochs=30, **FAST)
    kinds = {name: each["kind"] for name, each in fits.features(db, "unaided").items()}
    assert (kinds["readings"], kinds["words"]) == ("sequence", "tags")
    assert fits.evaluate(db, "unaided", "trips")["r2"] > 0.9
    stray = "SELECT readings, peak FROM trips WHERE id % 5 = 2 OR id = 3"
    assert "should hold arrays of shape [3, 2]" in fits.refusal(db, stray, "peak").message_primary


@soak_only
def test_a_flatten_fixes_the_length(db):
    fits.fit(db, "trips", "flat", "peak", features=["words"], architecture=[WORDS, layer("Flatten")], epochs=1)
    error = db.error("SELECT madlib_predict('flat', ARRAY[1, 2, 3, 4, 5, 0])")
    assert error.message_primary == 'column "words" should hold at most 5 steps, but a row has 6'


@pytest.fixture(scope="module")
def tagger(db):
    hidden = [WORDS, layer("Conv1D", filters=4, kernel_size=1), layer("Dense", units=16, activation="tanh")]
    inputs = json.dumps({"steps": "words", "static": ["guest"]})
    fits.fit(db, "trips", "tagger", "tags", inputs=inputs, architecture=hidden, metrics=["AUC"], epochs=15, **FAST)
    return "tagger"


def test_each_step_gets_its_label(db, tagger):
    for source in "trips", "longer":
        tags = db.column(f"SELECT tags FROM {source} ORDER BY id")
        assert predicted(db, tagger, source, "text[]") == fits.predicted_table(db, tagger, source) == tags
    row = '{"words": [0, 5], "guest": false}'
    probabilities = db.value("SELECT madlib_predict_proba(%s, %s::json)", [tagger, row])
    assert np.round([probabilities["a, low"], probabilities["high"]]).tolist() == [[1, 0], [0, 1]]
    assert (
        "the id 6" in db.error("SELECT madlib_predict(%s, %s::json)", [tagger, row.replace("5", "6")]).message_primary
    )


def test_metrics_count_the_steps_that_have_a_label(db, tagger):
    db.run(
        """CREATE TABLE marked AS SELECT words::int[], tags::text[], false AS guest
           FROM (VALUES ('{5}', '{high}'), ('{5,5,0,0,5,5}', '{high,high,high,NULL,new,high}')) given(words, tags)"""
    )
    metrics = fits.evaluate(db, tagger, "marked")
    assert (metrics["accuracy"], metrics["baseline_accuracy"]) == pytest.approx((4 / 6, 5 / 6))
    error = db.error("SELECT * FROM madlib_evaluate(%s, 'SELECT words, tags[1:1], guest FROM marked')", [tagger])
    assert "their lengths differ" in error.message_primary
    assert db.error("SELECT * FROM madlib_roc(%s, 'marked', 'high')", [tagger]).sqlstate == "42809"
    source = "SELECT words, CASE id WHEN 3 THEN tags[1:1] ELSE tags END AS tags FROM trips"
    assert "differ in 1 row" in fits.refusal(db, source, "tags", architecture=[WORDS]).message_primary
    assert "a label for each step" in fits.refusal(db, "SELECT words, tags FROM trips", "tags").message_primary


@soak_only
def test_a_tagger_exports(db, tagger, tmp_path):
    row = {"words": np.float32([[0, 5, 1]]), "guest": np.array([True])}
    assert exported(db, tagger, tmp_path).predict(row, verbose=0).argmax(axis=2).tolist() == [[1, 0, 1]]
    assert predicted(db, "tagger_again", "longer", "text[]") == db.column("SELECT tags FROM longer ORDER BY id")


def two_inputs():
    """Only the last value of the input `wide` reaches the output."""
    narrow, wide = keras.Input((1,), name="narrow"), keras.Input((3,), name="wide")
    last = keras.initializers.Constant([[0], [0], [0], [1]])
    return keras.Model([narrow, wide], layers.Dense(1, kernel_initializer=last)(layers.Concatenate()([narrow, wide])))


def test_inputs_gives_each_named_input_its_columns(db):
    arguments = {"architecture": two_inputs().to_json(), "optimizer": "SGD(0)", "encoding": '{"age": "raw"}'}
    fits.fit(db, "trips", "mapped", "peak", inputs='{"wide": ["guest", "age"], "narrow": "id"}', epochs=1, **arguments)
    assert fits.raw(db, "mapped", "trips")[:, 0].tolist() == [number % 7 for number in range(200)]
    for inputs, message in [
        ('{"wid": ["guest", "age"], "narrow": "id"}', 'inputs names "wid"'),
        ('{"wide": ["guest", "age"]}', 'no column to the input "narrow"'),
        ('{"wide": ["guest", "age"], "narrow": "age"}', "twice"),
        ('{"wide": "age", "narrow": "id"}', "takes an input of shape [3]"),
        ('{"wide": ["age", "words"], "narrow": []}', "must be a JSON object"),
    ]:
        assert message in fits.refusal(db, "trips", "peak", inputs=inputs, **arguments).message_primary


def test_an_autoencoder_has_one_scale_and_answers_in_its_shape(db, tmp_path):
    db.run(
        """CREATE TABLE tiles AS SELECT i AS id, ARRAY[[i % 2, 0, 1], [0, i % 3 / 2.0, i % 2]]::real[] AS tile
           FROM generate_series(1, 96) i"""
    )
    hidden = [layer("Conv2D", filters=4, kernel_size=1)]
    fits.fit(db, "tiles", "copier", "tile", features=["tile"], architecture=hidden, epochs=20, **FAST)
    assert db.value("SELECT training FROM copier")["recipe"]["loss"]["name"] == "binary_crossentropy"
    tiles, answers = db.column("SELECT tile FROM tiles ORDER BY id"), fits.predicted_table(db, "copier", "tiles")
    np.testing.assert_allclose(answers, tiles, atol=0.1)
    np.testing.assert_allclose(predicted(db, "copier", "tiles", "float8[]"), answers, atol=1e-6)
    errors = np.subtract(answers, tiles)
    assert fits.evaluate(db, "copier", "tiles")["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-3)
    np.testing.assert_allclose(exported(db, "copier", tmp_path)({"tile": np.float32(tiles)}), answers, atol=1e-5)
    assert "cannot also be a feature" in fits.refusal(db, "tiles", "tile", features=["tile", "id"]).message_primary


@soak_only
def test_the_default_network_predicts_an_image_in_its_own_units(db):
    source = "SELECT age, ARRAY[[age * 30, 0], [255, 200 - age * 20]] AS picture, id FROM trips"
    fits.fit(db, source, "painter", "picture", features=["age"], epochs=30)
    assert db.value("SELECT training FROM painter")["recipe"]["loss"]["name"] == "mse"
    answer = db.value("""SELECT madlib_predict('painter', '{"age": 3}')::float8[]""")
    np.testing.assert_allclose(answer, [[90, 0], [255, 140]], atol=15)


@soak_only
def test_a_keras_model_with_its_own_mask_keeps_its_answers(db, tmp_path):
    """The id 0 is masked, as the model asks, so it changes no other step's answer."""
    words = keras.Input((None,), dtype="int32")
    steps = layers.Bidirectional(layers.LSTM(3, return_sequences=True))(layers.Embedding(6, 4, mask_zero=True)(words))
    steps = layers.Add()([steps, layers.MultiHeadAttention(1, 2)(steps, steps)])
    network = keras.Model(words, layers.Dense(3, activation="softmax")(steps))
    db.run(
        """CREATE TABLE coded AS
           SELECT id, words::int2[], translate(words::text, '345', '012')::int[] AS codes FROM trips"""
    )
    fits.fit(db, "coded", "coder", "codes", features=["words"], architecture=network.to_json(), epochs=15, **FAST)
    assert db.value("SELECT madlib_predict('coder', ARRAY[4, 5, 3, 1, 2])::int[]") == [1, 2, 0, 1, 2]
    assert fits.evaluate(db, "coder", "coded")["accuracy"] == 1

    network.set_weights(exported(db, "coder", tmp_path).get_layer("pgkeras_network").get_weights())
    ours = db.value("SELECT madlib_predict_raw('coder', ARRAY[4, 5, 0])")[:6]
    np.testing.assert_allclose(ours, np.ravel(network(np.array([[4, 5]]))), atol=1e-5)
    stored = json.dumps(db.value("SELECT model_arch FROM coder"))
    fits.fit(db, "coded", "recoder", "codes", features=["words"], architecture=stored, epochs=1)


@soak_only
def test_sequences_train_in_shards_and_in_folds_and_can_be_scored(db):
    db.run(
        "CREATE TABLE flags AS SELECT id, words, translate(words::text, '012345', 'tttfff')::bool[] AS low FROM trips"
    )
    hidden = [WORDS, layer("GRU", units=4, return_sequences=True)]
    arguments = {**FAST, "shards": 2, "batch_size": 8, "features": ["words"], "architecture": hidden}
    fits.fit(db, "flags", "flagger", "low", epochs=4, **arguments)
    scored = db.column("SELECT prediction::bool[] FROM madlib_score('flagger', 'flags', 'id') ORDER BY id::int")
    assert scored == db.column("SELECT low FROM flags ORDER BY id")
    folds = db.column("SELECT value FROM madlib_cross_validate('flagger', 'flags', 2) WHERE metric = 'accuracy'")
    assert min(folds) > 0.95
    fits.fit(db, "flags", "flagger", "low", epochs=1, warm_start=True, trainable='{"Embedding": false}')


@soak_only
def test_steps_that_the_user_padded_and_masked_have_no_label(db):
    db.run(
        """CREATE TABLE filled AS SELECT (words || ARRAY[0, 0, 0, 0])[1:5] AS words,
               (translate(words::text, '012345', 'zzzhhh')::text[] || '{-,-,-,-}')[1:5] AS tags FROM trips"""
    )
    hidden = [
        layer("Embedding", input_dim=6, output_dim=4, mask_zero=True),
        layer("GRU", units=4, return_sequences=True),
    ]
    fits.fit(db, "filled", "filler", "tags", architecture=hidden, epochs=10, **FAST)
    assert db.value("SELECT madlib_predict('filler', ARRAY[4, 0, 1, 0, 0])") == "{h,NULL,z}"
    assert fits.evaluate(db, "filler", "filled")["accuracy"] == 1
