"""An export gives the database's answers in a process that has only Keras, and imports again."""

import calendar
import io
import json
import math
import os
import pickle
import subprocess
import sys
import zipfile

import keras
import numpy as np
import pytest
from uv import find_uv_bin

from pgkeras.worker.files.compatibility import serialised_objects
from tests.api.test_import import rezipped
from tests.support.command import pgkeras
from tests.support.networks import layer
from tests.support.soak import soak_only

# Runs with no pgkeras on its path, and feeds each input as docs/models.md says to.
PLAIN_KERAS = """
import importlib.util, json, pickle, sys, zipfile
sys.path[:0] = sys.argv[1:]
import keras, numpy as np
assert importlib.util.find_spec("pgkeras") is None
results = {"version": keras.__version__}
for path, rows in pickle.load(sys.stdin.buffer).items():
    model = keras.saving.load_model(path)
    inputs = {}
    for each in json.loads(zipfile.ZipFile(path).read("pgkeras.json"))["inputs"]:
        if "terms" in each:  # Made up, to compare two versions of Keras on.
            inputs[each["name"]] = np.float32(np.random.default_rng(0).random((len(rows), *each["shape"])) < 0.02)
            continue
        values = [each["null"] if row[each["column"]] is None else row[each["column"]] for row in rows]
        inputs[each["name"]] = np.array(values, object if each["dtype"] == "string" else each["dtype"])
    raw = keras.Model(model.input, model.get_layer("pgkeras_raw").output)
    results[path] = model.predict(inputs, 1000, verbose=0), raw.predict_on_batch(inputs)
pickle.dump(results, sys.stdout.buffer)
"""

CONVOLUTION = [
    {"class_name": "Conv2D", "config": {"filters": 2, "kernel_size": 2}},
    {"class_name": "BatchNormalization"},
    {"class_name": "Dropout", "config": {"rate": 0.5}},
]
SIGMOIDS = {
    "class_name": "Sequential",
    "config": {"layers": [{"class_name": "Dense", "config": {"units": 3, "activation": "sigmoid"}}]},
}
MASKED = [
    layer("Embedding", input_dim=6, output_dim=3, mask_zero=True, embeddings_initializer="he_normal"),
    layer("Sequential", layers=[layer("GRU", units=3, return_sequences=True)]),
    layer("SimpleRNN", units=3),
]
OLDER_KERAS = ["3.10.0", "3.12.0"]
COLUMNS = ["huge", "cast", "small real", "small_real", "moment", "país", "pgkeras_network", "flag", "many", "pixels"]
COLUMNS += ["shop_id", "day", "user_id"]
MODELS = {
    "three_labels": ("label", COLUMNS, ""),
    "two_labels": ("outcome", ["huge", "país"], ", loss := 'BinaryCrossentropy(from_logits=True)'"),
    "sigmoids": ("label", ["cast"], f", architecture := '{json.dumps(SIGMOIDS)}'"),
    "regression": ("price", ["cast", "flag"], ""),
    "image": ("label", ["pixels"], f", architecture := '{json.dumps(CONVOLUTION)}'"),
    "masked": ("label", ["clicks"], f", architecture := '{json.dumps(MASKED)}'"),
}


