"""What every registered kind of column must pass. A new kind needs only a column of `zoo` that becomes it."""

import json
from datetime import UTC, date, datetime

import keras
import numpy as np
import pytest

from pgkeras.columns.match.spec import similarities
from pgkeras.columns.quantity.spec import Quantity
from pgkeras.columns.registry import FEATURE_KINDS, TARGET_KINDS
from pgkeras.columns.spec import Feature, Target
from pgkeras.columns.text.worker import term_hashes
from pgkeras.columns.worker.codecs import feature_codec, target_codec
from pgkeras.spec import serialiser
from pgkeras.spec.encoding import Encoding
from pgkeras.worker.data.buffers import Columns
from pgkeras.worker.data.vectorizer import Vectorizer
from pgkeras.worker.files import portable
from pgkeras.worker.images import resized_pixels
from tests.support import encoders, fits, images
from tests.support.networks import layer, sequential

ZOO = """
CREATE TABLE zoo AS SELECT
    i AS id, 1e15::float8 + i % 17 * 0.25 AS huge, (sin(i) / 1000 + 5)::real AS small, nullif(i % 11, 3) AS gappy,
    CASE WHEN i = 9 THEN 1e9 ELSE cos(i) END AS wild, i % 6 AS token, i % 4 * 10 AS floor,
    date '2023-12-01' + i * 3 AS day, timestamptz '2024-01-01 00:00+00' + i * interval '317 minutes' AS moment,
    (ARRAY['España', '日本', 'NULL', NULL, ''])[i % 5 + 1] AS country, (ARRAY[true, false, NULL])[i % 3 + 1] AS flag,
    (ARRAY['my card is lost', 'the invoice is late', NULL])[i % 3 + 1] || repeat(' please', i % 4) AS note,
    (ARRAY['my parcel never came', '', 'refund the card'])[i % 3 + 1] AS letter,
    ARRAY['a' || i % 3, 'B' || i % 4] AS badges, ARRAY[i % 120, i % 7] AS item_ids,
    (ARRAY['red', 'Red ', 'red', 'blue'])[i % 29 % 4 + 1] AS paint,
    md5(i::text) AS serial, md5((i + i % 3 * 1000)::text) AS scanned,
    'shop ' || i % 130 AS shop, ARRAY[[i % 5, 20], [4, i % 9]]::real[] AS pixels,
    ARRAY[1e5 + 9e3 * cos(i), 0.01 * sin(i)]::real[] AS sensors,
    1e6 + i % 23 * 2.5 AS price, 'c' || i % 3 AS label, ARRAY[i % 7 + 0.5, i % 2 * 1e3]::real[] AS place,
    ARRAY['t' || i % 2, 'u' || i % 3] AS tags, photo(i % 7) AS photo, photo(i % 8) AS logo,
    ARRAY[[[i % 2, 1, 2, 3, 4], [5, 6, 7, 8, 9], [0, 1, 2, 3, 4], [5, 6, 7, 8, 9]],
          [[9, 8, 7, 6, 5], [4, 3, 2, 1, 0], [9, 8, 7, 6, 5], [4, 3, 2, 1, i % 3]]]::real[] AS planes,
    (ARRAY[sin(i), i % 5, 7])[1:1 + i % 3] AS trail, (ARRAY['s' || i % 2, 'z', 'z'])[1:1 + i % 3] AS moves
FROM generate_series(1, 780) i;

CREATE TABLE fresh AS SELECT *, serial || chr(31) || scanned AS "serial ~ scanned" FROM zoo WHERE id <= 40;
UPDATE fresh SET huge = NULL, small = NULL, day = NULL, moment = NULL, shop = NULL, floor = NULL WHERE id % 10 = 0;
UPDATE fresh SET wild = -1e12, gappy = 500, day = '1931-05-17', country = 'new', shop = 'new', floor = 7
WHERE id % 10 = 1
"""
TARGETS = ["price", "label", "place", "tags"]
CHOICES = {"token": "raw", "floor": "category", "note": "text", "letter": {"encoder": "tiny"}}
CHOICES["logo"] = {"encoder": "eye"}
EVERY_FEATURE = {"exclude": ["id", "photo", "planes", "trail", "moves", *TARGETS], "encoding": json.dumps(CHOICES)}
MODELS = {
    "by_default": ("price", EVERY_FEATURE),
    "own_network": ("label", {**EVERY_FEATURE, "architecture": []}),
    "seer": ("label", {"features": ["photo", "planes"], "encoding": '{"planes": "image"}', "batch_size": 1024}),
    "placer": ("place", {"features": ["small"], "architecture": []}),
    "oddness": (None, {"features": ["small"], "architecture": [], "task": "anomaly"}),
    "stepper": ("moves", {"features": ["trail"], "architecture": [layer("Conv1D", filters=1, kernel_size=1)]}),
    "painter": ("pixels", {"features": ["small"], "architecture": []}),
    "tagger": ("tags", {"features": ["small"], "architecture": []}),
}


