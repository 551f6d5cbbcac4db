"""An encoder's later modules, its truncation and its place on the hub: each is followed, or refused."""

import argparse
import json

import numpy as np
import onnx
import pytest
import safetensors.numpy
from huggingface_hub import constants

from pgkeras.cli.commands import encoder
from pgkeras.cli.process import CommandError
from pgkeras.spec.encoders import EncoderSettings
from pgkeras.worker.encoders.loaded import opened
from tests.support import encoders

TEXT = "my card is lost and the parcel never came"
WIDTH = encoders.DIMENSIONS
USAGE, TOKENIZER_CONFIG = "config_sentence_transformers.json", "tokenizer_config.json"
RANDOM = np.random.default_rng(0)
WEIGHTS = {n: RANDOM.normal(0, 0.3, shape).astype("f4") for n, shape in {2: (7, WIDTH), 4: (5, 7)}.items()}


def unit(vector):
    return vector / np.linalg.norm(vector)


def stated(*kinds, pooling="mean", activation="Tanh", **dense):
    """Each Dense module has a bias of a half."""
    kinds = "Transformer", "Pooling", *kinds
    documents = {
        "modules.json": [{"type": f"sentence_transformers.models.{k}", "path": str(n)} for n, k in enumerate(kinds)],
        "1/config.json": {"pooling_mode": pooling},
        "sentence_bert_config.json": {"max_seq_length": encoders.MAX_TOKENS},
    }
    for n in (n for n, kind in enumerate(kinds) if kind == "Dense"):
        function = f"torch.nn.modules.activation.{activation}"
        documents[f"{n}/config.json"] = {"out_features": len(WEIGHTS[n]), "activation_function": function, **dense}
        weights = {"linear.weight": WEIGHTS[n], "linear.bias": np.full(len(WEIGHTS[n]), 0.5, "f4")}
        documents[f"{n}/model.safetensors"] = safetensors.numpy.save(weights)
    return documents


def pooled(pooling="mean"):
    return encoders.expected(TEXT, pooling, normalize=False)


def with_text_output(name):
    def change(model):
        model.graph.node.append(onnx.helper.make_node("ReduceMax", ["last_hidden_state"], [name], axes=[1], keepdims=0))
        model.graph.output.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["b", WIDTH]))

    return {"onnx/model.onnx": encoders.graph(change=change)}


def parsed(*words):
    parser = argparse.ArgumentParser(add_help=False)
    encoder.configure(parser)
    return parser.parse_args(["loaded", *map(str, words)])


def command(*words):
    """The vector of TEXT from what the command would send, or else its complaint."""
    try:
        tokenizer, (graph, settings, _), _ = encoder.gather(parsed(*words))
    except CommandError as error:
        return str(error)
    settings = EncoderSettings(
        **{key: "" if on is None else on for key, on in settings.items()}, tokenizer_bytes=len(tokenizer)
    )
    content = memoryview(tokenizer + graph)
    (vector,) = opened(opened(settings, content).checked_settings(), content).embed([TEXT])
    return pytest.approx(vector, abs=1e-5)


FOLLOWED = {
    "dense": (stated("Dense"), np.tanh(WEIGHTS[2] @ pooled() + 0.5)),
    "dense beside a pooler": (
        stated("Dense", "Normalize", pooling="cls") | with_text_output("pooler_output"),
        unit(np.tanh(WEIGHTS[2] @ pooled("cls") + 0.5)),
    ),
    "two dense": (
        stated("Dense", "Normalize", "Dense", pooling="max", activation="Identity", bias=False),
        WEIGHTS[4] @ unit(WEIGHTS[2] @ pooled("max")),
    ),
    "a whole graph": (stated("LayerNorm") | with_text_output("sentence_embedding"), pooled("max")),
    "truncate_dim": (stated("Normalize", pooling="lasttoken") | {USAGE: {"truncate_dim": 5}}, unit(pooled("last"))[:5]),
    "dense and truncate_dim": (
        stated("Dense", activation="ReLU") | {USAGE: {"truncate_dim": 100}},
        np.maximum(WEIGHTS[2] @ pooled() + 0.5, 0),
    ),
    "truncation_side": (
        stated("Normalize") | {TOKENIZER_CONFIG: {"truncation_side": "left"}},
        encoders.expected("lost and the parcel never came"),
    ),
    "the tokenizer's own side": (
        stated("Normalize") | {"tokenizer.json": encoders.TOKENIZER.replace(b'"Right"', b'"Left"', 1)},
        encoders.expected("lost and the parcel never came"),
    ),
}
REFUSED = {
    "has a LayerNorm module": stated("LayerNorm"),
    "has a custom.Transformer module": stated()
    | {"modules.json": [{"type": "custom.Transformer", "path": ""}, *stated()["modules.json"][1:]]},
    "has no output sentence_embedding": stated("Dense", pooling="weightedmean") | with_text_output("pooler_output"),
    "without 2/config.json and 2/model.safetensors": stated("Dense") | {"2/model.safetensors": None},
    "the activation": stated("Dense", activation="Mish"),
    "more than one layer": stated("Dense", use_residual=True),
    "processing_kwargs": stated() | {"sentence_bert_config.json": {"processing_kwargs": {"text": {"max_length": 3}}}},
    "is malformed: The whole document has the wrong type": stated() | {"modules.json": {"a": 1}},
    '"0.type" is missing': stated() | {"modules.json": [{}]},
    "The whole document is not an object": stated() | {"1/config.json": [1]},
    "has no file 1/config.json": stated() | {"1/config.json": None},
    '"pooling_mode" has the wrong type': stated(pooling=[["mean"]]),
    '"truncate_dim" is not a positive whole number': stated() | {USAGE: {"truncate_dim": -3}},
    '"out_features" is not a positive whole number': stated("Dense", out_features="x"),
    '"activation_function" has the wrong type': stated("Dense", activation_function=1),
    '"truncation_side" is none of right, left': stated() | {TOKENIZER_CONFIG: {"truncation_side": "up"}},
}