@pytest.fixture(scope="module")
def files(db, tmp_path_factory):
    """Each model's export. The table `fresh` has values that training never saw."""
    db.run("SET extra_float_digits = 3")  # Or Greenplum 6 rounds the floats that it sends.
    db.run(r"""
        CREATE TABLE known AS SELECT
            i AS id, 1e15::float8 + i % 17 * 0.25 AS huge, nullif(i % 11, 3) AS "cast",
            (sin(i) / 1000 + 5)::real AS "small real", cos(i) AS small_real,
            timestamptz '2024-01-01 00:00+00' + i * interval '20:00:01.5' AS moment,
            i % 20 * 1000 - 1 AS shop_id, date '1969-12-20' + i % 30 AS day,
            500000000 + i % 24 AS user_id, ARRAY[i % 2, i % 3, i % 5, i % 4] AS clicks,
            (ARRAY['España', '日本', 'NULL', NULL, '', E'\\N', '[UNK]'])[i % 7 + 1] AS "país",
            (ARRAY['a', 'b'])[i % 2 + 1] AS pgkeras_network, (ARRAY[true, false, NULL])[i % 3 + 1] AS flag,
            'v' || i % 60 AS many, ARRAY[[i % 5, 200, 3], [4, i % 9, 6], [7, 8, i % 255]]::real[] AS pixels,
            (ARRAY['één', 'two', 'three'])[i % 3 + 1] AS label, i % 17 > 8 AS outcome,
            1e12::float8 + i % 11 * 2.5 AS price
        FROM generate_series(1, 480) i;
        CREATE TABLE fresh AS SELECT * FROM known WHERE id <= 130;
        UPDATE fresh SET "país" = 'unseen', many = NULL, pgkeras_network = NULL WHERE id % 10 = 0;
        UPDATE fresh SET huge = NULL, "small real" = NULL, moment = NULL, many = 'unseen' WHERE id % 10 = 1;
        UPDATE fresh SET shop_id = nullif(id % 4, 2), day = day + nullif(id % 4 * 200, 0) WHERE id % 10 = 2;
        UPDATE fresh SET user_id = nullif(id % 4, 1) * 200000000 WHERE id % 10 = 3
    """)
    directory, paths = tmp_path_factory.mktemp("exports"), {}
    for name, (target, features, more) in MODELS.items():
        db.run(f"SELECT madlib_fit('known', %s, %s, features := %s, epochs := 2{more})", [name, target, features])
        paths[name] = directory / f"{name}.keras"
        paths[name].write_bytes(db.value("SELECT madlib_export(%s)", [name]))
    return paths


@pytest.fixture(scope="module")
def plain(db, files):
    return in_plain_keras(db, files)[1]


def in_plain_keras(db, files, *library_folders):
    """Keras's version, and by model, its output and its raw output on `fresh`."""
    rows = db.dicts("SELECT * FROM fresh ORDER BY id")
    for row in rows:
        row["moment"] = row["moment"] and row["moment"].timestamp()
        row["day"] = row["day"] and calendar.timegm(row["day"].timetuple())
    done = subprocess.run(
        [sys.executable, "-I", "-c", PLAIN_KERAS, *library_folders],
        input=pickle.dumps({str(path): rows for path in files.values()}),
        capture_output=True,
        env={**os.environ, "KERAS_BACKEND": "tensorflow"},
    )
    assert done.returncode == 0, done.stderr.decode()
    results = pickle.loads(done.stdout)
    return results["version"], {name: results[str(path)] for name, path in files.items()}


def manifest(path):
    return json.loads(zipfile.ZipFile(path).read("pgkeras.json"))


def edited(path, change):
    """The export with a changed manifest."""
    document, file = manifest(path), io.BytesIO()
    change(document)
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(file, "w") as copy:
        for name in source.namelist():
            copy.writestr(name, json.dumps(document) if name == "pgkeras.json" else source.read(name))
    return file.getvalue()


@pytest.mark.parametrize("name", MODELS)
def test_raw_outputs_agree(db, plain, name):
    expected = db.column("SELECT madlib_predict_raw(%s, f) FROM fresh f ORDER BY id", [name])
    assert np.ptp(expected, axis=0).min() > 0.01
    np.testing.assert_allclose(plain[name][1], expected, rtol=1e-6, atol=1e-5)


@pytest.mark.parametrize("name", ["three_labels", "two_labels", "sigmoids", "image", "masked"])
def test_probabilities_agree_in_the_order_of_the_labels(db, files, plain, name):
    labels = manifest(files[name])["labels"]
    expected = db.column("SELECT madlib_predict_proba(%s, f) FROM fresh f ORDER BY id", [name])
    np.testing.assert_allclose(plain[name][0], [[row[label] for label in labels] for row in expected], atol=1e-5)


def test_regression_is_in_the_targets_units(db, plain):
    expected = db.column("SELECT madlib_predict('regression', f)::float8 FROM fresh f ORDER BY id")
    assert min(expected) > 0.99e12
    np.testing.assert_allclose(plain["regression"][0][:, 0], expected, rtol=0, atol=1e-3)


