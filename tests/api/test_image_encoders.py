"""Pretrained image encoders, with a tiny one."""

import json

import numpy as np
import pytest
from PIL import Image

from pgkeras.cli.encoders.preprocessing import preprocessing_of
from pgkeras.cli.encoders.sources import Folder
from pgkeras.cli.process import CommandError
from pgkeras.spec.images import Preprocessing
from pgkeras.worker.encoders.vision import preprocessed
from tests.support import encoders, fits, images
from tests.support.command import pgkeras

NORMAL = {"image_mean": images.PREPROCESSING["mean"], "image_std": images.PREPROCESSING["std"]}
BIT = {"image_processor_type": "BitImageProcessor", "size": {"shortest_edge": 10}, "crop_size": 8, **NORMAL}
TIMM = {"input_size": [3, 224, 224], "interpolation": "bicubic", "crop_pct": 0.95, "mean": [0] * 3, "std": [1] * 3}
LABELS = ["left", "right"] * 30
FILES = images.mixed_files(LABELS)


@pytest.fixture(scope="module")
def eye(db, tmp_path_factory):
    documents = {"tokenizer.json": None, "onnx/model.onnx": images.graph(), "preprocessor_config.json": BIT}
    folder = encoders.folder(tmp_path_factory.mktemp("eye"), **documents)
    assert json.loads(pgkeras("encoder", f"{db.schema}.eye", folder, "-d", db.dsn).stdout)["dimensions"] == 24
    rows = [(n, None if n == 5 else file, label) for n, (file, label) in enumerate(zip(FILES, LABELS, strict=True))]
    fits.load(db, "signs", "id int PRIMARY KEY, sign bytea, label text", rows)
    db.run("SET extra_float_digits = 3")


def test_a_vector_follows_the_models_preprocessing_alone_and_in_a_table(db, eye):
    wide = images.file_of(np.random.default_rng(0).integers(0, 256, (21, 37, 3), np.uint8))
    np.testing.assert_allclose(db.value("SELECT madlib_embed('eye', %s)", [wide]), images.expected(wide), atol=1e-4)
    assert db.value("SELECT madlib_embed_table('eye', 'signs', 'vectors', 'id', 'sign')") == len(FILES)
    alone = db.column("SELECT madlib_embed('eye', sign) FROM signs ORDER BY id")
    assert alone[5] is None and db.column("SELECT embedding FROM vectors ORDER BY id") == alone


def test_a_model_learns_from_the_vectors(db, eye):
    fits.fit(db, "signs", "reader", "label", encoding='{"sign": {"encoder": "eye"}}', epochs=15, **fits.LINEAR)
    by_row = db.column("SELECT madlib_predict('reader', s) FROM signs s ORDER BY id")
    assert by_row == fits.predicted_table(db, "reader", "signs") and np.mean(np.array(by_row) == LABELS) > 0.9
    assert [*db.value("SELECT madlib_explain('reader', s) FROM signs s WHERE id = 1")["contributions"]] == ["sign"]


def test_an_encoder_refuses_what_it_does_not_read(db, eye):
    encoders.load(db, "words")
    assert "reads image files" in db.error("SELECT madlib_embed('eye', 'a cat')").message_primary
    assert "reads text" in db.error("SELECT madlib_embed('words', %s)", [FILES[0]]).message_primary
    assert "reads text" in fits.refusal(db, "signs", "label", encoding='{"sign": {"encoder": "words"}}').message_primary
    assert "is damaged" in db.error("SELECT madlib_embed('eye', %s)", [FILES[1][:60]]).message_primary
    for graph, steps, words in [
        (images.graph("logits"), images.PREPROCESSING, "no output"),
        (images.graph(), {**images.PREPROCESSING, "crop": [9, 9]}, "fails on an image"),
        (images.graph(), {**images.PREPROCESSING, "resize": [10**6]}, "impossible"),
        (images.graph(), {}, "cannot be read"),
    ]:
        error = db.error("SELECT madlib_import_encoder('bad', %s, %s, 'graph')", [graph, json.dumps(steps).encode()])
        assert words in error.message_detail


@pytest.mark.parametrize(
    ("config", "processor", "expected"),
    [
        ({"pretrained_cfg": TIMM}, None, ([235], [224, 224], 3)),
        ({"pretrained_cfg": {**TIMM, "crop_mode": "squash"}}, None, ([235, 235], [224, 224], 3)),
        ({"model_type": "vit"}, {"size": 224, **NORMAL}, ([224, 224], [224, 224], 2)),
        ({}, {"feature_extractor_type": "ConvNextFeatureExtractor", "size": 224, **NORMAL}, ([256], [224, 224], 3)),
        ({"pretrained_cfg": {**TIMM, "crop_mode": "border"}}, None, "crop_mode"),
        ({}, {**BIT, "image_processor_type": "DetrImageProcessor"}, "DetrImageProcessor"),
        ({}, {**BIT, "size": {"longest_edge": 9}}, "longest_edge"),
    ],
)
def test_a_models_preprocessing_is_followed_or_refused(tmp_path, config, processor, expected):
    files = Folder(str(encoders.folder(tmp_path, **{"config.json": config, "preprocessor_config.json": processor})))
    if isinstance(expected, str):
        with pytest.raises(CommandError, match=expected):
            preprocessing_of(files)
    else:
        found = preprocessing_of(files)
        assert (found.resize, found.crop, found.resample) == expected


def test_a_thin_strip_is_not_enlarged_whole():
    steps = Preprocessing([256], [4, 4], 0, [0] * 3, [1] * 3)
    assert preprocessed(Image.new("L", (10**6, 1), 255), steps) == pytest.approx(np.ones((3, 4, 4)))
