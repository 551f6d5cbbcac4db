"""madlib_import on files that plain Keras wrote, sound and not."""

import io
import json
import struct
import warnings
import zipfile

import h5py
import keras
import numpy as np
import pytest
from keras import layers

from tests.support import fits
from tests.support.command import pgkeras
from tests.support.soak import soak_only

WEIGHTS = "model.weights.h5"
KERNEL = "layers/dense/vars/0"
ROWS = np.random.default_rng(0).normal(size=(6, 4)).astype(np.float32)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("foreign") / "model.keras"

    def save(model):
        model.save(path)
        return path.read_bytes()

    return save


@pytest.fixture(scope="module")
def classifier(db, saved):
    """A compiled model, whose file holds an optimizer too, and that file."""
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((4,), name="x"), layers.Dense(8, "relu"), layers.Dense(3, "softmax")])
    model.compile("adam", "categorical_crossentropy")
    model.optimizer.build(model.trainable_variables)
    file = saved(model)
    db.run("SELECT madlib_import('plain', %s)", [file])
    return model, file


def raw(db, model, rows):
    return [db.value("SELECT madlib_predict_raw(%s, %s)", [model, json.dumps(row)]) for row in rows]


def rezipped(file, changes, compression=zipfile.ZIP_STORED):
    """The archive with members replaced, added, or (for None) taken out."""
    source, result = zipfile.ZipFile(io.BytesIO(file)), io.BytesIO()
    with zipfile.ZipFile(result, "w", compression) as archive:
        for name, content in {**{name: source.read(name) for name in source.namelist()}, **changes}.items():
            if content is not None:
                archive.writestr(name, content)
    return result.getvalue()


def with_kernel(file, make, path=KERNEL):
    """The archive with whatever `make` puts in the place of one variable."""
    content = io.BytesIO(zipfile.ZipFile(io.BytesIO(file)).read(WEIGHTS))
    with h5py.File(content, "r+") as weights:
        del weights[path]
        make(weights)
    return rezipped(file, {WEIGHTS: content.getvalue()})


def with_first_layer(file, change):
    config = json.loads(zipfile.ZipFile(io.BytesIO(file)).read("config.json"))
    change(config["config"]["layers"][1])
    return rezipped(file, {"config.json": json.dumps(config)})


def stating_size(file, name, size):
    """The archive with a false unpacked size in its directory."""
    field = file.rindex(name.encode()) - 46 + 24
    return file[:field] + struct.pack("<I", size) + file[field + 4 :]


def refusal(db, file, arguments=""):
    error = db.error(f"SELECT madlib_import('refused', %s{arguments})", [file])
    assert error.sqlstate[:2] in ("22", "54", "0A"), error.message_primary
    return f"{error.message_primary} {error.message_detail}"


def test_by_default_the_input_is_an_array_and_the_labels_are_positions(db, classifier):
    expected = classifier[0](ROWS).numpy()
    np.testing.assert_allclose(raw(db, "plain", ROWS.tolist()), expected, atol=1e-6)
    answer = db.value("SELECT madlib_predict('plain', t) FROM (SELECT %s::real[] AS x) t", [ROWS[0].tolist()])
    assert answer == str(expected[0].argmax())
    listed = db.rows("SELECT task, metrics, problem FROM madlib_models() WHERE model = %s", [f"{db.schema}.plain"])
    assert listed == [("classification", None, None)]


def adapted(rows, **arguments):
    layer = layers.Normalization(**arguments)
    layer.adapt(rows)
    return layer


def test_adapted_normalisation_keeps_its_statistics_through_an_export(db, saved):
    rows = ROWS * [1, 10, 100, 0.1] + [5, -3, 70, 0]
    inner = keras.Sequential([keras.Input((4,)), adapted(rows), layers.Normalization(mean=1, variance=4)])
    port = keras.Input((4,), name="x")
    model = keras.Model(port, layers.Dense(2)(layers.Concatenate()([inner(port), adapted(rows, axis=None)(port)])))
    db.run("SELECT madlib_import('adapted', %s)", [saved(model)])
    db.run("SELECT madlib_import('adapted_again', %s)", [db.value("SELECT madlib_export('adapted')")])
    for name in "adapted", "adapted_again":
        np.testing.assert_allclose(raw(db, name, rows.tolist()), model(rows), atol=1e-5)


