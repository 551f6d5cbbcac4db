"""The ONNX graph of a BERT that comes only as safetensors, as many encoders and most fine-tuned ones do.

pgkeras never pads a text, so the graph needs no attention mask.
"""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper
from safetensors import SafetensorError
from safetensors.numpy import load_file

from pgkeras.cli.encoders.nodes import Nodes
from pgkeras.cli.process import CommandError

_FAMILIES = ("bert", "roberta", "xlm-roberta")
_TABLES = ("word", "position", "token_type")
_OPSET, _IR_VERSION = 20, 9


def is_convertible(config: dict[str, Any]) -> bool:
    return (
        config.get("model_type") in _FAMILIES
        and config.get("hidden_act", "gelu") == "gelu"
        and config.get("position_embedding_type", "absolute") == "absolute"
        and not config.get("is_decoder")
    )


def bert_graph(config: dict[str, Any], weights_file: Path) -> bytes:
    try:
        return _Bert(config, load_file(weights_file)).graph()
    except (SafetensorError, LookupError, TypeError, ValueError, ZeroDivisionError) as error:
        raise CommandError(f"{weights_file.name} cannot be read as the BERT of config.json: {error!r}") from None


class _Bert(Nodes):
    def __init__(self, config: dict[str, Any], weights: dict[str, np.ndarray]) -> None:
        super().__init__()
        self._config = config
        self._weights = {
            name.removeprefix("bert.")
            .removeprefix("roberta.")
            .replace(".gamma", ".weight")
            .replace(".beta", ".bias"): w
            for name, w in weights.items()
        }

    def graph(self) -> bytes:
        hidden = self._embedded()  # (texts, tokens, width)
        for number in range(self._config["num_hidden_layers"]):
            layer = f"encoder.layer.{number}"
            hidden = self._output(
                f"{layer}.attention.output", self._attention(f"{layer}.attention.self", hidden), hidden
            )
            inner = self._node("Gelu", self._dense(f"{layer}.intermediate.dense", hidden))
            hidden = self._output(f"{layer}.output", inner, hidden)
        shape = ["texts", "tokens"]
        inputs = [
            helper.make_tensor_value_info(each, TensorProto.INT64, shape) for each in ("input_ids", "position_ids")
        ]
        output = helper.make_tensor_value_info(hidden, TensorProto.FLOAT, [*shape, self._config["hidden_size"]])
        graph = helper.make_graph(self._nodes, "bert", inputs, [output], self._constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=_IR_VERSION)
        return bytes(model.SerializeToString())

    def _embedded(self) -> str:
        words, places, kinds = (self._weights[f"embeddings.{each}_embeddings.weight"] for each in _TABLES)
        first_place = 0 if self._config["model_type"] == "bert" else self._config.get("pad_token_id", 1) + 1
        of_words = self._node("Gather", self._floats(words), "input_ids")
        of_places = self._node(
            "Gather", self._floats(places[first_place:].astype(np.float32) + kinds[0]), "position_ids"
        )
        return self._normalised("embeddings", self._node("Add", of_words, of_places))

    def _attention(self, name: str, hidden: str) -> str:
        heads, width = self._config["num_attention_heads"], self._config["hidden_size"]

        def by_head(part: str, order: list[int]) -> str:
            split = self._reshaped(self._dense(f"{name}.{part}", hidden), [heads, width // heads])
            return self._node("Transpose", split, perm=order)

        scores = self._node("MatMul", by_head("query", [0, 2, 1, 3]), by_head("key", [0, 2, 3, 1]))
        scaled = self._node("Mul", scores, self._floats(np.array(1 / math.sqrt(width // heads))))
        mixed = self._node("MatMul", self._node("Softmax", scaled, axis=-1), by_head("value", [0, 2, 1, 3]))
        return self._reshaped(self._node("Transpose", mixed, perm=[0, 2, 1, 3]), [width])

    def _output(self, name: str, given: str, skipped: str) -> str:
        return self._normalised(name, self._node("Add", self._dense(f"{name}.dense", given), skipped))

    def _dense(self, name: str, given: str) -> str:
        product = self._node("MatMul", given, self._floats(self._weights[f"{name}.weight"].T))
        return self._node("Add", product, self._floats(self._weights[f"{name}.bias"]))

    def _normalised(self, name: str, given: str) -> str:
        scale, bias = (self._floats(self._weights[f"{name}.LayerNorm.{each}"]) for each in ("weight", "bias"))
        return self._node("LayerNormalization", given, scale, bias, epsilon=self._config.get("layer_norm_eps", 1e-12))

    def _reshaped(self, given: str, token_shape: list[int]) -> str:
        return self._node("Reshape", given, self._constant(np.array([0, 0, *token_shape], np.int64)))