@pytest.fixture(scope="module")
def more_files(db, files, tmp_path_factory):
    """With the kinds of model whose exports have operations of their own."""
    db.run("CREATE VIEW notes AS SELECT 'a note on ' || many || ' and ' || label AS body, label, price FROM known")
    db.run("""SELECT madlib_fit('notes', 'text', 'label', encoding := '{"body": "text"}', epochs := 1)""")
    db.run("SELECT madlib_fit('known', 'odd', NULL, task := 'anomaly', features := '{price,label}', epochs := 1)")
    directory = tmp_path_factory.mktemp("more_exports")
    for name in "text", "odd":
        (directory / f"{name}.keras").write_bytes(db.value("SELECT madlib_export(%s)", [name]))
    paths = {**files, **{path.stem: path for path in directory.iterdir()}}
    return paths, in_plain_keras(db, paths)[1]


@soak_only
@pytest.mark.parametrize("version", OLDER_KERAS)
def test_an_older_keras_gives_the_same_answers(db, more_files, tmp_path, version):
    files, plain = more_files
    install = ["pip", "install", "--python", sys.executable, "--no-deps", "--target", tmp_path, f"keras=={version}"]
    subprocess.run([find_uv_bin(), *install], check=True)
    found_version, found = in_plain_keras(db, files, tmp_path)
    assert found_version == version
    for name, (output, raw) in found.items():
        np.testing.assert_allclose(output, plain[name][0], rtol=1e-14, atol=1e-3 if name == "regression" else 1e-5)
        np.testing.assert_allclose(raw, plain[name][1], atol=1e-5)


def test_no_argument_is_written_that_is_newer_than_keras_3_10(files):
    """The quick half of the test above."""
    for path in files.values():
        config = json.loads(zipfile.ZipFile(path).read("config.json"))
        for spec in serialised_objects(config):
            is_operation = str(spec.get("module")).startswith("keras.src.ops")
            newer = {"name"} if is_operation else {"optional", "quantization_config", "input_axes", "renorm", "salt"}
            assert not newer & spec["config"].keys()


def test_numbers_that_float32_would_spoil_have_a_type_that_predict_does_not_round(files):
    types = {each["column"]: each["dtype"] for each in manifest(files["three_labels"])["inputs"]}
    assert (types["user_id"], types["huge"], types["moment"]) == ("int64", "complex128", "complex128")
    assert types["shop_id"] == types["cast"] == types["small_real"] == "float64"


def test_an_export_that_keras_saved_again_needs_its_manifest(db, files, tmp_path):
    model = keras.saving.load_model(files["sigmoids"])
    model.save(tmp_path / "again.keras")
    file = (tmp_path / "again.keras").read_bytes()
    assert "has lost its pgkeras.json" in db.error("SELECT madlib_import('bad', %s)", [file]).message_primary

    mended = rezipped(file, {"pgkeras.json": json.dumps(manifest(files["sigmoids"]))})
    db.run("SELECT madlib_import('mended', %s)", [mended])
    query = "SELECT madlib_predict_proba(%s, f) FROM fresh f ORDER BY id"
    assert db.rows(query, ["mended"]) == db.rows(query, ["sigmoids"])

    model.get_layer("pgkeras_network").save(tmp_path / "network.keras")
    assert db.value("SELECT madlib_import('bare', %s)", [(tmp_path / "network.keras").read_bytes()])["weights"] == 9


def test_a_default_network_that_keras_saved_again_reports_the_same_loss(db, files, tmp_path):
    keras.saving.load_model(files["two_labels"]).save(tmp_path / "again.keras")
    members = {"pgkeras.json": json.dumps(manifest(files["two_labels"]))}
    db.run("SELECT madlib_import('saved_again', %s)", [rezipped((tmp_path / "again.keras").read_bytes(), members)])
    query = "SELECT * FROM madlib_evaluate(%s, 'known')"
    assert dict(db.rows(query, ["saved_again"])) == pytest.approx(dict(db.rows(query, ["two_labels"])))


def test_inputs_keep_their_columns_names_where_they_can(files):
    inputs = {each["column"]: each for each in manifest(files["three_labels"])["inputs"]}
    changed = {column: each["name"] for column, each in inputs.items() if each["name"] != column}
    assert changed == {"small real": "small_real_2", "país": "pa_s", "pgkeras_network": "xpgkeras_network"}
    assert (inputs["many"]["null"], inputs["país"]["null"], inputs["huge"]["null"]) == (r"\N", r"\\N", "NaN")


