"""Converting a model in safetensors to ONNX, with Transformers and PyTorch's exporter. No code of the model's runs."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from PIL import Image

from pgkeras.cli.process import CommandError, say
from pgkeras.spec.encoders import TOKEN_OUTPUTS
from pgkeras.spec.images import PIXELS_INPUT, VECTOR_OUTPUTS

_OPSET = 20
_OTHER_WAY = "name an ONNX file with --graph. This makes one: optimum-cli export onnx --model MODEL FOLDER"


def text_graph(folder: Path) -> bytes:
    """Return a graph that gives a vector for each token. pgkeras never pads a text, so it needs no attention mask."""
    with _converting():
        import torch

        model, _ = _loaded(folder)
        ids, free = torch.full((2, 5), 3), {0: torch.export.Dim("texts"), 1: torch.export.Dim("tokens")}
        return _exported(model, lambda given: model(given).last_hidden_state, ids, "input_ids", TOKEN_OUTPUTS[0], free)


def image_graph(folder: Path, probe: Image.Image) -> tuple[bytes, list[float]]:
    """Return a graph that gives one image's vector, and the vector that the model's own library gives the `probe`."""
    with _converting():
        import torch
        from transformers import AutoImageProcessor

        model, has_pooler = _loaded(folder)
        model = getattr(model, "vision_model", model)

        def vector(pixels: Any) -> Any:
            output = model(pixel_values=pixels)
            pooled = output.get("pooler_output") if has_pooler else None
            return output.last_hidden_state[:, 0] if pooled is None else pooled.flatten(1)

        processor = AutoImageProcessor.from_pretrained(folder, backend="pil", trust_remote_code=False)
        pixels = processor(probe, return_tensors="pt")[PIXELS_INPUT]
        with torch.no_grad():
            expected = vector(pixels)[0].tolist()
        return _exported(model, vector, pixels, PIXELS_INPUT, VECTOR_OUTPUTS[0], None), expected


@contextmanager
def _converting() -> Iterator[None]:
    say("Converting the model to ONNX")
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except ImportError as error:
        message = f"converting a model needs a package that is missing: {str(error).strip().splitlines()[0]}"
        raise CommandError(message, f'In the checkout, run: pip install ".[convert]". Or {_OTHER_WAY}') from None
    except Exception as error:  # Each of these libraries raises different exceptions.
        reason = str(error).strip().partition("\n")[0]
        raise CommandError(f"the model cannot be converted: {reason}", f"Instead, {_OTHER_WAY}") from None
    finally:
        logging.disable(logging.NOTSET)


def _loaded(folder: Path) -> tuple[Any, bool]:
    """Return the model, and whether the file has its pooler. Transformers gives random values to missing weights."""
    import torch
    from transformers import AutoModel

    safely = {"use_safetensors": True, "trust_remote_code": False, "local_files_only": True}
    model, report = AutoModel.from_pretrained(folder, dtype=torch.float32, output_loading_info=True, **safely)
    if lacking := sorted(name for name in report["missing_keys"] if not name.startswith("pooler.")):
        raise ValueError(f"model.safetensors lacks the weight {lacking[0]}")
    return model.eval(), not report["missing_keys"]


def _exported(model: Any, function: Any, example: Any, input_name: str, output_name: str, free_axes: Any) -> bytes:
    import torch

    class Encoder(torch.nn.Module):
        def forward(self, given: Any) -> Any:
            return function(given)

    encoder = Encoder()
    encoder.model = model
    names = {"input_names": [input_name], "output_names": [output_name]}
    shapes = free_axes and {"given": free_axes}
    program = torch.onnx.export(
        encoder.eval(), (example,), dynamo=True, dynamic_shapes=shapes, opset_version=_OPSET, verbose=False, **names
    )
    proto = program.model_proto
    for part in proto.graph, *proto.graph.node:  # The notes name this machine's paths, which would change the digest.
        del part.metadata_props[:]
    return bytes(proto.SerializeToString())