@pytest.mark.parametrize("case", FOLLOWED)
def test_a_models_files_are_followed(tmp_path, case):
    documents, expected = FOLLOWED[case]
    assert command(encoders.folder(tmp_path, **documents)) == expected


def test_the_option_normalizes_after_truncate_dim(tmp_path):
    assert command(encoders.folder(tmp_path, **FOLLOWED["truncate_dim"][0]), "--normalize") == unit(pooled("last")[:5])


@pytest.mark.parametrize("words", REFUSED)
def test_what_cannot_be_followed_is_refused(tmp_path, words):
    assert words in command(encoders.folder(tmp_path, **REFUSED[words]))


def test_a_graph_that_lacks_its_dense_module_is_not_stored(db, tmp_path):
    folder = encoders.folder(tmp_path, **stated("Dense") | with_text_output("sentence_embedding"))
    arguments = parsed(folder, "-d", db.dsn)
    arguments.encoder = f"{db.schema}.loaded"
    with pytest.raises(CommandError, match="gives 12 dimensions, where its modules give 7"):
        encoder.run(arguments)
    assert db.error("TABLE loaded").sqlstate == "42P01"


@pytest.fixture
def cached(tmp_path, monkeypatch):
    """Puts a model into the hub's cache, as a download would, and takes the hub out of reach."""
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))

    def put(name, card=None, **documents):
        root, commit = tmp_path / f"models--{name.replace('/', '--')}", "a" * 40
        for folder in "refs", f"snapshots/{commit}":
            (root / folder).mkdir(parents=True)
        (root / "refs/main").write_text(commit)
        readme = card and f"---\n{json.dumps(card)}\n---\n".encode()
        encoders.folder(root / "snapshots" / commit, **{"README.md": readme, **documents})
        return name

    put("maker/base", **stated("Dense", pooling="cls"))
    return put


def test_a_cached_model_loads_offline(cached):
    assert command("maker/base") == np.tanh(WEIGHTS[2] @ pooled("cls") + 0.5)
    assert "not in the cache" in command("maker/other")
    assert "not in the cache" in command("maker/base", "--revision", "v2")
    assert "settings are unknown" in command(cached("maker/partial"))


def test_only_a_conversion_takes_the_settings_of_its_base(cached):
    of_base, own = np.tanh(WEIGHTS[2] @ pooled("cls") + 0.5), encoders.expected(TEXT, max_tokens=512)
    card, for_browsers = {"base_model": "maker/base"}, {"base_model": "maker/base", "library_name": "transformers.js"}
    assert command(cached("a/converted", for_browsers)) == of_base
    assert command(cached("a/quantized", card | {"base_model_relation": "quantized"})) == of_base
    assert command(cached("a/tuned", for_browsers | {"base_model_relation": "finetune"})) == own
    assert "--pooling" in command(cached("a/exported", for_browsers, **{"config.json": {"_name_or_path": "./tuned"}}))
    assert "--pooling" in command(cached("a/unclear", card))
    assert command("a/unclear", "--pooling", "mean", "--normalize", "--max-tokens", "512") == own
