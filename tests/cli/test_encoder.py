"""`pgkeras encoder` on folders, and on the hub's models where sentence-transformers is at hand."""

import json
import os
import subprocess

import numpy as np
import pytest
import safetensors.numpy
from scipy.special import erf, softmax

from pgkeras.cli.encoders.settings import import_settings
from pgkeras.cli.encoders.sources import Folder
from pgkeras.cli.process import CommandError
from tests.support import encoders, fits
from tests.support.command import pgkeras

TEXT = "my card is lost and the parcel never came"
WIDTH, HEADS = encoders.DIMENSIONS, 3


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


def bert_weights():
    shapes = {
        f"embeddings.{name}_embeddings.weight": (rows, WIDTH)
        for name, rows in (("word", len(encoders.WORDS)), ("position", 16), ("token_type", 2))
    }
    dense = ["attention.self.query", "attention.self.key", "attention.self.value", "attention.output.dense"]
    for name in *dense, "intermediate.dense", "output.dense":
        shapes |= {f"encoder.layer.0.{name}.weight": (WIDTH, WIDTH), f"encoder.layer.0.{name}.bias": WIDTH}
    for name in "embeddings", "encoder.layer.0.attention.output", "encoder.layer.0.output":
        shapes |= {f"{name}.LayerNorm.weight": WIDTH, f"{name}.LayerNorm.bias": WIDTH}
    random = np.random.default_rng(0)
    return {name: random.normal(0, 0.5, shape).astype("f4") for name, shape in shapes.items()}


def bert_vector(weights, ids, first_place):
    """One layer of "Attention Is All You Need", and the mean of its tokens."""

    def dense(name, x):
        return x @ weights[f"encoder.layer.0.{name}.weight"].T + weights[f"encoder.layer.0.{name}.bias"]

    def normalised(name, x):
        standard = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
        return standard * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    word, position, kind = (
        weights[f"embeddings.{each}_embeddings.weight"] for each in ("word", "position", "token_type")
    )
    x = normalised("embeddings", word[ids] + position[first_place:][: len(ids)] + kind[0])
    heads = zip(
        *(np.hsplit(dense(f"attention.self.{each}", x), HEADS) for each in ("query", "key", "value")), strict=True
    )
    attended = np.hstack([softmax(q @ k.T / np.sqrt(WIDTH / HEADS), axis=1) @ v for q, k, v in heads])
    x = normalised("encoder.layer.0.attention.output", x + dense("attention.output.dense", attended))
    inner = dense("intermediate.dense", x)
    return normalised("encoder.layer.0.output", x + dense("output.dense", inner * (1 + erf(inner / 2**0.5)) / 2)).mean(
        0
    )


@pytest.mark.parametrize(("family", "first_place"), [("bert", 0), ("roberta", 2)])
def test_a_model_with_no_graph_gets_one(db, tmp_path, family, first_place):
    weights = bert_weights()
    config = {"model_type": family, "num_hidden_layers": 1, "num_attention_heads": HEADS, "hidden_size": WIDTH}
    saved = safetensors.numpy.save({f"{family}.{name}": each for name, each in weights.items()})
    folder = encoders.folder(tmp_path, **{"onnx/model.onnx": None, "config.json": config, "model.safetensors": saved})
    pgkeras("encoder", f"{db.schema}.{family}", folder, "--max-tokens", 12, "--no-normalize", "-d", db.dsn)
    ids = [encoders.WORDS.index(word) for word in ("[CLS]", "my", "card", "is", "lost", "[SEP]")]
    found = db.value("SELECT madlib_embed(%s, 'my card is lost')", [family])
    np.testing.assert_allclose(found, bert_vector(weights, ids, first_place), atol=1e-4)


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
    pgkeras("encoder", f"{db.schema}.public", source, "--replace", "-d", db.dsn)
    db.run("DROP TABLE IF EXISTS sentences; SET extra_float_digits = 3")
    fits.load(db, "sentences", "id integer, body text", enumerate(SENTENCES * 2))
    db.run("SELECT madlib_embed_table('public', 'sentences', 'vectors', 'id', 'body', replace := true)")
    alone = db.column("SELECT madlib_embed('public', body) FROM sentences ORDER BY id")
    print("largest difference:", np.abs(np.array(alone) - expected * 2).max())
    np.testing.assert_allclose(alone, expected * 2, atol=1e-4)
    assert db.column("SELECT embedding FROM vectors ORDER BY id") == alone