@pytest.mark.parametrize(
    ("variance", "message"), [(None, "do not fit"), ([1, 1], "wrong shape"), ([1, 1, 1, -1], "negative")]
)
def test_unsound_statistics(db, saved, variance, message):
    path = "layers/normalization/vars/1"
    file = saved(keras.Sequential([keras.Input((4,)), adapted(ROWS), layers.Dense(1)]))
    assert message in refusal(db, with_kernel(file, lambda w: variance and w.create_dataset(path, data=variance), path))


def test_named_columns_and_labels_then_fine_tuning(db, classifier):
    model, file = classifier
    db.run("SELECT madlib_import('tuned', %s, labels := '{z,y,x}', features := '{d,c,b,a}')", [file])
    found = db.value(
        "SELECT madlib_predict_proba('tuned', %s)", [json.dumps(dict(zip("dcba", ROWS[0].tolist(), strict=True)))]
    )
    np.testing.assert_allclose([found[label] for label in "zyx"], model(ROWS)[0], atol=1e-6)

    db.run("""CREATE TABLE points AS SELECT i % 3 - 1 AS a, sin(i) AS b, cos(i) AS c, sin(2 * i) AS d, i % 7 AS unused,
                                            (ARRAY['x', 'y', 'z'])[i % 3 + 1] AS kind FROM generate_series(1, 300) i""")
    fit = db.value(
        "SELECT madlib_fit('points', 'tuned', 'kind', warm_start := true, epochs := 8, optimizer := 'Adam(lr=0.05)')"
    )
    assert fit["features"] == ["d", "c", "b", "a"]
    assert db.value("SELECT avg((madlib_predict('tuned', p) = kind)::int) FROM points p") > 0.95


def test_fine_tuning_several_outputs_names_the_function_that_can(db, saved):
    given = keras.Input((2,), name="x")
    file = saved(keras.Model(given, [layers.Dense(1)(given), layers.Dense(1)(given)]))
    db.run("BEGIN; CREATE VIEW pairs AS SELECT ARRAY[1, 2] AS x, 3 AS y; SELECT madlib_import('forked', %s)", [file])
    error = db.error("SELECT madlib_fit('pairs', 'forked', 'y', warm_start := true)")
    assert "has 2 outputs" in error.message_primary and "madlib_keras_fit" in error.message_hint


def test_a_regression_with_several_outputs_answers_with_them_all(db, saved):
    given = keras.Input((4,), name="x")
    model = keras.Model(given, [layers.Dense(1)(given), layers.Dense(2)(given)])
    db.run("SELECT madlib_import('heads', %s)", [saved(model)])
    db.run("CREATE TABLE one_row AS SELECT 1 AS id, %s::real[] AS x", [ROWS[0].tolist()])
    by_row = db.column("SELECT madlib_predict('heads', r)::float8[] FROM one_row r")
    for answers in by_row, fits.predicted_table(db, "heads", "one_row"):
        np.testing.assert_allclose(answers, np.hstack(model(ROWS[:1])), atol=1e-6)


def test_a_file_from_before_keras_3_16_passes_its_mask_on(db, saved):
    steps = [layers.Embedding(5, 2, mask_zero=True), layers.SimpleRNN(2, return_sequences=True), layers.SimpleRNN(1)]
    model, padded = keras.Sequential([keras.Input((3,)), *steps]), [[1, 2, 0], [0, 1, 2]]
    file = saved(model)
    db.run("SELECT madlib_import('as_saved', %s)", [file])
    np.testing.assert_allclose(raw(db, "as_saved", padded), model(np.array(padded)), atol=1e-6)
    db.run("SELECT madlib_import('earlier', %s)", [rezipped(file, {"metadata.json": '{"keras_version": "3.9.2"}'})])
    assert np.ptp(raw(db, "earlier", padded)) < 1e-6


