"""Image files as features, and the default network for images."""

import json
import re

import keras
import numpy as np
import pytest
from PIL import Image

from pgkeras.worker.images import resized_pixels
from tests.support import fits, images
from tests.support.command import CHECKOUT, pgkeras
from tests.support.networks import layer, sequential
from tests.support.soak import soak_only

ROWS = 200
SHAPES = [("ring", "bars")[n % 2] for n in range(ROWS)]
FILES = images.mixed_files(SHAPES)


@pytest.fixture(scope="module")
def fitted(db):
    """The label needs both the image and the column `kind`. Gives the fit's notices."""
    rows = []
    for n, (shape, file) in enumerate(zip(SHAPES, FILES, strict=True)):
        kind, is_missing = "ab"[n // 2 % 2], n % 20 == 7
        label = "none" if is_missing else f"{kind} {shape}"
        rows.append((n, None if is_missing else file, kind, f"{label}/{n}.JPG", b"%PDF" + bytes([n]), label))
    fits.load(db, "photos", "id int PRIMARY KEY, photo bytea, kind text, name text, scan bytea, label text", rows)
    db.run("SET extra_float_digits = 3")
    db.notices.clear()
    fits.fit(db, "photos", "seer", "label", epochs=14, threads=1)
    return fits.notices(db)


def test_an_image_is_learnt_beside_other_columns(db, fitted):
    features = fits.features(db, "seer")
    assert [*features] == ["photo", "kind"] and features["photo"]["shape"] == [16, 16, 3]
    assert 'training flips and shifts the images of "photo" at random' in fitted
    (left_out,) = (each for each in fitted if each.startswith("left out"))
    assert '"name" (names of image files)' in left_out and '"scan" (bytea that mostly holds no JPEG' in left_out
    assert fits.evaluate(db, "seer", "photos")["accuracy"] > 0.9
    assert "learning_rate=CosineDecay(" in db.value("SELECT arguments ->> 'optimizer' FROM seer_summary")


def test_a_row_a_table_and_an_export_agree(db, fitted, tmp_path):
    db.run("CREATE VIEW few AS SELECT * FROM photos WHERE id < 12")
    by_row = fits.raw(db, "seer", "few")
    assert fits.predicted_table(db, "seer", "few", "probability") == pytest.approx(by_row.max(axis=1), abs=1e-4)
    db.run("SET bytea_output = escape")
    assert fits.raw(db, "seer", "few") == pytest.approx(by_row)
    db.run("RESET bytea_output")

    (tmp_path / "seer.keras").write_bytes(db.value("SELECT madlib_export('seer')"))
    rows = db.rows("SELECT photo, kind FROM few ORDER BY id")
    photos = [resized_pixels(bytes(file), "", [16, 16, 3]) if file else np.full((16, 16, 3), -1) for file, _ in rows]
    kinds = keras.ops.convert_to_tensor([[kind] for _, kind in rows], "string")
    inputs = {"photo": keras.ops.convert_to_tensor(np.float32(photos)), "kind": kinds}
    exported = keras.saving.load_model(tmp_path / "seer.keras")(inputs)
    np.testing.assert_allclose(exported, by_row, atol=1e-4)
    db.run("SELECT madlib_import('again', madlib_export('seer'))")
    assert db.value("SELECT model_arch -> 'family' -> 'settings' FROM again") == db.value(
        "SELECT model_arch -> 'family' -> 'settings' FROM seer"
    )


def test_a_model_keeps_no_image_so_it_explains_nothing(db, fitted):
    assert db.value("SELECT training -> 'profile' ->> 'references' FROM seer") == ""
    error = db.error("SELECT madlib_explain('seer', p) FROM photos p WHERE id = 1")
    assert error.sqlstate == "0A000" and "madlib_importance" in error.message_hint


def test_darker_images_have_drifted(db, fitted):
    random = np.random.default_rng(1)
    darker = [images.file_of(np.asarray(images.drawing(shape, random)) // 3) for shape in SHAPES[:60]]
    fits.load(db, "dusk", "photo bytea, kind text", zip([None, *darker[1:]], "ab" * 30, strict=True))
    verdicts = "SELECT verdict FROM madlib_drift('seer', %s) WHERE feature = 'photo'"
    assert [db.value(verdicts, [table]) for table in ("photos", "dusk")] == ["stable", "drifted"]


def test_the_error_for_a_corrupt_file_finds_its_row(db, fitted):
    db.run("CREATE TABLE torn AS SELECT * FROM photos; UPDATE torn SET photo = substr(photo, 1, 80) WHERE id = 13")
    for error in fits.refusal(db, "torn", "label"), db.error("SELECT madlib_predict('seer', t) FROM torn t"):
        assert error.message_primary.startswith('a file in column "photo" is damaged')
        assert db.column("SELECT id FROM torn " + error.message_hint.partition(": ")[2]) == [13]
    assert (
        "as bytea" in db.error("""SELECT madlib_predict('seer', '{"photo": "a.jpg", "kind": "a"}')""").message_primary
    )
    assert (
        "only through an encoder"
        in fits.refusal(db, "photos", None, task="anomaly", features=["photo"]).message_primary
    )


def test_the_report_shows_the_most_wrong_images(db, fitted, tmp_path):
    db.run("CREATE TABLE mislabelled AS SELECT * FROM photos WHERE id < 30")
    db.run("UPDATE mislabelled SET label = 'none' WHERE id = 4")
    pgkeras("report", f"{db.schema}.seer", "--on", f"{db.schema}.mislabelled", "-o", tmp_path / "page", "-d", db.dsn)
    captions = re.findall(r'src="data:image/png;[^>]*><figcaption>(.*?)</small>', (tmp_path / "page").read_text())
    assert captions[0] == "none<small>predicted a ring"


def test_a_folder_is_loaded_and_read_at_a_networks_own_size(db, tmp_path):
    names = {f"{shape}/{n}.img.png": file for n, (shape, file) in enumerate(zip(SHAPES[:8], FILES, strict=False))}
    large = images.file_of(Image.new("RGB", (3000, 3000), "red"), "BMP")
    names |= {'bars/deep/it\'s, "é"\n.BMP': large, "loose.gif": FILES[3]}
    for name, file in {**names, "ring/notes.txt": b"no", "ring/.hidden.png": b"no", "ring/404.jpg": b"<p>"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(file)
    command = "load-images", f'{db.schema}."Loaded"', tmp_path, "-d", db.dsn
    (tmp_path / "ring/again").symlink_to(tmp_path / "bars")
    said = pgkeras(*command).stderr
    assert "10. Labels: 2. Other files, which were skipped: 2." in said and "'ring/404.jpg', which is not" in said
    assert "already exists" in pgkeras(*command, status=1).stderr
    assert set(db.rows('SELECT path, label, octet_length(image) FROM "Loaded"')) == {
        (name, name.split("/")[0] if "/" in name else None, len(file)) for name, file in names.items()
    }

    layers = layer("Rescaling", scale=1 / 255), layer("Flatten"), layer("Dense", units=2, activation="softmax")
    optimizer = "SGD(learning_rate=PiecewiseConstantDecay([0], [0.1, 0]))"
    arguments = {"architecture": sequential([6, 10, 1], *layers), "optimizer": optimizer, "threads": 1}
    assert fits.fit(db, '"Loaded"', "own", "label", epochs=3, **arguments)["rows"] == 9
    assert [fits.features(db, "own")["image"][key] for key in ("shape", "scale")] == [[6, 10, 1], 1]
    first, second, third = fits.history(db, "own", "training")
    assert first != pytest.approx(second) and second == pytest.approx(third)  # The rate is zero after one step.
    assert db.value("SELECT madlib_predict('own', %s)", [FILES[0]]) in SHAPES


def load_arrays(db, table, arrays, labels):
    rows = [(n, np.float32(each).tolist(), label) for n, (each, label) in enumerate(zip(arrays, labels, strict=True))]
    fits.load(db, table, "id int PRIMARY KEY, grid real[], label text", rows)


@soak_only
def test_an_array_is_convolved_only_if_it_is_an_image_and_arrows_are_not_flipped(db):
    random, labels = np.random.default_rng(0), ["left", "right"] * 100
    drawings = [np.asarray(images.drawing(label, random)) for label in labels]
    load_arrays(db, "arrows", [np.moveaxis(each, 2, 0) for each in drawings], labels)
    load_arrays(db, "sensors", random.normal(size=(200, 16, 16)).cumsum(axis=1), labels)
    db.run("CREATE VIEW noise AS SELECT * FROM sensors")
    fits.fit(db, "arrows", "pointer", "label", epochs=6, validation_split=0.2, threads=1)
    fits.fit(db, "noise", "dense", "label", epochs=1)
    assert [fits.features(db, "pointer")["grid"][key] for key in ("kind", "flips")] == ["pixels", False]
    assert fits.features(db, "dense")["grid"]["kind"] == "array"
    assert fits.history(db, "pointer", "validation", "accuracy")[-1] > 0.95

    before = fits.weights(db, "pointer")
    fits.fit(db, "arrows", "pointer", "label", epochs=2, warm_start=True, threads=1)
    moved = np.frombuffer(fits.weights(db, "pointer"), "f4") - np.frombuffer(before, "f4")
    assert np.median(np.abs(moved)) > 1e-3  # A warm start has a schedule of its own.


@soak_only
def test_two_images_give_a_position_after_trials(db):
    random, rows = np.random.default_rng(0), []
    for n in range(300):
        x, y = random.integers(0, 20, 2)
        spot = np.zeros((24, 24), np.uint8)
        spot[y : y + 4, x : x + 4] = 255
        rows.append((n, FILES[n % ROWS], images.file_of(spot), float(x + random.normal(0, 0.1))))
    fits.load(db, "spots", "id int PRIMARY KEY, other bytea, spot bytea, x float8", rows)
    search = json.dumps({"learning_rate": [0.005, 0.01]})
    result = fits.fit(db, "spots", "finder", "x", epochs=10, trials=2, search=search, validation_split=0.2, threads=1)
    assert [fits.features(db, "finder")["spot"][key] for key in ("flips", "shifts")] == [False, False]
    assert result["validation_metrics"]["r2"] > 0.8
    assert db.value("SELECT upper(madlib_predict_interval('finder', s)) FROM spots s WHERE id = 1") > 0


@soak_only
def test_the_example_learns_as_plain_keras_does(db, tmp_path):
    labels = ["ring", "bars", "left", "right"] * 80
    for n, (label, file) in enumerate(zip(labels, images.mixed_files(labels), strict=True)):
        (tmp_path / label).mkdir(exist_ok=True)
        (tmp_path / label / f"{n}.png").write_bytes(file)
    pgkeras("load-images", f"{db.schema}.pictures", tmp_path, "-d", db.dsn)
    script = (CHECKOUT / "examples/image_classifier.sql").read_text()
    db.run(script.partition("pgkeras;")[2])

    def split(view):
        files, names = zip(*db.rows(f"SELECT image, label FROM {view} ORDER BY path"), strict=True)
        pixels = np.float32([resized_pixels(bytes(each), "", [16, 16, 3]) for each in files])
        return pixels, np.array([*map(labels.index, names)])

    keras.utils.set_random_seed(0)
    hidden = json.loads(re.search(r"'(\[.*\])'", script, re.DOTALL)[1])
    layers = [getattr(keras.layers, each["class_name"])(**each["config"]) for each in hidden]
    plain = keras.Sequential([*layers, keras.layers.Dense(4, "softmax")])
    plain.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"], jit_compile=False)
    plain.fit(*split("pictures_train"), epochs=15, verbose=0)
    accuracy = plain.evaluate(*split("pictures_test"), verbose=0)[1]
    assert accuracy > 0.9
    for model in "pictures_own", "pictures_default":
        assert fits.evaluate(db, model, "pictures_test")["accuracy"] > accuracy - 0.05


@soak_only
def test_a_warm_start_learns_a_new_category_beside_an_image(db, fitted):
    db.run("CREATE TABLE later AS SELECT * FROM photos; UPDATE later SET kind = 'c' WHERE kind = 'b' AND id < 100")
    db.run("SELECT madlib_copy('seer', 'grown')")
    fits.fit(db, "later", "grown", "label", epochs=5, warm_start=True, threads=1)
    assert "c" in fits.features(db, "grown")["kind"]["values"]
    assert fits.evaluate(db, "grown", "later")["accuracy"] > 0.85


@soak_only
@pytest.mark.usefixtures("fitted")
def test_shards_learn_images_with_the_same_bits_wherever_the_rows_lie(db):
    placement = "DISTRIBUTED BY (label)" if db.is_greenplum else ""
    db.run(f"CREATE TABLE reordered AS SELECT * FROM photos ORDER BY id DESC {placement}")
    for table in "photos", "reordered":
        fits.fit(db, table, f"{table}_model", "label", features=["photo", "kind"], epochs=25, shards=2, threads=1)
    assert fits.weights(db, "photos_model") == fits.weights(db, "reordered_model")
    assert fits.evaluate(db, "photos_model", "photos")["accuracy"] > 0.9
