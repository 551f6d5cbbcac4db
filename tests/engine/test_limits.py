"""Each limit is refused quickly and named in the message, and docs/reference/server.md states them all."""

import io
import json
import re
import zipfile
from pathlib import Path

import pytest

from pgkeras import limits
from tests.support import small_model
from tests.support.networks import layer, sequential
from tests.support.small_model import PREDICT, copy_model

OUTPUT = layer("Dense", units=1, activation="sigmoid")


def nested(depth):
    return layer("Sequential", layers=[nested(depth - 1)]) if depth else layer("Dense", units=2)


ARCHITECTURES = {
    "weights": (limits.MAX_WEIGHT_BYTES, [layer("Dense", units=10**9)]),
    "weights in sum": (limits.MAX_WEIGHT_BYTES, [layer("Dense", units=20_000)] * 3),
    "one row's activations": (limits.MAX_WEIGHT_BYTES, [layer("RepeatVector", n=10**9), layer("Flatten")]),
    "size": (limits.MAX_ARCHITECTURE_BYTES, [layer("Dense", units=2, name="x" * limits.MAX_ARCHITECTURE_BYTES)]),
    "depth": (limits.MAX_ARCHITECTURE_DEPTH, [nested(40)]),
    "layers": (limits.MAX_LAYERS, [layer("ReLU")] * limits.MAX_LAYERS),
}


@pytest.fixture(scope="module", autouse=True)
def _model(db):
    small_model.create_model(db)
    db.run("SET statement_timeout = '60s'")


def assert_refused(db, limit, sql, params=None):
    error = db.error(sql, params)
    assert error.sqlstate == "54000", error.message_primary
    assert re.search(rf"\b{limit}\b", error.message_primary)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_an_architecture_above_a_limit_whether_given_or_stored(db, name):
    limit, layers = ARCHITECTURES[name]
    text = json.dumps(sequential([4], *layers, OUTPUT))
    copy_model(db, "edited")
    db.run("UPDATE edited SET model_arch = %s", [text])
    assert_refused(db, limit, PREDICT.format("edited"))
    assert_refused(db, limit, "SELECT madlib_fit('points', 'new', 'side', threads := 1, architecture := %s)", [text])


@pytest.mark.parametrize(
    ("limit", "argument"),
    [
        (limits.MAX_SHARDS, f"shards := {limits.MAX_SHARDS + 1}"),
        (limits.MAX_THREADS, f"threads := {limits.MAX_THREADS + 1}"),
        (limits.MAX_BUFFER_BYTES // 1024**2, "buffer_size := 2000000000"),
        (limits.MAX_PARAMETER_CHARACTERS, f"optimizer := repeat('(', {limits.MAX_PARAMETER_CHARACTERS + 1})"),
    ],
)
def test_an_argument_above_a_limit(db, limit, argument):
    assert_refused(db, limit, f"SELECT madlib_fit('points', 'new', 'side', {argument})")


@pytest.mark.parametrize(
    ("limit", "features", "target", "rows"),
    [
        (limits.MAX_CLASSES, "i % 7 AS x", f"'c' || i % {limits.MAX_CLASSES + 1}", 5 * limits.MAX_CLASSES),
        (limits.MAX_LABEL_CHARACTERS, "i % 7 AS x", f"repeat('c', {limits.MAX_LABEL_CHARACTERS}) || i % 2", 10),
        (limits.MAX_FEATURES, ", ".join(f"i % 3 AS x{n}" for n in range(limits.MAX_FEATURES + 1)), "i % 2", 10),
        (limits.MAX_ROW_VALUES, f"array_fill(i::real, ARRAY[{limits.MAX_ROW_VALUES + 1}]) AS x", "i % 2", 3),
    ],
    ids=["classes", "label", "features", "row width"],
)
def test_data_above_a_limit(db, limit, features, target, rows):
    db.run(f"BEGIN; CREATE TABLE large AS SELECT {features}, {target} AS y FROM generate_series(1, {rows}) i")
    assert_refused(db, limit, "SELECT madlib_fit('large', 'new', 'y')")


def test_columns_that_are_left_out_do_not_count_towards_the_limit_of_features(db):
    columns = ", ".join(f"sin(i * {n + 1}) AS x{n}" for n in range(limits.MAX_FEATURES))
    db.run(f"BEGIN; CREATE TABLE wide AS SELECT i, 1 AS same, i % 2 AS y, {columns} FROM generate_series(1, 30) i")
    db.run("ALTER TABLE wide ADD PRIMARY KEY (i)")
    result = db.value("SELECT madlib_fit('wide', 'new', 'y', epochs := 1, shards := 1, architecture := '[]')")
    assert len(result["features"]) == limits.MAX_FEATURES


def test_a_stored_encoding_above_a_limit(db):
    encoding = db.value("SELECT encoding FROM m")
    encoding["features"] = [{"kind": "array", "name": "x", "shape": [10**6, 10**6]}]
    copy_model(db, "edited")
    db.run("UPDATE edited SET encoding = %s", [json.dumps(encoding)])
    assert_refused(db, limits.MAX_ROW_VALUES, PREDICT.format("edited"))


def test_a_file_that_unpacks_above_the_limit(db):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("config.json", "{}")
        archive.writestr("model.weights.h5", bytes(1000))
        archive.getinfo("model.weights.h5").file_size = limits.MAX_UNPACKED_FILE_BYTES
    assert_refused(db, limits.MAX_UNPACKED_FILE_BYTES, "SELECT madlib_import('new', %s)", [file.getvalue()])


def test_every_limit_is_stated():
    page = (Path(__file__).parents[2] / "docs" / "reference" / "server.md").read_text()
    stated = {name: int(value.replace(",", "")) for value, name in re.findall(r"\| ([\d,]+)[^|]*\| `(MAX_\w+)`", page)}
    assert stated == {name: value for name, value in vars(limits).items() if name.startswith("MAX_")}