def test_branches_of_one_shape_get_their_own_weights(db, saved):
    left, right = keras.Input((2,), name="left"), keras.Input((2,), name="right")
    inner = keras.Sequential([keras.Input((2,)), layers.Dense(2), layers.BatchNormalization()])
    shared = layers.Dense(2, "tanh")
    branches = [layers.Dense(2)(right), shared(left), layers.Dense(2)(left), inner(shared(right))]
    model = keras.Model({"right": right, "left": left}, layers.Dense(1)(layers.Concatenate()(branches)))
    random = np.random.default_rng(1)
    model.set_weights([random.uniform(0.1, 1, each.shape) for each in model.weights])
    result = db.value("SELECT madlib_import('branches', %s)", [saved(model)])
    assert (result["task"], result["features"]) == ("regression", ["left", "right"])
    found = raw(db, "branches", [{"left": row[:2], "right": row[2:]} for row in ROWS.tolist()])
    np.testing.assert_allclose(found, model({"left": ROWS[:, :2], "right": ROWS[:, 2:]}), rtol=1e-5)


def test_shape_fixes_an_open_input_and_logits_become_probabilities(db, saved):
    model = keras.Sequential([keras.Input((None, 2)), layers.GRU(3), layers.Dense(2)])
    file = saved(model)
    assert "no fixed size" in refusal(db, file)
    db.run("SELECT madlib_import('steps', %s, labels := '{no,yes}', shape := '{2,2}')", [file])
    steps = ROWS[:1].reshape(1, 2, 2)
    found = db.value("SELECT madlib_predict_proba('steps', %s::real[])", [steps[0].tolist()])
    np.testing.assert_allclose([found["no"], found["yes"]], keras.ops.softmax(model(steps))[0], atol=1e-6)


def test_a_deflated_file_imports_and_only_replaces_when_asked(db, classifier):
    file = rezipped(classifier[1], {}, zipfile.ZIP_DEFLATED)
    assert db.error("SELECT madlib_import('plain', %s)", [file]).sqlstate == "42P07"
    before = raw(db, "plain", ROWS.tolist())
    assert db.value("SELECT madlib_import('plain', %s, replace := true)", [file])["weights"] == 67
    db.error("SELECT madlib_import('plain', 'junk', replace := true)")
    assert raw(db, "plain", ROWS.tolist()) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("labels := '{a,b}'", "shape [3], but there are 2 labels"),
        ("labels := '{a,b,a}'", "two of the labels are the same"),
        ("labels := '{a,b,NULL}'", "no NULL"),
        ("features := '{a,b}'", "features has 2 names, but the network takes [4]"),
        ("features := '{a,b,c,a}'", "are the same"),
        ("shape := '{5}'", "takes an input of shape [4], but the data gives [5]"),
        ("shape := '{-4}'", "at least 1"),
    ],
)
def test_arguments_that_do_not_fit(db, classifier, arguments, message):
    assert message in refusal(db, classifier[1], f", {arguments}")


def test_labels_joined_by_commas_are_told_to_use_spaces(db, classifier):
    error = db.error("SELECT madlib_import('refused', %s, labels := ARRAY['a,b,c'])", [classifier[1]])
    assert "at least 2 labels" in error.message_primary and "--labels a b c" in error.message_hint


