"""`pgkeras encoder` on folders, and on the hub's models where sentence-transformers is at hand."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from pgkeras.cli.encoders.settings import import_settings
from pgkeras.cli.encoders.sources import Folder
from pgkeras.cli.process import CommandError
from tests.support import encoders, fits
from tests.support.command import CONVERTER, pgkeras

TEXT = "my card is lost and the parcel never came"
WIDTH = encoders.DIMENSIONS


def modules(*kinds):
    return [{"type": f"sentence_transformers.models.{kind}", "path": f"1_{kind}"} for kind in ("Transformer", *kinds)]


def stated(*kinds, **pooling):
    return {"modules.json": modules("Pooling", *kinds), "1_Pooling/config.json": pooling}


def test_a_folder_is_used_as_its_own_settings_say(db, tmp_path):
    documents = {**stated(pooling_mode_cls_token=True), "sentence_bert_config.json": {"max_seq_length": 6}}
    command = "encoder", f"{db.schema}.own", encoders.folder(tmp_path, **documents), "-d", db.dsn
    assert json.loads(pgkeras(*command).stdout)["dimensions"] == WIDTH
    expected = encoders.expected(TEXT, "cls", normalize=False, max_tokens=6)
    np.testing.assert_allclose(db.value("SELECT madlib_embed('own', %s)", [TEXT]), expected, atol=1e-5)
    assert "--replace" in pgkeras(*command, status=1).stderr


@pytest.mark.parametrize(
    ("documents", "given", "expected"),
    [
        ({}, {}, {"pooling": "mean", "normalize": True, "max_tokens": 512}),
        (
            {"tokenizer_config.json": {"model_max_length": 10**30}, "config.json": {"max_position_embeddings": 64}},
            {},
            {"max_tokens": 64},
        ),
        (stated("Normalize", pooling_mode="lasttoken"), {}, {"pooling": "last", "normalize": True}),
        ({"sentence_roberta_config.json": {"max_seq_length": 7}}, {}, {"max_tokens": 7}),
        ({"config.json": {"architectures": ["Qwen3ForCausalLM"]}}, {}, {"pooling": "last"}),
        (stated(pooling_mode="weightedmean"), {"pooling": "max"}, {"pooling": "max"}),
        (
            {"config_sentence_transformers.json": {"prompts": {"q": "query: "}, "default_prompt_name": "q"}},
            {},
            {"prefix": "query: "},
        ),
    ],
)
def test_the_settings_in_a_models_files(tmp_path, documents, given, expected):
    settings = import_settings(Folder(str(encoders.folder(tmp_path, **documents))), given)
    assert {key: settings[key] for key in expected} == expected


@pytest.mark.parametrize(
    ("documents", "words"),
    [
        (stated(pooling_mode_cls_token=True, pooling_mode_mean_tokens=True), "pools its tokens"),
        ({"modules.json": b"[{"}, "is not JSON"),
    ],
)
def test_settings_that_cannot_be_followed_are_refused(tmp_path, documents, words):
    with pytest.raises(CommandError, match=words):
        import_settings(Folder(str(encoders.folder(tmp_path, **documents))), {})


@pytest.mark.parametrize(
    ("absent", "words"), [("tokenizer.json", "has no tokenizer.json"), ("onnx/model.onnx", "optimum-cli")]
)
def test_a_folder_that_lacks_a_file(db, tmp_path, absent, words):
    folder = encoders.folder(tmp_path, **{absent: None})
    assert words in pgkeras("encoder", "lacking", folder, "-d", db.dsn, status=1).stderr


def test_a_model_with_no_graph_needs_the_converter(db, tmp_path):
    (tmp_path / "torch.py").write_text("raise ImportError('no torch')")
    folder = encoders.folder(tmp_path, **{"onnx/model.onnx": None, "config.json": {}, "model.safetensors": b""})
    assert "[convert]" in pgkeras("encoder", "lacking", folder, "-d", db.dsn, status=1, cwd=tmp_path).stderr


REFERENCE = """
import json, sys, sentence_transformers
print(json.dumps(sentence_transformers.SentenceTransformer(sys.argv[1]).encode(json.load(sys.stdin)).tolist()))
"""
SENTENCES = [
    "I am still waiting on my card?",
    "",
    "  Où est ma CARTE ? 我的卡丢了 😀\n",
    "top up failed, twice. " * 300,
]


@pytest.mark.skipif(
    "PGKERAS_REFERENCE_PYTHON" not in os.environ,
    reason="needs the Hugging Face Hub, and PGKERAS_REFERENCE_PYTHON to name a Python with sentence-transformers",
)
@pytest.mark.parametrize(
    ("source", "reference"),
    [
        ("Xenova/all-MiniLM-L6-v2", "sentence-transformers/all-MiniLM-L6-v2"),
        ("intfloat/e5-small-v2",) * 2,
        ("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",) * 2,
    ],
)
def test_the_hubs_models_match_sentence_transformers(db, source, reference):
    command = [os.environ["PGKERAS_REFERENCE_PYTHON"], "-c", REFERENCE, reference]
    expected = json.loads(subprocess.check_output(command, input=json.dumps(SENTENCES).encode()))
    pgkeras("encoder", f"{db.schema}.public", source, "--replace", "-d", db.dsn, python=CONVERTER or sys.executable)
    db.run("DROP TABLE IF EXISTS sentences; SET extra_float_digits = 3")
    fits.load(db, "sentences", "id integer, body text", enumerate(SENTENCES * 2))
    db.run("SELECT madlib_embed_table('public', 'sentences', 'vectors', 'id', 'body', replace := true)")
    alone = db.column("SELECT madlib_embed('public', body) FROM sentences ORDER BY id")
    print("largest difference:", np.abs(np.array(alone) - expected * 2).max())
    np.testing.assert_allclose(alone, expected * 2, atol=1e-4)
    assert db.column("SELECT embedding FROM vectors ORDER BY id") == alone