@pytest.fixture(scope="module")
def stored(db):
    """Every model's features and targets, as JSON."""
    db.run("SET extra_float_digits = 3")  # Or Greenplum 6 rounds the floats that it sends.
    photos = images.mixed_files(["ring", "bars"] * 3)
    db.run("CREATE FUNCTION photo(int) RETURNS bytea LANGUAGE sql IMMUTABLE AS $$ SELECT (%s)[$1] $$", [photos])
    db.run(ZOO)
    encoders.load(db, "tiny")
    encoders.load_in_process(db, "tiny")
    images.load_encoder(db, "eye")
    encoders.load_in_process(db, "eye")
    for model, (target, arguments) in MODELS.items():
        fits.fit(db, "zoo", model, target, epochs=1, **arguments)
    db.run(
        """SELECT training_preprocessor_dl('zoo', 'packed', 'place', 'pixels');
           SELECT load_keras_model('networks', %s::json);
           SELECT madlib_keras_fit('packed', 'as_madlib', 'networks', 1, $$loss='mae', optimizer='sgd'$$, '', 1)""",
        [json.dumps(sequential([2, 2], layer("Flatten"), layer("Dense", units=2)))],
    )
    encodings = [db.value(f"SELECT encoding FROM {model}") for model in [*MODELS, "as_madlib"]]
    return [part for encoding in encodings for part in encoding["features"] + encoding["targets"]]


def of_kind(stored, kind):
    """Pairs of a stored form and what it loads as."""
    documents = {json.dumps(document): document for document in stored if document["kind"] == kind}
    assert documents, f"no column of the table zoo became a {kind}: add one that does"
    base = Feature if kind in FEATURE_KINDS else Target
    return [(document, serialiser.load(base, document)) for document in documents.values()]


def exported_column(db, feature):
    """As docs/models.md says to feed an export."""
    guide = feature_codec(feature).export_guide
    values = []
    for value in db.column(f'SELECT "{feature.name}" FROM fresh ORDER BY id'):
        if isinstance(value, date):
            moment = value if isinstance(value, datetime) else datetime.combine(value, datetime.min.time(), UTC)
            value = moment.timestamp()
        if "terms" in guide:
            value = np.isin(guide["terms"], term_hashes(value or ""))
        elif "measures" in guide:
            value = similarities(*value.split(chr(31)))
        elif "tags" in guide:
            value = np.isin(guide["tags"], [*map(str, value)])
        elif "pixels" in guide.get("takes", ""):
            shape = guide["shape"]
            value = np.full(shape, guide["null"]) if value is None else resized_pixels(bytes(value), "", shape)
        elif guide.get("encoder") == "eye":
            value = np.zeros(guide["shape"]) if value is None else images.expected(value)
        elif "encoder" in guide:
            value = encoders.expected(value) * bool(value)
        elif "padding" in guide:
            value = [*value, *[guide["padding"]] * (feature.width - len(value))]
        values.append(guide["null"] if value is None else value)
    column = np.array([*map(str, values)], object) if guide["dtype"] == "string" else np.array(values, guide["dtype"])
    return keras.ops.convert_to_tensor(
        column.reshape(len(column), *(size or -1 for size in guide.get("shape", [1]))), guide["dtype"]
    )


@pytest.mark.parametrize("kind", [*FEATURE_KINDS, *TARGET_KINDS])
def test_the_stored_form_survives_a_round_trip(stored, kind):
    for document, part in of_kind(stored, kind):
        assert kind == part.KIND and part.is_sound()
        assert json.loads(serialiser.to_json(part)) == document


@pytest.mark.parametrize("kind", FEATURE_KINDS)
def test_a_feature_encodes_alike_in_a_batch_by_row_and_in_an_export(db, stored, kind):
    for _, feature in of_kind(stored, kind):
        encoding = Encoding([feature], [Quantity("y")])
        vectorizer, codec = Vectorizer(encoding), feature_codec(feature)
        entries = [codec.parse(row[feature.name]) for row in db.column("SELECT to_json(f) FROM fresh f ORDER BY id")]
        batch = np.hstack(vectorizer.inputs(Columns([np.array(entries)], [])))
        assert batch.shape == (len(entries), feature.width) and np.isfinite(batch).all(), feature.name
        assert len(np.unique(batch, axis=0)) > 1, feature.name

        by_row = np.vstack([np.hstack(vectorizer.inputs_of_row([entry])) for entry in entries])
        np.testing.assert_allclose(by_row, batch, rtol=1e-6, atol=1e-6, err_msg=feature.name)
        export = portable.preprocessing(encoding, [keras.Input(shape) for shape in encoding.input_shapes], "export")
        exported = np.hstack(keras.tree.flatten(export(exported_column(db, feature))))
        np.testing.assert_allclose(exported, batch, rtol=1e-5, atol=1e-5, err_msg=feature.name)


@pytest.mark.parametrize("kind", TARGET_KINDS)
def test_a_target_answers_alike_in_an_export(stored, kind):
    for _, target in of_kind(stored, kind):
        outputs = np.random.default_rng(0).uniform(0, 1, (5, target.width)).astype(np.float32)
        exported = portable.answer(target, target.row_shape, "export")(outputs.reshape(5, *target.row_shape))
        np.testing.assert_allclose(np.reshape(exported, (5, -1)), target_codec(target).values(outputs), rtol=1e-6)


@pytest.mark.usefixtures("stored")
@pytest.mark.parametrize(("model", "column"), [("by_default", "prediction"), ("own_network", "probability")])
def test_a_packed_row_means_what_its_json_does(db, model, column):
    if column == "prediction":
        by_row = db.column("SELECT madlib_predict(%s, f)::float8 FROM fresh f ORDER BY id", [model])
    else:
        by_row = fits.raw(db, model, "fresh").max(axis=1)
    assert fits.predicted_table(db, model, "fresh", column) == pytest.approx(by_row, abs=1e-3)