def twice(file):
    result = io.BytesIO(file)
    with warnings.catch_warnings(action="ignore"), zipfile.ZipFile(result, "a") as archive:
        archive.writestr("config.json", "{}")
    return result.getvalue()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: None, "the file is NULL"),
        (lambda f: b"", "not a sound zip"),
        (lambda f: f[: len(f) // 2], "not a sound zip"),
        (lambda f: zipfile.ZipFile(io.BytesIO(f)).read(WEIGHTS), "HDF5 with no architecture"),
        (lambda f: rezipped(f, {"../outside": ""}), 'unexpected member, "../outside"'),
        (lambda f: rezipped(f, {"assets/vocabulary.txt": ""}), "unexpected member"),
        (twice, 'unexpected member, "config.json"'),
        (lambda f: rezipped(f, {WEIGHTS: None}), "has no model.weights.h5"),
        (lambda f: rezipped(f, {}, zipfile.ZIP_BZIP2), "other than deflate"),
        (lambda f: stating_size(f, WEIGHTS, 2**31), "above the limit of 1000000000"),
        (lambda f: stating_size(f, "config.json", 10**8), "config.json has 100000000 bytes"),
        (lambda f: stating_size(rezipped(f, {}, zipfile.ZIP_DEFLATED), WEIGHTS, 100), "not a sound zip"),
        (lambda f: rezipped(f, {"config.json": "[" * 100_000}), "config.json is not JSON"),
        (lambda f: rezipped(f, {"pgkeras.json": "{}"}), "no layer pgkeras_network"),
        (lambda f: rezipped(f, {WEIGHTS: "junk"}), "not sound HDF5"),
        (lambda f: with_first_layer(f, lambda layer: layer.update(class_name="Lambda")), "Lambda"),
        (lambda f: with_first_layer(f, lambda layer: layer.update(module="os")), "os"),
        (lambda f: with_first_layer(f, lambda layer: layer["config"].update(units=10**9)), "exceed the limit"),
    ],
)
def test_unsound_archives(db, classifier, damage, message):
    assert message in refusal(db, damage(classifier[1]))


def virtual(weights):
    layout = h5py.VirtualLayout((4, 8), "f4")
    layout[:] = h5py.VirtualSource("absent.h5", "data", (4, 8))
    weights.create_virtual_dataset(KERNEL, layout)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda w: w.__setitem__(KERNEL, h5py.ExternalLink("absent.h5", "/data")), "hold a link"),
        (lambda w: w.__setitem__(KERNEL, h5py.SoftLink("/layers/dense/vars/1")), "hold a link"),
        (lambda w: w.__setitem__(KERNEL, w["layers"]), "hold a link"),
        (virtual, "takes its data from elsewhere"),
        (lambda w: w.create_dataset(KERNEL, (4, 8), "f4", external=[("absent", 0, 128)]), "from elsewhere"),
        (lambda w: w.create_dataset(KERNEL, data=np.ones((4, 8)), compression="gzip"), "chunked or filtered"),
        (lambda w: w.create_dataset(KERNEL, (10**6, 10**6), "f4"), "more data than the file holds"),
        (lambda w: w.create_dataset(KERNEL, data="text"), "not an array of numbers"),
        (lambda w: w.create_dataset(KERNEL, data=np.ones((4, 9))), "do not fit its architecture"),
        (lambda w: w.create_dataset(KERNEL, data=np.full((4, 8), np.inf)), "NaN or infinite"),
        (lambda w: None, "do not fit its architecture"),
    ],
)
def test_unsound_weights(db, classifier, make, message):
    assert message in refusal(db, with_kernel(classifier[1], make))


@soak_only
def test_commands_carry_a_file_of_several_pieces_both_ways(db, saved, tmp_path):
    model = keras.Sequential([keras.Input((4,)), layers.Dense(100_000), layers.Dense(2, "softmax")])
    (tmp_path / "in.keras").write_bytes(saved(model))
    name = f'{db.schema}."100% it\'s"'
    options = ["--labels", "a b", "%s", "--features", "v", "--shape", 2, 2, "--target", "y", "-d", db.dsn]
    result = json.loads(pgkeras("import", name, tmp_path / "in.keras", *options).stdout)
    assert (result["model"], result["target"], result["weights"]) == (name, "y", 700_002)
    pgkeras("export", name, tmp_path / "out.keras", "-d", db.dsn)
    db.run("SELECT madlib_import('returned', %s)", [(tmp_path / "out.keras").read_bytes()])
    found = db.value("SELECT madlib_predict_proba('returned', %s::real[])", [ROWS[0].reshape(2, 2).tolist()])
    np.testing.assert_allclose([found["a b"], found["%s"]], model(ROWS)[0], atol=1e-5)