@pytest.mark.parametrize("name", MODELS)
def test_an_export_imports_and_predicts_the_same(db, files, name):
    result = db.value("SELECT madlib_import('again', %s, replace := true)", [files[name].read_bytes()])
    assert (result["target"], result["features"]) == MODELS[name][:2]
    query = "SELECT madlib_predict(%(m)s, f), madlib_predict_raw(%(m)s, f) FROM fresh f ORDER BY id"
    assert db.rows(query, {"m": "again"}) == db.rows(query, {"m": name})


def test_an_imported_export_keeps_its_label_type_and_loss(db, files):
    db.run("SELECT madlib_import('typed', madlib_export('two_labels'))")
    db.run("SELECT madlib_predict_table('typed', 'fresh', 'answers', 'id')")
    assert db.value("SELECT DISTINCT pg_typeof(prediction)::text FROM answers") == "boolean"
    query = "SELECT * FROM madlib_evaluate(%s, 'known')"
    assert dict(db.rows(query, ["typed"])) == pytest.approx(dict(db.rows(query, ["two_labels"])))


def test_export_writes_nothing(db, files):
    db.run("BEGIN READ ONLY")
    assert db.value("SELECT length(madlib_export('regression'))") > 1000


@pytest.mark.parametrize(
    "change",
    [
        lambda m: m.clear(),
        lambda m: m.update(encoding=[]),
        lambda m: m["encoding"]["features"][0].update(scale=0),
        lambda m: m["encoding"]["features"][0].update(median=math.nan),
        lambda m: m["encoding"]["features"][0].update(knots=[2, 1]),
        lambda m: m["encoding"]["features"][0].update(name="país"),
        lambda m: m["encoding"]["features"][1].update(values=["x"] * 7),
        lambda m: m["encoding"]["targets"][0].update(labels=["a", "b\0"]),
        lambda m: m["encoding"]["targets"][0].update(labels=["a", "b" * 1001]),
        lambda m: m["encoding"]["targets"][0].update(base_type="int4"),
        lambda m: m["recipe"]["loss"].update(name="os.system"),
    ],
)
def test_a_damaged_manifest_is_refused(db, files, change):
    error = db.error("SELECT madlib_import('bad', %s)", [edited(files["two_labels"], change)])
    assert (error.sqlstate, error.message_primary) == ("22000", "the file's pgkeras.json is damaged")
    assert error.message_detail


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m.update(format_version=99), "the file has format version 99"),
        (lambda m: m["encoding"]["features"].pop(), "the architecture takes an input of shape [8]"),
        (lambda m: m["encoding"]["targets"][0]["labels"].append("x"), "but there are 3 labels"),
    ],
)
def test_a_manifest_that_does_not_fit_is_refused(db, files, change, message):
    assert message in db.error("SELECT madlib_import('bad', %s)", [edited(files["two_labels"], change)]).message_primary


def test_a_manifest_cannot_name_a_table_of_functions(db, files):
    file = edited(files["two_labels"], lambda m: m["recipe"].update(function_table="madlib.functions"))
    db.run("SELECT madlib_import('no_code', %s)", [file])
    assert db.value("SELECT training FROM no_code")["recipe"]["function_table"] is None


def test_an_export_takes_no_other_labels(db, files):
    error = db.error("SELECT madlib_import('bad', madlib_export('two_labels'), labels := '{a,b}')")
    assert "has its own labels" in error.message_primary


def test_command_keeps_an_existing_file_and_leaves_no_partial_one(db, tmp_path):
    path = tmp_path / "model.keras"
    path.write_text("precious")
    assert "already exists" in pgkeras("export", "absent", path, "-d", db.dsn, status=1).stderr
    failed = pgkeras("export", "absent", path, "--replace", "-d", db.dsn, status=1)
    assert failed.stderr.startswith("pgkeras: model 'absent' does not exist\nDETAIL:")
    assert "CONTEXT" not in failed.stderr
    assert [each.read_text() for each in tmp_path.iterdir()] == ["precious"]
