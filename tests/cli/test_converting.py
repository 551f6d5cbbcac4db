"""`pgkeras encoder` on models that come only as safetensors."""

import json
import subprocess

import numpy as np
import pytest
import safetensors.numpy
from scipy.special import erf, softmax

from tests.support import encoders, images
from tests.support.command import CONVERTER, pgkeras

pytestmark = pytest.mark.skipif(
    CONVERTER is None, reason="needs the Hugging Face Hub, and PGKERAS_CONVERTER_PYTHON to name a Python with PyTorch"
)
WIDTH, HEADS = encoders.DIMENSIONS, 3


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
    config |= {"vocab_size": len(encoders.WORDS), "intermediate_size": WIDTH, "max_position_embeddings": 16}
    saved = safetensors.numpy.save({f"{family}.{name}": each for name, each in weights.items()})
    folder = encoders.folder(tmp_path, **{"onnx/model.onnx": None, "config.json": config, "model.safetensors": saved})
    pgkeras(
        "encoder", f"{db.schema}.{family}", folder, "--max-tokens", 12, "--no-normalize", "-d", db.dsn, python=CONVERTER
    )
    ids = [encoders.WORDS.index(word) for word in ("[CLS]", "my", "card", "is", "lost", "[SEP]")]
    found = db.value("SELECT madlib_embed(%s, 'my card is lost')", [family])
    np.testing.assert_allclose(found, bert_vector(weights, ids, first_place), atol=1e-4)


REFERENCE = """
import json, sys, torch
from PIL import Image
name, *paths = sys.argv[1:]
pictures = [Image.open(path).convert("RGB") for path in paths]
torch.set_grad_enabled(False)
if name.startswith("timm/"):
    import timm
    model = timm.create_model("hf_hub:" + name, pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    vectors = model(torch.stack([transform(each) for each in pictures]))
else:
    from transformers import AutoImageProcessor, AutoModel
    inputs = AutoImageProcessor.from_pretrained(name, backend="pil")(pictures, return_tensors="pt")
    vectors = AutoModel.from_pretrained(name)(**inputs).pooler_output
print(json.dumps(vectors.tolist()))
"""


@pytest.mark.parametrize("source", ["facebook/dinov2-small", "timm/resnet18.a1_in1k"])
def test_the_hubs_image_models_match_their_own_libraries(db, tmp_path, source):
    random = np.random.default_rng(0)
    files = images.mixed_files(["ring", "bars", "left", "right"])
    files += [images.file_of(random.integers(0, 256, (*shape, 3), np.uint8)) for shape in [(301, 500), (333, 217)]]
    paths = [tmp_path / str(number) for number in range(len(files))]
    for path, file in zip(paths, files, strict=True):
        path.write_bytes(file)
    expected = json.loads(subprocess.check_output([CONVERTER, "-c", REFERENCE, source, *paths]))
    pgkeras("encoder", f"{db.schema}.eye", source, "--replace", "-d", db.dsn, python=CONVERTER)
    found = [db.value("SELECT madlib_embed('eye', %s)", [file]) for file in files]
    print("largest difference:", np.abs(np.array(found) - expected).max())
    np.testing.assert_allclose(found, expected, atol=1e-3)
