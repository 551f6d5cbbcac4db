"""What sentence-transformers does to a pooled vector, added to the graph: Dense modules, and truncate_dim."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import onnx
from safetensors import SafetensorError
from safetensors.numpy import load_file

from pgkeras.cli.encoders import documents
from pgkeras.cli.encoders.nodes import Nodes
from pgkeras.cli.encoders.settings import Module, modules_of
from pgkeras.cli.encoders.sources import Files
from pgkeras.cli.process import CommandError
from pgkeras.spec.encoders import TEXT_OUTPUT, TOKEN_OUTPUTS

_PLAIN_MODULES: tuple[list[str], ...] = (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"], [])
_ACTIVATIONS = {"Identity": "Identity", "Tanh": "Tanh", "ReLU": "Relu", "Sigmoid": "Sigmoid"}
"""This maps PyTorch's activation classes to ONNX's operators."""
_EXPORT_HINT = "Export it whole with: optimum-cli export onnx --library-name sentence_transformers --model MODEL FOLDER"


class Encoder(NamedTuple):
    graph: bytes
    settings: dict[str, Any]
    dimensions: int | None
    """The graph must give this many dimensions, if the model's files state a number."""


def with_modules(graph: bytes, files: Files, settings: dict[str, Any], given: dict[str, Any]) -> Encoder:
    """Add the modules that the graph lacks. A graph that lacks none stays as it is, and so does its digest."""
    modules = modules_of(files)
    kept = files.document("config_sentence_transformers.json", documents.Usage).get("truncate_dim")
    is_plain = [each.class_name for each in modules] in _PLAIN_MODULES
    if is_plain and not kept:
        return Encoder(graph, settings, None)
    try:
        model = onnx.ModelProto.FromString(graph)
    except Exception as error:  # This catches Protobuf's exceptions, which onnx does not export.
        raise CommandError(f"the graph of {files.name} is not ONNX: {error}") from None
    head = _Head(model, files)
    is_whole = TEXT_OUTPUT in head.outputs and not is_plain and "pooling" not in given
    if is_whole or settings["pooling"] == "graph":
        if not kept and TEXT_OUTPUT in head.outputs:
            return Encoder(graph, {**settings, "pooling": "graph"}, _dimensions(files, modules))
        vector = head.graph_vector()
    else:
        vector = head.through_modules(modules, settings["pooling"])
    if not kept:
        return Encoder(head.finished(vector), {**settings, "pooling": "graph"}, _dimensions(files, modules))
    # The model cuts its vector after normalising it, and only a caller's option normalises it again.
    vector = head.truncated(vector, kept, normalized=bool(modules) and settings["normalize"])
    normalize = given.get("normalize", not modules)
    dimensions = _dimensions(files, modules)
    settings = {**settings, "pooling": "graph", "normalize": normalize}
    return Encoder(head.finished(vector), settings, dimensions and min(dimensions, kept))


def _dimensions(files: Files, modules: list[Module]) -> int | None:
    last = next((each for each in reversed(modules) if each.class_name != "Normalize"), None)
    config = files.document(f"{last.path}/config.json", documents.Dense) if last and last.class_name == "Dense" else {}
    return config.get("out_features")


class _Head(Nodes):
    """The nodes to append.

    Their operators are the same in every operator set from 11 on, since the graph picks the set.
    """

    def __init__(self, model: onnx.ModelProto, files: Files) -> None:
        super().__init__("pgkeras/")
        self._model, self._files = model, files
        self.outputs = {each.name: len(each.type.tensor_type.shape.dim) for each in model.graph.output}

    def graph_vector(self) -> str:
        if TEXT_OUTPUT not in self.outputs:
            message = f"the graph of {self._files.name} has no output {TEXT_OUTPUT}, so it lacks some of its modules"
            raise CommandError(message, _EXPORT_HINT)
        return self._node("Cast", TEXT_OUTPUT, to=onnx.TensorProto.FLOAT)

    def through_modules(self, modules: list[Module], pooling: str) -> str:
        for expected, module in zip([["Transformer"], ["Pooling"], *[["Dense", "Normalize"]] * len(modules)], modules):
            if module.class_name not in expected:
                raise self._lacking(f"a {module.class_name} module")
        vector = self._pooled(pooling)
        for module in modules[2:]:
            if module.class_name == "Dense":
                vector = self._dense(module.path, vector)
            elif module is not modules[-1]:  # The last one is a setting.
                vector = self._node("LpNormalization", vector)
        return vector

    def truncated(self, vector: str, dimensions: int, normalized: bool) -> str:
        vector = self._node("LpNormalization", vector) if normalized else vector
        start, end, axis = (self._constant(np.array([each], np.int64)) for each in (0, dimensions, 1))
        return self._node("Slice", vector, start, end, axis)

    def finished(self, vector: str) -> bytes:
        graph = self._model.graph
        graph.node.extend(self._nodes)
        graph.initializer.extend(self._constants)
        del graph.output[:]
        graph.output.append(onnx.helper.make_tensor_value_info(vector, onnx.TensorProto.FLOAT, [None, None]))
        return bytes(self._model.SerializeToString())

    def _pooled(self, pooling: str) -> str:
        names = [name for name, rank in self.outputs.items() if rank == 3 and "logits" not in name]
        names = [name for name in TOKEN_OUTPUTS if name in self.outputs][:1] or names
        if len(names) != 1:
            raise CommandError(f"the graph of {self._files.name} has no output {TOKEN_OUTPUTS[0]}", _EXPORT_HINT)
        tokens = self._node("Cast", names[0], to=onnx.TensorProto.FLOAT)
        if pooling in ("cls", "last"):
            return self._node("Gather", tokens, self._constant(np.array(0 if pooling == "cls" else -1)), axis=1)
        operator = "GlobalAveragePool" if pooling == "mean" else "GlobalMaxPool"
        return self._node("Flatten", self._node(operator, self._node("Transpose", tokens, perm=[0, 2, 1])))

    def _dense(self, path: str, vector: str) -> str:
        config = self._files.document(f"{path}/config.json", documents.Dense)
        file = self._files.find(f"{path}/model.safetensors")
        if not config or file is None:
            raise self._lacking(f"a Dense module without {path}/config.json and {path}/model.safetensors")
        activation = config.get("activation_function", "torch.nn.Tanh")
        operator = _ACTIVATIONS.get(activation.rpartition(".")[2]) if activation.startswith("torch.") else None
        if operator is None:
            raise self._lacking(f"a Dense module with the activation {activation}")
        features = {config.get(f"module_{end}_name") or TEXT_OUTPUT for end in ("input", "output")}
        if config.get("use_residual") or features != {TEXT_OUTPUT}:
            raise self._lacking("a Dense module that is more than one layer on the text's vector")
        try:
            weights = load_file(file)
            result = self._node("MatMul", vector, self._floats(weights["linear.weight"].T))
            if config.get("bias", True):
                result = self._node("Add", result, self._floats(weights["linear.bias"]))
        except (SafetensorError, KeyError, TypeError) as error:
            raise CommandError(f"{path}/model.safetensors cannot be read as a Dense module: {error!r}") from None
        return self._node(operator, result)

    def _lacking(self, what: str) -> CommandError:
        return CommandError(f"{self._files.name} has {what}, and no ONNX graph that includes it", _EXPORT_HINT)
